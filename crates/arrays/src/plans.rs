//! Plans of matrices, made and applied only if they fit in memory.

use std::sync::Arc;

use tenfold_base::{Result, threads};
use tenfold_circuits::Layout;
use tenfold_circuits::linear::{Entry, Form, LinearPlan, Weight};
use tenfold_rlwe::EvaluationKeys;

use crate::Keyring;
use crate::memory::reserve;

const WHAT: &str = "this matrix product or rearrangement";
const FIX: &str = "It takes a rotation for each distance that values move. Rearrange the values \
                   before encrypting them, give encrypt a batch axis, or work on smaller pieces.";

/// Memory for planning. An entry takes up to `ENTRY_BYTES`, if it starts a new diagonal, and each
/// earlier entry takes up to `GROWTH_BYTES` more while a table is resized. Memory is asked for
/// after every `ENTRIES_AT_ONCE` entries.
const ENTRY_BYTES: usize = 320;
const GROWTH_BYTES: usize = 64;
const ENTRIES_AT_ONCE: usize = 1 << 17;

pub(crate) fn reserve_plan(bytes: usize) -> Result<()> {
    reserve(bytes, WHAT, FIX)
}

pub(crate) struct Plan<W: Weight> {
    pub steps: LinearPlan<W>,
}

impl<W: Weight> Plan<W> {
    pub fn new(
        entries: impl Iterator<Item = Entry<W>>,
        input: Layout,
        output: Layout,
        degree: usize,
    ) -> Result<Self> {
        let mut room = Ok(());
        let entries = entries.enumerate().map_while(|(count, entry)| {
            if (count + 1) % ENTRIES_AT_ONCE == 0 {
                let growth = count.saturating_mul(GROWTH_BYTES);
                room = reserve_plan(growth.saturating_add(ENTRIES_AT_ONCE * ENTRY_BYTES));
            }
            room.is_ok().then_some(entry)
        });
        let steps = LinearPlan::new(entries, input, output, degree)?;
        room.map(|()| Self::of(steps))
    }

    pub fn of(steps: LinearPlan<W>) -> Self {
        Self { steps }
    }

    /// The keys for `copies` applications side by side, if those fit in memory with them.
    pub fn keys(
        &self,
        form: Form,
        copies: usize,
        limbs: usize,
        keyring: &Keyring,
    ) -> Result<Arc<EvaluationKeys>> {
        let each = self.steps.working_bytes(form, limbs, keyring.params(), threads::width());
        let bytes = copies.saturating_mul(each);
        reserve(bytes, WHAT, FIX)?;
        let keys = keyring.for_rotations(self.steps.rotations(), limbs)?;
        reserve(bytes, WHAT, FIX).map(|()| keys)
    }
}
