//! The names in a store's directory.

use std::ffi::OsStr;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::storage::{Directory, SCRATCH_SUFFIX};
use crate::types::{IoContext, Result};

pub const CATALOG: &str = "catalog.redb";
pub(super) const JOURNAL: &str = "catalog.journal";
/// A catalog that is being written, to be renamed over the other.
pub(super) const NEXT_CATALOG: &str = ".catalog.redb.lshdb-draft";
/// Stands in for the catalog until a new store has one, so that an unfinished build is not taken for a damaged store.
pub(super) const UNFINISHED: &str = ".unfinished.lshdb-store";
pub(super) const LOCK: &str = ".writer.lshdb-lock";
/// What the store remembers of its publishing, and the lock of whoever is at that.
pub(super) const NOTE: &str = "published.note";
pub(super) const PUBLISHER: &str = ".publisher.lshdb-lock";
const NEXT_NOTE: &str = ".published.note.lshdb-draft";

/// Random, so that no name is used twice, whatever was lost in a crash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PartName([u8; 16]);

impl PartName {
    pub fn new() -> Self {
        PartName(Uuid::new_v4().into_bytes())
    }

    pub fn file_name(self) -> PathBuf {
        self.to_string().into()
    }
}

impl fmt::Display for PartName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "part-{}.lsh", hex::encode(self.0))
    }
}

/// Whether lshdb gives this name to a store's part.
pub fn is_part(name: &OsStr) -> bool {
    let digits = name.to_str().and_then(|name| name.strip_prefix("part-")?.strip_suffix(".lsh"));
    digits.is_some_and(|digits| hex::decode_to_slice(digits, &mut [0; 16]).is_ok())
}

/// Whether lshdb gives this name to a part, a journal, a draft or a spill. No other file is ever removed.
pub(super) fn is_sweepable(name: &OsStr) -> bool {
    let name = name.to_str().unwrap_or_default();
    let published = name.strip_prefix('.').and_then(|name| name.strip_suffix(".lshdb-draft")).unwrap_or(name);
    [NEXT_CATALOG, JOURNAL].contains(&name) || name.ends_with(SCRATCH_SUFFIX) || is_part(published.as_ref())
}

/// What a directory holds.
pub struct Survey {
    pub has_catalog: bool,
    /// Whether a first build began here, and has not finished. Its parts were never a store's.
    pub is_unfinished: bool,
    pub has_parts: bool,
    pub has_foreign_files: bool,
}

pub fn survey(directory: &dyn Directory) -> Result<Survey> {
    let names = directory.list().doing("open", directory.path())?;
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    let is_own = |name: &OsStr| {
        [CATALOG, UNFINISHED, LOCK, NOTE, NEXT_NOTE, PUBLISHER].iter().any(|own| name == *own) || is_sweepable(name)
    };
    Ok(Survey {
        has_catalog: has(CATALOG),
        is_unfinished: has(UNFINISHED) && !has(CATALOG),
        has_parts: names.iter().any(|name| is_part(name)),
        has_foreign_files: !names.iter().all(|name| is_own(name)),
    })
}
