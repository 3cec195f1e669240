//! Checking that a part's segments agree with each other. Checksums show only that they are as they were written.

use std::sync::Arc;

use super::column_index;
use super::postings::RowPostings;
use crate::format::{SegmentKind, encode_value};
use crate::kinds::{Model, Postings};
use crate::part::Part;
use crate::reader::{Member, Opened};
use crate::storage::spill::{Job, Spill, frame, frames};
use crate::types::{Content, Position, Reporter, Result, Stage};

/// Hashes every row again and compares the postings and sketches, looks up every id, and indexes every column again.
pub fn verify_deeply(opened: &Arc<Opened>, job @ &Job { workers, progress, .. }: &Job) -> Result<()> {
    let (part, whole) = (&opened.part, [Member::whole(opened.clone())]);
    let (manifest, mut done) = (&part.manifest, 0);
    let postings = RowPostings::copy(&whole, &Job { progress: &Reporter::default(), ..*job })?;
    let (model, mut postings) = (opened.reader.model()?, postings.rows());
    let disagree = || Err(opened.reader.postings.tables[0].segment.invalid(0, "a row does not hash to its postings"));
    whole[0].records(|records| {
        let rows = records.batch()?.content();
        let hashed = part.kernel.are_zero(manifest.metric(), rows).enumerate().filter(|(_, zero)| !zero);
        let paired: Vec<_> = hashed.map(|(row, _)| (rows.slice(row..row + 1), postings.next())).collect();
        let agree = workers.map(0..paired.len(), 256, |some| {
            let confirms = |&(row, stored): &(_, Option<_>)| {
                stored.map_or(Ok(false), |it| confirms(&opened.reader.postings, model, row, it))
            };
            paired[some].iter().map(confirms).find(|agrees| !matches!(agrees, Ok(true))).unwrap_or(Ok(true))
        });
        let agree = agree.into_iter().collect::<Result<Vec<bool>>>()?;
        done += records.len();
        if agree.contains(&false) { disagree() } else { progress.report(Stage::Hashing, done, manifest.rows) }
    })?;
    opened.reader.postings.confirm_first_rows()?;
    opened.reader.postings.confirm_starts()?;
    let confirm = |positions| model.confirm_links(&opened.reader.postings, positions);
    let linked_rows = opened.reader.postings.links.as_ref().map_or(0, |_| manifest.hashed_rows());
    workers.stream(linked_rows, 1024, confirm, |outcome, done| {
        outcome.and_then(|()| progress.report(Stage::Linking, done, linked_rows))
    })?;
    if postings.len() > 0 {
        return disagree();
    }
    check_ids(part, progress)?;
    (0..part.payload_columns()).try_for_each(|column| check_column_index(part, column, job))
}

/// Whether a row hashes to its postings. It fails if it does, and the filter turns one of its keys away.
fn confirms(postings: &Postings, model: &dyn Model, row: Content, stored: &[u8]) -> Result<bool> {
    let Some(filter) = &postings.key_filter else { return Ok(model.confirms(row, stored)) };
    let (mut own, mut keys) = (Vec::new(), Vec::new());
    model.encode_with_keys(row, &mut own, &mut keys);
    if own == stored && postings.tables_that_may_hold(&keys)?.len() < keys.len() {
        return Err(filter.invalid(0, "it lacks a key of a row"));
    }
    Ok(own == stored)
}

/// An index follows from its column, byte for byte.
fn check_column_index(part: &Part, column: usize, job: &Job) -> Result<()> {
    let Some(stored) = part.segments.find(SegmentKind::ColumnIndex, column) else { return Ok(()) };
    let (rows, mut values, mut done) = (part.manifest.rows, Spill::new(job.room), 0);
    for position in 0..rows as Position {
        let value = part.value(column, position)?;
        frame(values.buffer(), |out| encode_value(&value, out));
        values.make_room()?;
    }
    let go_on = || job.progress.report(Stage::Verifying, rows, rows);
    let groups = column_index::group_all(frames(&values.finish()?), job, go_on)?;
    let disagree = |at| Err(stored.invalid(at, "it does not agree with its column"));
    column_index::encode(groups, rows, job, |bytes| {
        bytes.chunks(1 << 20).try_for_each(|bytes| {
            let range = done..stored.len().min(done + bytes.len());
            done = range.end;
            if *stored.copy(range.clone())? == *bytes { Ok(()) } else { disagree(range.start) }
        })
    })?;
    if done < stored.len() { disagree(done) } else { Ok(()) }
}

fn check_ids(part: &Part, progress: &Reporter) -> Result<()> {
    let (rows, mut before) = (part.manifest.rows, None);
    for rank in 0..rows {
        let (_, id) = part.by_id_rank(rank)?;
        let is_counted = id.as_int().is_none_or(|id| id.saturating_add(1) <= part.manifest.next_id);
        if before.is_some_and(|before| before >= id) || !is_counted || !part.may_hold(&id)? {
            return Err(part.id_order.invalid(rank * 4, "an id is out of order, or cannot be looked up"));
        }
        before = Some(id);
        if rank % 65_536 == 0 {
            progress.report(Stage::Verifying, rank, rows)?;
        }
    }
    progress.report(Stage::Verifying, rows, rows)
}
