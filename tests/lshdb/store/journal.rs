//! Small commits go to a journal, which keeps every promise of the catalog.

use std::fs;

use lshdb::{Error, Id, Index, Query, Store};

use super::damage::{Content, assert_damaged, copy, flip, is_error_or, read, read_as_writer};
use super::{CATALOG, content, files, ids};
use crate::support::{Data, Folder, assert_mentions, l2, saving, unheard};

const JOURNAL: &str = "catalog.journal";
const HEADER_BYTES: usize = 20;
const FIRST_ENTRY: usize = 4096;

/// A store whose last three commits are in its journal.
fn journaled(folder: &Folder, name: &str) -> (Store, Content) {
    let store = folder.writer(name, &Data::gaussian(12, 4, 1), true, l2());
    (2..6).for_each(|seed| _ = store.append(Data::gaussian(2, 4, seed).rows()).unwrap());
    store.delete(&[Id::Int(3), Id::Int(17)]).unwrap();
    let sound = content(&store.index().unwrap()).unwrap();
    (store, sound)
}

#[test]
fn small_commits_leave_the_catalog_alone_until_the_writer_closes() {
    let folder = Folder::new();
    let ((store, _), path) = (journaled(&folder, "live"), folder.path("live"));
    let before = files(&path);
    store.delete(&ids(0..1)).unwrap();
    let (after, sound) = (files(&path), content(&store.index().unwrap()).unwrap());
    assert!(after[CATALOG] == before[CATALOG] && after[JOURNAL] != before[JOURNAL]);
    assert_eq!((read(&path).unwrap(), sound.0.len()), (sound.clone(), 17));
    store.close().unwrap();
    assert!(!path.join(JOURNAL).exists() && read(&path).unwrap() == sound);
}

#[test]
fn no_damage_to_the_journal_brings_an_older_state_back() {
    let folder = Folder::new();
    let (_store, sound) = journaled(&folder, "live");
    copy(&folder.path("live"), &folder.path("killed"));
    for path in [folder.path("live"), folder.path("killed")] {
        let journal = path.join(JOURNAL);
        let bytes = fs::read(&journal).unwrap();
        let end = bytes.iter().rposition(|&byte| byte != 0).unwrap();
        for bit in (0..8 * HEADER_BYTES).chain((8 * FIRST_ENTRY..8 * end).step_by(5)) {
            flip(&journal, bit);
            assert!(is_error_or(&sound, read(&path), bit), "{bit}");
            flip(&journal, bit);
        }
        for len in [0, 7, HEADER_BYTES, FIRST_ENTRY, FIRST_ENTRY + 9, end] {
            fs::write(&journal, &bytes[..len]).unwrap();
            assert!(is_error_or(&sound, read(&path), len), "{len}");
        }
        fs::write(&journal, &bytes).unwrap();
        assert_eq!(read(&path).unwrap(), sound);
    }
    assert_eq!(read_as_writer(&folder.path("killed")).unwrap(), sound);
}

#[test]
fn a_journal_that_is_missing_zeroed_exchanged_or_ahead_of_the_catalog_is_damage() {
    let folder = Folder::new();
    let ((store, _), _other, path) = (journaled(&folder, "live"), journaled(&folder, "other"), folder.path("killed"));
    copy(&folder.path("live"), &path);
    let journal = path.join(JOURNAL);
    fs::remove_file(&journal).unwrap();
    assert_damaged(&path, &[JOURNAL, "missing"]);
    fs::write(&journal, [0; 8192]).unwrap();
    assert_damaged(&path, &[JOURNAL, "damaged"]);
    fs::copy(folder.path("other").join(JOURNAL), &journal).unwrap();
    assert_damaged(&path, &[JOURNAL, "another catalog"]);
    // A part of its own is committed in the catalog, and the journal begins again after it.
    store.append(Data::gaussian(70_000, 4, 1).rows()).and_then(|_| store.delete(&ids(0..1))).unwrap();
    fs::copy(folder.path("live").join(JOURNAL), &journal).unwrap();
    assert_damaged(&path, &[JOURNAL, "newer"]);
}

#[test]
fn a_writer_whose_journal_was_removed_or_put_back_refuses_to_write() {
    for is_removed in [true, false] {
        let folder = Folder::new();
        let ((store, _), journal) = (journaled(&folder, "live"), folder.path("live").join(JOURNAL));
        let older = fs::read(&journal).unwrap();
        store.delete(&ids(0..1)).unwrap();
        if is_removed { fs::remove_file(&journal) } else { fs::write(&journal, older) }.unwrap();
        assert!(matches!(store.delete(&ids(1..2)), Err(Error::Refused { .. })));
    }
}

#[test]
fn salvage_keeps_the_commits_before_a_damaged_entry_and_says_so() {
    let folder = Folder::new();
    let (_store, path) = (journaled(&folder, "live"), folder.path("killed"));
    copy(&folder.path("live"), &path);
    let last = fs::read(path.join(JOURNAL)).unwrap().iter().rposition(|&byte| byte != 0).unwrap();
    flip(&path.join(JOURNAL), 8 * last);
    let salvaged = lshdb::salvage(&path, folder.path("a.lsh"), &saving(false), unheard).unwrap();
    assert_mentions(&salvaged.notes[0], &["last commits", JOURNAL]);
    assert_eq!(read(&folder.path("a.lsh")).unwrap().0, ids(0..20));
}

#[test]
fn a_full_journal_begins_again_and_every_snapshot_of_a_commit_is_the_same() {
    let (folder, data) = (Folder::new(), Data::gaussian(4000, 4, 1));
    let (store, path) = (folder.writer("live", &data, true, l2()), folder.path("live"));
    let (mut reader, query) = (Index::open(&path).unwrap(), Query::nearest(5));
    for commit in 0..1100 {
        let row = Data::gaussian(1, 4, 2 + commit);
        let mut changes = store.transaction();
        changes.delete(&[Id::Int(if commit % 100 == 99 { 4000 + commit / 20 } else { commit })]);
        (commit % 10 == 0).then(|| changes.append(row.rows()).unwrap());
        store.commit(changes).unwrap();
        if commit % 70 == 0 {
            assert!(reader.refresh().unwrap());
            let snapshots = [store.index().unwrap(), reader.clone(), Index::open(&path).unwrap()];
            let [own, followed, opened] = snapshots.map(|it| (it.digest(), it.search(&row.values, &query).unwrap()));
            assert!(own == opened && followed == opened && opened.1.distances[0] == 0.0);
        }
    }
    assert_eq!(read(&path).unwrap(), content(&store.index().unwrap()).unwrap());
    assert_eq!(Index::open(&path).unwrap().len(), 4000 + 110 - 1100);
}
