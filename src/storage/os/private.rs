//! Making a directory for downloads that only its user can enter.

use std::fs;
use std::path::PathBuf;

use crate::types::{IoContext, Result};

/// A directory that other users can enter would show them the indexes, and one that they can write to would let them
/// plant their own. In such a directory, each user has one of their own. `variable` lets them name another.
#[cfg(unix)]
pub fn make(directory: PathBuf, variable: &str) -> Result<PathBuf> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};

    let make = |path: &PathBuf| fs::DirBuilder::new().mode(0o700).recursive(true).create(path);
    let user = nix::unistd::geteuid().as_raw();
    let found = make(&directory).and_then(|()| directory.metadata()).doing("make the cache", &directory)?;
    if found.uid() == user && found.mode() & 0o077 == 0 {
        return Ok(directory);
    }
    let own = directory.join(format!("lshdb-{user}"));
    let found = make(&own).and_then(|()| own.symlink_metadata()).doing("make the cache", &own)?;
    // Some network file systems give a user's files to another owner.
    let owner_of_new_files = || Some(tempfile::tempfile_in(&own).ok()?.metadata().ok()?.uid());
    let is_ours = found.is_dir() && (found.uid() == user || Some(found.uid()) == owner_of_new_files());
    crate::types::ensure!(
        is_ours,
        "{} belongs to another user; set {variable} to a directory of your own",
        own.display()
    );
    if found.mode() & 0o077 != 0 {
        // This fails only where the file system has no modes.
        let _ = fs::set_permissions(&own, fs::Permissions::from_mode(0o700));
    }
    Ok(own)
}

#[cfg(not(unix))]
pub fn make(directory: PathBuf, _: &str) -> Result<PathBuf> {
    fs::create_dir_all(&directory).doing("make the cache", &directory).map(|()| directory)
}
