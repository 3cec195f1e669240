//! `lshdb dedup`. The Python tests keep the formats that other programs write.

use std::fs;
use std::io::Read;

use serde_json::json;

use crate::support::files::{bin, floats, gzip, utf16, vecs};
use crate::support::{Data, Folder, assert_mentions, npy};

/// As sets of words, b shares 3/4 with a and 4/5 with d, and d only 3/5 with a.
const TEXTS: &str = r#"{"id": "a", "text": "one two three", "stars": 1}
{"id": "b", "text": "One two three four", "stars": 5}
{"id": "c", "text": " ", "stars": null}
{"id": "d", "text": "one two three four five", "stars": 2}
{"id": "e", "text": "something else", "stars": 3}
"#;
const NEAR: &str = "--shingle word:1 --threshold 0.7";

fn folder_with_texts() -> Folder {
    let folder = Folder::new();
    folder.write("a.jsonl", TEXTS);
    folder
}

#[test]
fn a_dropped_row_names_the_kept_row_that_it_is_near() {
    let folder = folder_with_texts();
    folder.run("build a.jsonl -o a.lsh --shingle word:1 --payload stars").succeeds();
    for input in [format!("a.jsonl {NEAR}"), "a.lsh --threshold 0.7".to_owned()] {
        let ran = folder.run(&format!("dedup {input}"));
        assert_eq!(ran.succeeds(), [json!({"id": "b", "duplicate_of": "a", "distance": 0.25})]);
        let summary = [
            "5 rows: 1 duplicates in 1 groups",
            "word:1",
            "empty rows: 1",
            "similarity 0.75",
            "\"One two three four\"",
        ];
        assert_mentions(ran.stderr, &summary);

        let pairs = folder.run(&format!("dedup {input} --pairs")).succeeds();
        assert_eq!(
            pairs.iter().map(|pair| json!([pair["a"], pair["b"]])).collect::<Vec<_>>(),
            [json!(["a", "b"]), json!(["b", "d"])]
        );
        let preferred = folder.run(&format!("dedup {input} --prefer stars")).succeeds();
        assert_eq!(
            preferred.iter().map(|line| json!([line["id"], line["duplicate_of"]])).collect::<Vec<_>>(),
            [json!(["a", "b"]), json!(["d", "b"])]
        );
    }
}

#[test]
fn kept_lines_are_the_same_byte_for_byte() {
    let files: [(&str, [&str; 3]); 6] = [
        ("a.txt", ["\u{feff}same é\r\n\r\n", "Same  É\r\n", "other\r\n\r\n"]),
        (
            "a.jsonl",
            ["{ \"text\":\"s\\u0061me\", \"n\": 1.50 }\n\n", "{\"text\": \"same\"}\n", "{\"text\": \"other\"}"],
        ),
        ("a.csv", ["A title\r\n\r\nn;text\r\n1,50;\"same\r\né\"\r\n", "2;\"same\né\"\r\n", ";\r\n3;other"]),
        ("a.csv", ["n,text\r\n1,same\r\n", "2,same", ""]),
        ("a.csv", ["n,text\r\n1,same\r\n", "2,same\r\n3,same\r\n", ""]),
        ("a.tsv", ["n\ttext\n1\t\"same\n", "2\t\"same\n", "3\tother \"one\"\n"]),
    ];
    for (name, [before, dropped, after]) in files {
        let (folder, all, kept) = (Folder::new(), [before, dropped, after].concat(), [before, after].concat());
        let keep = |bytes: Vec<u8>, output: &str| {
            folder.write(name, bytes);
            folder.run(&format!("dedup {name} --threshold 0.9 --force --keep {output}")).succeeds();
            folder.read(output)
        };
        assert_eq!(String::from_utf8(keep(all.clone().into(), "out")).unwrap(), kept);
        assert_eq!(keep(utf16(all.trim_start_matches('\u{feff}')), "out"), utf16(kept.trim_start_matches('\u{feff}')));
        assert_eq!(zstd::decode_all(&keep(gzip(all.as_bytes()), "out.zst")[..]).unwrap(), kept.as_bytes());
        let mut unpacked = String::new();
        flate2::read::GzDecoder::new(&keep(all.into(), "out.gz")[..]).read_to_string(&mut unpacked).unwrap();
        assert_eq!(unpacked, kept);
    }
}

