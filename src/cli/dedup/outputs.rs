//! The input again: without the rows that are dropped, or with the marks of all.

use std::collections::HashMap;
use std::path::Path;

use lshdb::input::{Format, Keeper, Mark, Marks, in_file};
use lshdb::{BuildOptions, Builder, Column, Duplicates, Id, Index, Matches, Records, Result, Stage, Value};

use super::report::Labels;
use super::rows::{Origin, Rows};
use crate::cli::Common;
use crate::cli::output::{JsonIds, note};
use crate::cli::signals::Interruptible;

/// Which rows are dropped, and for which.
#[derive(Clone, Copy)]
pub enum Verdict<'a> {
    Among(&'a Duplicates),
    /// The ids are an index's.
    Matched(&'a Matches),
}

impl Verdict<'_> {
    /// For each of so many rows, whether it is kept.
    pub fn kept(self, rows: usize) -> Result<Vec<bool>> {
        let mut kept = vec![true; rows];
        match self {
            Verdict::Among(found) => found.dropped().for_each(|pair| kept[pair.b] = false),
            Verdict::Matched(found) => found.rows.iter().for_each(|one| kept[one.row] = false),
        }
        self.check().map(|()| kept)
    }

    fn check(self) -> Result<()> {
        if let Verdict::Among(found) = self { found.check() } else { Ok(()) }
    }
}

/// A copy of the input, checked before the long work starts.
pub enum Copy<'a> {
    Files(Keeper<'a>),
    Index(&'a Index, Box<Builder>),
}

impl<'a> Copy<'a> {
    pub fn new(rows: &'a Rows, path: &Path, is_marked: bool, force: bool, common: &Common) -> Result<Self> {
        let index = match &rows.origin {
            Origin::Files(files) => {
                let keeper = if is_marked { Keeper::for_marks } else { Keeper::new }(&files.source, path, force)?;
                keeper.notes().iter().for_each(note);
                return Ok(Copy::Files(keeper));
            }
            Origin::Index(index) => index,
        };
        if let Some(format) = Format::of_name(path) {
            return Err(in_file(
                path,
                format!("what is kept of an index is an index; export turns that into {format}"),
            ));
        }
        if let Some(name) = index.columns()?.iter().find(|name| is_marked && Mark::COLUMNS.contains(&name.as_str())) {
            return Err(in_file(index.path(), format!("it has a column {name:?} already")));
        }
        let mut options = BuildOptions::new(index.metric());
        (options.recipe, options.meta, options.first_id) = (index.recipe(), index.meta()?, index.next_id());
        (options.store, options.force, options.threads) = (index.is_store(), force, common.threads);
        options.memory = common.memory;
        Ok(Copy::Index(index, Box::new(Builder::create(path, index.dim(), &options)?)))
    }

    /// `counts` has the rows of each file.
    pub fn write_kept(self, counts: &[usize], kept: &[bool], progress: &Interruptible) -> Result<()> {
        match self {
            Copy::Files(keeper) => keeper.write(counts, kept, |done, all| progress.check(Stage::Writing, done, all)),
            Copy::Index(index, builder) => rebuild(index, *builder, progress, |records, first| {
                records.retain(|row| kept[first + row]);
                Ok(())
            }),
        }
    }

    pub fn write_marked(
        self,
        counts: &[usize],
        verdict: Verdict,
        labels: &Labels,
        progress: &Interruptible,
    ) -> Result<()> {
        let matches = if let Verdict::Matched(found) = verdict { &found.rows[..] } else { &[] };
        let nearest: Vec<_> = matches.chunk_by(|a, b| a.row == b.row).map(|own| &own[0]).collect();
        let mut sizes = HashMap::<&Id, usize>::new();
        nearest.iter().for_each(|one| *sizes.entry(&one.id).or_insert(1) += 1);
        let of = |row: usize| {
            let (duplicate_of, group_size) = match verdict {
                Verdict::Among(found) => {
                    (found.duplicate_of(row).map(|pair| labels.id(pair.a)).transpose()?, found.group_size(row))
                }
                Verdict::Matched(_) => {
                    let id = nearest.binary_search_by_key(&row, |one| one.row).ok().map(|at| &nearest[at].id);
                    (id.cloned(), id.map_or(1, |id| sizes[id]))
                }
            };
            verdict.check().map(|()| Mark { duplicate_of, group_size })
        };
        // The input's ids count too, so that the column has one type even in a run that finds nothing.
        let stored: Vec<Id> = sizes.keys().map(|&id| id.clone()).collect();
        let has_text_ids = labels.has_text_ids || stored.iter().any(|id| id.as_text().is_some());
        let has_large_ids = labels.json_ids.or(JsonIds::among(&stored)).value(&Id::Int(0)).is_string();
        match self {
            Copy::Files(keeper) => {
                let marks = Marks { of: &of, has_text_ids, has_large_ids };
                keeper.write_marked(counts, marks, |done, all| progress.check(Stage::Writing, done, all))
            }
            Copy::Index(index, builder) => rebuild(index, *builder, progress, |records, first| {
                let marks = (first..first + records.len()).map(of).collect::<Result<Vec<Mark>>>()?;
                let ids = marks.iter().map(|mark| mark.duplicate_of.clone().map_or(Value::Null, Value::from));
                let sizes = marks.iter().map(|mark| mark.group_size as u64);
                records.payloads.extend([Column::new(Mark::COLUMNS[0], ids), Column::new(Mark::COLUMNS[1], sizes)]);
                Ok(())
            }),
        }
    }
}

/// `change` gets each batch, and the number of its first row.
fn rebuild(
    index: &Index,
    mut builder: Builder,
    progress: &Interruptible,
    change: impl Fn(&mut Records, usize) -> Result<()>,
) -> Result<()> {
    let mut done = 0;
    index.records(|mut records| {
        let first = done;
        done += records.len();
        change(&mut records, first)?;
        builder.add(records.batch()?).and_then(|()| progress.check(Stage::Writing, done as u64, index.len() as u64))
    })?;
    builder.progress(progress.clone()).finish().map(drop)
}
