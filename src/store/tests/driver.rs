//! Runs operations on a simulated disk, and keeps track of what has been promised.

use std::path::Path;
use std::sync::Arc;

use super::disk::{Simulated, Step};
use super::image::Image;
use super::model::{Change, Model, Row, records};
use crate::catalog::StoredPart;
use crate::store::directory::DirectoryWriter;
use crate::store::jobs::Job;
use crate::store::policy::{Lane, Policy};
use crate::store::writer::Writer;
use crate::types::{Reporter, Workers};
use crate::{BuildOptions, Builder, Error, Index, OpenOptions, Result, Store};

pub const PATH: &str = "/index";

/// Every append is worth sealing, one of about ten rows becomes a part, and merges wait to be stepped through.
pub const POLICY: Policy = Policy {
    seal_bytes: 1,
    direct_bytes: 300,
    most_unsealed_bytes: 20_000,
    flat_rows: 24,
    most_parts: 200,
    is_automatic: false,
    is_published: false,
};

#[derive(Debug, Clone)]
pub enum Op {
    /// Builds an index of numbered rows, in place of any that is there.
    Build(Vec<Row>),
    /// The same with an empty store, which it leaves open.
    Create,
    Open,
    Close,
    Commit(Vec<Change>),
    /// Writes the part of the merge that is due in a lane.
    BeginMerge(Lane),
    EndMerge(Lane),
    Compact,
}

/// The states in which the index may be found. `None` is no index.
pub type Allowed = Vec<Option<Model>>;

/// An instant at which the machine could have stopped.
pub struct Moment {
    pub image: Image,
    /// The step that came next.
    pub step: Option<Step>,
    pub allowed: Allowed,
}

pub struct Driver {
    pub disk: Simulated,
    pub options: BuildOptions,
    pub policy: Policy,
    /// The last acknowledged state, and then that of a write which is in flight or in doubt.
    pub allowed: Allowed,
    /// Filled if the disk keeps a history.
    pub moments: Vec<Moment>,
    pub merges: Vec<(Lane, Job, Option<StoredPart>)>,
    pub store: Option<Store>,
}

pub fn open(disk: &Simulated, path: &str) -> Result<Index> {
    OpenOptions { verify: true, ..OpenOptions::default() }.open_on(Arc::new(disk.clone()), Path::new(path))
}

/// What a reader finds.
pub fn read(disk: &Simulated) -> Result<Option<Model>> {
    match open(disk, PATH) {
        Err(Error::Io { source, .. }) if source.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(Error::NotAnIndex { .. }) => Ok(None),
        opened => Model::of(&opened?).map(Some),
    }
}

impl Driver {
    pub fn new(image: Image, options: &BuildOptions, found: Option<Model>) -> Self {
        let options = BuildOptions { force: true, threads: 1, ..options.clone() };
        Driver {
            disk: image.into(),
            options,
            policy: POLICY,
            allowed: vec![found],
            moments: Vec::new(),
            merges: Vec::new(),
            store: None,
        }
    }

    pub fn recording(self) -> Self {
        self.disk.machine().history = Some(Vec::new());
        self
    }

    pub fn model(&self) -> &Model {
        self.allowed[0].as_ref().unwrap()
    }

    pub fn store(&self) -> &Store {
        self.store.as_ref().unwrap()
    }

    pub fn directory(&self) -> Option<&Arc<DirectoryWriter>> {
        if let Writer::Directory(directory) = &*self.store.as_ref()?.writer { Some(directory) } else { None }
    }

    fn dim(&self) -> usize {
        if self.options.recipe.metric.row_kind() == crate::RowKind::Documents { 0 } else { Row::DIM }
    }

    pub fn run(&mut self, op: &Op) -> Result<()> {
        let outcome = self.perform(op);
        let mut machine = self.disk.machine();
        let history = machine.history.as_mut().map(std::mem::take);
        let during = self.allowed.clone();
        match outcome {
            Ok(()) => drop(self.allowed.drain(..during.len() - 1)),
            Err(Error::OutcomeUnknown { .. }) => {}
            // A store that was made but could not be opened stays, empty.
            Err(_) if matches!(op, Op::Create) => {}
            Err(_) => self.allowed.truncate(1),
        }
        if let Some(history) = history {
            let moment = |(step, image)| Moment { image, step: Some(step), allowed: during.clone() };
            self.moments.extend(history.into_iter().map(moment));
            self.moments.push(Moment { image: machine.image.clone(), step: None, allowed: self.allowed.clone() });
        }
        outcome
    }

