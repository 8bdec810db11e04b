//! What a user needs, and a set of parameters that is checked to give it.

use tenfold_base::{Error, Result, ensure, proto};

use crate::kernels::PADDING;
use crate::noise::Noise;
use crate::security::Curve;

pub const MAX_MESSAGE_BITS: u32 = 8;
pub(crate) const DEGREE_BITS: std::ops::RangeInclusive<u32> = 8..=16;
pub(crate) const MAX_LWE_DIMENSION: usize = 2048;
pub(crate) const MAX_GLWE_DIMENSION: usize = 8;
/// The largest dimension of a ciphertext, `k * N`.
pub(crate) const MAX_DIMENSION: usize = 1 << 16;
/// Bits that all levels together may keep. The accumulator is a double, and a ciphertext 32 bits.
pub(crate) const MAX_BOOTSTRAP_BITS: u32 = 48;
pub(crate) const MAX_SWITCH_BITS: u32 = 30;
pub(crate) const MAX_BASE_BITS: u32 = 30;
pub(crate) const MAX_KEY_MEMORY: usize = 16 << 30;
const MAX_ADDITIONS: u64 = 1 << 40;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Requirements {
    /// In bits, against classical attacks.
    pub security: u32,
    /// A table has `2^message_bits` entries. There is one more bit, of padding.
    pub message_bits: u32,
    /// The largest sum of squared weights in a sum of ciphertexts that is then bootstrapped.
    pub additions: u64,
    /// The chance that one bootstrap gives a wrong entry.
    pub failure: f64,
}

impl Default for Requirements {
    /// 85 lets one bootstrap read four binary digits, whose weights are 1, 2, 4 and 8.
    fn default() -> Self {
        Self { security: 128, message_bits: 4, additions: 85, failure: (-128f64).exp2() }
    }
}

impl Requirements {
    /// Checks that each requirement is in its range, but not that any parameters meet them all.
    pub fn validate(&self) -> Result<()> {
        self.check().map(drop)
    }

    pub(crate) fn check(&self) -> Result<Curve> {
        let Self { message_bits, additions, failure, .. } = *self;
        ensure!(
            (1..=MAX_MESSAGE_BITS).contains(&message_bits),
            Range,
            "a message cannot have {message_bits} bits. Give 1 to {MAX_MESSAGE_BITS}; wider \
             integers are made of several messages."
        );
        ensure!(
            (1..=MAX_ADDITIONS).contains(&additions),
            Range,
            "additions is {additions}. Give the sum of the squared weights, from 1 to 2**40."
        );
        ensure!(
            (1e-300..=0.5).contains(&failure),
            Range,
            "the failure probability is {failure:e}. Give one from 1e-300 to 0.5, such as 2**-128."
        );
        Curve::of(self.security)
    }
}

/// A gadget decomposition: the leading `levels` digits of a number, in base `2^base_bits`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decomposition {
    pub base_bits: u32,
    pub levels: usize,
}

impl Decomposition {
    pub(crate) fn bits(self) -> u32 {
        self.base_bits * self.levels as u32
    }

    fn fits(self, bits: u32) -> bool {
        (1..=MAX_BASE_BITS).contains(&self.base_bits)
            && (1..=(bits / self.base_bits) as usize).contains(&self.levels)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// `n`, of the key that a bootstrap switches to.
    pub lwe_dimension: usize,
    /// `k`
    pub glwe_dimension: usize,
    /// `N`
    pub degree: usize,
    pub bootstrap: Decomposition,
    pub switch: Decomposition,
}

impl Shape {
    /// The LWE dimension of a ciphertext between bootstraps, `k * N`.
    pub fn dimension(&self) -> usize {
        self.glwe_dimension * self.degree
    }

    /// GLWE ciphertexts in a GGSW ciphertext.
    pub(crate) fn rows(&self) -> usize {
        (self.glwe_dimension + 1) * self.bootstrap.levels
    }

    pub(crate) fn ggsw_len(&self) -> usize {
        self.rows() * (self.glwe_dimension + 1) * self.degree
    }

    pub(crate) fn accumulator_len(&self) -> usize {
        (self.glwe_dimension + 1) * (self.degree + PADDING)
    }

    pub(crate) fn scratch_len(&self) -> usize {
        (self.rows() + 1) * (self.degree + PADDING)
    }

    pub(crate) fn switch_rows(&self) -> usize {
        self.dimension() * self.switch.levels
    }

    /// A row of the switching key in memory: the mask, zeros to fill a cache line, and the body.
    pub(crate) fn switch_row_len(&self) -> usize {
        (self.lwe_dimension + 1).next_multiple_of(16)
    }

