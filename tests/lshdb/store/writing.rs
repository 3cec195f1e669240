//! What a writer promises, and what it refuses.

use lshdb::{Batch, Column, Error, Id, Index, Query, Store, Value};
use zerocopy::IntoBytes;

use super::{content, files, ids};
use crate::support::{Data, Folder, assert_mentions, assert_refused, build, l2, saving, text_ids, unheard};

fn on_a_store_and_a_file(test: impl Fn(&Folder, Store)) {
    for is_store in [true, false] {
        let folder = Folder::new();
        test(&folder, folder.writer("a", &Data::gaussian(10, 4, 1), is_store, l2()));
    }
}

#[test]
fn a_second_writer_is_told_who_holds_the_store() {
    let folder = Folder::new();
    let store = Store::create(folder.path("live"), 4, &l2()).unwrap();
    for second in [Store::open(folder.path("live")), Store::create(folder.path("live"), 4, &l2())] {
        assert_mentions(second.err().unwrap(), &["live", &format!("process {}", std::process::id())]);
    }
    store.append(Data::gaussian(3, 4, 1).rows()).unwrap();
    drop(store);
    assert_eq!(Store::open(folder.path("live")).unwrap().index().unwrap().len(), 3);
}

#[test]
fn a_transaction_commits_on_any_writer_of_its_own_index_and_on_no_other() {
    on_a_store_and_a_file(|folder, store| {
        let other = folder.writer("b", &Data::gaussian(10, 4, 1), store.index().unwrap().is_store(), l2());
        let [stray, kept] = [(); 2].map(|()| {
            let mut transaction = store.transaction();
            transaction.delete(&ids(0..3));
            transaction
        });
        assert_refused(other.commit(stray), &["another index"]);
        assert_eq!(other.index().unwrap().len(), 10);
        drop(store);
        assert_eq!(Store::open(folder.path("a")).unwrap().commit(kept).unwrap().deleted, 3);
    });
}

#[test]
fn writers_that_race_on_a_file_lose_no_update() {
    let folder = Folder::new();
    drop(folder.writer("a.lsh", &Data::gaussian(1, 4, 1), false, l2()));
    let append = || {
        let store = Store::open(folder.path("a.lsh")).unwrap();
        for _ in 0..5 {
            while let Err(error) = store.append(Data::gaussian(1, 4, 2).rows()) {
                assert!(matches!(error, Error::Locked { .. }), "{error:?}");
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
        }
    };
    std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(append))));
    assert_eq!(content(&Index::open(folder.path("a.lsh")).unwrap()).unwrap().0, ids(0..16));
}

#[test]
fn threads_that_share_a_writer_take_turns() {
    on_a_store_and_a_file(|_, store| {
        let append = || (0..5).for_each(|_| _ = store.append(Data::gaussian(1, 4, 2).rows()).unwrap());
        std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(append))));
        assert_eq!(content(&store.index().unwrap()).unwrap().0, ids(0..25));
    });
}

#[test]
fn a_transaction_that_cannot_be_made_changes_nothing_and_says_why() {
    on_a_store_and_a_file(|_, store| {
        let (before, two) = (store.index().unwrap().digest(), Data::gaussian(2, 4, 2));
        let with_ids = |ids: &[Id]| {
            let mut transaction = store.transaction();
            transaction.delete(&[Id::Int(0)]);
            transaction.append(Batch::from(two.rows()).ids(ids)).and_then(|()| store.commit(transaction))
        };
        assert_refused(with_ids(&ids(9..11)), &["row 0, 9,", "already", "upsert"]);
        assert_refused(with_ids(&[Id::Int(77), Id::Int(77)]), &["rows 0 and 1", "77"]);
        assert_refused(with_ids(&text_ids(2)), &["integers", "é0"]);
        assert_refused(with_ids(&ids(20..23)), &["2 rows", "3 ids"]);
        assert_refused(store.upsert(two.rows().into()), &["needs ids"]);
        assert_refused(store.delete(&text_ids(1)), &["integers"]);
        assert_refused(store.append(Data::gaussian(1, 5, 2).rows()), &["4 dimensions", "5"]);
        assert_refused(store.append(Data::of(&[[0.0, 0.0, f32::NAN, 0.0]]).rows()), &["row 0, column 2"]);
        assert_eq!(store.index().unwrap().digest(), before);
        assert_eq!(store.append(two.rows()).unwrap().first_id, Some(10));
    });
}

