//! The segment of links: for each row, its sketch and then the positions of its neighbours, in whole cache lines.

use std::ops::Range;

use super::super::centroids::Centroids;
use crate::format::Manifest;
use crate::kernels::{BLOCK_ROWS, block_bytes, sketch_bytes};
use crate::kinds::shared::Postings;
use crate::part::Part;
use crate::storage::{Gathered, Segment};
use crate::types::{Position, Result};

pub const LINE: usize = 64;

/// The links that a build gives each row: enough to fill a line, within the size that an index may have.
pub fn links_per_row(manifest: &Manifest) -> Option<usize> {
    /// More gain little on any set that was tried, and with fewer the buckets are as fast.
    const ENOUGH: usize = 24;
    const FEWEST: usize = 12;
    let (shape, sketch) = (manifest.shape, sketch_bytes(manifest.shape.code_bits));
    // A user who asked for a smaller type wants a smaller file.
    let raw = if manifest.recipe.store_as.is_some() { manifest.row_bytes() } else { 4 * manifest.dim };
    let padded_rows = manifest.hashed_rows() + shape.buckets * BLOCK_ROWS / 2;
    let table = (padded_rows * block_bytes(shape.code_bits) / BLOCK_ROWS).div_ceil(manifest.hashed_rows().max(1));
    let spare = (raw * 3 / 2).saturating_sub(manifest.row_bytes() + shape.tables * table + 9) / LINE * LINE;
    let links = spare.min((sketch + 4 * ENOUGH).next_multiple_of(LINE)).saturating_sub(sketch) / 4;
    (links >= FEWEST).then_some(links)
}

/// Appends a row's sketch to `out`.
pub fn sketch(part: &Part, centroids: &Centroids, position: Position, out: &mut Vec<u8>) -> Result<()> {
    let mut placed = Vec::new();
    let is_faithful = centroids.place(part.kernel, &part.vector(position)?, &mut placed);
    part.kernel.sketch(&placed, is_faithful, out);
    Ok(())
}

/// Fails unless each of these rows has its own sketch, and links to rows that exist.
pub fn confirm(postings: &Postings, centroids: &Centroids, positions: Range<usize>) -> Result<()> {
    let Some(nodes) = Nodes::of(postings)? else { return Ok(()) };
    let mut own = Vec::new();
    for position in positions {
        own.clear();
        sketch(&postings.part, centroids, position as Position, &mut own)?;
        if !nodes.gather(&[position as Position])?.iter().all(|node| node.starts_with(&own)) {
            return Err(nodes.segment.invalid(position * nodes.bytes, "a sketch is not that of its row"));
        }
        nodes.links(position as Position, |_| ())?;
    }
    Ok(())
}

#[derive(Clone, Copy)]
pub struct Nodes<'a> {
    segment: &'a Segment,
    rows: usize,
    bytes: usize,
    sketch_bytes: usize,
}

impl<'a> Nodes<'a> {
    pub fn of(postings: &'a Postings) -> Result<Option<Self>> {
        let (manifest, Some(segment)) = (&postings.part.manifest, &postings.links) else { return Ok(None) };
        let (rows, sketch_bytes) = (manifest.hashed_rows(), sketch_bytes(manifest.shape.code_bits));
        let bytes = segment.len() / rows.max(1);
        if bytes * rows != segment.len() || !bytes.is_multiple_of(LINE) || bytes < sketch_bytes {
            return Err(segment.invalid(0, "its size does not match the manifest"));
        }
        Ok(Some(Nodes { segment, rows, bytes, sketch_bytes }))
    }

    /// The lines that comparing a row reads.
    pub fn sketch_lines(&self) -> usize {
        self.sketch_bytes.div_ceil(LINE)
    }

    #[inline]
    pub fn gather(&self, positions: &'a [Position]) -> Result<Gathered<'a>> {
        self.segment.gather(self.bytes, positions)
    }

    #[inline]
    pub fn prefetch_sketches(&self, positions: &[Position], is_cold: bool) {
        let all = self.segment.ahead(0..self.segment.len());
        positions.iter().for_each(|&at| all.fetch_whole(at as usize * self.bytes, self.sketch_lines()));
        for &at in positions.iter().filter(|_| is_cold) {
            self.segment.request(at as usize * self.bytes..(at as usize + 1) * self.bytes);
        }
    }

    /// Asks for the links that did not come with the sketch.
    #[inline]
    pub fn prefetch_links(&self, position: Position) {
        let (all, known) = (self.segment.ahead(0..self.segment.len()), self.sketch_lines());
        all.fetch_whole(position as usize * self.bytes + known * LINE, self.bytes / LINE - known);
    }

    /// Hands `take` a row's links. Where it has fewer than fit, the rest lead to itself.
    #[inline]
    pub fn links(&self, position: Position, take: impl FnOnce(&[[u8; 4]])) -> Result<()> {
        let start = position as usize * self.bytes;
        let bytes = self.segment.read(start + self.sketch_bytes..start + self.bytes)?;
        let links = bytes.as_chunks().0;
        if links.iter().fold(0, |most, &link| most.max(Position::from_le_bytes(link))) as usize >= self.rows {
            return Err(self.segment.invalid(start, "a position is out of range"));
        }
        take(links);
        Ok(())
    }
}
