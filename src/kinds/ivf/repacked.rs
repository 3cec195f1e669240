//! The postings of only the rows that a filter admits, so that a scan of all codes costs what they do.

use crate::format::Manifest;
use crate::format::postings::{BlockMut, block_rows};
use crate::kernels::{BLOCK_ROWS, Lines, block_bytes};
use crate::kinds::shared::Postings;
use crate::part::Mask;
use crate::types::Result;

/// A filter is remembered with its postings, so they must stay small.
const MOST_BYTES: usize = 32 << 20;

#[derive(Debug)]
pub struct Repacked {
    /// In bytes: where each bucket starts, and the last ends.
    starts: Vec<usize>,
    blocks: Lines,
}

impl Repacked {
    /// Whether a mask hides enough to make this worth while, and admits few enough rows to allow it.
    pub fn suits(manifest: &Manifest, admitted: usize) -> bool {
        admitted * 3 < manifest.hashed_rows() * 2
            && admitted * block_bytes(manifest.shape.code_bits) / BLOCK_ROWS <= MOST_BYTES
    }

    /// Those of a mask, if that is worth while. They are made on first use.
    pub fn of<'a>(postings: &Postings, mask: &'a Mask) -> Result<Option<&'a Self>> {
        if !Repacked::suits(&postings.part.manifest, mask.hashed_rows()) {
            return Ok(None);
        }
        let make = || postings.part.segments.source.read_to_keep(|| Repacked::new(postings, mask));
        Ok(mask.derived.get(|| Ok(Box::new(make()?)))?.downcast_ref())
    }

    fn new(Postings { part, tables, .. }: &Postings, mask: &Mask) -> Result<Self> {
        let (shape, table) = (part.manifest.shape, &tables[0]);
        let (mut starts, mut bytes) = (vec![0], Vec::new());
        for bucket in 0..shape.buckets as u32 {
            let blocks = table.segment.read(table.bucket(bucket)?)?;
            let rows = blocks.chunks_exact(block_bytes(shape.code_bits)).flat_map(block_rows);
            let is_admitted = |position| (position as usize) < part.manifest.hashed_rows() && mask.admits(position);
            let mut rows = rows.filter(|row| is_admitted(row.position)).peekable();
            while rows.peek().is_some() {
                let mut block = BlockMut::append(&mut bytes, shape.code_bits);
                rows.by_ref().take(BLOCK_ROWS).enumerate().for_each(|(at, row)| block.set(at, row));
            }
            starts.push(bytes.len());
            // Buckets of a forged file may overlap.
            if bytes.len() > table.segment.len() {
                return Err(table.segment.invalid(0, "its buckets overlap"));
            }
        }
        let mut blocks = Lines::filled(0, bytes.len());
        blocks.copy_from_slice(&bytes);
        Ok(Repacked { starts, blocks })
    }

    pub fn bucket(&self, bucket: u32) -> &[u8] {
        &self.blocks[self.starts[bucket as usize]..self.starts[bucket as usize + 1]]
    }
}
