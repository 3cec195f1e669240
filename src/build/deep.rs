//! Checking that a part's segments agree with each other. Checksums show only that they are as they were written.

use std::sync::Arc;

use super::filings::{Filings, Hasher};
use crate::search::{Member, Opened, Part};
use crate::spill::Room;
use crate::types::{Reporter, Result, Stage, Workers};

/// Hashes every row again and compares the postings, and looks up every id.
pub fn verify_deeply(opened: &Arc<Opened>, room: &Room, workers: &Workers, progress: &Reporter) -> Result<()> {
    let (part, whole) = (&opened.part, [Member::whole(opened.clone())]);
    let (manifest, mut done) = (&part.manifest, 0);
    let filings = Filings::copy(&whole, room, workers, &Reporter::default())?;
    let (hasher, mut filings) = (Hasher::new(part.kernel, manifest, part.parameters()?), filings.rows());
    let disagree = || Err(part.tables[0].segment.invalid(0, "a row does not hash to its postings"));
    whole[0].records(|records| {
        let rows = records.batch()?.content();
        let hashed = part.kernel.are_zero(manifest.metric(), rows).enumerate().filter(|(_, zero)| !zero);
        let filed: Vec<_> = hashed.map(|(row, _)| (rows.slice(row..row + 1), filings.next())).collect();
        let agree = workers.map(0..filed.len(), 256, |some| {
            filed[some].iter().all(|&(row, filing)| filing.is_some_and(|filing| hasher.confirms(row, filing)))
        });
        done += records.len();
        if agree.contains(&false) { disagree() } else { progress.report(Stage::Hashing, done, manifest.rows) }
    })?;
    if filings.len() > 0 { disagree() } else { check_ids(part, progress) }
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
