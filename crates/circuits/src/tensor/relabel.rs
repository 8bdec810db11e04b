//! Transposes, reshapes and slices, which rename a layout's positions and move nothing.

use tenfold_base::memory::product;
use tenfold_base::{Error, Result, ensure};

use super::axis::{Axis, Digit};
use super::layout::{MAX_AXES, TensorLayout};

impl TensorLayout {
    /// Axis `a` of the result is axis `order[a]` of this.
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        let rank = self.axes.len();
        ensure!(
            order.len() == rank && (0..rank).all(|axis| order.contains(&axis)),
            Shape,
            "{order:?} is no order of {rank} axes. Name each axis once."
        );
        Ok(Self {
            axes: order.iter().map(|&axis| self.axes[axis].clone()).collect(),
            ..self.clone()
        })
    }

    /// The same elements in row-major order, in another shape. `None` if their number differs, or
    /// if the new axes would cut across a digit or a ragged edge.
    pub fn reshape(&self, shape: &[usize]) -> Option<Self> {
        if product(shape.iter().copied()) != self.count() || shape.len() > MAX_AXES {
            return None;
        }
        if self.count() == 0 {
            return Self::row_major(shape, self.slots)
                .and_then(|new| new.with_size(self.size))
                .ok();
        }
        let mut old = self.axes.iter().filter(|axis| axis.length > 1);
        let (mut axes, mut rest) = (Vec::new(), shape);
        while let Some(&length) = rest.first() {
            // The fewest axes on each side that have the same number of elements.
            let (mut group, mut taken, mut have, mut want) = (Vec::new(), 1, 1, length);
            while have != want {
                if have < want {
                    let axis = old.next()?;
                    have *= axis.length;
                    group.push(axis);
                } else {
                    want *= rest.get(taken)?;
                    taken += 1;
                }
            }
            match group[..] {
                [axis] if taken == 1 => axes.push(axis.clone()),
                _ => axes.extend(split(merged(&group)?, &rest[..taken])?),
            }
            rest = &rest[taken..];
        }
        Some(Self { axes, ..self.clone() })
    }

    /// The `length` indices `first`, `first + step`, ... of one axis. The flat vector is the same,
    /// so it now has values at positions that hold no element.
    pub fn slice(&self, axis: usize, first: usize, step: isize, length: usize) -> Result<Self> {
        let old = self.axes.get(axis).ok_or(Error::NoSuchAxis { axis, axes: self.axes.len() })?;
        let last = first as i128 + step as i128 * (length as i128 - 1);
        ensure!(
            length == 0
                || step != 0 && first < old.length && (0..old.length as i128).contains(&last),
            Shape,
            "{length} indices from {first} by {step} leave an axis of {}. Take fewer.",
            old.length
        );
        let (shift, new) = if length <= 1 {
            (if length == 1 { old.offset(first) } else { 0 }, Axis::new(length, []))
        } else {
            let (number, step) = (old.number(first) as usize, old.step * step);
            match old.digits[..] {
                [Digit { stride, .. }] if step > 0 => {
                    let digit = Digit { length, stride: stride * step as usize };
                    (number * stride, Axis::new(length, [digit]))
                }
                _ if (number, step) == (0, 1) => (0, Axis::new(length, old.digits.iter().copied())),
                _ => (0, Axis { length, first: number, step, digits: old.digits.clone() }),
            }
        };
        let mut sliced = self.clone();
        (sliced.axes[axis], sliced.origin) = (new, self.origin + shift);
        Ok(sliced)
    }
}

/// Several axes as one. Only the first may be ragged.
fn merged(axes: &[&Axis]) -> Option<Axis> {
    let whole = axes.iter().skip(1).all(|axis| axis.capacity() == axis.length);
    let digits = axes.iter().rev().flat_map(|axis| axis.digits.iter().copied());
    (whole && axes.iter().all(|axis| axis.is_plain()))
        .then(|| Axis::new(axes.iter().map(|axis| axis.length).product(), digits))
}

/// One axis as several, each of which takes whole digits or equal parts of one.
fn split(axis: Axis, shape: &[usize]) -> Option<Vec<Axis>> {
    let mut left = Vec::from_iter(axis.digits.into_iter().rev());
    let mut axes = Vec::new();
    for &length in shape[1..].iter().rev() {
        let (mut digits, mut needed) = (Vec::new(), length);
        while needed > 1 {
            let Digit { length, stride } = left.pop()?;
            let part = length.min(needed);
            if length % part != 0 || needed % part != 0 {
                return None;
            }
            digits.push(Digit { length: part, stride });
            left.extend(
                (part < length).then(|| Digit { length: length / part, stride: stride * part }),
            );
            needed /= part;
        }
        axes.push(Axis::new(length, digits));
    }
    axes.push(Axis::new(shape[0], left.into_iter().rev()));
    axes.reverse();
    Some(axes)
}
