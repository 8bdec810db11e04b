//! Where an array's elements lie in its flat vector.

use tenfold_base::{Error, Result, ensure, memory, proto};
use tenfold_circuits::{Layout, MAX_ELEMENTS};

/// Of a stored array. NumPy 1 has no more.
const MAX_AXES: usize = 32;

/// The positions that `size` values take: a power of two, or whole ciphertexts of `slots` each.
pub fn room(size: usize, slots: usize) -> usize {
    Layout::dense(size, slots).positions()
}

/// A shape, and the position of each of its elements in a vector.
///
/// The order is row-major, unless there is a batch axis. That axis then varies fastest, and is
/// padded to the [`room`] that it takes, so that a rotation never mixes two samples. Whatever
/// treats each sample alike then needs few rotations, or none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packing {
    shape: Vec<usize>,
    batch_axis: Option<usize>,
    slots: usize,
}

/// The padding of a batch axis: of every `stride` positions, only the first `held` have values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gaps {
    /// The length of the batch axis.
    pub held: usize,
    /// The room that it takes.
    pub stride: usize,
}

impl Packing {
    /// For ciphertexts of `slots` values. An empty array, or one of a single axis, is row-major
    /// whatever `batch_axis` is.
    pub fn new(shape: &[usize], batch_axis: Option<usize>, slots: usize) -> Result<Self> {
        batch_axis.iter().try_for_each(|&axis| check_axis(axis, shape))?;
        let batch_axis = batch_axis.filter(|_| shape.len() > 1 && !shape.contains(&0));
        let packing = Self { shape: shape.to_vec(), batch_axis, slots };
        let fits = packing.count() <= MAX_ELEMENTS && packing.size() <= MAX_ELEMENTS;
        ensure!(fits, ShapeTooLarge { shape: packing.shape });
        Ok(packing)
    }

    /// [`Self::new`], for a shape that a file may hold.
    pub(super) fn storable(
        shape: &[usize],
        batch_axis: Option<usize>,
        slots: usize,
    ) -> Result<Self> {
        ensure!(shape.len() <= MAX_AXES, TooManyAxes { axes: shape.len(), limit: MAX_AXES });
        // NumPy limits the other axes of an empty array too.
        let others = Vec::from_iter(shape.iter().map(|&length| length.max(1)));
        ensure!(count(&others) <= MAX_ELEMENTS, ShapeTooLarge { shape: shape.to_vec() });
        Self::new(shape, batch_axis, slots)
    }

    pub(super) fn from_proto(message: &proto::ArrayShape, slots: usize) -> Result<Self> {
        let size = |number: u64| usize::try_from(number).unwrap_or(usize::MAX);
        let shape = Vec::from_iter(message.axes.iter().copied().map(size));
        Self::storable(&shape, message.batch_axis.map(|axis| size(axis.into())), slots)
            .map_err(|_| Error::malformed("its shape is not its size"))
    }

    pub(super) fn to_proto(&self) -> proto::ArrayShape {
        let axes = self.shape.iter().map(|&length| length as u64).collect();
        proto::ArrayShape { axes, batch_axis: self.batch_axis.map(|axis| axis as u32) }
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The axis that lies along the slots, if the order is not row-major.
    pub fn batch_axis(&self) -> Option<usize> {
        self.batch_axis
    }

    /// The values in one ciphertext.
    pub fn slots(&self) -> usize {
        self.slots
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        count(&self.shape)
    }

    /// The length of the vector, which ends at the last element and is never empty.
    pub fn size(&self) -> usize {
        match self.gaps() {
            Some(Gaps { held, stride }) => (self.count() / held - 1) * stride + held,
            None => self.count().max(1),
        }
    }

    /// The positions that the vector takes.
    pub fn room(&self) -> usize {
        room(self.size(), self.slots)
    }

    /// Whether some position of the vector holds no element, and must stay 0.
    pub fn has_gaps(&self) -> bool {
        self.size() != self.count()
    }

    /// The padding between elements, if there is any.
    pub fn gaps(&self) -> Option<Gaps> {
        let held = self.shape[self.batch_axis?];
        let stride = room(held, self.slots);
        (held < stride && held < self.count()).then_some(Gaps { held, stride })
    }

    /// The batch axis of a result of this shape: its own, if that is still in its place.
    pub fn batch_axis_in(&self, shape: &[usize]) -> Option<usize> {
        self.batch_axis.filter(|&axis| shape.get(axis) == Some(&self.shape[axis]))
    }

    /// The packing of a result of this shape.
    pub(super) fn like(&self, shape: &[usize]) -> Result<Self> {
        Self::storable(shape, self.batch_axis_in(shape), self.slots)
    }

    /// The position of each element, in row-major order.
    pub fn places(&self) -> Result<Vec<u32>> {
        positions(&self.shape, &self.strides())
    }

    /// For each axis, how far apart its neighbouring elements lie.
    pub(super) fn strides(&self) -> Vec<usize> {
        let Some(axis) = self.batch_axis else { return row_major(&self.shape) };
        let mut moved = self.shape.clone();
        let batch = moved.remove(axis);
        moved.push(room(batch, self.slots));
        let mut strides = row_major(&moved);
        strides[axis..].rotate_right(1);
        strides
    }
}

pub(super) fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &length| count.saturating_mul(length))
}

pub(super) fn check_axis(axis: usize, shape: &[usize]) -> Result<()> {
    ensure!(axis < shape.len(), NoSuchAxis { axis, axes: shape.len() });
    Ok(())
}

pub(super) fn row_major(shape: &[usize]) -> Vec<usize> {
    (1..=shape.len()).map(|next| count(&shape[next..])).collect()
}

/// The shape that both broadcast to, by NumPy's rule.
pub(super) fn broadcast(left: &[usize], right: &[usize]) -> Result<Vec<usize>> {
    let (long, short) = if left.len() < right.len() { (right, left) } else { (left, right) };
    let mut shape = long.to_vec();
    for (length, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        let fits = *length == other || *length == 1 || other == 1;
        ensure!(fits, NoBroadcast { left: left.to_vec(), right: right.to_vec() });
        *length = if other == 1 { *length } else { other };
    }
    Ok(shape)
}

/// The strides of an array that is broadcast to `rank` axes: 0 along those that repeat it.
pub(super) fn repeating(shape: &[usize], strides: &[usize], rank: usize) -> Vec<usize> {
    let own = shape.iter().zip(strides).map(|(&length, &stride)| stride * usize::from(length > 1));
    std::iter::repeat_n(0, rank - shape.len()).chain(own).collect()
}

/// For each index into `shape`, in row-major order, the sum of its parts times `strides`. Those
/// are positions in a vector, and so fit 32 bits.
pub(super) fn positions(shape: &[usize], strides: &[usize]) -> Result<Vec<u32>> {
    let mut positions = Vec::new();
    memory::reserve(&mut positions, count(shape))?;
    positions.resize(count(shape), 0);
    if positions.is_empty() {
        return Ok(positions);
    }
    // The first `done` are right. Each further axis repeats them, a stride further each time.
    let mut done = 1;
    for (&length, &stride) in shape.iter().zip(strides).rev() {
        let (first, rest) = positions[..done * length].split_at_mut(done);
        for (block, index) in rest.chunks_exact_mut(done).zip(1..) {
            let offset = (index * stride) as u32;
            block.iter_mut().zip(&*first).for_each(|(position, start)| *position = start + offset);
        }
        done *= length;
    }
    Ok(positions)
}
