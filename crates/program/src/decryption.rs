//! Decrypting a reply, and telling which samples are to blame for a check that fails.
//!
//! Samples that share ciphertexts never meet, except in a bootstrap. So one that goes out of range
//! harms the others only if it grows large enough to wrap around the modulus, or to drown them in
//! the rounding of doubles.

use std::collections::BTreeMap;

use tenfold_base::container::{Kind, Reader};
use tenfold_base::{Error, Result, ensure, memory, proto};
use tenfold_ckks::Complex;

use crate::guard::Guard;
use crate::reading::{Reading, peak};
use crate::sharing::Flood;
use crate::{Cause, Client, OutputSpec, Refusal, Results};

/// Decoding moves every slot by up to this share of the largest.
pub(crate) const DECODING_ERROR: f64 = 1.0 / (1u64 << 51) as f64;
/// With this many slots, a wrap around the modulus goes unseen about once in 4^32 times.
const TELLING_SLOTS: usize = 32;

/// Where a reply's samples stand in the caller's batch.
#[derive(Clone, Copy, Default)]
pub struct Part<'a> {
    /// The number by which refusals call its first sample.
    pub first: usize,
    /// Its stand-ins, counted from 0, if the caller remembers them.
    pub stand_ins: Option<&'a [usize]>,
}

/// What the checks have found of one group.
struct Verdicts {
    group_size: usize,
    /// The number of the sample that is member 0 of the group.
    first: usize,
    /// The members that are neither a stand-in nor padding.
    live: Vec<usize>,
    blamed: BTreeMap<usize, Error>,
    /// Why the whole group is refused, if it is.
    spoiled: Option<&'static str>,
}

impl Verdicts {
    /// Blames the members that fail `check`, whose slots must be known to within `precision`. After
    /// an overflow, the group is spoiled and only a member that is itself huge is blamed.
    fn judge(
        &mut self,
        reading: &Reading,
        precision: f64,
        mut check: impl FnMut(usize) -> Result<()>,
    ) {
        let failure = |&member: &usize| check(member).err().map(|error| (member, error));
        let mut failures = Vec::from_iter(self.live.iter().filter_map(failure));
        if !failures.is_empty() && self.live.len() > 1 {
            let (largest, all) = (peak(&reading.slots), failures.len() == self.live.len());
            let wrapped = reading.near_modulus || (all && reading.slots.len() < TELLING_SLOTS);
            if wrapped || largest * DECODING_ERROR > precision {
                self.spoiled.get_or_insert("overflowed");
                let far_above_rounding = largest * DECODING_ERROR.sqrt();
                failures.retain(|&(member, _)| {
                    !wrapped && peak(reading.member(member, self.group_size)) > far_above_rounding
                });
            }
        }
        for (member, error) in failures {
            self.blamed.entry(member).or_insert(error);
        }
    }

    fn judge_guard(&mut self, guard: Guard, reading: &Reading, precision: f64) {
        let proto::Guard { bound, per_sample, .. } = guard.message;
        let within = |mean: &Complex| mean.norm() <= bound;
        if per_sample || self.live.len() == 1 {
            let (first, group_size) = (self.first, self.group_size);
            self.judge(reading, precision, |member| {
                ensure!(
                    guard.means(reading, member, group_size).all(within),
                    ActivationOutOfRange { sample: first + member }
                );
                Ok(())
            });
        } else if !reading.slots.iter().all(within) {
            self.spoiled = Some("took a hidden value beyond the range that it was compiled for");
        }
    }

    fn accepts(&self, member: usize) -> bool {
        self.spoiled.is_none() && !self.blamed.contains_key(&member)
    }

    fn into_refusals(self) -> impl Iterator<Item = Refusal> {
        let Self { first, live, blamed, spoiled, .. } = self;
        let others = live.iter().filter(|member| !blamed.contains_key(member));
        let samples = Vec::from_iter(others.map(|member| first + member));
        let ends = live.first().zip(live.last()).map(|(start, end)| (first + start, first + end));
        let lost = spoiled.zip(ends).filter(|_| !samples.is_empty());
        let group = lost.map(|(deed, (first, last))| {
            let error = Error::GroupSpoiled { first, last, deed };
            Refusal { samples, cause: Cause::Group, error }
        });
        let own = move |(member, error)| {
            let error = match lost {
                Some((_, (first, last))) => {
                    Error::InSpoiledGroup { error: Box::new(error), first, last }
                }
                None => error,
            };
            Refusal::of(first + member, Cause::Range, error)
        };
        blamed.into_iter().map(own).chain(group)
    }
}

impl Client {
    /// Returns one row-major array for each output, or the first refusal.
    pub fn decrypt(&self, reply: &mut Reader) -> Result<Vec<Vec<f64>>> {
        self.decrypt_each(reply, Part::default())?.whole()
    }

    /// As [`Self::decrypt`], but a refused sample gives NaN and the others are kept.
    pub fn decrypt_each(&self, reply: &mut Reader, part: Part) -> Result<Results> {
        self.open(reply, part, None)
    }

