//! Finds the tokens of a text, as the regular expression of a Python program finds them.
//!
//! Engines and releases of Unicode disagree on which characters are letters. So the spec gives each
//! character an ASCII *symbol*, one for all that the pattern cannot tell apart, and the pattern is
//! written over the symbols. Those of word characters are word characters, which keeps `\b` right.

use regex_lite::{Regex, RegexBuilder};
use serde_json::Value;
use tenfold_base::Result;

use super::json::{FromJson, Record, invalid, require, unknown};

/// Bytes of the compiled pattern. The time for each character is in proportion to them.
const MAX_PATTERN: usize = 1 << 16;

pub struct Tokens {
    pattern: Regex,
    /// The code points from each start to the next share a symbol.
    starts: Vec<usize>,
    symbols: Vec<u8>,
}

impl FromJson for Tokens {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        Record::read(value, field, |kind, record| {
            if kind != "Tokens" {
                return Err(unknown(field));
            }
            let pattern = RegexBuilder::new(&record.get::<String>("pattern")?)
                .size_limit(MAX_PATTERN)
                .build()
                .map_err(|_| invalid("a pattern of tokens is malformed, or too large"))?;
            let (starts, symbols): (Vec<usize>, Vec<usize>) =
                (record.get("starts")?, record.get("symbols")?);
            let covers = starts.first() == Some(&0) && starts.is_sorted();
            let fits = symbols.len() == starts.len() && symbols.iter().all(|&symbol| symbol < 128);
            require(covers && fits, "a character has no symbol")?;
            require(pattern.captures_len() <= 2, "a pattern of tokens has several groups")?;
            Ok(Self { pattern, starts, symbols: symbols.iter().map(|&x| x as u8).collect() })
        })
    }
}

impl Tokens {
    /// Each match, or its group if the pattern has one.
    pub fn find<'t>(&self, text: &'t str) -> Vec<&'t str> {
        let symbol =
            |x: char| self.symbols[self.starts.partition_point(|&at| at <= x as usize) - 1];
        let symbols = String::from_iter(text.chars().map(|x| char::from(symbol(x))));
        let offsets = Vec::from_iter(text.char_indices().map(|(at, _)| at).chain([text.len()]));
        let token = |found: regex_lite::Match| &text[offsets[found.start()]..offsets[found.end()]];
        match self.pattern.captures_len() {
            1 => self.pattern.find_iter(&symbols).map(token).collect(),
            _ => self.pattern.captures_iter(&symbols).map(|x| x.get(1).map_or("", token)).collect(),
        }
    }
}
