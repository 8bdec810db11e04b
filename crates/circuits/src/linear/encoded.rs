//! A large dense matrix that is held only as its plaintexts, with no weights beside them.
//!
//! Half of a real plaintext, packed, takes as many bits for each weight as its primes have. At a low
//! level that is no more than a double. So the plan can give up its weights, and be stored, run and
//! simulated from the plaintexts.

use std::collections::HashMap;
use std::sync::Arc;

use tenfold_base::container::{Reader, Writer};
use tenfold_base::{Error, Result, ensure, memory, threads};
use tenfold_ckks::{coefficient_count, decode};
use tenfold_ring::{Evaluations, Limb, Poly, Prime, Strip, StripShape, advance};
use tenfold_rlwe::Params;

use super::schedule::Schedule;
use super::{Budget, EncodedWeights, Form, LinearPlan};

/// The number of a strip's rows, and its diagonals.
type Members = (usize, Vec<usize>);

fn incomplete() -> Error {
    Error::malformed("a matrix lacks some of its plaintexts")
}

fn members(schedule: &Schedule) -> Vec<Members> {
    let strips = schedule.blocks.iter().flat_map(|block| {
        block.strips.clone().map(move |strip| {
            let numbers = block.strip(strip).iter().filter_map(|factor| factor[0]);
            (block.rows, numbers.map(|number| number as usize).collect())
        })
    });
    strips.collect()
}

/// For each of `count` diagonals, the number of its strip.
fn owners(members: &[Members], count: usize) -> Vec<usize> {
    let mut owners = vec![0; count];
    for (strip, (_, numbers)) in members.iter().enumerate() {
        numbers.iter().for_each(|&number| owners[number] = strip);
    }
    owners
}

fn plaintexts(strip: &Strip, basis: &[Prime]) -> Vec<Poly> {
    let limbs = basis.iter().enumerate().map(|(limb, q)| strip.plaintexts(limb, q).into_iter());
    let (mut limbs, StripShape { rows, terms, .. }) = (Vec::from_iter(limbs), strip.shape());
    let next = |_| Poly::new(limbs.iter_mut().filter_map(Iterator::next).collect());
    (0..rows * terms).map(next).collect()
}

impl LinearPlan<f64> {
    /// Whether each diagonal has a plaintext of its own, which is more than a number.
    pub fn is_encodable(&self) -> bool {
        self.plaintexts == self.diagonals.len() && self.plaintext_period > 1
    }

    /// Writes each diagonal's plaintext, from weights that [`Self::encode_all`] made.
    pub fn write_encoded(
        &self,
        weights: &EncodedWeights,
        writer: &mut Writer,
        limbs: usize,
        params: &Params,
    ) -> Result<()> {
        let (schedule, cells) = weights.schedule(self, self.sizes(Form::Real, limbs, params))?;
        let (basis, members) = (self.plaintext_basis(limbs, params), members(schedule));
        let mut unpacked = HashMap::new();
        for (number, strip) in owners(&members, self.diagonals.len()).into_iter().enumerate() {
            if !unpacked.contains_key(&number) {
                let own = plaintexts(cells[strip].get().ok_or_else(incomplete)?, basis);
                unpacked.extend(members[strip].1.iter().copied().zip(own));
            }
            unpacked.remove(&number).ok_or_else(incomplete)?.write(writer, basis)?;
        }
        Ok(())
    }

