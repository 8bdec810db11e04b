//! A compiled model, its data, and the two parties that use it.

mod batch;
mod client;
mod server;
mod spec;
mod table;
pub(crate) mod tensor;

pub use self::batch::{Batch, Output, Results};
pub use self::client::Client;
pub use self::server::{Model, Server};
pub use self::spec::{ArgumentInfo, InputInfo, OutputInfo, Spec};
pub use self::table::{Cell, Column, Table};
pub use self::tensor::{Label, Tensor};
