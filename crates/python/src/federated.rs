//! What both kinds of federated key do, and the aggregator.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::{prelude::*, types::PyBytes};
use tenfold_aggregate::{self as aggregate, Encrypt, Mean, Terms, Update, Values};
use tenfold_base::container::Kind;
use tenfold_base::{ErrorKind, Result, proto};

use crate::calls::{call, exception};
use crate::pool::Pool;
use crate::storage::{Source, Stored, store};

/// The fields of `SumSettings` in order, and the bounds.
pub type TermsTuple = ([u32; 9], Vec<(String, f64)>);
/// The name, shape, dtype, bound, position and labels.
type Tensor = (String, Vec<u64>, String, f64, u32, (String, String, bool));
/// The values, the tensors, the container, and whether they were PyTorch's.
pub type Decrypted<'py> = (Bound<'py, PyArray1<f64>>, Vec<Tensor>, String, bool);

pub fn to_terms((numbers, bounds): TermsTuple) -> Result<Terms> {
    let [clients, min_clients, bits, max_weight, parties, threshold, flooding, security, masked] =
        numbers;
    let (security, masked) = (if security == 128 { 0 } else { security }, masked != 0);
    let bounds = bounds.into_iter().map(|(pattern, bound)| proto::TensorBound { pattern, bound });
    Terms::new(
        proto::SumSettings {
            clients,
            min_clients,
            bits,
            max_weight,
            parties,
            threshold,
            flooding,
            security,
            masked,
        },
        bounds.collect(),
    )
}

pub fn from_terms(Terms { scheme, bounds }: &Terms) -> TermsTuple {
    let s = scheme.settings;
    let (security, masked) = (s.security.max(128), s.masked.into());
    (
        [
            s.clients,
            s.min_clients,
            s.bits,
            s.max_weight,
            s.parties,
            s.threshold,
            s.flooding,
            security,
            masked,
        ],
        bounds.iter().map(|entry| (entry.pattern.clone(), entry.bound)).collect(),
    )
}

pub fn decrypted(py: Python<'_>, Mean { header, values }: Mean) -> Decrypted<'_> {
    let message = header.message;
    let tensors = message.tensors.into_iter().map(|t| {
        (t.name, t.shape, t.dtype, t.bound, t.position, (t.labels, t.label_order, t.mixed_order))
    });
    (PyArray1::from_vec(py, values), tensors.collect(), message.container, message.torch)
}

#[derive(FromPyObject)]
enum Array<'py> {
    Single(PyReadonlyArray1<'py, f32>),
    Double(PyReadonlyArray1<'py, f64>),
}

/// The encrypting side of a key.
#[pyclass(frozen, module = "tenfold._native")]
pub struct Encryptor(pub Arc<dyn Encrypt + Send>);

#[pymethods]
impl Encryptor {
    #[getter]
    fn terms(&self) -> TermsTuple {
        from_terms(self.0.terms())
    }

    #[getter]
    fn key_id(&self) -> [u8; 16] {
        self.0.id().0
    }

    #[getter]
    fn security(&self) -> u32 {
        self.0.terms().scheme.security()
    }

    /// The degree, the primes, and the bits of a field, of its gap and of the flooding.
    #[getter]
    fn parameters(&self) -> (u32, Vec<u64>, u32, u32, u32) {
        let scheme = &self.0.terms().scheme;
        let message = scheme.params.to_proto();
        (message.degree, message.primes, scheme.width, scheme.gap, scheme.flood_bits)
    }

    #[getter]
    fn pool(&self) -> Pool {
        Pool::of(&self.0, |key| key)
    }

    fn zeros_for(&self, values: usize) -> usize {
        self.0.zeros_for(values)
    }

    /// `options` are the round, the client, the weight and whether to clip.
    fn encrypt<'py>(
        &self,
        py: Python<'py>,
        tensors: Vec<(Tensor, Array)>,
        container: String,
        torch: bool,
        options: (u64, String, u64, bool),
    ) -> Stored<'py> {
        let tensors = tensors.iter().map(|(tensor, array)| {
            let (name, shape, dtype, bound, position, labels) = tensor.clone();
            let (labels, label_order, mixed_order) = labels;
            let values = match array {
                Array::Single(array) => Values::Single(array.as_slice()?),
                Array::Double(array) => Values::Double(array.as_slice()?),
            };
            Ok((
                proto::UpdateTensor {
                    name,
                    shape,
                    dtype,
                    bound,
                    position,
                    labels,
                    label_order,
                    mixed_order,
                    partly_labelled: false,
                },
                values,
            ))
        });
        let (tensors, (round, client, weight, clip)) = (tensors.collect::<PyResult<_>>()?, options);
        let update = Update { tensors, container, torch, round, client, weight, clip };
        Ok(PyBytes::new(py, &call(py, || self.0.encrypt(&update))?))
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct SharedKey(pub Arc<aggregate::SharedKey>);

#[pymethods]
impl SharedKey {
    #[new]
    fn new(py: Python, terms: TermsTuple) -> PyResult<Self> {
        call(py, || aggregate::SharedKey::generate(to_terms(terms)?).map(Arc::new).map(Self))
    }

    #[getter]
    fn encryptor(&self) -> Encryptor {
        Encryptor(self.0.clone())
    }

    /// Calls `on_failure` before it raises an error that depends on the secret, and for no other.
    fn decrypt<'py>(
        &self,
        py: Python<'py>,
        total: Source,
        on_failure: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Decrypted<'py>> {
        let opened = call(py, || Ok(self.0.open(&total.read(|reader| self.0.read_sum(reader))?)))?;
        if let (Err(error), Some(on_failure)) = (&opened, on_failure)
            && error.kind() == ErrorKind::Format
        {
            on_failure.call0()?;
        }
        Ok(decrypted(py, opened.map_err(|error| exception(py, error))?))
    }

    fn store<'py>(&self, py: Python<'py>, path: Option<PathBuf>) -> Stored<'py> {
        store(py, path, Kind::SharedKey, |writer| self.0.write(writer))
    }
}

#[pyclass(module = "tenfold._native")]
pub struct Aggregator(aggregate::Aggregator);

#[pymethods]
impl Aggregator {
    #[new]
    fn new(key_id: Option<Vec<u8>>, round: Option<u64>) -> Self {
        Self(aggregate::Aggregator::new(key_id, round))
    }

    /// Each update's client.
    #[getter]
    fn clients(&self) -> Vec<&str> {
        let receipts = self.0.header().into_iter().flat_map(|header| &header.message.receipts);
        receipts.map(|receipt| &receipt.client[..]).collect()
    }

    #[getter]
    fn min_clients(&self) -> Option<u32> {
        self.0.header().map(|header| header.scheme.settings.min_clients)
    }

    fn add(&mut self, py: Python, update: Source) -> PyResult<()> {
        call(py, || self.0.add(update.read(|reader| self.0.read(reader))?))
    }

    fn store<'py>(&mut self, py: Python<'py>, path: Option<PathBuf>, expand: bool) -> Stored<'py> {
        store(py, path, Kind::Update, |writer| self.0.write(writer, expand))
    }
}
