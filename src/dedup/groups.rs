//! Which rows are kept: each in turn, unless it is near one that is kept already.

use super::buckets::{Crowds, Joiner};
use super::candidates::CodeList;
use super::{Bits, Edge};
use crate::storage::Mapping;
use crate::storage::spill::{Item, Job, Sorted, Spill};
use crate::types::{Result, Stage};

/// An edge from a kept row to each row that is dropped for it. These are between rows, not ranks.
pub fn dropped(
    joiner: &Joiner,
    edges: &[Edge],
    crowds: &Crowds,
    &Job { room, workers, progress }: &Job,
) -> Result<Mapping> {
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
