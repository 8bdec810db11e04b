//! Bounds on a vector's values and on their error, from public data alone. Every operation
//! propagates the worst case of both.

use tenfold_base::{Result, ensure, proto};

/// Zero times an unbounded value is zero.
fn product(a: f64, b: f64) -> f64 {
    if a == 0.0 || b == 0.0 { 0.0 } else { a * b }
}

/// The next power of two. A figure that depends on plain operands is rounded so before it is
/// stored, to reveal little about them.
pub(super) fn coarse(value: f64) -> f64 {
    value.log2().ceil().exp2()
}

/// A closed interval. Only `low` may be minus infinity and only `high` infinity, so no sum of ends
/// is NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    pub const ZERO: Self = Self { low: 0.0, high: 0.0 };

    /// An end that is NaN is taken as unbounded.
    pub(super) fn new(low: f64, high: f64) -> Self {
        let (low, high) = (low.max(f64::NEG_INFINITY), high.min(f64::INFINITY));
        Self { low: low.min(f64::MAX), high: high.max(f64::MIN) }
    }

    pub fn checked(low: f64, high: f64) -> Result<Self> {
        ensure!(low <= high, malformed, "an interval's ends are out of order");
        Ok(Self::new(low, high))
    }

    pub(super) fn around_zero(magnitude: f64) -> Self {
        Self::new(-magnitude, magnitude)
    }

    /// The smallest interval that holds `values`, which must not be empty.
    pub(super) fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let grow = |(low, high): (f64, f64), value: f64| {
            (if value < low { value } else { low }, if value > high { value } else { high })
        };
        let (low, high) = values.into_iter().fold((f64::INFINITY, f64::NEG_INFINITY), grow);
        Self::new(low, high)
    }

    pub(super) fn magnitude(self) -> f64 {
        self.high.max(-self.low)
    }

    pub(super) fn holds(self, other: Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    pub(super) fn widened(self, by: f64) -> Self {
        Self::new(self.low - by, self.high + by)
    }

    pub(super) fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// The intersection, or `other` if that is empty.
    pub(super) fn within(self, other: Self) -> Self {
        let shared = Self::new(self.low.max(other.low), self.high.min(other.high));
        if shared.low <= shared.high { shared } else { other }
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self::new(self.low + other.low, self.high + other.high)
    }

    pub(super) fn scaled(self, factor: f64) -> Self {
        Self::of([self.low, self.high].map(|end| product(end, factor)))
    }

    fn times(self, other: Self) -> Self {
        self.scaled(other.low).hull(self.scaled(other.high))
    }

    /// With its ends moved outwards, to four bits of its magnitude.
    pub(super) fn coarse(self) -> Self {
        let step = coarse(self.magnitude()) / 16.0;
        let rounded =
            || Self::new((self.low / step).floor() * step, (self.high / step).ceil() * step);
        if step.is_normal() { rounded() } else { self }
    }

    pub(super) fn to_proto(self) -> proto::Interval {
        proto::Interval { low: self.low, high: self.high }
    }

    pub(super) fn from_proto(message: Option<proto::Interval>) -> Result<Option<Self>> {
        message.map(|ends| Self::checked(ends.low, ends.high)).transpose()
    }
}

/// Bounds that assume that no product, and no factor of one, exceeded the context's bound.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    /// No value is larger. Sums and plain factors may take it past the bound.
    pub magnitude: f64,
    /// The error that depends on keys and randomness, which a shared decryption must hide.
    pub noise: f64,
    /// The error that does not: rounded constants and approximated functions.
    pub drift: f64,
}

impl Estimate {
    pub const ZERO: Self = Self { magnitude: 0.0, noise: 0.0, drift: 0.0 };

    pub fn error(&self) -> f64 {
        self.noise + self.drift
    }
}

/// An estimate, beside a `range` and an `error` that are proven: those assume only what encryption
/// or a check verifies.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub estimate: Estimate,
    /// Where the values in the ciphertexts lie, with their errors. It does not cover the padding.
    pub range: Interval,
    /// How far those are from the true values.
    pub error: f64,
}

