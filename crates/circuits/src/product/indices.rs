//! From the loop's indices to the positions of a tensor, and back.

use tenfold_base::{Result, ensure, memory};

use super::Subscript;
use crate::tensor::TensorLayout;
use crate::{Layout, MAX_ELEMENTS};

/// In place of a position: the value is zero, and lies nowhere.
pub(super) const ABSENT: u32 = u32::MAX;

/// A digit of a layout, which adds its value times `weight` to a loop index. A digit of replicas
/// has no index.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct IndexDigit {
    pub index: Option<usize>,
    pub weight: usize,
    pub length: usize,
    pub stride: usize,
}

/// Values for some of the loop's indices, at each of many points. They may be past their lengths.
pub(super) struct Points {
    pub exists: Vec<bool>,
    /// By index.
    pub values: Vec<Option<Vec<u32>>>,
}

impl Points {
    /// What these positions stand for. `digits` are in order of their strides.
    pub fn decoded(
        digits: &[IndexDigit],
        positions: std::ops::Range<usize>,
        indices: impl Iterator<Item = bool>,
    ) -> Self {
        let mut rest = Vec::from_iter(positions.map(|position| position as u32));
        let mut exists = vec![true; rest.len()];
        let mut values = Vec::from_iter(indices.map(|own| own.then(|| vec![0; rest.len()])));
        for digit in digits.iter().rev() {
            let mut index = digit.index.and_then(|index| values[index].as_mut());
            let (stride, length) = (digit.stride as u32, digit.length as u32);
            for (point, rest) in rest.iter_mut().enumerate() {
                let value = *rest / stride;
                *rest -= value * stride;
                exists[point] &= value < length;
                if let Some(index) = index.as_mut().filter(|_| value < length) {
                    index[point] += value * digit.weight as u32;
                }
            }
        }
        exists.iter_mut().zip(rest).for_each(|(exists, rest)| *exists &= rest == 0);
        Self { exists, values }
    }

    /// Every combination of the digits' values, with the first digit fastest.
    pub fn grid(digits: &[IndexDigit], indices: impl Iterator<Item = bool>) -> Result<Self> {
        let (mut digits, mut count) = (digits.to_vec(), 1usize);
        for digit in &mut digits {
            digit.stride = count;
            count = count.saturating_mul(digit.length);
        }
        ensure!(
            count <= MAX_ELEMENTS,
            Shape,
            "a product sums over more than 2^30 terms. Sum over fewer axes at a time."
        );
        Ok(Self::decoded(&digits, 0..count, indices))
    }

    /// Whether each point exists, and has all its indices within their lengths.
    pub fn real(&self, lengths: &[usize]) -> Vec<bool> {
        let mut real = self.exists.clone();
        for (values, &length) in self.values.iter().zip(lengths) {
            let values = values.iter().flatten();
            real.iter_mut().zip(values).for_each(|(real, &own)| *real &= (own as usize) < length);
        }
        real
    }
}

struct Axis {
    subscript: Subscript,
    /// Where each index lies. They go on through the axis's padding, if that is known to be zero.
    offsets: Vec<u32>,
    /// The loop index that it is, if it has that index's length and no step or offset.
    plain: Option<usize>,
}

/// An operand or the result, as the loop reads it.
pub(super) struct Tensor {
    pub flat: Layout,
    origin: u32,
    axes: Vec<Axis>,
    /// Those of its plain axes and its replicas, in order of their strides. The last of an axis is
    /// as long as there is room for.
    digits: Option<Vec<IndexDigit>>,
    /// If no digits describe the layout under the tensor's shape, the place of each element. The
    /// axes then count elements in row-major order.
    places: Option<Vec<u32>>,
}

/// What some of the loop's indices contribute to a tensor's positions, at each point. Two parts
/// that share no index and leave none out give a position.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Part {
    pub offsets: Vec<u32>,
    /// For each axis that the other part has indices in too, its number and this part's share.
    shared: Vec<(usize, Vec<i64>)>,
}

