//! Reading a store, beside its writer or after its death. Nothing is written.

use std::io::ErrorKind;
use std::path::Path;

use redb::backends::InMemoryBackend;
use redb::{ConcurrencyMode, DatabaseError, StorageBackend};

use super::tables::{self, Copied, Listed, damaged, unreadable};
use super::{CATALOG, State, StoredPart, survey};
use crate::disk::{Disk, Io, PathKind, Sealed};
use crate::search::Opened;
use crate::types::{Damage, Error, IoContext, Result};

/// Every open is checked: redb's reads check no checksums, and on damage they can panic or answer wrongly.
pub(super) fn checked(mode: ConcurrencyMode) -> redb::Builder {
    let mut options = redb::Builder::new();
    options.set_check_integrity_on_open(true).set_concurrency_mode(mode).set_cache_size(16 << 20);
    options
}

/// Refuses a directory without a catalog, or with an empty one, which redb would take for a new database.
pub(super) fn check_is_store(disk: &dyn Disk, directory: &Path) -> Result<()> {
    // By name, because a listing may miss a file that is being replaced.
    let path = directory.join(CATALOG);
    match disk.kind(&path).doing("open", &path)? {
        PathKind::File if disk.open(&path).and_then(|file| file.stamp()).doing("open", &path)?.bytes > 0 => Ok(()),
        PathKind::File => Err(damaged(directory, "it is empty")),
        _ if survey(disk, directory)?.has_parts => {
            Err(damaged(directory, format!("{CATALOG} is missing, or the store's build did not finish")))
        }
        _ => Err(Error::NotAnIndex { path: directory.to_owned(), found: "a directory that holds no store".to_owned() }),
    }
}

/// The last commit. Parts that are among `known` are not opened again.
pub fn load(disk: &dyn Disk, directory: &Path, io: Io, known: &[StoredPart]) -> Result<State> {
    check_is_store(disk, directory)?;
    let mut copied = copy(disk, directory)?;
    loop {
        match copied.decode(directory, |listed| open_part(disk, directory, io, known, listed).map(Some)) {
            // A part that is missing has been merged away, unless the catalog still lists it.
            Err(error @ Error::Corrupt { damage: Damage::Part { .. }, .. }) => match copy(disk, directory)? {
                latest if latest == copied => return Err(error),
                latest => copied = latest,
            },
            loaded => return loaded,
        }
    }
}

/// The last commit, less the parts that cannot be opened even by halves. Each of those adds a note.
pub fn load_damaged(disk: &dyn Disk, directory: &Path, notes: &mut Vec<String>) -> Result<State> {
    check_is_store(disk, directory)?;
    loop {
        let (copied, mut lost) = (copy(disk, directory)?, Vec::new());
        let state = copied.decode(directory, |listed| {
            let opened =
                as_listed(directory, listed, Sealed::open_damaged(disk, &directory.join(listed.name.to_string())));
            match opened.and_then(Opened::new) {
                Err(Error::Corrupt { damage, .. }) => lost.push(format!("all of {} is lost: {damage}", listed.name)),
                opened => return Ok(Some(StoredPart { name: listed.name, opened: opened? })),
            }
            Ok(None)
        })?;
        if lost.is_empty() || copy(disk, directory)? == copied {
            notes.extend(lost);
            return Ok(state);
        }
    }
}

/// The file, if it is the one that the catalog lists.
fn as_listed(directory: &Path, Listed { name, digest }: Listed, opened: Result<Sealed>) -> Result<Sealed> {
    let problem = match opened {
        Err(Error::Io { source, .. }) if source.kind() == ErrorKind::NotFound => "is missing",
        Err(Error::NotAnIndex { .. }) => "is not an index",
        Ok(file) if file.header.digest() != digest => "is not the one that the catalog lists",
        opened => return opened,
    };
    Err(Error::Corrupt { path: directory.to_owned(), damage: Damage::Part { name: name.to_string(), problem } })
}

pub(super) fn open_part(
    disk: &dyn Disk,
    directory: &Path,
    io: Io,
    known: &[StoredPart],
    listed: Listed,
) -> Result<StoredPart> {
    let name = listed.name;
    let file = as_listed(directory, listed, Sealed::open(disk, &directory.join(name.to_string()), io))?;
    // The old mapping is kept, because it knows which of its blocks have been checked.
    let same = known.iter().find(|part| part.name == name && part.opened.file.is_same_as(&file));
    same.cloned().map_or_else(|| Ok(StoredPart { name, opened: Opened::new(file)? }), Ok)
}

fn copy(disk: &dyn Disk, directory: &Path) -> Result<Copied> {
    let path = directory.join(CATALOG);
    loop {
        let copied = match disk.read_database(&checked(ConcurrencyMode::SingleWriter), &path) {
            Ok(database) => tables::copy(&database),
            // The writer was killed. Recovering a copy leaves the file as it is, which may be on a read-only mount.
            Err(DatabaseError::RepairAborted) => match steady_image(disk, &path).doing("read", &path)? {
                // No disk is involved, so whatever fails is the content's fault.
                Some(image) => return recover(&image).map_err(|error| damaged(directory, error)),
                None => continue,
            },
            Err(error) => Err(error.into()),
        };
        return copied.map_err(|error| unreadable(directory, error));
    }
}

/// The file's bytes, unless a new writer is changing them.
fn steady_image(disk: &dyn Disk, path: &Path) -> std::io::Result<Option<Vec<u8>>> {
    let file = disk.open(path)?;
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

fn recover(image: &[u8]) -> Result<Copied, redb::Error> {
    let backend = InMemoryBackend::new();
    backend.set_len(image.len() as u64).and_then(|()| backend.write(0, image)).map_err(DatabaseError::from)?;
    tables::copy(&checked(ConcurrencyMode::ExclusiveWriter).create_with_backend(backend)?)
}
