//! What `eval` measures, against brute force and the formulas.

use lshdb::analysis::{EvalOptions, Evaluation};
use lshdb::{Family, Index, Metric, Planes, Query, Result, Route, Store};

use crate::support::truth::Truth;
use crate::support::{Data, Folder, assert_mentions, assert_refused, every_recipe, l2, label, options, sized, unheard};

fn evaluate(index: &Index, queries: Option<&Data>, change: impl FnOnce(&mut EvalOptions)) -> Result<Evaluation> {
    let mut options = EvalOptions::default();
    change(&mut options);
    index.eval(queries.map(|queries| queries.rows().into()), &options, unheard)
}

#[test]
fn the_ladder_is_what_searches_deliver_and_cost() {
    let (folder, (data, queries)) = (Folder::new(), Data::clustered(8100, 24, 1).hold_out(100));
    let (index, truth) = (folder.index("a.lsh", &data, &l2()), Truth::new(Metric::L2, &data, &queries, 7));
    let evaluation = evaluate(&index, Some(&queries), |o| (o.k, o.recall) = (7, 0.85)).unwrap();
    let asked: Vec<f64> = evaluation.ladder.iter().map(|rung| rung.asked).collect();
    assert_eq!((asked, evaluation.queries), (vec![0.5, 0.8, 0.85, 0.9, 0.95, 0.99, 1.0], 100));
    for rung in &evaluation.ladder {
        let found = index.search_batch(queries.rows(), &Query::nearest(7).recall(rung.asked)).unwrap();
        let rows_read = found.iter().map(|found| found.work.rows_read).sum::<usize>() as f64 / 100.0;
        assert!((rung.recall - truth.recall(&found, 7)).abs() < 1e-9, "{rung:?}");
        assert!((rung.rows_read, rung.route) == (rows_read, found[0].work.route) && rung.microseconds > 0.0);
    }
    assert!(evaluation.ladder[0].recall < 0.95 && evaluation.recall == Some(evaluation.ladder[2].recall));
    assert_mentions(evaluation.advice.join(" "), &["Recall holds", "through the buckets"]);
}

#[test]
fn a_stored_row_is_not_counted_as_its_own_neighbour() {
    let (folder, data) = (Folder::new(), Data::gaussian(3000, 32, 2));
    let index = folder.index("a.lsh", &data, &options(Family::Voronoi, Metric::Cosine));
    let evaluation = evaluate(&index, None, |o| (o.k, o.sample, o.route) = (1, 300, Some(Route::Buckets))).unwrap();
    assert!(evaluation.stored_queries && evaluation.queries == 300 && evaluation.drift.is_none());
    // A row always finds itself, at a distance of 0.
    assert!((0.45..0.8).contains(&evaluation.ladder[0].recall), "{:?}", evaluation.ladder[0]);
    assert!(evaluation.collisions[0].distance > 0.35, "{:?}", evaluation.collisions[0]);
}

#[test]
fn measured_collisions_follow_the_formula_where_there_is_one() {
    let (folder, data) = (Folder::new(), Data::clustered(3000, 32, 3));
    for options in every_recipe() {
        let (family, metric) = (options.recipe.family, options.recipe.metric);
        let has_formula = family == Family::Pstable || (family, metric) == (Family::Hyperplane, Metric::Cosine);
        let options = if has_formula { sized(options, 48, 8, 8) } else { options };
        let groups = evaluate(&folder.index("a.lsh", &data, &options), None, |o| o.sample = 200).unwrap().collisions;
        let (near, far, case) = (&groups[0], groups.last().unwrap(), label(&options));
        assert!(groups.is_sorted_by_key(|group| group.distance) && groups.len() == 12, "{case}");
        assert!(near.one_value > far.one_value + 0.15 && near.candidate > far.candidate + 0.3, "{case}: {groups:?}");
        for group in &groups {
            assert_eq!(group.one_value_formula.is_some(), has_formula, "{case}");
            if let Some((one_value, candidate)) = group.one_value_formula.zip(group.candidate_formula) {
                assert!((group.one_value - one_value).abs() < 0.02, "{case}: {group:?}");
                assert!((group.candidate - candidate).abs() < 0.08, "{case}: {group:?}");
            }
        }
    }
}

