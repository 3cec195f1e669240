use super::{Io, Sealed};
use crate::format::Digest;
use crate::types::{Reporter, Result};

/// How to open a file on a server.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "remote"), allow(dead_code))]
pub struct Fetch {
    pub io: Io,
    /// A copy with this digest needs no server.
    pub pinned: Option<Digest>,
    pub cached: Cached,
    pub verify: Verify,
    /// If set, only what is read is fetched, into a cache of at most this many bytes.
    pub lazy: Option<u64>,
}

/// What a download must pass before it enters the cache.
pub type Verify = fn(Sealed, &Reporter) -> Result<()>;

/// What is done with a cached copy that is current.
#[derive(Clone, Copy, PartialEq)]
pub enum Cached {
    Trusted,
    /// If it is damaged, it is fetched again.
    Verified,
    Ignored,
}

/// The file of a published store that lists the others, as it was read.
pub struct Head {
    pub bytes: Vec<u8>,
    /// What a conditional write knows this version by, if the server gave that.
    pub tag: Option<String>,
}
