//! A text or a set as the hashes of its items, and the exact Jaccard distance between two.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::types::{Document, Item, Shingle};

impl Item {
    /// The 64-bit hash that stands for a text item in every comparison.
    pub fn hash_text(text: &str) -> u64 {
        xxh3_64(text.as_bytes())
    }

    /// The same for an integer item.
    pub fn hash_int(number: i128) -> u64 {
        xxh3_64_with_seed(&number.to_le_bytes(), 1)
    }
}

/// Turns documents into items, and keeps its buffers from one to the next.
#[derive(Debug, Default)]
pub struct Shingler {
    shingle: Shingle,
    text: String,
    starts: Vec<usize>,
}

impl Shingler {
    pub fn new(shingle: Shingle) -> Self {
        Shingler { shingle, ..Shingler::default() }
    }

    /// Replaces `out` with the 64-bit hashes of the document's items, in any order and with any repeats.
    pub fn items(&mut self, document: &Document, out: &mut Vec<u64>) {
        out.clear();
        match document {
            Document::Text(text) => self.shingles(text, out),
            Document::Set(items) => out.extend(items.iter().map(|item| match item {
                Item::Text(text) => Item::hash_text(text),
                Item::Int(number) => Item::hash_int(*number),
            })),
        }
    }

    /// As [`Shingler::items`], but sorted and each once.
    pub fn set(&mut self, document: &Document, out: &mut Vec<u64>) {
        self.items(document, out);
        out.sort_unstable();
        out.dedup();
    }

    fn shingles(&mut self, original: &str, out: &mut Vec<u64>) {
        let Shingler { shingle, text, starts } = self;
        let folded: String;
        let words = if original.is_ascii() {
            original.split_whitespace()
        } else {
            // Folding can undo the normal form, as it does for "ǰ".
            folded = original.nfkc().default_case_fold().nfkc().collect();
            folded.split_whitespace()
        };
        text.clear();
        words.for_each(|word| text.extend([word, " "]));
        text.make_ascii_lowercase();
        if text.pop().is_none() {
            return;
        }
        starts.clear();
        let (size, gap) = match *shingle {
            Shingle::Char(size) if text.is_ascii() => {
                return out.extend(text.as_bytes().windows(size.min(text.len())).map(xxh3_64));
            }
            Shingle::Char(size) => {
                starts.extend(text.char_indices().map(|(start, _)| start));
                (size, 0)
            }
            Shingle::Word(size) => {
                starts.push(0);
                starts.extend(text.match_indices(' ').map(|(space, _)| space + 1));
                (size, 1)
            }
        };
        let size = size.min(starts.len());
        starts.push(text.len() + gap);
        out.extend(starts.windows(size + 1).map(|run| xxh3_64(&text.as_bytes()[run[0]..run[size] - gap])));
    }
}

/// Whether two sorted sets may be within `bound` of each other. For most that are not, that shows after a few items.
pub fn may_be_within(a: &[u64], b: &[u64], bound: f64) -> bool {
    if bound >= 1.0 {
        return true;
    }
    // One fewer than they must share, so that rounding cannot turn a pair away.
    let needed = (((a.len() + b.len()) as f64 * (1.0 - bound) / (2.0 - bound)) as usize).saturating_sub(1);
    let (Some(spare_a), Some(spare_b)) = (a.len().checked_sub(needed), b.len().checked_sub(needed)) else {
        return false;
    };
    let (mut i, mut j, mut shared) = (0, 0, 0);
    while let (Some(x), Some(y)) = (a.get(i), b.get(j)) {
        shared += usize::from(x == y);
        i += usize::from(x <= y);
        j += usize::from(y <= x);
        if i - shared > spare_a || j - shared > spare_b {
            return false;
        }
    }
    true
}

/// `1 − |a ∩ b| / |a ∪ b|` for sorted sets, rounded to float32. Not finite if both are empty.
pub fn jaccard_distance(a: &[u64], b: &[u64]) -> f32 {
    let (mut i, mut j, mut shared) = (0, 0, 0);
    // Without a branch on the order, which cannot be predicted.
    while let (Some(x), Some(y)) = (a.get(i), b.get(j)) {
        shared += usize::from(x == y);
        i += usize::from(x <= y);
        j += usize::from(y <= x);
    }
    (1.0 - shared as f64 / (a.len() + b.len() - shared) as f64) as f32
}
