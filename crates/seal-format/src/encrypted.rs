//! TenSEAL's vectors and tensors.

use prost::Message;
use tenfold_base::{Result, threads};
use tenfold_rlwe::{Ciphertext, Evaluator, Quadratic};

use crate::ciphertext::{self, Role};
use crate::object::{self, Hints, invalid, require};
use crate::{Context, Parameters, messages};

/// NumPy's limit.
const MAX_AXES: usize = 32;

#[derive(Clone, Copy)]
pub enum Form {
    /// Each dimension is the length of one ciphertext's chunk.
    Vector,
    /// The dimensions are a shape, with one ciphertext for each element.
    Tensor,
}

/// The scale is 1 in BFV.
pub struct Scaled {
    pub inner: Ciphertext,
    pub scale: f64,
}

/// Slots past those in use may hold anything.
pub struct Encrypted {
    pub dimensions: Vec<u32>,
    pub ciphertexts: Vec<Scaled>,
    /// The scale at which TenSEAL encodes plain operands; 1 in BFV.
    pub scale: f64,
    /// How many slots of a tensor's ciphertexts are in use, or 0 if it is not batched.
    pub batch: u32,
}

fn check_dimensions(message: &messages::Ckks, form: Form, slots: u32) -> Result<()> {
    let (dimensions, count) = (&message.dimensions, message.ciphertexts.len());
    let fits = match form {
        Form::Vector => {
            let chunked = |(last, full): (&u32, &[u32])| {
                (1..=slots).contains(last) && full.iter().all(|&size| size == slots)
            };
            dimensions.len() == count
                && message.batch == 0
                && dimensions.split_last().is_some_and(chunked)
        }
        Form::Tensor => {
            let elements = dimensions.iter().try_fold(1usize, |n, &d| n.checked_mul(d as usize));
            dimensions.len() < MAX_AXES && elements == Some(count) && message.batch <= slots
        }
    };
    require(count > 0, "it holds no ciphertext")?;
    require(fits, "its sizes do not match its ciphertexts")
}

fn read_ciphertext(bytes: &[u8], context: &Context) -> Result<Scaled> {
    let (parts, scale) = object::read(bytes, Hints::default(), |body| {
        ciphertext::read(body, Role::Data, context.parameters())
    })?;
    let (keyring, params) = (context.keyring(), &*context.parameters().params);
    let key = keyring.id();
    let inner = match parts.try_into() {
        Ok(parts) => Ciphertext { key, parts },
        Err(parts) => {
            let parts =
                Vec::try_into(parts).map_err(|_| invalid("a ciphertext has too many parts"))?;
            let evaluator = Evaluator { params, keys: &*keyring.for_products()? };
            evaluator.relinearise(&Quadratic { key, parts })?.mod_down(0, params)
        }
    };
    Ok(Scaled { inner, scale })
}

impl Encrypted {
    /// The bytes do not name their key, so the ciphertexts take that of `context`.
    pub fn read(bytes: &[u8], form: Form, context: &Context) -> Result<Self> {
        let parameters = context.parameters();
        let message = if parameters.plain_modulus.is_some() {
            let messages::Bfv { dimensions, ciphertexts, batch } =
                Message::decode(bytes).map_err(invalid)?;
            messages::Ckks { dimensions, ciphertexts, scale: 1.0, batch }
        } else {
            Message::decode(bytes).map_err(invalid)?
        };
        check_dimensions(&message, form, parameters.slots() as u32)?;
        let messages::Ckks { dimensions, ciphertexts, scale, batch } = message;
        require(scale.is_normal() && scale > 0.0, "its scale is not a positive number")?;
        let ciphertexts =
            threads::try_map_owned(ciphertexts, |bytes| read_ciphertext(&bytes, context))?;
        Ok(Self { dimensions, ciphertexts, scale, batch })
    }

    pub fn write(self, parameters: &Parameters) -> Result<Vec<u8>> {
        let Self { dimensions, ciphertexts, scale, batch } = self;
        let ciphertexts = threads::try_map_owned(ciphertexts, |Scaled { inner, scale }| {
            object::write(Hints::default(), |out| {
                ciphertext::write(out, &inner.parts, scale, Role::Data, parameters)
            })
        })?;
        Ok(match parameters.plain_modulus {
            Some(_) => messages::Bfv { dimensions, ciphertexts, batch }.encode_to_vec(),
            None => messages::Ckks { dimensions, ciphertexts, scale, batch }.encode_to_vec(),
        })
    }
}
