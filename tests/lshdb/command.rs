//! The `lshdb` command: its results, messages and exit statuses.

use lshdb::{Index, Query};
use serde_json::{Value, json};

use crate::support::command::Ran;
use crate::support::{Data, Folder, assert_mentions, l2, npy, numbers};

pub const BUILD: &str = "build rows.npy -o a.lsh --metric l2";

/// Holds `rows.npy` and `queries.npy`.
pub fn folder_with_inputs() -> Folder {
    let folder = Folder::new();
    folder.write("rows.npy", npy::float32(&Data::of(&[[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]])));
    folder.write("queries.npy", npy::float32(&Data::of(&[[0.0, 0.0], [6.0, 8.0]])));
    folder
}

pub fn folder_with_index() -> Folder {
    let folder = folder_with_inputs();
    folder.run(BUILD).succeeds();
    folder
}

#[test]
fn search_writes_a_json_line_for_each_query() {
    let lines = [
        json!({"query": 0, "ids": [0, 1], "distances": [0.0, 5.0]}),
        json!({"query": 1, "ids": [2, 1], "distances": [0.0, 5.0]}),
    ];
    let folder = folder_with_index();
    for options in ["", "--exact", "--recall 0.5 --threads 1", "--io pread --warm --json"] {
        assert_eq!(folder.run(&format!("search a.lsh queries.npy -k 2 {options}")).succeeds(), lines);
    }
    assert_eq!(folder.run("search a.lsh --id 0 --id 2 -k 2 --include-self").succeeds(), lines);
    folder.write("flat.npy", npy::array("|u1", false, "(2,)", [0, 0]));
    assert_eq!(folder.run("search a.lsh flat.npy -k 2").succeeds(), lines[..1]);
    folder.write("none.npy", npy::float32(&Data::of::<2>(&[])));
    assert_eq!(folder.run("search a.lsh none.npy").succeeds(), lines[..0]);
}

#[test]
fn the_command_builds_and_answers_as_the_library_does() {
    let (folder, (data, queries)) = (Folder::new(), Data::clustered(5550, 8, 1).hold_out(50));
    let (first, second) = data.clone().hold_out(500);
    for (name, rows) in [("1.npy", &first), ("2.npy", &second), ("queries.npy", &queries)] {
        folder.write(name, npy::float32(rows));
    }
    folder.run("build 1.npy 2.npy -o a.lsh --metric l2 --seed 7 --first-id 100 --tables 1 --key-bits 6").succeeds();
    let mut options = l2();
    (options.recipe.seed, options.first_id) = (7, 100);
    (options.recipe.tables, options.recipe.key_bits) = (Some(1), Some(6));
    let index = folder.index("b.lsh", &data, &options);
    assert!(folder.read("a.lsh") == folder.read("b.lsh"));

    let lines = folder.run("search a.lsh queries.npy --recall 0.6").succeeds();
    let answers = index.search_batch(queries.rows(), &Query::nearest(10).recall(0.6)).unwrap();
    assert_eq!(lines.len(), answers.len());
    for (line, found) in lines.into_iter().zip(answers) {
        assert_eq!(line["ids"], json!(numbers(&found)));
        assert_eq!(serde_json::from_value::<Vec<f32>>(line["distances"].clone()).unwrap(), found.distances);
    }
}

#[test]
fn build_info_and_verify_describe_the_same_file() {
    let folder = folder_with_inputs();
    let ran = folder.run("build rows.npy -o a.lsh --metric cosine --meta model=m=1 --meta empty= --json");
    let digest = Index::open(folder.path("a.lsh")).unwrap().digest().to_string();
    assert_mentions(&ran.stderr, &["3 rows", "zero rows: 1", &digest]);
    let (built, info) = (&ran.succeeds()[0], &folder.run("info a.lsh").succeeds()[0]);
    let facts =
        json!({"rows": 3, "zero_rows": 1, "stored_as": "u8", "bytes": folder.read("a.lsh").len(), "digest": digest});
    for (name, value) in facts.as_object().unwrap() {
        assert_eq!((&built[name], &info[name]), (value, value), "{name}");
    }
    assert_eq!((&info["metric"], &info["family"], &info["dim"]), (&json!("cosine"), &json!("voronoi"), &json!(2)));
    assert_eq!(info["meta"], json!({"model": "m=1", "empty": ""}));
    let verified = folder.run(&format!("verify a.lsh --digest {digest}")).succeeds();
    assert_eq!(verified, [json!({"rows": 3, "digest": digest})]);

    folder.run(&format!("verify a.lsh --digest {}", "0".repeat(64))).fails(2, &[&digest]);
    folder.run("search a.lsh --id 1 --expect model=m=1").succeeds();
    folder.run("search a.lsh --id 1 --expect model=other --expect model=m=1").fails(2, &["twice"]);
    folder.run("search a.lsh --id 1 --expect model=other").fails(2, &["\"m=1\"", "\"other\""]);
}

