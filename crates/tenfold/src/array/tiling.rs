//! The canonical layout of each shape.
//!
//! Two arrays of one shape add at no depth only if their elements lie alike, so the layout follows
//! from the shape alone. Row-major order wastes no slot, but in a large array it gives each row its
//! own distance to move, and so its own rotation. Large arrays are therefore cut at the ends of
//! ciphertexts.

use tenfold_base::Result;
use tenfold_circuits::Layout;
use tenfold_circuits::tensor::TensorLayout;

use super::shapes::{count, row_major, squeezed};

/// An axis lies along the slots if it is this many times as long as every other, and fills more
/// than one part in this many of a ciphertext.
const LONG: usize = 4;
/// Fewer small images than this are not worth interleaving.
const LEAST_BATCH: usize = 8;
/// A layout that takes more than this many times the ciphertexts of row-major order is not used.
const MOST_WASTE: usize = 2;

/// The positions that `size` values take: a power of two, or whole ciphertexts of `slots` each.
pub fn room(size: usize, slots: usize) -> usize {
    Layout::dense(size, slots).positions()
}

/// What decides the canonical layouts of a context's arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiling {
    /// The values in one ciphertext.
    pub slots: usize,
    /// Arrays of more values than this may be tiled. With 0 none is, and there are no views.
    pub above: usize,
    /// Whether the scheme is BFV, whose slots fill two rows.
    pub is_exact: bool,
}

impl Tiling {
    /// Row-major order for every shape.
    pub fn none(slots: usize) -> Self {
        Self { slots, above: 0, is_exact: false }
    }

    pub(super) fn degree(self) -> usize {
        if self.is_exact { self.slots } else { 2 * self.slots }
    }

    /// The layout of a shape that is not empty, over its [`squeezed`] axes.
    pub(super) fn layout(self, shape: &[usize], batch_axis: Option<usize>) -> Result<TensorLayout> {
        let axes = squeezed(shape);
        if let Some(axis) = batch_axis.filter(|&axis| shape[axis] > 1) {
            return self.along(&axes, shape[..axis].iter().filter(|&&length| length > 1).count());
        }
        let most = MOST_WASTE * room(count(&axes), self.slots).max(self.slots);
        let tiled = if batch_axis.is_none() { self.tiled(&axes) } else { None };
        match tiled.filter(|layout| layout.size() <= most) {
            Some(layout) => Ok(layout),
            None => TensorLayout::row_major(&axes, self.slots),
        }
    }

    /// With one axis fastest, and padded to its [`room`], so that no rotation mixes its indices.
    fn along(self, axes: &[usize], axis: usize) -> Result<TensorLayout> {
        let mut moved = axes.to_vec();
        let length = moved.remove(axis);
        moved.push(room(length, self.slots));
        let mut strides = row_major(&moved);
        strides[axis..].rotate_right(1);
        TensorLayout::strided(axes, &strides, self.slots)
    }

    fn tiled(self, axes: &[usize]) -> Option<TensorLayout> {
        let &[ref leading @ .., height, width] = axes else { return None };
        let (values, slots) = (count(axes), self.slots);
        // In row-major order, rows of 2^k values are tiles already, and their sum is free. Only if
        // they are both long and many are square tiles much better. An exact sum of such rows
        // needs no key either, which tiles could not match.
        let (rest, side) = (values / axes[0], axes[0].min(values / axes[0]));
        let has_whole_rows = rest.is_power_of_two() && (self.is_exact || side * side <= self.above);
        if self.above == 0 || values <= self.above || has_whole_rows {
            return None;
        }
        let is_long = |&axis: &usize| {
            let is_short = |other: usize| other == axis || axes[other] <= axes[axis] / LONG;
            axes[axis] > slots / LONG && (0..axes.len()).all(is_short)
        };
        if let Some(axis) = (0..axes.len()).find(is_long) {
            return self.along(axes, axis).ok();
        }
        if !leading.is_empty() && height * width < slots {
            let batch = leading.iter().position(|&length| length >= LEAST_BATCH)?;
            return self.along(axes, batch).ok();
        }
        let rows = height.next_power_of_two().min(1 << (slots.ilog2() / 2));
        let columns = width.next_power_of_two().min(slots / rows);
        let rows = height.next_power_of_two().min(slots / columns);
        let tile = Vec::from_iter(leading.iter().map(|_| 1).chain([rows, columns]));
        TensorLayout::tiled(axes, &tile, slots).ok()
    }
}
