//! Opening an index, and moving to what has since been written.

use std::cmp::Reverse;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Index, OpenOptions, Snapshot};
use crate::catalog::{self, Publication, PublishOptions, Replica, State};
use crate::format::Meta;
use crate::part::Lazy;
use crate::reader::{Member, Opened};
use crate::storage::{Directory, OsDirectory, PathKind, Sealed, remote};
use crate::types::{Damage, Error, IoContext, Progress, Reporter, Result, is_url};

impl OpenOptions {
    /// Opens the file or store at `path`. Nothing is written, there or beside it.
    ///
    /// A file or a published store at an `s3://` or `https://` URL is fetched to a local cache and verified, unless the
    /// copy there is current, or it is opened [lazily](OpenOptions::lazy).
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Index> {
        self.open_reporting(Arc::new(OsDirectory::default()), path.as_ref(), &Reporter::default())
    }

    /// As [`OpenOptions::open`], reporting any download or verification.
    pub fn open_with_progress(&self, path: impl AsRef<Path>, progress: impl Progress + 'static) -> Result<Index> {
        self.open_reporting(Arc::new(OsDirectory::default()), path.as_ref(), &Reporter::new(progress))
    }

    pub(crate) fn open_on(&self, root: Arc<dyn Directory>, path: &Path) -> Result<Index> {
        self.open_reporting(root, path, &Reporter::default())
    }

    fn open_reporting(&self, root: Arc<dyn Directory>, path: &Path, progress: &Reporter) -> Result<Index> {
        let index = self.load(root, path, None, progress)?;
        self.check_expected(&index, if index.0.url.is_some() { index.path() } else { path })?;
        let verify = self.verify && index.0.url.is_none();
        index.0.members.iter().try_for_each(|member| self.prepare(member, verify, progress))?;
        log::info!("opened {}: {} rows", index.path().display(), index.len());
        Ok(index)
    }

    /// What is at `path` now. Whatever is unchanged since `before` is shared with that.
    fn load(
        &self,
        root: Arc<dyn Directory>,
        path: &Path,
        before: Option<&Index>,
        progress: &Reporter,
    ) -> Result<Index> {
        if is_url(path) {
            return self.load_remote(root, path, before, progress);
        } else if root.kind(path).doing("open", path)? == PathKind::Directory {
            return self.load_store(root.clone(), root.open_directory(path).doing("open", path)?, before);
        }
        let file = Sealed::open(&*root, path, self.io)?;
        self.load_file(root, (file, std::path::absolute(path).doing("open", path)?), None, before)
    }

    fn load_file(
        &self,
        root: Arc<dyn Directory>,
        (file, shown): (Sealed, PathBuf),
        url: Option<PathBuf>,
        before: Option<&Index>,
    ) -> Result<Index> {
        match before.filter(|old| !old.is_store() && file.is_same_as(&old.0.members[0].opened.file)) {
            Some(same) => Ok(same.clone()),
            None => Index::of_file(root, shown, url, self.clone(), file),
        }
    }

    fn load_remote(
        &self,
        root: Arc<dyn Directory>,
        url: &Path,
        before: Option<&Index>,
        progress: &Reporter,
    ) -> Result<Index> {
        let fetch = self.fetch(before.is_some());
        let replica = |(replica, mut state): (Replica, State)| {
            before.and_then(|before| before.0.store.as_ref()).into_iter().for_each(|store| state.share_with(store));
            let snapshot = Snapshot::of_store(root.clone(), replica.shown(), self.clone(), Arc::new(state), before)?;
            Ok(Index(Arc::new(Snapshot { url: Some(url.to_owned()), replica: Some(replica), ..snapshot })))
        };
        if let Some(same) = before {
            let lazy_file = || same.0.members[0].opened.file.is_current();
            if same.0.replica.as_ref().map(Replica::is_current).or_else(lazy_file).transpose()? == Some(true) {
                return Ok(same.clone());
            } else if let Some(old) = &same.0.replica {
                return replica(old.latest(fetch, progress)?);
            }
            same.files().for_each(Sealed::retire);
        }
        if remote::names_folder(url) {
            return replica(Replica::open(url, fetch, progress)?);
        }
        match remote::fetch(url, fetch, progress) {
            Ok(file) => self.load_file(root.clone(), file, Some(url.to_owned()), before),
            // A store's URL may come without its last slash.
            Err(error) if is_no_file(&error) => match Replica::open(url, fetch, progress) {
                Ok(opened) => replica(opened),
                Err(
                    of_store @ (Error::Interrupted
                    | Error::Unsupported { .. }
                    | Error::Corrupt { damage: Damage::Part { .. }, .. }),
                ) => Err(of_store),
                Err(_) => Err(error),
            },
            Err(error) => Err(error),
        }
    }

