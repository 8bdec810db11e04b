//! A flat vector with a row-major shape.

use std::ffi::c_char;

use tenfold_arrays::{exact::ExactVector, real::RealVector};
use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::{Error, ErrorKind, Result, ensure, proto};
use tenfold_circuits::MAX_ELEMENTS;

use crate::calls::{Outcome, TenfoldStatus, answer, create, given, guarded, slice};
use crate::context::TenfoldContext;
use crate::storage::{TenfoldBytes, TenfoldSource, load, store};

/// As many as Python opens.
const MAX_RANK: usize = 32;

#[derive(Clone)]
pub enum Vector {
    Real(RealVector),
    Exact(ExactVector),
}

use Vector::{Exact, Real};

/// An encrypted array. It never changes, and it keeps the keys of its context.
pub struct TenfoldArray {
    pub(crate) vector: Vector,
    pub(crate) shape: Vec<usize>,
}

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

pub fn mixed_schemes() -> Error {
    ErrorKind::KeyMismatch.error("one is real and the other exact. Use one context for both.")
}

pub fn count_of(shape: &[usize]) -> Result<usize> {
    let count = shape.iter().fold(1usize, |count, &axis| count.saturating_mul(axis));
    ensure!(
        shape.len() <= MAX_RANK && count <= MAX_ELEMENTS,
        Shape,
        "the shape has over {MAX_RANK} axes or 2^30 values. Split the array."
    );
    ensure!(count > 0, Unsupported, "the C library has no empty arrays. Give one value or more.");
    Ok(count)
}

/// The caller's shape, if it is one for `count` values.
pub unsafe fn shape_for(count: usize, shape: *const usize, rank: usize) -> Outcome<Vec<usize>> {
    let shape = unsafe { slice(shape, rank, "shape") }?;
    if count_of(shape)? != count {
        let text = format!("{count} values do not fill the shape {shape:?}. Make the two agree.");
        return Err(ErrorKind::Shape.error(text).into());
    }
    Ok(shape.to_vec())
}

impl TenfoldArray {
    pub(crate) fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn with(&self, vector: Vector) -> Self {
        Self { vector, shape: self.shape.clone() }
    }

    fn read(reader: &mut Reader, context: &TenfoldContext) -> Result<Self> {
        let kind = reader.kind();
        ensure!(
            matches!(kind, Kind::RealArray | Kind::ExactArray),
            Format,
            "this data holds {}. Give what an array stored.",
            kind.describe()
        );
        let proto::ArrayShape { axes, batch_axis } = reader.take()?;
        ensure!(
            batch_axis.is_none(),
            Unsupported,
            "this array is packed along a batch axis, and the C library reads row-major arrays \
             only. Encrypt it without batch_axis=."
        );
        let shape = Vec::from_iter(axes.iter().map(|&axis| axis.try_into().unwrap_or(usize::MAX)));
        let count = count_of(&shape)?;
        let (size, vector) = match (kind, context) {
            (Kind::RealArray, TenfoldContext::Real(context)) => {
                RealVector::read(reader)?.in_context(context).map(|x| (x.size(), Real(x)))
            }
            (Kind::ExactArray, TenfoldContext::Exact(context)) => {
                ExactVector::read(reader)?.in_context(context).map(|x| (x.size(), Exact(x)))
            }
            _ => Err(mixed_schemes()),
        }?;
        ensure!(size == count, malformed, "its shape is not its size");
        Ok(Self { vector, shape })
    }

    fn write(&self, writer: &mut Writer) -> Result<()> {
        let axes = self.shape.iter().map(|&axis| axis as u64).collect();
        writer.put(&proto::ArrayShape { axes, batch_axis: None })?;
        match &self.vector {
            Real(vector) => vector.write(writer),
            Exact(vector) => vector.write(writer),
        }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_info(
    array: Option<&TenfoldArray>,
    out: Option<&mut TenfoldArrayInfo>,
) -> TenfoldStatus {
    answer(out, || {
        let array = given(array, "array")?;
        let (depth, error, decimals, is_exact) = match &array.vector {
            Real(x) => (x.level(), x.error(), 0, false),
            Exact(x) => (x.depth(), 0.0, x.decimals(), true),
        };
        let (shape, rank, count) = (array.shape.as_ptr(), array.shape.len(), array.count());
        Ok(TenfoldArrayInfo { shape, rank, count, depth, error, decimals, is_exact })
    })
}

/// The same values in the same order, at no cost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_array_reshape(
    array: Option<&TenfoldArray>,
    shape: *const usize,
    rank: usize,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    create(out, || {
        let array = given(array, "array")?;
        let shape = unsafe { shape_for(array.count(), shape, rank) }?;
        Ok(TenfoldArray { vector: array.vector.clone(), shape })
    })
}

/// Opens an array, to compute with the keys of `context`. One with a batch axis is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_array_load(
    context: Option<&TenfoldContext>,
    source: TenfoldSource,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    create(out, || {
        let context = given(context, "context")?;
        unsafe { load(source, |reader| TenfoldArray::read(reader, context)) }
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
        let array = given(array, "array")?;
        let kind = if matches!(array.vector, Real(_)) { Kind::RealArray } else { Kind::ExactArray };
        unsafe { store(path, out, kind, |writer| array.write(writer)) }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_free(array: Option<Box<TenfoldArray>>) {
    drop(array);
}
