//! BFV: exact arithmetic on vectors of integers modulo a prime `t` (Brakerski, ePrint 2012/078; Fan
//! and Vercauteren, ePrint 2012/144).
//!
//! A ciphertext is an [`rlwe::Ciphertext`](tenfold_rlwe::Ciphertext) on the whole chain `Q`, whose
//! phase is `Q/t` times the plaintext, plus noise. Keys do not depend on `t`, so one set serves any
//! number of plaintext moduli.

mod encoder;
mod multiply;
mod noise;
mod switch;

pub use encoder::{Encoder, Plaintext};
pub use multiply::Multiplier;
pub use noise::{Noise, NoiseModel};
pub use switch::{switch_down, switch_up};
