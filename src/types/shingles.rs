//! A text or a set as the hashes of its items.

use std::ops::Range;

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::limits::MEMORY_PER_DOCUMENT_BYTE;
use super::{Content, Document, Item, Result, Shingle, ensure};

/// A growing shingle is not lengthened until a text has repeated this many, which a short text never does.
const FREE_REPEATS: usize = 256;
/// How often a growing shingle may double in length.
const MOST_DOUBLINGS: u32 = 5;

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
pub struct Shingler {
    shingle: Shingle,
    text: String,
}

impl Shingler {
    pub fn new(shingle: Shingle) -> Self {
        Shingler { shingle, text: String::new() }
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
        normalise(original, &mut self.text);
        let (text, bytes) = (&self.text, self.text.as_bytes());
        let character_starts = text.char_indices().map(|(start, _)| start);
        match self.shingle {
            _ if text.is_empty() => {}
            Shingle::Growing(size) if text.len() > FREE_REPEATS && text.is_ascii() => {
                grow(bytes, runs(0..text.len(), size, text.len()), text.len(), out);
            }
            Shingle::Growing(size) if text.len() > FREE_REPEATS => {
                grow(bytes, runs(character_starts, size, text.len()), text.chars().count(), out);
            }
            Shingle::Char(size) | Shingle::Growing(size) if text.is_ascii() => {
                out.extend(bytes.windows(size.min(text.len())).map(xxh3_64));
            }
            Shingle::Char(size) | Shingle::Growing(size) => {
                out.extend(runs(character_starts, size, text.len()).map(|run| xxh3_64(&bytes[run])));
            }
            Shingle::Word(size) => {
                let starts = [0].into_iter().chain((1..text.len()).filter(|&at| bytes[at - 1] == b' '));
                // A run of words ends with a space, which is left out.
                out.extend(runs(starts, size, text.len() + 1).map(|run| xxh3_64(&bytes[run.start..run.end - 1])));
            }
        }
    }
}

/// Folding can undo the normal form, as it does for "ǰ", so that is taken twice.
fn folded(text: &str) -> impl Iterator<Item = char> {
    text.nfkc().default_case_fold().nfkc()
}

/// Replaces `out` with the text in NFKC, case-folded, with single spaces between its words.
fn normalise(text: &str, out: &mut String) {
    out.clear();
    // Most lines are ASCII with single spaces already. A fold has no early exit, so it vectorises.
    let (bytes, is_odd) = (text.trim_ascii().as_bytes(), |byte: u8| byte.cast_signed() < 32);
    let pairs = bytes.iter().zip(bytes.iter().skip(1));
    if !bytes.first().is_some_and(|&first| is_odd(first))
        && !pairs.fold(false, |any, (&a, &b)| any | is_odd(b) | ((a == b' ') & (b == b' ')))
    {
        out.push_str(text.trim_ascii());
        return out.make_ascii_lowercase();
    }
    let unfolded = (!text.is_ascii()).then(|| folded(text).collect::<String>());
    unfolded.as_deref().unwrap_or(text).split_whitespace().for_each(|word| out.extend([word, " "]));
    out.make_ascii_lowercase();
    out.pop();
}

/// Each run of `size` units, given where the units start and the last ends. Fewer units than that are one run.
fn runs(starts: impl Iterator<Item = usize> + Clone, size: usize, end: usize) -> impl Iterator<Item = Range<usize>> {
    starts.clone().zip(starts.skip(size).chain([end])).map(|(start, end)| start..end)
}

/// Fills `out` with the hash of each of at most `count` runs, each doubled in length until it is new.
fn grow(text: &[u8], runs: impl Iterator<Item = Range<usize>>, count: usize, out: &mut Vec<u64>) {
    // Until the end, `out` is an open-addressed set in which 0 is a free slot. A short text can afford a sparse one.
    let slots = count + (count / 4).max(count.min(1 << 16));
    out.resize(slots, 0);
    let mut insert = |hash: u64| {
        let mut slot = ((u128::from(hash) * slots as u128) >> 64) as usize;
        while out[slot] != 0 && out[slot] != hash {
            slot = if slot + 1 == slots { 0 } else { slot + 1 };
        }
        std::mem::replace(&mut out[slot], hash) == 0
    };
    let mut repeats = 0;
    for run in runs {
        let doubled = |times: u32| xxh3_64(&text[run.start..text.len().min(run.start + (run.len() << times))]);
        if !insert(doubled(0)) {
            repeats += 1;
            let _ = repeats > FREE_REPEATS && (1..=MOST_DOUBLINGS).any(|times| insert(doubled(times)));
        }
    }
    out.retain(|&hash| hash != 0);
}

/// Refuses a text or a set that cannot be turned into items within `memory` bytes. Errors count from `first_row`.
pub fn check_sizes(rows: Content, first_row: usize, memory: usize) -> Result<()> {
    /// NFKC makes at most 18 characters of 3 bytes.
    const MOST_EXPANSION: usize = 6;
    let Content::Documents(documents) = rows else { return Ok(()) };
    let most = memory / MEMORY_PER_DOCUMENT_BYTE;
    for (document, row) in documents.iter().zip(first_row..) {
        let size = match document {
            Document::Text(text) if (most / MOST_EXPANSION..=most).contains(&text.len()) && !text.is_ascii() => {
                folded(text).count().max(text.len())
            }
            _ => document.size(),
        };
        ensure!(
            size <= most,
            "row {row} takes {size} bytes, and a text or set may take 1/{MEMORY_PER_DOCUMENT_BYTE} of the memory, \
             which is {} MiB; split it, or give a build or a dedup a memory of {} MiB",
            memory >> 20,
            (size * MEMORY_PER_DOCUMENT_BYTE).div_ceil(1 << 20)
        );
    }
    Ok(())
}
