//! Steps that make one vector of another, by which a client combines an estimator's scores.

use tenfold_base::Result;

use super::first_largest;
use super::forest::Forest;
use crate::steps::filled;
use crate::steps::json::{Record, require};

/// So that coupling, which may take `classes³` operations, ends soon.
const MAX_COUPLED: usize = 256;

pub(super) enum VectorStep {
    /// A result for each row of `weights`.
    Affine {
        weights: Vec<Vec<f64>>,
        bias: Vec<f64>,
    },
    /// 1 for the first value within `tie` of the largest, and 0 for the others.
    Vote {
        tie: f64,
    },
    /// Each class's probability, from that of `i` against `j` for every `i < j`.
    Couple {
        classes: usize,
    },
    Neighbours(Neighbours),
    Forest(Forest),
}

/// Reads the squared distances to `rows` training rows, and then each row's targets.
pub(super) struct Neighbours {
    rows: usize,
    count: usize,
    /// With none, the targets are averaged. Otherwise each is a class, whose share is the result.
    classes: Option<usize>,
    /// Whether a neighbour counts by the inverse of its distance.
    weighted: bool,
    /// Squared distances this close are equal, and the earlier row is then the nearer.
    tie: f64,
}

impl VectorStep {
    /// `None` if no such step is of this kind.
    pub(super) fn read(kind: &str, record: &mut Record) -> Result<Option<Self>> {
        Ok(Some(match kind {
            "Affine" => Self::Affine { weights: record.get("weights")?, bias: record.get("bias")? },
            "Vote" => Self::Vote { tie: record.get("tie")? },
            "Couple" => Self::Couple { classes: record.get("classes")? },
            "Neighbours" => Self::Neighbours(Neighbours {
                rows: record.get("rows")?,
                count: record.get("count")?,
                classes: record.get("classes")?,
                weighted: record.get("weighted")?,
                tie: record.get("tie")?,
            }),
            "Forest" => Self::Forest(Forest::read(record)?),
            _ => return Ok(None),
        }))
    }

    /// The length of the result, if the step takes a vector of `width`, and the most operations
    /// that it does beyond reading its own weights.
    pub(super) fn check(&self, width: usize) -> Result<(usize, usize)> {
        let (fits, length, work) = match self {
            Self::Affine { weights, bias } => {
                let fits = weights.iter().all(|row| row.len() == width);
                (fits && weights.len() == bias.len(), bias.len(), 0)
            }
            Self::Vote { .. } => (true, width, 0),
            &Self::Couple { classes } => {
                require((2..=MAX_COUPLED).contains(&classes), "over 256 classes are coupled")?;
                (classes * (classes - 1) / 2 == width, classes, rounds(classes) * classes.pow(2))
            }
            &Self::Neighbours(Neighbours { rows, count, classes, tie, .. }) => {
                require((1..=rows).contains(&count) && tie >= 0.0, "the neighbours do not exist")?;
                let targets = (width / rows).saturating_sub(1);
                let fits = width.is_multiple_of(rows) && (classes.is_none() || targets == 1);
                (fits, classes.unwrap_or(targets), 0)
            }
            Self::Forest(forest) => (forest.reads_within(width), forest.outputs(), 0),
        };
        require(fits, "a step does not fit its scores").map(|()| (length, work))
    }

    /// `width` has passed [`Self::check`]. A sample with a NaN, as a refused one has, gets NaN.
    pub(super) fn run(&self, values: &[f64], width: usize) -> Result<Vec<f64>> {
        let length = self.check(width)?.0;
        let mut results = filled((values.len() / width).saturating_mul(length), |_| 0.0)?;
        for (line, result) in values.chunks_exact(width).zip(results.chunks_exact_mut(length)) {
            match self {
                _ if line.iter().any(|x| x.is_nan()) => result.fill(f64::NAN),
                Self::Affine { weights, bias } => {
                    for ((result, row), bias) in result.iter_mut().zip(weights).zip(bias) {
                        *result = dot(row, line) + bias;
                    }
                }
                Self::Vote { tie } => result[first_largest(line, *tie)] = 1.0,
                Self::Couple { .. } => couple(line, result),
                Self::Neighbours(neighbours) => neighbours.run(line, result)?,
                Self::Forest(forest) => forest.run(line, result),
            }
        }
        Ok(results)
    }
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(a, b)| a * b).sum()
}

fn rounds(classes: usize) -> usize {
    classes.max(100)
}

/// The second method of Wu, Lin and Weng (JMLR 2004): the least `pᵀQp` whose `p` sums to 1, one
/// coordinate at a time. It stops where LIBSVM does, since that shows in the third decimal.
fn couple(pairs: &[f64], p: &mut [f64]) {
    let classes = p.len();
    let mut q = vec![vec![0.0; classes]; classes];
    let places = (0..classes).flat_map(|i| (i + 1..classes).map(move |j| (i, j)));
    for ((i, j), &wins) in places.zip(pairs) {
        let loses = 1.0 - wins;
        q[i][i] += loses * loses;
        q[j][j] += wins * wins;
        (q[i][j], q[j][i]) = (-wins * loses, -wins * loses);
    }
    p.fill(1.0 / classes as f64);
    for _ in 0..rounds(classes) {
        let mut slopes = Vec::from_iter(q.iter().map(|row| dot(row, p)));
        let mut loss = dot(p, &slopes);
        if slopes.iter().all(|slope| (slope - loss).abs() < 0.005 / classes as f64) {
            break;
        }
        for (class, row) in q.iter().enumerate() {
            let step = (loss - slopes[class]) / row[class];
            p[class] += step;
            loss = (loss + step * (step * row[class] + 2.0 * slopes[class])) / (1.0 + step).powi(2);
            for ((slope, share), weight) in slopes.iter_mut().zip(&mut *p).zip(row) {
                *slope = (*slope + step * weight) / (1.0 + step);
                *share /= 1.0 + step;
            }
        }
    }
}

impl Neighbours {
    fn run(&self, line: &[f64], result: &mut [f64]) -> Result<()> {
        let (squares, targets) = line.split_at(self.rows);
        let mut sorted = filled(self.rows, |row| squares[row])?;
        let last = *sorted.select_nth_unstable_by(self.count - 1, f64::total_cmp).1;
        let (low, high) = (last - self.tie, last + self.tie);
        let nearer = (0..self.rows).filter(|&row| squares[row] < low);
        let level = (0..self.rows).filter(|&row| (low..=high).contains(&squares[row]));
        let nearest = nearer.chain(level).take(self.count);
        // Rows that are the sample itself have infinite weight, and so they alone count.
        let is_met = nearest.clone().any(|row| squares[row] <= self.tie);
        let (each, mut total) = (targets.len() / self.rows, 0.0);
        for row in nearest {
            let weight = match (self.weighted, is_met) {
                (false, _) => 1.0,
                (true, true) => (squares[row] <= self.tie).into(),
                (true, false) => squares[row].sqrt().recip(),
            };
            total += weight;
            let own = &targets[row * each..][..each];
            match self.classes {
                Some(classes) => result[(own[0].round() as usize).min(classes - 1)] += weight,
                None => result.iter_mut().zip(own).for_each(|(sum, x)| *sum += weight * x),
            }
        }
        result.iter_mut().for_each(|sum| *sum /= total);
        Ok(())
    }
}
