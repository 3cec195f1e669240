//! Searching by distance, in every family.

use lshdb::{Family, Found, Metric, Query, Route};

use crate::support::truth::distance;
use crate::support::{Data, Folder, assert_refused, every_recipe, l2, label, numbers, options, recipes_for};

/// The median distance to the `k`th neighbour.
fn radius_for(found: &[Found], k: usize) -> f32 {
    let mut distances: Vec<f32> = found.iter().map(|found| found.distances[k - 1]).collect();
    *distances.select_nth_unstable_by(found.len() / 2, f32::total_cmp).1
}

#[test]
fn an_exact_radius_search_equals_brute_force() {
    let (folder, (data, queries)) = (Folder::new(), Data::clustered(620, 9, 1).hold_out(20));
    for options in every_recipe() {
        let index = folder.index("a.lsh", &data, &options);
        for query in queries.rows().iter() {
            let measure = |(row, id)| (distance(options.recipe.metric, query, row), id);
            let mut all: Vec<(f64, u64)> = data.rows().iter().zip(0..).map(measure).collect();
            all.sort_by(|a, b| a.0.total_cmp(&b.0));
            for count in [0, 1, 37, 300] {
                let below = if count == 0 { all[0].0 - all[0].0.abs() / 2.0 } else { all[count - 1].0 };
                let found = index.search(query, &Query::within(below.midpoint(all[count].0) as f32).exact()).unwrap();
                let (mut ids, mut expected) =
                    (numbers(&found), all[..count].iter().map(|row| row.1).collect::<Vec<_>>());
                ids.sort_unstable();
                expected.sort_unstable();
                assert_eq!(ids, expected, "{}", label(&options));
                assert!(found.distances.is_sorted());
            }
        }
    }
}

#[test]
fn the_recall_asked_for_is_delivered_at_small_and_large_radii() {
    let (folder, (data, queries)) = (Folder::new(), Data::clustered(12_300, 24, 2).hold_out(300));
    for options in every_recipe() {
        let index = folder.index("a.lsh", &data, &options);
        let search = |query: Query| index.search_batch(queries.rows(), &query).unwrap();
        let nearest = search(Query::nearest(400).exact());
        // The largest reaches past a query's own cluster, and past every k that is calibrated.
        for k in [3, 40, 400] {
            let radius = radius_for(&nearest, k);
            let truth = search(Query::within(radius).exact());
            let total = |found: &[Found]| found.iter().map(|found| found.ids.len()).sum::<usize>() as f64;
            for (asked, route) in [(0.9, None), (0.98, None), (0.9, (k < 100).then_some(Route::Buckets))] {
                let query = Query::within(radius).recall(asked);
                let found = search(route.into_iter().fold(query, Query::route));
                let case = format!("{}, radius {radius}, recall {asked}, {route:?}", label(&options));
                for (found, truth) in found.iter().zip(&truth) {
                    // In the truth's order, so that nothing comes twice.
                    let mut rest = truth.ids.iter();
                    assert!(found.ids.iter().all(|id| rest.any(|other| other == id)), "{case}");
                }
                assert!(total(&found) / total(&truth) >= asked - 0.01, "{case}: {}", total(&found) / total(&truth));
                assert!(route.is_none() || found.iter().any(|found| found.work.route == Route::Buckets), "{case}");
            }
        }
    }
}

#[test]
fn rows_at_the_radius_are_within_it_and_k_keeps_the_nearest() {
    let line = Data::of(&[[5.0, 0.0], [-3.0, 4.0], [1.0, 0.0], [0.0, 5.0], [6.0, 0.0], [0.0, 0.0]]);
    for mut options in recipes_for(Metric::L2) {
        // Otherwise a search that is held to the buckets may not cross the spheres between these few rows.
        if options.recipe.family == lshdb::Family::Sphere {
            options.recipe.spheres.margin = 1.0;
        }
        let folder = Folder::new();
        let index = folder.index("a.lsh", &line, &options);
        for &route in Route::ALL {
            let ids = |query: Query| numbers(&index.search(&[0.0, 0.0], &query.route(route)).unwrap());
            assert_eq!(ids(Query::within(5.0)), [5, 2, 0, 1, 3], "{}, {route}", label(&options));
            assert_eq!(ids(Query::within(5f32.next_down())), [5, 2]);
            assert_eq!(ids(Query::within(0.0)), [5]);
            assert_eq!(ids(Query::nearest(4).radius(5.0)), [5, 2, 0, 1]);
            assert_eq!(ids(Query::nearest(4).radius(2.0)), [5, 2]);
        }
    }
}

#[test]
fn a_distance_that_a_search_returned_is_a_radius_that_holds_its_row() {
    let (folder, (data, queries)) = (Folder::new(), Data::gaussian(240, 19, 3).hold_out(40));
    for &metric in crate::support::VECTOR_METRICS {
        let index = folder.index("a.lsh", &data, &options(Family::Voronoi, metric));
        for query in queries.rows().iter() {
            let nearest = index.search(query, &Query::nearest(15)).unwrap();
            assert_eq!(
                index.search(query, &Query::within(nearest.distances[14])).unwrap().ids,
                nearest.ids,
                "{metric}"
            );
        }
    }
}

#[test]
fn a_radius_must_be_a_distance() {
    let (folder, data) = (Folder::new(), Data::of(&[[1.0], [3.0]]));
    let index = folder.index("a.lsh", &data, &l2());
    for radius in [f32::NAN, f32::INFINITY, -0.5] {
        assert_refused(index.search(&[1.0], &Query::within(radius)), &["radius", &radius.to_string()]);
    }
    // Under ip, near rows are at negative distances.
    let index = folder.index("a.lsh", &data, &options(Family::Voronoi, Metric::Ip));
    assert_eq!(numbers(&index.search(&[1.0], &Query::within(-2.0)).unwrap()), [1]);
    let empty = folder.index("a.lsh", &Data::gaussian(0, 1, 0), &l2());
    assert!(empty.search(&[1.0], &Query::within(9.0)).unwrap().ids.is_empty());
}

#[test]
fn a_query_that_is_filled_in_has_the_defaults_and_checks_of_every_interface() {
    let (folder, data) = (Folder::new(), Data::clustered(50, 4, 1));
    let index = folder.index("a.lsh", &data, &lshdb::BuildOptions::new(Metric::Cosine));
    let row = index.stored_queries(&[7.into()]).unwrap().values;
    let count = |query: &Query| index.search(&row, query).map(|found| found.ids.len());
    let mut query = Query::default();
    assert_eq!(count(&query).unwrap(), 10);
    query.threshold = Some(-1.0);
    assert_eq!(count(&query).unwrap(), 50);
    query.k = Some(20);
    assert_eq!(count(&query).unwrap(), 20);
    query.radius = Some(1.0);
    assert!(count(&query).unwrap_err().to_string().contains("not both"));
}
