//! What is made of texts and sets as they are read: the form in which they are held, their fingerprints and their sketches.

use zerocopy::IntoBytes;

use super::rows::{Decoder, Fingerprint, Given, Run};
use super::sketch::{Hasher, Sketched};
use crate::types::{Item, Normaliser, Shingle};

#[derive(Default)]
pub struct Digested {
    pub run: Run,
    pub fingerprints: Vec<Fingerprint>,
    pub sketched: Sketched,
}

pub fn digest(rows: &[Given], shingle: Shingle, hasher: Option<&Hasher>, is_held: bool) -> Digested {
    let (mut normaliser, mut decoder, mut items) = (Normaliser::default(), Decoder::new(shingle), Vec::new());
    let mut out = Digested::default();
    out.run.bytes.reserve(if is_held { rows.iter().map(|row| row.size() + 1).sum() } else { 0 });
    for &row in rows {
        if !is_held {
            out.run.bytes.clear();
        }
        let start = out.run.bytes.len();
        let row = if hasher.is_none() { without_repeats(row, &mut items) } else { row };
        out.fingerprints.push(row.encode(&mut normaliser, &mut out.run.bytes));
        out.run.ends.push(out.run.bytes.len());
        if let Some(hasher) = hasher {
            decoder.items(&out.run.bytes[start..], &mut items);
            hasher.hash(&[items.as_bytes()], &mut out.sketched);
        }
    }
    out
}

/// Where the fingerprint alone decides, equal sets must have the same one.
fn without_repeats<'a>(row: Given<'a>, items: &'a mut Vec<u64>) -> Given<'a> {
    items.clear();
    match row {
        Given::Text(_) => return row,
        Given::Set(set) => items.extend(set.iter().map(Item::hash)),
        Given::Hashed(set) => items.extend(set),
    }
    items.sort_unstable();
    items.dedup();
    Given::Hashed(items)
}
