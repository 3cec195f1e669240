//! A text or a set as the hashes of its items.

use std::ops::Range;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::limits::{MAX_DOCUMENT_BYTES, MEMORY_PER_DOCUMENT_BYTE};
use super::normalise::{BLOCK, Normaliser, folded, spaces};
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

    pub(crate) fn hash(&self) -> u64 {
        match self {
            Item::Text(text) => Item::hash_text(text),
            Item::Int(number) => Item::hash_int(*number),
        }
    }
}

/// Turns documents into items, and keeps its buffers from one to the next.
pub struct Shingler {
    normaliser: Normaliser,
    cutter: Cutter,
}

impl Shingler {
    pub fn new(shingle: Shingle) -> Self {
        Shingler { normaliser: Normaliser::default(), cutter: Cutter::new(shingle) }
    }

    /// Replaces `out` with the 64-bit hashes of the document's items, in any order and with any repeats.
    pub fn items(&mut self, document: &Document, out: &mut Vec<u64>) {
        match document {
            Document::Text(text) => self.cutter.cut(self.normaliser.normalise(text), out),
            Document::Set(items) => {
                out.clear();
                out.extend(items.iter().map(Item::hash));
            }
        }
    }

    /// As [`Shingler::items`], but sorted and each once.
    pub fn set(&mut self, document: &Document, out: &mut Vec<u64>) {
        self.items(document, out);
        out.sort_unstable();
        out.dedup();
    }
}

/// Cuts texts that are in normal form into shingles.
pub struct Cutter {
    shingle: Shingle,
    word_starts: Vec<usize>,
    /// The runs that a growing shingle has met: an open-addressed set of hashes, in which 0 is a free slot.
    met: Vec<u64>,
    /// The runs that a growing shingle is to lengthen.
    repeats: Vec<Range<usize>>,
}

impl Cutter {
    pub fn new(shingle: Shingle) -> Self {
        Cutter { shingle, word_starts: Vec::new(), met: Vec::new(), repeats: Vec::new() }
    }

    /// Replaces `out` with the hashes of the shingles, in any order and with any repeats.
    pub fn cut(&mut self, text: &[u8], out: &mut Vec<u64>) {
        out.clear();
        // The bytes that go on with a character in UTF-8 are the least, as signed numbers.
        let character_starts = (0..text.len()).filter(|&at| text[at].cast_signed() >= -64);
        match self.shingle {
            _ if text.is_empty() => {}
            Shingle::Growing(size) if text.len() > FREE_REPEATS && text.is_ascii() => {
                self.grow(text, (0..=text.len() - size).map(|start| start..start + size), text.len(), out);
            }
            Shingle::Growing(size) if text.len() > FREE_REPEATS => {
                self.grow(text, runs(character_starts.clone(), size, text.len()), character_starts.count(), out);
            }
            Shingle::Char(size) | Shingle::Growing(size) if text.is_ascii() => {
                out.extend(text.windows(size.min(text.len())).map(xxh3_64));
            }
            Shingle::Char(size) | Shingle::Growing(size) => {
                out.extend(runs(character_starts, size, text.len()).map(|run| xxh3_64(&text[run])));
            }
            Shingle::Word(size) => {
                let starts = find_words(text, &mut self.word_starts);
                let size = size.min(starts.len() - 1);
                // A run of words ends with a space, which is left out.
                out.extend(starts.iter().zip(&starts[size..]).map(|(&start, &next)| xxh3_64(&text[start..next - 1])));
            }
        }
    }

    /// Fills `out` with the hash of each of at most `count` runs, each doubled in length until it is new.
    ///
    /// Runs of different doublings never spell the same, so many runs can take each step together, without a branch.
    fn grow(&mut self, text: &[u8], mut runs: impl Iterator<Item = Range<usize>>, count: usize, out: &mut Vec<u64>) {
        const AT_ONCE: usize = 512;
        /// For more runs than this, the set is not listed as well as it fills, but turned into the list at the end.
        const MOST_LISTED: usize = 1 << 17;
        let (Cutter { met, repeats, .. }, is_listed) = (self, count <= MOST_LISTED);
        let (set, list) = if is_listed { (met, &mut *out) } else { (&mut *out, met) };
        // A short text can afford a sparse set.
        let slots = count + (count / 4).max((4 * count).min(MOST_LISTED));
        set.clear();
        set.reserve_exact(slots);
        set.resize(slots, 0);
        list.resize(if is_listed { count + 1 } else { 1 }, 0);
        let (set, list, mut hashes, mut free_repeats, mut len) =
            (&mut set[..], &mut list[..], [0; AT_ONCE], FREE_REPEATS, 0);
        loop {
            repeats.clear();
            repeats.extend(runs.by_ref().take(AT_ONCE));
            if repeats.is_empty() {
                return if is_listed { out.truncate(len) } else { out.retain(|&hash| hash != 0) };
            }
            let mut left = &mut repeats[..];
            for times in 0..=MOST_DOUBLINGS {
                for (hash, run) in hashes.iter_mut().zip(&*left) {
                    *hash = xxh3_64(&text[run.start..text.len().min(run.start + ((run.end - run.start) << times))]);
                }
                let mut repeated = 0;
                for (at, &hash) in hashes[..left.len()].iter().enumerate() {
                    let mut slot = ((u128::from(hash) * slots as u128) >> 64) as usize;
                    // One comparison ends the search at a free slot and at the same hash.
                    while set[slot].min(set[slot] ^ hash) != 0 {
                        slot = if slot + 1 == slots { 0 } else { slot + 1 };
                    }
                    let is_new = std::mem::replace(&mut set[slot], hash) == 0;
                    (list[len], left[repeated]) = (hash, left[at].clone());
                    (len, repeated) = (len + usize::from(is_new & is_listed), repeated + usize::from(!is_new));
                }
                let free = free_repeats.min(repeated);
                (left, free_repeats) = (&mut left[free..repeated], free_repeats - free);
            }
        }
    }
}

