//! What a client knows of a model.

use std::ffi::c_char;

use tenfold::{ErrorKind, Spec};
use tenfold_base::container::Kind;

use crate::calls::{Outcome, TenfoldStatus, answer, create, given, guarded};
use crate::storage::{TenfoldBytes, TenfoldSource, load, store};
use crate::table::TenfoldValue;

/// All that a client needs to use a model. It holds no weights.
pub struct TenfoldSpec(pub(crate) Spec);

/// `size` bytes of UTF-8, with no terminating zero. Like every pointer that describes a spec, it
/// lasts as long as the spec's handle.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TenfoldText {
    pub data: *const c_char,
    pub size: usize,
}

#[repr(C)]
pub struct TenfoldSpecInfo {
    pub inputs: usize,
    pub outputs: usize,
    /// How many samples share ciphertexts, and so cost the same as one.
    pub batch: usize,
    /// The client's steps before encryption and after decryption, as JSON. Often there are none.
    pub steps: TenfoldText,
}

#[repr(C)]
pub struct TenfoldTableInfo {
    /// How many columns the model takes, or 0 if it takes tensors.
    pub columns: usize,
    /// Whether those have names.
    pub named: bool,
    /// How many classes it lists, or 0 if it is no classifier.
    pub classes: usize,
}

/// One sample's part of an input or an output: `count` values, in `rank` axes.
#[repr(C)]
pub struct TenfoldTensor {
    pub name: TenfoldText,
    pub shape: *const u32,
    pub rank: usize,
    pub count: usize,
}

#[repr(C)]
pub struct TenfoldInputInfo {
    pub tensor: TenfoldTensor,
    /// The range that is accepted. Each end has `limits` values: one for all, or one for each.
    pub low: *const f64,
    pub high: *const f64,
    pub limits: usize,
}

#[repr(C)]
pub struct TenfoldOutputInfo {
    pub tensor: TenfoldTensor,
    /// Values up to this magnitude come back within `tolerance`, and others are refused.
    pub bound: f64,
    pub tolerance: f64,
}

pub fn text(text: &str) -> TenfoldText {
    TenfoldText { data: text.as_ptr().cast(), size: text.len() }
}

pub fn tensor(name: &str, shape: &[u32]) -> TenfoldTensor {
    let count = shape.iter().map(|&axis| axis as usize).product();
    TenfoldTensor { name: text(name), shape: shape.as_ptr(), rank: shape.len(), count }
}

pub fn numbered<'a, T>(items: &'a [T], index: usize, what: &str) -> Outcome<&'a T> {
    let absent = || format!("there is no {what} {index}. Give an index below {}.", items.len());
    Ok(items.get(index).ok_or_else(|| ErrorKind::Shape.error(absent()))?)
}

/// A spec comes from the server, so this checks all of it, its security first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_spec_load(
    source: TenfoldSource,
    out: Option<&mut *mut TenfoldSpec>,
) -> TenfoldStatus {
    create(out, || unsafe { load(source, Spec::read) }.map(TenfoldSpec))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_spec_store(
    spec: Option<&TenfoldSpec>,
    path: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
) -> TenfoldStatus {
    guarded(|| {
        let TenfoldSpec(spec) = given(spec, "spec")?;
        unsafe { store(path, out, Kind::Spec, |writer| spec.write(writer)) }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_spec_info(
    spec: Option<&TenfoldSpec>,
    out: Option<&mut TenfoldSpecInfo>,
) -> TenfoldStatus {
    answer(out, || {
        let spec = given(spec, "spec")?.0.raw();
        let (inputs, outputs) = (spec.inputs().len(), spec.outputs().len());
        Ok(TenfoldSpecInfo {
            inputs,
            outputs,
            batch: spec.group_size(),
            steps: text(spec.interface()),
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_spec_input(
    spec: Option<&TenfoldSpec>,
    index: usize,
    out: Option<&mut TenfoldInputInfo>,
) -> TenfoldStatus {
    answer(out, || {
        let input = numbered(given(spec, "spec")?.0.raw().inputs(), index, "input")?.describe();
        let (low, high, limits) = (input.low.as_ptr(), input.high.as_ptr(), input.low.len());
        Ok(TenfoldInputInfo { tensor: tensor(&input.name, &input.shape), low, high, limits })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_spec_output(
    spec: Option<&TenfoldSpec>,
    index: usize,
    out: Option<&mut TenfoldOutputInfo>,
) -> TenfoldStatus {
    answer(out, || {
        let output = numbered(given(spec, "spec")?.0.raw().outputs(), index, "output")?.describe();
        let (bound, tolerance) = (output.bound, output.tolerance);
        Ok(TenfoldOutputInfo { tensor: tensor(&output.name, &output.shape), bound, tolerance })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_spec_table(
    spec: Option<&TenfoldSpec>,
    out: Option<&mut TenfoldTableInfo>,
) -> TenfoldStatus {
    answer(out, || {
        let TenfoldSpec(spec) = given(spec, "spec")?;
        let (columns, named) = (spec.width().unwrap_or(0), spec.columns().is_some());
        Ok(TenfoldTableInfo { columns, named, classes: spec.classes().map_or(0, <[_]>::len) })
    })
}

/// The name of one of the table's columns, if they are `named`.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_spec_column(
    spec: Option<&TenfoldSpec>,
    index: usize,
    out: Option<&mut TenfoldText>,
) -> TenfoldStatus {
    answer(out, || {
        let names = given(spec, "spec")?.0.columns().unwrap_or_default();
        Ok(text(numbered(names, index, "named column")?))
    })
}

/// One of a classifier's classes, in the order of its probabilities.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_spec_class(
    spec: Option<&TenfoldSpec>,
    index: usize,
    out: Option<&mut TenfoldValue>,
) -> TenfoldStatus {
    answer(out, || {
        let classes = given(spec, "spec")?.0.classes().unwrap_or_default();
        Ok(TenfoldValue::of(Some(numbered(classes, index, "class")?)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_spec_free(spec: Option<Box<TenfoldSpec>>) {
    drop(spec);
}
