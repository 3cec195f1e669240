//! Export, and reading what it wrote.

use lshdb::input::Source;
use lshdb::table::{IdType, Payloads};
use lshdb::{
    BuildOptions, Builder, Column, Document, Error, ExportOptions, Exported, Id, Index, Item, Metric, Records, Result,
    Store, Value,
};

use crate::support::files::reading;
use crate::support::{Data, Folder, assert_mentions, assert_refused, unheard};

fn index_of(folder: &Folder, records: &Records, is_store: bool) -> Index {
    let mut options = BuildOptions::new(if records.dim == 0 { Metric::Jaccard } else { Metric::L2 });
    options.store = is_store;
    let mut builder = Builder::create(folder.path("a.lsh"), records.dim, &options).unwrap();
    builder.add(records.batch().unwrap()).and_then(|()| builder.finish()).unwrap();
    Index::open(folder.path("a.lsh")).unwrap()
}

fn export(folder: &Folder, index: &Index, name: &str) -> Result<Exported> {
    index.export(folder.path(name), &ExportOptions::default(), unheard)
}

fn read(folder: &Folder, name: &str) -> Records {
    Source::open(&[folder.path(name)], &reading(None, Payloads::All)).unwrap().read_all().unwrap()
}

#[track_caller]
fn assert_survives(records: &Records) {
    let folder = Folder::new();
    let index = index_of(&folder, records, false);
    for name in ["a.parquet", "a.jsonl"] {
        assert_eq!(export(&folder, &index, name).unwrap().rows, records.len());
        // As text, NaN equals itself and −0 is not 0.
        assert_eq!(format!("{:#?}", read(&folder, name)), format!("{records:#?}"), "{name}");
    }
}

fn vectors(values: &[f32], dim: usize, ids: impl IntoIterator<Item = impl Into<Id>>) -> Records {
    let mut records = Records::new(dim);
    (records.values, records.ids) = (values.to_vec(), Some(ids.into_iter().map(Into::into).collect()));
    records
}

#[test]
fn vectors_ids_and_their_order_survive() {
    let extremes = [f32::MAX, f32::MIN_POSITIVE, -0.0, 1e-45, 7.038531e-26, -1.2345678e-6, 16_777_216.0, 0.1];
    assert_survives(&vectors(&extremes, 2, ["007", "12", "a \"b\"\n", "<script>"]));
    assert_survives(&vectors(&Data::gaussian(300, 5, 1).values, 5, (0..300).rev()));
}

