//! Committing to a store.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex};

use super::builder::add_reporting;
use super::changes::Origin;
use super::group::{self, Group};
use super::jobs::Jobs;
use super::latest::Latest;
use super::policy::Policy;
use super::{Committed, Transaction};
use crate::build::{Finish, PartBuilder};
use crate::catalog::{Catalog, Change, Claim, Content, FORKED, State, StoredPart, Unit};
use crate::index::{Index, OpenOptions};
use crate::storage::Directory;
use crate::storage::spill::Room;
use crate::types::{Error, Reporter, Result, Workers, lock};

/// A writer's memory budget, which its handles and its merges share. 0 is the default.
#[derive(Default)]
pub struct Budget(AtomicUsize);

impl Budget {
    pub fn set(&self, memory: Option<usize>) -> Result<()> {
        Room::default().within(memory).map(|_| self.0.store(memory.unwrap_or(0), Ordering::Relaxed))
    }

    pub fn get(&self) -> Option<usize> {
        Some(self.0.load(Ordering::Relaxed)).filter(|&bytes| bytes > 0)
    }

    pub fn apply(&self, room: Room) -> Room {
        room.clone().within(self.get()).unwrap_or(room)
    }
}

/// The writer of a store. Its locks are taken in the order of its fields.
pub struct DirectoryWriter {
    /// Where the paths that are given to its snapshots start from.
    root: Arc<dyn Directory>,
    pub policy: Policy,
    pub memory: Budget,
    /// Held from working out a commit until it is durable.
    pub catalog: Mutex<Catalog>,
    pub jobs: Mutex<Jobs>,
    /// Signalled when a merge ends.
    pub merged: Condvar,
    pub latest: Latest,
    /// Last, so that the writer's lock outlasts the catalog.
    pub claim: Arc<Claim>,
}

impl DirectoryWriter {
    pub fn open(root: Arc<dyn Directory>, claim: Claim, policy: Policy) -> Result<Arc<Self>> {
        let (catalog, state) = Catalog::open(claim)?;
        Ok(Arc::new(DirectoryWriter {
            root,
            policy,
            memory: Budget::default(),
            claim: catalog.claim.clone(),
            catalog: Mutex::new(catalog),
            jobs: Mutex::default(),
            merged: Condvar::new(),
            latest: Latest::new(state),
        }))
    }

    pub fn origin(&self) -> Result<Origin> {
        Origin::new(&*self.claim.directory, &self.state().identity)
    }

    pub fn state(&self) -> Arc<State> {
        self.latest.state()
    }

    pub fn index(&self) -> Result<Index> {
        // In a forked child, a lock may be held by a thread that is not there.
        if self.claim.is_inherited() {
            return OpenOptions::default().load_store(self.root.clone(), self.claim.directory.clone(), None);
        }
        self.latest.index(|state, before| self.snapshot(state, before))
    }

    fn snapshot(&self, state: Arc<State>, before: Option<&Index>) -> Result<Index> {
        Index::of_store(self.root.clone(), self.claim.directory.clone(), OpenOptions::default(), state, before)
    }

    /// Ends all merging, and leaves the catalog without a journal. If that fails, the next writer does it.
    pub fn close(&self) {
        self.stop();
        if let Err(error) = lock(&self.catalog).end_journal(&self.state()) {
            log::info!("{} keeps its journal: {error}", self.claim.path().display());
        }
    }

    pub fn room(&self) -> Room {
        self.memory.apply(Room::new(self.claim.directory.clone()))
    }

    pub fn check_own(&self) -> Result<()> {
        if self.claim.is_inherited() { Err(self.claim.refusal(FORKED)) } else { Ok(()) }
    }

    /// Makes one commit of those transactions that can be made. An `Err` among them stands for one that was refused already.
    pub fn commit(
        self: &Arc<Self>,
        transactions: impl Iterator<Item = Result<Transaction>>,
        threads: usize,
        progress: &Reporter,
    ) -> Result<Vec<Result<Committed>>> {
        self.check_own()?;
        self.wait_until(threads, progress, |state| state.parts().count() < self.policy.most_parts)?;
        let mut catalog = lock(&self.catalog);
        catalog.check_writable()?;
        let old = self.state();
        // While the catalog is held, the writer's snapshot is that of `old`.
        let snapshot = |state: &Arc<State>| match self.index()? {
            last if Arc::ptr_eq(state, &old) => Ok(last),
            last => self.snapshot(state.clone(), Some(&last)),
        };
        let (mut group, mut outcomes) = (Group::new(old.clone()), Vec::new());
        for transaction in transactions {
            group.catch_up()?;
            outcomes.push(transaction.and_then(|transaction| group.add(transaction, &catalog.receipts, snapshot)));
        }
        if group.is_empty() {
            return Ok(outcomes);
        }

        let (rows, changed) = (group.rows, group.changed);
        let is_behind = old.units.iter().map(Unit::unsealed_weight).sum::<usize>() >= self.policy.most_unsealed_bytes;
        let added = if rows == 0 {
            None
        } else if is_behind || self.is_direct(group.bytes) {
            let mut part = PartBuilder::new(&old.blueprint, group.history(), self.room())?;
            group.take_rows(|records| add_reporting(&mut part, &records, rows, progress))?;
            let workers = Workers::new(threads, rows.div_ceil(4096))?;
            let written = self.claim.add_part(|writer| part.write(writer, Finish::Flat, &workers, progress));
            Some(Content::Part(catalog.watch(written)?.0))
        } else {
            Some(group::unsealed(old.blueprint.dim, |take| group.take_rows(take))?)
        };
        let (change, mut new) = (group.into_change(added), State::clone(&old));
        group::apply(&mut new, &change)?;
        self.publish(&mut catalog, &old, new, Some(&change))?;
        lock(&self.jobs).note_commit(changed);
        drop(catalog);
        self.start_merges(threads);
        Ok(outcomes)
    }

    /// Whether an append of this size becomes a part at once. A small one is spared the look at the directory.
    fn is_direct(&self, bytes: usize) -> bool {
        bytes >= self.policy.published().direct_bytes.min(self.policy.direct_bytes)
            && bytes >= self.merge_policy().direct_bytes
    }

    /// Commits `new`, which a transaction's `change` may have made of `old`, and shows it to readers. Returns the parts
    /// that it no longer lists.
    pub fn publish(
        &self,
        catalog: &mut Catalog,
        old: &State,
        new: State,
        change: Option<&Change>,
    ) -> Result<Vec<StoredPart>> {
        debug_assert_eq!(new.counters.generation, old.counters.generation + 1);
        let only_in = |state: &State, other: &State| -> Vec<StoredPart> {
            state.parts().filter(|part| other.parts().all(|kept| kept.name != part.name)).cloned().collect()
        };
        catalog.commit(&new, change).inspect_err(|error| {
            if !matches!(error, Error::OutcomeUnknown { .. }) {
                only_in(&new, old).iter().for_each(|part| self.claim.remove_part(part.name));
            }
        })?;
        let unlisted = only_in(old, &new);
        self.latest.advance(new, unlisted.is_empty(), |state, before| self.snapshot(state, before));
        Ok(unlisted)
    }
}
