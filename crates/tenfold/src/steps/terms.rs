//! The step that counts the words or the runs of characters in a text.

use std::collections::{HashMap, HashSet};

use tenfold_base::{CellFault, Result};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::canonical_combining_class;

use super::json::{Record, invalid, require};
use super::sheet::Sheet;
use super::tokens::Tokens;
use super::{MAX_VALUES, filled};
use crate::Cell;

/// The tokens or characters in one term.
const MAX_LENGTH: usize = 64;

enum Accents {
    Keep,
    /// Decomposes the text, and drops the combining marks.
    Strip,
    /// Decomposes it, and drops all but ASCII.
    Ascii,
}

/// What a term is a run of.
enum Units {
    Words {
        tokens: Tokens,
        stop_words: HashSet<String>,
    },
    Characters,
    /// Of one word, with a space at each end.
    WordCharacters,
}

/// Where a term is counted.
enum Places {
    Vocabulary(HashMap<String, usize>),
    /// By MurmurHash3. If `signed`, a term whose hash is negative counts down.
    Hashed {
        buckets: usize,
        signed: bool,
    },
}

/// A column for each term: how often it occurs, or if `binary` whether it does.
pub struct Terms {
    lowercase: bool,
    accents: Accents,
    units: Units,
    shortest: usize,
    longest: usize,
    places: Places,
    binary: bool,
}

/// Python also takes the four separators of files, groups, records and units for spaces.
fn is_space(x: char) -> bool {
    x.is_whitespace() || ('\x1c'..='\x1f').contains(&x)
}

impl Terms {
    pub fn read(record: &mut Record) -> Result<Self> {
        let accents = match record.get::<Option<String>>("accents")?.as_deref() {
            None => Accents::Keep,
            Some("unicode") => Accents::Strip,
            Some("ascii") => Accents::Ascii,
            _ => return Err(invalid("a way to strip accents is unknown")),
        };
        let stop_words = HashSet::from_iter(record.get::<Vec<String>>("stop_words")?);
        let units = match (record.get::<String>("units")?.as_str(), record.get("tokens")?) {
            ("word", Some(tokens)) => Units::Words { tokens, stop_words },
            ("char", None) => Units::Characters,
            ("char_wb", None) => Units::WordCharacters,
            _ => return Err(invalid("a kind of term is unknown")),
        };
        let (vocabulary, buckets): (Vec<String>, usize) =
            (record.get("vocabulary")?, record.get("buckets")?);
        let (listed, signed) = (vocabulary.len(), record.get("signed")?);
        let places = match buckets {
            0 => Places::Vocabulary(vocabulary.into_iter().zip(0..).collect()),
            _ => Places::Hashed { buckets, signed },
        };
        let step = Self {
            lowercase: record.get("lowercase")?,
            accents,
            units,
            shortest: record.get("shortest")?,
            longest: record.get("longest")?,
            places,
            binary: record.get("binary")?,
        };
        let distinct = buckets <= MAX_VALUES && step.count() == listed + buckets;
        require(distinct, "terms are repeated, or too many")?;
        let fits =
            1 <= step.shortest && step.shortest <= step.longest && step.longest <= MAX_LENGTH;
        require(fits, "terms are empty, or over 64 long").map(|()| step)
    }

    pub fn count(&self) -> usize {
        match &self.places {
            Places::Vocabulary(places) => places.len(),
            Places::Hashed { buckets, .. } => *buckets,
        }
    }

    pub fn run(&self, sheet: &mut Sheet, index: usize) -> Result<()> {
        let mut counts = Vec::with_capacity(self.count());
        for _ in 0..self.count() {
            counts.push(filled(sheet.rows, |_| 0.0_f64)?);
        }
        let cells = sheet.column(index);
        let is_text = filled(sheet.rows, |row| {
            let Cell::Text(text) = &*cells.cell(row) else { return false };
            self.each_term(&self.prepared(text), &mut |term| {
                if let Some((place, sign)) = self.place(term) {
                    let count = &mut counts[place][row];
                    *count = if self.binary { 1.0 } else { *count + sign };
                }
            });
            true
        })?;
        sheet.refuse(&[index], CellFault::NotText, |_, row| !is_text[row])?;
        counts.into_iter().for_each(|column| sheet.add(column.into(), index));
        Ok(())
    }

    fn prepared(&self, text: &str) -> String {
        let text = if self.lowercase { text.to_lowercase() } else { text.to_owned() };
        match self.accents {
            Accents::Keep => text,
            Accents::Strip => text.nfkd().filter(|&x| canonical_combining_class(x) == 0).collect(),
            Accents::Ascii => text.nfkd().filter(char::is_ascii).collect(),
        }
    }

    fn each_term(&self, text: &str, found: &mut dyn FnMut(&str)) {
        let lengths = || self.shortest..=self.longest;
        match &self.units {
            Units::Words { tokens, stop_words } => {
                let mut words = tokens.find(text);
                words.retain(|word| !stop_words.contains(*word));
                lengths().flat_map(|n| words.windows(n)).for_each(|run| found(&run.join(" ")));
            }
            Units::Characters => {
                // Two or more spaces of any kind become one plain space. A single one stays.
                let all = Vec::from_iter(text.chars());
                let groups = all.chunk_by(|&a, &b| is_space(a) && is_space(b));
                let kept = Vec::from_iter(groups.map(|x| if x.len() > 1 { ' ' } else { x[0] }));
                lengths().flat_map(|n| kept.windows(n)).for_each(|x| found(&String::from_iter(x)));
            }
            Units::WordCharacters => {
                for word in text.split(is_space).filter(|word| !word.is_empty()) {
                    let padded = Vec::from_iter(format!(" {word} ").chars());
                    // A word that is shorter than every term counts once, whole.
                    let lengths = self.shortest.min(padded.len())..=self.longest;
                    let runs = lengths.flat_map(|n| padded.windows(n));
                    runs.for_each(|run| found(&String::from_iter(run)));
                }
            }
        }
    }

    fn place(&self, term: &str) -> Option<(usize, f64)> {
        match self.places {
            Places::Vocabulary(ref places) => Some((*places.get(term)?, 1.0)),
            Places::Hashed { buckets, signed } => {
                let hash = murmur3::murmur3_32_of_slice(term.as_bytes(), 0) as i32;
                let sign = if signed && hash < 0 { -1.0 } else { 1.0 };
                Some((hash.unsigned_abs() as usize % buckets, sign))
            }
        }
    }
}
