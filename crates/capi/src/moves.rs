//! Operations along the axes of an array. Each takes a level at most.

use tenfold::Array;
use tenfold::array::{Operation, Slice, Sliding};

use crate::arithmetic::unary;
use crate::array::TenfoldArray;
use crate::calls::{Outcome, TenfoldStatus, create, given, slice};

/// How a window moves over the last two axes. Each pair is for the height, then the width.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TenfoldSliding {
    pub stride: [usize; 2],
    /// The zeros on each side.
    pub padding: [usize; 2],
}

impl From<TenfoldSliding> for Sliding {
    fn from(TenfoldSliding { stride, padding }: TenfoldSliding) -> Self {
        Self { stride, padding }
    }
}

/// Axis `k` of the result is axis `axes[k]` of the array.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_array_transpose(
    array: Option<&TenfoldArray>,
    axes: *const usize,
    rank: usize,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    unary(array, out, |x| Ok(x.permute(unsafe { slice(axes, rank, "axes") }?)?))
}

/// The `length` indices `start`, `start + step` and so on, along one axis. An index outside the
/// axis gives zero, so this also pads.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_slice(
    array: Option<&TenfoldArray>,
    axis: usize,
    start: isize,
    step: isize,
    length: usize,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    unary(array, out, |x| Ok(x.slice(axis, Slice { start, step, length })?))
}

/// The arrays one after another along an axis. The result computes with the keys of the first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_array_concatenate(
    arrays: *const *const TenfoldArray,
    count: usize,
    axis: usize,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    create(out, || {
        let parts = unsafe { slice(arrays, count, "arrays") }?.iter();
        let parts = parts.map(|part| Ok(&given(unsafe { part.as_ref() }, "arrays")?.0));
        Ok(TenfoldArray(Array::concatenate(&parts.collect::<Outcome<Vec<_>>>()?, axis)?))
    })
}

/// The sums along `count` axes, which the result lacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_array_sum_axes(
    array: Option<&TenfoldArray>,
    axes: *const usize,
    count: usize,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    unary(array, out, |x| Ok(x.sum_axes(unsafe { slice(axes, count, "axes") }?)?))
}

/// The means of a real array along `count` axes, which the result lacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_array_mean_axes(
    array: Option<&TenfoldArray>,
    axes: *const usize,
    count: usize,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    unary(array, out, |x| Ok(x.mean_axes(unsafe { slice(axes, count, "axes") }?)?))
}

/// The running sums along an axis.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_cumsum(
    array: Option<&TenfoldArray>,
    axis: usize,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    unary(array, out, |x| Ok(x.contract(&Operation::cumsum(x.shape(), axis)?, None)?))
}

/// The mean of each window of a real array's last two axes, with padding counted as zeros.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_avg_pool2d(
    array: Option<&TenfoldArray>,
    rows: usize,
    columns: usize,
    sliding: TenfoldSliding,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    unary(array, out, |x| Ok(x.avg_pool2d([rows, columns], sliding.into())?))
}