#[test]
fn the_comparison_has_each_family_that_serves_the_metric() {
    let (folder, data) = (Folder::new(), Data::clustered(1500, 12, 4));
    for (metric, families) in [(Metric::L2, crate::support::VECTOR_FAMILIES), (Metric::Ip, &[Family::Voronoi])] {
        let index = folder.index("a.lsh", &data, &options(Family::Voronoi, metric));
        let evaluation = evaluate(&index, None, |o| (o.compare, o.sample, o.recall) = (true, 200, 0.8)).unwrap();
        let contenders = evaluation.comparison.unwrap().contenders;
        for family in crate::support::VECTOR_FAMILIES {
            let ran = |route| contenders.iter().any(|one| (one.family, one.search.route) == (*family, route));
            assert_eq!([ran(Route::Buckets), ran(Route::Codes)], [families.contains(family); 2], "{family}");
        }
        assert!(contenders.iter().all(|one| one.search.recall > 0.75 && one.search.rows_read < 1500.0));
        assert_mentions(evaluation.advice.join(" "), &["1500 rows, the fastest"]);
    }
}

#[test]
fn the_advice_names_lopsided_bits_crowded_buckets_and_zero_rows_only_where_they_are() {
    let (folder, sound) = (Folder::new(), Data::gaussian(2000, 16, 5));
    let advice = |data: &Data, planes| {
        let mut options = sized(options(Family::Hyperplane, Metric::Cosine), 2, 8, 32);
        options.recipe.planes = Some(planes);
        evaluate(&folder.index("a.lsh", data, &options), None, |o| o.sample = 20).unwrap().advice.join(" ")
    };
    let off_centre = sound.clone().map(|row, _, value| if row < 3 { 0.0 } else { value + 4.0 });
    let flat = sound.clone().map(|_, column, value| if column == 0 { value } else { value / 1e3 });
    let complaints = ["centred planes", "One bucket holds", "3 of the rows are all zeros", "repeat each other"];
    assert_mentions(advice(&off_centre, Planes::Random), &complaints[..3]);
    assert_mentions(advice(&flat, Planes::Random), &complaints[3..]);
    assert!(!advice(&off_centre, Planes::Centred).contains("tell little"));
    let content = advice(&sound, Planes::Random);
    assert!(complaints.iter().all(|complaint| !content.contains(complaint)), "{content}");
}

#[test]
fn empty_tiny_and_degenerate_indexes_can_be_evaluated() {
    let folder = Folder::new();
    let scaled = |factor: f32| Data::gaussian(12, 3, 6).map(|_, _, value| value.clamp(-3.0, 3.0) * factor);
    let tiny = [0, 1, 2].map(|rows| Data::gaussian(rows, 3, 6));
    let odd = [scaled(0.0), scaled(1e-30), scaled(1e18), Data::of(&[[1.0, 2.0, 3.0]; 12])];
    for (options, data) in
        every_recipe().iter().flat_map(|options| tiny.iter().chain(&odd).map(move |data| (options, data)))
    {
        let index = folder.index("a.lsh", data, options);
        for queries in [None, Some(&Data::gaussian(1, 3, 7)), Some(&scaled(1e18))] {
            let evaluation = evaluate(&index, queries, |o| {
                (o.k, o.min_recall, o.compare) = (1000, Some(0.9), data.len() < 3 && queries.is_none());
            });
            let evaluation = evaluation.unwrap();
            let has_neighbours = index.searchable_rows() > usize::from(queries.is_none());
            assert_eq!(evaluation.recall, has_neighbours.then_some(1.0), "{}: {:?}", label(options), data.values);
            assert_eq!(evaluation.passed, Some(has_neighbours));
            let text = format!("{:?} {:?}", evaluation.advice, evaluation.tables());
            assert!(!text.contains("NaN"), "{}: {text}", label(options));
            #[cfg(feature = "report")]
            assert_eq!(evaluation.to_html().matches("</svg>").count(), if has_neighbours { 4 } else { 0 });
        }
    }
}

#[test]
fn a_store_is_evaluated_before_and_after_it_has_hash_tables() {
    let (folder, (data, new)) = (Folder::new(), Data::clustered(6100, 8, 13).hold_out(100));
    let store = Store::create(folder.path("live"), 8, &options(Family::Pstable, Metric::L2)).unwrap();
    let outcome = || {
        let evaluation = evaluate(&store.index().unwrap(), Some(&new), |o| o.min_recall = Some(0.9)).unwrap();
        (evaluation.passed, evaluation.drift.map(|drift| drift.drifted), evaluation.collisions.is_empty())
    };
    assert_eq!(outcome(), (Some(false), None, true));
    let (many, few) = data.hold_out(500);
    store.append(few.rows()).unwrap();
    assert_eq!(outcome(), (Some(true), Some(false), true));
    store.append(many.rows()).unwrap();
    store.compact(true).unwrap();
    assert_eq!(outcome(), (Some(true), Some(false), false));
    #[cfg(feature = "report")]
    {
        let inside = lshdb::analysis::Report::at(folder.path("live/new.html"), &store.index().unwrap(), true);
        assert_refused(inside, &["over the index"]);
    }
}