#[test]
fn ids_come_back_exactly_and_as_text_where_json_would_round_them() {
    let cases: [(&str, Value); 5] = [
        ("30\n20\n9007199254740992\n", json!([30, 20, 9007199254740992u64])),
        ("30\n20\n9007199254740993\n", json!(["30", "20", "9007199254740993"])),
        ("30\n20\n18446744073709551615\n", json!(["30", "20", "18446744073709551615"])),
        ("7\n007\n70\n", json!(["7", "007", "70"])),
        ("say \"hi\"\n<script>\na\\b,é\n", json!(["say \"hi\"", "<script>", "a\\b,é"])),
    ];
    let folder = folder_with_inputs();
    for (text, ids) in cases {
        folder.write("ids.txt", text);
        folder.run(&format!("{BUILD} --ids ids.txt --force")).succeeds();
        assert_eq!(folder.run("search a.lsh queries.npy").succeeds()[0]["ids"], ids);
        let by_id =
            folder.run(&format!("search a.lsh -k 1 --include-self --id {}", text.lines().nth(1).unwrap())).succeeds();
        assert_eq!(by_id[0]["ids"][0], ids[1]);
    }
}

#[test]
fn a_stray_word_among_integer_ids_is_pointed_out() {
    let folder = folder_with_inputs();
    for (text, is_noted) in [("1\nNaN\n3\n", true), ("1\nNaN\nc\n", false), ("1\n2\n3\n", false)] {
        folder.write("ids.txt", text);
        let ran = folder.run(&format!("{BUILD} --ids ids.txt --force"));
        assert_eq!((ran.status, ran.stderr.contains("strings, because \"NaN\"")), (Some(0), is_noted), "{ran:?}");
    }
}

#[test]
fn a_bad_build_exits_with_2_and_leaves_the_old_index() {
    let folder = folder_with_index();
    folder.write("nan.npy", npy::float32(&Data::of(&[[1.0, 1.0], [1.0, f32::NAN]])));
    folder.write("wide.npy", npy::float32(&Data::of(&[[1.0; 5]])));
    folder.write("flat.npy", npy::array("|u1", false, "(2,)", [0, 0]));
    folder.write("twice.txt", "a\nb\na\n");
    folder.write("headed.txt", "id\n1\n2\n3\n");
    let (before, names) = (folder.read("a.lsh"), folder.names());
    let cases: [(&str, &[&str]); 11] = [
        ("rows.npy", &["--metric"]),
        ("rows.npy --metric euclid", &["cosine", "l2"]),
        ("rows.npy --metric ip --family hyperplane", &["voronoi"]),
        ("rows.npy --metric l2 --meta model", &["KEY=VALUE"]),
        ("rows.npy --metric l2 --meta model=a --meta model=b", &["model", "twice"]),
        ("absent.npy --metric l2", &["absent.npy"]),
        ("rows.npy nan.npy --metric l2", &["nan.npy", "row 1, column 1"]),
        ("rows.npy wide.npy --metric l2", &["wide.npy", "5 dimensions", "have 2"]),
        ("flat.npy --metric l2", &["flat.npy", "reshape"]),
        ("rows.npy --metric l2 --ids twice.txt", &["rows 0 and 2", "\"a\""]),
        ("rows.npy --metric l2 --ids headed.txt", &["headed.txt", "4 ids", "3 rows", "heading"]),
    ];
    for (arguments, words) in cases {
        folder.run(&format!("build -o a.lsh --force {arguments}")).fails(2, words);
        assert!(folder.read("a.lsh") == before && folder.names() == names, "{arguments}");
    }
}

