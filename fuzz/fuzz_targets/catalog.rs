//! The golden store, with any bytes as one value of its catalog, or as the entries of its journal. The input's first two bytes
//! are the table and the key; for the journal, a choice after the tables and the size of a first entry.
#![no_main]

mod calls;

use std::fs;
use std::path::Path;

use lshdb::{Index, Store};
use redb::{ReadableTable, TableDefinition};

use crate::calls::{is_chosen, read, saving, two_rows, unheard};

const TABLES: [&str; 4] = ["head", "units", "deleted", "receipts"];
const SALT: [u8; 16] = [7; 16];

/// Returns the catalog's generation, unless that is what was changed.
fn put(store: &Path, table: &str, key: u64, value: &[u8]) -> Option<u64> {
    let database = redb::Database::open(store.join("catalog.redb")).unwrap();
    let transaction = database.begin_write().unwrap();
    let open = |name| transaction.open_table(TableDefinition::<u64, &[u8]>::new(name)).unwrap();
    open(table).insert(key, value).unwrap();
    // The golden store has had so few commits that their number is one byte.
    let generation = open("head").get(2).unwrap().and_then(|counters| counters.value().first().copied());
    transaction.commit().unwrap();
    generation.map(u64::from)
}

/// Gives the store a journal of the entries that are not empty, with checksums that hold.
fn put_journal(store: &Path, entries: [&[u8]; 2]) {
    let base = put(store, "head", 3, &SALT).unwrap();
    let checksum =
        |number: u64, bytes: &[u8]| crc32fast::hash(&[&SALT, &number.to_le_bytes()[..], bytes].concat()).to_le_bytes();
    let mut file = vec![0; 4096];
    for (entry, generation) in entries.into_iter().filter(|entry| !entry.is_empty()).zip(base + 1..) {
        file.extend([&(entry.len() as u32).to_le_bytes()[..], &checksum(generation, entry), entry].concat());
    }
    let length = (file.len() as u64 - 4096).to_le_bytes();
    file[..20].copy_from_slice(&[&base.to_le_bytes()[..], &length, &checksum(base, &length)].concat());
    fs::write(store.join("catalog.journal"), file).unwrap();
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [table, key, value @ ..] = input else { return };
    let (folder, golden) =
        (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../format-spec/golden"));
    let (store, output) = (folder.path().join("store"), folder.path().join("out"));
    fs::create_dir(&store).unwrap();
    for file in fs::read_dir(golden.join("v1/store")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), store.join(file.file_name())).unwrap();
    }
    match TABLES.get(usize::from(*table) % (TABLES.len() + 1)) {
        Some(table) => _ = put(&store, table, u64::from(*key), value),
        None => put_journal(&store, value.split_at(value.len().min(usize::from(*key))).into()),
    }

    let Ok(index) = Index::open(&store) else { return };
    read(&index);
    if is_chosen(input) {
        let _ = (
            index.info(),
            index.pack(&output, &saving(), unheard),
            lshdb::salvage(&store, &output, &saving(), unheard),
        );
        let Ok(writer) = Store::open(&store).map(|writer| writer.threads(1)) else { return };
        let (rows, ids) = (two_rows(index.dim()), ["003-é".into(), "110-é".into()]);
        let mut changes = writer.transaction();
        changes.once(b"key", 1, b"");
        let committed =
            rows.batch().and_then(|batch| changes.upsert(batch.ids(&ids))).and_then(|()| writer.commit(changes));
        let _ = (committed, writer.compact(false));
    }
});
