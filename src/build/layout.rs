//! Writing postings and rows in bucket order.
//!
//! Rows lie in the order of the first table's buckets, so that near rows share pages. Zero rows come last.

use zerocopy::FromBytes;

use super::postings::{RowPostings, bucket_of};
use super::spool::Spooled;
use crate::format::{Manifest, SegmentKind};
use crate::kernels::Ahead;
use crate::kinds::{self, SortedTable};
use crate::storage::spill::{Item, Job, Room, Sorted, Spill};
use crate::storage::{Mapping, SegmentWriter, Writer};
use crate::types::{Position, Reporter, Result, RowKind, Stage, Workers};

pub struct Placement<'a> {
    pub room: &'a Room,
    workers: &'a Workers,
    manifest: &'a Manifest,
    rows: &'a Spooled,
    postings: RowPostings,
    positions: Mapping,
}

/// The rows in each bucket of a table.
fn count_rows(postings: &RowPostings, manifest: &Manifest, table: usize) -> Vec<u32> {
    let mut counts = vec![0; manifest.shape.buckets];
    postings.of_table(table).for_each(|entry| counts[bucket_of(entry)] += 1);
    counts
}

impl<'a> Placement<'a> {
    /// There must be postings for each hashed row.
    pub fn new(job: &Job<'a>, manifest: &'a Manifest, rows: &'a Spooled, postings: RowPostings) -> Result<Self> {
        let Job { room, workers, .. } = *job;
        let (mut next, mut next_zero) = (count_rows(&postings, manifest, 0), 0);
        next.iter_mut().for_each(|slot| next_zero += std::mem::replace(slot, next_zero));
        let (mut positions, mut buckets) = (Spill::new(room), postings.of_table(0).map(bucket_of));
        for ordinal in 0..rows.len() {
            let bucket = rows.is_hashed(ordinal).then(|| buckets.next()).flatten();
            let position: &mut Position = bucket.map_or(&mut next_zero, |bucket| &mut next[bucket]);
            positions.append(position)?;
            *position += 1;
        }
        drop(buckets);
        Ok(Placement { room, workers, manifest, rows, postings, positions: positions.finish()? })
    }

    /// By ordinal.
    pub fn positions(&self) -> &[Position] {
        self.positions.values()
    }

    fn hashed_positions(&self) -> impl Iterator<Item = Position> {
        self.positions().iter().copied().filter(|&position| (position as usize) < self.manifest.hashed_rows())
    }

    /// Puts something of each row, given in input order, in the order of the file. Tags are ordinals.
    pub fn arrange<'i>(&self, by_ordinal: impl Iterator<Item = &'i [u8]>) -> Result<Sorted<'i>> {
        let placed = self.positions().iter().zip(by_ordinal).zip(0..);
        Sorted::new(self.room, self.workers, placed.map(|((&at, bytes), tag)| Item { key: at.into(), bytes, tag }))
    }

    pub fn write(&self, writer: &mut Writer, progress: &Reporter) -> Result<()> {
        let Manifest { shape, rows, .. } = *self.manifest;
        // There is a pass for each table, and one for the rows themselves, which takes as long as all those.
        let report = |done: usize| progress.report(Stage::Writing, done, 2 * rows);
        for table in 0..shape.tables {
            report(table * rows / shape.tables)?;
            self.write_table(writer, table)?;
        }
        if let Some(code_bytes) = self.postings.layout.code_bytes {
            let placed = self.hashed_positions().zip(self.postings.shared_codes());
            let codes =
                Sorted::new(self.room, self.workers, placed.map(|(at, bytes)| Item { key: at.into(), bytes, tag: 0 }))?;
            let bytes = self.manifest.hashed_rows() * code_bytes;
            writer.pieces(SegmentKind::Codes, bytes, codes.iter().map(|item| item.bytes))?;
        }
        // Sorting rows that do not fit in memory is long enough to need a way to stop it.
        let mut stopped = Ok(());
        let going = (0..rows).take_while(|ordinal| {
            stopped = if ordinal % 65_536 == 0 { report(rows) } else { Ok(()) };
            stopped.is_ok()
        });
        let sorted = self.arrange(going.map(|ordinal| self.rows.bytes(ordinal)))?;
        stopped?;
        let mut ordinals = Spill::new(self.room);
        if self.manifest.row_kind() == RowKind::Documents {
            writer.blobs((SegmentKind::Documents, 0), sorted.iter().map(|item| item.bytes))?;
            sorted.iter().try_for_each(|item| ordinals.append(&item.tag))?;
        } else {
            writer.segment((SegmentKind::Vectors, 0), rows * self.manifest.row_bytes(), |segment| {
                let (mut items, mut done) = (sorted.iter(), 0);
                while done < rows {
                    let wave: Vec<_> = items.by_ref().take(self.rows.piece() * 256).collect();
                    wave.iter().try_for_each(|item| ordinals.append(&item.tag))?;
                    self.write_vectors(segment, &wave)?;
                    done += wave.len();
                    report(rows + done)?;
                }
                Ok(())
            })?;
        }
        writer.bytes(SegmentKind::Ordinals, &ordinals.finish()?)?;
        report(2 * rows)
    }

    fn write_vectors(&self, segment: &mut SegmentWriter, rows: &[Item]) -> Result<()> {
        let encode = |range: std::ops::Range<usize>| {
            let (rows, mut bytes) = (&rows[range.clone()], Vec::with_capacity(range.len() * self.manifest.row_bytes()));
            for (at, row) in rows.iter().enumerate() {
                rows.get(at + 4).into_iter().for_each(|later| Ahead::from(later.bytes).fetch());
                // Rows start on a multiple of four bytes, in the spool and in a run.
                self.manifest.element.encode(<[f32]>::ref_from_bytes(row.bytes).unwrap_or_default(), &mut bytes);
            }
            bytes
        };
        self.workers.stream(rows.len(), self.rows.piece(), encode, |bytes, _| segment.write(&bytes))
    }

    fn write_table(&self, writer: &mut Writer, table: usize) -> Result<()> {
        let (manifest, counts) = (self.manifest, count_rows(&self.postings, self.manifest, table));
        let items = self.hashed_positions().zip(self.postings.of_table(table)).map(|(position, bytes)| Item {
            key: (bucket_of(bytes) as u64) << 32 | u64::from(position),
            bytes,
            tag: position,
        });
        let (postings, layout) = (&Sorted::new(self.room, self.workers, items)?, self.postings.layout);
        let table = SortedTable { manifest, layout, number: table, counts: &counts, postings };
        kinds::of(manifest.recipe.family).write_table(table, writer)
    }
}
