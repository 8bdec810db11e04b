//! Running a plan on plain slots, with the same masks and rotations.

use tenfold_base::{Result, threads};
use tenfold_ring::advance;

use super::ProductPlan;
use super::rotations::RotateSum;
use super::selection::{Piece, Selection};

/// Adds `value` to each slot that `pattern` brings `slot` to, in a vector of a power-of-two period.
fn scatter(slots: &mut [f64], slot: usize, value: f64, pattern: RotateSum, columns: usize) {
    for term in 0..pattern.count {
        let target = crate::linear::distance(term * pattern.step, slot, columns);
        slots[target & (slots.len() - 1)] += value;
    }
}

impl Selection {
    /// One period of a piece. `input` covers its layout's positions.
    fn simulate(&self, piece: &Piece, input: &[f64]) -> Vec<f64> {
        let (from, mut slots) = (self.input.period, vec![0.0; piece.period]);
        for diagonal in &piece.diagonals {
            let input = &input[diagonal.input as usize * from..][..from];
            for slot in self.masks[diagonal.mask as usize].repeated(from.max(piece.period)) {
                let value =
                    input[advance(slot, diagonal.offset as usize, self.columns) & (from - 1)];
                scatter(&mut slots, slot, value, piece.copies, self.columns);
            }
        }
        slots
    }
}

impl ProductPlan {
    /// The result, in the clear. It and the operands cover their layouts' positions.
    pub fn simulate(&self, operands: [&[f64]; 2]) -> Result<Vec<f64>> {
        let (period, last) = (self.totals.period, [0, 1].map(|side| self.last_rounds(side)));
        let mut held = last.each_ref().map(|last| vec![Vec::new(); last.len()]);
        let mut totals = vec![0.0; self.totals.positions()];
        for (at, round) in self.rounds.iter().enumerate() {
            threads::checkpoint()?;
            for (side, batch) in round.batches.into_iter().enumerate() {
                if held[side][batch].is_empty() {
                    let (selection, input) = (&self.operands[side], operands[side]);
                    let pieces = selection.batches[batch].iter();
                    held[side][batch] = pieces.map(|own| selection.simulate(own, input)).collect();
                }
            }
            for pair in &round.pairs {
                let (total, giant) = self.sums[pair.sum as usize];
                let [a, b]: [&Vec<f64>; 2] =
                    [0, 1].map(|side| &held[side][round.batches[side]][pair.pieces[side] as usize]);
                for (slot, sum) in totals[total * period..][..period].iter_mut().enumerate() {
                    let source = advance(slot, giant, self.columns);
                    *sum += a[source & (a.len() - 1)] * b[source & (b.len() - 1)];
                }
            }
            for (side, batch) in round.batches.into_iter().enumerate() {
                if last[side][batch] == at {
                    held[side][batch].clear();
                }
            }
        }
        let kept = if self.placement.is_some() { period } else { self.output.period };
        let folded = Vec::from_iter(totals.chunks(period).flat_map(|total| {
            let term = move |slot, term| {
                total[advance(slot, term * self.fold.step, self.columns) & (period - 1)]
            };
            (0..kept).map(move |slot| (0..self.fold.count).map(|at| term(slot, at)).sum::<f64>())
        }));
        let Some(placement) = &self.placement else { return Ok(folded) };
        Ok(placement.batches[0]
            .iter()
            .flat_map(|piece| placement.simulate(piece, &folded))
            .collect())
    }
}
