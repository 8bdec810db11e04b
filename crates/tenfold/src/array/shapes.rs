//! Shapes and strides, by NumPy's rules.

use tenfold_base::{Result, ensure, memory};

pub(super) fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &length| count.saturating_mul(length))
}

pub(super) fn check_axis(axis: usize, shape: &[usize]) -> Result<()> {
    ensure!(axis < shape.len(), NoSuchAxis { axis, axes: shape.len() });
    Ok(())
}

/// The shape without its axes of length 1, which change no element's place. One axis always stays.
pub(super) fn squeezed(shape: &[usize]) -> Vec<usize> {
    let axes = Vec::from_iter(shape.iter().copied().filter(|&length| length != 1));
    if axes.is_empty() { vec![1] } else { axes }
}

/// The permutation that undoes `axes`, if that names each axis once.
pub(super) fn inverse(axes: &[usize]) -> Option<Vec<usize>> {
    (0..axes.len()).map(|axis| axes.iter().position(|&named| named == axis)).collect()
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
