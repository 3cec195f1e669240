//! Where the files of one URL are kept on this machine.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::storage::os::private;
use crate::storage::{Directory, Lock, OsDirectory, Place};
use crate::types::{Error, IoContext, Result};

/// The environment variable that names the cache's directory.
const CACHE: &str = "LSHDB_CACHE";
/// How many copies are kept of URLs that differ only in their queries.
const MOST_COPIES: usize = 8;

/// A query may choose the file, or only sign the request and be new each time. So each query has a name of its own to
/// download to, but may use the copy of any other, if that has the right header.
pub struct Entry {
    pub directory: Arc<dyn Directory>,
    /// The hash of the URL without its query, with which all the names start.
    stem: String,
    /// The hash of the query, with a dash before it, or nothing.
    suffix: String,
}

/// The cache's directory, which is made if need be.
pub fn root() -> Result<PathBuf> {
    let named = std::env::var_os(CACHE).filter(|name| !name.is_empty()).map(PathBuf::from);
    let directory = named.or_else(|| Some(dirs::cache_dir()?.join("lshdb")));
    let directory = directory.ok_or_else(|| Error::Input(format!("set {CACHE} to a directory for downloads")))?;
    private::make(std::path::absolute(&directory).doing("make the cache", &directory)?, CACHE)
}

/// A folder in the cache, which is made if need be.
pub fn folder(name: &str) -> Result<PathBuf> {
    let folder = root()?.join(name);
    std::fs::create_dir_all(&folder).doing("make the cache", &folder).map(|()| folder)
}

/// A name that stands for some bytes.
pub fn hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..32].to_owned()
}

fn open(directory: &Path) -> Result<Arc<dyn Directory>> {
    OsDirectory::default().open_directory(directory).doing("open", directory)
}

impl Entry {
    pub fn new(url_without_query: &Path, query: Option<&str>) -> Result<Self> {
        Ok(Entry {
            directory: open(&root()?)?,
            stem: hash(url_without_query.as_os_str().as_encoded_bytes()),
            suffix: query.map(|query| format!("-{}", hash(query.as_bytes()))).unwrap_or_default(),
        })
    }

    /// That of a file of a published store, in the store's own `folder`.
    pub fn in_folder(folder: &Path, stem: String) -> Result<Self> {
        Ok(Entry { directory: open(folder)?, stem, suffix: String::new() })
    }

    /// The name of a file that belongs to this very URL.
    pub fn own(&self, extension: &str) -> PathBuf {
        format!("{}{}.{extension}", self.stem, self.suffix).into()
    }

    /// A file that the URL has with any query.
    pub fn shared(&self, extension: &str) -> Place {
        Place { directory: self.directory.clone(), name: format!("{}.{extension}", self.stem).into() }
    }

    /// The names of the copies that were fetched with any query, newest first.
    pub fn copies(&self) -> Vec<PathBuf> {
        let is_copy = |name: &str| name.starts_with(&self.stem) && name.ends_with(".lsh");
        let names = self.directory.list().into_iter().flatten();
        let mut copies: Vec<PathBuf> =
            names.filter(|name| name.to_str().is_some_and(is_copy)).map(Into::into).collect();
        copies.sort_by_cached_key(|name| {
            Reverse(self.directory.open(name).and_then(|file| file.stamp()).map_or(0, |stamp| stamp.written))
        });
        copies
    }

    /// Removes its copy and any part of one, unless somebody is downloading that, as for a later commit.
    pub fn remove_unless_busy(&self) {
        let place = self.shared("lock");
        if let Ok(_lock) = Lock::take(place.clone(), None, &place.path()) {
            ["lsh", "partial"].iter().for_each(|extension| _ = self.directory.remove(&self.own(extension)));
        }
    }

    pub fn remove_oldest_copies(&self) {
        let own = self.own("lsh");
        let others = self.copies().into_iter().filter(|copy| *copy != own);
        others.skip(MOST_COPIES - 1).for_each(|copy| _ = self.directory.remove(&copy));
    }
}
