//! One file's segments, by what they mean.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::disk::{Segment, Source, Verified};
use crate::format::postings::{entry_size, starts_bytes};
use crate::format::{Calibration, IdKind, Kind, Manifest, Meta, decode_record, id_filter};
use crate::hash::{Parameters, check_sizes};
use crate::kernels::Kernel;
use crate::types::limits::{DEFAULT_MEMORY, MAX_COLUMNS};
use crate::types::{Content, Damage, Document, Error, Family, Position, Records, Result, Rows};

pub struct Part {
    pub kernel: Kernel,
    pub manifest: Manifest,
    pub source: Arc<Source>,
    /// Or the documents.
    pub vectors: Arc<Segment>,
    pub tables: Vec<Table>,
    /// The codes that all tables share, in the families that have them.
    codes: Option<Arc<Segment>>,
    /// For `voronoi` under inner product: the longest residual in each bucket.
    spreads: Option<Arc<Segment>>,
    pub(super) ordinals: Arc<Segment>,
    /// The ids and their filter, unless rows are numbered.
    pub(super) ids: Option<(Arc<Segment>, Arc<Segment>)>,
    pub id_order: Arc<Segment>,
    /// One a column.
    pub(super) payloads: Vec<Arc<Segment>>,
    columns: Option<Lazy<Vec<String>>>,
    meta: Arc<Segment>,
    parameters: Lazy<Parameters>,
    /// Absent in a flat part, and while the builder is measuring it.
    calibration: Option<Lazy<Calibration>>,
}

/// A record that is decoded on first use, so that opening costs the same at any size.
struct Lazy<T>(Arc<Segment>, OnceLock<T>);

impl<T: serde::de::DeserializeOwned> Lazy<T> {
    #[inline]
    fn get(&self, is_sane: impl FnOnce(&T) -> bool) -> Result<&T> {
        if let Some(record) = self.1.get() {
            return Ok(record);
        }
        let record = self.0.record(is_sane)?;
        Ok(self.1.get_or_init(|| record))
    }
}

/// One table's postings.
pub struct Table {
    pub segment: Arc<Segment>,
    first_entry: usize,
    entry_bytes: usize,
}

impl Table {
    /// Hints that [`Table::bucket`] is about to be called.
    #[inline]
    pub fn prefetch_start(&self, bucket: u32) {
        self.segment.prefetch(bucket as usize * 4..bucket as usize * 4 + 1);
    }

    /// Where in the segment a bucket's entries lie. Reading them bounds the range.
    #[inline]
    pub fn bucket(&self, bucket: u32) -> Result<Range<usize>> {
        let starts = self.segment.read(bucket as usize * 4..bucket as usize * 4 + 8)?;
        let place =
            |i: usize| self.first_entry + u32::from_le_bytes(starts.as_chunks().0[i]) as usize * self.entry_bytes;
        Ok(place(0)..place(1))
    }

    /// Has the disk start on the entries of these buckets.
    pub fn request<'a>(lists: impl Iterator<Item = (&'a Table, u32)> + Clone) -> Result<()> {
        lists.clone().for_each(|(table, bucket)| table.segment.request(bucket as usize * 4..bucket as usize * 4 + 8));
        lists
            .into_iter()
            .try_for_each(|(table, bucket)| table.bucket(bucket).map(|entries| table.segment.request(entries)))
    }

    /// Adds the positions in `entries` to `out`, in a part with `rows` hashed rows and shared codes.
    #[inline]
    pub(super) fn add_positions(&self, entries: Range<usize>, rows: usize, out: &mut Vec<Position>) -> Result<()> {
        let bytes = self.segment.read(entries.clone())?;
        let positions = bytes.as_chunks().0.iter().map(|&position| Position::from_le_bytes(position));
        if positions.clone().fold(false, |is_out, position| is_out | (position >= rows as Position)) {
            return Err(self.segment.invalid(entries.start, "a position is out of range"));
        }
        out.extend(positions);
        Ok(())
    }
}

