//! The cheapest lowering of a contraction: its count, and its plan.

use std::sync::Arc;

use tenfold_base::memory::{self, product, sum};
use tenfold_base::{Error, Result};

use super::allowance::{Allowance, ITEM, MOST_UNITS, VISIT};
use super::lowering::Lowering;
use super::tiling::Tiling;
use super::weights::collected;
use super::{Contraction, TensorLayout, Weights, Window};
use crate::linear::{Diagonal, LinearPlan, Source, Steps, Weight, fold_cost};

/// In the units in which steps are chosen, one is worth this many products with a plaintext.
const PRODUCTS_PER_UNIT: usize = 4;
/// Encoding a plaintext is worth this many products with it.
const PRODUCTS_PER_PLAINTEXT: usize = 3;

/// Where a contraction's input and output lie. Window `a` reads axis `a` of the one, and writes
/// axis `a` of the other. A plan fills every replica of the output, and leaves zero elsewhere.
#[derive(Clone, Copy)]
pub struct Placement<'a> {
    /// Where the input lies.
    pub input: &'a TensorLayout,
    /// Where the output is to lie.
    pub output: &'a TensorLayout,
    /// The degree of the ring.
    pub degree: usize,
    /// As in [`LinearPlan::plan`].
    pub chained: bool,
    /// A promise that the input is zero wherever it has no element, which a slice is not. Ragged
    /// tiles of a batch then need no plaintexts of their own. Without it, only elements are read.
    pub zero_padded: bool,
}

/// What a plan costs, whatever its weights.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Count {
    /// Its products with plaintexts.
    pub diagonals: usize,
    /// How many of those plaintexts differ.
    pub plaintexts: usize,
    /// The inputs whose baby steps share a decomposition.
    pub hoisted: usize,
    /// Its baby steps.
    pub babies: usize,
    /// Its giant steps and its folds.
    pub giants: usize,
    /// Each step that it needs a key for, in order.
    pub keys: Vec<usize>,
    /// The period of its plaintexts. If it is 1, each is one number.
    pub period: usize,
    /// About the memory that making it takes, without the weights.
    pub bytes: usize,
}

struct Choice {
    lowering: Lowering,
    steps: Steps,
    count: Count,
    cost: usize,
    /// What the lowering took, and is left for the rest of the plan.
    allowance: Allowance,
}

impl Choice {
    fn new(lowering: Lowering, placement: &Placement, allowance: Allowance) -> Result<Self> {
        let scratch = &mut Allowance::new(MOST_UNITS);
        let offsets = lowering.offsets(scratch)?;
        let steps = offsets.cheapest_steps(placement.chained);
        let [diagonals, plaintexts] = lowering.diagonals_and_plaintexts(scratch)?;
        let ([inputs, covered], outputs) =
            (offsets.ciphertexts(), placement.output.flat().ciphertexts);
        let (before, after) = (&lowering.folds[0], lowering.output_folds());
        let folds = sum([product([before.len(), inputs]), product([after.len(), outputs])]);
        let mut keys = [&steps.keys[..], before, &after].concat();
        keys.sort_unstable();
        keys.dedup();
        let empty = outputs.saturating_sub(covered);
        let diagonals = diagonals.saturating_add(empty);
        let bytes = allowance.spent.saturating_add(ITEM.saturating_mul(diagonals as u64));
        let count = Count {
            diagonals,
            plaintexts: plaintexts.saturating_add(empty.min(1)),
            hoisted: steps.hoisted,
            babies: steps.babies,
            giants: steps.giants.saturating_add(folds),
            period: lowering.plaintext_period(),
            bytes: usize::try_from(bytes).unwrap_or(usize::MAX),
            keys,
        };
        let rotations = sum([steps.cost(), fold_cost(folds, count.keys.len() - steps.keys.len())]);
        let encoding = product([count.plaintexts, PRODUCTS_PER_PLAINTEXT]);
        let cost = sum([product([rotations, PRODUCTS_PER_UNIT]), encoding, diagonals]);
        Ok(Self { lowering, steps, count, cost, allowance })
    }

