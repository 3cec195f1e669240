//! Reading the keys of a column index.

use std::cmp::Ordering;
use std::ops::{ControlFlow, Range};
use std::sync::{Arc, OnceLock};

use super::bisection::read_middle;
use crate::format::column_index::{
    Areas, BLOCK_KEYS, Block, Place, Span, Summary, TRAILER_BYTES, bitmap_bytes, code_bytes,
};
use crate::format::column_key::{Class, ITEM, Key, is_items};
use crate::format::decode_record;
use crate::kernels::Kernel;
use crate::storage::{Segment, Verified};
use crate::types::{Error, Result};

pub struct ColumnIndex {
    pub(super) kernel: Kernel,
    pub(super) segment: Arc<Segment>,
    pub rows: usize,
    pub summary: Summary,
    areas: Areas,
    /// The column's own values, and the items of those that are lists.
    outermost: [OnceLock<Arc<Keys>>; 2],
}

/// The keys that have one path.
pub struct Keys {
    pub path: Vec<u8>,
    /// The keys of each class that it has.
    pub sections: Vec<(Class, Span)>,
    /// Whether they are the items of lists, so that a row may have several.
    pub is_items: bool,
    pub codes: Option<Codes>,
}

/// Where the code of each row's key lies. It is stored less `first` and plus 1, or as 0 if the row has none.
#[derive(Clone, Copy)]
pub struct Codes {
    pub start: usize,
    pub width: usize,
    pub first: usize,
    pub keys: usize,
}

impl Keys {
    pub fn span_of(&self, class: Class) -> Option<Span> {
        self.sections.iter().find(|(own, _)| *own == class).map(|(_, span)| span.clone())
    }

    /// One of the field's keys of this class, without the path.
    #[inline]
    pub fn key<'a>(&self, class: Class, key: &'a [u8]) -> Key<'a> {
        Key { class, bytes: key.get(self.path.len() + 1..).unwrap_or_default() }
    }
}

impl ColumnIndex {
    pub fn new(kernel: Kernel, segment: Arc<Segment>, rows: usize) -> Result<Self> {
        let end = segment.len().saturating_sub(TRAILER_BYTES);
        let len = u32::from_le_bytes(segment.copy(end..end + TRAILER_BYTES)?.as_chunks().0[0]) as usize;
        let start = end.saturating_sub(len);
        let summary: Option<Summary> = decode_record(&segment.copy(start..end)?);
        let Some((areas, summary)) = summary.and_then(|summary| Some((summary.areas(rows, start)?, summary))) else {
            return Err(segment.invalid(start, "not a valid record"));
        };
        Ok(ColumnIndex { kernel, segment, rows, summary, areas, outermost: Default::default() })
    }

    /// The keys with this path.
    pub fn field(&self, path: &[u8]) -> Result<Arc<Keys>> {
        let kept = match path {
            [] => &self.outermost[0],
            [ITEM] => &self.outermost[1],
            _ => return self.find_field(path, false),
        };
        let find = || self.find_field(path, true).map(|found| kept.get_or_init(|| found).clone());
        kept.get().cloned().map_or_else(find, Ok)
    }

    fn find_field(&self, path: &[u8], is_kept: bool) -> Result<Arc<Keys>> {
        let find = || {
            let end = Place { code: self.summary.keys, listed: self.summary.listed };
            let (mut start, mut sections) =
                (self.partition_point(Place::default()..end, |key| key < path)?, Vec::new());
            // Each class comes after the one before, so that a forged index has few as well.
            let mut least = 0;
            loop {
                let mut class = None;
                self.scan(start..end, |_, key| {
                    class = key.strip_prefix(path).and_then(|rest| Class::of_byte(*rest.first()?));
                    ControlFlow::Break(())
                })?;
                let Some(class) = class.filter(|&class| class as u8 >= least) else { break };
                let is_own = |key: &[u8]| key.starts_with(path) && key.get(path.len()) == Some(&(class as u8));
                let next = self.partition_point(start..end, is_own)?;
                sections.push((class, std::mem::replace(&mut start, next)..next));
                least = class as u8 + 1;
            }
            let first = sections.first().map(|(_, span)| span.start.code);
            let mut coded = self.summary.coded.iter().zip(&self.areas.codes);
            let codes = coded.find(|((own, _), _)| Some(*own) == first);
            let codes = codes.map(|(&(first, keys), &start)| Codes {
                start,
                width: code_bytes(keys),
                first,
                keys: keys.min(self.summary.keys),
            });
            Ok(Arc::new(Keys { path: path.to_vec(), sections, is_items: is_items(path), codes }))
        };
        if is_kept { self.segment.read_to_keep(find) } else { find() }
    }

