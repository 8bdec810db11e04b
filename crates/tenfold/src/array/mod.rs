//! Encrypted arrays of real numbers (CKKS), or of integers and fixed-point numbers (BFV).
//!
//! An [`Array`] is a flat [`Vector`] and a [`Packing`], which says where each element lies in it.
//! Whatever is linear, with plain weights or none, is an [`Operation`], which [`Array::contract`]
//! applies. A sum of products of two encrypted arrays is a [`Product`].

mod arithmetic;
mod choice;
mod context;
mod contract;
mod linear;
mod lowering;
mod operation;
mod packing;
mod plain;
mod prepared;
mod products;
mod shapes;
mod sparse;
mod stages;
mod tiling;
mod vector;

use std::path::Path;

use tenfold_arrays::{exact::ExactVector, real::RealVector};
use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::{Error, Result, ensure};

pub use context::{Context, ExactSettings, RealParameters, RealSettings};
pub use lowering::{Encrypted, Labelled, Slice, Sliding};
pub use num_bigint::BigUint;
pub use operation::Operation;
pub use packing::Packing;
pub use plain::{Numbers, Plain};
pub use prepared::Prepared;
pub use products::Product;
pub use sparse::check_terms;
pub use tenfold_arrays::{Rotations, exact::Choices as ExactParameters};
pub use tenfold_circuits::tensor::{Digit, Window};
pub use tiling::{Tiling, room};
pub use vector::Vector;

use crate::Source;
use crate::storage::{write_bytes, write_file};

/// An encrypted array. It never changes, and it keeps the keys of its context.
///
/// Operations follow NumPy's. A result computes with the keys of the array whose method made it.
#[derive(Clone)]
pub struct Array {
    vector: Vector,
    packing: Packing,
}

impl Array {
    /// The array whose elements lie in `vector` as `packing` says. All other positions must hold 0.
    pub fn new(vector: Vector, packing: Packing) -> Result<Self> {
        let fits = packing.size() == vector.size() && packing.slots() == vector.context().slots();
        ensure!(fits, malformed, "its shape is not its size");
        Ok(Self { vector, packing })
    }

    /// The ciphertexts, without the shape.
    pub fn vector(&self) -> &Vector {
        &self.vector
    }

    /// Where its elements lie in the vector.
    pub fn packing(&self) -> &Packing {
        &self.packing
    }

    /// The length of each axis. It is public.
    pub fn shape(&self) -> &[usize] {
        self.packing.shape()
    }

    /// How many more products in a row it can take, before it ends or is bootstrapped.
    pub fn depth(&self) -> usize {
        self.vector.depth()
    }

    /// How far a decrypted value may be from the true one, at worst, judged from public data.
    pub fn error(&self) -> f64 {
        self.vector.error()
    }

    /// The same array, to compute with the keys of another context of the same secret.
    pub fn in_context(&self, context: &Context) -> Result<Self> {
        Ok(self.with(self.vector.in_context(context)?))
    }

    fn with(&self, vector: Vector) -> Self {
        Self { vector, packing: self.packing.clone() }
    }

    /// The kind of container that [`Self::write`] fills.
    pub fn kind(&self) -> Kind {
        if self.vector.as_real().is_ok() { Kind::RealArray } else { Kind::ExactArray }
    }

    /// Writes it into an open container, with its checks and with no key.
    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        writer.put(&self.packing.to_proto())?;
        match &self.vector {
            Vector::Real(vector) => vector.write(writer),
            Vector::Exact(vector) => vector.write(writer),
        }
    }

    /// Reads an open container. The array has no keys until it is put [`Self::in_context`].
    pub fn read(reader: &mut Reader) -> Result<Self> {
        let read: fn(&mut Reader) -> Result<Vector> = match reader.kind() {
            Kind::RealArray => |reader| RealVector::read(reader).map(Vector::Real),
            Kind::ExactArray => |reader| ExactVector::read(reader).map(Vector::Exact),
            found => return Err(Error::UnwantedKind { found, wanted: "an array" }),
        };
        let (shape, vector) = (reader.take()?, read(reader)?);
        let packing = Packing::from_proto(&shape, vector.context().tiling())?;
        Self::new(vector, packing)
    }

    /// What [`Self::save`] would write.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        write_bytes(self.kind(), |writer| self.write(writer))
    }

    /// Streams it to a file, which is replaced atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_file(path.as_ref(), self.kind(), |writer| self.write(writer))
    }

    /// Opens what any of Tenfold's libraries stored, to compute with the keys of `context`.
    pub fn load<'a>(source: impl Into<Source<'a>>, context: &Context) -> Result<Self> {
        source.into().open(None, Self::read)?.in_context(context)
    }
}
