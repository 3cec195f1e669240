//! A part's segments, and its rows.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::column_index::ColumnIndex;
use crate::format::{IdKind, Manifest, Meta, SegmentKind, decode_record, id_filter};
use crate::kernels::Kernel;
use crate::storage::{Segment, Source, Verified, rounds};
use crate::types::limits::{DEFAULT_MEMORY, MAX_COLUMNS};
use crate::types::{
    Content, Damage, Document, Error, Position, Records, Result, RowKind, Rows, check_sizes, checkpoint,
};

/// What a scan asks of a server in one round.
pub const DISTANT_BYTES_AHEAD: usize = 32 << 20;

/// The segments of one file, by what they hold.
pub struct Segments {
    pub source: Arc<Source>,
    pub all: Vec<Arc<Segment>>,
}

impl Segments {
    pub fn find(&self, kind: SegmentKind, table: usize) -> Option<Arc<Segment>> {
        self.all.iter().find(|segment| segment.entry().is(kind, table)).cloned()
    }

    /// A segment that must be there, with a size that `fits`. So counts are bounded by the sizes of real segments
    /// before anything is allocated by them.
    pub fn need(&self, kind: SegmentKind, table: usize, fits: impl FnOnce(usize) -> bool) -> Result<Arc<Segment>> {
        let missing = Damage::Invalid { segment: "directory".to_owned(), offset: 0, problem: "a segment is missing" };
        let segment = self.find(kind, table).ok_or_else(|| self.source.damaged(missing))?;
        if fits(segment.len()) { Ok(segment) } else { Err(segment.invalid(0, "its size does not match the manifest")) }
    }

    pub fn exactly(&self, kind: SegmentKind, bytes: usize) -> Result<Arc<Segment>> {
        self.need(kind, 0, |len| len == bytes)
    }
}

pub struct Part {
    pub kernel: Kernel,
    pub manifest: Manifest,
    pub segments: Segments,
    /// Or the documents.
    pub vectors: Arc<Segment>,
    pub(super) ordinals: Arc<Segment>,
    /// The ids and their filter, unless rows are numbered.
    pub(super) ids: Option<(Arc<Segment>, Arc<Segment>)>,
    pub id_order: Arc<Segment>,
    /// One a column.
    pub(super) payloads: Vec<Arc<Segment>>,
    columns: Lazy<Vec<String>>,
    column_indexes: Lazy<Vec<Lazy<Option<Arc<ColumnIndex>>>>>,
}

/// A value that is made on first use, so that opening costs the same at any size.
pub struct Lazy<T>(OnceLock<T>);

impl<T> Lazy<T> {
    pub fn new() -> Self {
        Lazy(OnceLock::new())
    }

    #[inline]
    pub fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        self.0.get().map_or_else(|| make().map(|made| self.0.get_or_init(|| made)), Ok)
    }
}

impl Part {
    pub fn new(source: &Arc<Source>, all: &[Arc<Segment>]) -> Result<Self> {
        let segments = Segments { source: source.clone(), all: all.to_vec() };
        let manifest = segments.need(SegmentKind::Manifest, 0, |_| true)?.record(Manifest::is_sane)?;
        let rows = manifest.rows;
        let blobs = |kind, table| segments.need(kind, table, |len| len >= (rows + 1) * 8);
        let filter = || segments.exactly(SegmentKind::IdFilter, id_filter::words(rows) * 8);
        let columns = (0..MAX_COLUMNS).take_while(|&column| segments.find(SegmentKind::Payloads, column).is_some());
        Ok(Part {
            kernel: Kernel::chosen()?,
            vectors: match manifest.row_kind() {
                RowKind::Documents => blobs(SegmentKind::Documents, 0)?,
                _ => segments.exactly(SegmentKind::Vectors, rows * manifest.row_bytes())?,
            },
            ordinals: segments.exactly(SegmentKind::Ordinals, rows * 4)?,
            ids: match manifest.ids {
                IdKind::Numbered { .. } => None,
                IdKind::Int => Some((segments.exactly(SegmentKind::Ids, rows * 8)?, filter()?)),
                IdKind::Text => Some((blobs(SegmentKind::Ids, 0)?, filter()?)),
            },
            id_order: segments.exactly(SegmentKind::IdOrder, rows * 4)?,
            payloads: columns.map(|column| blobs(SegmentKind::Payloads, column)).collect::<Result<_>>()?,
            columns: Lazy::new(),
            column_indexes: Lazy::new(),
            manifest,
            segments,
        })
    }

    pub fn payload_columns(&self) -> usize {
        self.payloads.len()
    }

    /// The names of the payload columns.
    pub fn columns(&self) -> Result<&[String]> {
        let decode = |names: Arc<Segment>| names.record(|names: &Vec<String>| names.len() == self.payloads.len());
        Ok(self.columns.get(|| self.segments.find(SegmentKind::Columns, 0).map_or(Ok(Vec::new()), decode))?)
    }

    /// The index of one of [`Part::columns`], if it has one.
    pub fn column_index(&self, column: usize) -> Result<Option<&Arc<ColumnIndex>>> {
        let open = |segment| ColumnIndex::new(self.kernel, segment, self.manifest.rows).map(Arc::new);
        let all = self.column_indexes.get(|| Ok(self.payloads.iter().map(|_| Lazy::new()).collect()))?;
        Ok(all[column].get(|| self.segments.find(SegmentKind::ColumnIndex, column).map(open).transpose())?.as_ref())
    }

