//! Reading a segment. No byte leaves here unless its checksum has held.

mod distant;

use std::borrow::Cow;
use std::ops::{Deref, Range};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicU64};
use std::sync::{Arc, OnceLock};

use zerocopy::FromZeros;

use super::Source;
use super::rounds::Surprises;
use crate::format::{BLOCK, Entry, SUM_BYTES, block_sums, decode_record, levels};
use crate::kernels::Ahead;
use crate::types::{Damage, Error, IoContext, Result};

/// Bytes whose checksum has held. Only this module can make them.
pub struct Verified<'a>(Cow<'a, [u8]>);

impl Deref for Verified<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl<'a> From<Verified<'a>> for Cow<'a, [u8]> {
    #[inline]
    fn from(verified: Verified<'a>) -> Self {
        verified.0
    }
}

/// Records of one size from anywhere in a segment, whose checksums have held.
pub struct Gathered<'a> {
    bytes: Cow<'a, [u8]>,
    numbers: Cow<'a, [u32]>,
    size: usize,
}

impl Gathered<'_> {
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let (bytes, size) = (&self.bytes[..], self.size);
        self.numbers.iter().map(move |&number| &bytes[number as usize * size..][..size])
    }
}

/// The data, or one layer of checksums above it.
struct Level {
    start: usize,
    len: usize,
    /// A bit for each block of the mapping that has been checked. Zeroed memory costs nothing until it is used.
    checked: Box<[AtomicU64]>,
    /// The bits that are not set.
    unchecked: AtomicIsize,
}

impl Level {
    #[inline]
    fn is_checked(&self, block: usize) -> bool {
        self.checked[block / 64].load(Relaxed) >> (block % 64) & 1 == 1
    }

    fn mark_checked(&self, block: usize) {
        if self.checked[block / 64].fetch_or(1 << (block % 64), Relaxed) >> (block % 64) & 1 == 0 {
            self.unchecked.fetch_sub(1, Relaxed);
        }
    }

    fn forget_checks(&self) {
        for word in &self.checked {
            self.unchecked.fetch_add(word.swap(0, Relaxed).count_ones() as isize, Relaxed);
        }
    }

    /// The whole blocks around `range`.
    fn blocks_around(&self, range: &Range<usize>) -> Range<usize> {
        range.start / BLOCK * BLOCK..range.end.next_multiple_of(BLOCK).min(self.len)
    }
}

pub struct Segment {
    source: Arc<Source>,
    entry: Entry,
    data: Level,
    sums: Vec<Level>,
    /// In a strict segment, a checked copy of one level, and its depth: the data if it is small, else its checksums.
    own: Option<(usize, OnceLock<Vec<u8>>)>,
    surprises: Surprises,
}

impl Segment {
    /// `entry` must lie within the source.
    pub(super) fn new(source: Arc<Source>, entry: Entry) -> Result<Self> {
        let level = |range: Range<u64>| {
            let len = (range.end - range.start) as usize;
            let checked = <[AtomicU64]>::new_box_zeroed_with_elems(len / BLOCK / 64 + 1);
            let checked = checked.map_err(|_| std::io::ErrorKind::OutOfMemory.into()).doing("open", source.path())?;
            let unchecked = AtomicIsize::new(len.div_ceil(BLOCK) as isize);
            Ok(Level { start: range.start as usize, len, checked, unchecked })
        };
        let (data, sums) = (level(entry.data())?, levels(entry.data()).skip(1).map(level).collect::<Result<_>>()?);
        Ok(Segment { source, entry, data, sums, own: None, surprises: Surprises::default() })
    }

    /// A view that trusts no earlier check: a page that was sound once can be evicted and come back bad.
    pub(super) fn strict(&self, most_copied: usize) -> Result<Self> {
        let depth = usize::from(self.len() > most_copied.max(BLOCK));
        Ok(Segment { own: Some((depth, OnceLock::new())), ..Segment::new(self.source.clone(), self.entry)? })
    }

