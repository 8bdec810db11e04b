//! Plans are stored with their steps, so a saved model keeps needing the keys that it did.

use std::collections::BTreeSet;

use tenfold_base::container::{Reader, Writer};
use tenfold_base::{Result, ensure, proto};

use super::{Diagonal, LinearPlan, Run};
use crate::Layout;

impl LinearPlan<f64> {
    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        writer.put(&proto::LinearPlan {
            input: Some(self.input.to_proto()),
            output: Some(self.output.to_proto()),
            diagonals: self.diagonals.len() as u32,
            chained: self.chained,
        })?;
        self.diagonals.iter().try_for_each(|diagonal| {
            writer.put(&proto::Diagonal {
                input: diagonal.input as u32,
                output: diagonal.output as u32,
                baby_step: diagonal.baby as u32,
                giant_step: diagonal.giant as u32,
                starts: diagonal.runs.iter().map(|run| run.start).collect(),
                lengths: diagonal.runs.iter().map(|run| run.len).collect(),
                weights: diagonal.runs.iter().map(|run| run.weight).collect(),
            })
        })
    }

    pub fn read(reader: &mut Reader, degree: usize) -> Result<Self> {
        let (header, columns): (proto::LinearPlan, _) = (reader.take()?, degree / 2);
        let (input, output) = (
            Layout::from_proto(header.input, columns)?,
            Layout::from_proto(header.output, columns)?,
        );
        let mut plan =
            Self { columns, input, output, diagonals: Vec::new(), chained: header.chained };
        for _ in 0..header.diagonals {
            plan.diagonals.push(plan.checked(reader.take()?)?);
        }
        let covered: BTreeSet<_> = plan.diagonals.iter().map(|diagonal| diagonal.output).collect();
        ensure!(
            covered.len() == output.ciphertexts
                && plan.diagonals.is_sorted_by_key(|d| (d.input, d.output, d.giant, d.baby)),
            malformed,
            "a matrix's diagonals are missing or out of order"
        );
        Ok(plan)
    }

    fn checked(&self, message: proto::Diagonal) -> Result<Diagonal<f64>> {
        let count = message.weights.len();
        let spans = message.starts.iter().zip(&message.lengths).zip(&message.weights);
        let diagonal = Diagonal {
            input: message.input as usize,
            output: message.output as usize,
            giant: message.giant_step as usize,
            baby: message.baby_step as usize,
            runs: spans.map(|((&start, &len), &weight)| Run { start, len, weight }).collect(),
        };
        let fits = |run: &Run<f64>| {
            run.start.saturating_add(run.len) as usize <= self.period() && run.weight.is_finite()
        };
        ensure!(
            diagonal.input < self.input.ciphertexts
                && diagonal.output < self.output.ciphertexts
                && diagonal.baby.max(diagonal.giant) < self.columns
                && (message.starts.len(), message.lengths.len()) == (count, count)
                && diagonal.runs.iter().all(fits),
            malformed,
            "a diagonal lies outside its matrix"
        );
        Ok(diagonal)
    }
}
