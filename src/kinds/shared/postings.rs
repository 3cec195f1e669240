//! A part's tables, each a list of entries for every bucket, and the codes that they share.

use std::ops::Range;
use std::sync::Arc;

use super::bucket_rows::BucketRows;
use super::plan::SCATTERED_CODE_COST;
use crate::format::postings::{PADDING, encode_starts, starts_bytes};
use crate::format::{Manifest, SegmentKind, Shape, key_filter};
use crate::part::{Lazy, Mask, Part};
use crate::scoring::{FilterMethod, Nearest};
use crate::storage::spill::Sorted;
use crate::storage::{Segment, SegmentWriter, Verified, Writer, rounds};
use crate::types::limits::MAX_CODE_BITS;
use crate::types::{Position, Result};

/// The sizes of a kind's postings.
#[derive(Debug, Clone, Copy)]
pub struct Layout {
    /// What a table keeps of one row while a part is built. It starts with the row's bucket, as a `u32`, and unless the tables
    /// share a code, ends with its own.
    pub posting_bytes: usize,
    /// The rows in an entry of a table in the file.
    pub entry_rows: usize,
    pub entry_bytes: usize,
    /// A row's code, if the tables share one.
    pub code_bytes: Option<usize>,
}

impl Layout {
    /// Entries that are positions alone, and one code a row.
    pub fn of_positions(shape: Shape) -> Self {
        Layout { posting_bytes: 4, entry_rows: 1, entry_bytes: 4, code_bytes: Some(shape.code_bytes()) }
    }

    /// The same, where [`Shape::bucket_of`] finds a key's bucket.
    pub fn of_keys(shape: Shape) -> Option<Self> {
        let fits = (1..=MAX_CODE_BITS).contains(&shape.code_bits) && shape.buckets >= 2;
        (fits && shape.buckets.is_power_of_two()).then(|| Layout::of_positions(shape))
    }
}

/// A table that is about to be written.
pub struct SortedTable<'a> {
    pub manifest: &'a Manifest,
    pub layout: Layout,
    pub number: usize,
    /// The rows in each bucket.
    pub counts: &'a [u32],
    /// By bucket, then by position, which is each one's tag.
    pub postings: &'a Sorted<'a>,
}

impl SortedTable<'_> {
    /// Writes where the buckets start, and then has `entries` write theirs.
    pub fn write(&self, writer: &mut Writer, entries: impl FnOnce(&mut SegmentWriter) -> Result<()>) -> Result<()> {
        let Layout { entry_rows, entry_bytes, .. } = self.layout;
        let starts = encode_starts(self.counts.iter().map(|&count| (count as usize).div_ceil(entry_rows)));
        let size_hint = starts.len() + self.manifest.hashed_rows() / entry_rows * entry_bytes;
        writer.segment((SegmentKind::Postings, self.number), size_hint, |out| {
            out.write(&starts).and_then(|()| entries(out))
        })
    }
}

/// One table's postings.
pub struct Table {
    pub segment: Arc<Segment>,
    /// The segment that says where each bucket starts, and from which offset on.
    starts: (Arc<Segment>, usize),
    first_entry: usize,
    entry_bytes: usize,
}

impl Table {
    #[inline(always)]
    fn start_of(&self, bucket: u32) -> Range<usize> {
        self.starts.1 + bucket as usize * 4..self.starts.1 + bucket as usize * 4 + 8
    }

    /// Hints that [`Table::bucket`] is about to be called.
    #[inline]
    pub fn prefetch_start(&self, bucket: u32) {
        self.starts.0.prefetch(self.start_of(bucket));
    }

    /// Where in the segment a bucket's entries lie. Reading them bounds the range.
    #[inline(always)]
    pub fn bucket(&self, bucket: u32) -> Result<Range<usize>> {
        let Range { start, end } = self.entries(bucket)?;
        Ok(self.first_entry + start * self.entry_bytes..self.first_entry + end * self.entry_bytes)
    }

    /// Where in the segment all its entries lie.
    pub fn all_entries(&self) -> Range<usize> {
        self.first_entry..self.segment.len()
    }