#[test]
fn a_number_is_never_given_twice() {
    on_a_store_and_a_file(|folder, store| {
        let one = Data::gaussian(1, 4, 2);
        store.append(Batch::from(one.rows()).ids(&ids(40..41))).unwrap();
        store.delete(&ids(0..41)).unwrap();
        store.compact(false).unwrap();
        store.pack(folder.path("packed"), false).unwrap();
        drop(store);
        Index::open(folder.path("packed")).unwrap().unpack(folder.path("unpacked"), &saving(false), unheard).unwrap();
        for name in ["a", "packed", "unpacked"] {
            let store = Store::open(folder.path(name)).unwrap();
            assert_eq!(store.append(one.rows()).unwrap().first_id, Some(41), "{name}");
            store.append(Batch::from(one.rows()).ids(&[Id::Int(u64::MAX)])).unwrap();
            assert_refused(store.append(one.rows()), &["largest id"]);
            assert_refused(store.append(Batch::from(one.rows()).ids(&[Id::Int(u64::MAX)])), &["already"]);
        }
    });
}

#[test]
fn compaction_frees_the_space_and_leaves_no_byte_of_a_deleted_row() {
    let (folder, rows) = (Folder::new(), Data::gaussian(400, 64, 1));
    let store = Store::create(folder.path("live"), 64, &l2()).unwrap();
    let (names, notes) = (text_ids(400), Column::new("note", (0..400).map(|row| format!("secret {row}."))));
    // Row 100 is in a part, and row 399 in the catalog. Each has been in the catalog's free pages.
    for range in [0..390, 390..400] {
        store.compact(false).unwrap();
        let notes = [Column::new("note", notes.values[range.clone()].to_vec())];
        store.append(Batch::from(rows.rows().slice(range.clone())).ids(&names[range]).payloads(&notes)).unwrap();
    }
    let traces = |row: usize| {
        let bytes: Vec<u8> = files(&folder.path("live")).into_values().flatten().collect();
        let (id, note) = (names[row].to_string(), format!("secret {row}."));
        let needles = [rows.row(row)[..4].as_bytes(), id.as_bytes(), note.as_bytes()];
        needles.map(|needle| bytes.windows(needle.len()).any(|window| window == needle))
    };
    let size = || files(&folder.path("live")).values().map(Vec::len).sum::<usize>();
    store.delete(&[&names[100..200], &names[399..]].concat()).unwrap();
    let before = size();
    assert_eq!([traces(100), traces(399)], [[true; 3]; 2]);
    store.compact(false).unwrap();
    assert_eq!([traces(100), traces(399), traces(398)], [[false; 3], [false; 3], [true; 3]]);
    assert!(size() + 100 * 64 * 4 <= before);
}

#[test]
fn a_place_that_is_not_a_store_is_refused_even_with_force() {
    let (folder, mut options) = (Folder::new(), l2());
    let store = folder.writer("live", &Data::gaussian(10, 4, 1), true, l2());
    let (index, file) = (store.index().unwrap(), folder.index("a.lsh", &Data::gaussian(10, 4, 1), &l2()));
    let before = folder.names();
    assert_refused(Store::create(folder.root(), 4, &options).map(drop), &["not a store"]);
    assert_refused(Store::create(folder.path("a.lsh"), 4, &options).map(drop), &["is a file"]);
    assert_refused(Store::open(folder.root()).map(drop), &["holds no store"]);
    assert_refused(file.unpack(folder.root(), &saving(true), unheard), &["not a store"]);
    assert_refused(file.pack(folder.path("live"), &saving(true), unheard), &["directory"]);
    assert_refused(file.pack(folder.path("a.lsh"), &saving(true), unheard), &["itself"]);
    assert_refused(store.pack(folder.path("live/catalog.redb"), true), &["inside the store"]);
    drop(store);
    assert_refused(index.unpack(folder.path("live"), &saving(true), unheard), &["itself"]);
    options.force = false;
    assert_refused(Store::create(folder.path("live"), 4, &options).map(drop), &["already exists"]);
    assert_eq!((folder.names(), Index::open(folder.path("live")).unwrap().len()), (before, 10));
}

