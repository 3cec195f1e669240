//! The list of a file's segments.

use std::ops::Range;

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{ENVELOPE_BYTES, Footer, Header, Refusal, VERSION, levels};
use crate::types::named;

const ENTRY_BYTES: usize = size_of::<Entry>();

const MAX_SEGMENTS: u32 = 4096;
/// The longest directory.
pub const DIRECTORY_BYTES: u64 = MAX_SEGMENTS as u64 * ENTRY_BYTES as u64;

named! {
    /// What a segment holds. A file stores its place in this list, from 1.
    SegmentKind as "kind of segment" {
        Manifest = "manifest",
        Meta = "metadata",
        Parameters = "parameters",
        Postings = "postings",
        Spreads = "spreads",
        Codes = "codes",
        Vectors = "vectors",
        Ordinals = "ordinals",
        Ids = "ids",
        IdOrder = "id order",
        /// Effort by `k` alone, which is too little for some queries. Version 1 requires it, so it is written empty.
        FixedEfforts = "fixed efforts",
        IdFilter = "id filter",
        Columns = "column names",
        Payloads = "payloads",
        Documents = "documents",
        Calibration = "calibration",
        Links = "links",
        ColumnIndex = "index",
        FirstRows = "first rows",
        KeyFilter = "key filter",
        BucketStarts = "bucket starts",
    }
}

#[derive(Debug, Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Entry {
    kind: U16,
    table: U16,
    /// The format version that a reader needs in order to use the file; 0 if it may skip this segment.
    needs_version: U32,
    offset: U64,
    bytes: U64,
    root: [u8; 4],
    reserved: [u8; 4],
}

/// The entry of a segment that is yet to be written, by its kind and its table.
impl From<(SegmentKind, usize)> for Entry {
    fn from((kind, table): (SegmentKind, usize)) -> Self {
        let needs_version = u32::from((kind as u16) < SegmentKind::Calibration as u16).into();
        let (kind, table) = ((kind as u16 + 1).into(), (table as u16).into());
        Entry { kind, table, needs_version, offset: U64::ZERO, bytes: U64::ZERO, root: [0; 4], reserved: [0; 4] }
    }
}

impl Entry {
    pub fn placed(self, data: Range<u64>, root: [u8; 4]) -> Self {
        Entry { offset: data.start.into(), bytes: (data.end - data.start).into(), root, ..self }
    }

    pub fn is(&self, kind: SegmentKind, table: usize) -> bool {
        self.kind.get() == kind as u16 + 1 && usize::from(self.table.get()) == table
    }

    /// Where the data lies in the file.
    pub fn data(&self) -> Range<u64> {
        self.offset.get()..self.offset.get() + self.bytes.get()
    }

    /// Where the data and its checksums end.
    pub fn end(&self) -> u64 {
        levels(self.data()).last().map_or(0, |level| level.end)
    }

    pub fn root(&self) -> [u8; 4] {
        self.root
    }

    /// What messages call the segment.
    pub fn name(&self) -> String {
        match SegmentKind::ALL.get(usize::from(self.kind.get()).wrapping_sub(1)) {
            Some(kind @ SegmentKind::Postings) => format!("{kind} of table {}", self.table),
            Some(kind @ (SegmentKind::Payloads | SegmentKind::ColumnIndex)) => {
                format!("{kind} of column {}", self.table)
            }
            Some(kind) => kind.to_string(),
            None => format!("segment of kind {}", self.kind),
        }
    }
}

impl Footer {
    /// Where the directory lies in a file that starts and ends with these bytes, if they are sound.
    #[cfg(feature = "remote")]
    pub fn directory_of(head: &[u8], tail: &[u8], file_bytes: u64) -> Option<Range<u64>> {
        let (first, last) = (head.first_chunk::<ENVELOPE_BYTES>()?, tail.last_chunk::<ENVELOPE_BYTES>()?);
        let header = Header::decode(first, last, file_bytes).ok()?;
        Footer::decode(last, &header).and_then(|footer| footer.directory(file_bytes)).ok()
    }

    /// Where the directory lies in a file of `file_bytes` bytes.
    pub fn directory(&self, file_bytes: u64) -> Result<Range<u64>, Refusal> {
        let end = file_bytes - ENVELOPE_BYTES as u64;
        let start = end.checked_sub(u64::from(self.segments.get()) * ENTRY_BYTES as u64);
        let start = start.filter(|&start| start >= ENVELOPE_BYTES as u64 && self.segments.get() <= MAX_SEGMENTS);
        start.map(|start| start..end).ok_or_else(|| Refusal::invalid("footer", end, "too many segments"))
    }
}

/// The entries of the directory at `offset`. They lie in order, between the header and the directory.
pub fn decode_directory(bytes: &[u8], offset: u64, footer: &Footer) -> Result<Vec<Entry>, Refusal> {
    if crc32fast::hash(bytes) != footer.directory_sum.get() {
        return Err(Refusal::checksum("directory", offset));
    }
    decode_entries(bytes, offset)
}

/// Finds the directory of a file of `bytes` bytes whose header, footer or size is wrong. `end_of` gives the last bytes
/// before an offset. A sound footer still vouches for the directory: a wrong kind would pass one segment off as another.
pub fn recover_directory(
    first: &[u8],
    bytes: u64,
    end_of: impl Fn(u64) -> Vec<u8>,
) -> Option<(Header, Range<u64>, Vec<Entry>)> {
    let sound = Header::if_sound(first);
    let bytes = sound.as_ref().map_or(bytes, Header::file_bytes);
    let (last, end) = (end_of(bytes), bytes.checked_sub(ENVELOPE_BYTES as u64)?);
    let (listed, footer) = last.split_last_chunk::<ENVELOPE_BYTES>()?;
    let header = sound.or_else(|| Header::from_footer(footer, bytes))?;
    let is_first = |entry: Entry| entry.is(SegmentKind::Manifest, 0) && entry.offset.get() == ENVELOPE_BYTES as u64;
    let count =
        listed.rchunks_exact(ENTRY_BYTES).position(|entry| Entry::read_from_bytes(entry).is_ok_and(is_first))? + 1;
    let start = end - (count * ENTRY_BYTES) as u64;
    let listed = &listed[listed.len() - count * ENTRY_BYTES..];
    let entries = match Footer::decode(footer, &header) {
        Ok(footer) => decode_directory(listed, start, &footer),
        Err(_) => decode_entries(listed, start),
    };
    Some((header, start..end, entries.ok()?))
}

fn decode_entries(bytes: &[u8], offset: u64) -> Result<Vec<Entry>, Refusal> {
    let entries: Vec<Entry> =
        bytes.chunks(ENTRY_BYTES).filter_map(|entry| Entry::read_from_bytes(entry).ok()).collect();
    if let Some(needed) = entries.iter().map(|entry| entry.needs_version.get()).max().filter(|&needed| needed > VERSION)
    {
        return Err(Refusal::NeedsVersion(needed));
    }
    let mut free = ENVELOPE_BYTES as u64;
    for entry in &entries {
        if !(free..=offset).contains(&entry.offset.get()) || entry.bytes.get() > offset || entry.end() > offset {
            return Err(Refusal::invalid("directory", offset, "a segment is out of place"));
        }
        if entry.needs_version != 0 && !(1..=SegmentKind::ALL.len()).contains(&entry.kind.get().into()) {
            return Err(Refusal::invalid("directory", offset, "a required segment is of no known kind"));
        }
        free = entry.end();
    }
    Ok(entries)
}
