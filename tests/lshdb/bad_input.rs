//! Bad input gets an error that names the cause, and an existing index stays as it was.

use std::path::Path;

use lshdb::limits::{
    MAX_CODE_BITS, MAX_DIM, MAX_ID_BYTES, MAX_KEY_BITS, MAX_META_BYTES, MAX_ROWS, MAX_TABLES, MAX_THREADS,
};
use lshdb::{BuildOptions, Builder, Built, Error, Family, Id, Index, Metric, Query, Result, Rows};

use crate::support::{Data, Folder, assert_refused, build, l2, numbers, options};

/// A build over an existing index must be refused, and leave that index and nothing else.
#[track_caller]
fn assert_build_refused(attempt: impl FnOnce(&Path) -> Result<Built>, words: &[&str]) {
    let folder = Folder::new();
    folder.index("a.lsh", &three_rows(), &l2());
    let before = folder.read("a.lsh");
    assert_refused(attempt(&folder.path("a.lsh")), words);
    assert!(folder.read("a.lsh") == before);
    assert_eq!(folder.names(), ["a.lsh"]);
}

#[track_caller]
fn assert_ids_refused(ids: &[Id], words: &[&str]) {
    assert_build_refused(|path| build(path, &three_rows(), Some(ids), &l2()), words);
}

#[track_caller]
fn assert_options_refused(mut options: BuildOptions, change: impl FnOnce(&mut BuildOptions), words: &[&str]) {
    change(&mut options);
    assert_build_refused(|path| build(path, &three_rows(), None, &options), words);
}

fn three_rows() -> Data {
    Data::of(&[[1.0, 0.0], [2.0, 0.0], [3.0, 0.0]])
}

#[test]
fn a_wrong_dimension_is_refused_with_both_dimensions() {
    let folder = Folder::new();
    let (index, wide) = (folder.index("a.lsh", &three_rows(), &l2()), Data::gaussian(2, 4, 1));
    let errors = [
        index.search(wide.row(0), &Query::nearest(1)).unwrap_err(),
        index.search_batch(wide.rows(), &Query::nearest(1)).unwrap_err(),
        Builder::create(folder.path("b.lsh"), 2, &l2()).unwrap().add(wide.rows()).unwrap_err(),
    ];
    for error in errors {
        assert!(matches!(error, Error::Dimension { expected: 2, found: 4 }), "{error:?}");
    }
    assert_refused(index.search(&[], &Query::nearest(1)), &["2", "0"]);
    assert_refused(Rows::new(&[1.0; 7], 2), &["7 values", "rows of 2"]);
}

#[test]
fn a_value_that_is_not_finite_is_refused_with_its_row_and_column() {
    for (bad, name) in [(f32::NAN, "NaN"), (f32::INFINITY, "inf"), (f32::NEG_INFINITY, "-inf")] {
        let mut values = vec![1.0; 3 * 80_000];
        values[3 * 70_000 + 2] = bad;
        let in_batches = |path: &Path| {
            let mut builder = Builder::create(path, 3, &l2())?;
            values.chunks(3 * 9000).try_for_each(|batch| builder.add(Rows::new(batch, 3)?))?;
            builder.finish()
        };
        assert_build_refused(in_batches, &["row 70000, column 2", name]);

        let folder = Folder::new();
        let (index, queries) = (folder.index("a.lsh", &three_rows(), &l2()), Data::of(&[[1.0, 1.0], [bad, 1.0]]));
        assert_refused(index.search_batch(queries.rows(), &Query::nearest(1)), &["row 1, column 0", name]);
        assert_refused(index.search(queries.row(1), &Query::nearest(1)), &["column 0", name]);
    }
}

#[test]
fn an_id_that_is_given_twice_is_named_with_both_rows() {
    assert_ids_refused(&[5, 6, 5].map(Id::Int), &["rows 0 and 2", "5"]);
    assert_ids_refused(&["a", "b", "b"].map(Id::from), &["rows 1 and 2", "\"b\""]);
}

#[test]
fn ids_must_be_of_one_kind_and_one_for_each_row() {
    assert_ids_refused(&[1.into(), "b".into(), 3.into()], &["all integers or all strings", "row 1"]);
    assert_ids_refused(&["a".into(), "b".into(), 3.into()], &["all integers or all strings", "row 2"]);
    assert_ids_refused(&[1, 2].map(Id::Int), &["3 rows", "2 ids"]);
    assert_ids_refused(&[], &["3 rows", "0 ids"]);

    let (folder, data, ids) = (Folder::new(), three_rows(), [1, 2, 3].map(Id::Int));
    let mut numbered = Builder::create(folder.path("a.lsh"), 2, &l2()).unwrap();
    numbered.add(data.rows()).unwrap();
    assert_refused(numbered.add_with_ids(data.rows(), &ids), &["without ids"]);
    let mut named = Builder::create(folder.path("b.lsh"), 2, &l2()).unwrap();
    named.add_with_ids(data.rows(), &ids).unwrap();
    assert_refused(named.add(data.rows()), &["need ids"]);
    assert_refused(named.add_with_ids(data.rows(), &["a", "b", "c"].map(Id::from)), &["row 3"]);
}

