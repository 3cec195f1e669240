//! Seeded damage of the kinds that disks and networks do: no crash, and no silent change.

use std::fs;
use std::path::Path;

use lshdb::{Batch, Column, Error, Found, Index, Io, Query, Records, Result, Route, Store};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::damage::{layouts, overwrite};
use crate::support::texts::{Author, LATIN};
use crate::support::{Data, Folder, l2, open_with, saving, text_ids, unheard};

const DAMAGES: usize = 10_000;

/// Changes `bytes` at or about a place where they are not zero, since much of a catalog is unused.
fn damage(bytes: &mut Vec<u8>, foreign: &[u8], rng: &mut ChaCha8Rng) {
    let len = bytes.len();
    let at = std::iter::repeat_with(|| rng.random_range(0..len)).find(|&at| bytes[at] != 0).unwrap();
    let size = [8, 512, 4096][rng.random_range(0..3)].min(len / 2);
    let block = at / size * size..len.min(at / size * size + size);
    let other = rng.random_range(0..len / size) * size;
    match rng.random_range(0..12) {
        0 | 1 => bytes[at] ^= 1 << rng.random_range(0..8),
        2 => (0..8).for_each(|_| bytes[rng.random_range(0..len)] = rng.random()),
        3 => rng.fill(&mut bytes[block]),
        4 => bytes[block].fill(0),
        5 => bytes[block].fill(0xff),
        6 => bytes.copy_within(other..other + block.len(), block.start),
        7 => bytes[block.clone()]
            .iter_mut()
            .zip(foreign.iter().cycle().skip(block.start))
            .for_each(|(to, from)| *to = *from),
        8 => bytes.truncate(at),
        9 => bytes.extend_from_within(block),
        10 => bytes.insert(at, b'\r'),
        _ => _ = bytes.remove(at),
    }
}

fn replace(path: &Path, bytes: &[u8]) {
    overwrite(path, 0, bytes);
    fs::File::options().write(true).open(path).unwrap().set_len(bytes.len() as u64).unwrap();
}

fn content(index: &Index) -> Result<Records> {
    let mut all = Records::default();
    let take = |records| {
        all.append(records);
        Ok(())
    };
    index.records(take).map(|()| all)
}

fn answers(index: &Index, rows: &Records) -> Result<Vec<Found>> {
    index.search_batch(rows.batch()?.content().slice(0..2), &Query::nearest(3).route(Route::Buckets).select(["n"]))
}

/// Returns whether it is the error.
#[track_caller]
fn is_error_or<T: PartialEq>(sound: &T, found: Result<T>, case: usize) -> bool {
    match found {
        Ok(found) => assert!(found == *sound, "damage {case} changed an answer"),
        Err(Error::Corrupt { .. } | Error::NotAnIndex { .. }) => return true,
        Err(other) => panic!("damage {case}: {other:?}"),
    }
    false
}

fn rows(is_text: bool, count: usize, seed: u64) -> Records {
    let (data, mut author, ids) = (Data::clustered(count, 12, seed), Author::new(seed), text_ids(count));
    let texts: Vec<_> = (0..count).map(|_| author.text(LATIN, 30).into()).collect();
    let batch = if is_text { Batch::from(&texts[..]) } else { Batch::from(data.rows()) };
    batch.ids(&ids).payloads(&[Column::new("n", (0..count).map(|row| row.to_string()))]).into()
}

