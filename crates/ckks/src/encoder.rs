//! CKKS encoding, by the canonical embedding. Slot `i` is the value at `exp(pi i / N)^(3^i)`, as in
//! SEAL.
//!
//! Slots that repeat every `period` make a polynomial in `X^(N / 2 period)`. Only its `2 period`
//! coefficients are ever computed, so a short vector is cheap in any ring.

use std::f64::consts::PI;
use std::sync::Arc;

use rustfft::{Fft, FftDirection};
use tenfold_base::{Result, ensure, memo::Memo};
use tenfold_ring::{Coefficients, Poly, Prime, to_floats};

pub type Complex = rustfft::num_complex::Complex64;

/// With `z = exp(pi i / 2p)`, the polynomial at `z^(4k + 1)` is a `p`-point Fourier transform of
/// `(m_j + i m_(j+p)) z^j`. Odd slots sit at the conjugates of those points.
struct Plan {
    forward: Arc<dyn Fft<f64>>,
    inverse: Arc<dyn Fft<f64>>,
    twists: Vec<Complex>,
    positions: Vec<u32>,
}

/// A period is a power of two. The planner's other algorithms would be a sixth of what a browser
/// downloads.
fn transform(period: usize, direction: FftDirection) -> Arc<dyn Fft<f64>> {
    #[cfg(target_family = "wasm")]
    return Arc::new(rustfft::algorithm::Radix4::new(period, direction));
    #[cfg(not(target_family = "wasm"))]
    rustfft::FftPlanner::new().plan_fft(period, direction)
}

fn plan(period: usize) -> Arc<Plan> {
    static PLANS: Memo<usize, Plan> = Memo::new(32);
    PLANS.get(period, || {
        let order = 4 * period;
        let exponents = std::iter::successors(Some(1), |exponent| Some(exponent * 3 % order));
        let position =
            |exponent: usize| if exponent % 4 == 1 { exponent } else { order - exponent } / 4;
        Plan {
            forward: transform(period, FftDirection::Forward),
            inverse: transform(period, FftDirection::Inverse),
            twists: (0..period)
                .map(|j| Complex::cis(PI * j as f64 / (2 * period) as f64))
                .collect(),
            positions: exponents.take(period).map(|exponent| position(exponent) as u32).collect(),
        }
    })
}

/// The degree of the subring that holds slots of this period.
pub fn coefficient_count(period: usize) -> usize {
    2 * period.max(2)
}

/// `values`, padded with zeros to `period`, times `scale`, as the coefficients of its subring.
pub fn encode(
    values: &[f64],
    period: usize,
    scale: f64,
    basis: &[Prime],
) -> Result<Poly<Coefficients>> {
    if let ([value], 1) = (values, period) {
        return encode(&[*value; 2], 2, scale, basis);
    }
    let plan = plan(period.max(2));
    let mut points = vec![Complex::ZERO; period.max(2)];
    for (&position, &value) in plan.positions.iter().zip(values) {
        points[position as usize].re = value;
    }
    let mut coefficients = interpolate(points, &plan, scale);
    // Real slots mean m(X) = m(1 / X). Held exactly, this keeps the transform's rounding out of the
    // imaginary parts, which then measure nothing but the noise of encryption.
    let (low, high) = coefficients.split_at_mut(period.max(2));
    high[0] = 0.0;
    high[1..].iter_mut().zip(low.iter().rev()).for_each(|(high, low)| *high = -low);
    round(&coefficients, basis)
}

/// One whole period of two slots or more.
pub fn encode_complex(
    values: &[Complex],
    scale: f64,
    basis: &[Prime],
) -> Result<Poly<Coefficients>> {
    let (plan, mut points) = (plan(values.len()), vec![Complex::ZERO; values.len()]);
    for (i, (&position, value)) in plan.positions.iter().zip(values).enumerate() {
        points[position as usize] = if i % 2 == 0 { *value } else { value.conj() };
    }
    round(&interpolate(points, &plan, scale), basis)
}

/// The first plus `X^(N/2)` times the second, which are whole periods of two slots or more. Slot
/// `j` is then `first[j] + i second[j]` if `j` is even, and its conjugate if `j` is odd.
pub fn encode_pair(
    [first, second]: [&[f64]; 2],
    scale: f64,
    basis: &[Prime],
) -> Result<Poly<Coefficients>> {
    let (plan, mut points) = (plan(first.len()), vec![Complex::ZERO; first.len()]);
    for ((&position, &re), &im) in plan.positions.iter().zip(first).zip(second) {
        points[position as usize] = Complex::new(re, im);
    }
    round(&interpolate(points, &plan, scale), basis)
}

fn interpolate(mut points: Vec<Complex>, plan: &Plan, scale: f64) -> Vec<f64> {
    let period = points.len();
    plan.forward.process(&mut points);
    let mut coefficients = vec![0.0; 2 * period];
    let (low, high) = coefficients.split_at_mut(period);
    let factor = scale / period as f64;
    for (((point, twist), low), high) in points.iter().zip(&plan.twists).zip(low).zip(high) {
        let coefficient = point * twist.conj() * factor;
        (*low, *high) = (coefficient.re, coefficient.im);
    }
    coefficients
}

/// Rounds doubles of any size to the residues of the nearest integers. Large ones are split into
/// digits that every kernel can take.
pub fn round(values: &[f64], basis: &[Prime]) -> Result<Poly<Coefficients>> {
    const DIGIT_BITS: u32 = 50;
    const DIGIT: f64 = (1u64 << DIGIT_BITS) as f64;
    /// Adding this leaves the nearest integer in a double's low bits.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    let nearest = |value: f64| (value + ROUNDER).to_bits() as i64 - ROUNDER.to_bits() as i64;
    if values.iter().fold(true, |fits, value| fits & (value.abs() <= DIGIT)) {
        let digits: Vec<_> = values.iter().map(|&value| nearest(value)).collect();
        return Ok(Poly::from_signed(&digits, 1 << DIGIT_BITS, basis));
    }
    ensure!(values.iter().all(|value| value.is_finite()), NotEncodable);
    let high: Vec<_> = values.iter().map(|value| (value / DIGIT).trunc()).collect();
    let low: Vec<_> = values.iter().zip(&high).map(|(value, high)| value - high * DIGIT).collect();
    let high = round(&high, basis)?.scale(basis, |_, _| 1 << DIGIT_BITS);
    Ok(high.add(&round(&low, basis)?, basis))
}

/// The slots of one period, from the coefficients of its subring. For real data the imaginary
/// parts are pure noise, of the same size as that in the real parts.
pub fn decode(poly: &Poly<Coefficients>, scale: f64, basis: &[Prime]) -> Vec<Complex> {
    let coefficients = to_floats(poly, basis);
    let (low, high) = coefficients.split_at(poly.width() / 2);
    let plan = plan(low.len());
    let twisted = low.iter().zip(high).zip(&plan.twists);
    let factor = scale.recip();
    let mut points: Vec<_> =
        twisted.map(|((&re, &im), twist)| Complex::new(re, im) * factor * twist).collect();
    plan.inverse.process(&mut points);
    let slot = |(i, &position): (usize, &u32)| {
        let point = points[position as usize];
        if i % 2 == 0 { point } else { point.conj() }
    };
    plan.positions.iter().enumerate().map(slot).collect()
}
