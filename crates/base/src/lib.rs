//! What every scheme needs and none owns: errors, randomness, security limits, threads and files.
//!
//! WebAssembly has one thread and no files. The functions are the same there, so no other crate
//! needs a feature for it: work is sequential, and opening a file is an error.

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
#[cfg_attr(target_family = "wasm", path = "one_thread.rs")]
pub mod threads;
mod uniform;
#[cfg(target_family = "wasm")]
mod uniform_wasm;
#[cfg(target_arch = "x86_64")]
mod uniform_x86;

/// Clocks. The standard library's panic in a browser.
#[cfg(not(target_family = "wasm"))]
pub use std::time;

pub use error::{CellFault, ColumnId, Error, ErrorKind, Result};
#[cfg(target_family = "wasm")]
pub use web_time as time;

/// The messages of `proto/`.
pub mod proto {
    include!("../generated/tenfold.rs");
}
