//! A damaged store gives an error or the undamaged answer, and never an older state.

use std::fs;
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

use lshdb::{Error, Id, Index, Result, Store};

use super::{CATALOG, content, files, ids, parts};
use crate::support::{Data, Folder, assert_mentions, l2, saving, unheard};

/// redb's header, with both commit slots.
const HEADER_BYTES: usize = 320;
pub type Content = (Vec<Id>, Vec<f32>);

/// A store with a part, deleted rows, and a last commit that an older state would lack.
fn live_store(folder: &Folder) -> (Store, Content) {
    let store = folder.writer("live", &Data::gaussian(12, 4, 1), true, l2());
    store.delete(&ids(3..5)).unwrap();
    store.append(Data::gaussian(2, 4, 2).rows()).unwrap();
    let sound = content(&store.index().unwrap()).unwrap();
    (store, sound)
}

/// A copy of a store with a live writer is what that writer would leave if it were killed.
pub fn copy(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    files(from).into_iter().for_each(|(name, bytes)| fs::write(to.join(name), bytes).unwrap());
}

pub fn flip(path: &Path, bit: usize) {
    let byte = fs::read(path).unwrap()[bit / 8] ^ 1 << (bit % 8);
    let mut file = fs::OpenOptions::new().write(true).open(path).unwrap();
    file.seek(SeekFrom::Start(bit as u64 / 8)).and_then(|_| file.write_all(&[byte])).unwrap();
}

pub fn read(path: &Path) -> Result<Content> {
    content(&Index::open(path)?)
}

pub fn read_as_writer(path: &Path) -> Result<Content> {
    content(&Store::open(path)?.index()?)
}

/// Returns whether it is the error.
#[track_caller]
pub fn is_error_or(sound: &Content, found: Result<Content>, case: impl std::fmt::Debug) -> bool {
    match found {
        Err(Error::Corrupt { .. }) => return true,
        Ok(found) => assert_eq!(found, *sound, "{case:?}"),
        Err(other) => panic!("{case:?}: {other:?}"),
    }
    false
}

#[test]
fn no_bit_of_the_catalogs_header_changes_an_answer_with_the_writer_live_killed_or_closed() {
    let folder = Folder::new();
    let (store, sound) = live_store(&folder);
    let mut store = Some(store);
    copy(&folder.path("live"), &folder.path("killed"));
    for (state, name) in [("live", "live"), ("killed", "killed"), ("closed", "live")] {
        store.take_if(|_| state == "closed");
        let (path, catalog) = (folder.path(name), folder.path(name).join(CATALOG));
        let (bytes, mut errors) = (fs::read(&catalog).unwrap(), 0);
        for bit in 0..HEADER_BYTES * 8 {
            flip(&catalog, bit);
            errors += usize::from(is_error_or(&sound, read(&path), (state, bit)));
            // The slots have a checksum, for which one bit is like another; and a writer is slow, because it syncs.
            if state != "live" && (bit < 32 * 8 || bit % 31 == 0) {
                is_error_or(&sound, read_as_writer(&path), (state, bit, "writer"));
                fs::write(&catalog, &bytes).unwrap();
            } else {
                flip(&catalog, bit);
            }
        }
        assert!(errors >= 72, "{state}: not even the magic number is checked");
    }
}

#[test]
fn damage_in_the_catalogs_pages_is_an_error_or_harmless() {
    let folder = Folder::new();
    let (store, sound) = live_store(&folder);
    copy(&folder.path("live"), &folder.path("killed"));
    drop(store);
    for path in [folder.path("live"), folder.path("killed")] {
        let (catalog, mut errors) = (path.join(CATALOG), 0);
        let bytes = fs::read(&catalog).unwrap();
        let flips = (HEADER_BYTES..bytes.len()).filter(|&at| bytes[at] != 0).step_by(23).map(|at| {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1 << (at % 8);
            flipped
        });
        let cuts = (0..bytes.len()).step_by(4096).chain([1, 9, 100, bytes.len() - 1]).map(|len| bytes[..len].to_vec());
        for (case, damaged) in flips.chain(cuts).enumerate() {
            fs::write(&catalog, damaged).unwrap();
            errors += usize::from(is_error_or(&sound, read(&path), (&path, case)));
            if case % 4 == 0 {
                is_error_or(&sound, read_as_writer(&path), (&path, case, "writer"));
            }
        }
        assert!(errors > 10);
    }
}