    /// The numbers of a bucket's entries.
    #[inline(always)]
    pub fn entries(&self, bucket: u32) -> Result<Range<usize>> {
        let starts = self.starts.0.read(self.start_of(bucket))?;
        let start = |i: usize| u32::from_le_bytes(starts.as_chunks().0[i]) as usize;
        Ok(start(0)..start(1))
    }

    /// Has the disk start on the entries of these buckets.
    pub fn request<'a>(lists: impl Iterator<Item = (&'a Table, u32)> + Clone) -> Result<()> {
        lists.clone().for_each(|(table, bucket)| table.starts.0.request(table.start_of(bucket)));
        lists
            .into_iter()
            .try_for_each(|(table, bucket)| table.bucket(bucket).map(|entries| table.segment.request(entries)))
    }

    /// Adds the positions in `entries` to `out`, in a part with `rows` hashed rows and shared codes.
    #[inline]
    pub fn add_positions(&self, entries: Range<usize>, rows: usize, out: &mut Vec<Position>) -> Result<()> {
        let bytes = self.segment.read(entries.clone())?;
        let positions = bytes.as_chunks().0.iter().map(|&position| Position::from_le_bytes(position));
        if positions.clone().fold(false, |is_out, position| is_out | (position >= rows as Position)) {
            return Err(self.segment.invalid(entries.start, "a position is out of range"));
        }
        out.extend(positions);
        Ok(())
    }
}

pub struct Postings {
    pub part: Arc<Part>,
    pub layout: Layout,
    pub tables: Vec<Table>,
    codes: Option<Arc<Segment>>,
    /// Under inner product: the longest residual in each bucket.
    spreads: Option<Arc<Segment>>,
    /// Each row's sketch and its links to its neighbours, if those are the faster way.
    pub links: Option<Arc<Segment>>,
    /// Which keys the tables may have.
    pub key_filter: Option<Arc<Segment>>,
    bucket_rows: Lazy<BucketRows>,
}

impl Postings {
    pub fn new(part: Arc<Part>, layout: Layout) -> Result<Self> {
        let Part { manifest, segments, .. } = &*part;
        let (first_entry, entry_bytes) = (starts_bytes(manifest.shape.buckets), layout.entry_bytes);
        let copy = segments.find(SegmentKind::BucketStarts, 0).filter(|_| part.is_distant());
        let copy = copy
            .map(|_| segments.exactly(SegmentKind::BucketStarts, manifest.shape.tables * first_entry))
            .transpose()?;
        let table = |table| {
            let segment = segments.need(SegmentKind::Postings, table, |len| len >= first_entry)?;
            let starts = copy.clone().map_or_else(|| (segment.clone(), 0), |copy| (copy, table * first_entry));
            Ok(Table { segment, starts, first_entry, entry_bytes })
        };
        let codes = layout.code_bytes.map(|bytes| segments.exactly(SegmentKind::Codes, manifest.hashed_rows() * bytes));
        let spreads =
            manifest.has_spreads().then(|| segments.exactly(SegmentKind::Spreads, manifest.shape.buckets * 4));
        let tables = (0..manifest.shape.tables).map(table).collect::<Result<_>>()?;
        let links = segments.find(SegmentKind::Links, 0);
        let key_filter = segments.find(SegmentKind::KeyFilter, 0);
        let key_filter =
            key_filter.map(|_| segments.exactly(SegmentKind::KeyFilter, key_filter::bytes(manifest.shape)));
        Ok(Postings {
            key_filter: key_filter.transpose()?,
            tables,
            links,
            codes: codes.transpose()?,
            spreads: spreads.transpose()?,
            layout,
            part,
            bucket_rows: Lazy::new(),
        })
    }

    /// Asks for where the buckets start, unless that is so much that a search should fetch only its own.
    pub fn request_starts(&self) {
        const MOST_BYTES: usize = 2 << 20;
        if self.tables.iter().map(|table| table.first_entry).sum::<usize>() <= MOST_BYTES {
            self.tables
                .iter()
                .for_each(|table| table.starts.0.request(table.starts.1..table.starts.1 + table.first_entry));
        }
    }

