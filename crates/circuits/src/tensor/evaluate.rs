//! A contraction in the clear: its result, and the sums of its rows.

use std::ops::Range;

use tenfold_base::memory::{self, product};
use tenfold_base::{Result, ensure, threads};

use super::layout::row_major_strides;
use super::weights::{Values, collected};
use super::{Contraction, Window};
use crate::MAX_ELEMENTS;

/// Terms between two checkpoints.
const TERMS_AT_ONCE: usize = 1 << 22;
/// Independent sums in a dot product, so that the additions can overlap.
const LANES: usize = 8;

/// Indices into the output, the input and the weights, or steps of them.
type Indices = [isize; 3];

/// A window, with the strides of its axes in the output and in the input.
type Loop = (Window, isize, isize);

fn per_output(&(window, output, input): &Loop) -> Indices {
    [output, input.wrapping_mul(window.stride), window.weights_per_output as isize]
}

fn per_tap(&(window, _, input): &Loop) -> Indices {
    [0, input.wrapping_mul(window.dilation), window.weights_per_tap as isize]
}

fn moved(at: Indices, &(window, output, input): &Loop, o: usize, tap: usize) -> Indices {
    let (index, weight) = (window.input(o, tap) as isize, window.weight(o, tap) as isize);
    [at[0] + output * o as isize, at[1] + input * index, at[2] + weight]
}

struct Nest<'a, V> {
    output: &'a mut [f64],
    input: &'a [f64],
    weights: &'a [V],
    /// Whether the innermost loop is over the last window's taps, and not over its outputs.
    along_taps: bool,
    terms: usize,
}

impl<V: Copy + Into<f64>> Nest<'_, V> {
    fn run(&mut self, loops: &[Loop], at: Indices) -> Result<()> {
        let Some((first @ (window, ..), rest)) = loops.split_first() else {
            return self.line(at, [0; 3], 1);
        };
        if rest.is_empty() && !self.along_taps {
            self.count(window.taps)?;
            let lines = (0..window.taps).map(|tap| (tap, window.outputs_of(tap)));
            return lines.filter(|line| !line.1.is_empty()).try_for_each(|(tap, outputs)| {
                self.line(moved(at, first, outputs.start, tap), per_output(first), outputs.len())
            });
        }
        self.count(window.outputs)?;
        for o in 0..window.outputs {
            let mut taps = window.taps_of(o);
            if rest.is_empty() && !taps.is_empty() {
                self.line(moved(at, first, o, taps.start), per_tap(first), taps.len())?;
            } else {
                taps.try_for_each(|tap| self.run(rest, moved(at, first, o, tap)))?;
            }
        }
        Ok(())
    }

    /// Adds `count` terms. The common strides have loops of their own, which vectorise.
    fn line(&mut self, at: Indices, steps: Indices, count: usize) -> Result<()> {
        let [o, i, w] = at.map(|index| index as usize);
        let (output, input, weights) = (&mut self.output[o..], self.input, &self.weights[w..]);
        match steps {
            [1, 1, 0] => {
                let weight: f64 = weights[0].into();
                let pairs = output.iter_mut().zip(&input[i..i + count]);
                pairs.for_each(|(sum, x)| *sum += weight * x);
            }
            [1, 0, 1] => {
                let (pairs, x) = (output.iter_mut().zip(&weights[..count]), input[i]);
                pairs.for_each(|(sum, &weight)| *sum += weight.into() * x);
            }
            [0, 1, 1] => output[0] += dot(&weights[..count], &input[i..i + count]),
            _ => (0..count as isize).for_each(|k| {
                let x = input[(at[1] + k * steps[1]) as usize];
                output[(k * steps[0]) as usize] += weights[(k * steps[2]) as usize].into() * x;
            }),
        }
        self.count(count)
    }

    fn count(&mut self, terms: usize) -> Result<()> {
        self.terms += terms;
        if self.terms >= TERMS_AT_ONCE {
            self.terms = 0;
            threads::checkpoint()?;
        }
        Ok(())
    }
}

