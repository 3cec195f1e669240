//! The merges that are running, and the backoff after one that failed.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::policy::{Form, Lane, Size, Tidying};
use crate::catalog::{Content, State, Unit, ends_writing};
use crate::types::{Error, Result};

/// A merge that has been given its units.
#[derive(Clone)]
pub struct Job {
    pub lane: Lane,
    /// The store when the merge began.
    pub state: Arc<State>,
    pub units: Range<usize>,
    /// Whether it is one of those that go on while rows keep coming, and no tidying or compaction.
    pub is_lazy: bool,
    pub is_cancelled: Arc<AtomicBool>,
}

#[derive(Default)]
pub struct Jobs {
    pub running: Vec<Job>,
    pub threads: Vec<JoinHandle<()>>,
    /// While anyone holds it above zero, no merge starts.
    pub paused: usize,
    /// For each lane, how its last merge failed, if it did.
    pub backoffs: [Option<Backoff>; 2],
    pub activity: Activity,
    /// Whether a thread is waiting for the time to tidy the store.
    pub has_timer: bool,
}

/// What the writer has been doing since the store was last tidy.
#[derive(Default)]
pub struct Activity {
    /// The rows that were appended or deleted.
    pub changed: usize,
    /// The times of the first commit and of the last. `None` if the writer has said that it rests.
    pub commits: Option<(Instant, Instant)>,
}

impl Activity {
    /// How long it is until the time has come for this.
    pub fn wait_for(&self, Tidying { rest, interval, .. }: &Tidying) -> Duration {
        self.commits.map_or(Duration::ZERO, |(first, last)| {
            rest.saturating_sub(last.elapsed()).min(interval.saturating_sub(first.elapsed()))
        })
    }
}

pub struct Backoff {
    error: Error,
    failed_at: Instant,
    /// The lane waits this long, unless somebody who waits for it brings `retry_at` forward.
    delay: Duration,
    pub retry_at: Instant,
}

const SHORTEST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(60);

impl Job {
    pub fn units(&self) -> &[Unit] {
        &self.state.units[self.units.clone()]
    }

    /// Of `units`, which include its own as they are now, the rows that are outside it or were deleted since it began.
    pub fn leaves_stale(&self, units: &[Unit]) -> usize {
        let (own, others): (Vec<&Unit>, Vec<&Unit>) = units.iter().partition(|unit| self.holds(unit));
        let [own, others] = [own, others].map(|units| units.into_iter().map(Unit::live_rows).sum::<usize>());
        others + self.units().iter().map(Unit::live_rows).sum::<usize>().saturating_sub(own)
    }

    pub fn holds(&self, unit: &Unit) -> bool {
        self.units().first().is_some_and(|first| first.age <= unit.age)
            && self.units().last().is_some_and(|last| unit.age <= last.age)
    }
}

impl Jobs {
    pub fn sizes(&self, state: &State) -> Vec<Size> {
        let size = |unit: &Unit| Size {
            form: match &unit.content {
                Content::Unsealed(_) => Form::Unsealed { bytes: unit.unsealed_weight() },
                Content::Part(part) if part.opened.part.manifest.is_flat => Form::Flat,
                Content::Part(_) => Form::Indexed,
            },
            live: unit.live_rows(),
            deleted: unit.rows() - unit.live_rows(),
            is_busy: self.running.iter().any(|job| job.holds(unit)),
        };
        state.units.iter().map(size).collect()
    }

    pub fn note_commit(&mut self, changed: usize) {
        let (activity, now) = (&mut self.activity, Instant::now());
        activity.changed += changed;
        activity.commits = Some((activity.commits.map_or(now, |(first, _)| first), now));
    }

    /// Whether the lane may start a merge now.
    pub fn is_free(&self, lane: Lane) -> bool {
        let is_backing_off = self.backoffs[lane as usize].as_ref().is_some_and(|last| Instant::now() < last.retry_at);
        self.paused == 0 && !is_backing_off && self.running.iter().all(|job| job.lane != lane)
    }

    pub fn failure(&self) -> Option<String> {
        self.backoffs.iter().flatten().next().map(|backoff| backoff.error.to_string())
    }

    /// Returns how long the lane waits: twice as long as the last time, and so long that merges which keep failing
    /// take at most a fifth of the time.
    pub fn back_off(&mut self, lane: Lane, error: Error, wasted: Duration) -> Duration {
        let last = self.backoffs[lane as usize].take();
        let delay = last.as_ref().map_or(SHORTEST_DELAY, |last| LONGEST_DELAY.min(2 * last.delay)).max(4 * wasted);
        // After a failed sync, every later merge is merely refused.
        let error = last.map(|last| last.error).filter(ends_writing).unwrap_or(error);
        let failed_at = Instant::now();
        self.backoffs[lane as usize] = Some(Backoff { error, failed_at, delay, retry_at: failed_at + delay });
        delay
    }

    /// Ends the backoff of a lane that failed before `began`. A later failure is handed over.
    pub fn retry_or_report(&mut self, began: Instant) -> Result<()> {
        for backoff in &mut self.backoffs {
            if let Some(fresh) = backoff.take_if(|backoff| backoff.failed_at >= began) {
                return Err(fresh.error);
            }
            backoff.iter_mut().for_each(|backoff| backoff.retry_at = began);
        }
        Ok(())
    }

    pub fn claim(&mut self, lane: Lane, state: Arc<State>, units: Range<usize>, is_lazy: bool) -> Job {
        debug_assert!(!state.units[units.clone()].iter().any(|unit| self.running.iter().any(|job| job.holds(unit))));
        let job = Job { lane, state, units, is_lazy, is_cancelled: Arc::default() };
        self.running.push(job.clone());
        job
    }
}
