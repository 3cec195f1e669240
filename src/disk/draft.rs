//! Publishing a file atomically: write it beside its place, sync, rename, sync the directory.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Disk, Lock, PathKind, Writer};
use crate::types::{Error, IoContext, Result, check_is_local, ensure};

/// A file that is not yet published, and is removed if it never is.
///
/// Its name follows from the target's, and it is locked. So it also keeps a second writer out, and what a killed
/// writer left behind is found by the next one.
pub struct Draft {
    lock: Lock,
    target: PathBuf,
    replace: bool,
}

/// The directory that holds `path`.
pub fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A name that would pass the 255 bytes that file systems allow is replaced by its hash.
fn draft_name(target: &OsStr) -> OsString {
    let hash = blake3::hash(target.as_encoded_bytes()).to_hex();
    let stem = if target.len() > 128 { hash.as_str().as_ref() } else { target };
    OsString::from_iter([".".as_ref(), stem, ".lshdb-draft".as_ref()])
}

impl Draft {
    pub fn create(disk: Arc<dyn Disk>, target: &Path, replace: bool) -> Result<Self> {
        check_is_local(target)?;
        let kind = disk.kind(target).doing("write", target)?;
        // `file_name` overlooks a trailing `/` or `/.`, which say that a directory is meant.
        let ends_with = |name: &OsStr| target.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes());
        let is_file_name = target.file_name().is_some_and(ends_with);
        ensure!(
            is_file_name && matches!(kind, PathKind::Missing | PathKind::File),
            "{} is a directory or a device; name a file to write",
            target.display()
        );
        if kind == PathKind::File && !replace {
            return Err(Error::Exists { path: target.to_owned() });
        }
        // Absolute, so that a change of working directory cannot move the result.
        let target = std::path::absolute(target).doing("write", target)?;
        let path = target.with_file_name(draft_name(target.file_name().unwrap_or_default()));
        let lock = Lock::take(disk.clone(), path.clone(), &target)?;
        // Otherwise a write to a private index would open it to everyone.
        if kind == PathKind::File {
            disk.copy_permissions(&target, &path).doing("write", &target)?;
        }
        Ok(Draft { lock, target, replace })
    }

    /// Where the file will be, as an absolute path.
    pub fn target(&self) -> &Path {
        &self.target
    }

    pub fn writer(&self) -> Writer {
        Writer::new(self.lock.file.clone(), &self.target)
    }

    #[cfg(feature = "remote")]
    pub fn file(&self) -> Arc<dyn super::File> {
        self.lock.file.clone()
    }

    /// For bytes that come from elsewhere than a [`Writer`].
    #[cfg(any(feature = "export", feature = "remote"))]
    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> std::io::Result<()> {
        self.lock.file.write_at(offset, bytes)
    }

    /// Cuts off what is left of the lock's note, behind a file on the real disk that is shorter than that.
    #[cfg(any(feature = "export", feature = "remote"))]
    pub fn cut(&self, bytes: u64) -> std::io::Result<()> {
        let path = self.lock.path.as_ref().filter(|_| bytes < crate::format::ENVELOPE_BYTES as u64);
        path.map_or(Ok(()), |path| std::fs::File::options().write(true).open(path)?.set_len(bytes))
    }

    /// When this returns `Ok`, the file is durable under its name. Any error but [`Error::OutcomeUnknown`] means
    /// that the target is as it was.
    pub fn publish(mut self) -> Result<()> {
        self.lock.file.sync().doing("sync", &self.target)?;
        if let Some(path) = &self.lock.path {
            match self.lock.disk.rename(path, &self.target, self.replace) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    return Err(Error::Exists { path: self.target.clone() });
                }
                renamed => renamed.doing("write", &self.target)?,
            }
        }
        self.lock.path = None;
        let synced = self.lock.disk.sync_directory(directory_of(&self.target));
        synced.map_err(|source| Error::OutcomeUnknown { path: self.target.clone(), source })
    }
}