    #[cold]
    fn bad_keys(&self) -> Error {
        self.segment.invalid(self.areas.blocks, "its keys are not valid")
    }

    #[inline]
    fn block(&self, block: usize) -> Result<Verified<'_>> {
        let at = self.areas.block_ends + block * 8;
        let ends = self.segment.read(at..at + 16)?;
        let end = |i: usize| (u64::from_le_bytes(ends.as_chunks().0[i]) as usize).saturating_add(self.areas.blocks);
        self.segment.read(end(0)..end(1))
    }

    /// Shows `visit` each key in turn, with its own span. Returns the place of the key at which it stopped, or the end.
    #[inline]
    pub fn scan(&self, span: Span, visit: impl FnMut(Span, &[u8]) -> ControlFlow<()>) -> Result<Place> {
        self.scan_from(span.start.code, span.end, visit)
    }

    fn scan_from(
        &self,
        first: usize,
        end: Place,
        mut visit: impl FnMut(Span, &[u8]) -> ControlFlow<()>,
    ) -> Result<Place> {
        let mut key = Vec::with_capacity(64);
        for number in (first / BLOCK_KEYS..end.code.div_ceil(BLOCK_KEYS)).filter(|_| first < end.code) {
            let bytes = self.block(number)?;
            let mut block = Block(&bytes);
            let mut place = Place { code: number * BLOCK_KEYS, listed: block.int().ok_or_else(|| self.bad_keys())? };
            while place.code < end.code.min((number + 1) * BLOCK_KEYS) {
                let step = block.step().ok_or_else(|| self.bad_keys())?;
                let next = Place { code: place.code + 1, listed: place.listed.saturating_add(step.listed) };
                if next.listed > self.summary.listed {
                    return Err(self.bad_keys());
                }
                key.truncate(step.shared);
                key.extend_from_slice(step.rest);
                if place.code >= first && visit(place..next, &key).is_break() {
                    return Ok(place);
                }
                place = next;
            }
        }
        Ok(end)
    }

    /// The place of the first key in a span that is not `is_before`.
    pub fn partition_point(&self, span: Span, is_before: impl Fn(&[u8]) -> bool) -> Result<Place> {
        let starts_before = |block: usize| {
            let bytes = self.block(block)?;
            let mut block = Block(&bytes);
            block.int().and_then(|_| block.step()).map(|first| is_before(first.rest)).ok_or_else(|| self.bad_keys())
        };
        let mut later = span.start.code / BLOCK_KEYS + 1..span.end.code.div_ceil(BLOCK_KEYS);
        // The end of a run of keys is seldom far from its start, so the next block is tried first.
        let mut tried = later.start..later.start + 1;
        while !later.is_empty() {
            let (middle, is_before) = read_middle(&tried, starts_before)?;
            later = if is_before { middle + 1..later.end } else { later.start..middle };
            tried = later.clone();
        }
        let stop = |_, key: &[u8]| if is_before(key) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
        self.scan_from(span.start.code.max((later.start - 1) * BLOCK_KEYS), span.end, stop)
    }

    /// The keys in a span that tie by an order which agrees with theirs.
    pub fn equal_range(&self, span: Span, order: impl Fn(&[u8]) -> Ordering) -> Result<Span> {
        let start = self.partition_point(span.clone(), |key| order(key).is_lt())?;
        Ok(start..self.partition_point(start..span.end, |key| order(key).is_le())?)
    }

    /// The numbers of the bitmaps of a span's keys.
    pub fn bitmaps_of(&self, span: &Span) -> Range<usize> {
        let before = |place: Place| self.summary.bitmaps.partition_point(|&(code, _)| code < place.code);
        before(span.start)..before(span.end)
    }

    pub(super) fn bitmap_start(&self, number: usize) -> usize {
        self.areas.bitmaps + number * bitmap_bytes(self.rows)
    }

    /// The rows of each of a span's keys, added up.
    pub fn count(&self, span: &Span) -> usize {
        let in_bitmaps: usize = self.bitmaps_of(span).map(|number| self.summary.bitmaps[number].1).sum();
        span.end.listed.saturating_sub(span.start.listed) + in_bitmaps
    }
}
