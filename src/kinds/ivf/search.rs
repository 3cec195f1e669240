//! Searching the buckets: nearest centres first, until the next is too far for the results so far.
//!
//! A search goes in rounds. Each scans some buckets against a fixed bound, and then measures the likeliest rows, which
//! tightens the bound. Within a round the order does not matter, so a batch can go bucket by bucket, read each from
//! memory once for all its queries, and still give every query the answer that it would get alone.

use super::admitted::{self, Admitted};
use super::centroids::Centroids;
use super::leaning::Leaning;
use super::lists::Lists;
use super::plan::{MOST_SKETCHED, is_sparse, may_stop_early, most_codes, standard_errors};
use super::reach::Reach;
use super::sketches::Sketches;
use super::walk::{Buffers, Patience, Probe, Searcher, Walk};
use crate::kernels::{Points, prefetch_all};
use crate::kinds::interface::Task;
use crate::kinds::shared::Plan;
use crate::part::{Mask, Part};
use crate::scoring::{FilterMethod, Nearest};
use crate::storage::rounds;
use crate::types::{Result, Route, grouped};

/// Queries whose centres are scored together.
const GROUP: usize = 16;
/// In a cold part, the visits whose buckets are on their way from the disk together.
const VISITS_REQUESTED: usize = 128;
const BYTES_AHEAD: usize = 16 << 10;
/// Where a filter admits more than this share of the rows, whole buckets are the quickest way even to far ones.
const MOST_IMPATIENT: f32 = 0.25;

/// The products of some queries with the centres, and the scores that follow from those.
type Scores = (Vec<i32>, Vec<f32>);

#[derive(Default)]
pub struct Scratch {
    walks: Vec<Walk>,
    vector: Vec<f32>,
    points: Points,
    allowances: Vec<f32>,
    scores: Scores,
    /// This round's buckets, each with the number of the search that wants it.
    visits: Vec<(Probe, u32)>,
    buffers: Buffers,
    among: admitted::Scratch,
}

