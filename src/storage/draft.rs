//! Publishing a file atomically: write it beside its place, sync, rename, sync the directory.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::{Directory, File, Identity, Lock, PathKind, Place, ScratchWatch, Writer};
use crate::types::{Error, IoContext, Result, check_is_local, ensure};

/// Why the writer of a file refuses.
pub const DISPLACED: &str = "the file that it opened was moved or removed";

/// A file that is not yet published, and is removed if it never is.
///
/// Its name follows from the target's, and it is locked. So it also keeps a second writer out, and what a killed
/// writer left behind is found by the next one.
pub struct Draft {
    lock: Lock,
    pub target: Place,
    /// The target's absolute path, for messages.
    path: PathBuf,
    /// The file beside it whose owner, group and mode it takes.
    model: PathBuf,
    replaces: Replaces,
    scratch: ScratchWatch,
}

/// What a draft may take the place of.
#[derive(Clone, Copy, PartialEq)]
enum Replaces {
    Nothing,
    Anything,
    Only(Identity),
}

/// A name that would pass the 255 bytes that file systems allow is replaced by its hash.
fn draft_name(target: &OsStr) -> OsString {
    let hash = blake3::hash(target.as_encoded_bytes()).to_hex();
    let stem = if target.len() > 128 { hash.as_str().as_ref() } else { target };
    OsString::from_iter([".".as_ref(), stem, ".lshdb-draft".as_ref()])
}

impl Draft {
    pub fn create(from: &dyn Directory, target: &Path, replace: bool) -> Result<Self> {
        check_is_local(target)?;
        let kind = from.kind(target).doing("write", target)?;
        // `file_name` overlooks a trailing `/` or `/.`, which say that a directory is meant.
        let ends_with = |name: &OsStr| target.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes());
        let is_file_name = target.file_name().is_some_and(ends_with);
        ensure!(
            is_file_name && matches!(kind, PathKind::Missing | PathKind::File),
            "{} is a directory or a device; name a file to write",
            target.display()
        );
        if kind == PathKind::File && !replace {
            return Err(Error::Exists { path: target.to_owned() });
        }
        let place = Place::find(from, target).doing("write", target)?;
        let draft = Draft::at(place.clone(), &place.name)?;
        Ok(Draft { replaces: if replace { Replaces::Anything } else { Replaces::Nothing }, ..draft })
    }

    /// A draft of a new file, for the users of `model` if there is a file of that name beside it.
    pub fn at(target: Place, model: &Path) -> Result<Self> {
        let path = target.path();
        let access = target.directory.access(model).doing("write", &path)?;
        let lock = Lock::take(target.beside(draft_name(target.name.as_os_str())), access.as_ref(), &path)?;
        let scratch = ScratchWatch::start();
        Ok(Draft { lock, target, path, model: model.to_owned(), replaces: Replaces::Nothing, scratch })
    }

    /// Lets it replace the file that it is a new version of, and no other that has taken that one's name.
    pub fn replacing(self, old: Identity) -> Self {
        Draft { replaces: Replaces::Only(old), ..self }
    }

    /// For bytes that do not come from a [`Writer`]. It starts with the lock's note.
    pub fn file(&self) -> &dyn File {
        &*self.lock.file
    }

    /// Has `write` make an index file of it.
    pub fn fill<T>(&self, write: impl FnOnce(Writer) -> Result<T>) -> Result<T> {
        self.scratch.run(|| write(Writer::new(self.lock.file.clone(), &self.path)))
    }

    /// When this returns `Ok`, the file is durable under its name. Any error but [`Error::OutcomeUnknown`] means
    /// that the target is as it was.
    pub fn publish(self) -> Result<()> {
        let (Place { directory, name }, path) = (&self.target, &self.path);
        self.scratch.check()?;
        // The model's users may have changed while the draft was written.
        if let Some(access) = directory.access(&self.model).doing("write", path)? {
            self.lock.file.grant(&access).doing("write", path)?;
        }
        self.lock.file.sync().doing("sync", path)?;
        if !self.lock.is_held().doing("write", path)? {
            return Err(std::io::Error::other("its unfinished file was removed")).doing("write", path);
        }
        if let Replaces::Only(old) = self.replaces
            && directory.identity(name).doing("write", path)? != Some(old)
        {
            return Err(Error::Refused { path: path.clone(), reason: DISPLACED });
        }
        match directory.rename(&self.lock.place.name, name, self.replaces != Replaces::Nothing) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(Error::Exists { path: path.clone() }),
            renamed => renamed.doing("write", path)?,
        }
        directory.sync_directory().map_err(|source| Error::OutcomeUnknown { path: path.clone(), source })
    }
}
