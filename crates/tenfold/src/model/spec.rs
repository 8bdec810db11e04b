//! What a client knows of a model, and the steps between a user's data and the encrypted values.

use std::sync::Arc;

use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::security::Security;
use tenfold_base::{Error, Result, ensure};
use tenfold_program::{self as program, Cause, Refusal};

use crate::steps::{
    Arranged, BadRows, ClientSteps, Encoded, Fault, Finished, Meaning, Portable, TableSteps, filled,
};
use crate::storage::stored;
use crate::{Batch, Column, Label, Output, Results, Table, Tensor};

/// An input, as it is encrypted.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InputInfo<'a> {
    /// Its name in the original model.
    pub name: &'a str,
    /// One sample's shape.
    pub shape: Vec<usize>,
    /// The least value that is accepted: one for all places, or one for each.
    pub low: &'a [f64],
    /// The greatest, likewise.
    pub high: &'a [f64],
    /// The names along its last axis, if the model takes no table and its samples had them.
    pub columns: Option<&'a [String]>,
}

/// A tensor that a user gives. It is an input, unless the client makes those of it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ArgumentInfo<'a> {
    /// Its name in the original model.
    pub name: &'a str,
    /// One sample's shape.
    pub shape: Vec<usize>,
    /// The names along its last axis, if its samples had them.
    pub columns: Option<&'a [String]>,
}

/// An output, as it is decrypted and before the client's steps.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OutputInfo<'a> {
    /// Its name in the original model.
    pub name: &'a str,
    /// One sample's shape.
    pub shape: Vec<usize>,
    /// A value of a greater magnitude is refused.
    pub bound: f64,
    /// How far the noise of encryption may move a value.
    pub tolerance: f64,
    /// How far a result may be from the original model's, all causes together. It is infinite if
    /// the compiler did not say.
    pub error: f64,
}

/// All that a client needs to use a model. It holds no weights, and clones share it.
///
/// It comes from the server, so all of it is checked when it is opened.
#[derive(Clone)]
pub struct Spec {
    raw: Arc<program::Spec>,
    steps: Arc<ClientSteps>,
}

stored!(Spec, Vec<u8>, |_| Kind::Spec);

fn widened(shape: &[u32]) -> Vec<usize> {
    shape.iter().map(|&axis| axis as usize).collect()
}

impl Spec {
    pub(super) fn new(raw: Arc<program::Spec>) -> Result<Self> {
        let spec = Self { steps: Arc::new(ClientSteps::parse(raw.interface())?), raw };
        let inputs = Vec::from_iter(spec.inputs().into_iter().map(|info| info.shape));
        let outputs = Vec::from_iter(spec.outputs().into_iter().map(|info| info.shape));
        spec.steps.check(&inputs, &outputs).map(|()| spec)
    }

    /// Reads it from a container.
    pub fn read(reader: &mut Reader) -> Result<Self> {
        reader.expect(Kind::Spec)?;
        Self::new(Arc::new(program::Spec::read(reader)?))
    }

