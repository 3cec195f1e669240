//! Stores, and writes to files, on the real disk. Power cuts and the model test are in `src/store/tests`.

#[cfg(feature = "cli")]
mod commands;
#[cfg(feature = "sql")]
mod conditions;
mod damage;
mod forgery;
mod journal;
mod kills;
mod merging;
mod sharing;
mod writing;

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use lshdb::{BuildOptions, Id, Index, Result, Store};

use crate::support::{Data, Folder, build};

const CATALOG: &str = "catalog.redb";

fn ids(numbers: Range<u64>) -> Vec<Id> {
    numbers.map(Id::Int).collect()
}

/// Every id and row, in order.
fn content(index: &Index) -> Result<(Vec<Id>, Vec<f32>)> {
    let (mut ids, mut values) = (Vec::new(), Vec::new());
    index.records(|records| {
        ids.extend(records.ids.unwrap());
        values.extend(records.values);
        Ok(())
    })?;
    Ok((ids, values))
}

/// The name and bytes of each file in a directory.
fn files(directory: &Path) -> BTreeMap<String, Vec<u8>> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.file_name().unwrap().display().to_string(), fs::read(path).unwrap())).collect()
}

/// The files of a store's parts, oldest first.
fn parts(store: &Path) -> Vec<PathBuf> {
    Index::open(store).unwrap().info().unwrap().parts.iter().map(|part| store.join(&part.name)).collect()
}

impl Folder {
    /// Builds a store or a file of numbered rows under `name`, and opens it for writing.
    fn writer(&self, name: &str, data: &Data, is_store: bool, mut options: BuildOptions) -> Store {
        options.store = is_store;
        build(&self.path(name), data, None, &options).unwrap();
        Store::open(self.path(name)).unwrap()
    }
}
