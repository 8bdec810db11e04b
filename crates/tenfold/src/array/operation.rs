//! A linear operation on an array, apart from its weights and from any layout.

use std::ops::Range;

use tenfold_base::{Result, ensure};
use tenfold_circuits::MAX_ELEMENTS;
use tenfold_circuits::tensor::{TensorLayout, Window};

use super::shapes::{count, inverse, squeezed};

/// A contraction: each [`Window`] leads from one axis of the operand to one of the result.
///
/// `out[o] = sum over t of weights[o * weights_per_output + t * weights_per_tap] * in[stride * o +
/// dilation * t + offset]`, along all windows at once. An index outside the operand gives no term.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation {
    windows: Vec<Window>,
    order: Vec<usize>,
    shape: Vec<usize>,
}

/// Whether each output is the input of the same index.
pub(super) fn is_identity(window: &Window) -> bool {
    let Window { inputs, outputs, taps, stride, offset, .. } = *window;
    inputs == outputs && taps == 1 && offset == 0 && (stride == 1 || inputs == 1)
}

/// Whether each output reads every input, in order.
fn is_dense(window: &Window) -> bool {
    let Window { inputs, outputs, taps, stride, dilation, offset, .. } = *window;
    taps == inputs && offset == 0 && (stride == 0 || outputs == 1) && (dilation == 1 || taps == 1)
}

/// Whether it adds up several inputs, with one weight for all.
pub(super) fn is_sum(window: &Window) -> bool {
    is_dense(window) && window.inputs > 1 && window.outputs == 1 && window.weights_per_tap == 0
}

/// Whether it repeats one input, with one weight for all.
pub(super) fn is_broadcast(window: &Window) -> bool {
    is_dense(window) && window.inputs == 1 && window.outputs > 1 && window.weights_per_output == 0
}

/// The taps that fall inside the input, for one output.
pub(super) fn taps_of(window: &Window, output: usize) -> Range<usize> {
    let first = window.stride as i64 * output as i64 + window.offset as i64;
    let (last, step) = (window.inputs as i64 - 1, window.dilation as i64);
    // Mirrored, a falling window is a rising one.
    let (first, step) = if step < 0 { (last - first, -step) } else { (first, step.max(1)) };
    let within = |tap: i64| tap.clamp(0, window.taps as i64) as usize;
    within(-first.div_euclid(step))..within((last - first).div_euclid(step) + 1)
}

impl Operation {
    /// The windows are in the order of the result's axes, and the operand's axis `k` feeds window
    /// `order[k]`. The operand and `shape` may have more or fewer axes of length 1.
    pub fn new(windows: &[Window], order: &[usize], shape: &[usize]) -> Result<Self> {
        let is_moderate = |window: &Window| {
            let steps = [window.stride, window.dilation, window.offset].map(isize::unsigned_abs);
            let lengths = [window.inputs, window.outputs, window.taps];
            steps.iter().chain(&lengths).all(|&number| number <= MAX_ELEMENTS)
        };
        ensure!(
            windows.iter().all(is_moderate) && count(shape) <= MAX_ELEMENTS,
            ShapeTooLarge { shape: shape.to_vec() }
        );
        let outputs = Vec::from_iter(windows.iter().map(|window| window.outputs));
        ensure!(
            order.len() == windows.len()
                && inverse(order).is_some()
                && squeezed(&outputs) == squeezed(shape)
                && windows.iter().all(|window| window.dilation != 0 || window.taps <= 1),
            InvalidOperation { fault: "its windows do not give each axis of its result once" }
        );
        let matters = |&index: &usize| windows[index].inputs != 1 || !is_identity(&windows[index]);
        let kept = Vec::from_iter((0..windows.len()).filter(matters));
        let order = order.iter().filter_map(|index| kept.binary_search(index).ok()).collect();
        let (windows, order) = match kept.is_empty() {
            true => (vec![Window::identity(1)], vec![0]),
            false => (kept.iter().map(|&index| windows[index]).collect(), order),
        };
        Ok(Self { windows, order, shape: shape.to_vec() })
    }

