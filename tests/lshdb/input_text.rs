//! CSV, TSV, JSON Lines and plain text, as people and spreadsheets save them.

use lshdb::input::{Keeper, ReadOptions, Source};
use lshdb::table::{IdType, Kind, Payloads};
use lshdb::{Column, Document, Id, Item, Value};

use crate::support::files::{all_in, gzip, read_with, reading, utf16, vectors_in};
use crate::support::{Folder, assert_mentions, assert_refused};

const CLEAN: &str = "id,x0,x1\n7,0.5,-1.25\n9,2,0.125\n";
const VALUES: [f32; 4] = [0.5, -1.25, 2.0, 0.125];

fn changed(change: impl FnOnce(&mut ReadOptions)) -> ReadOptions {
    let mut options = ReadOptions::default();
    change(&mut options);
    options
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let texts = [
        CLEAN.trim_end(),
        "id;x0;x1\n7;0,5;-1,25\n9;2;0,125\n",
        "id,x0,x1\n7,\"0,5\",\"-1,25\"\n9,2,\"0,125\"\n",
        "\u{feff}id,x0,x1\r\n7,0.5,-1.25\r\n9,2,0.125\r\n",
        "id,x0,x1\r7,0.5,-1.25\r9,2,0.125\r",
        "Embeddings of May\n\nid,x0,x1\n7,0.5,-1.25\n9,2,0.125\n",
        "Embeddings,,\n,,\nid,x0,x1\n7,0.5,-1.25\n,,\n\n9,2,0.125\n,,\n",
        "sep=|\nid|x0|x1\n7|0.5|-1.25\n9|2|0.125\n",
        ",id,x0,x1\n0,7,0.5,-1.25\n1,9,2,0.125\n",
        "Unnamed: 0,id,a,b\n0,7,0.5,-1.25\n1,9,2,0.125\n",
        "id,0,1\n7,0.5,-1.25\n9,2,0.125\n",
        "x1,ID,x0,label\n-1.25,7,0.5,3\n0.125,9,2,4\n",
        "id, x0, x1,\n7, 0.5, -1.25,\n9, 2, 0.125,\n",
        "\"id\"\t\"x0\"\t\"x1\"\n\"7\"\t\"5e-1\"\t\"-1.25\"\n\"9\"\t\"+2\"\t\".125\"\n",
        "id,embedding\n7,\"[0.5, -1.25]\"\n9,\"[2, 0.125]\"\n",
        "id,v\n7,\"[ 0.5  \n -1.25]\"\n9,[2.    0.125]\n",
        "id,v\n7,\"{0.5,-1.25}\"\n9,\"{2,0.125}\"\n",
    ];
    let packed = [utf16(CLEAN), gzip(CLEAN.as_bytes()), zstd::encode_all(CLEAN.as_bytes(), 1).unwrap()];
    for bytes in texts.map(Vec::from).into_iter().chain(packed) {
        let shown = String::from_utf8_lossy(&bytes).into_owned();
        let records = vectors_in("rows.csv", bytes).unwrap_or_else(|error| panic!("{shown:?}: {error}"));
        assert_eq!((&records.values[..], records.ids), (&VALUES[..], Some(vec![7.into(), 9.into()])), "{shown:?}");
    }
}

#[test]
fn numbers_without_names_are_vectors() {
    let files = [
        ("a.csv", "0.5,-1.25\n2,0.125\n"),
        ("a.csv", "0,5;-1,25\n2;0,125\n"),
        ("a.csv", ",0,1\n0,0.5,-1.25\n1,2,0.125\n"),
        ("a.csv", "0,1\n0.5,-1.25\n2,0.125\n"),
        ("a.tsv", "0.5\t-1.25\n2\t0.125\n"),
        ("a.txt", "# from savetxt\n5.0e-01 -1.25e+00\n2.0e+00 1.25e-01\n"),
        ("a.txt", "0.5,-1.25\n2,0.125\n"),
        ("a.jsonl", "[0.5, -1.25]\n[2, 0.125]\n"),
    ];
    for (name, text) in files {
        let records =
            read_with(name, text, &ReadOptions::default()).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!((&records.values[..], records.ids), (&VALUES[..], None), "{text:?}");
    }
}

