//! Which inputs of a plan are rotated and held together, as one *panel*.
//!
//! A tiled matrix product has a grid of inputs. Those in one row add to the same outputs, and those
//! in one column meet the same plaintexts. A panel is a rectangle of that grid: a taller one encodes
//! each plaintext fewer times, and a wider one comes back to each output fewer times.

use std::iter::successors;

use tenfold_base::memory::{product, sum};

use super::{LinearPlan, Weight};

/// The baby steps of a panel, and the sums that wait for a later one, may take this much.
const HELD_BYTES: usize = 1 << 30;
/// In the largest rings that is only a few ciphertexts, so this many sums may always wait.
const HELD_SUMS: usize = 128;
/// Plaintexts that a later panel needs again are kept up to this.
pub(super) const KEPT_BYTES: usize = 128 << 20;
/// Costs, where moving as many bytes to or from memory is 1.
const ENCODING_COST: usize = 6;
const GIANT_COST: usize = 5;

/// The sizes that the order of work depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Sizes {
    /// The bytes of a rotated input or a sum, and of an encoded diagonal.
    pub ciphertext: usize,
    pub plaintext: usize,
    /// How many of the plan's inputs each ciphertext holds: two, if they are paired.
    pub sharing: usize,
}

pub(super) struct Panels {
    /// The inputs of each.
    pub inputs: Vec<Vec<usize>>,
    /// The giant steps of each output, in order.
    pub giants: Vec<Vec<usize>>,
    /// Whether every panel ends with the giant steps of its outputs. That repeats them, but leaves
    /// one sum waiting for each output, and not one for each giant step.
    pub eager: bool,
    /// The most baby steps and waiting sums at any time.
    pub held: usize,
}

/// Which outputs each input adds to, and how many new ciphertexts its baby steps are.
struct Grid {
    links: Vec<Vec<usize>>,
    babies: Vec<usize>,
    giants: Vec<Vec<usize>>,
    /// Each input that is read, after its row and its column.
    cells: Vec<[usize; 3]>,
}

/// What a division into panels takes, in ciphertexts.
struct Tally {
    babies: usize,
    waiting: usize,
    revisits: usize,
}

impl Grid {
    fn new<W: Weight>(plan: &LinearPlan<W>, sharing: usize) -> Self {
        let inputs = plan.input.ciphertexts.div_ceil(sharing);
        let made = usize::from(plan.has_baby_steps() || !plan.input_folds().is_empty());
        let (mut links, mut babies) = (vec![Vec::new(); inputs], vec![made; inputs]);
        let mut giants = vec![Vec::new(); plan.output.ciphertexts];
        // The two inputs of a pair share their baby steps, and mostly have the same ones.
        for (own, counts) in babies.iter_mut().zip(plan.baby_step_counts().chunks(sharing)) {
            *own += counts.iter().copied().fold(0, usize::max);
        }
        for diagonal in &plan.diagonals {
            let (input, own) = (diagonal.input / sharing, &mut giants[diagonal.output]);
            if links[input].last() != Some(&diagonal.output) {
                links[input].push(diagonal.output);
            }
            if let Err(at) = own.binary_search(&diagonal.giant) {
                own.insert(at, diagonal.giant);
            }
        }
        // A row is the inputs that begin at the same output.
        let (mut rows, mut count, mut cells) = (vec![None; giants.len()], 0, Vec::new());
        for (input, first) in
            links.iter().enumerate().filter_map(|(i, own)| Some((i, *own.first()?)))
        {
            let (row, column) = rows[first].get_or_insert((count, 0));
            cells.push([*row, *column, input]);
            (count, *column) = (count.max(*row + 1), *column + 1);
        }
        Self { links, babies, giants, cells }
    }

    fn length(&self, axis: usize) -> usize {
        self.cells.iter().map(|cell| cell[axis] + 1).fold(1, usize::max)
    }

    fn panels(&self, height: usize, width: usize) -> Vec<Vec<usize>> {
        let panel = |cell: &[usize; 3]| (cell[0] / height, cell[1] / width);
        let mut cells = self.cells.clone();
        cells.sort_by_key(panel);
        let panels = cells.chunk_by(|a, b| panel(a) == panel(b));
        panels.map(|cells| cells.iter().map(|cell| cell[2]).collect()).collect()
    }

    fn tally(&self, panels: &[Vec<usize>]) -> Tally {
        let (mut last, mut revisits) = (vec![None; self.giants.len()], 0);
        // The sums that start to wait after each panel, and those that stop before it.
        let (mut starts, mut stops) = (vec![0; panels.len()], vec![0; panels.len()]);
        for (panel, inputs) in panels.iter().enumerate() {
            for &output in inputs.iter().flat_map(|&input| &self.links[input]) {
                if let Some(earlier) = last[output].replace(panel).filter(|&at| at != panel) {
                    let sums = self.giants[output].len();
                    revisits += sums;
                    starts[earlier] += sums;
                    stops[panel] += sums;
                }
            }
        }
        let step = |(now, most): (usize, usize), (starts, stops): (&usize, &usize)| {
            let now = now + starts - stops;
            (now, most.max(now))
        };
        let babies =
            panels.iter().map(|inputs| sum(inputs.iter().map(|&input| self.babies[input])));
        Tally {
            babies: babies.fold(0, usize::max),
            waiting: starts.iter().zip(&stops).fold((0, 0), step).1,
            revisits,
        }
    }
}

/// Sizes that cut `length` into nearly equal parts, from the whole down to 1.
fn cuts(length: usize) -> impl Iterator<Item = usize> + Clone {
    let smaller =
        move |&size: &usize| (size > 1).then(|| length.div_ceil(length.div_ceil(size * 2 / 3)));
    successors(Some(length), smaller)
}

impl Panels {
    /// The cheapest division that fits in memory, or else the smallest.
    pub fn choose<W: Weight>(plan: &LinearPlan<W>, sizes: Sizes) -> Self {
        let grid = Grid::new(plan, sizes.sharing);
        let (rows, columns) = (grid.length(0), grid.length(1));
        let most = grid.babies.iter().copied().fold(0, usize::max);
        if most == 0 {
            let inputs = grid.panels(rows, columns);
            return Self { inputs, giants: grid.giants, eager: false, held: 0 };
        }
        let limit = (HELD_BYTES / sizes.ciphertext).max(most + HELD_SUMS);
        let bytes = product([plan.plaintext_count(), sizes.plaintext]);
        let fetch = bytes / sizes.ciphertext * if bytes > KEPT_BYTES { ENCODING_COST } else { 1 };
        let users = plan.diagonals.len().div_ceil(plan.plaintext_count().max(1));
        let mut best = ((usize::MAX, 0), Vec::new(), false, 0);
        for (height, width) in cuts(rows).flat_map(|h| cuts(columns).map(move |w| (h, w))) {
            let inputs = grid.panels(height, width);
            let Tally { babies, waiting, revisits } = grid.tally(&inputs);
            let encoding = product([fetch, users.div_ceil(height)]);
            let judge = |eager: bool| {
                let (held, each) = if eager { (babies, GIANT_COST) } else { (babies + waiting, 1) };
                ((held.max(limit), sum([encoding, product([revisits, each]), held])), eager, held)
            };
            let (score, eager, held) = judge(false).min(judge(true));
            if score <= best.0 {
                best = (score, inputs, eager, held);
            }
        }
        let (_, inputs, eager, held) = best;
        Self { inputs, giants: grid.giants, eager, held }
    }
}
