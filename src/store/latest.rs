//! A writer's last commit, and the snapshot of it that its own searches use.

use std::sync::{Arc, Mutex};

use crate::catalog::State;
use crate::index::Index;
use crate::reader::Opened;
use crate::storage::read_unchanged;
use crate::types::{Result, lock};

/// After a snapshot is asked for, this many commits make theirs at once, so that no search waits for that. A writer that
/// only writes makes none.
const EAGER_COMMITS: u8 = 8;
/// A commit checks the blocks of a new part up to this size, which then costs less than the commit's syncs.
const MOST_WARMED_BYTES: usize = 2 << 20;

/// Its lock is held only for a moment.
pub struct Latest(Mutex<Inner>);

struct Inner {
    state: Arc<State>,
    /// The last one that was made. If it is of an earlier commit, the next one still shares most of it.
    snapshot: Option<Index>,
    eager_commits: u8,
}

fn shows(index: &Index, state: &Arc<State>) -> bool {
    index.0.store.as_ref().is_some_and(|own| Arc::ptr_eq(own, state))
}

impl Latest {
    pub fn new(state: State) -> Self {
        Latest(Mutex::new(Inner { state: Arc::new(state), snapshot: None, eager_commits: 0 }))
    }

    pub fn state(&self) -> Arc<State> {
        lock(&self.0).state.clone()
    }

    /// The snapshot. If there is none yet, `make` is given the state and an earlier one.
    pub fn index(&self, make: impl FnOnce(Arc<State>, Option<&Index>) -> Result<Index>) -> Result<Index> {
        let mut inner = lock(&self.0);
        inner.eager_commits = EAGER_COMMITS;
        let (state, before) = match inner.snapshot.clone() {
            Some(index) if shows(&index, &inner.state) => return Ok(index),
            before => (inner.state.clone(), before),
        };
        drop(inner);
        let index = make(state, before.as_ref())?;
        let mut inner = lock(&self.0);
        if shows(&index, &inner.state) {
            inner.snapshot = Some(index.clone());
        }
        Ok(index)
    }

    /// Moves to a commit that is durable. Unless it `keeps_parts`, the old snapshot must go, to free their space.
    pub fn advance(
        &self,
        state: State,
        keeps_parts: bool,
        make: impl FnOnce(Arc<State>, Option<&Index>) -> Result<Index>,
    ) {
        let mut inner = lock(&self.0);
        let (state, before, is_eager) = (Arc::new(state), inner.snapshot.clone(), inner.eager_commits > 0);
        inner.eager_commits -= u8::from(is_eager);
        drop(inner);
        // If this fails, it does so again for the next search, which can say why.
        let made = is_eager.then(|| make(state.clone(), before.as_ref()).ok()).flatten();
        for member in made.iter().flat_map(|index| &index.0.members) {
            let mut known = before.iter().flat_map(|index| &index.0.members);
            if known.all(|old| !Arc::ptr_eq(&old.opened, &member.opened)) {
                self.warm(&member.opened, MOST_WARMED_BYTES);
            }
        }
        let snapshot = made.or(before.filter(|_| keeps_parts));
        let mut inner = lock(&self.0);
        let replaced = (std::mem::replace(&mut inner.state, state), std::mem::replace(&mut inner.snapshot, snapshot));
        // In this order, because unmapping parts is slow.
        drop(inner);
        drop(replaced);
    }

    /// If the writer is searched too, does for a new part what its first searches would: loads its model and, if it has
    /// at most so many bytes, checks its blocks. Whatever fails here is left for them to report.
    pub fn warm(&self, Opened { file, reader, .. }: &Opened, most_bytes: usize) {
        if lock(&self.0).eager_commits > 0 {
            let mut segments = file.segments.iter().filter(|_| file.bytes() <= most_bytes as u64);
            let _ = read_unchanged([file].into_iter(), || {
                reader.model()?;
                segments.try_for_each(|segment| segment.read(0..segment.len()).map(drop))
            });
        }
    }
}
