//! The handle of an array.

use std::ffi::c_char;

use tenfold::Array;

use crate::calls::{TenfoldStatus, answer, create, given, guarded};
use crate::context::TenfoldContext;
use crate::storage::{TenfoldBytes, TenfoldSource, load, store};

/// An encrypted array. It never changes, and it keeps the keys of its context.
pub struct TenfoldArray(pub(crate) Array);

#[repr(C)]
pub struct TenfoldArrayInfo {
    /// `rank` axes, which last as long as the array.
    pub shape: *const usize,
    pub rank: usize,
    pub count: usize,
    /// How many more products in a row it can take.
    pub depth: usize,
    /// How far a decrypted real value may be from the true one.
    pub error: f64,
    /// Of an exact array's values. A product has those of both factors.
    pub decimals: u32,
    pub is_exact: bool,
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_info(
    array: Option<&TenfoldArray>,
    out: Option<&mut TenfoldArrayInfo>,
) -> TenfoldStatus {
    answer(out, || {
        let TenfoldArray(array) = given(array, "array")?;
        Ok(TenfoldArrayInfo {
            shape: array.shape().as_ptr(),
            rank: array.shape().len(),
            count: array.packing().count(),
            depth: array.depth(),
            error: array.error(),
            decimals: array.vector().decimals(),
            is_exact: array.vector().as_exact().is_ok(),
        })
    })
}

/// Opens any array that Tenfold stored, to compute with the keys of `context`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_array_load(
    context: Option<&TenfoldContext>,
    source: TenfoldSource,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    create(out, || {
        let TenfoldContext(context) = given(context, "context")?;
        Ok(TenfoldArray(unsafe { load(source, Array::read) }?.in_context(context)?))
    })
}

/// No key is written with it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_array_store(
    array: Option<&TenfoldArray>,
    path: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
) -> TenfoldStatus {
    guarded(|| {
        let TenfoldArray(array) = given(array, "array")?;
        unsafe { store(path, out, array.kind(), |writer| array.write(writer)) }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_free(array: Option<Box<TenfoldArray>>) {
    drop(array);
}
