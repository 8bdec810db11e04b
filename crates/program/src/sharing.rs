//! Noise flooding, which makes a decryption safe to show to those who hold the reply. A raw CKKS
//! decryption would give them the key (Li and Micciancio, ePrint 2020/1533).
//!
//! The spec comes from the server, so it cannot be trusted to state the noise. The flood is always
//! as large as the tolerance allows, and the client measures whether the noise is small enough to
//! hide in it. A measurement is itself a leak, of one bit. So the first that fails ends the key's
//! sharing, and all of them together tell no more than which reply that was.

use std::path::Path;

use tenfold_base::container::Reader;
use tenfold_base::{Error, Result, ensure, random::Stream};
use tenfold_ckks::noise;

use crate::decryption::DECODING_ERROR;
use crate::guard::Guard;
use crate::reading::Reading;
use crate::{Client, OutputSpec, Part, Results, Spec};

/// The tolerance, in deviations of the flood. Eight of them, which one value in 10^15 exceeds, take
/// half of it. The other half is for rounded weights.
const TOLERANCE_DEVIATIONS: f64 = 16.0;
/// A guard's bound, in deviations of its flood. The bound has a sixteenth of itself to spare.
const GUARD_DEVIATIONS: f64 = 256.0;

/// How many times smaller than the tolerance the noise must be, in a ciphertext of so many slots.
pub fn share_margin(shares: u64, slots: usize) -> f64 {
    TOLERANCE_DEVIATIONS * noise::flooding(shares, slots)
}

pub(crate) struct Flood<'a> {
    spec: &'a Spec,
    stream: Stream,
    /// How many ciphertexts of outputs it has covered.
    covered: u64,
    /// Whether a sample that would be shown has more noise than the flood hides.
    pub too_noisy: bool,
}

impl Flood<'_> {
    pub fn noise_bound(&self, output: &OutputSpec) -> f64 {
        self.spec.noise_bound(output)
    }

    fn add(&mut self, reading: &mut Reading, deviation: f64) {
        // Snapping to a grid removes the low bits in which a floating-point sum betrays its terms.
        let grid = (deviation / 16.0).log2().floor().exp2();
        let draws = self.stream.normal(2 * reading.slots.len());
        let parts = reading.slots.iter_mut().flat_map(|slot| [&mut slot.re, &mut slot.im]);
        for (part, draw) in parts.zip(draws.iter()) {
            *part = ((*part + deviation * draw) / grid).round() * grid;
        }
    }

    /// A guard gives only its verdict. Noise of this size tells under a bit through all of a key's
    /// verdicts together, even if each sample is on the edge.
    pub fn guard_noise_bound(&self, guard: Guard) -> f64 {
        let verdicts = self.spec.shares() as f64 * guard.period as f64;
        guard.message.bound / GUARD_DEVIATIONS / verdicts.sqrt()
    }

    /// Floods a guard. Returns the members whose noise, as their imaginary parts show it, was too
    /// large for the flood.
    pub fn cover_guard(&mut self, reading: &mut Reading, guard: Guard) -> Vec<usize> {
        let (bound, group_size) = (self.guard_noise_bound(guard), self.spec.group_size());
        let quiet =
            |member| guard.means(reading, member, group_size).all(|mean| mean.im.abs() <= bound);
        let noisy = (0..group_size).filter(|&member| !quiet(member)).collect();
        self.add(reading, guard.message.bound / GUARD_DEVIATIONS);
        noisy
    }

    /// As [`Self::cover_guard`], for an output.
    pub fn cover(&mut self, reading: &mut Reading, output: &OutputSpec) -> Vec<usize> {
        let (bound, group_size) = (self.noise_bound(output), self.spec.group_size());
        let quiet = |member| reading.member(member, group_size).all(|slot| slot.im.abs() <= bound);
        let noisy = (0..group_size).filter(|&member| !quiet(member)).collect();
        self.add(reading, output.message.tolerance / TOLERANCE_DEVIATIONS);
        self.covered += output.layout.ciphertexts as u64;
        noisy
    }
}

impl Spec {
    fn noise_bound(&self, output: &OutputSpec) -> f64 {
        output.message.tolerance
            / share_margin(self.shares(), output.layout.period * self.group_size())
    }

    /// Refuses what the spec alone shows to be unsafe, which tells nothing of any key.
    pub fn check_shareable(&self) -> Result<()> {
        // Pairing and projection hide noise from the imaginary parts, which are its only measure.
        let paired = self.inputs.iter().any(|own| own.message.paired || own.projected().is_some())
            || self.outputs.iter().any(|output| output.message.paired);
        ensure!(self.shares() > 0 && !paired, ModelNotShareable);
        ensure!(self.bootstrapper().is_none(), ShareableBootstraps);
        for output in &self.outputs {
            let (message, slots) = (&output.message, output.layout.period * self.group_size());
            // Eight deviations of the rounding in one rescale, and the rounding of doubles.
            let rescale = 8.0 * noise::in_slot(noise::rounding(self.params.degree()), slots);
            let least = (rescale / message.scale).max(4.0 * DECODING_ERROR * message.bound);
            ensure!(
                self.noise_bound(output) >= least,
                NoRoomToFlood { output: message.name.clone() }
            );
        }
        Ok(())
    }
}

impl Client {
    /// `file` holds the count for other processes and later runs.
    pub fn shares_left(&self, file: Option<&Path>) -> Result<u64> {
        let Some(ledger) = &self.ledger else { return Ok(0) };
        ledger.catch_up(file)?;
        Ok(self.spec.shares().saturating_sub(ledger.shared()))
    }

    /// Results and refusals that may be shown. Nothing is returned before it has been counted.
    pub fn share(&self, reply: &mut Reader, part: Part, file: Option<&Path>) -> Result<Results> {
        self.spec.check_shareable()?;
        let ledger = self.ledger.as_ref().ok_or(Error::ModelNotShareable)?;
        let (spec, shares) = (&*self.spec, self.spec.shares());
        let mut flood = Flood { spec, stream: Stream::fresh()?, covered: 0, too_noisy: false };
        let results = self.open(reply, part, Some(&mut flood))?;
        ledger.change(file, |shared| {
            let left = shares.saturating_sub(shared);
            ensure!(
                flood.covered <= left,
                ClientSharesSpent { shares, left, needs: flood.covered }
            );
            Ok(if flood.too_noisy { shares } else { shared + flood.covered })
        })?;
        ensure!(!flood.too_noisy, TooNoisyToShare);
        Ok(results)
    }
}
