//! Real and exact contexts, behind one handle.

use std::ffi::c_char;

use tenfold::Context;
use tenfold::array::{BigUint, ExactSettings, RealParameters, RealSettings, Rotations};

use crate::calls::{TenfoldStatus, create, given, guarded, slice};
use crate::plain::checked_width;
use crate::storage::{TenfoldBytes, TenfoldSource, load, store};

/// Keys and parameters, for real or for exact arrays.
pub struct TenfoldContext(pub(crate) Context);

/// Makes a secret key for real numbers. `depth` products may follow one another, each step errs by
/// less than 2^-`precision`, and no value, intermediate ones included, is beyond `bound`. `shares`
/// is how many ciphertexts' decryptions may be shared, and is usually 0.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_context_new_real(
    depth: u32,
    precision: u32,
    bound: f64,
    shares: u64,
    out: Option<&mut *mut TenfoldContext>,
) -> TenfoldStatus {
    let settings =
        RealSettings { depth: depth as usize, precision, bound, shares, ..Default::default() };
    create(out, || Ok(TenfoldContext(Context::real(&settings)?)))
}

/// As `tenfold_context_new_real`, with no limit on depth: an array is bootstrapped after `levels`
/// products, from 1 to 64. That takes seconds, and gigabytes of keys.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_context_new_bootstrapped(
    levels: u32,
    precision: u32,
    bound: f64,
    shares: u64,
    out: Option<&mut *mut TenfoldContext>,
) -> TenfoldStatus {
    let (depth, parameters) = (levels as usize, RealParameters::Bootstrapping);
    let settings =
        RealSettings { depth, precision, bound, shares, parameters, ..Default::default() };
    create(out, || Ok(TenfoldContext(Context::real(&settings)?)))
}

/// Makes a secret key for integers, or for fixed point with `decimals`. The bound on inputs and
/// results is in units of the last decimal, and has `width` words, lowest first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_context_new_exact(
    depth: u32,
    bound: *const u64,
    width: usize,
    decimals: u32,
    out: Option<&mut *mut TenfoldContext>,
) -> TenfoldStatus {
    create(out, || {
        let bound = unsafe { slice(bound, checked_width(width)?, "bound") }?;
        let bound = Vec::from_iter(bound.iter().flat_map(|word| word.to_le_bytes()));
        let (depth, bound) = (depth as usize, BigUint::from_bytes_le(&bound));
        let settings = ExactSettings { depth, bound, decimals, ..Default::default() };
        Ok(TenfoldContext(Context::exact(&settings)?))
    })
}

/// A context that computes and encrypts, and holds no secret. It has a few rotation keys that add
/// up to any rotation, or with `only_used` those that `context` has needed so far.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_context_to_public(
    context: Option<&TenfoldContext>,
    only_used: bool,
    out: Option<&mut *mut TenfoldContext>,
) -> TenfoldStatus {
    let rotations = if only_used { Rotations::Used } else { Rotations::General };
    create(out, || Ok(TenfoldContext(given(context, "context")?.0.to_public(&rotations)?)))
}

/// A context with the same keys that cuts large arrays into tiles, as a new one does, or that keeps
/// every array in row-major order.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_context_with_tiles(
    context: Option<&TenfoldContext>,
    tiles: bool,
    out: Option<&mut *mut TenfoldContext>,
) -> TenfoldStatus {
    create(out, || Ok(TenfoldContext(given(context, "context")?.0.with_tiles(tiles)?)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_context_load(
    source: TenfoldSource,
    out: Option<&mut *mut TenfoldContext>,
) -> TenfoldStatus {
    create(out, || unsafe { load(source, Context::read) }.map(TenfoldContext))
}

/// This writes the secret key, if the context has it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_context_store(
    context: Option<&TenfoldContext>,
    path: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
) -> TenfoldStatus {
    guarded(|| {
        let TenfoldContext(context) = given(context, "context")?;
        unsafe { store(path, out, context.kind(), |writer| context.write(writer)) }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_context_free(context: Option<Box<TenfoldContext>>) {
    drop(context);
}
