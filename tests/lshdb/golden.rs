//! What a released version wrote opens, whole, for ever.

use std::fs;
use std::path::{Path, PathBuf};

use lshdb::{Index, Io, Route, Store};
use serde_json::{Value, json};

use crate::support::{Folder, golden, open_with, unheard};

fn version_1() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("format-spec/golden/v1")
}

fn described(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path.with_extension("json")).unwrap()).unwrap()
}

#[test]
fn every_file_holds_its_rows_and_gives_its_keys_and_answers() {
    let paths = fs::read_dir(version_1()).unwrap().map(|entry| entry.unwrap().path());
    let paths: Vec<_> = paths.filter(|path| path.extension() != Some("json".as_ref())).collect();
    assert_eq!(paths.len(), 16);
    for (path, &io) in paths.iter().flat_map(|path| Io::ALL.iter().map(move |io| (path, io))) {
        let (index, expected) = (open_with(path, io).unwrap(), described(path));
        index.verify_deeply(1, None, unheard).unwrap();
        assert_eq!(
            (json!(index.meta().unwrap()), json!(golden::rows(&index))),
            (expected["meta"].clone(), expected["rows"].clone())
        );
        let cases = expected["queries"].as_array().unwrap();
        assert!(!cases.is_empty());
        for (case, query) in cases.iter().map(|case| (case, golden::parse(case))) {
            assert_eq!(golden::keys(&index, &query), case["keys"], "{path:?}");
            Route::ALL
                .iter()
                .for_each(|&route| assert_eq!(golden::answer(&index, &query, route), case["nearest"], "{path:?}"));
        }
    }
}

#[test]
fn the_store_still_takes_writes() {
    let (folder, original) = (Folder::new(), version_1().join("store"));
    for file in fs::read_dir(&original).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), folder.root().join(file.file_name())).unwrap();
    }
    let store = Store::open(folder.root()).unwrap();
    store.delete(&["000-é".into()]).unwrap();
    store.compact(false).and_then(|()| store.close()).unwrap();
    assert_eq!(
        golden::rows(&Index::open(folder.root()).unwrap()),
        described(&original)["rows"].as_array().unwrap()[1..]
    );
}

#[test]
fn an_upgrade_keeps_every_row_and_answer_and_a_second_one_changes_nothing() {
    let paths = fs::read_dir(version_1()).unwrap().map(|entry| entry.unwrap().path());
    for original in paths.filter(|path| path.extension() != Some("json".as_ref())) {
        let (folder, expected) = (Folder::new(), described(&original));
        let path = if original.is_dir() { folder.root().to_owned() } else { folder.path("a.lsh") };
        match fs::read_dir(&original) {
            Ok(files) => files.flatten().for_each(|it| _ = fs::copy(it.path(), path.join(it.file_name())).unwrap()),
            Err(_) => _ = fs::copy(&original, &path).unwrap(),
        }
        let (old, upgrade) = (Index::open(&path).unwrap(), || Store::open(&path).unwrap().threads(1).upgrade());
        assert!(old.is_outdated() && upgrade().unwrap(), "{original:?}");
        let index = Index::open(&path).unwrap();
        index.verify_deeply(1, None, unheard).unwrap();
        let kept = |index: &Index| (index.meta().unwrap(), golden::rows(index), index.recipe(), index.next_id());
        assert_eq!(kept(&index), kept(&old), "{original:?}");
        for case in expected["queries"].as_array().unwrap() {
            assert_eq!(golden::answer(&index, &golden::parse(case), Route::Exact), case["nearest"], "{original:?}");
        }
        assert!(!index.is_outdated() && !upgrade().unwrap() && Index::open(&path).unwrap().digest() == index.digest());
    }
}

#[test]
fn the_hex_dump_is_that_of_its_file() {
    let (file, mut listed) = (fs::read(version_1().join("tiny.lsh")).unwrap(), Vec::new());
    let dump = fs::read_to_string(version_1().join("../../dump.md")).unwrap();
    for (offset, rest) in dump.lines().filter_map(|line| line.split_once(": ")).filter(|(offset, _)| offset.len() == 4)
    {
        // What the dump passes over is zeros.
        listed.resize(usize::from_str_radix(offset, 16).unwrap(), 0);
        listed.extend(hex::decode(rest.split("  ").next().unwrap().replace(' ', "")).unwrap());
    }
    assert!(listed == file);
}
