//! Rows that share much and are not duplicates: in a join, against an index, and inside longer rows.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};

use lshdb::{Content, DedupOptions, Deduper, Document, Duplicates, Error, Id, Index, Item, Metric, Query, Route, Rows};
use lshdb::{Shingle, Stage, Store, Value, bits, limits};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::texts::{Author, LATIN, minhash, set};
use crate::support::{Data, Folder, assert_refused, numbers, truth, unheard};

fn at_least(threshold: f64) -> DedupOptions {
    DedupOptions::new(Metric::Jaccard, Metric::Jaccard.radius_for(threshold).unwrap())
}

/// Sorted sets under a header of 100 items, each in one of some sections of so many more. A third have much of the body of
/// an earlier one.
fn pages(rows: usize, (sections, section): (u64, u64), body: std::ops::Range<u64>, seed: u64) -> Vec<Vec<u64>> {
    let (mut rng, mut pages) = (ChaCha8Rng::seed_from_u64(seed), Vec::<Vec<u64>>::new());
    for row in 0..rows {
        let mut page: BTreeSet<u64> =
            (0..100).chain((1000 + 100 * rng.random_range(0..sections)..).take(section as usize)).collect();
        let size = page.len() + rng.random_range(body.clone()) as usize;
        if row % 3 == 2 {
            page.extend(pages[rng.random_range(0..row)].iter().rev().take(rng.random_range(0..body.start as usize)));
        }
        while page.len() < size {
            page.insert(rng.random_range(1 << 20..1 << 40));
        }
        pages.push(page.into_iter().collect());
    }
    pages
}

/// Every such page starts with the header.
fn distance(a: &[u64], b: &[u64]) -> f32 {
    let shared = 100 + a[100..].iter().filter(|item| b[100..].binary_search(item).is_ok()).count();
    (1.0 - shared as f64 / (a.len() + b.len() - shared) as f64) as f32
}

fn documents(pages: &[Vec<u64>]) -> Vec<Document> {
    pages.iter().map(|page| set(page.iter().copied())).collect()
}

fn join<'a>(rows: impl Into<Content<'a>>, dim: usize, options: &DedupOptions) -> Duplicates {
    let mut deduper = Deduper::new(dim, options).unwrap();
    deduper.add(rows).unwrap();
    deduper.finish(None).unwrap()
}

fn pairs(found: &Duplicates) -> BTreeMap<(usize, usize), f32> {
    let mut pairs = BTreeMap::new();
    let note = |pair: lshdb::Pair| {
        assert!(pairs.insert((pair.a, pair.b), pair.distance).is_none(), "{pair:?} is listed twice");
        Ok(())
    };
    found.pairs(note).unwrap();
    pairs
}

/// The pairs are true and nearly all there, and a row is dropped just if it is paired with an earlier one that is kept.
fn assert_true_to(found: &Duplicates, name: &str, distance: impl Fn(usize, usize) -> f32) {
    let (listed, radius) = (pairs(found), found.options().radius);
    assert!(
        listed.iter().all(|(&(a, b), &given)| given <= radius && (distance(a, b) - given).abs() <= 1e-4 * radius),
        "{name}"
    );
    let all: usize = (0..found.rows()).map(|b| (0..b).filter(|&a| distance(a, b) <= radius).count()).sum();
    assert!(all > 100 && 100 * listed.len() >= 99 * all, "{name}: {} of {all}", listed.len());
    let is_kept = |row: usize| found.duplicate_of(row).is_none();
    assert!(listed.keys().all(|&(a, b)| !is_kept(a) || !is_kept(b)), "{name}");
    assert!(found.dropped().all(|pair| is_kept(pair.a) && listed.contains_key(&(pair.a, pair.b))), "{name}");
}

#[test]
fn the_pairs_under_a_header_are_those_of_brute_force() {
    let cases = [
        ("alike at 0.7", (1, 0), 21..23),
        ("alike at 0.79", (1, 0), 13..15),
        ("some alike by the header alone", (1, 0), 9..40),
        ("sections alike at 0.77", (3, 40), 20..23),
    ];
    for (name, sections, body) in cases {
        let (pages, mut options) = (pages(1200, sections, body, 1), at_least(0.8));
        options.threads = 2;
        let found = join(&documents(&pages)[..], 0, &options);
        assert_true_to(&found, name, |a, b| distance(&pages[a], &pages[b]));
        options.threads = 1;
        assert_eq!(join(&documents(&pages)[..], 0, &options).groups(), found.groups(), "{name}");
    }
}

