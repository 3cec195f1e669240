//! The rows of a build, which wait on the disk.

use roaring::RoaringBitmap;

use crate::format::{Recipe, append_record, decode_record};
use crate::kernels::Kernel;
use crate::storage::Mapping;
use crate::storage::spill::{BlobSpill, Blobs, Room, Spill};
use crate::types::limits::MEMORY_PER_DOCUMENT_BYTE;
use crate::types::{Content, Document, Element, Narrowest, Result, RowKind, Rows, StoreAs};

pub struct Spool {
    kernel: Kernel,
    vectors: Spill,
    documents: BlobSpill,
    dim: usize,
    recipe: Recipe,
    pub rows: usize,
    narrowest: Narrowest,
    zero: RoaringBitmap,
    longest_document: usize,
}

impl Spool {
    pub fn new(kernel: Kernel, room: &Room, dim: usize, recipe: Recipe) -> Self {
        let (vectors, documents, narrowest) = (Spill::new(room), BlobSpill::new(room), Narrowest::new());
        let zero = RoaringBitmap::new();
        Spool { kernel, vectors, documents, dim, recipe, rows: 0, narrowest, zero, longest_document: 0 }
    }

    /// Adds all of `rows`, or none.
    pub fn append(&mut self, given: Content) -> Result<()> {
        let rounded;
        let mut rows = given;
        if let (Content::Vectors(given), Some(smaller)) = (rows, self.recipe.store_as) {
            rounded = smaller.round(given, self.rows)?;
            rows = Rows::new(&rounded, self.dim)?.into();
        }
        match rows {
            Content::Vectors(rows) => {
                self.vectors.append(rows.values())?;
                self.narrowest.observe(rows.values());
            }
            Content::Documents(documents) => {
                let (mut bytes, mut ends) = (Vec::new(), Vec::new());
                for document in documents {
                    append_record(document, &mut bytes);
                    ends.push(bytes.len());
                }
                self.documents.append(&bytes, ends)?;
                self.longest_document = documents.iter().map(Document::size).fold(self.longest_document, usize::max);
            }
        }
        let zero = self.kernel.are_zero(self.recipe.metric, rows).zip(self.rows..);
        self.zero.extend(zero.filter_map(|(is_zero, row)| is_zero.then_some(row as u32)));
        self.rows += rows.len();
        Ok(())
    }

    pub fn finish(self) -> Result<Spooled> {
        let Spool { kernel, dim, rows, zero, .. } = self;
        let narrowest = self.narrowest.element();
        let is_smaller = |asked: &Element| asked.row_bytes(dim) < narrowest.row_bytes(dim);
        let asked = self.recipe.store_as.map(StoreAs::element).filter(is_smaller);
        let (vectors, documents) = (self.vectors.finish()?, self.documents.finish()?);
        let memory_per_thread = self.longest_document * MEMORY_PER_DOCUMENT_BYTE;
        let (kind, element) = (self.recipe.metric.row_kind(), asked.unwrap_or(narrowest));
        Ok(Spooled { kernel, vectors, documents, kind, dim, rows, element, zero, memory_per_thread })
    }
}

/// All rows of a build, by their ordinal: their place in the input.
pub struct Spooled {
    vectors: Mapping,
    documents: Blobs,
    pub kernel: Kernel,
    kind: RowKind,
    pub dim: usize,
    rows: usize,
    pub element: Element,
    /// What a thread may need to hash one row.
    pub memory_per_thread: usize,
    zero: RoaringBitmap,
}

impl Spooled {
    pub fn len(&self) -> usize {
        self.rows
    }

    pub fn hashed_rows(&self) -> usize {
        self.rows - self.zero.len() as usize
    }

    pub fn is_hashed(&self, ordinal: usize) -> bool {
        !self.zero.contains(ordinal as u32)
    }

    /// A vector as float32, or a document as the format stores it.
    pub fn bytes(&self, ordinal: usize) -> &[u8] {
        if self.kind == RowKind::Documents {
            self.documents.get(ordinal)
        } else {
            &self.vectors[ordinal * self.dim * 4..][..self.dim * 4]
        }
    }

    /// The rows that one job handles.
    pub fn piece(&self) -> usize {
        ((1 << 16) / self.dim.max(1)).clamp(16, 256)
    }

    /// Hands `take` the hashed rows among some: the vectors together, or the documents one at a time, as one may be huge.
    pub fn each_hashed(&self, ordinals: std::ops::Range<usize>, mut take: impl FnMut(Content)) -> Result<()> {
        let hashed = ordinals.filter(|&ordinal| self.is_hashed(ordinal));
        if self.kind == RowKind::Documents {
            hashed.for_each(|ordinal| take(decode_record::<Document>(self.bytes(ordinal)).as_slice().into()));
        } else {
            take(Rows::new(&hashed.map(|ordinal| self.vector(ordinal)).collect::<Vec<_>>().concat(), self.dim)?.into());
        }
        Ok(())
    }

    pub fn vector(&self, ordinal: usize) -> &[f32] {
        &self.vectors.values()[ordinal * self.dim..][..self.dim]
    }
}
