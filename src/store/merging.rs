//! Merging a store's units: in the background as the policy says, or all at once.

use std::ops::ControlFlow;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use roaring::RoaringBitmap;

use super::builder::add_reporting;
use super::directory::DirectoryWriter;
use super::jobs::{Job, Jobs};
use super::policy::{FEWEST_STALE, Form, Lane, Policy, Size};
use crate::build::{Finish, History, PartBuilder};
use crate::catalog::{Content, State, StoredPart, Unit, is_published};
use crate::storage::read_unchanged;
use crate::types::{Error, IoContext, Reporter, Result, Rows, Stage, Workers, lock};

impl DirectoryWriter {
    /// Another process may have published the store since it was opened.
    pub fn merge_policy(&self) -> Policy {
        if is_published(&*self.claim.directory) { self.policy.published() } else { self.policy }
    }

    /// Gives a lane the merge that the policy wants while rows keep coming, if it has none.
    pub fn claim_job(&self, jobs: &mut Jobs, lane: Lane) -> Option<Job> {
        let state = jobs.is_free(lane).then(|| self.state())?;
        let units = self.merge_policy().next(lane, &jobs.sizes(&state))?;
        Some(jobs.claim(lane, state, units, true))
    }

    /// Starts a thread for each lane that has work.
    pub fn start_merges(self: &Arc<Self>, threads: usize) {
        self.start_merges_in(&mut lock(&self.jobs), threads);
    }

    fn start_merges_in(self: &Arc<Self>, jobs: &mut Jobs, threads: usize) {
        jobs.threads.retain(|thread| !thread.is_finished());
        if !self.policy.is_automatic || jobs.paused > 0 {
            return;
        }
        let awaited = if jobs.running.is_empty() { self.tidy(jobs, threads) } else { None };
        for lane in [Lane::Light, Lane::Heavy] {
            match self.claim_job(jobs, lane) {
                // One core is left to appends and searches.
                Some(job) => self.start(jobs, job, threads, Workers::spare_cores()),
                // The merge that failed is no longer due.
                None if jobs.is_free(lane) && awaited != Some(lane) => jobs.backoffs[lane as usize] = None,
                None => {}
            }
        }
    }

    /// Starts to tidy the store if the time has come, or has a thread wait for that. Returns the lane that will do it.
    fn tidy(self: &Arc<Self>, jobs: &mut Jobs, threads: usize) -> Option<Lane> {
        let state = self.state();
        let Some(tidying) = self.merge_policy().tidying(&jobs.sizes(&state), jobs.activity.changed) else {
            jobs.activity.changed = 0;
            jobs.activity.commits.iter_mut().for_each(|(first, last)| *first = *last);
            return None;
        };
        let wait = jobs.activity.wait_for(&tidying);
        if wait.is_zero() && jobs.is_free(tidying.lane) {
            // A caller that waits for the merge has no use for a core.
            let is_awaited = std::mem::take(&mut jobs.activity).commits.is_none();
            let job = jobs.claim(tidying.lane, state, tidying.units, false);
            self.start(jobs, job, threads, if is_awaited { usize::MAX } else { Workers::spare_cores() });
        } else if !wait.is_zero() && !jobs.has_timer {
            let writer = self.clone();
            let timer = self.spawn(move || {
                let mut jobs = writer.sleep(wait);
                jobs.has_timer = false;
                writer.start_merges_in(&mut jobs, threads);
            });
            // Without a thread, the next commit or `settle` tries again.
            jobs.has_timer = timer.map(|timer| jobs.threads.push(timer)).is_ok();
        }
        Some(tidying.lane)
    }

    fn spawn(&self, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
        std::thread::Builder::new()
            .name("lshdb merge".to_owned())
            .spawn(work)
            .doing("start merging in", self.claim.path())
    }

    /// Waits this long, unless merging is paused first.
    fn sleep(&self, time: Duration) -> MutexGuard<'_, Jobs> {
        let waited = self.merged.wait_timeout_while(lock(&self.jobs), time, |jobs| jobs.paused == 0);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// Runs the job that was claimed last, on at most this many `cores`.
    fn start(self: &Arc<Self>, jobs: &mut Jobs, job: Job, threads: usize, cores: usize) {
        let (writer, lane) = (self.clone(), job.lane);
        match self.spawn(move || writer.merge_in_background(job, threads, cores)) {
            Ok(thread) => jobs.threads.push(thread),
            Err(error) => {
                jobs.running.pop();
                jobs.back_off(lane, error, Duration::ZERO);
            }
        }
    }

