//! Plans are stored with their steps, so a saved model keeps needing the keys that it did.

use std::collections::BTreeSet;

use tenfold_base::container::{Reader, Writer};
use tenfold_base::{Result, ensure, proto};

use super::source::Run;
use super::{Diagonal, LinearPlan, Source};
use crate::Layout;
use crate::tensor::Placed;

impl LinearPlan<f64> {
    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        let chained = self.chained;
        let runs = match &self.source {
            Source::Runs(runs) => runs,
            Source::Contraction(placed) => {
                // A reader that knows no contractions refuses this for its lack of layouts.
                writer.put(&proto::LinearPlan {
                    chained,
                    contraction: true,
                    ..Default::default()
                })?;
                return placed.write(writer);
            }
        };
        writer.put(&proto::LinearPlan {
            input: Some(self.input.to_proto()),
            output: Some(self.output.to_proto()),
            diagonals: self.diagonals.len() as u32,
            chained,
            contraction: false,
        })?;
        self.diagonals.iter().zip(runs).try_for_each(|(diagonal, runs)| {
            writer.put(&proto::Diagonal {
                input: diagonal.input as u32,
                output: diagonal.output as u32,
                baby_step: diagonal.baby as u32,
                giant_step: diagonal.giant as u32,
                starts: runs.iter().map(|run| run.start).collect(),
                lengths: runs.iter().map(|run| run.len).collect(),
                weights: runs.iter().map(|run| run.weight).collect(),
            })
        })
    }

    pub fn read(reader: &mut Reader, degree: usize) -> Result<Self> {
        let (header, columns): (proto::LinearPlan, _) = (reader.take()?, degree / 2);
        if header.contraction {
            return Placed::read(reader, degree, header.chained);
        }
        let (input, output) = (
            Layout::from_proto(header.input, columns)?,
            Layout::from_proto(header.output, columns)?,
        );
        let read = |_| checked(reader.take()?, input, output, columns);
        let diagonals = (0..header.diagonals).map(read).collect::<Result<_>>()?;
        let plan = Self::sparse(diagonals, input, output, columns, header.chained);
        let covered: BTreeSet<_> = plan.diagonals.iter().map(|diagonal| diagonal.output).collect();
        ensure!(
            covered.len() == output.ciphertexts && plan.diagonals.is_sorted(),
            malformed,
            "a matrix's diagonals are missing or out of order"
        );
        Ok(plan)
    }
}

fn checked(
    message: proto::Diagonal,
    input: Layout,
    output: Layout,
    columns: usize,
) -> Result<(Diagonal, Vec<Run<f64>>)> {
    let (count, period) = (message.weights.len(), input.period.max(output.period));
    let spans = message.starts.iter().zip(&message.lengths).zip(&message.weights);
    let runs = Vec::from_iter(spans.map(|((&start, &len), &weight)| Run { start, len, weight }));
    let diagonal = Diagonal {
        input: message.input as usize,
        output: message.output as usize,
        giant: message.giant_step as usize,
        baby: message.baby_step as usize,
        plaintext: 0,
    };
    let fits = |run: &Run<f64>| {
        run.start.saturating_add(run.len) as usize <= period && run.weight.is_finite()
    };
    ensure!(
        diagonal.input < input.ciphertexts
            && diagonal.output < output.ciphertexts
            && diagonal.baby.max(diagonal.giant) < columns
            && (message.starts.len(), message.lengths.len()) == (count, count)
            && runs.iter().all(fits),
        malformed,
        "a diagonal lies outside its matrix"
    );
    Ok((diagonal, runs))
}
