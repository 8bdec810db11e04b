//! The contexts of real and exact arrays.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use tenfold::array::{self, BigUint, ExactParameters, Numbers, RealParameters, Rotations};
use tenfold_base::proto;

use crate::arrays::{Packing, reserve_bytes};
use crate::bootstrapping::{Figures, figures};
use crate::calls::{call, exception};
use crate::pool::Pool;
use crate::storage::{Stored, store};
use crate::vector::{Operand, Vector};

#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct Ring {
    degree: u32,
    primes: Vec<u64>,
    special_primes: Vec<u64>,
}

impl From<proto::Parameters> for Ring {
    fn from(proto::Parameters { degree, primes, special_primes, .. }: proto::Parameters) -> Self {
        Self { degree, primes, special_primes }
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct RealNeeds {
    depth: usize,
    bootstraps: bool,
    precision: u32,
    bound: f64,
    shares: u64,
    security: u32,
    given: Option<RealChoices>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct RealChoices {
    ring_degree: usize,
    primes: Vec<u64>,
    special_primes: Vec<u64>,
    scale: f64,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct ExactNeeds {
    depth: usize,
    /// Little-endian, in units of the last decimal.
    bound: PyBackedBytes,
    decimals: u32,
    security: u32,
    ring_degree: Option<usize>,
    primes: Option<Vec<u64>>,
    special_primes: Option<Vec<u64>>,
    plain_moduli: Option<Vec<u64>>,
}

#[derive(IntoPyObject)]
struct RealSettings {
    levels: usize,
    precision: u32,
    bound: f64,
    shares: u64,
    scale: f64,
}

#[derive(IntoPyObject)]
struct ExactSettings {
    levels: usize,
    bound: Vec<u8>,
    decimals: u32,
    plain_moduli: Vec<u64>,
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct Context(pub tenfold::Context);

#[pymethods]
impl Context {
    #[staticmethod]
    fn real(py: Python, needs: RealNeeds) -> PyResult<Self> {
        let RealNeeds { depth, bootstraps, precision, bound, shares, security, given } = needs;
        let parameters = match given {
            Some(RealChoices { ring_degree, primes, special_primes, scale }) => {
                RealParameters::Given { ring_degree, primes, special_primes, scale }
            }
            None if bootstraps => RealParameters::Bootstrapping,
            None => RealParameters::Cheapest,
        };
        let settings =
            array::RealSettings { depth, precision, bound, shares, security, parameters };
        call(py, || tenfold::Context::real(&settings)).map(Self)
    }

    #[staticmethod]
    fn exact(py: Python, needs: ExactNeeds) -> PyResult<Self> {
        let ExactNeeds { depth, decimals, security, primes, special_primes, plain_moduli, .. } =
            needs;
        let (degree, bound) = (needs.ring_degree, BigUint::from_bytes_le(&needs.bound));
        let parameters = ExactParameters { degree, primes, special_primes, plain_moduli };
        let settings = array::ExactSettings { depth, bound, decimals, security, parameters };
        call(py, || tenfold::Context::exact(&settings)).map(Self)
    }

    #[getter]
    fn is_exact(&self) -> bool {
        self.0.as_exact().is_ok()
    }

    #[getter]
    fn real_settings(&self, py: Python) -> PyResult<RealSettings> {
        let real = self.0.as_real().map_err(|error| exception(py, error))?;
        let tenfold_arrays::real::Settings { precision, bound, shares, scale, .. } =
            *real.settings();
        Ok(RealSettings { levels: real.depth(), precision, bound, shares, scale })
    }

    #[getter]
    fn exact_settings(&self, py: Python) -> PyResult<ExactSettings> {
        let exact = self.0.as_exact().map_err(|error| exception(py, error))?;
        let (own, plain_moduli) = (exact.settings(), exact.plain_moduli());
        let (levels, bound, decimals) = (own.depth(), own.bound(), own.decimals());
        Ok(ExactSettings { levels, bound, decimals, plain_moduli })
    }

    #[getter]
    fn bootstrapping(&self) -> Option<Figures> {
        self.0.keyring().bootstrapper.as_deref().map(figures)
    }

    #[getter]
    fn ring(&self) -> Ring {
        self.0.keyring().params().to_proto().into()
    }

    #[getter]
    fn slots(&self) -> usize {
        self.0.slots()
    }

    #[getter]
    fn key_id(&self) -> [u8; 16] {
        self.0.keyring().id().0
    }

    #[getter]
    fn has_secret_key(&self) -> bool {
        self.0.keyring().has_secret()
    }

    #[getter]
    fn key_count(&self) -> usize {
        self.0.keyring().keys().iter().count()
    }

    #[getter]
    fn security(&self) -> u32 {
        self.0.keyring().security()
    }

    #[getter]
    fn pool(&self) -> Pool {
        Pool::of(&Arc::new(self.0.clone()), |context| context.keyring())
    }

    #[getter]
    fn tiles(&self) -> bool {
        self.0.tiling().above > 0
    }

    fn tiling_above(&self, py: Python, values: u32) -> PyResult<Self> {
        call(py, || self.0.tiling_above(values)).map(Self)
    }

    fn packing(
        &self,
        py: Python,
        shape: Vec<usize>,
        batch_axis: Option<usize>,
    ) -> PyResult<Packing> {
        Packing::of(py, array::Packing::new(&shape, batch_axis, self.0.tiling()))
    }

    fn zeros_for(&self, values: usize) -> usize {
        self.0.ciphertexts_for(values)
    }

    fn public(&self, py: Python, named: Option<Vec<i64>>, used: bool) -> PyResult<Self> {
        let unnamed = if used { Rotations::Used } else { Rotations::General };
        call(py, || self.0.to_public(&named.map_or(unnamed, Rotations::Named))).map(Self)
    }

    /// Its rotation keys serve up to this level only.
    fn public_below(&self, py: Python, level: usize) -> PyResult<Self> {
        let rotations = || Ok(Rotations::Low(self.0.as_real()?.limbs(level)));
        call(py, || rotations().and_then(|low| self.0.to_public(&low))).map(Self)
    }

    fn decrypt_totals(&self, py: Python, totals: &Vector, count: usize) -> PyResult<Vec<f64>> {
        call(py, || self.0.as_real()?.decrypt_totals(totals.0.as_real()?, count))
    }

    fn encrypt(&self, py: Python, values: Operand) -> PyResult<Vector> {
        let values = values.numbers()?;
        call(py, || array::Vector::encrypt(&self.0, &values)).map(Vector)
    }

    /// Doubles, or a row of words for each integer.
    fn decrypt<'py>(&self, py: Python<'py>, vector: &Vector) -> PyResult<Bound<'py, PyAny>> {
        Ok(match call(py, || vector.0.decrypt(&self.0))? {
            Numbers::Reals(values) => PyArray1::from_vec(py, values.into_owned()).into_any(),
            Numbers::Integers { words, width, .. } => {
                let words = PyArray1::from_vec(py, words.into_owned());
                words.reshape([vector.0.size(), width])?.into_any()
            }
        })
    }

    fn share<'py>(
        &self,
        py: Python<'py>,
        vector: &Vector,
        ledger: Option<PathBuf>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let share = || self.0.as_real()?.share(vector.0.as_real()?, ledger.as_deref());
        Ok(PyArray1::from_vec(py, call(py, share)?))
    }

    fn record_shares(&self, py: Python, ledger: PathBuf) -> PyResult<()> {
        call(py, || self.0.as_real()?.record_shares(&ledger))
    }

    fn store<'py>(&self, py: Python<'py>, path: Option<PathBuf>) -> Stored<'py> {
        reserve_bytes(py, &path, self.0.keyring().written_bytes())?;
        store(py, path, self.0.kind(), |writer| self.0.write(writer))
    }
}
