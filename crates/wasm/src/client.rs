//! The holder of a secret key.

use std::io;

use js_sys::{Float64Array, Function, Uint8Array};
use tenfold::program::Part;
use tenfold::steps::BadRows;
use tenfold::storage::{Kind, Writer};
use tenfold::{Label, Output, Passphrase, Source, Tensor};
use wasm_bindgen::prelude::*;

use crate::batch::Batch;
use crate::spec::Spec;
use crate::values::{Result, hex, label, list, object, or_null, refusal};

#[wasm_bindgen]
pub struct Client(tenfold::Client);

/// Hands each piece to a function, so that the whole never lies in WebAssembly's memory.
struct Sink<'a>(&'a Function);

impl io::Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = self.0.call1(&JsValue::NULL, &Uint8Array::from(bytes));
        taken.map(|_| bytes.len()).map_err(|_| io::ErrorKind::OutOfMemory.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn shaped(shape: &[usize], values: JsValue) -> JsValue {
    object(&[("shape", list(shape.iter().copied())), ("values", values)])
}

fn labels(tensor: &Tensor<Option<Label>>) -> JsValue {
    shaped(tensor.shape(), list(tensor.values().iter().map(|x| or_null(x.as_ref().map(label)))))
}

#[wasm_bindgen]
impl Client {
    #[wasm_bindgen(constructor)]
    pub fn new(spec: &Spec) -> Result<Self> {
        Ok(Self(tenfold::Client::new(&spec.0)?))
    }

    #[wasm_bindgen(js_name = fromBytes)]
    pub fn from_bytes(bytes: &[u8], passphrase: Option<String>) -> Result<Self> {
        let passphrase = passphrase.map(Passphrase::text);
        Ok(Self(Source::Bytes(bytes).open(passphrase.as_ref(), tenfold::Client::read)?))
    }

    /// The secret key's file. The copy in WebAssembly's memory is wiped.
    #[wasm_bindgen(js_name = toBytes)]
    pub fn to_bytes(&self, passphrase: Option<String>) -> Result<Uint8Array> {
        let bytes = self.0.to_bytes()?;
        Ok(match passphrase.map(Passphrase::text) {
            Some(passphrase) => Uint8Array::from(&tenfold::lock(&bytes, &passphrase)?[..]),
            None => Uint8Array::from(&bytes[..]),
        })
    }

    pub fn spec(&self) -> Spec {
        Spec(self.0.spec().clone())
    }

    #[wasm_bindgen(js_name = keyId)]
    pub fn key_id(&self) -> String {
        hex(&self.0.raw().key_id().0)
    }

    #[wasm_bindgen(js_name = writeEvaluationKeys)]
    pub fn write_evaluation_keys(&self, take: &Function) -> Result<()> {
        let mut sink = Sink(take);
        let mut writer = Writer::new(&mut sink, Kind::EvaluationKeys)?;
        Ok(self.0.raw().write_evaluation_keys(&mut writer)?)
    }

    #[wasm_bindgen(js_name = publicKey)]
    pub fn public_key(&self) -> Result<Vec<u8>> {
        Ok(self.0.public_key()?)
    }

    pub fn encrypt(&self, batch: Batch, mask: bool) -> Result<Vec<u8>> {
        Ok(if mask { self.0.encrypt_masked(batch) } else { self.0.encrypt(batch) }?)
    }

    /// The masked results of a part of a batch, whose samples are numbered from `first`.
    pub fn decrypt(&self, reply: &[u8], first: usize) -> Result<JsValue> {
        let part = Part { first, stand_ins: None };
        let mut raw =
            Source::Bytes(reply).read(|reader| self.0.raw().decrypt_each(reader, part))?;
        // The messages keep their numbers, and `finish` counts from 0.
        raw.refusals.iter_mut().flat_map(|x| &mut x.samples).for_each(|sample| *sample -= first);
        let results = self.0.spec().finish(raw, BadRows::Mask)?;
        let outputs = results.outputs.iter().map(|output| match output {
            Output::Reals(reals) => {
                shaped(reals.shape(), Float64Array::from(reals.values()).into())
            }
            Output::Labels(tensor) => labels(tensor),
        });
        Ok(object(&[
            ("outputs", list(outputs)),
            ("labels", or_null(results.labels.as_ref().map(labels))),
            ("refusals", list(results.refusals.iter().map(|found| refusal(found, first)))),
        ]))
    }
}
