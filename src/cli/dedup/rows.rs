//! The rows that `dedup` compares, from files or from an index.

use std::path::{Path, PathBuf};

use lshdb::input::{Format, ReadOptions, in_file};
use lshdb::table::{Columns, Payloads};
use lshdb::{Error, Index, Records, Result, Stage, Value, is_url};

use crate::cli::signals::Interruptible;
use crate::cli::source::Files;

pub enum Origin {
    Files(Box<Files>),
    Index(Index),
}

pub struct Rows {
    pub origin: Origin,
    /// The column to prefer rows by.
    prefer: Option<String>,
    /// The payloads that are wanted for their own sake.
    payloads: Payloads,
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
    pub fn open(
        paths: &[PathBuf],
        ids: Option<&Path>,
        prefer: Option<String>,
        mut options: ReadOptions,
    ) -> Result<Self> {
        let index = if let [path] = paths { index_at(path, &options)? } else { None };
        let payloads = options.columns.payloads.clone();
        let Some(index) = index else {
            match (&mut options.columns.payloads, &prefer) {
                (Payloads::Named(names) | Payloads::Among(names), Some(name)) if !names.contains(name) => {
                    names.push(name.clone())
                }
                (none @ Payloads::None, Some(name)) => *none = Payloads::Named(vec![name.clone()]),
                _ => {}
            }
            return Ok(Rows { origin: Origin::Files(Box::new(Files::open(paths, ids, options)?)), prefer, payloads });
        };
        let Columns { id, vector, text, set, .. } = options.columns;
        if ids.is_some() || [id, vector, text, set].iter().any(Option::is_some) {
            return Err(in_file(index.path(), "an index has its own ids and rows, so there are no columns to choose"));
        }
        let (columns, named) =
            (index.columns()?, if let Payloads::Named(names) = &payloads { &names[..] } else { &[] });
        match prefer.iter().filter(|name| *name != "id").chain(named).find(|name| !columns.contains(name)) {
            Some(name) => {
                Err(in_file(index.path(), format!("there is no column {name:?}. The columns are {columns:?}")))
            }
            None => Ok(Rows { origin: Origin::Index(index), prefer, payloads }),
        }
    }

    pub fn index(&self) -> Option<&Index> {
        if let Origin::Index(index) = &self.origin { Some(index) } else { None }
    }

    pub fn dim(&self) -> Option<usize> {
        match &self.origin {
            Origin::Files(files) => files.source.dim(),
            Origin::Index(index) => Some(index.dim()),
        }
    }

    /// Hands `take` every batch. Returns the number of rows in each file, and the ranks of any values to prefer them by.
    pub fn read(
        &self,
        progress: &Interruptible,
        mut take: impl FnMut(Records) -> Result<()>,
    ) -> Result<(Vec<usize>, Option<Vec<Value>>)> {
        let (mut values, stored) = (Vec::new(), self.index().map(Index::columns).transpose()?.unwrap_or_default());
        let mut take = |mut records: Records| {
            if let Some(name) = &self.prefer {
                values.extend(self.values_to_prefer(name, &records, &stored)?);
            }
            records.payloads.retain(|column| match &self.payloads {
                Payloads::Named(names) | Payloads::Among(names) => {
                    names.iter().any(|it| it.eq_ignore_ascii_case(&column.name))
                }
                Payloads::All => true,
                Payloads::None => false,
            });
            take(records)
        };
        let counts = match &self.origin {
            Origin::Files(files) => files.read(progress, take)?,
            Origin::Index(index) => {
                let mut done = 0;
                index.records(|records| {
                    done += records.len();
                    take(records).and_then(|()| progress.check(Stage::Reading, done as u64, index.len() as u64))
                })?;
                vec![done]
            }
        };
        Ok((counts, self.prefer.as_ref().map(|_| Value::ranks(values))))
    }

    /// `stored` are the columns of an index.
    fn values_to_prefer(&self, name: &str, records: &Records, stored: &[String]) -> Result<Vec<Value>> {
        let columns = || records.payloads.iter();
        let loosely = || columns().find(|column| self.index().is_none() && column.name.eq_ignore_ascii_case(name));
        match (columns().find(|column| column.name == name).or_else(loosely), &records.ids) {
            (Some(column), _) => Ok(column.values.clone()),
            // A store's older parts may lack a column.
            _ if stored.iter().any(|column| column == name) => Ok(vec![Value::Null; records.len()]),
            (None, Some(ids)) if name == "id" => Ok(ids.iter().cloned().map(Value::from).collect()),
            _ => Err(Error::Input(format!("there is no column {name:?} to prefer rows by"))),
        }
    }

    /// Hands `take` every batch once more, without notes, progress, or the ids of another file.
    pub fn read_again(&self, mut take: impl FnMut(Records) -> Result<()>) -> Result<()> {
        match &self.origin {
            Origin::Files(files) => files.source.read_ahead(|records, _| take(records)).map(drop),
            Origin::Index(index) => index.records(take),
        }
    }
}
