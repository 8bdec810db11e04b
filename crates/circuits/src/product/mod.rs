//! Sums of products of two encrypted tensors: matrix products, convolutions and their like.
//!
//! A [`Product`] is a loop, and a [`ProductPlan`] is the circuit that does it on given layouts. The
//! circuit makes *pieces* of each operand, which are ciphertexts whose slots line up. It multiplies
//! pairs of them, and sums many products before it relinearises. Values change places by rotations
//! and masks, and one level of masks is allowed: before the product, in `spread.rs`, or after it,
//! in `aligned.rs`. The plan that counts as cheaper wins.

mod aligned;
mod format;
mod indices;
mod rotations;
mod run;
mod select;
mod selection;
mod simulate;
mod spread;
mod tally;
mod terms;
mod tiles;

use std::collections::{BTreeMap, BTreeSet};

pub use run::{Approximate, Arithmetic, Level, Levels};
pub use selection::Selection;
use tenfold_base::{Error, Result, ensure};
use tenfold_rlwe::Params;

use self::indices::Tensor;
use self::rotations::{RotateSum, hops};
use self::tally::{SWITCH, Tally, product_price};
use crate::tensor::TensorLayout;
use crate::{Cost, Layout, Switching};

/// The index along one axis of an operand: `offset`, plus each named loop index times its step.
/// Outside the axis the operand counts as zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subscript {
    /// The axis's.
    pub length: usize,
    pub steps: Vec<(usize, isize)>,
    pub offset: isize,
}

impl Subscript {
    /// One of the loop's indices, as it is. An axis of length 1 is broadcast instead.
    pub fn of(index: usize, length: usize) -> Self {
        Self { length, steps: Vec::from_iter((length != 1).then_some((index, 1))), offset: 0 }
    }
}

/// `result[r] = sum over s of left[..] * right[..]`, as in `einsum`. The loop's indices are numbered:
/// first one for each axis of the result, then the summed ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Product {
    /// The result's.
    pub shape: Vec<usize>,
    /// The length of each summed index.
    pub summed: Vec<usize>,
    /// For each operand, a subscript for each axis.
    pub operands: [Vec<Subscript>; 2],
}

/// Where a product's values lie, and what its plan is for. A layout may have another shape than its
/// tensor, with the same elements in row-major order.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub operands: [&'a TensorLayout; 2],
    pub result: &'a TensorLayout,
    /// Of the ring that one vector sees, and of the whole ring, which is larger for a batch.
    pub degree: usize,
    pub ring_degree: usize,
    /// Whether the operands hold zero wherever they hold no element.
    pub zero_padded: bool,
    /// Whether both operands take a level before the product and the result none after it, as a
    /// compiled program's schedule expects.
    pub scheduled: bool,
    /// Whether it is for BFV, whose products cost far more.
    pub exact: bool,
    /// Is asked before a plan takes so many bytes.
    pub reserve: &'a (dyn Fn(usize) -> Result<()> + Sync),
}

/// The product of a piece of each operand, which joins a sum.
#[derive(Clone, Copy)]
struct Pair {
    sum: u32,
    pieces: [u32; 2],
}

/// Products of the pieces of one batch of each operand, in order of their sums.
#[derive(Clone)]
struct Round {
    batches: [usize; 2],
    pairs: Vec<Pair>,
}

/// The circuit of a [`Product`]. It depends on shapes and layouts alone.
#[derive(Clone)]
pub struct ProductPlan {
    /// Slots in a row, which is half the ring degree.
    columns: usize,
    operands: [Selection; 2],
    rounds: Vec<Round>,
    /// For each sum, the total that it joins and the giant step by which it is rotated first.
    sums: Vec<(usize, usize)>,
    /// The products' period, and the number of totals.
    totals: Layout,
    /// What then adds up the terms that lie in different slots of a total.
    fold: RotateSum,
    /// Takes the totals' values to their places, unless they are the result already.
    placement: Option<Selection>,
    output: Layout,
    /// The most products that one value of the result sums, with those of padding.
    terms: usize,
}

/// How many ciphertexts of one kind a plan holds at a time: 256 at degree 8192, and fewer above.
fn at_once(ring_degree: usize) -> usize {
    ((1 << 21) / ring_degree).clamp(64, 256)
}

/// A product with its layouts, checked.
struct Problem<'a> {
    setting: Setting<'a>,
    /// Of every index of the loop.
    lengths: Vec<usize>,
    /// How many of those are the result's.
    kept: usize,
    operands: [Tensor; 2],
    result: Tensor,
    columns: usize,
    at_once: usize,
}

