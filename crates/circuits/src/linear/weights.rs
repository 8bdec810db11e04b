//! A plan's weights as plaintexts, cached or not, or as ciphertexts.

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use tenfold_base::memory::{product, sum};
use tenfold_base::{Result, ensure, threads};
use tenfold_ckks::coefficient_count;
use tenfold_ring::{Block, Poly, Prime, Strip, StripShape};
use tenfold_rlwe::{Ciphertext, Evaluator, Lazy, Params, Quadratic};

use super::apply::{Factors, Sums, plus};
use super::panels::{KEPT_BYTES, Sizes};
use super::schedule::{BlockPlan, Factor, Round, Schedule};
use super::{Encoder, LinearPlan, Weight};

/// Bytes that caches may still take.
pub struct Budget(AtomicUsize);

impl Budget {
    pub fn new(bytes: usize) -> Arc<Self> {
        Arc::new(Self(AtomicUsize::new(bytes)))
    }

    pub fn left(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Whether so many bytes were left. If so, they are now spent.
    pub fn take(&self, bytes: usize) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).is_ok()
    }
}

/// How a plan's plaintexts meet its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Real slots, whose plaintexts are held as halves.
    Real,
    /// Real slots, where each input is two of the plan's: the first plus `X^(N/2)` times the second.
    Paired,
    /// Integers, as in BFV.
    Exact,
    /// The diagonals are ciphertexts.
    Encrypted,
}

impl Form {
    fn of<W, E: Encoder<W>>() -> Self {
        if E::REAL { Self::Real } else { Self::Exact }
    }
}

/// A cell for each strip of a schedule.
type Shelf = Vec<OnceLock<Arc<Strip>>>;

/// The plaintexts of one plan, at one level and scale. Those that come first stay until the budget
/// is spent: a model scans its weights in order, so evicting any would only evict the next needed.
pub struct EncodedWeights {
    budget: Arc<Budget>,
    /// Made at the first use.
    schedule: OnceLock<(Schedule, Shelf)>,
}

impl EncodedWeights {
    pub fn new<W: Weight>(_: &LinearPlan<W>, budget: &Arc<Budget>) -> Self {
        Self { budget: Arc::clone(budget), schedule: OnceLock::new() }
    }

    pub(super) fn schedule<W: Weight>(
        &self,
        plan: &LinearPlan<W>,
        sizes: Sizes,
    ) -> Result<&(Schedule, Shelf)> {
        let own = match self.schedule.get() {
            Some(own) => own,
            None => {
                let schedule = Schedule::new(plan, sizes)?;
                let cells = vec![OnceLock::new(); schedule.strip_count()];
                self.schedule.get_or_init(|| (schedule, cells))
            }
        };
        ensure!(own.0.sizes == sizes, malformed, "weights were encoded for another level");
        Ok(own)
    }
}

