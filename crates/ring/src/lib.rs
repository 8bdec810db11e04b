//! The ring `Z[X] / (X^N + 1)` modulo a product of word-sized primes, in the residue number system
//! (RNS): a polynomial is one *limb* of residues for each prime.
//!
//! The conventions are SEAL's: the smallest primitive root, and evaluations in bit-reversed order.

mod automorphism;
mod backend;
mod base_conversion;
mod kernels;
mod limb;
mod modulus;
mod ntt;
mod packing;
mod poly;
mod primes;

pub use automorphism::{Automorphism, advance, galois_element, galois_step};
pub use backend::Backend;
pub use base_conversion::{BaseConverter, divide_and_round, mixed_radix_digits, to_floats};
pub use kernels::{Block, Start, Strip, StripShape, Term, Use};
pub use limb::Limb;
pub use modulus::{MAX_PRIME_BITS, Modulus};
pub use ntt::{MIN_TRANSFORM, Prime};
pub use poly::{Coefficients, Evaluations, Poly};
pub use primes::{is_prime, prime_below};
