//! Elementwise operations. A result computes with the keys of its first operand.

use tenfold_arrays::exact::{self, ExactVector};
use tenfold_arrays::real::RealVector;
use tenfold_base::{Result, ensure};

use crate::array::Vector::{Exact, Real};
use crate::array::{TenfoldArray, mixed_schemes};
use crate::calls::{Outcome, TenfoldStatus, create, given, threaded};
use crate::plain::TenfoldPlain;

fn binary(
    left: &TenfoldArray,
    right: &TenfoldArray,
    real: fn(&RealVector, &RealVector) -> Result<RealVector>,
    exact: fn(&ExactVector, &ExactVector) -> Result<ExactVector>,
) -> Outcome<TenfoldArray> {
    threaded(|| {
        // Whether a single value may stand for all is for the operation to say.
        ensure!(
            left.shape == right.shape || right.shape.is_empty(),
            Shape,
            "the operands have shapes {:?} and {:?}, and the C library does not broadcast. Give \
             them one shape.",
            left.shape,
            right.shape
        );
        Ok(left.with(match (&left.vector, &right.vector) {
            (Real(left), Real(right)) => Real(real(left, right)?),
            (Exact(left), Exact(right)) => Exact(exact(left, right)?),
            _ => return Err(mixed_schemes()),
        }))
    })
}

unsafe fn with_plain(
    array: Option<&TenfoldArray>,
    values: TenfoldPlain,
    real: fn(&RealVector, &[f64]) -> Result<RealVector>,
    exact: fn(&ExactVector, exact::Plain) -> Result<ExactVector>,
) -> Outcome<TenfoldArray> {
    let array = given(array, "array")?;
    Ok(array.with(match &array.vector {
        Real(vector) => {
            let values = unsafe { values.reals() }?;
            Real(threaded(|| real(vector, values))?)
        }
        Exact(vector) => {
            let values = unsafe { values.words() }?.plain()?;
            Exact(threaded(|| exact(vector, values))?)
        }
    }))
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_negate(
    array: Option<&TenfoldArray>,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    create(out, || {
        let array = given(array, "array")?;
        let negated = threaded(|| match &array.vector {
            Real(vector) => vector.negate().map(Real),
            Exact(vector) => vector.negate().map(Exact),
        })?;
        Ok(array.with(negated))
    })
}

/// The operands have one shape.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_add(
    left: Option<&TenfoldArray>,
    right: Option<&TenfoldArray>,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    let (left, right) = (given(left, "left"), given(right, "right"));
    create(out, || binary(left?, right?, RealVector::add, ExactVector::add))
}

/// The operands have one shape.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_subtract(
    left: Option<&TenfoldArray>,
    right: Option<&TenfoldArray>,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    let (left, right) = (given(left, "left"), given(right, "right"));
    create(out, || binary(left?, right?, RealVector::subtract, ExactVector::subtract))
}

/// The operands have one shape, or `right` has no axes and multiplies each value.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_multiply(
    left: Option<&TenfoldArray>,
    right: Option<&TenfoldArray>,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    let (left, right) = (given(left, "left"), given(right, "right"));
    create(out, || binary(left?, right?, RealVector::multiply, ExactVector::multiply))
}

/// `values` has one value for each of the array's, or one for all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_array_add_plain(
    array: Option<&TenfoldArray>,
    values: TenfoldPlain,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    let real = |vector: &RealVector, values: &[f64]| match values {
        [value] => vector.add_scalar(*value),
        _ => vector.add_plain(values),
    };
    create(out, || unsafe { with_plain(array, values, real, ExactVector::add_plain) })
}

/// `values` has one value for each of the array's, or one for all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_array_multiply_plain(
    array: Option<&TenfoldArray>,
    values: TenfoldPlain,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    let real = |vector: &RealVector, values: &[f64]| match values {
        [value] => RealVector::combine(&[(vector, *value)]),
        _ => vector.multiply_plain(values),
    };
    create(out, || unsafe { with_plain(array, values, real, ExactVector::multiply_plain) })
}
