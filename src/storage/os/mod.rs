//! The operating system's own directories and files.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;
#[cfg(feature = "remote")]
pub mod private;

use std::ffi::OsString;
use std::fs::{self, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use redb::backends::FileBackend;

use self::platform::Handle;
use super::{Access, Directory, File, Identity, Mapping, PathKind, Stamp};

/// The default is the working directory, whichever that is at the time of each call.
#[derive(Default)]
pub struct OsDirectory {
    handle: Handle,
    path: PathBuf,
}

fn unless_missing<T>(found: io::Result<T>) -> io::Result<Option<T>> {
    match found {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

impl Directory for OsDirectory {
    fn path(&self) -> &Path {
        &self.path
    }

    fn open_directory(&self, name: &Path) -> io::Result<Arc<dyn Directory>> {
        let handle = self.handle.open_directory(name)?;
        Ok(Arc::new(OsDirectory { handle, path: std::path::absolute(self.path_of(name))? }))
    }

    fn kind(&self, name: &Path) -> io::Result<PathKind> {
        Ok(unless_missing(self.handle.kind(name))?.unwrap_or(PathKind::Missing))
    }

    fn identity(&self, name: &Path) -> io::Result<Option<Identity>> {
        unless_missing(self.handle.identity(name))
    }

    fn access(&self, name: &Path) -> io::Result<Option<Access>> {
        Ok(unless_missing(self.handle.access(name))?.flatten())
    }

    fn read_link(&self, name: &Path) -> io::Result<Option<PathBuf>> {
        Ok(unless_missing(self.handle.read_link(name))?.flatten())
    }

    fn open(&self, name: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(self.handle.open(name, false)?))
    }

    fn open_or_create(&self, name: &Path) -> io::Result<Box<dyn File>> {
        let found = unless_missing(self.handle.open(name, true))?;
        Ok(Box::new(found.map_or_else(|| self.handle.create(name, 0o600), Ok)?))
    }

    fn create_locked(&self, name: &Path, access: Option<&Access>) -> io::Result<Option<Box<dyn File>>> {
        // Whoever opens a file can read all that is written to it later, so it is private until it has its owner.
        let mode = access.map_or(0o666, |access| access.mode & 0o600);
        // Another writer can slip in between any two steps; a few rounds settle who won.
        for _ in 0..8 {
            // Never writing to a file that was there keeps a planted link from redirecting the write.
            let (file, is_new) = match self.handle.create(name, mode) {
                Ok(file) => (file, true),
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                Err(_) => match unless_missing(self.handle.open(name, false))? {
                    Some(file) => (file, false),
                    None => continue,
                },
            };
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error),
            }
            if self.holds(name, &file)? {
                if is_new {
                    access.map_or(Ok(()), |access| file.grant(access)).inspect_err(|_| _ = self.remove(name))?;
                    return Ok(Some(Box::new(file)));
                }
                self.remove(name)?;
            }
        }
        Ok(None)
    }

    fn create_scratch(&self, within: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(self.handle.create_scratch(within)?))
    }

    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        self.handle.rename(from, to, replace)
    }

    fn remove(&self, name: &Path) -> io::Result<()> {
        self.handle.remove(name)
    }

    fn sync_directory(&self) -> io::Result<()> {
        self.handle.sync_names()
    }

    fn create_directory(&self, name: &Path) -> io::Result<()> {
        self.handle.create_directory(name)
    }

    fn remove_directory(&self, name: &Path) -> io::Result<()> {
        self.handle.remove_directory(name)
    }

    fn list(&self) -> io::Result<Vec<OsString>> {
        self.handle.list()
    }

    fn write_database(&self, options: &redb::Builder, name: &Path) -> Result<redb::Database, redb::DatabaseError> {
        options.create_with_backend(FileBackend::new(self.handle.open(name, true)?))
    }

    fn read_database(
        &self,
        options: &redb::Builder,
        name: &Path,
    ) -> Result<redb::ReadOnlyDatabase, redb::DatabaseError> {
        options.open_read_only_with_backend(FileBackend::new(self.handle.open(name, false)?))
    }
}

impl File for fs::File {
    #[inline]
    fn stamp(&self) -> io::Result<Stamp> {
        platform::stamp(self)
    }

    fn identity(&self) -> io::Result<Identity> {
        platform::identity(self)
    }

    #[cfg(unix)]
    fn grant(&self, access: &Access) -> io::Result<()> {
        platform::grant(self, access)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        platform::read_at(self, offset, buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        platform::write_at(self, offset, bytes)
    }

    fn cut(&self, bytes: u64) -> io::Result<()> {
        self.set_len(bytes)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_all()
    }

    fn sync_data(&self) -> io::Result<()> {
        fs::File::sync_data(self)
    }

    #[cfg(target_os = "linux")]
    fn expect(&self, range: std::ops::Range<usize>) {
        for piece in super::paging::pieces(range) {
            let len = std::num::NonZero::new(piece.len() as u64);
            let _ = rustix::fs::fadvise(self, piece.start as u64, len, rustix::fs::Advice::WillNeed);
        }
    }

    fn map(&self) -> io::Result<Mapping> {
        Mapping::new(self)
    }
}
