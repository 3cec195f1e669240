//! Maximal marginal relevance (MMR): of a search's results, those that are near the query and far from each other.

use super::Index;
use crate::kernels::{Measure, set_distance};
use crate::part::Part;
use crate::query::Found;
use crate::storage::rounds;
use crate::types::{Element, Id, Position, Result, Shingler, checkpoint};

/// The rows to choose from, ready to be measured against each other.
enum Candidates<'a> {
    Vectors(Vec<(&'a Part, Position)>),
    Sets(Vec<Vec<u64>>),
}

impl<'a> Candidates<'a> {
    fn of(index: &'a Index, ids: &[Id]) -> Result<Self> {
        let place = |id: &Id| {
            let (part, position) = index.locate(id)?.ok_or_else(|| index.largest().vectors.invalid(0, LOST))?;
            // From a server, the rows come in the rounds that find them.
            part.row(position).map(|_| (part, position))
        };
        let places = rounds::map(ids, place)?;
        if !index.holds_documents() {
            return Ok(Candidates::Vectors(places));
        }
        let mut shingler = Shingler::new(index.largest().manifest.recipe.shingle());
        let sets = places.into_iter().map(|(part, position)| {
            let mut items = Vec::new();
            shingler.set(&part.document(position, &part.row(position)?)?, &mut items);
            Ok(items)
        });
        sets.collect::<Result<_>>().map(Candidates::Sets)
    }

    /// The distance from one of them to each of some others.
    fn distances(&self, from: usize, others: impl Iterator<Item = usize>) -> Result<Vec<f64>> {
        let places = match self {
            Candidates::Sets(sets) => {
                return Ok(others.map(|to| set_distance(&sets[from], &sets[to]).into()).collect());
            }
            Candidates::Vectors(places) => places,
        };
        let vector = places[from].0.vector(places[from].1)?;
        // The parts of a store may keep their rows in different types.
        let mut prepared: Option<(Element, Measure)> = None;
        let distance = |(part, position): (&Part, Position)| {
            let (metric, element) = (part.manifest.metric(), part.manifest.element);
            prepared.take_if(|(own, _)| *own != element);
            let measure =
                prepared.get_or_insert_with(|| (element, Measure::new(part.kernel, metric, element, &vector)));
            Ok(measure.1.distance(&part.row(position)?))
        };
        others.map(|to| places[to]).map(distance).collect()
    }
}

const LOST: &str = "a row cannot be found by its own id";

impl Index {
    /// Leaves `k` of the rows that were `found`, in the order in which they are chosen. The nearest comes first.
    pub(super) fn diversify(&self, found: &mut Found, k: usize, diversity: f64) -> Result<()> {
        let candidates = Candidates::of(self, &found.ids)?;
        // Each row that is left, with its distance to the nearest one that is chosen.
        let mut left: Vec<(usize, f64)> = (0..found.ids.len()).map(|row| (row, f64::INFINITY)).collect();
        let (mut chosen, mut next) = (Vec::new(), 0);
        while next < left.len() {
            checkpoint()?;
            let (row, _) = left.remove(next);
            chosen.push(row);
            if chosen.len() == k {
                break;
            }
            let distances = candidates.distances(row, left.iter().map(|&(other, _)| other))?;
            left.iter_mut().zip(distances).for_each(|((_, gap), distance)| *gap = gap.min(distance));
            let costs = left.iter().map(|&(other, gap)| (1.0 - diversity) * found.ranked_by[other] - diversity * gap);
            next = costs.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(at, _)| at);
        }
        found.ids = chosen.iter().map(|&row| found.ids[row].clone()).collect();
        found.distances = chosen.iter().map(|&row| found.distances[row]).collect();
        // They are no longer ranked, so no page follows them.
        found.ranked_by.clear();
        Ok(())
    }
}
