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

#[test]
fn marked_rows_are_the_same_but_for_two_columns() {
    let files = [
        (
            "a.jsonl",
            "\u{feff}{\"id\":\"a\\\"\",\"text\":\"same\"} \r\n\n{\"id\": \"b\", \"text\": \"Same\" }\n{\"id\":\"c\",\"text\":\"é\"}",
            "\u{feff}{\"id\":\"a\\\"\",\"text\":\"same\", \"duplicate_of\": null, \"group_size\": 2} \r\n\n\
             {\"id\": \"b\", \"text\": \"Same\" , \"duplicate_of\": \"a\\\"\", \"group_size\": 2}\n\
             {\"id\":\"c\",\"text\":\"é\", \"duplicate_of\": null, \"group_size\": 1}",
        ),
        (
            "a.csv",
            "A title\r\n\r\nid;text\r\n\"a;\";\"same\r\né\"\r\nb;\"same\né\"\r\n;\r\nc;other",
            "A title\r\n\r\nid;text;duplicate_of;group_size\r\n\"a;\";\"same\r\né\";;2\r\nb;\"same\né\";\"a;\";2\r\n;\r\nc;other;;1",
        ),
        ("a.csv", "text,n,\nsame,1\nsame,2,\n", "text,n,,duplicate_of,group_size\nsame,1,,,2\nsame,2,,0,2\n"),
        (
            "a.tsv",
            "n\ttext\n1\t\"same\n2\t\"same\n",
            "n\ttext\tduplicate_of\tgroup_size\n1\t\"same\t\t2\n2\t\"same\t0\t2\n",
        ),
    ];
    for (name, given, marked) in files {
        let folder = Folder::new();
        let mark = |bytes: Vec<u8>, output: &str| {
            folder.write(name, bytes);
            folder.run(&format!("dedup {name} --threshold 0.9 --force --mark {output}")).succeeds();
            folder.read(output)
        };
        assert_eq!(String::from_utf8(mark(given.into(), "out")).unwrap(), marked);
        assert_eq!(
            mark(utf16(given.trim_start_matches('\u{feff}')), "out"),
            utf16(marked.trim_start_matches('\u{feff}'))
        );
        assert_eq!(zstd::decode_all(&mark(gzip(given.as_bytes()), "out.zst")[..]).unwrap(), marked.as_bytes());
    }
    let folder = folder_with_texts();
    folder.run("build a.jsonl -o a.lsh --shingle word:1").succeeds();
    folder.run("dedup a.lsh --threshold 0.7 --mark b.lsh").succeeds();
    assert_eq!(folder.run("count b.lsh --where duplicate_of='a'").succeeds(), [1]);
    folder.run(&format!("dedup a.jsonl {NEAR} --mark b.jsonl")).succeeds();
    folder.write("bare.jsonl", "\"a text\"\n");
    folder.write("a.txt", "a text\n");
    for (input, words) in
        [("b.jsonl", "\"duplicate_of\" already"), ("bare.jsonl", "no object"), ("a.txt", "no columns")]
    {
        folder.run(&format!("dedup {input} --threshold 0.8 --mark out")).fails(2, &[words]);
    }
    folder.run("dedup a.jsonl --threshold 0.8 --mark out --keep ./out").fails(2, &["two outputs"]);
}

#[test]
fn contains_goes_by_runs_of_words_unless_it_is_told_otherwise() {
    let (folder, dna) = (Folder::new(), "gattacacatgcgtagctagctaacggattc");
    folder.write("test.txt", format!("which river runs through the city of lima\n秘鲁的首都是哪一座城市呢\n{dna}\n"));
    let pages = [
        "the city which runs lima, a river through the city, and the river runs, of lima".to_owned(),
        "quiz: which river runs through the city of lima or near it".to_owned(),
        "今天的问题秘鲁的首都是哪一座城市呢请在下面回答".to_owned(),
        format!("ccccc{dna}ggggg"),
    ];
    folder.write("pages.txt", pages.join("\n"));
    folder.run("build test.txt -o test.lsh").succeeds();
    let dropped = |options: &str| {
        let lines = folder.run(&format!("dedup pages.txt --against test.lsh --contains 0.75{options}")).succeeds();
        Vec::from_iter(lines.iter().map(|line| [&line["id"], &line["duplicate_of"]].map(|it| it.as_u64().unwrap())))
    };
    assert_eq!(dropped(""), [[1, 0], [2, 1], [3, 2]]);
    assert_eq!(dropped(" --shingle char:5+"), [[0, 0], [1, 0], [2, 1], [3, 2]]);
}

#[test]
fn contains_finds_a_question_inside_a_page() {
    let folder = Folder::new();
    folder.write("test.txt", "what is the capital of peru\nhow many legs has a spider got\n");
    folder.write("pages.txt", "a page of other things\nquiz: What is the capital of France and more and more words\n");
    folder.run("build test.txt -o test.lsh --shingle word:3").succeeds();
    let ran = folder.run("dedup pages.txt --against test.lsh --contains 0.75 --keep clean.txt --report a.html");
    assert_eq!(ran.succeeds(), [json!({"id": 1, "duplicate_of": 0, "distance": 0.25})]);
    assert_eq!(folder.read("clean.txt"), b"a page of other things\n");
    assert_mentions(String::from_utf8(folder.read("a.html")).unwrap(), &["share contained 0.75", "<mark>peru</mark>"]);
    assert!(folder.run("dedup pages.txt --against test.lsh --contains 0.75 --shingle word:5").succeeds().is_empty());
    folder.run("dedup pages.txt --contains 0.5").fails(2, &["--against"]);
    folder.run("dedup pages.txt --against test.lsh --contains 50").fails(2, &["at most 1"]);
}

