//! Layouts and contractions, against naive loops and against the sparse plan.

#![cfg(test)]

mod cases;
mod costs;
mod encrypted;
mod layouts;
mod plans;
mod stored;
