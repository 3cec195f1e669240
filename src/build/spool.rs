//! Rows wait in a nameless file beside the output, so that the builder's own memory does not grow with them.

use std::path::{Path, PathBuf};

use zerocopy::{FromBytes, IntoBytes};

use crate::disk::{Disk, File, Mapping};
use crate::kernels::Kernel;
use crate::types::{Element, IoContext, Metric, Narrowest, Result, Rows};

/// Small batches are gathered into writes of this size.
const WRITE_BYTES: usize = 1 << 20;

pub struct Spool {
    file: Box<dyn File>,
    directory: PathBuf,
    written: u64,
    buffer: Vec<u8>,
    dim: usize,
    metric: Metric,
    rows: usize,
    narrowest: Narrowest,
    hashed: Vec<u32>,
}

impl Spool {
    pub fn create(disk: &dyn Disk, directory: &Path, dim: usize, metric: Metric) -> Result<Self> {
        let file = disk.create_scratch(directory).doing("write in", directory)?;
        let (directory, narrowest) = (directory.to_owned(), Narrowest::new());
        Ok(Spool {
            file,
            directory,
            written: 0,
            buffer: Vec::new(),
            dim,
            metric,
            rows: 0,
            narrowest,
            hashed: Vec::new(),
        })
    }

    pub fn dim(&self) -> usize {
        self.dim
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Adds all of `rows`, or none.
    pub fn append(&mut self, kernel: Kernel, rows: Rows) -> Result<()> {
        let bytes = rows.values().as_bytes();
        if self.buffer.len() + bytes.len() < WRITE_BYTES {
            self.buffer.extend(bytes);
        } else {
            self.write(bytes)?;
        }
        self.narrowest.observe(rows.values());
        for row in rows.iter() {
            if self.metric != Metric::Cosine || kernel.largest_magnitude(row) > 0.0 {
                self.hashed.push(self.rows as u32);
            }
            self.rows += 1;
        }
        Ok(())
    }

    /// Writes the buffer, and then `more`.
    fn write(&mut self, more: &[u8]) -> Result<()> {
        let middle = self.written + self.buffer.len() as u64;
        let written = self.file.write_at(self.written, &self.buffer).and_then(|()| self.file.write_at(middle, more));
        written.doing("write in", &self.directory)?;
        self.written = middle + more.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Spooled> {
        self.write(&[])?;
        let mapping = self.file.map().doing("map a file in", &self.directory)?;
        Ok(Spooled { mapping, dim: self.dim, rows: self.rows, element: self.narrowest.element(), hashed: self.hashed })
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
    pub fn dim(&self) -> usize {
        self.dim
    }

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
