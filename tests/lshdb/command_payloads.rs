//! The command with tables: payloads, filters, texts and export.

use std::fs::File;

use serde_json::{Value, json};

use crate::support::command::Ran;
use crate::support::files::gzip;
use crate::support::{Folder, assert_mentions};

const TABLE: &str = "id,lang,year,secret,x0,x1\n007,en,2020,s,0,0\nb,de,2021,s,1,0\nc,en,2022,s,2,0\nd,en,,s,3,0\n";

fn folder_with_index(options: &str) -> Folder {
    let folder = Folder::new();
    folder.write("rows.csv", TABLE);
    let built = folder.run(&format!("build rows.csv -o a.lsh --metric l2 --payload lang,year {options}"));
    built.succeeds();
    assert_mentions(built.stderr, &["across the 2 columns", "ids from \"id\"", "left out: \"secret\""]);
    folder
}

fn run_where(folder: &Folder, arguments: &str, condition: &str) -> Ran {
    folder.command(arguments).args(["--where", condition]).output().unwrap().into()
}

fn ids(ran: Ran) -> Value {
    ran.succeeds()[0]["ids"].clone()
}

#[test]
fn a_search_is_filtered_and_shows_the_columns_selected() {
    let folder = folder_with_index("");
    let found =
        run_where(&folder, "search a.lsh --id b --select year --param en --param 2021", "lang = ? AND year < ?");
    assert_eq!(
        found.succeeds(),
        [json!({"query": 0, "ids": ["007"], "distances": [1.0], "payloads": [{"year": 2020}]})]
    );
    let named = run_where(&folder, "search a.lsh --id d --param years=[2020,2021]", "year IN (:years)");
    assert_eq!(ids(named), json!(["b", "007"]));
    assert_eq!(ids(run_where(&folder, "search a.lsh --id d --include-self", "lang = 'en'")), json!(["d", "c", "007"]));
    assert_eq!(
        folder.run("search a.lsh --id d --include-self -k 1 --select all").succeeds()[0]["payloads"],
        json!([{"lang": "en", "year": null}])
    );
    assert_eq!(folder.run("info a.lsh").succeeds()[0]["columns"], json!(["lang", "year"]));

    run_where(&folder, "search a.lsh --id b", "secret = 's'").fails(2, &["secret", "lang"]);
    folder.run("search a.lsh --id b --threshold 0.5").fails(2, &["radius"]);
    folder.run("search a.lsh --text hello").fails(2, &["vectors"]);
}

#[test]
fn a_table_serves_as_queries_for_every_command() {
    let folder = folder_with_index("");
    let found = folder.run("search a.lsh rows.csv -k 1 --id-column id").succeeds();
    assert_eq!(found[0], json!({"query": 0, "query_id": "007", "ids": ["007"], "distances": [0.0]}));
    assert_eq!(folder.run("hash a.lsh rows.csv").succeeds().len(), 4);
    assert_eq!(folder.run("eval a.lsh rows.csv -k 2").succeeds()[0]["queries"], 4);
    folder.run("search a.lsh rows.csv --vector-column x0").fails(2, &["rows.csv", "2 dimensions", "have 1"]);
}

