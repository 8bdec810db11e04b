//! What CKKS and BFV share: keys, encryption and hybrid key switching.

mod ciphertext;
mod evaluator;
mod gadget;
mod hoisting;
mod keys;
mod mask;
mod mod_down;
mod mod_raise;
mod params;
mod public;
mod secret;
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
pub use public::PublicKey;
pub use secret::SecretKey;
pub use switch_key::{KeyShape, Purpose, SwitchKey};
pub use trimmed::Trimmed;
pub use zero::Zero;
