//! Steps after decryption. Each maps a tensor to a tensor, and never mixes samples.

mod branches;
mod curves;
mod forest;
mod vectors;

use std::sync::Arc;

use serde_json::Value;
use tenfold_base::Result;

use self::branches::Branch;
pub(super) use self::branches::place as place_beside;
use self::curves::Curve;
use self::vectors::VectorStep;
use super::json::{self, FromJson, Record, invalid, require, unknown};
use super::{MAX_VALUES, filled};
use crate::model::tensor::size;
use crate::{Label, Tensor};

const MAX_STEPS: usize = 64;
/// The values that all the steps make of a sample, in all their branches.
const MAX_WORK: usize = 1 << 27;
/// With the axis of the samples, the most that every NumPy allows.
const MAX_RANK: usize = 31;

/// An `axis` counts that of the samples as 0, and a negative one counts from the end.
enum Step {
    LogSoftmax {
        axis: i64,
    },
    Softmax {
        axis: i64,
    },
    Sigmoid,
    Exp,
    Clip {
        low: f64,
        high: f64,
    },
    /// Divides by the norm. Zeros stay zeros.
    Normalise {
        norm: Norm,
        axis: i64,
    },
    /// Probabilities from a score for each class: their sigmoids, or with `clip` the scores cut to
    /// between 0 and 1, over their sum.
    OneVersusRest {
        clip: bool,
    },
    /// Puts `1 - p` before `p`, along the last axis: two classes from one probability.
    Complement,
    /// `shape` is one sample's.
    Reshape {
        shape: Vec<usize>,
    },
    /// The first index within `tie` of the largest, so that noise does not break exact ties.
    Argmax {
        axis: i64,
        keepdims: bool,
        tie: f64,
    },
    /// The index 1 above `threshold`, else 0.
    Greater {
        threshold: f64,
    },
    /// Names the indices from `Argmax` or `Greater`.
    Lookup {
        labels: Arc<[Label]>,
    },
    Curve(Curve),
    Vector(VectorStep),
    Branches(Vec<Branch>),
}

type Norm = fn(&[f64]) -> f64;

fn l1(line: &[f64]) -> f64 {
    line.iter().map(|x| x.abs()).sum()
}

fn norm(name: &str) -> Result<Norm> {
    Ok(match name {
        "l1" => l1,
        "l2" => |line| line.iter().map(|x| x * x).sum::<f64>().sqrt(),
        "max" => |line| largest(line.iter().map(|x| x.abs())),
        _ => return Err(invalid("a norm is unknown")),
    })
}

impl FromJson for Step {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        Record::read(value, field, |kind, record| {
            Ok(match kind {
                "LogSoftmax" => Self::LogSoftmax { axis: record.get("axis")? },
                "Softmax" => Self::Softmax { axis: record.get("axis")? },
                "Sigmoid" => Self::Sigmoid,
                "Exp" => Self::Exp,
                "Clip" => Self::Clip { low: record.get("low")?, high: record.get("high")? },
                "Normalise" => Self::Normalise {
                    norm: norm(&record.get::<String>("norm")?)?,
                    axis: record.get("axis")?,
                },
                "OneVersusRest" => Self::OneVersusRest { clip: record.get("clip")? },
                "Complement" => Self::Complement,
                "Reshape" => Self::Reshape { shape: record.get("shape")? },
                "Argmax" => Self::Argmax {
                    axis: record.get("axis")?,
                    keepdims: record.get("keepdims")?,
                    tie: record.get("tie")?,
                },
                "Greater" => Self::Greater { threshold: record.get("threshold")? },
                "Lookup" => Self::Lookup { labels: record.get::<Vec<_>>("labels")?.into() },
                "Branches" => Self::Branches(record.get("branches")?),
                _ => match Curve::read(kind, record)? {
                    Some(curve) => Self::Curve(curve),
                    None => {
                        Self::Vector(VectorStep::read(kind, record)?.ok_or_else(|| unknown(field))?)
                    }
                },
            })
        })
    }
}

/// What a tensor's values stand for.
#[derive(Clone, Debug, PartialEq)]
pub enum Meaning {
    /// Themselves.
    Reals,
    /// They are whole numbers, below this one.
    Indices(usize),
    /// They are indices into these labels.
    Labels(Arc<[Label]>),
}

/// What an [`Ending`] gives.
pub struct Finished {
    /// The values.
    pub tensor: Tensor,
    /// What they stand for.
    pub meaning: Meaning,
}

