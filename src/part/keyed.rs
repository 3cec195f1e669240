//! The rows that have any of some keys of a column index.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::bits::{self, MARK_ROWS, Word};
use super::column_index::{Codes, ColumnIndex, Keys};
use crate::format::BLOCK;
use crate::format::column_index::Span;
use crate::storage::{Verified, rounds};
use crate::types::{Position, Result};

/// Without the rows' codes, the lists of at most this many keys are searched to test a row.
const MOST_LISTS: usize = 8;
/// Up to this many runs of codes are each compared with a row's, and more make a table.
const MOST_COMPARED: usize = 4;

#[derive(Clone)]
pub struct Keyed {
    index: Arc<ColumnIndex>,
    field: Arc<Keys>,
    /// In order. None is empty, and no two touch.
    spans: Vec<Span>,
    probe: Probe,
}

/// How a row is tested.
#[derive(Clone)]
enum Probe {
    /// By its stored code.
    Codes(Codes, Runs),
    Lists(Vec<Rows>),
}

/// The rows of one key, or the lists of a span of keys.
#[derive(Clone)]
enum Rows {
    /// Where it starts in the segment.
    Bitmap(usize),
    /// Its place among the positions of all lists.
    List(Range<usize>),
}

fn position(bytes: &[u8; 4]) -> Position {
    Position::from_le_bytes(*bytes)
}

#[inline]
fn code<const WIDTH: usize>(bytes: &[u8; WIDTH]) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|i| if i < WIDTH { bytes[i] } else { 0 }))
}

/// A set of stored codes.
#[derive(Clone)]
enum Runs {
    /// Each run's first code, and its length.
    Few(Vec<(u32, u32)>),
    /// A bitmap of the codes.
    Many(Vec<u8>),
}

impl Runs {
    fn new(runs: Vec<(u32, u32)>, keys: usize) -> Self {
        if runs.len() <= MOST_COMPARED {
            return Runs::Few(runs);
        }
        let mut table = vec![0; keys / 8 + 1];
        let codes = runs.iter().flat_map(|&(first, len)| first as usize..(first as usize + len as usize).min(keys + 1));
        codes.for_each(|code| table[code / 8] |= 1 << (code % 8));
        Runs::Many(table)
    }

    #[inline]
    fn have(&self, code: u32) -> bool {
        match self {
            Runs::Few(runs) => runs.iter().fold(false, |is_in, &(first, len)| is_in | (code.wrapping_sub(first) < len)),
            Runs::Many(table) => (code as usize) < table.len() * 8 && bits::has(table, code),
        }
    }
}

/// Calls a method whose last generic is the width of the codes.
macro_rules! by_width {
    ($codes:expr, $this:ident.$method:ident($($argument:expr),*)) => {
        match $codes.width {
            1 => $this.$method::<1>($($argument),*),
            2 => $this.$method::<2>($($argument),*),
            _ => $this.$method::<4>($($argument),*),
        }
    };
}

impl Keyed {
    /// The spans are the field's, in any order. Rows can be tested only after [`Keyed::prepare`].
    pub fn new(index: &Arc<ColumnIndex>, field: &Arc<Keys>, mut spans: Vec<Span>) -> Self {
        spans.retain(|span| span.start.code < span.end.code);
        spans.sort_unstable_by_key(|span| span.start);
        spans.dedup_by(|next, span| {
            let touches = next.start.code <= span.end.code;
            span.end = if touches { span.end.max(next.end) } else { span.end };
            touches
        });
        Keyed { index: index.clone(), field: field.clone(), spans, probe: Probe::Lists(Vec::new()) }
    }

    /// Whether the keys of both are those of one field, so that they can be joined without reading a row.
    pub fn is_beside(&self, other: &Keyed) -> bool {
        Arc::ptr_eq(&self.index, &other.index) && self.field.path == other.field.path
    }

    pub fn union(&self, other: &Keyed) -> Keyed {
        Keyed::new(&self.index, &self.field, [&self.spans[..], &other.spans].concat())
    }

