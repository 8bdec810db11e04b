//! Functions of one number: calibrators, inverse links and activations. NaN stays NaN.

use std::f64::consts::SQRT_2;

use tenfold_base::Result;

use crate::steps::json::{Record, invalid, require};

pub(super) enum Curve {
    Named(fn(f64) -> f64),
    Rescale {
        factor: f64,
        shift: f64,
    },
    Raise {
        exponent: f64,
    },
    /// The logarithm of `offset` plus the number, which counts as zero if noise made it negative.
    Log {
        offset: f64,
    },
    /// Straight between the points, and level beyond them. `x` rises strictly.
    Isotonic {
        x: Vec<f64>,
        y: Vec<f64>,
    },
}

fn named(name: &str) -> Result<fn(f64) -> f64> {
    Ok(match name {
        "arctan" => libm::atan,
        "gumbel_cdf" => |x| (-(-x).exp()).exp(),
        "is_positive" => |x| (x > 0.0).into(),
        "normal_cdf" => |x| libm::erfc(-x / SQRT_2) / 2.0,
        "round" => f64::round,
        "softsign" => |x| x / (1.0 + x.abs()),
        "tanh" => libm::tanh,
        _ => return Err(invalid("a function is unknown")),
    })
}

impl Curve {
    /// `None` if no curve is of this kind.
    pub(super) fn read(kind: &str, record: &mut Record) -> Result<Option<Self>> {
        Ok(Some(match kind {
            "Apply" => Self::Named(named(&record.get::<String>("name")?)?),
            "Rescale" => {
                Self::Rescale { factor: record.get("factor")?, shift: record.get("shift")? }
            }
            "Raise" => Self::Raise { exponent: record.get("exponent")? },
            "Log" => Self::Log { offset: record.get("offset")? },
            "Isotonic" => {
                let (x, y): (Vec<f64>, Vec<f64>) = (record.get("x")?, record.get("y")?);
                let fits = !x.is_empty() && x.len() == y.len() && x.is_sorted_by(|a, b| a < b);
                require(fits, "a curve's points are not in order")?;
                Self::Isotonic { x, y }
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn at(&self, value: f64) -> f64 {
        match self {
            _ if value.is_nan() => value,
            Self::Named(function) => function(value),
            Self::Rescale { factor, shift } => value * factor + shift,
            Self::Raise { exponent } => value.powf(*exponent),
            Self::Log { offset } => (value.max(0.0) + offset).ln(),
            Self::Isotonic { x, y } => match x.partition_point(|&knot| knot <= value) {
                0 => y[0],
                end if end == x.len() => y[end - 1],
                end => {
                    let share = (value - x[end - 1]) / (x[end] - x[end - 1]);
                    y[end - 1] + share * (y[end] - y[end - 1])
                }
            },
        }
    }
}