    /// Reads what [`Self::write_encoded`] wrote.
    pub fn read_encoded(
        &self,
        reader: &mut Reader,
        limbs: usize,
        params: &Params,
    ) -> Result<EncodedWeights> {
        ensure!(self.is_encodable(), malformed, "a matrix cannot be held as plaintexts");
        let weights = EncodedWeights::new(self, &Budget::new(0));
        let (schedule, cells) = weights.schedule(self, self.sizes(Form::Real, limbs, params))?;
        let (basis, members) = (self.plaintext_basis(limbs, params), members(schedule));
        let (width, mut waiting) = (self.plaintext_width(Form::Real, params), HashMap::new());
        for (number, strip) in owners(&members, self.diagonals.len()).into_iter().enumerate() {
            waiting.insert(number, Poly::<Evaluations>::read(reader, basis, width)?);
            let (rows, numbers) = &members[strip];
            if numbers.iter().all(|&own| own <= number) {
                let plains = Vec::from_iter(numbers.iter().filter_map(|own| waiting.remove(own)));
                let shape =
                    StripShape { rows: *rows, terms: plains.len() / rows, width, mirrored: true };
                cells[strip].get_or_init(|| {
                    Arc::new(Strip::new(shape, basis, |at, limb| &plains[at][limb]))
                });
            }
        }
        Ok(weights)
    }

    /// The [`Self::slots`] of each diagonal, as encoding at this scale rounded them.
    pub fn decode_all(
        &self,
        weights: &EncodedWeights,
        scale: f64,
        limbs: usize,
        params: &Params,
    ) -> Result<Vec<f64>> {
        let (schedule, cells) = weights.schedule(self, self.sizes(Form::Real, limbs, params))?;
        let (basis, period) = (self.plaintext_basis(limbs, params), self.plaintext_period);
        let (group_size, mut slots) = (self.group_size(params), Vec::new());
        memory::reserve(&mut slots, memory::product([self.diagonals.len(), period]))?;
        slots.resize(self.diagonals.len() * period, 0.0);
        let whole = |half: &Limb| {
            Limb::with(2 * half.len(), |out| {
                let both = half.iter().chain(half.iter().rev());
                out.iter_mut().zip(both).for_each(|(to, from)| *to = *from);
            })
        };
        for ((_, numbers), cell) in members(schedule).into_iter().zip(cells) {
            let plains = plaintexts(cell.get().ok_or_else(incomplete)?, basis);
            let decoded = threads::try_map_owned(plains, |plain| {
                let plain = Poly::<Evaluations>::new(plain.limbs().iter().map(whole).collect());
                let subring =
                    plain.interpolate(basis).subring(coefficient_count(period * group_size));
                Ok(decode(&subring, scale, basis))
            })?;
            for (number, own) in numbers.into_iter().zip(decoded) {
                let pairs = slots[number * period..][..period]
                    .iter_mut()
                    .zip(own.iter().step_by(group_size));
                pairs.for_each(|(to, from)| *to = from.re);
            }
        }
        Ok(slots)
    }

    /// As [`Self::simulate`], with the slots that [`Self::decode_all`] gave.
    pub fn simulate_slots(&self, slots: &[f64], input: &[f64], output: &mut [f64]) {
        let (from, to) = (self.input.period, self.output.period);
        let length = from.max(to).max(self.period());
        let rotated = |values: &[f64], step: usize| {
            let mut values = values.repeat(length / values.len());
            values.rotate_left(step % length);
            values
        };
        let add =
            |sum: &mut [f64], other: &[f64]| sum.iter_mut().zip(other).for_each(|(a, b)| *a += b);
        let folded = |values: &[f64], steps: &[usize]| {
            steps.iter().fold(rotated(values, 0), |mut sum, &step| {
                let other = rotated(&sum, step);
                add(&mut sum, &other);
                sum
            })
        };
        let inputs = Vec::from_iter(input.chunks(from).map(|own| folded(own, self.input_folds())));
        let mut sums = vec![vec![0.0; length]; self.output.ciphertexts];
        for (diagonal, weights) in self.diagonals.iter().zip(slots.chunks(self.plaintext_period)) {
            let step = advance(diagonal.baby, diagonal.giant, self.columns);
            let terms = rotated(&inputs[diagonal.input], step)
                .into_iter()
                .zip(rotated(weights, diagonal.giant));
            sums[diagonal.output].iter_mut().zip(terms).for_each(|(sum, (x, w))| *sum += x * w);
        }
        for (output, sum) in output.chunks_mut(to).zip(sums) {
            add(output, &folded(&sum, self.folds()));
        }
    }
}
