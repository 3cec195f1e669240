//! Publishing a file atomically: write it beside its place, sync, rename, sync the directory.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Disk, File, PathKind};
use crate::format::ENVELOPE_BYTES;
use crate::types::{Error, IoContext, Result, ensure};

/// A file that is not yet published, and is removed if it never is.
///
/// Its name follows from the target's, and it is locked. So it also keeps a second writer out, and what a killed
/// writer left behind is found by the next one.
pub struct Draft {
    disk: Arc<dyn Disk>,
    pub(super) file: Arc<dyn File>,
    pub(super) target: PathBuf,
    /// `None` once the name is no longer ours to remove.
    path: Option<PathBuf>,
    replace: bool,
    /// A forked child inherits the draft, and must not remove it on its way out.
    process: u32,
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

/// Stands where the header will be, for a second writer to read.
pub(super) fn holder_note() -> Vec<u8> {
    format!("{:ENVELOPE_BYTES$}", format!("process {}", std::process::id())).into_bytes()
}

fn holder(disk: &dyn Disk, path: &Path) -> String {
    let mut note = [0; ENVELOPE_BYTES];
    let read = disk.open(path).and_then(|file| file.read_at(0, &mut note));
    let note = str::from_utf8(&note).ok().filter(|note| read.is_ok() && note.starts_with("process "));
    note.unwrap_or("another process").trim_end().to_owned()
}

impl Draft {
    pub fn create(disk: Arc<dyn Disk>, target: &Path, replace: bool) -> Result<Self> {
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
        let Some(file) = disk.create_locked(&path).doing("write", &target)? else {
            return Err(Error::Locked { holder: holder(&*disk, &path), path: target });
        };
        let draft = Draft { disk, file: file.into(), target, path: Some(path), replace, process: std::process::id() };
        draft.file.write_at(0, &holder_note()).doing("write", &draft.target)?;
        Ok(draft)
    }

    /// When this returns `Ok`, the file is durable under its name. Any error but [`Error::OutcomeUnknown`] means
    /// that the target is as it was.
    pub fn publish(mut self) -> Result<()> {
        self.file.sync().doing("sync", &self.target)?;
        if let Some(path) = &self.path {
            match self.disk.rename(path, &self.target, self.replace) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    return Err(Error::Exists { path: self.target.clone() });
                }
                renamed => renamed.doing("write", &self.target)?,
            }
        }
        self.path = None;
        let synced = self.disk.sync_directory(directory_of(&self.target));
        synced.map_err(|source| Error::OutcomeUnknown { path: self.target.clone(), source })
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(path) = self.path.as_ref().filter(|_| self.process == std::process::id()) {
            // If this fails too, the next writer removes it.
            let _ = self.disk.remove(path);
        }
    }
}
