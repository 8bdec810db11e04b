//! The keys of one secret, as far as this party has them.

use std::collections::BTreeSet;
use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption};
use tenfold_base::container::{Reader, Writer};
use tenfold_base::memory::{product, sum};
use tenfold_base::pool::{Pool, Precompute};
use tenfold_base::{Error, Result, ensure, proto, security::Security, threads};
use tenfold_circuits::bootstrap::{BootstrapKeys, Bootstrapper};
use tenfold_ring::{Coefficients, Poly};
use tenfold_rlwe::{
    EvaluationKeys, KeyId, KeyShape, Mask, Params, PublicKey, Purpose, SecretKey, Seeded,
    SwitchKey, Zero,
};

use crate::memory::reserve_keys;

/// While the keys' bodies take no more than this, each rotation gets a key of its own. Beyond it, a
/// rotation is composed from the keys of [`Keyring::general_set`].
const DIRECT_KEY_BYTES: usize = 256 << 20;
/// A key's mask is as large as its body. Masks are kept expanded up to this many bytes in all, and
/// the rest are drawn from their seeds at each use.
const EXPANDED_KEY_BYTES: usize = 1 << 30;

/// A new key's arrays are tiled if they fill more than this many ciphertexts.
const UNTILED_CIPHERTEXTS: usize = 8;

/// Which rotation keys a public copy of a context gets.
pub enum Rotations {
    /// A few keys from which any rotation can be composed.
    General,
    /// The same keys, for ciphertexts of up to this many limbs only. They are far smaller.
    Low(usize),
    /// The keys that the context has needed so far.
    Used,
    /// Keys for these rotations to the left, within a row of slots. An empty list also leaves out
    /// the keys for bootstrapping.
    Named(Vec<i64>),
}

/// The keys that this party has of one secret. If that includes the secret key, other keys are made
/// when first needed. It takes no lock, so it is safe to use after a `fork`.
pub struct Keyring {
    params: Arc<Params>,
    /// Slots in a ciphertext: `degree / 2`, or `degree` if both rows are in use.
    slots: usize,
    /// The limbs in each digit of the relinearisation key, if they are more than in a rotation key.
    pub(crate) product_width: usize,
    /// Arrays of more values than this are tiled. It is 0 if none is, as under a key that an
    /// earlier release made, since arrays that were stored under that are row-major.
    tile_above: u32,
    pub bootstrapper: Option<Arc<Bootstrapper>>,
    secret: Option<Arc<SecretKey>>,
    public: ArcSwapOption<PublicKey>,
    keys: ArcSwap<EvaluationKeys>,
    bootstrap_keys: ArcSwapOption<BootstrapKeys>,
    pool: Pool<Zero>,
}

impl Keyring {
    pub fn new(
        params: Arc<Params>,
        slots: usize,
        secret: Option<Arc<SecretKey>>,
        public: Option<Arc<PublicKey>>,
        keys: EvaluationKeys,
    ) -> Self {
        let (public, keys) = (public.into(), Arc::new(keys).into());
        let (bootstrapper, bootstrap_keys, pool) = (None, ArcSwapOption::empty(), Pool::default());
        Self {
            params,
            slots,
            product_width: 0,
            tile_above: 0,
            bootstrapper,
            secret,
            public,
            keys,
            bootstrap_keys,
            pool,
        }
    }

    pub fn generate(params: Arc<Params>, slots: usize) -> Result<Self> {
        let secret = SecretKey::generate(&params)?;
        let keys = EvaluationKeys::new(secret.id());
        let keyring = Self::new(params, slots, Some(Arc::new(secret)), None, keys);
        Ok(Self { tile_above: Self::usual_tile_above(slots), ..keyring })
    }

    /// What [`Self::tile_above`] is for a new key.
    pub fn usual_tile_above(slots: usize) -> u32 {
        (UNTILED_CIPHERTEXTS * slots) as u32
    }

    /// Arrays of more values than this are tiled. With 0, none is.
    pub fn tile_above(&self) -> usize {
        self.tile_above as usize
    }

    /// A copy with all the keys so far, and another [`Self::tile_above`].
    pub fn tiling_above(&self, tile_above: u32) -> Self {
        Self {
            tile_above,
            secret: self.secret.clone(),
            public: self.public.load_full().into(),
            keys: self.keys().into(),
            bootstrap_keys: self.bootstrap_keys.load_full().into(),
            ..self.to_keyless()
        }
    }

