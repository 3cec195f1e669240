//! Files on a server: `s3://`, `https://` and `http://`. A file is fetched whole, verified, and then used from a cache.

#[cfg(feature = "remote")]
mod cache;
#[cfg(feature = "remote")]
mod download;
#[cfg(feature = "remote")]
mod location;
#[cfg(feature = "remote")]
mod retry;
#[cfg(feature = "remote")]
mod s3;
#[cfg(feature = "remote")]
mod s3_settings;
#[cfg(feature = "remote")]
mod transport;
#[cfg(feature = "remote")]
mod upload;
#[cfg(feature = "remote")]
mod web;

#[cfg(not(feature = "remote"))]
pub use without::{Upload, fetch};
#[cfg(feature = "remote")]
pub use {download::fetch, upload::Upload};

/// What is done with a cached copy that is current.
#[derive(Clone, Copy, PartialEq)]
pub enum Cached {
    Trusted,
    /// If it is damaged, it is fetched again.
    Verified,
    Ignored,
}

#[cfg(not(feature = "remote"))]
mod without {
    use std::path::{Path, PathBuf};

    use crate::format::Digest;
    use crate::storage::{Draft, Io, Sealed};
    use crate::types::{Error, Reporter, Result};

    fn refuse<T>() -> Result<T> {
        Err(Error::Input("a location on a server needs lshdb's feature \"remote\"".to_owned()))
    }

    pub fn fetch(_: &Path, _: Io, _: (Option<Digest>, super::Cached), _: &Reporter) -> Result<(Sealed, PathBuf)> {
        refuse()
    }

    pub enum Upload {}

    impl Upload {
        pub fn claim(_: &Path, _: bool) -> Result<(Self, Draft)> {
            refuse()
        }

        pub fn send(&self, _: Draft, _: &Reporter) -> Result<()> {
            match *self {}
        }
    }
}
