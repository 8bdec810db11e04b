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
//! A [`Context`] encrypts numbers as an [`Array`], which computes as NumPy's do:
//!
//! ```
//! use tenfold::array::{Context, Plain, RealSettings};
//!
//! let context = Context::real(&RealSettings { depth: 2, bound: 200.0, ..Default::default() })?;
//! let x = context.encrypt(Plain::from(&[1.0, 2.0, 3.0, 4.0]).reshape(&[2, 2])?)?;
//! let weights = Plain::from(&[0.5, -1.0, 2.0, 0.25]).reshape(&[2, 2])?;
//! let y = x.matmul_plain(weights)?.add_plain(&[1.0, 0.0])?; // the row is broadcast
//! let squares = y.multiply(&y)?.sum_axis(0)?;
//!
//! let found = context.decrypt(&squares)?;
//! assert!((found.reals()?[0] - 140.5).abs() <= squares.error());
//! # Ok::<(), tenfold::Error>(())
//! ```
//!
//! The Python package and the C library are bindings of this crate.

#![deny(missing_docs)]

pub mod array;
mod model;
pub mod steps;
pub mod storage;

pub use array::{Array, Context, Plain};
pub use model::{
    ArgumentInfo, Batch, Cell, Client, Column, InputInfo, Label, Model, Output, OutputInfo,
    Results, Server, Spec, Table, Tensor,
};
pub use storage::{Loaded, Passphrase, Source, load, lock, save_locked, unlock};
pub use tenfold_base::{CellFault, ColumnId, Error, ErrorKind, Result};
/// The layer below [`Model`] and [`Client`], which their `raw` methods return.
pub use tenfold_program as program;
pub use tenfold_program::{Cause, Refusal};
