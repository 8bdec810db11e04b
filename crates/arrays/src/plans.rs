//! Plans of matrices, made and applied only if they fit in memory.

use std::sync::Arc;

use tenfold_base::memory::product;
use tenfold_base::{Result, threads};
use tenfold_circuits::Layout;
use tenfold_circuits::linear::{Entry, LinearPlan, Weight};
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
/// The diagonals that one thread holds encoded.
const PLAINTEXTS_AT_ONCE: usize = 256;

pub(crate) fn reserve_plan(bytes: usize) -> Result<()> {
    reserve(bytes, WHAT, FIX)
}

pub(crate) struct Plan<W: Weight> {
    pub steps: LinearPlan<W>,
    /// The most output ciphertexts that are open at once. An output is open from the first input
    /// ciphertext that adds to it until the last.
    open: usize,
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
        Self { open: steps.open_outputs(), steps }
    }

    /// The memory of applying it: each open output holds a sum for each of its giant steps.
    fn working_bytes(&self, limbs: usize, keyring: &Keyring) -> usize {
        let (plan, params) = (&self.steps, keyring.params());
        let (inputs, outputs) = (plan.input().ciphertexts, plan.output().ciphertexts);
        let ([hoisted, babies, giants], diagonals) =
            (plan.rotation_counts(), plan.diagonal_count());
        let open = if plan.has_baby_steps() { self.open } else { outputs };
        let pending = open * (giants.div_ceil(outputs) + 1);
        let arriving = if hoisted > 1 { pending.min(diagonals / inputs) } else { 0 };
        let ciphertexts = pending + arriving + 2 * babies / hoisted.max(1) + outputs + limbs;
        let plaintexts = diagonals.min(PLAINTEXTS_AT_ONCE * threads::width());
        let words =
            product([ciphertexts, params.degree()]).saturating_add(plaintexts * plan.period());
        product([2, words, plan.plaintext_limbs(limbs, params), size_of::<u64>()])
    }

    /// The keys for `copies` applications side by side, if those fit in memory with them.
    pub fn keys(
        &self,
        copies: usize,
        limbs: usize,
        keyring: &Keyring,
    ) -> Result<Arc<EvaluationKeys>> {
        let bytes = copies.saturating_mul(self.working_bytes(limbs, keyring));
        reserve(bytes, WHAT, FIX)?;
        let keys = keyring.for_rotations(self.steps.rotations(), limbs)?;
        reserve(bytes, WHAT, FIX).map(|()| keys)
    }
}
