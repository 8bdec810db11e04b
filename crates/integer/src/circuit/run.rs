//! Running a circuit: every lookup in the earliest round that it can, and none that no output needs.

use std::sync::Arc;

use tenfold_base::{Error, ErrorKind, Result, ensure};
use tenfold_tfhe::{Lookup, Table};

use super::{Atom, Circuit, Wire};
use crate::integer::{Digit, Sample};
use crate::{Integer, Value};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// How many bootstraps ran side by side in each round.
    pub rounds: Vec<usize>,
}

impl Cost {
    pub fn bootstraps(&self) -> usize {
        self.rounds.iter().sum()
    }

    pub fn depth(&self) -> usize {
        self.rounds.len()
    }

    /// Adds the cost of work that runs side by side with this.
    pub(crate) fn add_beside(&mut self, other: &Self) {
        self.rounds.resize(self.depth().max(other.depth()), 0);
        self.rounds.iter_mut().zip(&other.rounds).for_each(|(count, more)| *count += more);
    }
}

fn broken(what: &str) -> Error {
    ErrorKind::Unsupported
        .error(format!("Tenfold's circuit is wrong: {what}. Please report it as a bug."))
}

impl Circuit<'_> {
    /// Inside [`tenfold_base::threads::run`], each round spreads over the threads.
    pub fn run(mut self, outputs: &[Value]) -> Result<(Vec<Integer>, Cost)> {
        self.check_own(outputs)?;
        // What leaves a circuit has one unit of noise, so noise cannot build up from call to call.
        let mut quiet =
            |wire: &Wire| if wire.noise() > 1 { self.refresh(wire) } else { wire.clone() };
        let digits: Vec<Vec<_>> =
            outputs.iter().map(|value| value.digits.iter().map(&mut quiet).collect()).collect();
        self.failure.take().map_or(Ok(()), Err)?;

        let (rounds, last_use) = self.schedule(digits.iter().flatten());
        let input = |atom: &Atom| match atom {
            Atom::Input(sample) => Some(sample.clone()),
            Atom::Lookup { .. } => None,
        };
        let mut samples: Vec<_> = self.atoms.iter().map(input).collect();
        for (round, jobs) in (1..).zip(&rounds) {
            for (job, result) in jobs.iter().zip(self.evaluate(jobs, &samples)?) {
                samples[job.0] = Some(result);
            }
            let read = jobs.iter().flat_map(|job| &job.1.terms);
            read.filter(|term| last_use[term.0] == round).for_each(|term| samples[term.0] = None);
        }

        let digit = |wire: &Wire| Digit {
            sample: wire
                .terms
                .first()
                .and_then(|&(atom, sign)| Some((sign, samples[atom].clone()?))),
            offset: wire.constant,
            low: wire.low,
            high: wire.high,
        };
        let integers = outputs.iter().zip(&digits).map(|(value, digits)| {
            Integer::new(self.key.id(), value.form.clone(), digits.iter().map(digit).collect())
        });
        Ok((integers.collect(), Cost { rounds: rounds.iter().map(Vec::len).collect() }))
    }

    /// The lookups of each round, and the last round that reads each atom.
    fn schedule<'w>(
        &self,
        outputs: impl Iterator<Item = &'w Wire>,
    ) -> (Vec<Vec<Job<'_>>>, Vec<usize>) {
        let (mut rounds, mut last_use) = (Vec::new(), vec![0; self.atoms.len()]);
        outputs.flat_map(|wire| &wire.terms).for_each(|term| last_use[term.0] = usize::MAX);
        for (index, atom) in self.atoms.iter().enumerate().rev() {
            if let (Atom::Lookup { input, table, round }, 1..) = (atom, last_use[index]) {
                rounds.resize(rounds.len().max(*round), Vec::new());
                rounds[round - 1].push((index, input, table));
                input.terms.iter().for_each(|term| last_use[term.0] = last_use[term.0].max(*round));
            }
        }
        (rounds, last_use)
    }

    fn evaluate(&self, jobs: &[Job], samples: &[Option<Sample>]) -> Result<Vec<Sample>> {
        let Some(key) = self.key.tfhe() else {
            return jobs.iter().map(|job| self.simulate(job, samples)).collect();
        };
        let term = |&(atom, weight): &(usize, i64)| match &samples[atom] {
            Some(Sample::Encrypted(ciphertext)) => Ok((weight, &**ciphertext)),
            _ => Err(broken("a ciphertext is missing")),
        };
        let lookups = jobs.iter().map(|&(_, input, table)| {
            let terms = input.terms.iter().map(term).collect::<Result<_>>()?;
            Ok(Lookup { terms, constant: input.constant, table })
        });
        let outputs = key.bootstrap(&lookups.collect::<Result<Vec<_>>>()?)?;
        Ok(outputs.into_iter().map(|output| Sample::Encrypted(Arc::new(output))).collect())
    }

    /// The same table on a cleartext, with the checks that encryption makes impossible.
    fn simulate(&self, &(_, input, table): &Job, samples: &[Option<Sample>]) -> Result<Sample> {
        let mut sum = input.constant;
        for &(atom, weight) in &input.terms {
            let Some(Sample::Clear { message, .. }) = samples[atom] else {
                return Err(broken("a cleartext is missing"));
            };
            sum += weight * i64::from(message);
        }
        ensure!(input.noise() <= self.additions(), Depth, "{}", broken("a sum is too noisy"));
        let inside = (sum - input.low).rem_euclid(2 * self.space()) < input.width();
        ensure!(inside, Range, "{}", broken("a sum left its bounds"));
        Ok(Sample::clear(table.apply(sum)))
    }
}

/// An atom, and the lookup that makes it.
type Job<'a> = (usize, &'a Wire, &'a Table);
