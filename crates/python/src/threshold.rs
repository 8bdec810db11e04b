//! Threshold keys, and the parties that make them.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use tenfold_aggregate::{self as aggregate, Deal, Hello, Opening};
use tenfold_base::{Result, container::Kind};

use crate::calls::call;
use crate::federated::{Encryptor, Mean, Terms};
use crate::storage::{Source, Stored, store};

#[pyclass(frozen, module = "tenfold._native")]
pub struct Party(pub aggregate::Party);

#[pymethods]
impl Party {
    #[new]
    fn new(py: Python, terms: Terms, index: u32) -> PyResult<Self> {
        call(py, || aggregate::Party::new(terms.checked()?, index).map(Self))
    }

    #[getter]
    fn terms(&self) -> Terms {
        Terms::of(&self.0.terms)
    }

    #[getter]
    fn index(&self) -> u32 {
        self.0.index
    }

    fn hello<'py>(&self, py: Python<'py>) -> Stored<'py> {
        store(py, None, Kind::Hello, |writer| self.0.write_hello(writer))
    }

    fn deal<'py>(&self, py: Python<'py>, hellos: Vec<Source>) -> Stored<'py> {
        store(py, None, Kind::Deal, |writer| {
            let hellos =
                hellos.iter().map(|hello| hello.read(Hello::read)).collect::<Result<_>>()?;
            self.0.write_deal(&self.0.roster(hellos)?, writer)
        })
    }

    fn finish(&self, py: Python, deals: Vec<Source>) -> PyResult<ThresholdKey> {
        let deals =
            deals.iter().map(|deal| deal.read(|reader| Deal::read(reader, &self.0.terms.scheme)));
        call(py, || self.0.finish(deals).map(Arc::new).map(ThresholdKey))
    }

    fn store<'py>(&self, py: Python<'py>, path: Option<PathBuf>) -> Stored<'py> {
        store(py, path, Kind::Party, |writer| self.0.write(writer))
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct ThresholdKey(pub Arc<aggregate::ThresholdKey>);

impl ThresholdKey {
    fn read_sum(&self, total: &Source) -> Result<aggregate::Sum> {
        total.read(|reader| self.0.read_sum(reader))
    }
}

#[pymethods]
impl ThresholdKey {
    #[getter]
    fn encryptor(&self) -> Encryptor {
        Encryptor(self.0.clone())
    }

    #[getter]
    fn party(&self) -> Option<u32> {
        self.0.party()
    }

    #[getter]
    fn fingerprint(&self) -> &[u8] {
        self.0.fingerprint()
    }

    fn public(&self, py: Python) -> PyResult<Self> {
        call(py, || self.0.to_public().map(Arc::new).map(Self))
    }

    fn refresh<'py>(&self, py: Python<'py>, total: Source) -> Stored<'py> {
        store(py, None, Kind::Update, |writer| {
            let mut sum = self.read_sum(&total)?;
            self.0.refresh(&mut sum).and_then(|()| sum.write(writer))
        })
    }

    fn share<'py>(
        &self,
        py: Python<'py>,
        total: Source,
        parties: Vec<u32>,
        ledger: Option<PathBuf>,
    ) -> Stored<'py> {
        store(py, None, Kind::Share, |writer| {
            self.0.write_share(&self.read_sum(&total)?, parties, ledger.as_deref(), writer)
        })
    }

    fn decrypt(&self, py: Python, total: Source, shares: Vec<Source>) -> PyResult<Mean> {
        let add = |opening: Opening, share: &Source| share.read(|reader| opening.add_share(reader));
        let open = || shares.iter().try_fold(Opening::new(self.read_sum(&total)?)?, add)?.finish();
        Ok(Mean::new(py, call(py, open)?))
    }

    fn store<'py>(&self, py: Python<'py>, path: Option<PathBuf>) -> Stored<'py> {
        store(py, path, self.0.kind(), |writer| self.0.write(writer))
    }
}
