//! The CMux that is one step of blind rotation: `acc += GGSW(s) ⊡ (X^a * acc - acc)`, where `⊡` is
//! the external product.
//!
//! Accumulators hold the torus as doubles in `[-1/2, 1/2]`. The FFT's own error is far above their
//! precision, and no conversion to or from integers is left in the loop.

use super::PADDING;
use super::lanes::{Complex, Job, Lanes};
use super::transform::{Prefetch, Sink, Source, Spectrum, forward, inverse};
use crate::Shape;
use crate::fourier::Fourier;

/// Adding this to a small number rounds it to a multiple of `2^-bits`.
fn rounder(bits: u32) -> f64 {
    1.5 * (1u64 << (52 - bits)) as f64
}

/// One level of the gadget decomposition of `X^a * p - p`, each times its place value.
#[derive(Clone, Copy)]
struct Digits<V> {
    polynomial: *const f64,
    degree: usize,
    /// `-a` modulo `2N`.
    shift: usize,
    fine: V,
    coarse: V,
    /// `coarse - fine`
    gap: V,
}

impl<V: Lanes> Digits<V> {
    /// A digit is the difference of the roundings to its own place and to the place above.
    #[inline(always)]
    unsafe fn at(self, position: usize) -> V {
        static SIGNS: [f64; 2] = [1.0, -1.0];
        let from = position + self.shift;
        let sign = V::splat(SIGNS[usize::from(from & self.degree != 0)]);
        let rotated = V::load(self.polynomial.add(from & (self.degree - 1)));
        let difference = rotated.mul_sub(sign, V::load(self.polynomial.add(position)));
        difference.add(self.fine).sub(difference.add(self.coarse).sub(self.gap))
    }
}

impl<V: Lanes> Source<V> for Digits<V> {
    #[inline(always)]
    unsafe fn get(self, index: usize) -> Complex<V> {
        Complex { re: self.at(index * V::WIDTH), im: self.at(index * V::WIDTH + self.degree / 2) }
    }
}

/// The inner product of `rows` spectra with as many others. `ROWS` is `rows`, or 0 for any number.
#[derive(Clone, Copy)]
pub(super) struct Products<const ROWS: usize> {
    pub spectra: *const f64,
    pub key: *const f64,
    pub rows: usize,
    pub degree: usize,
}

impl<V: Lanes, const ROWS: usize> Source<V> for Products<ROWS> {
    #[inline(always)]
    unsafe fn get(self, index: usize) -> Complex<V> {
        let mut sum = Complex::load(self.spectra, index).mul(Complex::load(self.key, index));
        for row in 1..if ROWS == 0 { self.rows } else { ROWS } {
            sum = sum.add_product(
                Complex::load(self.spectra.add(row * (self.degree + PADDING)), index),
                Complex::load(self.key.add(row * self.degree), index),
            );
        }
        sum
    }
}

/// Adds to a polynomial, modulo 1.
#[derive(Clone, Copy)]
struct Accumulate {
    polynomial: *mut f64,
    half: usize,
}

impl<V: Lanes> Sink<V> for Accumulate {
    #[inline(always)]
    unsafe fn put(self, index: usize, value: Complex<V>) {
        let whole = V::splat(rounder(0));
        for (offset, part) in [(0, value.re), (self.half, value.im)] {
            let at = self.polynomial.add(index * V::WIDTH + offset);
            let sum = V::load(at).add(part);
            sum.sub(sum.add(whole).sub(whole)).store(at);
        }
    }
}

pub(super) struct Cmux<'a> {
    pub plan: &'a Fourier,
    pub shape: &'a Shape,
    pub key: *const f64,
    pub accumulator: *mut f64,
    pub rotation: usize,
    pub scratch: *mut f64,
    /// Memory that a later step will read.
    pub upcoming: &'a [f64],
}

impl Job for Cmux<'_> {
    #[inline(always)]
    unsafe fn run<V: Lanes>(self) {
        let Self { plan, shape, key, accumulator, scratch, .. } = self;
        let (degree, rows, parts) = (plan.degree, shape.rows(), shape.glwe_dimension + 1);
        let (stride, levels) = (degree + PADDING, shape.bootstrap.levels);
        let passes = plan.passes.len() - usize::from(plan.first_radix == 2) + 1;
        let butterflies = (rows + parts) * passes * degree / 8 / V::WIDTH;
        let step = size_of_val(self.upcoming).div_ceil(butterflies).min(16 * V::WIDTH);
        let mut ahead = Prefetch { address: self.upcoming.as_ptr().cast(), step };

        for part in 0..parts {
            let polynomial = accumulator.add(part * stride);
            // A vector that runs off the end continues negacyclically.
            V::splat(0.0).sub(V::load(polynomial)).store(polynomial.add(degree));
            for level in 0..levels {
                let coarse = rounder(shape.bootstrap.base_bits * level as u32);
                let fine = rounder(shape.bootstrap.base_bits * (level as u32 + 1));
                let digits = Digits {
                    polynomial,
                    degree,
                    shift: 2 * degree - self.rotation,
                    fine: V::splat(fine),
                    coarse: V::splat(coarse),
                    gap: V::splat(coarse - fine),
                };
                let to = Spectrum(scratch.add((part * levels + level) * stride));
                forward(plan, digits, to, &mut ahead);
            }
        }
        let (spectra, work) = (scratch.cast_const(), Spectrum(scratch.add(rows * stride)));
        for part in 0..parts {
            let key = key.add(part * rows * degree);
            let to = Accumulate { polynomial: accumulator.add(part * stride), half: degree / 2 };
            if rows == 2 {
                inverse::<V>(
                    plan,
                    Products::<2> { spectra, key, rows, degree },
                    work,
                    to,
                    &mut ahead,
                );
            } else {
                inverse::<V>(
                    plan,
                    Products::<0> { spectra, key, rows, degree },
                    work,
                    to,
                    &mut ahead,
                );
            }
        }
    }
}
