//! What an operation with plain weights computes, whatever the layouts.

use std::ops::Range;

use tenfold_base::memory::{product, sum};
use tenfold_base::{Result, ensure};

use super::layout::MAX_AXES;
use super::{TensorLayout, Weights};
use crate::MAX_ELEMENTS;
use crate::linear::{Entry, Weight};

/// How one axis of the output reads one axis of the input. Tap `t` of output `o` reads index
/// `stride * o + dilation * t + offset`, and gives no term if that lies outside the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// The length of the input's axis.
    pub inputs: usize,
    /// The length of the output's axis.
    pub outputs: usize,
    /// The terms of each output along this axis.
    pub taps: usize,
    /// How far the window moves from one output to the next.
    pub stride: isize,
    /// How far apart its taps lie. It is not zero if there are several.
    pub dilation: isize,
    /// The index that the first tap of the first output reads.
    pub offset: isize,
    /// What each output adds to the index of the weight.
    pub weights_per_output: usize,
    /// What each tap adds to the index of the weight.
    pub weights_per_tap: usize,
}

impl Window {
    /// An axis that is kept, with the same weights all along it, as a batch is.
    pub fn identity(length: usize) -> Self {
        Self::slice(length, 0, 1, length)
    }

    /// Every output reads every input, as in a matrix product.
    pub fn dense(
        inputs: usize,
        outputs: usize,
        weights_per_output: usize,
        weights_per_tap: usize,
    ) -> Self {
        let window = Self::slice(inputs, 0, 0, outputs);
        Self { taps: inputs, weights_per_output, weights_per_tap, ..window }
    }

    /// An axis summed into one of length 1.
    pub fn sum(length: usize) -> Self {
        Self::dense(length, 1, 0, 0)
    }

    /// An axis of length 1 repeated.
    pub fn broadcast(length: usize) -> Self {
        Self::dense(1, length, 0, 0)
    }

    /// Output `o` is input `first + step * o`, or zero where there is none.
    pub fn slice(inputs: usize, first: isize, step: isize, outputs: usize) -> Self {
        let (weights_per_output, weights_per_tap) = (0, 0);
        let (taps, stride, dilation, offset) = (1, step, 1, first);
        Self {
            inputs,
            outputs,
            taps,
            stride,
            dilation,
            offset,
            weights_per_output,
            weights_per_tap,
        }
    }

    pub(super) fn input(&self, output: usize, tap: usize) -> i64 {
        self.stride as i64 * output as i64 + self.dilation as i64 * tap as i64 + self.offset as i64
    }

    pub(super) fn weight(&self, output: usize, tap: usize) -> usize {
        let first = output.saturating_mul(self.weights_per_output);
        first.saturating_add(tap.saturating_mul(self.weights_per_tap))
    }

    /// The taps of an output that read inside the input.
    pub(super) fn taps_of(&self, output: usize) -> Range<usize> {
        self.inside(self.input(output, 0), self.dilation, self.taps)
    }

    /// The outputs whose tap reads inside the input.
    pub(super) fn outputs_of(&self, tap: usize) -> Range<usize> {
        self.inside(self.input(0, tap), self.stride, self.outputs)
    }

    /// Each `k` below `count` for which the input has an index `start + step * k`.
    fn inside(&self, start: i64, step: isize, count: usize) -> Range<usize> {
        let last = self.inputs as i64 - 1;
        let (start, step) = (if step < 0 { last - start } else { start }, (step as i64).abs());
        let (low, high) = match step {
            0 => (0, if (0..=last).contains(&start) { count as i64 } else { 0 }),
            1 => (-start, last - start + 1),
            _ => (-start.div_euclid(step), (last - start).div_euclid(step) + 1),
        };
        let low = low.clamp(0, count as i64);
        low as usize..high.clamp(low, count as i64) as usize
    }
}

/// Checks that all indices are small enough to compute with, and returns how many weights they read.
pub(super) fn weights_read(windows: &[Window]) -> Result<usize> {
    ensure!(windows.len() <= MAX_AXES, TooManyAxes { axes: windows.len(), limit: MAX_AXES });
    for window in windows {
        let steps = [window.stride, window.dilation, window.offset].map(isize::unsigned_abs);
        let mut sizes = steps.into_iter().chain([window.inputs, window.outputs, window.taps]);
        ensure!(
            sizes.all(|size| size <= MAX_ELEMENTS) && (window.dilation != 0 || window.taps <= 1),
            Shape,
            "{window:?} is no window. Keep its numbers within 2^30, and its taps apart."
        );
    }
    let last = |window: &Window| {
        Some(window.weight(window.outputs.checked_sub(1)?, window.taps.checked_sub(1)?))
    };
    let lasts: Option<Vec<_>> = windows.iter().map(last).collect();
    let count = lasts.map_or(0, |lasts| sum(lasts).saturating_add(1));
    ensure!(count < u32::MAX as usize, Shape, "an operation has over 2^32 weights. Split it.");
    Ok(count)
}

