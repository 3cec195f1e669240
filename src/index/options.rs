use crate::format::{Digest, Meta};
use crate::reader::Opened;
use crate::storage::{Cached, Fetch, Io};

/// How to open an index.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct OpenOptions {
    /// Check every byte now. Without it, each block is checked when it is first used.
    pub verify: bool,
    /// Read the whole file into the page cache now, so that the first queries do not wait for the disk.
    pub warm: bool,
    /// Whether to map the file.
    pub io: Io,
    /// Metadata that the index must have, such as the model that the queries will come from.
    pub expect: Meta,
    /// The digest that the file must record. Only with `verify` is the content proven to have it.
    pub digest: Option<Digest>,
    /// Fetch a file at a URL although the cached copy is current, to learn whether the server's is still sound.
    pub refetch: bool,
    /// Fetch from a URL only what is read, as it is read. With `warm`, the rest follows in the background. With `verify`
    /// or `digest`, which speak of all its bytes, or from a server that knows no ranges, everything is fetched at once all the same.
    pub lazy: bool,
    /// The most bytes that the pages of lazily opened indexes take on the disk, in all; 10 GiB by default.
    pub cache: Option<u64>,
}

impl OpenOptions {
    /// How to fetch its files from a server, on opening or on a refresh.
    pub(super) fn fetch(&self, is_refresh: bool) -> Fetch {
        const DEFAULT_CACHE: u64 = 10 << 30;
        let cached = match is_refresh {
            false if self.refetch => Cached::Ignored,
            false if self.verify => Cached::Verified,
            _ => Cached::Trusted,
        };
        Fetch {
            io: self.io,
            pinned: self.digest,
            cached,
            verify: |file, progress| Opened::new(file)?.verify(progress),
            lazy: (self.lazy && !self.verify && !self.refetch && self.digest.is_none())
                .then(|| self.cache.unwrap_or(DEFAULT_CACHE)),
        }
    }
}