#[test]
fn bad_queries_and_options_are_refused() {
    let (folder, data) = (Folder::new(), Data::gaussian(50, 4, 8));
    let index = folder.index("a.lsh", &data, &options(Family::Voronoi, Metric::Cosine));
    // Whether or not the sample would have held the row.
    let with = |queries: Data| evaluate(&index, Some(&queries), |o| o.sample = 1);
    assert_refused(with(data.clone().map(|row, _, value| if row == 31 { f32::NAN } else { value })), &["row 31"]);
    assert_refused(with(data.clone().map(|row, _, value| if row == 32 { -0.0 } else { value })), &["query 32"]);
    assert_refused(with(Data::gaussian(2, 5, 0)), &["4 dimensions", "5"]);
    assert_refused(with(Data::gaussian(0, 4, 0)), &["no queries"]);
    assert_refused(evaluate(&index, None, |o| o.k = 0), &["k must"]);
    assert_refused(evaluate(&index, None, |o| o.k = usize::MAX), &["k must"]);
    assert_refused(evaluate(&index, None, |o| o.sample = 0), &["sample"]);
    assert_refused(evaluate(&index, None, |o| o.recall = f64::NAN), &["recall"]);
    assert_refused(evaluate(&index, None, |o| o.min_recall = Some(95.0)), &["0 to 1", "95"]);
}

#[cfg(feature = "cli")]
mod command {
    use super::*;
    use crate::support::npy;

    #[test]
    fn min_recall_passes_strange_queries_and_fails_a_search_that_asks_for_less() {
        let folder = Folder::new();
        folder.index("a.lsh", &Data::clustered(8000, 32, 9), &l2());
        folder.write("strange.npy", npy::float32(&Data::gaussian(300, 32, 10)));
        assert_eq!(folder.run("eval a.lsh --min-recall 0.93 --sample 300").succeeds()[0]["passed"], true);
        assert_eq!(folder.run("eval a.lsh strange.npy --min-recall 0.93").succeeds()[0]["passed"], true);

        let failed = folder.run("eval a.lsh strange.npy --recall 0.3 --min-recall 0.93 --report failed.html");
        assert_eq!(failed.status, Some(1), "{}", failed.stderr);
        assert_mentions(failed.stderr, &["--min-recall", "0.93"]);
        assert_mentions(failed.stdout, &["\"passed\":false", "worst tenth", "neighbours further:"]);
        assert_mentions(String::from_utf8(folder.read("failed.html")).unwrap(), &["worst tenth", "found nothing"]);

        folder.run("eval a.lsh strange.npy --calibrate").succeeds();
        folder.write("later.npy", npy::float32(&Data::gaussian(300, 32, 11)));
        assert_eq!(folder.run("eval a.lsh later.npy --min-recall 0.93").succeeds()[0]["passed"], true);
    }

    #[test]
    fn a_report_replaces_nothing_unasked_and_never_an_input() {
        let (folder, data) = (Folder::new(), Data::gaussian(120, 4, 12));
        folder.index("a.lsh", &data, &l2());
        folder.write("q.npy", npy::float32(&data));
        folder.write("wide.npy", npy::float32(&Data::gaussian(120, 5, 0)));
        folder.write("old.html", "old");
        std::fs::hard_link(folder.path("a.lsh"), folder.path("link.html")).unwrap();
        let contents = || folder.names().iter().map(|name| folder.read(name)).collect::<Vec<_>>();
        let before = contents();
        let refusals = [
            ("q.npy --report old.html", "--force"),
            ("q.npy --report ./a.lsh --force", "over the index"),
            ("q.npy --report link.html --force", "over the index"),
            ("q.npy --report ./q.npy --force", "input"),
            ("q.npy --report . --force", "plain file"),
            ("q.npy --report -", "standard output"),
            ("q.npy --report missing/new.html", "directory"),
            ("q.npy --report new.html -k 0", "k must"),
            ("wide.npy --report new.html", "wide.npy"),
            ("", "QUERIES"),
        ];
        for (arguments, words) in refusals {
            folder.run(&format!("eval a.lsh --calibrate {arguments}")).fails(2, &[words]);
            assert!(contents() == before, "{arguments}");
        }
        folder.run("eval a.lsh q.npy --report old.html --force").succeeds();
        assert!(folder.read("old.html").starts_with(b"<!DOCTYPE html>"));
    }
}
