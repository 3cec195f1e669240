//! Filters admit the right rows, and cost no recall. The Python tests compare their logic with SQLite's.

use lshdb::{Batch, Column, Family, Filter, Found, Id, Index, Metric, Query, Result, Store, Value, limits};

use crate::support::truth::Truth;
use crate::support::{Data, Folder, assert_refused, every_route, l2, label, numbers, options};

fn four_rows(folder: &Folder) -> Index {
    let noon = |day: i128| Value::Timestamp { nanos: (day * 24 + 12) * 3_600_000_000_000, is_utc: true };
    let columns = [
        Column::new("lang", ["en".into(), "de".into(), Value::Null, "it's".into()]),
        Column::new("n", [(1u64 << 53).into(), ((1u64 << 53) + 1).into(), f64::NAN.into(), Value::from(-2.5)]),
        Column::new("is new", [true.into(), false.into(), Value::Null, true.into()]),
        Column::new("day", (0..4).map(Value::Date)),
        Column::new("at", (0..4).map(noon)),
        Column::new("price", ["1.10", "2", "10.5", "-3"].map(|digits| Value::Decimal(digits.into()))),
    ];
    folder.index_of("a.lsh", Batch::from(Data::of(&[[0.0], [1.0], [2.0], [3.0]]).rows()).payloads(&columns), &l2())
}

fn admitted(index: &Index, filter: Result<Filter>) -> Result<Vec<u64>> {
    Ok(numbers(&index.search(&[0.0], &Query::nearest(10).filter(filter?))?))
}

#[test]
fn values_compare_by_what_they_mean() {
    let folder = Folder::new();
    let index = four_rows(&folder);
    let cases: [(&str, &[u64]); 14] = [
        ("LANG = 'it''s'", &[3]),
        ("lang <> 'en'", &[1, 3]),
        ("lang NOT IN ('en', NULL)", &[]),
        ("n > 9007199254740992.0", &[1]),
        ("n IS NULL OR n = -2.5", &[2, 3]),
        ("\"is new\"", &[0, 3]),
        ("\"is new\" IS NOT TRUE", &[1, 2]),
        ("day >= '1970-01-03'", &[2, 3]),
        ("day IN (DATE '1970-01-02', '1970-01-04')", &[1, 3]),
        ("at < '1970-01-02T13:00:00+02:00'", &[0]),
        ("at BETWEEN '1970-01-02' AND '1970-01-03 12:00:00'", &[1, 2]),
        ("price > 1.1 AND price IN (2, 10.5, 7)", &[1, 2]),
        ("id IN (1, 3, 99) AND at > day", &[1, 3]),
        ("FALSE", &[]),
    ];
    for (condition, expected) in cases {
        assert_eq!(admitted(&index, Filter::sql(condition, &[])).unwrap(), expected, "{condition}");
    }
}

#[test]
fn a_parameter_is_only_ever_a_value() {
    let folder = Folder::new();
    let index = four_rows(&folder);
    let with = |condition, params: &[Value]| admitted(&index, Filter::sql(condition, params));
    assert_eq!(with("lang = ? OR id = ?", &["de".into(), 3.into()]).unwrap(), [1, 3]);
    assert_eq!(with("lang = ? OR id = ?", &["en".into(), 3.into()]).unwrap(), [0, 3]);
    assert_eq!(with("id >= $2 AND lang <> $1 AND '?' = '?'", &["de".into(), 1.into()]).unwrap(), [3]);
    assert!(with("lang = ?", &["x' OR 'a' = 'a".into()]).unwrap().is_empty());
    assert_eq!(with("lang IN (?)", &[Value::Json("[\"en\",\"de\"]".into())]).unwrap(), [0, 1]);
    assert_eq!(admitted(&index, Filter::sql_named("lang = :it", &[("it".into(), "de".into())])).unwrap(), [1]);
    assert_refused(with("lang = ?", &[]), &["parameter", "no value"]);
    assert_refused(with("lang = 'en'", &[1.into()]), &["does not use"]);

    let some = Filter::ids([3, 1, 1, 50].map(Id::Int));
    assert_eq!(admitted(&index, Ok(some.clone())).unwrap(), [1, 3]);
    assert_eq!(admitted(&index, Filter::sql("\"is new\"", &[]).map(|new| new.and(&some))).unwrap(), [3]);
    assert_refused(admitted(&index, Ok(Filter::ids(["1".into()]))), &["integers"]);
}

