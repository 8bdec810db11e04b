//! Operations on arrays. A result computes with the keys of its first operand.

use tenfold::{Array, Plain, Result};

use crate::array::TenfoldArray;
use crate::calls::{Outcome, TenfoldStatus, create, given, slice};
use crate::plain::TenfoldPlain;

pub(crate) fn unary(
    array: Option<&TenfoldArray>,
    out: Option<&mut *mut TenfoldArray>,
    operation: impl FnOnce(&Array) -> Outcome<Array>,
) -> TenfoldStatus {
    create(out, || operation(&given(array, "array")?.0).map(TenfoldArray))
}

fn binary(
    left: Option<&TenfoldArray>,
    right: Option<&TenfoldArray>,
    out: Option<&mut *mut TenfoldArray>,
    operation: fn(&Array, &Array) -> Result<Array>,
) -> TenfoldStatus {
    create(out, || Ok(TenfoldArray(operation(&given(left, "left")?.0, &given(right, "right")?.0)?)))
}

/// One value for each of the array's, or one for all.
unsafe fn operand<'a>(array: &Array, values: TenfoldPlain) -> Outcome<Plain<'a>> {
    let shape = if values.count == 1 { &[] } else { array.shape() };
    unsafe { values.shaped(&array.vector().context(), shape) }
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_negate(
    array: Option<&TenfoldArray>,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    unary(array, out, |x| Ok(x.negate()?))
}

/// The operands broadcast as in NumPy, which may cost a level.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_add(
    left: Option<&TenfoldArray>,
    right: Option<&TenfoldArray>,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    binary(left, right, out, Array::add)
}

/// The operands broadcast as in NumPy, which may cost a level.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_subtract(
    left: Option<&TenfoldArray>,
    right: Option<&TenfoldArray>,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    binary(left, right, out, Array::subtract)
}

/// The operands broadcast as in NumPy, which may cost a level unless one is a single value.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_multiply(
    left: Option<&TenfoldArray>,
    right: Option<&TenfoldArray>,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    binary(left, right, out, Array::multiply)
}

/// `values` has one value for each of the array's, or one for all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_array_add_plain(
    array: Option<&TenfoldArray>,
    values: TenfoldPlain,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    unary(array, out, |x| Ok(x.add_plain(unsafe { operand(x, values) }?)?))
}

/// `values` has one value for each of the array's, or one for all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_array_multiply_plain(
    array: Option<&TenfoldArray>,
    values: TenfoldPlain,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    unary(array, out, |x| Ok(x.multiply_plain(unsafe { operand(x, values) }?)?))
}

/// NumPy's `array @ matrix`, for a plain matrix with a row for each place of the array's last axis.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_array_matmul(
    array: Option<&TenfoldArray>,
    matrix: TenfoldPlain,
    rows: usize,
    columns: usize,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    unary(array, out, |x| {
        Ok(x.matmul_plain(unsafe { matrix.shaped(&x.vector().context(), &[rows, columns]) }?)?)
    })
}

/// NumPy's `left @ right`, for encrypted vectors, matrices or stacks of them. It costs two levels,
/// or one for two vectors.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_matmul_encrypted(
    left: Option<&TenfoldArray>,
    right: Option<&TenfoldArray>,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    binary(left, right, out, Array::matmul)
}

/// The vector of the values at these row-major places. For evenly spaced ones,
/// `tenfold_array_slice` is much quicker.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_array_take(
    array: Option<&TenfoldArray>,
    places: *const usize,
    count: usize,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    unary(array, out, |x| {
        // An impossible count is refused before any slice is made of it.
        tenfold::array::check_terms(count)?;
        Ok(x.take(unsafe { slice(places, count, "places") }?)?)
    })
}

/// The sum of all values, as an array with no axes. It costs no depth.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_sum(
    array: Option<&TenfoldArray>,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    unary(array, out, |x| Ok(x.sum()?))
}

/// The same values in the same order. It costs nothing, unless the array has a batch axis.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_array_reshape(
    array: Option<&TenfoldArray>,
    shape: *const usize,
    rank: usize,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    unary(array, out, |x| Ok(x.reshape(unsafe { slice(shape, rank, "shape") }?)?))
}
