//! A value means the same in every text format and in every condition, and an odd one harms no other row.

use lshdb::input::Source;
use lshdb::table::Payloads;
use lshdb::{Batch, Column, Document, Filter, Id, Index, Query, Result, Store, Value, limits};
use serde_json::json;

use crate::support::command::Ran;
use crate::support::files::{all_in, gzip, read_with, reading, vectors_in};
use crate::support::{Data, Folder, assert_mentions, assert_refused, l2};

fn rows(count: usize) -> Data {
    Data { values: (0..count).map(|row| row as f32).collect(), dim: 1 }
}

fn index_with(folder: &Folder, columns: &[Column]) -> Index {
    folder.index_of("a.lsh", Batch::from(rows(columns[0].values.len()).rows()).payloads(columns), &l2())
}

fn admitted(index: &Index, condition: &str) -> Result<Vec<u64>> {
    let mut ids: Vec<u64> = index.ids_where(&Filter::sql(condition, &[])?)?.iter().filter_map(Id::as_int).collect();
    ids.sort_unstable();
    Ok(ids)
}

#[track_caller]
fn assert_admits(index: &Index, cases: &[(&str, &[u64])]) {
    for (condition, expected) in cases {
        assert_eq!(
            admitted(index, condition).unwrap_or_else(|error| panic!("{condition}: {error}")),
            *expected,
            "{condition}"
        );
    }
}

#[test]
fn every_spelling_of_a_time_is_the_same_time_in_a_row_and_in_a_condition() {
    let spellings = [
        "2024-01-02 15:00",
        "2024-01-02T15",
        "2024-01-02t15:00:00.000z",
        "2024-01-02T16:00+0100",
        "2024-01-02 16:00:00+01",
        "2024-01-02 20:30:00 +05:30",
        "2024-01-01T23:00:00,0-16:00",
        "2024-01-02 15:00:00 UTC",
        "2024-01-02 16:00:00 +0100 UTC",
        "2024/1/2 3:00 PM",
        "20240102T150000Z",
    ];
    let moment = Value::Timestamp { nanos: 1_704_207_600_000_000_000, is_utc: true };
    let others = ["2024-01-02 15:00:00.000000001", "2024-01-02", "2024-01-02 15:00 CET", "2024-13-02 15:00"];
    let values = spellings.map(Value::from).into_iter().chain([moment]).chain(others.map(Value::from));
    let folder = Folder::new();
    let (index, same) = (index_with(&folder, &[Column::new("at", values)]), Vec::from_iter(0..=spellings.len() as u64));
    for time in spellings {
        for form in ["at = '#'", "at IN ('#', '1999-01-01')", "at = TIMESTAMP '#'", "at IN ('#'::timestamptz)"] {
            assert_admits(&index, &[(&form.replace('#', time), &same)]);
        }
    }
    assert_eq!(index.payload(&Id::Int(3), &["at".into()]).unwrap().unwrap()[0].1, spellings[3].into());
    assert_refused(admitted(&index, "at > TIMESTAMP '01/02/2024'"), &["TIMESTAMP", "2024-05-31"]);
}

#[test]
fn a_word_among_times_is_neither_early_nor_late() {
    let folder = Folder::new();
    let times = ["2024-01-01T01:00:00+02:00", "2023-12-31T23:00:00-05:00", "", "NA", "2025-03"];
    let index = index_with(&folder, &[Column::new("at", times), Column::new("us", ["12/31/2023"; 5])]);
    assert_admits(
        &index,
        &[
            ("at > '2024-01-01'", &[1, 4]),
            ("'2024-01-01' >= at", &[0]),
            ("NOT at > DATE '2024-01-01'", &[0]),
            ("at <> '2024-01-01T04:00Z'", &[0, 2, 3, 4]),
            ("at IN ('', 'NA') OR at > 'M'", &[2, 3]),
        ],
    );
    assert_refused(admitted(&index, "us > '2024-01-01'"), &["cannot compare", "\"us\"", "a time is written"]);
}

