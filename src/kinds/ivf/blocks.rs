//! Postings into the blocks of a table, and back.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::format::postings::{BlockMut, BlockRow, block_rows};
use crate::format::{SegmentKind, Shape};
use crate::kernels::{BLOCK_ROWS, block_bytes};
use crate::kinds::interface::TakePosting;
use crate::kinds::shared::{Layout, Postings, SortedTable};
use crate::storage::Writer;
use crate::types::Result;

/// How a posting starts while a part is built. Its code follows.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Head {
    pub bucket: u32,
    pub scalars: [u8; 4],
    /// At least the length of the residual.
    pub spread: f32,
}

pub fn layout(Shape { code_bits, .. }: Shape) -> Layout {
    let posting_bytes = size_of::<Head>() + code_bits / 8;
    Layout { posting_bytes, entry_rows: BLOCK_ROWS, entry_bytes: block_bytes(code_bits), code_bytes: None }
}

pub fn write(table: SortedTable, writer: &mut Writer) -> Result<()> {
    let (mut items, mut bytes, mut spreads) = (table.postings.iter(), Vec::new(), Vec::new());
    table.write(writer, |segment| {
        for &count in table.counts {
            let mut longest = 0.0f32;
            for start in (0..count as usize).step_by(BLOCK_ROWS) {
                bytes.clear();
                let mut block = BlockMut::append(&mut bytes, table.manifest.shape.code_bits);
                for (row, item) in items.by_ref().take(BLOCK_ROWS.min(count as usize - start)).enumerate() {
                    let Ok((Head { scalars, spread, .. }, code)) = Head::read_from_prefix(item.bytes) else { break };
                    block.set(row, BlockRow { position: item.tag, scalars, code });
                    longest = longest.max(spread);
                }
                segment.write(&bytes)?;
            }
            spreads.push(longest);
        }
        Ok(())
    })?;
    /// With fewer buckets, a search can look into each for its first row.
    const FEWEST_LISTED: usize = 128;
    if table.number == 0 && table.counts.len() >= FEWEST_LISTED {
        let firsts = table.counts.iter().scan(0, |next, count| Some(std::mem::replace(next, *next + count)));
        writer.bytes(SegmentKind::FirstRows, firsts.collect::<Vec<u32>>().as_bytes())?;
    }
    if table.number == 0 && table.manifest.has_spreads() {
        writer.bytes(SegmentKind::Spreads, spreads.as_bytes())?;
    }
    Ok(())
}

pub fn read(postings: &Postings, bucket: u32, entries: &[u8], take: &mut TakePosting) -> Result<()> {
    let spread = postings.spreads()?.map_or(0.0, |all| f32::from_le_bytes(all.as_chunks().0[bucket as usize]));
    let mut posting = Vec::new();
    for BlockRow { position, scalars, code } in entries.chunks(postings.layout.entry_bytes).flat_map(block_rows) {
        posting.clear();
        posting.extend(Head { bucket, scalars, spread }.as_bytes());
        posting.extend(code);
        take(position, &posting)?;
    }
    Ok(())
}