impl Product {
    /// NumPy's `einsum`, from each operand's shape and a label for each of its axes. Axes of length
    /// 1 broadcast, and a label that an operand has twice takes its diagonal.
    pub fn einsum(operands: [(&[usize], &[usize]); 2], result: &[usize]) -> Result<Self> {
        let axes = || operands.iter().flat_map(|(shape, labels)| shape.iter().zip(*labels));
        let mut labels = Vec::new();
        for label in result.iter().chain(axes().map(|axis| axis.1)) {
            labels.extend((!labels.contains(label)).then_some(*label));
        }
        let own = |label: usize| axes().filter(move |axis| *axis.1 == label).map(|axis| *axis.0);
        let length = |&label: &usize| {
            let length = own(label).find(|&length| length != 1).or(own(label).next())?;
            own(label).all(|own| own == length || own == 1).then_some(length)
        };
        let lengths = labels.iter().map(length).collect::<Option<Vec<_>>>().filter(|_| {
            labels.starts_with(result) && operands.iter().all(|own| own.0.len() == own.1.len())
        });
        let (left, right) = (operands[0].0.to_vec(), operands[1].0.to_vec());
        let mut shape = lengths.ok_or(Error::NoMatrixProduct { left, right })?;
        let index = |label: &usize| labels.iter().take_while(|&own| own != label).count();
        let operands = operands.map(|(shape, labels)| {
            shape
                .iter()
                .zip(labels)
                .map(|(&length, label)| Subscript::of(index(label), length))
                .collect()
        });
        Ok(Self { summed: shape.split_off(result.len()), shape, operands })
    }

    /// How many products each value of the result sums.
    pub fn terms(&self) -> usize {
        tenfold_base::memory::product(self.summed.iter().copied())
    }

    /// The cheapest plan that `suits`, or the cheapest of all if none does. Plans that differ in
    /// the levels that they take are offered in turn.
    pub fn plan(
        &self,
        setting: Setting,
        suits: impl Fn(&ProductPlan) -> bool,
    ) -> Result<ProductPlan> {
        let problem = self.problem(setting)?;
        if problem.lengths.contains(&0) {
            return Ok(ProductPlan::zero(&problem));
        }
        let mut spreads = spread::candidates(&problem)?;
        let least = spreads.first().map_or(0, |candidate| candidate.cost);
        let mut cheapest = aligned::plan(&problem, least)?;
        if let Some(plan) = cheapest.take_if(|plan| suits(plan)) {
            return Ok(plan);
        }
        let mut offered = BTreeSet::new();
        spreads.retain(|candidate| offered.insert(candidate.free()));
        for candidate in spreads {
            let plan = candidate.plan(&problem)?;
            if suits(&plan) {
                return Ok(plan);
            }
            cheapest.get_or_insert(plan);
        }
        Ok(cheapest.unwrap_or_else(|| ProductPlan::zero(&problem)))
    }

    fn problem<'a>(&self, setting: Setting<'a>) -> Result<Problem<'a>> {
        let slots = setting.degree / if setting.exact { 1 } else { 2 };
        let mut layouts = setting.operands.into_iter().chain([setting.result]);
        ensure!(
            layouts.all(|own| own.slots() == slots)
                && (2..=setting.ring_degree).contains(&setting.degree),
            Shape,
            "the layouts of a product are not for a ring of degree {}. Give that ring's.",
            setting.degree
        );
        let (kept, lengths) = (self.shape.len(), [&self.shape[..], &self.summed].concat());
        let operand = |side: usize| {
            let (layout, subscripts) = (setting.operands[side], &self.operands[side]);
            Tensor::new(layout, subscripts, &lengths, setting.zero_padded)
        };
        let operands = [operand(0)?, operand(1)?];
        let subscripts = Vec::from_iter((0..kept).map(|at| Subscript::of(at, lengths[at])));
        let result = Tensor::new(setting.result, &subscripts, &lengths, false)?;
        let read = |index: usize| lengths[index] < 2 || operands.iter().any(|x| x.reads(index));
        ensure!(
            lengths.contains(&0) || result.digits().is_some() && (0..kept).all(read),
            Shape,
            "the result of a product must be no slice, and each of its axes an operand's. \
             Slice or broadcast it afterwards."
        );
        let (columns, at_once) = (setting.degree / 2, at_once(setting.ring_degree));
        Ok(Problem { setting, lengths, kept, operands, result, columns, at_once })
    }
}

impl ProductPlan {
    /// The plan of a sum of no terms.
    fn zero(problem: &Problem) -> Self {
        let (columns, output) = (problem.columns, problem.result.flat);
        let none = |side: usize| Selection::new(problem.operands[side].flat, problem);
        Self {
            columns,
            operands: [0, 1].map(none),
            rounds: Vec::new(),
            sums: Vec::new(),
            totals: output,
            fold: RotateSum::NONE,
            placement: None,
            output,
            terms: 0,
        }
    }

    /// How the pieces of each operand are made.
    pub fn operands(&self) -> &[Selection; 2] {
        &self.operands
    }

    /// The masks that follow the product, if any do.
    pub fn placement(&self) -> Option<&Selection> {
        self.placement.as_ref()
    }

    pub fn output(&self) -> Layout {
        self.output
    }

    /// The levels that it takes of each operand.
    pub fn levels(&self) -> [usize; 2] {
        let after = 1 + usize::from(self.placement.is_some());
        self.operands.each_ref().map(|operand| after + usize::from(!operand.is_free()))
    }

