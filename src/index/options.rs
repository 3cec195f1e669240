use crate::format::{Digest, Meta};
use crate::storage::Io;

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
}
