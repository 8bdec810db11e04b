//! A spec, and the head of a message.

use js_sys::Float64Array;
use tenfold::Error;
use tenfold::storage::{Envelope, Header};
use wasm_bindgen::prelude::*;

use crate::batch::Batch;
use crate::values::{Result, hex, label, list, object, or_null, refusal};

#[wasm_bindgen]
pub struct Spec(pub(crate) tenfold::Spec);

fn texts(names: Option<&[String]>) -> JsValue {
    or_null(names.map(|names| list(names.iter().map(String::as_str))))
}

#[wasm_bindgen]
impl Spec {
    #[wasm_bindgen(constructor)]
    pub fn new(bytes: &[u8]) -> Result<Self> {
        Ok(Self(tenfold::Spec::from_bytes(bytes)?))
    }

    #[wasm_bindgen(js_name = toBytes)]
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(self.0.to_bytes()?)
    }

    #[wasm_bindgen(js_name = checkSecurity)]
    pub fn check_security(&self, bits: u32) -> Result<()> {
        Ok(self.0.check_security(bits)?)
    }

    /// The client's steps, as JSON that has been checked. It is empty if there are none.
    pub fn steps(&self) -> String {
        self.0.raw().interface().into()
    }

    /// The `Facts` of js/src/engine/describe.ts.
    pub fn facts(&self) -> JsValue {
        let (spec, raw) = (&self.0, self.0.raw());
        let arguments = spec.arguments().into_iter().map(|info| {
            object(&[
                ("name", info.name.into()),
                ("shape", list(info.shape)),
                ("columns", texts(info.columns)),
            ])
        });
        let inputs = spec.inputs().into_iter().map(|info| {
            object(&[
                ("name", info.name.into()),
                ("shape", list(info.shape)),
                ("low", Float64Array::from(info.low).into()),
                ("high", Float64Array::from(info.high).into()),
            ])
        });
        let outputs = spec.outputs().into_iter().map(|info| {
            object(&[
                ("name", info.name.into()),
                ("shape", list(info.shape)),
                ("bound", info.bound.into()),
                ("tolerance", info.tolerance.into()),
                ("error", info.error.into()),
            ])
        });
        let params = raw.params();
        object(&[
            ("arguments", list(arguments)),
            ("inputs", list(inputs)),
            ("outputs", list(outputs)),
            ("resultNames", list(spec.result_names())),
            ("classes", or_null(spec.classes().map(|classes| list(classes.iter().map(label))))),
            ("needed", or_null(spec.steps().table().map(|table| list(table.needed())))),
            ("starts", or_null(spec.steps().table().map(|table| list(table.starts())))),
            ("batch", spec.batch().into()),
            ("security", raw.security().into()),
            ("ringDegree", params.degree().into()),
            ("limbs", params.extended(params.limbs()).len().into()),
            ("keyBytes", raw.key_bytes().into()),
            ("requestBytes", raw.request_bytes().into()),
            ("requestCiphertexts", raw.request_ciphertexts().into()),
            ("replyBytes", raw.reply_bytes().into()),
        ])
    }

    /// What `encrypt` would refuse in a part of a batch, whose samples are numbered from `first`.
    pub fn refusals(&self, batch: Batch, first: usize) -> Result<JsValue> {
        Ok(list(self.0.refusals(batch)?.into_iter().map(|mut found| {
            if let Error::BadCell { row: sample, .. }
            | Error::BadArgument { sample, .. }
            | Error::InputNotFinite { sample, .. }
            | Error::InputOutOfRange { sample, .. } = &mut found.error
            {
                *sample += first;
            }
            refusal(&found, first)
        })))
    }
}

/// The kind and the envelope at the start of keys, a request or a reply, or null if it is damaged.
#[wasm_bindgen]
pub fn envelope(head: &[u8]) -> JsValue {
    or_null(Header::parse(head).zip(Envelope::peek(head)).map(|(header, envelope)| {
        object(&[
            ("kind", header.code.into()),
            ("specId", hex(&envelope.spec_id).into()),
            ("keyId", hex(&envelope.key_id).into()),
            ("count", envelope.count.into()),
            ("requestId", or_null(envelope.request_id.map(|id| hex(&id)))),
        ])
    }))
}
