//! Key-switching keys: the relinearisation key and Galois keys.

use tenfold_base::container::{Reader, Writer};
use tenfold_base::{Result, ensure, memory, proto, threads};
use tenfold_ring::{Automorphism, Limb, Poly, Start, galois_element};
use zeroize::Zeroizing;

use crate::secret::sample;
use crate::{Mask, Params, SecretKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Relinearise,
    /// Applies `X -> X^element`.
    Galois(u32),
}

impl Purpose {
    pub fn rotation(step: usize, params: &Params) -> Self {
        Self::Galois(galois_element(params.degree(), step))
    }
}

/// What a key does, for ciphertexts of up to `limbs` limbs, cut into digits of `digit_width` limbs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyShape {
    pub purpose: Purpose,
    pub limbs: usize,
    pub digit_width: usize,
}

impl KeyShape {
    /// The usual shape.
    pub fn new(purpose: Purpose, limbs: usize, params: &Params) -> Self {
        Self { purpose, limbs, digit_width: params.digit_width() }
    }

    pub fn digits(&self) -> usize {
        self.limbs.div_ceil(self.digit_width)
    }

    /// Its size in a file, without framing.
    pub fn packed_bytes(&self, params: &Params) -> usize {
        let limbs = params.extended(self.limbs).iter().map(|q| q.packed_bytes(params.degree()));
        self.digits().saturating_mul(limbs.sum())
    }

    /// The memory of its bodies, and as much again for its masks once expanded.
    pub fn half_bytes(&self, params: &Params) -> usize {
        memory::product([self.digits(), params.extended(self.limbs).len(), params.degree(), 8])
    }

    pub fn to_proto(&self) -> proto::SwitchKey {
        let galois_element = match self.purpose {
            Purpose::Relinearise => 0,
            Purpose::Galois(element) => element,
        };
        proto::SwitchKey {
            galois_element,
            limbs: self.limbs as u32,
            digit_width: self.digit_width as u32,
        }
    }

    pub fn from_proto(message: &proto::SwitchKey, params: &Params) -> Result<Self> {
        let element = message.galois_element;
        ensure!(
            element == 0
                || element % 2 == 1 && (3..2 * params.degree()).contains(&(element as usize)),
            malformed,
            "{element} is no Galois element"
        );
        ensure!(!params.special().is_empty(), malformed, "keys need a special prime");
        Ok(Self {
            purpose: if element == 0 { Purpose::Relinearise } else { Purpose::Galois(element) },
            limbs: params.check_limbs(message.limbs)?,
            digit_width: params.check_limbs(message.digit_width)?,
        })
    }
}

/// Digit `j` encrypts `P` times the old secret in its own limbs, and zero in the others.
///
/// A Galois key switches from `s` to the preimage of `s`, and the automorphism comes afterwards:
/// so only the two results are permuted, and not every digit.
pub struct SwitchKey {
    pub shape: KeyShape,
    pub(crate) digits: Vec<(Poly, Mask)>,
}

impl SwitchKey {
    /// Its masks are left seeded.
    pub fn generate(secret: &SecretKey, shape: KeyShape) -> Result<Self> {
        let (params, limbs) = (secret.params(), shape.limbs);
        let (basis, degree) = (params.extended(limbs), params.degree());
        let at = |i| Params::position(i, limbs, params.limbs());
        let new_negated =
            Zeroizing::new(<Poly>::build(basis, degree, |i, q, out| match shape.purpose {
                Purpose::Relinearise => out.copy_from_slice(&secret.negative[at(i)]),
                Purpose::Galois(g) => q.permute(
                    out,
                    &secret.negative[at(i)],
                    &Automorphism::inverse_of(degree, g),
                    None,
                ),
            }));
        if shape.purpose != Purpose::Relinearise {
            return Self::between(&secret.positive, &new_negated, shape, params);
        }
        let square = Zeroizing::new(<Poly>::build(&basis[..limbs], degree, |i, q, out| {
            q.multiply(out, Start::Zero, &secret.positive[i], &secret.positive[i]);
        }));
        Self::between(&square, &new_negated, shape, params)
    }

    /// The key from `old` to the secret whose negative is given on the shape's extended basis.
    pub(crate) fn between(
        old: &Poly,
        new_negated: &Poly,
        shape: KeyShape,
        params: &Params,
    ) -> Result<Self> {
        let (limbs, basis) = (shape.limbs, params.extended(shape.limbs));
        let old_times_special =
            Zeroizing::new(old.scale(&basis[..limbs], |_, q| params.special_product(q)));
        let digits = threads::try_map(shape.digits(), |digit| {
            let (body, seed, _) = sample(None, basis, |i| &new_negated[i])?;
            let mut body: Vec<Limb> = body.into_limbs();
            for i in (0..limbs).filter(|i| i / shape.digit_width == digit) {
                basis[i].add_assign(&mut body[i], &old_times_special[i]);
            }
            Ok((Poly::new(body), Mask::Seeded(seed)))
        })?;
        Ok(Self { shape, digits })
    }

    /// The body and the mask of each digit, over the shape's extended basis.
    pub fn from_digits(shape: KeyShape, digits: Vec<[Poly; 2]>) -> Self {
        assert_eq!(digits.len(), shape.digits());
        let digits = digits.into_iter().map(|[body, mask]| (body, Mask::Explicit(mask)));
        Self { shape, digits: digits.collect() }
    }

    pub fn digit(&self, index: usize, params: &Params) -> [Poly; 2] {
        let (body, mask) = &self.digits[index];
        [body.clone(), mask.clone().into_poly(params.extended(self.shape.limbs))]
    }

    /// Expands the masks from their seeds, which trades memory for speed.
    pub fn expand(&mut self, params: &Params) {
        self.digits.iter_mut().for_each(|(_, mask)| mask.expand(params.extended(self.shape.limbs)));
    }

    pub fn write(&self, writer: &mut Writer, params: &Params) -> Result<()> {
        let basis = params.extended(self.shape.limbs);
        writer.put(&self.shape.to_proto())?;
        self.digits.iter().try_for_each(|(body, mask)| {
            body.write(writer, basis)?;
            mask.write(writer, basis)
        })
    }

    pub fn read(reader: &mut Reader, params: &Params) -> Result<Self> {
        let shape = KeyShape::from_proto(&reader.take()?, params)?;
        let basis = params.extended(shape.limbs);
        let digit =
            |_| Ok((Poly::read(reader, basis, params.degree())?, Mask::read(reader, basis)?));
        Ok(Self { shape, digits: (0..shape.digits()).map(digit).collect::<Result<_>>()? })
    }
}
