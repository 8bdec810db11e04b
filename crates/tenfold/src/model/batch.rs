//! What a model takes, and what it gives.

use tenfold_program::Refusal;

use crate::{Label, Table, Tensor};

/// Samples for a model. A [`Table`], a [`Tensor`] or a list of tensors converts to it.
#[derive(Clone, Debug, PartialEq)]
pub enum Batch {
    /// A row for each sample. Besides a model of a table, one whose input is a vector takes it,
    /// and so does one with several inputs of one number each.
    Table(Table),
    /// A tensor for each input, in the spec's order. For a model of a table, its rows.
    Tensors(Vec<Tensor>),
    /// A tensor for each input, by name.
    Named(Vec<(String, Tensor)>),
}

impl From<Table> for Batch {
    fn from(table: Table) -> Self {
        Self::Table(table)
    }
}

impl From<Tensor> for Batch {
    fn from(tensor: Tensor) -> Self {
        Self::Tensors(vec![tensor])
    }
}

impl From<Vec<Tensor>> for Batch {
    fn from(tensors: Vec<Tensor>) -> Self {
        Self::Tensors(tensors)
    }
}

impl<const INPUTS: usize> From<[(&str, Tensor); INPUTS]> for Batch {
    fn from(named: [(&str, Tensor); INPUTS]) -> Self {
        Self::Named(named.into_iter().map(|(name, tensor)| (name.into(), tensor)).collect())
    }
}

/// One of a model's results, for all samples.
#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    /// Scores, probabilities or predictions. A refused sample has NaN.
    Reals(Tensor),
    /// Classes. A refused sample has none.
    Labels(Tensor<Option<Label>>),
}

impl Output {
    /// The numbers, if it holds those.
    pub fn reals(&self) -> Option<&Tensor> {
        if let Self::Reals(tensor) = self { Some(tensor) } else { None }
    }

    /// The classes, if it holds those.
    pub fn labels(&self) -> Option<&Tensor<Option<Label>>> {
        if let Self::Labels(tensor) = self { Some(tensor) } else { None }
    }
}

/// What a model gives for a batch, after the client's steps.
#[derive(Debug)]
pub struct Results {
    /// Each result, in the order of [`Spec::result_names`](crate::Spec::result_names). For a
    /// scikit-learn classifier there is one: `predict_proba`, or else `decision_function`.
    pub outputs: Vec<Output>,
    /// For a scikit-learn classifier, what its `predict` gives. A refused sample has none.
    pub labels: Option<Tensor<Option<Label>>>,
    /// For each sample, whether it is refused. Only a masked call lets any be.
    pub refused: Vec<bool>,
    /// Why those are refused.
    pub refusals: Vec<Refusal>,
}