/// The place of `axis` in one sample's shape.
fn place(axis: i64, shape: &[usize]) -> Result<usize> {
    let steps = usize::try_from(axis.unsigned_abs()).unwrap_or(0);
    require((1..=shape.len()).contains(&steps), "an axis does not exist")?;
    Ok(if axis > 0 { steps - 1 } else { shape.len() - steps })
}

/// Unlike `f64::max`, it keeps a NaN.
fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(f64::NEG_INFINITY, |top, x| if x > top || x.is_nan() { x } else { top })
}

fn first_largest(line: &[f64], tie: f64) -> usize {
    let least = largest(line.iter().copied()) - tie;
    line.iter().position(|&x| x >= least).unwrap_or(0)
}

fn clip(x: f64, low: f64, high: f64) -> f64 {
    if x.is_nan() { x } else { x.max(low).min(high) }
}

/// No intermediate value overflows.
fn sigmoid(x: f64) -> f64 {
    (x.min(0.0) - (-x.abs()).exp().ln_1p()).exp()
}

fn log_softmax(line: &mut [f64]) {
    let top = largest(line.iter().copied());
    let total = line.iter().map(|x| (x - top).exp()).sum::<f64>().ln();
    line.iter_mut().for_each(|x| *x = *x - top - total);
}

fn normalise(line: &mut [f64], norm: Norm) {
    let norm = norm(line);
    if norm != 0.0 {
        line.iter_mut().for_each(|x| *x /= norm);
    }
}

fn one_versus_rest(line: &mut [f64], clipped: bool) {
    let best = first_largest(line, 0.0);
    line.iter_mut().for_each(|x| *x = if clipped { clip(*x, 0.0, 1.0) } else { sigmoid(*x) });
    if line.iter().all(|&x| x == 0.0) {
        line.fill(1.0);
    }
    normalise(line, l1);
    // Both ways can make unequal scores level, so the best gains one last bit.
    let top = largest(line.iter().copied());
    if line.iter().filter(|&&x| x == top).count() > 1 {
        line[best] = top.next_up();
    }
}

/// Lets `change` alter each line of values along an axis of the samples' `shape`, in row-major
/// order of the other axes.
fn along(
    values: &mut [f64],
    shape: &[usize],
    axis: i64,
    mut change: impl FnMut(&mut [f64]),
) -> Result<()> {
    let place = place(axis, shape)?;
    let stride: usize = shape[place + 1..].iter().product();
    let mut line = vec![0.0; shape[place]];
    for block in values.chunks_exact_mut(line.len() * stride) {
        for start in 0..stride {
            line.iter_mut().zip(block[start..].iter().step_by(stride)).for_each(|(a, b)| *a = *b);
            change(&mut line);
            block[start..].iter_mut().step_by(stride).zip(&line).for_each(|(a, b)| *a = *b);
        }
    }
    Ok(())
}

impl Step {
    /// Changes one sample's shape and its meaning to those after the step, if it can take them.
    fn check(&self, shape: &mut Vec<usize>, meaning: &mut Meaning, work: &mut usize) -> Result<()> {
        let computes = !matches!(self, Self::Lookup { .. } | Self::Reshape { .. });
        require(!computes || *meaning == Meaning::Reals, "a step computes on indices or labels")?;
        match self {
            Self::Sigmoid | Self::Exp | Self::Clip { .. } | Self::Curve(_) => {}
            Self::Vector(step) => {
                let (length, own) = step.check(width(shape)?)?;
                (shape[0], *work) = (length, *work + own);
            }
            Self::Branches(all) => shape[0] = branches::check(all, width(shape)?, work)?,
            Self::LogSoftmax { axis } | Self::Softmax { axis } | Self::Normalise { axis, .. } => {
                place(*axis, shape)?;
            }
            Self::OneVersusRest { .. } => {
                require(shape.len() == 1, "a step needs a score for each class")?;
            }
            Self::Complement => {
                *shape.last_mut().ok_or_else(|| invalid("a step combines samples"))? *= 2;
            }
            Self::Reshape { shape: new } => {
                require(new.len() <= MAX_RANK, "a shape has too many axes")?;
                require(size(new) == size(shape), "a shape does not fit")?;
                shape.clone_from(new);
            }
            Self::Argmax { axis, keepdims, .. } => {
                let place = place(*axis, shape)?;
                *meaning = Meaning::Indices(std::mem::replace(&mut shape[place], 1));
                if !keepdims {
                    shape.remove(place);
                }
            }
            Self::Greater { .. } => *meaning = Meaning::Indices(2),
            Self::Lookup { labels } => {
                let named = matches!(*meaning, Meaning::Indices(count) if count <= labels.len());
                require(named, "an index has no label")?;
                *meaning = Meaning::Labels(Arc::clone(labels));
            }
        }
        check_size(shape, work)
    }

