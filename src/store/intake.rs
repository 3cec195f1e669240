//! Adding to an index only the rows that are new to it.

use std::path::Path;

use super::batches::Batches;
use super::writer::Writer;
use super::{BuildOptions, Committed, Store};
use crate::dedup::{DedupOptions, Deduper};
use crate::index::{Index, Match, Matcher, Matches};
use crate::storage::spill::Room;
use crate::types::{Batch, Error, Id, Progress, Records, Reporter, Result, RowKind, Stage, Value, ensure};

/// Each further part costs a new row some microseconds.
const MOST_PARTS: usize = 8;

/// Takes rows in batches, drops those that are near a row of the index or an earlier row that is kept, and appends the
/// rest in one commit. Empty rows are like nothing, so no later run could tell that they are there: they are left out.
///
/// Doing it again with the same rows adds nothing, so a job that was killed can simply be run again.
///
/// ```
/// use lshdb::{DedupOptions, Document, Intake, RowKind};
///
/// # let directory = tempfile::tempdir().unwrap();
/// # let path = directory.path().join("crawl");
/// let metric = RowKind::Documents.implied_metric().unwrap();
/// let pages = ["the quick brown fox jumps", "another page", "The quick brown fox jumps!"].map(Document::from);
/// for new in [2, 0] {
///     let mut intake = Intake::open(&path, 0, &DedupOptions::new(metric, metric.radius_for(0.8)?))?;
///     intake.add(&pages[..])?;
///     assert_eq!(intake.finish(None)?.commit(false)?.0.appended, new);
/// }
/// # Ok::<(), lshdb::Error>(())
/// ```
pub struct Intake {
    index: Index,
    options: DedupOptions,
    matcher: Matcher,
    deduper: Deduper,
    /// The number of each row that the deduper has: the new rows, and those that the index has just as they are.
    joined: Vec<usize>,
    rows: usize,
    has_ids: bool,
    sifted: Sifted,
}

/// What an [`Intake`] has decided. Dropping it changes nothing.
pub struct Sifted {
    store: Store,
    /// Whether nobody else has this writer, and would see to its merges.
    is_own: bool,
    threads: usize,
    progress: Reporter,
    /// The rows of the deduper.
    batches: Batches,
    /// For each of those, its id if it is to be appended.
    ids: Vec<Option<Id>>,
    matches: Matches,
}

impl Intake {
    /// For the index at `path`, or else a new store there: of `dim` dimensions, or 0 for texts and sets, and with the
    /// options' metric, shingle and threshold. It holds a store's lock until it is dropped.
    pub fn open(path: impl AsRef<Path>, dim: usize, options: &DedupOptions) -> Result<Self> {
        options.check()?;
        let mut new = BuildOptions::new(options.metric);
        if options.metric.row_kind() == RowKind::Documents {
            // The radius was a threshold before it was rounded to float32.
            let threshold = ((1.0 - f64::from(options.radius)) * 1e6).round() / 1e6;
            (new.recipe.shingle, new.recipe.threshold) = (Some(options.shingle), Some(threshold));
        }
        let store = match Store::open(&path) {
            Err(error @ (Error::Io { .. } | Error::NotAnIndex { .. })) => match Store::create(&path, dim, &new) {
                Err(Error::Exists { .. }) => Err(error),
                created => created,
            },
            opened => opened,
        };
        let mut intake = Intake::new(&store?.threads(options.threads).memory(options.memory)?, options)?;
        intake.sifted.is_own = true;
        Ok(intake)
    }

    /// For a writer that is open. Rows that others commit through it meanwhile are not compared.
    pub fn new(store: &Store, options: &DedupOptions) -> Result<Self> {
        let index = store.index()?;
        index.check_compares_by(options)?;
        let (deduper, batches) = (Deduper::new(index.dim(), options)?.rereading(), Batches::new(Room::temporary()));
        let (progress, ids, matches, joined) = Default::default();
        let sifted =
            Sifted { store: store.clone(), is_own: false, threads: options.threads, progress, batches, ids, matches };
        let matcher = index.matcher(options, false)?;
        Ok(Intake { index, options: options.clone(), matcher, deduper, joined, rows: 0, has_ids: false, sifted })
    }

    /// Reports the stages of [`Intake::finish`] and [`Sifted::commit`].
    #[must_use]
    pub fn progress(mut self, progress: impl Progress + 'static) -> Self {
        self.sifted.progress = Reporter::new(progress);
        Intake { deduper: self.deduper.progress(self.sifted.progress.clone()), ..self }
    }

