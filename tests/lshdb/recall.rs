//! The recall asked for is delivered, on data large enough that a search need not be exact.

use std::collections::HashMap;

use lshdb::{BuildOptions, Family, Metric, Query, Route};

use crate::support::truth::Truth;
use crate::support::{Data, Folder, every_recipe, l2, label, recipes_for};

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