    /// The last commit in a directory. It is held, so that the catalog and the parts are those of one store.
    pub(crate) fn load_store(
        &self,
        root: Arc<dyn Directory>,
        directory: Arc<dyn Directory>,
        before: Option<&Index>,
    ) -> Result<Index> {
        let store = before.and_then(|before| before.0.store.as_ref());
        let known: Vec<_> = store.iter().flat_map(|store| store.parts().cloned()).collect();
        let mut state = catalog::load(&*directory, self.io, &known)?;
        if let Some(same) = before.filter(|_| store.is_some_and(|store| store.is_same_as(&state))) {
            return Ok(same.clone());
        }
        store.into_iter().for_each(|store| state.share_with(store));
        Index::of_store(root, directory, self.clone(), Arc::new(state), before)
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

    fn prepare(&self, member: &Member, verify: bool, progress: &Reporter) -> Result<()> {
        if self.warm {
            member.opened.file.warm();
        }
        if verify && !member.opened.file.is_lazy() { member.opened.verify(progress) } else { Ok(()) }
    }
}

/// Whether the server has nothing at a URL, or only a page such as that of a folder.
fn is_no_file(error: &Error) -> bool {
    match error {
        Error::Io { source, .. } => source.kind() == ErrorKind::NotFound,
        _ => matches!(error, Error::NotAnIndex { .. } | Error::Corrupt { damage: Damage::Empty, .. }),
    }
}

impl Snapshot {
    fn new(root: Arc<dyn Directory>, path: PathBuf, options: OpenOptions, members: Vec<Member>) -> Self {
        let mut by_size = members.clone();
        by_size.sort_by_key(|member| Reverse(member.hashed_rows()));
        let (url, store, directory, replica, recent) = Default::default();
        Snapshot {
            root,
            path,
            url,
            options,
            members,
            by_size,
            store,
            directory,
            replica,
            recent,
            statistics: Lazy::new(),
        }
    }

    /// Whatever is unchanged since the snapshot `before` is shared with that.
    fn of_store(
        root: Arc<dyn Directory>,
        path: &Path,
        options: OpenOptions,
        state: Arc<State>,
        before: Option<&Index>,
    ) -> Result<Self> {
        let earlier = before.and_then(|before| Some((&**before.0.store.as_ref()?, &before.0.members[..])));
        let members = state.members(path, earlier)?;
        Ok(Snapshot { store: Some(state), ..Snapshot::new(root, path.to_owned(), options, members) })
    }
}

impl Index {
    pub(crate) fn of_file(
        root: Arc<dyn Directory>,
        path: PathBuf,
        url: Option<PathBuf>,
        options: OpenOptions,
        file: Sealed,
    ) -> Result<Self> {
        let members = vec![Member::whole(Opened::new(file)?)];
        Ok(Index(Arc::new(Snapshot { url, ..Snapshot::new(root, path, options, members) })))
    }

    /// Whatever is unchanged since the snapshot `before` is shared with that.
    pub(crate) fn of_store(
        root: Arc<dyn Directory>,
        directory: Arc<dyn Directory>,
        options: OpenOptions,
        state: Arc<State>,
        before: Option<&Index>,
    ) -> Result<Self> {
        let snapshot = Snapshot::of_store(root, directory.path(), options, state, before)?;
        Ok(Index(Arc::new(Snapshot { directory: Some(directory), ..snapshot })))
    }

    /// Sends this snapshot of a store to an `s3://` or `https://` URL, for replicas to open. Only what the server lacks is
    /// sent, and then a conditional write commits it. The store's writer may be at work meanwhile.
    pub fn publish(
        &self,
        url: impl AsRef<Path>,
        options: &PublishOptions,
        progress: impl Progress + 'static,
    ) -> Result<Publication> {
        let Snapshot { directory: Some(directory), store: Some(state), .. } = &*self.0 else {
            let path = self.path().display();
            return Err(Error::Input(format!("{path} is not a local store; a file goes to a server with pack")));
        };
        catalog::publish(directory.clone(), state, url.as_ref(), options, &Reporter::new(progress))
    }

    /// Moves to the file or the commit that is now at the path, if it is another. Returns whether it moved.
    ///
    /// Whatever is new is verified in full first, unless it is read lazily, and held to the options that this index was opened with. If that
    /// fails, the index stays as it is. Clones keep the snapshot that they have.
    pub fn refresh(&mut self) -> Result<bool> {
        let (Snapshot { root, options, members, url, .. }, path, quiet) = (&*self.0, self.path(), Reporter::default());
        let latest = options.load(root.clone(), url.as_deref().unwrap_or(path), Some(self), &quiet)?;
        if Arc::ptr_eq(&latest.0, &self.0) {
            return Ok(false);
        }
        options.check_expected(&latest, path)?;
        let is_new = |member: &&Member| members.iter().all(|old| !Arc::ptr_eq(&old.opened, &member.opened));
        latest.0.members.iter().filter(is_new).try_for_each(|member| options.prepare(member, true, &quiet))?;
        log::info!("refreshed {}: {} rows, from {}", path.display(), latest.len(), self.len());
        *self = latest;
        Ok(true)
    }
}
