//! The side of a model that holds the data and the secret key.

use std::ffi::c_char;
use std::sync::Arc;

use tenfold_base::container::{Kind, Writer};
use tenfold_base::{Result, ensure, security::Security};
use tenfold_program::{Client, Spec};

use crate::calls::{Outcome, TenfoldStatus, answer, create, given, guarded, slice, threaded};
use crate::plain::TenfoldPlain;
use crate::spec::{TenfoldSpec, numbered, tensor};
use crate::storage::{TenfoldBytes, TenfoldSource, load, store};

/// Makes and keeps a secret key for one model.
pub struct TenfoldClient(Client);

/// The outputs of a decrypted reply.
pub struct TenfoldOutputs(Vec<Vec<f64>>);

fn check_steps(spec: &Spec, raw: bool) -> Result<()> {
    ensure!(
        raw || spec.interface().is_empty(),
        Unsupported,
        "this model's client has steps before encryption or after decryption, such as named \
         columns, a scaler or a softmax, which the C library does not run. Use Python's client, \
         compile the model without them, or set `raw` and do the spec's `steps` yourself."
    );
    Ok(())
}

fn check_counts(spec: &Spec, batch: &[&[f64]], samples: usize) -> Result<()> {
    for (input, values) in spec.inputs().iter().map(|input| input.describe()).zip(batch) {
        let each = tensor(&input.name, &input.shape).count;
        ensure!(
            samples.checked_mul(each) == Some(values.len()),
            Shape,
            "input {:?} has {} values for {samples} samples. Give {each} for each.",
            input.name,
            values.len()
        );
    }
    Ok(())
}

/// A model with client steps is refused, unless `raw` says that the caller does them: inputs and
/// outputs are then those that the spec lists.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_client_new(
    spec: Option<&TenfoldSpec>,
    raw: bool,
    out: Option<&mut *mut TenfoldClient>,
) -> TenfoldStatus {
    create(out, || {
        let TenfoldSpec(spec) = given(spec, "spec")?;
        check_steps(spec, raw)?;
        threaded(|| Client::new(Arc::clone(spec)).map(TenfoldClient))
    })
}

/// Fails unless the spec's parameters give at least `bits` of security: 128, 192 or 256. Call it
/// before `tenfold_client_new`, which demands 128.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_spec_check_security(
    spec: Option<&TenfoldSpec>,
    bits: u32,
) -> TenfoldStatus {
    guarded(|| Ok(given(spec, "spec")?.0.check_security(Security::from_bits(bits)?)?))
}

/// `raw` is as for `tenfold_client_new`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_client_load(
    source: TenfoldSource,
    raw: bool,
    out: Option<&mut *mut TenfoldClient>,
) -> TenfoldStatus {
    create(out, || {
        let client = unsafe {
            load(source, |reader| reader.expect(Kind::Client).and_then(|()| Client::read(reader)))
        }?;
        check_steps(client.spec(), raw)?;
        Ok(TenfoldClient(client))
    })
}

/// This writes the secret key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_client_store(
    client: Option<&TenfoldClient>,
    path: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
) -> TenfoldStatus {
    unsafe { write(client, path, out, Kind::Client, Client::write) }
}

/// Makes the keys that a server needs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_client_evaluation_keys(
    client: Option<&TenfoldClient>,
    path: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
) -> TenfoldStatus {
    unsafe { write(client, path, out, Kind::EvaluationKeys, Client::write_evaluation_keys) }
}

/// What a model's owner needs to encrypt its weights for this client.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_client_public_key(
    client: Option<&TenfoldClient>,
    path: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
) -> TenfoldStatus {
    unsafe { write(client, path, out, Kind::PublicKey, Client::write_public_key) }
}

unsafe fn write(
    client: Option<&TenfoldClient>,
    path: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
    kind: Kind,
    body: fn(&Client, &mut Writer) -> Result<()>,
) -> TenfoldStatus {
    guarded(|| {
        let TenfoldClient(client) = given(client, "client")?;
        unsafe { store(path, out, kind, |writer| body(client, writer)) }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_client_spec(
    client: Option<&TenfoldClient>,
    out: Option<&mut *mut TenfoldSpec>,
) -> TenfoldStatus {
    create(out, || Ok(TenfoldSpec(Arc::clone(given(client, "client")?.0.spec()))))
}

/// A request. Each of the `count` inputs, in the spec's order, holds the reals of all `samples`.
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
        let TenfoldClient(client) = given(client, "client")?;
        let inputs = unsafe { slice(inputs, count, "inputs") }?.iter();
        let batch = inputs.map(|input| unsafe { input.reals() }).collect::<Outcome<Vec<_>>>()?;
        check_counts(client.spec(), &batch, samples)?;
        unsafe { store(path, out, Kind::Request, |writer| client.encrypt(&batch, writer)) }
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
        let TenfoldClient(client) = given(client, "client")?;
        unsafe { load(reply, |reader| client.decrypt(reader).map(TenfoldOutputs)) }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_client_free(client: Option<Box<TenfoldClient>>) {
    drop(client);
}

/// The reals of one output, for all samples. They last until `outputs` is freed.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_outputs_view(
    outputs: Option<&TenfoldOutputs>,
    index: usize,
    out: Option<&mut TenfoldPlain>,
) -> TenfoldStatus {
    answer(out, || {
        let values = numbered(&given(outputs, "outputs")?.0, index, "output")?;
        let (reals, integers, count) = (values.as_ptr(), std::ptr::null(), values.len());
        Ok(TenfoldPlain { reals, integers, count, width: 0, decimals: 0 })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_outputs_free(outputs: Option<Box<TenfoldOutputs>>) {
    drop(outputs);
}
