//! TenSEAL's contexts.

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tenfold_seal_format::{Context, Parameters, Selection, Settings, choose_primes};
use zeroize::Zeroizing;

use crate::calls::{call, call_here};
use crate::context::Ring;
use crate::storage::Stored;

/// What TenSEAL's bytes say of a context beside its keys.
#[derive(FromPyObject, IntoPyObject)]
struct Stamp {
    symmetric: bool,
    flags: u32,
    scale: Option<f64>,
}

#[derive(FromPyObject, IntoPyObject)]
struct Keys {
    public: bool,
    secret: bool,
    galois: bool,
    relin: bool,
}

#[derive(IntoPyObject)]
struct Stamped {
    context: SealContext,
    stamp: Stamp,
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct SealContext(pub Context);

#[pymethods]
impl SealContext {
    #[new]
    fn new(
        py: Python,
        degree: usize,
        sizes: Vec<i64>,
        plain_modulus: Option<u64>,
        symmetric: bool,
    ) -> PyResult<Self> {
        let parameters = || Parameters::new(degree, &choose_primes(degree, &sizes)?, plain_modulus);
        call(py, || Context::generate(parameters()?, symmetric)).map(Self)
    }

    #[staticmethod]
    fn read(py: Python, bytes: &[u8]) -> PyResult<Stamped> {
        let (context, Settings { symmetric, flags, scale }) = call(py, || Context::read(bytes))?;
        Ok(Stamped { context: Self(context), stamp: Stamp { symmetric, flags, scale } })
    }

    fn write<'py>(&self, py: Python<'py>, stamp: Stamp, keys: Keys) -> Stored<'py> {
        let (Stamp { symmetric, flags, scale }, Keys { public, secret, galois, relin }) =
            (stamp, keys);
        let (settings, keys) =
            (Settings { symmetric, flags, scale }, Selection { public, secret, galois, relin });
        let bytes = call(py, || self.0.write(settings, keys))?;
        let copy = PyBytes::new(py, &bytes);
        drop(secret.then(|| Zeroizing::new(bytes)));
        Ok(copy)
    }

    #[getter]
    fn held(&self) -> Keys {
        let Selection { public, secret, galois, relin } = self.0.held();
        Keys { public, secret, galois, relin }
    }

    #[getter]
    fn ring(&self) -> Ring {
        self.0.keyring().params().to_proto().into()
    }

    #[getter]
    fn plain_modulus(&self) -> Option<u64> {
        self.0.parameters().plain_modulus
    }

    #[getter]
    fn slots(&self) -> usize {
        self.0.parameters().slots()
    }

    #[getter]
    fn key_id(&self) -> [u8; 16] {
        self.0.keyring().id().0
    }

    fn check_same_key(&self, py: Python, other: &Self) -> PyResult<()> {
        call_here(py, || self.0.check_same_key(&other.0))
    }

    fn with_secret_of(&self, py: Python, owner: &Self) -> PyResult<Self> {
        call_here(py, || self.0.with_secret_of(&owner.0)).map(Self)
    }

    fn with_switching_keys(&self, py: Python, galois: bool, relin: bool) -> PyResult<Self> {
        call_here(py, || self.0.with_switching_keys(galois, relin)).map(Self)
    }

    fn to_public(&self, py: Python) -> PyResult<Self> {
        call(py, || self.0.to_public()).map(Self)
    }
}
