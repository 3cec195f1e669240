//! Alters small indexes from our own writer, repairs their checksums so that the reader gets past them, and uses them.
//! Any error or answer will do; a panic, a hang or a large allocation will not.

#![no_main]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/lshdb/support/reseal.rs"]
mod reseal;

use std::sync::LazyLock;

use lshdb::{BuildOptions, Builder, Family, Id, Index, Metric, Query, Route, Rows};
use tempfile::TempDir;

const DIM: usize = 3;
const ROWS: usize = 140;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let pairs = Family::ALL.iter().flat_map(|&family| Metric::ALL.iter().map(move |&metric| (family, metric)));
    pairs.filter_map(|(family, metric)| seed(family, metric)).collect()
});

/// `None` if the family does not serve the metric.
fn seed(family: Family, metric: Metric) -> Option<Vec<u8>> {
    let (path, mut options) = (FOLDER.path().join(format!("{family}-{metric}")), BuildOptions::new(metric));
    (options.recipe.family, options.recipe.tables, options.recipe.code_bits) = (family, Some(2), Some(32));
    let values: Vec<f32> = (0..ROWS * DIM).map(|i| (i * i % 251) as f32 - 100.0).collect();
    let id = |row: usize| if metric == Metric::L2 { Id::Int(row as u64 * 3) } else { Id::Text(row.to_string()) };
    let mut builder = Builder::create(&path, DIM, &options).ok()?;
    builder.add_with_ids(Rows::new(&values, DIM).unwrap(), &(0..ROWS).map(id).collect::<Vec<_>>()).unwrap();
    builder.finish().unwrap();
    Some(std::fs::read(path).unwrap())
}

libfuzzer_sys::fuzz_target!(|input: (u8, bool, Vec<(u16, u8)>)| {
    let (which, is_repaired, changes) = input;
    let mut file = SEEDS[usize::from(which) % SEEDS.len()].clone();
    let len = file.len();
    changes.into_iter().for_each(|(at, byte)| file[usize::from(at) % len] = byte);
    if is_repaired {
        reseal::reseal(&mut file);
    }
    let path = FOLDER.path().join("altered");
    std::fs::write(&path, file).unwrap();

    let Ok(index) = Index::open(&path) else { return };
    let vector = vec![1.5; index.dim()];
    for &route in Route::ALL {
        let _ = index.search(&vector, &Query::nearest(5).route(route));
        let _ = index.search(&vector, &Query::within(0.5).route(route));
    }
    let _ = (index.get(&Id::Int(3)), index.get(&"7".into()), index.info(), index.verify());
});
