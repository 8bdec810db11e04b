//! What both kinds of federated key do, and the aggregator.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::{prelude::*, types::PyBytes};
use tenfold_aggregate::{self as aggregate, Encrypt, Update, Values};
use tenfold_base::container::Kind;
use tenfold_base::{ErrorKind, Result, proto};

use crate::calls::{call, exception};
use crate::pool::Pool;
use crate::storage::{Source, Stored, store};

/// `SumSettings`, with the security in bits, and each pattern of names with its bound.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct Terms {
    clients: u32,
    min_clients: u32,
    bits: u32,
    max_weight: u32,
    parties: u32,
    threshold: u32,
    flooding: u32,
    security: u32,
    masked: bool,
    bounds: Vec<(String, f64)>,
}

impl Terms {
    pub fn of(terms: &aggregate::Terms) -> Self {
        let settings = terms.scheme.settings;
        Self {
            clients: settings.clients,
            min_clients: settings.min_clients,
            bits: settings.bits,
            max_weight: settings.max_weight,
            parties: settings.parties,
            threshold: settings.threshold,
            flooding: settings.flooding,
            security: settings.security.max(128),
            masked: settings.masked,
            bounds: terms.bounds.iter().map(|entry| (entry.pattern.clone(), entry.bound)).collect(),
        }
    }

    pub fn checked(self) -> Result<aggregate::Terms> {
        let settings = proto::SumSettings {
            clients: self.clients,
            min_clients: self.min_clients,
            bits: self.bits,
            max_weight: self.max_weight,
            parties: self.parties,
            threshold: self.threshold,
            flooding: self.flooding,
            security: if self.security == 128 { 0 } else { self.security },
            masked: self.masked,
        };
        let bound = |(pattern, bound)| proto::TensorBound { pattern, bound };
        aggregate::Terms::new(settings, self.bounds.into_iter().map(bound).collect())
    }
}

/// As `UpdateTensor`.
#[derive(Clone, FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct Tensor {
    name: String,
    shape: Vec<u64>,
    dtype: String,
    bound: f64,
    position: u32,
    labels: String,
    label_order: String,
    mixed_order: bool,
}

/// A decrypted sum.
#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct Mean {
    values: Py<PyArray1<f64>>,
    tensors: Vec<Tensor>,
    container: String,
    torch: bool,
}

impl Mean {
    pub fn new(py: Python, aggregate::Mean { header, values }: aggregate::Mean) -> Self {
        let proto::UpdateHeader { tensors, container, torch, .. } = header.message;
        let tensors = tensors.into_iter().map(|tensor| Tensor {
            name: tensor.name,
            shape: tensor.shape,
            dtype: tensor.dtype,
            bound: tensor.bound,
            position: tensor.position,
            labels: tensor.labels,
            label_order: tensor.label_order,
            mixed_order: tensor.mixed_order,
        });
        let values = PyArray1::from_vec(py, values).unbind();
        Self { values, tensors: tensors.collect(), container, torch }
    }
}

/// The ring, and the bits of a field, of its gap and of the flooding.
#[derive(IntoPyObject)]
struct SumParameters {
    ring_degree: u32,
    primes: Vec<u64>,
    value_bits: u32,
    gap_bits: u32,
    flood_bits: u32,
}

/// Each tensor has its values at the same place of `values`.
#[derive(FromPyObject)]
struct FlatUpdate<'py> {
    tensors: Vec<Tensor>,
    values: Vec<Array<'py>>,
    container: String,
    torch: bool,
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
    fn terms(&self) -> Terms {
        Terms::of(self.0.terms())
    }

    #[getter]
    fn key_id(&self) -> [u8; 16] {
        self.0.id().0
    }

    #[getter]
    fn security(&self) -> u32 {
        self.0.terms().scheme.security()
    }

    #[getter]
    fn parameters(&self) -> SumParameters {
        let scheme = &self.0.terms().scheme;
        let proto::Parameters { degree, primes, .. } = scheme.params.to_proto();
        let (value_bits, gap_bits, flood_bits) = (scheme.width, scheme.gap, scheme.flood_bits);
        SumParameters { ring_degree: degree, primes, value_bits, gap_bits, flood_bits }
    }

    #[getter]
    fn pool(&self) -> Pool {
        Pool::of(&self.0, |key| key)
    }

    fn zeros_for(&self, values: usize) -> usize {
        self.0.zeros_for(values)
    }

    #[pyo3(signature = (update, *, round, client, weight, clip))]
    fn encrypt<'py>(
        &self,
        py: Python<'py>,
        update: FlatUpdate,
        round: u64,
        client: String,
        weight: u64,
        clip: bool,
    ) -> Stored<'py> {
        let FlatUpdate { tensors, values, container, torch } = update;
        let tensors = tensors.into_iter().zip(&values).map(|(tensor, array)| {
            let Tensor { name, shape, dtype, bound, position, labels, label_order, mixed_order } =
                tensor;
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
        let tensors = tensors.collect::<PyResult<_>>()?;
        let update = Update { tensors, container, torch, round, client, weight, clip };
        Ok(PyBytes::new(py, &call(py, || self.0.encrypt(&update))?))
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct SharedKey(pub Arc<aggregate::SharedKey>);

#[pymethods]
impl SharedKey {
    #[new]
    fn new(py: Python, terms: Terms) -> PyResult<Self> {
        call(py, || aggregate::SharedKey::generate(terms.checked()?).map(Arc::new).map(Self))
    }

    #[getter]
    fn encryptor(&self) -> Encryptor {
        Encryptor(self.0.clone())
    }

    /// Calls `on_failure` before it raises an error that depends on the secret, and for no other.
    fn decrypt(
        &self,
        py: Python,
        total: Source,
        on_failure: Option<Bound<PyAny>>,
    ) -> PyResult<Mean> {
        let opened = call(py, || Ok(self.0.open(&total.read(|reader| self.0.read_sum(reader))?)))?;
        if let (Err(error), Some(on_failure)) = (&opened, on_failure)
            && error.kind() == ErrorKind::Format
        {
            on_failure.call0()?;
        }
        Ok(Mean::new(py, opened.map_err(|error| exception(py, error))?))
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
