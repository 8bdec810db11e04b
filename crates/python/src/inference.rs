//! Models, specs, clients and servers.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use tenfold_base::Error;
use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_program::{self as program, BadSamples};
use tenfold_ring::Limb;

use crate::bootstrapping::{Figures, figures};
use crate::calls::{call, call_here, cancellable};
use crate::compiling::Program;
use crate::context::Ring;
use crate::model_records::{
    InputInfo, MemoryParts, OutputInfo, Progress, Refusal, Results, StepSummary, arrays, slices,
};
use crate::pool::Pool;
use crate::steps::{Encoded, Given, encode};
use crate::storage::{Source, Stored, store};

#[pyclass(frozen, module = "tenfold._native")]
pub struct Model(pub tenfold::Model);

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python, program: &Program) -> PyResult<Self> {
        call(py, || {
            tenfold::Model::from_raw(program::Model::new(Arc::clone(&program.0))?).map(Self)
        })
    }

    #[getter]
    fn spec(&self) -> Spec {
        Spec(self.0.spec().clone())
    }

    #[getter]
    fn steps(&self) -> Vec<StepSummary> {
        self.0.raw().program().summary().into_iter().map(Into::into).collect()
    }

    /// The NTTs of one run.
    #[getter]
    fn transforms(&self) -> usize {
        self.0.raw().program().summary().iter().map(|step| step.cost.transforms).sum()
    }

    #[getter]
    fn memory(&self) -> usize {
        self.0.raw().program().memory()
    }

    #[getter]
    fn memory_parts(&self) -> MemoryParts {
        self.0.raw().memory_parts().into()
    }

    /// Whether it was compiled to allow them.
    #[getter]
    fn encrypted_weights(&self) -> bool {
        self.0.raw().program().header().encrypted_weights
    }

    #[getter]
    fn notes(&self) -> &str {
        &self.0.raw().program().header().notes
    }

    fn encrypt_weights(&self, py: Python, public_key: Source) -> PyResult<Self> {
        call(py, || {
            let encrypted = public_key.read(|reader| self.0.raw().encrypt_weights(reader))?;
            tenfold::Model::from_raw(encrypted).map(Self)
        })
    }

    fn simulate(
        &self,
        py: Python,
        batch: Vec<PyReadonlyArray1<f64>>,
    ) -> PyResult<Vec<Py<PyArray1<f64>>>> {
        let batch = slices(&batch)?;
        Ok(arrays(py, call(py, || self.0.raw().simulate(&batch))?))
    }

    fn simulate_each(&self, py: Python, batch: Vec<PyReadonlyArray1<f64>>) -> PyResult<Results> {
        let batch = slices(&batch)?;
        Ok(Results::new(py, call(py, || self.0.raw().simulate_each(&batch))?))
    }

    fn store<'py>(&self, py: Python<'py>, path: Option<PathBuf>) -> Stored<'py> {
        store(py, path, self.0.raw().kind(), |writer| self.0.write(writer))
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct Spec(pub tenfold::Spec);

#[pymethods]
impl Spec {
    #[new]
    fn new(py: Python, source: Source) -> PyResult<Self> {
        call(py, || source.read(tenfold::Spec::read).map(Self))
    }

    #[getter]
    fn ring(&self) -> Ring {
        self.0.raw().params().to_proto().into()
    }

    #[getter]
    fn inputs(&self) -> Vec<InputInfo> {
        self.0.inputs().into_iter().map(Into::into).collect()
    }

    #[getter]
    fn outputs(&self) -> Vec<OutputInfo> {
        self.0.outputs().into_iter().map(Into::into).collect()
    }

    /// The steps before encryption, and then the check of the inputs' ranges.
    fn encode(&self, py: Python, table: Given, mask: bool) -> PyResult<Encoded> {
        encode(py, self.0.steps(), table, &self.0.inputs(), mask)
    }

    #[getter]
    fn security(&self) -> u32 {
        self.0.raw().security()
    }

    fn check_security(&self, py: Python, least: u32) -> PyResult<()> {
        call_here(py, || self.0.check_security(least))
    }

    #[getter]
    fn shares(&self) -> u64 {
        self.0.raw().shares()
    }

    fn check_shareable(&self, py: Python) -> PyResult<()> {
        call_here(py, || self.0.raw().check_shareable())
    }

    fn refusals(&self, py: Python, batch: Vec<PyReadonlyArray1<f64>>) -> PyResult<Vec<Refusal>> {
        let batch = slices(&batch)?;
        call_here(py, || Ok(self.0.raw().refusals(&batch)?.map(Refusal::from).collect()))
    }

    #[getter]
    fn interface(&self) -> &str {
        self.0.raw().interface()
    }

    #[getter]
    fn bootstrapping(&self) -> Option<Figures> {
        self.0.raw().bootstrapper().map(figures)
    }

    #[getter]
    fn key_count(&self) -> usize {
        self.0.raw().key_count()
    }

    #[getter]
    fn key_bytes(&self) -> usize {
        self.0.raw().key_bytes()
    }

    #[getter]
    fn group_size(&self) -> usize {
        self.0.raw().group_size()
    }

    #[getter]
    fn reply_bytes(&self) -> usize {
        self.0.raw().reply_bytes()
    }

    #[getter]
    fn request_ciphertexts(&self) -> usize {
        self.0.raw().request_ciphertexts()
    }