    pub fn meta(&self) -> Result<Meta> {
        self.segments.need(SegmentKind::Meta, 0, |_| true)?.record(|_| true)
    }

    /// Refuses queries that cannot be hashed or measured.
    pub fn check_queries<'a>(&self, queries: impl Into<Content<'a>>) -> Result<()> {
        let queries = queries.into();
        queries.check(self.manifest.row_kind(), self.manifest.dim, 0)?;
        check_sizes(queries, 0, DEFAULT_MEMORY)?;
        let zero = self.kernel.are_zero(self.manifest.metric(), queries).position(|is_zero| is_zero);
        zero.map_or(Ok(()), |row| Err(Error::ZeroQuery { row: row as u64 }))
    }

    #[inline]
    pub fn rows_range(&self, rows: Range<usize>) -> Range<usize> {
        rows.start * self.manifest.row_bytes()..rows.end * self.manifest.row_bytes()
    }

    #[inline(always)]
    pub fn rows(&self, rows: Range<usize>) -> Result<Verified<'_>> {
        self.vectors.read(self.rows_range(rows))
    }

    #[inline(always)]
    pub fn row(&self, position: Position) -> Result<Verified<'_>> {
        if self.manifest.row_kind() == RowKind::Documents {
            return self.blob(&self.vectors, position);
        }
        self.rows(position as usize..position as usize + 1)
    }

    /// The text or set whose bytes are `row`.
    pub fn document(&self, position: Position, row: &[u8]) -> Result<Document> {
        checkpoint()?;
        decode_record(row).ok_or_else(|| self.vectors.invalid(position as usize * 8, "a document is not valid"))
    }

    /// Appends a row's vector or document to `records`.
    pub fn copy_row(&self, position: Position, records: &mut Records) -> Result<()> {
        if self.manifest.row_kind() == RowKind::Documents {
            return self.document(position, &self.row(position)?).map(|document| records.documents.push(document));
        }
        let (Manifest { element, dim, .. }, start) = (self.manifest, records.values.len());
        element.decode(&self.row(position)?, dim, &mut records.values);
        Rows::new(&records.values[start..], dim)?.check(dim, 0).map_err(|_| {
            records.values.truncate(start);
            self.vectors.invalid(position as usize * self.manifest.row_bytes(), "a value is not finite")
        })
    }

    /// A row's values, as they were given.
    pub fn vector(&self, position: Position) -> Result<Vec<f32>> {
        let mut values = Vec::new();
        self.manifest.element.decode(&self.row(position)?, self.manifest.dim, &mut values);
        Ok(values)
    }

    /// Whether a read may have to wait for a server.
    #[inline]
    pub fn is_distant(&self) -> bool {
        self.segments.source.is_distant()
    }

    /// Whether a distant part had taken no round since its opening when this search began.
    pub fn is_untouched(&self) -> bool {
        self.segments.source.rounds() <= rounds::misses()
    }

    /// Whether reads are reaching the disk or a server, so that it pays to request several before waiting for any.
    #[inline]
    pub fn is_cold(&self) -> bool {
        self.segments.source.paging.is_cold() || self.is_distant()
    }

    /// Has the disk start on some rows, if the part is cold. Of a document, only its place is known beforehand.
    #[inline]
    pub fn request_rows(&self, positions: impl Iterator<Item = Position>) {
        /// More could push the first ones out of the cache again.
        const MOST: usize = 4096;
        let width = if self.manifest.row_kind() == RowKind::Documents { 8 } else { self.manifest.row_bytes() };
        for position in positions.take(if self.is_cold() { MOST } else { 0 }) {
            if self.is_distant() {
                // Any of them may be a result, whose id would take a round of its own.
                self.prefetch_id(position);
                if self.manifest.row_kind() == RowKind::Documents {
                    self.request_blob(&self.vectors, position);
                }
            }
            self.vectors.request(position as usize * width..(position as usize + 1) * width);
        }
    }

    /// Asks a server for the next documents of a scan, with their ids. Returns for how many it has asked.
    pub fn request_documents(&self, positions: impl Iterator<Item = Position> + Clone) -> Result<usize> {
        if !self.is_distant() {
            return Ok(usize::MAX);
        }
        let count = (DISTANT_BYTES_AHEAD * self.manifest.rows / self.vectors.len().max(1)).max(1);
        // The places of those after them come too, which spares the next call a round.
        for position in positions.clone().take(2 * count) {
            self.vectors.request(position as usize * 8..position as usize * 8 + 16);
        }
        for position in positions.take(count) {
            self.vectors.request(self.blob_range(&self.vectors, position)?);
            self.prefetch_id(position);
        }
        Ok(count)
    }

    #[inline(always)]
    pub fn prefetch_row(&self, position: Position) {
        /// The hardware follows a longer row by itself.
        const MOST_BYTES: usize = 2048;
        let range = self.rows_range(position as usize..position as usize + 1);
        self.vectors.prefetch(range.start..range.end.min(range.start + MOST_BYTES));
    }
}
