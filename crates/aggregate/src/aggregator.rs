//! The side that adds updates, and has no key.

use std::collections::BTreeSet;

use tenfold_base::container::{Reader, Writer};
use tenfold_base::{ErrorKind, Result, ensure};

use crate::header::{MAX_SEEDED, describe, merge_labels};
use crate::{Header, Sum};

/// Adds updates to a running sum. If it is not given the key and the round, it takes them from the
/// first update.
#[derive(Default)]
pub struct Aggregator {
    key_id: Option<Vec<u8>>,
    round: Option<u64>,
    sum: Option<Sum>,
    updates: BTreeSet<Vec<u8>>,
    clients: BTreeSet<String>,
}

impl Aggregator {
    pub fn new(key_id: Option<Vec<u8>>, round: Option<u64>) -> Self {
        Self { key_id, round, ..Self::default() }
    }

    pub fn header(&self) -> Option<&Header> {
        self.sum.as_ref().map(|sum| &sum.header)
    }

    fn check(&self, header: &Header) -> Result<()> {
        let (message, what) = (&header.message, describe(&header.message.receipts));
        if let Some(id) = &self.key_id {
            header.check_key(id, self.header().map(|sum| &*sum.scheme))?;
        }
        let round = self.round.unwrap_or(message.round);
        ensure!(
            message.round == round,
            Format,
            "{what} is from round {}, and the sum is of round {round}. Leave it out.",
            message.round
        );
        let Some(sum) = self.header() else { return Ok(()) };
        header.check_model(sum)?;
        for receipt in &message.receipts {
            ensure!(
                !self.updates.contains(&receipt.update_id)
                    && !self.clients.contains(&receipt.client),
                Format,
                "{} is repeated: the sum has it already. Add each client's update once.",
                describe(std::slice::from_ref(receipt))
            );
        }
        let (count, most) = (sum.count() + header.count(), sum.scheme.settings.clients as usize);
        ensure!(
            count <= most,
            Range,
            "{what} would make {count} clients, and the key allows {most}. Leave it out, or use a \
             key with a larger clients=."
        );
        ensure!(
            sum.message.refreshes + message.refreshes == 0,
            Format,
            "a refreshed sum is final. Aggregate first, and refresh afterwards."
        );
        Ok(())
    }

    /// Reads an update or a sum, whole, for [`Self::add`]. One that does not belong is refused by
    /// its header.
    pub fn read(&self, reader: &mut Reader) -> Result<Sum> {
        let header = Header::read(reader, self.header().map(|sum| &sum.scheme))?;
        self.check(&header)?;
        let what = describe(&header.message.receipts);
        Sum::read(header, reader).map_err(|error| match error.kind() {
            ErrorKind::Format => ErrorKind::Format.error(format!("in {what}, {error}")),
            _ => error,
        })
    }

    /// Adds an update or a sum. After an error the running sum is unchanged.
    pub fn add(&mut self, mut other: Sum) -> Result<()> {
        self.check(&other.header)?;
        let added = other.header.message.clone();
        match &mut self.sum {
            None => self.sum = Some(other),
            Some(sum) => {
                if sum.header.message.seeded + added.seeded > MAX_SEEDED {
                    sum.expand()?;
                }
                if added.seeded > 0 {
                    sum.reserve_seeds();
                }
                sum.add_blocks(&std::mem::take(&mut other.blocks));
                let message = &mut sum.header.message;
                message.receipts.append(&mut other.header.message.receipts);
                message.seeded += added.seeded;
                message.torch &= added.torch;
                merge_labels(message, added.tensors);
            }
        }
        (self.key_id, self.round) = (Some(added.key_id), Some(added.round));
        for receipt in added.receipts {
            self.updates.insert(receipt.update_id);
            self.clients.extend(Some(receipt.client).filter(|client| !client.is_empty()));
        }
        Ok(())
    }

    /// Writes the sum. With `expand`, its seeds become the sum of their masks, so that decryption
    /// takes the same time for any number of updates.
    pub fn write(&mut self, writer: &mut Writer, expand: bool) -> Result<()> {
        let sum = self.sum.as_mut().ok_or_else(|| {
            ErrorKind::Range.error("there are no updates in the sum. Give at least one.")
        })?;
        if expand {
            sum.expand()?;
        }
        sum.write(writer)
    }
}
