use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::types::{IoContext, Result};

/// In the order of their names.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>());
    let mut paths: Vec<PathBuf> = paths.doing("read", folder)?;
    paths.sort();
    Ok(paths)
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}
