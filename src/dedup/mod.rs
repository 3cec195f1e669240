//! Finding all near-duplicates among a set of rows.
//!
//! Rows that share a bucket and have near codes are candidates, and are measured. Where those would be too many, the rows
//! are a crowd, and are joined again by what sets them apart.

mod buckets;
mod candidates;
mod collector;
mod components;
mod corpus;
mod crowds;
mod digest;
mod duplicates;
mod measure;
mod options;
mod pieces;
mod rereading;
mod rows;
mod sketch;
mod sorter;
mod vectors;

use std::cmp::Ordering;

use self::buckets::{Met, Tables};
use self::collector::Collector;
use self::components::{Components, Labels};
use self::corpus::{Copies, Corpus, Order, Work};
use self::crowds::Crowds;
use self::duplicates::Joined;
pub use self::duplicates::{Duplicates, Pair};
use self::measure::Measured;
pub use self::options::DedupOptions;
use self::options::SORTING_SHARE;
pub use self::pieces::Sketch;
use self::rereading::Read;
pub use self::rereading::Rereader;
use self::rows::Given;
use self::sketch::{Hasher, SketchSpill, Sketches};
use crate::format::Recipe;
use crate::kernels::Kernel;
use crate::kinds;
use crate::storage::spill::{Job, Room, Spill};
use crate::storage::{Mapping, ScratchWatch};
use crate::types::limits::MAX_ROWS;
use crate::types::{
    Content, Error, Progress, Reporter, Result, RowKind, Rows, Stage, Value, Workers, check_text_size, ensure,
};

/// Finds the near-duplicates among rows that come in batches. Rows are numbered from 0 as they come.
///
/// ```
/// use lshdb::{DedupOptions, Deduper, Document, RowKind};
///
/// let texts = ["the quick brown fox jumps", "an unrelated line", "The quick brown fox jumps!"].map(Document::from);
/// let metric = RowKind::Documents.implied_metric().unwrap();
/// let mut deduper = Deduper::new(0, &DedupOptions::new(metric, metric.radius_for(0.8)?))?;
/// deduper.add(&texts[..])?;
/// assert_eq!(deduper.finish(None)?.groups(), [vec![0, 2]]);
/// # Ok::<(), lshdb::Error>(())
/// ```
pub struct Deduper {
    options: DedupOptions,
    room: Room,
    workers: Workers,
    progress: Reporter,
    collector: Collector,
    /// The vectors to plan by, if they are not its own.
    sample: Option<Vec<f32>>,
}

impl Deduper {
    /// For vectors of `dim` dimensions, or 0 for texts and sets. Rows that do not fit in memory wait in nameless files in
    /// the temporary directory.
    pub fn new(dim: usize, options: &DedupOptions) -> Result<Self> {
        options.check()?;
        kinds::check(&Recipe::new(options.metric), dim)?;
        let (room, workers) = (Room::temporary().within(options.memory)?, Workers::new(options.threads, usize::MAX)?);
        let collector = Collector::new(Kernel::chosen()?, dim, options, &room);
        Ok(Deduper { options: options.clone(), room, workers, progress: Reporter::default(), collector, sample: None })
    }

    /// Reports the stages of [`Deduper::finish`].
    #[must_use]
    pub fn progress(self, progress: impl Progress + 'static) -> Self {
        Deduper { progress: Reporter::new(progress), ..self }
    }

    /// Promises that the rows can be read again, by [`Deduper::finish_rereading`]. Rows that do not fit in memory
    /// are then let go, and asked for again when they are needed.
    #[must_use]
    pub fn rereading(mut self) -> Self {
        self.collector.can_reread = true;
        self
    }