    /// The most products that one value of the result sums. Those beyond the loop's own have a
    /// factor that is zero: two such factors, unless there is a placement.
    pub fn terms(&self) -> usize {
        self.terms
    }

    /// The most products that any slot sums before the placement.
    pub fn terms_in_slot(&self) -> usize {
        let mut counts = vec![0; self.totals.ciphertexts];
        self.pairs().for_each(|pair| counts[self.sums[pair.sum as usize].0] += 1);
        counts.into_iter().fold(0, usize::max).saturating_mul(self.fold.count)
    }

    /// The most slots that the placement adds up into one value.
    pub fn addends(&self) -> usize {
        self.terms.div_ceil(self.fold.count)
    }

    /// The most key switches whose noise any slot sums before the placement.
    pub fn switches_in_slot(&self) -> usize {
        let sums = self.giants().values().map(Vec::len).fold(0, usize::max);
        (2 * sums + 1).saturating_mul(self.fold.count)
    }

    fn pairs(&self) -> impl Iterator<Item = &Pair> {
        self.rounds.iter().flat_map(|round| &round.pairs)
    }

    /// For each total, the giant steps of its sums.
    fn giants(&self) -> BTreeMap<usize, Vec<usize>> {
        let mut giants = BTreeMap::<_, Vec<_>>::new();
        self.sums.iter().for_each(|&(total, giant)| giants.entry(total).or_default().push(giant));
        giants
    }

    /// The step of each rotation that the totals take.
    fn total_steps(&self) -> Vec<usize> {
        let steps = |giants| hops(giants, self.columns).into_iter().chain(self.fold.steps());
        self.giants().into_values().flat_map(steps).collect()
    }

    /// The steps that it needs keys for, after the products and before the placement.
    pub fn rotations(&self) -> BTreeSet<usize> {
        self.total_steps().into_iter().collect()
    }

    /// The steps of all its rotations.
    pub fn keys(&self) -> BTreeSet<usize> {
        self.selections().flat_map(Selection::rotations).chain(self.total_steps()).collect()
    }

    fn selections(&self) -> impl Iterator<Item = &Selection> {
        self.operands.iter().chain(&self.placement)
    }

    /// How many rotations it does in all.
    pub fn rotation_count(&self) -> usize {
        let each = self.selections().map(|own| own.tally()).map(|own| own.babies + own.switches);
        each.sum::<usize>() + self.total_steps().len()
    }

    /// How many products of two ciphertexts it does, and how many relinearisations.
    pub fn product_counts(&self) -> [usize; 2] {
        [self.pairs().count(), self.sums.len()]
    }

    /// An estimate of its time on CKKS, in key switches, for when its limbs are not known.
    pub fn switches(&self) -> f64 {
        let [products, sums] = self.product_counts();
        let selections = self.selections().map(|own| own.price(Tally { keys: 0, ..own.tally() }));
        let price = selections.sum::<usize>() + products * product_price(false);
        price as f64 / SWITCH as f64 + (sums + self.total_steps().len()) as f64
    }

    /// The work of running it on CKKS.
    pub fn cost(&self, levels: Levels, params: &Params) -> Cost {
        let (switching, limbs) = (Switching::of(params), levels.product.limbs);
        let [products, sums] = self.product_counts();
        let own = Cost::products(4 * limbs * products)
            + switching.whole(limbs) * (sums + self.total_steps().len());
        let selections = self.selections().zip(levels.selections);
        selections.fold(own, |cost, (own, level)| cost + own.tally().cost(level.limbs, switching))
    }

    /// For each batch of one operand, the last round that reads it.
    fn last_rounds(&self, side: usize) -> Vec<usize> {
        let mut last = vec![0; self.operands[side].batches.len()];
        self.rounds.iter().enumerate().for_each(|(at, round)| last[round.batches[side]] = at);
        last
    }

    /// The most that running it holds at a time, in ciphertexts, with the result.
    pub fn working_ciphertexts(&self) -> usize {
        let pieces = |side: usize| {
            let (selection, last) = (&self.operands[side], self.last_rounds(side));
            let (mut made, mut held, mut most) = (vec![false; last.len()], 0, 0);
            for (at, round) in self.rounds.iter().enumerate() {
                let batch = round.batches[side];
                let size = selection.new_ciphertexts(batch);
                held += size * usize::from(!std::mem::replace(&mut made[batch], true));
                most = held.max(most);
                held -= size * usize::from(last[batch] == at);
            }
            most
        };
        let scratch: usize = self.selections().map(Selection::scratch_ciphertexts).sum();
        pieces(0) + pieces(1) + scratch + 2 * self.sums.len() + self.output.ciphertexts
    }

    /// Its own memory.
    pub fn bytes(&self) -> usize {
        self.selections().map(Selection::bytes).sum::<usize>()
            + self.pairs().count() * size_of::<Pair>()
    }
}
