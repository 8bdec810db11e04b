//! The program on plain slots: the same packing and diagonals, and no noise.

use tenfold_base::{Result, ensure, threads};

use crate::tensors::check_batch;
use crate::{InputSpec, Model, Operation, Program};

impl Model {
    /// Takes and returns one row-major array for each input or output. Unlike encryption it sees
    /// hidden values, and refuses a sample that takes one beyond its range.
    pub fn simulate(&self, batch: &[&[f64]]) -> Result<Vec<Vec<f64>>> {
        self.check_plain("simulating")?;
        let (program, releases) = (&self.program, self.program.releases());
        let samples = threads::try_map(check_batch(&program.inputs, batch)?, |number| {
            program.simulate(batch, number, &releases)
        })?;
        let output = |i: usize| samples.iter().flat_map(|sample| &sample[i]).copied().collect();
        Ok((0..program.outputs.len()).map(output).collect())
    }
}

impl Program {
    fn simulate(
        &self,
        batch: &[&[f64]],
        number: usize,
        releases: &[Vec<usize>],
    ) -> Result<Vec<Vec<f64>>> {
        let packed = |(input, all): (&InputSpec, &&[f64])| {
            (0..input.layout.positions()).map(|at| input.packed(all, number, at)).collect()
        };
        let mut values: Vec<Vec<f64>> = self.inputs.iter().zip(batch).map(packed).collect();
        for ((step, value), released) in self.results().zip(releases) {
            threads::checkpoint()?;
            let padded = |bias: &[f64], padding: f64| {
                let mut sums = bias.to_vec();
                sums.resize(value.layout.positions(), padding);
                sums
            };
            let result = match &step.operation {
                Operation::Product { left, right } => {
                    values[*left].iter().zip(&values[*right]).map(|(a, b)| a * b).collect()
                }
                &Operation::Bootstrap { operand, size } => {
                    let mut kept = values[operand].clone();
                    kept.iter_mut().skip(size).for_each(|padding| *padding = 0.0);
                    kept
                }
                Operation::Combine(sum) => {
                    let mut sums =
                        padded(&sum.bias, if let [all] = sum.bias[..] { all } else { 0.0 });
                    for (operand, weight) in &sum.terms {
                        sums.iter_mut()
                            .zip(&values[*operand])
                            .for_each(|(sum, x)| *sum += weight * x);
                    }
                    sums
                }
                Operation::Affine(sum) => {
                    let mut sums = padded(&sum.bias, 0.0);
                    for (operand, plan) in &sum.terms {
                        plan.simulate(&values[*operand], &mut sums);
                    }
                    sums
                }
            };
            ensure!(
                result.iter().fold(true, |fits, value| fits & (value.abs() <= step.bound)),
                Range,
                "sample {number} takes layer {:?} beyond its compiled range, so it is unlike the samples. Compile with samples like it.",
                step.label
            );
            values.push(result);
            released.iter().for_each(|&value| values[value] = Vec::new());
        }
        let outputs =
            self.outputs.iter().map(|(value, output)| (&values[*value][..output.size], output));
        outputs
            .map(|(values, output)| output.check(values, number).map(|()| values.to_vec()))
            .collect()
    }
}
