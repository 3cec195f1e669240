//! Rows wait in a nameless file beside the output, so that the builder's own memory does not grow with them.

use std::path::PathBuf;
use std::sync::Arc;

use zerocopy::{FromBytes, IntoBytes};

use crate::disk::{Disk, File, Mapping};
use crate::kernels::Kernel;
use crate::types::{Element, IoContext, Metric, Narrowest, Result, Rows};

/// Small batches are gathered into writes of this size.
const WRITE_BYTES: usize = 2 << 20;

/// Where bytes may wait: a directory on a disk, or else only memory.
pub type Room = Option<(Arc<dyn Disk>, PathBuf)>;

/// Bytes that are appended, and then read in place. A few never reach the disk.
pub struct Spill {
    room: Room,
    file: Option<Box<dyn File>>,
    written: u64,
    buffer: Vec<u8>,
}

impl Spill {
    pub fn new(room: Room) -> Self {
        Spill { room, file: None, written: 0, buffer: Vec::new() }
    }

    pub fn len(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    /// Adds all of `bytes`, or none.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        match &self.room {
            Some((disk, directory)) if self.buffer.len() + bytes.len() >= WRITE_BYTES => {
                let file = match &self.file {
                    Some(file) => file,
                    None => self.file.insert(disk.create_scratch(directory).doing("write in", directory)?),
                };
                let middle = self.written + self.buffer.len() as u64;
                let written = file.write_at(self.written, &self.buffer).and_then(|()| file.write_at(middle, bytes));
                written.doing("write in", directory)?;
                self.written = middle + bytes.len() as u64;
                self.buffer.clear();
            }
            _ => self.buffer.extend(bytes),
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Mapping> {
        let mapping = match &self.file {
            Some(file) => file.write_at(self.written, &self.buffer).and_then(|()| file.map()),
            None => Mapping::copy_of(&self.buffer),
        };
        mapping.doing("write in", &self.room.map_or_else(|| "memory".into(), |(_, directory)| directory))
    }
}

pub struct Spool {
    spill: Spill,
    dim: usize,
    metric: Metric,
    rows: usize,
    narrowest: Narrowest,
    hashed: Vec<u32>,
}

impl Spool {
    pub fn new(spill: Spill, dim: usize, metric: Metric) -> Self {
        Spool { spill, dim, metric, rows: 0, narrowest: Narrowest::new(), hashed: Vec::new() }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Adds all of `rows`, or none.
    pub fn append(&mut self, kernel: Kernel, rows: Rows) -> Result<()> {
        self.spill.append(rows.values().as_bytes())?;
        self.narrowest.observe(rows.values());
        for row in rows.iter() {
            if self.metric != Metric::Cosine || kernel.largest_magnitude(row) > 0.0 {
                self.hashed.push(self.rows as u32);
            }
            self.rows += 1;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Spooled> {
        let Spool { dim, rows, hashed, .. } = self;
        Ok(Spooled { mapping: self.spill.finish()?, dim, rows, element: self.narrowest.element(), hashed })
    }
}

/// All rows of a build, by their ordinal: their place in the input.
pub struct Spooled {
    mapping: Mapping,
    dim: usize,
    rows: usize,
    element: Element,
    hashed: Vec<u32>,
}

impl Spooled {
    pub fn len(&self) -> usize {
        self.rows
    }

    pub fn element(&self) -> Element {
        self.element
    }

    /// The ordinals of all rows but those without a direction, in order.
    pub fn hashed(&self) -> &[u32] {
        &self.hashed
    }

    pub fn get(&self, ordinal: u32) -> &[f32] {
        // A mapping starts on a page, so the cast cannot fail.
        <[f32]>::ref_from_bytes(&self.mapping[ordinal as usize * self.dim * 4..][..self.dim * 4]).unwrap_or_default()
    }
}
