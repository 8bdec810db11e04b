//! Where an array's elements lie in its flat vector.

use tenfold_arrays::real::Occupied;
use tenfold_base::{Error, Result, ensure, proto};
use tenfold_circuits::MAX_ELEMENTS;
use tenfold_circuits::tensor::{Digit, TensorLayout};

use super::shapes::{broadcast, check_axis, count, squeezed};
use super::stages::digits_of;
use super::tiling::{Tiling, room};

/// Of a stored array. NumPy 1 has no more.
const MAX_AXES: usize = 32;
/// Stored beside a layout. Releases that know no layouts find no such axis, and refuse the file.
const NO_AXIS: u32 = u32::MAX;

/// A shape, and the position of each of its elements in a vector.
///
/// Each shape has one *canonical* layout, which [`Tiling`] and the batch axis decide. A transpose
/// or a reshape only relabels the positions, and so may leave another. Moving the elements from
/// one layout to another takes a level.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packing {
    shape: Vec<usize>,
    batch_axis: Option<usize>,
    tiling: Tiling,
    /// Of the elements in row-major order. Its axes are the shape's that are longer than 1, unless
    /// digits cannot describe those: then they are the axes from before a reshape.
    layout: TensorLayout,
    is_canonical: bool,
    spare: bool,
}

impl Packing {
    /// The canonical packing. An empty array, or one of a single axis, ignores `batch_axis`.
    pub fn new(shape: &[usize], batch_axis: Option<usize>, tiling: Tiling) -> Result<Self> {
        batch_axis.iter().try_for_each(|&axis| check_axis(axis, shape))?;
        let is_empty = shape.contains(&0);
        let batch_axis = batch_axis.filter(|_| shape.len() > 1 && !is_empty);
        let too_large = || Error::ShapeTooLarge { shape: shape.to_vec() };
        if count(shape) > MAX_ELEMENTS {
            return Err(too_large());
        }
        let layout = tiling.layout(if is_empty { &[] } else { shape }, batch_axis);
        let (shape, layout) = (shape.to_vec(), layout.map_err(|_| too_large())?);
        Ok(Self { shape, batch_axis, tiling, layout, is_canonical: true, spare: false })
    }

    /// Refuses a shape that no file may hold.
    pub(super) fn storable(self) -> Result<Self> {
        let shape = &self.shape;
        ensure!(shape.len() <= MAX_AXES, TooManyAxes { axes: shape.len(), limit: MAX_AXES });
        // NumPy limits the other axes of an empty array too.
        let others = Vec::from_iter(shape.iter().map(|&length| length.max(1)));
        ensure!(count(&others) <= MAX_ELEMENTS, ShapeTooLarge { shape: self.shape });
        Ok(self)
    }

    /// The canonical packing of a result of this shape. It keeps the batch axis, if that is still
    /// in its place.
    pub fn like(&self, shape: &[usize]) -> Result<Self> {
        let batch_axis = self.batch_axis.filter(|&axis| shape.get(axis) == Some(&self.shape[axis]));
        Self::new(shape, batch_axis, self.tiling)
    }

    /// A result of this shape whose axes lie as `digits` say, each from its lowest digit up.
    pub fn arranged(&self, shape: &[usize], digits: &[Vec<Digit>]) -> Result<Self> {
        let layout = TensorLayout::new(shape, digits, &[], self.slots())?;
        Ok(self.like(shape)?.laid_out(layout, false))
    }

    /// This canonical packing's elements, in another layout of as many.
    pub(super) fn laid_out(self, layout: TensorLayout, spare: bool) -> Self {
        let layout = layout.reshape(&squeezed(&self.shape)).unwrap_or(layout);
        let is_canonical = layout == self.layout;
        Self { layout, is_canonical, spare: spare && !is_canonical, ..self }
    }

