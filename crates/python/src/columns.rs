//! NumPy's arrays as the columns of a table.

use numpy::prelude::*;
use numpy::{Element, PyArray1, PyUntypedArray};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyString};
use tenfold::{Cell, Column};

/// An array of one axis, converted to `T`.
pub fn values<T: Element + Copy>(array: &Bound<PyAny>) -> PyResult<Vec<T>> {
    let converted = array.call_method1("astype", (numpy::dtype::<T>(array.py()),))?;
    Ok(converted.cast_into::<PyArray1<T>>()?.to_vec()?)
}

pub fn column(array: &Bound<PyUntypedArray>) -> PyResult<Column> {
    let dtype = array.dtype();
    Ok(match (dtype.kind(), dtype.itemsize()) {
        (b'b', _) => Column::Flags(values::<u8>(array)?.into_iter().map(|x| x != 0).collect()),
        (b'f', 2) => Column::Float16(values(array)?),
        (b'f', 4) => Column::Float32(values(array)?),
        (b'f', _) => Column::Float64(values(array)?),
        (b'i', bytes) | (b'u', bytes @ ..8) => {
            Column::Integers { values: values(array)?, bits: 8 * bytes as u32 }
        }
        (b'u' | b'O' | b'U' | b'T', _) => {
            let items = array.call_method0("tolist")?.try_iter()?;
            Column::Cells(items.map(|item| cell(&item?)).collect::<PyResult<_>>()?)
        }
        // Dates would turn into their ticks, and pass for numbers.
        _ => Column::Cells(vec![Cell::Other; array.len()]),
    })
}

fn cell(item: &Bound<PyAny>) -> PyResult<Cell> {
    Ok(if let Ok(text) = item.cast::<PyString>() {
        Cell::Text(text.to_string_lossy().into())
    } else if let Ok(real) = item.cast::<PyFloat>() {
        Cell::Real(real.value())
    } else if item.is_none() {
        Cell::Null
    } else if item.hash().is_err() {
        Cell::Nested
    } else if let Ok(whole) = item.extract() {
        Cell::Integer(whole)
    } else if let Ok(real) = item.extract() {
        Cell::Real(real)
    } else if item.get_type().name()? == "NAType" {
        // By its name, since pandas need not be installed.
        Cell::NotAvailable
    } else {
        Cell::Other
    })
}
