use tenfold_base::random::Seed;

use super::*;
use crate::Decomposition;

fn kernels() -> impl Iterator<Item = Kernel> {
    Backend::available().into_iter().map(Kernel::new).chain([Kernel(Isa::PortableWide)])
}

/// Signed values of so many bits.
fn random(stream: u64, len: usize, bits: u32) -> Vec<i64> {
    let mut words = vec![0; len];
    Seed([7; 32]).stream(stream).fill(&mut words);
    words.into_iter().map(|word| word as i64 >> (64 - bits)).collect()
}

fn schoolbook(a: &[i64], b: &[i64]) -> Vec<i64> {
    let mut wide = vec![0i64; 2 * a.len()];
    for (i, x) in a.iter().enumerate() {
        wide[i..]
            .iter_mut()
            .zip(b)
            .for_each(|(sum, y)| *sum = sum.wrapping_add(x.wrapping_mul(*y)));
    }
    (0..a.len()).map(|i| wide[i].wrapping_sub(wide[i + a.len()])).collect()
}

fn spectrum(plan: &Fourier, values: &[i64], scale: f64) -> Vec<f64> {
    let mut out = vec![0.0; values.len()];
    plan.forward(&values.iter().map(|&value| value as f64 * scale).collect::<Vec<_>>(), &mut out);
    out
}

#[test]
fn every_kernel_multiplies_negacyclically() {
    for degree in [256, 512, 1024, 2048, 4096] {
        let (a, b) = (random(0, degree, 20), random(1, degree, 12));
        let expected = schoolbook(&a, &b);
        for kernel in kernels() {
            let (plan, mut product) = (Fourier::new(degree, kernel), vec![0.0; degree]);
            let other = spectrum(&plan, &b, 2.0 / degree as f64);
            plan.multiply(&mut spectrum(&plan, &a, 1.0), &other, &mut product);
            let close = product.iter().zip(&expected).all(|(x, y)| (x - *y as f64).abs() < 1e-3);
            assert!(close, "{kernel:?} at {degree}");
        }
    }
}

/// With digits that hold every bit, a key that is the gadget times `p` multiplies by `p` exactly.
#[test]
fn every_kernel_rotates_decomposes_and_accumulates() {
    const BITS: u32 = 18;
    let unit = f64::from(1 << BITS);
    for (degree, glwe_dimension, levels) in [(256, 2, 3), (512, 1, 1), (512, 1, 2)] {
        let bootstrap = Decomposition { base_bits: BITS / levels as u32, levels };
        let shape =
            Shape { lwe_dimension: 1, glwe_dimension, degree, bootstrap, switch: bootstrap };
        let (parts, factor) = (glwe_dimension + 1, random(9, degree, 4));
        let before: Vec<_> = (0..parts).map(|part| random(part as u64, degree, BITS)).collect();
        for kernel in kernels() {
            let plan = Fourier::new(degree, kernel);
            let scale = |i| f64::from(i / shape.rows() == i % shape.rows() / levels) * 2.0;
            let key: Vec<_> = (0..parts * shape.rows())
                .flat_map(|i| spectrum(&plan, &factor, scale(i) / degree as f64))
                .collect();
            for rotation in [0, 1, 7, degree - 3, degree, degree + 5, 2 * degree - 1] {
                let padded = before.iter().flat_map(|part| part.iter().chain(&[0; PADDING]));
                let mut after: Vec<_> = padded.map(|&value| value as f64 / unit).collect();
                let mut scratch = vec![0.0; shape.scratch_len()];
                plan.cmux(&shape, (&key, &[]), &mut after, rotation, &mut scratch);
                let mut step = vec![0; degree];
                step[0] = -1;
                step[rotation % degree] += if rotation < degree { 1 } else { -1 };
                for (before, after) in before.iter().zip(after.chunks(degree + PADDING)) {
                    let change = schoolbook(&schoolbook(before, &step), &factor);
                    for i in 0..degree {
                        let error = after[i] - (before[i] + change[i]) as f64 / unit;
                        assert!((error - error.round()).abs() < 1e-9, "{kernel:?}, {rotation}");
                    }
                }
            }
        }
    }
}

#[test]
fn every_kernel_subtracts_rows_exactly() {
    let rows: Vec<_> = random(3, ROW_GROUP * 37, 32).into_iter().map(|word| word as u32).collect();
    let digits = [3, -4, 0, 1];
    let entry = |i| -(0..4).map(|row| digits[row] * i64::from(rows[row * 37 + i])).sum::<i64>();
    for kernel in kernels() {
        let mut sum = vec![0; 37];
        kernel.subtract_rows(&mut sum, &rows, digits.map(|digit| digit as u32));
        assert_eq!(sum, (0..37).map(|i| entry(i) as u32).collect::<Vec<_>>());
    }
}