#[test]
fn ids_that_spell_one_time_are_different_ids() {
    let (folder, ids) = (Folder::new(), ["2024-01-01T00:00", "2024-01-01", "2023-12-31T23:00-02"].map(Id::from));
    let index = folder.index_of("a.lsh", Batch::from(rows(3).rows()).ids(&ids), &l2());
    for condition in ["id = '2024-01-01'", "id IN ('2024-01-01', '2023-12-31T23:30-02', '2023-12-31T23:40-02')"] {
        assert_eq!(index.ids_where(&Filter::sql(condition, &[]).unwrap()).unwrap(), ids[1..2]);
    }
}

#[test]
fn numbers_compare_with_all_their_digits() {
    let folder = Folder::new();
    let long = ["12345678901234567.88", "12345678901234567.89", "-1.50E+3", "-1500.000000000000000001"];
    let columns = [Column::new("d", long.map(|digits| Value::Decimal(digits.into()))), Column::new("f", [0.1f32; 4])];
    assert_admits(
        &index_with(&folder, &columns),
        &[
            ("d = 12345678901234567.89", &[1]),
            ("d IN (12345678901234567.87, 12345678901234567.880, -1500)", &[0, 2]),
            ("d < -1500", &[3]),
            ("f = 0.1 AND f <= 1e-1", &[0, 1, 2, 3]),
        ],
    );
}

#[test]
fn a_row_of_another_type_does_not_match_wherever_it_is_stored() {
    let folder = Folder::new();
    let store = Store::create(folder.path("live"), 1, &l2()).unwrap();
    let append = |column| store.append(Batch::from(rows(2).rows()).payloads(&[column])).unwrap();
    append(Column::new("year", ["private", "2021"]));
    store.compact(false).unwrap();
    append(Column::new("year", [2019, 2024]));
    append(Column::new("blank", [Value::Null, Value::Null]));
    for _ in ["in two parts", "in one"] {
        let index = store.index().unwrap();
        assert_admits(
            &index,
            &[
                ("year >= 2020", &[3]),
                ("year <> 2019", &[3]),
                ("year NOT IN (2019)", &[3]),
                ("year NOT IN (2019, 'private')", &[1, 3]),
                ("blank = 1 OR blank IN ('a')", &[]),
            ],
        );
        for condition in ["year", "year = x'00'", "year IN (2019, TRUE)"] {
            let message = admitted(&index, condition).unwrap_err().to_string();
            assert_mentions(&message, &["cannot compare", "\"year\" (number, text)"]);
            assert!(!message.contains("private") && !message.contains("20"), "{message}");
        }
        store.compact(false).unwrap();
    }
}

#[test]
fn a_store_without_rows_finds_nothing_whatever_is_named() {
    let folder = Folder::new();
    let store = Store::create(folder.path("live"), 1, &l2()).unwrap();
    let query = Query::nearest(1).filter(Filter::sql("id = 'a' OR lang = 'en'", &[]).unwrap()).select(["title"]);
    for _ in ["new", "emptied"] {
        assert_eq!(store.index().unwrap().search(&[0.0], &query).unwrap().payloads, Some(vec![]));
        let id = store.append(rows(1).rows()).unwrap().first_id.unwrap();
        assert_refused(store.index().unwrap().search(&[0.0], &query), &["no column"]);
        store.delete(&[Id::Int(id)]).unwrap();
    }
}

#[test]
fn every_keyword_but_a_constant_can_name_a_column() {
    let keywords = sqlparser::keywords::ALL_KEYWORDS.iter().filter(|word| !word.contains('-'));
    let names: Vec<&str> = keywords.copied().filter(|word| !["NULL", "TRUE", "FALSE", "NOT"].contains(word)).collect();
    for names in names.chunks(limits::MAX_COLUMNS) {
        let folder = Folder::new();
        let index =
            index_with(&folder, &Vec::from_iter(names.iter().map(|name| Column::new(name.to_lowercase(), [1, 2]))));
        let forms =
            ["# = 2", "1 < #", "NOT # IN (1) AND # IS NOT NULL", "(# NOT BETWEEN -1 AND 1) OR 3 BETWEEN # AND #"];
        for (name, form) in names.iter().flat_map(|name| forms.map(|form| (name, form))) {
            assert_admits(&index, &[(&form.replace('#', name), &[1])]);
        }
    }
}

