//! Homomorphic encryption for machine learning.
//!
//! Python compiles a [`Model`]. A [`Client`] made from its [`Spec`] encrypts data, a [`Server`]
//! computes on it, and the client decrypts the [`Results`]:
//!
//! ```
//! use tenfold::{Client, Model, Server, Table};
//!
//! fn classify(path: &str) -> tenfold::Result<()> {
//!     let model = Model::load(path)?;
//!     let client = Client::new(model.spec())?;
//!     let server = Server::new(&model, &client.evaluation_keys()?)?;
//!
//!     let patients = Table::new().with("arm", ["b", "c"]).with("dose", [None, Some(6.3)]);
//!     let results = client.decrypt(&server.run(&client.encrypt(patients)?)?)?;
//!     println!("{:?} {:?}", results.labels, results.outputs[0].reals());
//!     Ok(())
//! }
//! # classify("../../tests/stored/1/table/model").unwrap();
//! ```
//!
//! The Python package and the C library are bindings of this crate.

#![deny(missing_docs)]

mod model;
pub mod steps;

pub use model::{
    Batch, Cell, Client, Column, InputInfo, Label, Model, Output, OutputInfo, Results, Server,
    Spec, Table, Tensor,
};
pub use tenfold_base::{CellFault, ColumnId, Error, ErrorKind, Result};
/// The layer below [`Model`] and [`Client`], which their `raw` methods return.
pub use tenfold_program as program;
pub use tenfold_program::{Cause, Refusal};
