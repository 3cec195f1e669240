//! Texts and sets: the odds of their hashes, how a text becomes a set, and searches.

use lshdb::analysis::{EvalOptions, PlanOptions, plan};
use lshdb::{Batch, Document, Error, Family, Filter, Hashes, Id, Index, Item, Metric, Query, Route, Shingle, Store};

use crate::support::texts::{Author, CHINESE, JAPANESE, LATIN, jaccard, minhash, set, shingles};
use crate::support::{Data, Folder, assert_mentions, assert_refused, every_route, numbers, sized, unheard};

fn at_least(threshold: f64) -> Query {
    Query::within(Metric::Jaccard.radius_for(threshold).unwrap())
}

/// Over many pairs, the share of their hash values that agree, and of the pairs that share a band.
fn odds(shared: usize, own: usize, (tables, band): (usize, usize)) -> (f64, f64) {
    const PAIRS: usize = 4000;
    let (folder, mut author) = (Folder::new(), Author::new(1));
    let index = folder.index_of("a.lsh", &[set([1])][..], &sized(minhash(), tables, band, 8));
    let sets: Vec<Document> = (0..PAIRS).flat_map(|_| author.pair(shared, own)).collect();
    let (mut values, mut candidates) = (0, 0);
    for [a, b] in index.hash(&sets[..]).unwrap().as_chunks::<2>().0 as &[[Hashes; 2]] {
        let keys = || a.keys.iter().zip(&b.keys);
        values += keys().flat_map(|(a, b)| a.values.iter().zip(&b.values)).filter(|(a, b)| a == b).count();
        candidates += usize::from(keys().any(|(a, b)| a.bytes == b.bytes));
    }
    (values as f64 / (PAIRS * tables * band) as f64, candidates as f64 / PAIRS as f64)
}

#[test]
fn values_and_bands_agree_with_the_known_odds() {
    let cases = [
        (2, 3, (8, 2), 0.25, 0.403),
        (80, 10, (9, 13), 0.8, 0.399),
        (8, 1, (18, 7), 0.8, 0.986),
        (200, 100, (18, 7), 0.5, 0.132),
        (0, 9, (18, 1), 0.0, 0.0),
    ];
    for (shared, own, sizes, similarity, candidate) in cases {
        let measured = odds(shared, own, sizes);
        assert!((measured.0 - similarity).abs() < 0.006 && (measured.1 - candidate).abs() < 0.022, "{measured:?}");
        let mut options = PlanOptions::default();
        (options.family, options.tables, options.key_bits) = (Some(Family::Minhash), Some(sizes.0), Some(sizes.1));
        let curve = plan(&options).unwrap().curve;
        assert!((curve.iter().find(|odds| odds.at == similarity).unwrap().candidate - candidate).abs() < 1e-3);
    }
}

fn distance(shingle: &str, a: impl Into<Document>, b: impl Into<Document>) -> f32 {
    let (folder, mut options) = (Folder::new(), minhash());
    options.recipe.shingle = Some(shingle.parse().unwrap());
    let (index, a) = (folder.index_of("a.lsh", &[b.into()][..], &options), a.into());
    let distances: Vec<f32> =
        every_route(1).map(|query| index.search_document(&a, &query).unwrap().distances[0]).collect();
    assert!(distances.iter().all(|&distance| distance == distances[0]), "{distances:?}");
    distances[0]
}

#[test]
fn distance_is_exact_jaccard_of_normalised_shingles() {
    assert_eq!(distance("char:5", set([1, 2, 3, 4, 5]), set([5, 4, 4, 6, 7, 8])), 0.75);
    assert_eq!(distance("char:5", set([7]), Document::Set(vec![Item::Text("7".into())])), 1.0);
    let same = [
        ("  Hello,\t\r\nWORLD ", "hello, world"),
        ("Straße", "STRASSE"),
        ("cafe\u{301} ΟΔΟΣ", "CAFÉ οδος"),
        ("Ｆｕｌｌ\u{3000}ﬁt\u{a0}１", "full fit 1"),
        ("ｶﾞｷ", "ガキ"),
        ("Hi", "hi"),
    ];
    for ((a, b), shingle) in same.into_iter().flat_map(|pair| [(pair, "char:5"), (pair, "word:2")]) {
        assert_eq!(distance(shingle, a, b), 0.0, "{a} and {b}");
    }
    assert_eq!(distance("char:5", "hi", "ho"), 1.0);
    assert_eq!(distance("char:5", "abcdefg", "bcdefgh"), 0.5);
    assert_eq!(distance("char:2", "東京都庁", "京都庁舎"), 0.5);
    assert_eq!(distance("word:2", "é b c d", "b c d e"), 0.5);
    assert_eq!(distance("word:3", "one two", "one three"), 1.0);
    for wrong in ["char:0", "word:257", "5", "line:2"] {
        assert_refused(wrong.parse::<Shingle>(), &["shingle"]);
    }
}

