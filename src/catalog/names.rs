//! The names in a store's directory.

use std::ffi::OsStr;
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::disk::Disk;
use crate::types::{IoContext, Result};

pub const CATALOG: &str = "catalog.redb";
/// A catalog that is being written, to be renamed over the other.
pub(super) const NEXT_CATALOG: &str = ".catalog.redb.lshdb-draft";
pub(super) const LOCK: &str = ".writer.lshdb-lock";

/// Random, so that no name is used twice, whatever was lost in a crash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartName([u8; 16]);

impl PartName {
    pub fn new() -> Self {
        PartName(Uuid::new_v4().into_bytes())
    }
}

impl fmt::Display for PartName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "part-{}.lsh", hex::encode(self.0))
    }
}

/// Whether lshdb gives this name to a part or to a draft. No other file is ever removed.
pub(super) fn is_sweepable(name: &OsStr) -> bool {
    let name = name.to_str().unwrap_or_default();
    let published = name.strip_prefix('.').and_then(|name| name.strip_suffix(".lshdb-draft")).unwrap_or(name);
    let digits = published.strip_prefix("part-").and_then(|name| name.strip_suffix(".lsh"));
    name == NEXT_CATALOG || digits.is_some_and(|digits| hex::decode_to_slice(digits, &mut [0; 16]).is_ok())
}

/// What a directory holds.
pub struct Survey {
    pub has_catalog: bool,
    pub has_parts: bool,
    pub has_foreign_files: bool,
}

pub fn survey(disk: &dyn Disk, directory: &Path) -> Result<Survey> {
    let names = disk.list(directory).doing("open", directory)?;
    Ok(Survey {
        has_catalog: names.iter().any(|name| name == CATALOG),
        has_parts: names.iter().any(|name| is_sweepable(name) && !name.as_encoded_bytes().starts_with(b".")),
        has_foreign_files: names.iter().any(|name| name != CATALOG && name != LOCK && !is_sweepable(name)),
    })
}
