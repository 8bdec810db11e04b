//! Keys and parameters, for either scheme.

use std::path::Path;
use std::sync::Arc;

use tenfold_arrays::exact::{self, ExactContext};
use tenfold_arrays::real::{RealContext, Requirements};
use tenfold_arrays::{Keyring, Rotations};
use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::security::Security;
use tenfold_base::{Error, Result, ensure, threads};

use super::{Array, BigUint, ExactParameters, Numbers, Packing, Plain, Tiling, Vector};
use crate::storage::stored;

/// What a context for real numbers must give. The default is the Python package's.
#[derive(Clone, Debug)]
pub struct RealSettings {
    /// How many products may follow one another.
    pub depth: usize,
    /// Each encryption or operation adds an error below 2^-`precision`.
    pub precision: u32,
    /// The largest magnitude of any value, intermediate ones included.
    pub bound: f64,
    /// How many ciphertexts' decryptions may be shared. See [`Context::decrypt_shared`].
    pub shares: u64,
    /// 128, 192 or 256 bits.
    pub security: u32,
    /// How the ring and the primes are found.
    pub parameters: RealParameters,
}

/// How the ring and the primes of a real context are found.
#[derive(Clone, Debug)]
pub enum RealParameters {
    /// The cheapest that are secure.
    Cheapest,
    /// Those that bootstrap an array once it has used its `depth`, from 1 to 64, so that there is
    /// no limit on products. That takes seconds, and gigabytes of keys.
    Bootstrapping,
    /// An expert's. They are still checked for security, and against the precision and the bound.
    Given {
        /// The ring's degree.
        ring_degree: usize,
        /// The primes of a fresh ciphertext.
        primes: Vec<u64>,
        /// The primes that key switching adds.
        special_primes: Vec<u64>,
        /// The scale of a fresh ciphertext.
        scale: f64,
    },
}

impl Default for RealSettings {
    fn default() -> Self {
        let parameters = RealParameters::Cheapest;
        Self { depth: 2, precision: 20, bound: 100.0, shares: 0, security: 128, parameters }
    }
}

/// What a context for integers or fixed-point numbers must give. The default is the Python
/// package's.
pub struct ExactSettings {
    /// How many products of encrypted values may follow one another. There is room for one plain
    /// product or rearrangement besides.
    pub depth: usize,
    /// The largest magnitude of any input or result, in units of the last decimal.
    pub bound: BigUint,
    /// The decimals of each input.
    pub decimals: u32,
    /// 128, 192 or 256 bits.
    pub security: u32,
    /// An expert's choices, if any. They are still checked for security, depth and bound.
    pub parameters: ExactParameters,
}

impl Default for ExactSettings {
    fn default() -> Self {
        let (bound, parameters) = ((1u32 << 31).into(), ExactParameters::default());
        Self { depth: 1, bound, decimals: 0, security: 128, parameters }
    }
}

/// Keys and parameters. A clone shares them. With the secret key, it makes other keys as
/// operations need them.
#[derive(Clone)]
pub enum Context {
    /// For real numbers, on CKKS.
    Real(Arc<RealContext>),
    /// For integers and fixed-point numbers, on BFV.
    Exact(Arc<ExactContext>),
}

impl Context {
    /// Makes a secret key, and the parameters for computing on real numbers with it.
    pub fn real(settings: &RealSettings) -> Result<Self> {
        let RealSettings { depth, precision, bound, shares, .. } = *settings;
        let security = Security::from_bits(settings.security)?;
        let wanted = Requirements { depth, precision, bound, shares, security };
        let context = threads::spread(|| match &settings.parameters {
            RealParameters::Cheapest => wanted.choose(),
            RealParameters::Bootstrapping => {
                ensure!((1..=64).contains(&depth), BootstrapLevels { levels: depth });
                wanted.bootstrapped()
            }
            RealParameters::Given { ring_degree, primes, special_primes, scale } => {
                wanted.on(*ring_degree, primes, special_primes, *scale)
            }
        });
        context.map(Self::Real)
    }

    /// Makes a secret key, and the parameters for computing with it without error.
    pub fn exact(settings: &ExactSettings) -> Result<Self> {
        let ExactSettings { depth, bound, decimals, security, parameters } = settings;
        let wanted = exact::Settings::new(*depth, &bound.to_bytes_le(), *decimals)?;
        let security = Security::from_bits(*security)?;
        threads::spread(|| ExactContext::generate(wanted, parameters, security)).map(Self::Exact)
    }

    /// The CKKS context, or an error if it is exact.
    pub fn as_real(&self) -> Result<&Arc<RealContext>> {
        if let Self::Real(real) = self { Ok(real) } else { Err(Error::MixedSchemes) }
    }

    /// The BFV context, or an error if it is real.
    pub fn as_exact(&self) -> Result<&Arc<ExactContext>> {
        if let Self::Exact(exact) = self { Ok(exact) } else { Err(Error::MixedSchemes) }
    }

