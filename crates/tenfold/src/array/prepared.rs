//! Plain weights that are used many times.

use tenfold_arrays::Cache;
use tenfold_base::memo::lock_briefly;
use tenfold_base::{Result, threads};

use super::{Array, Encrypted, Operation, Packing, Plain};

/// The layouts that it remembers having chosen.
const MOST_CHOICES: usize = 64;

/// A plain matrix, or a convolution's kernels, that keeps the plans and plaintexts made from it.
///
/// Each layout and level of the encrypted operand has its own. They hold no key, and serve every
/// context that has the same parameters.
pub struct Prepared {
    weights: Plain<'static>,
    cache: Cache,
    /// An operation, its operand's packing, and its result's.
    choices: std::sync::Mutex<Vec<(Operation, Packing, Packing)>>,
}

impl Prepared {
    /// What it keeps by default, in bytes.
    pub const MEMORY: usize = 1 << 30;

    /// Copies the weights. Beside them it keeps what is made first, up to `memory` bytes, and makes
    /// the rest anew for each use.
    pub fn new<'a>(weights: impl Into<Plain<'a>>, memory: usize) -> Result<Self> {
        let weights = weights.into().to_owned()?;
        Ok(Self { weights, cache: Cache::new(memory), choices: <_>::default() })
    }

    /// The length of each axis of the weights.
    pub fn shape(&self) -> &[usize] {
        self.weights.shape()
    }

    /// The bytes that it keeps now, beside the weights.
    pub fn memory(&self) -> usize {
        self.cache.used()
    }

    /// NumPy's `self @ array`, in one level.
    pub fn matmul(&self, array: &Array) -> Result<Array> {
        let operation = Operation::matmul(self.shape(), array.shape(), Encrypted::Second)?;
        array.contract_prepared(&operation, self)
    }

    fn result(&self, operation: &Operation, operand: &Packing) -> Result<Packing> {
        let known = lock_briefly(&self.choices).and_then(|choices| {
            let choice = choices.iter().find(|own| own.0 == *operation && own.1 == *operand)?;
            Some(choice.2.clone())
        });
        if let Some(known) = known {
            return Ok(known);
        }
        let result = operand.after(operation, false)?;
        if let Some(mut choices) =
            lock_briefly(&self.choices).filter(|own| own.len() < MOST_CHOICES)
        {
            choices.push((operation.clone(), operand.clone(), result.clone()));
        }
        Ok(result)
    }
}

impl Array {
    /// [`Self::contract`], with weights that keep their plans and plaintexts.
    pub fn contract_prepared(&self, operation: &Operation, weights: &Prepared) -> Result<Self> {
        threads::spread(|| {
            operation.check(self.shape(), usize::MAX)?;
            let result = weights.result(operation, &self.packing)?;
            self.contracted(operation, Some(&weights.weights), Some(&weights.cache), &result)
        })
    }

    /// NumPy's `self @ matrix`, in one level.
    pub fn matmul_prepared(&self, matrix: &Prepared) -> Result<Self> {
        let operation = Operation::matmul(self.shape(), matrix.shape(), Encrypted::First)?;
        self.contract_prepared(&operation, matrix)
    }
}