    /// Writes it to a container.
    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        self.raw.write(writer)
    }

    /// The spec of the lower crates, which has the parameters and the sizes of keys and messages.
    pub fn raw(&self) -> &Arc<program::Spec> {
        &self.raw
    }

    /// The same spec for a caller who does the steps: it encodes the inputs and finishes the
    /// outputs as they are.
    pub fn without_steps(&self) -> Self {
        Self { raw: Arc::clone(&self.raw), steps: Arc::default() }
    }

    /// The client's steps.
    pub fn steps(&self) -> &ClientSteps {
        &self.steps
    }

    /// The inputs that are encrypted. A model of a table makes them from its columns.
    pub fn inputs(&self) -> Vec<InputInfo<'_>> {
        let inputs = self.raw.inputs().iter().map(program::InputSpec::describe).enumerate();
        Vec::from_iter(inputs.map(|(index, input)| InputInfo {
            name: &input.name,
            shape: widened(&input.shape),
            low: &input.low,
            high: &input.high,
            columns: self.names(index).filter(|_| self.steps.preparation().is_none()),
        }))
    }

    /// What a model that takes no table is given: token ids, say, where its input is their rows.
    pub fn arguments(&self) -> Vec<ArgumentInfo<'_>> {
        let given = match self.steps.preparation() {
            Some(steps) => {
                Vec::from_iter(steps.arguments().iter().map(|x| (&*x.name, x.shape.clone())))
            }
            None => Vec::from_iter(self.inputs().into_iter().map(|x| (x.name, x.shape))),
        };
        let info =
            |(index, (name, shape))| ArgumentInfo { name, shape, columns: self.names(index) };
        given.into_iter().enumerate().map(info).collect()
    }

    fn names(&self, index: usize) -> Option<&[String]> {
        self.steps.names.get(index)?.as_deref()
    }

    /// The outputs that are decrypted.
    pub fn outputs(&self) -> Vec<OutputInfo<'_>> {
        let outputs = self.raw.outputs().iter().map(program::OutputSpec::describe);
        Vec::from_iter(outputs.zip(self.raw.errors()).map(|(output, error)| OutputInfo {
            name: &output.name,
            shape: widened(&output.shape),
            bound: output.bound,
            tolerance: output.tolerance,
            error,
        }))
    }

    /// For each of [`Results::outputs`], the name of the output that it is made of.
    pub fn result_names(&self) -> Vec<&str> {
        let outputs = self.outputs();
        self.steps.sources(outputs.len()).into_iter().map(|index| outputs[index].name).collect()
    }

    /// How many columns the model takes, if it takes a table.
    pub fn width(&self) -> Option<usize> {
        self.steps.table().map(|table| table.width)
    }

    /// The names of those columns, if it was fitted or compiled with names.
    pub fn columns(&self) -> Option<&[String]> {
        self.steps.table()?.names.as_deref()
    }

    /// A classifier's classes, in the order of its probabilities.
    pub fn classes(&self) -> Option<&[Label]> {
        self.steps.classes.as_deref()
    }

    /// How many samples share ciphertexts, and so cost the same as one.
    pub fn batch(&self) -> usize {
        self.raw.group_size()
    }

    /// Fails unless the parameters give at least `bits` of security: 128, 192 or 256. No spec
    /// opens with less than 128.
    pub fn check_security(&self, bits: u32) -> Result<()> {
        self.raw.check_security(Security::from_bits(bits)?)
    }

    /// Each sample that [`Client::encrypt`](crate::Client::encrypt) would refuse, and why.
    pub fn refusals(&self, batch: impl Into<Batch>) -> Result<Vec<Refusal>> {
        let encoded = self.encode(batch.into(), BadRows::Mask)?;
        let mut refusals = Vec::from_iter(self.raw.refusals(&encoded.slices())?);
        explain(&mut refusals, &encoded.faults);
        Ok(refusals)
    }

    /// Runs the steps before encryption.
    pub fn encode(&self, batch: Batch, bad: BadRows) -> Result<Encoded> {
        let inputs = self.arguments();
        let wrong_inputs =
            || Error::InputNames { wanted: inputs.iter().map(|info| info.name.into()).collect() };
        let tensors = match batch {
            Batch::Table(table) => return self.encode_table(table, bad),
            Batch::Tensors(tensors) => tensors,
            Batch::Named(named) if named.len() != inputs.len() => return Err(wrong_inputs()),
            Batch::Named(mut named) => {
                let take = |info: &ArgumentInfo| {
                    let place = named.iter().position(|(name, _)| name == info.name);
                    Ok(named.swap_remove(place.ok_or_else(wrong_inputs)?).1)
                };
                inputs.iter().map(take).collect::<Result<_>>()?
            }
        };
        if let (Some(width), [rows]) = (self.width(), &tensors[..]) {
            check_shape(rows, inputs[0].name, &[width])?;
            let column = |index| filled(rows.shape[0], |row| rows.values[row * width + index]);
            let columns = (0..width).map(|index| column(index).map(Column::Float64));
            return self.encode_table(Table::in_order(columns.collect::<Result<Vec<_>>>()?), bad);
        }
        if self.width().is_some() || tensors.len() != inputs.len() {
            return Err(wrong_inputs());
        }
        for (tensor, info) in tensors.iter().zip(&inputs) {
            check_shape(tensor, info.name, &info.shape)?;
        }
        let inputs = tensors.into_iter().map(Tensor::into_values).collect();
        self.prepare(Encoded { inputs, faults: Vec::new() }, bad)
    }

    fn prepare(&self, given: Encoded, bad: BadRows) -> Result<Encoded> {
        match self.steps.preparation() {
            Some(steps) => steps.encode(&given.slices(), bad),
            None => Ok(given),
        }
    }

    fn encode_table(&self, table: Table, bad: BadRows) -> Result<Encoded> {
        let (inputs, sparse) = (self.arguments(), table.sparse);
        let names = || Vec::from_iter(inputs.iter().map(|info| info.name.to_owned()));
        let plain;
        let steps = match (self.steps.table(), &inputs[..]) {
            (Some(steps), _) => steps,
            (None, [vector]) if vector.shape.len() == 1 => {
                plain = TableSteps::plain(&vector.shape, vector.columns.map(<[_]>::to_vec));
                &plain
            }
            (None, _) if inputs.iter().flat_map(|info| &info.shape).all(|&axis| axis == 1) => {
                plain = TableSteps::plain(&vec![1; inputs.len()], Some(names()));
                &plain
            }
            (None, _) => return Err(Error::InputNames { wanted: names() }),
        };
        let columns = table.arrange(steps.width, steps.names.as_deref())?;
        let ranges = if self.steps.preparation().is_some() { Vec::new() } else { self.inputs() };
        self.prepare(steps.encode(Arranged { columns, sparse }, &ranges, bad, &Portable)?, bad)
    }

    /// Runs the steps after decryption, on a whole reply whose samples are numbered from 0.
    pub fn finish(&self, raw: program::Results, bad: BadRows) -> Result<Results> {
        let (flat, refusals) = match bad {
            BadRows::Refuse => (raw.whole()?, Vec::new()),
            BadRows::Mask => (raw.outputs, raw.refusals),
        };
        let infos = self.outputs();
        ensure!(flat.len() == infos.len(), SizesDiffer { left: flat.len(), right: infos.len() });
        let samples = flat[0].len() / infos[0].shape.iter().product::<usize>();
        let shaped = |(values, info): (Vec<f64>, OutputInfo)| {
            Tensor::new([&[samples], &info.shape[..]].concat(), values)
        };
        let tensors = flat.into_iter().zip(infos).map(shaped).collect::<Result<_>>()?;
        let finished = self.steps.finish(tensors)?;
        let mut refused = vec![false; samples];
        for &sample in refusals.iter().flat_map(|refusal| &refusal.samples) {
            if let Some(flag) = refused.get_mut(sample) {
                *flag = true;
            }
        }
        let labels = self.steps.label(&finished)?.map(|labels| labelled(labels, &refused));
        let labels = labels.transpose()?;
        // NaN, which a refused sample has, stays NaN in every step that gives reals.
        let output = |result: Finished| match result.meaning {
            Meaning::Reals => Ok(Output::Reals(result.tensor)),
            _ => labelled(result, &refused).map(Output::Labels),
        };
        let outputs = finished.into_iter().map(output).collect::<Result<_>>()?;
        Ok(Results { outputs, labels, refused, refusals })
    }
}

