//! Large crowds, whose rows get an index of their own; and rows that do not fit in memory.

use std::collections::BTreeSet;

use lshdb::{Content, DedupOptions, Deduper, Document, Duplicates, Index, Metric, Query, Route, Rows, limits};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::texts::{Author, LATIN, minhash, set};
use crate::support::{Data, Folder, assert_refused, l2, numbers, truth, unheard};

const HEADER: u64 = 200;

fn at_least(threshold: f64) -> DedupOptions {
    DedupOptions::new(Metric::Jaccard, Metric::Jaccard.radius_for(threshold).unwrap())
}

/// The bodies of pages under one header, from a vocabulary of so many items. Every tenth has much of an earlier one.
fn bodies(rows: usize, vocabulary: u64, sizes: std::ops::Range<usize>) -> Vec<Vec<u64>> {
    let (mut rng, mut bodies) = (ChaCha8Rng::seed_from_u64(vocabulary), Vec::<Vec<u64>>::new());
    for row in 0..rows {
        let (mut body, size) = (BTreeSet::new(), rng.random_range(sizes.clone()));
        if row % 10 == 9 {
            body.extend(bodies[rng.random_range(0..row)].iter().take(rng.random_range(0..sizes.start)));
        }
        while body.len() < size {
            body.insert(HEADER + rng.random_range(0..vocabulary));
        }
        bodies.push(body.into_iter().collect());
    }
    bodies
}

fn pages(bodies: &[Vec<u64>]) -> Vec<Document> {
    bodies.iter().map(|body| set((0..HEADER).chain(body.iter().copied()))).collect()
}

/// For each page, its distance to each before it.
fn distances(bodies: &[Vec<u64>]) -> impl Iterator<Item = Vec<f32>> {
    let mut holders = std::collections::HashMap::<u64, Vec<usize>>::new();
    bodies.iter().enumerate().map(move |(row, body)| {
        let mut shared = vec![HEADER as usize; row];
        for holders in body.iter().filter_map(|item| holders.get(item)) {
            holders.iter().for_each(|&other| shared[other] += 1);
        }
        body.iter().for_each(|&item| holders.entry(item).or_default().push(row));
        let union = |other: &Vec<u64>, shared: usize| 2 * HEADER as usize + body.len() + other.len() - shared;
        bodies
            .iter()
            .zip(shared)
            .map(|(other, shared)| (1.0 - shared as f64 / union(other, shared) as f64) as f32)
            .collect()
    })
}

fn pairs(found: &Duplicates) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    let note = |pair: lshdb::Pair| {
        pairs.push((pair.b, pair.a));
        Ok(())
    };
    found.pairs(note).unwrap();
    pairs.sort_unstable();
    pairs
}

#[test]
fn a_large_crowd_has_the_pairs_and_the_groups_of_brute_force_in_any_memory() {
    // With few items to draw on, bodies share some by chance. The shortest are near by the header alone.
    for (vocabulary, sizes) in [(2000, 40..48), (1 << 40, 40..48), (2000, 24..60), (1 << 40, 24..60)] {
        let (bodies, mut options) = (bodies(8000, vocabulary, sizes), at_least(0.8));
        let (mut near, mut kept_for) = (Vec::new(), Vec::<Option<usize>>::new());
        for (row, distances) in distances(&bodies).enumerate() {
            let own = Vec::from_iter((0..row).filter(|&other| distances[other] <= options.radius));
            kept_for.push(own.iter().copied().find(|&other| kept_for[other].is_none()));
            near.extend(own.into_iter().map(|other| (row, other)));
        }
        assert!(near.len() > 100);
        let pages = pages(&bodies);
        for (memory, threads) in [(None, 1), (Some(limits::LEAST_MEMORY), 2)] {
            (options.memory, options.threads) = (memory, threads);
            let mut deduper = Deduper::new(0, &options).unwrap();
            deduper.add(&pages[..]).unwrap();
            let found = deduper.finish(None).unwrap();
            assert!(
                (0..pages.len()).map(|row| found.duplicate_of(row).map(|pair| pair.a)).eq(kept_for.iter().copied())
            );
            assert!(pairs(&found) == near, "{vocabulary}");
        }
    }
}

