//! Chebyshev series on plain numbers: by Clenshaw's recurrence, or from a table of short pieces.

use std::array::from_fn;
use std::f64::consts::PI;
use std::ops::{Add, Mul, Sub};
use std::sync::OnceLock;

use tenfold_base::{Result, threads};

/// Points that go through Clenshaw's recurrence together, in the first-level cache.
const BLOCK: usize = 512;
/// Fewer points than this do not repay the making of a table.
const TABULATED: usize = 4096;

/// A Chebyshev series that is evaluated many times, at a cost that does not grow with its degree.
pub struct ChebyshevSeries {
    coefficients: Vec<f64>,
    single: OnceLock<Table<f32, 4>>,
    double: OnceLock<Table<f64, 8>>,
}

impl ChebyshevSeries {
    /// The series with these coefficients, lowest degree first.
    pub fn new(coefficients: Vec<f64>) -> Self {
        Self { coefficients, single: OnceLock::new(), double: OnceLock::new() }
    }

    /// Its value at each point, within 2⁻⁴⁴ of the sum of its coefficients' magnitudes. NaN for a
    /// point beyond ±`limit`.
    pub fn double(&self, points: &[f64], limit: f64) -> Result<Vec<f64>> {
        self.evaluate(&self.double, points, limit)
    }

    /// As [`Self::double`], within 2⁻²¹.
    pub fn single(&self, points: &[f32], limit: f64) -> Result<Vec<f32>> {
        self.evaluate(&self.single, points, limit)
    }

    fn evaluate<T: Float, const N: usize>(
        &self,
        table: &OnceLock<Table<T, N>>,
        points: &[T],
        limit: f64,
    ) -> Result<Vec<T>> {
        if points.len() >= TABULATED && table.get().is_none() {
            let made = Table::new(&self.coefficients)?;
            table.get_or_init(|| made);
        }
        let (mut values, mut found) = (Vec::with_capacity(points.len()), [T::NAN; BLOCK]);
        for block in points.chunks(BLOCK) {
            threads::checkpoint()?;
            let found = &mut found[..block.len()];
            match table.get().filter(|_| limit >= 1.0) {
                Some(table) => table.look_up(block, found),
                None => found.fill(T::NAN),
            }
            if found.iter().fold(false, |any, value| any | value.is_nan()) {
                let pairs = block.iter().map(|&point| point.into()).zip(found.iter_mut());
                let missing = pairs.filter(|(point, value)| value.is_nan() && point.abs() <= limit);
                let (points, places): (Vec<f64>, Vec<_>) = missing.unzip();
                for (place, value) in places.into_iter().zip(clenshaw(&self.coefficients, &points)?)
                {
                    *place = T::nearest(value);
                }
            }
            values.extend_from_slice(found);
        }
        Ok(values)
    }
}

trait Float: Copy + Into<f64> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    const NAN: Self;
    /// Adding this rounds a small number to an integer, which it leaves in the low bits.
    const ROUNDER: Self;
    /// How far a piece of a table may be off, as a share of the coefficients' magnitudes.
    const ERROR: f64;
    fn nearest(value: f64) -> Self;
    fn bits(self) -> u64;
    fn is_nan(self) -> bool;
}

macro_rules! float {
    ($type:ty, $error:expr) => {
        impl Float for $type {
            const NAN: Self = <$type>::NAN;
            const ROUNDER: Self = 1.5 / <$type>::EPSILON;
            const ERROR: f64 = $error;
            fn nearest(value: f64) -> Self {
                value as $type
            }
            fn bits(self) -> u64 {
                self.to_bits().into()
            }
            fn is_nan(self) -> bool {
                self.is_nan()
            }
        }
    };
}

float!(f32, 1.0 / (1u64 << 26) as f64);
float!(f64, 1.0 / (1u64 << 45) as f64);

