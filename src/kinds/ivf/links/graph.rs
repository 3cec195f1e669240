//! Linking the rows, by searching the part for each of them.
//!
//! Of a row's nearest others it keeps those that no nearer one stands in for (the rule of DiskANN), so that its links
//! lead in many directions. Then every link is offered to its target too, or few would lead to a remote row.

use std::ops::Range;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::super::centroids::Centroids;
use super::nodes::{links_per_row, sketch};
use crate::format::SegmentKind;
use crate::kernels::{Measure, sketch_bytes};
use crate::kinds::interface::{Model, Task};
use crate::kinds::shared::Plan;
use crate::part::Part;
use crate::scoring::{Nearest, Subject};
use crate::storage::Writer;
use crate::storage::spill::{Item, Job, Sorted, Spill};
use crate::types::{Position, Result, Route, Stage};

/// In a smaller part the buckets are as fast.
const FEWEST_ROWS: usize = 30_000;
/// Linking a row costs more as the buckets grow. In a larger part it would take over ten times as long as all the rest of the build.
const MOST_ROWS: usize = 3_000_000;
/// The nearest others that a row's links are chosen from, and the share of those that its search may miss.
const NEAREST: usize = 32;
const MISSED: f32 = 0.25;
/// With those that link to it, a row has at most this many to choose from.
const MOST_CANDIDATES: usize = 64;
/// A link stands in for a candidate whose squared distance from the row is more than this many times that from the link.
const OCCLUSION: f32 = 1.2;
/// Rows that lie together probe the same buckets, so they are searched together.
const PIECE: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Link {
    /// The bits of the squared distance in the hashing space, which order as it does.
    square: u32,
    to: Position,
}

struct Linker<'a> {
    model: &'a dyn Model,
    centroids: &'a Centroids,
    task: Task<'a>,
    part: &'a Part,
    links: usize,
}

pub fn write(model: &dyn Model, centroids: &Centroids, task: Task, job: &Job, writer: &mut Writer) -> Result<bool> {
    let (part, Job { room, workers, progress }) = (&*task.postings.part, *job);
    let rows = part.manifest.hashed_rows();
    // Under inner product a row's own neighbours say little of what a query finds beside it.
    let suits = (FEWEST_ROWS..=MOST_ROWS).contains(&rows) && !part.manifest.has_spreads();
    let Some(links) = links_per_row(&part.manifest).filter(|_| suits) else { return Ok(false) };
    let (linker, mut forward) = (Linker { model, centroids, task, part, links }, Spill::new(room));
    workers.stream(
        rows,
        PIECE,
        |some| linker.forward(some),
        |lists, done| {
            forward.append(&lists?[..])?;
            progress.report(Stage::Linking, 4 * done, 5 * rows)
        },
    )?;
    let forward = forward.finish()?;
    let forward = forward.values::<Link>();
    let reversed = forward.chunks(links).zip(0..).flat_map(|(list, from)| {
        let reversed =
            move |link: &Link| Item { key: u64::from(link.to) << 32 | u64::from(link.square), bytes: &[], tag: from };
        list.iter().filter(move |link| link.to != from).map(reversed)
    });
    let reversed = Sorted::new(room, workers, reversed)?;
    let (mut reversed, wave) = (reversed.iter().peekable(), 64 * PIECE);
    let bytes = rows * (sketch_bytes(part.manifest.shape.code_bits) + 4 * links);
    writer.segment((SegmentKind::Links, 0), bytes, |segment| {
        for start in (0..rows).step_by(wave) {
            let mut lists: Vec<Vec<Link>> =
                forward.chunks(links).skip(start).take(wave).map(<[Link]>::to_vec).collect();
            while let Some(Item { key, tag, .. }) = reversed.next_if(|item| ((item.key >> 32) as usize) < start + wave)
            {
                let list = &mut lists[(key >> 32) as usize - start];
                list.extend((list.len() < links + MOST_CANDIDATES).then_some(Link { square: key as u32, to: tag }));
            }
            let nodes = |some: Range<usize>| linker.nodes(start + some.start, &lists[some]);
            workers.stream(lists.len(), PIECE, nodes, |nodes, _| segment.write(&nodes?))?;
            progress.report(Stage::Linking, 4 * rows + start + lists.len(), 5 * rows)?;
        }
        Ok(())
    })?;
    Ok(true)
}

