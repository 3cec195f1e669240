//! The rows that `dedup` compares, from files or from an index, and the same again without duplicates.

use std::path::{Path, PathBuf};

use lshdb::input::{Format, Keeper as FileKeeper, ReadOptions, in_file};
use lshdb::table::{Columns, Payloads};
use lshdb::{BuildOptions, Builder, Column, Error, Index, Records, Result, Stage, Value, is_url};

use crate::cli::Common;
use crate::cli::output::note;
use crate::cli::signals::Interruptible;
use crate::cli::source::Files;

pub enum Rows {
    Files(Box<Files>),
    /// With the payload to prefer rows by.
    Index(Index, Option<String>),
}

pub enum Keeper<'a> {
    Files(FileKeeper<'a>),
    Index(&'a Index, Box<Builder>),
}

/// The index at `path`, unless it is input of another kind.
fn index_at(path: &Path, options: &ReadOptions) -> Result<Option<Index>> {
    let is_named = options.format.is_some() || (path.is_file() && Format::of_name(path).is_some());
    if !is_named && is_url(path) {
        return Index::open(path).map(Some);
    }
    if is_named || path == Path::new("-") || !(path.is_file() || path.is_dir()) {
        return Ok(None);
    }
    match Index::open(path) {
        Err(Error::NotAnIndex { .. }) => Ok(None),
        opened => opened.map(Some),
    }
}

impl Rows {
    pub fn open(paths: &[PathBuf], ids: Option<&Path>, options: ReadOptions) -> Result<Self> {
        let index = if let [path] = paths { index_at(path, &options)? } else { None };
        let Some(index) = index else { return Ok(Rows::Files(Box::new(Files::open(paths, ids, options)?))) };
        let Columns { id, vector, text, set, payloads, .. } = options.columns;
        if ids.is_some() || [id, vector, text, set].iter().any(Option::is_some) {
            return Err(in_file(index.path(), "an index has its own ids and rows, so there are no columns to choose"));
        }
        let prefer = if let Payloads::Named(mut names) = payloads { names.pop() } else { None };
        let columns = index.columns()?;
        match prefer {
            Some(name) if name != "id" && !columns.contains(&name) => {
                Err(in_file(index.path(), format!("there is no column {name:?}. The columns are {columns:?}")))
            }
            _ => Ok(Rows::Index(index, prefer)),
        }
    }

    pub fn index(&self) -> Option<&Index> {
        if let Rows::Index(index, _) = self { Some(index) } else { None }
    }

    pub fn dim(&self) -> Option<usize> {
        match self {
            Rows::Files(files) => files.source.dim(),
            Rows::Index(index, _) => Some(index.dim()),
        }
    }

    /// Hands `take` every batch, with no payload but the one to prefer rows by. Returns the number of rows in each file.
    pub fn read(&self, progress: &Interruptible, mut take: impl FnMut(Records) -> Result<()>) -> Result<Vec<usize>> {
        let (index, prefer) = match self {
            Rows::Files(files) => return files.read(progress, take),
            Rows::Index(index, prefer) => (index, prefer),
        };
        let (mut done, columns) = (0, index.columns()?);
        index.records(|mut records| {
            records.payloads.retain(|column| Some(&column.name) == prefer.as_ref());
            if let Some(name) = prefer.as_ref().filter(|_| records.payloads.is_empty()) {
                // A store's older parts may lack a column.
                let value = |id: &lshdb::Id| if columns.contains(name) { Value::Null } else { id.clone().into() };
                records.payloads.push(Column::new(name, records.ids.iter().flatten().map(value)));
            }
            done += records.len();
            take(records).and_then(|()| progress.check(Stage::Reading, done as u64, index.len() as u64))
        })?;
        Ok(vec![done])
    }

    pub fn keeper(&self, path: &Path, force: bool, common: &Common) -> Result<Keeper<'_>> {
        let index = match self {
            Rows::Files(files) => {
                let keeper = FileKeeper::new(&files.source, path, force)?;
                keeper.notes().iter().for_each(note);
                return Ok(Keeper::Files(keeper));
            }
            Rows::Index(index, _) => index,
        };
        if let Some(format) = Format::of_name(path) {
            return Err(in_file(
                path,
                format!("what is kept of an index is an index; export turns that into {format}"),
            ));
        }
        let mut options = BuildOptions::new(index.metric());
        (options.recipe, options.meta, options.first_id) = (index.recipe(), index.meta()?, index.next_id());
        (options.store, options.force, options.threads) = (index.is_store(), force, common.threads);
        options.memory = common.memory;
        Ok(Keeper::Index(index, Box::new(Builder::create(path, index.dim(), &options)?)))
    }
}

impl Keeper<'_> {
    pub fn write(self, counts: &[usize], mut kept: &[bool], progress: &Interruptible) -> Result<()> {
        let (index, mut builder) = match self {
            Keeper::Files(keeper) => {
                return keeper.write(counts, kept, |done, all| progress.check(Stage::Writing, done, all));
            }
            Keeper::Index(index, builder) => (index, builder),
        };
        index.records(|mut records| {
            let flags = kept.split_off(..records.len()).unwrap_or_default();
            records.retain(|row| flags[row]);
            builder.add(records.batch()?).and_then(|()| Interruptible::check_quietly())
        })?;
        builder.progress(progress.clone()).finish().map(drop)
    }
}
