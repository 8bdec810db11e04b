//! The flat vectors of both schemes, behind one type.

use std::sync::Arc;

use tenfold_arrays::{exact::ExactVector, real::RealVector};
use tenfold_base::{Error, Result, ensure};
use tenfold_circuits::linear::Entry;

use super::{Context, Numbers};

/// An error beyond this part of the bound has grown over many steps, and is far from tight.
const SMALL_ERROR: f64 = 1.0 / 1024.0;

/// Encrypted values with no shape, for a caller who plans the moves itself, as the Python package
/// does. Positions past its end hold 0.
///
/// Operands are of one scheme and, unless said, of one size. Unlike an [`Array`](super::Array)'s,
/// these methods start no threads.
#[derive(Clone)]
#[allow(clippy::large_enum_variant)]
pub enum Vector {
    /// On CKKS.
    Real(RealVector),
    /// On BFV.
    Exact(ExactVector),
}

/// `$value`, with `$x` standing for the vector of whichever scheme.
macro_rules! either {
    ($vector:expr, $x:ident => $value:expr) => {
        match $vector {
            Vector::Real($x) => $value,
            Vector::Exact($x) => $value,
        }
    };
}

impl From<RealVector> for Vector {
    fn from(vector: RealVector) -> Self {
        Self::Real(vector)
    }
}

impl From<ExactVector> for Vector {
    fn from(vector: ExactVector) -> Self {
        Self::Exact(vector)
    }
}

impl Vector {
    /// Integers must have exactly the context's decimals.
    pub fn encrypt(context: &Context, values: &Numbers) -> Result<Self> {
        match context {
            Context::Real(context) => context.encrypt(values.reals()?).map(Self::Real),
            Context::Exact(context) => {
                let plain = values.integers()?;
                let (found, wanted) = (plain.decimals, context.settings().decimals());
                ensure!(found == wanted, OtherDecimals { found, wanted });
                context.encrypt(plain.values).map(Self::Exact)
            }
        }
    }