    /// Its ring, and the keys that it has so far.
    pub fn keyring(&self) -> &Keyring {
        match self {
            Self::Real(real) => real.keyring(),
            Self::Exact(exact) => exact.keyring(),
        }
    }

    /// The values in one ciphertext.
    pub fn slots(&self) -> usize {
        self.keyring().slots()
    }

    /// What decides the layouts of its arrays.
    pub fn tiling(&self) -> Tiling {
        let is_exact = self.as_exact().is_ok();
        Tiling { slots: self.slots(), above: self.keyring().tile_above(), is_exact }
    }

    /// A context with the same keys that tiles large arrays, as a new one does, or that keeps every
    /// array in row-major order.
    pub fn with_tiles(&self, tiles: bool) -> Result<Self> {
        self.tiling_above(if tiles { Keyring::usual_tile_above(self.slots()) } else { 0 })
    }

    /// [`Self::with_tiles`], for arrays of more than `values` values. With 0 it tiles none.
    pub fn tiling_above(&self, values: u32) -> Result<Self> {
        let keyring = self.keyring().tiling_above(values);
        match self {
            Self::Real(real) => real.with_keyring(keyring).map(Self::Real),
            Self::Exact(exact) => exact.with_keyring(keyring).map(Self::Exact),
        }
    }

    /// How many ciphertexts hold so many fresh values.
    pub fn ciphertexts_for(&self, values: usize) -> usize {
        let copies = self.as_exact().map_or(1, |exact| exact.plain_moduli().len());
        values.div_ceil(self.slots()).saturating_mul(copies)
    }

    /// A context that computes and encrypts, and holds no secret.
    pub fn to_public(&self, rotations: &Rotations) -> Result<Self> {
        threads::spread(|| match self {
            Self::Real(real) => {
                real.with_keyring(real.keyring().to_public(rotations)?).map(Self::Real)
            }
            Self::Exact(exact) => exact.to_public(rotations).map(Self::Exact),
        })
    }

    /// Encrypts real numbers under a real context, and integers under an exact one. Those must
    /// have exactly its decimals.
    pub fn encrypt<'a>(&self, values: impl Into<Plain<'a>>) -> Result<Array> {
        self.encrypt_packed(&values.into(), None)
    }

    /// [`Self::encrypt`], with an axis of samples that are all treated alike. It is packed across
    /// the slots, which makes work on the other axes much faster.
    pub fn encrypt_batch<'a>(&self, values: impl Into<Plain<'a>>, axis: usize) -> Result<Array> {
        self.encrypt_packed(&values.into(), Some(axis))
    }

    fn encrypt_packed(&self, values: &Plain, batch_axis: Option<usize>) -> Result<Array> {
        let packing = Packing::new(values.shape(), batch_axis, self.tiling())?.storable()?;
        let vector = threads::spread(|| Vector::encrypt(self, &values.pack(&packing)?))?;
        Ok(Array { vector, packing })
    }

    /// The values, or an error if one is beyond the bound or one of the array's checks fails.
    ///
    /// Show real values to nobody who holds the encrypted array: the two together give away the
    /// key. [`Self::decrypt_shared`] is for that.
    pub fn decrypt(&self, array: &Array) -> Result<Plain<'static>> {
        threads::spread(|| Plain::unpack(array.vector.decrypt(self)?, &array.packing))
    }

    /// Real values whose noise is flooded, so that they are safe to show to those who hold the
    /// encrypted array.
    ///
    /// A key allows this for its [`RealSettings::shares`] ciphertexts. They are counted in this
    /// process, and in the file `ledger`, which a key that outlives the process needs.
    pub fn decrypt_shared(&self, array: &Array, ledger: Option<&Path>) -> Result<Plain<'static>> {
        let values = threads::spread(|| self.as_real()?.share(array.vector.as_real()?, ledger))?;
        Plain::unpack(Numbers::Reals(values.into()), &array.packing)
    }

    /// The kind of container that [`Self::write`] fills. It is secret if the context is.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Real(real) => real.kind(),
            Self::Exact(exact) => exact.kind(),
        }
    }

    /// Writes it into an open container, with the secret key if it has that.
    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        match self {
            Self::Real(real) => real.write(writer),
            Self::Exact(exact) => exact.write(writer),
        }
    }

    /// Reads an open container.
    pub fn read(reader: &mut Reader) -> Result<Self> {
        match reader.kind() {
            Kind::RealContext | Kind::PublicRealContext => {
                RealContext::read(reader).map(Self::Real)
            }
            Kind::ExactContext | Kind::PublicExactContext => {
                ExactContext::read(reader).map(Self::Exact)
            }
            found => Err(Error::UnwantedKind { found, wanted: "a context" }),
        }
    }
}

stored!(Context, Vec<u8>, Context::kind);
