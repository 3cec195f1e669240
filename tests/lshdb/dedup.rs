//! The join against brute force.

use std::collections::BTreeMap;

use lshdb::{Content, DedupOptions, Deduper, Document, Duplicates, Id, Item, Metric, Pair, Value};
use rand::RngExt;

use crate::support::texts::{Author, LATIN, jaccard, minhash, set, shingles};
use crate::support::{Data, Folder, assert_refused, truth};

fn similar(metric: Metric, threshold: f64) -> DedupOptions {
    DedupOptions::new(metric, metric.radius_for(threshold).unwrap())
}

fn join<'a>(rows: impl Into<Content<'a>>, options: &DedupOptions, prefer: Option<&[Value]>) -> Duplicates {
    let rows = rows.into();
    let mut deduper = Deduper::new(if let Content::Vectors(rows) = rows { rows.dim() } else { 0 }, options).unwrap();
    for piece in [0..rows.len() / 3, rows.len() / 3..rows.len()] {
        deduper.add(rows.slice(piece)).unwrap();
    }
    deduper.finish(prefer).unwrap()
}

fn pairs(duplicates: &Duplicates) -> Vec<Pair> {
    let mut pairs = Vec::new();
    let keep = |pair| {
        pairs.push(pair);
        Ok(())
    };
    duplicates.pairs(keep).unwrap();
    pairs
}

/// Holds a join to the truth, of which `related` says which pairs could be near at all.
fn assert_true_to(
    rows: Content,
    mut options: DedupOptions,
    related: impl Fn(usize, usize) -> bool,
    distance: impl Fn(usize, usize) -> f64,
) {
    options.threads = 1;
    let (found, radius) = (join(rows, &options, None), f64::from(options.radius));
    let (listed, slack) = (pairs(&found), 1e-5 * radius);
    let distinct: BTreeMap<_, _> = listed.iter().map(|pair| ((pair.a, pair.b), f64::from(pair.distance))).collect();
    assert_eq!(distinct.len(), listed.len(), "a pair is listed twice");
    for (&(a, b), given) in &distinct {
        assert!(a < b && (distance(a, b) - given).abs() <= slack && *given <= radius, "{a} and {b} at {given}");
    }
    let all = (0..rows.len()).flat_map(|b| (0..b).map(move |a| (a, b))).filter(|&(a, b)| related(a, b));
    let truth: Vec<_> = all.map(|(a, b)| ((a, b), distance(a, b))).filter(|pair| pair.1 <= radius - slack).collect();
    for (least, recall) in [(0.0, 0.99), (0.8 * radius, 0.98)] {
        let wanted: Vec<_> = truth.iter().filter(|pair| pair.1 >= least).collect();
        let hits = wanted.iter().filter(|pair| distinct.contains_key(&pair.0)).count();
        assert!(wanted.len() > 300 && hits as f64 >= recall * wanted.len() as f64, "{hits} of {}", wanted.len());
    }
    for pair in (0..rows.len()).filter_map(|row| found.duplicate_of(row)) {
        assert!(pair.a < pair.b && found.duplicate_of(pair.a).is_none() && distance(pair.a, pair.b) <= radius + slack);
    }
    assert!(listed.iter().all(|pair| found.duplicate_of(pair.a).or(found.duplicate_of(pair.b)).is_some()));
    options.threads = 2;
    let again = join(rows, &options, None);
    assert!(pairs(&again) == listed && again.groups() == found.groups(), "the threads change the result");
}

/// Rows come in families of four, and the first 150 are one family, which crowds its buckets.
fn family(row: usize) -> usize {
    if row < 150 { 0 } else { row % 1000 + 1 }
}

#[test]
fn texts_are_joined_with_the_recall_and_no_false_pair() {
    let mut author = Author::new(1);
    let originals: Vec<String> = (0..=1000).map(|_| author.text(LATIN, 100)).collect();
    let texts: Vec<String> = (0..4000).map(|row| author.edited(&originals[family(row)], row / 7 % 4)).collect();
    let sets: Vec<_> = texts.iter().map(|text| shingles(text)).collect();
    let documents: Vec<Document> = texts.into_iter().map(Document::Text).collect();
    let (related, distance) = (|a, b| family(a) == family(b), |a: usize, b: usize| 1.0 - jaccard(&sets[a], &sets[b]));
    assert_true_to(documents[..].into(), similar(Metric::Jaccard, 0.7), related, distance);
}

#[test]
fn vectors_are_joined_with_the_recall_and_no_false_pair() {
    let centres = Data::clustered(1001, 32, 1);
    let near = |offset: f32, scale: f32| {
        Data::gaussian(4000, 32, 2).map(|row, at, noise| scale * (offset + centres.row(family(row))[at] + 0.3 * noise))
    };
    let cases = [
        (near(0.0, 1.0), similar(Metric::Cosine, 0.93)),
        (near(3.0, 1e-20), similar(Metric::Cosine, 0.98)),
        (near(0.0, 1.0), DedupOptions::new(Metric::L2, 2.4)),
        (near(1000.0, 1e20), DedupOptions::new(Metric::L2, 2.4e20)),
    ];
    for (data, options) in cases {
        let metric = options.metric;
        let related = |a, b| family(a) % 50 == family(b) % 50;
        assert_true_to(data.rows().into(), options, related, |a, b| truth::distance(metric, data.row(a), data.row(b)));
    }
}

