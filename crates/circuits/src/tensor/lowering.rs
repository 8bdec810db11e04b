//! From windows and layouts to independent factors, and from those to sets of offsets.
//!
//! Stored plans are lowered again as they load, so all that decides an offset here is part of the
//! format: see docs/reference/formats.md.

use tenfold_base::memory::{self, product, sum};
use tenfold_base::{Result, ensure};

use super::allowance::{Allowance, ITEM, VISIT};
use super::contraction::{check_shapes, weights_read};
use super::factor::{Block, Factor, Side};
use super::leg::Leg;
use super::{Digit, Placement, TensorLayout, Window};
use crate::linear::{Cycle, OffsetSet, Offsets, distance, fold_steps};

pub(super) struct Lowering {
    pub sides: [Side; 2],
    pub cycle: Cycle,
    /// The folds that sum the input's taps, and those that copy the output.
    pub folds: [Vec<usize>; 2],
    pub factors: Vec<Factor>,
    /// For each choice of a pattern from every factor, the offsets of its diagonals. The last
    /// factor varies fastest, here and wherever choices are numbered.
    pub shapes: Vec<Vec<u32>>,
}

/// Replicas that fill the top of every ciphertext are the same as a shorter period.
fn side(layout: &TensorLayout) -> Side {
    let (positions, replicas) = (layout.flat().period, layout.replicas().to_vec());
    let fills = |&Digit { length, stride }: &Digit| {
        stride < positions && positions % stride == 0 && length % (positions / stride) == 0
    };
    if let Some(top) = replicas.iter().position(fills) {
        let (Digit { length, stride: period }, mut rest) = (replicas[top], replicas.clone());
        rest[top] = Digit { length: length / (positions / period), stride: positions };
        if layout.reach(&rest, positions) < period {
            return Side { positions, period, replicas: rest };
        }
    }
    Side { positions, period: positions, replicas }
}

/// Every way to join `start` with one item of each list.
pub(super) fn choices<'a, T: 'a, U>(
    lists: impl Iterator<Item = &'a [T]>,
    start: U,
    allowance: &mut Allowance,
    mut join: impl FnMut(&U, usize, &T, &mut Allowance) -> Result<U>,
) -> Result<Vec<U>> {
    let mut all = vec![start];
    for (level, list) in lists.enumerate() {
        let (mut next, count) = (Vec::new(), all.len().saturating_mul(list.len()));
        allowance.spend(count, size_of::<U>() as u64)?;
        memory::reserve(&mut next, count)?;
        for (sum, item) in all.iter().flat_map(|sum| list.iter().map(move |item| (sum, item))) {
            next.push(join(sum, level, item, allowance)?);
        }
        all = next;
    }
    Ok(all)
}

/// The Minkowski sum of two sets of offsets, in order. `seen` is all false, and is left so.
fn sumset(
    sets: [&[u32]; 2],
    cycle: Cycle,
    seen: &mut [bool],
    allowance: &mut Allowance,
) -> Result<Vec<u32>> {
    let [short, long] = if sets[0].len() < sets[1].len() { sets } else { [sets[1], sets[0]] };
    // All sums are multiples of one power of two. Dense matrices soon reach every such multiple.
    let bits = short.iter().chain(long).fold(cycle.modulus, |bits, &offset| bits | offset as usize);
    let (mut sums, most) = (Vec::new(), cycle.modulus >> bits.trailing_zeros());
    for &a in short {
        if sums.len() == most {
            break;
        }
        allowance.spend(long.len(), 1)?;
        for sum in long.iter().map(|&b| cycle.add(a as usize, b as usize)) {
            if !std::mem::replace(&mut seen[sum], true) {
                sums.push(sum as u32);
            }
        }
    }
    sums.iter().for_each(|&sum| seen[sum as usize] = false);
    allowance.spend(sums.len(), ITEM / 4)?;
    sums.sort_unstable();
    Ok(sums)
}