    /// Adds [`Rows`](crate::Rows) or documents.
    pub fn add<'a>(&mut self, rows: impl Into<Content<'a>>) -> Result<()> {
        let rows = rows.into();
        self.make_room(rows.len())?;
        self.collector.add(rows, &self.workers)
    }

    /// Adds texts that lie elsewhere, which spares copying each into a document.
    pub fn add_texts(&mut self, texts: &[&str]) -> Result<()> {
        self.make_room(texts.len()).and_then(|()| self.collector.check_takes("texts"))?;
        texts
            .iter()
            .zip(self.collector.rows()..)
            .try_for_each(|(text, row)| check_text_size(text, row, self.room.bytes()))?;
        self.collector.add_given(&Vec::from_iter(texts.iter().map(|text| Given::Text(text))), &self.workers)
    }

    /// Adds one set, given as the [hashes](crate::Item::hash_text) of its items, which spares making each a string.
    pub fn add_hashed_set(&mut self, items: Vec<u64>) -> Result<()> {
        self.make_room(1)?;
        self.collector.add_hashed(items, &self.workers)
    }

    fn make_room(&self, rows: usize) -> Result<()> {
        ensure!(rows <= MAX_ROWS - self.collector.rows(), "at most {MAX_ROWS} rows can be compared at once");
        Ok(())
    }

    /// Finds the groups. Of near rows, the earliest is kept; or with `prefer`, which has a value for each row, the one
    /// with the greatest value.
    pub fn finish(self, prefer: Option<&[Value]>) -> Result<Duplicates> {
        self.finish_rereading(prefer, |_| {
            Err(Error::Input("the rows must be read again; call finish_rereading".into()))
        })
    }

    /// As [`Deduper::finish`], after [`Deduper::rereading`]. Each call of `read` must hand all the rows to the
    /// [`Rereader`], as they were added. There are a few calls, or none if the rows fit in memory.
    pub fn finish_rereading(
        self,
        prefer: Option<&[Value]>,
        mut read: impl FnMut(&mut Rereader) -> Result<()>,
    ) -> Result<Duplicates> {
        let scratch = ScratchWatch::start();
        let order = prefer.map(|values| by_preference(self.collector.rows(), values)).transpose()?;
        scratch.run(|| self.hash(order.map(Order::new), true, scratch)?.join(&mut read, scratch))
    }

    /// Ends the input, and hashes the vectors that it holds: all, or only those that are no copies.
    fn hash(self, order: Option<Order>, skips_copies: bool, scratch: ScratchWatch) -> Result<Hashed> {
        let Deduper { options, room, workers, progress, collector, sample } = self;
        let sample = sample.unwrap_or_else(|| collector.sample());
        let (corpus, first) = collector.finish(order, options.radius, &workers)?;
        let (progress, sorting) = (scratch.stopping(&progress), room.share(SORTING_SHARE));
        let are_copies = corpus.holds_documents() && first.is_none();
        let (copies, hasher, first) = progress.watch(Stage::Hashing, corpus.len(), |pulse| {
            let copies = corpus.copies(skips_copies, &Work { room: &sorting, workers: &workers, pulse })?;
            let hasher =
                (!are_copies).then(|| Hasher::new(&options.join(corpus.kernel, corpus.dim, &sample), &options));
            let Some((own, vectors)) = hasher.as_ref().zip(corpus.vectors.as_ref()).filter(|_| first.is_none()) else {
                return Ok((copies, hasher, first));
            };
            let (vectors, mut spill) =
                (Rows::new(vectors.values(), corpus.dim)?, SketchSpill::new(&room, 0..own.tables()));
            own.hash_vectors(vectors, &copies.distinct, (&mut spill, &workers), |rows| pulse.advance(rows))?;
            let sketches = spill.finish(own)?;
            Ok((copies, hasher, Some(sketches)))
        })?;
        Ok(Hashed { options, room, workers, progress, corpus, copies, hasher, first })
    }
}

/// A join whose rows are all in, and hashed.
struct Hashed {
    options: DedupOptions,
    room: Room,
    workers: Workers,
    progress: Reporter,
    corpus: Corpus,
    copies: Copies,
    /// `None` if only copies are sought.
    hasher: Option<Hasher>,
    /// The sketches in the first tables, unless even those take another reading.
    first: Option<Sketches>,
}

