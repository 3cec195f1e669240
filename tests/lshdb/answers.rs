//! Distances, ties, and the rules for zero, tiny and huge rows.

use lshdb::{Error, Id, Index, Metric, Query};

use crate::support::truth::Truth;
use crate::support::{Data, Folder, assert_refused, build, every_recipe, every_route, label, numbers, recipes_for};

#[test]
fn distances_are_those_of_the_definitions() {
    let (folder, data) = (Folder::new(), Data::of(&[[3.0, 4.0], [0.0, 1.0], [-6.0, 0.0]]));
    let cases = [
        (Metric::Cosine, [0, 1, 2], [0.4, 1.0, 2.0]),
        (Metric::L2, [1, 0, 2], [10f32.sqrt(), 4.0, 9.0]),
        (Metric::Ip, [0, 1, 2], [-9.0, 0.0, 18.0]),
    ];
    for (metric, ids, distances) in cases {
        for options in recipes_for(metric) {
            let found = folder.index("a.lsh", &data, &options).search(&[3.0, 0.0], &Query::nearest(3)).unwrap();
            assert_eq!((numbers(&found), found.distances), (ids.to_vec(), distances.to_vec()), "{metric}");
        }
    }
}

#[test]
fn at_any_dimension_exact_search_equals_brute_force_and_every_route_gives_true_distances() {
    let folder = Folder::new();
    for options in every_recipe() {
        for dim in [1, 2, 3, 7, 15, 16, 17, 63, 65, 129, 300] {
            let (data, queries) = Data::clustered(310, dim, dim as u64).hold_out(10);
            let (index, truth) =
                (folder.index("a.lsh", &data, &options), Truth::new(options.recipe.metric, &data, &queries, 10));
            let recall = |query: &Query| truth.recall(&index.search_batch(queries.rows(), query).unwrap(), 10);
            for query in every_route(10) {
                assert!(recall(&query) > 0.7, "{}, {dim} dimensions, {query:?}", label(&options));
            }
            assert_eq!(recall(&Query::nearest(10).exact()), 1.0, "{}, {dim} dimensions", label(&options));
        }
    }
}

#[test]
fn equal_distances_rank_by_id_whatever_the_order_of_the_input() {
    // Enough copies of one row that the ties are settled several times during a search.
    let data = Data::gaussian(400, 4, 1).map(|row, _, value| if row % 2 == 0 { 9.0 } else { value });
    let scrambled = (0..400u64).map(|row| row * 7919 % 401);
    let kinds: [Vec<Id>; 2] =
        [scrambled.clone().map(Id::Int).collect(), scrambled.map(|id| id.to_string().into()).collect()];
    let folder = Folder::new();
    for (options, ids) in every_recipe().iter().flat_map(|options| kinds.iter().map(move |ids| (options, ids))) {
        build(&folder.path("a.lsh"), &data, Some(ids), options).unwrap();
        let index = Index::open(folder.path("a.lsh")).unwrap();
        let mut tied: Vec<Id> = ids.iter().step_by(2).cloned().collect();
        tied.sort();
        for k in [1, 5, 200] {
            assert_eq!(index.search(&[9.0; 4], &Query::nearest(k).exact()).unwrap().ids, tied[..k]);
            for query in every_route(k) {
                let found = index.search(&[9.0; 4], &query).unwrap();
                let ranks: Vec<_> = found.distances.iter().zip(&found.ids).collect();
                assert!(ranks.is_sorted(), "{}, {query:?}", label(options));
            }
        }
    }
}

#[test]
fn k_above_the_row_count_gives_every_row() {
    let folder = Folder::new();
    for options in every_recipe() {
        for rows in [1, 2, 17, 300] {
            let (data, queries) = Data::gaussian(rows + 2, 5, 1).hold_out(2);
            let (index, truth) =
                (folder.index("a.lsh", &data, &options), Truth::new(options.recipe.metric, &data, &queries, rows));
            for query in [rows, rows + 1, lshdb::limits::MAX_ROWS].into_iter().flat_map(every_route) {
                let answers = index.search_batch(queries.rows(), &query).unwrap();
                assert_eq!(truth.recall(&answers, rows), 1.0, "{}, {rows} rows, {query:?}", label(&options));
            }
        }
    }
}

#[test]
fn an_index_without_rows_verifies_and_finds_nothing() {
    let (folder, queries) = (Folder::new(), Data::gaussian(30, 3, 1));
    for options in every_recipe() {
        let index = folder.index("a.lsh", &Data::of::<3>(&[]), &options);
        index.verify().unwrap();
        assert!(index.is_empty() && index.info().unwrap().rows == 0);
        assert_eq!((index.get(&Id::Int(0)).unwrap(), index.next_id()), (None, 0));
        for query in every_route(5) {
            let answers = index.search_batch(queries.rows(), &query).unwrap();
            assert!(answers.len() == 30 && answers.iter().all(|found| found.ids.is_empty()), "{}", label(&options));
        }
    }
}