#[test]
fn a_bad_search_exits_with_2() {
    let folder = folder_with_index();
    folder.write("wide.npy", npy::float32(&Data::of(&[[1.0; 5]])));
    folder.run("build rows.npy -o cosine.lsh --metric cosine").succeeds();
    let cases: [(&str, &[&str]); 9] = [
        ("a.lsh", &["QUERIES"]),
        ("a.lsh wide.npy", &["wide.npy", "2 dimensions", "have 5"]),
        ("a.lsh queries.npy -k 0", &["k must be"]),
        ("a.lsh queries.npy --recall 95", &["recall must be"]),
        ("a.lsh --id 9", &["\"9\""]),
        ("absent.lsh queries.npy", &["absent.lsh"]),
        ("queries.npy a.lsh", &["NumPy array"]),
        ("cosine.lsh queries.npy", &["queries.npy", "query 0 is all zeros"]),
        ("cosine.lsh --id 1 --id 0", &["the id \"0\"", "all zeros"]),
    ];
    cases.into_iter().for_each(|(arguments, words)| folder.run(&format!("search {arguments}")).fails(2, words));
}

#[test]
fn a_damaged_index_exits_with_3() {
    let folder = folder_with_index();
    let (mut bytes, info) = (folder.read("a.lsh"), Index::open(folder.path("a.lsh")).unwrap().info().unwrap());
    folder.write("cut.lsh", &bytes[..100]);
    for command in ["verify cut.lsh", "info cut.lsh", "search cut.lsh queries.npy"] {
        folder.run(command).fails(3, &["cut.lsh", "truncated", &format!("expected {} bytes, found 100", bytes.len())]);
    }
    let at = info.segments.iter().find(|segment| segment.name == "vectors").unwrap().offset;
    bytes[at as usize] ^= 1;
    folder.write("flipped.lsh", bytes);
    for command in ["verify flipped.lsh", "search flipped.lsh queries.npy"] {
        folder.run(command).fails(3, &["flipped.lsh", "vectors", &format!("byte {at}")]);
    }
}

#[test]
fn only_force_replaces_an_index() {
    let folder = folder_with_index();
    let before = folder.read("a.lsh");
    folder.run("build queries.npy -o a.lsh --metric l2").fails(2, &["a.lsh", "--force"]);
    assert!(folder.read("a.lsh") == before);
    assert!(folder.run("build queries.npy -o a.lsh --metric l2 --force").succeeds().is_empty());
    assert_eq!(folder.run("info a.lsh").succeeds()[0]["rows"], 2);
}

#[test]
fn an_input_is_refused_as_the_output_even_with_force() {
    let folder = folder_with_inputs();
    folder.write("ids.txt", "a\nb\nc\n");
    std::fs::hard_link(folder.path("rows.npy"), folder.path("link.npy")).unwrap();
    let before = (folder.read("rows.npy"), folder.read("ids.txt"));
    for output in ["rows.npy", "./rows.npy", "link.npy", "ids.txt"] {
        folder.run(&format!("build rows.npy --ids ids.txt -o {output} --metric l2 --force")).fails(2, &["output"]);
    }
    let mut redirected = folder.command("build - -o rows.npy --metric l2 --force");
    redirected.stdin(std::fs::File::open(folder.path("rows.npy")).unwrap());
    Ran::from(redirected.output().unwrap()).fails(2, &["output"]);
    assert_eq!((folder.read("rows.npy"), folder.read("ids.txt")), before);
}

#[test]
fn rounding_is_mentioned_only_when_it_happened() {
    let folder = Folder::new();
    for (value, is_rounded) in [(0.5f64, false), (0.1, true)] {
        folder.write("rows.npy", npy::array("<f8", false, "(1, 1)", value.to_le_bytes()));
        let ran = folder.run(&format!("{BUILD} --force"));
        assert_eq!((ran.status, ran.stderr.contains("rounded")), (Some(0), is_rounded));
    }
}

#[test]
fn an_unknown_kernel_is_refused_with_the_choices() {
    let folder = folder_with_index();
    let output = folder.command("info a.lsh").env("LSHDB_KERNEL", "abacus").output().unwrap();
    Ran::from(output).fails(2, &["abacus", "scalar"]);
}

#[test]
fn events_are_shown_on_request() {
    let folder = folder_with_index();
    let shown = |command: &str| folder.run(command).stderr;
    assert_eq!(shown("search a.lsh queries.npy"), "");
    let opened = shown("search a.lsh queries.npy -v");
    assert_mentions(&opened, &["info: opened", "a.lsh: 3 rows"]);
    assert!(!opened.contains("plan"), "{opened}");
    assert_mentions(shown("-vv search a.lsh queries.npy"), &["debug: plan for 2 queries", "route exact", "are few"]);
    assert_mentions(shown("append a.lsh rows.npy --verbose"), &["for writing", "3 appended, 0 replaced, 0 deleted"]);
}
