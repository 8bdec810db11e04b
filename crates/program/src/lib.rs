//! A compiled model, and the two parties that use it.
//!
//! One [`Program`] drives the executor, the simulator, the cost count and the list of keys.

#![deny(missing_docs)]

mod bias;
mod bilinear;
mod client;
mod decryption;
mod encoded_weights;
mod encrypted_weights;
mod execute;
mod format;
mod grouping;
mod guard;
mod ledger;
mod model;
mod program;
mod progress;
mod reading;
mod replies;
mod results;
mod server;
mod sharing;
mod simulate;
mod spec;
mod stand_ins;
mod step;
mod summary;
mod tensors;

pub use bias::Bias;
pub use bilinear::{Bilinear, Factor};
pub use client::Client;
pub use decryption::Part;
use grouping::Grouping;
pub use ledger::Ledger;
pub use model::Model;
pub use program::Program;
pub use progress::Progress;
pub use results::{Cause, Refusal, Results};
pub use server::Server;
pub use sharing::share_margin;
pub use spec::Spec;
pub use stand_ins::BadSamples;
pub use step::{Operation, Step, Sum};
pub use summary::{MemoryParts, StepSummary};
pub use tensors::{InputSpec, MAX_BATCH, MAX_TENSOR, OutputSpec};