#[test]
fn under_cosine_zero_rows_are_stored_and_counted_but_never_found() {
    let (folder, data) = (Folder::new(), Data::of(&[[0.0, 0.0], [1.0, 0.0], [-0.0, 0.0], [-1.0, 0.0]]));
    for options in recipes_for(Metric::Cosine) {
        let built = build(&folder.path("a.lsh"), &data, None, &options).unwrap();
        let index = Index::open(folder.path("a.lsh")).unwrap();
        assert_eq!((built.rows, built.zero_rows, index.info().unwrap().zero_rows), (4, 2, 2));
        assert_eq!((index.len(), index.searchable_rows()), (4, 2));
        assert_eq!(index.get(&Id::Int(2)).unwrap().unwrap()[0].to_bits(), (-0f32).to_bits());
        every_route(4).for_each(|query| assert_eq!(numbers(&index.search(&[1.0, 0.1], &query).unwrap()), [1, 3]));

        let index = folder.index("a.lsh", &Data::of(&[[0.0; 2]; 100]), &options);
        every_route(4).for_each(|query| assert_eq!(index.search(&[1.0, 0.1], &query).unwrap().ids, []));
    }
}

#[test]
fn under_cosine_a_zero_query_is_an_error_that_names_it() {
    let folder = Folder::new();
    for options in recipes_for(Metric::Cosine) {
        let index = folder.index("a.lsh", &Data::gaussian(10, 2, 1), &options);
        let queries = Data::of(&[[1.0, 0.0], [1e-45, 0.0], [-0.0, 0.0]]);
        assert!(matches!(index.search_batch(queries.rows(), &Query::nearest(1)), Err(Error::ZeroQuery { row: 2 })));
        assert_refused(index.search(&[0.0, 0.0], &Query::nearest(1)), &["zeros"]);
    }
}

#[test]
fn under_l2_and_ip_zero_is_an_ordinary_row_and_query() {
    let (folder, data) = (Folder::new(), Data::of(&[[-3.0, -4.0], [0.0, 0.0], [-1.0, 0.0]]));
    for (metric, from_zero) in [(Metric::L2, [1, 2, 0]), (Metric::Ip, [0, 1, 2])] {
        for options in recipes_for(metric) {
            let index = folder.index("a.lsh", &data, &options);
            assert_eq!(index.info().unwrap().zero_rows, 0);
            for query in every_route(3) {
                assert_eq!(numbers(&index.search(&[1.0, 1.0], &query).unwrap()), [1, 2, 0], "{metric}");
                assert_eq!(numbers(&index.search(&[0.0, 0.0], &query).unwrap()), from_zero, "{metric}");
            }
        }
    }
}

#[test]
fn cosine_search_finds_tiny_and_huge_rows_by_their_direction() {
    let (folder, plain) = (Folder::new(), Data::gaussian(600, 24, 1));
    let scales = [1e-30, 1.0, 1e30, 1e-40, 5e37];
    let data = plain.clone().map(|row, _, value| value * scales[row % 5]);
    for options in recipes_for(Metric::Cosine) {
        let index = folder.index("a.lsh", &data, &options);
        assert_eq!(index.searchable_rows(), 600);
        for (row, query) in (0..25).flat_map(|row| every_route(1).map(move |query| (row, query))) {
            let vector: Vec<f32> = plain.row(row).iter().map(|value| value * scales[row / 5]).collect();
            let found = index.search(&vector, &query).unwrap();
            assert!(numbers(&found) == [row as u64] && found.distances[0] < 1e-5, "row {row}, {query:?}: {found:?}");
        }
    }
}

#[test]
fn l2_ranks_rows_whose_squares_float32_cannot_hold() {
    let folder = Folder::new();
    for scale in [1e-30, 1e30] {
        let (data, queries) = Data::clustered(620, 12, 1).map(|_, _, value| value * scale).hold_out(20);
        let truth = Truth::new(Metric::L2, &data, &queries, 5);
        for options in recipes_for(Metric::L2) {
            let index = folder.index("a.lsh", &data, &options);
            for query in every_route(5) {
                assert!(truth.recall(&index.search_batch(queries.rows(), &query).unwrap(), 5) > 0.8, "{scale:e}");
            }
        }
    }
}

#[test]
fn a_distance_beyond_float32_is_an_error_and_not_infinity() {
    let folder = Folder::new();
    for options in recipes_for(Metric::Ip) {
        let index = folder.index("a.lsh", &Data::of(&[[1e30, 1e30], [1.0, 1.0]]), &options);
        every_route(1).for_each(|query| assert_refused(index.search(&[1e30, 1e30], &query), &["too large"]));
    }
}