#[test]
fn a_numeric_id_column_is_never_taken_for_a_dimension() {
    assert_eq!(vectors_in("a.csv", "sku,x0,x1\n7,0.5,-1.25\n9,2,0.125\n").unwrap().values, VALUES);
    assert_refused(
        vectors_in("a.csv", "sku,a,b\n7,0.5,-1.25\n9,2,0.125\n"),
        &["--vector-column", r#""sku", "a", "b""#],
    );
    let bare = "7,0.5,-1.25\n9,2,0.125\n";
    assert_refused(vectors_in("a.csv", bare), &["column 1 looks like ids", "--vector-column 2..3"]);
    assert_refused(vectors_in("a.csv", "10,7,3\n11,2,9\n12,5,5\n14,0,1\n"), &["column 1 looks like ids"]);
    for options in [changed(|o| o.columns.id = Some("1".into())), changed(|o| o.columns.vector = Some("2..3".into()))] {
        assert_eq!(read_with("a.csv", bare, &options).unwrap().values, VALUES);
    }
}

#[test]
fn names_of_groups_above_the_header_are_passed_over_and_a_row_named_total_is_read() {
    let rows = "a,0.5,1\nb,0.25,1\ntotal,0.5,0.25\n";
    let clean = vectors_in("rows.csv", format!("id,x0,x1\n{rows}").as_bytes()).unwrap();
    assert_eq!(clean.len(), 3);
    for groups in ["Details,Values,", ",Values,", "Details,Values,Values"] {
        assert_eq!(vectors_in("rows.csv", format!("{groups}\nid,x0,x1\n{rows}").as_bytes()).unwrap(), clean);
    }
}

#[test]
fn a_table_that_could_be_misread_is_refused_with_the_cause() {
    let cases: [(&[u8], &[&str]); 15] = [
        (b"id;x0;x1\n1;1,250;2\n", &["line 2", "\"x0\"", "thousands"]),
        (b"id;x0;x1\n1;1,5;2.5\n", &["line 2", "decimal comma"]),
        (b"id,x0,x1\n1,0,5,1,5\n", &["3 columns", "line 2 has 5"]),
        (b"id,x0,x1\r\n1,0.5,1\r\n\r\n2,0.5\r\n", &["3 columns", "line 4 has 2"]),
        (b"id,x0,x1\n1,0.5,1\n\n2,,1", &["row 1 (line 4)", "\"x0\"", "empty"]),
        (b"id,x0,x1\n1,0.5,1\nid,x0,x1\n2,0.5,1\n", &["line 3 repeats the header"]),
        (b"id,x0,x1\n1,0.5,1\n2,0.5,1\nTotal,1,2\n", &["line 4", "totals"]),
        (b"id,x0,x1\na,0.5,1\nb,0.25,1\nTotal,0.75,2\n", &["line 4", "totals"]),
        (b"id,x0,x1\n1.23457E+17,0.5,1\n", &["floats", "lost digits"]),
        (b"id,x0,x1\na,0.5,1\n,0.5,1\n", &["line 3", "id is missing"]),
        (b"id,x0,x1\n\"a,0.5,1\nb,0.5,1\n", &["line 2", "quote"]),
        (b"id,x0,x1\ncaf\xe9,0.5,1\n", &["line 2", "UTF-8", "--encoding"]),
        (b"id,v\na,[0.5 ... 0.25]\n", &["line 2", "tolist"]),
        (b"1,2,3\n4,0,6\n", &["--header"]),
        (b"PK\x03\x04 a spreadsheet", &[".xlsx"]),
    ];
    for (bytes, words) in cases {
        assert_refused(vectors_in("rows.csv", bytes), &[&["rows.csv"], words].concat());
    }
    let cut = gzip(CLEAN.as_bytes());
    assert_refused(vectors_in("rows.csv.gz", &cut[..cut.len() - 6]), &["rows.csv.gz", "cannot be read"]);
}

#[test]
fn quotes_in_a_tsv_are_characters_unless_all_are_well_formed() {
    let texts = |file: &str| all_in("a.tsv", file).unwrap().documents;
    assert_eq!(
        texts("id\ttext\n1\t\"Hi\" she said\n2\t\"open\n3\tend\n"),
        ["\"Hi\" she said", "\"open", "end"].map(Document::from)
    );
    assert_eq!(texts("id\ttext\n1\t\"\"\"Hi\"\"\ttwice\"\n"), ["\"Hi\"\ttwice".into()]);
}

#[test]
fn ids_come_back_exactly() {
    let ids = |name, text: &str| all_in(name, text).unwrap().ids.unwrap();
    let odd = ["12", "007", "a \"b\"\nc", "<script>"].map(Id::from);
    assert_eq!(ids("a.csv", "id,text\n12,a\n007,b\n\"a \"\"b\"\"\nc\",c\n<script>,d\n"), odd);
    assert_eq!(ids("a.csv", "id,text\n18446744073709551615,a\n"), [u64::MAX.into()]);
    assert_eq!(ids("a.jsonl", "{\"id\": 9007199254740993, \"text\": \"a\"}"), [Id::Int((1 << 53) + 1)]);
    assert_eq!(ids("a.jsonl", "{\"id\": \"12\", \"text\": \"a\"}"), ["12".into()]);

    let mixed = "{\"id\": 1, \"text\": \"a\"}\n{\"id\": \"b\", \"text\": \"b\"}\n";
    assert_refused(all_in("a.jsonl", mixed), &["line 2", "--id-type string"]);
    let as_strings = changed(|options| options.columns.id_type = Some(IdType::String));
    assert_eq!(read_with("a.jsonl", mixed, &as_strings).unwrap().ids.unwrap(), ["1", "b"].map(Id::from));
}

#[test]
fn a_column_takes_the_narrowest_type_that_changes_no_cell() {
    let table = "text;n;price;ok;zip;country\na;1;1,5;TRUE;01234;NA\nb;NA;2;false;98765;DE\nc;;1,250;;;\n";
    let expected = [
        Column::new("n", [1.into(), Value::Null, Value::Null]),
        Column::new("price", [1.5, 2.0, 1.25]),
        Column::new("ok", [true.into(), false.into(), Value::Null]),
        Column::new("zip", ["01234".into(), "98765".into(), Value::Null]),
        Column::new("country", ["NA".into(), "DE".into(), Value::Null]),
    ];
    assert_eq!(all_in("a.csv", table).unwrap().payloads, expected);
}

#[test]
fn a_folder_is_one_table_in_name_order() {
    let folder = Folder::new();
    folder.write("2.csv", "id,text,zip,n\n007,b,01234,1\n8,c,2,2\n9,d,3,#DIV/0!\n");
    folder.write("1.csv.gz", gzip(b"zip,id,text\n98765,1,a\n"));
    ["_SUCCESS", ".1.csv.crc", "README.md"].iter().for_each(|name| _ = folder.write(name, "no rows"));
    let open = || Source::open(&[folder.root()], &reading(None, Payloads::All));
    let (records, notes) = open().map(|source| (source.read_all().unwrap(), source.notes().join("\n"))).unwrap();
    assert_eq!(records.ids.unwrap(), ["1", "007", "8", "9"].map(Id::from));
    assert_eq!(records.payloads[0], Column::new("zip", ["98765", "01234", "2", "3"]));
    assert_eq!(records.payloads[1], Column::new("n", [Value::Null, 1.into(), 2.into(), "#DIV/0!".into()]));
    assert_mentions(notes, &["texts from \"text\"; ids from \"id\"", "README.md", "\"n\" also has", "line 4"]);

    folder.write("3.csv", "text\ne\n");
    assert_refused(open().map(drop), &["3.csv", "only one has a column of ids"]);
    folder.write("3.txt", "e\n");
    assert_refused(open().map(drop), &["two formats", "--format"]);
}

#[test]
fn dimensions_in_another_order_in_a_later_file_are_refused() {
    let folder = Folder::new();
    let paths = [folder.write("1.csv", "x,y\n0.5,1.5\n"), folder.write("2.csv", "y,x\n1.5,0.5\n")];
    assert_refused(Source::open(&paths, &ReadOptions::default()).map(drop), &["2.csv", "another order"]);
    let named = changed(|options| options.columns.vector = Some("x,y".into()));
    assert_eq!(Source::open(&paths, &named).unwrap().read_all().unwrap().values, [0.5, 1.5, 0.5, 1.5]);
}

#[test]
fn a_line_is_a_row_whatever_its_end_or_encoding() {
    let windows = changed(|options| options.encoding = Some("windows-1252".into()));
    let files =
        [b"caf\xc3\xa9\n\nb".to_vec(), b"\xef\xbb\xbfcaf\xc3\xa9\r\n\r\nb\r\n \r\n".to_vec(), utf16("café\r\rb\r")];
    let read =
        files.map(|bytes| all_in("a.txt", bytes)).into_iter().chain([read_with("a.txt", b"caf\xe9\n\nb\n", &windows)]);
    read.for_each(|records| assert_eq!(records.unwrap().documents, ["café", "", "b"].map(Document::from)));
    assert_refused(all_in("a.txt", b"a\ncaf\xe9\n"), &["line 2", "--encoding"]);
    assert_refused(all_in("a.txt", &utf16("no mark")[2..]), &["utf-16"]);
}

#[test]
fn sets_are_lists_of_strings_or_integers() {
    let expected = [Document::Set(vec![Item::Text("a".into()), Item::Text("b".into())]), Document::Set(vec![])];
    assert_eq!(all_in("a.jsonl", "{\"tags\": [\"a\", \"b\"]}\n{\"tags\": []}\n").unwrap().documents, expected);
    assert_eq!(all_in("a.csv", "id,tags\n1,\"['a', 'b']\"\n2,[]\n").unwrap().documents, expected);
    let (numbers, as_sets) = ("{\"items\": [3]}\n", reading(Some(Kind::Documents), Payloads::None));
    assert_eq!(read_with("a.jsonl", numbers, &as_sets).unwrap().documents, [Document::Set(vec![Item::Int(3)])]);
    assert_eq!(all_in("a.jsonl", numbers).unwrap().values, [3.0]);
}

#[test]
fn a_json_member_may_first_come_in_any_line() {
    let text = "{\"text\": \"a\"}\n".repeat(1500) + "{\"late\": 1, \"text\": \"b\"}\n";
    let late = Column::new("late", vec![Value::Null; 1500].into_iter().chain([1.into()]));
    for payloads in
        [Payloads::All, Payloads::Named(vec!["late".into()]), Payloads::Among(vec!["late".into(), "x".into()])]
    {
        assert_eq!(
            read_with("a.jsonl", &text, &reading(None, payloads)).unwrap().payloads,
            std::slice::from_ref(&late)
        );
    }
    assert_refused(read_with("a.jsonl", &text, &reading(None, Payloads::Named(vec!["lat".into()]))), &["\"lat\""]);
}

#[test]
fn a_flawed_json_line_is_named_with_its_cause() {
    let cases: [(&str, &[&str]); 8] = [
        (r#"{"v": [1.5, NaN]}"#, &["\"v\"", "dimension 1 is NaN"]),
        (r#"{"v": [1.5, 1e39]}"#, &["\"v\"", "dimension 1 is 1e39", "float32"]),
        (r#"{"v": [1.5, null]}"#, &["\"v\"", "dimension 1"]),
        (r#"{"v": null}"#, &["\"v\"", "missing"]),
        (r#"{"w": 1}"#, &["\"v\"", "lacks"]),
        (r#"{"v": [1.5, 2, 3]}"#, &["3 dimensions", "have 2"]),
        (r#"{"v": [1.5, 2], "v": [1.5, 2]}"#, &["twice"]),
        (r#"{"v": [1.5,"#, &["not valid JSON", "whole object"]),
    ];
    for (line, words) in cases {
        let text = format!("{{\"v\": [0.5, 1]}}\n\n{line}\n");
        assert_refused(vectors_in("rows.jsonl", text), &[&["rows.jsonl", "row 1 (line 3)"], words].concat());
    }
    assert_refused(vectors_in("rows.json", "[\n{\"v\": [1]}\n]"), &["one JSON array"]);
    assert_refused(vectors_in("a.jsonl", r#"{"a": [1.5], "b": [2.5]}"#), &["--vector-column", r#""a", "b""#]);
}

#[test]
fn a_bad_value_far_into_a_file_is_named_with_file_row_and_column() {
    let csv = "a,b\n".to_owned() + &"0.5,1.5\n".repeat(70_000) + "0.5,inf\n";
    assert_refused(vectors_in("rows.csv", csv), &["rows.csv", "row 70000 (line 70002)", "\"b\"", "inf"]);
}

#[test]
fn a_row_or_an_id_past_its_limit_is_refused() {
    let row = |dim: usize| format!("[{}1]", "1,".repeat(dim - 1));
    assert_eq!(vectors_in("a.jsonl", row(65_536)).unwrap().dim, 65_536);
    assert_refused(vectors_in("a.jsonl", row(65_537)), &["65536", "65537"]);
    assert_refused(all_in("a.csv", format!("id,text\n{},a\n", "x".repeat(4097))), &["line 2", "4096"]);
}

#[test]
fn no_row_is_lost_or_kept_wrongly_between_batches() {
    let texts: Vec<String> =
        (0..901).map(|row| if row % 2 == 0 { format!("é{row} ").repeat(1600) } else { " ".into() }).collect();
    let kept: Vec<bool> = (0..texts.len()).map(|row| row % 7 != 3).collect();
    for (name, header, before, after) in
        [("a.txt", "", "", ""), ("a.csv", "n,text\r\n", "1,", ""), ("a.jsonl", "", "{\"text\":\"", "\"}")]
    {
        let file = |is_in: &dyn Fn(usize) -> bool| {
            let lines =
                (0..texts.len()).filter(|&row| is_in(row)).map(|row| format!("{before}{}{after}\r\n", texts[row]));
            header.to_owned() + &lines.collect::<String>()
        };
        let folder = Folder::new();
        let source = Source::open(&[folder.write(name, file(&|_| true))], &ReadOptions::default()).unwrap();
        assert!(
            source.read_all().unwrap().documents.into_iter().eq(texts.iter().cloned().map(Document::Text)),
            "{name}"
        );
        Keeper::new(&source, &folder.path("out"), false).unwrap().write(&[texts.len()], &kept, |_, _| Ok(())).unwrap();
        assert!(folder.read("out") == file(&|row| kept[row]).as_bytes(), "{name}");
    }
}
