//! Elementwise operations with a plain operand.

use tenfold_base::{Result, ensure};
use tenfold_bfv::{Encoder, Plaintext};
use tenfold_rlwe::Lazy;

use super::{ExactVector, Integers};

/// A plain operand: one value for all positions or one for each, in units of its last decimal.
#[derive(Clone, Copy)]
pub struct Plain<'a> {
    pub values: Integers<'a>,
    pub decimals: u32,
}

impl ExactVector {
    pub(super) fn check_plain(&self, plain: Plain) -> Result<()> {
        let settings = &self.context.settings;
        ensure!(
            plain.decimals <= settings.decimals()
                && plain.values.within(&settings.plain_limit(plain.decimals)),
            ExactOperandBeyondBound
        );
        Ok(())
    }

    /// The part of `values` that meets one ciphertext, times `10^shift`, in slots of this period.
    fn encode(
        &self,
        values: Integers,
        shift: u32,
        encoder: &Encoder,
        index: usize,
        period: usize,
    ) -> Plaintext {
        let t = encoder.modulus();
        let factor = t.power(10, shift.into());
        if values.len() == self.size {
            return encoder.encode(&values.chunk(period, index).residues(t, factor), period);
        }
        let count = period.min(self.size - index * period);
        encoder.encode(&vec![values.residues(t, factor)[0]; count], period)
    }

    pub fn add_plain(&self, plain: Plain) -> Result<Self> {
        self.check_size(plain.values.len(), true)?;
        self.check_plain(plain)?;
        let noise = self.noise + self.context.model.plaintext();
        self.successor("sum", noise, self.decimals)?.fill(|k, i| {
            let (encoder, mut sum) = (&self.context.encoders[k], self.under(k)[i].clone());
            // The operand is padded with zeros, so it is added to the first share alone (see
            // `sums.rs`).
            let (shift, period) = (self.decimals - plain.decimals, self.held().period);
            let addend = self.encode(plain.values, shift, encoder, i, period);
            let addend = encoder.scale(&addend).evaluate_short(self.basis());
            sum.add_plain(&addend, self.context.params());
            Ok(sum)
        })
    }

    pub fn multiply_plain(&self, plain: Plain) -> Result<Self> {
        self.check_size(plain.values.len(), true)?;
        self.check_plain(plain)?;
        let (params, decimals) = (self.context.params(), self.decimals + plain.decimals);
        if plain.values.len() == 1 {
            return self.scale("plain product", decimals, |t| plain.values.residues(t, 1)[0]);
        }
        let period = self.layout().period;
        let noise = self.noise * self.context.model.plain_factor(period);
        self.successor("plain product", noise, decimals)?.fill(|k, i| {
            let encoder = &self.context.encoders[k];
            let factor =
                encoder.lift(&self.encode(plain.values, 0, encoder, i, period), self.basis());
            let lazy = Lazy::of(&self.under(k)[i], params.limbs());
            let terms = [(&factor.evaluate_short(self.basis()), &lazy)];
            Ok(Lazy::sum_products(&terms, params).mod_down(0, params))
        })
    }
}
