//! What a store remembers of its publishing, in its own directory.
//!
//! A store may replace only a commit that it made itself. A copy of it has the same identity, and soon as many commits, so
//! nothing else tells the two apart.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::commit::{CommitId, Object};
use crate::catalog::names::{NOTE, PUBLISHER};
use crate::format::{decode_record, encode_record};
use crate::storage::{Directory, Draft, Lock, Place};
use crate::types::{IoContext, Result};

/// The oldest are forgotten first. A URL has one, and one for each publish that failed since.
const MOST_ATTEMPTS: usize = 1024;

/// A commit that was about to be sent. It may have arrived.
#[derive(Clone, Serialize, Deserialize)]
pub struct Attempt {
    /// `None` until its files are sent.
    pub id: Option<CommitId>,
    /// The one that it was to replace.
    pub base: Option<CommitId>,
    /// The files that were to be sent before it.
    pub new: Vec<Object>,
}

pub struct Note {
    directory: Arc<dyn Directory>,
    attempts: Vec<Attempt>,
    _lock: Lock,
}

fn read(directory: &dyn Directory) -> Result<Vec<Attempt>> {
    let read = directory.open(NOTE.as_ref()).and_then(|file| {
        let mut bytes = vec![0; file.stamp()?.bytes as usize];
        file.read_at(0, &mut bytes).map(|()| bytes)
    });
    let bytes = match read {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.doing("read", &directory.path_of(NOTE.as_ref()))?,
    };
    // Without the note a publish is refused, which is safe.
    let sound = bytes.split_first_chunk().filter(|(sum, record)| crc32fast::hash(record).to_le_bytes() == **sum);
    Ok(sound.and_then(|(_, record)| decode_record(record)).unwrap_or_default())
}

/// Whether a commit of the store in a directory has been sent to a server.
pub fn is_published(directory: &dyn Directory) -> bool {
    read(directory).is_ok_and(|attempts| attempts.iter().any(|attempt| attempt.id.is_some()))
}

impl Note {
    /// Keeps out any other publisher of this directory.
    pub fn open(directory: Arc<dyn Directory>) -> Result<Self> {
        let lock = Lock::take(Place { directory: directory.clone(), name: PUBLISHER.into() }, None, directory.path())?;
        Ok(Note { attempts: read(&*directory)?, directory, _lock: lock })
    }

    pub fn has_made(&self, id: CommitId) -> bool {
        self.attempts.iter().any(|attempt| attempt.id == Some(id))
    }

    /// The files that may have been sent for commits which never replaced `base`.
    pub fn strays(&self, base: Option<CommitId>) -> impl Iterator<Item = Object> {
        self.attempts.iter().filter(move |attempt| attempt.base == base).flat_map(|attempt| attempt.new.iter().copied())
    }

    /// Adds an attempt, durably.
    pub fn add(&mut self, attempt: Attempt) -> Result<()> {
        // Its base is on the server, so whatever that one replaced is not.
        let is_base = |made: &Attempt| made.id.is_some() && made.id == attempt.base;
        let replaced = self.attempts.iter().find(|made| is_base(made)).and_then(|made| made.base);
        self.attempts.retain(|old| {
            old.id.map_or((old.base, &old.new) != (attempt.base, &attempt.new), |id| Some(id) != replaced)
        });
        if let Some(oldest) =
            self.attempts.iter().position(|old| !is_base(old)).filter(|_| self.attempts.len() >= MOST_ATTEMPTS)
        {
            self.attempts.remove(oldest);
        }
        self.attempts.push(attempt);

        let (record, name) = (encode_record(&self.attempts), Path::new(NOTE));
        let (bytes, draft) = (
            [&crc32fast::hash(&record).to_le_bytes(), &record[..]].concat(),
            Draft::create(&*self.directory, name, true)?,
        );
        let written = draft.file().write_at(0, &bytes).and_then(|()| draft.file().cut(bytes.len() as u64));
        written.doing("write", &self.directory.path_of(name)).and_then(|()| draft.publish())
    }
}
