//! Tensors in slots, and the one lowering of every operation on them that has plain weights.
//!
//! A [`TensorLayout`] says where the elements of a tensor lie. A [`Contraction`] says what is
//! computed: a [`Window`] for each axis, and one flat array of [`Weights`]. A contraction and a
//! [`Placement`], which names the layouts of its input and its output, give a
//! [`LinearPlan`](crate::linear::LinearPlan). Its diagonals are made from the weights as they are
//! needed. [`count`] says what that plan would cost, so that a caller can choose among layouts.
//!
//! Neither takes a step for each term of the sum, if the layouts are tiled. A position is then a
//! sum over the axes in which nothing carries from the slot into the ciphertext's number. So a
//! diagonal's input, output and offset are sums over the axes too, and the set of diagonals is the
//! Minkowski sum of a few small sets. `lowering.rs` splits a contraction into such independent
//! factors, `factor.rs` lists each one's part, and `tiling.rs` puts the parts together.

mod allowance;
mod axis;
mod contraction;
mod evaluate;
mod factor;
mod format;
mod layout;
mod leg;
mod lowering;
mod padding;
mod plan;
mod relabel;
mod tiling;
mod weights;

pub use axis::Digit;
pub use contraction::{Contraction, Window};
pub use layout::TensorLayout;
pub(crate) use plan::Placed;
pub use plan::{Count, Placement, count};
pub use weights::Weights;
