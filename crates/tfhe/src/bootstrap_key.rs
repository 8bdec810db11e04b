//! The bootstrapping key, blind rotation and sample extraction. The key is a GGSW encryption of
//! each bit of the LWE key, under the GLWE key.

use tenfold_base::container::{Reader, Writer};
use tenfold_base::random::Seed;
use tenfold_base::{Result, threads};
use zeroize::Zeroizing;

use crate::aligned::Aligned;
use crate::fourier::Fourier;
use crate::kernels::{Kernel, PADDING};
use crate::words::{TORUS, encode, gaussian, read_bodies, write_words};
use crate::{ClientKey, Shape, Table};

/// A third of a word. Its products with a binary key are below 2^38, so the FFT gets them exactly.
const LIMB_BITS: u32 = 22;

/// One GGSW ciphertext as it is sent. Row `i` is a GLWE ciphertext modulo 2^64, whose mask is the
/// seed's stream `i`.
type Ggsw = (Seed, Vec<u64>);

pub(crate) struct BootstrapKey {
    shape: Shape,
    plan: Fourier,
    seeded: Vec<Ggsw>,
    spectra: Aligned<f64>,
}

fn row_mask(seed: &Seed, row: usize, shape: &Shape) -> Vec<u64> {
    let mut mask = vec![0; shape.dimension()];
    seed.stream(row as u64).fill(&mut mask);
    mask
}

/// `body += mask * secret`, exactly. `secret` is a spectrum, divided by `N / 2`.
fn add_product(plan: &Fourier, body: &mut [u64], mask: &[u64], secret: &[f64]) {
    // Adding this leaves the nearest integer in the low bits, with no branch on its value.
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    let [mut values, mut spectrum] = [(); 2].map(|()| Zeroizing::new(vec![0.0; body.len()]));
    for shift in (0..64).step_by(LIMB_BITS as usize) {
        for (value, word) in values.iter_mut().zip(mask) {
            *value = f64::from((word >> shift) as i32 & ((1 << LIMB_BITS) - 1));
        }
        plan.forward(&values, &mut spectrum);
        plan.multiply(&mut spectrum, secret, &mut values);
        for (word, value) in body.iter_mut().zip(values.iter()) {
            let product = (value + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits());
            *word = word.wrapping_add(product << shift);
        }
    }
}

fn encrypt_bit(client: &ClientKey, plan: &Fourier, secret: &[f64], bit: u32) -> Result<Ggsw> {
    let (shape, seed) = (client.parameters().shape(), Seed::fresh()?);
    let deviation = client.parameters().noise().glwe_deviation * TORUS * TORUS;
    let noise = gaussian(shape.rows() * shape.degree, deviation)?;
    let mut bodies: Vec<_> = noise.iter().map(|&noise| noise as u64).collect();
    for (row, body) in bodies.chunks_mut(shape.degree).enumerate() {
        let mask = row_mask(&seed, row, shape);
        for (mask, secret) in mask.chunks(shape.degree).zip(secret.chunks(shape.degree)) {
            add_product(plan, body, mask, secret);
        }
        let (part, level) = (row / shape.bootstrap.levels, (row % shape.bootstrap.levels) as u32);
        let message = u64::from(bit) << (64 - shape.bootstrap.base_bits * (level + 1));
        // The message times `-secret` goes in the body, so that the mask can stay a seed.
        match client.glwe_secret().chunks(shape.degree).nth(part) {
            Some(secret) => body.iter_mut().zip(secret).for_each(|(word, bit)| {
                *word = word.wrapping_sub(message.wrapping_mul(u64::from(*bit)));
            }),
            None => body[0] = body[0].wrapping_add(message),
        }
    }
    Ok((seed, bodies))
}

impl BootstrapKey {
    pub fn generate(client: &ClientKey, kernel: Kernel) -> Result<Self> {
        let shape = *client.parameters().shape();
        let (plan, scale) = (Fourier::new(shape.degree, kernel), 2.0 / shape.degree as f64);
        let bits = client.glwe_secret().iter().map(|&bit| f64::from(bit) * scale);
        let bits = Zeroizing::new(bits.collect::<Vec<_>>());
        let mut secret = Zeroizing::new(vec![0.0; bits.len()]);
        for (bits, spectrum) in bits.chunks(shape.degree).zip(secret.chunks_mut(shape.degree)) {
            plan.forward(bits, spectrum);
        }
        let encrypt = |i: usize| encrypt_bit(client, &plan, &secret, client.lwe_secret()[i]);
        let seeded = threads::try_map(shape.lwe_dimension, encrypt)?;
        Self::expand(shape, plan, seeded)
    }

