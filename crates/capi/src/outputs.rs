//! What a client has decrypted.

use std::ptr::null;

use tenfold::{ErrorKind, Label, Output, Results, Tensor};

use crate::calls::{Outcome, TenfoldStatus, answer, given};
use crate::plain::TenfoldPlain;
use crate::spec::numbered;
use crate::table::TenfoldValue;

/// The results of a decrypted reply. Every pointer into them lasts until they are freed.
pub struct TenfoldOutputs {
    results: Vec<Held>,
    labels: Option<Held>,
}

/// `values` has the labels of `output`, if it holds those, and points into their text.
struct Held {
    output: Output,
    values: Vec<TenfoldValue>,
}

#[repr(C)]
pub struct TenfoldOutputsInfo {
    /// With client steps, these need not be as many as the spec's outputs.
    pub results: usize,
    /// Whether the model is a scikit-learn classifier, for `tenfold_outputs_labels`.
    pub has_labels: bool,
}

/// `count` values in row-major order, in `rank` axes of which the first counts the samples. They
/// are `reals` or `labels`, and the other is null.
#[repr(C)]
pub struct TenfoldResult {
    pub shape: *const usize,
    pub rank: usize,
    pub count: usize,
    pub reals: *const f64,
    pub labels: *const TenfoldValue,
}

impl Held {
    fn new(output: Output) -> Self {
        let labels = output.labels().map_or(&[][..], Tensor::<Option<Label>>::values);
        Self {
            values: labels.iter().map(|label| TenfoldValue::of(label.as_ref())).collect(),
            output,
        }
    }

    fn view(&self) -> TenfoldResult {
        let (shape, reals, labels) = match &self.output {
            Output::Reals(tensor) => (tensor.shape(), tensor.values().as_ptr(), null()),
            Output::Labels(tensor) => (tensor.shape(), null(), self.values.as_ptr()),
        };
        let (rank, count) = (shape.len(), shape.iter().product());
        TenfoldResult { shape: shape.as_ptr(), rank, count, reals, labels }
    }
}

impl TenfoldOutputs {
    pub(crate) fn new(Results { outputs, labels, .. }: Results) -> Self {
        let results = outputs.into_iter().map(Held::new).collect();
        Self { results, labels: labels.map(Output::Labels).map(Held::new) }
    }
}

fn result(outputs: Option<&TenfoldOutputs>, index: usize) -> Outcome<TenfoldResult> {
    numbered(&given(outputs, "outputs")?.results, index, "output").map(Held::view)
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_outputs_info(
    outputs: Option<&TenfoldOutputs>,
    out: Option<&mut TenfoldOutputsInfo>,
) -> TenfoldStatus {
    answer(out, || {
        let TenfoldOutputs { results, labels } = given(outputs, "outputs")?;
        Ok(TenfoldOutputsInfo { results: results.len(), has_labels: labels.is_some() })
    })
}

/// One result, for all samples. A scikit-learn classifier has one: its probabilities or scores.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_outputs_result(
    outputs: Option<&TenfoldOutputs>,
    index: usize,
    out: Option<&mut TenfoldResult>,
) -> TenfoldStatus {
    answer(out, || result(outputs, index))
}

/// What a scikit-learn classifier's `predict` gives.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_outputs_labels(
    outputs: Option<&TenfoldOutputs>,
    out: Option<&mut TenfoldResult>,
) -> TenfoldStatus {
    answer(out, || {
        let labels = given(outputs, "outputs")?.labels.as_ref().map(Held::view);
        let text = "this model is not a scikit-learn classifier. Use tenfold_outputs_result.";
        Ok(labels.ok_or_else(|| ErrorKind::Unsupported.error(text))?)
    })
}

/// The reals of one result, for all samples, as a function that takes plain values wants them.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_outputs_view(
    outputs: Option<&TenfoldOutputs>,
    index: usize,
    out: Option<&mut TenfoldPlain>,
) -> TenfoldStatus {
    answer(out, || {
        let TenfoldResult { reals, count, .. } = result(outputs, index)?;
        if reals.is_null() {
            let text = format!("result {index} holds labels. Use tenfold_outputs_result.");
            return Err(ErrorKind::Unsupported.error(text).into());
        }
        Ok(TenfoldPlain { reals, integers: null(), count, width: 0, decimals: 0 })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_outputs_free(outputs: Option<Box<TenfoldOutputs>>) {
    drop(outputs);
}
