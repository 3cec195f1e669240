//! Rows wait in a nameless file beside the output, so that the builder's own memory does not grow with them.

use std::path::PathBuf;
use std::sync::Arc;

use zerocopy::{FromBytes, IntoBytes};

use crate::disk::{Disk, File, Mapping};
use crate::format::append_record;
use crate::hash::Recipe;
use crate::kernels::{Ahead, Kernel};
use crate::types::{Content, Document, Element, IoContext, Metric, Narrowest, Result, Rows, StoreAs};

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
    recipe: Recipe,
    rows: usize,
    /// Where each document ends.
    ends: Vec<u64>,
    narrowest: Narrowest,
    hashed: Vec<u32>,
}

impl Spool {
    pub fn new(spill: Spill, dim: usize, recipe: Recipe) -> Self {
        Spool { spill, dim, recipe, ends: Vec::new(), rows: 0, narrowest: Narrowest::new(), hashed: Vec::new() }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Adds all of `rows`, or none.
    pub fn append(&mut self, kernel: Kernel, rows: Content) -> Result<()> {
        match (rows, self.recipe.store_as) {
            (Content::Documents(documents), _) => self.append_documents(documents),
            (Content::Vectors(rows), None) => self.append_vectors(kernel, rows),
            (Content::Vectors(rows), Some(smaller)) => {
                self.append_vectors(kernel, Rows::new(&smaller.round(rows, self.rows)?, self.dim)?)
            }
        }
    }

    fn append_documents(&mut self, documents: &[Document]) -> Result<()> {
        let (mut bytes, mut ends) = (Vec::new(), Vec::new());
        for document in documents {
            append_record(document, &mut bytes);
            ends.push(self.spill.len() + bytes.len() as u64);
        }
        self.spill.append(&bytes)?;
        self.ends.extend(ends);
        self.hashed.extend(
            documents.iter().zip(self.rows as u32..).filter(|(document, _)| !document.is_empty()).map(|(_, row)| row),
        );
        self.rows += documents.len();
        Ok(())
    }

    fn append_vectors(&mut self, kernel: Kernel, rows: Rows) -> Result<()> {
        self.spill.append(rows.values().as_bytes())?;
        self.narrowest.observe(rows.values());
        for row in rows.iter() {
            if self.recipe.metric != Metric::Cosine || kernel.largest_magnitude(row) > 0.0 {
                self.hashed.push(self.rows as u32);
            }
            self.rows += 1;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Spooled> {
        let (dim, rows, narrowest) = (self.dim, self.rows, self.narrowest.element());
        let asked = self.recipe.store_as.map(StoreAs::element).filter(|asked| asked.size() < narrowest.size());
        let element = asked.unwrap_or(narrowest);
        Ok(Spooled { mapping: self.spill.finish()?, dim, rows, element, hashed: self.hashed, ends: self.ends })
    }
}

/// All rows of a build, by their ordinal: their place in the input.
pub struct Spooled {
    mapping: Mapping,
    dim: usize,
    rows: usize,
    element: Element,
    ends: Vec<u64>,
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

    /// A document, as the format stores it.
    pub fn document(&self, ordinal: u32) -> &[u8] {
        let start = ordinal.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.mapping[start as usize..self.ends[ordinal as usize] as usize]
    }

    /// Hints that a vector is about to be read.
    pub fn prefetch(&self, ordinal: u32) {
        Ahead::from(self.get(ordinal).as_bytes()).fetch();
    }

    pub fn get(&self, ordinal: u32) -> &[f32] {
        // A mapping starts on a page, so the cast cannot fail.
        <[f32]>::ref_from_bytes(&self.mapping[ordinal as usize * self.dim * 4..][..self.dim * 4]).unwrap_or_default()
    }
}
