//! The threads that read the index, and the order in which they take requests.
//!
//! Nobody knows beforehand how long a request will take. So each starts in the quick lane, and moves to a slower one when it
//! has run too long for its own. Each lane has its own threads, and long requests therefore hold up only each other. One that
//! finds the next lane full starts again when there is room.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use tokio::sync::oneshot;

use super::failure::{Failure, Result};
use super::searches::{self, Lone};
use super::service::{Service, lock};

/// The most searches that are answered as one batch.
const MOST_TOGETHER: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Lane {
    Quick,
    Slow,
    /// Work that starts here is never started again.
    Slowest,
}

const LANES: [Lane; 3] = [Lane::Quick, Lane::Slow, Lane::Slowest];

impl Lane {
    /// The lane for work that has run this long in this one, if that is another.
    fn after(self, time: Duration) -> Option<Lane> {
        match self {
            Lane::Quick if time > Duration::from_millis(50) => Some(Lane::Slow),
            Lane::Slow if time > Duration::from_secs(1) => Some(Lane::Slowest),
            _ => None,
        }
    }
}

/// Takes the outcome of some work to its caller.
struct Reply<T>(Option<oneshot::Sender<Result<T>>>);

impl<T> Reply<T> {
    /// Returns false if the work was interrupted, and so is still to be done.
    fn send(&mut self, outcome: Result<T>) -> bool {
        let is_done = !outcome.as_ref().is_err_and(Failure::is_interruption);
        if let Some(sender) = self.0.take_if(|_| is_done) {
            // The caller may have gone.
            let _ = sender.send(outcome);
        }
        is_done
    }
}

/// Given the service, it does its work; given a failure, it passes that on. It returns whether it is done.
type Work = Box<dyn FnMut(Result<&Service>) -> bool + Send>;

enum Task {
    /// It may be answered together with others that have the same options.
    Search(Box<Lone>, Reply<Vec<u8>>),
    Other(Work),
}

struct Job {
    task: Task,
    /// It is gone once the client is, or the time is up.
    caller: Weak<()>,
}

impl Job {
    fn search(&self) -> Option<&Lone> {
        if let Task::Search(search, _) = &self.task { Some(search) } else { None }
    }

    fn refuse(self, failure: Failure) {
        match self.task {
            Task::Search(_, mut reply) => reply.send(Err(failure)),
            Task::Other(mut work) => work(Err(failure)),
        };
    }
}

#[derive(Default)]
struct Queues {
    waiting: [VecDeque<Job>; LANES.len()],
    running: [usize; LANES.len()],
    /// Threads that will look for work without being told again, as they are starting or have been woken.
    waking: usize,
}

pub struct Workers {
    service: Arc<Service>,
    /// In each lane.
    threads: usize,
    queues: Mutex<Queues>,
    has_work: Condvar,
}

/// Someone who waits for a job. Unless that was done, leaving takes it out of its queue, or stops it.
struct Caller<'a>(&'a Workers, Option<Arc<()>>);

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        if self.1.take().is_some() {
            lock(&self.0.queues).waiting.iter_mut().for_each(|jobs| jobs.retain(|job| job.caller.strong_count() > 0));
        }
    }
}

fn too_many() -> Failure {
    Failure::unavailable("too many long requests are in progress; try again")
}

impl Workers {
    pub fn start(service: Arc<Service>, threads: usize) -> std::io::Result<Arc<Self>> {
        let queues = Mutex::new(Queues { waking: LANES.len() * threads, ..Queues::default() });
        let workers = Arc::new(Workers { service, threads, queues, has_work: Condvar::new() });
        for _ in 0..LANES.len() * threads {
            let workers = workers.clone();
            std::thread::Builder::new().name("lshdb read".to_owned()).spawn(move || workers.work())?;
        }
        Ok(workers)
    }

