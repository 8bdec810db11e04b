//! The steps from a model's own inputs, such as token ids, to the inputs that are encrypted.

mod functions;
mod numbers;
mod step;

use serde_json::Value;
use tenfold_base::{CellFault, ColumnId, Result, ensure, memory};

use self::step::{Refused, Step};
use super::json::{FromJson, Record, Text, require, unknown};
use super::{BadRows, Encoded, Fault, MAX_VALUES, Part, filled};
use crate::model::tensor::size;

const MAX_ARGUMENTS: usize = 1024;
const MAX_RANK: usize = 31;
const MAX_STEPS: usize = 1 << 16;
/// The values that the steps may read and make for one sample.
const MAX_WORK: usize = 1 << 26;
/// The values that one batch may become.
const MAX_ENCODED: usize = 1 << 30;

/// An input of the original model.
pub struct Argument {
    /// Its name there.
    pub name: String,
    /// One sample's shape.
    pub shape: Vec<usize>,
}

impl FromJson for Argument {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        Record::read(value, field, |kind, record| match kind {
            "Argument" => Ok(Self { name: record.get("name")?, shape: record.get("shape")? }),
            _ => Err(unknown(field)),
        })
    }
}

/// Only its form is checked. A binding that has the `tokenizers` library runs it.
struct Tokenizer;

impl FromJson for Tokenizer {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        Record::read(value, field, |kind, record| match kind {
            "Tokenizer" => {
                let (Text(_), _): (_, Vec<String>) = (record.get("data")?, record.get("fields")?);
                record.get::<bool>("pairs").map(|_| Self)
            }
            _ => Err(unknown(field)),
        })
    }
}

/// The tensors are numbered: the arguments, and then one for each step.
pub struct Preparation {
    arguments: Vec<Argument>,
    steps: Vec<Step>,
    /// For each encrypted input, the tensor that it holds.
    inputs: Vec<usize>,
    /// By tensor: one sample's size, and whether it depends on the sample.
    sizes: Vec<usize>,
    varies: Vec<bool>,
}

impl FromJson for Preparation {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        Record::read(value, field, |kind, record| {
            if kind != "Preparation" {
                return Err(unknown(field));
            }
            record.get_or::<Option<Tokenizer>>("tokenizer", None)?;
            Self::new(record.get("arguments")?, record.get("steps")?, record.get("inputs")?)
        })
    }
}

impl Preparation {
    fn new(arguments: Vec<Argument>, steps: Vec<Step>, inputs: Vec<usize>) -> Result<Self> {
        let names = Vec::from_iter(arguments.iter().map(|argument| argument.name.clone()));
        let count = super::distinct(&names).unwrap_or(0);
        require((1..=MAX_ARGUMENTS).contains(&count), "the arguments do not have one name each")?;
        require(arguments.iter().all(|x| x.shape.len() <= MAX_RANK), "there are too many axes")?;
        require(steps.len() <= MAX_STEPS, "there are over 2^16 steps")?;
        let limited = |size: usize| {
            require((1..=MAX_VALUES).contains(&size), "a tensor is empty, or too large")
                .map(|()| size)
        };
        let sizes = arguments.iter().map(|argument| limited(size(&argument.shape).unwrap_or(0)));
        let (mut sizes, mut varies) = (sizes.collect::<Result<Vec<_>>>()?, vec![true; count]);
        let mut work = memory::sum(sizes.iter().copied());
        for step in &steps {
            require(step.sources.iter().all(|&i| i < sizes.len()), "a tensor does not exist")?;
            let read = Vec::from_iter(step.sources.iter().map(|&i| sizes[i]));
            let made = limited(step.size(&read)?)?;
            work = memory::sum(read.into_iter().chain([work, made]));
            sizes.push(made);
            varies.push(step.sources.iter().any(|&i| varies[i]));
        }
        require(work <= MAX_WORK, "the steps take over 2^26 values for a sample")?;
        let exist = !inputs.is_empty() && inputs.iter().all(|&i| i < sizes.len());
        require(exist, "a tensor does not exist")?;
        Ok(Self { arguments, steps, inputs, sizes, varies })
    }

