//! Plain weights that are used many times.

use tenfold::array::{Encrypted, Operation, Prepared};

use crate::arithmetic::unary;
use crate::array::TenfoldArray;
use crate::calls::{TenfoldStatus, create, given, slice};
use crate::context::TenfoldContext;
use crate::moves::TenfoldSliding;
use crate::plain::TenfoldPlain;

/// A copy of plain weights, which keeps the plans and plaintexts made from them. It holds no key.
pub struct TenfoldPrepared(Prepared);

/// Prepares `values`, in a shape of `rank` axes. It keeps up to `memory` bytes for later products,
/// and with 0 it keeps nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_context_prepare(
    context: Option<&TenfoldContext>,
    values: TenfoldPlain,
    shape: *const usize,
    rank: usize,
    memory: usize,
    out: Option<&mut *mut TenfoldPrepared>,
) -> TenfoldStatus {
    create(out, || {
        let TenfoldContext(context) = given(context, "context")?;
        let values = unsafe { values.shaped(context, slice(shape, rank, "shape")?) }?;
        Ok(TenfoldPrepared(Prepared::new(values, memory)?))
    })
}

/// NumPy's `array @ weights`, for vectors, matrices or stacks of them.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_matmul_prepared(
    array: Option<&TenfoldArray>,
    weights: Option<&TenfoldPrepared>,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    unary(array, out, |x| Ok(x.matmul_prepared(&given(weights, "weights")?.0)?))
}

/// NumPy's `weights @ array`, for vectors, matrices or stacks of them.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_prepared_matmul(
    weights: Option<&TenfoldPrepared>,
    array: Option<&TenfoldArray>,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    unary(array, out, |x| Ok(given(weights, "weights")?.0.matmul(x)?))
}

/// PyTorch's `conv2d` of (batch, channels, height, width), with or without the batch, by kernels of
/// (filters, channels, rows, columns).
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_conv2d(
    array: Option<&TenfoldArray>,
    kernels: Option<&TenfoldPrepared>,
    sliding: TenfoldSliding,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    unary(array, out, |x| {
        let TenfoldPrepared(kernels) = given(kernels, "kernels")?;
        let operation =
            Operation::conv2d(x.shape(), kernels.shape(), sliding.into(), Encrypted::First)?;
        Ok(x.contract_prepared(&operation, kernels)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_prepared_free(weights: Option<Box<TenfoldPrepared>>) {
    drop(weights);
}
