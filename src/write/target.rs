//! A place for a new index, from which other writers are kept away.

use std::path::Path;
use std::sync::Arc;

use crate::build::{Blueprint, Built, History};
use crate::catalog::{Claim, Content, State, Unit};
use crate::disk::{Disk, Draft, Writer, directory_of};
use crate::remote::Upload;
use crate::spill::Room;
use crate::types::{Error, Reporter, Result, ensure, is_url, without_secrets};

pub enum Target {
    File(Draft),
    Store(Claim),
    Remote(Box<Upload>, Draft),
}

impl Target {
    pub fn claim(disk: Arc<dyn Disk>, path: &Path, is_store: bool, force: bool) -> Result<Self> {
        match is_store {
            true => Claim::for_new_store(disk, path, force).map(Target::Store),
            false if is_url(path) => {
                Upload::claim(path, force).map(|(upload, draft)| Target::Remote(upload.into(), draft))
            }
            false => Draft::create(disk, path, force).map(Target::File),
        }
    }

    /// Refuses to write over an index that is being read, which would undo every later write to it.
    pub fn check_apart(path: &Path, from: &Path) -> Result<()> {
        // Opening a named pipe would wait for its writer.
        let is_own =
            |path: &Path| (path.is_file() || path.is_dir()) && same_file::is_same_file(path, from).unwrap_or(false);
        let shown = without_secrets(path);
        let is_same_url = is_url(path) && from.as_os_str() == shown.as_str();
        ensure!(!is_own(path) && !is_same_url, "{shown} is the index itself; name another place");
        ensure!(!is_own(directory_of(path)), "{shown} is inside the store; name a place outside it");
        Ok(())
    }

    /// Where rows wait: on the disk that will hold them.
    pub fn room(&self, disk: Arc<dyn Disk>, memory: Option<usize>) -> Result<Room> {
        let directory = match self {
            Target::File(draft) | Target::Remote(_, draft) => directory_of(draft.target()),
            Target::Store(claim) => &claim.directory,
        };
        Room::new(disk, directory).within(memory)
    }

    /// Publishes the one part that `write` makes, atomically and durably.
    pub fn publish(
        self,
        blueprint: Blueprint,
        progress: &Reporter,
        write: impl FnOnce(Writer) -> Result<Built>,
    ) -> Result<Built> {
        let claim = match self {
            Target::File(draft) => return write(draft.writer()).and_then(|built| draft.publish().map(|()| built)),
            Target::Remote(upload, draft) => {
                return write(draft.writer()).and_then(|built| upload.send(&draft, progress).map(|()| built));
            }
            Target::Store(claim) => claim,
        };
        let (part, built) = claim.add_part(write)?;
        let name = part.name;
        let published = History::of(&part.opened.part).and_then(|history| {
            let units = vec![Unit::new(0, Content::Part(part))];
            let state = State { units, ..State::new(blueprint, history) };
            claim.publish(&state).map(|()| claim.sweep(&state))
        });
        if published.as_ref().is_err_and(|error| !matches!(error, Error::OutcomeUnknown { .. })) {
            claim.remove_part(name);
        }
        published.map(|()| built)
    }
}