    fn all_starts(&self) -> Result<Vec<u8>> {
        Ok(self
            .tables
            .iter()
            .map(|table| Ok(table.segment.copy(0..table.first_entry)?.to_vec()))
            .collect::<Result<Vec<_>>>()?
            .concat())
    }

    /// Adds a copy of where the buckets start, if that is small enough to come from a server with the end of the file.
    pub fn write_starts(&self, writer: &mut Writer) -> Result<()> {
        const MOST_BYTES: usize = 36 << 10;
        let has_many = self.part.segments.find(SegmentKind::FirstRows, 0).is_some();
        let is_small = self.tables.iter().map(|table| table.first_entry).sum::<usize>() <= MOST_BYTES;
        if has_many && is_small { writer.bytes(SegmentKind::BucketStarts, &self.all_starts()?) } else { Ok(()) }
    }

    /// Fails unless any such copy agrees with the tables.
    pub fn confirm_starts(&self) -> Result<()> {
        let Some(copy) = self.part.segments.find(SegmentKind::BucketStarts, 0) else { return Ok(()) };
        let agree = *copy.copy(0..copy.len())? == self.all_starts()?;
        if agree { Ok(()) } else { Err(copy.invalid(0, "they are not those of the tables")) }
    }

    pub fn codes(&self) -> Result<&Segment> {
        self.codes.as_deref().ok_or_else(|| self.tables[0].segment.invalid(0, "the family has no shared codes"))
    }

    /// Given a key for each table, the tables in which a row may have it.
    pub fn tables_that_may_hold(&self, keys: &[u64]) -> Result<Vec<usize>> {
        let Some(filter) = &self.key_filter else { return Ok((0..keys.len()).collect()) };
        let probe = |(table, &key)| key_filter::probe(self.part.manifest.shape, table, key);
        let (probes, mut tables): (Vec<(usize, u64)>, _) = (keys.iter().enumerate().map(probe).collect(), Vec::new());
        let fetch = if self.part.is_cold() { Segment::request } else { Segment::prefetch };
        probes.iter().for_each(|&(word, _)| fetch(filter, 8 * word..8 * word + 8));
        for (table, (word, bits)) in probes.into_iter().enumerate() {
            tables.extend((u64::from_le_bytes(filter.value(word)?) & bits == bits).then_some(table));
        }
        Ok(tables)
    }