#[test]
fn a_chain_of_small_differences_removes_nothing_unlike() {
    // Neighbours have a similarity of 0.9, and those two apart 0.82.
    let chain: Vec<Document> = (0..6).map(|link| set(5 * link..5 * link + 100)).collect();
    assert_eq!(join(&chain[..], &similar(Metric::Jaccard, 0.85), None).groups(), [[0, 1], [2, 3], [4, 5]]);
}

#[test]
fn the_row_with_the_greatest_value_is_kept_and_empty_rows_are_like_nothing() {
    let texts = ["a long enough line", "", "A long enough line", "a long enough line!", " ", ""].map(Document::from);
    let options = similar(Metric::Jaccard, 0.8);
    let groups = |values: [Value; 3]| {
        let [a, b, c] = values;
        join(&texts[..], &options, Some(&[a, Value::Null, b, c, Value::Null, Value::Null])).groups()
    };
    assert_eq!(groups([1.into(), 2.5.into(), 2.into()]), [[2, 0, 3]]);
    assert_eq!(groups([f64::NAN.into(), Value::Null, (-9).into()]), [[3, 0, 2]]);
    assert_eq!(groups(["b".into(), "a".into(), "b".into()]), [[0, 2, 3]]);
    assert_eq!(Vec::from_iter(join(&texts[..], &options, None).empty_rows()), [1, 4, 5]);

    let zeros = Data::of(&[[0.0, -0.0], [0.0, -0.0], [1.0, 0.0], [2.0, 0.0]]);
    assert_eq!(join(zeros.rows(), &similar(Metric::Cosine, 1.0), None).groups(), [[2, 3]]);
    assert_eq!(join(zeros.rows(), &DedupOptions::new(Metric::L2, 0.0), None).groups(), [[0, 1]]);
    for rows in 0..2 {
        assert!(pairs(&join(zeros.rows().slice(2..2 + rows), &DedupOptions::new(Metric::L2, 1.0), None)).is_empty());
        assert!(pairs(&join(&texts[..rows], &options, None)).is_empty());
    }
}

/// Listing their pairs would take hours, so these finish only if groups do not need them.
#[test]
fn very_many_copies_and_near_copies_are_grouped_without_their_pairs() {
    let mut deduper = Deduper::new(0, &similar(Metric::Jaccard, 0.8)).unwrap();
    let common = || (0..30).map(Item::hash_int);
    (0..400_000).for_each(|_| deduper.add_hashed_set(vec![1, 2, 3]).unwrap());
    (0..60_000).for_each(|row| deduper.add_hashed_set(common().chain([Item::hash_int(100 + row)]).collect()).unwrap());
    deduper.add(&[set(0..30)][..]).unwrap();
    assert_eq!(Vec::from_iter(deduper.finish(None).unwrap().groups().iter().map(Vec::len)), [400_000, 60_001]);

    let cloud = Data::gaussian(60_000, 8, 1).map(|_, column, noise| column as f32 + 0.01 * noise);
    for options in [similar(Metric::Cosine, 0.99), DedupOptions::new(Metric::L2, 0.5)] {
        assert_eq!(Vec::from_iter(join(cloud.rows(), &options, None).groups().iter().map(Vec::len)), [60_000]);
    }
}

#[test]
fn new_rows_are_matched_against_an_index() {
    let (folder, mut author) = (Folder::new(), Author::new(2));
    let texts: Vec<String> = (0..1000).map(|_| author.text(LATIN, 100)).collect();
    let index = folder.index_of("a.lsh", &Vec::from_iter(texts.iter().cloned().map(Document::Text))[..], &minhash());
    let source = author.0.random_range(0..1000);
    let new = [author.text(LATIN, 100), String::new(), author.edited(&texts[source], 1)].map(Document::Text);
    let found = index.matches(&new[..], 10, &similar(Metric::Jaccard, 0.8), false).unwrap();
    assert_eq!(Vec::from_iter(found.rows.iter().map(|one| (one.row, &one.id))), [(12, &Id::Int(source as u64))]);
    assert_eq!(found.empty_rows, [11]);
    assert_refused(index.matches(&new[..], 0, &similar(Metric::Cosine, 0.8), true), &["jaccard", "cosine"]);
}

#[test]
fn what_cannot_be_joined_is_refused() {
    let new = |dim, metric, radius| Deduper::new(dim, &DedupOptions::new(metric, radius));
    assert_refused(new(2, Metric::Ip, 1.0).map(drop), &["cosine or l2"]);
    assert_refused(new(2, Metric::L2, f32::NAN).map(drop), &["radius"]);
    assert_refused(new(0, Metric::Jaccard, 1.0).map(drop), &["at least"]);
    let mut deduper = new(1, Metric::L2, 1.0).unwrap();
    deduper.add(Data::of(&[[1.0], [2.0]]).rows()).unwrap();
    assert_refused(deduper.add(Data::of(&[[f32::NAN]]).rows()), &["row 2"]);
    assert_refused(deduper.add_hashed_set(vec![1]), &["not sets"]);
    assert_refused(deduper.finish(Some(&[1.into(), "a".into()])).map(drop), &["integer", "text"]);
}
