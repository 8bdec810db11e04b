//! What a contraction can do on whole ciphertexts, before and after its one level.
//!
//! A sum first adds the ciphertexts that differ only along the summed axis, and a broadcast last
//! copies those that differ only along the repeated one. The plan between them then has one tile
//! where the array has many.

use tenfold_arrays::{Map, Regrouping};
use tenfold_circuits::tensor::{Digit, TensorLayout, Window};

use super::operation::{is_broadcast, is_sum};

pub(super) struct Stages {
    pub sums: Option<Regrouping>,
    pub map: Map,
    pub copies: Option<Regrouping>,
}

impl Stages {
    /// The layouts have an axis for each window.
    pub fn new(windows: &[Window], input: &TensorLayout, output: &TensorLayout) -> Self {
        let (input, output) = (input.clone(), output.clone());
        let mut map = Map { windows: windows.to_vec(), input, output };
        let sums = summed(windows, &map.input).filter(|own| own.1.shape() != map.input.shape());
        let sums = sums.map(|(regrouping, layout)| {
            for (window, length) in map.windows.iter_mut().zip(layout.shape()) {
                *window = if is_sum(window) { Window::sum(length) } else { *window };
            }
            map.input = layout;
            regrouping
        });
        let copies = copied(windows, &map.output).map(|(regrouping, layout)| {
            map.windows.iter_mut().zip(layout.shape()).for_each(|(own, n)| own.outputs = n);
            map.output = layout;
            regrouping
        });
        Self { sums, map, copies }
    }
}

/// The sum along one axis by additions and rotations alone, if that axis is the highest within a
/// ciphertext. Its slots are then left with copies of the sums, which the layout names.
pub(super) fn rotated_sum(
    windows: &[Window],
    input: &TensorLayout,
) -> Option<(Regrouping, TensorLayout)> {
    let (axis, (regrouping, layout)) = (windows.iter().position(is_sum)?, summed(windows, input)?);
    let (mut shape, mut digits) = (layout.shape(), digits_of(&layout)?);
    let (copies, period) = (std::mem::take(&mut digits[axis]), layout.flat().period);
    shape[axis] = 1;
    let is_highest = copies.iter().all(|digit| digit.length * digit.stride == period);
    let result = TensorLayout::new(&shape, &digits, &copies, layout.slots()).ok()?;
    let regrouping = Regrouping { window: copies.first().copied(), ..regrouping };
    is_highest.then_some((regrouping, result.with_size(layout.size()).ok()?))
}

pub(super) fn digits_of(layout: &TensorLayout) -> Option<Vec<Vec<Digit>>> {
    (0..layout.shape().len()).map(|axis| layout.digits(axis).map(<[_]>::to_vec)).collect()
}

/// A layout each of whose digits counts either slots or whole ciphertexts.
#[derive(Clone)]
struct Tiles {
    shape: Vec<usize>,
    digits: Vec<Vec<Digit>>,
    slots: usize,
    period: usize,
}

impl Tiles {
    fn of(layout: &TensorLayout) -> Option<Self> {
        let (slots, mut digits, mut reach) = (layout.slots(), digits_of(layout)?, 0);
        for own in &mut digits {
            for at in (0..own.len()).rev() {
                let Digit { length, stride } = own[at];
                let inside = (slots / stride).max(1);
                let is_even = length % inside == 0 || at + 1 == own.len();
                if stride < slots && slots % stride == 0 && length > inside && is_even {
                    own[at].length = inside;
                    own.insert(at + 1, Digit { length: length.div_ceil(inside), stride: slots });
                }
                reach += if stride % slots == 0 { 0 } else { (own[at].length - 1) * stride };
            }
        }
        let tiles = Self { shape: layout.shape(), digits, slots, period: layout.flat().period };
        (reach < slots && layout.replicas().is_empty()).then_some(tiles)
    }

    fn is_outer(&self, digit: &Digit) -> bool {
        digit.stride.is_multiple_of(self.slots)
    }

