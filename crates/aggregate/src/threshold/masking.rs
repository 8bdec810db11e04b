//! One-time masks on decryption shares, which cancel only over the whole set of parties named.
//!
//! Flooding alone does not hide a share. Lagrange weights are fractions, so with other parties' key
//! shares it gives `s a` modulo a small number, free of noise. The masks are those of Ringtail
//! (Boschini et al., ePrint 2024/1113), with one key for each pair where it has one for each
//! direction.

use tenfold_base::container::{Reader, Writer};
use tenfold_base::random::Stream;
use tenfold_base::{Result, ensure, proto};
use tenfold_ring::{Coefficients, Poly, Prime};
use zeroize::Zeroizing;

use super::{Digest, hash_parts, sampling};

pub(super) type Secret = Zeroizing<[u8; 32]>;

/// The key that one party has in common with each party, in order. Its own entry is never used.
pub(super) struct PairKeys(Vec<Secret>);

/// One party's masks for one sum and one set of parties.
pub(super) struct Masks {
    /// For each other party of the set, a key and whether its stream is added or subtracted.
    streams: Vec<(Secret, bool)>,
}

impl PairKeys {
    /// `halves` are, for each party, what this one dealt to it and what it dealt to this one.
    pub fn new(
        party: u32,
        transcript: &Digest,
        halves: impl Iterator<Item = (Secret, Secret)>,
    ) -> Self {
        let key = |(other, (sent, received)): (u32, (Secret, Secret))| {
            let (low, high) = if party < other { (sent, received) } else { (received, sent) };
            Zeroizing::new(hash_parts("Tenfold threshold pair key", [&*low, &*high, transcript]))
        };
        Self((0..).zip(halves).map(key).collect())
    }

    pub fn masks(&self, party: u32, key: &[u8], sum: &Digest, parties: &[u32]) -> Masks {
        let set: Vec<_> = parties.iter().flat_map(|party| party.to_le_bytes()).collect();
        let session = hash_parts("Tenfold threshold session", [key, sum, &set]);
        let stream = |&other: &u32| {
            let key = blake3::keyed_hash(&self.0[other as usize], &session);
            (Zeroizing::new(key.into()), party < other)
        };
        // A list that grew would leave copies of the keys behind.
        let mut streams = Vec::with_capacity(parties.len());
        streams.extend(parties.iter().filter(|&&other| other != party).map(stream));
        Masks { streams }
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        let mut message = proto::PairKeys { keys: Vec::with_capacity(32 * self.0.len()) };
        self.0.iter().for_each(|key| message.keys.extend(key.iter()));
        let written = writer.put(&message);
        drop(Zeroizing::new(message.keys));
        written
    }

    pub fn read(reader: &mut Reader, parties: u32) -> Result<Self> {
        let bytes = Zeroizing::new(reader.take::<proto::PairKeys>()?.keys);
        ensure!(bytes.len() == 32 * parties as usize, malformed, "a pair's key is missing");
        Ok(Self(bytes.as_chunks().0.iter().map(|key| Zeroizing::new(*key)).collect()))
    }
}

impl Masks {
    /// Masks a share of ciphertext `number`. It must come before the share is rounded: the rounding
    /// errors of unmasked shares depend on each key share, and would show in their sum.
    pub fn apply(&self, share: &mut Poly<Coefficients>, number: u64, basis: &[Prime]) {
        for (key, added) in &self.streams {
            let mut mask = sampling::uniform(&mut Stream::keyed(key, number), basis);
            if !added {
                mask = Zeroizing::new(mask.negate(basis));
            }
            share.add_assign(&mask, basis);
        }
    }
}

#[cfg(test)]
mod tests {
    use tenfold_ring::{Backend, prime_below, to_floats};

    use super::*;

    #[test]
    fn masks_cancel_only_for_one_key_sum_set_and_ciphertext() {
        let prime = prime_below(1 << 50, 1024, &[]).unwrap();
        let basis = [Prime::new(prime, 1024, Backend::PORTABLE).unwrap()];
        let half = |from: u32, to: u32| Zeroizing::new([(4 * from + to) as u8; 32]);
        let keys = |me| PairKeys::new(me, &[0; 32], (0..4).map(|j| (half(me, j), half(j, me))));
        let cancel = |shares: &[(u32, u8, u8, [u32; 3], u64)]| {
            let mut total = Poly::from_signed(&[0; 1024], 1, &basis);
            for &(party, key, sum, set, number) in shares {
                let masks = keys(party).masks(party, &[key; 32], &[sum; 32], &set);
                masks.apply(&mut total, number, &basis);
            }
            to_floats(&total, &basis).iter().filter(|value| **value == 0.0).count()
        };
        let (set, other) = ([0, 1, 3], [0, 2, 3]);
        let with = |last| cancel(&[(0, 0, 0, set, 0), (1, 0, 0, set, 0), last]);
        assert_eq!(with((3, 0, 0, set, 0)), 1024);
        for last in [(3, 1, 0, set, 0), (3, 0, 1, set, 0), (3, 0, 0, other, 0), (3, 0, 0, set, 1)] {
            assert_eq!(with(last), 0);
        }
        assert_eq!(cancel(&[(0, 0, 0, set, 0), (1, 0, 0, set, 0)]), 0);
    }
}
