//! Trees that a client walks in the clear, as the last estimator of a stack.

use tenfold_base::Result;

use crate::steps::json::{Record, require};

/// The nodes of all the trees, each tree in preorder, so that a split's left child comes next.
pub(super) struct Forest {
    /// By node: its right child, or 0 at a leaf.
    right: Vec<usize>,
    feature: Vec<usize>,
    threshold: Vec<f64>,
    /// By node: what a leaf adds to the result. A split's is not read.
    values: Vec<Vec<f64>>,
    /// Each tree's first node, and then the number of nodes.
    starts: Vec<usize>,
    bias: Vec<f64>,
    /// Whether a value is rounded to float32 before it is compared.
    single: bool,
}

impl Forest {
    pub(super) fn read(record: &mut Record) -> Result<Self> {
        let forest = Self {
            right: record.get("right")?,
            feature: record.get("feature")?,
            threshold: record.get("threshold")?,
            values: record.get("values")?,
            starts: record.get("starts")?,
            bias: record.get("bias")?,
            single: record.get("single")?,
        };
        require(forest.is_sound(), "a tree is malformed").map(|()| forest)
    }

    /// Every walk moves forward and stays within its own tree, so no node is visited twice.
    fn is_sound(&self) -> bool {
        let nodes = self.right.len();
        let fits = |node: usize, end: usize| match self.right[node] {
            0 => self.values[node].len() == self.bias.len(),
            right => (node + 2..end).contains(&right),
        };
        [self.feature.len(), self.threshold.len(), self.values.len()] == [nodes; 3]
            && self.starts.is_sorted_by(|a, b| a < b)
            && self.starts.last() == Some(&nodes)
            && self.starts.windows(2).all(|ends| (ends[0]..ends[1]).all(|at| fits(at, ends[1])))
    }

    pub(super) fn reads_within(&self, width: usize) -> bool {
        self.feature.iter().all(|&feature| feature < width)
    }

    pub(super) fn outputs(&self) -> usize {
        self.bias.len()
    }

    pub(super) fn run(&self, line: &[f64], result: &mut [f64]) {
        result.copy_from_slice(&self.bias);
        for ends in self.starts.windows(2) {
            let mut node = ends[0];
            while self.right[node] != 0 {
                let value = line[self.feature[node]];
                let value = if self.single { f64::from(value as f32) } else { value };
                node = if value <= self.threshold[node] { node + 1 } else { self.right[node] };
            }
            result.iter_mut().zip(&self.values[node]).for_each(|(sum, x)| *sum += x);
        }
    }
}
