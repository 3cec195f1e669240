//! Bit strings, against brute force.

use lshdb::{BuildOptions, Builder, DedupOptions, Deduper, Index, Metric, Query, Route, Rows, Store, bits};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::{Folder, assert_mentions, every_route, numbers};

/// Codes that each differ from one of `centres` in about a tenth of their bits.
fn clustered(rows: usize, width: usize, centres: usize) -> Vec<u8> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let centres: Vec<Vec<u8>> = (0..centres).map(|_| (0..width).map(|_| rng.random()).collect()).collect();
    let mut codes = Vec::new();
    for _ in 0..rows {
        let centre = &centres[rng.random_range(0..centres.len())];
        codes.extend(centre.iter().map(|byte| byte ^ (rng.random::<u8>() & rng.random::<u8>() & rng.random::<u8>())));
    }
    codes
}

fn distance(a: &[u8], b: &[u8]) -> u32 {
    a.iter().zip(b).map(|(a, b)| (a ^ b).count_ones()).sum()
}

/// Every row's distance and number, nearest first.
fn ranked(codes: &[u8], query: &[u8]) -> Vec<(u32, u64)> {
    let mut all: Vec<_> = codes.chunks(query.len()).map(|row| distance(row, query)).zip(0..).collect();
    all.sort_unstable();
    all
}

fn build(folder: &Folder, codes: &[u8], width: usize) -> Index {
    folder.index_of("a.lsh", Rows::new(&bits::to_values(codes), width).unwrap(), &BuildOptions::new(Metric::Hamming))
}

#[test]
fn rows_of_any_width_come_back_with_exact_distances() {
    for width in [1, 3, 8, 20, 32, 65] {
        let (folder, mut codes) = (Folder::new(), clustered(300, width, 5));
        codes[..width].fill(0);
        let index = build(&folder, &codes, width);
        for (query, id) in codes.chunks(width).take(5).zip(0u64..) {
            assert_eq!(bits::to_bytes(&index.get(&id.into()).unwrap().unwrap()), query);
            let (values, truth) = (bits::to_values(query), ranked(&codes, query));
            for asked in every_route(7) {
                let found = index.search(&values, &asked.recall(1.0)).unwrap();
                let found: Vec<_> = found.distances.iter().map(|&bits| bits as u32).zip(numbers(&found)).collect();
                assert_eq!(found, truth[..7], "{width} bytes");
            }
            let within = index.search(&values, &Query::within(truth[20].0 as f32).exact()).unwrap();
            assert_eq!(within.ids.len(), truth.partition_point(|row| row.0 <= truth[20].0));
        }
    }
}

#[test]
fn the_buckets_give_the_recall_and_spare_most_rows() {
    let (folder, codes) = (Folder::new(), clustered(12_200, 16, 300));
    let (queries, codes) = codes.split_at(200 * 16);
    let (index, mut hits, mut scanned) = (build(&folder, codes, 16), 0, 0);
    for query in queries.chunks(16) {
        let found = index.search(&bits::to_values(query), &Query::nearest(10).route(Route::Buckets)).unwrap();
        let last = ranked(codes, query)[9].0;
        hits += numbers(&found).iter().filter(|&&row| distance(&codes[row as usize * 16..], query) <= last).count();
        scanned += found.work.candidates;
    }
    assert!(hits >= 1880 && scanned < 200 * 6000, "{hits} of 2000 found, in {scanned} rows");
}

#[test]
fn a_value_that_is_no_byte_is_refused_everywhere() {
    let (folder, options) = (Folder::new(), BuildOptions::new(Metric::Hamming));
    let index = build(&folder, &[1, 2, 3, 4], 2);
    let store = Store::create(folder.path("store"), 2, &options).unwrap();
    for value in [0.5, -1.0, 256.0] {
        let values = [0.0, 0.0, 1.0, value];
        let rows = Rows::new(&values, 2).unwrap();
        let errors = [
            Builder::create(folder.path("b.lsh"), 2, &options).unwrap().add(rows).unwrap_err(),
            store.transaction().append(rows).unwrap_err(),
            index.search_batch(rows, &Query::nearest(1)).unwrap_err(),
            Deduper::new(2, &DedupOptions::new(Metric::Hamming, 1.0)).unwrap().add(rows).unwrap_err(),
        ];
        errors.iter().for_each(|error| assert_mentions(error, &["row 1", "packbits"]));
    }
}

#[test]
fn a_join_finds_the_pairs_within_a_radius_and_no_others() {
    let codes = clustered(2000, 8, 400);
    let mut deduper = Deduper::new(8, &DedupOptions::new(Metric::Hamming, 10.0)).unwrap();
    deduper.add(Rows::new(&bits::to_values(&codes), 8).unwrap()).unwrap();
    let (rows, mut found) = (codes.as_chunks::<8>().0, 0);
    let check = |pair: lshdb::Pair| {
        assert!(pair.distance <= 10.0 && pair.distance == distance(&rows[pair.a], &rows[pair.b]) as f32);
        found += 1;
        Ok(())
    };
    deduper.finish(None).unwrap().pairs(check).unwrap();
    let near = |b: usize| rows[..b].iter().filter(|a| distance(*a, &rows[b]) <= 10).count();
    let all: usize = (0..rows.len()).map(near).sum();
    assert!(all > 300 && found <= all && 100 * found >= 98 * all, "{found} of {all}");
}

#[cfg(all(feature = "serve", unix))]
#[test]
fn the_service_takes_hex_bytes_and_fingerprints() {
    use serde_json::json;

    let folder = Folder::new();
    build(&folder, [u64::MAX - 1, 6].map(u64::to_be_bytes).as_flattened(), 8);
    let server = folder.serve("a.lsh");
    for query in [json!("fffffffffffffffe"), json!([255, 255, 255, 255, 255, 255, 255, 254]), json!(u64::MAX - 1)] {
        let answer = server.post("/search", json!({"vector": query})).json();
        assert_eq!(answer, json!({"ids": [0, 1], "distances": [0.0, 61.0]}));
    }
    assert_eq!(server.post("/get", json!({"ids": [1]})).json()["rows"][0]["vector"], "0000000000000006");
    server.post("/search", json!({"vector": vec![0.5; 8]})).fails(400, &["packbits"]);
    server.post("/search", json!({"vectors": ["xyz"]})).fails(400, &["hex"]);
}
