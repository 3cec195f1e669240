//! Opening a file at a URL.

use std::path::{Path, PathBuf};

use super::download::{current_copy, download};
use super::lazy::{self, Pinned};
use super::location::Location;
use crate::storage::{Fetch, Sealed};
use crate::types::{Reporter, Result};

/// The file at a URL, and the URL as messages may show it.
pub fn fetch(url: &Path, fetch: Fetch, progress: &Reporter) -> Result<(Sealed, PathBuf)> {
    let location = Location::new(url, false)?;
    let (entry, mut opened) = (location.cache()?, None);
    if let Some(limit) = fetch.lazy {
        let copy_with = |header: &[u8]| current_copy((&location, &entry), fetch, &mut Some(header.to_vec()), progress);
        let open = |pinned: Pinned| copy_with(pinned.header())?.map_or_else(|| lazy::open(pinned, fetch.io, limit), Ok);
        // A copy with the digest that is pinned needs no server.
        opened = copy_with(&[])?.map_or_else(|| Pinned::open(&location, progress, open), |copy| Ok(Some(copy)))?;
    }
    // A server that knows no ranges can only send all. For a file that is no sound index, a download finds what it is.
    Ok((opened.map_or_else(|| download(&location, &entry, fetch, progress), Ok)?, location.shown.clone()))
}
