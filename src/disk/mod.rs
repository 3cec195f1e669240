//! All I/O, behind one pair of traits, and the checked reading and atomic writing built on them.

mod draft;
mod lock;
mod mapping;
mod memory;
mod mend;
mod os;
mod paging;
mod sealed;
mod segment;
mod source;
mod writer;

use std::ffi::OsString;
use std::io;
use std::path::Path;

pub use draft::{Draft, directory_of};
pub use lock::Lock;
pub use mapping::Mapping;
pub use memory::MemoryFile;
pub use os::OsDisk;
pub use sealed::Sealed;
pub use segment::{Segment, Verified};
pub use source::{Io, Source};
pub use writer::{SegmentWriter, Writer};

/// A file system. Nothing is durable until the method that says so has returned.
pub trait Disk: Send + Sync {
    /// What is at `path`, following links.
    fn kind(&self, path: &Path) -> io::Result<PathKind>;

    /// Opens a file for reading.
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>>;

    /// Makes an empty file, locked until it is closed. A file already there is replaced if nobody holds its lock;
    /// otherwise this returns `None`.
    fn create_locked(&self, path: &Path) -> io::Result<Option<Box<dyn File>>>;

    /// Makes a file without a name, which goes when it is closed, however the process ends.
    fn create_scratch(&self, directory: &Path) -> io::Result<Box<dyn File>>;

    /// Renames atomically. Without `replace`, fails with `AlreadyExists` if `to` exists.
    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()>;

    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Makes the directory's names durable: what was created, renamed or removed in it.
    #[track_caller]
    fn sync_directory(&self, directory: &Path) -> io::Result<()>;

    fn create_directory(&self, path: &Path) -> io::Result<()>;

    /// Removes a directory if it is empty.
    fn remove_directory(&self, path: &Path) -> io::Result<()>;

    /// The names in a directory.
    fn list(&self, directory: &Path) -> io::Result<Vec<OsString>>;

    /// Lets the same users read `to` as may read `from`.
    fn copy_permissions(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Opens a redb database for writing, and makes it if the file is missing or empty. redb syncs for itself.
    fn write_database(&self, options: &redb::Builder, path: &Path) -> Result<redb::Database, redb::DatabaseError>;

    fn read_database(
        &self,
        options: &redb::Builder,
        path: &Path,
    ) -> Result<redb::ReadOnlyDatabase, redb::DatabaseError>;
}

/// An open file.
pub trait File: Send + Sync {
    fn stamp(&self) -> io::Result<Stamp>;

    /// Fills `buffer`, or fails.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;

    /// Makes everything written so far durable, but not the file's name.
    #[track_caller]
    fn sync(&self) -> io::Result<()>;

    /// Hints that these bytes will be read soon.
    fn expect(&self, _range: std::ops::Range<usize>) {}

    /// Maps the file as long as it now is.
    fn map(&self) -> io::Result<Mapping>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PathKind {
    Missing,
    File,
    Directory,
    /// A pipe, a device or a socket.
    Special,
}

/// What changes whenever a file is written to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub bytes: u64,
    /// The time of the last change, in any unit.
    pub changed: u64,
}