impl Hashed {
    /// The pairs of ranks that are worth measuring, and the crowds.
    fn candidates(&mut self, read: &mut Read) -> Result<(Mapping, Labels)> {
        let Hashed { room, workers, progress, corpus, copies: Copies { distinct, .. }, hasher, first, .. } = self;
        let (mut met, sorting) =
            (Met { pairs: Spill::new(room), crowds: Components::new(corpus.len()) }, &room.share(SORTING_SHARE));
        let Some(hasher) = hasher else { return Ok((met.pairs.finish()?, Labels::default())) };
        let at_once = first.as_ref().map_or(hasher.tables(), |first| first.tables);
        for start in (0..hasher.tables()).step_by(at_once) {
            let sketches = first.take().map(Ok).unwrap_or_else(|| {
                let mut spill = SketchSpill::new(room, start..hasher.tables().min(start + at_once));
                rereading::sketch(corpus, (hasher, distinct), &mut spill, read, Job { room, workers, progress })?;
                spill.finish(hasher)
            })?;
            progress.watch(Stage::Searching, sketches.tables, |pulse| {
                let work = Work { room: sorting, workers, pulse };
                Tables { corpus, distinct, sketches: &sketches }.join(&mut met, &work)?;
                drop(sketches);
                // Most pairs are met again in each reading.
                if start > 0 {
                    let all = std::mem::replace(&mut met.pairs, Spill::new(room)).finish()?;
                    met.pairs.append(&rereading::in_order(all.values(), &Labels::default(), 0, false, &work)?[..])?;
                }
                Ok(())
            })?;
        }
        progress.watch(Stage::Searching, 1, |pulse| {
            let (pairs, labels) = (met.pairs.finish()?, met.crowds.finish());
            let are_vectors = corpus.metric.row_kind() == RowKind::Vectors;
            let labels = if are_vectors { labels } else { labels.closed_over(pairs.values()) };
            let work = Work { room: sorting, workers, pulse };
            Ok((rereading::in_order(pairs.values(), &labels, corpus.len(), corpus.has_let_go(), &work)?, labels))
        })
    }

    fn join(mut self, read: &mut Read, scratch: ScratchWatch) -> Result<Duplicates> {
        let (pairs, labels) = self.candidates(read)?;
        let Hashed { options, room, workers, progress, mut corpus, copies, .. } = self;
        let (sorting, measuring) = (&room.share(SORTING_SHARE), &corpus.measuring(&workers, &room)?);
        let is_reread = corpus.has_let_go();
        let (pairs, mut measured) = (pairs.values(), Measured { edges: Spill::new(&room), misses: Vec::new() });
        let all = std::iter::once(0..pairs.len()).collect();
        let rounds = if is_reread { rereading::rounds(&corpus, pairs, &labels, room.bytes()) } else { all };
        for (number, round) in rounds.iter().enumerate() {
            let pairs = &pairs[round.clone()];
            if is_reread {
                let job = Job { room: &room, workers: &workers, progress: &progress };
                rereading::hold(&mut corpus, pairs, (number + 1 == rounds.len()).then_some(&labels), read, job)?;
            }
            progress.watch(Stage::Measuring, pairs.len(), |pulse| {
                measured.add(&corpus, pairs, &Work { room: sorting, workers: measuring, pulse })
            })?;
        }
        let crowds = progress.watch(Stage::Measuring, labels.linked().count(), |pulse| {
            Crowds::join(labels, &corpus, &options, &mut measured, &Work { room: sorting, workers: measuring, pulse })
        })?;
        progress.watch(Stage::Grouping, corpus.len(), |pulse| {
            let joined = Joined { options, corpus, copies: copies.edges, crowds, measured };
            Duplicates::new(joined, scratch, &Work { room: sorting, workers: measuring, pulse })
        })
    }
}

fn by_preference(rows: usize, values: &[Value]) -> Result<Vec<u32>> {
    let mut order: Vec<u32> = (0..rows as u32).collect();
    ensure!(values.len() == rows, "there are {rows} rows but {} values to prefer them by", values.len());
    let is_number = |value: &Value| matches!(value, Value::Int(_) | Value::Float(_));
    let mut known = values.iter().filter(|value| !value.is_null());
    if let Some(first) = known.next()
        && let Some(other) = known.find(|other| other.kind() != first.kind() && !(is_number(first) && is_number(other)))
    {
        let (first, other) = (first.kind(), other.kind());
        return Err(Error::Input(format!("rows cannot be preferred by values of two kinds, {first} and {other}")));
    }
    order.sort_by(|&a, &b| {
        let (a, b) = (&values[a as usize], &values[b as usize]);
        a.is_null().cmp(&b.is_null()).then_with(|| b.compare(a).unwrap_or(Ordering::Equal))
    });
    Ok(order)
}
