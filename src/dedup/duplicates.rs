//! What a join found, and which rows are kept: each in turn, unless it is near one that is kept already.

use std::ops::Range;

use super::DedupOptions;
use super::corpus::{Bits, Corpus, Edge, Work};
use super::crowds::Crowds;
use super::measure::{Measured, Measurer};
use super::options::SORTING_SHARE;
use crate::storage::spill::{Room, Spill, sort_records};
use crate::storage::{Mapping, ScratchWatch};
use crate::types::{Progress, Pulse, Reporter, Result, Stage, Workers};

/// Two rows, and how far apart they are.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Pair {
    /// The earlier row; where one of the two is dropped, the kept one.
    pub a: usize,
    /// The other.
    pub b: usize,
    /// The exact distance between them.
    pub distance: f32,
}

fn pair(edge: &Edge) -> Pair {
    Pair { a: edge.earlier as usize, b: edge.later as usize, distance: edge.distance }
}

/// The near-duplicates among some rows. A row is dropped only if it is within the radius of a row that is kept, so a
/// chain of small differences removes nothing unlike.
pub struct Duplicates {
    options: DedupOptions,
    corpus: Corpus,
    /// These three are between ranks. The copies are by their originals, and the edges by their later ranks.
    copies: Mapping,
    edges: Mapping,
    misses: Vec<Edge>,
    crowds: Crowds,
    /// The edges from kept rows to dropped ones: by the dropped row, and by the kept one.
    by_dropped: Mapping,
    by_kept: Mapping,
    scratch: ScratchWatch,
}

/// All that a join has found, before any row is dropped.
pub(super) struct Joined {
    pub options: DedupOptions,
    pub corpus: Corpus,
    pub copies: Mapping,
    pub crowds: Crowds,
    pub measured: Measured,
}

impl Duplicates {
    pub(super) fn new(joined: Joined, scratch: ScratchWatch, work: &Work) -> Result<Self> {
        let Joined { options, corpus, copies, crowds, measured: Measured { edges, misses } } = joined;
        let sort = |edges: &Mapping, key: fn(&Edge) -> (u32, u32)| {
            work.pulse.check().and_then(|()| sort_records(work.room, work.workers, edges.values(), key))
        };
        let edges = sort(&edges.finish()?, |edge| (edge.later, edge.earlier))?;
        let dropped = dropped(&corpus, edges.values(), copies.values(), &crowds, work)?;
        let (by_dropped, by_kept) = (sort(&dropped, |it| (it.later, 0))?, sort(&dropped, |it| (it.earlier, it.later))?);
        Ok(Duplicates { options, corpus, copies, edges, misses, crowds, by_dropped, by_kept, scratch })
    }

    /// What was asked for.
    pub fn options(&self) -> &DedupOptions {
        &self.options
    }

    /// A large result is read from temporary files. This fails if their disk has, and then what was read is void.
    /// [`Duplicates::pairs`] asks by itself.
    pub fn check(&self) -> Result<()> {
        self.scratch.check()
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.corpus.len()
    }

