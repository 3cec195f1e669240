//! Finding all near-duplicates among a set of rows, bucket by bucket.
//!
//! The hashing here is random, not trained, so the recall follows from its odds, whatever the data.

mod buckets;
mod corpus;
mod groups;
mod sketch;

use std::cmp::Ordering;

use self::buckets::{Edge, Joiner};
use self::corpus::{Collector, Corpus};
use self::sketch::Sketches;
use crate::hash::LEAST_THRESHOLD;
use crate::kernels::Kernel;
use crate::types::limits::MAX_ROWS;
use crate::types::{Content, Error, Metric, Progress, Reporter, Result, Shingle, Value, Workers, ensure};

/// What counts as a near-duplicate.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct DedupOptions {
    /// Cosine, l2 or jaccard.
    pub metric: Metric,
    /// The largest distance between near-duplicates. [`Metric::radius_for`] gives it for a similarity.
    pub radius: f32,
    /// The odds that a pair at that distance is found, below 1. Nearer pairs have better odds.
    pub recall: f64,
    /// How a text becomes a set.
    pub shingle: Shingle,
    /// Seeds every random choice.
    pub seed: u64,
    /// The threads to use; 0 is one a core. The result does not depend on it.
    pub threads: usize,
}

impl DedupOptions {
    /// The recall that is aimed for unless another is given.
    pub const DEFAULT_RECALL: f64 = 0.99;

    /// The defaults.
    pub fn new(metric: Metric, radius: f32) -> Self {
        DedupOptions { metric, radius, recall: Self::DEFAULT_RECALL, shingle: Shingle::default(), seed: 0, threads: 0 }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let DedupOptions { metric, radius, recall, .. } = *self;
        ensure!(metric != Metric::Ip, "an inner product does not say how alike two rows are; use cosine or l2");
        ensure!(radius >= 0.0 && radius.is_finite(), "the radius is a distance, so it cannot be {radius}");
        ensure!(metric != Metric::Cosine || radius <= 1.0, "near-duplicates have a cosine of at least 0");
        let is_served = metric != Metric::Jaccard || radius <= (1.0 - LEAST_THRESHOLD) as f32;
        ensure!(is_served, "near-duplicates have a Jaccard similarity of at least {LEAST_THRESHOLD}");
        ensure!(recall > 0.0 && recall <= 0.999_999, "recall must be above 0 and at most 0.999999, not {recall}");
        self.shingle.check().map(drop)
    }
}

/// Finds the near-duplicates among rows that come in batches. Rows are numbered from 0 as they come.
///
/// ```
/// use lshdb::{DedupOptions, Deduper, Document, Metric};
///
/// let texts = ["the quick brown fox jumps", "an unrelated line", "The quick brown fox jumps!"].map(Document::from);
/// let mut deduper = Deduper::new(0, &DedupOptions::new(Metric::Jaccard, Metric::Jaccard.radius_for(0.8)?))?;
/// deduper.add(&texts[..])?;
/// assert_eq!(deduper.finish(None)?.groups(), [vec![0, 2]]);
/// # Ok::<(), lshdb::Error>(())
/// ```
pub struct Deduper {
    options: DedupOptions,
    kernel: Kernel,
    workers: Workers,
    progress: Reporter,
    collector: Collector,
}

impl Deduper {
    /// For vectors of `dim` dimensions, or 0 under jaccard. Vectors wait in a nameless temporary file.
    pub fn new(dim: usize, options: &DedupOptions) -> Result<Self> {
        options.check()?;
        crate::hash::Recipe::new(options.metric).check(dim)?;
        let (kernel, workers) = (Kernel::chosen()?, Workers::new(options.threads, usize::MAX)?);
        Ok(Deduper {
            options: options.clone(),
            kernel,
            workers,
            progress: Reporter::default(),
            collector: Collector::new(dim),
        })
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
        self.collector.add_hashed(items)
    }

    fn make_room(&self, rows: usize) -> Result<()> {
        ensure!(rows <= MAX_ROWS - self.collector.rows(), "at most {MAX_ROWS} rows can be compared at once");
        Ok(())
    }

    /// Finds the groups. Of near rows, the earliest is kept; or with `prefer`, which has a value for each row, the one
    /// with the greatest value.
    pub fn finish(self, prefer: Option<&[Value]>) -> Result<Duplicates> {
        let Deduper { options, kernel, workers, progress, collector } = self;
        let order = by_preference(collector.rows(), prefer)?;
        let corpus = collector.finish(kernel, options.metric, &order, &workers)?;
        let sketches = Sketches::new(kernel, &corpus, &options, &workers, &progress)?;
        let joiner = Joiner { kernel, corpus, sketches, radius: options.radius };
        let (edges, crowds) = joiner.join(&workers, &progress)?;
        let leaders = groups::leaders(&joiner, &edges, &crowds, &progress)?;
        Ok(Duplicates { joiner, edges, crowds, leaders })
    }
}

