//! The simulator, which runs a program on plain slots with the same packing and diagonals, and no
//! noise.

use tenfold_base::{ErrorKind, Result, ensure, memory, threads};

use crate::encoded_weights::Decoded;
use crate::tensors::{count_at_once, refusal};
use crate::{Cause, InputSpec, Model, Operation, Program, Refusal, Results};

/// Samples that are simulated at a time, which bounds the memory of their separate results.
const PART: usize = 4096;

impl Model {
    /// Takes and returns one row-major array for each input or output. Unlike encryption it sees
    /// hidden values, and refuses a sample that takes one beyond its range.
    pub fn simulate(&self, batch: &[&[f64]]) -> Result<Vec<Vec<f64>>> {
        self.spec.check_batch(batch)?;
        self.simulate_each(batch)?.whole()
    }

    /// As [`Self::simulate`], but a refused sample gives NaN and the others still run.
    pub fn simulate_each(&self, batch: &[&[f64]]) -> Result<Results> {
        self.check_plain("simulating")?;
        let (program, releases) = (&self.program, self.program.releases());
        let count = count_at_once(&program.inputs, batch)?;
        let mut results = Results::empty(program.outputs.len());
        for (values, (_, output, _)) in results.outputs.iter_mut().zip(&program.outputs) {
            memory::reserve(values, count.saturating_mul(output.size))?;
        }
        let decoded = self.decoded()?;
        let attempt = |number| match refusal(&program.inputs, batch, number) {
            Some(refusal) => Ok(Err(refusal)),
            None => match program.simulate(batch, number, &releases, &decoded) {
                Err(error) if error.kind() == ErrorKind::Range => {
                    Ok(Err(Refusal::of(number, Cause::Range, error)))
                }
                other => other.map(Ok),
            },
        };
        for start in (0..count).step_by(PART) {
            for sample in threads::try_map(PART.min(count - start), |i| attempt(start + i))? {
                let outputs = sample.unwrap_or_else(|refusal| {
                    results.refusals.push(refusal);
                    program
                        .outputs
                        .iter()
                        .map(|(_, output, _)| vec![f64::NAN; output.size])
                        .collect()
                });
                results.outputs.iter_mut().zip(outputs).for_each(|(all, own)| all.extend(own));
            }
        }
        Ok(results)
    }
}

impl Program {
    fn simulate(
        &self,
        batch: &[&[f64]],
        number: usize,
        releases: &[Vec<usize>],
        decoded: &Decoded,
    ) -> Result<Vec<Vec<f64>>> {
        let packed = |(input, all): (&InputSpec, &&[f64])| {
            let sample = input.sample(all, number);
            (0..input.layout.positions()).map(|at| input.packed(sample, at)).collect()
        };
        let mut values: Vec<Vec<f64>> = self.inputs.iter().zip(batch).map(packed).collect();
        for ((step, value), released) in self.results().zip(releases) {
            threads::checkpoint()?;
            let result = match &step.operation {
                Operation::Product { left, right } => {
                    values[*left].iter().zip(&values[*right]).map(|(a, b)| a * b).collect()
                }
                Operation::Bilinear(product) => {
                    product.plan.simulate(product.operands().map(|operand| &values[operand][..]))?
                }
                &Operation::Bootstrap { operand, size } => {
                    let mut kept = values[operand].clone();
                    kept.iter_mut().skip(size).for_each(|padding| *padding = 0.0);
                    kept
                }
                Operation::Fourier(sum) => {
                    let ((operand, series), mut sums) =
                        (&sum.terms[0], sum.bias.whole(value.layout));
                    let frequency = self.values[*operand].frequency.unwrap_or_default();
                    series.simulate(&values[*operand], frequency, &mut sums);
                    sums
                }
                Operation::Combine(sum) => {
                    let mut sums = match sum.bias.lone() {
                        Some(all) => vec![all; value.layout.positions()],
                        None => sum.bias.whole(value.layout),
                    };
                    for (operand, weight) in &sum.terms {
                        sums.iter_mut()
                            .zip(&values[*operand])
                            .for_each(|(sum, x)| *sum += weight * x);
                    }
                    sums
                }
                Operation::Affine(sum) => {
                    let mut sums = sum.bias.whole(value.layout);
                    for (term, (operand, plan)) in sum.terms.iter().enumerate() {
                        match decoded.get(&(values.len() - self.inputs.len(), term)) {
                            Some(slots) => plan.simulate_slots(slots, &values[*operand], &mut sums),
                            None => plan.simulate(&values[*operand], &mut sums)?,
                        }
                    }
                    sums
                }
            };
            ensure!(
                result.iter().fold(true, |fits, value| fits & (value.abs() <= step.bound)),
                LayerOutOfRange { layer: step.label.clone(), sample: number }
            );
            values.push(result);
            released.iter().for_each(|&value| values[value] = Vec::new());
        }
        let outputs =
            self.outputs.iter().map(|(value, output, _)| (&values[*value][..output.size], output));
        outputs
            .map(|(values, output)| output.check(values, number).map(|()| values.to_vec()))
            .collect()
    }
}