impl Tensor {
    pub fn new(
        layout: &TensorLayout,
        subscripts: &[Subscript],
        lengths: &[usize],
        zero_padded: bool,
    ) -> Result<Self> {
        let shape = Vec::from_iter(subscripts.iter().map(|subscript| subscript.length));
        let moderate = |number: isize| number.unsigned_abs() <= MAX_ELEMENTS;
        let valid = |Subscript { steps, offset, .. }: &Subscript| {
            let known = |&(index, step): &(usize, isize)| index < lengths.len() && moderate(step);
            steps.len() <= 2 && steps.iter().all(known) && moderate(*offset)
        };
        ensure!(
            subscripts.iter().all(valid)
                && (shape.contains(&0) || memory::product(shape.clone()) == layout.count()),
            Shape,
            "the subscripts of a product do not fit a tensor of shape {:?}. Give one for each \
             axis, of up to two indices.",
            layout.shape()
        );
        let flat = layout.flat();
        let (layout, places) = match layout.reshape(&shape) {
            Some(layout) => (layout, None),
            None => (TensorLayout::row_major(&shape, layout.slots())?, Some(layout.places()?)),
        };
        let plain = |axis: usize| match subscripts[axis].steps[..] {
            [(index, 1)] if subscripts[axis].offset == 0 && lengths[index] == shape[axis] => {
                Some(index)
            }
            _ => None,
        };
        let by_axis = Self::padded_digits(&layout).filter(|_| places.is_none());
        let mut axes = Vec::new();
        for (axis, subscript) in subscripts.iter().enumerate() {
            let digits = by_axis.as_ref().filter(|_| zero_padded && plain(axis).is_some());
            let offsets = match digits.filter(|_| shape[axis] > 0) {
                Some(digits) => offsets_of(digits.iter().filter(|own| own.index == Some(axis)))?,
                None => layout.offsets(axis),
            };
            axes.push(Axis { subscript: subscript.clone(), offsets, plain: plain(axis) });
        }
        // Where several axes have one index, the digits are those of the first.
        let own = |digit: IndexDigit| match digit.index {
            Some(axis) => plain(axis)
                .filter(|&index| (0..axis).all(|earlier| plain(earlier) != Some(index)))
                .map(|index| IndexDigit { index: Some(index), ..digit }),
            None => Some(digit),
        };
        let digits = by_axis.map(|digits| {
            let mut digits = Vec::from_iter(digits.into_iter().filter_map(own));
            digits.sort_by_key(|digit| digit.stride);
            digits
        });
        Ok(Self { flat, origin: layout.origin() as u32, axes, digits, places })
    }

    /// The layout's digits, with their axes for indices, or `None` for a slice.
    fn padded_digits(layout: &TensorLayout) -> Option<Vec<IndexDigit>> {
        let by_axis = (0..layout.shape().len()).map(|axis| layout.digits(axis));
        let by_axis = by_axis.collect::<Option<Vec<_>>>().filter(|_| layout.origin() == 0)?;
        let all = || by_axis.iter().copied().flatten().chain(layout.replicas());
        let mut found = Vec::new();
        for (axis, digits) in by_axis.iter().enumerate() {
            let mut weight = 1;
            for (at, digit) in digits.iter().enumerate().filter(|(_, digit)| digit.length > 1) {
                let above = all().filter(|other| other.length > 1 && other.stride > digit.stride);
                let end = above.map(|other| other.stride).min();
                let room = end.unwrap_or(layout.flat().positions()) / digit.stride;
                let length = digit.length.max(if at + 1 == digits.len() { room } else { 0 });
                found.push(IndexDigit { index: Some(axis), weight, length, stride: digit.stride });
                weight *= length;
            }
        }
        for digit in layout.replicas() {
            let (length, stride) = (digit.length, digit.stride);
            found.push(IndexDigit { index: None, weight: 0, length, stride });
        }
        Some(found)
    }

    pub fn digits(&self) -> Option<&[IndexDigit]> {
        self.digits.as_deref()
    }

    /// Whether any subscript has this index.
    pub fn reads(&self, index: usize) -> bool {
        self.axes.iter().any(|axis| axis.has(index))
    }