fn by_preference(rows: usize, prefer: Option<&[Value]>) -> Result<Vec<u32>> {
    let mut order: Vec<u32> = (0..rows as u32).collect();
    let Some(values) = prefer else { return Ok(order) };
    ensure!(values.len() == rows, "there are {rows} rows but {} values to prefer them by", values.len());
    let is_number = |value: &Value| matches!(value, Value::Int(_) | Value::Float(_));
    let mut known = values.iter().filter(|value| !value.is_null());
    if let Some(first) = known.next()
        && let Some(other) = known.find(|other| other.kind() != first.kind() && !(is_number(first) && is_number(other)))
    {
        return Err(Error::Input(format!(
            "rows cannot be preferred by values of two kinds, {} and {}",
            first.kind(),
            other.kind()
        )));
    }
    order.sort_by(|&a, &b| {
        let (a, b) = (&values[a as usize], &values[b as usize]);
        a.is_null().cmp(&b.is_null()).then_with(|| b.compare(a).unwrap_or(Ordering::Equal))
    });
    Ok(order)
}

/// Two rows within the radius.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Pair {
    /// The earlier row; from [`Duplicates::duplicate_of`], the kept one.
    pub a: usize,
    /// The other.
    pub b: usize,
    /// The exact distance between them.
    pub distance: f32,
}

/// The near-duplicates among some rows. A row is dropped only if it is within the radius of a row that is kept, so a
/// chain of small differences removes nothing unlike.
pub struct Duplicates {
    joiner: Joiner,
    edges: Vec<Edge>,
    /// Buckets whose pairs were too many to list.
    crowds: Vec<buckets::Crowd>,
    /// For each distinct row, the one that is kept for it, and how far that is.
    leaders: Vec<(u32, f32)>,
}

impl Duplicates {
    fn corpus(&self) -> &Corpus {
        &self.joiner.corpus
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.corpus().distinct_of.len()
    }

    /// Empty texts and sets, and zero rows under cosine. They are like nothing, and are kept.
    pub fn empty_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.rows()).filter(|&row| self.corpus().distinct_of[row].is_none())
    }

    /// If `row` is dropped, the pair of the row that is kept for it and `row`. It must be below [`Duplicates::rows`].
    pub fn duplicate_of(&self, row: usize) -> Option<Pair> {
        let (leader, distance) = self.leaders[self.corpus().distinct_of[row]? as usize];
        Some(Pair { a: self.corpus().firsts[leader as usize] as usize, b: row, distance }).filter(|pair| pair.a != row)
    }

    /// Each kept row that has duplicates, followed by them. The groups are in the order of their kept rows.
    pub fn groups(&self) -> Vec<Vec<usize>> {
        let mut dropped: Vec<Pair> = (0..self.rows()).filter_map(|row| self.duplicate_of(row)).collect();
        dropped.sort_by_key(|pair| pair.a);
        let groups = dropped.chunk_by(|x, y| x.a == y.a);
        groups.map(|pairs| std::iter::once(pairs[0].a).chain(pairs.iter().map(|pair| pair.b)).collect()).collect()
    }

    /// Hands `take` every pair that was found, once, in a fixed order. Where `n` rows are alike, there are about `n²/2`.
    pub fn pairs(&self, mut take: impl FnMut(Pair) -> Result<()>) -> Result<()> {
        let mut copies = vec![Vec::new(); self.leaders.len()];
        (0..self.rows()).for_each(|row| {
            self.corpus().distinct_of[row].into_iter().for_each(|distinct| copies[distinct as usize].push(row))
        });
        for rows in &copies {
            for (i, &b) in rows.iter().enumerate() {
                rows[..i].iter().try_for_each(|&a| take(Pair { a, b, distance: 0.0 }))?;
            }
        }
        let mut expand = |Edge { earlier, later, distance }: Edge| {
            let mut pairs =
                copies[earlier as usize].iter().flat_map(|&x| copies[later as usize].iter().map(move |&y| (x, y)));
            pairs.try_for_each(|(x, y)| take(Pair { a: x.min(y), b: x.max(y), distance }))
        };
        self.edges.iter().copied().try_for_each(&mut expand)?;
        self.crowds.iter().try_for_each(|crowd| self.joiner.list_crowd(crowd, &mut expand))
    }
}
