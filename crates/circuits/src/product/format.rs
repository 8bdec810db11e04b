//! A plan of a compiled program in the container. It is stored whole, so that the keys which a
//! model needs never depend on the planner that reads it.

use tenfold_base::container::{Reader, Writer};
use tenfold_base::proto::{self, product_plan as stored};
use tenfold_base::{Error, Result, ensure};

use super::rotations::RotateSum;
use super::selection::{Diagonal, Mask, Piece, Selection};
use super::{Pair, ProductPlan, Round, at_once};
use crate::Layout;

fn check(holds: bool) -> Result<()> {
    ensure!(holds, malformed, "the parts of a product's plan do not fit together");
    Ok(())
}

/// The numbers in groups of `N`.
fn rows<const N: usize>(numbers: &[u32]) -> Result<&[[u32; N]]> {
    let (rows, rest) = numbers.as_chunks();
    check(rest.is_empty()).map(|()| rows)
}

fn period(number: u32, slots: usize) -> Result<usize> {
    check(number.is_power_of_two() && number as usize <= slots).map(|()| number as usize)
}

impl Selection {
    fn to_proto(&self) -> stored::Selection {
        let mask =
            |own: &Mask| stored::Mask { period: own.period as u32, slots: own.slots.clone() };
        let piece = |own: &Piece| stored::Piece {
            period: own.period as u32,
            step: own.copies.step as u32,
            copies: own.copies.count as u32,
            diagonals: own.diagonals.iter().flat_map(|d| [d.input, d.offset, d.mask]).collect(),
        };
        let batch = |own: &Vec<Piece>| stored::Batch { pieces: own.iter().map(piece).collect() };
        stored::Selection {
            input: Some(self.input.to_proto()),
            span: self.span as u32,
            masks: self.masks.iter().map(mask).collect(),
            batches: self.batches.iter().map(batch).collect(),
        }
    }

    fn from_proto(
        message: Option<stored::Selection>,
        columns: usize,
        at_once: usize,
    ) -> Result<Self> {
        let message = message.ok_or_else(|| Error::malformed("a product lacks an operand"))?;
        let (input, span) =
            (Layout::from_proto(message.input, columns)?, period(message.span, columns)?);
        let mask = |own: stored::Mask| {
            check(own.slots.is_sorted_by(|a, b| a < b) && own.slots.last() < Some(&own.period))?;
            Ok(Mask { period: period(own.period, columns)?, slots: own.slots })
        };
        let masks = message.masks.into_iter().map(mask).collect::<Result<Vec<_>>>()?;
        let piece = |own: &stored::Piece| {
            let period = period(own.period, columns)?;
            let copies = RotateSum { step: own.step as usize, count: own.copies as usize };
            check((1..=period).contains(&copies.step.saturating_mul(copies.count)))?;
            let diagonal = |&[source, offset, mask]: &[u32; 3]| {
                let fits = |own: &Mask| own.period <= period.max(input.period);
                check((source as usize) < input.ciphertexts && (offset as usize) < input.period)?;
                check(masks.get(mask as usize).is_some_and(fits))?;
                Ok(Diagonal { input: source, offset, mask })
            };
            let diagonals = rows(&own.diagonals)?.iter().map(diagonal).collect::<Result<_>>()?;
            Ok(Piece { diagonals, period, copies })
        };
        let batch = |own: &stored::Batch| own.pieces.iter().map(piece).collect();
        let batches = message.batches.iter().map(batch).collect::<Result<_>>()?;
        Ok(Self { input, columns, at_once, span, free: false, masks, batches })
    }
}

impl ProductPlan {
    /// Whether it was planned for a program's schedule. Only such a plan can be stored.
    pub fn is_scheduled(&self) -> bool {
        self.placement.is_none() && self.levels() == [2, 2]
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        check(self.is_scheduled())?;
        let round = |own: &Round| stored::Round {
            left: own.batches[0] as u32,
            right: own.batches[1] as u32,
            products: own.pairs.iter().flat_map(|p| [p.sum, p.pieces[0], p.pieces[1]]).collect(),
        };
        writer.put(&proto::ProductPlan {
            left: Some(self.operands[0].to_proto()),
            right: Some(self.operands[1].to_proto()),
            rounds: self.rounds.iter().map(round).collect(),
            sums: self.sums.iter().flat_map(|sum| [sum.0 as u32, sum.1 as u32]).collect(),
            output: Some(self.output.to_proto()),
            period: self.totals.period as u32,
        })
    }

    /// Reads a plan for vectors that see a ring of `degree`, within one of `ring_degree`.
    pub fn read(reader: &mut Reader, degree: usize, ring_degree: usize) -> Result<Self> {
        let (message, columns): (proto::ProductPlan, _) = (reader.take()?, degree / 2);
        let selection = |own| Selection::from_proto(own, columns, at_once(ring_degree));
        let operands = [selection(message.left)?, selection(message.right)?];
        let output = Layout::from_proto(message.output, columns)?;
        let totals = Layout { period: period(message.period, columns)?, ..output };
        let sums =
            rows(&message.sums)?.iter().map(|&[total, giant]| (total as usize, giant as usize));
        let sums = Vec::from_iter(sums);
        check(totals.period >= output.period)?;
        check(sums.iter().all(|&(total, giant)| total < totals.ciphertexts && giant < columns))?;
        let round = |own: &stored::Round| {
            let batches = [own.left as usize, own.right as usize];
            let size = |side: usize| operands[side].batches.get(batches[side]).map(Vec::len);
            let pair = |&[sum, left, right]: &[u32; 3]| {
                check(Some(left as usize) < size(0) && Some(right as usize) < size(1))?;
                check((sum as usize) < sums.len()).map(|()| Pair { sum, pieces: [left, right] })
            };
            let pairs = rows(&own.products)?.iter().map(pair).collect::<Result<Vec<_>>>()?;
            check(size(0).and(size(1)).is_some() && pairs.is_sorted_by_key(|pair| pair.sum))?;
            Ok(Round { batches, pairs })
        };
        let rounds = message.rounds.iter().map(round).collect::<Result<_>>()?;
        let fold = RotateSum::folding(totals.period, output.period);
        let plan = Self {
            columns,
            operands,
            rounds,
            sums,
            totals,
            fold,
            placement: None,
            output,
            terms: 0,
        };
        Ok(Self { terms: plan.terms_in_slot(), ..plan })
    }
}
