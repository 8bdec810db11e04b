//! The polynomial evaluator of arrays, compiled models and bootstrapping: a plan of products and
//! sums, which each of them runs on its own kind of value.
//!
//! It is Paterson and Stockmeyer's method (SIAM J. Comput., 1973). A polynomial of degree `d` takes
//! `ceil(log2(d + 1))` levels, and about `2 sqrt(d)` products: it is split at powers of two until
//! each part is a plain combination of a few low elements of the basis. This baby-step giant-step
//! form, in the Chebyshev basis too, is Han and Ki's (ePrint 2019/688). The least depth is reached
//! as in Bossuat et al. (ePrint 2020/1203).

use std::collections::BTreeMap;

/// Polynomials `B(k)` of degree `k`, with `B(a + b) = factor B(a) B(b) - sign(b) B(a - b)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// `x^k`.
    Powers,
    /// `T(k)`. All stay within [-1, 1], so nothing cancels.
    Chebyshev,
    /// `2 i^k T(k)`, in which `exp(i w x)` has real coefficients.
    Imaginary,
}

impl Basis {
    fn factor(self) -> f64 {
        if self == Self::Chebyshev { 2.0 } else { 1.0 }
    }

    fn sign(self, degree: u128) -> f64 {
        match self {
            Self::Powers => 0.0,
            Self::Imaginary if degree % 2 == 1 => -1.0,
            Self::Chebyshev | Self::Imaginary => 1.0,
        }
    }

    fn zeroth(self) -> f64 {
        if self == Self::Imaginary { 2.0 } else { 1.0 }
    }
}

/// `factor` times each product of two nodes, plus numbers times nodes, plus a constant.
#[derive(Clone, Debug, Default)]
pub struct Node {
    /// Its degree if it is an element of the basis, or `None` for a part of a polynomial.
    pub element: Option<u128>,
    /// In a part, each is a smaller part, which nothing else reads, and an element.
    pub products: Vec<(usize, usize)>,
    pub factor: f64,
    pub terms: Vec<(usize, f64)>,
    pub constant: f64,
}

/// Nodes that read only earlier ones. The first is the input, `B(1)`.
pub struct Series {
    basis: Basis,
    nodes: Vec<Node>,
    elements: BTreeMap<u128, usize>,
}

impl Series {
    pub fn new(basis: Basis) -> Self {
        let input = Node { element: Some(1), ..Node::default() };
        Self { basis, nodes: vec![input], elements: [(1, 0)].into() }
    }

    pub fn basis(&self) -> Basis {
        self.basis
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    fn push(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// The node of `B(degree)`, made once, in `ceil(log2(degree))` levels. The degree is at least 1.
    pub fn element(&mut self, degree: u128) -> usize {
        if let Some(&made) = self.elements.get(&degree.max(1)) {
            return made;
        }
        let high = 1 << (degree - 1).ilog2();
        let (low, basis) = (degree - high, self.basis);
        let products = vec![(self.element(high), self.element(low))];
        let mut node =
            Node { element: Some(degree), products, factor: basis.factor(), ..Node::default() };
        match high - low {
            _ if basis == Basis::Powers => {}
            0 => node.constant = -basis.sign(low) * basis.zeroth(),
            rest => node.terms.push((self.element(rest), -basis.sign(low))),
        }
        let made = self.push(node);
        self.elements.insert(degree, made);
        made
    }

    /// The node of `coefficients[0]` plus the sum of `coefficients[k] B(k)`. With powers, every
    /// number in the plan is one of the coefficients, unchanged.
    ///
    /// Parts below the degree `low` are plain sums. The default is near the root of the whole degree.
    /// Where the products of a part share one relinearisation, less is better.
    pub fn polynomial(&mut self, coefficients: &[f64], low: Option<usize>) -> usize {
        let whole = trimmed(coefficients.to_vec());
        let depth = bit_length(whole.len() - 1);
        self.part(whole, depth, low.unwrap_or(1 << depth.div_ceil(2)))
    }

    fn part(&mut self, mut rest: Vec<f64>, levels: u32, low: usize) -> usize {
        let mut node = Node { factor: 1.0, ..Node::default() };
        // What is left must have a low degree, and a level to spare for its coefficients.
        while rest.len() > 2 && (rest.len() > low || bit_length(rest.len() - 2) >= levels) {
            let degree = 1 << (rest.len() - 1).ilog2();
            let quotient = self.divide(&mut rest, degree);
            if let [coefficient] = quotient[..] {
                node.terms.push((self.element(degree as u128), coefficient));
            } else {
                let factor = self.part(quotient, levels.saturating_sub(1), low);
                node.products.push((factor, self.element(degree as u128)));
            }
            rest = trimmed(rest);
        }
        node.constant = rest[0];
        for (degree, &coefficient) in (0..).zip(&rest).skip(1).filter(|term| *term.1 != 0.0) {
            node.terms.push((self.element(degree), coefficient));
        }
        self.push(node)
    }

    /// The quotient by `B(degree)`, which is over half of the whole. The remainder stays in place.
    fn divide(&self, coefficients: &mut Vec<f64>, degree: usize) -> Vec<f64> {
        let mut quotient = coefficients.split_off(degree);
        for (distance, coefficient) in quotient.iter_mut().enumerate().skip(1) {
            coefficients[degree - distance] -= self.basis.sign(distance as u128) * *coefficient;
            *coefficient *= self.basis.factor();
        }
        quotient
    }
}

fn bit_length(value: usize) -> u32 {
    usize::BITS - value.leading_zeros()
}

fn trimmed(mut coefficients: Vec<f64>) -> Vec<f64> {
    coefficients.resize(coefficients.iter().rposition(|&c| c != 0.0).unwrap_or(0) + 1, 0.0);
    coefficients
}