fn dot<V: Copy + Into<f64>>(weights: &[V], input: &[f64]) -> f64 {
    let ((weights, weights_left), (input, input_left)) =
        (weights.as_chunks::<LANES>(), input.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    let mut add = |weights: &[V], input: &[f64]| {
        sums.iter_mut().zip(weights).zip(input).for_each(|((sum, &w), x)| *sum += w.into() * x);
    };
    weights.iter().zip(input).for_each(|(weights, input)| add(weights, input));
    add(weights_left, input_left);
    sums.iter().sum()
}

/// The taps that one output has along one axis: the index of the first weight, the step to the
/// next, and their number.
type Taps = [usize; 3];

/// The sum of the positive weights that these taps read, and that of the negative ones.
fn signed_sums<V: Copy + Into<f64>>(weights: &[V], row: &[Taps]) -> [f64; 2] {
    let add = |a: [f64; 2], b: [f64; 2]| [a[0] + b[0], a[1] + b[1]];
    let signed = |weight: f64| if weight < 0.0 { [0.0, weight] } else { [weight, 0.0] };
    match *row {
        [] => signed(weights[0].into()),
        [[_, _, 0], ..] => [0.0; 2],
        [[first, 0, count], ref rest @ ..] => {
            signed_sums(&weights[first..], rest).map(|sum| sum * count as f64)
        }
        [[first, step, count]] => {
            (0..count).map(|tap| signed(weights[first + step * tap].into())).fold([0.0; 2], add)
        }
        [[first, step, count], ref rest @ ..] => (0..count)
            .map(|tap| signed_sums(&weights[first + step * tap..], rest))
            .fold([0.0; 2], add),
    }
}

impl Contraction<f64> {
    /// The result for a row-major input, in row-major order.
    pub fn evaluate(&self, input: &[f64]) -> Result<Vec<f64>> {
        let (from, to) = (self.input_shape(), self.output_shape());
        let values = input.len();
        ensure!(values == product(from.iter().copied()), UnfilledShape { values, shape: from });
        let size = product(to.iter().copied());
        ensure!(size <= MAX_ELEMENTS, ShapeTooLarge { shape: to });
        let mut result = collected(std::iter::repeat_n(0.0, size))?;
        let is_empty = |w: &Window| (0..w.outputs).all(|o| w.taps_of(o).is_empty());
        if size == 0 || self.windows.iter().any(is_empty) {
            return Ok(result);
        }
        let strides = row_major_strides(&to).into_iter().zip(row_major_strides(&from));
        let loops = self.windows.iter().zip(strides);
        let mut loops = Vec::from_iter(loops.map(|(&w, (o, i))| (w, o as isize, i as isize)));
        // The innermost loop should be long, and should read neighbours.
        let merit = |&(axis, along_taps): &(usize, bool)| {
            let (steps, length) = match along_taps {
                true => (per_tap(&loops[axis]), loops[axis].0.taps),
                false => (per_output(&loops[axis]), loops[axis].0.outputs),
            };
            length.min(64) << (2 * steps.iter().filter(|step| (0..=2).contains(*step)).count())
        };
        let choices = (0..loops.len()).flat_map(|axis| [(axis, true), (axis, false)]);
        let (axis, along_taps) = choices.max_by_key(merit).unwrap_or_default();
        if axis < loops.len() {
            loops[axis..].rotate_left(1);
        }
        let (output, terms) = (&mut result[..], 0);
        match &self.weights.values {
            Values::Absent => {
                for (window, ..) in &mut loops {
                    (window.weights_per_output, window.weights_per_tap) = (0, 0);
                }
                Nest { output, input, weights: &[1.0], along_taps, terms }.run(&loops, [0; 3])
            }
            Values::Narrow(weights) => {
                Nest { output, input, weights, along_taps, terms }.run(&loops, [0; 3])
            }
            Values::Full(weights) => {
                Nest { output, input, weights, along_taps, terms }.run(&loops, [0; 3])
            }
        }?;
        result.iter_mut().for_each(|sum| *sum *= self.weights.factor);
        Ok(result)
    }

    /// The sum of a row's positive weights, and that of its negative ones, in no order. Outputs
    /// that read the same weights, as along a batch, are listed once.
    pub fn row_sums(&self) -> Result<Vec<[f64; 2]>> {
        let shape = self.output_shape();
        ensure!(product(shape.iter().copied()) <= MAX_ELEMENTS, ShapeTooLarge { shape });
        if shape.contains(&0) || self.windows.iter().any(|window| window.taps == 0) {
            return Ok(vec![[0.0; 2]; usize::from(!shape.contains(&0))]);
        }
        let mut kinds = Vec::from_iter(self.windows.iter().map(|window| {
            let taps = |o| {
                let Range { start, end } = window.taps_of(o);
                let first = if start < end { window.weight(o, start) } else { 0 };
                [first, window.weights_per_tap, end - start]
            };
            let mut kinds = Vec::<Taps>::new();
            (0..window.outputs).map(taps).for_each(|next| {
                kinds.extend((kinds.last() != Some(&next)).then_some(next));
            });
            kinds
        }));
        // The innermost sum is over the nearest weights.
        kinds.sort_by_key(|kinds| kinds[0][1].wrapping_neg());
        let (count, factor) = (product(kinds.iter().map(Vec::len)), self.weights.factor);
        let (mut sums, mut row) = (Vec::new(), Vec::new());
        memory::reserve(&mut sums, count)?;
        for mut number in 0..count {
            if number % 64 == 0 {
                threads::checkpoint()?;
            }
            row.clear();
            for kinds in &kinds {
                row.push(kinds[number % kinds.len()]);
                number /= kinds.len();
            }
            let [up, down] = match &self.weights.values {
                Values::Absent => [row.iter().map(|taps| taps[2] as f64).product(), 0.0],
                Values::Narrow(weights) => signed_sums(weights, &row),
                Values::Full(weights) => signed_sums(weights, &row),
            };
            sums.push(if factor < 0.0 { [down, up] } else { [up, down] }.map(|sum| sum * factor));
        }
        Ok(sums)
    }

    /// The greatest magnitude of a weight. It is not finite unless every weight is.
    pub fn largest_weight(&self) -> f64 {
        self.weights.largest()
    }
}
