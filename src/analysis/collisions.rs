//! How often pairs of a query and a row collide, by their distance.

use rand::RngExt;
use serde::Serialize;
use zerocopy::IntoBytes;

use super::mean;
use super::plan::Formula;
use super::trial::Trial;
use crate::kernels::{Measure, set_distance};
use crate::kinds::probability::candidate_probability;
use crate::types::{Element, Shingler};
use crate::{Batch, Content, Hashes, Index, Info, Metric, Records, Result, RowKind, Stage};

const QUERIES: usize = 200;
/// Rows drawn at random are nearly all far, so each query is also paired with its neighbours of these ranks.
const RANKS: [usize; 16] = [0, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144, 233, 377, 610, 987];
const FAR_ROWS: usize = 8;
const FAR_POOL: usize = 256;
const GROUPS: usize = 12;
const FEWEST_IN_A_GROUP: usize = 20;

/// The collisions of pairs at about one distance. A search also probes nearby buckets, and so finds more.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Collisions {
    /// The pairs' mean distance.
    pub distance: f64,
    /// How many pairs there were.
    pub pairs: usize,
    /// The share of their keys' hash values that were the same.
    pub one_value: f64,
    /// What the family's formula expects of that, if it has one.
    pub one_value_formula: Option<f64>,
    /// The share of the pairs with the same key in at least one table.
    pub candidate: f64,
    /// What the formula expects of that.
    pub candidate_formula: Option<f64>,
}

struct Pair {
    distance: f64,
    one_value: f64,
    is_candidate: bool,
}

impl Pair {
    fn new(distance: f64, query: &Hashes, row: &Hashes) -> Self {
        let keys = || query.keys.iter().zip(&row.keys);
        let values = keys().flat_map(|(a, b)| a.values.iter().zip(&b.values));
        let is_candidate = keys().any(|(a, b)| a.bytes == b.bytes);
        Pair { distance, one_value: mean(values.map(|(a, b)| f64::from(a == b))), is_candidate }
    }
}

/// From the first of `rows` to each of the others.
fn distances_from_first(index: &Index, rows: Content) -> Vec<f64> {
    match rows {
        Content::Vectors(rows) => {
            let first =
                Measure::new(index.largest().kernel, index.metric(), Element::F32, &rows.values()[..rows.dim()]);
            rows.iter().skip(1).map(|row| first.distance(row.as_bytes())).collect()
        }
        Content::Documents(documents) => {
            let (mut shingler, mut sets) = (Shingler::new(index.recipe().shingle()), vec![Vec::new(); documents.len()]);
            documents.iter().zip(&mut sets).for_each(|(document, set)| shingler.set(document, set));
            sets.iter().skip(1).map(|set| set_distance(&sets[0], set).into()).collect()
        }
    }
}

fn pairs(trial: &Trial, rng: &mut impl rand::Rng) -> Result<Vec<Pair>> {
    let index = trial.searcher.index;
    let (queries, pool) = (trial.queries.thinned(QUERIES), index.sample(FAR_POOL)?.ids.unwrap_or_default());
    let nearest = trial.searcher.unbounded().exact(&queries, RANKS[RANKS.len() - 1] + 1)?;
    let mut pairs = Vec::new();
    for (at, found) in nearest.iter().enumerate() {
        trial.searcher.progress.report(Stage::Hashing, at, nearest.len())?;
        let own = queries.0.ids.as_ref().map(|ids| &ids[at]);
        let far = (0..FAR_ROWS).map(|_| &pool[rng.random_range(0..pool.len())]).filter(|&id| Some(id) != own);
        let others: Vec<_> = RANKS.iter().filter_map(|&rank| found.ids.get(rank)).chain(far).cloned().collect();
        let mut rows = Records::from(Batch::from(queries.content()?.slice(at..at + 1)));
        rows.append(index.stored_queries(&others)?);
        let rows = rows.batch()?.content();
        let hashed = index.hash(rows)?;
        let others = distances_from_first(index, rows).into_iter().zip(&hashed[1..]);
        pairs.extend(others.map(|(distance, hashes)| Pair::new(distance, &hashed[0], hashes)));
    }
    Ok(pairs)
}

/// Groups of about equally many pairs. For texts and sets they are of equal width instead, as nearly all pairs are far.
fn grouped(pairs: &[Pair], metric: Metric) -> Vec<&[Pair]> {
    if metric.row_kind() == RowKind::Documents {
        let tenth = |pair: &Pair| ((pair.distance * 10.0) as usize).min(9);
        return pairs.chunk_by(|a, b| tenth(a) == tenth(b)).collect();
    }
    let groups = (pairs.len() / FEWEST_IN_A_GROUP).clamp(1, GROUPS);
    pairs.chunks(pairs.len().div_ceil(groups).max(1)).collect()
}

/// From near to far.
pub fn measure(trial: &Trial, info: &Info, rng: &mut impl rand::Rng) -> Result<Vec<Collisions>> {
    let mut pairs = pairs(trial, rng)?;
    pairs.sort_by(|a, b| a.distance.total_cmp(&b.distance));
    let describe = |group: &[Pair]| {
        // The mean of each pair's own odds, because the curve is not straight within a group.
        let odds = || Formula::of(info).map(|formula| group.iter().map(move |pair| formula.one_value(pair.distance)));
        Collisions {
            distance: mean(group.iter().map(|pair| pair.distance)),
            pairs: group.len(),
            one_value: mean(group.iter().map(|pair| pair.one_value)),
            one_value_formula: odds().map(mean),
            candidate: mean(group.iter().map(|pair| pair.is_candidate.into())),
            candidate_formula: odds()
                .map(|odds| mean(odds.map(|one| candidate_probability(one, info.key_bits, info.tables)))),
        }
    };
    Ok(grouped(&pairs, info.metric).into_iter().map(describe).collect())
}
