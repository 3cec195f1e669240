//! The golden store, with any bytes as one value of its catalog. The input's first two bytes are the table and the key.
#![no_main]

mod calls;

use std::fs;
use std::path::Path;

use lshdb::{Index, Store};
use redb::TableDefinition;

use crate::calls::{is_chosen, read, saving, two_rows, unheard};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [table, key, value @ ..] = input else { return };
    let (folder, golden) =
        (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../format-spec/golden"));
    let (store, output) = (folder.path().join("store"), folder.path().join("out"));
    fs::create_dir(&store).unwrap();
    for file in fs::read_dir(golden.join("v1/store")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), store.join(file.file_name())).unwrap();
    }
    let table = TableDefinition::<u64, &[u8]>::new(["head", "units", "deleted"][usize::from(*table) % 3]);
    let database = redb::Database::open(store.join("catalog.redb")).unwrap();
    let transaction = database.begin_write().unwrap();
    transaction.open_table(table).unwrap().insert(u64::from(*key), value).unwrap();
    transaction.commit().unwrap();
    drop(database);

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
        let _ = (rows.batch().and_then(|batch| writer.upsert(batch.ids(&ids))), writer.compact(false));
    }
});
