//! `libtenfold`: conversions between C and the crates, with no logic of its own.
//!
//! Doc comments on what is public become those of `include/tenfold.h`.
//!
//! # Safety
//!
//! Every function has the one contract that opens the header: a pointer is null, or valid for the
//! length given with it, and a handle is not used once freed.
#![allow(unsafe_code, clippy::missing_safety_doc)]

mod arithmetic;
mod array;
mod calls;
mod client;
mod context;
mod model;
mod moves;
mod outputs;
mod plain;
mod prepared;
mod secrecy;
mod spec;
mod storage;
mod table;

use std::ffi::c_char;

use calls::{TenfoldStatus, guarded};

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// How many threads each later call uses. The default is `TENFOLD_THREADS`, else one for each core.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_set_num_threads(count: u32) -> TenfoldStatus {
    guarded(|| Ok(tenfold_base::threads::set_count(count.into())?))
}