    /// One window for each axis of the operand, in order.
    pub(super) fn along_axes(windows: &[Window], shape: &[usize]) -> Result<Self> {
        Self::new(windows, &Vec::from_iter(0..windows.len()), shape)
    }

    /// In the order of the result's axes.
    pub fn windows(&self) -> &[Window] {
        &self.windows
    }

    /// The window that each axis of the operand feeds.
    pub fn order(&self) -> &[usize] {
        &self.order
    }

    /// The result's.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(super) fn inputs(&self) -> Vec<usize> {
        self.order.iter().map(|&index| self.windows[index].inputs).collect()
    }

    pub(super) fn outputs(&self) -> Vec<usize> {
        self.windows.iter().map(|window| window.outputs).collect()
    }

    /// At least as many as the products that it adds up.
    pub(super) fn terms(&self) -> usize {
        let each = |w: &Window| w.outputs.saturating_mul(w.taps.min(w.inputs));
        count(&Vec::from_iter(self.windows.iter().map(each)))
    }

    /// How many weights it reads, if it has any terms.
    fn weights(&self) -> usize {
        self.windows.iter().fold(1, |total: usize, window| {
            let far = |length: usize, stride| length.saturating_sub(1).saturating_mul(stride);
            let along_outputs = far(window.outputs, window.weights_per_output);
            total
                .saturating_add(along_outputs)
                .saturating_add(far(window.taps, window.weights_per_tap))
        })
    }

    /// Refuses an operand of another shape, or too few weights. No weights count as one.
    pub(super) fn check(&self, operand: &[usize], weights: usize) -> Result<()> {
        ensure!(
            squeezed(&self.inputs()) == squeezed(operand),
            InvalidOperation { fault: "it was made for an array of another shape" }
        );
        ensure!(
            self.terms() == 0 || self.weights() <= weights,
            InvalidOperation { fault: "it needs more weights than it was given" }
        );
        Ok(())
    }

    /// Whether every term has the same weight.
    pub(super) fn has_one_weight(&self) -> bool {
        self.weights() == 1
    }

    /// The operation on an operand in `layout`, and that layout with an axis for each window.
    ///
    /// Digits may not describe a reshaped operand. If its axes were merged, the windows are split.
    pub(super) fn on(&self, layout: &TensorLayout) -> Option<(Self, TensorLayout)> {
        let by_window = |own: Self| {
            let layout = layout.reshape(&own.inputs())?.permute(&inverse(&own.order)?).ok()?;
            Some((own, layout))
        };
        by_window(self.clone()).or_else(|| by_window(self.split(&layout.shape())?))
    }

    /// With each window split where an axis of `shape` ends.
    fn split(&self, shape: &[usize]) -> Option<Self> {
        let ends = Vec::from_iter((1..shape.len()).map(|axes| count(&shape[..axes])));
        let (mut parts, mut start) = (vec![Vec::new(); self.windows.len()], 1);
        for &index in &self.order {
            let (window, end) = (self.windows[index], start * self.windows[index].inputs);
            let inside = Vec::from_iter(ends.iter().filter(|&&cut| start < cut && cut < end));
            if inside.is_empty() {
                (parts[index], start) = (vec![window], end);
                continue;
            }
            for &cut in inside.into_iter().chain([&end]) {
                (cut % start == 0 && end % cut == 0).then_some(())?;
                let (length, below) = (cut / start, end / cut);
                parts[index].push(match (is_identity(&window), is_dense(&window)) {
                    (true, _) => {
                        let weights_per_output = window.weights_per_output * below;
                        Window { weights_per_output, ..Window::identity(length) }
                    }
                    (_, true) => {
                        let outputs = if below == 1 { window.outputs } else { 1 };
                        let per_tap = window.weights_per_tap * below;
                        Window::dense(length, outputs, window.weights_per_output, per_tap)
                    }
                    _ => return None,
                });
                start = cut;
            }
        }
        let first = |index: usize| parts[..index].iter().map(Vec::len).sum();
        let order = self.order.iter().flat_map(|&index| first(index)..first(index + 1)).collect();
        Some(Self { windows: parts.concat(), order, shape: self.shape.clone() })
    }
}