#[test]
fn ten_thousand_damages_to_a_file() {
    let (folder, layouts, mut rng) = (Folder::new(), layouts(), ChaCha8Rng::seed_from_u64(1));
    for mut options in layouts.clone() {
        (options.recipe.tables, options.recipe.code_bits) = (Some(2), Some(32));
        let [_, rows] = [("other", 2), ("a", 1)].map(|(name, seed)| {
            let rows = rows(options.recipe.metric == lshdb::Metric::Jaccard, 200, seed);
            folder.index_of(name, rows.batch().unwrap(), &options);
            rows
        });
        let (path, sound, foreign) = (folder.path("a"), folder.read("a"), folder.read("other"));
        let found = answers(&Index::open(&path).unwrap(), &rows).unwrap();
        for case in 0..DAMAGES.div_ceil(layouts.len()) {
            let mut bytes = sound.clone();
            while bytes == sound {
                damage(&mut bytes, &foreign, &mut rng);
            }
            replace(&path, &bytes);
            let open = || open_with(&path, Io::ALL[case % 2]);
            is_error_or(&found, open().and_then(|index| answers(&index, &rows)), case);
            is_error_or(&rows, open().and_then(|index| content(&index)), case);
            assert!(is_error_or(&(), open().and_then(|index| index.verify()), case), "damage {case} passes for sound");
            if case % 50 == 0 {
                assert_rescues_only_true_rows(&folder, &rows);
            }
        }
    }
}

fn assert_rescues_only_true_rows(folder: &Folder, rows: &Records) {
    let salvaged = match lshdb::salvage(folder.path("a"), folder.path("rescued"), &saving(true), unheard) {
        Err(Error::Unsalvageable { .. } | Error::NotAnIndex { .. }) => return,
        salvaged => salvaged.unwrap(),
    };
    assert_eq!(salvaged.built.rows + salvaged.lost.len(), rows.len());
    let rescued = content(&Index::open(folder.path("rescued")).unwrap()).unwrap();
    for (row, id) in rescued.ids.iter().flatten().enumerate() {
        let original = rows.ids.iter().flatten().position(|other| other == id).unwrap();
        assert_eq!(crate::support::golden::content(&rescued, row), crate::support::golden::content(rows, original));
    }
}

fn damage_a_store(seed: u64, is_killed: bool) {
    let (folder, mut options, all) = (Folder::new(), l2(), rows(false, 60, 1));
    options.store = true;
    let [store, _] = [("live", 1), ("other", 2)].map(|(name, seed)| {
        let rows = rows(false, 60, seed);
        folder.index_of(name, rows.batch().unwrap(), &options);
        let store = Store::open(folder.path(name)).unwrap();
        store.delete(&text_ids(5)).unwrap();
        store
            .upsert(Batch::from(rows.batch().unwrap().content().slice(0..2)).ids(&["é9".into(), "new".into()]))
            .unwrap();
        store
    });
    let files = |name: &str| {
        let mut paths: Vec<_> = fs::read_dir(folder.path(name)).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|ending| ending == "lsh" || ending == "redb"));
        paths.sort();
        paths.into_iter().map(|path| (fs::read(&path).unwrap(), path)).collect::<Vec<_>>()
    };
    // The files of a live writer are what it would leave if it were killed.
    let (index, live) = (store.index().unwrap(), files("live"));
    let (sound, found) = (content(&index).unwrap(), answers(&index, &all).unwrap());
    drop((index, store));
    let (own, foreign, mut rng) =
        (if is_killed { live } else { files("live") }, files("other"), ChaCha8Rng::seed_from_u64(seed));
    let mut errors = [0; 2];
    for case in 0..DAMAGES / 2 {
        // Two in three are to the catalog.
        let (which, mut bytes) = (case % 3 / 2, own[case % 3 / 2].0.clone());
        while bytes == own[which].0 {
            damage(&mut bytes, &foreign[which].0, &mut rng);
        }
        own.iter()
            .enumerate()
            .for_each(|(file, (sound, path))| replace(path, if file == which { &bytes } else { sound }));
        let opened = if case % 100 < 3 {
            Store::open(folder.path("live")).and_then(|store| store.index())
        } else {
            Index::open(folder.path("live"))
        };
        let read = opened.and_then(|index| {
            is_error_or(&found, answers(&index, &all), case);
            content(&index)
        });
        errors[which] += usize::from(is_error_or(&sound, read, case));
    }
    assert!(errors.iter().all(|&errors| errors > DAMAGES / 20), "too little was hit: {errors:?}");
}

#[test]
fn five_thousand_damages_to_a_store_that_was_closed() {
    damage_a_store(1, false);
}

#[test]
fn five_thousand_damages_to_a_store_whose_writer_was_killed() {
    damage_a_store(2, true);
}
