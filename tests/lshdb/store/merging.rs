//! Merging in the background, and the recall of a store that has grown or shrunk.

use std::ops::ControlFlow;

use lshdb::{Error, Family, Id, Index, Metric, Query, Route, Store};

use super::{content, files, ids};
use crate::support::{Data, Folder, VECTOR_FAMILIES, l2, label, options, saving};

/// The share of the exact results that a search asking for 0.95 returns, and the share of searches that were exact.
fn recall(index: &Index, queries: &Data) -> (f64, f64) {
    let search = |query: Query| index.search_batch(queries.rows(), &query.threads(1)).unwrap();
    let (found, exact) = (search(Query::nearest(10)), search(Query::nearest(10).exact()));
    let scans = found.iter().filter(|found| found.work.route == Route::Exact).count();
    let hits =
        found.iter().zip(&exact).map(|(found, exact)| found.ids.iter().filter(|id| exact.ids.contains(id)).count());
    (hits.sum::<usize>() as f64 / (10 * queries.len()) as f64, scans as f64 / queries.len() as f64)
}

#[test]
fn recall_holds_when_rows_are_deleted_at_random_or_in_whole_clusters() {
    let (data, queries) = Data::clustered(15_000, 48, 1).hold_out(1000);
    let scattered: Vec<Id> = (0..14_000).filter(|row| row / 50 % 4 == 0).map(Id::Int).collect();
    let clustered: Vec<Id> = (0..14_000).filter(|row| row % 50 < 14).map(Id::Int).collect();
    // These have lost all their neighbours to the second kind of delete.
    let bereft = queries.rows().iter().enumerate().filter(|(row, _)| row % 50 < 14).flat_map(|(_, row)| row);
    let bereft = Data { values: bereft.copied().collect(), dim: 48 };
    for &family in VECTOR_FAMILIES {
        let (folder, options) = (Folder::new(), options(family, Metric::L2));
        let built = folder.index("a.lsh", &data, &options);
        for (deleted, queries) in [(&scattered, &queries), (&clustered, &queries), (&clustered, &bereft)] {
            built.unpack(folder.path("live"), &saving(true), crate::support::unheard).unwrap();
            let store = Store::open(folder.path("live")).unwrap();
            // Settling would merge the deleted rows away.
            store.delete(deleted).unwrap();
            let index = store.index().unwrap();
            let (found, exact) = recall(&index, queries);
            assert!(found >= 0.94, "{}, {} deleted: {found}", label(&options), deleted.len());
            assert!(exact < 1.0 || family != Family::Voronoi || queries.len() < 1000, "no search was approximate");
        }
    }
}

#[test]
fn a_store_that_grows_in_a_drifting_order_trains_itself_and_compacts_to_a_fresh_build() {
    let (data, queries) = Data::clustered(26_500, 64, 2).hold_out(500);
    let mut rows: Vec<&[f32]> = data.rows().iter().collect();
    rows.sort_by(|a, b| a[0].total_cmp(&b[0]));
    let (folder, sorted) = (Folder::new(), Data { values: rows.concat(), dim: 64 });
    let store = Store::create(folder.path("live"), 64, &l2()).unwrap().threads(1);
    for start in (0..26_000).step_by(1000) {
        store.append(sorted.rows().slice(start..start + 1000)).unwrap();
    }
    store.settle().unwrap();
    let (index, info) = (store.index().unwrap(), store.index().unwrap().info().unwrap());
    assert!(info.parts[0].is_trained && info.parts[0].rows > 17_000 && info.parts.len() <= 3, "{:?}", info.parts);
    assert!(recall(&index, &queries).0 >= 0.94);
    assert!(content(&index).unwrap() == (ids(0..26_000), sorted.values.clone()));

    store.compact(false).unwrap();
    let packed = store.pack(folder.path("packed.lsh"), false).unwrap();
    assert_eq!(packed.digest, folder.index("fresh.lsh", &sorted, &l2()).digest());
}

#[test]
fn a_store_is_tidied_when_its_writer_rests_or_closes_as_far_as_the_writes_pay_for() {
    let (folder, data) = (Folder::new(), Data::clustered(13_000, 8, 3));
    let parts = |store: &Index| store.info().unwrap().parts.iter().map(|it| (it.rows, it.deleted_rows)).collect();
    let on_disk = || -> Vec<_> { parts(&Index::open(folder.path("live")).unwrap()) };
    let store = Store::create(folder.path("live"), 8, &l2()).unwrap();
    (0..12).for_each(|at| _ = store.append(data.rows().slice(1000 * at..1000 * (at + 1))).unwrap());
    store.close().unwrap();
    assert_eq!(on_disk(), [(12_000, 0)]);

    let store = Store::open(folder.path("live")).unwrap();
    store.append(data.rows().slice(12_000..12_050)).and_then(|_| store.delete(&ids(0..50))).unwrap();
    store.settle().unwrap();
    assert_eq!(on_disk(), [(11_950, 50), (50, 0)]);

    store.delete(&ids(50..2400)).unwrap();
    let is_tidy = |_| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        on_disk() == [(9650, 0)]
    };
    assert!((0..1200).any(is_tidy), "{:?}", on_disk());
}

#[test]
fn writes_go_on_during_a_compaction_and_none_is_undone_by_it() {
    let (folder, data) = (Folder::new(), Data::gaussian(500, 8, 1));
    let store = folder.writer("live", &data, true, l2());
    let (other, steps) = (store.clone(), std::sync::atomic::AtomicU64::new(0));
    let meddle = move |_, _, _| {
        let step = steps.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        if step < 3 {
            other.delete(&ids(step..step + 1)).and_then(|_| other.append(Data::gaussian(1, 8, step).rows())).unwrap();
        }
        ControlFlow::Continue(())
    };
    store.progress(meddle).compact(true).unwrap();
    assert_eq!(content(&Index::open(folder.path("live")).unwrap()).unwrap().0, ids(3..503));
}

#[test]
fn an_interrupted_compaction_leaves_the_store_as_it_was_and_fit_to_write() {
    let folder = Folder::new();
    let store = folder.writer("live", &Data::gaussian(500, 8, 1), true, l2());
    let before = files(&folder.path("live"));
    let stop =
        |stage, _, _| if stage == lshdb::Stage::Writing { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    assert!(matches!(store.clone().progress(stop).compact(true), Err(Error::Interrupted)));
    assert!(files(&folder.path("live")) == before);
    store.delete(&ids(0..400)).and_then(|_| store.settle()).unwrap();
    assert_eq!(store.index().unwrap().info().unwrap().parts[0].deleted_rows, 0);
}
