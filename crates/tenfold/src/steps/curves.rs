//! Steps that map each column by a rising function of its own.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use tenfold_base::{CellFault, Result};

use super::filled;
use super::json::{Record, require};
use super::math::{Function, Math, rounded};
use super::sheet::Sheet;

/// Before the normal quantile, a rank is kept this far from 0 and 1, as scikit-learn keeps it.
const TAIL: f64 = 1e-7;

/// Each has parameters for every column that it reads. NaN passes through.
pub enum Curves {
    /// How many of the edges are at most the number. In float32, `single_edges` stand in for them.
    Bins { edges: Vec<Vec<f64>>, single_edges: Vec<Vec<f64>> },
    /// The rank among evenly spaced quantiles, from 0 to 1, or the normal quantile of that rank.
    Quantiles { quantiles: Vec<Vec<f64>>, normal: bool },
    /// The transform of Yeo and Johnson (2000), or that of Box and Cox (1964).
    Power { exponents: Vec<f64>, box_cox: bool },
}

impl Curves {
    pub fn read(kind: &str, record: &mut Record) -> Result<Self> {
        Ok(match kind {
            "Bins" => Self::Bins {
                edges: record.get("edges")?,
                single_edges: record.get("single_edges")?,
            },
            "Quantiles" => Self::Quantiles {
                quantiles: record.get("quantiles")?,
                normal: record.get("normal")?,
            },
            _ => {
                Self::Power { exponents: record.get("exponents")?, box_cox: record.get("box_cox")? }
            }
        })
    }

    pub fn check(&self, width: usize) -> Result<()> {
        let rising =
            |lists: &[Vec<f64>]| lists.len() == width && lists.iter().all(|x| x.is_sorted());
        let fits = match self {
            Self::Bins { edges, single_edges } => rising(edges) && rising(single_edges),
            Self::Quantiles { quantiles, .. } => {
                rising(quantiles) && quantiles.iter().all(|own| !own.is_empty())
            }
            Self::Power { exponents, .. } => exponents.len() == width,
        };
        require(fits, "a column has no rising curve")
    }

    pub fn run(
        &self,
        sheet: &mut Sheet,
        columns: &[usize],
        single: bool,
        math: &dyn Math,
    ) -> Result<()> {
        for (place, &source) in columns.iter().enumerate() {
            let x = sheet.numbers(&[source], true)?;
            let each = |curve: &dyn Fn(f64) -> f64| {
                filled(x.len(), |row| if x[row].is_nan() { x[row] } else { curve(x[row]) })
            };
            let mut y = match self {
                Self::Bins { edges, single_edges } => {
                    let own = if single { &single_edges[place] } else { &edges[place] };
                    each(&|x| own.partition_point(|&edge| edge <= x) as f64)?
                }
                Self::Quantiles { quantiles, normal } => {
                    each(&|x| quantile(&quantiles[place], *normal, x, single))?
                }
                &Self::Power { ref exponents, box_cox } => {
                    let fault = CellFault::OutsideDomain("the Box-Cox transform");
                    sheet.refuse(&[source], fault, |_, row| box_cox && x[row] <= 0.0)?;
                    power(&x, exponents[place], box_cox, math)?
                }
            };
            y.iter_mut().for_each(|value| *value = rounded(*value, single));
            sheet.add(y.into(), source);
        }
        Ok(())
    }
}

/// Interpolating from below and from above gives a repeated quantile the middle of its ranks.
fn quantile(quantiles: &[f64], normal: bool, x: f64, single: bool) -> f64 {
    let last = quantiles.len() - 1;
    let rank = |at: usize| match at {
        0 => 0.0,
        _ if at == last => 1.0,
        _ => at as f64 * (1.0 / last as f64),
    };
    let along = |from: usize, to: usize| match quantiles[from] == x || from == to {
        true => rank(from),
        false => {
            let slope = (rank(to) - rank(from)) / (quantiles[to] - quantiles[from]);
            slope * (x - quantiles[from]) + rank(from)
        }
    };
    let (at_most, below) =
        (quantiles.partition_point(|&q| q <= x), quantiles.partition_point(|&q| q < x));
    let upward = along(at_most.saturating_sub(1), at_most.min(last));
    let downward = along(below.min(last), below.saturating_sub(1));
    let tail = rounded(TAIL, single);
    let (is_least, is_greatest) = match normal {
        true => {
            (rounded(x - tail, single) < quantiles[0], rounded(x + tail, single) > quantiles[last])
        }
        false => (x == quantiles[0], x == quantiles[last]),
    };
    let rank = match (is_least, is_greatest) {
        (true, _) => 0.0,
        (_, true) => 1.0,
        _ => rounded(0.5 * (upward + downward), single),
    };
    let least = TAIL - f64::EPSILON;
    if normal { normal_quantile(rank.clamp(least, 1.0 - least)) } else { rank }
}

/// Newton's method on the logarithm of the lower tail. That is concave and the start lies below the
/// root, so the steps rise to it, and eight reach the last bits for any tail above 10⁻⁸.
fn normal_quantile(probability: f64) -> f64 {
    if probability >= 0.5 {
        return if probability == 0.5 { 0.0 } else { -normal_quantile(1.0 - probability) };
    }
    (0..8).fold(-(-2.0 * libm::log(probability)).sqrt(), |x, _| {
        let tail = 0.5 * libm::erfc(-x * FRAC_1_SQRT_2);
        let density = libm::exp(-0.5 * x * x) / (2.0 * PI).sqrt();
        x - libm::log(tail / probability) * tail / density
    })
}

/// Both are `expm1(p * l) / p` for a logarithm `l`, which tends to `l` as the exponent `p` vanishes.
fn power(x: &[f64], exponent: f64, box_cox: bool, math: &dyn Math) -> Result<Vec<f64>> {
    let sizes = filled(x.len(), |row| x[row].abs())?;
    let logs = math.apply(if box_cox { Function::LOG } else { Function::LOG1P }, &sizes, false)?;
    let own = |row: usize| if x[row] < 0.0 { 2.0 - exponent } else { exponent };
    let scaled = filled(x.len(), |row| own(row) * logs[row])?;
    let grown = math.apply(Function::EXPM1, &scaled, false)?;
    filled(x.len(), |row| {
        let y = if own(row).abs() < f64::EPSILON { logs[row] } else { grown[row] / own(row) };
        if x[row] < 0.0 { -y } else { y }
    })
}
