//! All I/O, behind one pair of traits, and the checked reading and atomic writing built on them.

mod distant;
mod draft;
mod faults;
mod fetch;
mod lock;
mod mapping;
mod memory;
mod os;
mod paging;
mod place;
#[cfg_attr(not(feature = "remote"), path = "remote/absent.rs")]
pub mod remote;
pub mod rounds;
mod sealed;
mod segment;
mod source;
pub mod spill;
mod watch;
mod writer;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use distant::Distant;
pub use draft::{DISPLACED, Draft};
pub use fetch::{Cached, Fetch, Head};
pub use lock::Lock;
pub use mapping::Mapping;
pub use memory::MemoryFile;
pub use os::OsDirectory;
pub use place::{Overlap, Place};
pub use sealed::Sealed;
pub use segment::{Gathered, Segment, Verified};
pub use source::{Io, Source};
pub use watch::{ScratchWatch, read_if_untouched, read_unchanged};
pub use writer::{SegmentWriter, Writer};

/// The name by which a directory knows itself.
pub const HERE: &str = ".";
/// Where a file cannot be made without a name, it has one with this ending for a moment.
pub const SCRATCH_SUFFIX: &str = ".lshdb-scratch";

/// A directory that is held open: it stays the same one, whatever becomes of the path that led to it.
///
/// A name may be any path from it. Nothing is durable until the method that says so has returned.
pub trait Directory: Send + Sync {
    /// Where it was when it was opened. This is for messages only.
    fn path(&self) -> &Path;

    /// What messages call `name`.
    fn path_of(&self, name: &Path) -> PathBuf {
        let is_own = name == Path::new(HERE) && !self.path().as_os_str().is_empty();
        if is_own { self.path().to_owned() } else { self.path().join(name) }
    }

    fn open_directory(&self, name: &Path) -> io::Result<Arc<dyn Directory>>;

    /// What has this name, following links.
    fn kind(&self, name: &Path) -> io::Result<PathKind>;

    /// Which file or directory has this name, if any, following links.
    fn identity(&self, name: &Path) -> io::Result<Option<Identity>>;

    /// Whether the name still leads to this file.
    fn holds(&self, name: &Path, file: &dyn File) -> io::Result<bool> {
        Ok(self.identity(name)? == Some(file.identity()?))
    }

    /// Who may use the file with this name, if there is one and the system says.
    fn access(&self, _name: &Path) -> io::Result<Option<Access>> {
        Ok(None)
    }

    /// What the name points to, if it is a symbolic link.
    fn read_link(&self, _name: &Path) -> io::Result<Option<PathBuf>> {
        Ok(None)
    }

    /// Opens a file for reading.
    fn open(&self, name: &Path) -> io::Result<Box<dyn File>>;

    /// Opens a file for reading and writing, with whatever it holds. If there is none, it makes a private one.
    fn open_or_create(&self, name: &Path) -> io::Result<Box<dyn File>>;

    /// Makes an empty file, locked until it is closed, and never more open than `access`. A file already there is
    /// replaced if nobody holds its lock; otherwise this returns `None`.
    fn create_locked(&self, name: &Path, access: Option<&Access>) -> io::Result<Option<Box<dyn File>>>;

    /// Makes a private file without a name, which goes when it is closed, however the process ends.
    fn create_scratch(&self, within: &Path) -> io::Result<Box<dyn File>>;

    /// Renames atomically. Without `replace`, fails with `AlreadyExists` if `to` exists.
    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()>;

    fn remove(&self, name: &Path) -> io::Result<()>;

    /// Makes its names durable: what was created, renamed or removed in it.
    #[track_caller]
    fn sync_directory(&self) -> io::Result<()>;

    fn create_directory(&self, name: &Path) -> io::Result<()>;

    /// Removes a directory if it is empty.
    fn remove_directory(&self, name: &Path) -> io::Result<()>;

    /// The names in it.
    fn list(&self) -> io::Result<Vec<OsString>>;

    /// Opens a file as a redb database for writing. An empty file becomes a new one. redb syncs for itself.
    fn write_database(&self, options: &redb::Builder, name: &Path) -> Result<redb::Database, redb::DatabaseError>;

    fn read_database(
        &self,
        options: &redb::Builder,
        name: &Path,
    ) -> Result<redb::ReadOnlyDatabase, redb::DatabaseError>;
}

/// An open file.
pub trait File: Send + Sync {
    fn stamp(&self) -> io::Result<Stamp>;

    fn identity(&self) -> io::Result<Identity>;

    /// Lets these users at the file, as far as this process can, and no others.
    fn grant(&self, _access: &Access) -> io::Result<()> {
        Ok(())
    }

    /// Fills `buffer`, or fails.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;

    /// Keeps only the first `bytes` bytes.
    fn cut(&self, bytes: u64) -> io::Result<()>;

    /// Makes everything written so far durable, but not the file's name.
    #[track_caller]
    fn sync(&self) -> io::Result<()>;

    /// The same, but not the file's times either.
    #[track_caller]
    fn sync_data(&self) -> io::Result<()>;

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

/// Tells a file or a directory from every other that exists at the same time: its device, and its number there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Identity(pub u64, pub u64);

/// Who may use a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Access {
    pub owner: u32,
    pub group: u32,
    pub mode: u32,
    /// Its POSIX access control list, as Linux stores it.
    pub acl: Option<Vec<u8>>,
}

/// What changes whenever a file does. Times are in any unit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    pub bytes: u64,
    /// The time of the last change of any kind, a rename or a chmod too. No program can set it back.
    pub changed: u64,
    /// The time of the last write, unless a program has set it.
    pub written: u64,
    /// Whether some directory is known to list the file still.
    pub has_name: bool,
}
