//! Writing the filter of a part's keys. Postings keep only a key's bucket, so it cannot be made from those.

use std::sync::Arc;

use zerocopy::IntoBytes;

use crate::format::{SegmentKind, Shape, key_filter};
use crate::reader::Member;
use crate::storage::spill::Job;
use crate::storage::{Segment, Writer};
use crate::types::{Result, Stage};

/// Whether the members' filters together are just that of their rows.
pub fn can_unite(members: &[Member]) -> bool {
    let is_whole = |member: &Member| member.rows() == member.part().manifest.rows;
    let has_filter = |member: &Member| member.opened.reader.postings.key_filter.is_some();
    members.iter().all(|member| member.hashed_rows() == 0 || (is_whole(member) && has_filter(member)))
}

/// Of `keys`, which has each row's key in each table.
pub fn write_of_keys(writer: &mut Writer, shape: Shape, keys: &[u64], job: &Job) -> Result<()> {
    write(writer, shape, job, |start, filter| {
        let words = key_filter::words(shape);
        let tables = start / words..(start + filter.len()).div_ceil(words);
        for keys in keys.chunks_exact(shape.tables) {
            for (word, bits) in tables.clone().map(|table| key_filter::probe(shape, table, keys[table])) {
                filter.get_mut(word.wrapping_sub(start)).into_iter().for_each(|word| *word |= bits);
            }
        }
        Ok(())
    })
}

pub fn write_union(writer: &mut Writer, shape: Shape, members: &[Member], job: &Job) -> Result<()> {
    let filters: Vec<&Arc<Segment>> =
        members.iter().filter(|it| it.hashed_rows() > 0).flat_map(|it| &it.opened.reader.postings.key_filter).collect();
    write(writer, shape, job, |start, filter| {
        filters.iter().try_for_each(|own| {
            let bytes = own.copy(8 * start..8 * (start + filter.len()))?;
            filter.iter_mut().zip(bytes.as_chunks().0).for_each(|(word, &own)| *word |= u64::from_le_bytes(own));
            Ok(())
        })
    })
}

/// Has `fill` make the words from a start on, as many at once as suit the memory.
fn write(writer: &mut Writer, shape: Shape, job: &Job, fill: impl Fn(usize, &mut [u64]) -> Result<()>) -> Result<()> {
    let (words, at_once) = (key_filter::bytes(shape) / 8, job.room.bytes() / 64);
    writer.segment((SegmentKind::KeyFilter, 0), 8 * words, |segment| {
        (0..words).step_by(at_once).try_for_each(|start| {
            let mut filter = vec![0; at_once.min(words - start)];
            fill(start, &mut filter).and_then(|()| segment.write(filter.as_bytes()))?;
            job.progress.report(Stage::Writing, 1, 1)
        })
    })
}
