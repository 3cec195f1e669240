//! Builds an index of made-up embeddings, opens it, searches it, and checks the answers against an exact search.

use std::time::Instant;

use lshdb::{BuildOptions, Builder, Index, Metric, Query, Rows};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

const DIM: usize = 128;
const ROWS: usize = 100_000;
const QUERIES: usize = 1000;
const TOPICS: usize = 2000;

/// Each vector is a mix of two topics, and noise.
fn embeddings(count: usize, topics: &[f32], rng: &mut ChaCha8Rng) -> Vec<f32> {
    let mut values = Vec::with_capacity(count * DIM);
    for _ in 0..count {
        let [main, other] = [(); 2].map(|()| &topics[rng.random_range(0..TOPICS) * DIM..][..DIM]);
        values.extend(main.iter().zip(other).map(|(a, b)| a + 0.5 * b + 0.4 * rng.sample::<f32, _>(StandardNormal)));
    }
    values
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let topics: Vec<f32> = (0..TOPICS * DIM).map(|_| rng.sample(StandardNormal)).collect();
    let (rows, queries) = (embeddings(ROWS, &topics, &mut rng), embeddings(QUERIES, &topics, &mut rng));
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("example.lsh");

    let started = Instant::now();
    let mut builder = Builder::create(&path, DIM, &BuildOptions::new(Metric::Cosine))?;
    builder.add(Rows::new(&rows, DIM)?)?;
    let built = builder.finish()?;
    println!("built {} rows into {} MB in {:.1?}", built.rows, built.bytes / 1_000_000, started.elapsed());

    let started = Instant::now();
    let index = Index::open(&path)?;
    let first = index.search(&queries[..DIM], &Query::nearest(3))?;
    println!("opened it and answered a query in {:.1?}:", started.elapsed());
    for (id, distance) in first.ids.iter().zip(&first.distances) {
        println!("  row {id} at distance {distance:.4}");
    }

    let queries = Rows::new(&queries, DIM)?;
    let truth = index.search_batch(queries, &Query::nearest(10).exact())?;
    let started = Instant::now();
    let found = index.search_batch(queries, &Query::nearest(10).recall(0.95).threads(1))?;
    let rate = QUERIES as f64 / started.elapsed().as_secs_f64();
    let hits = found.iter().zip(&truth).flat_map(|(found, truth)| found.ids.iter().filter(|id| truth.ids.contains(id)));
    let recall = hits.count() as f64 / (10 * QUERIES) as f64;
    println!("asked for recall 0.95 and got {recall:.3}, at {rate:.0} queries a second on one thread");
    Ok(())
}