impl Linker<'_> {
    fn square(&self, distance: f64) -> f32 {
        self.centroids.space.squared(distance) as f32
    }

    /// The links of some rows to their nearest others, each list filled up with links to its own row.
    fn forward(&self, positions: Range<usize>) -> Result<Vec<Link>> {
        let (part, positions) = (self.part, positions.start as Position..positions.end as Position);
        let rows = positions.clone().map(|position| part.vector(position)).collect::<Result<Vec<_>>>()?;
        let start = |row| Nearest::new(part, None, Subject::Vector(row), NEAREST + 1, &[]);
        let mut searches: Vec<_> = rows.iter().map(|row| start(&row[..])).collect();
        // Whatever a search finds will do, so one that the buckets cannot serve goes no further.
        let plan = Plan { worst_rank: 10, ..Plan::forced(Route::Buckets, MISSED) };
        part.segments
            .source
            .paging
            .watch(rows.len(), || self.model.search(Task { plan, ..self.task }, &mut searches))?;
        let mut all = Vec::with_capacity(rows.len() * self.links);
        for (nearest, own) in searches.iter_mut().zip(positions) {
            let found = nearest.ranked()?.iter().filter(|&&(_, to)| to != own);
            let mut list = found.map(|&(distance, to)| Link { square: self.square(distance).to_bits(), to }).collect();
            self.prune(&mut list, false)?;
            list.resize(self.links, Link { square: 0, to: own });
            all.extend(list);
        }
        Ok(all)
    }

    /// The records of the rows from `first` on, each with the best of its candidates.
    fn nodes(&self, first: usize, candidates: &[Vec<Link>]) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for (list, own) in candidates.iter().zip(first as Position..) {
            let mut list: Vec<Link> = list.iter().copied().filter(|link| link.to != own).collect();
            list.sort_unstable_by_key(|link| link.to);
            list.dedup_by_key(|link| link.to);
            list.sort_unstable();
            list.truncate(MOST_CANDIDATES);
            if list.len() > self.links {
                self.prune(&mut list, true)?;
            }
            list.resize(self.links, Link { square: 0, to: own });
            sketch(self.part, self.centroids, own, &mut bytes)?;
            bytes.extend(list.iter().flat_map(|link| link.to.to_le_bytes()));
        }
        Ok(bytes)
    }

    /// Of candidates that come nearest first, keeps those that no kept one stands in for, as many as a row has links.
    /// With `fills`, the least occluded of the others take the places that are left.
    fn prune(&self, candidates: &mut Vec<Link>, fills: bool) -> Result<()> {
        let (Part { kernel, manifest, .. }, mut kept, mut vector) = (self.part, Vec::new(), Vec::new());
        let read = |&link: &Link| Ok((link, self.part.row(link.to)?, 0.0f32));
        let mut open = candidates.iter().map(read).collect::<Result<Vec<_>>>()?;
        while kept.len() < self.links {
            let least = || (0..open.len()).min_by(|&a, &b| open[a].2.total_cmp(&open[b].2));
            let Some(next) = open.iter().position(|candidate| candidate.2 <= OCCLUSION).or_else(least) else { break };
            let (link, row, _) = open.remove(next);
            kept.push(link);
            vector.clear();
            manifest.element.decode(&row, manifest.dim, &mut vector);
            let measure = Measure::new(*kernel, manifest.metric(), manifest.element, &vector);
            for (other, row, occlusion) in open.iter_mut().filter(|candidate| candidate.0 > link) {
                let between = self.square(measure.distance(row));
                // A copy of a link adds nothing, even where both are copies of the row.
                *occlusion =
                    occlusion.max(if between > 0.0 { f32::from_bits(other.square) / between } else { f32::MAX });
            }
            open.retain(|candidate| fills || candidate.2 <= OCCLUSION);
        }
        *candidates = kept;
        Ok(())
    }
}