/// Returns the numbers of the searches that could not be served this way.
pub fn search(
    task: Task,
    centroids: &Centroids,
    searches: &mut [Nearest],
    scratch: &mut Scratch,
) -> Result<Vec<usize>> {
    /// A thread keeps the buffers of this many searches between calls.
    const MOST_KEPT: usize = 1024;
    let Scratch { walks: kept, vector, points, allowances, scores, visits, buffers, among } = scratch;
    let (Task { postings, calibration, plan }, part) = (task, &*task.postings.part);
    let Some(first) = searches.first() else { return Ok(Vec::new()) };
    let reach = Reach::new(&part.manifest, calibration, plan);
    let is_measured = calibration.offsets.len() == centroids.squares.len();
    let offsets = if is_measured { &calibration.offsets } else { &centroids.squares };
    allowances.clear();
    let mut leaning = None;
    match postings.spreads()? {
        Some(_) if is_measured => {
            // Within a radius, a result may be the best row of all.
            let share = reach.allowance(if first.has_ceiling() { 1 } else { first.k() });
            allowances.extend(offsets.iter().map(|width| -share * width));
            if plan.route == Route::Buckets {
                leaning = Leaning::new(postings, calibration, plan, first, share)?;
            }
        }
        Some(spreads) => allowances.extend(spreads.as_chunks().0.iter().map(|&spread| -f32::from_le_bytes(spread))),
        None => {}
    }
    let mask = first.mask();
    let patience = |mask: &Mask| {
        let share = mask.expected_rows() as f32 / part.manifest.hashed_rows() as f32;
        let patience = Patience { share, most_candidates: most_codes(&part.manifest, mask.expected_rows()) };
        (share < MOST_IMPATIENT && plan.route == Route::Buckets && !plan.is_forced).then_some(patience)
    };
    let searcher = Searcher {
        part,
        centroids,
        route: plan.route,
        reach,
        patience: mask.and_then(patience),
        standard_errors: standard_errors(&part.manifest, plan),
        lists: Lists::new(postings, plan.route),
        sketches: if mask.is_some() { Sketches::of(postings, plan)? } else { None },
        allowances,
        offsets,
        leaning,
        is_alone: searches.len() == 1,
        rows_ahead: (BYTES_AHEAD / part.manifest.row_bytes()).clamp(4, 24),
    };
    kept.resize_with(kept.len().min(MOST_KEPT).max(searches.len()), Walk::default);
    let stops_early = may_stop_early(&part.manifest, plan);
    let is_chosen = |mask: &&Mask| stops_early || is_sparse(&part.manifest, mask.expected_rows());
    let admitted = |mask| Admitted::new(mask, postings.bucket_rows()?, stops_early.then_some(plan.missed));
    let alone = |searcher| Searcher {
        is_alone: true,
        patience: None,
        leaning: None,
        standard_errors: standard_errors(&part.manifest, Plan { route: Route::Codes, ..plan }),
        ..searcher
    };
    if let Some(mask) = mask.filter(|_| plan.route == Route::Codes).filter(is_chosen) {
        let (searcher, mut unserved) = (alone(searcher), Vec::new());
        let is_few = mask.expected_rows() <= MOST_SKETCHED && mask.listing_cost() <= 16 * MOST_SKETCHED;
        let sketched = searcher.sketches.filter(|_| is_few).map(|sketches| mask.list().map(|rows| (sketches, rows)));
        let sketched = sketched.transpose()?.filter(|(_, rows)| rows.len() <= 2 * MOST_SKETCHED);
        let mut admitted = sketched.is_none().then(|| admitted(mask)).transpose()?;
        for (number, nearest) in searches.iter_mut().enumerate() {
            searcher.embed(&mut kept[..1], std::slice::from_ref(nearest), vector, points);
            match (&mut kept[0], &mut admitted, &sketched) {
                (walk, Some(admitted), _) if walk.is_aimed() => {
                    admitted.search(
                        &searcher,
                        (walk, nearest),
                        searcher.score_centres(points, scores),
                        among,
                        buffers,
                    )?;
                }
                (walk, _, Some((sketches, rows))) if walk.is_aimed() => {
                    nearest.filter_by(FilterMethod::ListRows);
                    nearest.work.sketches += rows.len();
                    walk.sketch_rows(
                        *sketches,
                        rows.iter().copied().filter(|&row| Some(row) != nearest.own).collect(),
                    )?;
                    walk.finish(&Searcher { sketches: None, ..searcher }, nearest, buffers)?;
                }
                _ => unserved.push(number),
            }
        }
        return Ok(unserved);
    }

    let walks = &mut kept[..searches.len()];

    let walked = searcher.walk(walks, searches, (vector, points, scores), visits, buffers);
    if let (Err(_), [walk], [nearest]) = (&walked, &mut *walks, &mut *searches)
        && rounds::has_missed()
    {
        walk.foresee((&searcher, task), nearest, (points, &scores.1), buffers)?;
    }
    walked?;
    // A lone search still has its scores, and so changes its route here.
    if let (Some(mask), [walk], [nearest]) = (mask, &mut *walks, &mut *searches)
        && stops_early
        && walk.is_aimed()
        && walk.has_given_up(&searcher)
    {
        walk.restart();
        nearest.restart();
        nearest.work.route = Route::Codes;
        return admitted(mask)?
            .search(&alone(searcher), (walk, nearest), &scores.1, among, buffers)
            .map(|()| Vec::new());
    }
    let is_unserved = |&number: &usize| {
        !walks[number].is_aimed() || searches[number].lacking() > 0 || walks[number].has_given_up(&searcher)
    };
    Ok((0..searches.len()).filter(is_unserved).collect())
}

