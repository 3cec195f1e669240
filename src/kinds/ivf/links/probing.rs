//! The buckets of a search by links: where it starts, and how it reaches rows that no link would soon lead to.
//!
//! The rows of a scanned bucket are judged by their codes. They count as met, so a link to one costs nothing.

use super::super::walk::{SIGN_VARIANCE, about_nth_least, to_nearest};
use super::guide::Guide;
use super::nodes::LINE;
use super::routing::Router;
use crate::format::postings::positions_spanned;
use crate::kernels::{Ahead, BLOCK_ROWS, Cutoff, Hits, Points, SignTable, block_bytes};
use crate::kinds::shared::Table;
use crate::part::Part;
use crate::scoring::{Seen, Work};
use crate::types::Result;

/// What each code's estimate is granted. Calibration counts the rows that this loses, so it sets only the speed.
const STANDARD_ERRORS: f32 = 1.3;

/// Which rows of the scanned buckets to compare.
pub enum Wanted {
    /// About so many of the likeliest.
    Best(usize),
    /// Those whose estimates are within a limit, or may be.
    Likely(f32),
    Possible(f32),
}

#[derive(Default)]
pub struct Probing {
    router: Router,
    table: SignTable,
    pub query_square: f32,
    /// The buckets that have been asked for, each with its centre's score, and how many of them have been scanned.
    due: Vec<(u32, f32)>,
    scanned: usize,
    /// The size of those buckets.
    pub lines: usize,
    hits: Hits,
    selected: Vec<u32>,
}

impl Probing {
    /// Starts again for a query in the rotated space, and asks for so many `lines` of its nearest buckets.
    pub fn start(&mut self, guide: &Guide, query: &[f32], lines: usize) -> Result<()> {
        let kernel = guide.part.kernel;
        self.router.aim(kernel, guide.centroids, query);
        (self.scanned, self.lines) = (0, 0);
        self.due.clear();
        self.hits.truncate(0);
        self.extend(guide, lines)?;
        self.ahead(guide, 0)?.fetch();
        self.query_square = kernel.dot(query, query);
        self.table.fill(kernel, query);
        Ok(())
    }

    /// The query, as it was rounded.
    pub fn query(&self) -> &Points {
        &self.router.query
    }

    /// The squared distance to the nearest centroid.
    pub fn to_nearest(&self) -> f32 {
        to_nearest(self.query(), 0, self.due.first().map_or(0.0, |&(_, score)| score))
    }

    /// Goes on until the buckets come to `lines` in all. It scans those that were asked for a step ago, and asks for the
    /// next; or all of them at once, if the search `waits` for them. Rows that must lie beyond `horizon` are dropped.
    pub fn advance(&mut self, guide: &Guide, lines: usize, waits: bool, horizon: f32, seen: &mut Seen) -> Result<()> {
        let ready = self.due.len();
        self.extend(guide, lines)?;
        let end = if waits { self.due.len() } else { ready };
        if self.scanned == end {
            self.ahead(guide, end)?.fetch();
        }
        (std::mem::replace(&mut self.scanned, end)..end).try_for_each(|at| self.scan(guide, at, horizon, seen))
    }

    pub fn count(&self, guide: &Guide, work: &mut Work) {
        work.buckets += self.due.len();
        work.candidates +=
            (self.lines - self.due.len()) * LINE / block_bytes(guide.part.manifest.shape.code_bits) * BLOCK_ROWS;
    }

    /// Adds rows to those that the search is about to compare. None is given twice.
    pub fn give(&mut self, guide: &Guide, wanted: Wanted, seen: &mut Seen) {
        let Probing { hits, selected, .. } = self;
        let (estimates, limit) = match wanted {
            Wanted::Best(count) => (&hits.likely, about_nth_least(guide.part.kernel, &hits.likely, count, selected)),
            Wanted::Likely(limit) => (&hits.likely, limit),
            Wanted::Possible(limit) => (&hits.least, limit),
        };
        guide.part.kernel.select(estimates, limit.min(f32::MAX), selected);
        for hit in selected.iter().map(|&hit| hit as usize) {
            (hits.likely[hit], hits.least[hit]) = (f32::INFINITY, f32::INFINITY);
            seen.extend(&hits.positions[hit..=hit]);
        }
    }

    fn extend(&mut self, guide: &Guide, lines: usize) -> Result<()> {
        let known = self.due.len();
        while self.lines < lines
            && let Some((bucket, score)) = self.router.next(guide.part.kernel, guide.centroids, guide.offsets)
        {
            // An empty bucket costs something too.
            self.lines += guide.table.bucket(bucket)?.len() / LINE + 1;
            self.due.push((bucket, score));
        }
        if guide.part.is_cold() {
            Table::request(self.due[known..].iter().map(|&(bucket, _)| (guide.table, bucket)))?;
        }
        Ok(())
    }

    fn ahead<'a>(&self, guide: &Guide<'a>, at: usize) -> Result<Ahead<'a>> {
        let entries = self.due.get(at).map(|&(bucket, _)| guide.table.bucket(bucket)).transpose()?;
        Ok(entries.map_or_else(Ahead::default, |entries| guide.table.segment.ahead(entries)))
    }

    fn scan(&mut self, guide: &Guide, at: usize, limit: f32, seen: &mut Seen) -> Result<()> {
        let (Part { kernel, manifest, .. }, (bucket, score)) = (guide.part, self.due[at]);
        let penalty = guide.offsets[bucket as usize] - guide.centroids.squares[bucket as usize];
        let base = (self.query_square + score - penalty).max(0.0);
        let margin = 2.0 * STANDARD_ERRORS * (SIGN_VARIANCE * base + self.table.rounding_variance()).sqrt();
        let (entries, known, ahead) =
            (guide.table.bucket(bucket)?, self.hits.positions.len(), self.ahead(guide, at + 1)?);
        let blocks = guide.table.segment.read(entries.clone())?;
        self.table.scan(
            *kernel,
            &blocks,
            ahead,
            Cutoff { weight: -2.0, base, margin, slack: 0.0, limit },
            &mut self.hits,
        );

        let rows = positions_spanned(&blocks, manifest.shape.code_bits);
        let has_strays = self.hits.positions[known..].iter().fold(false, |any, hit| any | !rows.contains(hit));
        if has_strays || rows.end as usize > manifest.hashed_rows() {
            return Err(guide.table.segment.invalid(entries.start, "a position is out of range"));
        }
        if !seen.positions().is_empty() {
            self.hits.retain_from(known, |position| !seen.contains(position));
        }
        seen.cover(rows.start as usize..rows.end as usize);
        Ok(())
    }
}
