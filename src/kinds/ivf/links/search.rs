//! Searching by the links, a few queries at a time.

use std::cell::RefCell;

use super::super::centroids::Centroids;
use super::effort::Effort;
use super::guide::Guide;
use super::trail::{State, Trail};
use crate::kinds::interface::Task;
use crate::scoring::Nearest;
use crate::types::Result;

/// Queries whose steps take turns.
const GROUP: usize = 4;

thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());

#[derive(Default)]
pub struct Scratch {
    trails: [Trail; GROUP],
    vector: Vec<f32>,
}

impl Scratch {
    /// Starts a trail for each of a group of searches. A query that lies too far out for any estimate is lost at once.
    pub fn start(&mut self, guide: &Guide, searches: &mut [Nearest]) -> Result<&mut [Trail]> {
        let trails = &mut self.trails[..searches.len()];
        for (trail, nearest) in trails.iter_mut().zip(searches) {
            let is_faithful = guide.centroids.place(guide.part.kernel, nearest.query(), &mut self.vector);
            trail.start(guide, &self.vector, nearest.own)?;
            trail.state = if is_faithful { State::Following } else { State::Lost };
            nearest.lap(|timing| &mut timing.hashing);
        }
        Ok(trails)
    }

    /// Follows each of those trails to its end.
    pub fn search(&mut self, guide: &Guide, searches: &mut [Nearest]) -> Result<&[Trail]> {
        let trails = self.start(guide, searches)?;
        while trails.iter().any(|trail| !matches!(trail.state, State::Done | State::Lost)) {
            for (trail, nearest) in trails.iter_mut().zip(&mut *searches) {
                match trail.state {
                    State::Following => trail.step(guide, nearest)?,
                    State::Measuring => trail.measure(guide, nearest)?,
                    _ => {}
                }
                if trail.state == State::Arrived {
                    trail.pick(guide, nearest);
                }
            }
        }
        trails.iter().zip(searches).for_each(|(trail, nearest)| trail.count(guide, nearest));
        Ok(trails)
    }
}

/// Returns the numbers of the searches that could not be served this way.
pub fn search(task: Task, centroids: &Centroids, searches: &mut [Nearest]) -> Result<Vec<usize>> {
    let k = searches.first().map_or(1, Nearest::k);
    let guide = Guide::new(task, centroids, k, Effort::new(task.calibration, task.plan, k))?;
    let Some(guide) = guide else { return Ok((0..searches.len()).collect()) };
    SCRATCH.with_borrow_mut(|scratch| {
        let mut unserved = Vec::new();
        for (group, first) in searches.chunks_mut(GROUP).zip((0..).step_by(GROUP)) {
            let trails = scratch.search(&guide, group)?.iter().zip(first..);
            unserved.extend(trails.filter(|(trail, _)| trail.state == State::Lost).map(|(_, number)| number));
        }
        Ok(unserved)
    })
}
