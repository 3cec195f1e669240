//! Moving, replacing and pinning a file, and what a build leaves when it does not finish.

use std::fs;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use lshdb::{Builder, Built, Error, Id, Index, Io, OpenOptions, Progress, Query, Result, Stage};

use crate::support::{Data, Folder, assert_mentions, assert_refused, build, every_recipe, l2, open_with};

/// Builds an index whose nearest row to the origin tells which `version` it is. Its size follows from `rows` alone.
fn publish(folder: &Folder, name: &str, version: u8, rows: usize) -> Built {
    let mut options = l2();
    options.recipe.tables = Some(1);
    options.recipe.key_bits = Some(1);
    options.meta.insert("version".into(), version.to_string());
    build(&folder.path(name), &Data { values: vec![version.into(); rows], dim: 1 }, None, &options).unwrap()
}

fn version(index: &Index) -> Result<u8> {
    index.search(&[0.0], &Query::nearest(1)).map(|found| found.distances[0] as u8)
}

#[test]
fn a_moved_file_gives_the_same_answers_and_nothing_is_written_beside_it() {
    let (data, queries) = Data::clustered(505, 8, 1).hold_out(5);
    for options in every_recipe() {
        let (home, away, query) = (Folder::new(), Folder::new(), Query::nearest(5).route(lshdb::Route::Buckets));
        let right = home.index("a.lsh", &data, &options).search_batch(queries.rows(), &query).unwrap();
        assert_eq!(home.names(), ["a.lsh"]);
        let (bytes, path) = (home.read("a.lsh"), away.path("другое имя"));
        fs::rename(home.path("a.lsh"), &path).unwrap();
        drop(home);
        let mut permissions = fs::metadata(&path).unwrap().permissions();
        permissions.set_readonly(true);
        fs::set_permissions(&path, permissions).unwrap();
        for &io in Io::ALL {
            let mut open = OpenOptions::default();
            (open.io, open.verify, open.warm) = (io, true, true);
            let index = open.open(&path).unwrap();
            assert!(index.search_batch(queries.rows(), &query).unwrap() == right);
            assert_eq!(away.names(), ["другое имя"]);
        }
        assert!(away.read("другое имя") == bytes);
    }
}

#[test]
fn an_open_index_outlives_the_renaming_and_removal_of_its_file() {
    for &io in Io::ALL {
        let folder = Folder::new();
        publish(&folder, "a.lsh", 1, 100);
        let mut index = open_with(&folder.path("a.lsh"), io).unwrap();
        fs::rename(folder.path("a.lsh"), folder.path("b.lsh")).unwrap();
        assert_eq!(version(&index).unwrap(), 1);
        fs::remove_file(folder.path("b.lsh")).unwrap();
        index.refresh().unwrap_err();
        index.verify().unwrap();
        assert_eq!(version(&index).unwrap(), 1);
    }
}

#[test]
fn a_reader_keeps_its_snapshot_until_it_refreshes() {
    for &io in Io::ALL {
        let folder = Folder::new();
        publish(&folder, "a.lsh", 1, 100);
        let mut index = open_with(&folder.path("a.lsh"), io).unwrap();
        let clone = index.clone();
        assert!(!index.refresh().unwrap());
        publish(&folder, "a.lsh", 2, 50);
        assert_eq!((version(&index).unwrap(), index.len()), (1, 100));
        assert!(index.refresh().unwrap());
        assert_eq!((version(&index).unwrap(), index.len(), version(&clone).unwrap()), (2, 50, 1));
        assert!(!index.refresh().unwrap());
    }
}

#[test]
fn refresh_keeps_the_old_snapshot_if_the_new_file_is_damaged() {
    let folder = Folder::new();
    publish(&folder, "a.lsh", 1, 100);
    publish(&folder, "new.lsh", 2, 9000);
    let (mut index, sound) = (Index::open(folder.path("a.lsh")).unwrap(), folder.read("new.lsh"));
    let mut flipped = sound.clone();
    flipped[sound.len() / 2] ^= 1;
    for damaged in [&flipped[..], &sound[..sound.len() - 1], &[]] {
        fs::rename(folder.write("upload", damaged), folder.path("a.lsh")).unwrap();
        assert!(matches!(index.refresh(), Err(Error::Corrupt { .. })));
        assert_eq!(version(&index).unwrap(), 1);
    }
    fs::rename(folder.path("new.lsh"), folder.path("a.lsh")).unwrap();
    assert!(index.refresh().unwrap());
}