    /// With or without folds on each side, whichever costs least. The inner error says that none
    /// could be lowered within `units`.
    fn cheapest(windows: &[Window], placement: &Placement, units: u64) -> Result<Result<Self>> {
        let mut best: Result<Self> = Err(Error::malformed("a contraction has no lowering"));
        for folding in [[false, false], [true, false], [false, true], [true, true]] {
            let mut allowance = Allowance::new(units);
            match Lowering::new(windows, placement, folding, &mut allowance) {
                Ok(None) => {}
                Ok(Some(lowering)) => {
                    let spent = allowance.spent;
                    let choice = Self::new(lowering, placement, Allowance::after(spent))?;
                    if !best.as_ref().is_ok_and(|best| best.cost <= choice.cost) {
                        best = Ok(choice);
                    }
                }
                Err(error) if allowance.is_overdrawn() => best = best.or(Err(error)),
                Err(error) => return Err(error),
            }
        }
        Ok(best)
    }
}

/// What [`Contraction::plan`] would give for these windows, if the weights are an array. It makes
/// no diagonal, so it is quick where the layouts are tiled.
///
/// The result is `None` if there are more than `limit` diagonals, or if layouts with carries would
/// take much longer to count than that many diagonals take to plan.
pub fn count(windows: &[Window], placement: &Placement, limit: usize) -> Result<Option<Count>> {
    let units = (limit as u64).saturating_mul(4 * ITEM).saturating_add(VISIT << 24);
    let choice = Choice::cheapest(windows, placement, units)?.ok();
    Ok(choice.map(|choice| choice.count).filter(|count| count.diagonals <= limit))
}

/// A contraction between two layouts, from which a plan makes its diagonals.
#[derive(Clone)]
pub(crate) struct Placed<W: Weight> {
    pub(super) contraction: Contraction<W>,
    pub(super) layouts: [TensorLayout; 2],
    pub(super) zero_padded: bool,
    /// As in [`Lowering`].
    pub(super) folds: [Vec<usize>; 2],
    /// For each offset that it has, in order, the part that is a baby step.
    pub(super) baby_steps: Vec<u32>,
    /// The bytes of weights and padding with which it is stored, at the least.
    pub(super) price: usize,
    tiling: Arc<Tiling>,
}

impl<W: Weight> Contraction<W> {
    /// The plan that computes it between these layouts. The plan shares the weights.
    pub fn plan(&self, placement: &Placement) -> Result<LinearPlan<W>> {
        let Choice { lowering, steps, allowance, .. } =
            Choice::cheapest(&self.windows, placement, MOST_UNITS)??;
        self.assemble(lowering, steps.baby_steps, placement, allowance)
    }

