//! Writers that share a commit, send a transaction again, or queue for the lock.

use std::ops::ControlFlow;
use std::sync::mpsc;
use std::time::Duration;

use lshdb::limits::MAX_KEYS_REMEMBERED;
use lshdb::{Batch, Column, Error, Filter, Id, Index, Payload, Store, Transaction};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::damage::copy;
use super::{content, ids};
use crate::support::{Data, Folder, assert_refused, l2, unheard};

/// Steps on so few ids that they often meet, and often fail. Now and then the rows are enough for a part.
fn random_transaction(store: &Store, seed: u64) -> Transaction {
    let (mut random, mut changes) = (ChaCha8Rng::seed_from_u64(seed), store.transaction());
    for _ in 0..random.random_range(0..4) {
        let ids = [(); 2].map(|()| Id::Int(random.random_range(0..12)));
        let (rows, value) = (Data::gaussian(2, 4, random.random()), random.random_range(0..3));
        let column = [Column::new(["a", "b"][random.random_range(0..2)], [value, value + 1])];
        let batch = Batch::from(rows.rows()).payloads(&column);
        match random.random_range(0..61) {
            0..10 => changes.append(batch).unwrap(),
            10..20 => changes.append(batch.ids(&ids)).unwrap(),
            20..35 => changes.upsert(batch.ids(&ids)).unwrap(),
            35..45 => changes.update(&ids, &column).unwrap(),
            45..52 => changes.delete(&ids),
            52..60 => changes.delete_where(&Filter::column(&column[0].name).equals(value)),
            _ => changes.append(batch.payloads(&[Column::new("long", ["x".repeat(1 << 20), String::new()])])).unwrap(),
        }
    }
    if random.random_bool(0.3) {
        changes.once(&[random.random_range(0..4)], seed / 8, &[random.random_range(0..2)]);
    }
    changes
}

fn everything(index: &Index) -> (Vec<Id>, Vec<f32>, Vec<Option<Payload>>, u64) {
    let ((ids, values), columns) = (content(index).unwrap(), index.columns().unwrap());
    let payloads = index.each_payload(&ids, &columns).map(Result::unwrap).collect();
    (ids, values, payloads, index.next_id())
}

#[test]
fn transactions_that_share_a_commit_do_what_they_would_one_by_one() {
    let folder = Folder::new();
    let [shared, apart] = ["shared", "apart"].map(|name| folder.writer(name, &Data::gaussian(12, 4, 1), true, l2()));
    let mut failures = 0;
    for round in 0..25 {
        let seeds = round * 100..round * 100 + 1 + round % 10;
        let together = shared.commit_together(seeds.clone().map(|seed| random_transaction(&shared, seed)).collect());
        for (outcome, seed) in together.unwrap().into_iter().zip(seeds) {
            failures += usize::from(outcome.is_err());
            assert_eq!(
                format!("{outcome:?}"),
                format!("{:?}", apart.commit(random_transaction(&apart, seed))),
                "{seed}"
            );
        }
        let expected = everything(&apart.index().unwrap());
        assert!(everything(&shared.index().unwrap()) == expected, "{round}");
        assert!(everything(&Index::open(folder.path("shared")).unwrap()) == expected, "{round}");
    }
    assert!((10..100).contains(&failures), "{failures}");
    let outcomes = shared.commit_together(vec![apart.transaction(), shared.transaction()]).unwrap();
    assert!(outcomes[0].is_err() && outcomes[1].is_ok());
}

/// Returns the id that the row got. Its payload has this many bytes.
fn append_once(store: &Store, key: &str, bytes: usize) -> u64 {
    let (mut changes, payloads) = (store.transaction(), [Column::new("text", ["x".repeat(bytes)])]);
    changes.append(Batch::from(Data::gaussian(1, 4, 1).rows()).payloads(&payloads)).unwrap();
    changes.once(key.as_bytes(), 0, b"");
    store.commit(changes).unwrap().first_id.unwrap()
}