impl Part {
    pub fn new(kernel: Kernel, source: &Arc<Source>, segments: &[Arc<Segment>]) -> Result<Self> {
        let find = |kind, table| segments.iter().find(|segment| segment.entry().is(kind, table)).cloned();
        let missing =
            || Damage::Invalid { segment: "directory".to_owned(), offset: 0, problem: "a segment is missing" };
        let need = |kind, table| find(kind, table).ok_or_else(|| source.damaged(missing()));
        // Counts are bounded by the sizes of real segments before anything is allocated by them.
        let sized = |kind, table, fits: &dyn Fn(usize) -> bool| {
            let segment = need(kind, table)?;
            if fits(segment.len()) {
                Ok(segment)
            } else {
                Err(segment.invalid(0, "its size does not match the manifest"))
            }
        };
        let exactly = |kind, bytes: usize| sized(kind, 0, &|len| len == bytes);

        let manifest = need(Kind::Manifest, 0)?.record(Manifest::is_sane)?;
        let (Manifest { rows, shape, .. }, family) = (manifest, manifest.family());
        let (first_entry, entry_bytes) = (starts_bytes(shape.buckets), entry_size(family, shape).1);
        let table = |table| {
            Ok(Table { segment: sized(Kind::Postings, table, &|len| len >= first_entry)?, first_entry, entry_bytes })
        };
        let blobs = |kind, table| sized(kind, table, &|len| len >= (rows + 1) * 8);
        let filter = || exactly(Kind::IdFilter, id_filter::words(rows) * 8);
        let columns = (0..MAX_COLUMNS).take_while(|&column| find(Kind::Payloads, column).is_some());
        let is_voronoi = family == Family::Voronoi;
        Ok(Part {
            kernel,
            source: source.clone(),
            vectors: if manifest.dim == 0 {
                blobs(Kind::Documents, 0)?
            } else {
                exactly(Kind::Vectors, rows * manifest.row_bytes())?
            },
            tables: (0..shape.tables).map(table).collect::<Result<_>>()?,
            codes: (!is_voronoi)
                .then(|| exactly(Kind::Codes, manifest.hashed_rows() * shape.code_bytes()))
                .transpose()?,
            spreads: manifest.has_spreads().then(|| exactly(Kind::Spreads, shape.buckets * 4)).transpose()?,
            ordinals: exactly(Kind::Ordinals, rows * 4)?,
            ids: match manifest.ids {
                IdKind::Numbered { .. } => None,
                IdKind::Int => Some((exactly(Kind::Ids, rows * 8)?, filter()?)),
                IdKind::Text => Some((blobs(Kind::Ids, 0)?, filter()?)),
            },
            id_order: exactly(Kind::IdOrder, rows * 4)?,
            payloads: columns.map(|column| blobs(Kind::Payloads, column)).collect::<Result<_>>()?,
            columns: find(Kind::Columns, 0).map(|segment| Lazy(segment, OnceLock::new())),
            meta: need(Kind::Meta, 0)?,
            parameters: Lazy(need(Kind::Parameters, 0)?, OnceLock::new()),
            calibration: find(Kind::Calibration, 0).map(|segment| Lazy(segment, OnceLock::new())),
            manifest,
        })
    }

    #[inline]
    pub fn parameters(&self) -> Result<&Parameters> {
        let Manifest { recipe, shape, dim, .. } = &self.manifest;
        self.parameters.get(|parameters| parameters.fit(recipe.family, *shape, *dim))
    }

    pub fn calibration(&self) -> Result<Option<&Calibration>> {
        self.calibration.as_ref().map(|lazy| lazy.get(Calibration::is_sane)).transpose()
    }

    pub fn payload_columns(&self) -> usize {
        self.payloads.len()
    }

    /// The names of the payload columns.
    pub fn columns(&self) -> Result<&[String]> {
        self.columns.as_ref().map_or(Ok(&[]), |lazy| Ok(lazy.get(|names| names.len() == self.payloads.len())?))
    }

    pub fn meta(&self) -> Result<Meta> {
        self.meta.record(|_| true)
    }

