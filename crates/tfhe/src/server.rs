//! Batches of programmable bootstraps (Chillotti, Joye and Paillier, ePrint 2021/091). Each is a
//! weighted sum, a key switch, a modulus switch, a blind rotation and a sample extraction.

use std::collections::HashMap;

use tenfold_base::container::{Reader, Writer};
use tenfold_base::{Result, ensure, threads};
use tenfold_ring::Backend;

use crate::bootstrap_key::BootstrapKey;
use crate::ciphertext::Mask;
use crate::client::{read_header, write_header};
use crate::kernels::Kernel;
use crate::switch_key::SwitchKey;
use crate::words::encode;
use crate::{Ciphertext, ClientKey, KeyId, Parameters, Table};

/// Bootstraps that share a pass over the keys. Their accumulators stay in the second-level cache
/// at the default size, and more would save little of the keys' traffic.
pub(crate) const PASS: usize = 8;

/// `table[Σ weight * ciphertext + constant]`
#[derive(Clone)]
pub struct Lookup<'a> {
    pub terms: Vec<(i64, &'a Ciphertext)>,
    pub constant: i64,
    pub table: &'a Table,
}

impl<'a> Lookup<'a> {
    pub fn of(ciphertext: &'a Ciphertext, table: &'a Table) -> Self {
        Self { terms: vec![(1, ciphertext)], constant: 0, table }
    }

    /// The sum of the squared weights. A repeated ciphertext's weights add before they are squared.
    fn additions(&self) -> f64 {
        let mut weights = HashMap::new();
        for (weight, ciphertext) in &self.terms {
            *weights.entry(*ciphertext).or_insert(0) += i128::from(*weight);
        }
        weights.into_values().map(|weight| (weight as f64).powi(2)).sum()
    }
}

/// Computes, and cannot decrypt.
pub struct ServerKey {
    id: KeyId,
    parameters: Parameters,
    pub(crate) bootstrap: BootstrapKey,
    pub(crate) switch: SwitchKey,
}

impl ServerKey {
    pub fn generate(client: &ClientKey) -> Result<Self> {
        Self::generate_on(client, Backend::current()?)
    }

    pub fn generate_on(client: &ClientKey, backend: Backend) -> Result<Self> {
        let kernel = Kernel::new(backend);
        Ok(Self {
            id: client.id(),
            parameters: *client.parameters(),
            bootstrap: BootstrapKey::generate(client, kernel)?,
            switch: SwitchKey::generate(client, kernel)?,
        })
    }

    pub fn id(&self) -> KeyId {
        self.id
    }

    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// Evaluates independent lookups. Inside [`threads::run`] they spread over the threads.
    pub fn bootstrap(&self, lookups: &[Lookup]) -> Result<Vec<Ciphertext>> {
        let passes = lookups.len().div_ceil(PASS).next_multiple_of(threads::width());
        let passes = passes.min(lookups.len());
        let start = |pass: usize| pass * lookups.len() / passes;
        let outputs = threads::try_map(passes, |i| self.pass(&lookups[start(i)..start(i + 1)]))?;
        Ok(outputs.into_iter().flatten().collect())
    }

    pub(crate) fn pass(&self, lookups: &[Lookup]) -> Result<Vec<Ciphertext>> {
        let sums = lookups.iter().map(|lookup| self.sum(lookup)).collect::<Result<Vec<_>>>()?;
        let tables: Vec<_> = lookups.iter().map(|lookup| lookup.table).collect();
        let accumulators =
            self.bootstrap.blind_rotate(&self.switch.switch_key_and_modulus(&sums)?, &tables)?;
        let accumulators = accumulators.chunks(self.parameters.shape().accumulator_len());
        let output = |(accumulator, table): (_, &Table)| {
            let (mask, body) = self.bootstrap.sample_extract(accumulator, 0);
            let body = body.wrapping_add(table.offset());
            Ciphertext { key: self.id, mask: Mask::Words(mask), body }
        };
        Ok(accumulators.zip(tables).map(output).collect())
    }

    /// The mask of a lookup's input, followed by its body.
    pub(crate) fn sum(&self, lookup: &Lookup) -> Result<Vec<u32>> {
        let (wanted, dimension) =
            (self.parameters.requirements(), self.parameters.shape().dimension());
        ensure!(
            lookup.table.message_bits() == wanted.message_bits,
            KeyMismatch,
            "the table is for {}-bit messages, and the key for {}. Make the table for this key.",
            lookup.table.message_bits(),
            wanted.message_bits
        );
        let needed = lookup.additions();
        ensure!(
            needed <= wanted.additions as f64,
            Depth,
            "this sum needs additions={needed}, but the parameters allow {}. Bootstrap part of it \
             first, or find parameters with more additions.",
            wanted.additions
        );
        let mut sum = vec![0u32; dimension + 1];
        sum[dimension] = encode(lookup.constant, wanted.message_bits);
        for &(weight, ciphertext) in &lookup.terms {
            let add = |sum: &mut u32, word: u32| {
                *sum = sum.wrapping_add(word.wrapping_mul(weight as u32))
            };
            let mask = ciphertext.mask(self.id, dimension)?;
            sum.iter_mut().zip(mask.iter()).for_each(|(sum, word)| add(sum, *word));
            add(&mut sum[dimension], ciphertext.body);
        }
        Ok(sum)
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        write_header(writer, self.id, &self.parameters)?;
        self.bootstrap.write(writer)?;
        self.switch.write(writer)
    }

    /// Each key is expanded only once all its bodies have arrived.
    pub fn read(reader: &mut Reader) -> Result<Self> {
        let (id, parameters) = read_header(reader)?;
        let (shape, kernel) = (*parameters.shape(), Kernel::new(Backend::current()?));
        let bootstrap = BootstrapKey::read(reader, shape, kernel)?;
        Ok(Self { id, parameters, bootstrap, switch: SwitchKey::read(reader, shape, kernel)? })
    }
}
