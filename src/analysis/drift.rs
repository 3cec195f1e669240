//! Whether new vectors come from the same source as the stored rows.
//!
//! A sign counts as drift only if it is large enough to matter, and larger than in every one of many random splits of
//! the old and new vectors together. That test assumes nothing about the data, and holds for any number of vectors.

use rand::seq::SliceRandom;
use serde::Serialize;

use super::trial::{Queries, Trial};
use super::{figure, has_tables, mean};
use crate::types::named;
use crate::{Found, Index, Metric, Result, Rows};

/// So each sign raises a false alarm at most once in 1,000 runs.
const SPLITS: usize = 999;
const STORED_ROWS: usize = 4000;
const NEW_ROWS: usize = 1000;
const MOST_VALUES: usize = 1 << 22;
/// Each of these stored rows costs an exact search.
const SEARCHED_ROWS: usize = 500;
const MOST_BITS: usize = 1024;

named! {
    /// A way in which new vectors can differ from the stored rows.
    Symptom as "symptom" {
        /// Its size is the distance between the two means, over the stored rows' typical distance from theirs.
        Mean = "shifted mean",
        /// Its size is the relative change in the median distance between two vectors.
        Spread = "changed spread",
        /// Its size is the root mean square of the change in each code bit's share of ones.
        Bits = "bits' shares moved",
        /// Its size is how much more often a new vector has the further `k`th neighbour than a stored row has.
        Neighbours = "neighbours further",
    }
}

impl Symptom {
    /// The least size that matters.
    fn limit(self) -> f64 {
        match self {
            Symptom::Mean | Symptom::Spread => 0.1,
            Symptom::Bits => 0.05,
            Symptom::Neighbours => 0.3,
        }
    }
}

/// New vectors against the stored rows.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Drift {
    /// Whether any sign shows drift.
    pub drifted: bool,
    /// Each sign that there were enough vectors to look for.
    pub signs: Vec<Sign>,
}

/// One symptom, looked for.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Sign {
    /// What was looked for.
    pub symptom: Symptom,
    /// How much of it there is; 0 is none.
    pub size: f64,
    /// The least size that matters.
    pub limit: f64,
    /// Whether it passes the limit, and is more than chance.
    pub drifted: bool,
    /// What was measured, in words.
    pub finding: String,
}

/// Features of the stored rows and then of the new ones, `width` to a row.
struct Pool {
    values: Vec<f32>,
    width: usize,
    stored: usize,
}

impl Pool {
    /// Each value's rank, so that outliers weigh no more than other rows. Equal values share theirs.
    fn of_ranks(stored: &[f64], new: &[f64]) -> Self {
        let mut sorted = [stored, new].concat();
        sorted.sort_unstable_by(f64::total_cmp);
        let rank = |value| sorted.partition_point(|x| x < value) + sorted.partition_point(|x| x <= value);
        let values = stored.iter().chain(new).map(|x| rank(x) as f32 / 2.0).collect();
        Pool { values, width: 1, stored: stored.len() }
    }

    fn len(&self) -> usize {
        self.values.len() / self.width
    }

    fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.width..][..self.width]
    }

    fn mean(&self, rows: impl ExactSizeIterator<Item = usize>) -> Vec<f64> {
        let (mut sums, count) = (vec![0.0; self.width], rows.len() as f64);
        rows.for_each(|row| sums.iter_mut().zip(self.row(row)).for_each(|(sum, &value)| *sum += f64::from(value)));
        sums.into_iter().map(|sum| sum / count).collect()
    }

    /// The mean of the stored rows, and that of the new ones.
    fn means(&self) -> (Vec<f64>, Vec<f64>) {
        (self.mean(0..self.stored), self.mean(self.stored..self.len()))
    }

    /// Whether the new rows lie further from the mean of all than any random choice of as many does.
    fn is_beyond_chance(&self, rng: &mut impl rand::Rng) -> bool {
        let centre = self.mean(0..self.len());
        // A little less, so that rounding cannot tell the same rows in another order apart.
        let seen = squared_gap(&self.means().1, &centre) * (1.0 - 1e-9);
        let mut draw = || rand::seq::index::sample(rng, self.len(), self.len() - self.stored).into_iter();
        (0..SPLITS).all(|_| squared_gap(&self.mean(draw()), &centre) < seen)
    }

    fn sign(&self, symptom: Symptom, size: f64, finding: String, rng: &mut impl rand::Rng) -> Sign {
        let limit = symptom.limit();
        Sign { symptom, size, limit, drifted: size > limit && self.is_beyond_chance(rng), finding }
    }
}

fn squared_gap(a: &[impl Copy + Into<f64>], b: &[impl Copy + Into<f64>]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| (a.into() - b.into()).powi(2)).sum()
}

fn median(mut values: Vec<f64>) -> f64 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// `part / whole`, kept finite for stored rows that are all the same.
fn ratio(part: f64, whole: f64) -> f64 {
    const MOST: f64 = 1e6;
    if part == 0.0 { 0.0 } else { (part / whole).min(MOST) }
}

