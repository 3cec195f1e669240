//! Searching by buckets, then links.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use lshdb::{Error, Family, Filter, Found, Id, Index, Io, Metric, Query, Route, Store};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::damage::overwrite;
use crate::support::reseal::reseal;
use crate::support::truth::Truth;
use crate::support::{Data, Folder, assert_mentions, l2, numbers, open_with, options, saving, unheard};

const ROWS: usize = 31_000;
const DIM: usize = 160;

/// As embeddings do, the rows have far fewer degrees of freedom than values.
fn embeddings(rows: usize, seed: u64) -> Data {
    let (causes, effects) = (Data::gaussian(rows, 20, seed), Data::gaussian(DIM, 20, 0));
    let value = |row, column| causes.row(row).iter().zip(effects.row(column)).map(|(a, b)| a * b).sum::<f32>();
    Data::gaussian(rows, DIM, !seed).map(|row, column, noise| value(row, column) + noise)
}

struct Linked {
    data: Data,
    queries: Data,
    bytes: Vec<u8>,
}

/// One build serves most of the tests. Each writes its own copy.
static LINKED: LazyLock<Linked> = LazyLock::new(|| {
    let (folder, data) = (Folder::new(), embeddings(ROWS, 1));
    folder.index("a.lsh", &data, &l2());
    Linked { data, queries: embeddings(200, 2), bytes: folder.read("a.lsh") }
});

fn open(folder: &Folder) -> Index {
    Index::open(folder.write("a.lsh", &LINKED.bytes)).unwrap()
}

fn share_by_links(answers: &[Found]) -> f64 {
    answers.iter().filter(|found| found.work.route == Route::Links).count() as f64 / answers.len() as f64
}

fn place_of_links(index: &Index) -> Option<std::ops::Range<usize>> {
    let links = index.info().unwrap().segments.into_iter().find(|segment| segment.name == "links")?;
    Some(links.offset as usize..(links.offset + links.bytes) as usize)
}

#[test]
fn the_links_deliver_the_recall_asked_and_read_fewer_rows_and_codes() {
    let (folder, Linked { data, queries, bytes }) = (Folder::new(), &*LINKED);
    let (index, truth) = (open(&folder), Truth::new(Metric::L2, data, queries, 200));
    assert!(bytes.len() <= data.values.len() * 4 * 3 / 2);
    for (k, recall) in [(1, 0.95), (10, 0.8), (10, 0.95), (10, 0.99), (30, 0.95), (100, 0.95), (200, 0.9)] {
        let answers = index.search_batch(queries.rows(), &Query::nearest(k).recall(recall)).unwrap();
        assert!(truth.recall(&answers, k) >= recall - 0.005, "k = {k}: {} for {recall}", truth.recall(&answers, k));
        assert!(k > 30 || share_by_links(&answers) > 0.7, "k = {k}, {recall}: {}", share_by_links(&answers));
    }
    let [links, buckets] = [Route::Links, Route::Buckets].map(|route| {
        let answers = index.search_batch(queries.rows(), &Query::nearest(10).route(route)).unwrap();
        answers.iter().fold([0; 2], |sums, it| [sums[0] + it.work.candidates, sums[1] + it.work.rows_read])
    });
    assert!(links[0] * 2 < buckets[0] && links[1] * 2 < buckets[1], "{links:?} against {buckets:?}");
}

#[test]
fn queries_unlike_the_rows_get_their_recall_too() {
    let (folder, Linked { data, queries, .. }) = (Folder::new(), &*LINKED);
    let index = open(&folder);
    let stored = Data { values: data.values[..200 * DIM].to_vec(), dim: DIM };
    let noise = Data::gaussian(200, DIM, 3).map(|_, _, value| 4.5 * value);
    let [shrunk, grown] = [0.2, 4.0].map(|scale| queries.clone().map(|_, _, value| scale * value));
    let half_noise = queries.clone().map(|row, column, value| 0.7 * (value + noise.row(row)[column]));
    for (name, queries) in
        [("stored", stored), ("noise", noise), ("shrunk", shrunk), ("grown", grown), ("half", half_noise)]
    {
        let truth = Truth::new(Metric::L2, data, &queries, 100);
        for k in [1, 10, 100] {
            let recall = truth.recall(&index.search_batch(queries.rows(), &Query::nearest(k)).unwrap(), k);
            assert!(recall >= if (name, k) == ("stored", 1) { 1.0 } else { 0.94 }, "{name}, k = {k}: {recall}");
        }
    }
}

#[test]
fn a_batch_a_single_query_and_pread_give_the_same_answers() {
    let (folder, queries, query) = (Folder::new(), &LINKED.queries, Query::nearest(10));
    let index = open(&folder);
    let singly: Vec<_> = queries.rows().iter().map(|one| index.search(one, &query).unwrap()).collect();
    for io in [Io::Mmap, Io::Pread] {
        assert!(open_with(index.path(), io).unwrap().search_batch(queries.rows(), &query).unwrap() == singly, "{io}");
    }
}