    /// `shape` is one sample's, of which [`Self::check`] has made `next`.
    fn run(&self, values: &mut Vec<f64>, shape: &[usize], next: &[usize]) -> Result<()> {
        let mut each =
            |change: &dyn Fn(f64) -> f64| values.iter_mut().for_each(|x| *x = change(*x));
        match *self {
            Self::Reshape { .. } | Self::Lookup { .. } => {}
            Self::Sigmoid => each(&sigmoid),
            Self::Exp => each(&f64::exp),
            Self::Curve(ref curve) => each(&|x| curve.at(x)),
            Self::Vector(ref step) => *values = step.run(values, shape[0])?,
            Self::Branches(ref all) => *values = branches::run(all, values, shape[0], next[0])?,
            Self::Clip { low, high } => each(&|x| clip(x, low, high)),
            Self::Greater { threshold } => each(&|x| (x > threshold).into()),
            Self::LogSoftmax { axis } => along(values, shape, axis, log_softmax)?,
            Self::Softmax { axis } => along(values, shape, axis, |line| {
                log_softmax(line);
                line.iter_mut().for_each(|x| *x = x.exp());
            })?,
            Self::Normalise { norm, axis } => {
                along(values, shape, axis, |line| normalise(line, norm))?;
            }
            Self::OneVersusRest { clip } => {
                along(values, shape, -1, |line| one_versus_rest(line, clip))?;
            }
            Self::Complement => {
                let width = shape[shape.len() - 1];
                *values = filled(2 * values.len(), |at| {
                    let p = values[at / (2 * width) * width + at % width];
                    if at % (2 * width) < width { 1.0 - p } else { p }
                })?;
            }
            Self::Argmax { axis, tie, .. } => {
                let mut found = filled(values.len() / shape[place(axis, shape)?], |_| 0.0)?;
                let mut next = 0;
                along(values, shape, axis, |line| {
                    found[next] = first_largest(line, tie) as f64;
                    next += 1;
                })?;
                *values = found;
            }
        }
        Ok(())
    }
}

fn width(shape: &[usize]) -> Result<usize> {
    require(shape.len() == 1, "a step needs a vector of scores").map(|()| shape[0])
}

/// Adds the shape's size to `work`.
fn check_size(shape: &[usize], work: &mut usize) -> Result<()> {
    let size = size(shape).filter(|size| (1..=MAX_VALUES).contains(size));
    *work += size.ok_or_else(|| invalid("a result is empty, or has over 2^22 values"))?;
    require(*work <= MAX_WORK, "the steps after decryption make over 2^27 values")
}

/// The steps from a decrypted output to one result.
#[derive(Default)]
pub struct Ending(Vec<Step>);

impl FromJson for Ending {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        let steps = Vec::from_json(value, field)?;
        require(steps.len() <= MAX_STEPS, "a result has over 64 steps").map(|()| Self(steps))
    }
}

impl Ending {
    /// Reads a JSON list of steps.
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_json(json::parse(text)?, "steps")
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The shape and the meaning of one sample's result. This finds every fault of the steps.
    /// It adds to `work` the values that they make of one sample.
    pub(super) fn check(&self, shape: &[usize], work: &mut usize) -> Result<(Vec<usize>, Meaning)> {
        let (mut shape, mut meaning) = (shape.to_vec(), Meaning::Reals);
        check_size(&shape, work)?;
        self.0.iter().try_for_each(|step| step.check(&mut shape, &mut meaning, work))?;
        Ok((shape, meaning))
    }

    /// The result for a batch. `tensor` is left as it is.
    pub fn run(&self, tensor: &Tensor) -> Result<Finished> {
        let (mut shape, mut meaning) = (tensor.shape[1..].to_vec(), Meaning::Reals);
        check_size(&shape, &mut 0)?;
        let mut values = filled(tensor.values.len(), |at| tensor.values[at])?;
        for step in &self.0 {
            let before = shape.clone();
            step.check(&mut shape, &mut meaning, &mut 0)?;
            step.run(&mut values, &before, &shape)?;
        }
        shape.insert(0, tensor.shape[0]);
        Ok(Finished { tensor: Tensor { shape, values }, meaning })
    }
}