#[test]
fn a_stray_cell_leaves_the_rest_of_its_column_its_type() {
    let cases: [([&str; 3], [Value; 3]); 8] = [
        (["9", "unknown", "10"], [9.into(), "unknown".into(), 10.into()]),
        (["0.5", "1e5", "?"], [0.5.into(), 1e5.into(), "?".into()]),
        (["0.5", "9007199254740993", "NaN"], [0.5.into(), 9_007_199_254_740_993u64.into(), Value::Null]),
        (["true", "maybe", "FALSE"], [true.into(), "maybe".into(), false.into()]),
        (
            ["2024-01-01 10:00+01", "NaT", "2024-02-01"],
            ["2024-01-01 10:00+01".into(), Value::Null, "2024-02-01".into()],
        ),
        (["123", "A45", "678"], ["123".into(), "A45".into(), "678".into()]),
        (["12", "007", "34"], ["12".into(), "007".into(), "34".into()]),
        (["1984", "Emma", "Dune"], ["1984".into(), "Emma".into(), "Dune".into()]),
    ];
    for (cells, expected) in cases {
        let table =
            |cells: &[&str]| format!("text,v\n{}", String::from_iter(cells.iter().map(|cell| format!("a,{cell}\n"))));
        assert_eq!(all_in("a.csv", table(&cells)).unwrap().payloads[0].values, expected);
        let folder = Folder::new();
        cells.iter().zip(0..).for_each(|(cell, file)| _ = folder.write(&format!("{file}.csv"), table(&[cell])));
        let source = Source::open(&[folder.root()], &reading(None, Payloads::All)).unwrap();
        assert_eq!(source.read_all().unwrap().payloads[0].values, expected, "a file for each row");
    }
}

#[test]
fn a_formatted_number_is_never_taken_for_a_stray_word_or_for_another_number() {
    for shown in ["1.200,5", "1 200", "1\u{202f}200,5", "1'200", "1.200", "5 €", "12%"] {
        let records = all_in("a.csv", format!("text;v;w\na;7;0,5\nb;{shown};1,5\nc;8;2\n")).unwrap();
        assert_eq!(records.payloads[0], Column::new("v", ["7", shown, "8"]));
    }
}

#[test]
fn dedup_prefers_by_number_and_by_time() {
    let folder = Folder::new();
    let table = "id,text,votes,at\na,same,9,2024-01-01T01:00+02\nb,same,10,2023-12-31T23:30Z\nc,same,n.a.,\n";
    folder.write("rows.csv", table);
    for column in ["votes", "at"] {
        let dropped = folder.run(&format!("dedup rows.csv --threshold 0.9 --prefer {column}")).succeeds();
        assert_eq!(Vec::from_iter(dropped.iter().map(|row| &row["duplicate_of"])), ["b", "b"], "{column}");
    }
}

fn search(folder: &Folder, options: &str, condition: &str) -> Ran {
    folder
        .command(&format!("search a.lsh --id 0 --include-self {options}"))
        .args(["--where", condition])
        .output()
        .unwrap()
        .into()
}

#[test]
fn an_append_from_csv_reads_digits_as_text_where_the_index_has_text() {
    let folder = Folder::new();
    folder.write("rows.csv", "x0,x1,zip\n0.5,1,01234\n");
    folder.write("more.csv", "x0,x1,zip\n1.5,1,98765\n");
    folder.run("build rows.csv -o a.lsh --metric l2 --payload zip").succeeds();
    folder.run("append a.lsh more.csv").succeeds();
    assert_eq!(search(&folder, "", "zip = '98765'").succeeds()[0]["ids"], json!([1]));
}

