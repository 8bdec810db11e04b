//! The fastest parameters that meet the requirements, by exhaustive search. The problem is posed as
//! in Bergerat et al. (ePrint 2022/704): least cost, within a bound on the noise.

use tenfold_base::{Error, ErrorKind, Result, threads};

use crate::noise::{bootstrap, budget, key_switch, modulus_switch, rotation_step};
use crate::params::{
    DEGREE_BITS, MAX_BASE_BITS, MAX_BOOTSTRAP_BITS, MAX_DIMENSION, MAX_GLWE_DIMENSION,
    MAX_KEY_MEMORY, MAX_LWE_DIMENSION, MAX_SWITCH_BITS,
};
use crate::security::Curve;
use crate::{CostModel, Decomposition, Parameters, Requirements, Shape};

/// For each number of levels, the base with the least variance. The base costs no time, so no
/// other can be part of the best answer, nor can more levels that do no better.
fn frontier(bits: u32, variance: impl Fn(Decomposition) -> f64) -> Vec<(Decomposition, f64)> {
    let mut found: Vec<(Decomposition, f64)> = Vec::new();
    for levels in 1..=bits as usize {
        let best = (1..=MAX_BASE_BITS.min(bits / levels as u32))
            .map(|base_bits| Decomposition { base_bits, levels })
            .map(|digits| (digits, variance(digits)))
            .min_by(|a, b| a.1.total_cmp(&b.1));
        found.extend(best.filter(|best| found.last().is_none_or(|last| best.1 < last.1)));
    }
    found
}

/// Every `(k, N)`, and its decompositions with the variance of one step of blind rotation.
type Rings = Vec<(usize, usize, Vec<(Decomposition, f64)>)>;

fn rings(curve: Curve) -> Rings {
    let pairs = DEGREE_BITS.flat_map(|bits| (1..=MAX_GLWE_DIMENSION).map(move |k| (k, 1 << bits)));
    let with_digits = |(k, degree)| {
        let deviation = curve.deviation(k * degree, 64);
        let variance = |digits| rotation_step(k, degree, digits, deviation);
        (k, degree, frontier(MAX_BOOTSTRAP_BITS, variance))
    };
    let allowed = curve.least_dimension..=MAX_DIMENSION;
    pairs.filter(|(k, degree)| allowed.contains(&(k * degree))).map(with_digits).collect()
}

/// Calls `visit` with every candidate whose switches leave room in `budget`, and with the number
/// of additions that fill that room.
fn candidates(curve: Curve, budget: f64, mut visit: impl FnMut(Shape, f64)) -> Result<()> {
    let rings = rings(curve);
    for lwe_dimension in curve.least_dimension..=MAX_LWE_DIMENSION {
        threads::checkpoint()?;
        let deviation = curve.deviation(lwe_dimension, 32);
        let switches = frontier(MAX_SWITCH_BITS, |digits| key_switch(1, digits, deviation));
        for &(glwe_dimension, degree, ref steps) in &rings {
            let dimension = glwe_dimension * degree;
            let room = budget - modulus_switch(lwe_dimension, degree);
            for &(switch, variance) in &switches {
                let room = room - dimension as f64 * variance;
                for &(digits, step) in steps.iter().take_while(|_| room > 0.0) {
                    let shape =
                        Shape { lwe_dimension, glwe_dimension, degree, bootstrap: digits, switch };
                    visit(shape, room / bootstrap(lwe_dimension, dimension, step));
                }
            }
        }
        // From here on the noise is at its floor, and a longer key only costs more.
        if deviation == curve.deviation(lwe_dimension + 1, 32) {
            break;
        }
    }
    Ok(())
}

pub fn find_parameters(wanted: Requirements, model: &CostModel) -> Result<Parameters> {
    let curve = wanted.check()?;
    let (mut best, mut least_time, mut most_additions) = (None, f64::INFINITY, 0f64);
    // The margin covers the different order in which `Parameters` sums the same variances.
    let allowed = budget(wanted.failure, wanted.message_bits) * (1.0 - 1e-9);
    candidates(curve, allowed, |shape, additions| {
        let enough = additions >= wanted.additions as f64;
        if enough && model.seconds(&shape) < least_time && shape.key_memory() <= MAX_KEY_MEMORY {
            (best, least_time) = (Some(shape), model.seconds(&shape));
        } else if additions > most_additions && shape.key_memory() <= MAX_KEY_MEMORY {
            most_additions = additions;
        }
    })?;
    match best {
        Some(shape) => Parameters::new(wanted, shape),
        None => Err(explain(wanted, most_additions as u64)),
    }
}

fn explain(wanted: Requirements, most_additions: u64) -> Error {
    let Requirements { security, message_bits, additions, failure } = wanted;
    let (cause, fix) = match most_additions {
        0 => (
            "switching keys and modulus alone makes too much noise".into(),
            "Use fewer message bits or allow a larger failure probability",
        ),
        most => (
            format!("even the least noisy bootstrap leaves room for only additions={most}"),
            "Use fewer additions between bootstraps, or fewer message bits",
        ),
    };
    ErrorKind::Unsupported.error(format!(
        "no parameters give {message_bits}-bit messages with additions={additions}, a failure \
         probability of 2**{:.0} and {security}-bit security: within a degree of 65536 and 16 GiB \
         of keys, {cause}. {fix}.",
        failure.log2()
    ))
}