    #[getter]
    fn request_bytes(&self) -> usize {
        self.0.raw().request_bytes()
    }

    fn store<'py>(&self, py: Python<'py>, path: Option<PathBuf>) -> Stored<'py> {
        store(py, path, Kind::Spec, |writer| self.0.write(writer))
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct Client(pub tenfold::Client);

#[pymethods]
impl Client {
    #[new]
    fn new(py: Python, spec: &Spec) -> PyResult<Self> {
        call(py, || tenfold::Client::new(&spec.0).map(Self))
    }

    #[getter]
    fn pool(&self) -> Pool {
        Pool::of(self.0.raw(), |client| client)
    }

    #[getter]
    fn spec(&self) -> Spec {
        Spec(self.0.spec().clone())
    }

    #[getter]
    fn key_id(&self) -> Vec<u8> {
        self.0.raw().key_id().0.into()
    }

    #[getter]
    fn created_ms(&self) -> Option<u64> {
        self.0.raw().created_ms()
    }

    fn shares_left(&self, py: Python, ledger: Option<PathBuf>) -> PyResult<u64> {
        call(py, || self.0.raw().shares_left(ledger.as_deref()))
    }

    fn evaluation_keys<'py>(&self, py: Python<'py>, path: Option<PathBuf>) -> Stored<'py> {
        store(py, path, Kind::EvaluationKeys, |writer| self.0.raw().write_evaluation_keys(writer))
    }

    fn public_key<'py>(&self, py: Python<'py>) -> Stored<'py> {
        store(py, None, Kind::PublicKey, |writer| self.0.raw().write_public_key(writer))
    }

    fn progress(&self) -> Progress {
        Progress::of(&self.0.raw().progress)
    }

    /// With `mask`, each bad sample gets a stand-in, and with `note` the request says which.
    #[pyo3(signature = (batch, path = None, mask = false, note = true))]
    fn encrypt<'py>(
        &self,
        py: Python<'py>,
        batch: Vec<PyReadonlyArray1<f64>>,
        path: Option<PathBuf>,
        mask: bool,
        note: bool,
    ) -> Stored<'py> {
        let batch = slices(&batch)?;
        let bad = match (mask, note) {
            (false, _) => BadSamples::Refuse,
            (true, false) => BadSamples::Replace,
            (true, true) => BadSamples::ReplaceAndNote,
        };
        store(py, path, Kind::Request, |writer| self.0.raw().encrypt_with(bad, &batch, writer))
    }

    /// Each output, and the samples that are refused. `ledger` is the file that counts a `share`.
    fn open(
        &self,
        py: Python,
        reply: Source,
        first: usize,
        stand_ins: Option<Vec<usize>>,
        share: bool,
        ledger: Option<PathBuf>,
    ) -> PyResult<Results> {
        let part = program::Part { first, stand_ins: stand_ins.as_deref() };
        let read = |reader: &mut Reader| match share {
            true => self.0.raw().share(reader, part, ledger.as_deref()),
            false => self.0.raw().decrypt_each(reader, part),
        };
        Ok(Results::new(py, call(py, || reply.read(read))?))
    }

    fn store<'py>(&self, py: Python<'py>, path: Option<PathBuf>) -> Stored<'py> {
        store(py, path, Kind::Client, |writer| self.0.write(writer))
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct Server(tenfold::Server);

#[pymethods]
impl Server {
    #[new]
    fn new(py: Python, model: &Model, keys: Source) -> PyResult<Self> {
        call(py, || keys.read(|reader| tenfold::Server::read(&model.0, reader)).map(Self))
    }

    /// `cancel` is a `threading.Event`, and `at_once` the most groups to hold in memory.
    #[pyo3(signature = (request, cancel = None, path = None, at_once = usize::MAX))]
    fn run<'py>(
        &self,
        py: Python<'py>,
        request: Source,
        cancel: Option<Py<PyAny>>,
        path: Option<PathBuf>,
        at_once: usize,
    ) -> Stored<'py> {
        // Only a write can fail in these ways, and the request's reader would take the blame.
        let unwritten = [ErrorKind::StorageFull, ErrorKind::QuotaExceeded, ErrorKind::FileTooLarge];
        let named = |error| match (error, &path) {
            (Error::Io(source), Some(path)) if unwritten.contains(&source.kind()) => {
                Error::File { path: path.clone(), source }
            }
            (other, _) => other,
        };
        cancellable(py, cancel, || {
            store(py, path.clone(), Kind::Reply, |writer| {
                request
                    .read(|reader| self.0.raw().run_at_most(at_once, reader, writer).map_err(named))
                    .map(drop)
            })
        })
    }

    /// Gives the system the memory of freed ciphertexts, which is otherwise kept for reuse.
    #[staticmethod]
    fn release_memory(py: Python) {
        py.detach(Limb::release_spare);
    }

    fn progress(&self) -> Progress {
        Progress::of(&self.0.raw().progress)
    }

    /// Each step's seconds.
    fn profile(&self, py: Python, request: Source) -> PyResult<Vec<f64>> {
        let run = |reader: &mut Reader| {
            self.0.raw().run(reader, &mut Writer::new(&mut std::io::sink(), Kind::Reply)?)
        };
        Ok(call(py, || request.read(run))?.iter().map(|time| time.as_secs_f64()).collect())
    }
}
