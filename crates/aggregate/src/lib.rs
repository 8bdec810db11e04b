//! Secure aggregation: encrypted sums of model updates.
//!
//! Quantised values go one to a coefficient of an RLWE ciphertext. Its body is then switched to a
//! modulus `2^width` that just holds the sum, and is added in that packed form. Under a shared key
//! the mask is a seed; under a threshold key it is sent whole.

mod aggregator;
mod decode;
mod encrypt;
mod fields;
mod header;
mod kernels;
mod masks;
mod quantise;
mod scheme;
mod shared;
mod sum;
mod terms;
mod threshold;

pub use aggregator::Aggregator;
pub use decode::Mean;
pub use encrypt::{Encrypt, Update, Zero};
pub use header::Header;
pub use quantise::{Values, step};
pub use scheme::{MAX_REFRESHES, Scheme};
pub use shared::SharedKey;
pub use sum::Sum;
pub use terms::Terms;
pub use threshold::{Deal, Hello, Opening, Party, Roster, ThresholdKey};
