//! NumPy's and PyTorch's linear operations as contractions. They depend on shapes alone.

use tenfold_base::{Error, Result, ensure};
use tenfold_circuits::MAX_ELEMENTS;
use tenfold_circuits::tensor::Window;

use super::Operation;
use super::shapes::{broadcast, check_axis, count, inverse, repeating, row_major};

/// An operand of [`Operation::einsum`]: its shape, and a label for each axis.
pub type Labelled<'a> = (&'a [usize], &'a [usize]);

/// Which operand of a product is the encrypted one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encrypted {
    /// The left one of a matrix product, or the images of a convolution.
    First,
    /// The right one, or the kernels.
    Second,
}

/// The indices `start`, `start + step` and so on. One outside the axis gives zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    /// The first index.
    pub start: isize,
    /// From one index to the next.
    pub step: isize,
    /// How many there are.
    pub length: usize,
}

/// How a window moves over the last two axes. Each pair is for the height, then the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sliding {
    /// From one window to the next.
    pub stride: [usize; 2],
    /// The zeros on each side.
    pub padding: [usize; 2],
}

impl Sliding {
    /// For the last two axes of `images`, with the weights of one row-major kernel.
    fn windows(self, images: &[usize], kernel: [usize; 2]) -> Result<[Window; 2]> {
        let sides = [images[images.len() - 2], images[images.len() - 1]];
        let padded = [0, 1].map(|k| self.padding[k].saturating_mul(2).saturating_add(sides[k]));
        ensure!(
            count(images) > 0 && (0..2).all(|k| (1..=padded[k]).contains(&kernel[k])),
            WindowTooLarge { kernel, images: images.to_vec(), padded }
        );
        let whole = [&images[..images.len() - 2], &padded].concat();
        ensure!(count(&whole) <= MAX_ELEMENTS, ShapeTooLarge { shape: whole });
        ensure!(!self.stride.contains(&0), InvalidOperation { fault: "a stride is 0" });
        Ok([0, 1].map(|k| Window {
            inputs: sides[k],
            outputs: (padded[k] - kernel[k]) / self.stride[k] + 1,
            taps: kernel[k],
            stride: self.stride[k].min(padded[k]) as isize,
            dilation: 1,
            offset: -(self.padding[k] as isize),
            weights_per_output: 0,
            weights_per_tap: [kernel[1], 1][k],
        }))
    }
}

fn identities(shape: &[usize]) -> Vec<Window> {
    shape.iter().map(|&length| Window::identity(length)).collect()
}

fn outputs(windows: &[Window]) -> Vec<usize> {
    windows.iter().map(|window| window.outputs).collect()
}

/// Those of a product's operands, and of its result.
type Labels = [Vec<usize>; 3];

fn check_inner(left: &[usize], right: &[usize]) -> Result<()> {
    let inner = right.get(right.len().saturating_sub(2));
    ensure!(
        inner.is_some() && left.last() == inner,
        NoMatrixProduct { left: left.to_vec(), right: right.to_vec() }
    );
    Ok(())
}

pub(super) fn matmul_labels(left: &[usize], right: &[usize]) -> Result<Labels> {
    check_inner(left, right)?;
    let stack = left.len().max(right.len()).saturating_sub(2);
    let (row, inner, column) = (stack, stack + 1, stack + 2);
    let labels = |shape: &[usize], last: [usize; 2]| match shape.len() {
        1 => vec![inner],
        rank => (stack + 2 - rank..stack).chain(last).collect(),
    };
    let kept = [(left, row), (right, column)].into_iter().filter(|(shape, _)| shape.len() > 1);
    let result = (0..stack).chain(kept.map(|(_, label)| label)).collect();
    Ok([labels(left, [row, inner]), labels(right, [inner, column]), result])
}

pub(super) fn dot_labels(left: &[usize], right: &[usize]) -> Result<Labels> {
    check_inner(left, right)?;
    let (inner, all) = (left.len() - 1, left.len() + right.len());
    let (first, mut second) = (Vec::from_iter(0..left.len()), Vec::from_iter(left.len()..all));
    second[right.len().saturating_sub(2)] = inner;
    let result = first.iter().chain(&second).copied().filter(|&label| label != inner).collect();
    Ok([first, second, result])
}

