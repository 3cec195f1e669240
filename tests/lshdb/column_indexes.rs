//! Column indexes give the answers that the payloads do, from reading little, and are held to the rules for damage.

use lshdb::{
    Batch, BuildOptions, Column, Document, Error, Filter, FilterMethod, Id, Index, Io, Metric, Query, Result, Route,
    Store, Value, bits,
};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::damage::overwrite;
use crate::support::reseal::reseal;
use crate::support::truth::Truth;
use crate::support::{Data, Folder, allocations, assert_refused, l2, numbers, open_with, saving, unheard};

fn sorted_ids(index: &Index, filter: &Filter) -> Result<Vec<Id>> {
    index.ids_where(filter).map(|mut ids| {
        ids.sort();
        ids
    })
}

fn line(rows: usize) -> Data {
    Data { values: (0..rows).map(|row| row as f32).collect(), dim: 1 }
}

/// The same file as an earlier release would have written it. A reader passes over an optional segment of an unknown kind.
fn without_indexes(folder: &Folder, name: &str) -> Index {
    let mut bytes = folder.read(name);
    let (directory, info) =
        (crate::support::reseal::directory(&bytes).unwrap(), Index::open(folder.path(name)).unwrap().info().unwrap());
    for (entry, segment) in bytes[directory].chunks_mut(32).zip(&info.segments) {
        entry[1] = if segment.name.starts_with("index of") { 0x7f } else { entry[1] };
    }
    reseal(&mut bytes);
    Index::open(folder.write("unindexed.lsh", bytes)).unwrap()
}

