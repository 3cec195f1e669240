//! The thread that commits. Whatever writes arrive during one commit share the next, and none waits for company.

use std::any::Any;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak, mpsc};

use lshdb::{Committed, Transaction};
use tokio::sync::oneshot;

use super::failure::{Failure, Result};
use super::service::Service;

pub struct Committer(mpsc::Sender<(Transaction, Caller)>);

struct Caller {
    reply: oneshot::Sender<Result<Committed>>,
    /// It is gone once the client is.
    presence: Weak<()>,
    /// The request's shares, which must last as long as its rows do.
    _held: Arc<dyn Any + Send + Sync>,
}

impl Committer {
    pub fn start(service: Arc<Service>) -> std::io::Result<Self> {
        let (sender, waiting) = mpsc::channel::<(Transaction, Caller)>();
        let work = move || {
            while let Ok(first) = waiting.recv() {
                let all = std::iter::once(first).chain(waiting.try_iter());
                let (transactions, callers) = all.filter(|(_, caller)| caller.presence.strong_count() > 0).unzip();
                // After a panic the callers are dropped, which tells them.
                let _ = catch_unwind(AssertUnwindSafe(|| commit(&service, transactions, callers)));
            }
        };
        std::thread::Builder::new().name("lshdb commit".to_owned()).spawn(work).map(|_| Committer(sender))
    }

    /// Returns once the changes are durable and visible. If the caller leaves before that, they are made whole or not at all.
    pub async fn commit(&self, transaction: Transaction, held: Arc<dyn Any + Send + Sync>) -> Result<Committed> {
        let ((reply, outcome), presence) = (oneshot::channel(), Arc::new(()));
        // If the thread has gone, so has the reply.
        let _ = self.0.send((transaction, Caller { reply, presence: Arc::downgrade(&presence), _held: held }));
        outcome.await.map_err(|_| Failure::unknown_outcome("a commit panicked"))?
    }
}

fn commit(service: &Service, transactions: Vec<Transaction>, callers: Vec<Caller>) {
    let present: Vec<_> = callers.iter().map(|caller| caller.presence.clone()).collect();
    let is_wanted = move || match present.iter().any(|presence| presence.strong_count() > 0) {
        true => ControlFlow::Continue(()),
        false => ControlFlow::Break(()),
    };
    let outcomes = service.store().and_then(|store| {
        lshdb::interruptible(is_wanted, || store.commit_together(transactions)).map_err(Failure::of_write)
    });
    let outcomes: Vec<Result<Committed>> = match outcomes {
        Ok(each) => each.into_iter().map(|outcome| outcome.map_err(Failure::of_write)).collect(),
        Err(failure) => vec![Err(failure); callers.len()],
    };
    service.metrics.commits.inc_by(outcomes.iter().any(Result::is_ok).into());
    for (Caller { reply, _held: held, .. }, outcome) in callers.into_iter().zip(outcomes) {
        // In this order, so that the client's next request finds the place free.
        drop(held);
        let _ = reply.send(outcome);
    }
}
