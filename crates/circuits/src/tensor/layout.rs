//! Where the elements of a tensor lie among the positions of a flat vector.

use tenfold_base::memory::{self, product, sum};
use tenfold_base::{Result, ensure};

use super::axis::{Axis, Digit};
use crate::{Layout, MAX_ELEMENTS};

/// As in NumPy 2.
pub(super) const MAX_AXES: usize = 64;

/// A shape, and the position of each element in a vector that is packed by [`Layout::dense`].
///
/// A position is a sum over the axes. Each index is written in the [`Digit`]s of its axis, and each
/// digit adds its value times its stride. *Replicas* are further digits that belong to no axis: the
/// element lies at every one of their values. The digits nest: in order of their strides, each
/// steps beyond all that the smaller ones span, so no two elements share a position.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorLayout {
    pub(super) axes: Vec<Axis>,
    /// In order of their strides.
    pub(super) replicas: Vec<Digit>,
    pub(super) origin: usize,
    pub(super) size: usize,
    pub(super) slots: usize,
}

/// The strides of a row-major array of this shape.
pub(super) fn row_major_strides(shape: &[usize]) -> Vec<usize> {
    (1..=shape.len()).map(|next| product(shape[next..].iter().map(|&n| n.max(1)))).collect()
}

impl TensorLayout {
    /// For ciphertexts of `slots` values. Each axis has its digits, the least significant first.
    /// They may spell more numbers than the axis has indices, which leaves a ragged edge.
    pub fn new(
        shape: &[usize],
        digits: &[Vec<Digit>],
        replicas: &[Digit],
        slots: usize,
    ) -> Result<Self> {
        ensure!(
            shape.len() == digits.len() && replicas.iter().all(|digit| digit.length > 0),
            Shape,
            "a layout of shape {shape:?} needs digits for each axis, and at least one replica."
        );
        let mut replicas = replicas.to_vec();
        replicas.sort_by_key(|digit| digit.stride);
        let copies = product(replicas.iter().map(|digit| digit.length));
        let axis = |(&length, digits): (_, &Vec<Digit>)| Axis::new(length, digits.iter().copied());
        let axes = shape.iter().zip(digits).map(axis).collect();
        let replicas = Axis::new(copies, replicas).digits;
        let layout = Self { axes, replicas, origin: 0, size: MAX_ELEMENTS, slots }.checked()?;
        Ok(Self { size: layout.end(), ..layout })
    }

    /// With one digit for each axis, as NumPy's arrays have.
    pub fn strided(shape: &[usize], strides: &[usize], slots: usize) -> Result<Self> {
        let digit = |(&length, &stride)| vec![Digit { length, stride }];
        Self::new(shape, &Vec::from_iter(shape.iter().zip(strides).map(digit)), &[], slots)
    }

    /// With no gaps, and the last axis varying fastest.
    pub fn row_major(shape: &[usize], slots: usize) -> Result<Self> {
        Self::strided(shape, &row_major_strides(shape), slots)
    }

    /// Cut into tiles of shape `tile`, whose sides are powers of two. The order is row-major within
    /// a tile, and among the tiles.
    pub fn tiled(shape: &[usize], tile: &[usize], slots: usize) -> Result<Self> {
        let area = product(tile.iter().copied());
        ensure!(
            tile.len() == shape.len() && area.is_power_of_two() && area <= slots,
            Shape,
            "{tile:?} is no tile of shape {shape:?}. Use powers of two that fit {slots} slots."
        );
        let grid = Vec::from_iter(shape.iter().zip(tile).map(|(&n, &side)| n.div_ceil(side)));
        let (inner, outer) = (row_major_strides(tile), row_major_strides(&grid));
        let digits = (0..shape.len()).map(|a| {
            let across = Digit { length: grid[a], stride: outer[a].saturating_mul(area) };
            vec![Digit { length: tile[a], stride: inner[a] }, across]
        });
        Self::new(shape, &Vec::from_iter(digits), &[], slots)
    }

    /// The same positions, in a vector of `size`.
    pub fn with_size(&self, size: usize) -> Result<Self> {
        Self { size, ..self.clone() }.checked()
    }

    pub(super) fn checked(self) -> Result<Self> {
        let (axes, shape) = (self.axes.len(), self.shape());
        ensure!(axes <= MAX_AXES, TooManyAxes { axes, limit: MAX_AXES });
        ensure!(shape.iter().all(|&length| length <= MAX_ELEMENTS), ShapeTooLarge { shape });
        let mut digits = Vec::from_iter(self.axes.iter().flat_map(|axis| &axis.digits));
        digits.extend(&self.replicas);
        digits.sort_by_key(|digit| digit.stride);
        let nested = digits.iter().try_fold(0usize, |span, digit| {
            (digit.length > 1 && digit.stride > span).then(|| span.saturating_add(digit.span()))
        });
        let spelt = |axis: &Axis| {
            let fits = |&end: &i64| usize::try_from(end).is_ok_and(|end| end < axis.capacity());
            axis.step != 0 && axis.ends().iter().all(fits)
        };
        ensure!(
            self.slots.is_power_of_two() && nested.is_some() && self.axes.iter().all(spelt),
            Shape,
            "the digits do not give each element of shape {shape:?} a position of its own. Cover \
             each axis, and let each stride pass all that the smaller ones span."
        );
        let (end, size) = (self.end(), self.size);
        ensure!(self.highest() < MAX_ELEMENTS && size <= MAX_ELEMENTS, ShapeTooLarge { shape });
        ensure!(end <= size, Shape, "a layout takes {end} positions, not {size}. Give it more.");
        Ok(self)
    }