fn shifted_mean(vectors: &Pool, rng: &mut impl rand::Rng) -> Sign {
    let (stored, new) = vectors.means();
    let spread = mean((0..vectors.stored).map(|row| squared_gap(vectors.row(row), &stored))).sqrt();
    let size = ratio(squared_gap(&new, &stored).sqrt(), spread);
    let finding = format!("the two means are {size:.2} times as far apart as a typical stored row is from its own");
    vectors.sign(Symptom::Mean, size, finding, rng)
}

/// From the distances within random pairs, which a shift does not change.
fn changed_spread(vectors: &Pool, rng: &mut impl rand::Rng) -> Option<Sign> {
    let [stored, new] = [0..vectors.stored, vectors.stored..vectors.len()].map(|rows| {
        let mut rows: Vec<usize> = rows.collect();
        rows.shuffle(rng);
        let gap = |&[a, b]: &[usize; 2]| squared_gap(vectors.row(a), vectors.row(b)).sqrt();
        rows.as_chunks().0.iter().map(gap).collect::<Vec<_>>()
    });
    if stored.is_empty() || new.is_empty() {
        return None;
    }
    let (ranks, before, after) = (Pool::of_ranks(&stored, &new), median(stored), median(new));
    let finding =
        format!("two new vectors are typically {} apart, and two stored rows {}", figure(after), figure(before));
    Some(ranks.sign(Symptom::Spread, ratio((after - before).abs(), before), finding, rng))
}

fn moved_bits(index: &Index, vectors: &Pool, rng: &mut impl rand::Rng) -> Result<Sign> {
    let mut bits = Pool { values: Vec::new(), width: 1, stored: vectors.stored };
    for piece in vectors.values.chunks(256 * vectors.width) {
        for hashes in index.hash(Rows::new(piece, vectors.width)?)? {
            let code = &hashes.codes[0];
            bits.width = code.measures.len().min(MOST_BITS);
            bits.values.extend((0..bits.width).map(|bit| f32::from(code.bytes[bit / 8] >> (bit % 8) & 1)));
        }
    }
    let (stored, new) = bits.means();
    let size = (squared_gap(&new, &stored) / bits.width as f64).sqrt();
    Ok(bits.sign(Symptom::Bits, size, format!("a bit's share of ones has typically moved by {size:.3}"), rng))
}

fn further_neighbours(trial: &Trial, rng: &mut impl rand::Rng) -> Result<Option<Sign>> {
    let (searcher, rows) = (trial.searcher.unbounded(), trial.searcher.index.searchable_rows());
    // A stored row has one row fewer to find.
    let Some(last) = trial.k.min(rows - 1).checked_sub(1) else { return Ok(None) };
    let kth = |found: &Found| found.distances.get(last).copied().map(f64::from);
    let stored = searcher.exact(&Queries::stored(searcher.index, SEARCHED_ROWS)?, last + 1)?;
    let further =
        trial.searcher.radius.map(|_| searcher.exact(&trial.queries.thinned(SEARCHED_ROWS), last + 1)).transpose()?;
    let [stored, new] = [&stored, further.as_ref().unwrap_or(&trial.truth)]
        .map(|found| found.iter().filter_map(kth).collect::<Vec<_>>());
    let ranks = Pool::of_ranks(&stored, &new);
    let (before, after) = ranks.means();
    // Mann and Whitney's statistic, on a scale from −1 to 1.
    let size = (2.0 * (after[0] - before[0]) / ranks.len() as f64).max(0.0);
    let [before, after] = [stored, new].map(median).map(figure);
    let finding = format!("neighbour {} is typically {after} from a new row, and {before} from a stored row", last + 1);
    Ok(Some(ranks.sign(Symptom::Neighbours, size, finding, rng)))
}

fn signs_in_vectors(trial: &Trial, rng: &mut impl rand::Rng) -> Result<Vec<Sign>> {
    let (index, dim) = (trial.searcher.index, trial.searcher.index.dim());
    let sample = index.sample(STORED_ROWS.min(MOST_VALUES / dim))?;
    let (ids, mut values) = (sample.ids.unwrap_or_default(), sample.values);
    values.extend(trial.queries.thinned(NEW_ROWS.min(MOST_VALUES / dim)).0.values);
    if index.metric() == Metric::Cosine {
        for row in values.chunks_mut(dim) {
            let length = row.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
            row.iter_mut().for_each(|value| *value = (f64::from(*value) / length) as f32);
        }
    }
    let vectors = Pool { values, width: dim, stored: ids.len() };
    let mut signs = vec![shifted_mean(&vectors, rng)];
    signs.extend(changed_spread(&vectors, rng));
    signs.extend(has_tables(index).then(|| moved_bits(index, &vectors, rng)).transpose()?);
    Ok(signs)
}

/// Compares the trial's queries with the stored rows. Texts, sets and bits have only their neighbours to go by.
pub fn measure(trial: &Trial, rng: &mut impl rand::Rng) -> Result<Drift> {
    let are_vectors = trial.searcher.index.metric().row_kind() == crate::RowKind::Vectors;
    let mut signs = if are_vectors { signs_in_vectors(trial, rng)? } else { Vec::new() };
    signs.extend(further_neighbours(trial, rng)?);
    Ok(Drift { drifted: signs.iter().any(|sign| sign.drifted), signs })
}