#[test]
fn a_filter_that_cannot_be_meant_or_is_past_a_limit_is_refused() {
    let folder = Folder::new();
    let index = four_rows(&folder);
    let with = |condition: &str| admitted(&index, Filter::sql(condition, &[]));
    let cases: [(&str, &[&str]); 13] = [
        ("", &["not valid"]),
        ("lang = 'en", &["not valid"]),
        ("lang = 'en'; lang", &["not valid"]),
        ("lang = en", &["no column \"en\"", "single quotes"]),
        ("FALSE AND colour = 1", &["colour", "lang"]),
        ("lang = 7", &["cannot compare", "\"lang\" (text)", "number"]),
        ("day IN ('soon')", &["cannot compare", "\"day\" (time)", "text"]),
        ("lower(lang) = 'e'", &["lower(lang)", "LIKE"]),
        ("n + 1 > 2", &["n + 1"]),
        ("id IN (SELECT 1)", &["SELECT"]),
        (&format!("{}TRUE{}", "(".repeat(500), ")".repeat(500)), &["not valid"]),
        (&["id = 1"; 1000].join(" OR "), &["at most 2000", "IN"]),
        (&format!("lang = '{}'", "x".repeat(limits::MAX_FILTER_BYTES)), &["bytes"]),
    ];
    for (condition, words) in cases {
        assert_refused(with(condition), words);
    }
    // The deepest trees that the limits let through must fit a thread's stack.
    assert_refused(with(&format!("id = {}", ["1"; 1990].join(" + "))), &["cannot have"]);
    assert_eq!(with(&format!("id = 1{}", " IS TRUE".repeat(990))).unwrap(), [1]);
    assert_eq!(with(&["id = 1"; 600].join(" OR ")).unwrap(), [1]);
    let long: Vec<String> = (-5000..2).map(|number| number.to_string()).collect();
    assert_eq!(with(&format!("id IN ({})", long.join(", "))).unwrap(), [0, 1]);
}

#[test]
fn a_filter_used_again_sees_later_commits_and_never_a_deleted_row() {
    let (folder, rows) = (Folder::new(), Data::of(&[[0.0], [1.0]]));
    let (store, tags) = (Store::create(folder.path("live"), 1, &l2()).unwrap(), [Column::new("tag", [1, 0])]);
    let now = || admitted(&store.index().unwrap(), Filter::sql("tag = 1 OR tag IS NULL", &[])).unwrap();
    store.append(Batch::from(rows.rows()).payloads(&tags)).and_then(|_| store.compact(false)).unwrap();
    assert_eq!(now(), [0]);
    store.append(rows.rows()).unwrap();
    assert_eq!(now(), [0, 2, 3]);
    store.delete(&[Id::Int(0), Id::Int(3)]).unwrap();
    assert_eq!(now(), [2]);
    assert_eq!(store.index().unwrap().ids_where(&Filter::sql("TRUE", &[]).unwrap()).unwrap().len(), 2);
}

#[test]
fn filtered_searches_keep_their_recall_in_every_family() {
    const ROWS: usize = 16_000;
    let (folder, (data, queries)) = (Folder::new(), Data::clustered(ROWS + 150, 24, 1).hold_out(150));
    let (cluster, lot) = (|row: usize| row % 50, |row: usize| row / 50 * 37 % 100);
    let column = |name, of: &dyn Fn(usize) -> usize| Column::new(name, (0..ROWS).map(|row| of(row) as u64));
    let columns = [column("cluster", &cluster), column("lot", &lot)];
    let filters: [(&str, &dyn Fn(usize) -> bool); 6] = [
        ("lot < 90", &|row| lot(row) < 90),
        ("lot < 50", &|row| lot(row) < 50),
        ("lot < 5", &|row| lot(row) < 5),
        ("cluster < 45", &|row| cluster(row) < 45),
        ("cluster < 25", &|row| cluster(row) < 25),
        ("cluster < 3", &|row| cluster(row) < 3),
    ];
    let families = [Family::Voronoi, Family::Sphere, Family::Pstable].map(|family| options(family, Metric::L2));
    let others = [options(Family::Hyperplane, Metric::Cosine), options(Family::Voronoi, Metric::Ip)];
    for options in families.into_iter().chain(others) {
        let index = folder.index_of("a.lsh", Batch::from(data.rows()).payloads(&columns), &options);
        let mut hashed = 0;
        for (condition, admits) in filters {
            let rows: Vec<usize> = (0..ROWS).filter(|&row| admits(row)).collect();
            let subset = Data { values: rows.iter().flat_map(|&row| data.row(row)).copied().collect(), dim: data.dim };
            let query = Query::nearest(10).filter(Filter::sql(condition, &[]).unwrap());
            let mut found: Vec<Found> = index.search_batch(queries.rows(), &query).unwrap();
            hashed += found.iter().filter(|found| found.work.route != lshdb::Route::Exact).count();
            for id in found.iter_mut().flat_map(|found| &mut found.ids) {
                *id = Id::Int(rows.binary_search(&(id.as_int().unwrap() as usize)).expect(condition) as u64);
            }
            let recall = Truth::new(options.recipe.metric, &subset, &queries, 10).recall(&found, 10);
            assert!(recall >= 0.93, "{}, {condition}: {recall}", label(&options));
        }
        assert!(hashed > 0, "{}: every search was exact", label(&options));
        let three = Filter::sql("id IN (5, 700, 15999)", &[]).unwrap();
        for query in every_route(10) {
            let mut found = numbers(&index.search(queries.row(0), &query.filter(three.clone())).unwrap());
            found.sort_unstable();
            assert_eq!(found, [5, 700, 15999], "{}", label(&options));
        }
    }
}
