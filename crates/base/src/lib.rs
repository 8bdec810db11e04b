//! What every scheme needs and none owns: errors, randomness, security limits, threads and files.

pub mod container;
mod error;
pub mod files;
pub mod memo;
pub mod memory;
pub mod pool;
pub mod random;
pub mod security;
#[cfg(target_os = "linux")]
mod slab;
pub mod threads;
mod uniform;
#[cfg(target_arch = "x86_64")]
mod uniform_x86;

pub use error::{Error, Result};

/// The messages of `proto/tenfold.proto`.
pub mod proto {
    include!(concat!(env!("OUT_DIR"), "/tenfold.rs"));
}
