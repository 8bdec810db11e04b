//! Encrypted integers and their keys. An array is a list of integers, which Python arranges.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use tenfold_base::container::{Kind, Reader};
use tenfold_base::{ErrorKind, Result, proto, threads};
use tenfold_integer::{
    self as integer, BigInt, Circuit, Comparison, Form, Logic, Requirements, Shift, Value,
};

use crate::calls::call;
use crate::storage::{Stored, store};
use crate::tfhe::TfheParameters;

/// Names a form. With no moduli, a CRT form is the widest possible.
#[derive(Clone, FromPyObject)]
struct Dtype {
    name: String,
    bits: u32,
    moduli: Vec<u32>,
}

fn form(Dtype { name, bits, moduli }: Dtype, requirements: &Requirements) -> Result<Form> {
    Ok(match name.as_str() {
        "int" | "uint" => Form::Fixed { bits, signed: name == "int" },
        "crt" if moduli.is_empty() => Form::crt(requirements),
        "crt" => Form::Crt { moduli },
        "bool" => Form::Bool,
        "message" => Form::Message { low: 0, high: (1 << requirements.message_bits) - 1 },
        _ => Form::signed(bits.into())?,
    })
}

/// Plain integers cross as little-endian two's complement.
fn number(bytes: &PyBackedBytes) -> BigInt {
    BigInt::from_signed_bytes_le(bytes)
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct Integer(Arc<integer::Integer>);

#[pymethods]
impl Integer {
    #[getter]
    fn dtype(&self) -> String {
        self.0.form().to_string()
    }

    #[getter]
    fn bounds(&self) -> (Vec<u8>, Vec<u8>) {
        let (low, high) = self.0.form().range();
        (low.to_signed_bytes_le(), high.to_signed_bytes_le())
    }

    #[getter]
    fn key_id(&self) -> [u8; 16] {
        self.0.key().0
    }
}

fn wrap(integer: integer::Integer) -> Integer {
    Integer(Arc::new(integer))
}

/// Integers with a shape, as they are stored.
#[pyclass(frozen, module = "tenfold._native")]
pub struct IntegerArray {
    items: Vec<Arc<integer::Integer>>,
    #[pyo3(get)]
    axes: Vec<u64>,
}

#[pymethods]
impl IntegerArray {
    #[new]
    fn new(items: Vec<Py<Integer>>, axes: Vec<u64>) -> Self {
        Self { items: items.iter().map(|item| Arc::clone(&item.get().0)).collect(), axes }
    }

    #[getter]
    fn items(&self) -> Vec<Integer> {
        self.items.iter().cloned().map(Integer).collect()
    }

    fn store<'py>(&self, py: Python<'py>, path: Option<PathBuf>) -> Stored<'py> {
        store(py, path, Kind::Integers, |writer| {
            writer.put(&proto::ArrayShape { axes: self.axes.clone(), ..Default::default() })?;
            self.items.iter().try_for_each(|item| item.write(writer))
        })
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct IntegerClientKey(integer::ClientKey);

#[pymethods]
impl IntegerClientKey {
    #[new]
    fn new(py: Python, parameters: &TfheParameters, cleartext: bool) -> PyResult<Self> {
        let generate = || match cleartext {
            true => integer::ClientKey::cleartext(*parameters.0.requirements()),
            false => integer::ClientKey::generate(parameters.0),
        };
        call(py, generate).map(Self)
    }

    #[getter]
    fn key_id(&self) -> [u8; 16] {
        self.0.id().0
    }

    #[getter]
    fn parameters(&self) -> Option<TfheParameters> {
        self.0.tfhe().map(|key| TfheParameters(*key.parameters()))
    }

    fn server_key(&self, py: Python) -> PyResult<IntegerServerKey> {
        call(py, || self.0.server_key()).map(IntegerServerKey)
    }

    fn encrypt(
        &self,
        py: Python,
        values: Vec<PyBackedBytes>,
        dtype: Dtype,
    ) -> PyResult<Vec<Integer>> {
        call(py, || {
            let form = form(dtype, self.0.requirements())?;
            let values: Vec<_> = values.iter().map(number).collect();
            Ok(self.0.encrypt_all(&values, &form)?.into_iter().map(wrap).collect())
        })
    }

    fn decrypt(&self, py: Python, items: Vec<Py<Integer>>) -> PyResult<Vec<Vec<u8>>> {
        let decrypt = |i: usize| Ok(self.0.decrypt(&items[i].get().0)?.to_signed_bytes_le());
        call(py, || threads::try_map(items.len(), decrypt))
    }

    fn store<'py>(&self, py: Python<'py>, path: Option<PathBuf>) -> Stored<'py> {
        store(py, path, Kind::IntegerClientKey, |writer| self.0.write(writer))
    }
}

#[derive(FromPyObject)]
enum Operand {
    Encrypted(Py<Integer>),
    Plain(PyBackedBytes),
}

#[derive(IntoPyObject)]
struct Computed {
    items: Vec<Integer>,
    /// The bootstraps in each round.
    rounds: Vec<usize>,
}