    /// Empty texts and sets, and zero rows under cosine. They are like nothing, and are kept.
    pub fn empty_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.rows()).filter(|&row| self.corpus.is_empty(row))
    }

    /// If `row` is dropped, the pair of the row that is kept for it and `row`.
    pub fn duplicate_of(&self, row: usize) -> Option<Pair> {
        let edges = self.by_dropped.values::<Edge>();
        edges.binary_search_by_key(&row, |edge| edge.later as usize).ok().map(|at| pair(&edges[at]))
    }

    /// That pair for every dropped row, in the order of the kept rows.
    pub fn dropped(&self) -> impl ExactSizeIterator<Item = Pair> + Clone {
        self.by_kept.values().iter().map(pair)
    }

    /// Each kept row that has duplicates, followed by them. The groups are in the order of their kept rows.
    pub fn groups(&self) -> Vec<Vec<usize>> {
        let groups = self.by_kept.values::<Edge>().chunk_by(|x, y| x.earlier == y.earlier);
        groups
            .map(|edges| [pair(&edges[0]).a].into_iter().chain(edges.iter().map(|edge| pair(edge).b)).collect())
            .collect()
    }

    /// The rows in the group that `row` is kept for or dropped from; 1 if it has no duplicates.
    pub fn group_size(&self, row: usize) -> usize {
        let (kept, edges) = (self.duplicate_of(row).map_or(row, |pair| pair.a), self.by_kept.values::<Edge>());
        let before = |row: usize| edges.partition_point(|edge| (edge.earlier as usize) < row);
        1 + before(kept + 1) - before(kept)
    }

    /// A few of the pairs that were measured and lie just beyond the radius, the nearest first.
    pub fn near_misses(&self) -> impl Iterator<Item = Pair> {
        let row = |rank: u32| self.corpus.row(rank) as usize;
        self.misses.iter().map(move |edge| Pair { a: row(edge.earlier), b: row(edge.later), distance: edge.distance })
    }

    /// Hands `take` every pair that was found, once. Where `n` rows are alike, there are about `n²/2`. Their order is fixed,
    /// but for those among more pages under one header than the memory holds.
    pub fn pairs(&self, take: impl FnMut(Pair) -> Result<()>) -> Result<()> {
        self.pairs_with_progress(Reporter::default(), take)
    }

    /// As [`Duplicates::pairs`], with reports. The pairs among many like rows are measured only now, which can take long.
    pub fn pairs_with_progress(
        &self,
        progress: impl Progress + 'static,
        mut take: impl FnMut(Pair) -> Result<()>,
    ) -> Result<()> {
        let progress = Reporter::new(progress);
        self.scratch.run(|| self.list_pairs(&progress, |pair| self.check().and_then(|()| take(pair))))
    }

    fn list_pairs(&self, progress: &Reporter, mut take: impl FnMut(Pair) -> Result<()>) -> Result<()> {
        let (corpus, copies) = (&self.corpus, self.copies.values::<Edge>());
        let rows_like = |rank: u32| {
            let own = copies[copies.partition_point(|copy| copy.earlier < rank)..].iter();
            let own = own.take_while(move |copy| copy.earlier == rank).map(|copy| copy.later);
            [rank].into_iter().chain(own).map(|rank| corpus.row(rank) as usize)
        };
        let mut given = 0usize;
        let mut give = |x: usize, y: usize, distance| {
            given += 1;
            if given.is_multiple_of(1 << 16) {
                progress.report(Stage::Measuring, 0, 1)?;
            }
            take(Pair { a: x.min(y), b: x.max(y), distance })
        };
        for rows in copies.chunk_by(|x, y| x.earlier == y.earlier).map(|same| rows_like(same[0].earlier)) {
            rows.clone().enumerate().try_for_each(|(i, y)| rows.clone().take(i).try_for_each(|x| give(x, y, 0.0)))?;
        }
        let mut expand = |&Edge { earlier, later, distance }: &Edge| {
            let others = rows_like(later);
            rows_like(earlier).try_for_each(|x| others.clone().try_for_each(|y| give(x, y, distance)))
        };
        let in_crowd = |edge: &Edge| self.crowds.sets.as_ref().is_some_and(|it| it.labels.of(edge.later).is_some());
        self.edges.values().iter().filter(|edge| !in_crowd(edge)).try_for_each(&mut expand)?;

        let room = Room::default().within(self.options.memory)?;
        if let Some(crowds) = &self.crowds.sets {
            let workers = corpus.measuring(&Workers::new(self.options.threads, usize::MAX)?, &room)?;
            let (mut sweeps, room) = (crowds.pairs(corpus), room.share(SORTING_SHARE));
            let mut next = |pulse: &Pulse| sweeps.next(&Work { room: &room, workers: &workers, pulse });
            while let Some(edges) = progress.watch(Stage::Measuring, 1, &mut next)? {
                edges.iter().try_for_each(&mut expand)?;
            }
        }

        let mut scan = self.crowds.vectors.scan(corpus.radius);
        let ranks = std::mem::take(&mut scan.ranks);
        ranks.iter().for_each(|&rank| scan.keep(rank));
        let workers = corpus.measuring(&Workers::new(self.options.threads, ranks.len())?, &room)?;
        // Each row of a wave may have an edge to every other row.
        for wave in ranks.chunks((room.bytes() / 64 / ranks.len().max(1)).clamp(workers.count(), 4096)) {
            let edges = progress.watch(Stage::Measuring, 1, |pulse| {
                each_rank(wave, corpus, &workers, |rank, measurer| scan.all(rank, measurer, pulse))
            })?;
            edges.iter().flatten().try_for_each(&mut expand)?;
        }
        Ok(())
    }
}