pub(super) fn check_shapes(
    windows: &[Window],
    input: &TensorLayout,
    output: &TensorLayout,
) -> Result<()> {
    let reads = Vec::from_iter(windows.iter().map(|window| window.inputs));
    let writes = Vec::from_iter(windows.iter().map(|window| window.outputs));
    let (input, output) = (input.shape(), output.shape());
    ensure!(
        reads == input && writes == output,
        Shape,
        "an operation from shape {reads:?} to {writes:?} was given layouts of {input:?} and \
         {output:?}. Permute or reshape them to agree."
    );
    Ok(())
}

/// A linear map between tensors, with a [`Window`] for each axis:
///
/// ```text
/// out[o_1, .., o_n] = sum over t_1, .., t_n of
///     weights[sum over a of o_a * weights_per_output_a + t_a * weights_per_tap_a]
///     * in[stride_a * o_a + dilation_a * t_a + offset_a, for each a]
/// ```
///
/// Matrix products, convolutions, pools, sums, broadcasts, slices and padding all have this form.
#[derive(Clone)]
pub struct Contraction<W: Weight = f64> {
    pub(super) windows: Vec<Window>,
    pub(super) weights: Weights<W>,
}

impl<W: Weight> Contraction<W> {
    /// Checks that the windows read only weights that there are.
    pub fn new(mut windows: Vec<Window>, weights: Weights<W>) -> Result<Self> {
        if weights.count().is_none() {
            for window in &mut windows {
                (window.weights_per_output, window.weights_per_tap) = (0, 0);
            }
        }
        Self { windows, weights }.checked()
    }

    pub(super) fn checked(self) -> Result<Self> {
        let needed = weights_read(&self.windows)?;
        let given = self.weights.count().unwrap_or(needed);
        ensure!(
            needed <= given && given < u32::MAX as usize,
            Shape,
            "the operation reads {needed} weights, and has {given}. Check the shapes."
        );
        Ok(self)
    }

    /// One for each axis.
    pub fn windows(&self) -> &[Window] {
        &self.windows
    }

    /// The array that the windows index.
    pub fn weights(&self) -> &Weights<W> {
        &self.weights
    }

    /// The shape that it reads.
    pub fn input_shape(&self) -> Vec<usize> {
        self.windows.iter().map(|window| window.inputs).collect()
    }

    /// Each of its terms, as an entry of a sparse matrix between two layouts of its shapes.
    pub fn entries(
        &self,
        input: &TensorLayout,
        output: &TensorLayout,
    ) -> Result<impl Iterator<Item = Entry<W>> + use<'_, W>> {
        check_shapes(&self.windows, input, output)?;
        let (rows, copies, input) = (output.places()?, output.replica_offsets(), input.clone());
        let terms = move |(mut number, row): (usize, u32)| {
            let mut terms = vec![(input.origin(), 0)];
            for (window, axis) in self.windows.iter().zip(&input.axes).rev() {
                let o = number % window.outputs;
                number /= window.outputs;
                let own = |tap| (axis.offset(window.input(o, tap) as usize), window.weight(o, tap));
                let sums =
                    |(at, weight)| terms.iter().map(move |term| (term.0 + at, term.1 + weight));
                terms = window.taps_of(o).map(own).flat_map(sums).collect();
            }
            let mut entries = Vec::with_capacity(product([terms.len(), copies.len()]));
            for row in copies.iter().map(|copy| (row + copy) as usize) {
                let weight = |index| self.weights.get(index as u32);
                entries.extend(terms.iter().map(|&(column, w)| Entry {
                    row,
                    column,
                    weight: weight(w),
                }));
            }
            entries
        };
        Ok(rows.into_iter().enumerate().flat_map(terms))
    }

    /// The shape of its result.
    pub fn output_shape(&self) -> Vec<usize> {
        self.windows.iter().map(|window| window.outputs).collect()
    }
}
