//! Finding all near-duplicates among a set of rows, bucket by bucket.

mod buckets;
mod candidates;
mod corpus;
mod duplicates;
mod options;
mod pieces;
mod sketch;

use std::cmp::Ordering;

use self::buckets::Joiner;
use self::corpus::{Bits, Collector, Edge};
pub use self::duplicates::{Duplicates, Pair};
pub use self::options::DedupOptions;
pub use self::pieces::Sketch;
use self::sketch::Sketches;
use crate::format::Recipe;
use crate::kernels::Kernel;
use crate::kinds;
use crate::storage::ScratchWatch;
use crate::storage::spill::{Job, Room, sort_records};
use crate::types::limits::MAX_ROWS;
use crate::types::{Content, Error, Progress, Reporter, Result, Value, Workers, ensure};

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
    /// For vectors of `dim` dimensions, or 0 for texts and sets. Rows wait in nameless files in the temporary directory.
    pub fn new(dim: usize, options: &DedupOptions) -> Result<Self> {
        options.check()?;
        kinds::check(&Recipe::new(options.metric), dim)?;
        let (room, workers) = (Room::temporary().within(options.memory)?, Workers::new(options.threads, usize::MAX)?);
        let collector = Collector::new(Kernel::chosen()?, options.metric, dim, &room);
        Ok(Deduper { options: options.clone(), room, workers, progress: Reporter::default(), collector, sample: None })
    }

    /// Reports the stages of [`Deduper::finish`].
    #[must_use]
    pub fn progress(self, progress: impl Progress + 'static) -> Self {
        Deduper { progress: Reporter::new(progress), ..self }
    }

    /// Adds [`Rows`](crate::Rows) or documents.
    pub fn add<'a>(&mut self, rows: impl Into<Content<'a>>) -> Result<()> {
        let rows = rows.into();
        self.make_room(rows.len())?;
        self.collector.add(rows, self.options.shingle, &self.workers)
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
        let scratch = ScratchWatch::start();
        scratch.run(|| self.join(prefer, scratch))
    }

    fn join(self, prefer: Option<&[Value]>, scratch: ScratchWatch) -> Result<Duplicates> {
        let Deduper { options, room, workers, progress, collector, sample, .. } = self;
        let progress = scratch.stopping(&progress);
        let order = prefer.map(|values| by_preference(collector.rows(), values)).transpose()?;
        let (corpus, job) =
            (collector.finish(order, &room, &workers)?, &Job { room: &room, workers: &workers, progress: &progress });
        let sketches = Sketches::new(&corpus, sample.as_deref(), &options, job)?;
        let joiner = Joiner { corpus, sketches, radius: options.radius };
        let (edges, crowds) = joiner.join(job)?;
        let dropped = duplicates::dropped(&joiner, edges.values(), &crowds, job)?;
        let by_dropped = sort_records(&room, &workers, dropped.values(), |edge: &Edge| (edge.later, 0))?;
        let by_kept = sort_records(&room, &workers, dropped.values(), |edge: &Edge| (edge.earlier, edge.later))?;
        Ok(Duplicates { joiner, edges, crowds, by_dropped, by_kept, scratch })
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
