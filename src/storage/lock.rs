//! Keeping a second writer out.

use std::path::Path;
use std::sync::Arc;

use super::{Access, File, Place};
use crate::format::ENVELOPE_BYTES;
use crate::types::{Error, IoContext, Result};

/// A new file, locked until it is closed, and removed with the lock. The system frees the lock of a killed process, and
/// the next writer replaces its file.
pub struct Lock {
    pub(super) file: Arc<dyn File>,
    pub(super) place: Place,
    process: u32,
}

/// The file's first bytes, for a second writer to read. In a draft, they stand where the header will be.
pub(super) fn holder_note() -> Vec<u8> {
    format!("{:ENVELOPE_BYTES$}", format!("process {}", std::process::id())).into_bytes()
}

fn holder(place: &Place) -> String {
    let mut note = [0; ENVELOPE_BYTES];
    let read = place.directory.open(&place.name).and_then(|file| file.read_at(0, &mut note));
    let note = str::from_utf8(&note).ok().filter(|note| read.is_ok() && note.starts_with("process "));
    note.unwrap_or("another process").trim_end().to_owned()
}

impl Lock {
    /// Takes the lock at `place`, which guards `subject`.
    pub fn take(place: Place, access: Option<&Access>, subject: &Path) -> Result<Self> {
        let Some(file) = place.directory.create_locked(&place.name, access).doing("write", subject)? else {
            return Err(Error::Locked { holder: holder(&place), path: subject.to_owned() });
        };
        let lock = Lock { file: file.into(), place, process: std::process::id() };
        lock.file.write_at(0, &holder_note()).doing("write", subject)?;
        Ok(lock)
    }

    /// Whether the file still has its name. If it was removed, the name may be another writer's by now.
    pub fn is_held(&self) -> std::io::Result<bool> {
        self.place.directory.holds(&self.place.name, &*self.file)
    }

    /// Whether this is a forked child of the process that took the lock. It must touch nothing that the lock guards.
    pub fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if !self.is_inherited() && self.is_held().unwrap_or(false) {
            // If this fails too, the next writer removes it.
            let _ = self.place.directory.remove(&self.place.name);
        }
    }
}
