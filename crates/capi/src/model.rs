//! The side of a model that holds the weights, and no secret.

use std::ffi::c_char;

use tenfold::{Model, Server};
use tenfold_base::container::Kind;

use crate::calls::{TenfoldStatus, create, given, guarded};
use crate::spec::TenfoldSpec;
use crate::storage::{TenfoldBytes, TenfoldSource, load, store};

/// A compiled model. Its servers share its encoded weights.
pub struct TenfoldModel(Model);

/// A model and one client's evaluation keys. It cannot decrypt.
pub struct TenfoldServer(Server);

/// Opens what Python compiled, with plain or encrypted weights.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_model_load(
    source: TenfoldSource,
    out: Option<&mut *mut TenfoldModel>,
) -> TenfoldStatus {
    create(out, || unsafe { load(source, Model::read) }.map(TenfoldModel))
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_model_spec(
    model: Option<&TenfoldModel>,
    out: Option<&mut *mut TenfoldSpec>,
) -> TenfoldStatus {
    create(out, || Ok(TenfoldSpec(given(model, "model")?.0.spec().clone())))
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_model_free(model: Option<Box<TenfoldModel>>) {
    drop(model);
}

/// It serves any model, since client steps are the client's alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_server_new(
    model: Option<&TenfoldModel>,
    evaluation_keys: TenfoldSource,
    out: Option<&mut *mut TenfoldServer>,
) -> TenfoldStatus {
    create(out, || {
        let TenfoldModel(model) = given(model, "model")?;
        unsafe { load(evaluation_keys, |keys| Server::read(model, keys).map(TenfoldServer)) }
    })
}

/// The reply to a request.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_server_run(
    server: Option<&TenfoldServer>,
    request: TenfoldSource,
    path: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
) -> TenfoldStatus {
    guarded(|| {
        let TenfoldServer(server) = given(server, "server")?;
        unsafe {
            let request = request.checked()?;
            store(path, out, Kind::Reply, |reply| {
                request.read(|reader| server.raw().run(reader, reply)).map(drop)
            })
        }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tenfold_server_free(server: Option<Box<TenfoldServer>>) {
    drop(server);
}
