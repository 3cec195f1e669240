//! What the searches of one call have in common.

use super::super::centroids::Centroids;
use super::super::plan::{codes_scanned, standard_errors};
use super::effort::{Effort, MEASURED_K};
use super::nodes::{LINE, Nodes};
use crate::kernels::{BLOCK_ROWS, block_bytes};
use crate::kinds::interface::Task;
use crate::kinds::shared::{Plan, Table, expected_candidates};
use crate::part::Part;
use crate::types::{Result, Route};

#[derive(Clone, Copy)]
pub struct Guide<'a> {
    pub part: &'a Part,
    pub centroids: &'a Centroids,
    pub nodes: Nodes<'a>,
    /// The first table. The second finds rows in nearby buckets, which the links do for less.
    pub table: &'a Table,
    /// The part of each centre's score that no query changes.
    pub offsets: &'a [f32],
    /// The rank of the result that the links are followed by.
    pub k: usize,
    pub effort: Effort<'a>,
    /// What each sketch's estimate is granted.
    pub standard_errors: f32,
    /// A search that has read more lines gives up, because another route costs less.
    pub most_lines: usize,
}

impl<'a> Guide<'a> {
    /// `None` for a part without links, or with no calibration for them.
    pub fn new(task: Task<'a>, centroids: &'a Centroids, k: usize, effort: Option<Effort<'a>>) -> Result<Option<Self>> {
        let (Task { postings, calibration, plan }, part) = (task, &*task.postings.part);
        let (manifest, offsets) = (&part.manifest, &calibration.offsets[..]);
        let half_of_all = codes_scanned(manifest) / 2;
        // The cost of the links explodes for the hardest queries, and that of the buckets does not.
        let usual = expected_candidates(calibration, k, plan.missed.into()) as usize;
        let is_measuring = matches!(effort, Some(Effort::Factor(_)));
        let blocks = if is_measuring { half_of_all } else { half_of_all.min(usual.saturating_mul(3)) } / BLOCK_ROWS;
        let guide = |(nodes, effort)| Guide {
            part,
            centroids,
            nodes,
            table: &postings.tables[0],
            offsets,
            k: k.max(MEASURED_K[0]),
            effort,
            standard_errors: standard_errors(manifest, Plan { route: Route::Buckets, ..plan }),
            most_lines: blocks * block_bytes(manifest.shape.code_bits) / LINE,
        };
        let is_usable = offsets.len() == manifest.shape.buckets && !manifest.has_spreads();
        Ok(Nodes::of(postings)?.zip(effort).filter(|_| is_usable).map(guide))
    }
}
