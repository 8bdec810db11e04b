//! Encrypting and decrypting arrays.

use tenfold::{Array, Error};

use crate::array::TenfoldArray;
use crate::calls::{Outcome, TenfoldStatus, check_span, create, given, guarded, misuse, slice};
use crate::context::TenfoldContext;
use crate::plain::{TenfoldPlain, checked_width};

/// Whether `out` can take the array's `count` values, of `width` words each.
fn check_room<T>(array: &Array, count: usize, width: usize, out: *mut T) -> Outcome {
    if count != array.packing().count() {
        return Err(Error::UnfilledShape { values: count, shape: array.shape().to_vec() }.into());
    }
    if count == 0 { Ok(()) } else { check_span(out, count.saturating_mul(width), "out") }
}

/// `out` has passed [`check_room`], and may be null if there are no values.
unsafe fn write<T>(values: &[T], out: *mut T) {
    if !values.is_empty() {
        unsafe { out.copy_from_nonoverlapping(values.as_ptr(), values.len()) };
    }
}

/// Encrypts `values` in a shape of `rank` axes. With none, `shape` may be null and there is one
/// value. Integers have exactly the context's decimals.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_context_encrypt(
    context: Option<&TenfoldContext>,
    values: TenfoldPlain,
    shape: *const usize,
    rank: usize,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    create(out, || {
        let TenfoldContext(context) = given(context, "context")?;
        let values = unsafe { values.shaped(context, slice(shape, rank, "shape")?) }?;
        Ok(TenfoldArray(context.encrypt(values)?))
    })
}

/// Writes all `count` values of a real array. Unless `share` is set, show them to nobody who holds
/// the encrypted array: the two together give away the key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_context_decrypt_reals(
    context: Option<&TenfoldContext>,
    array: Option<&TenfoldArray>,
    share: bool,
    count: usize,
    out: *mut f64,
) -> TenfoldStatus {
    guarded(|| {
        let (context, array) = (&given(context, "context")?.0, &given(array, "array")?.0);
        if array.vector().as_real().is_err() {
            return Err(misuse("the array is exact. Use tenfold_context_decrypt_integers."));
        }
        check_room(array, count, 1, out)?;
        let found =
            if share { context.decrypt_shared(array, None) } else { context.decrypt(array) };
        unsafe { write(found?.reals()?, out) };
        Ok(())
    })
}

/// Writes all `count` values of an exact array, each in `width` words, or fails if one does not
/// fit. `decimals` gets how many of their digits are decimals, and may be null only if none are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_context_decrypt_integers(
    context: Option<&TenfoldContext>,
    array: Option<&TenfoldArray>,
    count: usize,
    width: usize,
    out: *mut i64,
    decimals: Option<&mut u32>,
) -> TenfoldStatus {
    guarded(|| {
        let (context, array) = (&given(context, "context")?.0, &given(array, "array")?.0);
        let Ok(vector) = array.vector().as_exact() else {
            return Err(misuse("the array is real. Use tenfold_context_decrypt_reals."));
        };
        if decimals.is_none() && vector.decimals() > 0 {
            return Err(misuse("the array is fixed-point, and `decimals` is null. Ask for them."));
        }
        let width = checked_width(width)?;
        check_room(array, count, width, out)?;
        unsafe { write(&context.decrypt(array)?.units(width)?, out) };
        decimals.into_iter().for_each(|decimals| *decimals = vector.decimals());
        Ok(())
    })
}