    fn expand(shape: Shape, plan: Fourier, seeded: Vec<Ggsw>) -> Result<Self> {
        let degree = shape.degree;
        let mut spectra = Aligned::zeros(shape.lwe_dimension * shape.ggsw_len());
        let tasks = spectra.chunks_mut(shape.ggsw_len()).zip(&seeded).collect();
        threads::try_map_owned(tasks, |(spectra, (seed, bodies)): (&mut [f64], &Ggsw)| {
            for (row, body) in bodies.chunks(degree).enumerate() {
                let place = shape.bootstrap.base_bits * (row % shape.bootstrap.levels + 1) as u32;
                let scale = (f64::from(place) - 63.0).exp2() / degree as f64;
                for (part, words) in
                    row_mask(seed, row, &shape).chunks(degree).chain([body]).enumerate()
                {
                    let values: Vec<_> = words.iter().map(|&w| w as i64 as f64 * scale).collect();
                    let start = (part * shape.rows() + row) * degree;
                    plan.forward(&values, &mut spectra[start..start + degree]);
                }
            }
            Ok(())
        })?;
        Ok(Self { shape, plan, seeded, spectra })
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        self.seeded.iter().try_for_each(|(seed, bodies)| {
            write_words(writer, Some(seed), bodies.iter().map(|word| word.to_le_bytes()))
        })
    }

    pub fn read(reader: &mut Reader, shape: Shape, kernel: Kernel) -> Result<Self> {
        let len = shape.rows() * shape.degree;
        let seeded = (0..shape.lwe_dimension).map(|_| read_bodies(reader, len, u64::from_le_bytes));
        Self::expand(shape, Fourier::new(shape.degree, kernel), seeded.collect::<Result<_>>()?)
    }

    /// Blind rotation: multiplies each table's test polynomial by `X^-phase` of its input, with one
    /// CMux for each bit of the LWE key. All inputs share one pass over the key. Returns the
    /// accumulators, one after another.
    pub fn blind_rotate(
        &self,
        inputs: &[(Vec<u32>, u32)],
        tables: &[&Table],
    ) -> Result<Aligned<f64>> {
        let (shape, degree) = (&self.shape, self.shape.degree);
        let (len, bits) = (shape.accumulator_len(), degree.ilog2());
        let mut accumulators = Aligned::zeros(inputs.len() * len);
        for ((accumulator, (_, body)), table) in
            accumulators.chunks_mut(len).zip(inputs).zip(tables)
        {
            // Half a message more puts each message in the middle of its entry.
            let start = body.wrapping_add(encode(1, table.message_bits() + 1)) >> (31 - bits);
            let body = &mut accumulator[len - degree - PADDING..len - PADDING];
            for (position, value) in (start as usize..).zip(body) {
                let entry = table.entry(position >> (bits - table.message_bits()));
                *value = f64::from(entry as i32) / TORUS;
            }
        }
        let mut scratch = Aligned::zeros(shape.scratch_len());
        let keys = self.spectra.chunks(shape.ggsw_len());
        for (step, (key, next)) in keys.clone().zip(keys.cycle().skip(1)).enumerate() {
            if step % 16 == 0 {
                threads::checkpoint()?;
            }
            // Each bootstrap of the batch prefetches its share of the next step's key.
            let shares = next.chunks(next.len().div_ceil(inputs.len()));
            for ((accumulator, input), share) in
                accumulators.chunks_mut(len).zip(inputs).zip(shares)
            {
                self.plan.cmux(
                    shape,
                    (key, share),
                    accumulator,
                    input.0[step] as usize,
                    &mut scratch,
                );
            }
        }
        Ok(accumulators)
    }

    /// Sample extraction: one coefficient of an accumulator, as an LWE mask and body.
    pub fn sample_extract(&self, accumulator: &[f64], position: usize) -> (Vec<u32>, u32) {
        let degree = self.shape.degree;
        let word =
            |value: &f64| (value * TORUS + 1.5 * TORUS * f64::from(1 << 20)).to_bits() as u32;
        let (masks, body) = accumulator.split_at(accumulator.len() - degree - PADDING);
        let mut mask = Vec::with_capacity(self.shape.dimension());
        for polynomial in masks.chunks(degree + PADDING) {
            let (below, above) = polynomial[..degree].split_at(position + 1);
            mask.extend(below.iter().rev().map(word));
            mask.extend(above.iter().rev().map(|value| word(value).wrapping_neg()));
        }
        (mask, word(&body[position]))
    }
}