impl Operation {
    /// NumPy's `einsum` of an encrypted `operand` and row-major plain `weights`, which may have no
    /// axes. Lengths of 1 broadcast. No label is given twice to one array, and the weights have no
    /// summed axis that the operand lacks.
    pub fn einsum(operand: Labelled, weights: Labelled, result: &[usize]) -> Result<Self> {
        let axis = |(_, labels): Labelled, label| labels.iter().position(|&own| own == label);
        let is_labelled = |given: Labelled| {
            let is_first = |(at, &label)| axis(given, label) == Some(at);
            given.0.len() == given.1.len() && given.1.iter().enumerate().all(is_first)
        };
        let is_known = |&label: &usize| axis(operand, label).or(axis(weights, label)).is_some();
        ensure!(
            [operand, weights, (result, result)].into_iter().all(is_labelled)
                && result.iter().all(is_known),
            InvalidOperation { fault: "its labels do not name each axis once" }
        );
        let length = |given: Labelled, label| axis(given, label).map_or(1, |at| given.0[at]);
        let lengths = |labels: &[usize]| {
            let of = |given| Vec::from_iter(labels.iter().map(|&label| length(given, label)));
            broadcast(&of(operand), &of(weights))
        };
        let strides = repeating(weights.0, &row_major(weights.0), weights.0.len());
        let stride = |label| axis(weights, label).map_or(0, |at| strides[at]);
        let is_summed = |label: &usize| !result.contains(label);
        ensure!(
            weights.1.iter().filter(|label| is_summed(label)).all(|&label| {
                length(weights, label) == 1 || length(weights, label) == length(operand, label)
            }),
            InvalidOperation { fault: "a summed axis has two lengths" }
        );

        // A new axis takes over the window of a summed one, so that it can take its slots too.
        let summed = operand.1.iter().copied().filter(is_summed);
        let mut open = Vec::from_iter(summed.filter(|&label| stride(label) > 0));
        let (shape, mut sources, mut windows) = (lengths(result)?, Vec::new(), Vec::new());
        for (&label, &outputs) in result.iter().zip(&shape).rev() {
            let weights_per_output = stride(label);
            let (source, window) = if length(operand, label) == outputs {
                (Some(label), Window { weights_per_output, ..Window::identity(outputs) })
            } else {
                let source = open.pop();
                let (inputs, per_tap) =
                    source.map_or((1, 0), |of| (length(operand, of), stride(of)));
                (source, Window::dense(inputs, outputs, weights_per_output, per_tap))
            };
            sources.insert(0, source);
            windows.insert(0, window);
        }
        let mut order = Vec::new();
        for (&inputs, &label) in operand.0.iter().zip(operand.1) {
            order.push(sources.iter().position(|&own| own == Some(label)).unwrap_or_else(|| {
                windows.push(Window::dense(
                    inputs,
                    1,
                    0,
                    if inputs == 1 { 0 } else { stride(label) },
                ));
                windows.len() - 1
            }));
        }
        let unfed = Vec::from_iter((0..windows.len()).filter(|index| !order.contains(index)));
        Self::new(&windows, &[order, unfed].concat(), &shape)
    }

    /// NumPy's `matmul`, of vectors, matrices or stacks of them.
    pub fn matmul(left: &[usize], right: &[usize], encrypted: Encrypted) -> Result<Self> {
        Self::product(left, right, matmul_labels(left, right)?, encrypted)
    }

    /// NumPy's `dot`, of operands that have an axis or more.
    pub fn dot(left: &[usize], right: &[usize], encrypted: Encrypted) -> Result<Self> {
        Self::product(left, right, dot_labels(left, right)?, encrypted)
    }

    fn product(left: &[usize], right: &[usize], labels: Labels, of: Encrypted) -> Result<Self> {
        let (left, right, result) = ((left, &labels[0][..]), (right, &labels[1][..]), &labels[2]);
        match of {
            Encrypted::First => Self::einsum(left, right, result),
            Encrypted::Second => Self::einsum(right, left, result),
        }
    }

    /// PyTorch's `conv2d`. `images` is `(batch, channels, height, width)`, with or without the
    /// batch, and `kernels` is `(filters, channels, rows, columns)`. Either or both may be 2-d, if
    /// the images are. Plain images must have their padding already.
    pub fn conv2d(
        images: &[usize],
        kernels: &[usize],
        sliding: Sliding,
        encrypted: Encrypted,
    ) -> Result<Self> {
        let unfit = || Error::NoConvolution { images: images.to_vec(), kernels: kernels.to_vec() };
        let (batch, channels) = match *images {
            [_, _] => (None, 1),
            [channels, _, _] => (None, channels),
            [batch, channels, _, _] => (Some(batch), channels),
            _ => return Err(unfit()),
        };
        let (filters, kernel) = match *kernels {
            [rows, columns] if images.len() == 2 => (None, [rows, columns]),
            [filters, own, rows, columns] if own == channels => (Some(filters), [rows, columns]),
            _ => return Err(unfit()),
        };
        let [down, across] = sliding.windows(images, kernel)?;
        let shape =
            Vec::from_iter(batch.into_iter().chain(filters).chain(outputs(&[down, across])));
        let (batch, filters, area) = (batch.unwrap_or(1), filters.unwrap_or(1), count(&kernel));
        if encrypted == Encrypted::First {
            let mixing = Window::dense(channels, filters, channels * area, area);
            return Self::along_axes(&[Window::identity(batch), mixing, down, across], &shape);
        }
        ensure!(sliding.padding == [0; 2], InvalidOperation { fault: "plain images are unpadded" });
        // The images are the weights, and a step of the window is a step among them.
        let by_kernel = |window: Window, pitch: usize| {
            Window::dense(window.taps, window.outputs, window.stride as usize * pitch, pitch)
        };
        let area = down.inputs * across.inputs;
        let mixing = Window::dense(channels, batch, channels * area, area);
        let spatial = [by_kernel(down, across.inputs), by_kernel(across, 1)];
        Self::new(
            &[&[mixing, Window::identity(filters)], &spatial[..]].concat(),
            &[1, 0, 2, 3],
            &shape,
        )
    }