#[test]
fn payloads_survive_with_their_types() {
    let time = |nanos, is_utc| Value::Timestamp { nanos, is_utc };
    let pairs: [[Value; 2]; 19] = [
        [true.into(), false.into()],
        [i64::MIN.into(), 1.into()],
        [u64::MAX.into(), 0.into()],
        [u64::MAX.into(), (-1).into()],
        [5.0.into(), (-0.0).into()],
        [f64::NAN.into(), f64::NEG_INFINITY.into()],
        [5.into(), 5.5.into()],
        ["".into(), "2024-05-01".into()],
        [Value::Bytes(vec![0, 255]), Value::Bytes(vec![])],
        [Value::Date(19_844), Value::Date(-800_000)],
        [time(1_714_564_800_123_456_000, true), time(-(10i128.pow(19)), true)],
        [time(1, false), time(-1, false)],
        [time(0, true), time(0, false)],
        [Value::Decimal("-0.50".into()), Value::Decimal("1234567890123456789012.25".into())],
        [Value::Decimal("1.5".into()), Value::Decimal("1.50".into())],
        [Value::Json("[0.5,1.5]".into()), Value::Json(r#"{"a":[18446744073709551615,null]}"#.into())],
        [Value::Json(r#"{"$date":"2024-05-01"}"#.into()), Value::Json("[1, 2]".into())],
        ["7".into(), Value::Date(7)],
        [Value::Null, Value::Null],
    ];
    let mut records = vectors(&[1.0, 2.0, 3.0], 1, 0..3);
    let column =
        |(pair, number): ([Value; 2], u8)| Column::new(format!("c{number}"), pair.into_iter().chain([Value::Null]));
    records.payloads = pairs.into_iter().zip(0..).map(column).collect();
    assert_survives(&records);
}

#[test]
fn texts_and_sets_survive() {
    let (word, number) = (Item::Text("7".into()), Item::Int(7));
    let cases: [[Document; 2]; 6] = [
        [" Two\r\nLines\0 ".into(), "".into()],
        [Document::Set(vec![word.clone(), word.clone()]), Document::Set(vec![])],
        [Document::Set(vec![number.clone(), Item::Int(-1)]), Document::Set(vec![])],
        [Document::Set(vec![Item::Int(u64::MAX.into())]), Document::Set(vec![number.clone()])],
        [Document::Set(vec![word.clone(), number]), Document::Set(vec![])],
        [Document::Set(vec![word]), "[\"7\"]".into()],
    ];
    for documents in cases {
        let mut records = vectors(&[], 0, ["b", "a"]);
        (records.documents, records.payloads) = (documents.into(), vec![Column::new("title", ["x", "y"])]);
        assert_survives(&records);
    }
}

#[test]
fn what_would_not_read_back_unasked_is_noted() {
    let (folder, mut records) = (Folder::new(), vectors(&[1.0], 1, [u64::MAX - 1]));
    records.payloads = vec![Column::new("id", ["x"]), Column::new("vector", [2])];
    let index = index_of(&folder, &records, false);
    export(&folder, &index, "a.parquet").unwrap();
    assert_eq!(read(&folder, "a.parquet"), records);

    let notes = export(&folder, &index, "a.jsonl").unwrap().notes.join("\n");
    assert_mentions(notes, &["--id-column _id", "--vector-column _vector", "--id-type integer"]);
    let mut options = reading(None, Payloads::All);
    (options.columns.id, options.columns.id_type) = (Some("_id".into()), Some(IdType::Integer));
    assert_eq!(Source::open(&[folder.path("a.jsonl")], &options).unwrap().read_all().unwrap(), records);

    assert_mentions(export(&folder, &index, "a.npy").unwrap().notes.join("\n"), &["cannot hold the ids", "\"vector\""]);
    assert_eq!(read(&folder, "a.npy").values, [1.0]);
}

#[test]
fn a_store_exports_its_live_rows_with_every_column() {
    let folder = Folder::new();
    index_of(&folder, &vectors(&[1.0, 2.0], 1, 0..2), true);
    let (store, mut more) = (Store::open(folder.path("a.lsh")).unwrap(), vectors(&[3.0], 1, [2]));
    more.payloads = vec![Column::new("late", [true])];
    let mut transaction = store.transaction();
    transaction.append(more.batch().unwrap()).unwrap();
    transaction.delete(&[0.into()]);
    store.commit(transaction).unwrap();

    let (index, mut expected) = (store.index().unwrap(), vectors(&[2.0], 1, [1]));
    expected.append(more);
    for name in ["a.parquet", "a.jsonl"] {
        export(&folder, &index, name).unwrap();
        assert_eq!(read(&folder, name), expected);
    }
    assert_refused(export(&folder, &index, "a.lsh/a.jsonl"), &["inside"]);
}

#[test]
fn an_empty_index_exports_empty_files() {
    let folder = Folder::new();
    let index = index_of(&folder, &Records::new(3), false);
    for name in ["a.parquet", "a.npy"] {
        export(&folder, &index, name).unwrap();
        assert_eq!(read(&folder, name), Records::new(3));
    }
    export(&folder, &index, "a.jsonl").unwrap();
    assert_eq!(folder.read("a.jsonl"), b"");
}

#[test]
fn an_export_that_is_refused_or_meets_damage_leaves_everything_as_it_was() {
    let folder = Folder::new();
    let index = index_of(&folder, &vectors(&Data::gaussian(2000, 8, 1).values, 8, 0..2000), false);
    folder.write("a.jsonl", "mine");
    assert!(matches!(export(&folder, &index, "a.jsonl"), Err(Error::Exists { .. })));
    assert_refused(export(&folder, &index, "a.csv"), &[".parquet"]);

    let mut bytes = folder.read("a.lsh");
    let rows = index.info().unwrap().segments.into_iter().find(|segment| segment.name == "vectors").unwrap();
    bytes[(rows.offset + rows.bytes / 2) as usize] ^= 1;
    let (damaged, mut options) = (Index::open(folder.write("b.lsh", bytes)).unwrap(), ExportOptions::default());
    options.force = true;
    for name in ["a.jsonl", "a.parquet", "a.npy"] {
        assert!(matches!(damaged.export(folder.path(name), &options, unheard), Err(Error::Corrupt { .. })));
    }
    assert_eq!(folder.names(), ["a.jsonl", "a.lsh", "b.lsh"]);
    assert_eq!(folder.read("a.jsonl"), b"mine");
}
