//! The sums for which a party has given a decryption share. It refuses a second sum of one round,
//! since two would reveal their difference. It also refuses a ciphertext that it has seen, since a
//! second share would reuse that one's one-time masks.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::Path;
use std::sync::{Arc, Mutex};

use arc_swap::ArcSwap;
use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::pool::Process;
use tenfold_base::{Error, Result, ensure, files, memo::lock_registry, proto};
use tenfold_rlwe::KeyId;

use crate::scheme::MAX_QUERIES;

/// Entries of each sort in one message.
const PAGE: usize = 1 << 16;

/// A sum that a party is asked to answer.
pub(super) struct Request {
    pub round: u64,
    /// A hash of which updates it holds.
    pub contents: Vec<u8>,
    /// A hash of each mask. Two that collide cause a refusal, never a second answer.
    pub masks: Vec<u64>,
    pub degree: usize,
}

#[derive(Clone, Default)]
struct Entries {
    rounds: BTreeMap<u64, Vec<u8>>,
    masks: BTreeSet<u64>,
}

pub(super) struct Ledger {
    key: KeyId,
    party: u32,
    owner: Process,
    entries: ArcSwap<Entries>,
}

impl Entries {
    fn admit(&mut self, request: &Request, party: u32) -> Result<()> {
        let round = request.round;
        ensure!(
            *self.rounds.entry(round).or_insert_with(|| request.contents.clone())
                == request.contents,
            Security,
            "party {party} has opened another sum of round {round}, and the two would reveal their \
             difference. Encrypt each round's updates with a round= of its own."
        );
        ensure!(
            request.masks.iter().all(|&mask| self.masks.insert(mask)),
            Security,
            "party {party} has answered this sum already, and a second answer could reveal its key \
             share. To try again, ask for shares of key.refresh(total)."
        );
        ensure!(
            (self.masks.len() * request.degree) as u64 <= MAX_QUERIES,
            Security,
            "party {party} has answered the 2**36 values that the flooding is sized for. Rotate the key."
        );
        Ok(())
    }
}

impl Ledger {
    /// All copies of a party's key in one process have the same ledger, which outlives them.
    pub fn of(key: KeyId, party: u32) -> Result<Arc<Self>> {
        type Registry = BTreeMap<(Process, [u8; 16], u32), Arc<Ledger>>;
        static ALL: Mutex<Registry> = Mutex::new(BTreeMap::new());
        let owner = Process::current();
        let mut all = lock_registry(&ALL)?;
        let fresh = || Arc::new(Self { key, party, owner, entries: ArcSwap::default() });
        Ok(Arc::clone(all.entry((owner, key.0, party)).or_insert_with(fresh)))
    }

    fn change(&self, change: impl Fn(&mut Entries) -> Result<()>) -> Result<()> {
        loop {
            let before = self.entries.load_full();
            let mut after = Entries::clone(&before);
            change(&mut after)?;
            if Arc::ptr_eq(&self.entries.compare_and_swap(&before, Arc::new(after)), &before) {
                return Ok(());
            }
        }
    }

    /// Enters a request, or refuses it. A `file` is shared with other processes and later runs.
    pub fn admit(&self, request: &Request, file: Option<&Path>) -> Result<()> {
        let admit = || self.change(|entries| entries.admit(request, self.party));
        let Some(path) = file else {
            ensure!(
                self.owner == Process::current(),
                Security,
                "this key came through a fork, so it cannot know what its parent has answered. \
                 Save it before forking: it then keeps its ledger in a file."
            );
            return admit();
        };
        let _lock = files::lock_beside(path)?;
        match files::read(path, |reader| {
            reader.expect(Kind::Ledger).and_then(|()| self.absorb(reader))
        }) {
            Err(Error::File { source, .. }) if source.kind() == ErrorKind::NotFound => {}
            other => other?,
        }
        admit()?;
        files::write(path, Kind::Ledger, |writer| self.write(writer))
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        let entries = self.entries.load_full();
        let pages = entries.masks.len().max(entries.rounds.len()).div_ceil(PAGE) as u32;
        writer.put(&proto::Ledger { key_id: self.key.0.into(), party: self.party, pages })?;
        let (mut rounds, mut masks) = (entries.rounds.clone().into_iter(), entries.masks.iter());
        (0..pages).try_for_each(|_| {
            let (rounds, contents) = rounds.by_ref().take(PAGE).unzip();
            let masks = masks.by_ref().take(PAGE).copied().collect();
            writer.put(&proto::LedgerPage { rounds, contents, masks })
        })
    }

    /// Adds a stored ledger's entries to these.
    pub fn absorb(&self, reader: &mut Reader) -> Result<()> {
        let header: proto::Ledger = reader.take()?;
        ensure!(
            header.key_id == self.key.0 && header.party == self.party,
            KeyMismatch,
            "the ledger belongs to another key or party. Give each a file of its own."
        );
        let pages = (0..header.pages).map(|_| reader.take());
        let pages: Vec<proto::LedgerPage> = pages.collect::<Result<_>>()?;
        self.change(|entries| {
            for page in &pages {
                entries.rounds.extend(page.rounds.iter().copied().zip(page.contents.clone()));
                entries.masks.extend(&page.masks);
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_old_mask_or_one_query_too_many_is_refused_and_leaves_no_trace() {
        let ledger = Ledger::of(KeyId::fresh().unwrap(), 0).unwrap();
        let ask = |round, masks: &[u64]| {
            let request = Request { round, contents: vec![], masks: masks.into(), degree: 1 << 34 };
            ledger.admit(&request, None).map_err(|error| error.to_string())
        };
        ask(0, &[1, 2]).unwrap();
        assert!(ask(1, &[3, 2]).unwrap_err().contains("answered this sum already"));
        assert!(ask(1, &[3, 3]).unwrap_err().contains("answered this sum already"));
        assert!(ask(1, &[3, 4, 5]).unwrap_err().contains("Rotate"));
        ask(1, &[3, 4]).unwrap();
    }
}