    /// A strict view with the best checksums that can still be trusted.
    pub(super) fn mended(&self) -> Result<Self> {
        let levels: Vec<_> =
            [&self.data].into_iter().chain(&self.sums).map(|level| level.start..level.start + level.len).collect();
        let sums = trusted_sums(&self.source, &levels, self.entry.root());
        Ok(Segment { own: Some((1, sums.into())), ..Segment::new(self.source.clone(), self.entry)? })
    }

    pub fn entry(&self) -> &Entry {
        &self.entry
    }

    pub fn len(&self) -> usize {
        self.data.len
    }

    /// The error for content at `offset` that has a valid checksum but breaks the format's rules.
    #[cold]
    pub fn invalid(&self, offset: usize, problem: &'static str) -> Error {
        let offset = (self.data.start + offset.min(self.len())) as u64;
        self.source.damaged(Damage::Invalid { segment: self.entry.name(), offset, problem })
    }

    /// Reads in place if the file is mapped, checking only the blocks that were not checked before.
    #[inline(always)]
    pub fn read(&self, range: Range<usize>) -> Result<Verified<'_>> {
        if let Some(bytes) = self.unchecked(&range)
            && (self.is_all_checked()
                || (range.start / BLOCK..range.end.div_ceil(BLOCK)).all(|block| self.data.is_checked(block)))
        {
            return Ok(Verified(Cow::Borrowed(bytes)));
        }
        match &self.own {
            Some(own) => self.read_strictly(own, range).map(Verified),
            None => self.fetch(0, range, true).map(Verified),
        }
    }

    /// The records with these numbers, if all are `size` bytes long. It costs less than reading each.
    #[inline]
    pub fn gather<'a>(&'a self, size: usize, numbers: &'a [u32]) -> Result<Gathered<'a>> {
        let place = |&number: &u32| number as usize * size..(number as usize + 1) * size;
        let is_checked = |place: Range<usize>| {
            place.end <= self.len()
                && self.data.is_checked(place.start / BLOCK) & self.data.is_checked((place.end - 1) / BLOCK)
        };
        if let Some(bytes) = self.unchecked(&(0..self.len()))
            && (1..=BLOCK).contains(&size)
            && numbers.iter().map(place).all(is_checked)
        {
            return Ok(Gathered { bytes: bytes.into(), numbers: numbers.into(), size });
        }
        let mut copy = Vec::with_capacity(size * numbers.len());
        numbers.iter().try_for_each(|number| self.read(place(number)).map(|record| copy.extend_from_slice(&record)))?;
        Ok(Gathered { bytes: copy.into(), numbers: (0..numbers.len() as u32).collect(), size })
    }

    #[inline(never)]
    fn read_strictly<'a>(&'a self, own: &'a (usize, OnceLock<Vec<u8>>), range: Range<usize>) -> Result<Cow<'a, [u8]>> {
        if self.source.distant.is_some() {
            return self.fetch(0, range, false);
        }
        self.check_range(&range)?;
        let (depth, own) = (own.0, &own.1);
        let own = match own.get() {
            Some(own) => own,
            None => {
                let len = if depth == 0 { self.len() } else { self.sums[0].len };
                let copy = self.fetch(depth, 0..len, false)?.into_owned();
                own.get_or_init(|| copy)
            }
        };
        if depth == 0 {
            return Ok(Cow::Borrowed(&own[range]));
        }
        let whole = self.data.blocks_around(&range);
        let in_file = (self.data.start + whole.start) as u64..(self.data.start + whole.end) as u64;
        let blocks = self.unchecked(&whole).map_or_else(|| self.source.copy(in_file), |blocks| Ok(blocks.to_vec()))?;
        self.compare(0, self.data.start + whole.start, &blocks, &own[whole.start / BLOCK * SUM_BYTES..])?;
        Ok(Cow::Owned(blocks[range.start - whole.start..range.end - whole.start].to_vec()))
    }

    /// As [`Source::read_to_keep`].
    pub fn read_to_keep<T>(&self, make: impl FnOnce() -> Result<T>) -> Result<T> {
        self.source.read_to_keep(make)
    }

    /// Refuses a range that the data does not hold.
    pub fn check_range(&self, range: &Range<usize>) -> Result<()> {
        self.bound(&self.data, range)
    }

    fn bound(&self, level: &Level, range: &Range<usize>) -> Result<()> {
        let is_inside = range.start <= range.end && range.end <= level.len;
        if is_inside { Ok(()) } else { Err(self.invalid(range.start, "an offset points outside it")) }
    }

    /// Whether every block has been checked in place, so that reading the whole segment costs nothing.
    #[inline]
    pub fn is_all_checked(&self) -> bool {
        self.data.unchecked.load(Relaxed) == 0
    }

    /// Reads a copy and checks all of it.
    pub fn copy(&self, range: Range<usize>) -> Result<Verified<'_>> {
        self.fetch(0, range, false).map(Verified)
    }

    /// The `index`th of the segment's `N`-byte values.
    #[inline]
    pub fn value<const N: usize>(&self, index: usize) -> Result<[u8; N]> {
        let bytes = self.read(index * N..(index + 1) * N)?;
        Ok(std::array::from_fn(|i| bytes[i]))
    }

    /// The whole segment, as one record that passes `is_sane`.
    pub fn record<T: serde::de::DeserializeOwned>(&self, is_sane: impl FnOnce(&T) -> bool) -> Result<T> {
        decode_record(&self.copy(0..self.len())?).filter(is_sane).ok_or_else(|| self.invalid(0, "not a valid record"))
    }

    /// Has the disk start on `range` and on its checksums, so that several reads are under way together. From a server,
    /// they come in the next round.
    pub fn request(&self, range: Range<usize>) {
        if range.is_empty() || range.end > self.len() {
            return;
        }
        if let Some(file) = self.source.distant.as_ref().filter(|file| !file.is_whole()) {
            return self.want(file, 0, range);
        }
        let whole = self.data.blocks_around(&range);
        self.source.request(self.data.start + whole.start..self.data.start + whole.end);
        if let Some(sums) = self.sums.first().filter(|_| !self.data.is_checked(whole.start / BLOCK)) {
            let whole = sums.blocks_around(&(whole.start / BLOCK * SUM_BYTES..whole.end.div_ceil(BLOCK) * SUM_BYTES));
            self.source.request(sums.start + whole.start..sums.start + whole.end);
        }
    }

    /// Hints that `range` will be read soon.
    #[inline]
    pub fn prefetch(&self, range: Range<usize>) {
        self.ahead(range).fetch();
    }

    /// Hints that what lies at `base`, plus the offset that is stored at `at`, will be read soon. A wrong offset does no harm.
    #[inline]
    pub fn prefetch_pointed(&self, at: usize, base: usize) {
        let bytes = self.unchecked(&(0..self.len())).filter(|_| self.own.is_none()).unwrap_or_default();
        if let Some(&offset) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
            let start = base.saturating_add(u64::from_le_bytes(offset) as usize);
            self.prefetch(start..start.saturating_add(1));
        }
    }

    #[inline]
    pub fn ahead(&self, range: Range<usize>) -> Ahead<'_> {
        self.unchecked(&range).unwrap_or_default().into()
    }

    /// Has every block checked again on its next use.
    pub(super) fn forget_checks(&self) {
        self.sums.iter().chain([&self.data]).for_each(Level::forget_checks);
    }

    #[inline]
    fn unchecked(&self, range: &Range<usize>) -> Option<&[u8]> {
        self.source.mapping.as_ref()?.get(self.data.start..self.data.start + self.data.len)?.get(range.clone())
    }

    fn level(&self, depth: usize) -> &Level {
        if depth == 0 { &self.data } else { &self.sums[depth - 1] }
    }

    #[inline(never)]
    fn fetch(&self, depth: usize, range: Range<usize>, in_place: bool) -> Result<Cow<'_, [u8]>> {
        match &self.source.distant {
            Some(file) => self.fetch_distant(file, depth, range, in_place),
            None => self.fetch_here(depth, range, in_place),
        }
    }

    fn fetch_here(&self, depth: usize, range: Range<usize>, in_place: bool) -> Result<Cow<'_, [u8]>> {
        let level = self.level(depth);
        self.bound(level, &range)?;
        let whole = level.blocks_around(&range);
        let in_file = level.start + whole.start..level.start + whole.end;
        let Some(mapping) = self.source.mapping.as_ref().filter(|_| in_place) else {
            let mut bytes = self.source.copy(in_file.start as u64..in_file.end as u64)?;
            self.check(depth, level, whole.start, &bytes, false)?;
            bytes.truncate(range.end - whole.start);
            bytes.drain(..range.start - whole.start);
            return Ok(Cow::Owned(bytes));
        };
        let blocks = whole.start / BLOCK..whole.end.div_ceil(BLOCK);
        if !blocks.clone().all(|block| level.is_checked(block)) {
            if blocks.len() > 2 {
                mapping.read_ahead(in_file.clone());
            }
            self.check(depth, level, whole.start, &mapping[in_file], true)?;
            blocks.for_each(|block| level.mark_checked(block));
        }
        Ok(Cow::Borrowed(&mapping[level.start..][range]))
    }

    /// Compares whole blocks, found at `offset` in their level, with their sums, which are checked in turn.
    fn check(&self, depth: usize, level: &Level, offset: usize, blocks: &[u8], in_place: bool) -> Result<()> {
        let sums = offset / BLOCK * SUM_BYTES..(offset + blocks.len()).div_ceil(BLOCK) * SUM_BYTES;
        let root = self.entry.root();
        let expected =
            if depth == self.sums.len() { Cow::Borrowed(&root[..]) } else { self.fetch(depth + 1, sums, in_place)? };
        self.compare(depth, level.start + offset, blocks, &expected)
    }

    fn compare(&self, depth: usize, in_file: usize, blocks: &[u8], expected: &[u8]) -> Result<()> {
        match block_sums(blocks).zip(expected.as_chunks().0).position(|(found, &expected)| found != expected) {
            None => Ok(()),
            Some(bad) => {
                let segment =
                    if depth == 0 { self.entry.name() } else { format!("checksums of the {}", self.entry.name()) };
                Err(self.source.damaged(Damage::Checksum { segment, offset: (in_file + bad * BLOCK) as u64 }))
            }
        }
    }
}