impl<W: Weight> LinearPlan<W> {
    /// The product, one ciphertext for each of the output's, with ModDown and the rescale pending.
    pub fn apply<E: Encoder<W>>(
        &self,
        inputs: &[&Ciphertext],
        limbs: usize,
        evaluator: Evaluator,
        encoder: &E,
        cache: Option<&EncodedWeights>,
    ) -> Result<Vec<Lazy<'static>>> {
        self.apply_plain(Form::of::<W, E>(), inputs, limbs, evaluator, encoder, cache)
    }

    /// Twice what [`Self::apply`] gives, from inputs in the form [`Form::Paired`]. The real part of
    /// `(x + iy)(v - iw)` is `xv + yw`, so this takes half the products and baby steps, and one
    /// conjugation of each output. Steps must be even, as they are in a group, to leave `i` as it is.
    pub fn apply_paired(
        &self,
        inputs: &[&Ciphertext],
        limbs: usize,
        evaluator: Evaluator,
        encoder: &impl Encoder<W>,
        cache: Option<&EncodedWeights>,
    ) -> Result<Vec<Lazy<'static>>> {
        ensure!(self.group_size(evaluator.params) > 1, malformed, "a lone sample is paired");
        self.apply_plain(Form::Paired, inputs, limbs, evaluator, encoder, cache)
    }

    fn apply_plain(
        &self,
        form: Form,
        inputs: &[&Ciphertext],
        limbs: usize,
        evaluator: Evaluator,
        encoder: &impl Encoder<W>,
        cache: Option<&EncodedWeights>,
    ) -> Result<Vec<Lazy<'static>>> {
        let none = EncodedWeights::new(self, &Budget::new(0));
        let plain =
            Plain::new(self, form, encoder, cache.unwrap_or(&none), limbs, evaluator.params)?;
        self.run(plain.schedule, inputs, limbs, evaluator, &plain)
    }

    /// Every plaintext, made now.
    pub fn encode_all<E: Encoder<W>>(
        &self,
        encoder: &E,
        limbs: usize,
        params: &Params,
    ) -> Result<EncodedWeights> {
        let weights = EncodedWeights::new(self, &Budget::new(usize::MAX));
        let plain = Plain::new(self, Form::of::<W, E>(), encoder, &weights, limbs, params)?;
        threads::try_map(plain.schedule.blocks.len(), |block| plain.strips(block))?;
        Ok(weights)
    }

    /// As [`Self::apply`], given an encryption of the [`Self::slots`] of each diagonal.
    pub fn apply_encrypted(
        &self,
        inputs: &[&Ciphertext],
        limbs: usize,
        evaluator: Evaluator,
        diagonals: &[Ciphertext],
    ) -> Result<Vec<Lazy<'static>>> {
        let schedule = &Schedule::new(self, self.sizes(Form::Encrypted, limbs, evaluator.params))?;
        self.run(schedule, inputs, limbs, evaluator, &Encrypted { diagonals, schedule, evaluator })
    }

    pub(super) fn plaintext_basis<'p>(&self, limbs: usize, params: &'p Params) -> &'p [Prime] {
        &params.extended(limbs)[..self.plaintext_limbs(limbs, params)]
    }

    /// How many values of each limb of a plaintext are held.
    pub(super) fn plaintext_width(&self, form: Form, params: &Params) -> usize {
        let count =
            coefficient_count(self.plaintext_period * self.group_size(params)).min(params.degree());
        match (form, self.plaintext_period == 1) {
            (Form::Encrypted, _) => 0,
            (Form::Paired, true) => 2,
            (_, true) => 1,
            (Form::Real, false) => Poly::stored_width(count / 2),
            (_, false) => Poly::stored_width(count),
        }
    }

    pub(super) fn sizes(&self, form: Form, limbs: usize, params: &Params) -> Sizes {
        let basis = self.plaintext_basis(limbs, params);
        let width = self.plaintext_width(form, params);
        Sizes {
            ciphertext: product([2, basis.len(), params.degree(), size_of::<u64>()]),
            plaintext: sum(basis.iter().map(|q| q.packed_bytes(width))),
            sharing: if form == Form::Paired { 2 } else { 1 },
        }
    }

    /// About what [`EncodedWeights`] takes once it is full.
    pub fn encoded_bytes(&self, form: Form, limbs: usize, params: &Params) -> usize {
        let Sizes { plaintext, sharing, .. } = self.sizes(form, limbs, params);
        product([self.plaintext_count().div_ceil(sharing), plaintext])
    }

    /// The memory of applying it on so many threads, with its outputs but not its inputs or its
    /// cache.
    pub fn working_bytes(
        &self,
        form: Form,
        limbs: usize,
        params: &Params,
        threads: usize,
    ) -> usize {
        let (sizes, primes) = (self.sizes(form, limbs, params), params.extended(limbs).len());
        let unpacked = product([self.plaintext_width(form, params), primes + 1, size_of::<u64>()]);
        // A key switch holds its digits and two ciphertexts.
        let switching = limbs.div_ceil(params.digit_width()) + 4;
        let switching = switching * threads.min(self.diagonals.len());
        let polynomials = sum([product([2, self.output.ciphertexts]), switching]);
        let ciphertexts = product([polynomials, primes, params.degree(), size_of::<u64>()]);
        sum([ciphertexts, Schedule::bytes(self, sizes, unpacked, threads)])
    }
}

struct Plain<'a, W: Weight, E> {
    plan: &'a LinearPlan<W>,
    form: Form,
    encoder: &'a E,
    schedule: &'a Schedule,
    cached: (&'a Shelf, &'a Budget),
    /// What the cache has no room for, and a later round of this run needs again.
    kept: (Shelf, Arc<Budget>),
    basis: &'a [Prime],
    limbs: usize,
    params: &'a Params,
}

impl<'a, W: Weight, E: Encoder<W>> Plain<'a, W, E> {
    fn new(
        plan: &'a LinearPlan<W>,
        form: Form,
        encoder: &'a E,
        cache: &'a EncodedWeights,
        limbs: usize,
        params: &'a Params,
    ) -> Result<Self> {
        let (schedule, shelf) = cache.schedule(plan, plan.sizes(form, limbs, params))?;
        let kept = (vec![OnceLock::new(); shelf.len()], Budget::new(KEPT_BYTES));
        let (cached, basis) = ((shelf, &*cache.budget), plan.plaintext_basis(limbs, params));
        Ok(Self { plan, form, encoder, schedule, cached, kept, basis, limbs, params })
    }

    fn strips(&self, block: usize) -> Result<Vec<Arc<Strip>>> {
        let block = &self.schedule.blocks[block];
        threads::try_map_owned(block.strips.clone().collect(), |number| self.strip(block, number))
    }

