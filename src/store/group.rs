//! Transactions that share a commit.
//!
//! Each is worked out against the state that those before it would leave, which exists only in memory. One that fails
//! leaves that state alone. What the others did is then folded into a single change, so the disk sees one transaction.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::inherit::Stored;
use super::{Committed, Transaction};
use crate::build::History;
use crate::catalog::{Change, Content, Receipt, Receipts, Request, State, Unsealed};
use crate::index::Index;
use crate::storage::read_unchanged;
use crate::types::{Error, Id, Records, Result, ensure};

/// Rows, by the age of their unit.
type Deleted = BTreeMap<u64, Vec<u32>>;

pub struct Group {
    /// The generation of the store's last commit.
    base: u64,
    /// That commit, with a further unit for each transaction before the `last`.
    state: Arc<State>,
    /// It joins the state only if another follows, so that the rows of a large one need never be in memory.
    last: Option<Resolved>,
    history: History,
    deleted: Deleted,
    receipts: Vec<Receipt>,
    /// The number of new rows that no later transaction removed, and the size of all new rows.
    pub rows: usize,
    pub bytes: usize,
    /// Rows added and rows removed.
    pub changed: usize,
    is_empty: bool,
}

struct Resolved {
    transaction: Transaction,
    ids: Vec<Option<Id>>,
    deleted: Deleted,
}

pub fn apply(state: &mut State, change: &Change) -> Result<()> {
    state.apply(change).ok_or_else(|| Error::Input("the store's ids do not match its rows; verify it".into()))
}

/// All the rows that `read` hands over, as one unit's.
pub fn unsealed(dim: usize, read: impl FnOnce(&mut dyn FnMut(Records) -> Result<()>) -> Result<()>) -> Result<Content> {
    let mut all = Records::new(dim);
    read(&mut |records| {
        all.append(records);
        Ok(())
    })?;
    Ok(Content::Unsealed(Unsealed::new(all)))
}

impl Group {
    pub fn new(state: Arc<State>) -> Self {
        Group {
            base: state.counters.generation,
            history: state.counters.history.clone(),
            state,
            last: None,
            deleted: Deleted::new(),
            receipts: Vec::new(),
            rows: 0,
            bytes: 0,
            changed: 0,
            is_empty: true,
        }
    }

    /// Whether there is nothing to commit.
    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// Makes ready for another transaction. If this fails, so does the whole group.
    pub fn catch_up(&mut self) -> Result<()> {
        let Some(Resolved { transaction, ids, deleted }) = self.last.take() else { return Ok(()) };
        let has_rows = ids.iter().any(Option::is_some);
        let added = has_rows.then(|| unsealed(self.state.blueprint.dim, |take| transaction.into_records(ids, take)));
        let (history, deleted) = (self.history.clone(), deleted.into_iter().collect());
        let change = Change { history, deleted, added: added.transpose()?, receipts: Vec::new() };
        apply(Arc::make_mut(&mut self.state), &change)
    }

    /// Takes in a transaction, unless it fails or the store has `known` it. `snapshot` makes one of a state.
    pub fn add(
        &mut self,
        mut transaction: Transaction,
        known: &Receipts,
        snapshot: impl Fn(&Arc<State>) -> Result<Index>,
    ) -> Result<Committed> {
        debug_assert!(self.last.is_none());
        let (state, request) = (&self.state, transaction.request);
        if let Some(done) = request.map(|request| self.earlier_outcome(request, known)).transpose()?.flatten() {
            return Ok(done);
        }
        let (stored, find) = (Stored::Store(state.clone()), |id: &_| state.find(id));
        let resolve = || transaction.resolve(&state.blueprint, &self.history, stored, find, || snapshot(state));
        let outcome = read_unchanged(state.files(), resolve)?;
        let Committed { appended, replaced, deleted, first_id } = outcome.committed;
        self.receipts.extend(request.map(|request| Receipt { request, appended, replaced, deleted, first_id }));
        self.is_empty &= request.is_none();
        if outcome.ids.is_empty() && outcome.removed.is_empty() {
            return Ok(outcome.committed);
        }
        self.is_empty = false;
        self.rows += outcome.added_rows();
        self.bytes += transaction.bytes;
        self.changed += outcome.added_rows() + outcome.removed.len();
        let mut deleted = Deleted::new();
        for (unit, row) in outcome.removed {
            let age = state.units[unit].age;
            self.rows -= usize::from(age > self.base);
            [&mut deleted, &mut self.deleted].into_iter().for_each(|rows| rows.entry(age).or_default().push(row));
        }
        deleted.values_mut().for_each(|rows| rows.sort_unstable());
        self.history = outcome.history;
        self.last = Some(Resolved { transaction, ids: outcome.ids, deleted });
        Ok(outcome.committed)
    }

    fn earlier_outcome(&self, request: Request, known: &Receipts) -> Result<Option<Committed>> {
        let own = self.receipts.iter().rfind(|receipt| receipt.request.key == request.key);
        let earlier = own.or(known.get(&request.key)).filter(|earlier| earlier.request.sequence >= request.sequence);
        let Some(&Receipt { request: earlier, appended, replaced, deleted, first_id }) = earlier else {
            return Ok(None);
        };
        ensure!(
            earlier.sequence == request.sequence,
            "this write is number {} of its key, and number {} has been made already",
            request.sequence,
            earlier.sequence
        );
        ensure!(earlier.digest == request.digest, "the key has been used for another write; give each write its own");
        Ok(Some(Committed { appended, replaced, deleted, first_id }))
    }

    /// Hands `take` the new rows that are left, in order. It can be called once.
    pub fn take_rows(&mut self, mut take: impl FnMut(Records) -> Result<()>) -> Result<()> {
        for unit in self.state.units.iter().skip_while(|unit| unit.age <= self.base) {
            let Content::Unsealed(unsealed) = &unit.content else { continue };
            let gone: HashSet<&u32> = self.deleted.get(&unit.age).into_iter().flatten().collect();
            let mut records = unsealed.records.clone();
            records.retain(|row| !gone.contains(&(row as u32)));
            take(records)?;
        }
        self.last.take().map_or(Ok(()), |last| last.transaction.into_records(last.ids, take))
    }

    /// What the group does to the store, given what was made of its rows.
    pub fn into_change(mut self, added: Option<Content>) -> Change {
        self.deleted.retain(|&age, _| age <= self.base);
        self.deleted.values_mut().for_each(|rows| rows.sort_unstable());
        Change { history: self.history, deleted: self.deleted.into_iter().collect(), added, receipts: self.receipts }
    }
}
