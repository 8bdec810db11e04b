//! Models, specs, clients and servers.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use tenfold_base::Error;
use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::security::Security;
use tenfold_program::{self as program, BadSamples, Cause};
use tenfold_ring::Limb;

use crate::bootstrapping::{Figures, figures};
use crate::calls::{call, call_here, cancellable};
use crate::compiling::Program;
use crate::pool::Pool;
use crate::storage::{Source, Stored, store};

type Arrays<'py> = Vec<Bound<'py, PyArray1<f64>>>;

fn slices<'a>(arrays: &'a [PyReadonlyArray1<f64>]) -> PyResult<Vec<&'a [f64]>> {
    arrays.iter().map(|array| Ok(array.as_slice()?)).collect()
}

fn arrays(py: Python<'_>, values: Vec<Vec<f64>>) -> Arrays<'_> {
    values.into_iter().map(|values| PyArray1::from_vec(py, values)).collect()
}

/// The samples, the cause and the message.
type Refusal = (Vec<usize>, &'static str, String);
type Results<'py> = (Arrays<'py>, Vec<Refusal>);

fn refusal(program::Refusal { samples, cause, error }: program::Refusal) -> Refusal {
    let text = crate::advice::message(&error);
    let cause = match cause {
        Cause::Input => "input",
        Cause::Range => "range",
        Cause::Group => "group",
    };
    (samples, cause, text)
}

fn results(py: Python<'_>, results: program::Results) -> Results<'_> {
    (arrays(py, results.outputs), results.refusals.into_iter().map(refusal).collect())
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct Model(pub Arc<program::Model>);

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python, program: &Program) -> PyResult<Self> {
        call(py, || Ok(Self(Arc::new(program::Model::new(Arc::clone(&program.0))?))))
    }

    #[getter]
    fn spec(&self) -> Spec {
        Spec(Arc::clone(self.0.spec()))
    }

    /// Each step's label, limbs, primes dropped, cost, and bytes of weights and of working values.
    #[getter]
    fn steps(&self) -> Vec<(&str, usize, usize, usize, usize, usize)> {
        let steps = self.0.program().summary().into_iter();
        steps
            .map(|s| (s.label, s.limbs, s.dropped, s.cost.total(), s.weight_bytes, s.working_bytes))
            .collect()
    }

    /// How many ciphertexts each step bootstraps.
    #[getter]
    fn bootstraps(&self) -> Vec<usize> {
        self.0.program().summary().iter().map(|step| step.bootstraps).collect()
    }

    /// The NTTs of one run.
    #[getter]
    fn transforms(&self) -> usize {
        self.0.program().summary().iter().map(|step| step.cost.transforms).sum()
    }

    #[getter]
    fn memory(&self) -> usize {
        self.0.program().memory()
    }

    /// Bytes that servers have yet to take: once for all, for each client, and for each group.
    #[getter]
    fn memory_parts(&self) -> (usize, usize, usize) {
        let program::MemoryParts { shared, keys, working } = self.0.memory_parts();
        (shared, keys, working)
    }

    /// Whether it was compiled to allow them.
    #[getter]
    fn encrypted_weights(&self) -> bool {
        self.0.program().header().encrypted_weights
    }

    #[getter]
    fn notes(&self) -> &str {
        &self.0.program().header().notes
    }

    fn encrypt_weights(&self, py: Python, public_key: Source) -> PyResult<Self> {
        call(py, || {
            public_key.read(|reader| self.0.encrypt_weights(reader)).map(Arc::new).map(Self)
        })
    }

    fn simulate<'py>(
        &self,
        py: Python<'py>,
        batch: Vec<PyReadonlyArray1<f64>>,
    ) -> PyResult<Arrays<'py>> {
        let batch = slices(&batch)?;
        Ok(arrays(py, call(py, || self.0.simulate(&batch))?))
    }

    fn simulate_each<'py>(
        &self,
        py: Python<'py>,
        batch: Vec<PyReadonlyArray1<f64>>,
    ) -> PyResult<Results<'py>> {
        let batch = slices(&batch)?;
        Ok(results(py, call(py, || self.0.simulate_each(&batch))?))
    }

    fn store<'py>(&self, py: Python<'py>, path: Option<PathBuf>) -> Stored<'py> {
        store(py, path, self.0.kind(), |writer| self.0.write(writer))
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct Spec(pub Arc<program::Spec>);

#[pymethods]
impl Spec {
    #[new]
    fn new(py: Python, source: Source) -> PyResult<Self> {
        let read = |reader: &mut Reader| {
            reader.expect(Kind::Spec).and_then(|()| program::Spec::read(reader))
        };
        call(py, || source.read(read).map(Arc::new).map(Self))
    }

    /// The degree, the primes and the special primes.
    #[getter]
    fn parameters(&self) -> (u32, Vec<u64>, Vec<u64>) {
        let message = self.0.params().to_proto();
        (message.degree, message.primes, message.special_primes)
    }

    /// Each one's name, shape, low and high.
    #[getter]
    #[allow(clippy::type_complexity)]
    fn inputs(&self) -> Vec<(&str, &[u32], &[f64], &[f64])> {
        let inputs = self.0.inputs().iter().map(|input| input.describe());
        inputs
            .map(|input| (&input.name[..], &input.shape[..], &input.low[..], &input.high[..]))
            .collect()
    }

    /// Each one's name, shape, bound and tolerance.
    #[getter]
    fn outputs(&self) -> Vec<(&str, &[u32], f64, f64)> {
        let outputs = self.0.outputs().iter().map(|output| output.describe());
        outputs
            .map(|output| (&output.name[..], &output.shape[..], output.bound, output.tolerance))
            .collect()
    }

