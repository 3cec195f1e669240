//! Plans against the known odds, and against real indexes.

use lshdb::analysis::{Plan, PlanOptions, plan};
use lshdb::{Family, Metric, Result};

use crate::support::{Data, Folder, assert_refused, options, sized};

fn planned(change: impl FnOnce(&mut PlanOptions)) -> Result<Plan> {
    let mut options = PlanOptions::default();
    change(&mut options);
    plan(&options)
}

#[test]
fn given_sizes_get_the_known_odds() {
    let plan = planned(|o| (o.threshold, o.key_bits, o.tables, o.rows) = (Some(0.5), Some(4), Some(8), 1000)).unwrap();
    let pairs = [plan.near.unwrap(), plan.far.unwrap(), *plan.curve.last().unwrap()];
    let known = [[0.5, 2.0 / 3.0, 0.197531, 0.828040], [0.0, 0.5, 0.0625, 0.403281], [-1.0, 0.0, 0.0, 0.0]];
    for (odds, known) in pairs.iter().zip(known) {
        let given = [odds.at, odds.one_value, odds.one_table, odds.candidate];
        assert!(given.iter().zip(known).all(|(given, known)| (given - known).abs() < 1e-6), "{odds:?}");
    }
    assert!((plan.expected_candidates.unwrap() - 403.281).abs() < 1e-3);

    for (ratio, known) in [(0.5, 0.195417), (1.0, 0.368746), (2.0, 0.609548), (4.0, 0.800532), (8.0, 0.900264)] {
        let plan = planned(|o| (o.radius, o.band_width) = (Some(3.0), Some(3.0 * ratio))).unwrap();
        assert!((plan.near.unwrap().one_value - known).abs() < 1e-6, "w/c = {ratio}: {:?}", plan.near);
        assert!(plan.curve[0].candidate == 1.0 && plan.curve.is_sorted_by(|a, b| a.candidate >= b.candidate));
    }
}

#[test]
fn minhash_bands_get_the_known_odds() {
    let bands = |key_bits, tables| {
        let sizes = (Some(Family::Minhash), Some(0.8), Some(0.5), Some(key_bits), tables, 0.985);
        planned(|o| (o.family, o.threshold, o.far, o.key_bits, o.tables, o.recall) = sizes).unwrap()
    };
    let (few, chosen) = (bands(13, Some(9)), bands(7, None));
    assert_eq!((chosen.tables, chosen.measure), (18, "jaccard"));
    for (odds, known) in [(few.near, 0.40), (chosen.near, 0.986), (chosen.far, 0.13)] {
        assert!((odds.unwrap().candidate - known).abs() < 0.003, "{odds:?}");
    }
    assert_refused(planned(|o| (o.family, o.threshold) = (Some(Family::Minhash), Some(-0.5))), &["jaccard", "-0.5"]);
}

#[test]
fn chosen_sizes_reach_the_recall_with_no_table_to_spare() {
    let targets = [(Some(0.9), None), (Some(0.3), None), (Some(-0.5), None), (None, Some(1e-20)), (None, Some(250.0))];
    for ((threshold, radius), recall) in targets.into_iter().flat_map(|target| [(target, 0.5), (target, 0.999)]) {
        let with = |key_bits, tables| {
            planned(|o| {
                (o.threshold, o.radius, o.recall, o.key_bits, o.tables) = (threshold, radius, recall, key_bits, tables)
            })
        };
        let plan = with(None, None).unwrap();
        let (near, far) = (plan.near.unwrap(), plan.far.unwrap());
        assert!(near.candidate >= recall && far.candidate < near.candidate, "{plan:?}");
        if plan.tables > 1 {
            assert!(with(Some(plan.key_bits), Some(plan.tables - 1)).unwrap().near.unwrap().candidate < recall);
        }
        assert_eq!(with(Some(plan.key_bits), None).unwrap(), plan);
        assert_eq!(with(None, Some(plan.tables)).unwrap(), plan);
    }
    let key_bits = |rows| planned(|o| (o.threshold, o.rows) = (Some(0.9), rows)).unwrap().key_bits;
    assert!(key_bits(100) < key_bits(10_000) && key_bits(10_000) < key_bits(1_000_000));
}

#[test]
fn an_index_built_to_a_plan_finds_pairs_at_the_threshold_as_planned() {
    let plan = planned(|o| (o.threshold, o.recall, o.rows) = (Some(0.8), 0.9, 10_000)).unwrap();
    // In many dimensions, rows that share this part of their length have a cosine close to 0.8.
    let (common, own) = (Data::gaussian(1000, 256, 1), Data::gaussian(2000, 256, 2));
    let data = own.map(|row, column, value| 2.0 * common.row(row / 2)[column] + value);
    let built = sized(options(Family::Hyperplane, Metric::Cosine), plan.tables, plan.key_bits, 8);
    let hashed = Folder::new().index("a.lsh", &data, &built).hash(data.rows()).unwrap();
    let met = hashed.chunks(2).filter(|pair| pair[0].keys.iter().zip(&pair[1].keys).any(|(a, b)| a.bytes == b.bytes));
    assert!((met.count() as f64 / 1000.0 - plan.near.unwrap().candidate).abs() < 0.04);
}

#[test]
fn a_plan_that_cannot_be_made_says_why() {
    for family in [Family::Voronoi, Family::Sphere] {
        assert_refused(planned(|o| (o.family, o.threshold) = (Some(family), Some(0.9))), &[family.name(), "eval"]);
    }
    assert_refused(planned(|_| {}), &["threshold", "radius"]);
    assert_refused(planned(|o| (o.threshold, o.radius) = (Some(0.5), Some(1.0))), &["threshold", "radius"]);
    assert_refused(planned(|o| o.family = Some(Family::Pstable)), &["radius", "band width"]);
    assert_refused(planned(|o| (o.threshold, o.key_bits) = (Some(0.5), Some(40))), &["out of reach", "256 tables"]);
    assert_refused(planned(|o| (o.threshold, o.far) = (Some(0.5), Some(0.6))), &["far", "0.6"]);
    assert_refused(planned(|o| (o.radius, o.far) = (Some(2.0), Some(1.0))), &["far", "radius"]);
    assert_refused(planned(|o| (o.threshold, o.tables) = (Some(0.5), Some(0))), &["tables", "0"]);
    for bad in [f64::NAN, f64::INFINITY, -1.0] {
        assert_refused(planned(|o| o.threshold = Some(bad)), &["threshold"]);
        assert_refused(planned(|o| o.radius = Some(bad)), &["radius"]);
        assert_refused(planned(|o| (o.threshold, o.recall) = (Some(0.5), bad)), &["recall"]);
    }
}

#[cfg(feature = "cli")]
#[test]
fn the_command_writes_the_plan_as_one_object() {
    let folder = Folder::new();
    let lines = folder.run("plan --radius 2 --recall 0.9 --rows 5000 --far 6").succeeds();
    let plan = planned(|o| (o.radius, o.recall, o.rows, o.far) = (Some(2.0), 0.9, 5000, Some(6.0))).unwrap();
    assert_eq!(lines, [serde_json::from_str::<serde_json::Value>(&serde_json::to_string(&plan).unwrap()).unwrap()]);
    let curve_alone = folder.run("plan --key-bits 4 --tables 8").succeeds().remove(0);
    assert!(curve_alone["near"].is_null() && curve_alone["curve"][0]["candidate"] == 1.0);
    folder.run("plan --family sphere --radius 1").fails(2, &["eval"]);
}
