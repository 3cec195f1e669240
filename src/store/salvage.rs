//! Rescuing the intact rows of a damaged index. Postings, parameters and calibration are made again, so damage to
//! those loses nothing.

use std::path::Path;
use std::sync::Arc;

use roaring::RoaringBitmap;

use super::SaveOptions;
use super::builder::add_reporting;
use super::target::Target;
use crate::build::{Blueprint, Built, Finish, History, PartBuilder};
use crate::catalog::{self, Content, State};
use crate::format::IdKind;
use crate::part::{Copier, Part};
use crate::reader::Opened;
use crate::storage::{Directory, OsDirectory, PathKind, Sealed};
use crate::types::{
    Error, Id, IoContext, Position, Progress, Records, Reporter, Result, Workers, check_is_local, ensure,
};

/// What [`salvage`] made, and what it could not.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Salvaged {
    /// The new file.
    pub built: Built,
    /// The rows whose id, content or payload is damaged.
    pub lost: Vec<Lost>,
    /// What else was lost: metadata, names of columns, the order of rows, or a whole part of a store.
    pub notes: Vec<String>,
}

/// A row that could not be rescued.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Lost {
    /// Its id, unless that is what is damaged.
    pub id: Option<Id>,
    /// Its place in the input of its file, from 0, if that is known.
    pub row: Option<u32>,
    /// In a store, the name of that file.
    pub part: Option<String>,
}

/// Builds a new file at `output` from every intact row of the file or store at `path`, which is not changed.
pub fn salvage(
    path: impl AsRef<Path>,
    output: impl AsRef<Path>,
    options: &SaveOptions,
    progress: impl Progress + 'static,
) -> Result<Salvaged> {
    let (path, output, root, progress) =
        (path.as_ref(), output.as_ref(), OsDirectory::default(), Reporter::new(progress));
    check_is_local(path)?;
    Target::check_apart(&root, output, path)?;
    ensure!(
        !path.file_name().is_some_and(catalog::is_part),
        "{} is a part of a store, whose catalog alone says which rows were deleted or replaced; salvage the store, or \
         to get every row that the part ever held, a copy of it under another name",
        path.display()
    );
    let mut rescue = Rescue::default();
    let source = match root.kind(path).doing("open", path)? {
        PathKind::Directory => {
            catalog::load_damaged(&*root.open_directory(path).doing("open", path)?, &mut rescue.notes)
                .map(Source::Store)
        }
        _ => Sealed::open_damaged(&root, path).and_then(Opened::new).map(Source::File),
    };
    let source = source.map_err(beyond_rescue)?;
    let (blueprint, history, total) = match &source {
        Source::Store(state) => {
            let total = state.units.iter().map(|unit| unit.live_rows()).sum();
            ((*state.blueprint).clone(), state.counters.history.clone(), total)
        }
        Source::File(opened) => {
            let (manifest, meta) = (opened.part.manifest, intact(mended(opened)?.meta())?);
            rescue.notes.extend(meta.is_none().then(|| "the metadata is lost".to_owned()));
            let blueprint = Blueprint { dim: manifest.dim, recipe: manifest.recipe, meta: meta.unwrap_or_default() };
            (blueprint, History::without_columns(&manifest), manifest.rows)
        }
    };
    let target = Target::claim(&root, output, false, options.force)?;
    let mut builder = PartBuilder::new(&blueprint, &history, target.room(options.memory)?)?;
    let mut take = |records: &Records| add_reporting(&mut builder, records, total, &progress);
    match &source {
        Source::File(opened) => rescue.rows(opened, None, &RoaringBitmap::new(), take)?,
        Source::Store(state) => state.units.iter().try_for_each(|unit| match &unit.content {
            Content::Part(part) => {
                rescue.rows(&part.opened, Some(part.name.to_string()), &unit.tombstones.rows, &mut take)
            }
            Content::Unsealed(_) => unit.records(&mut take),
        })?,
    }
    let workers = Workers::new(options.threads, usize::MAX)?;
    let built = target
        .publish(blueprint, &progress, |writer| builder.write(writer, Finish::Indexed(None), &workers, &progress))?;
    Ok(Salvaged { built, lost: rescue.lost, notes: rescue.notes })
}

enum Source {
    File(Arc<Opened>),
    Store(State),
}

fn beyond_rescue(error: Error) -> Error {
    if let Error::Corrupt { path, damage } = error { Error::Unsalvageable { path, damage } } else { error }
}

/// `None` for damage, or for a place that the disk cannot read.
fn intact<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(Error::Corrupt { .. } | Error::Io { action: "read", .. }) => Ok(None),
        read => read.map(Some),
    }
}

fn mended(opened: &Opened) -> Result<Part> {
    Part::new(&opened.file.source, &opened.file.mended_segments()?)
}

#[derive(Default)]
struct Rescue {
    lost: Vec<Lost>,
    notes: Vec<String>,
}

impl Rescue {
    fn rows(
        &mut self,
        opened: &Opened,
        name: Option<String>,
        deleted: &RoaringBitmap,
        mut take: impl FnMut(&Records) -> Result<()>,
    ) -> Result<()> {
        let (part, place) = (mended(opened)?, name.as_ref().map_or(String::new(), |name| format!(" of {name}")));
        let names = intact(part.columns())?.filter(|names| names.len() == part.payload_columns()).map(<[_]>::to_vec);
        let names = names.unwrap_or_else(|| {
            self.notes.push(format!("the names of the columns{place} are lost, so they are numbered"));
            (1..=part.payload_columns()).map(|column| format!("column_{column}")).collect()
        });
        let (mut copier, mut unordered) = (Copier::new(&part, &names), 0);
        for (ordinal, position) in by_ordinal(&part)?.into_iter().filter(|&(_, position)| !deleted.contains(position)) {
            let row = Some(ordinal).filter(|&ordinal| ordinal != UNKNOWN);
            let id = match part.manifest.ids {
                IdKind::Numbered { first } => row.map(|row| Id::Int(first + u64::from(row))),
                _ => intact(part.id(position))?,
            };
            match id.clone().map(|id| intact(copier.copy(position, id))).transpose()?.flatten() {
                Some(()) => unordered += usize::from(row.is_none()),
                None => self.lost.push(Lost { id, row, part: name.clone() }),
            }
            if copier.is_full() {
                take(&copier.take())?;
            }
        }
        self.notes.extend(
            (unordered > 0).then(|| format!("the order of {unordered} rows{place} is lost, so they come last")),
        );
        take(&copier.take())
    }
}

const UNKNOWN: u32 = u32::MAX;

/// Each row's ordinal and position, in order.
fn by_ordinal(part: &Part) -> Result<Vec<(u32, Position)>> {
    let ordinal = |position| Ok((intact(part.ordinal(position))?.map_or(UNKNOWN, |ordinal| ordinal as u32), position));
    let mut rows = (0..part.manifest.rows as Position).map(ordinal).collect::<Result<Vec<_>>>()?;
    // Where rows are numbered, the order of their ids says the same again.
    if matches!(part.manifest.ids, IdKind::Numbered { .. }) && rows.iter().any(|&(ordinal, _)| ordinal == UNKNOWN) {
        for rank in 0..rows.len() {
            let row = intact(part.id_order.value(rank))?.and_then(|at| rows.get_mut(u32::from_le_bytes(at) as usize));
            row.into_iter().for_each(|(ordinal, _)| *ordinal = rank as u32);
        }
    }
    rows.sort_unstable();
    Ok(rows)
}
