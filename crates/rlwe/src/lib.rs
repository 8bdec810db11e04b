//! What CKKS and BFV share: keys, encryption and hybrid key switching.

mod baby_steps;
mod bridge;
mod ciphertext;
mod evaluator;
mod gadget;
mod keys;
mod mask;
mod params;
mod public;
mod secret;
mod switch_key;
mod tiles;
mod trimmed;
mod wide;
mod zero;

pub use bridge::Bridge;
pub use ciphertext::{Ciphertext, KeyId, Quadratic, Seeded};
pub use evaluator::{Evaluator, Hoisted};
pub use gadget::Digits;
pub use keys::EvaluationKeys;
pub use mask::Mask;
pub use params::Params;
pub use public::PublicKey;
pub use secret::SecretKey;
pub use switch_key::{KeyShape, Purpose, SwitchKey};
pub use trimmed::Trimmed;
pub use wide::Wide;
pub use zero::Zero;
