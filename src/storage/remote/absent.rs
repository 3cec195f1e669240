//! What stands for servers in a build without the feature `remote`.

use std::path::{Path, PathBuf};

use crate::storage::{Draft, Fetch, Sealed};
use crate::types::{Error, Reporter, Result};

fn refuse<T>() -> Result<T> {
    Err(Error::Input("a location on a server needs lshdb's feature \"remote\"".to_owned()))
}

pub fn fetch(_: &Path, _: Fetch, _: &Reporter) -> Result<(Sealed, PathBuf)> {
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