    /// The sum of each window of the last two axes. With one weight, it is average pooling.
    pub fn pool(images: &[usize], kernel: [usize; 2], sliding: Sliding) -> Result<Self> {
        check_axis(1, images)?;
        let spatial = sliding.windows(images, kernel)?.map(|w| Window { weights_per_tap: 0, ..w });
        let windows = [identities(&images[..images.len() - 2]), spatial.to_vec()].concat();
        Self::along_axes(&windows, &outputs(&windows))
    }

    /// The sums along `axes`. With `keep`, the result has those at length 1.
    pub fn sum(shape: &[usize], axes: &[usize], keep: bool) -> Result<Self> {
        let mut windows = identities(shape);
        for &axis in axes {
            check_axis(axis, shape)?;
            windows[axis] = Window::sum(shape[axis]);
        }
        let kept = (0..shape.len()).filter(|axis| keep || !axes.contains(axis));
        Self::along_axes(&windows, &Vec::from_iter(kept.map(|axis| windows[axis].outputs)))
    }

    /// The running sums along `axis`.
    pub fn cumsum(shape: &[usize], axis: usize) -> Result<Self> {
        check_axis(axis, shape)?;
        let mut windows = identities(shape);
        windows[axis] = Window { taps: shape[axis], dilation: -1, ..windows[axis] };
        Self::along_axes(&windows, shape)
    }

    /// NumPy's `broadcast_to`.
    pub fn broadcast(shape: &[usize], to: &[usize]) -> Result<Self> {
        let fits = broadcast(shape, to)? == to;
        ensure!(fits, NoBroadcast { left: shape.to_vec(), right: to.to_vec() });
        let from = std::iter::repeat_n(&1, to.len() - shape.len()).chain(shape);
        let window = |(from, to): (&usize, &usize)| match from == to {
            true => Window::identity(*to),
            false => Window::broadcast(*to),
        };
        Self::along_axes(&Vec::from_iter(from.zip(to).map(window)), to)
    }

    /// The broadcast product with plain factors of the shape `factors`.
    pub fn multiply(shape: &[usize], factors: &[usize]) -> Result<Self> {
        let labels = Vec::from_iter(0..broadcast(shape, factors)?.len());
        let last = |shape: &[usize]| &labels[labels.len() - shape.len()..];
        Self::einsum((shape, last(shape)), (factors, last(factors)), &labels)
    }

    /// NumPy's `transpose`: axis `k` of the result is axis `axes[k]` of the operand.
    pub fn transpose(shape: &[usize], axes: &[usize]) -> Result<Self> {
        let order = inverse(axes).filter(|order| order.len() == shape.len());
        let order =
            order.ok_or(Error::InvalidOperation { fault: "it must name each axis once" })?;
        let shape = Vec::from_iter(axes.iter().map(|&axis| shape[axis]));
        Self::new(&identities(&shape), &order, &shape)
    }

    /// One slice of each axis, which also flips and pads. `result` is the slices' lengths, with
    /// any more or fewer axes of length 1.
    pub fn slice(shape: &[usize], slices: &[Slice], result: &[usize]) -> Result<Self> {
        ensure!(slices.len() == shape.len(), InvalidOperation { fault: "it must slice each axis" });
        let window = |(&inputs, &Slice { start, step, length }): (&usize, &Slice)| {
            Window::slice(inputs, start, if length > 1 { step } else { 1 }, length)
        };
        Self::along_axes(&Vec::from_iter(shape.iter().zip(slices).map(window)), result)
    }

    /// A slice of one axis, with all of the others.
    pub fn slice_axis(shape: &[usize], axis: usize, slice: Slice) -> Result<Self> {
        check_axis(axis, shape)?;
        let mut slices =
            Vec::from_iter(shape.iter().map(|&length| Slice { start: 0, step: 1, length }));
        slices[axis] = slice;
        Self::slice(shape, &slices, &Vec::from_iter(slices.iter().map(|slice| slice.length)))
    }

    /// NumPy's `roll`, with a shift to the right for each axis.
    pub fn roll(shape: &[usize], shifts: &[usize]) -> Result<Self> {
        ensure!(shifts.len() == shape.len(), InvalidOperation { fault: "it must shift each axis" });
        let window = |(&length, &shift): (&usize, &usize)| match shift % length.max(1) {
            0 => Window::identity(length),
            // Of two taps a whole axis apart, just one is inside it.
            shift => {
                let (dilation, offset) = (length as isize, -(shift as isize));
                Window { taps: 2, dilation, offset, ..Window::identity(length) }
            }
        };
        Self::along_axes(&Vec::from_iter(shape.iter().zip(shifts).map(window)), shape)
    }
}
