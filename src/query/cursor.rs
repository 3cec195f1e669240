//! Where a page of results ended.

use std::fmt;
use std::str::FromStr;

use crate::format::{decode_record, encode_record};
use crate::types::{Error, Id, Result};

/// It keeps a cursor from passing for a number or an option, and names this encoding.
const PREFIX: &str = "c";

/// The end of a page of results, from [`Found::cursor`](crate::Found::cursor), for [`Query::after`](crate::Query::after).
///
/// It holds the last row's distance and id, and nothing of the index, so it stays good after a write. It prints as letters
/// and digits, and parses from them.
#[derive(Debug, Clone, PartialEq)]
pub struct Cursor {
    pub(crate) distance: f64,
    pub(crate) id: Id,
    /// About how many results lie before it. This only spares a search some tries.
    pub(crate) passed: usize,
}

impl Cursor {
    /// Whether a row belongs to an earlier page.
    pub(crate) fn covers(&self, distance: f64, id: &Id) -> bool {
        distance < self.distance || (distance == self.distance && *id <= self.id)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = encode_record(&(self.distance, &self.id, self.passed));
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        write!(f, "{PREFIX}{}", hex::encode(bytes))
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let bytes = hex::decode(text.trim().strip_prefix(PREFIX)?).ok()?;
            let (record, sum) = bytes.split_last_chunk()?;
            let (distance, id, passed): (f64, _, _) = decode_record(record)?;
            (crc32fast::hash(record).to_le_bytes() == *sum && distance.is_finite()).then_some(Cursor {
                distance,
                id,
                passed,
            })
        };
        parse()
            .ok_or_else(|| Error::Input("the cursor is not one that a search gave; pass it whole and unchanged".into()))
    }
}
