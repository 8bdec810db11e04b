//! The safe entry points, which check lengths and pick an instruction set. A [`Kernel`] comes only
//! from a [`Backend`], which can only name one that the CPU has: that makes dispatch sound.

// Kernel bodies are unsafe throughout, for the one reason that `lanes` gives.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

mod cmux;
mod lanes;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(test)]
mod tests;
mod transform;
#[cfg(target_arch = "x86_64")]
mod x86;

use cmux::{Cmux, Products};
use lanes::{Complex, Job, Lanes};
use tenfold_ring::Backend;
use transform::{Prefetch, Sink, Source, Spectrum};

use crate::Shape;
use crate::fourier::Fourier;

/// Spare values after each polynomial of an accumulator or of scratch: the widest vector.
pub(crate) const PADDING: usize = 8;
/// Rows of the switching key that are applied together, to save loads and stores of the sums.
pub(crate) const ROW_GROUP: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Kernel(Isa);

#[derive(Clone, Copy, Debug)]
enum Isa {
    Portable,
    /// Runs the code for eight lanes on any CPU.
    #[cfg(test)]
    PortableWide,
    #[cfg(target_arch = "aarch64")]
    Neon,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Kernel {
    pub fn new(backend: Backend) -> Self {
        Self(match backend.name() {
            #[cfg(target_arch = "aarch64")]
            "neon" => Isa::Neon,
            #[cfg(target_arch = "x86_64")]
            "avx2" => Isa::Avx2,
            #[cfg(target_arch = "x86_64")]
            "avx512" => Isa::Avx512,
            _ => Isa::Portable,
        })
    }

    pub fn width(self) -> usize {
        match self.0 {
            #[cfg(test)]
            Isa::PortableWide => 8,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => 8,
            _ => 4,
        }
    }

    unsafe fn dispatch(self, job: impl Job) {
        match self.0 {
            Isa::Portable => job.run::<[f64; 4]>(),
            #[cfg(test)]
            Isa::PortableWide => job.run::<[f64; 8]>(),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => job.run::<neon::Neon>(),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => x86::run_avx2(job),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => x86::run_avx512(job),
        }
    }

    /// `sum -= Σ digits[i] * rows[i]`, modulo 2^32.
    pub fn subtract_rows(self, sum: &mut [u32], rows: &[u32], digits: [u32; ROW_GROUP]) {
        assert_eq!(rows.len(), ROW_GROUP * sum.len());
        unsafe { self.dispatch(SubtractRows { sum, rows, digits }) }
    }
}

struct SubtractRows<'a> {
    sum: &'a mut [u32],
    rows: &'a [u32],
    digits: [u32; ROW_GROUP],
}

impl Job for SubtractRows<'_> {
    /// The compiler vectorises this for whichever instruction set it is inlined into.
    #[inline(always)]
    unsafe fn run<V: Lanes>(self) {
        let (len, rows) = (self.sum.len(), self.rows.as_ptr());
        for (column, sum) in self.sum.iter_mut().enumerate() {
            for (row, digit) in self.digits.into_iter().enumerate() {
                let entry = *rows.add(row.wrapping_mul(len).wrapping_add(column));
                *sum = sum.wrapping_sub(digit.wrapping_mul(entry));
            }
        }
    }
}

/// A real polynomial, whose upper half is the imaginary part.
#[derive(Clone, Copy)]
struct Folded {
    values: *mut f64,
    half: usize,
}

impl<V: Lanes> Source<V> for Folded {
    #[inline(always)]
    unsafe fn get(self, index: usize) -> Complex<V> {
        let at = self.values.add(index * V::WIDTH);
        Complex { re: V::load(at), im: V::load(at.add(self.half)) }
    }
}

impl<V: Lanes> Sink<V> for Folded {
    #[inline(always)]
    unsafe fn put(self, index: usize, value: Complex<V>) {
        let at = self.values.add(index * V::WIDTH);
        value.re.store(at);
        value.im.store(at.add(self.half));
    }
}

struct Forward<'a>(&'a Fourier, Folded, Spectrum);

impl Job for Forward<'_> {
    #[inline(always)]
    unsafe fn run<V: Lanes>(self) {
        transform::forward::<V>(self.0, self.1, self.2, &mut { Prefetch::NOTHING });
    }
}

struct Multiply<'a>(&'a Fourier, Products<1>, Spectrum, Folded);

impl Job for Multiply<'_> {
    #[inline(always)]
    unsafe fn run<V: Lanes>(self) {
        transform::inverse::<V>(self.0, self.1, self.2, self.3, &mut { Prefetch::NOTHING });
    }
}

impl Fourier {
    pub fn forward(&self, coefficients: &[f64], spectrum: &mut [f64]) {
        assert!(coefficients.len() == self.degree && spectrum.len() == self.degree);
        let from = Folded { values: coefficients.as_ptr().cast_mut(), half: self.degree / 2 };
        unsafe { self.kernel.dispatch(Forward(self, from, Spectrum(spectrum.as_mut_ptr()))) }
    }

    /// The coefficients of a product of two spectra, times `N / 2`. It overwrites the first.
    pub fn multiply(&self, spectrum: &mut [f64], other: &[f64], product: &mut [f64]) {
        let degree = self.degree;
        assert!([spectrum.len(), other.len(), product.len()] == [degree; 3]);
        let work = spectrum.as_mut_ptr();
        let from = Products { spectra: work, key: other.as_ptr(), rows: 1, degree };
        let to = Folded { values: product.as_mut_ptr(), half: degree / 2 };
        unsafe { self.kernel.dispatch(Multiply(self, from, Spectrum(work), to)) }
    }

    /// Multiplies an accumulator by `X^rotation` if `key` encrypts 1. `key` holds spectra by output
    /// polynomial, input polynomial and level, divided by `N / 2` and by the level's place value.
    pub fn cmux(
        &self,
        shape: &Shape,
        (key, upcoming): (&[f64], &[f64]),
        accumulator: &mut [f64],
        rotation: usize,
        scratch: &mut [f64],
    ) {
        assert!(shape.degree == self.degree && rotation < 2 * self.degree);
        assert!(key.len() == shape.ggsw_len() && accumulator.len() == shape.accumulator_len());
        assert!(shape.rows() > 0 && scratch.len() == shape.scratch_len());
        let (accumulator, scratch) = (accumulator.as_mut_ptr(), scratch.as_mut_ptr());
        let key = key.as_ptr();
        let step = Cmux { plan: self, shape, key, accumulator, rotation, scratch, upcoming };
        unsafe { self.kernel.dispatch(step) }
    }
}