#[test]
fn searches_in_a_large_crowd_find_what_exact_ones_do() {
    for (rows, sizes) in [(3000, 40..48), (3000, 20..60), (25_000, 36..60)] {
        let (folder, mut stored) = (Folder::new(), pages(&bodies(rows + 300, 600, sizes)));
        let asked = stored.split_off(rows);
        folder.index_of("a.lsh", &stored[..], &minhash());
        let open = || Index::open(folder.path("a.lsh")).unwrap();
        let queries = [Query::within(0.2), Query::nearest(1).radius(0.2), Query::nearest(3).radius(0.28)];
        // The largest is there for its several bands, which one query shows.
        for query in queries.into_iter().take(if rows > 3000 { 1 } else { 3 }) {
            let query = query.recall(0.99);
            let [found, exact] =
                [query.clone(), query.clone().exact()].map(|it| open().search_batch(&asked[..], &it).unwrap());
            let same =
                found.iter().zip(&exact).filter(|(own, all)| (&own.ids, &own.distances) == (&all.ids, &all.distances));
            assert!(same.count() >= 295 && exact.iter().filter(|all| !all.ids.is_empty()).count() > 5);
            assert!(found.iter().all(|it| it.work.route == Route::Buckets && it.work.rows_read <= 24));
            for number in [9, 299].into_iter().filter(|_| rows == 3000) {
                assert_eq!(open().search_document(&asked[number], &query).unwrap().ids, found[number].ids);
            }
        }
    }
}

#[test]
fn vectors_among_very_many_near_copies_are_matched_with_a_few_of_them() {
    let near = |rows, seed| {
        Data::gaussian(rows, 16, seed).map(|row, at, own| if row % 5 == 4 { 9.0 * own } else { at as f32 + 0.01 * own })
    };
    let (folder, stored, new) = (Folder::new(), near(2000, 1), near(3000, 2));
    let (index, within) = (folder.index_of("a.lsh", stored.rows(), &l2()), DedupOptions::new(Metric::L2, 1.0));
    let whole = index.matches(new.rows(), 0, &within, false).unwrap().rows;
    assert!(whole.iter().map(|one| one.row).eq((0..3000).filter(|row| row % 5 != 4)));
    for one in &whole {
        let stored = stored.row(one.id.to_string().parse().unwrap());
        assert!((truth::distance(Metric::L2, stored, new.row(one.row)) as f32 - one.distance).abs() < 1e-5);
    }
    let nearest = index.search_batch(new.rows().slice(0..4), &Query::nearest(1)).unwrap();
    assert!(whole.iter().zip(&nearest).all(|(one, found)| one.id.to_string() == numbers(found)[0].to_string()));
    assert_eq!(BTreeSet::from_iter(whole[200..].iter().map(|one| &one.id)).len(), 1);

    let mut matcher = index.matcher(&within, false).unwrap();
    let batch = |start: usize| matcher.matches(new.rows().slice(start..start + 100), start, unheard).unwrap().rows;
    assert!((0..3000).step_by(100).flat_map(batch).eq(whole));
}

/// The result is the same in the least memory. Returns how often that has the rows read again.
fn readings_of(rows: Content, dim: usize, mut options: DedupOptions) -> usize {
    let batches =
        |rows: Content<'_>| Vec::from_iter((0..rows.len()).step_by(1000).map(|at| at..rows.len().min(at + 1000)));
    let run = |options: &DedupOptions, again: Content| {
        let (mut deduper, mut readings) = (Deduper::new(dim, options).unwrap().rereading(), 0);
        batches(rows).into_iter().for_each(|some| deduper.add(rows.slice(some)).unwrap());
        let found = deduper.finish_rereading(None, |rereader| {
            readings += 1;
            batches(again).into_iter().try_for_each(|some| rereader.add(again.slice(some)))
        });
        found.map(|found| (found.groups(), pairs(&found), readings))
    };
    let ample = run(&options, rows).unwrap();
    assert!(ample.0.len() > 100 && ample.2 == 0);
    options.memory = Some(limits::LEAST_MEMORY);
    let scarce = run(&options, rows).unwrap();
    assert!(scarce.0 == ample.0 && scarce.1 == ample.1);
    assert_refused(run(&options, rows.slice(1..rows.len())).map(drop), &["input changed"]);
    scarce.2
}

#[test]
fn vectors_that_do_not_fit_are_read_again() {
    let mut values = Data::gaussian(15_000, 96, 1).rows().values().to_vec();
    for row in (6000..12_000).step_by(5) {
        values.copy_within((row - 6000) * 96..(row - 5999) * 96, row * 96);
        values[row * 96] += (row % 3) as f32;
    }
    values[96..2 * 96].fill(0.0);
    assert_eq!(readings_of(Rows::new(&values, 96).unwrap().into(), 96, DedupOptions::new(Metric::Cosine, 0.05)), 2);
}

#[test]
fn short_texts_whose_keys_do_not_fit_are_read_again_for_the_other_tables() {
    let (mut author, mut options) = (Author::new(1), at_least(0.8));
    let mut texts: Vec<String> = (0..20_000).map(|_| author.text(LATIN, 500)).collect();
    texts.extend(Vec::from_iter(texts[..500].iter().map(|text| author.edited(text, 2))));
    options.shingle = lshdb::Shingle::Word(3);
    let readings = readings_of(Vec::from_iter(texts.into_iter().map(Document::from))[..].into(), 0, options);
    assert!((3..=5).contains(&readings), "{readings}");
}