    fn merge_in_background(self: &Arc<Self>, job: Job, threads: usize, cores: usize) {
        let (lane, is_cancelled, started) = (job.lane, job.is_cancelled.clone(), Instant::now());
        let progress = Reporter::new(move |_, _, _| {
            if is_cancelled.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let workers = Workers::new(threads, if lane == Lane::Light { 1 } else { cores });
        let merged = workers.and_then(|workers| self.merge(&job, &workers, &progress));
        let mut jobs = self.release(&job);
        let delay = match merged {
            Err(Error::Interrupted) => None,
            Err(error) => Some(jobs.back_off(lane, error, started.elapsed())),
            Ok(()) => jobs.backoffs[lane as usize].take().and(None),
        };
        self.start_merges_in(&mut jobs, threads);
        // In this order, because unmapping the old parts is slow.
        drop(jobs);
        drop(job);
        if let Some(delay) = delay {
            // The writer may be idle from now on, so the retry cannot wait for its next commit.
            self.start_merges_in(&mut self.sleep(delay), threads);
        }
    }

    pub fn release(&self, job: &Job) -> MutexGuard<'_, Jobs> {
        let mut jobs = lock(&self.jobs);
        jobs.running.retain(|other| !Arc::ptr_eq(&other.is_cancelled, &job.is_cancelled));
        self.merged.notify_all();
        jobs
    }

    /// A panic becomes an error, because a job that was never released would be waited for for ever.
    fn merge(&self, job: &Job, workers: &Workers, progress: &Reporter) -> Result<()> {
        let (path, started) = (self.claim.path().display(), Instant::now());
        log::info!("merging {} rows in {path}", job.units().iter().map(Unit::live_rows).sum::<usize>());
        let merge = || {
            lock(&self.catalog).check_writable()?;
            let part = self.write_merged(job, workers, progress)?;
            part.iter().for_each(|part| self.latest.warm(&part.opened, self.room().bytes() / 2));
            self.commit_merged(job, part)
        };
        let merged = panic::catch_unwind(AssertUnwindSafe(merge)).unwrap_or_else(|cause| {
            let text = cause.downcast_ref::<String>().map(String::as_str).or_else(|| cause.downcast_ref().copied());
            let cause = std::io::Error::other(format!("it panicked: {}", text.unwrap_or("no reason was given")));
            Err(cause).doing("merge the parts of", self.claim.path())
        });
        match &merged {
            Ok(()) => log::info!("merged in {path} in {:.1?}", started.elapsed()),
            Err(Error::Interrupted) => log::info!("a merge was stopped in {path}"),
            Err(error) => log::warn!("a merge failed in {path}, and no row is lost: {error}"),
        }
        merged
    }

    /// Makes one part of the job's live rows, if there are any. No lock is held meanwhile.
    pub fn write_merged(&self, job: &Job, workers: &Workers, progress: &Reporter) -> Result<Option<StoredPart>> {
        let (state, total) = (&job.state, job.units().iter().map(Unit::live_rows).sum());
        if total == 0 {
            return Ok(None);
        }
        let mut part = PartBuilder::new(&state.blueprint, &state.counters.history, self.room())?;
        job.units()
            .iter()
            .try_for_each(|unit| unit.records(|records| add_reporting(&mut part, records, total, progress)))?;
        let queries = if job.lane == Lane::Heavy { state.queries()? } else { None };
        let queries = queries.as_deref().map(|values| Rows::new(values, state.blueprint.dim)).transpose()?;
        let finish = if job.lane == Lane::Heavy { Finish::Indexed(queries) } else { Finish::Flat };
        let written = self.claim.add_part(|writer| part.write(writer, finish, workers, progress));
        Ok(Some(written.or_else(|error| lock(&self.catalog).watch(Err(error)))?.0))
    }

    /// Puts the part in the place of the job's units, less the rows that were deleted or replaced while it was made.
    pub fn commit_merged(&self, job: &Job, part: Option<StoredPart>) -> Result<()> {
        let mut catalog = lock(&self.catalog);
        let old = self.state();
        let start = old.units.iter().take_while(|unit| !job.holds(unit)).count();
        let replaced = start..start + job.units.len();
        let carry_over = |part: &StoredPart| {
            let merged = Unit::new(job.units().first().map_or(0, |first| first.age), Content::Part(part.clone()));
            let mut deleted = RoaringBitmap::new();
            for (then, now) in job.units().iter().zip(&old.units[replaced.clone()]) {
                debug_assert!(then.content.is_same(&now.content), "another merge took the job's units");
                debug_assert!(then.tombstones.rows.is_subset(&now.tombstones.rows), "a deleted row came back");
                for row in &now.tombstones.rows - &then.tombstones.rows {
                    deleted.extend(merged.find(&now.id(row)?)?);
                }
            }
            Ok(Unit { tombstones: Arc::new(deleted.into()), ..merged })
        };
        let files = old.files().chain(part.iter().map(|part| &part.opened.file));
        let merged =
            catalog.check_writable().and_then(|()| read_unchanged(files, || part.as_ref().map(carry_over).transpose()));
        let merged = merged.inspect_err(|_| part.iter().for_each(|part| self.claim.remove_part(part.name)))?;
        let mut new = old.next();
        new.units.splice(replaced, merged);
        let unlisted = self.publish(&mut catalog, &old, new, None)?;
        drop(catalog);
        unlisted.iter().for_each(|part| self.claim.remove_part(part.name));
        Ok(())
    }

    /// Waits for the merges that would replace rows as soon as they had been published: all before the first publish, unless
    /// rows keep coming, and after it those that train large appends. A merge that fails is no reason not to publish.
    pub fn settle_to_publish(self: &Arc<Self>, threads: usize, progress: &Reporter) -> Result<()> {
        let (now, policy) = (self.state().counters.generation, self.merge_policy());
        let is_enough = |state: &State| {
            let earlier = state.units.partition_point(|unit| unit.age <= now);
            (policy.is_published || earlier < state.units.len())
                && !lock(&self.jobs).sizes(state)[..earlier].iter().any(|&unit| policy.is_untrained(unit))
        };
        match self.settle_until(threads, progress, is_enough) {
            Err(Error::Interrupted) => Err(Error::Interrupted),
            _ => Ok(()),
        }
    }

    /// Tidies the store without waiting for a rest, and waits until no merge is due or `is_enough` holds.
    pub fn settle_until(
        self: &Arc<Self>,
        threads: usize,
        progress: &Reporter,
        is_enough: impl Fn(&State) -> bool,
    ) -> Result<()> {
        let mut jobs = lock(&self.jobs);
        jobs.activity.commits = None;
        let state = self.state();
        if let Some(tidying) = self.merge_policy().tidying(&jobs.sizes(&state), jobs.activity.changed) {
            // The part that such a merge is making would be merged again at once.
            let units = &state.units[tidying.units];
            let is_overtaken = |job: &&Job| {
                job.is_lazy && job.units()[0].age >= units[0].age && job.leaves_stale(units) >= FEWEST_STALE
            };
            jobs.running.iter().filter(is_overtaken).for_each(|job| job.is_cancelled.store(true, Ordering::Relaxed));
        }
        drop(jobs);
        self.wait_until(threads, progress, is_enough)
    }

    /// Waits while merges run and `is_enough` does not hold. A lane that is backing off tries again at once, and
    /// if a merge fails meanwhile, that is the error.
    pub fn wait_until(
        self: &Arc<Self>,
        threads: usize,
        progress: &Reporter,
        is_enough: impl Fn(&State) -> bool,
    ) -> Result<()> {
        let began = Instant::now();
        while !is_enough(&self.state()) {
            let mut jobs = lock(&self.jobs);
            jobs.retry_or_report(began)?;
            self.start_merges_in(&mut jobs, threads);
            if jobs.running.is_empty() && jobs.paused == 0 {
                return jobs.retry_or_report(began);
            }
            drop(self.merged.wait_timeout(jobs, Duration::from_millis(50)).unwrap_or_else(PoisonError::into_inner));
            progress.report(Stage::Merging, 0, 1)?;
        }
        Ok(())
    }

    /// Cancels the merges in the background, and lets none start until `paused` is lowered again.
    fn pause(&self) -> MutexGuard<'_, Jobs> {
        let mut jobs = lock(&self.jobs);
        jobs.paused += 1;
        self.merged.notify_all();
        jobs.running.iter().for_each(|job| job.is_cancelled.store(true, Ordering::Relaxed));
        self.merged.wait_while(jobs, |jobs| !jobs.running.is_empty()).unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends all merging for good, and waits for its threads.
    pub fn stop(&self) {
        let threads = std::mem::take(&mut self.pause().threads);
        threads.into_iter().for_each(|thread| _ = thread.join());
    }

    /// Makes one trained part of everything, and leaves no byte of a deleted row. Appends may go on meanwhile.
    pub fn compact(self: &Arc<Self>, retrain: bool, threads: usize, progress: &Reporter) -> Result<()> {
        self.check_own()?;
        let workers = Workers::new(threads, usize::MAX)?;
        lock(&self.catalog).check_writable()?;
        let mut jobs = self.pause();
        let state = self.state();
        let is_compact = matches!(jobs.sizes(&state)[..], [Size { form: Form::Indexed, deleted: 0, .. }] if !retrain);
        let units = 0..state.units.len();
        let job = (!is_compact && !units.is_empty()).then(|| jobs.claim(Lane::Heavy, state, units, false));
        jobs.paused -= 1;
        drop(jobs);
        let merged = job.map_or(Ok(()), |job| {
            let merged = self.merge(&job, &workers, progress);
            drop(self.release(&job));
            merged
        });
        let compacted = merged.and_then(|()| lock(&self.catalog).rewrite(&self.state()));
        if compacted.is_ok() {
            lock(&self.jobs).backoffs = Default::default();
        }
        // The merges that were cancelled for this one are due again if it failed.
        self.start_merges(threads);
        compacted
    }

    /// Keeps `queries` for every later merge to calibrate on.
    pub fn keep_queries(&self, queries: Rows) -> Result<()> {
        self.check_own()?;
        let mut part = PartBuilder::new(&self.state().blueprint, &History::default(), self.room())?;
        part.add(queries.into())?;
        let mut catalog = lock(&self.catalog);
        catalog.check_writable()?;
        let written =
            self.claim.add_part(|writer| part.write(writer, Finish::Flat, &Workers::new(1, 1)?, &Reporter::default()));
        let old = self.state();
        let new = State { queries: Some(catalog.watch(written)?.0), ..old.next() };
        self.publish(&mut catalog, &old, new, None)?.iter().for_each(|part| self.claim.remove_part(part.name));
        Ok(())
    }
}