#[test]
fn an_append_brings_the_payloads_that_the_index_has_and_a_delete_takes_a_condition() {
    for options in ["", "--store"] {
        let folder = folder_with_index(options);
        folder.write("more.jsonl", r#"{"id": 12, "v": [9, 0], "lang": "fr", "secret": "s"}"#);
        folder.run("append a.lsh more.jsonl").succeeds();
        assert_eq!(run_where(&folder, "delete a.lsh --json --param 2022", "year >= ?").succeeds()[0]["deleted"], 1);
        assert_eq!(run_where(&folder, "delete a.lsh b d --json", "lang = 'en'").succeeds()[0]["deleted"], 1);
        assert_eq!(folder.run("export a.lsh -o out.jsonl --json").succeeds()[0]["rows"], 3);
        let expected = r#"{"id":"007","vector":[0.0,0.0],"lang":"en","year":2020}
{"id":"b","vector":[1.0,0.0],"lang":"de","year":2021}
{"id":"12","vector":[9.0,0.0],"lang":"fr","year":null}
"#;
        assert_eq!(String::from_utf8(folder.read("out.jsonl")).unwrap(), expected);
        folder.run("export a.lsh -o out.jsonl").fails(2, &["--force"]);
        folder.run("export a.lsh -o a.lsh --format jsonl --force").fails(2, &["output"]);
    }
}

#[test]
fn export_followed_by_build_makes_the_same_index() {
    let folder = folder_with_index("");
    for name in ["out.parquet", "out.jsonl"] {
        folder.run(&format!("export a.lsh -o {name}")).succeeds();
        folder.run(&format!("build {name} -o b.lsh --metric l2 --payload all --force")).succeeds();
        assert!(folder.read("a.lsh") == folder.read("b.lsh"), "{name}");
    }
}

#[test]
fn texts_imply_their_metric_and_vectors_need_one() {
    let folder = Folder::new();
    folder.write("a.txt", "one two three four\n\nfive six seven\none two three five\n");
    let built = folder.run("build a.txt -o a.lsh --shingle word:1 --threshold 0.5");
    assert_mentions(&built.stderr, &["4 texts or sets", "empty rows: 1"]);
    let info = &folder.run("info a.lsh").succeeds()[0];
    assert_eq!(
        (&info["metric"], &info["shingle"], &info["threshold"]),
        (&json!("jaccard"), &json!("word:1"), &json!(0.5))
    );
    let search = folder.command("search a.lsh --threshold 0.6").args(["--text", "Four three two one"]).output();
    assert_eq!(ids(search.unwrap().into()), json!([0, 3]));
    assert_eq!(ids(folder.run("search a.lsh --id 2 --include-self --threshold 0.5")), json!([2]));
    folder.run("search a.lsh a.txt").fails(2, &["a.txt", "query 1", "empty"]);
    folder.run("export a.lsh -o a.npy").fails(2, &["texts or sets", ".parquet"]);

    folder.write("both.jsonl", r#"{"text": "a", "embedding": [0.5]}"#);
    folder.run("build both.jsonl -o b.lsh").fails(2, &["both.jsonl", "--metric"]);
    folder.run("build both.jsonl -o b.lsh --text-column text --metric l2").fails(2, &["jaccard"]);
    folder.run("build both.jsonl -o b.lsh --metric jaccard").succeeds();
}

#[test]
fn standard_input_is_known_by_its_first_bytes_or_by_format() {
    let folder = Folder::new();
    let piped = |bytes: &[u8], options: &str| {
        let mut command = folder.command(&format!("build - -o a.lsh --force --json --metric l2 {options}"));
        Ran::from(command.stdin(File::open(folder.write("pipe", bytes)).unwrap()).output().unwrap())
    };
    assert_eq!(piped(&gzip(b"{\"v\": [1.5]}\n"), "").succeeds()[0]["rows"], 1);
    assert_eq!(piped(TABLE.as_bytes(), "--format csv").succeeds()[0]["rows"], 4);
    piped(TABLE.as_bytes(), "").fails(2, &["standard input", "--format"]);
}

#[test]
fn ids_from_a_file_must_match_rows_that_are_only_counted_by_reading_them() {
    let folder = Folder::new();
    folder.write("a.txt", "one\ntwo\n");
    for (ids, count) in [("a\n", "1 ids"), ("a\nb\nc\n", "3 ids")] {
        folder.write("ids", ids);
        folder.run("build a.txt --ids ids -o a.lsh").fails(2, &[count, "2 rows"]);
        assert_eq!(folder.names(), ["a.txt", "ids"]);
    }
}
