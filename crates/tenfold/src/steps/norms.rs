//! Steps that rescale each row of a block of columns: norms, and the weights of terms.

use tenfold_base::{CellFault, Result};

use super::filled;
use super::json::{Record, invalid};
use super::math::{Function, Math, rounded};
use super::sheet::Sheet;

/// The size of a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Norm {
    /// The sum of the absolute values.
    L1,
    /// The root of the sum of the squares.
    L2,
    /// The largest absolute value.
    Max,
}

impl Norm {
    /// Of each row, summed in doubles from the first column to the last. `columns` holds one column
    /// of `rows` values after another.
    pub fn of_rows(self, columns: &[f64], rows: usize, single: bool) -> Result<Vec<f64>> {
        let mut norms = filled(rows, |_| 0.0_f64)?;
        for column in columns.chunks(rows.max(1)) {
            for (norm, x) in norms.iter_mut().zip(column) {
                *norm = match self {
                    Self::L1 => *norm + x.abs(),
                    Self::L2 => *norm + rounded(x * x, single),
                    Self::Max => norm.max(x.abs()),
                };
            }
        }
        if self == Self::L2 {
            norms.iter_mut().for_each(|norm| *norm = norm.sqrt());
        }
        Ok(norms)
    }
}

/// Each row over its norm. A row of zeros stays as it is.
pub struct UnitRows {
    norm: Norm,
    /// Whether scikit-learn has a sparse matrix here, even if the user's table is none.
    sparse: bool,
}

impl UnitRows {
    pub fn read(record: &mut Record) -> Result<Self> {
        let norm = match record.get::<String>("norm")?.as_str() {
            "l1" => Norm::L1,
            "l2" => Norm::L2,
            "max" => Norm::Max,
            _ => return Err(invalid("a norm is unknown")),
        };
        Ok(Self { norm, sparse: record.get("sparse")? })
    }

    pub fn run(
        &self,
        sheet: &mut Sheet,
        columns: &[usize],
        single: bool,
        math: &dyn Math,
    ) -> Result<()> {
        let (block, rows) = (sheet.numbers(columns, false)?, sheet.rows);
        // In an array, scikit-learn takes a norm below ten units of rounding for zero.
        let (norms, least) = match self.sparse || sheet.sparse {
            true => (self.norm.of_rows(&block, rows, single)?, 0.0),
            false => {
                let unit = if single { f32::EPSILON.into() } else { f64::EPSILON };
                (math.norms(self.norm, &block, rows, single)?, 10.0 * unit)
            }
        };
        let divisor =
            |row: usize| if norms[row] < least || norms[row] == 0.0 { 1.0 } else { norms[row] };
        for (place, &source) in columns.iter().enumerate() {
            let x = &block[place * rows..][..rows];
            sheet.add(filled(rows, |row| rounded(x[row] / divisor(row), single))?.into(), source);
        }
        Ok(())
    }
}

/// Each count of a term times its weight. If `sublinear`, a count `n` above zero is `1 + log(n)`.
pub struct TermWeights {
    pub weights: Vec<f64>,
    sublinear: bool,
}

impl TermWeights {
    pub fn read(record: &mut Record) -> Result<Self> {
        Ok(Self { weights: record.get("weights")?, sublinear: record.get("sublinear")? })
    }

    pub fn run(
        &self,
        sheet: &mut Sheet,
        columns: &[usize],
        single: bool,
        math: &dyn Math,
    ) -> Result<()> {
        let (mut block, rows) = (sheet.numbers(columns, false)?, sheet.rows);
        if self.sublinear {
            let fault = CellFault::OutsideDomain("log");
            sheet.refuse(columns, fault, |place, row| block[place * rows + row] < 0.0)?;
            let counts = Vec::from_iter(block.iter().copied().filter(|&count| count > 0.0));
            let logs = math.apply(Function::LOG, &counts, single)?;
            for (count, log) in block.iter_mut().filter(|count| **count > 0.0).zip(logs) {
                *count = rounded(log + 1.0, single);
            }
        }
        for (place, (&source, weight)) in columns.iter().zip(&self.weights).enumerate() {
            let x = &block[place * rows..][..rows];
            sheet.add(filled(rows, |row| rounded(x[row] * weight, single))?.into(), source);
        }
        Ok(())
    }
}