#[test]
fn a_strangers_files_in_a_store_are_left_alone() {
    let folder = Folder::new();
    drop(folder.writer("live", &Data::gaussian(10, 4, 1), true, l2()));
    let strangers = ["live/notes.txt", "live/part-1.lsh"].map(|name| folder.write(name, "mine"));
    Store::open(folder.path("live")).unwrap().compact(true).unwrap();
    drop(Store::create(folder.path("live"), 9, &l2()).unwrap());
    assert!(strangers.iter().all(|path| path.exists()) && files(&folder.path("live")).len() == 3);
}

#[cfg(unix)]
#[test]
fn what_was_private_stays_private_when_it_is_rewritten() {
    use std::os::unix::fs::PermissionsExt;
    on_a_store_and_a_file(|folder, store| {
        let path = folder.path(if store.index().unwrap().is_store() { "a/catalog.redb" } else { "a" });
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o600)).unwrap();
        store.delete(&ids(0..1)).and_then(|_| store.compact(false)).unwrap();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    });
}

#[test]
fn a_snapshot_outlives_its_files_and_refresh_follows_a_store_that_was_replaced() {
    on_a_store_and_a_file(|folder, store| {
        let mut reader = Index::open(folder.path("a")).unwrap();
        let (snapshot, before) = (reader.clone(), content(&reader).unwrap());
        store.delete(&ids(0..4)).and_then(|_| store.compact(false)).unwrap();
        assert!(reader.refresh().unwrap() && !reader.refresh().unwrap() && reader.len() == 6);
        drop(store);
        let mut options = l2();
        options.store = reader.is_store();
        build(&folder.path("a"), &Data::gaussian(3, 7, 2), None, &options).unwrap();
        assert!(reader.refresh().unwrap() && reader.dim() == 7);
        assert_eq!(content(&snapshot).unwrap(), before);
        assert_eq!(snapshot.search(&[0.0; 4], &Query::nearest(20)).unwrap().ids.len(), 10);
    });
}

#[test]
fn a_transaction_too_large_for_memory_is_made_like_any_other() {
    const ROWS: u64 = 300;
    let (folder, rows) = (Folder::new(), Data::gaussian(ROWS as usize, 4096, 1));
    let store = Store::create(folder.path("live"), 4096, &l2()).unwrap();
    let mut transaction = store.transaction();
    for batch in 0..6 {
        let numbers = [Column::new("batch", vec![batch; ROWS as usize])];
        transaction
            .upsert(Batch::from(rows.rows()).ids(&ids(batch * 100..batch * 100 + ROWS)).payloads(&numbers))
            .unwrap();
    }
    transaction.delete(&ids(799..800));
    let done = store.commit(transaction).unwrap();
    assert_eq!((done.appended, done.replaced, done.deleted), (800, 1000, 1));
    let index = Index::open(folder.path("live")).unwrap();
    assert_eq!(
        (content(&index).unwrap().0, index.get(&Id::Int(798)).unwrap().unwrap()),
        (ids(0..799), rows.row(298).to_vec())
    );
    assert_eq!(index.payload(&Id::Int(499), &["batch".to_owned()]).unwrap().unwrap()[0].1, Value::Int(4));
}

#[test]
fn a_store_remembers_the_kind_of_its_ids_when_their_rows_are_gone() {
    let (folder, one) = (Folder::new(), Data::gaussian(1, 4, 1));
    let store = folder.writer("live", &Data::gaussian(0, 4, 1), true, l2());
    store.append(Batch::from(one.rows()).ids(&["7".into()])).and_then(|_| store.delete(&["7".into()])).unwrap();
    assert_eq!(store.index().unwrap().id_from_text("7"), "7".into());
    assert_refused(store.append(one.rows()), &["string ids"]);
}