impl From<Estimate> for Bounds {
    fn from(estimate: Estimate) -> Self {
        let (magnitude, error) = (estimate.magnitude, estimate.error());
        Self { estimate, range: Interval::around_zero(magnitude + error), error }
    }
}

impl Bounds {
    /// The bounds of values that are known to lie in `range`, and have no error yet.
    pub(super) fn exact(range: Interval) -> Self {
        let estimate = Estimate { magnitude: range.magnitude(), ..Estimate::ZERO };
        Self { estimate, range, error: 0.0 }
    }

    /// An estimate that has overflowed, to infinity or NaN, becomes the largest number.
    pub(super) fn checked(self) -> Result<Self> {
        let Estimate { magnitude, noise, drift } = self.estimate;
        let figures = [magnitude, noise, drift, self.error];
        ensure!(
            !figures.iter().any(|&value| value < 0.0),
            malformed,
            "an error estimate is negative"
        );
        let [magnitude, noise, drift, _] = figures.map(|value| value.min(f64::MAX));
        let (estimate, error) =
            (Estimate { magnitude, noise, drift }, self.error.min(f64::INFINITY));
        Ok(Self { estimate, error, ..self })
    }

    pub(super) fn plus(self, other: Self) -> Self {
        let (a, b) = (self.estimate, other.estimate);
        let estimate = Estimate {
            magnitude: a.magnitude + b.magnitude,
            noise: a.noise + b.noise,
            drift: a.drift + b.drift,
        };
        Self { estimate, range: self.range.plus(other.range), error: self.error + other.error }
    }

    pub(super) fn scaled(self, factor: f64) -> Self {
        self.mapped(factor.abs(), self.range.scaled(factor))
    }

    /// After a linear map whose weights add up to `norm` at most, in magnitude, in any row.
    pub(super) fn mapped(self, norm: f64, range: Interval) -> Self {
        let Estimate { magnitude, noise, drift } = self.estimate;
        let [magnitude, noise, drift, error] =
            [magnitude, noise, drift, self.error].map(|value| product(value, norm));
        Self { estimate: Estimate { magnitude, noise, drift }, range, error }
    }

    /// Each value times a plain one from `factors`.
    pub(super) fn weighted(self, factors: Interval) -> Self {
        self.mapped(factors.magnitude(), self.range.times(factors))
    }

    pub(super) fn times(self, other: Self, is_square: bool, bound: f64) -> Self {
        let (x, y) = (self.estimate, other.estimate);
        let (left, right) = (x.magnitude.min(bound), y.magnitude.min(bound));
        let (a, b) = (left + x.drift, right + y.drift);
        let estimate = Estimate {
            magnitude: (left * right).min(bound),
            noise: a * y.noise + b * x.noise + x.noise * y.noise,
            drift: a * y.drift + right * x.drift,
        };
        let mut range = self.range.times(other.range);
        if is_square {
            range.low = range.low.max(0.0);
        }
        let error = product(self.range.magnitude(), other.error)
            + product(other.range.magnitude() + other.error, self.error);
        Self { estimate, range, error }
    }

    pub(super) fn with_errors(self, noise: f64, drift: f64) -> Self {
        let estimate = Estimate { magnitude: 0.0, noise, drift };
        self.plus(estimate.into())
    }

    /// The errors that `operand` causes through plain factors, each rounded by up to `rounding`.
    pub(super) fn with_rounding(self, operand: Self, rounding: f64) -> Self {
        let Estimate { magnitude, noise, drift } = operand.estimate;
        let (noise, drift) = (product(noise, rounding), product(magnitude + drift, rounding));
        let error = product(operand.range.magnitude(), rounding);
        let estimate = Estimate { magnitude: 0.0, noise, drift };
        self.plus(Self { estimate, range: Interval::around_zero(error), error })
    }

    /// For values that are known to lie in `range`.
    pub fn narrowed(self, range: Interval) -> Self {
        let range = self.range.within(range);
        let magnitude = self.estimate.magnitude.min(range.magnitude());
        Self { estimate: Estimate { magnitude, ..self.estimate }, range, ..self }
    }
}
