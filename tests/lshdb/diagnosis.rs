//! Explaining a search, showing hashes, and calibrating on the user's queries.

use std::ops::ControlFlow;

use lshdb::{Family, Index, Metric, Query, Route};

use crate::support::truth::Truth;
use crate::support::{Data, Folder, assert_refused, l2, label, options, recipes_for, sized, unheard};

#[test]
fn an_explanation_shows_the_route_and_its_work_and_changes_no_answer() {
    let (folder, (data, queries)) = (Folder::new(), Data::clustered(3005, 16, 1).hold_out(5));
    for options in recipes_for(Metric::L2) {
        let index = folder.index("a.lsh", &data, &options);
        // So few rows get no links.
        for route in [Route::Buckets, Route::Codes, Route::Exact] {
            let query = Query::nearest(5).recall(0.5).route(route);
            let plain = index.search_batch(queries.rows(), &query).unwrap();
            for (found, plain) in index.search_batch(queries.rows(), &query.explain()).unwrap().iter().zip(plain) {
                let (explanation, case) = (found.explanation().unwrap(), format!("{}: {found:?}", label(&options)));
                let (work, time) = (explanation.work, explanation.microseconds);
                assert_eq!((&found.ids, work, plain.explanation()), (&plain.ids, plain.work, None), "{case}");
                assert_eq!((work.route, work.rows_read == 3000), (route, route == Route::Exact), "{case}");
                assert!(work.rows_read >= 5 && time.hashing + time.scanning + time.measuring > 0.0, "{case}");
                match route {
                    Route::Buckets => assert!(work.buckets > 0 && (5..3000).contains(&work.candidates), "{case}"),
                    Route::Codes => assert!(work.candidates >= 3000, "{case}"),
                    _ => assert_eq!((work.buckets, time.hashing), (0, 0.0), "{case}"),
                }
            }
        }
    }
}

#[test]
fn queries_that_differ_from_the_rows_get_their_recall_before_and_after_calibrating() {
    let (folder, data) = (Folder::new(), Data::clustered(8000, 32, 2));
    let (known, later) = Data::gaussian(900, 32, 3).hold_out(300);
    let mut index = folder.index("a.lsh", &data, &sized(options(Family::Hyperplane, Metric::Cosine), 8, 10, 256));
    let truth = Truth::new(Metric::Cosine, &data, &later, 10);
    let query = Query::nearest(10).recall(0.9).route(Route::Buckets);
    let recall = |index: &Index| truth.recall(&index.search_batch(later.rows(), &query).unwrap(), 10);

    let before = index.clone();
    index.calibrate(known.rows(), 0, unheard).unwrap();
    let reopened = Index::open(folder.path("a.lsh")).unwrap();
    reopened.verify().unwrap();
    assert!(recall(&before) >= 0.89 && recall(&index) >= 0.89, "{}, then {}", recall(&before), recall(&index));
    assert!(reopened.digest() == index.digest() && index.digest() != before.digest());
    assert_eq!(reopened.hash(later.rows()).unwrap(), before.hash(later.rows()).unwrap());
    assert_eq!(folder.names(), ["a.lsh"]);
}

#[test]
fn a_calibration_that_fails_leaves_the_file_as_it_was() {
    let (folder, data) = (Folder::new(), Data::gaussian(300, 4, 4));
    let (mut index, bytes) = (folder.index("a.lsh", &data, &l2()), folder.read("a.lsh"));
    assert_refused(index.calibrate(Data::gaussian(99, 4, 5).rows(), 0, unheard), &["100", "99"]);
    assert_refused(index.calibrate(Data::gaussian(100, 5, 5).rows(), 0, unheard), &["4 dimensions", "5"]);
    let broken = data.clone().map(|row, _, value| if row == 7 { f32::NAN } else { value });
    assert_refused(index.calibrate(broken.rows(), 0, unheard), &["row 7"]);
    let stopped = index.calibrate(data.rows(), 0, |_, _, _| ControlFlow::Break(()));
    assert!(matches!(stopped, Err(lshdb::Error::Interrupted)));
    assert_eq!((folder.read("a.lsh"), folder.names()), (bytes, vec!["a.lsh".to_owned()]));
}

#[cfg(feature = "cli")]
mod command {
    use serde_json::{Value, json};

    use super::*;
    use crate::support::npy;

    #[test]
    fn hash_writes_a_line_a_row_as_the_library_gives_it() {
        let (folder, data) = (Folder::new(), Data::gaussian(300, 6, 6));
        folder.write("rows.npy", npy::float32(&data));
        for options in recipes_for(Metric::L2) {
            let hashed = folder.index("a.lsh", &data, &options).hash(data.rows()).unwrap();
            let lines = folder.run("hash a.lsh rows.npy").succeeds();
            assert_eq!((lines.len(), &lines[299]["row"]), (300, &json!(299)));
            let keys: Value = serde_json::from_str(&serde_json::to_string(&hashed[299].keys).unwrap()).unwrap();
            assert_eq!(lines[299]["keys"], keys, "{}", label(&options));
            assert_eq!(lines[299]["codes"][0]["bytes"], hex::encode(&hashed[299].codes[0].bytes));
        }
    }

    #[test]
    fn hash_names_the_file_and_the_row_that_it_cannot_hash() {
        let (folder, data) = (Folder::new(), Data::gaussian(300, 6, 6));
        folder.index("a.lsh", &data, &options(Family::Hyperplane, Metric::Cosine));
        folder.write("wide.npy", npy::float32(&Data::gaussian(2, 7, 0)));
        folder.run("hash a.lsh wide.npy").fails(2, &["wide.npy", "6 dimensions", "7"]);
        folder.write("zero.npy", npy::float32(&data.map(|row, _, value| if row == 280 { 0.0 } else { value })));
        let ran = folder.run("hash a.lsh zero.npy");
        assert!(ran.status == Some(2) && ran.stderr.contains("zero.npy: query 280"), "{}", ran.stderr);
    }

    #[test]
    fn search_explains_only_when_asked_and_takes_a_radius() {
        let folder = Folder::new();
        folder.index("a.lsh", &Data::of(&[[0.0], [1.0], [2.0], [4.0]]), &options(Family::Pstable, Metric::L2));
        assert_eq!(
            folder.run("search a.lsh --id 0 --include-self --radius 2").succeeds(),
            [json!({"query": 0, "ids": [0, 1, 2], "distances": [0.0, 1.0, 2.0]})]
        );
        let line = folder
            .run("search a.lsh --id 0 --include-self --radius 2 -k 2 --route codes --explain")
            .succeeds()
            .remove(0);
        assert_eq!((&line["ids"], &line["explain"]["route"]), (&json!([0, 1]), &json!("codes")));
        assert!(line["explain"]["candidates"] == 4 && line["explain"]["microseconds"]["scanning"].is_number());
        folder.run("search a.lsh --id 0 --radius -1").fails(2, &["radius"]);
    }
}
