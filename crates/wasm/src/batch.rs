//! A batch, which JavaScript fills a column or a tensor at a time.

use js_sys::{Array, Float32Array, Float64Array};
use tenfold::{Cell, Column, Table, Tensor};
use wasm_bindgen::prelude::*;

use crate::values::Result;

#[wasm_bindgen]
#[derive(Default)]
pub struct Batch {
    columns: Vec<Column>,
    names: Vec<String>,
    tensors: Vec<Tensor>,
}

fn cell(value: JsValue) -> Cell {
    if let Some(number) = value.as_f64().or(value.as_bool().map(f64::from)) {
        Cell::Real(number)
    } else if let Some(text) = value.as_string() {
        Cell::Text(text)
    } else if value.is_null() {
        Cell::Null
    } else {
        // This is refused even where unknown categories are not.
        i64::try_from(value).map_or(Cell::Nested, Cell::Integer)
    }
}

#[wasm_bindgen]
impl Batch {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// `values` is a `Float64Array`, a `Float32Array` or an array. All columns have names, or none.
    #[wasm_bindgen(js_name = addColumn)]
    pub fn add_column(&mut self, name: Option<String>, values: &JsValue) {
        self.names.extend(name);
        self.columns.push(if let Some(doubles) = values.dyn_ref::<Float64Array>() {
            Column::Float64(doubles.to_vec())
        } else if let Some(singles) = values.dyn_ref::<Float32Array>() {
            Column::Float32(singles.to_vec())
        } else {
            Column::Cells(Array::from(values).iter().map(cell).collect())
        });
    }

    #[wasm_bindgen(js_name = addTensor)]
    pub fn add_tensor(&mut self, shape: Vec<usize>, values: Vec<f64>) -> Result<()> {
        self.tensors.push(Tensor::new(shape, values)?);
        Ok(())
    }
}

impl From<Batch> for tenfold::Batch {
    fn from(Batch { columns, names, tensors }: Batch) -> Self {
        if !tensors.is_empty() {
            Self::Tensors(tensors)
        } else if names.is_empty() {
            Self::Table(Table::in_order(columns))
        } else {
            let named = names.into_iter().zip(columns);
            Self::Table(named.fold(Table::new(), |table, (name, column)| table.with(name, column)))
        }
    }
}