fn operate(circuit: &mut Circuit, name: &str, operands: &[Value], count: u64) -> Result<Value> {
    match (name, operands) {
        ("total", values) => circuit.total(values),
        ("negate", [x]) => circuit.negate(x),
        ("invert", [x]) => circuit.invert(x),
        ("absolute", [x]) => circuit.absolute(x),
        ("sign", [x]) => circuit.sign(x),
        ("signed", [x]) => circuit.to_signed(x),
        ("power", [x]) => circuit.power(x, count),
        ("round_at", [x]) => circuit.round_at(x, count),
        ("+", [x, y]) => circuit.add(x, y),
        ("-", [x, y]) => circuit.subtract(x, y),
        ("*", [x, y]) => circuit.multiply(x, y),
        ("&", [x, y]) => circuit.logic(x, Logic::And, y),
        ("|", [x, y]) => circuit.logic(x, Logic::Or, y),
        ("^", [x, y]) => circuit.logic(x, Logic::Xor, y),
        ("<<", [x, y]) => circuit.shift(x, Shift::Left, y),
        (">>", [x, y]) => circuit.shift(x, Shift::Right, y),
        ("<", [x, y]) => circuit.compare(x, Comparison::Less, y),
        ("<=", [x, y]) => circuit.compare(x, Comparison::LessOrEqual, y),
        ("==", [x, y]) => circuit.compare(x, Comparison::Equal, y),
        ("!=", [x, y]) => circuit.compare(x, Comparison::NotEqual, y),
        (">=", [x, y]) => circuit.compare(x, Comparison::GreaterOrEqual, y),
        (">", [x, y]) => circuit.compare(x, Comparison::Greater, y),
        ("maximum", [x, y]) => circuit.maximum(x, y),
        ("minimum", [x, y]) => circuit.minimum(x, y),
        ("select", [condition, x, y]) => circuit.select(condition, x, y),
        _ => Err(ErrorKind::Unsupported
            .error(format!("{name} is no operation on {} integers.", operands.len()))),
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct IntegerServerKey(integer::ServerKey);

impl IntegerServerKey {
    fn map(
        &self,
        py: Python,
        rows: &[Vec<Operand>],
        build: impl Fn(&mut Circuit, &[Value]) -> Result<Value> + Sync,
    ) -> PyResult<Computed> {
        let row = |circuit: &mut Circuit, index: usize| {
            let value = |operand: &Operand| match operand {
                Operand::Encrypted(item) => circuit.input(&item.get().0),
                Operand::Plain(bytes) => Value::constant(number(bytes)),
            };
            let values = rows[index].iter().map(value).collect::<Result<Vec<_>>>()?;
            build(circuit, &values)
        };
        let (results, cost) = call(py, || self.0.map(rows.len(), row))?;
        Ok(Computed { items: results.into_iter().map(wrap).collect(), rounds: cost.rounds })
    }
}

#[pymethods]
impl IntegerServerKey {
    #[getter]
    fn key_id(&self) -> [u8; 16] {
        self.0.id().0
    }

    #[getter]
    fn parameters(&self) -> Option<TfheParameters> {
        self.0.tfhe().map(|key| TfheParameters(*key.parameters()))
    }

    /// One result for each row of operands. `count` is an exponent or a bit's position.
    fn apply(
        &self,
        py: Python,
        rows: Vec<Vec<Operand>>,
        name: &str,
        count: u64,
    ) -> PyResult<Computed> {
        self.map(py, &rows, |circuit, values| operate(circuit, name, values, count))
    }

    fn convert(&self, py: Python, rows: Vec<Vec<Operand>>, dtype: Dtype) -> PyResult<Computed> {
        let form = || form(dtype.clone(), self.0.requirements());
        self.map(py, &rows, |circuit, values| circuit.convert(&values[0], &form()?))
    }

    /// `table` starts at the input `first`, and covers every operand's bounds.
    fn lookup(
        &self,
        py: Python,
        rows: Vec<Vec<Operand>>,
        first: i64,
        table: Vec<PyBackedBytes>,
    ) -> PyResult<Computed> {
        let entry = |input: i64| number(&table[(input - first) as usize]);
        self.map(py, &rows, |circuit, values| circuit.lookup(&values[0], entry))
    }

    fn store<'py>(&self, py: Python<'py>, path: Option<PathBuf>) -> Stored<'py> {
        store(py, path, Kind::IntegerServerKey, |writer| self.0.write(writer))
    }
}

#[derive(IntoPyObject)]
#[allow(clippy::large_enum_variant)]
pub enum StoredIntegers {
    Client(IntegerClientKey),
    Server(IntegerServerKey),
    Array(IntegerArray),
}

impl StoredIntegers {
    pub fn read(reader: &mut Reader) -> Result<Self> {
        Ok(match reader.kind() {
            Kind::IntegerClientKey => {
                Self::Client(IntegerClientKey(integer::ClientKey::read(reader)?))
            }
            Kind::IntegerServerKey => {
                Self::Server(IntegerServerKey(integer::ServerKey::read(reader)?))
            }
            _ => {
                let proto::ArrayShape { axes, .. } = reader.take()?;
                // Memory grows only as integers arrive, whatever the shape claims.
                let count = axes.iter().fold(1u64, |count, axis| count.saturating_mul(*axis));
                let items = (0..count).map(|_| integer::Integer::read(reader).map(Arc::new));
                Self::Array(IntegerArray { items: items.collect::<Result<_>>()?, axes })
            }
        })
    }
}