    pub fn spreads(&self) -> Result<Option<Verified<'_>>> {
        self.spreads.as_ref().map(|spreads| spreads.read(0..spreads.len())).transpose()
    }

    /// Has the disk start on the codes of some rows, if the part is cold.
    pub fn request_codes(&self, positions: &[Position]) {
        let width = self.part.manifest.shape.code_bytes();
        for codes in self.codes.iter().filter(|_| self.part.is_cold()) {
            positions.iter().for_each(|&at| codes.request(at as usize * width..(at as usize + 1) * width));
        }
    }

    /// Which rows each bucket of the first table has.
    pub fn bucket_rows(&self) -> Result<&BucketRows> {
        let stored = self.part.segments.find(SegmentKind::FirstRows, 0);
        let read = || self.read_bucket_rows(stored.as_deref()).map(BucketRows::new);
        self.bucket_rows.get(|| self.tables[0].segment.read_to_keep(read))
    }

    /// Fails unless any list of the buckets' first rows agrees with the buckets.
    pub fn confirm_first_rows(&self) -> Result<()> {
        let Some(stored) = self.part.segments.find(SegmentKind::FirstRows, 0) else { return Ok(()) };
        let agree = self.read_bucket_rows(Some(&stored))? == self.read_bucket_rows(None)?;
        if agree { Ok(()) } else { Err(stored.invalid(0, "they are not those of the buckets")) }
    }

    /// For each bucket and for the end: its first row, and where its entries start. Without a `list` of those rows, it
    /// reads one position of each bucket.
    fn read_bucket_rows(&self, list: Option<&Segment>) -> Result<Vec<(Position, usize)>> {
        let (table, Layout { entry_rows, entry_bytes, .. }) = (&self.tables[0], self.layout);
        let buckets = (0..self.part.manifest.shape.buckets as u32).map(|bucket| table.bucket(bucket));
        let buckets: Vec<Range<usize>> = buckets.collect::<Result<_>>()?;
        let first = |entries: &Range<usize>| entries.start + entry_bytes - 4 * entry_rows;
        for entries in buckets.iter().filter(|_| list.is_none() && self.part.is_cold()) {
            table.segment.request(first(entries)..first(entries) + 4);
        }
        let mut starts = vec![(self.part.manifest.hashed_rows() as Position, table.segment.len())];
        for (bucket, entries) in buckets.iter().enumerate().rev() {
            let next = starts[starts.len() - 1].0;
            let own = || list.map_or_else(|| table.segment.value(first(entries) / 4), |list| list.value(bucket));
            starts.push((if entries.is_empty() { next } else { Position::from_le_bytes(own()?) }, entries.start));
        }
        starts.reverse();
        if starts[0].0 != 0 || !starts.is_sorted_by_key(|start| start.0) {
            return Err(list.unwrap_or(&table.segment).invalid(0, "its rows are not in the order of its buckets"));
        }
        Ok(starts)
    }

    /// The rows that a search may return, if they are so few that it should compare their shared codes alone.
    pub fn list_if_few(&self, nearest: &mut Nearest) -> Result<Option<Vec<Position>>> {
        let is_few = |mask: &&Mask| mask.expected_rows() * SCATTERED_CODE_COST < self.part.manifest.hashed_rows();
        let Some(mask) = nearest.mask().filter(is_few) else { return Ok(None) };
        nearest.filter_by(FilterMethod::ListRows);
        mask.list().map(Some)
    }

    /// Replaces `distances` with the bits in which the shared code of each of some rows differs from `query`.
    pub fn distances_of(&self, query: &[u8], positions: &[Position], distances: &mut Vec<u16>) -> Result<()> {
        const AT_ONCE: usize = 64;
        let (codes, mut gathered) = (self.codes()?, Vec::with_capacity(AT_ONCE * query.len()));
        let bytes = |&position: &Position| position as usize * query.len()..(position as usize + 1) * query.len();
        self.request_codes(positions);
        distances.resize(positions.len(), 0);
        for (some, distances) in positions.chunks(AT_ONCE).zip(distances.chunks_mut(AT_ONCE)) {
            some.iter().for_each(|position| codes.prefetch(bytes(position)));
            gathered.clear();
            some.iter().try_for_each(|position| codes.read(bytes(position)).map(|code| gathered.extend(&*code)))?;
            self.part.kernel.hamming(query, &gathered, distances);
        }
        Ok(())
    }

    /// Hands `take` the number of rows in each bucket of a table.
    pub fn count_rows(&self, table: usize, mut take: impl FnMut(usize)) -> Result<()> {
        let buckets = self.part.manifest.shape.buckets;
        let count = |bucket: usize| self.count_bucket(&self.tables[table], bucket as u32);
        if !self.part.is_distant() || self.layout.entry_rows == 1 {
            return (0..buckets).try_for_each(|bucket| count(bucket).map(&mut take));
        }
        let counts = match table {
            0 => self.bucket_rows().map(|rows| (0..buckets as u32).map(|bucket| rows.rows(bucket).len()).collect()),
            _ => rounds::overlapped(buckets, count),
        };
        counts.map(|counts| counts.into_iter().for_each(take))
    }

    /// Positions end every entry, and only the last entry can hold padding.
    fn count_bucket(&self, table: &Table, bucket: u32) -> Result<usize> {
        let (entries, Layout { entry_rows, entry_bytes, .. }) = (table.bucket(bucket)?, self.layout);
        table.segment.check_range(&entries)?;
        if entries.is_empty() || entry_rows == 1 {
            return Ok(entries.len() / entry_bytes);
        }
        if self.part.is_distant() {
            table.segment.request(entries.end - 4 * entry_rows..entries.end);
        }
        let last = table.segment.read(entries.end - 4 * entry_rows..entries.end)?;
        let padding = last.as_chunks().0.iter().filter(|&&at| at == PADDING.to_le_bytes()).count();
        Ok(entries.len() / entry_bytes * entry_rows - padding)
    }
}
