//! The kernels, and whole calls, on made-up data. `benches/README.md` has the comparisons on real data.

#![allow(clippy::unwrap_used, missing_docs, reason = "a benchmark that cannot be set up should stop")]

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use lshdb::kernels::{Ahead, Cutoff, Hits, Kernel, Matrix, Panels, Points, SignTable, block_bytes};
use lshdb::{BuildOptions, Builder, Family, Index, Metric, Query, Rows};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const DIM: usize = 384;

/// Rows scattered about 256 centres.
fn vectors(count: usize, seed: u64) -> Vec<f32> {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let centres: Vec<f32> = (0..256 * DIM).map(|_| rng.random_range(-1.0..1.0)).collect();
    rng.set_stream(seed);
    centres.iter().cycle().take(count * DIM).map(|centre| centre + rng.random_range(-0.7..0.7)).collect()
}

fn kernels(criterion: &mut Criterion) {
    let (query, rows) = (vectors(1, 1), vectors(1024, 2));
    let codes: Vec<u8> = rows.iter().map(|value| value.to_bits() as u8 & 0x3f).collect();
    let blocks = &codes[..64 * block_bytes(DIM)];
    for kernel in Kernel::available() {
        let mut group = criterion.benchmark_group(kernel.name());
        group.throughput(Throughput::Elements(1024));
        group.bench_function("distance", |b| {
            b.iter(|| rows.chunks(DIM).map(|row| kernel.squared_gap(&query, row)).sum::<f32>())
        });

        let (matrix, mut dots) = (Matrix::pack(&rows, DIM), Vec::new());
        group.bench_function("projection", |b| b.iter(|| matrix.apply(kernel, 1024, black_box(&query), &mut dots)));

        let (panels, mut point, mut buffers) =
            (Panels::pack(kernel, &rows, DIM), Points::default(), Default::default());
        point.reset(DIM);
        point.push(kernel, &query);
        group.bench_function("routing", |b| {
            b.iter(|| panels.score(kernel, &point, (&[0.0; 1024], -2.0), &mut buffers, |_, _| {}))
        });

        let (mut table, mut hits) = (SignTable::default(), Hits::default());
        let cutoff = Cutoff { weight: 1.0, base: 0.0, margin: 0.0, slack: 0.0, limit: f32::MIN };
        table.fill(kernel, &query);
        group.bench_function("scan", |b| {
            b.iter(|| table.scan(kernel, black_box(blocks), Ahead::default(), cutoff, &mut hits))
        });

        let mut distances = [0; 1024];
        group.bench_function("hamming", |b| {
            b.iter(|| kernel.hamming(&codes[..32], black_box(&codes[..32 * 1024]), &mut distances))
        });
    }
}

fn calls(criterion: &mut Criterion) {
    let (rows, queries, directory) = (vectors(50_000, 1), vectors(256, 2), tempfile::tempdir().unwrap());
    for family in [Family::Voronoi, Family::Hyperplane, Family::Sphere, Family::Pstable] {
        let (path, mut options) = (directory.path().join(family.name()), BuildOptions::new(Metric::L2));
        options.recipe.family = family;
        let mut builder = Builder::create(&path, DIM, &options).unwrap();
        builder.add(Rows::new(&rows, DIM).unwrap()).unwrap();
        builder.finish().unwrap();

        let (index, query, mut next) = (Index::open(&path).unwrap(), Query::nearest(10), queries.chunks(DIM).cycle());
        let mut group = criterion.benchmark_group(family.name());
        group.bench_function("open and search", |b| {
            b.iter(|| Index::open(&path).unwrap().search(&queries[..DIM], &query).unwrap())
        });
        group.bench_function("search", |b| b.iter(|| index.search(next.next().unwrap(), &query).unwrap()));
        group.sample_size(10).bench_function("verify", |b| b.iter(|| index.verify().unwrap()));
    }
}

criterion_group!(benches, kernels, calls);
criterion_main!(benches);