    /// Numbers the ciphertexts anew, with none unused, and gives the layout of all their slots.
    fn compact(&mut self) -> Option<TensorLayout> {
        let (slots, mut size) = (self.slots, self.period);
        let mut outer = Vec::from_iter(self.digits.iter_mut().flatten());
        outer.retain(|digit| digit.stride.is_multiple_of(slots));
        outer.sort_by_key(|digit| digit.stride);
        for digit in outer {
            (digit.stride, size) = (size, size * digit.length);
        }
        TensorLayout::new(&self.shape, &self.digits, &[], slots).ok()?.with_size(size).ok()
    }

    /// The number of each ciphertext, with that of the one that stands for it in `fewer`. Where a
    /// digit is shorter there, its last value stands for the last, and its first for all others.
    fn pairs(&self, fewer: &Self) -> Vec<(usize, usize)> {
        let digits = self.digits.iter().flatten().zip(fewer.digits.iter().flatten());
        let mut pairs = vec![(0, 0)];
        for (own, short) in digits.filter(|(own, _)| self.is_outer(own)) {
            let standing = |index: usize| match short.length == own.length {
                true => index,
                false => (short.length - 1) * usize::from(index + 1 == own.length),
            };
            let steps =
                (0..own.length).map(|index| (index * own.stride, standing(index) * short.stride));
            let each = steps.flat_map(|(a, b)| pairs.iter().map(move |(c, d)| (a + c, b + d)));
            pairs = each.collect();
        }
        pairs.into_iter().map(|(own, short)| (own / self.slots, short / self.slots)).collect()
    }
}

/// `count` ciphertexts, each the sum of the sources that `pairs` gives it, if each has any.
fn regrouping(
    pairs: impl Iterator<Item = (usize, usize)>,
    result: &TensorLayout,
) -> Option<Regrouping> {
    let mut groups = vec![Vec::new(); result.flat().ciphertexts];
    for (source, target) in pairs {
        groups.get_mut(target).into_iter().for_each(|group| group.push(source));
    }
    let is_whole = groups.iter().all(|group| !group.is_empty());
    is_whole.then_some(Regrouping { groups, window: None, size: result.size() })
}

/// The input with the ciphertexts along each summed axis added up. What is left of such an axis
/// takes in the zeros after it, up to a power of two, since rotations can sum that by halves.
fn summed(windows: &[Window], input: &TensorLayout) -> Option<(Regrouping, TensorLayout)> {
    let tiles = Tiles::of(input).filter(|_| windows.iter().any(is_sum))?;
    let shortened = |pads: bool| {
        let mut fewer = tiles.clone();
        for axis in (0..windows.len()).filter(|&axis| is_sum(&windows[axis])) {
            for digit in &mut fewer.digits[axis] {
                if tiles.is_outer(digit) {
                    digit.length = 1;
                } else if pads && digit.stride.is_power_of_two() {
                    digit.length = digit.length.next_power_of_two();
                }
            }
            fewer.shape[axis] = fewer.digits[axis].iter().map(|digit| digit.length).product();
        }
        Some((fewer.compact()?, fewer))
    };
    let (layout, fewer) = shortened(true).or_else(|| shortened(false))?;
    let pairs = tiles.pairs(&fewer).into_iter().filter(|pair| pair.0 < input.flat().ciphertexts);
    Some((regrouping(pairs, &layout)?, layout))
}

/// The output with one whole tile along each repeated axis, and the ragged one if there is one.
fn copied(windows: &[Window], output: &TensorLayout) -> Option<(Regrouping, TensorLayout)> {
    let tiles = Tiles::of(output)?;
    let mut fewer = tiles.clone();
    for axis in (0..windows.len()).filter(|&axis| is_broadcast(&windows[axis])) {
        let (outer, inner) = fewer.digits[axis].split_last_mut()?;
        if tiles.is_outer(outer) && !inner.iter().any(|digit| tiles.is_outer(digit)) {
            let whole: usize = inner.iter().map(|digit| digit.length).product();
            let ragged = tiles.shape[axis] % whole;
            (fewer.shape[axis], outer.length) = (whole + ragged, 1 + usize::from(ragged > 0));
        }
    }
    let layout = (fewer.shape != tiles.shape).then(|| fewer.compact())??;
    let pairs = tiles.pairs(&fewer).into_iter().map(|(own, short)| (short, own));
    Some((regrouping(pairs, output)?, layout))
}
