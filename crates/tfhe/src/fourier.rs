//! The plan of the negacyclic FFT by which the external product multiplies polynomials.
//!
//! A real polynomial modulo `X^N + 1` is folded into a complex one modulo `X^(N/2) - i`. Each pass
//! splits every factor `X^m - t` into two or four, with one twiddle for the whole factor, so there
//! is no twisting step. Once a factor is one vector long, vectors are transposed in squares, and
//! the last splits run with a factor in each lane. Spectra stay in that order.

use std::f64::consts::TAU;

use crate::aligned::Aligned;
use crate::kernels::Kernel;

pub(crate) struct Fourier {
    pub kernel: Kernel,
    pub degree: usize,
    /// The first pass splits in two where the count of halvings is odd, and otherwise in four.
    pub first_radix: usize,
    /// For each pass over whole vectors and each factor: `w`, `w²` and `w³`.
    pub passes: Vec<Vec<[[f64; 2]; 3]>>,
    /// Complex vectors of twiddles, in the order that the transposed squares use them.
    pub leaves: Aligned<f64>,
}

/// `exp(2πi * turns)`. Reducing to an eighth of a turn first keeps the angle's rounding small.
fn root(turns: f64) -> [f64; 2] {
    let quarters = (4.0 * turns).round();
    let (sin, cos) = (TAU * (turns - quarters / 4.0)).sin_cos();
    [[cos, sin], [-sin, cos], [-cos, -sin], [sin, -cos]][quarters as usize % 4]
}

/// The angles of the factors of `X^m - exp(2πi * turns)`, for each of `angles`.
fn split(angles: &[f64], radix: usize) -> Vec<f64> {
    let parts = |turns: f64| (0..radix).map(move |k| (turns + k as f64) / radix as f64);
    angles.iter().copied().flat_map(parts).collect()
}

impl Fourier {
    /// `degree` is a power of two, at least 256.
    pub fn new(degree: usize, kernel: Kernel) -> Self {
        assert!(degree.is_power_of_two() && degree >= 256);
        let width = kernel.width();
        let vectors = degree / 2 / width;
        let first_radix = if vectors.ilog2() % 2 == 1 { 2 } else { 4 };
        let (mut angles, mut passes) = (vec![0.25], Vec::new());
        while angles.len() < vectors {
            let radix = if passes.is_empty() { first_radix } else { 4 };
            let powers = |turns: &f64| [1.0, 2.0, 3.0].map(|k| root(k * turns / radix as f64));
            passes.push(angles.iter().map(powers).collect());
            angles = split(&angles, radix);
        }

        let mut twiddles = Vec::new();
        let mut push = |square: &[f64], shift: f64, scale: f64| {
            for part in 0..2 {
                twiddles.extend(square.iter().map(|turns| root((turns + shift) * scale)[part]));
            }
        };
        for square in angles.chunks(width) {
            if width == 8 {
                push(square, 0.0, 0.5);
            }
            for half in 0..width / 4 {
                (1..=3).for_each(|k| push(square, half as f64, f64::from(k) / width as f64));
            }
        }
        let mut leaves = Aligned::zeros(twiddles.len());
        leaves.copy_from_slice(&twiddles);
        Self { kernel, degree, first_radix, passes, leaves }
    }
}