fn check_shape(tensor: &Tensor, input: &str, sample: &[usize]) -> Result<()> {
    ensure!(
        tensor.shape[1..] == *sample,
        InputShape { input: input.into(), found: tensor.shape.clone(), sample: sample.into() }
    );
    Ok(())
}

fn labelled(result: Finished, refused: &[bool]) -> Result<Tensor<Option<Label>>> {
    let (each, Tensor { shape, values }) = (result.tensor.sample_size(), result.tensor);
    let label = |value: f64| match &result.meaning {
        Meaning::Reals => Label::Real(value),
        Meaning::Indices(_) => Label::Integer(value as i64),
        Meaning::Labels(labels) => labels[value as usize].clone(),
    };
    let values = filled(values.len(), |at| (!refused[at / each]).then(|| label(values[at])))?;
    Ok(Tensor { shape, values })
}

/// A row that the steps refused reaches the lower crates as NaN. This puts its own fault back.
pub(super) fn explain(refusals: &mut [Refusal], faults: &[Fault]) {
    for refusal in refusals.iter_mut().filter(|refusal| refusal.cause == Cause::Input) {
        if let Ok(at) = faults.binary_search_by(|fault| [fault.row][..].cmp(&refusal.samples)) {
            refusal.error = faults[at].clone().into();
        }
    }
}
