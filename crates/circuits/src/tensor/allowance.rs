//! A bound on the time and memory of planning, which is charged before either is taken.

use tenfold_base::{Result, ensure, threads};

/// A unit is about a byte that is kept, or a few nanoseconds.
pub(super) const MOST_UNITS: u64 = 1 << 32;
/// Visiting a term, or listing the offset of an index.
pub(super) const VISIT: u64 = 4;
/// Keeping a diagonal, a tile or a piece of one.
pub(super) const ITEM: u64 = 64;

/// A few stored numbers can describe any amount of planning. So a reader allows each plan
/// `FREE_UNITS`, and `UNITS_PER_BYTE` more for each byte of its weights and its padding.
const FREE_UNITS: u64 = 1 << 16;
const UNITS_PER_BYTE: u64 = 1 << 10;

pub(super) struct Allowance {
    limit: u64,
    pub spent: u64,
}

impl Allowance {
    pub fn new(limit: u64) -> Self {
        Self { limit: limit.min(MOST_UNITS), spent: 0 }
    }

    /// What so many stored bytes pay for.
    pub fn of_bytes(bytes: usize) -> Self {
        Self::new((bytes as u64).saturating_mul(UNITS_PER_BYTE).saturating_add(FREE_UNITS))
    }

    /// The bytes that pay for twice what was spent, so that a later release may count differently.
    pub fn price(&self) -> usize {
        (2 * self.spent).saturating_sub(FREE_UNITS).div_ceil(UNITS_PER_BYTE) as usize
    }

    /// The greatest allowance, of which so much is gone.
    pub fn after(spent: u64) -> Self {
        Self { limit: MOST_UNITS, spent }
    }

    pub fn is_overdrawn(&self) -> bool {
        self.spent > self.limit
    }

    /// Pays for `count` things of so many units each.
    pub fn spend(&mut self, count: usize, units: u64) -> Result<()> {
        let before = self.spent;
        self.spent = before.saturating_add(units.saturating_mul(count as u64));
        ensure!(
            !self.is_overdrawn(),
            Memory,
            "this operation has too many terms or diagonals to plan. Work on smaller pieces."
        );
        if before >> 20 == self.spent >> 20 { Ok(()) } else { threads::checkpoint() }
    }
}