    /// The same positions in the same order, under another shape.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        let values = self.count();
        ensure!(count(shape) == values, UnfilledShape { values, shape: shape.to_vec() });
        if shape == self.shape {
            return Ok(self.clone());
        }
        // With a batch axis, a reshape is allowed a level.
        let spare = self.spare || self.batch_axis.is_some();
        Ok(self.like(shape)?.laid_out(self.layout.clone(), spare))
    }

    /// The packing in which the array meets plain values of this shape elementwise.
    pub fn beside(&self, shape: &[usize]) -> Result<Self> {
        let shape = broadcast(&self.shape, shape)?;
        if count(&shape) == self.count() { self.reshaped(&shape) } else { self.like(&shape) }
    }

    /// The packing in which two arrays meet elementwise, given the depth that each has left.
    ///
    /// The deeper one moves, which costs the result nothing. If they are equally deep the result
    /// loses a level either way, and is then made canonical.
    pub fn meeting(&self, depth: usize, other: &Self, other_depth: usize) -> Result<Self> {
        let shape = broadcast(&self.shape, &other.shape)?;
        let whole = |own: &Self| (own.count() == count(&shape)).then(|| own.reshaped(&shape));
        let (left, right) = (whole(self).transpose()?, whole(other).transpose()?);
        let (chosen, depth, beside) = match (left, right) {
            (Some(left), Some(right)) => {
                let (same, spare) = (left.layout == right.layout, left.spare && right.spare);
                let is_right = (other_depth, !right.is_canonical) < (depth, !left.is_canonical);
                let chosen = if is_right { right } else { left };
                return match (same, depth == other_depth) {
                    (true, _) => Ok(Self { spare, ..chosen }),
                    (false, true) => chosen.like(&shape),
                    (false, false) => Ok(chosen),
                };
            }
            (Some(left), None) => (left, depth, other_depth),
            (None, Some(right)) => (right, other_depth, depth),
            (None, None) => return if other_depth < depth { other } else { self }.like(&shape),
        };
        // If the broadcast takes the result a level down, the spare level must be used now.
        if chosen.spare && beside <= depth { chosen.like(&shape) } else { Ok(chosen) }
    }

    pub(super) fn from_proto(message: &proto::ArrayShape, tiling: Tiling) -> Result<Self> {
        let size = |number: u64| usize::try_from(number).unwrap_or(usize::MAX);
        let shape = Vec::from_iter(message.axes.iter().copied().map(size));
        let canonical = |axis: Option<u32>, tiling| {
            Self::new(&shape, axis.map(|axis| size(axis.into())), tiling)
                .and_then(Self::storable)
                .map_err(|_| Error::malformed("its shape is not its size"))
        };
        let Some(stored) = &message.layout else {
            let layout = canonical(message.batch_axis, Tiling::none(tiling.slots))?.layout;
            return Ok(canonical(message.batch_axis, tiling)?.laid_out(layout, message.spare));
        };
        let packing = canonical(message.layout_batch_axis, tiling)?;
        let layout = TensorLayout::from_proto(Some(stored), tiling.slots)?;
        let normal = digits_of(&layout).and_then(|digits| {
            let normal =
                TensorLayout::new(&layout.shape(), &digits, layout.replicas(), tiling.slots);
            normal.and_then(|normal| normal.with_size(layout.size())).ok()
        });
        let fills_top =
            |copies: &Digit| copies.length.checked_mul(copies.stride) == Some(layout.flat().period);
        ensure!(
            message.batch_axis == Some(NO_AXIS)
                && layout.count() == packing.count()
                && layout.count() > 1
                && normal.is_some_and(|normal| normal == layout)
                && layout.replicas().len() <= 1
                && layout.replicas().iter().all(fills_top),
            malformed,
            "its layout does not fit its shape"
        );
        Ok(packing.laid_out(layout, message.spare))
    }

    pub(super) fn to_proto(&self) -> proto::ArrayShape {
        let axes = self.shape.iter().map(|&length| length as u64).collect();
        let axis = self.batch_axis.map(|axis| axis as u32);
        if self.is_untiled() {
            let spare = self.spare;
            return proto::ArrayShape { axes, batch_axis: axis, spare, ..Default::default() };
        }
        let (layout, spare) = (Some(self.layout.to_proto()), self.spare);
        proto::ArrayShape {
            axes,
            batch_axis: Some(NO_AXIS),
            layout,
            layout_batch_axis: axis,
            spare,
        }
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The axis that its owner asked to have along the slots.
    pub fn batch_axis(&self) -> Option<usize> {
        self.batch_axis
    }

    /// What decides the canonical layouts of its results.
    pub fn tiling(&self) -> Tiling {
        self.tiling
    }

    /// The values in one ciphertext.
    pub fn slots(&self) -> usize {
        self.tiling.slots
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        count(&self.shape)
    }

    /// The length of the vector, which ends at the last element and is never empty.
    pub fn size(&self) -> usize {
        self.layout.size()
    }

    /// The positions that the vector takes.
    pub fn room(&self) -> usize {
        room(self.size(), self.slots())
    }

    /// Whether it is the layout that its shape has when it is encrypted.
    pub fn is_canonical(&self) -> bool {
        self.is_canonical
    }

    /// Whether the array has a level more than its operations were allowed to leave it, which pays
    /// for a move to the canonical layout.
    pub fn spare(&self) -> bool {
        self.spare
    }

    /// The packing of a result that has, or has not, saved a level. See [`Self::spare`].
    pub fn with_spare(&self, spare: bool) -> Self {
        Self { spare: spare && !self.is_canonical, ..self.clone() }
    }

    /// Whether the elements lie as they would with no tiles and no views.
    pub fn is_untiled(&self) -> bool {
        let untiled = Self::new(&self.shape, self.batch_axis, Tiling::none(self.slots()));
        untiled.is_ok_and(|untiled| untiled.layout == self.layout)
    }

    /// Whether the elements lie in row-major order, with nothing between them.
    pub fn is_row_major(&self) -> bool {
        let dense = TensorLayout::row_major(&self.layout.shape(), self.slots());
        dense.is_ok_and(|dense| dense == self.layout)
    }

    /// Whether some position of the vector holds no element, and must stay 0.
    pub fn has_gaps(&self) -> bool {
        self.size() != self.count() * self.copies()
    }

    /// How often the vector holds each element. A sum along a tiled axis may leave several copies.
    pub fn copies(&self) -> usize {
        self.layout.replicas().iter().map(|copies| copies.length).product()
    }

    /// How far each copy lies from the first.
    pub fn copy_offsets(&self) -> Vec<u32> {
        self.layout.replica_offsets()
    }

    /// The positions whose values a check must look at.
    pub fn occupied(&self) -> Occupied {
        match self.batch_axis {
            _ if !self.has_gaps() => Occupied::All,
            Some(axis) if self.is_canonical => {
                let held = self.shape[axis];
                Occupied::Runs { held, stride: room(held, self.slots()) }
            }
            _ => Occupied::Elements(self.layout.clone()),
        }
    }

    /// For each axis, its digits from the lowest up, if digits describe it and it has no copies.
    pub fn digits(&self) -> Option<Vec<Vec<Digit>>> {
        digits_of(&self.layout.reshape(&self.shape).filter(|_| self.copies() == 1)?)
    }

    /// Of the elements in row-major order, under a shape that may not be the array's.
    pub(super) fn layout(&self) -> &TensorLayout {
        &self.layout
    }

    /// The position of each element's first copy, in row-major order.
    pub fn places(&self) -> Result<Vec<u32>> {
        if self.count() == 0 { Ok(Vec::new()) } else { self.layout.places() }
    }
}