    /// Refuses queries that cannot be hashed or measured.
    pub fn check_queries<'a>(&self, queries: impl Into<Content<'a>>) -> Result<()> {
        let queries = queries.into();
        queries.check(self.manifest.dim, 0)?;
        check_sizes(queries, 0, DEFAULT_MEMORY)?;
        let zero = self.kernel.are_zero(self.manifest.metric(), queries).position(|is_zero| is_zero);
        zero.map_or(Ok(()), |row| Err(Error::ZeroQuery { row: row as u64 }))
    }

    pub fn codes(&self) -> Result<&Segment> {
        self.codes.as_deref().ok_or_else(|| self.parameters.0.invalid(0, "the family has no shared codes"))
    }

    pub fn spreads(&self) -> Result<Option<Verified<'_>>> {
        self.spreads.as_ref().map(|spreads| spreads.read(0..spreads.len())).transpose()
    }

    #[inline]
    fn rows_range(&self, rows: Range<usize>) -> Range<usize> {
        rows.start * self.manifest.row_bytes()..rows.end * self.manifest.row_bytes()
    }

    #[inline]
    pub fn rows(&self, rows: Range<usize>) -> Result<Verified<'_>> {
        self.vectors.read(self.rows_range(rows))
    }

    #[inline]
    pub fn row(&self, position: Position) -> Result<Verified<'_>> {
        if self.manifest.dim == 0 {
            return self.blob(&self.vectors, position);
        }
        self.rows(position as usize..position as usize + 1)
    }

    /// The text or set whose bytes are `row`.
    pub fn document(&self, position: Position, row: &[u8]) -> Result<Document> {
        decode_record(row).ok_or_else(|| self.vectors.invalid(position as usize * 8, "a document is not valid"))
    }

    /// Appends a row's vector or document to `records`.
    pub fn copy_row(&self, position: Position, records: &mut Records) -> Result<()> {
        match self.manifest.dim {
            0 => records.documents.push(self.document(position, &self.row(position)?)?),
            _ => {
                let vector = self.vector(position)?;
                let at = position as usize * self.manifest.row_bytes();
                let checked = Rows::new(&vector, vector.len())?.check(vector.len(), 0);
                checked.map_err(|_| self.vectors.invalid(at, "a value is not finite"))?;
                records.values.extend(vector);
            }
        }
        Ok(())
    }

    /// A row's values, as they were given.
    pub fn vector(&self, position: Position) -> Result<Vec<f32>> {
        let mut values = Vec::new();
        self.manifest.element.decode(&self.row(position)?, &mut values);
        Ok(values)
    }

    /// Whether reads are reaching the disk, so that it pays to request several before waiting for any.
    #[inline]
    pub fn is_cold(&self) -> bool {
        self.source.paging.is_cold()
    }

    /// Has the disk start on some rows, if the part is cold. Of a document, only its place is known beforehand.
    #[inline]
    pub fn request_rows(&self, positions: impl Iterator<Item = Position>) {
        /// More could push the first ones out of the cache again.
        const MOST: usize = 4096;
        let width = if self.manifest.dim == 0 { 8 } else { self.manifest.row_bytes() };
        for position in positions.take(if self.is_cold() { MOST } else { 0 }) {
            self.vectors.request(position as usize * width..(position as usize + 1) * width);
        }
    }

    /// The same for their shared codes.
    pub(super) fn request_codes(&self, positions: &[Position]) {
        let width = self.manifest.shape.code_bytes();
        for codes in self.codes.iter().filter(|_| self.is_cold()) {
            positions.iter().for_each(|&at| codes.request(at as usize * width..(at as usize + 1) * width));
        }
    }

    #[inline]
    pub fn prefetch_row(&self, position: Position) {
        /// The hardware follows a longer row by itself.
        const MOST_BYTES: usize = 2048;
        let range = self.rows_range(position as usize..position as usize + 1);
        self.vectors.prefetch(range.start..range.end.min(range.start + MOST_BYTES));
    }
}
