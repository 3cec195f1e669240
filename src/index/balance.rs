//! How much each bit tells: its share of ones, and whether another bit repeats it.

use super::Index;
use super::statistics::BitBalance;
use crate::format::Manifest;
use crate::kinds::{BitColumns, Hashes};
use crate::part::Part;
use crate::reader::{Member, Reader};
use crate::storage::rounds;
use crate::types::{Content, Position, Result};

/// Two bits that correlate more than this say nearly the same.
const CORRELATED: f64 = 0.95;
/// The work grows with the square of the bits, so only this many of a long code are compared.
const MOST_COMPARED: usize = 1024;
const MOST_LISTED: usize = 100;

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

/// The balance of the code over about `count` rows, spread evenly, as the part stores it. That spares hashing them.
pub(super) fn stored_balance(member: &Member, count: usize) -> Result<Vec<BitBalance>> {
    /// Neighbours in the file share a block, and so its check.
    const RUN: usize = 8;
    let Reader { kind, postings, .. } = &member.opened.reader;
    let (Manifest { shape, .. }, rows) = (postings.part.manifest, postings.part.manifest.hashed_rows());
    let (width, step, mut codes) = (shape.code_bits.div_ceil(8), rows.div_ceil(count).max(1), Vec::new());
    if let Some(stored) = postings.layout.code_bytes {
        let positions = (0..rows).step_by(step * RUN).flat_map(|start| start..rows.min(start + RUN));
        rounds::each(positions.filter(|&position| member.admits(position as Position)), |position| {
            postings.request_codes(&[position as Position]);
            postings.codes()?.read(position * stored..(position + 1) * stored).map(|code| codes.extend(&code[..width]))
        })?;
    } else {
        let (table, size) = (&postings.tables[0], postings.layout.entry_bytes);
        rounds::each(table.all_entries().step_by(step * size), |start| {
            if postings.part.is_distant() {
                table.segment.request(start..start + size);
            }
            kind.read_entries(postings, 0, &table.segment.read(start..start + size)?, &mut |position, posting| {
                let is_live = (position as usize) < rows && member.admits(position);
                codes.extend(&posting[posting.len() - if is_live { width } else { 0 }..]);
                Ok(())
            })
        })?;
    }
    Ok(describe(&postings.part, &[codes]))
}

pub(super) fn balance(reader: &Reader, rows: Content) -> Result<Vec<BitBalance>> {
    let (part, shape) = (&reader.postings.part, reader.postings.part.manifest.shape);
    let mut words = vec![Vec::new(); 1 + if reader.model()?.has_bit_keys() { shape.tables } else { 0 }];
    for Hashes { keys, codes } in hash(reader, rows)? {
        words[0].extend(&codes[0].bytes);
        words[1..].iter_mut().zip(keys).for_each(|(word, key)| word.extend(key.bytes));
    }
    Ok(describe(part, &words))
}

/// `words` are the codes of some rows, and then their keys in each table.
fn describe(Part { manifest: Manifest { shape, .. }, kernel, .. }: &Part, words: &[Vec<u8>]) -> Vec<BitBalance> {
    let describe = |(word, bytes): (usize, &Vec<u8>)| {
        let bits = if word == 0 { shape.code_bits } else { shape.key_bits };
        let columns = BitColumns::of_codes(bytes.chunks(bits.div_ceil(8)), bits);
        let shares: Vec<f64> = (0..bits).map(|bit| columns.share(bit)).collect();
        let (mut largest, mut correlated) = (0.0, Vec::new());
        for (a, b) in (0..bits.min(MOST_COMPARED)).flat_map(|b| (0..b).map(move |a| (a, b))) {
            let correlation = columns.correlation_given(*kernel, (a, shares[a]), (b, shares[b])).abs();
            largest = correlation.max(largest);
            correlated.extend((correlation > CORRELATED && correlated.len() < MOST_LISTED).then_some((a, b)));
        }
        BitBalance {
            table: word.checked_sub(1),
            rows: columns.len(),
            shares: shares.iter().map(|&share| share as f32).collect(),
            largest_correlation: largest as f32,
            correlated,
        }
    };
    words.iter().enumerate().map(describe).collect()
}
