//! Threshold RLWE encryption. Nobody ever holds the secret: each party has a Shamir share of it, as
//! in Mouchet, Bertrand and Hubaux (ePrint 2022/780).
//!
//! docs/internals/threshold-protocol.md states the protocol, and argues what it hides.

mod deal;
mod key;
mod ledger;
mod masking;
mod opening;
mod sampling;
mod sealing;
mod setup;

pub use deal::Deal;
pub use key::ThresholdKey;
pub use opening::Opening;
pub use setup::{Hello, Party, Roster};

/// A hash that someone else's choice of input cannot make collide.
type Digest = [u8; 32];

/// Each part is hashed alone first, so that no two lists give the same input.
fn hash_parts(purpose: &str, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Digest {
    let mut hasher = zeroize::Zeroizing::new(blake3::Hasher::new_derive_key(purpose));
    for part in parts {
        let mut alone = zeroize::Zeroizing::new(blake3::Hasher::new());
        hasher.update(alone.update(part.as_ref()).finalize().as_bytes());
    }
    hasher.finalize().into()
}