    fn strip(&self, block: &BlockPlan, number: usize) -> Result<Arc<Strip>> {
        let shelves = [self.cached, (&self.kept.0, &*self.kept.1)];
        if let Some(strip) = shelves.iter().find_map(|shelf| shelf.0[number].get()) {
            return Ok(Arc::clone(strip));
        }
        let (factors, rows) = (block.strip(number), block.rows);
        let shape =
            |width, mirrored| StripShape { rows, terms: factors.len() / rows, width, mirrored };
        let strip = Arc::new(if self.plan.plaintext_period == 1 {
            let (values, width) = (self.constants(factors)?, self.schedule.sizes.sharing);
            Strip::new(shape(width, false), self.basis, |at, limb| &values[limb][at * width..])
        } else {
            let plains = threads::try_map(factors.len(), |at| self.plaintext(factors[at]))?;
            let shape = shape(plains[0].width(), self.form == Form::Real);
            Strip::new(shape, self.basis, |at, limb| &plains[at][limb])
        });
        let mut shelves = shelves[..1 + usize::from(block.recurs)].iter();
        if let Some((cells, _)) = shelves.find(|(_, budget)| budget.take(strip.bytes())) {
            cells[number].get_or_init(|| Arc::clone(&strip));
        }
        Ok(strip)
    }

    /// The evaluations of each factor, side by side: one, or for a pair one for each half.
    fn constants(&self, factors: &[Factor]) -> Result<Poly> {
        let number = |own: &Option<u32>| own.and_then(|n| self.plan.scalar(n as usize));
        let numbers = factors.iter().flat_map(|factor| &factor[..self.schedule.sizes.sharing]);
        let numbers = Vec::from_iter(numbers.map(|own| number(own).unwrap_or_default()));
        let mut limbs = self.encoder.constants(&numbers, self.basis)?.into_limbs();
        for (limb, q) in limbs.iter_mut().zip(self.basis).filter(|_| self.form == Form::Paired) {
            for pair in limb.as_chunks_mut().0 {
                let [real, imaginary] = [pair[0], q.times(pair[1], q.imaginary_unit())];
                *pair = [real + q.negative(imaginary), real + imaginary].map(|x| x % q.value());
            }
        }
        Ok(Poly::new(limbs))
    }

    fn plaintext(&self, [first, second]: Factor) -> Result<Poly> {
        let (plan, basis, group_size) = (self.plan, self.basis, self.plan.group_size(self.params));
        let encode = |number: Option<u32>| {
            let zeros = || vec![W::default(); plan.plaintext_period];
            let mut slots = number.map_or_else(zeros, |number| plan.slots(number as usize));
            if group_size > 1 {
                slots =
                    slots.iter().flat_map(|&slot| std::iter::repeat_n(slot, group_size)).collect();
            }
            self.encoder.encode(&slots, basis)
        };
        let plain = encode(first)?;
        Ok(match self.form {
            Form::Real => plain.evaluate_half(basis),
            Form::Paired => {
                let second = encode(second)?.negate(basis).evaluate_short(basis);
                plain.evaluate_short(basis).add_imaginary(&second, basis)
            }
            _ => plain.evaluate_short(basis),
        })
    }
}

impl<W: Weight, E: Encoder<W>> Factors for Plain<'_, W, E> {
    fn extended(&self) -> bool {
        self.basis.len() > self.limbs
    }

    fn add(&self, sums: Sums, sources: &[Lazy], round: &Round) -> Result<Sums> {
        let strips = threads::try_map(round.len(), |at| self.strips(round[at].0))?;
        let blocks = strips.iter().zip(round).map(|(strips, (_, uses))| Block {
            strips: strips.iter().map(Deref::deref).collect(),
            uses,
        });
        Lazy::add_blocks(sums, sources, &Vec::from_iter(blocks), self.params)
    }
}

struct Encrypted<'a> {
    diagonals: &'a [Ciphertext],
    schedule: &'a Schedule,
    evaluator: Evaluator<'a>,
}

impl Factors for Encrypted<'_> {
    fn extended(&self) -> bool {
        false
    }

    /// One relinearisation serves a whole sum.
    fn add(&self, sums: Sums, sources: &[Lazy], round: &Round) -> Result<Sums> {
        let (params, mut terms) = (self.evaluator.params, vec![Vec::new(); sums.len()]);
        for (block, uses) in round {
            let BlockPlan { rows, factors, .. } = &self.schedule.blocks[*block];
            for own in uses {
                for (factors, &source) in factors.chunks(*rows).zip(&own.sources) {
                    for (factor, &sum) in factors.iter().zip(&own.sums) {
                        let diagonal = factor[0].map(|number| &self.diagonals[number as usize]);
                        terms[sum as usize]
                            .extend(diagonal.zip(Some(sources[source as usize].ciphertext())));
                    }
                }
            }
        }
        threads::try_map_owned(sums.into_iter().zip(terms).collect(), |(sum, pairs)| {
            if pairs.is_empty() {
                return Ok(sum);
            }
            let product = Quadratic::sum(&pairs, sources[0].limbs(), params)?;
            plus(sum, Some(self.evaluator.relinearise(&product)?), params)
        })
    }
}
