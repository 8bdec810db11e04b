//! The elementwise functions and the reductions that a step may name.

use serde_json::Value;
use tenfold_base::Result;

use crate::steps::json::{FromJson, unknown};

#[derive(Clone, Copy)]
pub struct Function {
    pub operands: usize,
    /// It ignores the places beyond its operands.
    pub apply: fn([f64; 3]) -> f64,
}

impl FromJson for Function {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        let (operands, apply): (usize, fn([f64; 3]) -> f64) =
            match String::from_json(value, field)?.as_str() {
                "single" => (1, |[x, ..]| (x as f32).into()),
                "trunc" => (1, |[x, ..]| x.trunc()),
                "floor" => (1, |[x, ..]| x.floor()),
                "round" => (1, |[x, ..]| x.round_ties_even()),
                "sqrt" => (1, |[x, ..]| x.sqrt()),
                "add" => (2, |[x, y, _]| x + y),
                "subtract" => (2, |[x, y, _]| x - y),
                "multiply" => (2, |[x, y, _]| x * y),
                "divide" => (2, |[x, y, _]| x / y),
                "fmod" => (2, |[x, y, _]| x % y),
                "minimum" => (2, |[x, y, _]| if x < y || x.is_nan() { x } else { y }),
                "maximum" => (2, |[x, y, _]| if x > y || x.is_nan() { x } else { y }),
                "equal" => (2, |[x, y, _]| (x == y).into()),
                "less" => (2, |[x, y, _]| (x < y).into()),
                "where" => (3, |[condition, x, y]| if condition != 0.0 { x } else { y }),
                _ => return Err(unknown(field)),
            };
        Ok(Self { operands, apply })
    }
}

/// It takes one or more values.
#[derive(Clone, Copy)]
pub struct Reduction(pub fn(&[f64]) -> f64);

fn first_largest(run: &[f64]) -> usize {
    (1..run.len()).fold(0, |best, at| if run[at] > run[best] { at } else { best })
}

impl FromJson for Reduction {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        Ok(Self(match String::from_json(value, field)?.as_str() {
            "sum" => |run| run.iter().sum(),
            "max" => |run| run[first_largest(run)],
            "argmax" => |run| first_largest(run) as f64,
            _ => return Err(unknown(field)),
        }))
    }
}