/// What `find` makes of each of some ranks, on every core.
fn each_rank<T: Send>(
    ranks: &[u32],
    corpus: &Corpus,
    workers: &Workers,
    find: impl Fn(u32, &mut Measurer) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let find_some = |some: Range<usize>| {
        let mut measurer = Measurer::new(corpus);
        ranks[some].iter().map(|&rank| find(rank, &mut measurer)).collect::<Vec<_>>()
    };
    workers.map(0..ranks.len(), ranks.len().div_ceil(8 * workers.count()), find_some).into_iter().flatten().collect()
}

/// An edge from a kept row to each row that is dropped for it. These are between rows, not ranks.
fn dropped(corpus: &Corpus, edges: &[Edge], copies: &[Edge], crowds: &Crowds, work: &Work) -> Result<Mapping> {
    /// This many rows of crowds are compared with those kept before them on every core, and then with each other.
    const WAVE: usize = 256;
    let (&Work { room, workers, pulse }, mut scan) = (work, crowds.vectors.scan(corpus.radius));
    let (mut copies, mut edges) = (copies.iter().peekable(), edges.chunk_by(|a, b| a.later == b.later).peekable());
    let (mut kept, mut dropped, mut measurer) = (Bits::new(corpus.len()), Spill::new(room), Measurer::new(corpus));
    let (mut scanned, mut before_wave) = (0, Vec::new());
    for rank in 0..corpus.len() as u32 {
        let (is_scanned, mut in_crowd) = (scan.ranks.get(scanned) == Some(&rank), None);
        if is_scanned {
            let wave = &scan.ranks[scanned / WAVE * WAVE..scan.ranks.len().min(scanned / WAVE * WAVE + WAVE)];
            let earliest = |ranks, measurer: &mut Measurer| scan.earliest(ranks, measurer, pulse);
            if scanned % WAVE == 0 {
                before_wave = each_rank(wave, corpus, workers, |rank, measurer| earliest(0..rank, measurer))?;
            }
            in_crowd = before_wave[scanned % WAVE]
                .map_or_else(|| earliest(wave[0]..rank, &mut measurer), |it| Ok(Some(it)))?;
            scanned += 1;
        }
        let listed = edges.next_if(|edges| edges[0].later == rank).unwrap_or_default().iter().copied();
        let near = listed.filter(|edge| kept.contains(edge.earlier)).chain(in_crowd);
        let nearest = near.min_by(|a, b| a.distance.total_cmp(&b.distance).then(a.earlier.cmp(&b.earlier)));
        if nearest.is_none() {
            kept.insert(rank);
            is_scanned.then(|| scan.keep(rank));
        }
        let (leader, distance) = nearest.map_or((rank, 0.0), |edge| (edge.earlier, edge.distance));
        let own_copies = std::iter::from_fn(|| copies.next_if(|copy| copy.earlier == rank));
        for Edge { later, .. } in nearest.iter().chain(own_copies) {
            dropped.append(&Edge { earlier: corpus.row(leader), later: corpus.row(*later), distance })?;
        }
        if rank % 4096 == 4095 {
            pulse.advance(4096)?;
        }
    }
    dropped.finish()
}
