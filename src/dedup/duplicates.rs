//! What a join found, and which rows are kept: each in turn, unless it is near one that is kept already.

use super::buckets::{Crowds, Joiner};
use super::candidates::CodeList;
use super::{Bits, Edge};
use crate::storage::spill::{Item, Job, Sorted, Spill};
use crate::storage::{Mapping, ScratchWatch};
use crate::types::{Result, Stage};

/// Two rows within the radius.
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
    pub(super) joiner: Joiner,
    pub(super) edges: Mapping,
    pub(super) crowds: Crowds,
    /// The edges from kept rows to dropped ones: by the dropped row, and by the kept one.
    pub(super) by_dropped: Mapping,
    pub(super) by_kept: Mapping,
    pub(super) scratch: ScratchWatch,
}

impl Duplicates {
    /// A large result is read from temporary files. This fails if their disk has, and then what was read is void.
    /// [`Duplicates::pairs`] asks by itself.
    pub fn check(&self) -> Result<()> {
        self.scratch.check()
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.joiner.corpus.len()
    }

    /// Empty texts and sets, and zero rows under cosine. They are like nothing, and are kept.
    pub fn empty_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.rows()).filter(|&row| self.joiner.corpus.is_empty(row))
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

    /// Hands `take` every pair that was found, once, in a fixed order. Where `n` rows are alike, there are about `n²/2`.
    pub fn pairs(&self, mut take: impl FnMut(Pair) -> Result<()>) -> Result<()> {
        self.scratch.run(|| self.list_pairs(|pair| self.check().and_then(|()| take(pair))))
    }

    fn list_pairs(&self, mut take: impl FnMut(Pair) -> Result<()>) -> Result<()> {
        let (corpus, copies) = (&self.joiner.corpus, self.joiner.corpus.copies());
        let rows_like = |rank: u32| {
            let own = copies[copies.partition_point(|copy| copy.earlier < rank)..].iter();
            let own = own.take_while(move |copy| copy.earlier == rank).map(|copy| copy.later);
            [rank].into_iter().chain(own).map(|rank| corpus.row(rank))
        };
        let mut give = |x: usize, y: usize, distance| take(Pair { a: x.min(y), b: x.max(y), distance });
        for rows in copies.chunk_by(|x, y| x.earlier == y.earlier).map(|same| rows_like(same[0].earlier)) {
            rows.clone().enumerate().try_for_each(|(i, y)| rows.clone().take(i).try_for_each(|x| give(x, y, 0.0)))?;
        }
        let mut expand = |Edge { earlier, later, distance }| {
            let others = rows_like(later);
            rows_like(earlier).try_for_each(|x| others.clone().try_for_each(|y| give(x, y, distance)))
        };
        self.edges.values().iter().copied().try_for_each(&mut expand)?;
        self.crowds.iter().try_for_each(|crowd| self.joiner.list_crowd(crowd, &mut expand))
    }
}

/// An edge from a kept row to each row that is dropped for it. These are between rows, not ranks.
pub fn dropped(joiner: &Joiner, edges: &[Edge], crowds: &Crowds, job: &Job) -> Result<Mapping> {
    let Job { room, workers, progress } = *job;
    let (corpus, codes, mut dropped) = (&joiner.corpus, joiner.codes(), Spill::new(room));
    let members = crowds
        .iter()
        .zip(0..)
        .flat_map(|((_, ranks), tag)| ranks.iter().map(move |&rank| Item { key: rank.into(), bytes: &[], tag }));
    let members = Sorted::new(room, workers, members)?;
    let (mut members, mut copies) = (members.iter().peekable(), corpus.copies().iter().peekable());
    let mut edges = edges.chunk_by(|a, b| a.later == b.later).peekable();
    // In a crowd, a row is compared with the kept rows alone, which are few where the rows are alike.
    let mut lists: Vec<CodeList> = crowds.iter().map(|_| CodeList::default()).collect();
    let (mut kept, mut own_crowds, mut candidates) = (Bits::new(corpus.len()), Vec::new(), Vec::new());
    for rank in 0..corpus.len() as u32 {
        if rank % 4096 == 0 {
            progress.report(Stage::Grouping, rank as usize, corpus.len())?;
        }
        own_crowds.clear();
        own_crowds.extend(std::iter::from_fn(|| {
            members.next_if(|member| member.key == u64::from(rank)).map(|m| m.tag as usize)
        }));
        candidates.clear();
        own_crowds.iter().for_each(|&crowd| candidates.extend(lists[crowd].candidates(codes, rank)));
        candidates.sort_unstable();
        candidates.dedup();
        let listed = edges.next_if(|edges| edges[0].later == rank).unwrap_or_default().iter().copied();
        let near = listed.filter(|edge| kept.contains(edge.earlier));
        let near = near.chain(candidates.iter().filter_map(|&earlier| joiner.edge(earlier, rank)));
        let nearest = near.min_by(|a, b| a.distance.total_cmp(&b.distance).then(a.earlier.cmp(&b.earlier)));
        if nearest.is_none() {
            kept.insert(rank);
            own_crowds.iter().for_each(|&crowd| lists[crowd].add(codes, rank));
        }
        let (leader, distance) = nearest.map_or((rank, 0.0), |edge| (edge.earlier, edge.distance));
        let own_copies = std::iter::from_fn(|| copies.next_if(|copy| copy.earlier == rank));
        for Edge { later, .. } in nearest.iter().chain(own_copies) {
            dropped.append(&Edge { earlier: corpus.row(leader) as u32, later: corpus.row(*later) as u32, distance })?;
        }
    }
    dropped.finish()
}