    fn highest(&self) -> usize {
        let spans = self.replicas.iter().map(|digit| digit.span());
        sum(self.axes.iter().map(Axis::highest).chain(spans).chain([self.origin]))
    }

    /// The shortest vector that holds it, which is never empty.
    fn end(&self) -> usize {
        if self.count() == 0 { 1 } else { self.highest().saturating_add(1) }
    }

    /// The length of each axis.
    pub fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.length).collect()
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        product(self.axes.iter().map(|axis| axis.length))
    }

    /// The digits of an axis, the least significant first. `None` if there is no such axis, or if
    /// a slice has left it with positions that digits alone do not describe.
    pub fn digits(&self, axis: usize) -> Option<&[Digit]> {
        self.axes.get(axis).filter(|axis| axis.is_plain()).map(|axis| &axis.digits[..])
    }

    /// The digits along which every element repeats, in order of their strides.
    pub fn replicas(&self) -> &[Digit] {
        &self.replicas
    }

    /// What is added to every position. Only a slice has any.
    pub fn origin(&self) -> usize {
        self.origin
    }

    /// The length of the flat vector.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The values in one ciphertext.
    pub fn slots(&self) -> usize {
        self.slots
    }

    /// How the flat vector lies in ciphertexts.
    pub fn flat(&self) -> Layout {
        Layout::dense(self.size, self.slots)
    }

    /// Whether the axes' offsets add up with no carry from one ciphertext into the next. Otherwise
    /// planning may take a step for each term of a contraction.
    pub fn is_tiled(&self) -> bool {
        let Layout { period, ciphertexts } = self.flat();
        ciphertexts == 1 || self.reach(&self.replicas, period) < period
    }

    /// The greatest sum of the parts of a position, each taken modulo a power of two.
    pub(super) fn reach(&self, replicas: &[Digit], modulus: usize) -> usize {
        let copies = Vec::from_iter(replicas.iter().map(|&digit| Axis::new(digit.length, [digit])));
        let most = |axis: &Axis| axis.offsets().map(|at| at & (modulus - 1)).fold(0, usize::max);
        sum(self.axes.iter().chain(&copies).map(most).chain([self.origin % modulus]))
    }

    /// What each index of an axis adds to a position. It is empty if there is no such axis.
    pub fn offsets(&self, axis: usize) -> Vec<u32> {
        self.axes.get(axis).into_iter().flat_map(Axis::offsets).map(|at| at as u32).collect()
    }

    /// How far each replica lies from the first.
    pub fn replica_offsets(&self) -> Vec<u32> {
        let copies = product(self.replicas.iter().map(|digit| digit.length));
        Axis::new(copies, self.replicas.iter().copied()).offsets().map(|at| at as u32).collect()
    }

    /// The position of each element's first replica, in row-major order of the elements.
    pub fn places(&self) -> Result<Vec<u32>> {
        let mut places = Vec::new();
        if self.count() == 0 {
            return Ok(places);
        }
        memory::reserve(&mut places, self.count())?;
        places.push(0);
        for axis in self.axes.iter().rev() {
            // Each index repeats what the later axes gave. The first is shifted last, in place.
            let done = places.len();
            for offset in axis.offsets().skip(1) {
                let start = places.len();
                places.extend_from_within(..done);
                places[start..].iter_mut().for_each(|place| *place += offset as u32);
            }
            let first = axis.offset(0) as u32;
            places[..done].iter_mut().for_each(|place| *place += first);
        }
        places.iter_mut().for_each(|place| *place += self.origin as u32);
        Ok(places)
    }

    /// The flat vector that holds these row-major values in every replica, and zero elsewhere.
    pub fn spread<T: Copy + Default>(&self, values: &[T]) -> Result<Vec<T>> {
        ensure!(
            values.len() == self.count(),
            UnfilledShape { values: values.len(), shape: self.shape() }
        );
        let (mut flat, places) = (Vec::new(), self.places()?);
        memory::reserve(&mut flat, self.size)?;
        flat.resize(self.size, T::default());
        for copy in self.replica_offsets() {
            places.iter().zip(values).for_each(|(at, &value)| flat[(at + copy) as usize] = value);
        }
        Ok(flat)
    }
}
