//! From the hits of a walk to exact results.

use super::super::centroids::rank;
use super::{Buffers, Searcher, Walk, about_nth_least, nth_least, several_times_least};
use crate::kernels::BLOCK_ROWS;
use crate::scoring::Nearest;
use crate::types::{Position, Result};

/// Measuring a row of up to so many bytes takes about as long as sorting it.
const SMALL_ROW: usize = 512;

impl Walk {
    /// Drops the new hits that may not be returned.
    pub(super) fn screen(
        &mut self,
        searcher: &Searcher,
        nearest: &mut Nearest,
        admitted: &mut Vec<Position>,
    ) -> Result<()> {
        let (manifest, (buckets, bytes)) = (&searcher.part.manifest, std::mem::take(&mut self.scanned));
        nearest.work.buckets += buckets;
        nearest.work.candidates += bytes / searcher.block_bytes() * BLOCK_ROWS;
        if self.hits.positions[self.screened..]
            .iter()
            .fold(false, |is_out, &position| is_out | (position >= manifest.hashed_rows() as Position))
        {
            return Err(searcher.lists.tables[0].segment.invalid(0, "a position is out of range"));
        }
        if let Some(mask) = nearest.mask() {
            let met = self.hits.positions.len() - self.screened;
            self.hits.positions[self.screened..].clone_into(admitted);
            mask.set().retain(admitted)?;
            let mut next = 0;
            self.hits.retain_from(self.screened, |position| {
                let is_admitted = admitted.get(next) == Some(&position);
                next += usize::from(is_admitted);
                is_admitted
            });
            self.tested = (self.tested.0 + met, self.tested.1 + admitted.len());
        }
        if nearest.own.is_some() {
            self.hits.retain_from(self.screened, |position| Some(position) != nearest.own);
        }
        Ok(())
    }

    /// Chooses the hits to measure next, and asks for their rows.
    pub fn pick(
        &mut self,
        searcher: &Searcher,
        nearest: &mut Nearest,
        buffers: &mut Buffers,
        is_last: bool,
    ) -> Result<()> {
        self.due.clear();
        let has_news = self.scanned.0 > 0 || self.screened < self.hits.positions.len();
        if self.scanned.0 > 0 {
            self.screen(searcher, nearest, &mut buffers.selected)?;
        }
        if (has_news || is_last) && !self.has_given_up(searcher) {
            self.choose(searcher, nearest, buffers, is_last)?;
        }
        Ok(())
    }

    fn choose(
        &mut self,
        searcher: &Searcher,
        nearest: &mut Nearest,
        buffers: &mut Buffers,
        is_last: bool,
    ) -> Result<()> {
        let (kernel, Buffers { selected, ranks, .. }, bound) =
            (searcher.part.kernel, buffers, self.bound(searcher, nearest).min(f32::MAX));
        if !self.measured.is_empty() {
            kernel.select(&self.hits.least, bound, selected);
            self.hits.keep(selected);
        }
        let hits = &mut self.hits;
        self.screened = hits.positions.len();
        let limit = match nearest.lacking() {
            _ if is_last => f32::INFINITY,
            0 => bound,
            // Without a bound every row passes, so the likeliest are measured to get one.
            lacking if searcher.sketches.is_some() => several_times_least(kernel, &hits.likely, lacking, ranks),
            lacking => about_nth_least(kernel, &hits.likely, lacking, ranks),
        };
        kernel.select(&hits.likely, limit, selected);
        if let Some(sketches) = searcher.sketches.filter(|_| !selected.is_empty()) {
            sketches.refine(&self.sketch, hits, selected)?;
            nearest.work.sketches += selected.len();
            let estimates = if is_last { &hits.least } else { &hits.likely };
            let limit = match nearest.lacking() {
                lacking @ 1.. if !is_last => {
                    nth_least(selected.iter().map(|&hit| estimates[hit as usize]), lacking, ranks)
                }
                _ => bound,
            };
            selected.retain(|&hit| estimates[hit as usize] <= limit);
        }
        self.due.extend(selected.iter().map(|&hit| u64::from(rank(hits.likely[hit as usize])) << 32 | u64::from(hit)));
        // By the end the bound hardly moves, so the order no longer spares any rows.
        if !is_last || nearest.lacking() > 0 || searcher.part.manifest.row_bytes() > SMALL_ROW {
            self.due.sort_unstable();
        }
        searcher.part.request_rows(self.due.iter().map(|&due| hits.positions[due as u32 as usize]));
        self.due
            .iter()
            .take(searcher.rows_ahead)
            .for_each(|&due| searcher.part.prefetch_row(hits.positions[due as u32 as usize]));
        Ok(())
    }

    /// Measures the hits that are due, likeliest first, for as long as the bound leaves them a chance.
    pub fn measure(
        &mut self,
        searcher: &Searcher,
        nearest: &mut Nearest,
        buffers: &mut Buffers,
        is_last: bool,
    ) -> Result<()> {
        // A row is in each table. The set of those met is shared, and is still this walk's if there is no other.
        if !self.due.is_empty() && (!searcher.is_alone || self.measured.is_empty()) {
            buffers.seen.reset(searcher.part.manifest.hashed_rows());
            buffers.seen.extend(&self.measured);
        }
        while !self.due.is_empty() {
            let mut bound = self.bound(searcher, nearest);
            for (i, &due) in self.due.iter().enumerate() {
                let (hits, hit) = (&self.hits, due as u32 as usize);
                let estimates = if is_last { &hits.least } else { &hits.likely };
                if let Some(&next) =
                    self.due.get(i + searcher.rows_ahead).filter(|&&next| estimates[next as u32 as usize] <= bound)
                {
                    searcher.part.prefetch_row(hits.positions[next as u32 as usize]);
                }
                if estimates[hit] > bound {
                    if is_last { continue } else { break }
                }
                if buffers.seen.insert(hits.positions[hit]) {
                    self.measured.push(hits.positions[hit]);
                    nearest.offer_admitted(hits.positions[hit], &searcher.part.row(hits.positions[hit])?)?;
                    bound = self.bound(searcher, nearest);
                }
                // The next choice drops it.
                self.hits.least[hit] = f32::INFINITY;
            }
            self.due.clear();
            // Rows that were met twice have taken places that others should have had.
            if nearest.lacking() > 0 && !is_last {
                self.choose(searcher, nearest, buffers, is_last)?;
            }
        }
        Ok(())
    }
}