#[test]
fn a_key_outlasts_a_kill_a_part_of_its_own_a_compaction_and_a_close() {
    let folder = Folder::new();
    let store = Store::create(folder.path("live"), 4, &l2()).unwrap();
    let writes = [("a", 1), ("b", 1), ("c", 1), ("large", 1 << 20), ("d", 1)];
    let check = |store: &Store| {
        assert_eq!(writes.map(|(key, bytes)| append_once(store, key, bytes)), [0, 1, 2, 3, 4]);
        assert_eq!(store.index().unwrap().next_id(), 5);
    };
    check(&store);
    store.delete(&ids(1..2)).unwrap();
    copy(&folder.path("live"), &folder.path("killed"));
    store.compact(false).unwrap();
    check(&store);
    drop(store);
    ["killed", "live", "killed"].into_iter().for_each(|name| check(&Store::open(folder.path(name)).unwrap()));

    let file = folder.writer("a.lsh", &Data::gaussian(3, 4, 1), false, l2());
    let mut changes = file.transaction();
    changes.once(b"a", 0, b"");
    assert_refused(file.commit(changes), &["file remembers no keys"]);
}

#[test]
fn the_keys_that_were_used_last_are_remembered_and_a_series_counts_as_one() {
    let folder = Folder::new();
    let store = Store::create(folder.path("live"), 4, &l2()).unwrap();
    let use_keys = |store: &Store, keys: &[(usize, u64)]| {
        let empty = |&(key, sequence): &(usize, u64)| {
            let mut changes = store.transaction();
            changes.once(&key.to_le_bytes(), sequence, b"");
            changes
        };
        keys.chunks(512).for_each(|some| _ = store.commit_together(some.iter().map(empty).collect()).unwrap());
    };
    assert_eq!(["first", "second"].map(|key| append_once(&store, key, 1)), [0, 1]);
    use_keys(&store, &Vec::from_iter((0..600).map(|sequence| (0, sequence))));
    use_keys(&store, &Vec::from_iter((1..MAX_KEYS_REMEMBERED - 1).map(|key| (key, 0))));
    drop(store);
    let store = Store::open(folder.path("live")).unwrap();
    assert_eq!(["second", "first"].map(|key| append_once(&store, key, 1)), [1, 2]);
}

#[test]
fn a_writer_queues_for_the_lock_and_goes_before_one_that_comes_later() {
    let (folder, long) = (Folder::new(), Duration::from_secs(600));
    let (first, path) = (Store::create(folder.path("live"), 4, &l2()).unwrap(), folder.path("live"));
    assert!(matches!(Store::open_waiting(&path, Duration::from_millis(20), unheard), Err(Error::Locked { .. })));
    assert!(matches!(Store::open_waiting(&path, long, |_, _, _| ControlFlow::Break(())), Err(Error::Interrupted)));
    let (is_waiting, waiting) = mpsc::channel();
    let append = |store: Store| store.append(Data::gaussian(1, 4, 1).rows()).unwrap().first_id;
    std::thread::scope(|scope| {
        let tell = move |_, _, _| ControlFlow::Continue(_ = is_waiting.send(()));
        let second = scope.spawn(|| append(Store::open_waiting(&path, long, tell).unwrap()));
        waiting.recv().unwrap();
        assert_eq!(append(first), Some(0));
        let third = append(Store::open_waiting(&path, long, unheard).unwrap());
        assert!(second.join().unwrap() < third || !cfg!(unix));
    });
}

#[test]
fn writers_of_a_file_that_wait_take_turns() {
    let folder = Folder::new();
    folder.index("a.lsh", &Data::gaussian(3, 4, 1), &l2());
    let write = || {
        let file = Store::open_waiting(folder.path("a.lsh"), Duration::from_secs(600), unheard).unwrap();
        (0..5).for_each(|seed| _ = file.append(Data::gaussian(1, 4, seed).rows()).unwrap());
    };
    std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(write)));
    assert_eq!(Index::open(folder.path("a.lsh")).unwrap().len(), 18);
}