#[test]
fn lightly_edited_copies_are_found_among_titles_and_in_any_script() {
    for (script, chars, typos) in [(LATIN, 40, 1), (LATIN, 2000, 30), (CHINESE, 60, 1), (JAPANESE, 80, 2)] {
        let (folder, mut author) = (Folder::new(), Author::new(2));
        let texts: Vec<String> = (0..(200_000 / chars).max(200)).map(|_| author.text(script, chars)).collect();
        let documents: Vec<Document> = texts.iter().cloned().map(Document::Text).collect();
        let (index, mut hits) = (folder.index_of("a.lsh", &documents[..], &minhash()), 0);
        for (row, text) in texts.iter().enumerate().take(200) {
            let copy = author.edited(text, typos);
            let found = index.search_document(&copy.as_str().into(), &at_least(0.7)).unwrap();
            assert!(found.work.route == Route::Buckets && found.work.rows_read < 5, "{:?}", found.work);
            if !found.ids.is_empty() {
                let exact = 1.0 - jaccard(&shingles(text), &shingles(&copy));
                assert_eq!((numbers(&found), found.distances), (vec![row as u64], vec![exact as f32]));
                hits += 1;
            }
        }
        assert!(hits >= 198, "{script:?}, {chars} characters: {hits}");
    }
}

#[test]
fn an_edited_copy_of_ten_megabytes_is_found() {
    let (folder, mut author) = (Folder::new(), Author::new(3));
    let long = author.text(LATIN, 10 << 20);
    let documents = [author.text(LATIN, 100_000), long.clone(), "short".into()].map(Document::Text);
    let index = folder.index_of("a.lsh", &documents[..], &minhash());
    let found = index.search_document(&Document::Text(author.edited(&long, 50_000)), &at_least(0.7)).unwrap();
    assert!(numbers(&found) == [1] && found.distances[0] > 0.01, "{found:?}");
    assert!(index.get_document(&Id::Int(1)).unwrap().as_ref() == Some(&documents[1]));
}

/// An index of one set of each of many pairs, and the others as queries.
fn halves(folder: &Folder, shared: usize, own: usize) -> (Index, Vec<Document>) {
    let mut author = Author::new(4);
    let (rows, queries): (Vec<_>, Vec<_>) = (0..2000).map(|_| author.pair(shared, own).into()).unzip();
    (folder.index_of("a.lsh", &rows[..], &minhash()), queries)
}

#[test]
fn searches_keep_their_recall_at_and_below_the_threshold_of_the_index() {
    for (shared, own, threshold, route) in
        [(28, 6, 0.7, Route::Buckets), (20, 10, 0.5, Route::Codes), (10, 15, 0.25, Route::Codes)]
    {
        let folder = Folder::new();
        let (index, queries) = halves(&folder, shared, own);
        for (query, asked) in [(at_least(threshold), 0.95), (at_least(threshold), 0.99), (Query::nearest(1), 0.95)] {
            let found = index.search_batch(&queries[..], &query.recall(asked)).unwrap();
            let hits = found.iter().zip(0..).filter(|&(found, row)| numbers(found) == [row]).count();
            assert!(hits as f64 >= 2000.0 * (asked - 0.005), "{threshold}, {asked}: {hits}");
            assert!(found.iter().filter(|found| found.work.route == route).count() > 1900, "{threshold}");
            assert!(found.iter().map(|found| found.work.rows_read).sum::<usize>() < 2000 * 400);
        }
        let exact = |least| index.search_batch(&queries[..50], &at_least(least).exact()).unwrap();
        assert!(exact(threshold).iter().all(|found| found.ids.len() == 1));
        assert!(exact(threshold + 0.001).iter().all(|found| found.ids.is_empty()));
    }
}

#[test]
fn eval_measures_recall_at_the_threshold_and_collisions_beside_the_formula() {
    let folder = Folder::new();
    let (index, mut queries) = halves(&folder, 28, 6);
    queries.truncate(300);
    queries.extend((0..100).map(|item| set([item])));
    let mut options = EvalOptions::default();
    options.compare = true;
    let evaluation = index.eval(Some(queries[..].into()), &options, unheard).unwrap();
    assert_eq!((evaluation.threshold, evaluation.queries, evaluation.queries_with_results), (Some(0.7), 400, 300));
    assert!(evaluation.recall >= Some(0.95) && evaluation.ladder[0].recall < 1.0, "{:?}", evaluation.ladder);
    let near = &evaluation.collisions[0];
    assert!((near.one_value - 0.7).abs() < 0.02 && (near.one_value_formula.unwrap() - 0.7).abs() < 1e-6, "{near:?}");
    assert!((near.candidate - near.candidate_formula.unwrap()).abs() < 0.03, "{near:?}");
    assert_eq!(evaluation.comparison.as_ref().unwrap().contenders.len(), 2);
    #[cfg(feature = "report")]
    assert_mentions(evaluation.to_html(), &["char:5", "similarity of 0.7", "300 of the 400"]);
    assert_mentions(&index.eval(None, &options, unheard).unwrap().advice[0], &["nothing", "lower threshold"]);
}

