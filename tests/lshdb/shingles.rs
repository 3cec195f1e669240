//! The default shingle tells unrelated texts apart whatever their letters, and no text is too large for its job.

use lshdb::{Builder, DedupOptions, Deduper, Document, Metric, Query, Shingle, Store};
use rand::seq::{IndexedRandom, SliceRandom};

use crate::support::texts::{Author, CHINESE, LATIN, minhash};
use crate::support::{Folder, allocations, assert_refused};

fn dedup_options(threshold: f64) -> DedupOptions {
    DedupOptions::new(Metric::Jaccard, Metric::Jaccard.radius_for(threshold).unwrap())
}

fn groups(texts: &[Document], options: &DedupOptions) -> Vec<Vec<usize>> {
    let mut deduper = Deduper::new(0, options).unwrap();
    deduper.add(texts).unwrap();
    deduper.finish(None).unwrap().groups()
}

/// Two unrelated texts of each kind, as their tokens. All of them hold nearly every run of 5 characters of their kind.
fn repetitive(author: &mut Author) -> Vec<Vec<String>> {
    let words: Vec<String> = (0..30).map(|_| author.text(LATIN, 6) + " ").collect();
    let tokens = |all: &str| all.split('|').map(String::from).collect::<Vec<_>>();
    let kinds = [
        (tokens("A|C|G|T"), 6000),
        (tokens("0 |1 |2 |3 |4 |5 |6 |7 |8 |9 "), 5000),
        (tokens("0|1"), 1000),
        (tokens("true,|false,"), 1500),
        (tokens("一|二|三"), 2000),
        (tokens("GET /index.html 200\n|POST /login 302\n|GET /missing 404\n"), 600),
        (words, 5000),
    ];
    let mut text = |(tokens, count): &(Vec<String>, usize)| {
        (0..*count).map(|_| tokens.choose(&mut author.0).unwrap().clone()).collect()
    };
    kinds.iter().flat_map(|kind| [text(kind), text(kind)]).collect()
}

#[test]
fn texts_of_few_letters_among_prose_are_duplicates_of_their_copies_alone() {
    let mut author = Author::new(1);
    let originals = repetitive(&mut author);
    let mut texts: Vec<Document> = originals.iter().map(|tokens| tokens.concat().into()).collect();
    // Each copy lacks a token in the middle, and a few at the end.
    let copy = |all: &Vec<String>| [&all[..all.len() / 2], &all[all.len() / 2 + 1..all.len() - 5]].concat().concat();
    texts.extend(originals.iter().map(copy).map(Document::from));
    texts.extend((0..300).map(|_| Document::from(author.text(LATIN, 200))));
    let expected: Vec<_> = (0..originals.len()).map(|row| vec![row, originals.len() + row]).collect();
    for threshold in [0.6, 0.8] {
        assert_eq!(groups(&texts, &dedup_options(threshold)), expected, "{threshold}");
    }
    let mut fixed = dedup_options(0.8);
    fixed.shingle = Shingle::Char(5);
    assert_eq!(groups(&texts, &fixed).len(), originals.len() / 2);

    // A store has its shingle before it has seen a row.
    let folder = Folder::new();
    let store = Store::create(folder.path("live"), 0, &minhash()).unwrap();
    store.append(&texts[..originals.len()]).unwrap();
    let index = store.index().unwrap();
    let found = index.search_batch(&texts[originals.len()..2 * originals.len()], &Query::within(0.4)).unwrap();
    found.iter().zip(0..).for_each(|(found, row): (_, u64)| assert_eq!(found.ids, [row.into()]));
    let info = index.info().unwrap();
    assert_eq!((info.shingle.as_deref(), info.format_version), (Some("char:5+"), 2));
}

#[test]
fn short_texts_are_as_alike_as_under_fixed_shingles() {
    let (folder, mut author, mut fixed) = (Folder::new(), Author::new(2), minhash());
    fixed.recipe.shingle = Some(Shingle::Char(5));
    let mut texts = vec!["ha ".repeat(86), "a".repeat(260), "ab".into(), "二三".repeat(130)];
    for (letters, length) in [(LATIN, 40), (LATIN, 900), (CHINESE, 200), (('0', '1'), 250)] {
        let text = author.text(letters, length);
        texts.extend([author.edited(&text, 3), text]);
    }
    texts.shuffle(&mut author.0);
    let texts: Vec<Document> = texts.into_iter().map(Document::from).collect();
    let distances = |name, options| {
        let found = folder.index_of(name, &texts[..], options).search_batch(&texts[..], &Query::nearest(99)).unwrap();
        found.into_iter().map(|found| (found.ids, found.distances)).collect::<Vec<_>>()
    };
    assert_eq!(distances("default.lsh", &minhash()), distances("fixed.lsh", &fixed));
}

#[test]
fn a_text_is_held_to_a_sixteenth_of_the_memory() {
    const MEMORY: usize = 16 << 20;
    let (folder, mut options, mut dedup) = (Folder::new(), minhash(), dedup_options(0.8));
    (options.memory, dedup.memory, options.threads, dedup.threads) = (Some(MEMORY), Some(MEMORY), 1, 1);
    let longest = Author::new(3).text(LATIN, MEMORY / 16);
    // The second is short, but each of its characters stands for eighteen.
    for too_long in [longest.clone() + "a", "\u{fdfa}".repeat(MEMORY / 16 / 12)] {
        let rows = ["fine".into(), too_long.into()];
        let words = ["row 1", "16 MiB", "split it"];
        assert_refused(Builder::create(folder.path("a.lsh"), 0, &options).unwrap().add(&rows[..]), &words);
        assert_refused(Deduper::new(0, &dedup).unwrap().add(&rows[..]), &words);
        options.force = true;
        assert_refused(Store::create(folder.path("live"), 0, &options).unwrap().append(&rows[..]), &words);
    }
    let rows = [0, 1, 2].map(|cut| Document::from(&longest[cut..]));
    let largest = allocations::largest_during(|| assert_eq!(groups(&rows, &dedup), [vec![0, 1, 2]]));
    assert!(largest < MEMORY * 3 / 4, "{largest}");
}
