//! A plan gives its polynomial's value, in the least depth and with few products.

#![cfg(test)]

use tenfold_circuits::series::{Basis, Series};
use tenfold_ckks::Complex;

/// `B(degree)` at `B(1) = cos(angle)`, or at `2i` times that, by its closed form.
fn element(basis: Basis, degree: usize, angle: f64) -> Complex {
    match basis {
        Basis::Powers => angle.cos().powi(degree as i32).into(),
        Basis::Chebyshev => (degree as f64 * angle).cos().into(),
        Basis::Imaginary => 2.0 * Complex::I.powu(degree as u32) * (degree as f64 * angle).cos(),
    }
}

/// The last node's value and depth. Only the numbers of a part take a level.
fn run(series: &Series, input: Complex) -> (Complex, u32) {
    let mut made = vec![(input, 0)];
    for node in &series.nodes()[1..] {
        let products = node.products.iter().map(|&(a, b)| (made[a], made[b]));
        let products = products.map(|(a, b)| (node.factor * a.0 * b.0, a.1.max(b.1) + 1));
        let level = u32::from(node.element.is_none());
        let terms = node.terms.iter().map(|&(a, weight)| (weight * made[a].0, made[a].1 + level));
        let add = |sum: (Complex, u32), term: (Complex, u32)| (sum.0 + term.0, sum.1.max(term.1));
        made.push(products.chain(terms).fold((node.constant.into(), 0), add));
    }
    made[made.len() - 1]
}

#[test]
fn every_degree_in_every_basis() {
    for basis in [Basis::Powers, Basis::Chebyshev, Basis::Imaginary] {
        let fewer = |degree: usize| Some(1 << (degree.ilog2().div_ceil(2)).max(1));
        for (degree, low) in (1..260usize).flat_map(|own| [(own, None), (own, fewer(own))]) {
            // Some degrees get only every second coefficient, as an odd or even function has.
            let kept = |k: usize| !degree.is_multiple_of(3) || (degree - k).is_multiple_of(2);
            let draw = |k: usize| if kept(k) { ((k * k + degree) as f64).sin() } else { 0.0 };
            let (coefficients, angle) = (Vec::from_iter((0..=degree).map(draw)), degree as f64);
            let mut series = Series::new(basis);
            series.polynomial(&coefficients, low);

            let (value, depth) = run(&series, element(basis, 1, angle));
            let terms = (1..=degree).map(|k| coefficients[k] * element(basis, k, angle));
            assert!((value - coefficients[0] - terms.sum::<Complex>()).norm() < 1e-9);
            assert_eq!(depth, degree.ilog2() + 1, "{basis:?} of degree {degree}");
            let products: usize = series.nodes().iter().map(|node| node.products.len()).sum();
            assert!(products as f64 <= 4.0 * (degree as f64).sqrt(), "{products} for {degree}");
        }
    }
}