    fn perform(&mut self, op: &Op) -> Result<()> {
        let (disk, path) = (Arc::new(self.disk.clone()), Path::new(PATH));
        match op {
            Op::Build(rows) => {
                self.allowed
                    .push(Model::default().after(&[Change::Append(rows.clone(), None)]).map(|(model, _)| model));
                let mut builder = Builder::create_on(&*disk, path, self.dim(), &self.options)?;
                builder.add(records(self.options.recipe.metric, rows, None).batch()?)?;
                builder.finish()?;
            }
            Op::Create => {
                self.allowed.push(Some(Model::default()));
                self.store = Some(Store::create_on(disk, path, self.dim(), &self.options, self.policy)?);
            }
            Op::Open => self.store = Some(Store::open_on(disk, path, self.policy)?.threads(1)),
            Op::Close => {
                self.abandon_merges();
                self.store = None;
            }
            Op::Commit(changes) => self.commit(changes)?,
            Op::BeginMerge(lane) => self.begin_merge(*lane)?,
            Op::EndMerge(lane) => {
                if let Some((_, job, part)) = self.merges.extract_if(.., |merge| merge.0 == *lane).last() {
                    let directory = self.directory().unwrap();
                    let committed = directory.commit_merged(&job, part);
                    drop(directory.release(&job));
                    committed?;
                }
            }
            Op::Compact => {
                self.abandon_merges();
                self.store().compact(false)?;
            }
        }
        Ok(())
    }

    fn commit(&mut self, changes: &[Change]) -> Result<()> {
        let (expected, mut transaction) = (self.model().after(changes), self.store().transaction());
        let records = |rows, ids| records(self.options.recipe.metric, rows, ids);
        for change in changes {
            match change {
                Change::Append(rows, ids) => transaction.append(records(rows, ids.clone()).batch()?)?,
                Change::Upsert(rows, ids) => transaction.upsert(records(rows, Some(ids.clone())).batch()?)?,
                Change::Update(rows, ids) => transaction.update(ids, &records(rows, None).payloads)?,
                Change::Delete(ids) => transaction.delete(ids),
            }
        }
        let Some((model, committed)) = expected else {
            assert!(
                matches!(self.store().commit(transaction), Err(Error::Input(_) | Error::SameId { .. })),
                "{changes:?}"
            );
            return Ok(());
        };
        self.allowed.push(Some(model));
        assert_eq!(self.store().commit(transaction)?, committed, "{changes:?}");
        Ok(())
    }

    fn begin_merge(&mut self, lane: Lane) -> Result<()> {
        let Some(directory) = self.directory().cloned().filter(|_| !self.policy.is_automatic) else { return Ok(()) };
        let Some(job) = directory.claim_job(&mut directory.jobs.lock().unwrap(), lane) else { return Ok(()) };
        let written = directory.write_merged(&job, &Workers::new(1, 1)?, &Reporter::default());
        let part = written.inspect_err(|_| drop(directory.release(&job)))?;
        self.merges.push((lane, job, part));
        Ok(())
    }

    /// Their parts stay, as those of a killed writer would.
    fn abandon_merges(&mut self) {
        for (_, job, _) in std::mem::take(&mut self.merges) {
            drop(self.directory().unwrap().release(&job));
        }
    }

    /// The files that are neither the index nor the lock of its open writer.
    pub fn leftovers(&self) -> Vec<String> {
        let state = self.directory().map(|directory| directory.state());
        let mut wanted: Vec<String> =
            state.iter().flat_map(|state| state.parts()).map(|part| part.name.to_string()).collect();
        wanted.extend(["index", "catalog.redb", ".writer.lshdb-lock"].map(str::to_owned));
        let names = self.disk.image().names.into_keys().map(|path| path.file_name().unwrap().display().to_string());
        names.filter(|name| !wanted.contains(name)).collect()
    }
}

impl Drop for Driver {
    /// A writer that is dropped waits for its merges.
    fn drop(&mut self) {
        self.abandon_merges();
    }
}