    /// Lists the diagonals. `baby_steps` has one step for each offset, in order.
    pub(super) fn assemble(
        &self,
        lowering: Lowering,
        baby_steps: Vec<u32>,
        placement: &Placement,
        mut allowance: Allowance,
    ) -> Result<LinearPlan<W>> {
        let mut offsets = lowering.shapes.concat();
        offsets.sort_unstable();
        offsets.dedup();
        let (cycle, period, folds) = (lowering.cycle, lowering.period(), lowering.output_folds());
        let rotates = |&step: &u32| (step as usize) < cycle.columns.max(cycle.modulus);
        if offsets.len() != baby_steps.len() || !baby_steps.iter().all(rotates) {
            return Err(Error::malformed("a matrix's steps do not match its diagonals"));
        }
        let [count, _] = lowering.diagonals_and_plaintexts(&mut allowance)?;
        allowance.spend(count, ITEM)?;
        let (pairs, own_folds) = (lowering.pairs(&mut allowance)?, lowering.folds.clone());
        let tiling = Tiling::new(lowering, &mut allowance)?;

        // Each shape's giant step, baby step and plaintext, in the order of a plan's diagonals.
        let shapes = Vec::from_iter(tiling.shapes.iter().map(|shape| {
            let mut steps = Vec::from_iter(shape.iter().enumerate().map(|(index, offset)| {
                let baby = baby_steps[offsets.partition_point(|other| other < offset)] as usize;
                (cycle.distance(baby, *offset as usize), baby, index)
            }));
            steps.sort_unstable();
            steps
        }));
        let (input, output) = (placement.input.flat(), placement.output.flat());
        let mut covered = vec![false; output.ciphertexts];
        pairs.iter().for_each(|pair| covered[pair[1] as usize] = true);
        // An output with no terms still needs an encryption of zero.
        let zero =
            |output| Diagonal { output, plaintext: tiling.plaintexts, ..Diagonal::default() };
        let mut diagonals = Vec::from_iter((0..covered.len()).filter(|&i| !covered[i]).map(zero));
        let (plaintexts, plaintext_period) =
            (tiling.plaintexts + diagonals.len().min(1), tiling.period);
        memory::reserve(&mut diagonals, count)?;
        for [input, output, tile] in pairs.into_iter().map(|pair| pair.map(|n| n as usize)) {
            let tile = &tiling.tiles[tile];
            diagonals.extend(shapes[tile.shape as usize].iter().map(|&(giant, baby, index)| {
                Diagonal { input, output, giant, baby, plaintext: tile.first + index }
            }));
        }
        diagonals.sort_unstable();
        let input_folds = own_folds[0].clone();
        let placed = Placed {
            contraction: self.clone(),
            layouts: [placement.input.clone(), placement.output.clone()],
            zero_padded: placement.zero_padded,
            folds: own_folds,
            baby_steps,
            price: allowance.price(),
            tiling: Arc::new(tiling),
        };
        Ok(LinearPlan {
            columns: cycle.columns,
            input,
            output,
            period,
            input_folds,
            folds,
            diagonals,
            plaintexts,
            plaintext_period,
            chained: placement.chained,
            source: Source::Contraction(Box::new(placed)),
        })
    }
}

impl<W: Weight> Placed<W> {
    pub fn slots(&self, diagonal: &Diagonal) -> Vec<W> {
        let (indices, weights) = (self.tiling.weight_indices(diagonal), &self.contraction.weights);
        indices.into_iter().map(|index| weights.get(index)).collect()
    }

    /// The weight of a diagonal, if the plaintexts' period is 1.
    pub fn scalar(&self, diagonal: &Diagonal) -> W {
        let tile = self.tiling.tile(diagonal.plaintext);
        tile.map_or(W::default(), |tile| self.contraction.weights.get(tile.weight))
    }

    /// Whether it has no array of weights, so that their being one says nothing of any values.
    pub fn is_unweighted(&self) -> bool {
        self.contraction.weights.count().is_none()
    }

    pub fn with_weights(&self, weights: Weights<W>) -> Result<Self> {
        let contraction = Contraction { windows: self.contraction.windows.clone(), weights };
        Ok(Self { contraction: contraction.checked()?, ..self.clone() })
    }

    pub fn without_weights(&self) -> Self {
        let mut bare = self.clone();
        bare.contraction.weights = Weights::ones().scaled(W::default());
        bare
    }

    pub fn bytes(&self) -> usize {
        sum([self.contraction.weights.bytes(), self.tiling.bytes()])
    }
}

impl Placed<f64> {
    pub fn simulate(&self, input: &[f64], output: &mut [f64]) -> Result<()> {
        let [from, to] = &self.layouts;
        let elements = collected(from.places()?.into_iter().map(|at| input[at as usize]))?;
        let (results, places) = (self.contraction.evaluate(&elements)?, to.places()?);
        for copy in to.replica_offsets() {
            places.iter().zip(&results).for_each(|(at, x)| output[(at + copy) as usize] += x);
        }
        Ok(())
    }
}