    /// Unless it starts in the slowest lane, `work` may be interrupted and called again.
    pub async fn run<T: Send + 'static>(
        &self,
        lane: Lane,
        mut work: impl FnMut(&Service) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let task = |mut reply: Reply<T>| Task::Other(Box::new(move |service| reply.send(service.and_then(&mut work))));
        self.submit(lane, task).await
    }

    pub async fn search(&self, search: Box<Lone>) -> Result<Vec<u8>> {
        self.submit(Lane::Quick, |reply| Task::Search(search, reply)).await
    }

    async fn submit<T>(&self, lane: Lane, task: impl FnOnce(Reply<T>) -> Task) -> Result<T> {
        let ((sender, outcome), presence) = (oneshot::channel(), Arc::new(()));
        let job = Job { task: task(Reply(Some(sender))), caller: Arc::downgrade(&presence) };
        let mut caller = Caller(self, Some(presence));
        {
            let mut queues = lock(&self.queues);
            // A stream has a place of its own, and must not fail halfway.
            if lane != Lane::Slowest {
                self.check_room(&queues, lane)?;
            }
            queues.waiting[lane as usize].push_back(job);
            self.wake(queues);
        }
        let limits = &self.service.limits;
        let outcome = tokio::time::timeout(limits.longest_read(), outcome).await.map_err(|_| {
            let message = format!("the request was stopped after {} seconds; ask for less", limits.max_time);
            Failure::new(StatusCode::GATEWAY_TIMEOUT, message)
        })?;
        caller.1 = None;
        outcome.map_err(|_| Failure::internal("the request failed", "the work on a request panicked"))?
    }

    /// Long requests that wait may take only half of the places.
    fn check_room(&self, queues: &Queues, lane: Lane) -> Result<()> {
        let long: usize = queues.waiting[1..].iter().map(VecDeque::len).sum();
        if lane == Lane::Quick || long < self.service.limits.max_requests.div_ceil(2) {
            Ok(())
        } else {
            Err(too_many())
        }
    }

    /// Wakes a thread, if there is more work that could start than threads on their way to it.
    fn wake(&self, mut queues: MutexGuard<Queues>) {
        let ready =
            queues.waiting.iter().zip(queues.running).map(|(jobs, running)| jobs.len().min(self.threads - running));
        if ready.sum::<usize>() > queues.waking {
            queues.waking += 1;
            drop(queues);
            self.has_work.notify_one();
        }
    }

    fn work(self: Arc<Self>) {
        let mut queues = lock(&self.queues);
        queues.waking = queues.waking.saturating_sub(1);
        loop {
            let Some((lane, jobs)) = self.take(&mut queues) else {
                queues = self.has_work.wait(queues).unwrap_or_else(PoisonError::into_inner);
                queues.waking = queues.waking.saturating_sub(1);
                continue;
            };
            self.wake(queues);
            let (lane, unfinished) = self.attempt(lane, jobs);
            queues = lock(&self.queues);
            queues.running[lane as usize] -= 1;
            for job in unfinished.into_iter().filter(|job| job.caller.strong_count() > 0) {
                match LANES.get(lane as usize + 1).ok_or_else(too_many).and_then(|&next| self.check_room(&queues, next))
                {
                    Ok(()) => queues.waiting[lane as usize + 1].push_back(job),
                    Err(failure) => job.refuse(failure),
                }
            }
        }
    }

    /// The next job that can start, with one thread's share of the searches that can go with it. None waits for company.
    fn take(&self, queues: &mut Queues) -> Option<(Lane, Vec<Job>)> {
        let can_start =
            |&lane: &Lane| queues.running[lane as usize] < self.threads && !queues.waiting[lane as usize].is_empty();
        let lane = LANES.into_iter().find(can_start)?;
        let waiting = &mut queues.waiting[lane as usize];
        let most = waiting.len().div_ceil(self.threads).min(MOST_TOGETHER);
        let (mut jobs, mut at) = (vec![waiting.pop_front()?], 0);
        while let Some((first, next)) = jobs[0].search().zip(waiting.get(at)).filter(|_| jobs.len() < most) {
            match next.search() {
                Some(other) if first.goes_with(other) => jobs.extend(waiting.remove(at)),
                _ => at += 1,
            }
        }
        queues.running[lane as usize] += 1;
        Some((lane, jobs))
    }

    /// Returns the lane that the thread ends in, and the jobs that were interrupted.
    fn attempt(self: &Arc<Self>, lane: Lane, jobs: Vec<Job>) -> (Lane, Vec<Job>) {
        let (workers, started, lane) = (self.clone(), Instant::now(), Rc::new(Cell::new(lane)));
        let (own_lane, callers) = (lane.clone(), Vec::from_iter(jobs.iter().map(|job| job.caller.clone())));
        let may_go_on = move || {
            let is_wanted = callers.iter().any(|caller| caller.strong_count() > 0);
            let has_room = || own_lane.get().after(started.elapsed()).is_none_or(|next| workers.shift(&own_lane, next));
            if is_wanted && has_room() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        // After a panic the jobs are dropped, which tells their callers.
        let unfinished = catch_unwind(AssertUnwindSafe(|| lshdb::interruptible(may_go_on, || self.perform(jobs))));
        (lane.get(), unfinished.unwrap_or_default())
    }

    /// Moves a running thread to another lane, if that has room.
    fn shift(&self, lane: &Cell<Lane>, next: Lane) -> bool {
        let mut queues = lock(&self.queues);
        let has_room = queues.running[next as usize] < self.threads;
        if has_room {
            queues.running[lane.replace(next) as usize] -= 1;
            queues.running[next as usize] += 1;
            self.wake(queues);
        }
        has_room
    }

    fn perform(&self, mut jobs: Vec<Job>) -> Vec<Job> {
        let searches: Vec<&Lone> = jobs.iter().filter_map(Job::search).collect();
        let mut answers = searches::answer_together(&self.service, &searches);
        jobs.retain_mut(|job| match &mut job.task {
            Task::Search(_, reply) => !answers.next().is_some_and(|answer| reply.send(answer)),
            Task::Other(work) => !work(Ok(&self.service)),
        });
        jobs
    }
}