    /// What a user gives.
    pub fn arguments(&self) -> &[Argument] {
        &self.arguments
    }

    pub(super) fn fills(&self, sizes: impl Iterator<Item = Option<usize>>) -> bool {
        self.inputs.iter().map(|&tensor| Some(self.sizes[tensor])).eq(sizes)
    }

    /// The inputs to encrypt. `given` has each argument's values, one sample after another.
    pub fn encode(&self, given: &[&[f64]], bad: BadRows) -> Result<Encoded> {
        let wanted = || Vec::from_iter(self.arguments.iter().map(|x| x.name.clone()));
        ensure!(given.len() == self.arguments.len(), InputNames { wanted: wanted() });
        let rows = given[0].len() / self.sizes[0];
        let mut pairs = given.iter().zip(&self.sizes);
        ensure!(pairs.all(|(x, &size)| x.len() == memory::product([rows, size])), UnevenArguments);
        let sizes = || self.inputs.iter().map(|&tensor| self.sizes[tensor]);
        let total = memory::product([rows, memory::sum(sizes())]);
        ensure!(total <= MAX_ENCODED, TableTooLarge { rows });

        let inputs = sizes().map(|size| filled(rows * size, |_| f64::NAN));
        let (mut inputs, mut faults) = (inputs.collect::<Result<Vec<_>>>()?, Vec::new());
        for row in 0..rows {
            let own = given.iter().zip(&self.sizes);
            let own = own.map(|(x, &size)| filled(size, |at| x[row * size + at]));
            let mut tensors = own.collect::<Result<_>>()?;
            match self.run(&mut tensors)? {
                Some((tensor, why)) if bad == BadRows::Refuse => {
                    return Err(self.fault(row, tensor, why).into());
                }
                Some((tensor, why)) => faults.push(self.fault(row, tensor, why)),
                None => {
                    for (values, &tensor) in inputs.iter_mut().zip(&self.inputs) {
                        let size = self.sizes[tensor];
                        values[row * size..][..size].copy_from_slice(&tensors[tensor]);
                    }
                }
            }
        }
        Ok(Encoded { inputs, faults })
    }

    /// Adds each step's tensor to one sample's arguments, or stops at the one that is refused.
    fn run(&self, tensors: &mut Vec<Vec<f64>>) -> Result<Option<(usize, Refused)>> {
        let not_finite = |tensors: &[Vec<f64>], tensor: usize| {
            let at = tensors[tensor].iter().position(|x| !x.is_finite())?;
            Some((tensor, (Some(at), CellFault::NotFinite)))
        };
        if let Some(found) = (0..tensors.len()).find_map(|tensor| not_finite(tensors, tensor)) {
            return Ok(Some(found));
        }
        for step in &self.steps {
            let sources = Vec::from_iter(step.sources.iter().map(|&i| &tensors[i][..]));
            if let Some(why) = step.refusal(&sources) {
                return Ok(Some((step.sources[0], why)));
            }
            let made = step.run(&sources, self.sizes[tensors.len()])?;
            tensors.push(made);
        }
        let undefined = self.inputs.iter().find_map(|&tensor| not_finite(tensors, tensor));
        Ok(undefined.map(|(tensor, _)| (tensor, (None, CellFault::Undefined))))
    }

    /// Follows an element back to the argument that it comes from.
    fn fault(&self, row: usize, tensor: usize, (element, fault): Refused) -> Fault {
        let mut place = (tensor, element.unwrap_or(0));
        while let Some(step) = place.0.checked_sub(self.arguments.len()) {
            place = self.steps[step].origin(place.1, &self.sizes, &self.varies).unwrap_or((0, 0));
        }
        let column = ColumnId { index: place.0, name: Some(self.arguments[place.0].name.clone()) };
        Fault { row, column, fault, part: element.map_or(Part::Tensor, |_| Part::Element(place.1)) }
    }
}
