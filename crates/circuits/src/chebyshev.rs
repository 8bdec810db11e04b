//! Chebyshev series on plain numbers, by Clenshaw's recurrence.

use tenfold_base::{Result, threads};

/// Points that go through Clenshaw's recurrence together, in the first-level cache.
const BLOCK: usize = 512;

/// A Chebyshev series at each point, in the clear.
pub fn chebyshev(coefficients: &[f64], points: &[f64]) -> Result<Vec<f64>> {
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
