//! TFHE (Chillotti, Gama, Georgieva and Izabachène, ePrint 2018/421): small encrypted messages, and
//! any table applied to sums of them.
//!
//! The one operation is [`ServerKey::bootstrap`], which takes a batch of [`Lookup`]s. Every
//! [`Ciphertext`] is fresh or the output of a bootstrap, so each has one unit of noise, and a
//! lookup is refused unless the parameters cover the noise of its sum.

mod aligned;
mod bootstrap_key;
mod ciphertext;
mod client;
mod cost;
mod fourier;
mod kernels;
mod measure;
mod noise;
mod params;
mod search;
mod security;
mod server;
mod switch_key;
mod table;
mod words;

pub use ciphertext::Ciphertext;
pub use client::ClientKey;
pub use cost::CostModel;
pub use measure::{Measurement, measure};
pub use noise::Noise;
pub use params::{Decomposition, MAX_MESSAGE_BITS, Parameters, Requirements, Shape};
pub use search::find_parameters;
pub use server::{Lookup, ServerKey};
pub use table::Table;
pub use tenfold_rlwe::KeyId;
