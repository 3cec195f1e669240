//! A place for a new index, from which other writers are kept away.

use std::path::Path;

use crate::build::{Blueprint, Built, History};
use crate::catalog::{Claim, Content, State, Unit};
use crate::storage::remote::Upload;
use crate::storage::spill::Room;
use crate::storage::{Directory, Draft, Overlap, ScratchWatch, Writer};
use crate::types::{Error, Reporter, Result, ensure, is_url, without_secrets};

pub enum Target {
    File(Draft),
    Store(Claim),
    Remote(Box<Upload>, Draft),
}

impl Target {
    pub fn claim(root: &dyn Directory, path: &Path, is_store: bool, force: bool) -> Result<Self> {
        if is_store {
            Claim::for_new_store(root, path, force).map(Target::Store)
        } else if is_url(path) {
            Upload::claim(path, force).map(|(upload, draft)| Target::Remote(upload.into(), draft))
        } else {
            Draft::create(root, path, force).map(Target::File)
        }
    }

    /// Refuses to write over an index that is being read, which would undo every later write to it.
    pub fn check_apart(root: &dyn Directory, path: &Path, from: &Path) -> Result<()> {
        let overlap = Overlap::of(root, path, from);
        let shown = without_secrets(path);
        let is_same_url = is_url(path) && from.as_os_str() == shown.as_str();
        ensure!(overlap != Overlap::Same && !is_same_url, "{shown} is the index itself; name another place");
        ensure!(overlap != Overlap::Inside, "{shown} is inside the store; name a place outside it");
        Ok(())
    }

    /// Where rows wait: on the disk that will hold them.
    pub fn room(&self, memory: Option<usize>) -> Result<Room> {
        let directory = match self {
            Target::File(draft) | Target::Remote(_, draft) => &draft.target.directory,
            Target::Store(claim) => &claim.directory,
        };
        Room::new(directory.clone()).within(memory)
    }

    /// Publishes the one part that `write` makes, atomically and durably.
    pub fn publish(
        self,
        blueprint: Blueprint,
        progress: &Reporter,
        write: impl FnOnce(Writer) -> Result<Built>,
    ) -> Result<Built> {
        let claim = match self {
            Target::File(draft) => return draft.fill(write).and_then(|built| draft.publish().map(|()| built)),
            Target::Remote(upload, draft) => {
                let built = draft.fill(write)?;
                return ScratchWatch::start().run(|| upload.send(draft, progress)).map(|()| built);
            }
            Target::Store(claim) => claim,
        };
        let (part, built) = claim.add_part(write)?;
        let name = part.name;
        let published = History::of(&part.opened.part).and_then(|history| {
            let units = vec![Unit::new(0, Content::Part(part))];
            let state = State { units, ..State::new(blueprint, history) };
            claim.publish(&state).map(|()| claim.sweep(Some(&state)))
        });
        if published.as_ref().is_err_and(|error| !matches!(error, Error::OutcomeUnknown { .. })) {
            claim.remove_part(name);
        }
        published.map(|()| built)
    }
}
