//! What stands for servers in a build without the feature `remote`.

use std::path::{Path, PathBuf};

use crate::storage::{Draft, Fetch, Head, Sealed};
use crate::types::{Error, Reporter, Result};

fn refuse<T>() -> Result<T> {
    Err(Error::Input("a location on a server needs lshdb's feature \"remote\"".to_owned()))
}

pub fn fetch(_: &Path, _: Fetch, _: &Reporter) -> Result<(Sealed, PathBuf)> {
    refuse()
}

pub fn names_folder(_: &Path) -> bool {
    false
}

/// There is none, so no method but the first is ever called.
pub struct Folder {
    pub shown: PathBuf,
}

impl Folder {
    pub fn new(_: &Path, _: &str) -> Result<Self> {
        refuse()
    }

    pub fn read_head(&self, _: usize, _: &Reporter) -> Result<Option<Head>> {
        refuse()
    }

    pub fn read_start_of_head(&self) -> Result<Vec<u8>> {
        refuse()
    }

    pub fn replace_head(&self, _: Vec<u8>, _: Option<&Head>, _: &Reporter) -> Result<()> {
        refuse()
    }

    pub fn read(&self, _: &[(String, usize)], _: &Reporter) -> Result<Vec<Vec<u8>>> {
        refuse()
    }

    pub fn expect_to_send(&self, _: usize) -> Result<()> {
        refuse()
    }

    pub fn send(&self, _: &str, _: Vec<u8>, _: &Reporter) -> Result<bool> {
        refuse()
    }

    pub fn send_file(&self, _: &str, _: &Sealed, _: &Reporter) -> Result<bool> {
        refuse()
    }

    pub fn remove(&self, _: Vec<String>, _: &Reporter) -> Result<Vec<bool>> {
        refuse()
    }

    pub fn open(&self, _: &str, _: usize, _: &[Vec<u8>; 2], _: Fetch, _: &Reporter) -> Result<Sealed> {
        refuse()
    }

    pub fn keep_copies_of(&self, _: impl Iterator<Item = String>) -> Result<()> {
        refuse()
    }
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