#[test]
fn the_pairs_about_one_point_are_those_of_brute_force() {
    // Every third row has most of its noise from the one before.
    let noise = Data::gaussian(1500, 48, 1);
    let data = Data::gaussian(1500, 48, 1)
        .map(|row, at, own| 2.0 + if row % 3 == 2 { 0.7 * (own + noise.row(row - 1)[at]) } else { own });
    for (metric, radius) in [(Metric::Cosine, 0.1), (Metric::L2, 6.5)] {
        let found = join(data.rows(), 48, &DedupOptions::new(metric, radius));
        assert_true_to(&found, metric.name(), |a, b| truth::distance(metric, data.row(a), data.row(b)) as f32);
    }

    let (mut rng, mut codes) = (ChaCha8Rng::seed_from_u64(2), Vec::<[u8; 32]>::new());
    for row in 0..1500 {
        let (mut code, flips) =
            if row % 3 == 2 { (codes[row - 1], rng.random_range(10..24)) } else { ([0x5a; 32], 13) };
        (0..flips).for_each(|_| code[rng.random_range(0..32)] ^= 1 << rng.random_range(0..8));
        codes.push(code);
    }
    let values = bits::to_values(codes.as_flattened());
    let found = join(Rows::new(&values, 32).unwrap(), 32, &DedupOptions::new(Metric::Hamming, 18.0));
    assert_true_to(&found, "bits", |a, b| {
        codes[a].iter().zip(codes[b]).map(|(a, b)| (a ^ b).count_ones()).sum::<u32>() as f32
    });
}

/// Measuring their pairs would take an hour, so this finishes only if they are not measured.
#[test]
fn very_many_pages_under_one_header_are_told_apart_without_their_pairs() {
    let mut deduper = Deduper::new(0, &at_least(0.8)).unwrap();
    for (number, row) in (0..60_000).chain([17, 40_000]).enumerate() {
        let own = (0..9).map(|item| 100 + 10 * row + item);
        deduper
            .add_hashed_set((0..42).chain(own).chain((number >= 60_000).then_some(99)).map(Item::hash_int).collect())
            .unwrap();
    }
    assert_eq!(deduper.finish(None).unwrap().groups(), [[17, 60_000], [40_000, 60_001]]);
}

/// Pages of 4 KB, more than the least memory holds: some under one header, and the others in pairs that lie far apart.
fn crawl() -> Vec<Document> {
    let mut author = Author::new(1);
    let header = author.text(LATIN, 3300);
    let mut texts: Vec<String> = (0..1500).map(|_| format!("{header} {}", author.text(LATIN, 700))).collect();
    texts.extend((0..2000).map(|_| author.text(LATIN, 4000)));
    let edited: Vec<String> = texts[1400..].iter().map(|text| author.edited(text, 2)).collect();
    texts.into_iter().chain(edited).map(Document::from).collect()
}

#[test]
fn texts_that_do_not_fit_are_read_again_with_the_same_result() {
    let (texts, mut options) = (crawl(), at_least(0.8));
    options.shingle = Shingle::Word(5);
    let prefer: Vec<Value> = (0..texts.len()).map(|row| (row as i64 % 7).into()).collect();
    let run = |options: &DedupOptions, again: Option<&[Document]>, readings: &mut usize| {
        let deduper = Deduper::new(0, options).unwrap();
        let mut deduper = if again.is_some() { deduper.rereading() } else { deduper };
        texts.chunks(500).for_each(|some| deduper.add(some).unwrap());
        deduper.finish_rereading(Some(&prefer), |rereader| {
            *readings += 1;
            again.unwrap().chunks(170).try_for_each(|some| rereader.add(some))
        })
    };
    let mut readings = 0;
    let ample = run(&options, Some(&texts), &mut readings).unwrap();
    assert_eq!((readings, ample.groups().len()), (0, 2100));
    options.memory = Some(limits::LEAST_MEMORY);
    for again in [None, Some(&texts[..])] {
        let scarce = run(&options, again, &mut readings).unwrap();
        assert!(scarce.groups() == ample.groups() && pairs(&scarce) == pairs(&ample));
    }
    assert!((2..=4).contains(&readings), "{readings}");
    assert_refused(run(&options, Some(&texts[1..]), &mut readings).map(drop), &["input changed"]);
    assert_refused(run(&options, Some(&texts[..10]), &mut readings).map(drop), &["input changed", "10 rows"]);
}