    /// `None` if a row can have several of the field's keys.
    pub fn intersection(&self, other: &Keyed) -> Option<Keyed> {
        let overlaps = |span: &Span| {
            let (span, first) = (span.clone(), other.spans.partition_point(|other| other.end <= span.start));
            let others = other.spans[first..].iter().take_while(move |other| other.start < span.end);
            others.map(move |other| span.start.max(other.start)..span.end.min(other.end))
        };
        let spans = || self.spans.iter().flat_map(overlaps).collect();
        (!self.field.is_items).then(|| Keyed::new(&self.index, &self.field, spans()))
    }

    fn keys(&self) -> usize {
        self.spans.iter().map(|span| span.end.code - span.start.code).sum()
    }

    /// The rows of each key, added up.
    pub fn count(&self) -> usize {
        self.spans.iter().map(|span| self.index.count(span)).sum()
    }

    /// Whether a row can be counted and listed more than once.
    pub fn may_repeat(&self) -> bool {
        self.field.is_items && self.keys() > 1
    }

    /// Chooses how to test a row. Returns false if there is no quick way.
    pub fn prepare(&mut self) -> Result<bool> {
        let is_bitmap = self.keys() == 1 && !self.index.bitmaps_of(&self.spans[0]).is_empty();
        if let Some(codes) = self.field.codes.filter(|_| !is_bitmap) {
            let run = |span: &Span| {
                ((span.start.code + 1).wrapping_sub(codes.first) as u32, (span.end.code - span.start.code) as u32)
            };
            self.probe = Probe::Codes(codes, Runs::new(self.spans.iter().map(run).collect(), codes.keys));
            return Ok(true);
        }
        if self.keys() > MOST_LISTS {
            return Ok(false);
        }
        let mut lists = Vec::new();
        for span in &self.spans {
            if span.end.code - span.start.code == 1 {
                lists.extend(self.rows_of(span));
                continue;
            }
            self.index.scan(span.clone(), |key, _| {
                lists.extend(self.rows_of(&key));
                ControlFlow::Continue(())
            })?;
        }
        self.probe = Probe::Lists(lists);
        Ok(true)
    }