    /// With a `flood`, the checks see the flooded values, so that a refusal leaks no more than a
    /// result.
    pub(crate) fn open(
        &self,
        reply: &mut Reader,
        part: Part,
        mut flood: Option<&mut Flood>,
    ) -> Result<Results> {
        let (spec, group_size) = (&self.spec, self.spec.group_size());
        let (_, envelope) = spec.read_envelope(reply, Kind::Reply, Some(self.secret.id()))?;
        let stand_ins = self.note_key.stand_ins(&envelope, part.stand_ins)?;
        let mut results = Results::empty(spec.outputs.len());
        for group in 0..stand_ins.len().div_ceil(group_size) {
            let numbers = spec.members(group, stand_ins.len());
            let (first, absent) = (part.first.saturating_add(numbers.start), &stand_ins[numbers]);
            let (live, replaced): (Vec<_>, Vec<_>) =
                (0..absent.len()).partition(|&member| !absent[member]);
            let mut verdicts =
                Verdicts { group_size, first, live, blamed: BTreeMap::new(), spoiled: None };
            let readings = self.read_group(reply, &mut verdicts, flood.as_deref_mut())?;
            for ((output, reading), values) in
                spec.outputs.iter().zip(readings).zip(&mut results.outputs)
            {
                memory::reserve(values, absent.len() * output.size)?;
                for (member, &absent) in absent.iter().enumerate() {
                    let good = !absent && verdicts.accepts(member);
                    let own = reading.member(member, group_size).take(output.size);
                    values.extend(own.map(|slot| if good { slot.re } else { f64::NAN }));
                }
            }
            memory::reserve(&mut results.refusals, absent.len())?;
            results.refusals.extend(replaced.into_iter().map(|member| stand_in(first + member)));
            results.refusals.extend(verdicts.into_refusals());
        }
        if !envelope.note.is_empty() {
            reply.take::<proto::EndOfNoted>()?;
        }
        Ok(results)
    }

    /// Returns each output's slots.
    fn read_group(
        &self,
        reply: &mut Reader,
        verdicts: &mut Verdicts,
        mut flood: Option<&mut Flood>,
    ) -> Result<Vec<Reading>> {
        let (spec, group_size, first) = (&self.spec, verdicts.group_size, verdicts.first);
        let (mut readings, mut noisy) = (Vec::new(), Vec::new());
        let secret = self.reply_secret.as_ref().unwrap_or(&self.secret);
        if let Some(guard) = spec.guard {
            let mut reading = guard.read(reply, secret)?;
            let mut precision = guard.message.bound / 64.0;
            if let Some(flood) = &mut flood {
                precision = flood.guard_noise_bound(guard) / 2.0;
                noisy.extend(flood.cover_guard(&mut reading, guard));
            }
            verdicts.judge_guard(guard, &reading, precision);
        }
        // A bootstrap of a value that is out of range may have spread it over the other members.
        let mixed = verdicts.spoiled.is_some() && spec.bootstrapper().is_some();
        for output in &spec.outputs {
            let OutputSpec { layout, limbs, message, .. } = output;
            let period = layout.period * group_size;
            let mut reading =
                Reading::take(reply, secret, output.sent(), *limbs, period, message.scale)?;
            if message.paired {
                reading.unpair(layout.ciphertexts, period);
            }
            let mut precision = message.tolerance / 16.0;
            if let Some(flood) = &mut flood {
                precision = flood.noise_bound(output) / 2.0;
                noisy.extend(flood.cover(&mut reading, output));
            }
            if !mixed {
                let check = |member| {
                    check_slots(reading.member(member, group_size), output, first + member)
                };
                verdicts.judge(&reading, precision, check);
            }
            readings.push(reading);
        }
        if let Some(flood) = flood {
            let shown = |member: &usize| {
                verdicts.live.binary_search(member).is_ok() && verdicts.accepts(*member)
            };
            flood.too_noisy |= noisy.iter().any(shown);
        }
        Ok(readings)
    }
}

fn stand_in(sample: usize) -> Refusal {
    Refusal::of(sample, Cause::Input, Error::StandIn { sample })
}

fn check_slots<'a>(
    slots: impl Iterator<Item = &'a Complex> + Clone,
    output: &OutputSpec,
    number: usize,
) -> Result<()> {
    let (message, real) = (&output.message, slots.clone().map(|slot| slot.re));
    output.check(&Vec::from_iter(real.clone().take(output.size)), number)?;
    // The imaginary parts should be zero, and went through the same amplification as the real
    // ones, so they measure this very sample's noise. Rounded weights and a wrap around the
    // modulus leave them zero, but scatter over the real parts, and so show in the padding.
    let padding = real.take(output.layout.positions()).skip(output.size);
    ensure!(
        slots.map(|slot| slot.im).chain(padding).all(|zero| zero.abs() <= message.tolerance),
        OutputImprecise {
            output: message.name.clone(),
            sample: number,
            tolerance: message.tolerance
        }
    );
    Ok(())
}
