//! Ring-LWE encryption (Lyubashevsky, Peikert and Regev, ePrint 2012/230) and key switching: what
//! CKKS and BFV share.
//!
//! A key switch has three steps. `gadget.rs` has the gadget decomposition with ModUp, and the
//! product with the key. `mod_down.rs` has ModDown (mod-down), which divides by the special primes.

mod ciphertext;
mod evaluator;
mod gadget;
mod hoisting;
mod keys;
mod mask;
mod mod_down;
mod mod_raise;
pub mod noise;
mod params;
mod projected;
mod public;
mod secret;
mod small_ring;
mod switch_key;
mod tiles;
mod trimmed;
mod zero;

pub use ciphertext::{Ciphertext, KeyId, Quadratic, Seeded};
pub use evaluator::{Evaluator, Hoisted};
pub use gadget::Digits;
pub use keys::EvaluationKeys;
pub use mask::Mask;
pub use mod_down::Lazy;
pub use mod_raise::ModRaiseKeys;
pub use params::Params;
pub use projected::Projected;
pub use public::PublicKey;
pub use secret::SecretKey;
pub use small_ring::{SmallRing, SmallRingKey};
pub use switch_key::{KeyShape, Purpose, SwitchKey};
pub use trimmed::Trimmed;
pub use zero::Zero;
