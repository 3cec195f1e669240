//! Any bytes as a file of a format that lshdb parses itself, as a list of ids, or as a condition.
//! The input's first byte says which, and its second how to read it.
#![no_main]

use std::sync::LazyLock;

use lshdb::Filter;
use lshdb::input::{ReadOptions, Source, read_ids};
use lshdb::table::{Kind, Payloads};
use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
const ENDINGS: [&str; 12] =
    ["csv", "tsv", "jsonl", "txt", "npy", "fvecs", "bvecs", "fbin", "u8bin", "i8bin", "ids", "sql"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [which, how, bytes @ ..] = input else { return };
    let (ending, how) = (ENDINGS[usize::from(which.wrapping_sub(b'a')) % ENDINGS.len()], usize::from(*how));
    if ending == "sql" {
        let _ = Filter::sql(&String::from_utf8_lossy(bytes), &["en".into(), "2024-01-01".into()][..how % 3]);
        return;
    }
    let path = FOLDER.path().join("input").with_extension(ending);
    std::fs::write(&path, bytes).unwrap();
    if ending == "ids" {
        let _ = read_ids(&path);
        return;
    }
    let mut options = ReadOptions::default();
    options.columns.kind = [None, Some(Kind::Vectors), Some(Kind::Documents)][how % 3];
    options.columns.payloads = if how / 3 % 2 == 0 { Payloads::All } else { Payloads::None };
    options.header = [None, Some(true), Some(false)][how / 12 % 4 % 3];
    if let Ok(records) = Source::open(&[path], &options).and_then(|source| source.read_all()) {
        let rows = records.len();
        assert!(records.values.iter().all(|value| value.is_finite()) && records.values.len() == rows * records.dim);
        assert!(records.ids.is_none_or(|ids| ids.len() == rows));
        assert!(records.payloads.iter().all(|column| column.values.len() == rows));
    }
});
