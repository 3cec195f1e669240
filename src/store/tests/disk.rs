//! A disk in memory, under our files and under redb. It records each step, and fails those that it is told to.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::ops::{Bound, RangeBounds};
use std::panic::Location;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use redb::{BackendError, Database, DatabaseError, ReadOnlyDatabase, StorageBackend};

use super::image::{Edit, Image, Inode, Node};
use crate::storage::{Access, Directory, File, Identity, Mapping, PathKind, Stamp};
use crate::types::lock;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Read,
    Create,
    Write,
    Sync,
    Rename,
    Remove,
    SyncDirectory,
}

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    /// This step fails, and no other.
    Error(usize),
    /// From this step on, only reading and removing work.
    Full(usize),
    /// From this step on, nothing does.
    Dead(usize),
    /// Making a file panics.
    Panic,
}

/// A place in our code that syncs.
pub type Site = &'static Location<'static>;
type Span = (Bound<u64>, Bound<u64>);

struct Held {
    inode: usize,
    handle: usize,
    span: Span,
    is_shared: bool,
}

#[derive(Default)]
pub struct Machine {
    pub image: Image,
    pub steps: Vec<Step>,
    pub fault: Option<Fault>,
    pub failed: Vec<Step>,
    /// If there is a list, it gets the image before each step that is not a read.
    pub history: Option<Vec<(Step, Image)>>,
    pub sites: BTreeSet<Site>,
    /// Syncs from here do nothing.
    pub ignored: Option<Site>,
    locks: Vec<Held>,
    handles: usize,
}

impl Machine {
    fn step(&mut self, step: Step) -> io::Result<()> {
        if let Some(history) = self.history.as_mut().filter(|_| step != Step::Read) {
            history.push((step, self.image.clone()));
        }
        let now = self.steps.len();
        self.steps.push(step);
        let kind = match self.fault {
            Some(Fault::Error(at)) if now == at => ErrorKind::Other,
            Some(Fault::Dead(from)) if now >= from => ErrorKind::Other,
            Some(Fault::Full(from)) if now >= from && !matches!(step, Step::Read | Step::Remove) => {
                ErrorKind::StorageFull
            }
            Some(Fault::Panic) if step == Step::Create => panic!("a bug"),
            _ => return Ok(()),
        };
        self.failed.push(step);
        Err(kind.into())
    }

    fn heeds(&mut self, site: Site) -> bool {
        self.sites.insert(site);
        self.ignored != Some(site)
    }

    fn node(&self, path: &Path) -> io::Result<Node> {
        let root = path.parent().is_none().then_some(Node::Directory);
        root.or(self.image.names.get(path).copied()).ok_or(ErrorKind::NotFound.into())
    }

    fn children(&self, directory: &Path) -> Vec<OsString> {
        let children = self.image.names.keys().filter(|path| path.parent() == Some(directory));
        children.map(|path| path.file_name().unwrap().to_owned()).collect()
    }
}

/// A machine, and one of its directories. No test moves a directory, so its path stands for it.
#[derive(Clone, Default)]
pub struct Simulated(Arc<Mutex<Machine>>, PathBuf);

impl From<Image> for Simulated {
    fn from(image: Image) -> Self {
        Simulated(Arc::new(Mutex::new(Machine { image, ..Machine::default() })), PathBuf::new())
    }
}

impl Simulated {
    pub fn machine(&self) -> MutexGuard<'_, Machine> {
        lock(&self.0)
    }

    pub fn image(&self) -> Image {
        self.machine().image.clone()
    }

    /// Counts steps from 0 again.
    pub fn set_fault(&self, fault: Option<Fault>) {
        let mut machine = self.machine();
        (machine.fault, machine.steps, machine.failed) = (fault, Vec::new(), Vec::new());
    }

    fn after(&self, step: Step) -> io::Result<MutexGuard<'_, Machine>> {
        let mut machine = self.machine();
        machine.step(step).map(|()| machine)
    }

    fn handle(&self, machine: &mut Machine, inode: usize) -> Handle {
        machine.handles += 1;
        Handle { disk: self.clone(), inode, number: machine.handles }
    }

    fn existing(&self, path: &Path) -> io::Result<Handle> {
        let mut machine = self.after(Step::Read)?;
        let Node::File(inode) = machine.node(path)? else { return Err(ErrorKind::IsADirectory.into()) };
        Ok(self.handle(&mut machine, inode))
    }

    fn create(&self, path: Option<&Path>) -> io::Result<Handle> {
        let mut machine = self.after(Step::Create)?;
        let inode = machine.image.inodes.len();
        machine.image.inodes.push(Inode::default());
        if let Some(path) = path {
            machine.node(path.parent().unwrap())?;
            machine.image.name(&[(path, Some(Node::File(inode)))]);
        }
        Ok(self.handle(&mut machine, inode))
    }

    /// The path from the root that a name stands for.
    fn find(&self, name: &Path) -> PathBuf {
        let mut path = PathBuf::new();
        for component in self.1.join(name).components() {
            if component == Component::ParentDir { _ = path.pop() } else { path.push(component) }
        }
        path
    }

    fn exists(&self, path: &Path) -> bool {
        self.machine().node(path).is_ok()
    }
}

