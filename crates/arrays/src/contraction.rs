//! What a contraction is given, in either scheme, and what it may keep for the next time.

use std::sync::{Arc, Mutex};

use tenfold_base::Result;
use tenfold_base::memo::lock_briefly;
use tenfold_base::memory::{product, sum};
use tenfold_circuits::linear::{Budget, EncodedWeights, Form, Weight};
use tenfold_circuits::tensor::{
    self, Contraction, Count, Placement, TensorLayout, Weights, Window,
};
use tenfold_rlwe::Params;

use crate::plans::{Plan, reserve_plan};

/// The plan of a contraction with more terms is counted before it is made.
const FEW_TERMS: usize = 1 << 18;

/// A contraction without its weights, between two layouts that have an axis for each window. The
/// input holds zero wherever it has no element, and so will the output.
#[derive(Clone, PartialEq, Eq)]
pub struct Map {
    pub windows: Vec<Window>,
    pub input: TensorLayout,
    pub output: TensorLayout,
}

impl Map {
    fn placement(&self, degree: usize) -> Placement<'_> {
        let Self { input, output, .. } = self;
        Placement { input, output, degree, chained: false, zero_padded: true }
    }

    /// What its plan would cost, unless that has over `limit` diagonals.
    pub fn count(&self, degree: usize, limit: usize) -> Result<Option<Count>> {
        tensor::count(&self.windows, &self.placement(degree), limit)
    }

    pub(crate) fn plan<W: Weight>(
        &self,
        contraction: &Contraction<W>,
        degree: usize,
    ) -> Result<Plan<W>> {
        if product(self.windows.iter().flat_map(|w| [w.outputs, w.taps])) > FEW_TERMS {
            reserve_plan(self.count(degree, usize::MAX)?.map_or(usize::MAX, |count| count.bytes))?;
        }
        contraction.plan(&self.placement(degree)).map(Plan::of)
    }

    pub(crate) fn with_weights<W: Weight>(&self, weights: Weights<W>) -> Result<Contraction<W>> {
        Contraction::new(self.windows.clone(), weights)
    }
}

/// Values by their keys, for as long as a budget lasts.
pub(crate) struct Shelf<K, V>(Mutex<Vec<(K, Arc<V>)>>);

impl<K, V> Default for Shelf<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: PartialEq, V> Shelf<K, V> {
    /// The value that is kept for `key`, or else what `make` gives, with its size in bytes. The
    /// flag says whether the value is kept now.
    pub fn get(
        &self,
        key: K,
        budget: &Budget,
        make: impl FnOnce() -> Result<(V, usize)>,
    ) -> Result<(Arc<V>, bool)> {
        let find =
            |all: &[(K, Arc<V>)]| all.iter().find(|own| own.0 == key).map(|own| Arc::clone(&own.1));
        if let Some(value) = lock_briefly(&self.0).and_then(|all| find(&all)) {
            return Ok((value, true));
        }
        let (value, bytes) = make()?;
        let value = Arc::new(value);
        let Some(mut all) = lock_briefly(&self.0) else { return Ok((value, false)) };
        // Another thread may have made it meanwhile.
        if let Some(earlier) = find(&all) {
            return Ok((earlier, true));
        }
        let is_kept = budget.take(bytes);
        all.extend(is_kept.then(|| (key, Arc::clone(&value))));
        Ok((value, is_kept))
    }
}

/// All that a plaintext depends on beside its slots: the primes, how many of them it has, the bits
/// of its scale or its plaintext modulus, and whether it is dithered.
pub(crate) type Encoding = ([u8; 16], usize, u64, bool);

/// A plan, and its plaintexts in each encoding that was asked for.
pub(crate) struct Planned<W: Weight> {
    pub plan: Plan<W>,
    encodings: Shelf<Encoding, EncodedWeights>,
}

impl<W: Weight> From<Plan<W>> for Planned<W> {
    fn from(plan: Plan<W>) -> Self {
        Self { plan, encodings: Shelf::default() }
    }
}

impl<W: Weight> Planned<W> {
    /// Where to keep the plaintexts, if `cache` has room for a list of them.
    pub fn encoded(
        &self,
        cache: Option<&Cache>,
        form: Form,
        params: &Params,
        (limbs, scale, dithers): (usize, u64, bool),
    ) -> Result<Option<Arc<EncodedWeights>>> {
        let Some(Cache { budget, .. }) = cache else { return Ok(None) };
        let (plan, key) = (&self.plan.steps, (params.fingerprint(), limbs, scale, dithers));
        let make = || {
            reserve_plan(plan.encoded_bytes(form, limbs, params).min(budget.left()))?;
            Ok((
                EncodedWeights::new(plan, budget),
                sum([product([plan.plaintext_count(), 64]), 64]),
            ))
        };
        let (encoded, is_kept) = self.encodings.get(key, budget, make)?;
        Ok(is_kept.then_some(encoded))
    }
}

/// The plans and plaintexts of one array of weights. What comes first is kept, up to a limit.
pub struct Cache {
    limit: usize,
    pub(crate) budget: Arc<Budget>,
    /// By their map. The layouts' slots tell the ring's degree.
    pub(crate) real: Shelf<Map, crate::real::Matrix>,
    /// By their map and their plaintext moduli, with a plan for each of those.
    pub(crate) exact: Shelf<(Map, Vec<u64>), Vec<Planned<i128>>>,
}

impl Cache {
    pub fn new(bytes: usize) -> Self {
        Self {
            limit: bytes,
            budget: Budget::new(bytes),
            real: <_>::default(),
            exact: <_>::default(),
        }
    }

    /// The bytes that it holds.
    pub fn used(&self) -> usize {
        self.limit - self.budget.left()
    }
}
