//! Where the files of one URL are kept on this machine.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

use crate::types::{Error, IoContext, Result};

/// The environment variable that names the cache's directory.
const CACHE: &str = "LSHDB_CACHE";
/// How many copies are kept of URLs that differ only in their queries.
const MOST_COPIES: usize = 8;

/// A query may choose the file, or only sign the request and be new each time. So each query has a name of its own to
/// download to, but may use the copy of any other, if that has the right header.
pub struct Entry {
    directory: PathBuf,
    /// The hash of the URL without its query, with which all the names start.
    stem: String,
    /// The hash of the query, with a dash before it, or nothing.
    suffix: String,
}

impl Entry {
    pub fn new(url_without_query: &Path, query: Option<&str>) -> Result<Self> {
        let named = std::env::var_os(CACHE).filter(|name| !name.is_empty()).map(PathBuf::from);
        let directory = named.or_else(|| Some(dirs::cache_dir()?.join("lshdb")));
        let directory = directory.ok_or_else(|| Error::Input(format!("set {CACHE} to a directory for downloads")))?;
        let directory = std::path::absolute(&directory).doing("make the cache", &directory)?;
        let hash = |bytes: &[u8]| blake3::hash(bytes).to_hex()[..32].to_owned();
        Ok(Entry {
            directory: private_directory(directory)?,
            stem: hash(url_without_query.as_os_str().as_encoded_bytes()),
            suffix: query.map(|query| format!("-{}", hash(query.as_bytes()))).unwrap_or_default(),
        })
    }

    /// A file that belongs to this very URL.
    pub fn own(&self, extension: &str) -> PathBuf {
        self.directory.join(format!("{}{}.{extension}", self.stem, self.suffix))
    }

    /// A file that the URL has with any query.
    pub fn shared(&self, extension: &str) -> PathBuf {
        self.directory.join(format!("{}.{extension}", self.stem))
    }

    /// The copies that were fetched with any query, newest first.
    pub fn copies(&self) -> Vec<PathBuf> {
        let is_copy = |name: &str| name.starts_with(&self.stem) && name.ends_with(".lsh");
        let entries = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        let mut copies: Vec<_> = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_copy)).collect();
        copies.sort_by_cached_key(|entry| Reverse(entry.metadata().and_then(|found| found.modified()).ok()));
        copies.iter().map(fs::DirEntry::path).collect()
    }

    pub fn remove_oldest_copies(&self) {
        let own = self.own("lsh");
        let others = self.copies().into_iter().filter(|copy| *copy != own);
        others.skip(MOST_COPIES - 1).for_each(|copy| _ = fs::remove_file(copy));
    }
}

/// A directory that other users can enter would show them the indexes, and one that they can write to would let them
/// plant their own. In such a directory, each user has one of their own.
#[cfg(unix)]
fn private_directory(directory: PathBuf) -> Result<PathBuf> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};

    let make = |path: &Path| fs::DirBuilder::new().mode(0o700).recursive(true).create(path);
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
    crate::types::ensure!(is_ours, "{} belongs to another user; set {CACHE} to a directory of your own", own.display());
    if found.mode() & 0o077 != 0 {
        // This fails only where the file system has no modes.
        let _ = fs::set_permissions(&own, fs::Permissions::from_mode(0o700));
    }
    Ok(own)
}

#[cfg(not(unix))]
fn private_directory(directory: PathBuf) -> Result<PathBuf> {
    fs::create_dir_all(&directory).doing("make the cache", &directory).map(|()| directory)
}