impl Directory for Simulated {
    fn path(&self) -> &Path {
        &self.1
    }

    fn open_directory(&self, name: &Path) -> io::Result<Arc<dyn Directory>> {
        let path = self.find(name);
        self.after(Step::Read)?.node(&path)?;
        Ok(Arc::new(Simulated(self.0.clone(), path)))
    }

    fn kind(&self, name: &Path) -> io::Result<PathKind> {
        Ok(match self.after(Step::Read)?.node(&self.find(name)) {
            Ok(Node::Directory) => PathKind::Directory,
            Ok(Node::File(_)) => PathKind::File,
            Err(_) => PathKind::Missing,
        })
    }

    /// This is no step: the system knows it of an open file or directory without asking the disk.
    fn identity(&self, name: &Path) -> io::Result<Option<Identity>> {
        let path = self.find(name);
        Ok(self.machine().node(&path).ok().map(|node| match node {
            Node::File(inode) => Identity(0, inode as u64),
            Node::Directory => Identity(1, xxhash_rust::xxh3::xxh3_64(path.as_os_str().as_encoded_bytes())),
        }))
    }

    fn open(&self, name: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(self.existing(&self.find(name))?))
    }

    fn open_or_create(&self, name: &Path) -> io::Result<Box<dyn File>> {
        let path = &self.find(name);
        Ok(Box::new(if self.exists(path) { self.existing(path) } else { self.create(Some(path)) }?))
    }

    fn create_locked(&self, name: &Path, _: Option<&Access>) -> io::Result<Option<Box<dyn File>>> {
        let (path, whole) = (&self.find(name), (Bound::Unbounded, Bound::Unbounded));
        if self.exists(path) && !self.existing(path)?.try_lock(whole, false) {
            return Ok(None);
        }
        let file = self.create(Some(path))?;
        assert!(file.try_lock(whole, false));
        Ok(Some(Box::new(file)))
    }

    fn create_scratch(&self, _: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(self.create(None)?))
    }

    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        let (from, to, mut machine) = (&self.find(from), &self.find(to), self.after(Step::Rename)?);
        if !replace && machine.node(to).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        machine.node(from).map(|node| machine.image.name(&[(from, None), (to, Some(node))]))
    }

    fn remove(&self, name: &Path) -> io::Result<()> {
        let (path, mut machine) = (&self.find(name), self.after(Step::Remove)?);
        machine.node(path).map(|_| machine.image.name(&[(path, None)]))
    }

    fn sync_directory(&self) -> io::Result<()> {
        let mut machine = self.after(Step::SyncDirectory)?;
        if machine.heeds(Location::caller()) {
            machine.image.sync_directory(&self.1);
        }
        Ok(())
    }

    fn create_directory(&self, name: &Path) -> io::Result<()> {
        self.after(Step::Create).map(|mut machine| machine.image.name(&[(&self.find(name), Some(Node::Directory))]))
    }

    fn remove_directory(&self, name: &Path) -> io::Result<()> {
        let is_empty = self.machine().children(&self.find(name)).is_empty();
        if is_empty { self.remove(name) } else { Err(ErrorKind::DirectoryNotEmpty.into()) }
    }

    fn list(&self) -> io::Result<Vec<OsString>> {
        let machine = self.after(Step::Read)?;
        machine.node(&self.1).map(|_| machine.children(&self.1))
    }

    fn write_database(&self, options: &redb::Builder, name: &Path) -> Result<Database, DatabaseError> {
        options.create_with_backend(self.existing(&self.find(name))?)
    }

    fn read_database(&self, options: &redb::Builder, name: &Path) -> Result<ReadOnlyDatabase, DatabaseError> {
        options.open_read_only_with_backend(self.existing(&self.find(name))?)
    }
}