#[test]
fn vectors_are_kept_in_their_own_format() {
    let files = |rows: &[[u8; 2]]| {
        let (narrow, wide) =
            (rows.as_flattened(), Data { values: rows.as_flattened().iter().map(|&v| v.into()).collect(), dim: 2 });
        let by_column = [0, 1].into_iter().flat_map(|column| rows.iter().flat_map(move |row| [0, row[column]]));
        [
            ("npy", npy::float32(&wide)),
            ("npy", npy::array(">i2", true, &format!("({}, 2)", rows.len()), by_column)),
            ("fvecs", vecs(&floats(&wide.values), 2, 4)),
            ("bvecs", vecs(narrow, 2, 1)),
            ("fbin", bin(&floats(&wide.values), 2, 4)),
            ("u8bin", bin(narrow, 2, 1)),
            ("i8bin", bin(narrow, 2, 1)),
            ("txt", rows.iter().flat_map(|[x, y]| format!("{x} {y}\n").into_bytes()).collect()),
        ]
    };
    for ((format, all), (_, kept)) in
        files(&[[9, 1], [0, 0], [18, 2], [1, 9]]).into_iter().zip(files(&[[9, 1], [0, 0], [1, 9]]))
    {
        let folder = Folder::new();
        folder.write(&format!("a.{format}"), all);
        let ran = folder.run(&format!("dedup a.{format} --metric cosine --threshold 0.99 --keep b.{format}"));
        assert_eq!(
            ran.succeeds().iter().map(|line| json!([line["id"], line["duplicate_of"]])).collect::<Vec<_>>(),
            [json!([2, 0])]
        );
        assert_mentions(ran.stderr, &["zero rows: 1"]);
        assert_eq!(folder.read(&format!("b.{format}")), kept, "{format}");
    }
}

#[test]
fn a_folder_is_kept_as_a_folder_and_an_index_as_an_index() {
    let folder = folder_with_texts();
    fs::create_dir_all(folder.path("in/more")).unwrap();
    folder.write("in/1.txt", "same\nother\n");
    folder.write("in/more/2.txt", "same\n");
    assert_eq!(folder.run("dedup in --threshold 1 --keep out").succeeds()[0]["id"], 2);
    assert_eq!([folder.read("out/1.txt"), folder.read("out/more/2.txt")], [&b"same\nother\n"[..], b""]);
    folder.run("dedup in --threshold 1 --keep out").fails(2, &["1.txt", "--force"]);

    folder.run(&format!("dedup a.jsonl {NEAR} --keep b.jsonl")).succeeds();
    for name in ["a", "b"] {
        folder.run(&format!("build {name}.jsonl -o {name}.lsh --shingle word:1 --payload all")).succeeds();
    }
    folder.run("dedup a.lsh --threshold 0.7 --keep c.lsh").succeeds();
    ["b", "c"].iter().for_each(|name| _ = folder.run(&format!("export {name}.lsh -o {name}.ndjson")).succeeds());
    assert_eq!(folder.read("b.ndjson"), folder.read("c.ndjson"));
}

#[test]
fn against_finds_the_rows_that_an_index_has_already() {
    let folder = folder_with_texts();
    folder.run("build a.jsonl -o a.lsh --shingle word:1").succeeds();
    folder.write("new.txt", "\nnew\nnew\nthree two one\n");
    let ran = folder.run("dedup new.txt --against a.lsh --threshold 0.7 --keep out.txt");
    assert_eq!(ran.succeeds(), [json!({"id": 3, "duplicate_of": "a", "distance": 0.0})]);
    assert_eq!(folder.read("out.txt"), b"\nnew\nnew\n");
    let pairs = folder.run("dedup new.txt --against a.lsh --threshold 0.7 --pairs").succeeds();
    assert_eq!(pairs, [json!({"a": "a", "b": 3, "distance": 0.0}), json!({"a": "b", "b": 3, "distance": 0.25})]);
    folder.run("dedup new.txt --against a.lsh --threshold 0.7 --shingle char:5").fails(2, &["word:1"]);
}

#[test]
fn large_ids_stay_text_and_no_rows_is_no_error() {
    let folder = Folder::new();
    folder.write("a.csv", "id,text\n1,same\n9007199254740993,same\n");
    let dropped = folder.run("dedup a.csv --radius 0").succeeds();
    assert_eq!(dropped, [json!({"id": "9007199254740993", "duplicate_of": "1", "distance": 0.0})]);
    folder.write("none.jsonl", "");
    assert!(folder.run("dedup none.jsonl --threshold 0.8 --keep out.jsonl").succeeds().is_empty());
    assert_eq!(folder.read("out.jsonl"), b"");
}

#[test]
fn wrong_use_is_refused_before_anything_is_written() {
    let folder = folder_with_texts();
    folder.write("a.npy", npy::float32(&Data::of(&[[1.0]])));
    folder.write("mine.jsonl", "mine");
    let cases: [(&str, &[&str]); 10] = [
        ("a.jsonl", &["--threshold", "--radius"]),
        ("a.jsonl --threshold 80", &["0 to 1"]),
        ("a.jsonl --threshold 0.8 --prefer star", &["\"star\""]),
        ("a.jsonl --threshold 0.8 --keep mine.jsonl", &["--force"]),
        ("a.jsonl --threshold 0.8 --keep a.jsonl --force", &["also be the output"]),
        ("a.jsonl --threshold 0.8 --keep out.csv", &["format, jsonl"]),
        ("a.jsonl a.jsonl --threshold 0.8 --keep out.jsonl", &["folder"]),
        ("a.npy --threshold 0.8", &["--metric"]),
        ("a.npy --threshold 0.8 --metric l2", &["radius"]),
        ("a.npy --radius 1 --metric l2 --prefer x", &["no columns"]),
    ];
    cases.into_iter().for_each(|(arguments, words)| folder.run(&format!("dedup {arguments}")).fails(2, words));
    assert_eq!((folder.names().len(), folder.read("a.jsonl")), (3, TEXTS.into()));
}
