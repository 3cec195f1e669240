//! The operating system's own disk.

use std::ffi::OsString;
use std::fs::{self, TryLockError};
use std::io::{self, ErrorKind};
use std::path::Path;

use same_file::Handle;

use super::{Disk, File, Mapping, PathKind, Stamp};

pub struct OsDisk;

impl Disk for OsDisk {
    fn kind(&self, path: &Path) -> io::Result<PathKind> {
        match fs::metadata(path) {
            Ok(found) if found.is_file() => Ok(PathKind::File),
            Ok(found) if found.is_dir() => Ok(PathKind::Directory),
            Ok(_) => Ok(PathKind::Special),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(PathKind::Missing),
            Err(error) => Err(error),
        }
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(fs::File::open(path)?))
    }

    fn create_locked(&self, path: &Path) -> io::Result<Option<Box<dyn File>>> {
        // Another writer can slip in between any two steps; a few rounds settle who won.
        for _ in 0..8 {
            // Never writing to a file that was there keeps a planted link from redirecting the write.
            let (file, is_new) = match fs::File::create_new(path) {
                Ok(file) => (file, true),
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                Err(_) => match fs::File::open(path) {
                    Ok(file) => (file, false),
                    Err(error) if error.kind() == ErrorKind::NotFound => continue,
                    Err(error) => return Err(error),
                },
            };
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error),
            }
            let locked = Handle::from_file(file.try_clone()?)?;
            if Handle::from_path(path).is_ok_and(|named| named == locked) {
                if is_new {
                    return Ok(Some(Box::new(file)));
                }
                fs::remove_file(path)?;
            }
        }
        Ok(None)
    }

    fn create_scratch(&self, directory: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(tempfile::tempfile_in(directory)?))
    }

    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        if replace {
            return fs::rename(from, to);
        }
        let mut from = tempfile::TempPath::try_from_path(from)?;
        from.disable_cleanup(true);
        Ok(from.persist_noclobber(to)?)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_directory(&self, directory: &Path) -> io::Result<()> {
        // Windows cannot open a directory this way, and journals renames by itself.
        if cfg!(unix) { fs::File::open(directory)?.sync_all() } else { Ok(()) }
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<OsString>> {
        fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name())).collect()
    }

    fn copy_permissions(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::set_permissions(to, fs::metadata(from)?.permissions())
    }

    fn write_database(&self, options: &redb::Builder, path: &Path) -> Result<redb::Database, redb::DatabaseError> {
        options.create(path)
    }

    fn read_database(
        &self,
        options: &redb::Builder,
        path: &Path,
    ) -> Result<redb::ReadOnlyDatabase, redb::DatabaseError> {
        options.open_read_only(path)
    }
}

impl File for fs::File {
    fn stamp(&self) -> io::Result<Stamp> {
        let found = self.metadata()?;
        Ok(Stamp { bytes: found.len(), changed: platform::change_time(&found) })
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        platform::read_at(self, offset, buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        platform::write_at(self, offset, bytes)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_all()
    }

    #[cfg(target_os = "linux")]
    fn expect(&self, range: std::ops::Range<usize>) {
        use nix::fcntl::{PosixFadviseAdvice::POSIX_FADV_WILLNEED, posix_fadvise};
        for piece in super::paging::pieces(range) {
            let _ = posix_fadvise(self, piece.start as _, piece.len() as _, POSIX_FADV_WILLNEED);
        }
    }

    fn map(&self) -> io::Result<Mapping> {
        Mapping::new(self)
    }
}

#[cfg(unix)]
mod platform {
    use std::os::unix::fs::{FileExt, MetadataExt};
    use std::{fs, io};

    /// Unlike the modification time, no program can set this one back.
    pub fn change_time(found: &fs::Metadata) -> u64 {
        found.ctime().wrapping_mul(1_000_000_000).wrapping_add(found.ctime_nsec()).cast_unsigned()
    }

    pub fn read_at(file: &fs::File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        file.read_exact_at(buffer, offset)
    }

    pub fn write_at(file: &fs::File, offset: u64, bytes: &[u8]) -> io::Result<()> {
        file.write_all_at(bytes, offset)
    }
}

#[cfg(windows)]
mod platform {
    use std::os::windows::fs::{FileExt, MetadataExt};
    use std::{fs, io};

    pub fn change_time(found: &fs::Metadata) -> u64 {
        found.last_write_time()
    }

    pub fn read_at(file: &fs::File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        until_done(buffer.len(), |done| file.seek_read(&mut buffer[done..], offset + done as u64))
    }

    pub fn write_at(file: &fs::File, offset: u64, bytes: &[u8]) -> io::Result<()> {
        until_done(bytes.len(), |done| file.seek_write(&bytes[done..], offset + done as u64))
    }

    fn until_done(len: usize, mut step: impl FnMut(usize) -> io::Result<usize>) -> io::Result<()> {
        let mut done = 0;
        while done < len {
            done += Some(step(done)?).filter(|&moved| moved > 0).ok_or(io::ErrorKind::UnexpectedEof)?;
        }
        Ok(())
    }
}