/// Where each word starts, and where one more would. `room` holds them, and only grows.
fn find_words<'a>(text: &[u8], room: &'a mut Vec<usize>) -> &'a [usize] {
    /// Few blocks have more words, so taking this many whether or not they are there spares a branch on their number.
    const AT_ONCE: usize = 14;
    let ((blocks, rest), mut last, mut len) = (text.as_chunks(), [0; BLOCK], 1);
    last[..rest.len()].copy_from_slice(rest);
    for (number, block) in blocks.iter().chain([&last]).enumerate() {
        if room.len() < len + 2 * BLOCK {
            room.resize(len + 16 * BLOCK, 0);
        }
        let mut spaces = spaces(block);
        let mut groups = room[len..].as_chunks_mut::<AT_ONCE>().0.iter_mut();
        len += spaces.count_ones() as usize;
        while let Some(starts) = groups.next().filter(|_| spaces != 0) {
            for start in starts {
                *start = number * BLOCK + spaces.trailing_zeros() as usize + 1;
                spaces &= spaces.wrapping_sub(1);
            }
        }
    }
    room[len] = text.len() + 1;
    &room[..=len]
}

/// Each run of `size` units, given where the units start and the last ends. Fewer units than that are one run.
fn runs(starts: impl Iterator<Item = usize> + Clone, size: usize, end: usize) -> impl Iterator<Item = Range<usize>> {
    starts.clone().zip(starts.skip(size).chain([end])).map(|(start, end)| start..end)
}

/// Refuses a text or a set that cannot be turned into items within `memory` bytes. Errors count from `first_row`.
pub fn check_sizes(rows: Content, first_row: usize, memory: usize) -> Result<()> {
    rows.documents().iter().zip(first_row..).try_for_each(|(document, row)| match document {
        Document::Text(text) => check_text_size(text, row, memory),
        Document::Set(_) => check_size(document.size(), row, memory),
    })
}

/// The same for one text.
pub fn check_text_size(text: &str, row: usize, memory: usize) -> Result<()> {
    /// NFKC makes at most 18 characters of 3 bytes.
    const MOST_EXPANSION: usize = 6;
    let most = memory / MEMORY_PER_DOCUMENT_BYTE;
    let may_outgrow = (most / MOST_EXPANSION..=most).contains(&text.len()) && !text.is_ascii();
    check_size(if may_outgrow { folded(text).count().max(text.len()) } else { text.len() }, row, memory)
}

fn check_size(size: usize, row: usize, memory: usize) -> Result<()> {
    ensure!(size <= MAX_DOCUMENT_BYTES, "row {row} has {size} bytes; a text or set takes at most {MAX_DOCUMENT_BYTES}");
    ensure!(
        size <= memory / MEMORY_PER_DOCUMENT_BYTE,
        "row {row} takes {size} bytes, and a text or set may take 1/{MEMORY_PER_DOCUMENT_BYTE} of the memory, \
         which is {} MiB; split it, or give a build or a dedup a memory of {} MiB",
        memory >> 20,
        (size * MEMORY_PER_DOCUMENT_BYTE).div_ceil(1 << 20)
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::SeedableRng;
    use rand::seq::IndexedRandom;

    use super::*;

    /// As the format's specification words it.
    fn grown(text: &str, size: usize) -> BTreeSet<u64> {
        let (mut set, mut repeats) = (BTreeSet::new(), 0);
        for run in runs(text.char_indices().map(|(start, _)| start), size, text.len()) {
            let doubled =
                |times: u32| xxh3_64(&text.as_bytes()[run.start..text.len().min(run.start + (run.len() << times))]);
            if !set.insert(doubled(0)) {
                repeats += 1;
                let _ = repeats > FREE_REPEATS && (1..=MOST_DOUBLINGS).any(|times| set.insert(doubled(times)));
            }
        }
        set
    }

    #[test]
    fn runs_that_grow_together_are_those_that_grow_one_by_one() {
        let (mut rng, mut items) = (rand_chacha::ChaCha8Rng::seed_from_u64(1), Vec::new());
        for letters in [&["a"][..], &["a", "b"], &["a", "é", "中"], &["abcdefg", "abcdefh"], &["a", "c", "g", "t"]] {
            for size in [1, 2, 5, 256] {
                let mut cutter = Cutter::new(Shingle::Growing(size));
                for count in
                    [90, 257, 300, 1500].into_iter().chain((size == 5 && letters.len() == 4).then_some(140_000))
                {
                    let text: String = (0..count).filter_map(|_| letters.choose(&mut rng).copied()).collect();
                    cutter.cut(text.as_bytes(), &mut items);
                    assert_eq!(BTreeSet::from_iter(items.iter().copied()), grown(&text, size), "{size}: {text}");
                }
            }
        }
    }
}
