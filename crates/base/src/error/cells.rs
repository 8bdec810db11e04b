//! Which cell of a user's table is refused, and why.

use std::fmt;

/// One of the columns that a model takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnId {
    /// Its place among the model's columns, from 0.
    pub index: usize,
    /// Its name, if the model's columns have names.
    pub name: Option<String>,
}

impl fmt::Display for ColumnId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.name {
            // The name comes from a server, and must not control the user's terminal.
            Some(name) => write!(formatter, "column '{}'", name.escape_debug()),
            None => write!(formatter, "column {}", self.index),
        }
    }
}

/// What is wrong with a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CellFault {
    /// It is infinite.
    Infinite,
    /// It is a gap in a column of numbers that takes none.
    Missing,
    /// It is a gap in a column of categories that takes none.
    MissingCategory,
    /// It is NaN, and the model's gaps have another marker.
    WrongMarker,
    /// It is text or the like, in a column of numbers.
    NotANumber,
    /// It is a gap, a number or the like, in a column whose words are counted.
    NotText,
    /// The column's categories are text, and it is not.
    CategoryNotText,
    /// The column's categories are numbers, and it is text.
    CategoryNotANumber,
    /// The model was not fitted on this category.
    UnknownCategory,
    /// The named function of it is not finite.
    OutsideDomain(&'static str),
    /// It overflows the float32 in which a tree compares it.
    TooLargeForFloat32,
    /// It is outside the range that the model was compiled for.
    OutsideRange,
    /// It is NaN or infinite, in a tensor.
    NotFinite,
    /// The client's steps make NaN or infinity of it.
    Undefined,
    /// It is not one of the integers that the model takes there.
    NotWhole {
        /// The least of them.
        low: i64,
        /// The greatest.
        high: i64,
    },
    /// It leads to no row of an embedding table.
    UnknownId {
        /// The table's.
        rows: usize,
    },
    /// It is a mask that leaves nothing to attend to.
    EmptyMask {
        /// The flag that hides a position.
        hidden: bool,
    },
}

impl CellFault {
    /// Continues a sentence whose subject is the cell.
    pub fn problem(self) -> String {
        let text = match self {
            Self::Infinite => "is infinite",
            Self::Missing => "is missing (NaN), and the model has no imputer for it",
            Self::MissingCategory => {
                "is missing (NaN), and the model has no imputer or category for that"
            }
            Self::WrongMarker => "is NaN, and the model's imputer takes another marker for gaps",
            Self::NotANumber => "is not a real number",
            Self::NotText => "is not text",
            Self::CategoryNotText => "is not text, as its categories are",
            Self::CategoryNotANumber => "is not a number, as its categories are",
            Self::UnknownCategory => "is a category that the model was not fitted on",
            Self::OutsideDomain(name) => {
                return format!("is outside the domain of {name}, which the model applies to it");
            }
            Self::TooLargeForFloat32 => "is too large for float32, in which the model compares it",
            Self::OutsideRange => "is outside the compiled range",
            Self::NotFinite => "is NaN or infinite",
            Self::Undefined => "makes the model divide by zero, or overflow",
            Self::NotWhole { low: 0, high: 1 } => "is neither 0 nor 1, and the model takes a flag",
            Self::NotWhole { low, high } => {
                return format!("is not, or does not lead to, a whole number from {low} to {high}");
            }
            Self::UnknownId { rows } => {
                let last = rows.saturating_sub(1);
                return format!("is an unknown id: the model's table has the rows 0 to {last}");
            }
            Self::EmptyMask { hidden } => {
                return format!("is a mask of all {}, which hides everything", u8::from(hidden));
            }
        };
        text.into()
    }

    /// What to do about it.
    pub fn fix(self) -> &'static str {
        match self {
            Self::Infinite | Self::NotFinite => "Replace it with a finite number",
            Self::Missing | Self::MissingCategory => "Fill it in",
            Self::WrongMarker => "Use that",
            Self::NotANumber | Self::CategoryNotText | Self::CategoryNotANumber => "Convert it",
            Self::NotText => "Convert it, and write a gap as empty text",
            Self::UnknownCategory => "Correct it, or fit an encoder that takes unknown categories",
            Self::OutsideDomain(_) | Self::TooLargeForFloat32 => "Correct it",
            Self::Undefined | Self::NotWhole { .. } => "Correct it",
            Self::UnknownId { .. } => "Use the tokenizer or the codes that it was trained with",
            Self::EmptyMask { .. } => "Keep at least one position",
            Self::OutsideRange => {
                "Scale inputs as the samples were, or compile with samples like it or a wider range"
            }
        }
    }
}