#[test]
fn a_join_stops_in_whichever_stage_it_is_told_to() {
    let rows = documents(&pages(400, (1, 0), 21..23, 1));
    for last in [Stage::Hashing, Stage::Searching, Stage::Measuring, Stage::Grouping] {
        let stop = move |stage, _, _| if stage == last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        let mut deduper = Deduper::new(0, &at_least(0.8)).unwrap().progress(stop);
        deduper.add(&rows[..]).unwrap();
        assert!(matches!(deduper.finish(None), Err(Error::Interrupted)), "{last}");
    }
    // Only a report from within the listing can end this, as it has two billion pairs.
    let mut deduper = Deduper::new(0, &at_least(0.8)).unwrap();
    (0..60_000).for_each(|_| deduper.add_hashed_set(vec![1]).unwrap());
    let reports = AtomicUsize::new(0);
    let stop = move |_, _, _| {
        if reports.fetch_add(1, Ordering::Relaxed) == 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    assert!(matches!(deduper.finish(None).unwrap().pairs_with_progress(stop, |_| Ok(())), Err(Error::Interrupted)));
}

#[test]
fn at_a_threshold_of_one_only_copies_are_duplicates() {
    let rows =
        ["Some  words here", "some words\there", "here words some", "some words here!", "", ""].map(Document::from);
    let mut options = at_least(1.0);
    options.shingle = Shingle::Word(1);
    assert_eq!(join(&rows[..], 0, &options).groups(), [[0, 1]]);
    let sets = [set([1, 2, 3]), set([3, 1, 2, 2]), set([1, 2]), set([1, 2, 4]), set([])];
    assert_eq!(join(&sets[..], 0, &options).groups(), [[0, 1]]);
}

#[test]
fn searches_under_a_header_measure_few_rows_and_do_not_depend_on_those_before() {
    for (name, sections, body) in [("one", (1, 0), 21..23), ("varied", (1, 0), 9..40), ("sections", (3, 40), 20..23)] {
        let (folder, mut stored) = (Folder::new(), pages(1300, sections, body, 3));
        let asked = stored.split_off(1150);
        stored.extend(vec![asked[0].clone(); 100]);
        let store = Store::create(folder.path("live"), 0, &minhash()).unwrap();
        store.append(&documents(&stored)[..]).and_then(|_| store.compact(false)).unwrap();
        store.delete(&[1150, 1151, 7].map(Id::Int)).unwrap();
        let (queries, open) = (documents(&asked), || Index::open(folder.path("live")).unwrap());
        for query in [Query::within(0.2), Query::nearest(3).radius(0.2), Query::nearest(2)] {
            let (index, query) = (open(), query.recall(0.99).threads(1));
            let [found, exact] =
                [query.clone(), query.clone().exact()].map(|it| index.search_batch(&queries[..], &it).unwrap());
            let hits =
                found.iter().zip(&exact).map(|(own, all)| own.ids.iter().filter(|id| all.ids.contains(id)).count());
            let (hits, all) = (hits.sum::<usize>(), exact.iter().map(|all| all.ids.len()).sum::<usize>());
            assert!(all > 20 && 100 * hits >= 98 * all, "{name}: {hits} of {all}");
            for (found, page) in found.iter().zip(&asked) {
                let expected: Vec<f32> =
                    numbers(found).iter().map(|&row| distance(page, &stored[row as usize])).collect();
                assert_eq!(found.distances, expected, "{name}");
            }
            if query.radius.is_some() {
                assert!(found.iter().all(|it| it.work.route == Route::Buckets && it.work.rows_read <= 30), "{name}");
            }
            for number in (0..queries.len()).step_by(15) {
                assert_eq!(open().search_document(&queries[number], &query).unwrap().ids, found[number].ids, "{name}");
            }
        }
    }
}

#[test]
fn rows_that_contain_a_stored_one_are_those_of_an_exact_count() {
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    // All start with one prompt, which most pages have too.
    let questions: Vec<Vec<u64>> = (0..200)
        .map(|_| (0..8).chain((0..rng.random_range(1..30)).map(|_| rng.random_range(10..3000))).collect())
        .collect();
    let mut page = |row: usize| -> BTreeSet<u64> {
        let planted = &questions[row % 200][rng.random_range(0..9)..];
        (0..300).map(|_| rng.random_range(0..3000)).chain(planted.iter().copied().step_by(1 + row % 3)).collect()
    };
    let (pages, folder): (Vec<_>, _) = ((0..400).map(&mut page).collect(), Folder::new());
    let index = folder.index_of("a.lsh", &documents(&questions)[..], &minhash());
    let rows: Vec<Document> = pages.iter().map(|page| set(page.iter().copied())).chain([set([])]).collect();
    for (share, percent) in [(0.3, 30), (0.5, 50), (1.0, 100)] {
        let mut expected = Vec::new();
        for (row, page) in pages.iter().enumerate() {
            for (id, question) in questions.iter().map(BTreeSet::from_iter).enumerate() {
                let held = question.iter().filter(|item| page.contains(item)).count();
                let lacking = (1.0 - held as f64 / question.len() as f64) as f32;
                expected.extend((100 * held >= percent * question.len()).then_some((
                    5 + row,
                    lacking,
                    Id::Int(id as u64),
                )));
            }
        }
        expected.sort_by(|a, b| a.partial_cmp(b).unwrap());
        let containment = index.containment(share, None, &at_least(share), unheard).unwrap();
        for all_pairs in [true, false] {
            let found = containment.matches(&rows[..], 5, all_pairs).unwrap();
            assert_eq!(Vec::from_iter(found.rows.into_iter().map(|one| (one.row, one.distance, one.id))), expected);
            assert!(expected.len() > 10 && found.empty_rows == [405]);
            expected.dedup_by_key(|one| one.0);
        }
    }
    assert_refused(index.containment(0.0, None, &at_least(0.5), unheard).map(drop), &["above 0"]);
}
