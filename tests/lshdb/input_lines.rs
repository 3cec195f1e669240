//! Word vectors, and text files at their limits.

use std::io::Write;

use lshdb::input::{Cursor, Keeper, ReadOptions, Source, read_ids_as};
use lshdb::table::{IdType, Kind};
use lshdb::{Id, Records, Result};

use crate::support::{Folder, assert_refused};

fn read(name: &str, bytes: impl AsRef<[u8]>, kind: Option<Kind>) -> Result<Records> {
    let (folder, mut options) = (Folder::new(), ReadOptions::default());
    options.columns.kind = kind;
    Source::open(&[folder.write(name, bytes)], &options)?.read_all()
}

#[test]
fn word_vectors_are_read_with_or_without_a_metric() {
    let words = ["the", "\"", "1999", ". . .", "a\u{a0}b", "#"];
    let lines = |between: &str, end: &str| words.map(|word| format!("{word}{between}0.5{between}-1e-2{end}")).concat();
    for text in [lines(" ", "\n"), lines("\t", "\r\n\r\n"), format!("6 2\n{}", lines(" ", " \n"))] {
        for (name, kind) in [("a.txt", None), ("a.vec", Some(Kind::Vectors))] {
            let records = read(name, &text, kind).unwrap();
            assert_eq!(records.ids.unwrap(), words.map(Id::from));
            assert_eq!(records.values, [0.5, -0.01].repeat(6));
        }
    }
    assert_eq!(read("nodes.txt", "2 2\n7 1 2\n9 3 4\n", None).unwrap().ids.unwrap(), ["7", "9"].map(Id::from));
}

#[test]
fn prose_and_bare_numbers_are_not_word_vectors() {
    assert_eq!(read("a.txt", "Room 12 14\nRoom 15 16\n", None).unwrap().dim, 0);
    assert_eq!(read("a.txt", "cpu 0.5 0.25\n", Some(Kind::Documents)).unwrap().dim, 0);
    assert_eq!(read("a.txt", "2 2\n3 4\n5 6\n", None).unwrap().values.len(), 6);
}

#[test]
fn flawed_word_vectors_are_refused() {
    assert_refused(read("a.vec", "3 2\na 0.5 1\nb 0.5 1\n", None), &["counts 3", "has 2"]);
    for (line, cause) in [("c 0.5", "2 values"), ("c 0.5 1 2", "2 values"), ("c 0.5 nan", "finite")] {
        assert_refused(read("a.vec", format!("a 0.5 1\nb 0.5 1\n{line}\n"), None), &["line 3", cause]);
    }
}

#[test]
fn kept_word_vectors_are_counted_anew() {
    let folder = Folder::new();
    let input = folder.write("a.vec", "3 2\na 0.5 1\n\nb 0.5 1\nc 2.5 1\n");
    let (source, output) = (Source::open(&[&input], &ReadOptions::default()).unwrap(), input.with_file_name("b.vec"));
    Keeper::new(&source, &output, false).unwrap().write(&[3], &[true, false, true], |_, _| Ok(())).unwrap();
    assert_eq!(std::fs::read_to_string(output).unwrap(), "2 2\na 0.5 1\n\nc 2.5 1\n");
}

#[test]
fn zstd_may_have_the_longest_window() {
    let mut packer = zstd::Encoder::new(Vec::new(), 1).unwrap();
    packer.write_all(b"a text\n").and_then(|()| packer.flush()).unwrap();
    let mut packed = packer.finish().unwrap();
    // The byte after the frame's flags gives the window, as 2 to the power of 10 plus its top five bits.
    packed[5] = (31 - 10) << 3;
    assert_eq!(read("a.txt.zst", packed, None).unwrap().documents, ["a text".into()]);
}

#[test]
fn a_run_of_blank_lines_comes_in_batches() {
    let folder = Folder::new();
    let path = folder.write("a.txt", format!("a{}b\n\n", "\n".repeat(500_000)));
    let source = Source::open(&[path], &ReadOptions::default()).unwrap();
    assert!(source.next(&mut Cursor::default()).unwrap().unwrap().0.len() < 200_000);
    let documents = source.read_all().unwrap().documents;
    assert_eq!((documents.len(), &documents[500_000]), (500_001, &"b".into()));
}

#[test]
fn an_endless_line_is_refused_at_the_limit() {
    let frame = zstd::encode_all(&vec![b'a'; 16 << 20][..], 1).unwrap();
    assert_refused(read("a.txt.zst", frame.repeat(4096), None), &["line 1", "limit"]);
}

#[test]
fn a_line_is_never_tidied_into_another_id() {
    let ids = |text: &str, asked| read_ids_as(Folder::new().write("ids.txt", text), asked);
    assert_eq!(ids(" 17\t\n", None).unwrap(), [Id::Int(17)]);
    assert_refused(ids("17 \n", Some(IdType::String)), &["line 1", "spaces"]);
    assert_refused(ids("1\n17\u{2003}\n", None), &["line 2", "spaces"]);
    assert_refused(ids("a\rb\n", None), &["line 1", "line end"]);
}
