//! Sums across slots.
//!
//! Their rotations cost several times a product, and most sums go straight to decryption. So a sum
//! is left as shares: the slots hold uniformly random terms that add up to it, and show nothing
//! else. Decryption adds them in the clear, and elementwise linear operations act on each share.
//! Only an operation that needs the sum itself in a slot pays for the rotations.

use tenfold_base::{Result, ensure, random::Seed};
use tenfold_bfv::{Encoder, Noise, Plaintext, switch_down, switch_up};
use tenfold_circuits::Layout;
use tenfold_ring::{Limb, Modulus};
use zeroize::Zeroizing;

use super::ExactVector;
use crate::strided::window_keys;
use crate::{Regrouping, fold};

/// `result[i] = sum(slots[i::period])` modulo `t`, with no branch on a value.
pub(super) fn add_shares(slots: &[u64], period: usize, t: &Modulus) -> Limb {
    let mut sums = Limb::zero(period);
    for share in slots.chunks(period) {
        for (sum, term) in sums.iter_mut().zip(share) {
            *sum = (*sum + term).min((*sum + term).wrapping_sub(t.value()));
        }
    }
    sums
}

/// `shares` random vectors of this period, which add up to zero.
fn shares_of_zero(encoder: &Encoder, period: usize, shares: usize) -> Result<Plaintext> {
    let (t, mut slots) = (encoder.modulus(), Zeroizing::new(Limb::zero(period * shares)));
    Seed::fresh()?.expand(t.value(), &mut slots);
    let others = Zeroizing::new(add_shares(&slots[period..], period, t));
    slots.iter_mut().zip(others.iter()).for_each(|(first, &sum)| *first = t.negative(sum));
    Ok(encoder.encode(&slots, period * shares))
}

impl ExactVector {
    /// The layout of all its shares, one after another.
    pub(super) fn held(&self) -> Layout {
        let layout = self.layout();
        Layout { period: layout.period * self.shares, ..layout }
    }

    /// `result[i] = sum(self[i::length])`, where `length` is the room that `size` values take. The
    /// caller knows that the result is zero from `size` on.
    pub fn fold(&self, length: usize, size: usize) -> Result<Self> {
        let (context, params) = (&self.context, self.context.params());
        let (input, output) = (self.held(), context.layout(size)?);
        ensure!(
            length == output.positions() && length <= self.layout().positions(),
            Shape,
            "cannot fold {} values into {size} with a stride of {length}. Check the shapes.",
            self.size
        );
        let (stride, shares) = (output.ciphertexts, input.period / output.period);
        let stack = Noise::of(input.ciphertexts.div_ceil(stride) as f64);
        let noise = self.noise * stack + context.model.plaintext();
        let sum = Self { size, shares, ..self.clone() }
            .successor("sum", noise, self.decimals)?
            .fill(|k, i| {
                let (encoder, inputs) = (&context.encoders[k], &self.under(k)[i..]);
                let mut others = inputs.iter().step_by(stride).skip(1);
                let mut sum =
                    others.try_fold(inputs[0].clone(), |sum, next| sum.add(next, params))?;
                if shares > 1 {
                    let zero = encoder.scale(&shares_of_zero(encoder, output.period, shares)?);
                    sum.add_plain(&zero.evaluate_short(self.basis()), params);
                }
                Ok(sum)
            })?;
        // TenSEAL's bytes have no place for shares.
        if context.modular { sum.gathered().cloned() } else { Ok(sum) }
    }

    /// Sums and copies of whole ciphertexts. Unlike [`Self::fold`], it does its rotations at once.
    pub fn regroup(&self, regrouping: &Regrouping) -> Result<Self> {
        if self.shares > 1 {
            return self.gathered()?.regroup(regrouping);
        }
        let (context, (stacked, turns)) = (&self.context, regrouping.terms());
        context.layout(regrouping.size)?;
        let noise = context.model.fold(self.noise * Noise::of(stacked as f64), turns);
        let sum = self.successor("sum", noise, self.decimals)?;
        let parts =
            (0..context.encoders.len()).map(|k| regrouping.apply(self.under(k), &context.keyring));
        let ciphertexts = parts.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        Ok(Self { size: regrouping.size, ciphertexts, ..sum })
    }

    /// The noise after [`Self::gathered`]. Every operation leaves room for it, so gathering never
    /// fails.
    pub(super) fn gathered_noise(&self) -> Noise {
        self.context.model.fold(self.noise, self.shares)
    }

    /// The same values in one share. The rotations are done once, and their result is kept.
    pub fn gathered(&self) -> Result<&Self> {
        if self.shares == 1 {
            return Ok(self);
        }
        if let Some(gathered) = self.gathered.get() {
            return Ok(gathered);
        }
        let (keyring, params) = (&self.context.keyring, self.context.params());
        let (limbs, noise) =
            self.context.level_for(|model, added| model.fold(self.noise + added, self.shares));
        let period = self.layout().period;
        let whole = Self { shares: 1, ..self.clone() }.successor("sum", noise, self.decimals)?;
        // The keys are made first. Otherwise the thread of each plaintext modulus would make its
        // own.
        window_keys(period, (self.held().period / period).max(1), limbs, keyring)?;
        let whole = whole.fill(|k, _| {
            let lowered = switch_down(&self.under(k)[0], limbs, params);
            Ok(switch_up(fold(&[&lowered], self.held(), period, keyring)?.remove(0), params))
        })?;
        Ok(self.gathered.get_or_init(|| Box::new(whole)))
    }
}

#[cfg(test)]
mod tests {
    use tenfold_base::security::Security;

    use super::super::{Choices, ExactContext, Integers, Settings};
    use super::*;

    #[test]
    fn shares_show_the_sum_and_not_its_terms() -> Result<()> {
        let context = ExactContext::generate(
            Settings::new(0, &[255], 0)?,
            &Choices::default(),
            Security::Bits128,
        )?;
        let terms = context.encrypt(Integers::new(&[3; 64], 1)?)?;
        let (encoder, secret) = (&context.encoders[0], context.keyring.secret()?);
        let slots = |sum: ExactVector| -> Result<_> {
            assert_eq!(context.decrypt(&sum)?.0, [192]);
            Ok(encoder.decode(encoder.round(&*secret.decrypt(&sum.under(0)[0])?, 64), 64))
        };
        let (first, second) = (slots(terms.fold(1, 1)?)?, slots(terms.fold(1, 1)?)?);
        assert!(first.iter().zip(second.iter()).filter(|(a, b)| a == b).count() < 4);
        Ok(())
    }
}
