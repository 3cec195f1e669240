//! How much each bit tells: its share of ones, and whether another bit repeats it.

use serde::Serialize;

use super::Index;
use crate::kinds::{BitColumns, Hashes};
use crate::reader::Reader;
use crate::types::{Content, Result};

/// Two bits that correlate more than this say nearly the same.
const CORRELATED: f64 = 0.95;
/// The work grows with the square of the bits, so only this many of a long code are compared.
const MOST_COMPARED: usize = 1024;
const MOST_LISTED: usize = 100;

/// The bits of one key or code, over a set of rows.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BitBalance {
    /// The table whose key this is, or `None` for the code.
    pub table: Option<usize>,
    /// The rows that were hashed.
    pub rows: usize,
    /// Each bit's share of ones. A bit tells most at a half.
    pub shares: Vec<f32>,
    /// The largest magnitude of a correlation between two bits.
    pub largest_correlation: f32,
    /// The first pairs of bits that correlate above 0.95.
    pub correlated: Vec<(usize, usize)>,
}

impl Index {
    /// Hashes each of some [`Rows`](crate::Rows) or documents, as the builder would.
    pub fn hash<'a>(&self, rows: impl Into<Content<'a>>) -> Result<Vec<Hashes>> {
        let rows = rows.into();
        self.largest().check_queries(rows)?;
        Ok(hash(self.trained_part()?, rows)?.collect())
    }

    /// The balance of the bits over `rows`: that of the code, then that of each key which is made of bits.
    pub fn bit_balance<'a>(&self, rows: impl Into<Content<'a>>) -> Result<Vec<BitBalance>> {
        let rows = rows.into();
        self.largest().check_queries(rows)?;
        balance(self.trained_part()?, rows)
    }
}

fn hash(reader: &Reader, rows: Content) -> Result<impl Iterator<Item = Hashes>> {
    /// Rows whose intermediate results are held at once.
    const PIECE: usize = 64;
    let model = reader.model()?;
    Ok((0..rows.len())
        .step_by(PIECE)
        .flat_map(move |start| model.describe(rows.slice(start..rows.len().min(start + PIECE)))))
}

pub(super) fn balance(reader: &Reader, rows: Content) -> Result<Vec<BitBalance>> {
    let (part, shape) = (&reader.postings.part, reader.postings.part.manifest.shape);
    let mut words = vec![Vec::new(); 1 + if reader.model()?.has_bit_keys() { shape.tables } else { 0 }];
    for Hashes { keys, codes } in hash(reader, rows)? {
        words[0].extend(&codes[0].bytes);
        words[1..].iter_mut().zip(keys).for_each(|(word, key)| word.extend(key.bytes));
    }
    let describe = |(word, bytes): (usize, &Vec<u8>)| {
        let bits = if word == 0 { shape.code_bits } else { shape.key_bits };
        let columns = BitColumns::of_codes(bytes.chunks(bits.div_ceil(8)), bits);
        let (mut largest, mut correlated) = (0.0, Vec::new());
        for (a, b) in (0..bits.min(MOST_COMPARED)).flat_map(|b| (0..b).map(move |a| (a, b))) {
            let correlation = columns.correlation(part.kernel, a, b).abs();
            largest = correlation.max(largest);
            correlated.extend((correlation > CORRELATED && correlated.len() < MOST_LISTED).then_some((a, b)));
        }
        BitBalance {
            table: word.checked_sub(1),
            rows: rows.len(),
            shares: (0..bits).map(|bit| columns.share(bit) as f32).collect(),
            largest_correlation: largest as f32,
            correlated,
        }
    };
    Ok(words.iter().enumerate().map(describe).collect())
}
