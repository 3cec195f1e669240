//! Any bytes as an index file: as they are, and then with their checksums repaired, so that the reader gets past them.
#![no_main]

mod calls;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/lshdb/support/reseal.rs"]
mod reseal;

use std::sync::LazyLock;

use lshdb::{Index, Io, OpenOptions};
use tempfile::TempDir;

use crate::calls::{is_chosen, read, saving, unheard};

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (path, output, mut repaired) = (FOLDER.path().join("in"), FOLDER.path().join("out"), input.to_vec());
    reseal::reseal(&mut repaired);
    let mut options = OpenOptions::default();
    options.io = if input.len() % 4 == 3 { Io::Pread } else { Io::Mmap };
    for bytes in [input, &repaired] {
        std::fs::write(&path, bytes).unwrap();
        let index = options.open(&path);
        index.iter().for_each(read);
        if is_chosen(bytes) {
            let _ = lshdb::salvage(&path, &output, &saving(), unheard);
            let Ok(index) = index else { continue };
            let _ = (index.info(), index.verify_deeply(1, None, unheard));
            if Index::merge(&[index], &output, &saving(), unheard).is_ok() {
                read(&Index::open(&output).expect("what a merge wrote must open"));
            }
        }
    }
});
