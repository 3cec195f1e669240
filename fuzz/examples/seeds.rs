//! Starts each target's corpus, in the directory named, with what lshdb's own writer made: the golden files, those with
//! payloads built again, the values of the golden store's catalog, and an entry of a journal on that store, with its receipt.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

// The engine is built with coverage hooks, which libFuzzer defines.
use libfuzzer_sys as _;
use redb::{ReadableDatabase, ReadableTable, TableDefinition};

fn main() -> Result<(), Box<dyn Error>> {
    let corpus = PathBuf::from(std::env::args_os().nth(1).ok_or("name the directory to write to")?);
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("../format-spec/golden/v1");
    ["catalog", "index_file", "input"].iter().try_for_each(|target| fs::create_dir_all(corpus.join(target)))?;
    for file in fs::read_dir(&golden)?.flatten().filter(|file| file.path().extension() == Some("lsh".as_ref())) {
        fs::copy(file.path(), corpus.join("index_file").join(file.file_name()))?;
        // Built again, a file with payloads gains its column indexes.
        let (index, mut options) = (lshdb::Index::open(file.path())?, lshdb::SaveOptions::default());
        (options.force, options.retrain) = (true, true);
        if !index.columns()?.is_empty() {
            let path = corpus.join("index_file").join(file.file_name()).with_extension("indexed.lsh");
            index.pack(path, &options, |_, _, _| std::ops::ControlFlow::Continue(()))?;
        }
    }
    let database = redb::Builder::new().open_read_only(golden.join("store/catalog.redb"))?;
    for (name, number) in ["head", "units", "deleted"].into_iter().zip(0..) {
        for row in database.begin_read()?.open_table(TableDefinition::<u64, &[u8]>::new(name))?.iter()? {
            let (key, value) = row?;
            let input = [&[number, key.value() as u8], value.value()].concat();
            fs::write(corpus.join(format!("catalog/{name}-{}", key.value())), input)?;
        }
    }
    journal_seeds(&golden.join("store"), &corpus)
}

fn journal_seeds(golden: &Path, corpus: &Path) -> Result<(), Box<dyn Error>> {
    /// The size of a receipt whose numbers are all small.
    const RECEIPT_BYTES: usize = 29;
    let folder = tempfile::tempdir()?;
    for file in fs::read_dir(golden)?.flatten() {
        fs::write(folder.path().join(file.file_name()), fs::read(file.path())?)?;
    }
    let store = lshdb::Store::open(folder.path())?;
    let rows = store.index()?.sample(2)?;
    // The first two commits go to the tables. They change no row, so that the entry fits the golden store.
    for sequence in 0..3 {
        let mut changes = store.transaction();
        changes.once(b"key", sequence, b"");
        if sequence == 2 {
            changes.upsert(rows.batch()?)?;
        }
        store.commit(changes)?;
    }
    let journal = fs::read(folder.path().join("catalog.journal"))?;
    let entry = &journal[4104..][..u32::from_le_bytes(journal[4096..4100].try_into()?) as usize];
    fs::write(corpus.join("catalog/journal"), [&[4, 0], entry].concat())?;
    Ok(fs::write(corpus.join("catalog/receipts-0"), [&[3, 0], &entry[entry.len() - RECEIPT_BYTES..]].concat())?)
}