struct Handle {
    disk: Simulated,
    inode: usize,
    number: usize,
}

impl std::fmt::Debug for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "inode {}", self.inode)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.unlock(|_| true);
    }
}

impl Handle {
    fn look<T>(&self, look: impl FnOnce(&Inode) -> io::Result<T>) -> io::Result<T> {
        look(&self.disk.after(Step::Read)?.image.inodes[self.inode])
    }

    fn flush(&self, site: Option<Site>) -> io::Result<()> {
        let mut machine = self.disk.machine();
        let outcome = machine.step(Step::Sync);
        if outcome.is_err() {
            machine.image.inodes[self.inode].forget_unsynced();
        } else if site.is_none_or(|site| machine.heeds(site)) {
            machine.image.inodes[self.inode].sync();
        }
        outcome
    }

    fn is_blocked(&self, machine: &Machine, span: Span, is_shared: bool) -> bool {
        let first = |span: &Span| match span.0 {
            Bound::Included(start) => start,
            Bound::Excluded(start) => start + 1,
            Bound::Unbounded => 0,
        };
        machine.locks.iter().any(|held| {
            (held.inode == self.inode && held.handle != self.number && !(held.is_shared && is_shared))
                && (held.span.contains(&first(&span)) || span.contains(&first(&held.span)))
        })
    }

    fn try_lock(&self, span: Span, is_shared: bool) -> bool {
        let mut machine = self.disk.machine();
        let is_free = !self.is_blocked(&machine, span, is_shared);
        machine.locks.extend(is_free.then_some(Held { inode: self.inode, handle: self.number, span, is_shared }));
        is_free
    }

    fn lock(&self, span: Span, is_shared: bool) -> Result<(), BackendError> {
        while !self.try_lock(span, is_shared) {
            std::thread::yield_now();
        }
        Ok(())
    }

    fn unlock(&self, which: impl Fn(Span) -> bool) {
        self.disk.machine().locks.retain(|held| held.handle != self.number || !which(held.span));
    }
}

impl File for Handle {
    fn stamp(&self) -> io::Result<Stamp> {
        self.look(|inode| {
            Ok(Stamp { bytes: inode.cached.len() as u64, changed: inode.edits, written: inode.edits, has_name: false })
        })
    }

    fn identity(&self) -> io::Result<Identity> {
        Ok(Identity(0, self.inode as u64))
    }

    fn cut(&self, bytes: u64) -> io::Result<()> {
        self.disk.after(Step::Write)?.image.inodes[self.inode].edit(Edit::Resize(bytes as usize));
        Ok(())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.look(|inode| io::Read::read_exact(&mut inode.cached.get(offset as usize..).unwrap_or_default(), buffer))
    }

    /// A write that fails gets half way, in whole sectors.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut machine = self.disk.machine();
        let outcome = machine.step(Step::Write);
        let written = if outcome.is_ok() { bytes } else { &bytes[..bytes.len() / 1024 * 512] };
        machine.image.inodes[self.inode].edit(Edit::Write(offset as usize, written.into()));
        outcome
    }

    fn sync(&self) -> io::Result<()> {
        self.flush(Some(Location::caller()))
    }

    fn sync_data(&self) -> io::Result<()> {
        self.flush(Some(Location::caller()))
    }

    fn map(&self) -> io::Result<Mapping> {
        self.look(|inode| Mapping::copy_of(&inode.cached))
    }
}

impl StorageBackend for Handle {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.stamp()?.bytes)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        Ok(self.read_at(offset, out)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        Ok(self.cut(len)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.flush(None)?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        Ok(self.write_at(offset, data)?)
    }

    fn close(&self) -> Result<(), BackendError> {
        self.unlock(|_| true);
        Ok(())
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
        Ok(self.try_lock((start, end), false))
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
        Ok(self.try_lock((start, end), true))
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        self.lock((start, end), false)
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        self.lock((start, end), true)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        self.unlock(|span| span == (start, end));
        Ok(())
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
        Ok(self.is_blocked(&self.disk.machine(), (start, end), false))
    }
}
