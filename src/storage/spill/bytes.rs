use zerocopy::{Immutable, IntoBytes};

use super::Room;
use crate::storage::{File, Mapping};
use crate::types::{IoContext, Result};

/// Bytes that are appended, and then read in place. A few never reach the disk.
pub struct Spill {
    room: Room,
    file: Option<Box<dyn File>>,
    written: usize,
    buffer: Vec<u8>,
    /// What the buffer may hold before it is written.
    most_buffered: usize,
}

impl Spill {
    /// Small appends are gathered into writes of this size.
    pub const WRITE_BYTES: usize = 2 << 20;

    pub fn new(room: &Room) -> Self {
        Spill::holding(room, 0)
    }

    /// One that needs no file until it has about this many bytes.
    pub fn holding(room: &Room, bytes: usize) -> Self {
        let most_buffered = bytes.max(Self::WRITE_BYTES);
        Spill { room: room.clone(), file: None, written: 0, buffer: Vec::new(), most_buffered }
    }

    /// The budget of the job that it belongs to.
    pub fn memory(&self) -> usize {
        self.room.bytes()
    }

    pub fn len(&self) -> usize {
        self.written + self.buffer.len()
    }

    /// Adds all of `values`, or none.
    #[inline]
    pub fn append(&mut self, values: &(impl IntoBytes + Immutable + ?Sized)) -> Result<()> {
        let bytes = values.as_bytes();
        if self.buffer.len() + bytes.len() >= self.most_buffered {
            return self.write(bytes);
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    /// What has not been written yet. Adding to it cannot fail, so several spills can take a batch together.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.buffer
    }

    /// Writes the buffer out, if it is full.
    pub fn make_room(&mut self) -> Result<()> {
        self.append(&[0u8; 0])
    }

    #[inline(never)]
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let Some(place) = &self.room.place else {
            self.buffer.extend_from_slice(bytes);
            return Ok(());
        };
        let directory = &place.path();
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(place.directory.create_scratch(&place.name).doing("write in", directory)?),
        };
        let middle = self.written + self.buffer.len();
        let written = file.write_at(self.written as u64, &self.buffer);
        written.and_then(|()| file.write_at(middle as u64, bytes)).doing("write in", directory)?;
        self.written = middle + bytes.len();
        self.buffer.clear();
        if std::mem::replace(&mut self.most_buffered, Self::WRITE_BYTES) > Self::WRITE_BYTES {
            self.buffer = Vec::new();
        }
        Ok(())
    }

    /// Fills `out` with the bytes from `start` on, without mapping any.
    pub fn read(&self, start: usize, out: &mut [u8]) -> Result<()> {
        let (from_file, buffered) = out.split_at_mut(self.written.saturating_sub(start).min(out.len()));
        if let Some(file) = self.file.as_ref().filter(|_| !from_file.is_empty()) {
            file.read_at(start as u64, from_file).doing("read back", "a temporary file".as_ref())?;
        }
        buffered.copy_from_slice(&self.buffer[start.saturating_sub(self.written)..][..buffered.len()]);
        Ok(())
    }

    /// Hands over all the bytes. It makes no mapping of a few.
    pub fn drain(self, take: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        if self.file.is_none() { take(&self.buffer) } else { take(&self.finish()?) }
    }

    pub fn finish(self) -> Result<Mapping> {
        let mapping = match &self.file {
            // A failed append may have left bytes beyond the end.
            Some(file) => file.write_at(self.written as u64, &self.buffer).and_then(|()| file.map()),
            None => Mapping::copy_of(&self.buffer),
        };
        let len = self.len();
        let directory = self.room.place.map_or_else(|| "memory".into(), |place| place.path());
        Ok(mapping.doing("write in", &directory)?.cut(len))
    }
}