/// Values of every type, with those that an index orders or cuts in a way of its own.
fn odd_values() -> Vec<Value> {
    let long = "é".repeat(64);
    let texts =
        ["", "NA", "b", "\0", "2024-05", "2024-05-01", "2024/5/1", "2024-05-01T02:00+02", "2024-04-30 23:00-05"];
    let numbers =
        [0.into(), (-0.0).into(), 0.1.into(), f64::NEG_INFINITY.into(), u64::MAX.into(), (u64::MAX - 1).into()];
    let decimals = ["0.1", "0.10", "0.1000000000000000000001", "-1E+3", "NaN"].map(|it| Value::Decimal(it.into()));
    let huge = json!({"a": 1, "list": ["b"], "padding": " ".repeat(70_000)});
    let json =
        [json!([]), json!(["b", 0, null, [1]]), json!(vec![0.1; 20]), json!({"a": 1, "list": ["2024-05-01"]}), huge];
    let others = [
        Value::Null,
        f64::NAN.into(),
        true.into(),
        false.into(),
        (-1000).into(),
        Value::Date(19_844),
        Value::Timestamp { nanos: 19_844 * 86_400_000_000_000, is_utc: true },
        Value::Timestamp { nanos: -1, is_utc: false },
        Value::Bytes(vec![0, 1]),
        Value::Bytes(vec![255; 200]),
        Value::Json(r#"{"a":0,"a":"b"}"#.into()),
        format!("{long}a").into(),
        format!("{}2024-05-01", " ".repeat(130)).into(),
        long.into(),
    ];
    texts
        .map(Value::from)
        .into_iter()
        .chain(numbers)
        .chain(decimals)
        .chain(json.map(Value::from))
        .chain(others)
        .collect()
}

#[test]
fn values_of_mixed_types_give_the_same_answers_with_an_index_and_without() {
    let (folder, values, mut rng) = (Folder::new(), odd_values(), ChaCha8Rng::seed_from_u64(1));
    let times = ["2024-05-01", "2024-05-02", "2024-06-01"].map(Value::from);
    let columns = [
        Column::new("v", values.iter().cycle().take(120).cloned()),
        Column::new("day", times.iter().cycle().take(120).cloned()),
    ];
    let indexed = folder.index_of("a.lsh", Batch::from(line(120).rows()).payloads(&columns), &l2());
    indexed.verify_deeply(1, None, unheard).unwrap();
    let unindexed = without_indexes(&folder, "a.lsh");
    assert!(unindexed.is_outdated() && !indexed.is_outdated());
    let is_indexed = |index: &Index| {
        let found =
            index.search(&[0.0], &Query::nearest(1).filter(Filter::column("day").equals("2024-05-02"))).unwrap();
        found.work.filter.map(|filter| (filter.is_indexed, filter.admitted))
    };
    assert_eq!([&indexed, &unindexed].map(is_indexed), [Some((true, 40)), Some((false, 40))]);

    let forms = [
        "# = ?",
        "# <> ?",
        "# < ?",
        "# >= ?",
        "# IN (?, 'b')",
        "array_has(#, ?)",
        "? > ANY(#)",
        "# LIKE ?",
        "# IS NULL OR ? IS NULL",
    ];
    let (mut answered, patterns) = (0, ["2024%", "2024-05%", "%b", "é%a", "_"].map(Value::from));
    for (form, name) in forms.iter().flat_map(|form| ["v", "v.a", "v.list", "day"].map(|name| (form, name))) {
        for value in values.iter().chain(&patterns) {
            let condition = format!("{}({})", ["", "NOT "].choose(&mut rng).unwrap(), form.replace('#', name));
            let Ok(filter) = Filter::sql(&condition, std::slice::from_ref(value)) else { continue };
            let [with, without] =
                [&indexed, &unindexed].map(|index| sorted_ids(index, &filter).map_err(|error| error.is_bad_input()));
            assert_eq!(with, without, "{condition} with {value:.40?}");
            answered += usize::from(with.is_ok_and(|ids| !ids.is_empty()));
        }
    }
    assert!(answered > 400, "{answered}");
    for name in ["v", "v.a", "v.list", "day"] {
        let [with, without] =
            [&indexed, &unindexed].map(|index| format!("{:?}", index.facets(name, None, None).unwrap()));
        assert!(with == without, "the facets of {name}");
    }
}

fn shop(rows: usize) -> Vec<Column> {
    let column = |name, of: &dyn Fn(usize) -> Value| Column::new(name, (0..rows).map(of));
    vec![
        column("year", &|row| if row % 9 == 0 { Value::Null } else { (1990 + row as u64 * 7 % 40).into() }),
        column("path", &|row| format!("/docs/{}/{row}.md", row % 30).into()),
        column("tags", &|row| json!([format!("t{}", row % 2), format!("u{}", row % 50)]).into()),
        column("source", &|row| json!({"author": {"name": format!("A{}", row % 6)}}).into()),
    ]
}

#[test]
fn the_builder_says_what_sql_does() {
    let (folder, column) = (Folder::new(), Filter::column);
    let ids: Vec<Id> = (0..200).map(|row| format!("doc{}#{row}", row % 7).into()).collect();
    let index = folder.index_of("a.lsh", Batch::from(line(200).rows()).ids(&ids).payloads(&shop(200)), &l2());
    let cases = [
        (column("year").at_least(2020) & column("year").less_than(2025), "year BETWEEN 2020 AND 2024"),
        (column("year").greater_than(2027) | column("year").at_most(1990), "year IN (1990, 2028, 2029)"),
        (!column("year").between(1991, 2029), "year = 1990"),
        (column("year").differs_from(1990).is_not_true(), "year = 1990 OR year IS NULL"),
        (column("year").is_in([1997, 2004]) & column("year").is_not_null(), "year = ANY([1997, 2004])"),
        (column("path").starts_with("/docs/3/"), "path LIKE '/docs/3/%'"),
        (column("path").ilike("/DOCS/_/%0.md") & column("path").like("%\\.md"), "path LIKE '/docs/0/%'"),
        (column("tags").has("u7") | column("tags").has_any(["u8"]), "array_has_any(tags, ['u7', 'u8'])"),
        (column("tags").has_all(["t1", "u7"]), "'u7' = ANY(tags)"),
        (column("source").field("author").field("name").equals("A2"), "source.author.name = 'A2'"),
        (column("id").starts_with("doc3#"), "id > 'doc3' AND id < 'doc4' AND id LIKE 'd_c%'"),
    ];
    for (built, sql) in cases {
        let expected = sorted_ids(&index, &Filter::sql(sql, &[]).unwrap()).unwrap();
        assert!((1..100).contains(&expected.len()), "{sql}");
        assert_eq!(sorted_ids(&index, &built).unwrap(), expected, "{sql}");
    }
    let chain = (0..5000).fold(column("year").is_null(), |all, year| all | column("year").equals(year));
    assert_eq!(index.count(Some(&chain)).unwrap(), 200);
    let deep = (0..100_000).fold(column("year").is_null(), |inner, _| !inner);
    let refused = [
        (deep, "nested"),
        (column("path").like("a\\"), "escape"),
        (column("year").has(1), "needs lists"),
        (column("tags").equals("t1"), "array_has"),
        (column("tags").has(1), "the items of \"tags\" (text)"),
        (column("source.author.name").at_least(1), "\"source.author.name\" (text)"),
        (column("year").starts_with("19"), "cannot compare"),
    ];
    refused.into_iter().for_each(|(filter, words)| assert_refused(index.count(Some(&filter)), &[words]));
}

#[test]
fn an_index_is_the_same_at_any_budget_and_smaller_than_its_column() {
    const ROWS: usize = 120_000;
    let (folder, mut columns) = (Folder::new(), shop(ROWS));
    columns.push(Column::new("serial", (0..ROWS as u64).rev()));
    let build = |name, memory, threads| {
        let mut options = l2();
        (options.memory, options.threads, options.recipe.key_bits) = (memory, threads, Some(2));
        folder.index_of(name, Batch::from(line(ROWS).rows()).payloads(&columns), &options)
    };
    let (roomy, tight) = (build("a.lsh", None, 1), build("b.lsh", Some(16 << 20), 3));
    assert_eq!(roomy.digest(), tight.digest());
    let segments = roomy.info().unwrap().segments;
    let bytes = |name: String| segments.iter().find(|segment| segment.name == name).unwrap().bytes;
    for column in 0..columns.len() {
        assert!(
            bytes(format!("index of column {column}")) <= bytes(format!("payloads of column {column}")),
            "{column}"
        );
    }
}

/// What some calls that use the indexes of [`shop`] give.
fn answers(index: &Index) -> Result<String> {
    let conditions = [
        "year BETWEEN 1995 AND 2020",
        "path ILIKE '/docs/1%' OR 'u3' = ANY(tags)",
        "source.author.name <> 'A1' AND year > 2000",
    ];
    let answer = |condition: &str| {
        let filter = Filter::sql(condition, &[])?;
        let search =
            |route| index.search(&[7.0], &Query::nearest(3).route(route).filter(filter.clone())).map(|found| found.ids);
        let found = Route::ALL.iter().copied().map(search).collect::<Result<Vec<_>>>()?;
        Ok(format!("{:?}", (found, index.count(Some(&filter))?, index.facets("tags", Some(&filter), None)?)))
    };
    conditions.into_iter().map(answer).collect()
}

fn indexes_of(index: &Index) -> Vec<std::ops::Range<usize>> {
    let segments = index.info().unwrap().segments.into_iter().filter(|segment| segment.name.starts_with("index of"));
    segments.map(|segment| segment.offset as usize..(segment.offset + segment.bytes) as usize).collect()
}

#[test]
fn damage_to_an_index_is_an_error_or_no_matter_and_salvage_loses_nothing() {
    let folder = Folder::new();
    let index = folder.index_of("a.lsh", Batch::from(line(6000).rows()).payloads(&shop(6000)), &l2());
    let (path, sound, expected, mut met) = (folder.path("a.lsh"), folder.read("a.lsh"), answers(&index).unwrap(), 0);
    let places: Vec<usize> = indexes_of(&index).into_iter().flat_map(|bytes| bytes.step_by(4096)).collect();
    for &at in &places {
        overwrite(&path, at, &[!sound[at]]);
        let damaged = Index::open(&path).unwrap();
        match answers(&damaged) {
            Err(Error::Corrupt { .. }) => met += 1,
            other => assert!(other.unwrap() == expected, "byte {at}"),
        }
        assert!(damaged.verify().unwrap_err().to_string().contains("index of column"));
        overwrite(&path, at, &[sound[at]]);
    }
    assert!((4..places.len()).contains(&met), "{met} of {} blocks were read", places.len());

    places.iter().for_each(|&at| overwrite(&path, at, &[!sound[at]]));
    assert!(lshdb::salvage(&path, folder.path("new.lsh"), &saving(false), unheard).unwrap().lost.is_empty());
    assert!(folder.read("new.lsh") == sound);
}

#[test]
fn a_forged_index_does_no_harm_and_fails_a_deep_check() {
    let (folder, mut rng) = (Folder::new(), ChaCha8Rng::seed_from_u64(1));
    let index = folder.index_of("a.lsh", Batch::from(line(70).rows()).payloads(&shop(70)), &l2());
    let (path, sound) = (folder.path("a.lsh"), folder.read("a.lsh"));
    for (round, at) in indexes_of(&index).into_iter().flatten().enumerate() {
        let mut bytes = sound.clone();
        bytes[at] ^= [1, 0x40, 0x80, 0xff, rng.random_range(1..=255)][round % 5];
        reseal(&mut bytes);
        overwrite(&path, 0, &bytes);
        let forged = open_with(&path, if round % 50 == 0 { Io::Pread } else { Io::Mmap }).unwrap();
        assert!(allocations::largest_during(|| _ = answers(&forged)) < 1 << 20, "byte {at}");
        if round % 100 == 0 {
            assert!(forged.verify_deeply(1, None, unheard).unwrap_err().to_string().contains("does not agree"));
        }
    }
}

/// Searches under a filter, and returns the recall, the mean of the codes and rows that were read, and the methods.
fn searched(
    index: &Index,
    (data, queries): (&Data, &Data),
    filter: Filter,
    admits: impl Fn(usize) -> bool,
) -> (f64, usize, Vec<FilterMethod>) {
    let rows: Vec<usize> = (0..data.len()).filter(|&row| admits(row)).collect();
    let subset = Data { values: rows.iter().flat_map(|&row| data.row(row)).copied().collect(), dim: data.dim };
    let query = Query::nearest(10).filter(filter);
    let mut found = index.search_batch(queries.rows(), &query).unwrap();
    (0..20).for_each(|row| assert_eq!(index.search(queries.row(row), &query).unwrap().ids, found[row].ids));
    let work = found.iter().map(|found| found.work.candidates + found.work.rows_read).sum::<usize>() / found.len();
    let methods = found.iter().map(|found| found.work.filter.unwrap().method).collect();
    for id in found.iter_mut().flat_map(|found| &mut found.ids) {
        *id = Id::Int(rows.binary_search(&(id.as_int().unwrap() as usize)).unwrap() as u64);
    }
    (Truth::new(index.metric(), &subset, queries, 10).recall(&found, 10), work, methods)
}

#[test]
fn a_search_compares_few_of_the_admitted_rows_and_keeps_its_recall_however_far_they_are() {
    const ROWS: usize = 80_000;
    let (folder, (data, mut queries)) = (Folder::new(), Data::gaussian(ROWS + 100, 8, 1).hold_out(100));
    queries = queries.map(|_, column, value| if column == 0 { -value.abs() } else { value });
    let side = |row: usize| data.row(row)[0];
    let columns =
        [Column::new("side", (0..ROWS).map(side)), Column::new("lot", (0..ROWS as u64).map(|row| row % 1000))];
    let index = folder.index_of("a.lsh", Batch::from(data.rows()).payloads(&columns), &l2());
    let (far, lot) =
        (|from: f32| Filter::column("side").at_least(from), |below: i32| Filter::column("lot").less_than(below));
    type Admits<'a> = &'a dyn Fn(usize) -> bool;
    let cases: [(Filter, Admits, FilterMethod); 5] = [
        (lot(20), &|row| row % 1000 < 20, FilterMethod::ListRows),
        (far(2.0), &|row| side(row) >= 2.0, FilterMethod::ListRows),
        (far(0.8), &|row| side(row) >= 0.8, FilterMethod::TestBuckets),
        (far(0.5) & lot(600), &|row| side(row) >= 0.5 && row % 1000 < 600, FilterMethod::TestBuckets),
        (lot(500), &|row| row % 1000 < 500, FilterMethod::TestHits),
    ];
    for (number, (filter, admits, method)) in cases.into_iter().enumerate() {
        let admitted = index.count(Some(&filter)).unwrap();
        let (recall, work, methods) = searched(&index, (&data, &queries), filter, admits);
        assert!(recall >= 0.94 && work < admitted / 2, "case {number}: recall {recall}, {work} of {admitted} rows");
        assert!(methods.contains(&method), "case {number}: {:?}", methods[0]);
    }
}

#[test]
fn bit_strings_and_texts_are_compared_only_where_a_filter_admits_them() {
    const ROWS: usize = 12_000;
    let (folder, mut rng) = (Folder::new(), ChaCha8Rng::seed_from_u64(1));
    let lots = [Column::new("lot", (0..ROWS as u64).map(|row| row % 100))];
    let strings = Data { values: bits::to_values(&Vec::from_iter((0..8 * ROWS).map(|_| rng.random::<u8>()))), dim: 8 };
    let texts: Vec<Document> =
        (0..ROWS).map(|row| format!("{} and {row}", "long enough to be hashed, ".repeat(8)).into()).collect();
    let query = Query::nearest(5).filter(Filter::column("lot").less_than(3));
    for (metric, rows) in [(Metric::Hamming, Batch::from(strings.rows())), (Metric::Jaccard, Batch::from(&texts[..]))] {
        let index = folder.index_of(&format!("{metric}.lsh"), rows.payloads(&lots), &BuildOptions::new(metric));
        let own = index.stored_queries(&[Id::Int(50)]).unwrap();
        let search = |query: &Query| index.search_batch(own.batch().unwrap().content(), query).unwrap().remove(0);
        let (found, exact) = (search(&query.clone().route(Route::Codes)), search(&query.clone().exact()));
        assert_eq!((&found.distances, found.work.candidates), (&exact.distances, 360), "{metric}");
        assert!(numbers(&search(&query)).iter().all(|row| row % 100 < 3));
    }
}

#[test]
fn counts_and_facets_are_those_of_the_live_rows_in_every_interface() {
    let folder = Folder::new();
    let store = Store::create(folder.path("live"), 1, &l2()).unwrap();
    store.append(Batch::from(line(120).rows()).payloads(&shop(120))).and_then(|_| store.compact(false)).unwrap();
    store.append(Batch::from(line(6).rows()).payloads(&shop(6))).unwrap();
    store.delete(&[1, 7, 13, 3].map(Id::Int)).unwrap();
    let (index, odd) = (store.index().unwrap(), Filter::column("tags").has("t1"));
    assert_eq!([None, Some(&odd)].map(|filter| index.count(filter).unwrap()), [122, 59]);
    let expected = [("A5", 21), ("A3", 20), ("A1", 18)];
    assert_eq!(
        index.facets("source.author.name", Some(&odd), None).unwrap(),
        expected.map(|(name, rows)| (name.into(), rows))
    );

    let lines = Vec::from_iter(expected[..2].iter().map(|(name, rows)| json!({"value": name, "count": rows})));
    let condition = "--where array_has(tags,?) --param t1";
    assert_eq!(folder.run(&format!("count live {condition}")).succeeds(), [json!(59)]);
    assert_eq!(folder.run(&format!("facets live source.author.name --limit 2 {condition}")).succeeds(), lines);
    #[cfg(all(feature = "serve", unix))]
    {
        let (server, condition) = (folder.serve("live"), r#""where": "? = ANY(tags)", "params": ["t1"]"#);
        assert_eq!(server.post("/count", format!("{{{condition}}}")).json(), json!({"count": 59}));
        let facets = server.post("/facets", format!(r#"{{{condition}, "column": "source.author.name", "limit": 2}}"#));
        assert_eq!(facets.json(), json!({"facets": lines, "truncated": true}));
        server.post("/facets", "{}").fails(400, &["column"]);
    }
}
