//! The side of a model that holds the data and the secret key.

use std::ffi::c_char;

use tenfold::steps::BadRows;
use tenfold::{Batch, Client, ErrorKind, Result, Spec, Tensor, program};
use tenfold_base::container::{Kind, Writer};

use crate::calls::{Outcome, TenfoldStatus, create, given, guarded, slice, threaded};
use crate::outputs::TenfoldOutputs;
use crate::plain::TenfoldPlain;
use crate::spec::TenfoldSpec;
use crate::storage::{TenfoldBytes, TenfoldSource, load, store};
use crate::table::{TenfoldColumn, table};

/// Makes and keeps a secret key for one model.
pub struct TenfoldClient {
    client: Client,
    /// The spec whose steps it runs. A raw client's has none.
    steps: Spec,
}

impl TenfoldClient {
    fn new(client: Client, raw: bool) -> Self {
        let steps = if raw { client.spec().without_steps() } else { client.spec().clone() };
        Self { client, steps }
    }

    unsafe fn encrypt(
        &self,
        batch: Batch,
        path: *const c_char,
        out: Option<&mut *mut TenfoldBytes>,
    ) -> Outcome {
        let encoded = self.steps.encode(batch, BadRows::Refuse)?;
        let request = |writer: &mut Writer| self.client.raw().encrypt(&encoded.slices(), writer);
        unsafe { store(path, out, Kind::Request, request) }
    }

    /// Gives C's flat values the shapes that the model takes.
    fn tensors(&self, flat: &[&[f64]], samples: usize) -> Result<Vec<Tensor>> {
        let inputs = self.steps.arguments();
        let shapes = match self.steps.width() {
            Some(width) => vec![vec![width]],
            None => inputs.iter().map(|input| input.shape.clone()).collect(),
        };
        if flat.len() != shapes.len() {
            let (wanted, found) = (shapes.len(), flat.len());
            let text =
                format!("the model has {wanted} inputs, not {found}. Give one array for each.");
            return Err(ErrorKind::Shape.error(text));
        }
        let tensors = flat.iter().zip(shapes).zip(inputs).map(|((values, shape), input)| {
            let (name, count, each) = (input.name, values.len(), shape.iter().product::<usize>());
            Tensor::new([vec![samples], shape].concat(), values.to_vec()).map_err(|_| {
                ErrorKind::Shape.error(format!(
                    "input {name:?} has {count} values for {samples} samples. Give {each} for each."
                ))
            })
        });
        tensors.collect()
    }
}

/// It runs the model's client steps, unless `raw` says that the caller does them: inputs and
/// outputs are then those that the spec lists.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_client_new(
    spec: Option<&TenfoldSpec>,
    raw: bool,
    out: Option<&mut *mut TenfoldClient>,
) -> TenfoldStatus {
    create(out, || {
        let TenfoldSpec(spec) = given(spec, "spec")?;
        Ok(TenfoldClient::new(threaded(|| Client::new(spec))?, raw))
    })
}

/// Fails unless the spec's parameters give at least `bits` of security: 128, 192 or 256. Call it
/// before `tenfold_client_new`, which demands 128.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_spec_check_security(
    spec: Option<&TenfoldSpec>,
    bits: u32,
) -> TenfoldStatus {
    guarded(|| Ok(given(spec, "spec")?.0.check_security(bits)?))
}

/// `raw` is as for `tenfold_client_new`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_client_load(
    source: TenfoldSource,
    raw: bool,
    out: Option<&mut *mut TenfoldClient>,
) -> TenfoldStatus {
    create(out, || Ok(TenfoldClient::new(unsafe { load(source, Client::read) }?, raw)))
}

/// This writes the secret key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_client_store(
    client: Option<&TenfoldClient>,
    path: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
) -> TenfoldStatus {
    unsafe { write(client, path, out, Kind::Client, program::Client::write) }
}

/// Makes the keys that a server needs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_client_evaluation_keys(
    client: Option<&TenfoldClient>,
    path: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
) -> TenfoldStatus {
    unsafe {
        write(client, path, out, Kind::EvaluationKeys, program::Client::write_evaluation_keys)
    }
}

/// What a model's owner needs to encrypt its weights for this client.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_client_public_key(
    client: Option<&TenfoldClient>,
    path: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
) -> TenfoldStatus {
    unsafe { write(client, path, out, Kind::PublicKey, program::Client::write_public_key) }
}

unsafe fn write(
    client: Option<&TenfoldClient>,
    path: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
    kind: Kind,
    body: fn(&program::Client, &mut Writer) -> Result<()>,
) -> TenfoldStatus {
    guarded(|| {
        let client = given(client, "client")?.client.raw();
        unsafe { store(path, out, kind, |writer| body(client, writer)) }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_client_spec(
    client: Option<&TenfoldClient>,
    out: Option<&mut *mut TenfoldSpec>,
) -> TenfoldStatus {
    create(out, || Ok(TenfoldSpec(given(client, "client")?.client.spec().clone())))
}

/// A request. Each of the `count` inputs, in the spec's order, holds the reals of all `samples`.
/// A model of a table takes one input here, with its rows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_client_encrypt(
    client: Option<&TenfoldClient>,
    inputs: *const TenfoldPlain,
    count: usize,
    samples: usize,
    path: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
) -> TenfoldStatus {
    guarded(|| {
        let client = given(client, "client")?;
        let inputs = unsafe { slice(inputs, count, "inputs") }?.iter();
        let flat = inputs.map(|input| unsafe { input.reals() }).collect::<Outcome<Vec<_>>>()?;
        unsafe { client.encrypt(client.tensors(&flat, samples)?.into(), path, out) }
    })
}

/// A request for a table of `count` columns, each with `rows` values. If both it and the model
/// have names, the columns may come in any order, and those that nothing reads may be left out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_client_encrypt_table(
    client: Option<&TenfoldClient>,
    columns: *const TenfoldColumn,
    count: usize,
    rows: usize,
    path: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
) -> TenfoldStatus {
    guarded(|| unsafe {
        let client = given(client, "client")?;
        client.encrypt(table(slice(columns, count, "columns")?, rows)?.into(), path, out)
    })
}

/// Show neither the outputs nor an error from here to the server.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_client_decrypt(
    client: Option<&TenfoldClient>,
    reply: TenfoldSource,
    out: Option<&mut *mut TenfoldOutputs>,
) -> TenfoldStatus {
    create(out, || {
        let TenfoldClient { client, steps } = given(client, "client")?;
        let raw =
            unsafe { load(reply, |reader| client.raw().decrypt_each(reader, Default::default())) };
        Ok(TenfoldOutputs::new(steps.finish(raw?, BadRows::Refuse)?))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_client_free(client: Option<Box<TenfoldClient>>) {
    drop(client);
}
