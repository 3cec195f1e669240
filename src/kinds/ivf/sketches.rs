//! Better estimates for a filtered search, from the sketches that lie beside the links.
//!
//! Its results are further away and closer together than those of other searches, so sign codes rule out fewer rows.

use super::links::Nodes;
use super::plan::{normal_quantile, suits_sketches};
use crate::kernels::{Hits, SketchQuery};
use crate::kinds::shared::{Plan, Postings};
use crate::part::Part;
use crate::types::{Position, Result};

#[derive(Clone, Copy)]
pub struct Sketches<'a> {
    nodes: Nodes<'a>,
    part: &'a Part,
    /// What each estimate is granted.
    standard_errors: f32,
}

impl<'a> Sketches<'a> {
    pub fn of(postings: &'a Postings, plan: Plan) -> Result<Option<Self>> {
        let (part, standard_errors) = (&*postings.part, normal_quantile(plan.missed / 4.0));
        let nodes = Nodes::of(postings)?
            .filter(|_| suits_sketches(&part.manifest) && !part.manifest.has_spreads() && !part.is_distant());
        Ok(nodes.map(|nodes| Sketches { nodes, part, standard_errors }))
    }

    /// Replaces the estimates of the hits with these numbers.
    pub fn refine(&self, query: &SketchQuery, hits: &mut Hits, numbers: &[u32]) -> Result<()> {
        const AT_ONCE: usize = 16;
        let positions: Vec<Position> = numbers.iter().map(|&hit| hits.positions[hit as usize]).collect();
        let (mut later, mut estimates) = (positions.chunks(AT_ONCE), Vec::with_capacity(AT_ONCE));
        let mut prefetch = || self.nodes.prefetch_sketches(later.next().unwrap_or_default(), self.part.is_cold());
        prefetch();
        for (positions, numbers) in positions.chunks(AT_ONCE).zip(numbers.chunks(AT_ONCE)) {
            prefetch();
            let sketches = self.nodes.gather(positions)?;
            query.estimate(self.part.kernel, sketches.iter(), &mut estimates);
            for ((sketch, &estimate), &hit) in sketches.iter().zip(&estimates).zip(numbers) {
                let error = query.error(sketch);
                let least = estimate - self.standard_errors * query.standard_error(estimate, error * error);
                // NaN comes of a row that no estimate holds for.
                (hits.least[hit as usize], hits.likely[hit as usize]) = (least.max(f32::MIN), estimate.min(f32::MAX));
            }
        }
        Ok(())
    }
}