    /// The values, once its checks have passed.
    pub fn decrypt(&self, context: &Context) -> Result<Numbers<'static>> {
        Ok(match self {
            Self::Real(x) => Numbers::Reals(context.as_real()?.decrypt(x)?.into()),
            Self::Exact(x) => {
                let (words, width) = context.as_exact()?.decrypt(x)?;
                Numbers::Integers { words: words.into(), width, decimals: x.decimals() }
            }
        })
    }

    /// The CKKS vector, or an error if it is exact.
    pub fn as_real(&self) -> Result<&RealVector> {
        if let Self::Real(x) = self { Ok(x) } else { Err(Error::MixedSchemes) }
    }

    /// The BFV vector, or an error if it is real.
    pub fn as_exact(&self) -> Result<&ExactVector> {
        if let Self::Exact(x) = self { Ok(x) } else { Err(Error::MixedSchemes) }
    }

    /// The context whose keys it computes with.
    pub fn context(&self) -> Context {
        match self {
            Self::Real(x) => Context::Real(Arc::clone(x.context())),
            Self::Exact(x) => Context::Exact(Arc::clone(x.context())),
        }
    }

    /// The same ciphertexts, to compute with the keys of another context of the same secret.
    pub fn in_context(&self, context: &Context) -> Result<Self> {
        match self {
            Self::Real(x) => x.in_context(context.as_real()?).map(Self::Real),
            Self::Exact(x) => x.in_context(context.as_exact()?).map(Self::Exact),
        }
    }

    /// The number of values.
    pub fn size(&self) -> usize {
        either!(self, x => x.size())
    }

    /// How many more products in a row it can take.
    pub fn depth(&self) -> usize {
        match self {
            Self::Real(x) => x.level(),
            Self::Exact(x) => x.depth(),
        }
    }

    /// How far a decrypted value may be from the true one. It is 0 for an exact vector.
    pub fn error(&self) -> f64 {
        self.as_real().map_or(0.0, RealVector::error)
    }

    /// How many digits of each exact value are decimals. It is 0 for a real vector.
    pub fn decimals(&self) -> u32 {
        self.as_exact().map_or(0, ExactVector::decimals)
    }

    /// How many ciphertexts hold its values.
    pub fn ciphertexts(&self) -> usize {
        match self {
            Self::Real(x) => x.ciphertexts().len(),
            Self::Exact(x) => x.ciphertexts(),
        }
    }

    /// The bytes of those ciphertexts.
    pub fn memory(&self) -> usize {
        either!(self, x => x.memory())
    }

    /// How many earlier vectors it takes along, for decryption to verify.
    pub fn checks(&self) -> usize {
        either!(self, x => x.checks())
    }

    /// The bytes of those vectors.
    pub fn checks_memory(&self) -> usize {
        either!(self, x => x.checks_memory())
    }

    /// The same values with no checks, for a caller who vouches that they would pass.
    pub fn unchecked(&self) -> Self {
        either!(self, x => x.unchecked().into())
    }

    /// `-self`.
    pub fn negate(&self) -> Result<Self> {
        either!(self, x => x.negate().map(Self::from))
    }

    /// `self + other`.
    pub fn add(&self, other: &Self) -> Result<Self> {
        match self {
            Self::Real(x) => x.add(other.as_real()?).map(Self::Real),
            Self::Exact(x) => x.add(other.as_exact()?).map(Self::Exact),
        }
    }

    /// `self - other`.
    pub fn subtract(&self, other: &Self) -> Result<Self> {
        match self {
            Self::Real(x) => x.subtract(other.as_real()?).map(Self::Real),
            Self::Exact(x) => x.subtract(other.as_exact()?).map(Self::Exact),
        }
    }

    /// `self * other`, which may also be a single value.
    pub fn multiply(&self, other: &Self) -> Result<Self> {
        match self {
            Self::Real(x) => x.multiply(other.as_real()?).map(Self::Real),
            Self::Exact(x) => x.multiply(other.as_exact()?).map(Self::Exact),
        }
    }

    /// `self + values`, which may also be a single value.
    pub fn add_plain(&self, values: &Numbers) -> Result<Self> {
        match self {
            Self::Real(x) => match values.reals()? {
                [value] => x.add_scalar(*value).map(Self::Real),
                values => x.add_plain(values).map(Self::Real),
            },
            Self::Exact(x) => x.add_plain(values.integers()?).map(Self::Exact),
        }
    }

    /// `self * values`.
    pub fn multiply_plain(&self, values: &Numbers) -> Result<Self> {
        match self {
            Self::Real(x) => x.multiply_plain(values.reals()?).map(Self::Real),
            Self::Exact(x) => x.multiply_plain(values.integers()?).map(Self::Exact),
        }
    }

    /// `result[rows[i]] += weights[i] * self[columns[i]]`, for a result of `size` values. No
    /// weights means ones.
    pub fn transform(
        &self,
        rows: &[u32],
        columns: &[u32],
        weights: Option<&Numbers>,
        size: usize,
    ) -> Result<Self> {
        match self {
            Self::Real(x) => {
                let weights = weights.map(Numbers::reals).transpose()?;
                let lengths = [columns.len(), weights.map_or(rows.len(), <[_]>::len)];
                for right in lengths {
                    ensure!(right == rows.len(), SizesDiffer { left: rows.len(), right });
                }
                let entries =
                    rows.iter().zip(columns).zip(weights.unwrap_or(&[1.0]).iter().cycle());
                let entries = entries.map(|((&row, &column), &weight)| Entry {
                    row: row as usize,
                    column: column as usize,
                    weight,
                });
                x.transform(entries, size).map(Self::Real)
            }
            Self::Exact(x) => {
                let weights = weights.map(Numbers::integers).transpose()?;
                x.transform(rows, columns, weights, size).map(Self::Exact)
            }
        }
    }

    /// Adds up the values that lie `length` apart, at no depth. `length` is the
    /// [`room`](super::room) that `size` values take, and the sums must be 0 from `size` on.
    pub fn fold(&self, length: usize, size: usize) -> Result<Self> {
        either!(self, x => x.fold(length, size).map(Self::from))
    }

    /// Refuses `product`, which is this vector times plain factors, if it is nothing but error.
    pub fn check_magnified(&self, product: &Self) -> Result<()> {
        if let (Self::Real(x), Self::Real(product)) = (self, product) {
            let (bound, after) = (x.context().settings().bound, product.estimate());
            let was_precise = x.estimate().error() < bound * SMALL_ERROR;
            if was_precise && after.error() > bound.max(after.magnitude) {
                return Err(Error::MagnifiedError);
            }
        }
        Ok(())
    }
}