    pub fn params(&self) -> &Arc<Params> {
        &self.params
    }

    pub fn slots(&self) -> usize {
        self.slots
    }

    /// The highest level of security, in bits, that all its keys reach. It is 0 for those
    /// parameters of TenSEAL that only the standard of 2018 allows.
    pub fn security(&self) -> u32 {
        let primes = self.params.extended(self.params.limbs()).iter().map(|q| q.value());
        let level = Security::of(self.params.degree(), primes);
        if self.bootstrapper.is_some() { level.min(Security::Bits128.bits()) } else { level }
    }

    pub fn id(&self) -> KeyId {
        self.keys.load().id()
    }

    pub fn has_secret(&self) -> bool {
        self.secret.is_some()
    }

    pub fn secret(&self) -> Result<&Arc<SecretKey>> {
        self.secret.as_ref().ok_or(Error::NoSecretKey)
    }

    pub fn public_key(&self) -> Result<Arc<PublicKey>> {
        if let Some(key) = self.public.load_full() {
            return Ok(key);
        }
        let secret = self.secret.as_ref().ok_or(Error::NoPublicKey)?;
        let key = Arc::new(PublicKey::generate(secret)?);
        self.public.store(Some(Arc::clone(&key)));
        Ok(key)
    }

    pub fn bootstrap_keys(&self) -> Result<Arc<BootstrapKeys>> {
        if let Some(keys) = self.bootstrap_keys.load_full() {
            return Ok(keys);
        }
        let (bootstrapper, secret) = self
            .bootstrapper
            .as_ref()
            .zip(self.secret.as_ref())
            .ok_or(Error::NoBootstrappingKeys)?;
        reserve_keys(sum([bootstrapper.key_memory(), bootstrapper.working_bytes()]))?;
        let keys = Arc::new(bootstrapper.generate_keys(secret)?);
        self.bootstrap_keys.store(Some(Arc::clone(&keys)));
        Ok(keys)
    }

    /// Encrypts by adding `message` to a precomputed zero, or afresh if the pool is empty.
    pub fn encrypt(&self, message: &Poly<Coefficients>) -> Result<Seeded> {
        let whole_chain = message.limbs().len() == self.params.limbs();
        match whole_chain.then(|| self.pool.take()).flatten() {
            Some(zero) => Ok(zero.encrypt(message, &self.params)),
            None => self.encrypt_afresh(message),
        }
    }

    /// Under the secret key if it is here, which is faster and halves the size.
    fn encrypt_afresh(&self, message: &Poly<Coefficients>) -> Result<Seeded> {
        if let Some(secret) = &self.secret {
            return secret.encrypt(message);
        }
        let ciphertext = self.public_key()?.encrypt(message)?;
        let [body, mask] = ciphertext.parts;
        Ok(Seeded { key: ciphertext.key, body, mask: Mask::Explicit(mask) })
    }

    /// The keys there are now.
    pub fn keys(&self) -> Arc<EvaluationKeys> {
        self.keys.load_full()
    }

    /// The keys, with those for `purposes` made first if the secret is here.
    pub fn make(
        &self,
        purposes: impl IntoIterator<Item = Purpose>,
        limbs: usize,
    ) -> Result<Arc<EvaluationKeys>> {
        let (params, keys) = (&*self.params, self.keys());
        let missing: BTreeSet<_> =
            purposes.into_iter().filter(|&purpose| keys.find(purpose, limbs).is_none()).collect();
        let Some(secret) =
            self.secret.as_ref().filter(|_| !missing.is_empty() && !params.special().is_empty())
        else {
            return Ok(keys);
        };
        let shape = |purpose| {
            let mut shape = KeyShape::new(purpose, limbs, params);
            if purpose == Purpose::Relinearise {
                shape.digit_width = shape.digit_width.max(self.product_width);
            }
            shape
        };
        let bodies = sum(missing.iter().map(|&purpose| shape(purpose).half_bytes(params)));
        reserve_keys(sum([bodies, bodies.min(EXPANDED_KEY_BYTES)]))?;
        let generate = |purpose| SwitchKey::generate(secret, shape(purpose));
        let mut grown = EvaluationKeys::clone(&keys);
        for key in threads::try_map_owned(missing.into_iter().collect(), generate)? {
            grown.insert(key, params);
        }
        // This may overwrite keys that another thread has just added. They are made again when next
        // needed.
        let grown = Arc::new(grown);
        self.keys.store(Arc::clone(&grown));
        Ok(grown)
    }