#[cfg(feature = "cli")]
#[test]
fn the_commands_hash_and_evaluate_texts() {
    let (folder, texts) = (Folder::new(), ["the first line of text", "another one"].map(Document::from));
    let index = folder.index_of("a.lsh", &texts[..], &minhash());
    folder.write("new.txt", "The first line of text\nsomething else\n");
    let keys = serde_json::to_value(&index.hash(&texts[..1]).unwrap()[0].keys).unwrap();
    assert_eq!(folder.run("hash a.lsh new.txt").succeeds()[0]["keys"], keys);
    let evaluation = folder.run("eval a.lsh new.txt --threshold 0.5 --report a.html").succeeds().remove(0);
    assert!(evaluation["queries_with_results"] == 1 && evaluation["threshold"] == 0.5, "{evaluation}");
    folder.run("eval a.lsh new.txt --calibrate").fails(2, &["no calibrating"]);
}

#[test]
fn empty_rows_are_kept_and_counted_but_never_found() {
    let (folder, documents) = (Folder::new(), ["".into(), "some text".into(), " \n\u{3000}".into(), set([])]);
    let index = folder.index_of("a.lsh", &documents[..], &minhash());
    assert_eq!((index.len(), index.info().unwrap().zero_rows), (4, 3));
    for query in every_route(4) {
        assert_eq!(numbers(&index.search_document(&"other".into(), &query).unwrap()), [1]);
        assert!(matches!(index.search_batch(&documents[1..], &query), Err(Error::ZeroQuery { row: 1 })));
    }
    assert_eq!(index.get_document(&Id::Int(2)).unwrap().as_ref(), Some(&documents[2]));
    let nothing = folder.index_of("b.lsh", &documents[..0], &minhash());
    assert!(nothing.search_document(&"a".into(), &Query::nearest(1)).unwrap().ids.is_empty());
    assert_refused(index.search(&[1.0], &Query::nearest(1)), &["texts or sets"]);
    let vectors = folder.index("c.lsh", &Data::of(&[[1.0]]), &crate::support::l2());
    assert_refused(vectors.search_document(&"a".into(), &Query::nearest(1)), &["vectors"]);
}

#[test]
fn a_store_of_texts_takes_appends_deletes_filters_and_compaction() {
    let (folder, mut author, mut options) = (Folder::new(), Author::new(5), minhash());
    options.recipe.shingle = Some(Shingle::Word(1));
    let texts: Vec<Document> = (0..1500).map(|_| Document::Text(author.text(LATIN, 70))).collect();
    let store = Store::create(folder.path("live"), 0, &options).unwrap();
    store.append(&texts[..]).and_then(|_| store.compact(false)).unwrap();
    let Document::Text(text) = &texts[7] else { unreachable!() };
    let reversed = [Document::Text(text.rsplit(' ').collect::<Vec<_>>().join(" "))];
    store.append(&reversed[..]).and_then(|_| store.upsert(Batch::from(&texts[7..8]).ids(&[Id::Int(8)]))).unwrap();
    let found = |query| numbers(&store.index().unwrap().search_document(&texts[7], &query).unwrap());
    assert_eq!(found(at_least(1.0)), [7, 8, 1500]);
    store.delete(&[Id::Int(7)]).unwrap();
    for _ in ["in parts", "compacted"] {
        assert_eq!(found(Query::nearest(2)), [8, 1500]);
        assert_eq!(found(at_least(0.9).filter(Filter::ids((9..2000).map(Id::Int)))), [1500]);
        store.compact(false).unwrap();
    }
}

#[test]
fn the_filter_of_keys_spares_new_rows_their_lookups_and_is_checked_deeply() {
    let folder = Folder::new();
    let (index, _) = halves(&folder, 28, 6);
    let candidates = |index: &Index, queries: &[Document]| -> (usize, usize) {
        let found = index.search_batch(queries, &at_least(0.7)).unwrap();
        (found.iter().map(|it| it.work.candidates).sum(), found.iter().map(|it| it.ids.len()).sum())
    };
    let new: Vec<Document> = (0..500).map(|row| set(100 * row..100 * row + 30)).collect();
    let filter = index.info().unwrap().segments.into_iter().find(|segment| segment.name == "key filter").unwrap();
    let with_filter_of = |byte: u8| {
        let mut bytes = folder.read("a.lsh");
        bytes[filter.offset as usize..][..filter.bytes as usize].fill(byte);
        crate::support::reseal::reseal(&mut bytes);
        Index::open(folder.write(&format!("{byte}.lsh"), bytes)).unwrap()
    };
    let (open_to_all, closed) = (with_filter_of(0xff), with_filter_of(0));
    assert!(20 * candidates(&index, &new).0 < candidates(&open_to_all, &new).0);
    let stored = index.sample(500).unwrap().documents;
    assert_eq!(candidates(&index, &stored), candidates(&open_to_all, &stored));
    index.verify_deeply(1, None, unheard).unwrap();
    assert_mentions(closed.verify_deeply(1, None, unheard).unwrap_err(), &["key filter", "lacks a key"]);
}
