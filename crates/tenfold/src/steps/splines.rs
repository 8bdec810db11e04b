//! The step that expands a number in a basis of B-splines.

use tenfold_base::{CellFault, Result};

use super::filled;
use super::json::{Record, invalid, require};
use super::math::rounded;
use super::sheet::Sheet;

const MAX_DEGREE: usize = 15;

/// What a number beyond the basis's interval gets.
#[derive(PartialEq)]
enum Outside {
    Error,
    /// The tangents at the nearer end, whose slopes may be zero.
    Tangent,
    /// The polynomials of the nearest span.
    Continue,
    Periodic,
}

pub struct Splines {
    /// With `degree` more at each end than bound the interval.
    knots: Vec<f64>,
    degree: usize,
    outside: Outside,
    /// For tangents: each spline's slope at the lower end, and at the upper.
    slopes: Vec<Vec<f64>>,
    /// Whether NaN is taken. Every spline is then zero.
    gaps: bool,
}

impl Splines {
    pub fn read(record: &mut Record) -> Result<Self> {
        let outside = match record.get::<String>("outside")?.as_str() {
            "error" => Outside::Error,
            "tangent" => Outside::Tangent,
            "continue" => Outside::Continue,
            "periodic" => Outside::Periodic,
            _ => return Err(invalid("an extrapolation is unknown")),
        };
        let (knots, degree): (Vec<f64>, usize) = (record.get("knots")?, record.get("degree")?);
        let enough = degree <= MAX_DEGREE && knots.len() >= 2 * degree + 2;
        require(enough && knots.is_sorted(), "splines have too few knots, or they do not rise")?;
        let step = Self {
            knots,
            degree,
            outside,
            slopes: record.get("slopes")?,
            gaps: record.get("gaps")?,
        };
        let fits = step.slopes.len() == 2 && step.slopes.iter().all(|x| x.len() == step.count());
        require(fits || step.outside != Outside::Tangent, "a spline has no slope").map(|()| step)
    }

    /// In a periodic basis, the last `degree` splines are joined to the first.
    pub fn count(&self) -> usize {
        let all = self.knots.len() - self.degree - 1;
        if self.outside == Outside::Periodic { all - self.degree } else { all }
    }

    pub fn run(&self, sheet: &mut Sheet, index: usize, single: bool) -> Result<()> {
        let (x, count) = (sheet.numbers(&[index], self.gaps)?, self.count());
        let (low, high) = (self.knots[self.degree], self.knots[self.knots.len() - self.degree - 1]);
        let is_outside = |row: usize| x[row] < low || x[row] > high;
        sheet.refuse(&[index], CellFault::OutsideDomain("the splines"), |_, row| {
            self.outside == Outside::Error && is_outside(row)
        })?;
        let mut all = filled(count * x.len(), |_| 0.0)?;
        for (row, &number) in x.iter().enumerate().filter(|(_, number)| !number.is_nan()) {
            let at = match self.outside {
                Outside::Periodic if high > low => low + (number - low).rem_euclid(high - low),
                Outside::Tangent => number.clamp(low, high),
                _ => number,
            };
            let (first, values) = self.basis(at);
            for (spline, value) in (first..).zip(&values[..=self.degree]) {
                all[spline % count * x.len() + row] += value;
            }
            if self.outside == Outside::Tangent && is_outside(row) {
                for (spline, slope) in self.slopes[usize::from(number > high)].iter().enumerate() {
                    all[spline * x.len() + row] += (number - at) * slope;
                }
            }
        }
        for spline in 0..count {
            let column = filled(x.len(), |row| rounded(all[spline * x.len() + row], single))?;
            sheet.add(column.into(), index);
        }
        Ok(())
    }

    /// The first spline of the span nearest to `x`, and the values of the `degree + 1` from there,
    /// by the recurrence of Cox and de Boor (1972). A span without length adds nothing.
    fn basis(&self, x: f64) -> (usize, [f64; MAX_DEGREE + 1]) {
        let (knots, degree) = (&self.knots, self.degree);
        let first = knots[degree + 1..knots.len() - degree - 1].partition_point(|&knot| knot <= x);
        let mut values = [0.0; MAX_DEGREE + 1];
        values[0] = 1.0;
        for order in 1..=degree {
            let mut carried = 0.0;
            for (place, value) in values[..order].iter_mut().enumerate() {
                let end = first + degree + 1 + place;
                let (left, right) = (knots[end - order], knots[end]);
                let share = if right > left { *value / (right - left) } else { 0.0 };
                *value = carried + share * (right - x);
                carried = share * (x - left);
            }
            values[order] = carried;
        }
        (first, values)
    }
}