impl Lowering {
    /// `folding` says whether to fold the input, and the output, wherever that can be done. The
    /// result is `None` if it asks for a side that has no such place.
    pub fn new(
        windows: &[Window],
        placement: &Placement,
        folding: [bool; 2],
        allowance: &mut Allowance,
    ) -> Result<Option<Self>> {
        weights_read(windows)?;
        placement.check(windows)?;
        let sums = |window: &Window| window.weights_per_tap == 0 && window.taps.is_multiple_of(2);
        let repeats = |window: &Window| window.weights_per_output == 0 && window.stride == 0;
        if folding[0] && !windows.iter().any(sums)
            || folding[1] && !windows.iter().any(repeats) && placement.output.replicas().is_empty()
        {
            return Ok(None);
        }
        let (layouts, columns) = ([placement.input, placement.output], placement.degree / 2);
        let copies = layouts.iter().flat_map(|layout| layout.replicas()).map(|digit| digit.length);
        let indices = sum(windows.iter().flat_map(|w| [w.inputs, w.outputs]).chain(copies));
        allowance.spend(indices, 4 * VISIT)?;
        allowance.spend(placement.output.flat().ciphertexts, ITEM)?;
        let (windows, layouts) = placement.padded(windows);
        let layouts = layouts.each_ref();
        let sides = layouts.map(side);
        let cycle = Cycle { columns, modulus: sides[0].period.min(sides[1].period) };

        let mut legs = vec![Leg::constant(layouts[0].origin(), layouts[1].origin())];
        legs.extend(sides[1].replicas.iter().map(|&Digit { length, stride }| {
            let outputs = (0..length).map(|copy| (copy * stride) as u32).collect();
            Leg { window: Window::broadcast(length), inputs: vec![0], outputs }
        }));
        legs.extend(windows.iter().enumerate().map(|(axis, &window)| {
            let [inputs, outputs] = layouts.map(|layout| layout.offsets(axis));
            Leg { window, inputs, outputs }
        }));
        if legs.iter().any(|leg| leg.terms() == 0 || leg.inputs.is_empty()) {
            legs = vec![Leg { window: Window::slice(1, 1, 0, 1), ..Leg::constant(0, 0) }];
        }

        let mut folds = [Vec::new(), Vec::new()];
        for which in (0..2).filter(|&which| folding[which]) {
            let Side { positions, ref replicas, .. } = sides[which];
            let carries = |modulus| layouts[which].reach(replicas, modulus) >= modulus;
            let step = |from: u32, to: u32| {
                let together = ((from ^ to) as usize) < positions;
                together
                    .then(|| distance(from as usize % positions, to as usize % positions, columns))
            };
            if carries(positions) || columns < positions && carries(columns) {
                return Ok(None);
            }
            for leg in &mut legs {
                allowance.spend(if leg.is_separable() { 0 } else { leg.terms() }, VISIT)?;
                let halve =
                    || if which == 0 { leg.halve_taps(step) } else { leg.halve_outputs(step) };
                folds[which].extend(std::iter::from_fn(halve));
            }
            if folds[which].is_empty() {
                return Ok(None);
            }
        }

        let factors = factors(legs, &sides, cycle, allowance)?;
        let offsets = Vec::from_iter(factors.iter().map(Factor::offsets));
        let mut seen = vec![false; cycle.modulus];
        let lists = offsets.iter().map(Vec::as_slice);
        let shapes = choices(lists, vec![0], allowance, |sums, _, own, allowance| {
            sumset([sums, own], cycle, &mut seen, allowance)
        })?;
        Ok(Some(Self { sides, cycle, folds, factors, shapes }))
    }

    /// The period of the sums, before they are folded.
    pub fn period(&self) -> usize {
        self.sides[0].period.max(self.sides[1].period)
    }

    /// The period of the plaintexts, which is shorter if no weight depends on the slots' top bits.
    /// Since nothing carries, a factor that runs through such a bit is the only one that sets it.
    pub fn plaintext_period(&self) -> usize {
        let free = self.factors.iter().fold(0, |bits, factor| bits | factor.free_bits());
        (!free & (self.period() - 1)).checked_ilog2().map_or(1, |highest| 2 << highest)
    }