#[test]
fn a_file_copied_over_an_open_one_gives_an_error_or_the_new_index() {
    for (&io, rows) in Io::ALL.iter().flat_map(|io| [(io, 10), (io, 3000), (io, 9000)]) {
        let folder = Folder::new();
        let (old, new) = (publish(&folder, "a.lsh", 1, 3000), publish(&folder, "new.lsh", 2, rows));
        assert_eq!(new.bytes.cmp(&old.bytes), rows.cmp(&3000));
        let mut index = open_with(&folder.path("a.lsh"), io).unwrap();
        assert_eq!(version(&index).unwrap(), 1);
        folder.write("a.lsh", folder.read("new.lsh"));
        let is_new = [
            version(&index).map(|version| version == 2),
            index.get(&Id::Int(0)).map(|row| row == Some(vec![2.0])),
            index.meta().map(|meta| meta["version"] == "2"),
            index.info().map(|info| info.digest == new.digest),
            index.verify().map(|()| index.digest() == new.digest),
        ];
        for outcome in is_new {
            assert!(matches!(outcome, Ok(true) | Err(Error::Changed { .. })), "{io}, {rows} rows: {outcome:?}");
        }
        index.refresh().unwrap();
        assert_eq!(version(&index).unwrap(), 2);
    }
}

#[test]
fn a_copy_that_is_still_under_way_gives_an_error_and_no_signal() {
    for &io in Io::ALL {
        let folder = Folder::new();
        publish(&folder, "a.lsh", 1, 9000);
        let (index, bytes) = (open_with(&folder.path("a.lsh"), io).unwrap(), folder.read("a.lsh"));
        for copied in [0, 64, 8192] {
            folder.write("a.lsh", &bytes[..copied]);
            assert_mentions(version(&index).unwrap_err(), &["a.lsh", "overwritten"]);
        }
    }
}

#[test]
fn an_index_with_other_metadata_is_refused_on_opening_and_on_refreshing() {
    let folder = Folder::new();
    publish(&folder, "a.lsh", 1, 10);
    let expecting = |key: &str, value: &str| {
        let mut options = OpenOptions::default();
        options.expect.insert(key.into(), value.into());
        options.open(folder.path("a.lsh"))
    };
    assert_refused(expecting("version", "2"), &["\"version\" is \"1\", not \"2\""]);
    assert_refused(expecting("model", ""), &["\"model\" is not set"]);
    let mut index = expecting("version", "1").unwrap();
    publish(&folder, "a.lsh", 2, 10);
    assert!(matches!(index.refresh(), Err(Error::Unexpected { .. })));
    assert_eq!(version(&index).unwrap(), 1);
}

#[test]
fn a_digest_tells_a_stale_file_from_the_one_meant() {
    let folder = Folder::new();
    let [stale, meant] = [("stale.lsh", 1), ("meant.lsh", 2)].map(|(name, v)| publish(&folder, name, v, 10).digest);
    let mut options = OpenOptions::default();
    options.digest = Some(meant.to_string().parse().unwrap());
    assert_eq!(options.open(folder.path("meant.lsh")).unwrap().digest(), meant);
    assert_refused(options.open(folder.path("stale.lsh")), &[&stale.to_string(), &meant.to_string()]);
}

#[test]
fn a_second_writer_is_told_who_holds_the_lock_and_does_not_disturb_the_first() {
    let (folder, data) = (Folder::new(), Data::gaussian(10, 2, 1));
    let mut first = Builder::create(folder.path("a.lsh"), 2, &l2()).unwrap();
    first.add(data.rows()).unwrap();
    let error = build(&folder.path("a.lsh"), &data, None, &l2()).unwrap_err();
    assert!(matches!(error, Error::Locked { .. }), "{error:?}");
    assert_mentions(error, &[&format!("process {}", std::process::id())]);
    publish(&folder, "beside.lsh", 1, 10);
    assert_eq!(first.finish().unwrap().digest, Index::open(folder.path("a.lsh")).unwrap().digest());
    publish(&folder, "a.lsh", 2, 10);
    assert_eq!(folder.names(), ["a.lsh", "beside.lsh"]);
}

#[test]
fn writers_that_race_each_publish_a_whole_file_or_are_refused() {
    let folder = Folder::new();
    let write = |seed| {
        for _ in 0..25 {
            match build(&folder.path("a.lsh"), &Data::gaussian(20, 2, seed), None, &l2()) {
                Ok(_) => Index::open(folder.path("a.lsh")).unwrap().verify().unwrap(),
                Err(error) => assert!(matches!(error, Error::Locked { .. }), "{error:?}"),
            }
        }
    };
    std::thread::scope(|scope| (0..3).for_each(|seed| drop(scope.spawn(move || write(seed)))));
    assert_eq!(folder.names(), ["a.lsh"]);
}

#[test]
fn a_dropped_builder_leaves_nothing() {
    let folder = Folder::new();
    let mut builder = Builder::create(folder.path("a.lsh"), 2, &l2()).unwrap();
    builder.add(Data::gaussian(10, 2, 1).rows()).unwrap();
    assert!(!folder.path("a.lsh").exists());
    drop(builder);
    assert_eq!(folder.names(), [""; 0]);
}

