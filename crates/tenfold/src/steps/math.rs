//! The operations whose last bit depends on the library that computes them.

use tenfold_base::Result;

use super::{Norm, filled};

/// An elementwise function that a spec may ask for.
#[derive(Clone, Copy)]
pub struct Function {
    name: &'static str,
    portable: fn(f64) -> f64,
}

const FUNCTIONS: [Function; 16] = [
    Function::LOG,
    Function::LOG1P,
    Function { name: "log2", portable: libm::log2 },
    Function { name: "log10", portable: libm::log10 },
    Function { name: "exp", portable: libm::exp },
    Function::EXPM1,
    Function { name: "sqrt", portable: f64::sqrt },
    Function { name: "cbrt", portable: libm::cbrt },
    Function { name: "square", portable: |x| x * x },
    Function { name: "absolute", portable: f64::abs },
    Function { name: "sin", portable: libm::sin },
    Function { name: "cos", portable: libm::cos },
    Function { name: "tanh", portable: libm::tanh },
    Function { name: "arcsinh", portable: libm::asinh },
    Function { name: "floor", portable: f64::floor },
    Function { name: "trunc", portable: f64::trunc },
];

impl Function {
    pub(super) const LOG: Self = Self { name: "log", portable: libm::log };
    pub(super) const LOG1P: Self = Self { name: "log1p", portable: libm::log1p };
    pub(super) const EXPM1: Self = Self { name: "expm1", portable: libm::expm1 };

    pub(super) fn named(name: &str) -> Option<Self> {
        FUNCTIONS.into_iter().find(|function| function.name == name)
    }

    /// Its name in a spec, which is NumPy's.
    pub fn name(self) -> &'static str {
        self.name
    }
}

/// Computes functions, matrix products and norms for the steps before encryption.
///
/// IEEE 754 fixes the result of every other step. These differ in the last bits between
/// libraries and CPUs, which decides the path of a training row that lies on a tree's threshold.
/// So the Python binding lends NumPy's, with which scikit-learn computes on that machine.
///
/// With `single`, operands are rounded to float32, and so are results.
pub trait Math {
    /// The function of each value.
    fn apply(&self, function: Function, values: &[f64], single: bool) -> Result<Vec<f64>>;

    /// For each row of `weights`, the weighted sum of the columns. Both `columns` and the result
    /// hold one column of `rows` values after another.
    fn project(
        &self,
        columns: &[f64],
        rows: usize,
        weights: &[Vec<f64>],
        single: bool,
    ) -> Result<Vec<f64>>;

    /// The norm of each row, for `columns` as in [`Self::project`].
    fn norms(&self, norm: Norm, columns: &[f64], rows: usize, single: bool) -> Result<Vec<f64>> {
        norm.of_rows(columns, rows, single)
    }
}

/// Gives the same bits on every machine.
pub struct Portable;

pub(super) fn rounded(value: f64, single: bool) -> f64 {
    if single { f64::from(value as f32) } else { value }
}

impl Math for Portable {
    fn apply(&self, function: Function, values: &[f64], single: bool) -> Result<Vec<f64>> {
        filled(values.len(), |at| rounded((function.portable)(rounded(values[at], single)), single))
    }

    fn project(
        &self,
        columns: &[f64],
        rows: usize,
        weights: &[Vec<f64>],
        single: bool,
    ) -> Result<Vec<f64>> {
        filled(weights.len() * rows, |at| {
            let terms = columns[at % rows..].iter().step_by(rows).zip(&weights[at / rows]);
            terms.fold(0.0, |sum, (&x, &weight)| match single {
                true => (x as f32).mul_add(weight as f32, sum as f32).into(),
                false => x.mul_add(weight, sum),
            })
        })
    }
}
