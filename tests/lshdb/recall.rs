//! The recall asked for is delivered, on data large enough that a search need not be exact.

use std::collections::HashMap;

use lshdb::analysis::EvalOptions;
use lshdb::{BuildOptions, Family, Id, Index, Metric, Query, Route, Store};

use crate::support::truth::Truth;
use crate::support::{Data, Folder, every_recipe, l2, label, numbers, options, recipes_for, unheard};

/// Asks each index for each recall at each `k`, and lists all that fall short. Where `must_hash`, an exact search
/// does not count, for it would prove nothing.
fn assert_delivered(
    recipes: &[BuildOptions],
    (data, queries): (Data, Data),
    ks: &[usize],
    must_hash: impl Fn(Family, usize, f64) -> bool,
) {
    let (folder, mut truths, mut failures) = (Folder::new(), HashMap::new(), Vec::new());
    for options in recipes {
        let (index, metric) = (folder.index("a.lsh", &data, options), options.recipe.metric);
        let truth = truths.entry(metric).or_insert_with(|| Truth::new(metric, &data, &queries, ks[ks.len() - 1]));
        for (k, asked) in ks.iter().flat_map(|&k| [(k, 0.9), (k, 0.99)]) {
            let answers = index.search_batch(queries.rows(), &Query::nearest(k).recall(asked)).unwrap();
            let got = truth.recall(&answers, k);
            // Few results make a noisy measure.
            let slack = if k * queries.len() < 2000 { 0.02 } else { 0.01 };
            let hashed = answers.iter().all(|found| found.work.route != Route::Exact);
            if got < asked - slack || (!hashed && must_hash(options.recipe.family, k, asked)) {
                failures.push(format!("{}, k = {k}: asked {asked}, got {got:.3}; hashed: {hashed}", label(options)));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn assert_delivered_on_clusters(metric: Metric) {
    let must_hash = |family, k, asked| k <= 10 && (family == Family::Voronoi || asked <= 0.9);
    let data = Data::clustered(12_500, 32, 1).hold_out(500);
    assert_delivered(&recipes_for(metric), data, &[1, 3, 10, 100, 300], must_hash);
}

/// Hard data may be served by any route.
fn assert_delivered_on_hard_data(recipes: &[BuildOptions], data: Data) {
    assert_delivered(recipes, data.hold_out(300), &[1, 10], |_, _, _| false);
}

fn clusters() -> Data {
    Data::clustered(6300, 16, 2)
}

#[test]
fn recall_is_delivered_under_cosine() {
    assert_delivered_on_clusters(Metric::Cosine);
}

#[test]
fn recall_is_delivered_under_l2() {
    assert_delivered_on_clusters(Metric::L2);
}

#[test]
fn recall_is_delivered_under_ip() {
    assert_delivered_on_clusters(Metric::Ip);
}

#[test]
fn recall_is_delivered_when_all_rows_are_equal() {
    assert_delivered_on_hard_data(&every_recipe(), clusters().map(|row, _, v| if row < 6000 { 0.3 } else { v }));
}

#[test]
fn recall_is_delivered_when_every_row_has_many_copies() {
    let source = clusters();
    let data = clusters().map(|row, column, v| if row < 6000 { source.row(row % 200)[column] } else { v });
    assert_delivered_on_hard_data(&every_recipe(), data);
}

#[test]
fn recall_is_delivered_when_half_the_rows_are_one_row() {
    let data = clusters().map(|row, _, v| if row < 6000 && row / 50 % 2 == 0 { 0.3 } else { v });
    assert_delivered_on_hard_data(&every_recipe(), data);
}

#[test]
fn recall_is_delivered_despite_a_few_huge_outliers() {
    let data = clusters().map(|row, _, v| if row % 1000 == 999 { v * 1e4f32.powi(1 + row as i32 / 1000) } else { v });
    assert_delivered_on_hard_data(&every_recipe(), data);
}

#[test]
fn recall_is_delivered_far_from_the_origin() {
    assert_delivered_on_hard_data(&every_recipe(), clusters().map(|_, _, v| v + 100.0));
    assert_delivered_on_hard_data(&recipes_for(Metric::L2), clusters().map(|_, _, v| v + 1e5));
}

#[test]
fn recall_is_delivered_when_the_input_is_sorted_by_cluster() {
    let source = clusters();
    let sorted = |row, column, v| if row < 6000 { source.row(row % 120 * 50 + row / 120)[column] } else { v };
    assert_delivered_on_hard_data(&every_recipe(), clusters().map(sorted));
}

#[test]
fn recall_is_delivered_on_rows_of_very_unequal_length() {
    let lengths = Data::gaussian(6300, 1, 3);
    let data = clusters().map(|row, _, v| v * (2.0 * lengths.values[row]).exp());
    assert_delivered_on_hard_data(&every_recipe(), data);
}

#[test]
fn recall_is_delivered_without_any_clusters_and_in_two_dimensions() {
    assert_delivered_on_hard_data(&every_recipe(), Data::gaussian(6300, 24, 4));
    assert_delivered_on_hard_data(&every_recipe(), Data::gaussian(6300, 2, 5));
}

/// Calibration searches for rows that are in the index, which must not make their searches any easier. With this many
/// queries the measure is close enough to allow no slack.
#[test]
fn queries_from_outside_do_as_well_as_those_that_calibrated_the_index() {
    let folder = Folder::new();
    let recall = |seed| {
        let (data, queries) = Data::clustered(8000, 16, seed).hold_out(2000);
        let answers = folder.index("a.lsh", &data, &l2()).search_batch(queries.rows(), &Query::nearest(10).recall(0.9));
        Truth::new(Metric::L2, &data, &queries, 10).recall(&answers.unwrap(), 10)
    };
    let mean = (0..3).map(recall).sum::<f64>() / 3.0;
    assert!(mean >= 0.9, "{mean}");
}

#[test]
fn a_recall_of_one_and_a_small_index_are_searched_exactly() {
    let folder = Folder::new();
    for (rows, recall) in [(6000, 1.0), (1000, 0.5)] {
        let (data, queries) = Data::clustered(rows, 16, 6).hold_out(1);
        let found = folder.index("a.lsh", &data, &l2()).search(queries.row(0), &Query::nearest(1).recall(recall));
        assert_eq!(found.unwrap().work.route, Route::Exact);
    }
}

/// Each of 600 rows in twelve versions, and queries that are new.
fn near_copies() -> (Data, Data) {
    let (originals, queries) = Data::clustered(900, 32, 7).hold_out(300);
    (Data::gaussian(7200, 32, 8).map(|row, column, v| originals.row(row / 12)[column] + 0.03 * v), queries)
}

fn voronoi_must_hash(family: Family, k: usize, asked: f64) -> bool {
    family == Family::Voronoi && k <= 10 && asked <= 0.9
}

#[test]
fn new_queries_get_their_recall_among_near_copies() {
    assert_delivered(&every_recipe(), near_copies(), &[1, 10, 100], voronoi_must_hash);
}

#[test]
fn queries_between_trajectories_get_their_recall() {
    let mut walks = Data::gaussian(7200, 16, 9);
    // Every 120th row starts a new one.
    for at in (0..walks.values.len()).filter(|at| at / 16 % 120 > 0) {
        walks.values[at] = walks.values[at - 16] + 0.05 * walks.values[at];
    }
    assert_delivered(&recipes_for(Metric::L2), (walks, Data::gaussian(300, 16, 10)), &[1, 10], voronoi_must_hash);
}

#[test]
fn masked_shifted_and_stretched_queries_get_their_recall() {
    let (data, queries) = Data::clustered(8300, 32, 11).hold_out(300);
    let changes: [fn(usize, usize, f32) -> f32; 3] =
        [|_, column, v| if column < 12 { v } else { 0.0 }, |_, _, v| v + 1.0, |_, _, v| v * 5.0];
    let (folder, query) = (Folder::new(), Query::nearest(10).recall(0.9));
    for options in [l2(), options(Family::Voronoi, Metric::Cosine), options(Family::Hyperplane, Metric::Cosine)] {
        let index = folder.index("a.lsh", &data, &options);
        for (case, queries) in changes.iter().map(|change| queries.clone().map(change)).enumerate() {
            let answers = index.search_batch(queries.rows(), &query).unwrap();
            let got = Truth::new(options.recipe.metric, &data, &queries, 10).recall(&answers, 10);
            assert!(got >= 0.89, "{}, case {case}: {got}", label(&options));
        }
    }
}

#[test]
fn strangers_get_their_recall_under_ip_among_skewed_lengths_up_to_a_thousand_rows() {
    let lengths = Data::gaussian(8000, 1, 12);
    let data = Data::clustered(8000, 32, 13).map(|row, _, v| v * (0.5 * lengths.values[row]).exp());
    let recipes = [options(Family::Voronoi, Metric::Ip)];
    assert_delivered(&recipes, (data, Data::gaussian(300, 32, 14)), &[1, 10, 1000], voronoi_must_hash);
}

#[test]
fn a_store_that_lost_a_region_gives_the_recall_to_queries_in_it() {
    let (folder, (data, queries)) = (Folder::new(), Data::clustered(12_300, 32, 15).hold_out(300));
    // A fifth of the clusters go, which is too little to start a merge.
    let is_lost = |row: usize| row % 50 < 10;
    let mut options = l2();
    options.store = true;
    drop(folder.index("store", &data, &options));
    let store = Store::open(folder.path("store")).unwrap();
    let lost: Vec<Id> = (0..data.len()).filter(|&row| is_lost(row)).map(|row| Id::from(row as u64)).collect();
    store.delete(&lost).unwrap();
    let index = Index::open(folder.path("store")).unwrap();
    for k in [10, 100] {
        let search = |query: Query| index.search_batch(queries.rows(), &query).unwrap();
        let (answers, truth) = (search(Query::nearest(k).route(Route::Buckets)), search(Query::nearest(k).exact()));
        let in_region = answers.iter().zip(&truth).enumerate().filter(|&(query, _)| is_lost(query));
        let hits = in_region.map(|(_, (found, truth))| found.ids.iter().filter(|id| truth.ids.contains(id)).count());
        let got = hits.sum::<usize>() as f64 / (60 * k) as f64;
        assert!(got >= 0.94, "k = {k}: {got}");
    }
}

#[test]
fn an_easy_query_takes_less_effort_than_a_hard_one() {
    let (data, strangers) = (near_copies().0, Data::gaussian(300, 32, 17));
    let index = Folder::new().index("a.lsh", &data, &l2());
    let buckets = |queries: lshdb::Rows| {
        let answers = index.search_batch(queries, &Query::nearest(10).route(Route::Buckets)).unwrap();
        answers.iter().map(|found| found.work.buckets).sum::<usize>()
    };
    let (easy, hard) = (buckets(data.clone().hold_out(300).1.rows()), buckets(strangers.rows()));
    assert!(3 * easy < hard, "{easy} and {hard}");
}

#[test]
fn an_evaluation_gives_the_spread_across_queries() {
    let (data, queries) = Data::gaussian(6300, 24, 16).hold_out(300);
    let index = Folder::new().index("a.lsh", &data, &l2());
    let mut options = EvalOptions::default();
    options.k = 2;
    let rung = index.eval(Some(queries.rows().into()), &options, unheard).unwrap().ladder.remove(0);

    let search = |recall| index.search_batch(queries.rows(), &Query::nearest(2).recall(recall)).unwrap();
    let shared = |(found, truth): (lshdb::Found, lshdb::Found)| {
        numbers(&found).iter().filter(|id| numbers(&truth).contains(id)).count()
    };
    let mut hits: Vec<usize> = search(rung.asked).into_iter().zip(search(1.0)).map(shared).collect();
    hits.sort_unstable();
    let none = hits.iter().filter(|&&count| count == 0).count();
    assert!(none > 0);
    assert!((rung.found_nothing - none as f64 / 300.0).abs() < 1e-9, "{rung:?}");
    assert!((rung.worst_tenth - hits[..30].iter().sum::<usize>() as f64 / 60.0).abs() < 1e-9, "{rung:?}");
}
