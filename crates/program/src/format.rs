//! A program in the container.

use std::sync::Arc;

use tenfold_base::container::{Reader, Writer};
use tenfold_base::proto::{self, step::Operation as Stored};
use tenfold_base::{Error, Result, ensure};
use tenfold_circuits::{FourierSeries, linear::LinearPlan, product::ProductPlan};
use tenfold_rlwe::Params;

use crate::{Bias, Bilinear, Grouping, Operation, Program, Step, Sum};

impl<Factor> Sum<Factor> {
    fn to_tiled(&self, weights: Vec<f64>, affine: bool) -> proto::TiledSum {
        let operands = self.terms.iter().map(|term| term.0 as u32).collect();
        let (Bias { values: bias, digits, rest }, drop) = (self.bias.clone(), self.drop as u32);
        let sum = proto::Sum { operands, bias, drop, scale: self.scale, weights };
        proto::TiledSum { sum: Some(sum), affine, digits, rest }
    }

    fn to_proto(&self, weights: Vec<f64>, affine: bool) -> Stored {
        match self.to_tiled(weights, affine) {
            proto::TiledSum { sum: Some(sum), digits, .. } if digits.is_empty() => {
                if affine {
                    Stored::Affine(sum)
                } else {
                    Stored::Combine(sum)
                }
            }
            tiled => Stored::Tiled(tiled),
        }
    }

    fn from_proto(message: proto::Sum, bias: Bias, factors: Vec<Factor>) -> Result<Self> {
        ensure!(factors.len() == message.operands.len(), malformed, "a term has no weight");
        let terms = message.operands.iter().map(|&operand| operand as usize).zip(factors).collect();
        let bias = Bias { values: message.bias, ..bias };
        Ok(Self { terms, bias, drop: message.drop as usize, scale: message.scale })
    }
}

impl Step {
    fn write(&self, writer: &mut Writer) -> Result<()> {
        let operation = match &self.operation {
            &Operation::Product { left, right } => {
                Stored::Product(proto::Product { left: left as u32, right: right as u32 })
            }
            Operation::Combine(sum) => {
                sum.to_proto(sum.terms.iter().map(|term| term.1).collect(), false)
            }
            Operation::Affine(sum) => sum.to_proto(Vec::new(), true),
            Operation::Fourier(sum) => {
                let parts = sum.terms.iter().flat_map(|term| term.1.parts());
                Stored::Fourier(sum.to_tiled(parts.collect(), false))
            }
            &Operation::Bilinear(Bilinear { factors: [left, right], .. }) => {
                Stored::Bilinear(proto::Bilinear { left: Some(left), right: Some(right) })
            }
            &Operation::Bootstrap { operand, size } => {
                Stored::Bootstrap(proto::Refresh { operand: operand as u32, size: size as u32 })
            }
        };
        writer.put(&proto::Step {
            label: self.label.clone(),
            bound: self.bound,
            limbs: self.limbs as u32,
            operation: Some(operation),
        })?;
        self.operation.bilinear().iter().try_for_each(|own| own.plan.write(writer))?;
        self.operation.plans().try_for_each(|plan| plan.write(writer))
    }

    fn read(reader: &mut Reader, grouping: Grouping) -> Result<Self> {
        let proto::Step { label, bound, limbs, operation } = reader.take()?;
        let unknown = || Error::malformed("a step has no known operation");
        let mut read_sum = |sum: proto::Sum, bias, affine: bool| {
            if !affine {
                let weights = sum.weights.clone();
                return Sum::from_proto(sum, bias, weights).map(Operation::Combine);
            }
            let plan = |_| LinearPlan::read(reader, 2 * grouping.slots).map(Arc::new);
            let plans = sum.operands.iter().map(plan).collect::<Result<_>>()?;
            Sum::from_proto(sum, bias, plans).map(Operation::Affine)
        };
        let operation = match operation.ok_or_else(unknown)? {
            Stored::Product(proto::Product { left, right }) => {
                Operation::Product { left: left as usize, right: right as usize }
            }
            Stored::Bootstrap(proto::Refresh { operand, size }) => {
                Operation::Bootstrap { operand: operand as usize, size: size as usize }
            }
            Stored::Bilinear(proto::Bilinear { left, right }) => {
                let factors = left.zip(right).ok_or_else(unknown)?.into();
                let degree = 2 * grouping.slots;
                let plan = Arc::new(ProductPlan::read(reader, degree, degree * grouping.size)?);
                Operation::Bilinear(Bilinear { factors, plan })
            }
            Stored::Fourier(proto::TiledSum { sum, digits, rest, .. }) => {
                let (sum, bias) = (sum.ok_or_else(unknown)?, Bias { values: vec![], digits, rest });
                let series = FourierSeries::new(&sum.weights)?;
                Operation::Fourier(Sum::from_proto(sum, bias, vec![series])?)
            }
            Stored::Combine(sum) => read_sum(sum, Bias::default(), false)?,
            Stored::Affine(sum) => read_sum(sum, Bias::default(), true)?,
            Stored::Tiled(proto::TiledSum { sum, affine, digits, rest }) => read_sum(
                sum.ok_or_else(unknown)?,
                Bias { values: Vec::new(), digits, rest },
                affine,
            )?,
        };
        Ok(Self { label, bound, limbs: limbs as usize, operation })
    }
}

impl Program {
    pub(crate) fn write(&self, writer: &mut Writer) -> Result<()> {
        writer.put(&self.header)?;
        self.steps.iter().try_for_each(|step| step.write(writer))
    }

    pub(crate) fn read(reader: &mut Reader) -> Result<Self> {
        let header: proto::Program = reader.take()?;
        let grouping =
            Grouping::new(header.group_size, &*Params::from_proto(header.parameters.as_ref())?)?;
        let steps =
            (0..header.steps).map(|_| Step::read(reader, grouping)).collect::<Result<_>>()?;
        Self::new(header, steps)
    }
}
