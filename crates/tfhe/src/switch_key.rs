//! LWE key switching, from the large GLWE key to the small LWE key, and modulus switching to `2N`.

use tenfold_base::container::{Reader, Writer};
use tenfold_base::random::{Seed, Stream};
use tenfold_base::{Result, threads};

use crate::aligned::Aligned;
use crate::kernels::{Kernel, ROW_GROUP};
use crate::words::{TORUS, dot, gaussian, read_bodies, uniform, write_words};
use crate::{ClientKey, Shape};

/// Rows that one task makes or expands.
const BLOCK: usize = 256;

/// For each bit of the large key and each level, the bit times the level's place value, encrypted
/// under the small key. Row `i` takes its mask from the seed's stream `i`.
pub(crate) struct SwitchKey {
    shape: Shape,
    kernel: Kernel,
    seed: Seed,
    rows: Aligned<u32>,
}

/// Rounds to the top `bits` bits. Returns those, and what was rounded away.
fn round(word: u32, bits: u32) -> (u32, i64) {
    let kept = word.wrapping_add(1 << (31 - bits)) >> (32 - bits);
    (kept, i64::from(word.wrapping_sub(kept << (32 - bits)) as i32))
}

impl SwitchKey {
    /// `body` is given a row's number and its mask.
    fn build(
        shape: Shape,
        kernel: Kernel,
        seed: Seed,
        body: impl Fn(usize, &[u32]) -> u32 + Sync,
    ) -> Result<Self> {
        let len = shape.switch_row_len();
        let mut rows = Aligned::zeros(shape.switch_rows() * len);
        threads::try_map_owned(
            rows.chunks_mut(BLOCK * len).enumerate().collect(),
            |(i, block)| {
                for (number, row) in (i * BLOCK..).zip(block.chunks_mut(len)) {
                    let mask = uniform(seed.stream(number as u64), shape.lwe_dimension);
                    row[..mask.len()].copy_from_slice(&mask);
                    row[len - 1] = body(number, &mask);
                }
                Ok(())
            },
        )?;
        Ok(Self { shape, kernel, seed, rows })
    }

    pub fn generate(client: &ClientKey, kernel: Kernel) -> Result<Self> {
        let shape = *client.parameters().shape();
        let noise =
            gaussian(shape.switch_rows(), client.parameters().noise().lwe_deviation * TORUS)?;
        Self::build(shape, kernel, Seed::fresh()?, |row, mask| {
            let (bit, level) = (row / shape.switch.levels, (row % shape.switch.levels) as u32);
            let message = client.glwe_secret()[bit] << (32 - shape.switch.base_bits * (level + 1));
            dot(mask, client.lwe_secret()).wrapping_add(message).wrapping_add(noise[row] as u32)
        })
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        let rows = self.rows.chunks(self.shape.switch_row_len());
        write_words(writer, Some(&self.seed), rows.map(|row| row[row.len() - 1].to_le_bytes()))
    }

    pub fn read(reader: &mut Reader, shape: Shape, kernel: Kernel) -> Result<Self> {
        let (seed, bodies) = read_bodies(reader, shape.switch_rows(), u32::from_le_bytes)?;
        Self::build(shape, kernel, seed, |row, _| bodies[row])
    }

    /// The gadget decomposition of a mask, and the sum of what they leave out.
    ///
    /// Half a base can be written as `B/2` or as `-B/2` with a carry, and a coin decides. That
    /// makes the digits' mean zero. It also makes two bootstraps of one input differ, so that their
    /// noises are independent, as the count of additions assumes.
    fn decompose(&self, mask: &[u32]) -> Result<(Vec<u32>, i64)> {
        let switch = self.shape.switch;
        let coins = uniform(Stream::fresh()?, mask.len().div_ceil(32));
        let (mut digits, mut dropped) = (vec![0; self.shape.switch_rows()], 0);
        for (i, (word, digits)) in mask.iter().zip(digits.chunks_mut(switch.levels)).enumerate() {
            let (mut rest, error) = round(*word, switch.bits());
            dropped += error;
            let bias = (1 << (switch.base_bits - 1)) - (coins[i / 32] >> (i % 32) & 1);
            for digit in digits.iter_mut().rev() {
                let carried = (rest + bias) >> switch.base_bits;
                *digit = rest.wrapping_sub(carried << switch.base_bits);
                rest = carried;
            }
        }
        Ok((digits, dropped))
    }

    /// Takes masks followed by their bodies, through one pass over the key. Each result is the
    /// rotations, below `2N`, and a body that is still a 32-bit word.
    ///
    /// Both roundings have mean compensation (de Ruijter, D'Anvers and Verbauwhede,
    /// ePrint 2025/809): a key's bit is 1/2 on average, so half of what is rounded off the mask
    /// comes off the body.
    pub fn switch_key_and_modulus(&self, inputs: &[Vec<u32>]) -> Result<Vec<(Vec<u32>, u32)>> {
        let (len, dimension) = (self.shape.switch_row_len(), self.shape.dimension());
        let digits = inputs.iter().map(|input| self.decompose(&input[..dimension]));
        let digits = digits.collect::<Result<Vec<_>>>()?;
        let mut sums = Aligned::zeros(inputs.len() * len);
        for (group, rows) in self.rows.chunks_exact(ROW_GROUP * len).enumerate() {
            if group % 1024 == 0 {
                threads::checkpoint()?;
            }
            for (sum, (digits, _)) in sums.chunks_exact_mut(len).zip(&digits) {
                self.kernel.subtract_rows(sum, rows, digits.as_chunks().0[group]);
            }
        }
        let finish = |((sum, input), (_, dropped)): ((&[u32], &Vec<u32>), (_, i64))| {
            let bits = self.shape.degree.ilog2() + 1;
            let rounded = sum[..self.shape.lwe_dimension].iter().map(|word| round(*word, bits));
            let dropped = dropped + rounded.clone().map(|pair| pair.1).sum::<i64>();
            let body = input[dimension].wrapping_add(sum[len - 1]);
            (rounded.map(|pair| pair.0).collect(), body.wrapping_sub((dropped / 2) as u32))
        };
        Ok(sums.chunks_exact(len).zip(inputs).zip(digits).map(finish).collect())
    }
}