#[test]
fn into_appends_what_is_new_and_a_second_run_adds_nothing() {
    let folder = folder_with_texts();
    let stored = || {
        folder.run("export crawl -o all.jsonl --force").succeeds();
        let line =
            |line: &str| serde_json::from_str::<serde_json::Value>(line).map(|row| json!([row["id"], row["stars"]]));
        String::from_utf8(folder.read("all.jsonl")).unwrap().lines().map(|it| line(it).unwrap()).collect::<Vec<_>>()
    };
    let first = folder.run(&format!("dedup a.jsonl {NEAR} --into crawl --payload stars"));
    assert_eq!(first.succeeds(), [json!({"id": "b", "duplicate_of": "a", "distance": 0.25})]);
    let before = stored();
    assert_eq!(before, [json!(["a", 1]), json!(["d", 2]), json!(["e", 3])]);
    assert_eq!(folder.run("dedup a.jsonl --threshold 0.7 --into crawl").succeeds().len(), 4);
    assert_eq!(stored(), before);

    // f is dropped for the store's row, so g, which is near f alone, is new.
    let line = |id, text, stars| format!("{}\n", json!({"id": id, "text": text, "stars": stars}));
    let next = [
        line("f", "something else here", 1),
        line("g", "something else here too", 2),
        line("h", "x y", 3),
        line("i", "y x", 4),
    ];
    folder.write("b.jsonl", next.concat());
    let dropped = folder.run("dedup b.jsonl --threshold 0.6 --into crawl --prefer stars --keep new.jsonl").succeeds();
    assert_eq!(
        Vec::from_iter(dropped.iter().map(|it| json!([it["id"], it["duplicate_of"]]))),
        [json!(["f", "e"]), json!(["h", "i"])]
    );
    assert_eq!(stored()[3..], [json!(["g", 2]), json!(["i", 4])]);
    assert_eq!(folder.read("new.jsonl"), [&*next[1], &next[3]].concat().as_bytes());

    folder.write("c.jsonl", line("new", "brand new", 0) + &line("a", "changed throughout", 9));
    folder.run("dedup c.jsonl --threshold 0.7 --into crawl").fails(2, &["\"a\"", "upsert"]);
    folder.run("dedup c.jsonl --threshold 0.7 --into crawl --shingle word:2").fails(2, &["word:1"]);
    folder.run("dedup c.jsonl --threshold 0.7 --into a.jsonl").fails(2, &["a.jsonl"]);
    assert_eq!((stored().len(), folder.read("a.jsonl")), (5, TEXTS.into()));
    folder.run("dedup c.jsonl --threshold 0.7 --into crawl --upsert").succeeds();
    assert_eq!(stored()[4..], [json!(["new", 0]), json!(["a", 9])]);

    // Rows without ids are named by the numbers that the store gives them.
    for (text, id) in [("p\nq\nq\n", 1), ("q\nr\nr\n", 2)] {
        folder.write("d.txt", text);
        let dropped = folder.run("dedup d.txt --threshold 0.8 --into numbered").succeeds();
        assert_eq!(dropped.last(), Some(&json!({"id": 2, "duplicate_of": id, "distance": 0.0})));
    }
}

#[test]
fn the_report_shows_pairs_at_the_threshold_as_text() {
    let (folder, shared) = (Folder::new(), "one two three four five six seven eight <script>alert(1)</script>");
    let rows = [("<b>a", "<i>first"), ("b", "second&"), ("c", "third and more")];
    folder.write(
        "a.jsonl",
        rows.map(|(id, end)| format!("{}\n", json!({"id": id, "text": format!("{shared} {end}")}))).concat(),
    );
    folder.run("dedup a.jsonl --shingle word:1 --threshold 0.75 --report a.html").succeeds();
    let page = String::from_utf8(folder.read("a.html")).unwrap();
    assert_mentions(
        &page,
        &[
            "1 of 3 rows",
            "similarity 0.8182",
            "<mark>&lt;i&gt;first</mark>",
            "<mark>second&amp;</mark>",
            "&lt;b&gt;a",
            "<svg",
        ],
    );
    assert!(!page.contains("<script") && !page.contains("<b>a"));
    folder.run("dedup a.jsonl --threshold 0.75 --report a.html").fails(2, &["--force"]);
    folder.run("dedup a.jsonl --threshold 0.75 --report a.jsonl --force").fails(2, &["also be the output"]);
    folder.write("a.npy", npy::float32(&Data::of(&[[1.0], [1.5], [9.0]])));
    for arguments in ["a.npy --metric l2 --radius 1", "a.jsonl --threshold 1"] {
        folder.run(&format!("dedup {arguments} --report a.html --force")).succeeds();
    }
}
