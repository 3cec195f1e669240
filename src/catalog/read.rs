//! Reading a store, beside its writer or after its death. Nothing is written.

use std::io::ErrorKind;
use std::path::Path;

use redb::backends::InMemoryBackend;
use redb::{ConcurrencyMode, DatabaseError, StorageBackend};

use super::names::JOURNAL;
use super::tables::{self, Copied, Listed, Tables, damaged, unreadable};
use super::{CATALOG, State, StoredPart, survey};
use crate::reader::Opened;
use crate::storage::{Directory, Io, PathKind, Sealed};
use crate::types::{Damage, Error, IoContext, Result};

/// Every open is checked: redb's reads check no checksums, and on damage they can panic or answer wrongly.
pub(super) fn checked(mode: ConcurrencyMode) -> redb::Builder {
    let mut options = redb::Builder::new();
    options.set_check_integrity_on_open(true).set_concurrency_mode(mode).set_cache_size(16 << 20);
    options
}

/// Refuses a directory without a catalog, or with an empty one, which redb would take for a new database.
pub(super) fn check_is_store(directory: &dyn Directory) -> Result<()> {
    // By name, because a listing may miss a file that is being replaced.
    let (name, path) = (Path::new(CATALOG), directory.path());
    if directory.kind(name).doing("open", &path.join(name))? == PathKind::File {
        let bytes = directory.open(name).and_then(|file| file.stamp()).doing("open", &path.join(name))?.bytes;
        return if bytes > 0 { Ok(()) } else { Err(damaged(path, "it is empty")) };
    }
    let found = match survey(directory)? {
        found if found.is_unfinished => "a store whose build has not finished; if that was stopped, run it again",
        found if found.has_parts => return Err(damaged(path, format!("{CATALOG} is missing"))),
        _ => "a directory that holds no store",
    };
    Err(Error::NotAnIndex { path: path.to_owned(), found: found.to_owned() })
}

/// The last commit. Parts that are among `known` are not opened again.
pub fn load(directory: &dyn Directory, io: Io, known: &[StoredPart]) -> Result<State> {
    check_is_store(directory)?;
    let mut copied = copy(directory)?;
    loop {
        copied.check_journal(directory.path())?;
        match copied.decode(directory.path(), |listed| open_part(directory, io, known, listed).map(Some)) {
            // A part that is missing has been merged away, unless the catalog still lists it.
            Err(error @ Error::Corrupt { damage: Damage::Part { .. }, .. }) => match copy(directory)? {
                latest if latest == copied => return Err(error),
                latest => copied = latest,
            },
            loaded => return copied.replay(directory.path(), loaded?),
        }
    }
}

/// The last commit, less the parts that cannot be opened even by halves, and less the commits from the first
/// damaged entry of the journal on. Each such loss adds a note.
pub fn load_damaged(directory: &dyn Directory, notes: &mut Vec<String>) -> Result<State> {
    check_is_store(directory)?;
    loop {
        let (copied, mut lost) = (copy(directory)?, Vec::new());
        let state = copied.decode(directory.path(), |listed| {
            let opened = as_listed(directory.path(), listed, Sealed::open_damaged(directory, &listed.name.file_name()));
            match opened.and_then(Opened::new) {
                Err(Error::Corrupt { damage, .. }) => lost.push(format!("all of {} is lost: {damage}", listed.name)),
                opened => return Ok(Some(StoredPart { name: listed.name, opened: opened? })),
            }
            Ok(None)
        })?;
        if lost.is_empty() || copy(directory)? == copied {
            let cut_short =
                |problem| format!("the last commits may be lost, with their appends and deletes: {JOURNAL} {problem}");
            notes.extend(lost.into_iter().chain(copied.journal.problem.map(cut_short)));
            return copied.replay(directory.path(), state);
        }
    }
}

/// The file, if it is the one that the catalog lists.
pub(super) fn as_listed(directory: &Path, Listed { name, digest }: Listed, opened: Result<Sealed>) -> Result<Sealed> {
    let problem = match opened {
        Err(Error::Io { source, .. }) if source.kind() == ErrorKind::NotFound => "is missing",
        Err(Error::NotAnIndex { .. }) => "is not an index",
        Ok(file) if file.header.digest() != digest => "is not the one that the catalog lists",
        opened => return opened,
    };
    Err(Error::Corrupt { path: directory.to_owned(), damage: Damage::Part { name: name.to_string(), problem } })
}

pub(super) fn open_part(directory: &dyn Directory, io: Io, known: &[StoredPart], listed: Listed) -> Result<StoredPart> {
    let name = listed.name;
    let file = as_listed(directory.path(), listed, Sealed::open(directory, &name.file_name(), io))?;
    // The old mapping is kept, because it knows which of its blocks have been checked.
    let same = known.iter().find(|part| part.name == name && part.opened.file.is_same_as(&file));
    same.cloned().map_or_else(|| Ok(StoredPart { name, opened: Opened::new(file)? }), Ok)
}

/// The writer may start its journal again, or remove it, just after the tables are read. So a journal that does not fit
/// them is believed only when a second look finds the same.
fn copy(directory: &dyn Directory) -> Result<Copied> {
    let mut doubted = None;
    loop {
        let copied = Copied::new(copy_tables(directory)?, directory)?;
        if copied.journal.problem.is_none() || doubted.as_ref() == Some(&copied) {
            return Ok(copied);
        }
        doubted = Some(copied);
    }
}

fn copy_tables(directory: &dyn Directory) -> Result<Tables> {
    let path = directory.path();
    loop {
        let copied = match directory.read_database(&checked(ConcurrencyMode::SingleWriter), CATALOG.as_ref()) {
            Ok(database) => tables::copy(&database),
            // The writer was killed. Recovering a copy leaves the file as it is, which may be on a read-only mount.
            Err(DatabaseError::RepairAborted) => match steady_image(directory).doing("read", &path.join(CATALOG))? {
                // No disk is involved, so whatever fails is the content's fault.
                Some(image) => return recover(&image).map_err(|error| damaged(path, error)),
                None => continue,
            },
            Err(error) => Err(error.into()),
        };
        return copied.map_err(|error| unreadable(path, error));
    }
}

/// The file's bytes, unless a new writer is changing them.
fn steady_image(directory: &dyn Directory) -> std::io::Result<Option<Vec<u8>>> {
    let file = directory.open(CATALOG.as_ref())?;
    let read = || {
        let mut bytes = vec![0; file.stamp()?.bytes as usize];
        match file.read_at(0, &mut bytes) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
            read => read.map(|()| Some(bytes)),
        }
    };
    let (first, second) = (read()?, read()?);
    Ok(first.filter(|first| second.as_ref() == Some(first)))
}

fn recover(image: &[u8]) -> Result<Tables, redb::Error> {
    let backend = InMemoryBackend::new();
    backend.set_len(image.len() as u64).and_then(|()| backend.write(0, image)).map_err(DatabaseError::from)?;
    tables::copy(&checked(ConcurrencyMode::ExclusiveWriter).create_with_backend(backend)?)
}
