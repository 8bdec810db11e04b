//! The steps that turn a number into flags, from which trees' tests follow exactly.

use std::collections::BTreeSet;

use tenfold_base::{CellFault, Result, ensure};

use super::json::{Record, require};
use super::math::rounded;
use super::{Sheet, filled};

/// How a column is read, which is the same for both steps.
///
/// With `precisions`, the model has thresholds for two types of data, and a step's flags come in
/// two parts. The second is set, and the first is not, if exactly `single` are float32.
pub struct Compared {
    bits: usize,
    missing: bool,
    pub precisions: Vec<usize>,
    single: Vec<usize>,
    /// For floats of these widths, a scaler rounds a sparse matrix otherwise than an array. They
    /// must then be `sparse` or not, as the samples were.
    form_matters: Vec<usize>,
    sparse: bool,
}

/// The number as an integer of the same order, in digits from the top. A digit has a flag for each
/// of its values: whether it is at least that. NaN, if `missing` allows it, sets no flag.
///
/// The part for float32 data has a digit that is 0 for NaN and else 1, then those of the number.
pub struct Digits {
    pub compared: Compared,
    digit_bits: usize,
}

/// Whether the cell is a number, then whether it is at least each of `cuts`.
///
/// The part for float32 data has a flag that is always set, then the same for `single_cuts`.
pub struct Cuts {
    pub compared: Compared,
    cuts: Vec<f64>,
    single_cuts: Vec<f64>,
}

/// An integer of `bits` bits, which orders as the floats of that width do.
fn order_key(value: f64, bits: usize) -> u64 {
    // Adding zero turns -0 into 0, which a test for equality needs.
    let raw =
        if bits == 32 { (value as f32 + 0.0).to_bits().into() } else { (value + 0.0).to_bits() };
    let sign = 1 << (bits - 1);
    if raw & sign == 0 { raw | sign } else { !raw & (sign - 1) }
}

impl Digits {
    pub fn read(record: &mut Record) -> Result<Self> {
        let (compared, digit_bits) = (Compared::read(record)?, record.get_or("digit_bits", 4)?);
        require([1, 2, 4].contains(&digit_bits), "digits have an unknown form")?;
        Ok(Self { compared, digit_bits })
    }

    fn single_places(&self) -> usize {
        if self.compared.precisions.is_empty() { 0 } else { 1 + 32 / self.digit_bits }
    }

    pub fn count(&self) -> usize {
        (self.compared.bits / self.digit_bits + self.single_places()) << self.digit_bits
    }

    pub fn run(&self, sheet: &mut Sheet, index: usize) -> Result<()> {
        let (x, single) = self.compared.numbers(sheet, index)?;
        let (bits, base) = (if single { 32 } else { self.compared.bits }, 1 << self.digit_bits);
        let keys = filled(x.len(), |row| (!x[row].is_nan()).then(|| order_key(x[row], bits)))?;
        let (all, places) = (self.count() / base, bits / self.digit_bits);
        let own = if single { all - places..all } else { 0..places };
        for place in 0..all {
            // How many of the digit's flags are set: one more than the digit, or none.
            let set = filled(keys.len(), |row| match keys[row] {
                Some(key) if own.contains(&place) => {
                    (key >> (self.digit_bits * (own.end - 1 - place))) as usize % base + 1
                }
                key if single && place == all - self.single_places() => {
                    usize::from(key.is_some()) + 1
                }
                _ => 0,
            })?;
            for flag in 0..base {
                sheet.add(filled(set.len(), |row| flag < set[row])?.into(), index);
            }
        }
        Ok(())
    }
}

impl Cuts {
    pub fn read(record: &mut Record) -> Result<Self> {
        let (compared, cuts) = (Compared::read(record)?, record.get_or("cuts", Vec::new())?);
        let single_cuts: Vec<f64> = record.get_or("single_cuts", Vec::new())?;
        let fits = single_cuts.is_empty() || !compared.precisions.is_empty();
        require(fits, "cuts for float32 data have no precision")?;
        Ok(Self { compared, cuts, single_cuts })
    }

    pub fn count(&self) -> usize {
        let two_parts = !self.compared.precisions.is_empty();
        1 + self.cuts.len() + 2 * usize::from(two_parts) + self.single_cuts.len()
    }

    pub fn run(&self, sheet: &mut Sheet, index: usize) -> Result<()> {
        let (x, single) = self.compared.numbers(sheet, index)?;
        let part = |sheet: &mut Sheet, cuts: &[f64], is_set: bool| -> Result<()> {
            for &cut in [f64::NEG_INFINITY].iter().chain(cuts) {
                sheet.add(filled(x.len(), |row| is_set && x[row] >= cut)?.into(), index);
            }
            Ok(())
        };
        part(sheet, &self.cuts, !single)?;
        if !self.compared.precisions.is_empty() {
            sheet.add(filled(x.len(), |_| single)?.into(), index);
            part(sheet, &self.single_cuts, single)?;
        }
        Ok(())
    }
}

impl Compared {
    fn read(record: &mut Record) -> Result<Self> {
        let compared = Self {
            bits: record.get("bits")?,
            missing: record.get("missing")?,
            precisions: record.get_or("precisions", Vec::new())?,
            single: record.get_or("single", Vec::new())?,
            form_matters: record.get_or("form_matters", Vec::new())?,
            sparse: record.get_or("sparse", false)?,
        };
        require([32, 64].contains(&compared.bits), "digits have an unknown form").map(|()| compared)
    }

    /// The column as it is compared, and whether that is in the part for float32 data.
    fn numbers(&self, sheet: &mut Sheet, index: usize) -> Result<(Vec<f64>, bool)> {
        let mut x = sheet.numbers(&[index], self.missing)?;
        let single = self.is_single(sheet, index)?;
        x.iter_mut().for_each(|value| *value = rounded(*value, single || self.bits == 32));
        sheet.refuse(&[index], CellFault::TooLargeForFloat32, |_, row| x[row].is_infinite())?;
        Ok((x, single))
    }

    /// Refuses the types and forms of data for whose rounding the model has no thresholds.
    fn is_single(&self, sheet: &Sheet, index: usize) -> Result<bool> {
        let half = self.precisions.iter().any(|&precision| sheet.types(precision).half);
        ensure!(!half, ScaledInOtherTypes { column: sheet.id(index), types: "float16" });
        let single =
            BTreeSet::from_iter(self.precisions.iter().filter(|&&x| sheet.types(x).single));
        let types = "a mix of types unlike the samples'";
        ensure!(
            single.is_empty() || single == BTreeSet::from_iter(&self.single),
            ScaledInOtherTypes { column: sheet.id(index), types }
        );
        let form = |sparse| if sparse { "a sparse matrix" } else { "an array" };
        let (given, wanted) = (form(sheet.sparse), form(self.sparse));
        ensure!(
            given == wanted
                || !self.form_matters.contains(if single.is_empty() { &64 } else { &32 }),
            ScaledInOtherForm { column: sheet.id(index), given, wanted }
        );
        Ok(!single.is_empty())
    }
}
