//! The flat vectors of both schemes, behind one type.

use std::sync::Arc;

use tenfold_arrays::{Cache, Map, Regrouping, exact::ExactVector, real::RealVector};
use tenfold_base::{Error, Result, ensure};
use tenfold_circuits::linear::Entry;

use super::{Context, Numbers};

/// An error beyond this part of the bound has grown over many steps, and is far from tight.
const SMALL_ERROR: f64 = 1.0 / 1024.0;

/// Encrypted values with no shape, for a caller who plans the moves itself. Positions past its end hold 0.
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

    /// `self * factor`, which is a single value. A whole one takes no level.
    pub(super) fn scale(&self, factor: &Numbers) -> Result<Self> {
        match self {
            Self::Real(x) => RealVector::combine(&[(x, factor.reals()?[0])]).map(Self::Real),
            Self::Exact(_) => self.multiply_plain(factor),
        }
    }

    /// A contraction between two layouts. No weights means ones.
    pub(super) fn contract(
        &self,
        map: &Map,
        weights: Option<&Numbers>,
        cache: Option<&Cache>,
    ) -> Result<Self> {
        match self {
            Self::Real(x) => {
                x.contract(map, weights.map(Numbers::reals).transpose()?, cache).map(Self::Real)
            }
            Self::Exact(x) => {
                x.contract(map, weights.map(Numbers::integers).transpose()?, cache).map(Self::Exact)
            }
        }
    }

    /// Sums and copies of whole ciphertexts, at no depth.
    pub(super) fn regroup(&self, regrouping: &Regrouping) -> Result<Self> {
        either!(self, x => x.regroup(regrouping).map(Self::from))
    }

    /// `change` of a real vector, and an exact one as it is.
    fn if_real(&self, change: impl FnOnce(&RealVector) -> Result<RealVector>) -> Result<Self> {
        self.as_real().map_or_else(|_| Ok(self.clone()), |x| change(x).map(Self::Real))
    }

    /// Itself, bootstrapped if it has fewer levels left and its context can.
    pub(super) fn with_depth(&self, levels: usize) -> Result<Self> {
        self.if_real(|x| Ok(x.with_depth(levels)?.into_owned()))
    }

    /// Itself, known to hold sums of `source`'s values whose equal weights add up to `total`.
    pub(super) fn as_sum_of(&self, source: &Self, total: f64) -> Result<Self> {
        self.if_real(|x| x.as_sum_of(source.as_real()?, total))
    }

    /// Itself, about to lose a level that no promise allows for. An error of depth then says so.
    pub(super) fn as_converted(&self) -> Self {
        self.as_real().map_or_else(|_| self.clone(), |x| x.as_converted().into())
    }

    /// Whether so many values may be added up before their weight is applied.
    pub(super) fn may_weigh_sums_of(&self, terms: usize) -> bool {
        self.as_real().ok().is_none_or(|x| x.may_weigh_sums_of(terms))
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