#[test]
fn a_refused_batch_adds_none_of_its_rows() {
    let folder = Folder::new();
    let mut builder = Builder::create(folder.path("a.lsh"), 2, &l2()).unwrap();
    builder.add(Data::of(&[[0.5, 0.5], [f32::NAN, 0.0]]).rows()).unwrap_err();
    builder.add_with_ids(three_rows().rows(), &["a", "b", ""].map(Id::from)).unwrap_err();
    builder.add(three_rows().rows()).unwrap();
    assert_eq!(builder.finish().unwrap().digest, folder.index("b.lsh", &three_rows(), &l2()).digest());
}

#[test]
fn builds_past_a_limit_are_refused_with_the_limit() {
    for dim in [0, MAX_DIM + 1, usize::MAX] {
        assert_build_refused(|path| Builder::create(path, dim, &l2())?.finish(), &[&MAX_DIM.to_string()]);
    }
    for id in [String::new(), "x".repeat(MAX_ID_BYTES + 1)] {
        assert_ids_refused(&["a".into(), id.into(), "c".into()], &["row 1", &MAX_ID_BYTES.to_string()]);
    }
    let note = [("k".to_owned(), "x".repeat(MAX_META_BYTES))];
    assert_options_refused(l2(), |o| o.meta = note.into(), &[&MAX_META_BYTES.to_string()]);
    assert_options_refused(l2(), |o| o.threads = MAX_THREADS + 1, &[&MAX_THREADS.to_string()]);
    assert_options_refused(l2(), |o| o.first_id = u64::MAX - 1, &["largest id"]);

    let planes = || options(Family::Hyperplane, Metric::Cosine);
    assert_options_refused(planes(), |o| o.recipe.tables = Some(MAX_TABLES + 1), &[&MAX_TABLES.to_string()]);
    assert_options_refused(planes(), |o| o.recipe.key_bits = Some(MAX_KEY_BITS + 1), &[&MAX_KEY_BITS.to_string()]);
    assert_options_refused(planes(), |o| o.recipe.code_bits = Some(MAX_CODE_BITS + 1), &[&MAX_CODE_BITS.to_string()]);
    for recipe in crate::support::every_recipe() {
        for size in [Some(0), Some(usize::MAX)] {
            assert_options_refused(recipe.clone(), |o| o.recipe.tables = size, &["tables"]);
            assert_options_refused(recipe.clone(), |o| o.recipe.key_bits = size, &["key bits"]);
            assert_options_refused(recipe.clone(), |o| o.recipe.code_bits = size, &["code bits"]);
        }
    }
}

#[test]
fn builds_at_the_limits_work() {
    let folder = Folder::new();
    let mut widest = l2();
    widest.meta.insert("k".to_owned(), "x".repeat(MAX_META_BYTES - 1));
    let mut planes = options(Family::Hyperplane, Metric::Cosine);
    let recipe = &mut planes.recipe;
    (recipe.tables, recipe.key_bits, recipe.code_bits) = (Some(MAX_TABLES), Some(MAX_KEY_BITS), Some(MAX_CODE_BITS));
    for (options, dim) in [(widest, MAX_DIM), (planes, 5)] {
        let data = Data::gaussian(4, dim, 1);
        let index = folder.index("a.lsh", &data, &options);
        index.verify().unwrap();
        assert!(index.meta().unwrap() == options.meta);
        for query in crate::support::every_route(1) {
            assert_eq!(numbers(&index.search(data.row(2), &query).unwrap()), [2]);
        }
    }
}

#[test]
fn searches_past_a_limit_are_refused_with_the_option() {
    let (folder, data) = (Folder::new(), three_rows());
    let index = folder.index("a.lsh", &data, &l2());
    for k in [0, MAX_ROWS + 1] {
        assert_refused(index.search(data.row(0), &Query::nearest(k)), &["k must be"]);
    }
    for recall in [0.0, -0.5, 1.01, 95.0, f64::NAN] {
        assert_refused(index.search(data.row(0), &Query::nearest(1).recall(recall)), &["recall must be"]);
    }
    assert_refused(index.search_batch(data.rows(), &Query::nearest(1).threads(MAX_THREADS + 1)), &["threads"]);
}

#[test]
fn a_family_that_cannot_serve_a_metric_names_one_that_can() {
    assert_options_refused(options(Family::Hyperplane, Metric::Ip), |_| {}, &["hyperplane", "ip", "voronoi"]);
}

#[test]
fn an_unknown_word_is_refused_with_the_choices() {
    assert_refused("euclid".parse::<Metric>(), &["euclid", "cosine", "l2", "ip"]);
    assert_refused("abc".parse::<lshdb::Digest>(), &["64 hex digits"]);
}

#[test]
fn nothing_is_replaced_without_force() {
    assert_options_refused(l2(), |o| o.force = false, &["a.lsh", "already exists"]);

    let folder = Folder::new();
    let builder = Builder::create(folder.path("late.lsh"), 2, &BuildOptions::new(Metric::L2)).unwrap();
    folder.write("late.lsh", "came during the build");
    assert!(matches!(builder.finish(), Err(Error::Exists { .. })));
    assert_eq!((folder.read("late.lsh"), folder.names()), (b"came during the build".into(), vec!["late.lsh".into()]));
}

#[test]
fn a_directory_is_refused_as_the_output_even_with_force() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("sub")).unwrap();
    for name in ["sub", "sub/", "new/", "sub/..", "new/."] {
        assert_refused(build(&folder.path(name), &three_rows(), None, &l2()), &["directory"]);
    }
    assert_eq!(folder.names(), ["sub"]);
    assert!(matches!(Index::open(folder.path("sub")), Err(Error::NotAnIndex { .. })));
}