    /// The size of the server key as it is sent, without the container's framing.
    pub fn key_bytes(&self) -> usize {
        8 * self.lwe_dimension * self.rows() * self.degree + 4 * self.switch_rows()
    }

    /// The memory of the server key in use.
    pub fn key_memory(&self) -> usize {
        let expanded = 8 * self.lwe_dimension * self.ggsw_len();
        self.key_bytes() + expanded + 4 * self.switch_rows() * self.switch_row_len()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parameters {
    requirements: Requirements,
    shape: Shape,
    curve: Curve,
    noise: Noise,
}

impl Parameters {
    /// Both noises are the least that is secure. A shape that fails too often is refused.
    pub fn new(requirements: Requirements, shape: Shape) -> Result<Self> {
        Self::on_curve(requirements.check()?, requirements, shape)
    }

    fn on_curve(curve: Curve, requirements: Requirements, shape: Shape) -> Result<Self> {
        ensure!(
            shape.degree.is_power_of_two()
                && DEGREE_BITS.contains(&shape.degree.ilog2())
                && shape.degree >> requirements.message_bits > 0
                && shape.glwe_dimension <= MAX_GLWE_DIMENSION
                && shape.dimension() <= MAX_DIMENSION
                && shape.lwe_dimension <= MAX_LWE_DIMENSION
                && shape.bootstrap.fits(MAX_BOOTSTRAP_BITS)
                && shape.switch.fits(MAX_SWITCH_BITS)
                && shape.key_memory() <= MAX_KEY_MEMORY,
            Unsupported,
            "{shape:?} is beyond Tenfold's limits. Take parameters from find_parameters."
        );
        ensure!(
            shape.lwe_dimension.min(shape.dimension()) >= curve.least_dimension,
            Security,
            "a key of fewer than {} bits has no security estimate. Take parameters from \
             find_parameters.",
            curve.least_dimension
        );
        let parameters = Self { requirements, shape, curve, noise: Noise::new(curve, &shape) };
        ensure!(
            parameters.failure() <= requirements.failure,
            Range,
            "these parameters fail with probability {:e}, above the {:e} stated. Take parameters \
             from find_parameters.",
            parameters.failure(),
            requirements.failure
        );
        Ok(parameters)
    }

    pub fn requirements(&self) -> &Requirements {
        &self.requirements
    }

    /// The security level in bits. It is the level required, except for stored keys whose noise
    /// falls short of that.
    pub fn security(&self) -> u32 {
        self.curve.level(&self.shape)
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub fn noise(&self) -> &Noise {
        &self.noise
    }

    /// The predicted chance that a bootstrap fails, with all the additions used.
    pub fn failure(&self) -> f64 {
        let variance = self.noise.total(self.requirements.additions);
        crate::noise::failure(variance, self.requirements.message_bits)
    }

    /// Refuses to store a secret key below 128 bits. A server key holds no secret, and is stored at
    /// any level.
    pub(crate) fn check_storable(&self) -> Result<()> {
        ensure!(
            self.requirements.security >= 128,
            Security,
            "a secret key of {}-bit security is for experiments, and cannot be saved or loaded. \
             Use 128 bits or more.",
            self.requirements.security
        );
        Ok(())
    }

    pub(crate) fn to_proto(self) -> proto::TfheParameters {
        let (Requirements { message_bits, additions, failure, .. }, shape) =
            (self.requirements, self.shape);
        proto::TfheParameters {
            security: self.curve.code,
            message_bits,
            additions,
            failure,
            lwe_dimension: shape.lwe_dimension as u32,
            glwe_dimension: shape.glwe_dimension as u32,
            degree: shape.degree as u32,
            bootstrap_base_bits: shape.bootstrap.base_bits,
            bootstrap_levels: shape.bootstrap.levels as u32,
            switch_base_bits: shape.switch.base_bits,
            switch_levels: shape.switch.levels as u32,
        }
    }

    pub(crate) fn from_proto(message: Option<proto::TfheParameters>) -> Result<Self> {
        let m = message.ok_or_else(|| Error::malformed("a key has no parameters"))?;
        let proto::TfheParameters { message_bits, additions, failure, .. } = m;
        let curve = Curve::stored(m.security)?;
        let requirements = Requirements { security: curve.bits, message_bits, additions, failure };
        requirements.validate()?;
        let digits = |base_bits, levels: u32| Decomposition { base_bits, levels: levels as usize };
        let shape = Shape {
            lwe_dimension: m.lwe_dimension as usize,
            glwe_dimension: m.glwe_dimension as usize,
            degree: m.degree as usize,
            bootstrap: digits(m.bootstrap_base_bits, m.bootstrap_levels),
            switch: digits(m.switch_base_bits, m.switch_levels),
        };
        Self::on_curve(curve, requirements, shape)
    }
}