    #[getter]
    fn errors(&self) -> Vec<f64> {
        self.0.errors().collect()
    }

    #[getter]
    fn security(&self) -> u32 {
        self.0.security()
    }

    fn check_security(&self, py: Python, least: u32) -> PyResult<()> {
        call_here(py, || self.0.check_security(Security::from_bits(least)?))
    }

    #[getter]
    fn shares(&self) -> u64 {
        self.0.shares()
    }

    fn check_shareable(&self, py: Python) -> PyResult<()> {
        call_here(py, || self.0.check_shareable())
    }

    fn refusals(&self, py: Python, batch: Vec<PyReadonlyArray1<f64>>) -> PyResult<Vec<Refusal>> {
        let batch = slices(&batch)?;
        call_here(py, || Ok(self.0.refusals(&batch)?.map(refusal).collect()))
    }

    #[getter]
    fn interface(&self) -> &str {
        self.0.interface()
    }

    #[getter]
    fn bootstrapping(&self) -> Option<Figures> {
        self.0.bootstrapper().map(figures)
    }

    #[getter]
    fn key_count(&self) -> usize {
        self.0.key_count()
    }

    #[getter]
    fn key_bytes(&self) -> usize {
        self.0.key_bytes()
    }

    #[getter]
    fn group_size(&self) -> usize {
        self.0.group_size()
    }

    #[getter]
    fn reply_bytes(&self) -> usize {
        self.0.reply_bytes()
    }

    #[getter]
    fn request_ciphertexts(&self) -> usize {
        self.0.request_ciphertexts()
    }

    #[getter]
    fn request_bytes(&self) -> usize {
        self.0.request_bytes()
    }

    fn store<'py>(&self, py: Python<'py>, path: Option<PathBuf>) -> Stored<'py> {
        store(py, path, Kind::Spec, |writer| self.0.write(writer))
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct Client(pub Arc<program::Client>);

#[pymethods]
impl Client {
    #[new]
    fn new(py: Python, spec: &Spec) -> PyResult<Self> {
        call(py, || program::Client::new(Arc::clone(&spec.0)).map(Arc::new).map(Self))
    }

    #[getter]
    fn pool(&self) -> Pool {
        Pool::of(&self.0, |client| client)
    }

    #[getter]
    fn spec(&self) -> Spec {
        Spec(Arc::clone(self.0.spec()))
    }

    #[getter]
    fn key_id(&self) -> Vec<u8> {
        self.0.key_id().0.into()
    }

    #[getter]
    fn created_ms(&self) -> Option<u64> {
        self.0.created_ms()
    }

    fn shares_left(&self, py: Python, ledger: Option<PathBuf>) -> PyResult<u64> {
        call(py, || self.0.shares_left(ledger.as_deref()))
    }

    fn evaluation_keys<'py>(&self, py: Python<'py>, path: Option<PathBuf>) -> Stored<'py> {
        store(py, path, Kind::EvaluationKeys, |writer| self.0.write_evaluation_keys(writer))
    }

    fn public_key<'py>(&self, py: Python<'py>) -> Stored<'py> {
        store(py, None, Kind::PublicKey, |writer| self.0.write_public_key(writer))
    }

    fn progress(&self) -> (usize, usize) {
        self.0.progress.read()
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
        store(py, path, Kind::Request, |writer| self.0.encrypt_with(bad, &batch, writer))
    }

    /// Each output, and the samples that are refused. `ledger` is the file that counts a `share`.
    fn open<'py>(
        &self,
        py: Python<'py>,
        reply: Source,
        first: usize,
        stand_ins: Option<Vec<usize>>,
        share: bool,
        ledger: Option<PathBuf>,
    ) -> PyResult<Results<'py>> {
        let part = program::Part { first, stand_ins: stand_ins.as_deref() };
        let read = |reader: &mut Reader| match share {
            true => self.0.share(reader, part, ledger.as_deref()),
            false => self.0.decrypt_each(reader, part),
        };
        Ok(results(py, call(py, || reply.read(read))?))
    }

    fn decrypt<'py>(&self, py: Python<'py>, reply: Source) -> PyResult<Arrays<'py>> {
        Ok(arrays(py, call(py, || reply.read(|reader| self.0.decrypt(reader)))?))
    }

    fn store<'py>(&self, py: Python<'py>, path: Option<PathBuf>) -> Stored<'py> {
        store(py, path, Kind::Client, |writer| self.0.write(writer))
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct Server(program::Server);

#[pymethods]
impl Server {
    #[new]
    fn new(py: Python, model: &Model, keys: Source) -> PyResult<Self> {
        call(py, || {
            keys.read(|reader| program::Server::new(Arc::clone(&model.0), reader)).map(Self)
        })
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
                    .read(|reader| self.0.run_at_most(at_once, reader, writer).map_err(named))
                    .map(drop)
            })
        })
    }

    /// Gives the system the memory of freed ciphertexts, which is otherwise kept for reuse.
    #[staticmethod]
    fn release_memory(py: Python) {
        py.detach(Limb::release_spare);
    }

    fn progress(&self) -> (usize, usize) {
        self.0.progress.read()
    }

    /// Each step's seconds.
    fn profile(&self, py: Python, request: Source) -> PyResult<Vec<f64>> {
        let run = |reader: &mut Reader| {
            self.0.run(reader, &mut Writer::new(&mut std::io::sink(), Kind::Reply)?)
        };
        Ok(call(py, || request.read(run))?.iter().map(|time| time.as_secs_f64()).collect())
    }
}