    /// Whether each element is read at one combination of the indices that it has, and lies in one
    /// place.
    pub fn is_plain(&self) -> bool {
        let once = |index: usize| self.axes.iter().filter(|axis| axis.has(index)).count() == 1;
        let single = |axis: &Axis| axis.subscript == Subscript::of(0, 1);
        self.axes.iter().all(|axis| axis.plain.map_or_else(|| single(axis), once))
            && self.digits().is_some_and(|digits| digits.iter().all(|own| own.index.is_some()))
    }

    /// The `first` of two parts also has what depends on no index. A point with an index past its
    /// length gets a position that holds zero, or none. `lenient` waives that for indices which
    /// the tensor does not read.
    pub fn part(&self, points: &Points, lengths: &[usize], first: bool, lenient: bool) -> Part {
        let start = if first { self.origin } else { 0 };
        let mut offsets = Vec::from_iter(points.exists.iter().map(|&exists| match exists {
            true => start,
            false => ABSENT,
        }));
        for (index, values) in points.values.iter().enumerate() {
            let mut axes = self.axes.iter().filter(|axis| axis.has(index));
            if !((lenient || self.reads(index)) && axes.all(|axis| axis.plain.is_some())) {
                let beyond = offsets.iter_mut().zip(values.iter().flatten());
                beyond
                    .filter(|own| *own.1 as usize >= lengths[index])
                    .for_each(|own| *own.0 = ABSENT);
            }
        }
        let mut shared = Vec::new();
        for (number, axis) in self.axes.iter().enumerate() {
            let Subscript { steps, offset, .. } = &axis.subscript;
            let known =
                |&(index, step): &(usize, isize)| Some((points.values[index].as_ref()?, step));
            let own = Vec::from_iter(steps.iter().filter_map(known));
            if own.is_empty() && !(first && steps.is_empty()) {
                continue;
            }
            let whole = own.len() == steps.len();
            let mut along = vec![if first || whole { *offset as i64 } else { 0 }; offsets.len()];
            for (values, step) in own {
                let terms = along.iter_mut().zip(values);
                terms.for_each(|(sum, &value)| *sum += i64::from(value) * step as i64);
            }
            match whole {
                true => offsets.iter_mut().zip(along).for_each(|(at, i)| *at = axis.moved(*at, i)),
                false => shared.push((number, along)),
            }
        }
        Part { offsets, shared }
    }

    /// The position that a point of each part gives, or `ABSENT`.
    #[inline]
    pub fn position(&self, (a, i): (&Part, usize), (b, j): (&Part, usize)) -> u32 {
        let mut position = a.offsets[i].saturating_add(b.offsets[j]);
        for ((axis, left), (_, right)) in a.shared.iter().zip(&b.shared) {
            position = self.axes[*axis].moved(position, left[i] + right[j]);
        }
        match &self.places {
            Some(places) => places.get(position as usize).copied().unwrap_or(ABSENT),
            None if (position as usize) < self.flat.positions() => position,
            None => ABSENT,
        }
    }
}

impl Axis {
    fn has(&self, index: usize) -> bool {
        self.subscript.steps.iter().any(|step| step.0 == index)
    }

    /// `position`, moved to `index` along this axis.
    #[inline]
    fn moved(&self, position: u32, index: i64) -> u32 {
        let offset = usize::try_from(index).ok().and_then(|index| self.offsets.get(index));
        offset.map_or(ABSENT, |&offset| position.saturating_add(offset))
    }
}

/// Where each combination of the digits lies, with the first digit fastest.
fn offsets_of<'a>(digits: impl Iterator<Item = &'a IndexDigit>) -> Result<Vec<u32>> {
    let mut offsets = vec![0];
    for digit in digits {
        let block = offsets.len();
        memory::reserve(&mut offsets, block.saturating_mul(digit.length - 1))?;
        for value in 1..digit.length {
            offsets.extend_from_within(..block);
            offsets[value * block..].iter_mut().for_each(|at| *at += (value * digit.stride) as u32);
        }
    }
    Ok(offsets)
}
