//! Texts and sets, which an index can hold in place of vectors.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::limits::{MAX_DOCUMENT_BYTES, MAX_SHINGLE};
use super::{Error, Result, RowKind, Rows, ensure};

/// A text or a set. It is stored as it was given.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Document {
    /// Stands for the set of its [shingles](Shingle).
    Text(String),
    /// Order and repeats do not matter.
    Set(Vec<Item>),
}

/// A member of a set. The integer 7 and the text "7" are different items.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Item {
    /// Any signed or unsigned 64-bit integer.
    Int(i128),
    /// Taken exactly, without normalising.
    Text(String),
}

impl Document {
    /// Whether its set is empty, so that it has no similarity to anything.
    pub fn is_empty(&self) -> bool {
        match self {
            Document::Text(text) => text.trim_start().is_empty(),
            Document::Set(items) => items.is_empty(),
        }
    }

    /// About how much room it takes.
    pub(crate) fn size(&self) -> usize {
        match self {
            Document::Text(text) => text.len(),
            Document::Set(items) => {
                items.iter().map(|item| if let Item::Text(text) = item { text.len() + 1 } else { 8 }).sum()
            }
        }
    }
}

conversions!(Document: String => Text, &str => Text);

/// How a text becomes a set, once it is normalised (NFKC), case-folded, and has single spaces between its words.
/// A text shorter than one shingle is one item.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Shingle {
    /// `char:N`: every run of this many characters. It works without spaces too.
    Char(usize),
    /// `word:N`: every run of this many words.
    Word(usize),
    /// `char:N+`: as `Char`, but a run that the text has had before is lengthened until it is new. So long texts, and
    /// those of few letters, do not come to hold the same runs. Short texts are cut just as by `Char`.
    Growing(usize),
}

impl Default for Shingle {
    fn default() -> Self {
        Shingle::Growing(5)
    }
}

impl Shingle {
    pub(crate) fn check(self) -> Result<Self> {
        let (Shingle::Char(size) | Shingle::Word(size) | Shingle::Growing(size)) = self;
        ensure!(
            (1..=MAX_SHINGLE).contains(&size),
            "a shingle takes 1 to {MAX_SHINGLE} characters or words, not {size}"
        );
        Ok(self)
    }
}

impl fmt::Display for Shingle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Shingle::Char(size) => write!(f, "char:{size}"),
            Shingle::Word(size) => write!(f, "word:{size}"),
            Shingle::Growing(size) => write!(f, "char:{size}+"),
        }
    }
}

impl FromStr for Shingle {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (plain, grows) = text.strip_suffix('+').map_or((text, false), |plain| (plain, true));
        match (plain.split_once(':').map(|(unit, size)| (unit, size.parse())), grows) {
            (Some(("char", Ok(size))), false) => Shingle::Char(size).check(),
            (Some(("char", Ok(size))), true) => Shingle::Growing(size).check(),
            (Some(("word", Ok(size))), false) => Shingle::Word(size).check(),
            _ => Err(Error::Input(format!("a shingle is char:N+, char:N or word:N, not {text:?}"))),
        }
    }
}

/// Rows or queries of either kind.
#[derive(Debug, Clone, Copy)]
pub enum Content<'a> {
    /// For cosine, l2 and ip; and for hamming, with a value for each [byte](crate::bits).
    Vectors(Rows<'a>),
    /// Texts or sets.
    Documents(&'a [Document]),
}

conversions!(Content<'a>: Rows<'a> => Vectors, &'a [Document] => Documents);

impl<'a> Content<'a> {
    /// Each vector; none of texts or sets.
    pub(crate) fn vectors(self) -> std::slice::ChunksExact<'a, f32> {
        if let Content::Vectors(rows) = self { rows.iter() } else { [].chunks_exact(1) }
    }

    /// The texts or sets; none of vectors.
    pub(crate) fn documents(self) -> &'a [Document] {
        if let Content::Documents(documents) = self { documents } else { &[] }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        match self {
            Content::Vectors(rows) => rows.len(),
            Content::Documents(documents) => documents.len(),
        }
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The rows in `range`, which must lie within them.
    #[must_use]
    pub fn slice(self, range: std::ops::Range<usize>) -> Self {
        match self {
            Content::Vectors(rows) => Content::Vectors(rows.slice(range)),
            Content::Documents(documents) => Content::Documents(&documents[range]),
        }
    }

    /// Refuses what does not suit an index of this kind and dimension. Errors count rows from `first_row`.
    pub(crate) fn check(&self, kind: RowKind, dim: usize, first_row: usize) -> Result<()> {
        match self {
            Content::Vectors(rows) => {
                ensure!(kind != RowKind::Documents, "{} compares texts or sets, not vectors", kind.metrics());
                rows.check(dim, first_row as u64)?;
                if kind == RowKind::Bits { super::bits::check(*rows, first_row) } else { Ok(()) }
            }
            Content::Documents(documents) => {
                ensure!(
                    kind == RowKind::Documents,
                    "the index holds {}, not texts or sets",
                    if kind == RowKind::Bits { "bit strings".into() } else { format!("vectors of {dim} dimensions") }
                );
                for (bytes, row) in documents.iter().map(Document::size).zip(first_row..) {
                    ensure!(
                        bytes <= MAX_DOCUMENT_BYTES,
                        "row {row} has {bytes} bytes; a text or set takes at most {MAX_DOCUMENT_BYTES}"
                    );
                }
                Ok(())
            }
        }
    }
}
