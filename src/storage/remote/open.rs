//! Opening a file at a URL.

use std::path::{Path, PathBuf};

use super::download::download;
use super::lazy;
use super::location::Location;
use crate::storage::{Fetch, Sealed};
use crate::types::{Reporter, Result};

/// The file at a URL, and the URL as messages may show it.
pub fn fetch(url: &Path, fetch: Fetch, progress: &Reporter) -> Result<(Sealed, PathBuf)> {
    let location = Location::new(url, false)?;
    let opened = fetch.lazy.map_or(Ok(None), |limit| lazy::open_latest(&location, fetch.io, limit, progress))?;
    // A server that knows no ranges can only send all. For a file that is no sound index, a download finds what it is.
    Ok((opened.map_or_else(|| download(&location, &location.cache()?, fetch, progress), Ok)?, location.shown.clone()))
}
