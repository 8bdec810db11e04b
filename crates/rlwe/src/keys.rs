//! A set of evaluation keys, and how to compose a rotation that has no key of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenfold_ring::{advance, galois_step};

use crate::{KeyId, KeyShape, Params, Purpose, SwitchKey};

/// Masks are expanded until they take this much memory; later ones stay seeded.
const EXPANDED_BYTES: usize = 1 << 30;

/// Switching keys of one secret. They let their holder compute, and not decrypt.
#[derive(Clone)]
pub struct EvaluationKeys {
    id: KeyId,
    keys: BTreeMap<KeyShape, Arc<SwitchKey>>,
    /// The step of each Galois key.
    steps: BTreeSet<usize>,
    half_bytes: usize,
}

impl EvaluationKeys {
    pub fn new(id: KeyId) -> Self {
        Self { id, keys: BTreeMap::new(), steps: BTreeSet::new(), half_bytes: 0 }
    }

    pub fn id(&self) -> KeyId {
        self.id
    }

    pub fn insert(&mut self, mut key: SwitchKey, params: &Params) {
        self.half_bytes += key.shape.half_bytes(params);
        if self.half_bytes <= EXPANDED_BYTES {
            key.expand(params);
        }
        self.place(Arc::new(key), params);
    }

    /// Shares a key with another set.
    pub fn share(&mut self, key: &Arc<SwitchKey>, params: &Params) {
        self.half_bytes += key.shape.half_bytes(params);
        self.place(Arc::clone(key), params);
    }

    fn place(&mut self, key: Arc<SwitchKey>, params: &Params) {
        if let Purpose::Galois(element) = key.shape.purpose {
            self.steps.insert(galois_step(params.degree(), element));
        }
        self.keys.insert(key.shape, key);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<SwitchKey>> {
        self.keys.values()
    }

    /// The memory of the keys' bodies. Their masks take up to as much again.
    pub fn half_bytes(&self) -> usize {
        self.half_bytes
    }

    /// The fewest rotations with keys here that add up to `step`, if there are few enough.
    pub fn route(&self, step: usize, limbs: usize, params: &Params) -> Option<Vec<usize>> {
        let usable = |step: &usize| self.find(Purpose::rotation(*step, params), limbs).is_some();
        if usable(&step) {
            return Some(vec![step]);
        }
        let hops: Vec<_> = self.steps.iter().copied().filter(usable).collect();
        let mut previous = vec![None; params.degree()];
        let mut frontier = vec![0];
        for _ in 0..params.degree().ilog2() {
            for from in std::mem::take(&mut frontier) {
                for &hop in &hops {
                    let to = advance(from, hop, params.degree() / 2);
                    if to != 0 && previous[to].is_none() {
                        previous[to] = Some((from, hop));
                        frontier.push(to);
                    }
                }
            }
            if let Some(last) = previous[step] {
                return Some(
                    std::iter::successors(Some(last), |(from, _)| previous[*from])
                        .map(|(_, hop)| hop)
                        .collect(),
                );
            }
        }
        None
    }

    /// The smallest key for `purpose` that covers a ciphertext of `limbs` limbs.
    pub fn find(&self, purpose: Purpose, limbs: usize) -> Option<&Arc<SwitchKey>> {
        let (shape, key) = self.keys.range(KeyShape { purpose, limbs, digit_width: 0 }..).next()?;
        (shape.purpose == purpose).then_some(key)
    }
}