#[track_caller]
pub fn assert_damaged(path: &Path, words: &[&str]) {
    let before = parts_in(path);
    for error in [read(path).unwrap_err(), read_as_writer(path).unwrap_err()] {
        assert!(matches!(error, Error::Corrupt { .. }), "{error:?}");
        assert_mentions(error, words);
    }
    assert_eq!(parts_in(path), before, "a writer swept a store that it could not read");
}

fn parts_in(path: &Path) -> Vec<String> {
    files(path).into_keys().filter(|name| name.starts_with("part-")).collect()
}

#[test]
fn a_catalog_that_is_emptied_removed_or_replaced_is_not_taken_for_an_empty_store() {
    let folder = Folder::new();
    drop(live_store(&folder));
    let (path, catalog) = (folder.path("live"), folder.path("live").join(CATALOG));
    fs::write(&catalog, b"").unwrap();
    assert_damaged(&path, &["catalog", "empty"]);
    fs::write(&catalog, [0; 8192]).unwrap();
    assert_damaged(&path, &["catalog"]);
    fs::remove_file(&catalog).unwrap();
    assert_damaged(&path, &[CATALOG, "missing"]);
    drop(redb::Database::create(&catalog).unwrap());
    assert_damaged(&path, &["catalog"]);
}

#[test]
fn a_part_that_is_missing_or_exchanged_is_named() {
    let folder = Folder::new();
    drop(live_store(&folder));
    let (path, part) = (folder.path("live"), parts(&folder.path("live")).remove(0));
    let (name, mut reader) = (part.file_name().unwrap().to_str().unwrap(), Index::open(&path).unwrap());
    fs::remove_file(&part).unwrap();
    assert_damaged(&path, &[name, "missing"]);
    assert!(reader.verify().is_err() && reader.refresh().is_err() && reader.len() == 12);
    folder.index("other.lsh", &Data::gaussian(12, 4, 9), &l2());
    fs::rename(folder.path("other.lsh"), &part).unwrap();
    assert_damaged(&path, &[name, "not the one"]);
}

#[test]
fn compaction_packing_and_rewriting_stop_at_damage() {
    for is_store in [true, false] {
        let folder = Folder::new();
        let (path, store) = (folder.path("a"), folder.writer("a", &Data::gaussian(300, 16, 1), is_store, l2()));
        let (index, file) = (store.index().unwrap(), if is_store { parts(&path).remove(0) } else { path.clone() });
        // This reads, and so checks, every row before the damage is done.
        let segments = index.info().unwrap().segments;
        let vectors = segments.iter().find(|segment| segment.name == "vectors").unwrap();
        flip(&file, 8 * (vectors.offset + vectors.bytes / 2) as usize);

        let mut outcomes = vec![store.pack(folder.path("b"), false).map(drop), store.compact(true), index.verify()];
        outcomes.push(index.unpack(folder.path("b"), &saving(false), unheard).map(drop));
        outcomes.push(store.delete(&ids(0..1)).and_then(|_| store.pack(folder.path("b"), false)).map(drop));
        outcomes.push(Index::open(&path).unwrap().verify());
        for outcome in outcomes {
            assert!(matches!(outcome, Err(Error::Corrupt { .. })), "{outcome:?}");
        }
        assert_eq!(folder.names(), ["a"]);
    }
}

#[test]
fn a_merge_in_the_background_that_meets_damage_is_reported() {
    let folder = Folder::new();
    let store = folder.writer("live", &Data::gaussian(300, 16, 1), true, l2());
    let part = parts(&folder.path("live")).remove(0);
    flip(&part, 4 * fs::metadata(&part).unwrap().len() as usize);
    store.delete(&ids(0..150)).unwrap();
    assert!(matches!(store.close(), Err(Error::Corrupt { .. })));
    assert!(part.exists() && Index::open(folder.path("live")).unwrap().len() == 150);
}

#[test]
fn reading_the_store_of_a_killed_writer_writes_nothing() {
    let folder = Folder::new();
    let ((_store, sound), killed) = (live_store(&folder), folder.path("killed"));
    copy(&folder.path("live"), &killed);
    let before = files(&killed);
    let mut index = Index::open(&killed).unwrap();
    index.verify().unwrap();
    assert!(!index.refresh().unwrap() && content(&index).unwrap() == sound && files(&killed) == before);
}
