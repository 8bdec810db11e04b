//! Measures the real noise, failures and time of a set of parameters, under a key made for the
//! purpose.

use std::time::Instant;

use tenfold_base::{Result, ensure, threads};
use tenfold_ring::Backend;

use crate::server::PASS;
use crate::words::{TORUS, decode, dot, encode};
use crate::{Ciphertext, ClientKey, Lookup, Parameters, ServerKey, Table};

const MAX_SAMPLES: usize = 1 << 20;
/// Coefficients of each accumulator whose noise is read, and sums that are switched for each one
/// that is bootstrapped. Both cost little, and sharpen the variances.
const READINGS: usize = 64;
const SWITCHES: usize = 8;
/// The most outputs of bootstraps that the sums draw on.
const POOL: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Measurement {
    /// The time of one bootstrap alone: the least of several tries.
    pub seconds: f64,
    /// Each bootstrap of a batch that shares a pass over the keys, on one thread.
    pub batched_seconds: f64,
    /// To compare with [`crate::Noise::bootstrap`].
    pub output_variance: f64,
    /// To compare with [`crate::Noise::total`].
    pub total_variance: f64,
    /// Bootstraps of sums that use all the additions, and how many gave a wrong entry.
    pub samples: usize,
    pub failures: usize,
}

struct Trial {
    client: ClientKey,
    server: ServerKey,
    identity: Table,
    bits: u32,
}

/// Weights whose squares sum to `additions`.
fn weights(mut additions: u64) -> Vec<i64> {
    let next = || {
        let weight = additions.isqrt();
        additions -= weight * weight;
        (weight > 0).then_some(weight as i64)
    };
    std::iter::from_fn(next).collect()
}

fn squared(error: u32) -> f64 {
    (f64::from(error as i32) / TORUS).powi(2)
}

impl Trial {
    /// Bootstraps one pass of sums. Returns the two mean squared errors, and the failures.
    fn pass(&self, pool: &[(Ciphertext, i64)], number: usize) -> Result<[f64; 3]> {
        let (Self { client, server, bits, .. }, shape) = (self, self.client.parameters().shape());
        let weights = weights(client.parameters().requirements().additions);
        let message = |i: usize| ((number * PASS + i) % (1 << bits)) as i64;
        let sum = |i: usize| {
            let drawn = pool.iter().cycle().skip((number * PASS * SWITCHES + i) % pool.len());
            let terms = weights.iter().zip(drawn);
            let value: i64 = terms.clone().map(|(weight, drawn)| weight * drawn.1).sum();
            let terms = terms.map(|(weight, drawn)| (*weight, &drawn.0)).collect();
            server.sum(&Lookup { terms, constant: message(i) - value, table: &self.identity })
        };
        let sums = (0..PASS * SWITCHES).map(sum).collect::<Result<Vec<_>>>()?;
        let switched = server.switch.switch_key_and_modulus(&sums)?;
        let error = |(i, (rotations, body)): (usize, &(Vec<u32>, u32))| {
            let turned = dot(rotations, client.lwe_secret()) << (31 - shape.degree.ilog2());
            squared(body.wrapping_sub(turned).wrapping_sub(encode(message(i), *bits)))
        };
        let total = switched.iter().enumerate().map(error).sum::<f64>() / sums.len() as f64;

        let accumulators =
            server.bootstrap.blind_rotate(&switched[..PASS], &[&self.identity; PASS])?;
        let (mut output, mut failures) = (0.0, 0.0);
        for (i, accumulator) in accumulators.chunks(shape.accumulator_len()).enumerate() {
            for position in (0..shape.degree).step_by(shape.degree / READINGS) {
                let (mask, body) = server.bootstrap.sample_extract(accumulator, position);
                let phase = body.wrapping_sub(dot(&mask, client.glwe_secret()));
                let entry = i64::from(decode(phase, *bits));
                output += squared(phase.wrapping_sub(encode(entry, *bits)));
                failures += f64::from(position == 0 && entry != message(i) + 1);
            }
        }
        Ok([output / (PASS * READINGS) as f64, total, failures])
    }

    /// The time of one bootstrap in a batch of `count`, on this thread.
    fn seconds(&self, input: &Ciphertext, count: usize, repeats: usize) -> Result<f64> {
        let lookups = vec![Lookup::of(input, &self.identity); count];
        (0..repeats).try_fold(f64::INFINITY, |least, _| {
            let start = Instant::now();
            self.server.pass(&lookups)?;
            Ok(least.min(start.elapsed().as_secs_f64() / count as f64))
        })
    }
}

/// Bootstraps at least `samples` sums. The variances' relative error is about `0.5 / √samples`.
pub fn measure(parameters: Parameters, samples: usize, backend: Backend) -> Result<Measurement> {
    ensure!(
        (1..=MAX_SAMPLES).contains(&samples),
        Range,
        "cannot measure {samples} samples. Give a number from 1 to {MAX_SAMPLES}."
    );
    let (client, bits) = (ClientKey::generate(parameters)?, parameters.requirements().message_bits);
    // A step off the table's end negates the entry. Entries start at 1, since 0 would not show
    // that.
    let identity = Table::new(bits, 0, &(1..=1 << bits).collect::<Vec<_>>())?;
    let trial = Trial { server: ServerKey::generate_on(&client, backend)?, client, identity, bits };

    let passes = samples.div_ceil(PASS);
    let fresh = 0..samples.clamp(2 * PASS, POOL);
    let fresh = fresh.map(|_| trial.client.encrypt(0)).collect::<Result<Vec<_>>>()?;
    let lookups: Vec<_> = fresh.iter().map(|input| Lookup::of(input, &trial.identity)).collect();
    let with_value = |output| trial.client.decrypt(&output).map(|value| (output, i64::from(value)));
    let pool = trial.server.bootstrap(&lookups)?.into_iter().map(with_value);
    let pool = pool.collect::<Result<Vec<_>>>()?;

    let results = threads::try_map(passes, |number| trial.pass(&pool, number))?;
    let sum = |field: usize| results.iter().map(|result| result[field]).sum::<f64>();
    Ok(Measurement {
        seconds: trial.seconds(&fresh[0], 1, 8)?,
        batched_seconds: trial.seconds(&fresh[0], PASS, 2)?,
        output_variance: sum(0) / passes as f64,
        total_variance: sum(1) / passes as f64,
        samples: passes * PASS,
        failures: sum(2) as usize,
    })
}