    pub fn for_products(&self) -> Result<Arc<EvaluationKeys>> {
        self.make([Purpose::Relinearise], self.params.limbs())
    }

    pub fn for_rotations(
        &self,
        steps: impl IntoIterator<Item = usize>,
        limbs: usize,
    ) -> Result<Arc<EvaluationKeys>> {
        let (params, keys) = (&*self.params, self.keys());
        let purposes = steps.into_iter().map(|step| Purpose::rotation(step, params));
        let missing: Vec<_> =
            purposes.filter(|&purpose| keys.find(purpose, limbs).is_none()).collect();
        let each = KeyShape::new(Purpose::Relinearise, limbs, params).half_bytes(params);
        let general = self.general_set();
        let fits = sum([keys.half_bytes(), product([missing.len(), each])]) <= DIRECT_KEY_BYTES;
        if fits || missing.iter().all(|purpose| general.contains(purpose)) {
            self.make(missing, limbs)
        } else {
            self.make(general, params.limbs())
        }
    }

    /// Rotations to the left by every power of two, which sums use directly, and to the right by
    /// every third power of two.
    fn general_set(&self) -> Vec<Purpose> {
        let columns = self.params.degree() / 2;
        let left = (0..self.slots.ilog2()).map(|bit| 1 << bit);
        let right = (0..columns.ilog2() - 2).step_by(3).map(|bit| columns - (1 << bit));
        left.chain(right).map(|step| Purpose::rotation(step, &self.params)).collect()
    }

    /// A copy with no secret key. A keyring that is already public cannot make keys, so its copy
    /// gets those of `rotations` that it has.
    pub fn to_public(&self, rotations: &Rotations) -> Result<Self> {
        let (params, columns) = (&self.params, self.params.degree() as i64 / 2);
        let purposes = match rotations {
            Rotations::General | Rotations::Low(_) => self.general_set(),
            Rotations::Used => self.keys().iter().map(|key| key.shape.purpose).collect(),
            Rotations::Named(steps) => {
                let steps = steps
                    .iter()
                    .map(|step| step.rem_euclid(columns) as usize)
                    .filter(|&step| step != 0);
                // With two rows, a rotation of all the slots also swaps some between them.
                let swap = steps.clone().take(1).map(|_| columns as usize);
                let steps = steps.chain(swap.filter(|&swap| swap < self.slots));
                steps.map(|step| Purpose::rotation(step, params)).collect()
            }
        };
        let limbs = match rotations {
            Rotations::Low(limbs) => params.limbs().min(*limbs).max(1),
            _ => params.limbs(),
        };
        let mut keys = EvaluationKeys::new(self.id());
        for (purposes, limbs) in [(purposes, limbs), (vec![Purpose::Relinearise], params.limbs())] {
            let all = self.make(purposes.iter().copied(), limbs)?;
            for purpose in purposes.into_iter().collect::<BTreeSet<_>>() {
                all.find(purpose, limbs).into_iter().for_each(|key| keys.share(key, params));
            }
        }
        let public =
            if self.has_secret() { Some(self.public_key()?) } else { self.public.load_full() };
        let make = self.has_secret() && self.bootstrapper.is_some();
        let bootstrap_keys = match rotations {
            Rotations::Named(steps) if steps.is_empty() => None,
            Rotations::General | Rotations::Named(_) if make => Some(self.bootstrap_keys()?),
            _ => self.bootstrap_keys.load_full(),
        };
        let (public, keys) = (public.into(), Arc::new(keys).into());
        Ok(Self { public, keys, bootstrap_keys: bootstrap_keys.into(), ..self.to_keyless() })
    }

