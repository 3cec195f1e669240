//! Brute force in float64, sharing no code with the engine.

use lshdb::{Found, Metric};

use super::{Data, numbers};

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

pub fn distance(metric: Metric, a: &[f32], b: &[f32]) -> f64 {
    match metric {
        Metric::Cosine => 1.0 - dot(a, b) / (dot(a, a) * dot(b, b)).sqrt(),
        Metric::L2 => a.iter().zip(b).map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2)).sum::<f64>().sqrt(),
        Metric::Ip => -dot(a, b),
        _ => panic!("no brute force for {metric}"),
    }
}

/// How far float32 arithmetic may stray from [`distance`].
fn tolerance(metric: Metric, a: &[f32], b: &[f32]) -> f64 {
    2e-6 * match metric {
        Metric::Cosine => 1.0,
        Metric::Ip => (dot(a, a) * dot(b, b)).sqrt(),
        _ => distance(metric, a, b),
    }
}

/// The least distances from each query to numbered rows.
pub struct Truth<'a> {
    metric: Metric,
    data: &'a Data,
    queries: &'a Data,
    least: Vec<Vec<f64>>,
}

impl<'a> Truth<'a> {
    pub fn new(metric: Metric, data: &'a Data, queries: &'a Data, largest_k: usize) -> Self {
        let least = |query: &[f32]| {
            let mut distances: Vec<f64> = data.rows().iter().map(|row| distance(metric, query, row)).collect();
            if distances.len() > largest_k {
                distances.select_nth_unstable_by(largest_k, f64::total_cmp);
            }
            let mut least = distances[..largest_k.min(data.len())].to_vec();
            least.sort_unstable_by(f64::total_cmp);
            least
        };
        Truth { metric, data, queries, least: queries.rows().iter().map(least).collect() }
    }

    /// The share of results that are as near as the true k-th, so that any of several tied rows counts.
    ///
    /// At any recall, each answer must be full, in order, without repeats, and true in its distances.
    #[track_caller]
    pub fn recall(&self, answers: &[Found], k: usize) -> f64 {
        assert_eq!(answers.len(), self.queries.len());
        let (k, metric, mut hits) = (k.min(self.data.len()), self.metric, 0);
        for ((found, query), least) in answers.iter().zip(self.queries.rows().iter()).zip(&self.least) {
            let mut distinct = numbers(found);
            distinct.sort_unstable();
            distinct.dedup();
            assert_eq!((found.ids.len(), distinct.len(), found.distances.len()), (k, k, k), "{metric}: {found:?}");
            assert!(found.distances.is_sorted(), "{metric}: {found:?}");
            for (id, &given) in numbers(found).into_iter().zip(&found.distances) {
                let row = self.data.row(id as usize);
                let (exact, slack) = (distance(metric, query, row), tolerance(metric, query, row));
                assert!((f64::from(given) - exact).abs() <= slack, "{metric}: row {id} is at {exact}, not {given}");
                hits += usize::from(exact <= least[k - 1] + slack);
            }
        }
        hits as f64 / (k * answers.len()) as f64
    }
}