impl Searcher<'_> {
    /// Takes each search through its buckets to its end.
    fn walk(
        &self,
        walks: &mut [Walk],
        searches: &mut [Nearest],
        (vector, points, scores): (&mut Vec<f32>, &mut Points, &mut Scores),
        visits: &mut Vec<(Probe, u32)>,
        buffers: &mut Buffers,
    ) -> Result<()> {
        for (walks, searches) in walks.chunks_mut(GROUP).zip(searches.chunks_mut(GROUP)) {
            self.embed(walks, searches, vector, points);
            self.first_round(walks, searches, points, scores, visits, buffers)?;
        }
        loop {
            visits.clear();
            for (number, nearest) in searches.iter().enumerate() {
                walks.get(number + 2).into_iter().for_each(Walk::prefetch_for_round);
                walks[number].next_round(self, nearest, buffers, |probe| visits.push((probe, number as u32)));
            }
            if visits.is_empty() {
                break;
            }
            self.scan(visits, walks, searches)?;
            self.measure(walks, searches, buffers, false)?;
        }
        self.measure(walks, searches, buffers, true)
    }

    /// Starts each walk for the query of its search, and replaces `points` with those queries.
    fn embed(&self, walks: &mut [Walk], searches: &[Nearest], vector: &mut Vec<f32>, points: &mut Points) {
        let Part { kernel, manifest, .. } = self.part;
        points.reset(manifest.shape.code_bits);
        for (walk, nearest) in walks.iter_mut().zip(searches) {
            let scale = self.centroids.embed(*kernel, manifest, nearest.query(), vector);
            points.push(*kernel, vector);
            walk.reset(self, scale, vector, points);
        }
    }

    /// A score is the squared distance less the query's own square, plus the bucket's penalty; under inner product it is the negative dot product,
    /// less the allowance.
    fn score_centres<'s>(&self, points: &Points, scores: &'s mut Scores) -> &'s [f32] {
        let terms = if self.allowances.is_empty() { (self.offsets, -2.0) } else { (self.allowances, -1.0) };
        self.centroids.centres.score_some(self.part.kernel, points, 0..points.count(), terms, scores)
    }

    /// Scores the centres, and scans the nearest. The bound that gives says which other centres are worth keeping.
    fn first_round(
        &self,
        walks: &mut [Walk],
        searches: &mut [Nearest],
        points: &Points,
        scores: &mut Scores,
        visits: &mut Vec<(Probe, u32)>,
        buffers: &mut Buffers,
    ) -> Result<()> {
        let scores = self.score_centres(points, scores);
        let buckets = self.part.manifest.shape.buckets;
        visits.clear();
        for (((walk, nearest), scores), number) in
            walks.iter_mut().zip(&mut *searches).zip(scores.chunks(buckets)).zip(0..)
        {
            walk.first_round(self, nearest, (points, number as usize, scores), buffers, |probe| {
                visits.push((probe, number))
            });
            nearest.lap(|timing| &mut timing.hashing);
        }
        self.scan_in_order(visits, walks, searches)?;
        self.measure(walks, searches, buffers, false)?;
        for ((walk, nearest), scores) in walks.iter_mut().zip(&*searches).zip(scores.chunks(buckets)) {
            walk.keep_centres(self, nearest, scores, buffers);
        }
        Ok(())
    }

    /// Each search meets its buckets in the order of their numbers, alone or in a batch.
    fn scan(&self, visits: &[(Probe, u32)], walks: &mut [Walk], searches: &mut [Nearest]) -> Result<()> {
        let buckets = self.part.manifest.shape.buckets;
        if self.is_alone || visits.len() < buckets / 4 {
            return self.scan_in_order(visits, walks, searches);
        }
        let grouped = grouped(buckets, visits.len(), |visit| visits[visit].0.bucket);
        self.scan_in_order(&grouped.iter().map(|&visit| visits[visit as usize]).collect::<Vec<_>>(), walks, searches)
    }

    fn scan_in_order(&self, visits: &[(Probe, u32)], walks: &mut [Walk], searches: &mut [Nearest]) -> Result<()> {
        if let Some((first, _)) = visits.first() {
            self.lists.ahead(first.bucket)?[0].fetch();
        }
        let (mut done, mut requested) = (0, if self.part.is_cold() { 0 } else { usize::MAX });
        for sharers in visits.chunk_by(|a, b| a.0.bucket == b.0.bucket) {
            if requested < visits.len().min(done + VISITS_REQUESTED / 2) {
                let due = &visits[requested.max(done)..visits.len().min(done + VISITS_REQUESTED)];
                self.lists.request(due.chunk_by(|a, b| a.0.bucket == b.0.bucket).map(|same| same[0].0.bucket))?;
                requested = done + VISITS_REQUESTED;
            }
            let (bucket, next) = (sharers[0].0.bucket, visits.get(done + sharers.len()));
            let lists = self.lists.of(bucket)?;
            // The next bucket comes from memory while this one is scanned.
            let mut following = next.map_or(Ok(Default::default()), |(next, _)| self.lists.ahead(next.bucket))?;
            next.iter().for_each(|(next, _)| prefetch_all(&self.centroids.squares[next.bucket as usize]));
            for (turn, &(probe, number)) in sharers.iter().enumerate() {
                done += 1;
                if !self.is_alone {
                    visits.get(done + 1).into_iter().for_each(|&(_, later)| walks[later as usize].prefetch());
                    visits.get(done).into_iter().for_each(|&(_, next)| walks[next as usize].prefetch_for_scan());
                }
                let ahead = following.each_mut().map(|list| list.take_share(sharers.len() - turn));
                walks[number as usize].scan(self, probe, lists.iter().flatten().map(|list| &list[..]).zip(ahead));
            }
        }
        searches.iter_mut().for_each(|nearest| nearest.lap(|timing| &mut timing.scanning));
        Ok(())
    }

    /// Measures the rows that are likely to be results, or at the end all that could be. One search's rows come from
    /// memory while those of the one before are measured.
    fn measure(
        &self,
        walks: &mut [Walk],
        searches: &mut [Nearest],
        buffers: &mut Buffers,
        is_last: bool,
    ) -> Result<()> {
        for number in 0..=walks.len() {
            walks.get(number + 1).into_iter().for_each(Walk::prefetch_for_measure);
            if number < walks.len() {
                walks[number].pick(self, &mut searches[number], buffers, is_last)?;
            }
            if let Some(before) = number.checked_sub(1) {
                walks[before].measure(self, &mut searches[before], buffers, is_last)?;
                searches[before].lap(|timing| &mut timing.measuring);
            }
        }
        Ok(())
    }
}