    /// Adds rows, with any ids and payloads. Those without ids get the index's next numbers, if they are appended.
    pub fn add<'a>(&mut self, batch: impl Into<Batch<'a>>) -> Result<()> {
        let (batch, first) = (batch.into(), self.rows);
        batch.check(self.options.metric.row_kind(), self.index.dim(), first)?;
        if batch.is_empty() {
            return Ok(());
        }
        ensure!(first == 0 || self.has_ids == batch.ids.is_some(), "either all rows have ids, or none");
        ensure!(
            batch.ids.is_some() || !self.index.has_text_ids(),
            "the index has string ids, so new rows need ids too"
        );
        let found = self.matcher.matches(batch.content, first, self.sifted.progress.clone())?;
        // A row that the index has as it is may have been kept by a run whose commit is there already. It takes part, so
        // that the rows which were dropped for it then are dropped now, even if the index's search should miss them.
        let mut is_joined = vec![true; batch.len()];
        let left_out = found.rows.iter().filter(|one| one.distance > 0.0).map(|one| &one.row).chain(&found.empty_rows);
        left_out.for_each(|row| is_joined[row - first] = false);
        let mut records = Records::from(batch);
        records.retain(|row| is_joined[row]);
        self.deduper.add(records.batch()?.content())?;
        let Sifted { batches, ids, matches, .. } = &mut self.sifted;
        ids.extend(records.ids.take().into_iter().flatten().map(Some));
        batches.push(records)?;
        self.joined.extend((first..first + batch.len()).filter(|row| is_joined[row - first]));
        matches.rows.extend(found.rows);
        matches.empty_rows.extend(found.empty_rows);
        (self.rows, self.has_ids) = (first + batch.len(), batch.ids.is_some());
        Ok(())
    }

    /// Decides which rows are new. `prefer` is as for [`Deduper::finish`].
    pub fn finish(self, prefer: Option<&[Value]>) -> Result<Sifted> {
        let Intake { index, deduper, joined, rows, has_ids, mut sifted, .. } = self;
        let values = prefer.map_or(rows, <[Value]>::len);
        ensure!(values == rows, "there are {rows} rows but {values} values to prefer them by");
        let prefer = prefer.map(|values| Vec::from_iter(joined.iter().map(|&row| values[row].clone())));
        let Sifted { batches, ids, matches, .. } = &mut sifted;
        let found = deduper.finish_rereading(prefer.as_deref(), |again| {
            (0..batches.count()).try_for_each(|batch| again.add(batches.get(batch)?.batch()?.content()))
        })?;
        let stored =
            |at: usize| matches.rows.binary_search_by_key(&joined[at], |one| one.row).ok().map(|it| &matches.rows[it]);
        let mut numbers = index.next_id()..u64::MAX;
        ids.resize(joined.len(), None);
        for (at, id) in ids.iter_mut().enumerate() {
            if stored(at).is_some() || found.duplicate_of(at).is_some() {
                *id = None;
            } else if !has_ids {
                let too_many = || Error::Input("numbering the rows would reach the largest id; give them ids".into());
                *id = Some(Id::Int(numbers.next().ok_or_else(too_many)?));
            }
        }
        let named = found.dropped().filter(|pair| stored(pair.b).is_none()).filter_map(|pair| {
            let id = stored(pair.a).map(|one| &one.id).or(ids[pair.a].as_ref())?;
            Some(Match { row: joined[pair.b], id: id.clone(), distance: pair.distance })
        });
        let named: Vec<Match> = named.collect();
        found.check()?;
        matches.rows.extend(named);
        matches.rows.sort_by_key(|one| one.row);
        Ok(sifted)
    }
}

impl Sifted {
    /// Each row that is dropped, with the id of the row that the index has for it once the commit is made.
    pub fn matches(&self) -> &Matches {
        &self.matches
    }

    /// Appends the new rows. One whose id the index has already is an error, unless `upsert` has it replace that row.
    /// Returns what was done, and the index as it then is.
    pub fn commit(self, upsert: bool) -> Result<(Committed, Index)> {
        let Sifted { store, is_own, threads, progress, mut batches, ids, .. } = self;
        let (store, mut ids) = (store.progress(progress.clone()), ids.into_iter());
        let mut transaction = store.transaction();
        for batch in 0..batches.count() {
            let mut records = batches.take(batch)?;
            let own: Vec<Option<Id>> = ids.by_ref().take(records.len()).collect();
            records.retain(|row| own[row].is_some());
            records.ids = Some(own.into_iter().flatten().collect());
            if upsert { transaction.upsert(records.batch()?) } else { transaction.append(records.batch()?) }?;
            progress.report(Stage::Writing, batch + 1, batches.count())?;
        }
        drop(batches);
        let committed = store.commit(transaction)?;
        // Merges are waited for only once there are many parts, so that each rewrites the newest rows for several batches.
        // Tidying, as `close` does, would rewrite the whole store for every few.
        if let (Writer::Directory(directory), true) = (&*store.writer, is_own)
            && directory.state().parts().count() > MOST_PARTS
            && let Err(error) = directory.wait_until(threads, &progress, |_| false)
        {
            log::warn!("the rows are in the store, and the next write resumes merging, which ended: {error}");
        }
        Ok((committed, store.index()?))
    }
}
