//! A file in another program's format, which appears whole or not at all.

use std::io::{self, Write};
use std::path::Path;

use crate::storage::{Draft, OsDirectory};
use crate::types::{Error, Pulse, Result};

const BUFFER_BYTES: usize = 1 << 20;

pub struct Sink {
    draft: Draft,
    buffer: Vec<u8>,
    written: u64,
    /// Libraries wrap it past recognition, and a full disk must not be blamed on the input.
    failure: Option<io::Error>,
    /// Writing fails once this says to stop.
    pub pulse: Pulse,
}

impl Sink {
    pub fn create(path: &Path, force: bool) -> Result<Self> {
        let draft = Draft::create(&OsDirectory::default(), path, force)?;
        Ok(Sink { draft, buffer: Vec::new(), written: 0, failure: None, pulse: Pulse::default() })
    }

    /// Publishes the file, if writing it had this outcome, and returns its size.
    pub fn finish(mut self, outcome: Result<()>) -> Result<u64> {
        let outcome = self.pulse.check().and(outcome);
        let flushed =
            if outcome.is_ok() { self.flush().and_then(|()| self.draft.file().cut(self.written)) } else { Ok(()) };
        if let Some(source) = self.failure.or(flushed.err()) {
            self.pulse.check()?;
            return Err(Error::Io { action: "write", path: self.draft.target.path(), source });
        }
        outcome.and_then(|()| self.draft.publish()).map(|()| self.written)
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() >= BUFFER_BYTES {
            self.flush()?;
        }
        self.buffer.write(&bytes[..bytes.len().min(BUFFER_BYTES)])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.pulse.check().map_err(io::Error::other)?;
        let written = self.draft.file().write_at(self.written, &self.buffer);
        written.map_err(|error| io::Error::from(self.failure.insert(error).kind()))?;
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }
}