    fn rows_of(&self, span: &Span) -> impl Iterator<Item = Rows> + use<'_> {
        let list = Some(span.start.listed..span.end.listed).filter(|list| !list.is_empty()).map(Rows::List);
        list.into_iter().chain(self.index.bitmaps_of(span).map(|number| Rows::Bitmap(self.index.bitmap_start(number))))
    }

    /// Asks a server for all that a test of any row reads, unless that is more than a few rounds are worth.
    pub fn request(&self) {
        const MOST_BYTES: usize = 1 << 20;
        let rows = self.index.rows;
        let areas = match &self.probe {
            Probe::Codes(codes, _) => vec![Keyed::code_range(codes, &(0..rows as Position))],
            Probe::Lists(lists) => Vec::from_iter(lists.iter().map(|own| match own {
                Rows::Bitmap(start) => *start..start + rows.div_ceil(8),
                Rows::List(list) => list.start * 4..list.end * 4,
            })),
        };
        areas.into_iter().filter(|area| area.len() <= MOST_BYTES).for_each(|area| self.index.segment.request(area));
    }

    fn read_list(&self, list: &Range<usize>) -> Result<Verified<'_>> {
        self.index.segment.read(list.start * 4..list.end * 4)
    }

    fn read_bitmap(&self, start: usize, range: &Range<Position>) -> Result<Verified<'_>> {
        self.index.segment.read(start + range.start as usize / 8..start + (range.end as usize).div_ceil(8))
    }

    fn check_range(&self, list: &Range<usize>, greatest: Option<Position>) -> Result<()> {
        let is_out = greatest.is_some_and(|greatest| greatest as usize >= self.index.rows);
        if is_out { Err(self.index.segment.invalid(list.start * 4, "a position is out of range")) } else { Ok(()) }
    }

    /// Hands `take` the rows of each key, some at a time, until it has had enough.
    pub fn pieces(&self, mut take: impl FnMut(&[Position]) -> Result<ControlFlow<()>>) -> Result<()> {
        /// The first is small, since a caller may be looking for any one row.
        const PIECES: [usize; 2] = [64, 4096];
        let (mut piece, mut size) = (Vec::new(), PIECES[0]);
        for rows in self.spans.iter().flat_map(|span| self.rows_of(span)) {
            let mut rest = if let Rows::List(list) = &rows { list.clone() } else { 0..self.index.rows };
            while !rest.is_empty() {
                let some = rest.start..rest.end.min(rest.start + std::mem::replace(&mut size, PIECES[1]));
                rest.start = some.end;
                piece.clear();
                self.push(&rows, some, &mut piece)?;
                if take(&piece)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Appends the rows at `some` places of a list, or at those positions of a bitmap.
    fn push(&self, rows: &Rows, some: Range<usize>, out: &mut Vec<Position>) -> Result<()> {
        let (start, range) = (out.len(), some.start as Position..some.end as Position);
        let Rows::Bitmap(bitmap) = rows else {
            out.extend(self.read_list(&some)?.as_chunks().0.iter().map(position));
            return self.check_range(&some, out[start..].iter().copied().max());
        };
        let bytes = self.read_bitmap(*bitmap, &range)?;
        for word in Word::covering(range.clone()) {
            let bits = word.bits & word.in_bitmap(&bytes[(word.first / 8 - range.start / 8) as usize..]);
            out.extend(Word { bits, ..word }.positions());
        }
        Ok(())
    }

    /// Appends the rows of each key.
    pub fn list(&self, out: &mut Vec<Position>) -> Result<()> {
        rounds::each(self.spans.iter().flat_map(|span| self.rows_of(span)), |rows| match &rows {
            Rows::List(list) => self.push(&rows, list.clone(), out),
            Rows::Bitmap(_) => self.push(&rows, 0..self.index.rows, out),
        })
    }

    /// Sets the mark of each stretch of rows that has one of them.
    pub fn mark(&self, marks: &mut [bool]) -> Result<()> {
        for rows in self.spans.iter().flat_map(|span| self.rows_of(span)) {
            match rows {
                Rows::Bitmap(start) => bits::mark(&self.read_bitmap(start, &(0..self.index.rows as Position))?, marks),
                Rows::List(list) => {
                    for at in self.read_list(&list)?.as_chunks().0 {
                        marks.get_mut(position(at) as usize / MARK_ROWS).into_iter().for_each(|mark| *mark = true);
                    }
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub fn contains(&self, at: Position) -> Result<bool> {
        match &self.probe {
            Probe::Codes(codes, runs) => Ok(runs.have(by_width!(codes, self.code_at(codes, at))?)),
            Probe::Lists(lists) => lists.iter().try_fold(false, |is_in, rows| Ok(is_in || self.holds(rows, at)?)),
        }
    }

    #[inline]
    fn code_at<const WIDTH: usize>(&self, codes: &Codes, at: Position) -> Result<u32> {
        let start = codes.start + at as usize * WIDTH;
        Ok(code(&self.index.segment.read(start..start + WIDTH)?.as_chunks::<WIDTH>().0[0]))
    }

    fn holds(&self, rows: &Rows, at: Position) -> Result<bool> {
        Ok(match rows {
            Rows::Bitmap(start) => bits::has(&self.index.segment.value::<1>(start + at as usize / 8)?, at % 8),
            Rows::List(list) => self.read_list(list)?.as_chunks().0.binary_search_by_key(&at, position).is_ok(),
        })
    }

    /// Keeps those of `positions` that are in the set, in their order.
    pub fn retain(&self, positions: &mut Vec<Position>) -> Result<()> {
        let (Some(&first), Some(&last)) = (positions.iter().min(), positions.iter().max()) else { return Ok(()) };
        let (range, count) = (first / 64 * 64..last + 1, positions.len());
        // All that lies between them is read at once, unless most of its blocks hold none of them.
        let are_close = |bytes: usize| bytes <= count * BLOCK / 2;
        let lists = match &self.probe {
            Probe::Codes(codes, runs) if are_close(range.len() * codes.width) => {
                return by_width!(codes, self.retain_coded(codes, runs, range, positions));
            }
            Probe::Lists(lists) if are_close(range.len() / 8) => &lists[..],
            _ => &[],
        };
        match lists {
            [Rows::Bitmap(start)] => {
                let words = self.read_bitmap(*start, &range)?;
                bits::keep(positions, |at| bits::has(&words, at - range.start));
            }
            // A search of a list costs about as much as putting sixteen of its rows in a bitmap.
            [_, ..] if count * 16 > self.count() + range.len() / 512 => {
                let (mut rows, mut words) = (Vec::new(), vec![0u8; range.len().div_ceil(8) + 1]);
                self.list(&mut rows)?;
                let spare = words.len() - 1;
                for offset in rows.iter().map(|at| at.wrapping_sub(range.start) as usize) {
                    words[(offset / 8).min(spare)] |= 1 << (offset % 8);
                }
                bits::keep(positions, |at| bits::has(&words, at - range.start));
            }
            [Rows::List(list)] => {
                let list = self.read_list(list)?;
                bits::keep(positions, |at| list.as_chunks().0.binary_search_by_key(&at, position).is_ok());
            }
            _ => return bits::try_keep(positions, |at| self.contains(at)),
        }
        Ok(())
    }

    fn code_range(codes: &Codes, range: &Range<Position>) -> Range<usize> {
        codes.start + range.start as usize * codes.width..codes.start + range.end as usize * codes.width
    }

    fn retain_coded<const WIDTH: usize>(
        &self,
        codes: &Codes,
        runs: &Runs,
        range: Range<Position>,
        positions: &mut Vec<Position>,
    ) -> Result<()> {
        let bytes = self.index.segment.read(Keyed::code_range(codes, &range))?;
        let all = bytes.as_chunks::<WIDTH>().0;
        bits::keep(positions, |at| runs.have(code(&all[(at - range.start) as usize])));
        Ok(())
    }

    /// Leaves some words with only the rows that are in the set.
    pub fn narrow(&self, words: &mut [Word]) -> Result<()> {
        match &self.probe {
            Probe::Codes(codes, runs) => {
                let place = |word: Word| (codes.start + word.first as usize * codes.width, 64 * codes.width);
                self.narrow_by(words, place, |word, bytes| match runs {
                    Runs::Few(runs) if bytes.len() == 64 * codes.width => {
                        Ok(self.index.kernel.codes_within(bytes, codes.width, runs))
                    }
                    _ => by_width!(codes, self.passing(word, bytes, runs)),
                })
            }
            Probe::Lists(lists) => match &lists[..] {
                [only] => self.narrow_to(only, words),
                _ => bits::narrow_to_any(words, lists, |rows, words| self.narrow_to(rows, words)),
            },
        }
    }

    fn narrow_to(&self, rows: &Rows, words: &mut [Word]) -> Result<()> {
        match rows {
            Rows::Bitmap(start) => self.narrow_by(
                words,
                |word| (start + word.first as usize / 8, 16),
                |word, bytes| Ok(word.in_bitmap(bytes)),
            ),
            Rows::List(list) => {
                let (list, mut next) = (self.read_list(list)?, 0);
                bits::narrow(words, |word| Ok(word.in_list(list.as_chunks().0, position, &mut next)))
            }
        }
    }

    /// `place` gives the start and the length of the bytes for 64 rows. Those past a word's own are masked off.
    #[inline]
    fn narrow_by(
        &self,
        words: &mut [Word],
        place: impl Fn(Word) -> (usize, usize),
        bits_of: impl Fn(Word, &[u8]) -> Result<u64>,
    ) -> Result<()> {
        const WORDS_AHEAD: usize = 24;
        let segment = &self.index.segment;
        let bytes = |word: Word| place(word).0..(place(word).0 + place(word).1).min(segment.len());
        rounds::each(0..words.len() + WORDS_AHEAD, |at| {
            if let Some(&word) = words.get(at).filter(|word| word.bits != 0) {
                segment.prefetch(bytes(word));
            }
            if let Some(word) = words.get_mut(at.wrapping_sub(WORDS_AHEAD)).filter(|word| word.bits != 0) {
                word.bits &= bits_of(*word, &segment.read(bytes(*word))?)?;
            }
            Ok(())
        })
    }

    fn passing<const WIDTH: usize>(&self, word: Word, bytes: &[u8], runs: &Runs) -> Result<u64> {
        word.passing(|at| Ok(runs.have(code(&bytes.as_chunks::<WIDTH>().0[(at - word.first) as usize]))))
    }
}