    /// A copy with only the parameters and the key's id, which is what an array's file holds.
    pub fn to_keyless(&self) -> Self {
        let (params, keys) = (Arc::clone(&self.params), EvaluationKeys::new(self.id()));
        Self {
            bootstrapper: self.bootstrapper.clone(),
            tile_above: self.tile_above,
            ..Self::new(params, self.slots, None, None, keys)
        }
    }

    /// About the memory of the keys that [`Self::write`] writes.
    pub fn written_bytes(&self) -> usize {
        let keyed = self.bootstrapper.as_ref().filter(|_| self.bootstrap_keys.load().is_some());
        let keys = self.keys().half_bytes() + keyed.map_or(0, |own| own.key_memory());
        if self.has_secret() { 0 } else { keys }
    }

    /// With the secret key it writes nothing else, since the rest can be made again.
    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        // TenSEAL's parameters may be past the limit that `read` keeps to.
        let primes = self.params.extended(self.params.limbs()).iter().map(|q| q.value());
        Security::Bits128.check(self.params.degree(), primes)?;
        let shown = !self.has_secret();
        let (public, keys) = (self.public.load_full().filter(|_| shown), self.keys());
        let keys: Vec<_> = keys.iter().filter(|_| shown).collect();
        let bootstrap_keys = self.bootstrap_keys.load_full().filter(|_| shown);
        writer.put(&proto::Keyring {
            parameters: Some(self.params.to_proto()),
            key_id: self.id().0.into(),
            has_public_key: public.is_some(),
            switch_keys: keys.len() as u32,
            bootstrapping: self.bootstrapper.as_ref().map(|own| own.recipe().clone()),
            has_bootstrap_keys: bootstrap_keys.is_some(),
            tile_above: self.tile_above,
        })?;
        self.secret.iter().try_for_each(|secret| secret.write(writer))?;
        public.iter().try_for_each(|public| public.write(writer))?;
        keys.iter().try_for_each(|key| key.write(writer, &self.params))?;
        let bootstrapping = self.bootstrapper.as_ref().zip(bootstrap_keys);
        bootstrapping.map_or(Ok(()), |(own, keys)| own.write_keys(&keys, writer))
    }

    /// `rows` is how many rows of slots the scheme uses.
    pub fn read(reader: &mut Reader, rows: usize) -> Result<Self> {
        let message: proto::Keyring = reader.take()?;
        let (params, id) =
            (Params::from_proto(message.parameters.as_ref())?, KeyId::from_bytes(&message.key_id)?);
        // The arrays' noise model has digits as wide as the special primes.
        ensure!(params.to_proto().digit_width == 0, malformed, "a context has a model's digits");
        let bootstrapper = message.bootstrapping.map(|recipe| Bootstrapper::new(&params, recipe));
        let bootstrapper = bootstrapper.transpose()?.map(Arc::new);
        let secret =
            reader.kind().is_secret().then(|| SecretKey::read(reader, &params)).transpose()?;
        secret.iter().try_for_each(|secret| id.check(secret.id()))?;
        let public =
            message.has_public_key.then(|| PublicKey::read(reader, id, &params)).transpose()?;
        let mut keys = EvaluationKeys::new(id);
        for _ in 0..message.switch_keys {
            let largest = KeyShape::new(Purpose::Relinearise, params.limbs(), &params);
            reserve_keys(product([2, largest.half_bytes(&params)]))?;
            keys.insert(SwitchKey::read(reader, &params)?, &params);
        }
        let keyed = bootstrapper.as_ref().filter(|_| message.has_bootstrap_keys);
        keyed.iter().try_for_each(|own| reserve_keys(own.key_memory()))?;
        let bootstrap_keys =
            keyed.map(|own| own.read_keys(reader, id)).transpose()?.map(Arc::new).into();
        let slots = rows * params.degree() / 2;
        let keyring = Self::new(params, slots, secret.map(Arc::new), public.map(Arc::new), keys);
        Ok(Self { bootstrapper, bootstrap_keys, tile_above: message.tile_above, ..keyring })
    }
}

impl Precompute for Keyring {
    type Zero = Zero;

    fn pool(&self) -> &Pool<Zero> {
        &self.pool
    }

    fn fresh_zero(&self) -> Result<Zero> {
        Zero::new(&self.params, |zero| self.encrypt_afresh(zero))
    }

    fn zero_bytes(&self) -> usize {
        Zero::bytes(&self.params)
    }
}
