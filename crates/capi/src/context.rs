//! Real and exact contexts, behind one handle.

use std::ffi::c_char;
use std::sync::Arc;

use tenfold_arrays::Rotations;
use tenfold_arrays::exact::{Choices, ExactContext, Settings};
use tenfold_arrays::real::{RealContext, Requirements};
use tenfold_base::container::{Kind, Reader};
use tenfold_base::security::Security::Bits128;
use tenfold_base::{ErrorKind, Result, ensure};

use crate::calls::{TenfoldStatus, create, given, guarded, slice, threaded};
use crate::plain::checked_width;
use crate::storage::{TenfoldBytes, TenfoldSource, load, store};

/// Keys and parameters, for real or for exact arrays.
pub enum TenfoldContext {
    Real(Arc<RealContext>),
    Exact(Arc<ExactContext>),
}

use TenfoldContext::{Exact, Real};

impl TenfoldContext {
    fn read(reader: &mut Reader) -> Result<Self> {
        match reader.kind() {
            Kind::RealContext | Kind::PublicRealContext => RealContext::read(reader).map(Real),
            Kind::ExactContext | Kind::PublicExactContext => ExactContext::read(reader).map(Exact),
            kind => Err(ErrorKind::Format.error(format!(
                "this data holds {}. Give what a context stored.",
                kind.describe()
            ))),
        }
    }
}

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
    let wanted =
        Requirements { depth: depth as usize, precision, bound, shares, security: Bits128 };
    create(out, || threaded(|| wanted.choose().map(Real)))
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
    let wanted =
        Requirements { depth: levels as usize, precision, bound, shares, security: Bits128 };
    create(out, || {
        threaded(|| {
            ensure!((1..=64).contains(&levels), Range, "levels is {levels}. Give from 1 to 64.");
            wanted.bootstrapped().map(Real)
        })
    })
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
        let settings = Settings::new(depth as usize, &bound, decimals)?;
        threaded(|| ExactContext::generate(settings, &Choices::default(), Bits128).map(Exact))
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
    create(out, || match given(context, "context")? {
        Real(real) => {
            threaded(|| real.with_keyring(real.keyring().to_public(&rotations)?).map(Real))
        }
        Exact(exact) => threaded(|| exact.to_public(&rotations).map(Exact)),
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_context_load(
    source: TenfoldSource,
    out: Option<&mut *mut TenfoldContext>,
) -> TenfoldStatus {
    create(out, || unsafe { load(source, TenfoldContext::read) })
}

/// This writes the secret key, if the context has it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_context_store(
    context: Option<&TenfoldContext>,
    path: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
) -> TenfoldStatus {
    guarded(|| match given(context, "context")? {
        Real(real) => unsafe { store(path, out, real.kind(), |writer| real.write(writer)) },
        Exact(exact) => unsafe { store(path, out, exact.kind(), |writer| exact.write(writer)) },
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_context_free(context: Option<Box<TenfoldContext>>) {
    drop(context);
}