#[test]
fn a_parameter_of_the_command_or_the_service_can_be_of_any_type() {
    let folder = Folder::new();
    index_with(&folder, &[Column::new("v", [Value::Bytes(vec![255]), "NaN".into(), Value::Decimal("1".repeat(30))])]);
    #[cfg(all(feature = "serve", unix))]
    {
        let server = folder.serve("a.lsh");
        let post = |params: &str| {
            server.post(
                "/search",
                format!(r#"{{"id": 0, "include_self": true, "where": "v IN (?)", "params": [{params}]}}"#),
            )
        };
        assert_eq!(post(&format!(r#"[{{"$bytes": "ff"}}, {}]"#, "1".repeat(30))).json()["ids"], json!([0, 2]));
        post("true").fails(400, &["cannot compare", "(bytes, number, text)"]);
    }
    for (param, id) in [(r#"{"$bytes":"ff"}"#, 0), ("NaN", 1), (&"1".repeat(30), 2)] {
        assert_eq!(search(&folder, &format!("--param {param}"), "v = ?").succeeds()[0]["ids"], json!([id]));
    }
}

#[test]
fn no_message_about_a_file_shows_a_cell() {
    let folder = Folder::new();
    let files = [
        ("a.csv", "x0,x1,v\n0.5,1,1\n1.5,private,2\n"),
        ("b.csv", "x0,x1,v\n0.5,1,1\n0.5,1,2\n1.5,2,private\n"),
        ("c.jsonl", "{\"vector\": [1.5]}\n{\"vector\": \"private\"}\n"),
        ("d.jsonl", "{\"text\": \"a\"}\n{\"text\": {\"private\": 1}}\n"),
        ("e.jsonl", "{\"set\": [\"a\"]}\n{\"set\": [[\"private\"]]}\n"),
    ];
    for (name, text) in files {
        folder.write(name, text);
        let metric = if text.contains("1.5") { "l2" } else { "jaccard" };
        let ran = folder.run(&format!("build {name} -o {name}.lsh --payload all --metric {metric}"));
        assert!(ran.stderr.contains("line ") && !ran.stderr.contains("private"), "{ran:?}");
    }
}

#[test]
fn json_is_read_as_python_writes_it() {
    let line = r#"{"text": "cut \ud83d NaN \ud83d\ude00", "\udc00": -Infinity, "n": NaN, "all": [ NaN, "\\", "\u00e9\ud800", 1.50, 123456789012345678901234 ]}"#;
    let records = all_in("a.jsonl", format!("{line}\n{{\"text\": NaN}}\n")).unwrap();
    assert_eq!(records.documents, ["cut \u{fffd} NaN 😀", ""].map(Document::from));
    let first = |column: &Column| format!("{}: {}", column.name, column.values[0]);
    assert_eq!(
        Vec::from_iter(records.payloads.iter().map(first)),
        ["\u{fffd}: -inf", "n: NaN", "all: [\"NaN\",\"\\\\\",\"é\u{fffd}\",1.5,123456789012345678901234]"]
    );
}

#[test]
fn a_vector_is_found_however_a_service_wrapped_it() {
    let lines = [
        r#"{"embedding": [[0.5, 2]]}"#,
        r#"{"score": 0.5, "data": {"embedding": [0.5, 2]}}"#,
        r#"{"response": {"body": {"data": [{"index": 0, "embedding": [0.5, 2]}], "usage": {"tokens": 3}}}}"#,
        r#"{"v": [0.5, 2], "box": [[1.5, 3]], "meta": {"at": [1.5, 3]}}"#,
    ];
    lines.iter().for_each(|line| assert_eq!(vectors_in("a.jsonl", line).unwrap().values, [0.5, 2.0], "{line}"));
    assert_refused(vectors_in("a.jsonl", r#"{"embedding": [[0.5], [2]]}"#), &["several vectors"]);

    let text = r#"{"doc": {"key": 1, "a": [0.5], "b": [1.5]}}"#.to_owned() + "\n";
    let text = text.repeat(1000) + r#"{"doc": {"key": 2, "a": [0.5], "b": [2.5], "lang": "en"}}"#;
    assert_refused(vectors_in("a.jsonl", &text), &["--vector-column", "doc.a", "doc.b"]);
    for payloads in [Payloads::Named(vec!["doc.lang".into()]), Payloads::Among(vec!["doc.lang".into()]), Payloads::All]
    {
        let mut options = reading(None, payloads);
        (options.columns.id, options.columns.vector) = (Some("doc.key".into()), Some("doc.b".into()));
        let mut records = read_with("a.jsonl", &text, &options).unwrap();
        let lang = records.payloads.pop().unwrap();
        assert_eq!((records.values[1000], &records.ids.unwrap()[1000]), (2.5, &Id::Int(2)));
        assert_eq!((&*lang.name, &lang.values[999..]), ("doc.lang", &[Value::Null, "en".into()][..]));
    }
}

#[test]
fn a_row_past_a_limit_of_text_formats_is_refused() {
    let nested = |depth| format!("{{\"text\": \"a\", \"v\": {}{}}}", "[".repeat(depth), "]".repeat(depth));
    assert!(all_in("a.jsonl", nested(limits::MAX_VALUE_NESTING)).is_ok());
    assert_refused(all_in("a.jsonl", nested(limits::MAX_VALUE_NESTING + 1)), &["line 1", "\"v\"", "127 deep"]);
    assert!(read_with("a.jsonl", nested(1_000_000), &reading(None, Payloads::None)).is_ok());

    let cells = limits::MAX_TEXT_ROW_CELLS;
    assert_refused(all_in("a.csv", format!("id,text\n1,a\n2,b{}\n", ",".repeat(cells))), &["line 3", "131072 cells"]);
    assert_refused(all_in("a.jsonl", format!("{{{}\"text\":\"a\"}}", "\"n\":0,".repeat(cells))), &["131072 members"]);
    let ever_new = String::from_iter((0..2000).map(|row| format!("{{\"text\": \"a\", \"c{row}c\": 1}}\n")));
    assert_refused(all_in("a.jsonl", ever_new), &["line 1025", "1024 payload columns"]);

    let megabyte = gzip(&vec![b'a'; 1 << 20]);
    for (name, start) in [("a.csv.gz", "id,text\n1,"), ("a.jsonl.gz", "{\"text\": \"a\"}\n{\"text\": \"")] {
        let endless = [gzip(start.as_bytes()), megabyte.repeat(1 + (limits::MAX_INPUT_ROW_BYTES >> 20))].concat();
        assert_refused(all_in(name, endless), &["line 2", "268435456 bytes"]);
    }
}

#[test]
fn an_upsert_keeps_what_each_row_came_without() {
    for options in ["", "--store"] {
        let folder = Folder::new();
        folder.write("rows.csv", "id,x0,x1,lang,year\n0,0.5,0,en,1\n1,1.5,0,de,2\n2,2.5,0,fr,3\n");
        folder.run(&format!("build rows.csv -o a.lsh --metric l2 --payload all {options}")).succeeds();
        let lines = [r#""id": 0"#, r#""id": 1, "lang": null"#, r#""id": 0, "year": 7"#, r#""id": 0"#, r#""id": 3"#];
        folder.write("fix.jsonl", lines.map(|members| format!("{{{members}, \"v\": [0.5, 0]}}\n")).concat());
        folder.write("fix.csv", "id,x0,x1,lang,year\n2,2.5,0,it,9\n");
        folder.run("append a.lsh fix.jsonl --upsert").succeeds();
        folder.run("append a.lsh fix.csv --upsert --payload lang").succeeds();
        assert_eq!(
            search(&folder, "--select all", "TRUE").succeeds()[0]["payloads"],
            json!([
                {"lang": "en", "year": 7},
                {"lang": null, "year": 2},
                {"lang": null, "year": null},
                {"lang": "it", "year": 3},
            ])
        );
    }
}