#[test]
fn hidden_rows_are_passed_through_but_not_returned() {
    let (folder, Linked { data, queries, .. }) = (Folder::new(), &*LINKED);
    let index = open(&folder);
    index.unpack(folder.path("store"), &saving(false), unheard).unwrap();
    let nearest = index.search_batch(queries.rows(), &Query::nearest(15).exact()).unwrap();
    let hidden: std::collections::HashSet<u64> = nearest.iter().flat_map(numbers).collect();
    let store = Store::open(folder.path("store")).unwrap();
    store.delete(&hidden.iter().map(|&id| Id::Int(id)).collect::<Vec<_>>()).unwrap();
    let others = Filter::ids((0..data.len() as u64).filter(|id| !hidden.contains(id)).map(Id::Int));
    for (index, query) in [(store.index().unwrap(), Query::nearest(10)), (index, Query::nearest(10).filter(others))] {
        let [found, exact] =
            [query.clone(), query.exact()].map(|query| index.search_batch(queries.rows(), &query).unwrap());
        assert!(found.iter().flat_map(numbers).all(|id| !hidden.contains(&id)) && share_by_links(&found) > 0.5);
        let shared = found.iter().zip(&exact).map(|(a, b)| a.ids.iter().filter(|id| b.ids.contains(id)).count());
        assert!(shared.sum::<usize>() >= 95 * 10 * queries.len() / 100);
    }
}

#[test]
fn the_links_do_not_depend_on_threads_or_memory() {
    let (folder, mut options) = (Folder::new(), l2());
    (options.threads, options.memory) = (1, Some(16 << 20));
    folder.index("a.lsh", &LINKED.data, &options).verify_deeply(0, None, unheard).unwrap();
    assert!(folder.read("a.lsh") == LINKED.bytes);
}

#[test]
fn links_that_would_not_help_are_left_out() {
    let (folder, (data, queries)) = (Folder::new(), Data::gaussian(ROWS + 50, 128, 4).hold_out(50));
    // Each row's nearest others are its copies, which the nearest bucket holds anyway.
    let copies = data.clone().map(|row, column, value| data.row(row / 40)[column] + value / 1000.0);
    let index = folder.index("a.lsh", &copies, &options(Family::Voronoi, Metric::Cosine));
    assert_eq!(place_of_links(&index), None);
    index.verify().unwrap();
    let answers = index.search_batch(queries.rows(), &Query::nearest(10).route(Route::Links)).unwrap();
    assert_eq!(share_by_links(&answers), 0.0);
}

#[test]
fn damaged_links_are_an_error_and_cost_no_rows() {
    let folder = Folder::new();
    let links = place_of_links(&open(&folder)).unwrap();
    let mut bytes = LINKED.bytes.clone();
    bytes[links].iter_mut().step_by(4096).for_each(|byte| *byte ^= 1);
    let index = Index::open(folder.write("damaged.lsh", bytes)).unwrap();
    let error = index.search(LINKED.queries.row(0), &Query::nearest(10)).unwrap_err();
    assert!(matches!(error, Error::Corrupt { .. }));
    assert_mentions(error, &["links"]);
    assert_mentions(index.verify().unwrap_err(), &["links"]);
    lshdb::salvage(index.path(), folder.path("saved.lsh"), &saving(false), unheard).unwrap();
    assert_eq!(Index::open(folder.path("saved.lsh")).unwrap().len(), ROWS);
}

#[test]
fn forged_links_sketches_and_buckets_do_no_harm() {
    let (folder, mut rng) = (Folder::new(), ChaCha8Rng::seed_from_u64(1));
    let index = open(&folder);
    let (links, info) = (place_of_links(&index).unwrap(), index.info().unwrap());
    let floats = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MIN, -1.0].map(f32::to_bits);
    let mut forge = |place: std::ops::Range<usize>, word: u32, one_in: usize| {
        let mut bytes = LINKED.bytes.clone();
        for _ in 0..place.len().div_ceil(4 * one_in) {
            bytes[place.start + rng.random_range(0..place.len() / 4) * 4..][..4].copy_from_slice(&word.to_le_bytes());
        }
        reseal(&mut bytes);
        overwrite(index.path(), 0, &bytes);
        let forged = Index::open(index.path()).unwrap();
        let search =
            || LINKED.queries.rows().iter().take(40).for_each(|one| _ = forged.search(one, &Query::nearest(10)));
        assert!(catch_unwind(AssertUnwindSafe(search)).is_ok(), "a panic after {word:#x} in {place:?}");
        forged
    };
    for word in floats.into_iter().chain([0, ROWS as u32, u32::MAX]) {
        let error = forge(links.clone(), word, 2000).verify_deeply(0, None, unheard).unwrap_err();
        assert_mentions(error, &["links"]);
        for segment in info.segments.iter().filter(|it| ["postings of table 0", "calibration"].contains(&&*it.name)) {
            forge(segment.offset as usize..(segment.offset + segment.bytes) as usize, word, 300);
        }
    }
}
