//! What the tests share: folders, builds, data, and the truth to compare with.

pub mod allocations;
#[cfg(feature = "cli")]
pub mod command;
mod data;
#[cfg(feature = "input")]
pub mod files;
pub mod golden;
pub mod npy;
pub mod reseal;
#[cfg(all(feature = "serve", unix))]
pub mod server;
pub mod texts;
pub mod truth;

use std::fmt::{Debug, Display};
use std::fs;
use std::path::{Path, PathBuf};

pub use data::Data;
use lshdb::{BuildOptions, Builder, Built, Error, Family, Found, Id, Index, Io, Metric, OpenOptions, Result, Route};

/// A directory that goes when the test ends.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Folder(tempfile::tempdir().unwrap())
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Everything in the directory, hidden files included, in order.
    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.root()).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Builds an index of numbered rows under `name`, and opens it.
    pub fn index(&self, name: &str, data: &Data, options: &BuildOptions) -> Index {
        build(&self.path(name), data, None, options).unwrap();
        Index::open(self.path(name)).unwrap()
    }
}

pub fn build(path: &Path, data: &Data, ids: Option<&[Id]>, options: &BuildOptions) -> Result<Built> {
    let mut builder = Builder::create(path, data.dim, options)?;
    match ids {
        Some(ids) => builder.add_with_ids(data.rows(), ids)?,
        None => builder.add(data.rows())?,
    }
    builder.finish()
}

/// Options that replace what is at the path.
pub fn options(family: Family, metric: Metric) -> BuildOptions {
    let mut options = BuildOptions::new(metric);
    (options.recipe.family, options.force) = (family, true);
    if family == Family::Sphere {
        // The full training would be most of the suite's time, and no promise depends on it.
        options.recipe.spheres.rounds = 2;
    }
    options
}

pub fn sized(mut options: BuildOptions, tables: usize, key_bits: usize, code_bits: usize) -> BuildOptions {
    let recipe = &mut options.recipe;
    (recipe.tables, recipe.key_bits, recipe.code_bits) = (Some(tables), Some(key_bits), Some(code_bits));
    options
}

/// Progress that nobody listens to.
pub fn unheard(_: lshdb::Stage, _: u64, _: u64) -> std::ops::ControlFlow<()> {
    std::ops::ControlFlow::Continue(())
}

pub fn saving(force: bool) -> lshdb::SaveOptions {
    let mut options = lshdb::SaveOptions::default();
    (options.force, options.threads) = (force, 1);
    options
}

pub fn l2() -> BuildOptions {
    options(Family::Voronoi, Metric::L2)
}

/// Every pair of family and metric that the builder takes for vectors.
pub fn every_recipe() -> Vec<BuildOptions> {
    let folder = Folder::new();
    let pairs = Family::ALL.iter().flat_map(|&family| Metric::ALL.iter().map(move |&metric| options(family, metric)));
    let is_taken = |options: &BuildOptions| match Builder::create(folder.path("probe.lsh"), 8, options) {
        Err(Error::Input(_)) => false,
        created => created.map(|_| true).unwrap(),
    };
    let recipes: Vec<_> = pairs.filter(|options| options.recipe.metric != Metric::Hamming).filter(is_taken).collect();
    assert!(recipes.len() >= 4, "only {} recipes can be built", recipes.len());
    recipes
}

pub fn recipes_for(metric: Metric) -> Vec<BuildOptions> {
    every_recipe().into_iter().filter(|options| options.recipe.metric == metric).collect()
}

pub fn label(options: &BuildOptions) -> String {
    format!("{} under {}", options.recipe.family, options.recipe.metric)
}

/// The route that the index chooses, and then each route forced.
pub fn every_route(k: usize) -> impl Iterator<Item = lshdb::Query> {
    let query = lshdb::Query::nearest(k);
    [query.clone()].into_iter().chain(Route::ALL.iter().map(move |&route| query.clone().route(route)))
}

pub fn open_with(path: &Path, io: Io) -> Result<Index> {
    let mut options = OpenOptions::default();
    options.io = io;
    options.open(path)
}

pub fn text_ids(count: usize) -> Vec<Id> {
    (0..count).map(|row| Id::from(format!("é{row}"))).collect()
}

/// An answer of the command or the service without its cursors, whose text is opaque.
#[cfg(feature = "cli")]
pub fn without_cursors(mut answer: serde_json::Value) -> serde_json::Value {
    answer.as_object_mut().map(|fields| fields.shift_remove("cursor"));
    for result in answer.get_mut("results").and_then(|it| it.as_array_mut()).into_iter().flatten() {
        *result = without_cursors(result.take());
    }
    answer
}

/// The integer ids of an answer.
pub fn numbers(found: &Found) -> Vec<u64> {
    found.ids.iter().map(|id| id.as_int().unwrap()).collect()
}

#[track_caller]
pub fn assert_mentions(text: impl Display, words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.contains(word), "{word:?} is not in {text:?}");
    }
}

/// The call must fail as bad input, with all of `words` in its message.
#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T>, words: &[&str]) {
    let error = result.unwrap_err();
    assert!(error.is_bad_input(), "not blamed on the input: {error:?}");
    assert_mentions(error, words);
}

pub const VECTOR_FAMILIES: &[Family] = &[Family::Voronoi, Family::Hyperplane, Family::Sphere, Family::Pstable];
pub const VECTOR_METRICS: &[Metric] = &[Metric::Cosine, Metric::L2, Metric::Ip];
