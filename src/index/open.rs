//! Opening an index, and moving to what has since been written.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::Arc;

use super::{Index, Snapshot};
use crate::catalog::{self, State};
use crate::disk::{Disk, Io, OsDisk, PathKind, Sealed};
use crate::format::{Digest, Meta};
use crate::search::{Member, Opened};
use crate::types::{Error, IoContext, Reporter, Result};

/// How to open an index.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct OpenOptions {
    /// Check every byte now. Without it, each block is checked when it is first used.
    pub verify: bool,
    /// Read the whole file into the page cache now, so that the first queries do not wait for the disk.
    pub warm: bool,
    /// Whether to map the file.
    pub io: Io,
    /// Metadata that the index must have, such as the model that the queries will come from.
    pub expect: Meta,
    /// The digest that the file must record. Only with `verify` is the content proven to have it.
    pub digest: Option<Digest>,
}

impl Default for OpenOptions {
    fn default() -> Self {
        OpenOptions { verify: false, warm: false, io: Io::Mmap, expect: Meta::new(), digest: None }
    }
}

impl OpenOptions {
    /// Opens the file or store at `path`. Nothing is written, there or beside it.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Index> {
        self.open_on(Arc::new(OsDisk), path.as_ref())
    }

    pub(crate) fn open_on(&self, disk: Arc<dyn Disk>, path: &Path) -> Result<Index> {
        let index = if disk.kind(path).doing("open", path)? == PathKind::Directory {
            let state = catalog::load(&*disk, path, self.io, &[])?;
            Index::of_store(disk, path, self.clone(), Arc::new(state))?
        } else {
            let file = Member::whole(Opened::new(Sealed::open(&*disk, path, self.io)?)?);
            Index::new(disk, path, self.clone(), vec![file], None)?
        };
        self.check_expected(&index, path)?;
        index.0.members.iter().try_for_each(|member| self.prepare(member, self.verify))?;
        Ok(index)
    }

    fn check_expected(&self, index: &Index, path: &Path) -> Result<()> {
        let unexpected =
            |what, expected, found| Err(Error::Unexpected { path: path.to_owned(), what, expected, found });
        if let Some(digest) = self.digest.filter(|&digest| digest != index.digest()) {
            return unexpected("its digest".to_owned(), digest.to_string(), index.digest().to_string());
        }
        let meta = if self.expect.is_empty() { Meta::new() } else { index.meta()? };
        if let Some((key, value)) = self.expect.iter().find(|&(key, value)| meta.get(key) != Some(value)) {
            let found = meta.get(key).map_or("not set".to_owned(), |found| format!("{found:?}"));
            return unexpected(format!("its metadata {key:?}"), format!("{value:?}"), found);
        }
        Ok(())
    }

    fn prepare(&self, member: &Member, verify: bool) -> Result<()> {
        if self.warm {
            member.opened.file.warm();
        }
        if verify { member.opened.verify(&Reporter::default()) } else { Ok(()) }
    }
}

impl Index {
    fn new(
        disk: Arc<dyn Disk>,
        path: &Path,
        options: OpenOptions,
        members: Vec<Member>,
        store: Option<Arc<State>>,
    ) -> Result<Self> {
        let mut by_size = members.clone();
        by_size.sort_by_key(|member| Reverse(member.hashed_rows()));
        let path = std::path::absolute(path).doing("open", path)?;
        Ok(Index(Arc::new(Snapshot { disk, path, options, members, by_size, store, recent: Default::default() })))
    }

    pub(crate) fn of_store(disk: Arc<dyn Disk>, path: &Path, options: OpenOptions, state: Arc<State>) -> Result<Self> {
        Index::new(disk, path, options, state.members(path)?, Some(state))
    }

    /// Moves to the file or the commit that is now at the path, if it is another. Returns whether it moved.
    ///
    /// Whatever is new is verified in full first, and held to the options that this index was opened with. If that
    /// fails, the index stays as it is. Clones keep the snapshot that they have.
    pub fn refresh(&mut self) -> Result<bool> {
        let (Snapshot { disk, options, members, store, .. }, path) = (&*self.0, self.path());
        let latest = if disk.kind(path).doing("open", path)? == PathKind::Directory {
            let known: Vec<_> = store.iter().flat_map(|store| store.parts().cloned()).collect();
            let state = catalog::load(&**disk, path, options.io, &known)?;
            if store.as_ref().is_some_and(|store| store.is_same_as(&state)) {
                return Ok(false);
            }
            Index::of_store(disk.clone(), path, options.clone(), Arc::new(state))?
        } else {
            let file = Sealed::open(&**disk, path, options.io)?;
            if store.is_none() && file.is_same_as(&members[0].opened.file) {
                return Ok(false);
            }
            Index::new(disk.clone(), path, options.clone(), vec![Member::whole(Opened::new(file)?)], None)?
        };
        options.check_expected(&latest, path)?;
        let is_new = |member: &&Member| members.iter().all(|old| !Arc::ptr_eq(&old.opened, &member.opened));
        latest.0.members.iter().filter(is_new).try_for_each(|member| options.prepare(member, true))?;
        *self = latest;
        Ok(true)
    }
}
