//! Which rows are kept: each in turn, unless it is near one that is kept already.

use super::buckets::{Crowd, Edge, Joiner, Scratch, Shelf};
use crate::types::{Reporter, Result, Stage};

/// For each distinct row, the kept row that stands for it and its distance. A kept row stands for itself.
/// In a crowd, a row is compared with the kept rows alone, which are few where the rows are alike.
pub fn leaders(joiner: &Joiner, edges: &[Edge], crowds: &[Crowd], progress: &Reporter) -> Result<Vec<(u32, f32)>> {
    let rows = joiner.corpus.len();
    let mut crowds_of = vec![Vec::new(); if crowds.is_empty() { 0 } else { rows }];
    crowds
        .iter()
        .zip(0..)
        .for_each(|(crowd, i): (_, u32)| crowd.rows.iter().for_each(|&row| crowds_of[row as usize].push(i)));
    let mut kept: Vec<Shelf> = crowds.iter().map(|_| Shelf::default()).collect();
    let (mut leaders, mut scratch, mut candidates) =
        (Vec::<(u32, f32)>::with_capacity(rows), Scratch::default(), Vec::new());
    let mut edges = edges.chunk_by(|a, b| a.later == b.later).peekable();
    for row in 0..rows as u32 {
        if row % 4096 == 0 {
            progress.report(Stage::Grouping, row as usize, rows)?;
        }
        let own_crowds = crowds_of.get(row as usize).map_or(&[][..], Vec::as_slice);
        candidates.clear();
        own_crowds
            .iter()
            .for_each(|&i| candidates.extend(joiner.candidates((&kept[i as usize], usize::MAX), row, &mut scratch)));
        candidates.sort_unstable();
        candidates.dedup();
        let listed = edges.next_if(|edges| edges[0].later == row).unwrap_or_default().iter().copied();
        let near = listed.filter(|edge| leaders[edge.earlier as usize].0 == edge.earlier);
        let near = near.chain(candidates.iter().filter_map(|&earlier| joiner.edge(earlier, row)));
        let nearest = near.min_by(|a, b| a.distance.total_cmp(&b.distance).then(a.earlier.cmp(&b.earlier)));
        if nearest.is_none() {
            own_crowds.iter().for_each(|&i| joiner.shelve(&mut kept[i as usize], row));
        }
        leaders.push(nearest.map_or((row, 0.0), |edge| (edge.earlier, edge.distance)));
    }
    Ok(leaders)
}
