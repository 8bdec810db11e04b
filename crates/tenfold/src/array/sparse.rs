//! An operation as a sparse matrix, with an entry for each term. It serves layouts that digits
//! cannot describe, and the tests hold contractions against it.

use tenfold_base::{Result, ensure, memory};
use tenfold_circuits::MAX_ELEMENTS;
use tenfold_circuits::tensor::Window;

use super::operation::taps_of;
use super::shapes::row_major;
use super::{Array, Operation, Packing, Plain, Vector};

/// More are applied in pieces, which bounds the memory.
pub(super) const ENTRIES_AT_ONCE: usize = 1 << 22;

/// Refuses an irregular move of over 2^30 terms.
pub fn check_terms(terms: usize) -> Result<()> {
    ensure!(terms <= MAX_ELEMENTS, TooManyTerms { terms });
    Ok(())
}

/// Gives `visit` the row-major place of each term's output and input, and the index of its weight.
/// Each window comes with the strides of its two axes.
fn walk(
    windows: &[(Window, usize, usize)],
    [output, input, weight]: [usize; 3],
    visit: &mut impl FnMut([usize; 3]) -> Result<()>,
) -> Result<()> {
    let Some(((window, to, from), rest)) = windows.split_first() else {
        return visit([output, input, weight]);
    };
    (0..window.outputs).try_for_each(|index| {
        let first = window.stride as i64 * index as i64 + window.offset as i64;
        taps_of(window, index).try_for_each(|tap| {
            let read = (first + window.dilation as i64 * tap as i64) as usize;
            let by = index * window.weights_per_output + tap * window.weights_per_tap;
            walk(rest, [output + index * to, input + read * from, weight + by], visit)
        })
    })
}

impl Array {
    /// [`Self::contract_into`], by a sparse matrix whatever the layouts.
    pub fn contract_sparse(
        &self,
        operation: &Operation,
        weights: Option<&Plain>,
        result: &Packing,
    ) -> Result<Self> {
        self.check_operation(operation, weights, result)?;
        check_terms(operation.terms().saturating_mul(result.copies()))?;
        let (outputs, inputs) = (row_major(&operation.outputs()), row_major(&operation.inputs()));
        let mut windows =
            Vec::from_iter(operation.windows().iter().zip(outputs).map(|(&w, to)| (w, to, 0)));
        operation.order().iter().zip(inputs).for_each(|(&index, from)| windows[index].2 = from);

        let (to, from, copies) = (result.places()?, self.packing.places()?, result.copy_offsets());
        let mut entries: [Vec<u32>; 3] = Default::default();
        let most = (operation.terms() * copies.len()).min(ENTRIES_AT_ONCE + copies.len());
        entries.iter_mut().try_for_each(|list| memory::reserve(list, most))?;
        let piece = |[rows, columns, by]: &[Vec<u32>; 3], earlier: Option<Vector>| {
            let weights = weights.map(|weights| weights.numbers().take(by)).transpose()?;
            let piece = self.vector.transform(rows, columns, weights.as_ref(), result.size())?;
            if let Some(earlier) = earlier { earlier.add(&piece) } else { Ok(piece) }
        };
        let mut total = None;
        if operation.terms() > 0 {
            walk(&windows, [0; 3], &mut |[output, input, weight]| {
                if entries[0].len() >= ENTRIES_AT_ONCE {
                    total = Some(piece(&entries, total.take())?);
                    entries.iter_mut().for_each(Vec::clear);
                }
                for copy in &copies {
                    let entry = [to[output] + copy, from[input], weight as u32];
                    entries.iter_mut().zip(entry).for_each(|(list, number)| list.push(number));
                }
                Ok(())
            })?;
        }
        Ok(Self { vector: piece(&entries, total)?, packing: result.clone() })
    }
}
