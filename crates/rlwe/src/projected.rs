//! Smaller requests, which leave out the part of a ciphertext that the server can do without.

use tenfold_base::Result;
use tenfold_base::container::{Reader, Writer};
use tenfold_ring::{Limb, Poly};

use crate::{Ciphertext, Evaluator, KeyId, Lazy, Mask, Params, Seeded};

/// A fresh ciphertext whose slots are real, and repeat every `len`.
///
/// Its plaintext lies in a subring of `len` dimensions, and only the body's trace down to that is
/// kept. The server takes the trace of the mask's part, by rotations, which multiplies the
/// plaintext by `degree / len`. All that is sent is a public function of an ordinary ciphertext, so
/// it is as secure as one.
pub struct Projected {
    key: KeyId,
    body: Poly,
    mask: Mask,
}

impl Projected {
    /// The steps of the trace. The conjugation comes first: the noise of the later steps is then
    /// in the imaginary parts too, where decryption measures it.
    pub fn steps(len: usize, degree: usize) -> impl Iterator<Item = usize> {
        (len.ilog2()..degree.ilog2()).rev().map(|bit| 1 << bit)
    }

    /// `len` is a power of two, from 2 to half the degree.
    pub fn new(ciphertext: Seeded, len: usize, params: &Params) -> Self {
        let Seeded { key, body, mask } = ciphertext;
        let (basis, run) = (params.basis(body.limbs().len()), params.degree() / 2 / len);
        // An orbit is a run of neighbouring evaluations, and its mirror image.
        let body = Poly::build(basis, len, |i, q, out| {
            for (sum, (low, high)) in
                out.iter_mut().zip(body[i].chunks(run).zip(body[i].rchunks(run)))
            {
                let add = |sum: u64, &value: &u64| {
                    (sum + value).min((sum + value).wrapping_sub(q.value()))
                };
                *sum = low.iter().chain(high).fold(0, add);
            }
        });
        Self { key, body, mask }
    }

    /// An ordinary ciphertext of the plaintext times `degree / len`.
    pub fn restore(self, evaluator: Evaluator) -> Result<Ciphertext> {
        let (params, len) = (evaluator.params, self.body.width());
        let spread = |limb: &Limb| {
            let mut out = Limb::zero(params.degree());
            let places = out.iter_mut().step_by(params.degree() / 2 / len);
            places.zip(limb.iter()).for_each(|(to, from)| *to = *from);
            out
        };
        let body = Poly::new(self.body.limbs().iter().map(spread).collect());
        let whole = Lazy::from(Seeded { key: self.key, body, mask: self.mask }.expand(params));
        let trace = Self::steps(len, params.degree())
            .try_fold(whole, |sum, step| evaluator.rotate_and_add(sum, step))?;
        Ok(trace.mod_down(0, params))
    }

    pub fn write(&self, writer: &mut Writer, params: &Params) -> Result<()> {
        let basis = params.basis(self.body.limbs().len());
        self.body.write(writer, basis)?;
        self.mask.write(writer, basis)
    }

    pub fn read(
        reader: &mut Reader,
        key: KeyId,
        limbs: usize,
        len: usize,
        params: &Params,
    ) -> Result<Self> {
        let basis = params.basis(limbs);
        Ok(Self { key, body: Poly::read(reader, basis, len)?, mask: Mask::read(reader, basis)? })
    }
}
