//! The layout of an operation's result.
//!
//! The canonical one keeps every promise about depth. But an operation has a single level for both
//! its weights and its moves, and between unlike layouts that may take a diagonal for nearly every
//! element. So the result may instead stay where its operand's elements lie.

use tenfold_base::Result;
use tenfold_base::memory::{product, sum};
use tenfold_circuits::tensor::{Count, Digit, TensorLayout, Window};

use super::operation::is_broadcast;
use super::stages::{Stages, digits_of};
use super::{Operation, Packing, room};

/// Work is counted in products with a plaintext. Encoding one is worth this many, and so on.
const PLAINTEXT_WORK: usize = 12;
const BABY_STEP_WORK: usize = 25;
const KEY_SWITCH_WORK: usize = 60;

/// The canonical layout is given up only if it takes more than this work, and more than this many
/// times that of the other. The first is seconds: the result may cost a level later.
const DEAR: (usize, usize) = (200_000, 4);
/// The same, if the operand has a spare level to pay for that.
const DEAR_WITH_SPARE: (usize, usize) = (2_000, 2);
/// A plan of more diagonals is not worth counting.
const MOST_DIAGONALS: usize = 1 << 26;
/// The sparse form of an operation with more terms is dear.
const DEAR_TERMS: usize = 1 << 20;
/// The result takes at most this many times the room of its operand, or of its canonical layout.
const MOST_GROWTH: usize = 8;

fn work(count: &Count, outputs: usize) -> usize {
    let encoded = if count.period == 1 { 0 } else { count.plaintexts };
    let switches = sum([count.hoisted, count.giants, outputs]);
    let parts =
        [(encoded, PLAINTEXT_WORK), (count.babies, BABY_STEP_WORK), (switches, KEY_SWITCH_WORK)];
    sum(parts.map(|(count, each)| product([count, each]))).saturating_add(count.diagonals)
}

impl Packing {
    /// The packing for the result of an operation with no weights, if the results from other arrays
    /// are to share it. A level that this array has to spare is then of no help.
    pub fn shared_after(&self, operation: &Operation) -> Result<Self> {
        self.with_spare(false).after(operation, false)
    }

    /// The packing that an operation on such an array leaves. With `may_save`, the operation has
    /// no weights, and a layout in which it takes no level is preferred.
    pub(super) fn after(&self, operation: &Operation, may_save: bool) -> Result<Self> {
        let (canonical, tiling) = (self.like(operation.shape())?, self.tiling());
        let is_small = self.count().max(canonical.count()) <= tiling.above;
        let is_settled = self.is_canonical() && (is_small || self.batch_axis().is_some());
        if tiling.above == 0 || is_settled || canonical.count() <= 1 || operation.terms() == 0 {
            return Ok(canonical);
        }
        let Some((operation, input)) = operation.on(self.layout()) else { return Ok(canonical) };
        let (windows, output) =
            (operation.windows(), canonical.layout().reshape(&operation.outputs()));
        let most = MOST_GROWTH.saturating_mul(self.room().max(canonical.room()));
        let kept = kept(windows, &input).filter(|kept| kept.size() <= most);
        let Some(kept) = kept.filter(|kept| output.as_ref() != Some(kept)) else {
            return Ok(canonical);
        };
        let cost = |output: &TensorLayout, limit| -> Result<_> {
            let map = Stages::new(windows, &input, output).map;
            let outputs = map.output.flat().ciphertexts;
            let is_move = |window: &Window| window.taps == 1 && !is_broadcast(window);
            let is_free = |count: &Count| {
                may_save
                    && count.period == 1
                    && count.diagonals == outputs
                    && windows.iter().all(is_move)
            };
            Ok(map
                .count(tiling.degree(), limit)?
                .map(|count| (work(&count, outputs), is_free(&count))))
        };
        let Some((own, is_free)) = cost(&kept, MOST_DIAGONALS)? else { return Ok(canonical) };
        let (least, times) = if self.spare() { DEAR_WITH_SPARE } else { DEAR };
        let limit = least.max(own.saturating_mul(times));
        let stays = match output {
            Some(output) => {
                cost(&output, limit)?.is_none_or(|(work, also)| !also && (is_free || work > limit))
            }
            None => is_free || operation.terms() > DEAR_TERMS,
        };
        Ok(if stays { canonical.laid_out(kept, self.spare() || is_free) } else { canonical })
    }
}

/// The digits of every `step`th index.
fn thinned(digits: &[Digit], step: usize) -> Option<Vec<Digit>> {
    match *digits {
        [Digit { length, stride }, ref higher @ ..] if length % step == 0 || higher.is_empty() => {
            let first = Digit { length: length.div_ceil(step), stride: stride.checked_mul(step)? };
            Some([&[first], higher].concat())
        }
        [Digit { length, .. }, ref higher @ ..] if step.is_multiple_of(length) => {
            thinned(higher, step / length)
        }
        [] => Some(Vec::new()),
        _ => None,
    }
}

/// The layout in which each axis of the result has the slots of the axis that it is made from, and
/// more or fewer ciphertexts as it needs them.
fn kept(windows: &[Window], input: &TensorLayout) -> Option<TensorLayout> {
    /// The stride of a new digit, until it is given its place above all others.
    const NEW: usize = 1 << (usize::BITS - 1);
    let (slots, mut digits) = (input.slots(), digits_of(input)?);
    let inner = digits.iter().flatten().map(|digit| digit.stride).filter(|at| at % slots != 0);
    let highest = inner.max().unwrap_or(0);
    for (own, window) in digits.iter_mut().zip(windows) {
        *own = thinned(own, window.stride.unsigned_abs().max(1))?;
        if own.last().is_none_or(|last| last.stride < highest && last.stride % slots != 0) {
            own.push(Digit { length: 1, stride: NEW });
        }
        let (last, mut left) = (own.len() - 1, window.outputs);
        for (at, digit) in own.iter_mut().enumerate() {
            digit.length = if at == last { left } else { digit.length.min(left) };
            left = left.div_ceil(digit.length);
        }
    }
    let mut all = Vec::from_iter(digits.iter_mut().flatten().filter(|digit| digit.length > 1));
    all.sort_by_key(|digit| digit.stride);
    let mut extent = 1usize;
    for digit in all {
        if digit.stride % slots == 0 {
            let whole = extent.checked_next_multiple_of(slots)?;
            digit.stride = if digit.stride == NEW { room(extent, slots) } else { whole };
        }
        extent = extent.checked_add(digit.stride.checked_mul(digit.length - 1)?)?;
    }
    let shape = Vec::from_iter(windows.iter().map(|window| window.outputs));
    TensorLayout::new(&shape, &digits, &[], slots).ok()
}