/// Gets round damage to a segment's checksums. One block of them speaks for four megabytes of data.
///
/// The sum that each block of the data must have. `levels` are the places of the data and of each level above it.
///
/// A block of sums is trusted if the level above confirms it, either as it is stored or as it follows from the level
/// below. Any other becomes zeros, which fail the blocks below it: data and sums that only agree with each other may
/// be those of an older file, half overwritten.
fn trusted_sums(source: &Source, levels: &[Range<usize>], root: [u8; SUM_BYTES]) -> Vec<u8> {
    let read = |level: &Range<usize>, start: usize, len: usize| {
        let range = level.start + start..level.end.min(level.start + start + len);
        source.copy(range.start as u64..range.end as u64).unwrap_or_else(|_| vec![0; range.len()])
    };
    levels.windows(2).rev().fold(root.to_vec(), |above, pair| {
        let blocks = (0..pair[1].len()).step_by(BLOCK).zip(above.chunks(SUM_BYTES));
        let mend = |(start, sum): (usize, &[u8])| {
            let holds = |block: &Vec<u8>| block_sums(block).all(|found| found == sum);
            let stored = read(&pair[1], start, BLOCK);
            let below = || read(&pair[0], start / SUM_BYTES * BLOCK, BLOCK / SUM_BYTES * BLOCK);
            let lost = vec![0; stored.len()];
            let afresh = || Some(block_sums(&below()).flatten().collect()).filter(holds);
            Some(stored).filter(holds).or_else(afresh).unwrap_or(lost)
        };
        blocks.flat_map(mend).collect()
    })
}
