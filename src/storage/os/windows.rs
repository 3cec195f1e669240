//! A directory is held by its real path, since Windows does not move one while a file in it is open.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::os::windows::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::storage::{Access, Identity, PathKind, Stamp};

/// An empty path is the working directory.
#[derive(Default)]
pub struct Handle(PathBuf);

/// A handle shows its volume and its number only to a hasher.
fn identity_of(handle: same_file::Handle) -> Identity {
    Identity(0, BuildHasherDefault::<DefaultHasher>::default().hash_one(handle))
}

impl Handle {
    pub fn open_directory(&self, name: &Path) -> io::Result<Handle> {
        self.0.join(name).canonicalize().map(Handle)
    }

    pub fn kind(&self, name: &Path) -> io::Result<PathKind> {
        Ok(match self.0.join(name).metadata()? {
            found if found.is_file() => PathKind::File,
            found if found.is_dir() => PathKind::Directory,
            _ => PathKind::Special,
        })
    }

    pub fn identity(&self, name: &Path) -> io::Result<Identity> {
        same_file::Handle::from_path(self.0.join(name)).map(identity_of)
    }

    /// A new file takes its directory's ACL.
    pub fn access(&self, _: &Path) -> io::Result<Option<Access>> {
        Ok(None)
    }

    pub fn read_link(&self, name: &Path) -> io::Result<Option<PathBuf>> {
        let path = self.0.join(name);
        path.is_symlink().then(|| path.read_link()).transpose()
    }

    pub fn open(&self, name: &Path, for_writing: bool) -> io::Result<File> {
        File::options().read(true).write(for_writing).open(self.0.join(name))
    }

    pub fn create(&self, name: &Path, _: u32) -> io::Result<File> {
        File::create_new(self.0.join(name))
    }

    pub fn create_scratch(&self, within: &Path) -> io::Result<File> {
        tempfile::tempfile_in(self.0.join(within))
    }

    pub fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        if replace {
            return fs::rename(self.0.join(from), self.0.join(to));
        }
        let mut from = tempfile::TempPath::try_from_path(self.0.join(from))?;
        from.disable_cleanup(true);
        Ok(from.persist_noclobber(self.0.join(to))?)
    }

    pub fn remove(&self, name: &Path) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }

    /// Windows journals renames by itself.
    pub fn sync_names(&self) -> io::Result<()> {
        Ok(())
    }

    pub fn create_directory(&self, name: &Path) -> io::Result<()> {
        fs::create_dir(self.0.join(name))
    }

    pub fn remove_directory(&self, name: &Path) -> io::Result<()> {
        fs::remove_dir(self.0.join(name))
    }

    pub fn list(&self) -> io::Result<Vec<OsString>> {
        fs::read_dir(&self.0)?.map(|entry| Ok(entry?.file_name())).collect()
    }
}

pub fn stamp(file: &File) -> io::Result<Stamp> {
    let found = file.metadata()?;
    let written = found.last_write_time();
    Ok(Stamp { bytes: found.len(), changed: written, written, has_name: false })
}

pub fn identity(file: &File) -> io::Result<Identity> {
    same_file::Handle::from_file(file.try_clone()?).map(identity_of)
}

pub fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    until_done(buffer.len(), |done| file.seek_read(&mut buffer[done..], offset + done as u64))
}

pub fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    until_done(bytes.len(), |done| file.seek_write(&bytes[done..], offset + done as u64))
}

fn until_done(len: usize, mut step: impl FnMut(usize) -> io::Result<usize>) -> io::Result<()> {
    let mut done = 0;
    while done < len {
        done += Some(step(done)?).filter(|&moved| moved > 0).ok_or(io::ErrorKind::UnexpectedEof)?;
    }
    Ok(())
}