/// Polynomials of `N` terms, each for the points that are nearest to one multiple of `1 / scale`.
///
/// A piece interpolates the series at Chebyshev nodes, so its error peaks at its two edges, and is
/// measured there. A series ripples fastest near ±1, and a piece that cannot follow it holds NaN.
/// So do the first and the last, which reach beyond ±1.
struct Table<T, const N: usize> {
    scale: T,
    pieces: Vec<[T; N]>,
}

impl<T: Float, const N: usize> Table<T, N> {
    fn new(coefficients: &[f64]) -> Result<Self> {
        let half = (4 * coefficients.len()).next_power_of_two().clamp(256, 1 << 16);
        let scale = half as f64;
        let nodes: [f64; N] = from_fn(|k| (PI * (k as f64 + 0.5) / N as f64).cos() / 2.0);
        let at = |piece: usize, offset: f64| (piece as f64 - scale + offset) / scale;
        let inner: Vec<_> = (1..2 * half).flat_map(|i| nodes.map(|node| at(i, node))).collect();
        let edges: Vec<_> = (1..=2 * half).map(|i| at(i, -0.5)).collect();
        let (inner, edges) = (clenshaw(coefficients, &inner)?, clenshaw(coefficients, &edges)?);
        let allowed = T::ERROR * coefficients.iter().map(|c| c.abs()).sum::<f64>();
        let pieces = inner.chunks(N).zip(edges.windows(2)).map(|(values, edges)| {
            let piece = interpolate(&nodes, values);
            let is_close = |offset, wanted: f64| (horner(&piece, offset) - wanted).abs() <= allowed;
            let fits = is_close(-0.5, edges[0]) && is_close(0.5, edges[1]);
            if fits { piece.map(T::nearest) } else { [T::NAN; N] }
        });
        let end = [[T::NAN; N]];
        Ok(Self {
            scale: T::nearest(scale),
            pieces: end.into_iter().chain(pieces).chain(end).collect(),
        })
    }

    /// NaN for a point that has no piece. The loop has no branch, and inlining slows it.
    #[inline(never)]
    fn look_up(&self, points: &[T], values: &mut [T]) {
        let (scale, middle, pieces) = (self.scale, T::ROUNDER + self.scale, &self.pieces[..]);
        let Some(last) = pieces.len().checked_sub(1) else { return };
        for (value, &point) in values.iter_mut().zip(points) {
            let place = point * scale;
            let nearest = place + middle;
            let index = nearest.bits().wrapping_sub(T::ROUNDER.bits()).min(last as u64);
            *value = horner(&pieces[index as usize], place - (nearest - middle));
        }
    }
}

#[inline(always)]
fn horner<T: Float, const N: usize>(terms: &[T; N], point: T) -> T {
    terms[..N - 1].iter().rev().fold(terms[N - 1], |sum, &term| sum * point + term)
}

/// The polynomial through these points, lowest power first, by Newton's divided differences.
fn interpolate<const N: usize>(nodes: &[f64; N], values: &[f64]) -> [f64; N] {
    let mut terms: [f64; N] = from_fn(|k| values[k]);
    for order in 1..N {
        for k in (order..N).rev() {
            terms[k] = (terms[k] - terms[k - 1]) / (nodes[k] - nodes[k - order]);
        }
    }
    for (first, node) in nodes[..N - 1].iter().enumerate().rev() {
        for k in first..N - 1 {
            terms[k] -= node * terms[k + 1];
        }
    }
    terms
}

fn clenshaw(coefficients: &[f64], points: &[f64]) -> Result<Vec<f64>> {
    let mut values = Vec::with_capacity(points.len());
    for block in points.chunks(BLOCK) {
        threads::checkpoint()?;
        let (mut newer, mut older) = (&mut [0.0; BLOCK], &mut [0.0; BLOCK]);
        for (degree, coefficient) in coefficients.iter().enumerate().rev() {
            let factor = if degree == 0 { 1.0 } else { 2.0 };
            for ((older, newer), point) in older.iter_mut().zip(newer.iter()).zip(block) {
                *older = factor * point * newer + (coefficient - *older);
            }
            std::mem::swap(&mut newer, &mut older);
        }
        values.extend(&newer[..block.len()]);
    }
    Ok(values)
}
