//! What the tables keep of each row. It is made by hashing the row, or copied from a part with the same parameters.

use std::ops::Range;

use super::spool::Spooled;
use crate::kinds::{Layout, Model};
use crate::reader::{Member, Reader};
use crate::storage::Mapping;
use crate::storage::spill::{Item, Job, Sorted, Spill};
use crate::types::{Result, Stage};

pub fn bucket_of(posting: &[u8]) -> usize {
    posting.first_chunk().map_or(0, |&bucket| u32::from_ne_bytes(bucket) as usize)
}

/// For each hashed row in input order: its posting for each table, and then any code that the tables share.
pub struct RowPostings {
    bytes: Mapping,
    pub layout: Layout,
    tables: usize,
    /// If the rows were hashed, what [`Model::encode_with_keys`] gave.
    pub keys: Option<Mapping>,
}

impl RowPostings {
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.bytes.chunks_exact(self.tables * self.layout.posting_bytes + self.layout.code_bytes.unwrap_or(0))
    }

    pub fn of_table(&self, table: usize) -> impl Iterator<Item = &[u8]> {
        self.rows().map(move |row| &row[table * self.layout.posting_bytes..][..self.layout.posting_bytes])
    }

    pub fn shared_codes(&self) -> impl Iterator<Item = &[u8]> {
        self.rows().map(|row| &row[self.tables * self.layout.posting_bytes..])
    }

    pub fn hash(model: &dyn Model, layout: Layout, tables: usize, rows: &Spooled, job: &Job) -> Result<Self> {
        let (mut spill, mut all_keys) = (Spill::new(job.room), Spill::new(job.room));
        let hash = |range: Range<usize>| {
            let (mut encoded, mut keys) = (Vec::new(), Vec::new());
            rows.each_hashed(range, |some| model.encode_with_keys(some, &mut encoded, &mut keys))
                .map(|()| (encoded, keys))
        };
        let workers = job.workers.at_most(job.room.bytes() / rows.memory_per_thread.max(1))?;
        workers.stream(rows.len(), rows.piece(), hash, |hashed, done| {
            let (encoded, keys) = hashed?;
            spill.append(&encoded[..]).and_then(|()| all_keys.append(&keys[..]))?;
            job.progress.report(Stage::Hashing, done, rows.len())
        })?;
        Ok(RowPostings { bytes: spill.finish()?, layout, tables, keys: Some(all_keys.finish()?) })
    }

    /// Those of the members' rows. They must all have the parameters and the shape of the first, and not be none.
    pub fn copy(members: &[Member], job: &Job) -> Result<Self> {
        let mut spill = Spill::new(job.room);
        for (done, member) in members.iter().enumerate() {
            job.progress.report(Stage::Merging, done, members.len())?;
            copy_member(member, job, &mut spill)?;
        }
        let first = &members[0].opened.reader.postings;
        Ok(RowPostings { bytes: spill.finish()?, layout: first.layout, tables: first.tables.len(), keys: None })
    }
}

fn copy_member(member: &Member, &Job { room, workers, .. }: &Job, out: &mut Spill) -> Result<()> {
    let reader = member.opened.strict()?;
    let (postings, part) = (&reader.postings, &reader.postings.part);
    let (manifest, entry_bytes, code_bytes) =
        (&part.manifest, postings.layout.posting_bytes, postings.layout.code_bytes.unwrap_or(0));
    let mut ordinals = Spill::new(room);
    part.ordinal_pieces(|_, bytes| ordinals.append(bytes))?;
    let ordinals = ordinals.finish()?;
    // A row's shared code sorts after its entries, as if it were for one more table.
    let key = |position: u32, table: usize| u64::from(ordinals.values::<u32>()[position as usize]) << 16 | table as u64;

    let (mut entries, mut codes) = (Spill::new(room), Spill::new(room));
    for table in 0..manifest.shape.tables {
        each_posting(&reader, table, |position, entry| match member.admits(position) {
            true => entries.append(&key(position, table)).and_then(|()| entries.append(entry)),
            false => Ok(()),
        })?;
    }
    for start in (0..manifest.hashed_rows()).step_by(4096).filter(|_| code_bytes > 0) {
        let some = postings.codes()?.read(start * code_bytes..manifest.hashed_rows().min(start + 4096) * code_bytes)?;
        for (code, position) in some.chunks(code_bytes).zip(start as u32..).filter(|&(_, at)| member.admits(at)) {
            codes.append(&key(position, manifest.shape.tables)).and_then(|()| codes.append(code))?;
        }
    }
    let (entries, codes) = (entries.finish()?, codes.finish()?);
    let keyed =
        entries.chunks(8 + entry_bytes).chain(codes.chunks(8 + code_bytes)).filter_map(<[u8]>::split_first_chunk);
    let sorted =
        Sorted::new(room, workers, keyed.map(|(&key, bytes)| Item { key: u64::from_ne_bytes(key), bytes, tag: 0 }))?;

    let (per_row, mut count, mut before) = (manifest.shape.tables + usize::from(code_bytes > 0), 0, 0);
    let misplaced = || postings.tables[0].segment.invalid(0, "a row is not in each table once");
    for Item { key, bytes, .. } in sorted.iter() {
        let is_due =
            if count % per_row == 0 { key as u16 == 0 && (count == 0 || key > before) } else { key == before + 1 };
        if is_due { out.append(bytes) } else { Err(misplaced()) }?;
        (count, before) = (count + 1, key);
    }
    if count == member.hashed_rows() * per_row { Ok(()) } else { Err(misplaced()) }
}

/// Hands `take` the position and the posting of each row in a table.
fn each_posting(reader: &Reader, number: usize, mut take: impl FnMut(u32, &[u8]) -> Result<()>) -> Result<()> {
    let Reader { kind, postings, .. } = reader;
    let (manifest, table, at_once) =
        (&postings.part.manifest, &postings.tables[number], 1024 * postings.layout.entry_bytes);
    let mut take = |position: u32, posting: &[u8]| match (position as usize) < manifest.hashed_rows() {
        true => take(position, posting),
        false => Err(table.segment.invalid(0, "a position is out of range")),
    };
    for bucket in 0..manifest.shape.buckets as u32 {
        let range = table.bucket(bucket)?;
        // Ranges that never go back cannot overlap.
        table.segment.check_range(&range)?;
        for start in range.clone().step_by(at_once) {
            let entries = table.segment.read(start..range.end.min(start + at_once))?;
            kind.read_entries(postings, bucket, &entries, &mut take)?;
        }
    }
    Ok(())
}
