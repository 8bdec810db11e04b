//! A compiled model, and the two parties that use it.
//!
//! One [`Program`] drives the executor, the simulator, the cost count and the list of keys.

mod client;
mod execute;
mod format;
mod guard;
mod hidden;
mod lanes;
mod ledger;
mod model;
mod opening;
mod program;
mod progress;
mod reading;
mod results;
mod server;
mod sharing;
mod simulate;
mod spec;
mod stand_ins;
mod step;
mod summary;
mod tensors;

pub use client::Client;
use lanes::Lanes;
pub use ledger::Ledger;
pub use model::Model;
pub use opening::Part;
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