#[test]
fn the_longest_file_name_can_be_built() {
    let (folder, name) = (Folder::new(), format!("{}a.lsh", "é".repeat(125)));
    publish(&folder, &name, 1, 10);
    assert_eq!(folder.names(), [name]);
}

/// Lets `reports` reports pass, and stops the job at the next.
fn stop_after(reports: usize) -> impl Progress {
    let seen = AtomicUsize::new(0);
    move |_, _, _| {
        if seen.fetch_add(1, Relaxed) == reports { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

#[test]
fn a_build_that_is_interrupted_early_or_late_leaves_the_old_index() {
    let (folder, data) = (Folder::new(), Data::clustered(300, 8, 1));
    publish(&folder, "a.lsh", 1, 10);
    for options in every_recipe() {
        let before = folder.read("a.lsh");
        for reports in (0..).map(|step| step * step) {
            let mut builder = Builder::create(folder.path("a.lsh"), 8, &options).unwrap();
            builder.add(data.rows()).unwrap();
            let outcome = builder.progress(stop_after(reports)).finish();
            assert_eq!(folder.names(), ["a.lsh"]);
            if outcome.is_ok() {
                assert!(reports >= 3, "only {reports} chances to interrupt");
                break;
            }
            assert!(matches!(outcome, Err(Error::Interrupted)) && folder.read("a.lsh") == before, "{outcome:?}");
        }
    }
}

#[test]
fn a_batch_and_a_verification_can_be_interrupted() {
    let (folder, data) = (Folder::new(), Data::gaussian(100, 2, 1));
    let index = folder.index("a.lsh", &data, &l2());
    assert!(matches!(index.verify_with_progress(stop_after(0)), Err(Error::Interrupted)));
    let query = Query::nearest(1).progress(stop_after(0));
    assert!(matches!(index.search_batch(data.rows(), &query), Err(Error::Interrupted)));
}

#[test]
fn progress_comes_on_the_calling_thread_stage_by_stage_and_within_its_total() {
    let (folder, data, caller) = (Folder::new(), Data::clustered(3000, 8, 1), std::thread::current().id());
    let (reports, mut options) = (Arc::new(Mutex::new(Vec::new())), l2());
    let heard = reports.clone();
    options.threads = 2;
    let mut builder =
        Builder::create(folder.path("a.lsh"), 8, &options).unwrap().progress(move |stage, done, total| {
            assert!(done <= total && std::thread::current().id() == caller, "{stage}: {done} of {total}");
            heard.lock().unwrap().push(stage);
            ControlFlow::Continue(())
        });
    builder.add(data.rows()).unwrap();
    builder.finish().unwrap();
    let mut stages = reports.lock().unwrap().clone();
    stages.dedup();
    assert_eq!(stages, [Stage::Training, Stage::Hashing, Stage::Writing, Stage::Calibrating]);
}

/// Its segments are moved past a hole of 4 GiB, which takes no room on the disk.
#[cfg(unix)]
#[test]
fn a_file_over_four_gibibytes_opens_verifies_and_answers() {
    use std::os::unix::fs::FileExt;

    use crate::support::reseal::{directory, reseal};
    const HOLE: u64 = 1 << 32;
    let (folder, data) = (Folder::new(), Data::clustered(500, 8, 1));
    let (small, mut bytes) = (folder.index("small.lsh", &data, &l2()), folder.read("small.lsh"));
    let (entries, footer) = (directory(&bytes).unwrap(), bytes.len() - 64);
    let raise = |field: &mut [u8]| {
        let raised = u64::from_le_bytes(*field.first_chunk().unwrap()) + HOLE;
        field[..8].copy_from_slice(&raised.to_le_bytes());
    };
    bytes[entries].chunks_mut(32).for_each(|entry| raise(&mut entry[8..]));
    reseal(&mut bytes);
    raise(&mut bytes[16..]);
    let (mut digest, zeros) = (blake3::Hasher::new(), vec![0; 1 << 20]);
    (0..HOLE >> 20).for_each(|_| _ = digest.update(&zeros));
    let digest = digest.update(&bytes[64..footer]).finalize();
    for (start, at) in [(0, 24), (footer, 8)] {
        bytes[start + at..][..32].copy_from_slice(digest.as_bytes());
        let sum = crc32fast::hash(&bytes[start..start + 60]);
        bytes[start + 60..][..4].copy_from_slice(&sum.to_le_bytes());
    }
    let file = std::fs::File::create(folder.path("large.lsh")).unwrap();
    file.write_all_at(&bytes[..64], 0).and_then(|()| file.write_all_at(&bytes[64..], 64 + HOLE)).unwrap();

    let query = Query::nearest(5).route(lshdb::Route::Buckets);
    for &io in Io::ALL {
        let large = open_with(&folder.path("large.lsh"), io).unwrap();
        assert_eq!(large.search_batch(data.rows(), &query).unwrap(), small.search_batch(data.rows(), &query).unwrap());
    }
    Index::open(folder.path("large.lsh")).unwrap().verify().unwrap();
}