    /// All the folds that follow the giant steps.
    pub fn output_folds(&self) -> Vec<usize> {
        fold_steps(self.period(), self.sides[1].period)
            .chain(self.folds[1].iter().copied())
            .collect()
    }

    /// The offsets that each input and each output meets. Every choice of blocks is a pair of
    /// ciphertexts, so these sets too are sums over the factors.
    pub fn offsets(&self, allowance: &mut Allowance) -> Result<Offsets> {
        let own = Vec::from_iter(self.factors.iter().map(Factor::offsets));
        let mut seen = vec![false; self.cycle.modulus];
        let mut sets = |side: fn(&Block) -> u32| {
            let lists = self.factors.iter().zip(&own).map(|(f, own)| f.offsets_by(own, side));
            let lists = Vec::from_iter(lists);
            let (lists, start) = (lists.iter().map(Vec::as_slice), OffsetSet::new([0], 1));
            choices(lists, start, allowance, |a, _, b, allowance| {
                let offsets = sumset([&a.offsets, &b.offsets], self.cycle, &mut seen, allowance)?;
                Ok(OffsetSet { offsets, ciphertexts: a.ciphertexts.saturating_mul(b.ciphertexts) })
            })
        };
        Ok(Offsets::new(self.cycle, sets(|block| block.input)?, sets(|block| block.output)?))
    }

    /// The number of diagonals that have terms, and that of their distinct plaintexts.
    pub fn diagonals_and_plaintexts(&self, allowance: &mut Allowance) -> Result<[usize; 2]> {
        let uses = Vec::from_iter(self.factors.iter().map(|factor| {
            let mut uses = vec![[0usize; 2]; factor.patterns.len()];
            factor
                .blocks
                .iter()
                .for_each(|block| uses[factor.classes[block.class].pattern][0] += 1);
            factor.classes.iter().for_each(|class| uses[class.pattern][1] += 1);
            uses
        }));
        let uses = choices(uses.iter().map(Vec::as_slice), [1; 2], allowance, |a, _, b, _| {
            Ok([0, 1].map(|i| product([a[i], b[i]])))
        })?;
        let shapes = || uses.iter().zip(&self.shapes);
        Ok([0, 1].map(|i| sum(shapes().map(|(uses, shape)| product([uses[i], shape.len()])))))
    }
}

/// One factor for all the taps that do not depend on the output, one for all the outputs that read
/// the same inputs, and one for each other leg. If their slots could add up to a carry, they are
/// not independent, and one factor has all the terms.
fn factors(
    legs: Vec<Leg>,
    sides: &[Side; 2],
    cycle: Cycle,
    allowance: &mut Allowance,
) -> Result<Vec<Factor>> {
    let mut groups = vec![Vec::new(), Vec::new()];
    for leg in &legs {
        if leg.is_separable() {
            groups.iter_mut().zip(leg.separated()).for_each(|(group, part)| group.push(part));
        } else {
            groups.push(vec![leg.clone()]);
        }
    }
    let spare = || Vec::from_iter(sides[0].replicas.iter().map(|digit| digit.length - 1));
    let mut left = spare();
    let factors = groups.iter().map(|legs| Factor::new(legs, sides, cycle, &mut left, allowance));
    let factors = factors.collect::<Result<Vec<_>>>()?;
    let limits = [sides[0].positions, cycle.columns, sides[1].positions, cycle.columns];
    if (0..4).all(|i| sum(factors.iter().map(|factor| factor.reach[i])) < limits[i]) {
        return Ok(factors);
    }
    Ok(vec![Factor::new(&legs, sides, cycle, &mut spare(), allowance)?])
}

impl Placement<'_> {
    fn check(&self, windows: &[Window]) -> Result<()> {
        check_shapes(windows, self.input, self.output)?;
        let (degree, most) = (self.degree, self.degree >> usize::from(self.chained));
        ensure!(
            degree.is_power_of_two()
                && (2..=1 << 20).contains(&degree)
                && self.input.slots().max(self.output.slots()) <= most,
            Shape,
            "the layouts do not fit a ring of degree {degree}. Make them for its slots."
        );
        Ok(())
    }
}
