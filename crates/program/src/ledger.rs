//! How many ciphertexts' decryptions a key has shared. The count only grows.

use std::collections::BTreeMap;
use std::io::ErrorKind::NotFound;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use tenfold_base::container::Kind;
use tenfold_base::pool::Process;
use tenfold_base::{Error, ErrorKind, Result, ensure, files, memo::lock_registry, proto};
use tenfold_rlwe::KeyId;

/// The count of one key's shared decryptions, kept in this process and optionally in a file.
pub struct Ledger {
    key: KeyId,
    owner: Process,
    shared: AtomicU64,
}

impl Ledger {
    /// All copies of a key in one process have the same ledger, which outlives them.
    pub fn of(key: KeyId, at_least: u64) -> Result<Arc<Self>> {
        type Registry = BTreeMap<(Process, [u8; 16]), Arc<Ledger>>;
        static ALL: Mutex<Registry> = Mutex::new(BTreeMap::new());
        let mut all = lock_registry(&ALL)?;
        // A forked child keeps its ancestors' entries, and starts from their counts.
        let inherited = all.iter().filter(|(name, _)| name.1 == key.0).map(|(_, own)| own.shared());
        let (at_least, owner) = (inherited.fold(at_least, u64::max), Process::current());
        let fresh = || Arc::new(Self { key, owner, shared: AtomicU64::new(0) });
        let ledger = all.entry((owner, key.0)).or_insert_with(fresh);
        ledger.shared.fetch_max(at_least, SeqCst);
        Ok(Arc::clone(ledger))
    }

    /// How many ciphertexts' decryptions have been shared.
    pub fn shared(&self) -> u64 {
        self.shared.load(SeqCst)
    }

    /// Takes in what other processes have counted. The file is replaced whole, so this needs no lock.
    pub fn catch_up(&self, file: Option<&Path>) -> Result<()> {
        let Some(path) = file else { return Ok(()) };
        let stored = files::read(path, |reader| {
            reader.expect(Kind::ShareCount).and_then(|()| reader.take::<proto::ShareCount>())
        });
        let stored = match stored {
            Err(Error::File { source, .. }) if source.kind() == NotFound => {
                return Ok(());
            }
            Err(e) if e.kind() == ErrorKind::Format => {
                return Err(Error::LedgerDamaged { path: path.into() });
            }
            other => other?,
        };
        ensure!(stored.key_id == self.key.0, OtherLedger { path: path.into() });
        self.shared.fetch_max(stored.shared, SeqCst);
        Ok(())
    }

    /// Replaces the count by what `next` makes of it, in `file` too.
    pub fn change(&self, file: Option<&Path>, next: impl Fn(u64) -> Result<u64>) -> Result<()> {
        ensure!(file.is_some() || self.owner == Process::current(), SharedAfterFork);
        let _lock = file.map(files::lock_beside).transpose()?;
        self.catch_up(file)?;
        let mut before = self.shared();
        while let Err(now) = self.shared.compare_exchange(before, next(before)?, SeqCst, SeqCst) {
            before = now;
        }
        let count = proto::ShareCount { key_id: self.key.0.into(), shared: self.shared() };
        file.map_or(Ok(()), |path| {
            files::write(path, Kind::ShareCount, |writer| writer.put(&count))
        })
    }
}
