//! A polynomial in complex slots, planned down to the level and the exact scale of every product.
//!
//! The imaginary unit is `X^(N/2)`, which is `i` in even slots and `-i` in odd ones. So odd slots
//! compute the conjugate of what even ones do, and all have the same real part.

use tenfold_base::{Error, Result, threads};
use tenfold_ckks::{Complex, encode_complex, gaussian_sum, quadratic_sum};
use tenfold_rlwe::{Ciphertext, Evaluator, Lazy};

use crate::series::{Basis, Series};
use crate::{Cost, Switching};

/// A sum of products of nodes, multiples of nodes and a constant, rescaled by one level.
#[derive(Clone)]
pub(crate) struct Node {
    pub products: Vec<(usize, usize)>,
    pub terms: Vec<(usize, Complex)>,
    pub constant: Complex,
    /// The level of its result.
    pub level: usize,
    pub scale: f64,
    /// Whether it is an element of the basis, and not a part of the polynomial.
    pub is_element: bool,
}

pub(crate) struct Levelled {
    /// The first is the input and the last the result, and each reads only earlier ones.
    pub nodes: Vec<Node>,
    /// By level: its limbs, and what coming down to it divides a scale by.
    pub levels: Vec<(usize, f64)>,
    /// The limbs in a level.
    pub step: usize,
}

impl Levelled {
    /// `primes` are those that it uses up, `step` at a time. They lie above `limbs` others.
    pub fn new(primes: &[u64], step: usize, limbs: usize) -> Self {
        let divisors = primes.chunks(step).map(|level| level.iter().map(|&q| q as f64).product());
        Self { nodes: Vec::new(), levels: (limbs..).step_by(step).zip(divisors).collect(), step }
    }

    /// Makes the input, at the top level, and the series that ends at this level and scale. In the
    /// basis of powers, `number` may turn the plan's numbers into others.
    pub fn series(
        &mut self,
        series: &Series,
        number: impl Fn(f64) -> Complex,
        input_scale: f64,
        (level, scale): (usize, f64),
    ) {
        debug_assert!(series.basis() != Basis::Chebyshev);
        // An element's level and scale follow from those of its factors.
        for planned in series.nodes() {
            let terms = planned.terms.iter().map(|&(operand, own)| (operand, number(own)));
            let mut node = Node {
                products: planned.products.clone(),
                terms: terms.collect(),
                constant: number(planned.constant),
                level,
                scale,
                is_element: planned.element.is_some(),
            };
            match node.products[..] {
                _ if !node.is_element => {}
                [(a, b)] => {
                    let (a, b) = (&self.nodes[a], &self.nodes[b]);
                    node.level = a.level - 1;
                    node.scale = a.scale * b.scale / self.levels[node.level].1;
                }
                _ => (node.level, node.scale) = (self.levels.len(), input_scale),
            }
            self.nodes.push(node);
        }
        // A part's are what the larger part that reads it needs them to be.
        for index in (0..self.nodes.len()).rev() {
            let Node { level, scale, is_element, .. } = self.nodes[index];
            for &(factor, element) in series.nodes()[index].products.iter().filter(|_| !is_element)
            {
                let scale = scale * self.levels[level].1 / self.nodes[element].scale;
                (self.nodes[factor].level, self.nodes[factor].scale) = (level + 1, scale);
            }
        }
    }

    /// Reads the limbs of `input` that the top level has. The last node has no constant, and its
    /// ModDown and rescale are left pending, so that the caller can take the real part first.
    pub fn evaluate(&self, input: &Ciphertext, evaluator: Evaluator) -> Result<Lazy<'static>> {
        let (params, mut made) = (evaluator.params, Vec::<Ciphertext>::new());
        for (index, node) in self.nodes.iter().enumerate().skip(1) {
            threads::checkpoint()?;
            let value = |number: usize| number.checked_sub(1).map_or(input, |own| &made[own]);
            let (limbs, divisor) = self.levels[node.level];
            let (limbs, scale) = (limbs + self.step, node.scale * divisor);
            let term = |&(operand, weight): &(usize, Complex)| {
                (value(operand), weight * scale / self.nodes[operand].scale)
            };
            let terms = Vec::from_iter(node.terms.iter().map(term));
            let linear = (!terms.is_empty()).then(|| gaussian_sum(&terms, params.basis(limbs)));
            let pairs = Vec::from_iter(node.products.iter().map(|&(a, b)| (value(a), value(b))));
            let sum = quadratic_sum(&pairs, linear.transpose()?, limbs, evaluator)?;
            if index == self.nodes.len() - 1 {
                return Ok(sum);
            }
            let mut result = sum.mod_down(self.step, params);
            if node.constant != Complex::ZERO {
                let (basis, slots) = (params.basis(result.limbs()), node.constant);
                let plain = encode_complex(&[slots, slots.conj()], node.scale, basis)?;
                result.add_plain(&plain.evaluate_short(basis), params);
            }
            made.push(result);
        }
        Err(Error::malformed("a polynomial has no terms"))
    }

    /// Every node's value, in the clear.
    pub fn simulate(&self, input: Complex) -> Vec<Complex> {
        let mut values = vec![input];
        for node in &self.nodes[1..] {
            let products = node.products.iter().map(|&(a, b)| values[a] * values[b]);
            let terms = node.terms.iter().map(|&(operand, weight)| values[operand] * weight);
            values.push(products.chain(terms).sum::<Complex>() + node.constant);
        }
        values
    }

    /// The result's derivative by each node, at this input.
    pub fn slopes(&self, input: Complex) -> Vec<Complex> {
        let (values, mut slopes) = (self.simulate(input), vec![Complex::ZERO; self.nodes.len()]);
        slopes[self.nodes.len() - 1] = Complex::ONE;
        for (index, node) in self.nodes.iter().enumerate().rev() {
            let slope = slopes[index];
            for &(a, b) in &node.products {
                slopes[a] += slope * values[b];
                slopes[b] += slope * values[a];
            }
            node.terms.iter().for_each(|&(operand, weight)| slopes[operand] += slope * weight);
        }
        slopes
    }

    pub fn cost(&self, switching: Switching) -> Cost {
        let each = |node: &Node| {
            let limbs = self.levels[node.level].0 + self.step;
            let sums = Cost::products(limbs * (4 * node.products.len() + node.terms.len()));
            match node.products.is_empty() {
                true => sums + Cost { transforms: 2 * limbs, products: 2 * limbs },
                false => sums + switching.whole(limbs),
            }
        };
        self.nodes[1..].iter().map(each).fold(Cost::default(), |sum, cost| sum + cost)
    }
}
