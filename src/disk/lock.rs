//! Keeping a second writer out.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Disk, File};
use crate::format::ENVELOPE_BYTES;
use crate::types::{Error, IoContext, Result};

/// A new file, locked until it is closed, and removed with the lock. The system frees the lock of a killed process, and
/// the next writer replaces its file.
pub struct Lock {
    pub(super) disk: Arc<dyn Disk>,
    pub(super) file: Arc<dyn File>,
    /// `None` once the name is no longer ours to remove.
    pub(super) path: Option<PathBuf>,
    process: u32,
}

/// The file's first bytes, for a second writer to read. In a draft, they stand where the header will be.
pub(super) fn holder_note() -> Vec<u8> {
    format!("{:ENVELOPE_BYTES$}", format!("process {}", std::process::id())).into_bytes()
}

fn holder(disk: &dyn Disk, path: &Path) -> String {
    let mut note = [0; ENVELOPE_BYTES];
    let read = disk.open(path).and_then(|file| file.read_at(0, &mut note));
    let note = str::from_utf8(&note).ok().filter(|note| read.is_ok() && note.starts_with("process "));
    note.unwrap_or("another process").trim_end().to_owned()
}

impl Lock {
    /// Takes the lock at `path`, which guards `subject`.
    pub fn take(disk: Arc<dyn Disk>, path: PathBuf, subject: &Path) -> Result<Self> {
        let Some(file) = disk.create_locked(&path).doing("write", subject)? else {
            return Err(Error::Locked { holder: holder(&*disk, &path), path: subject.to_owned() });
        };
        let lock = Lock { disk, file: file.into(), path: Some(path), process: std::process::id() };
        lock.file.write_at(0, &holder_note()).doing("write", subject)?;
        Ok(lock)
    }

    /// Whether this is a forked child of the process that took the lock. It must touch nothing that the lock guards.
    pub fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let Some(path) = self.path.as_ref().filter(|_| !self.is_inherited()) {
            // If this fails too, the next writer removes it.
            let _ = self.disk.remove(path);
        }
    }
}
