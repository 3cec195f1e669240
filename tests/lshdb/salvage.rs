//! `salvage` rescues every intact row, and `verify_deeply` finds what checksums cannot.

use std::fs;

use lshdb::{Batch, BuildOptions, Column, Error, Id, Index, Result, Salvaged, Store, salvage};
use serde_json::Value;

use crate::damage::{Specimen, layouts, overwrite};
use crate::support::reseal::{directory, reseal};
use crate::support::{Data, Folder, assert_mentions, assert_refused, golden, l2, saving, text_ids, unheard};

const ROWS: usize = 3000;
/// 64 rows fill a block.
const DIM: usize = 16;

fn sound(folder: &Folder, name: &str, has_ids: bool, store: bool) -> Index {
    let (data, ids, mut options) = (Data::clustered(ROWS, DIM, 1), text_ids(ROWS), l2());
    let payloads = [Column::new("note", (0..ROWS).map(|row| format!("note {row}")))];
    let batch = Batch::from(data.rows()).payloads(&payloads);
    (options.meta, options.store) = ([("model".to_owned(), "one".to_owned())].into(), store);
    folder.index_of(name, if has_ids { batch.ids(&ids) } else { batch }, &options)
}

fn span(index: &Index, segment: &str) -> std::ops::Range<usize> {
    let found = index.info().unwrap().segments.into_iter().find(|found| found.name == segment).unwrap();
    found.offset as usize..(found.offset + found.bytes) as usize
}

fn flipped(folder: &Folder, places: &[usize]) -> Vec<u8> {
    let mut bytes = folder.read("a.lsh");
    places.iter().for_each(|&at| bytes[at] ^= 4);
    bytes
}

fn rescue(folder: &Folder, bytes: &[u8]) -> Result<(Salvaged, Vec<Value>)> {
    let salvaged = salvage(folder.write("damaged", bytes), folder.path("new"), &saving(true), unheard)?;
    assert!(folder.read("damaged") == bytes);
    Ok((salvaged, golden::rows(&Index::open(folder.path("new"))?)))
}

#[test]
fn damage_to_what_can_be_made_again_loses_nothing() {
    let folder = Folder::new();
    let (index, whole) = (sound(&folder, "a.lsh", false, false), folder.read("a.lsh"));
    let spared = [
        "parameters",
        "postings of table 0",
        "postings of table 1",
        "ordinals",
        "id order",
        "fixed efforts",
        "calibration",
    ];
    let places = spared.map(|segment| span(&index, segment).start + 9).into_iter();
    let places = places.chain([0, 20, span(&index, "vectors").end + 5, whole.len() - 64, whole.len() - 1]);
    for damaged in places.map(|at| flipped(&folder, &[at])).chain([[&whole[..], b"more"].concat()]) {
        let (salvaged, _) = rescue(&folder, &damaged).unwrap();
        assert_eq!((salvaged.built.digest, salvaged.lost, salvaged.notes), (index.digest(), vec![], vec![]));
    }
}

#[test]
fn the_rows_of_a_damaged_block_are_listed_and_all_others_are_rescued() {
    let folder = Folder::new();
    let index = sound(&folder, "a.lsh", true, false);
    for (segment, at, least, most) in
        [("vectors", 5000, 64, 64), ("payloads of column 0", 9000, 512, 513), ("ids", 30_000, 600, 900)]
    {
        let (salvaged, rows) = rescue(&folder, &flipped(&folder, &[span(&index, segment).start + at])).unwrap();
        assert!((least..=most).contains(&salvaged.lost.len()), "{segment}: {}", salvaged.lost.len());
        let mut rest = golden::rows(&index);
        for lost in salvaged.lost.iter().rev() {
            let row = rest.remove(lost.row.unwrap() as usize);
            assert_eq!(lost.id, (segment != "ids").then(|| Id::from(row["id"].as_str().unwrap())));
        }
        assert!(rows == rest, "{segment}");
    }
}

#[test]
fn a_merge_copies_nothing_that_is_damaged() {
    let folder = Folder::new();
    let index = sound(&folder, "a.lsh", true, false);
    for segment in ["parameters", "postings of table 1", "vectors", "ordinals", "ids", "payloads of column 0"] {
        let damaged = Index::open(folder.write("damaged", flipped(&folder, &[span(&index, segment).end - 9]))).unwrap();
        let merged = Index::merge(&[damaged], folder.path("new"), &saving(true), unheard);
        assert!(matches!(merged, Err(Error::Corrupt { .. })), "{segment}");
    }
    assert_eq!(folder.names(), ["a.lsh", "damaged"]);
}

#[test]
fn what_else_is_lost_is_noted() {
    let folder = Folder::new();
    let index = sound(&folder, "a.lsh", true, false);
    let places = ["metadata", "column names", "ordinals"].map(|segment| span(&index, segment).start);
    let (salvaged, rows) = rescue(&folder, &flipped(&folder, &places)).unwrap();
    assert_mentions(salvaged.notes.join("\n"), &["metadata", "names of the columns", "order of 1024 rows"]);
    assert_eq!((rows.len(), salvaged.lost.len()), (ROWS, 0));
    assert!(
        rows.iter().all(|row| row["payload"]["column_1"]["text"] == row["id"].as_str().unwrap().replace('é', "note "))
    );
}

#[test]
fn a_file_that_no_longer_says_where_its_rows_are_is_refused() {
    let folder = Folder::new();
    let (index, whole) = (sound(&folder, "a.lsh", false, false), folder.read("a.lsh"));
    let [manifest, kind] = [span(&index, "manifest").start, directory(&whole).unwrap().start + 3 * 32];
    for damaged in [&flipped(&folder, &[manifest]), &flipped(&folder, &[kind]), &whole[..whole.len() / 2], &[]] {
        assert!(matches!(rescue(&folder, damaged), Err(Error::Unsalvageable { .. })));
    }
    assert_refused(salvage(folder.path("a.lsh"), folder.path("a.lsh"), &saving(true), unheard), &["itself"]);
    assert_eq!(folder.names(), ["a.lsh", "damaged"]);
}

#[test]
fn a_store_keeps_its_deletes_and_unsealed_rows_and_names_a_part_that_is_gone() {
    let (folder, fresh) = (Folder::new(), Data::gaussian(2, DIM, 2));
    let index = sound(&folder, "live", true, true);
    let (store, part) = (Store::open(folder.path("live")).unwrap(), index.info().unwrap().parts[0].name.clone());
    store.delete(&text_ids(500)).unwrap();
    store.upsert(Batch::from(fresh.rows()).ids(&["é700".into(), "new".into()])).unwrap();
    let (mut rest, file) = (golden::rows(&store.index().unwrap()), folder.path("live").join(&part));
    store.close().unwrap();
    let rescue = || salvage(folder.path("live"), folder.path("new"), &saving(true), unheard);

    overwrite(&file, span(&index, "vectors").start, b"damage");
    let lost = rescue().unwrap().lost;
    assert!((1..64).contains(&lost.len()) && lost.iter().all(|lost| lost.part.as_ref() == Some(&part)));
    rest.retain(|row| lost.iter().all(|lost| row["id"] != lost.id.as_ref().unwrap().to_string()));
    assert!(golden::rows(&Index::open(folder.path("new")).unwrap()) == rest);

    fs::remove_file(file).unwrap();
    let salvaged = rescue().unwrap();
    assert_eq!(salvaged.built.rows, 2);
    assert_mentions(&salvaged.notes[0], &[&part, "lost"]);
    // Without the catalog, nothing says which rows were deleted.
    folder.write("live/catalog.redb", "damage");
    assert!(matches!(rescue(), Err(Error::Unsalvageable { .. })));
}

#[test]
fn a_deep_check_finds_segments_that_disagree_although_their_checksums_hold() {
    let forge = |options: &BuildOptions, segment: &str, change: fn(&mut [u8])| {
        let specimen = Specimen::small(options);
        let (path, mut bytes, label) = (specimen.path.clone(), specimen.bytes.clone(), &specimen.label);
        let index = Index::open(&path).unwrap();
        index.verify_deeply(1, None, unheard).unwrap();
        change(&mut bytes[span(&index, segment)]);
        reseal(&mut bytes);
        drop(index);
        overwrite(&path, 0, &bytes);
        let forged = Index::open(&path).unwrap();
        forged.verify().unwrap();
        assert!(matches!(forged.verify_deeply(1, None, unheard), Err(Error::Corrupt { .. })), "{label}: {segment}");
    };
    for options in layouts() {
        forge(&options, "postings of table 1", |bytes| bytes[64] ^= 1);
        forge(&options, "ordinals", |bytes| bytes.copy_within(0..4, 4));
        forge(&options, "id order", |bytes| bytes.rotate_left(4));
        forge(&options, "id filter", |bytes| bytes.fill(0));
        if options.recipe.metric != lshdb::Metric::Jaccard {
            forge(&options, "vectors", |bytes| bytes.rotate_left(12));
        }
        if options.recipe.family != lshdb::Family::Voronoi {
            forge(&options, "codes", |bytes| bytes[0] ^= 1);
        }
    }
}

#[cfg(feature = "cli")]
#[test]
fn the_command_lists_the_lost_rows() {
    let folder = Folder::new();
    let index = sound(&folder, "a.lsh", true, false);
    folder.write("damaged", flipped(&folder, &[span(&index, "vectors").start]));
    folder.run("verify damaged").fails(3, &["lshdb salvage"]);
    let lost = folder.run("salvage damaged -o new").succeeds();
    assert!(lost.len() == 64 && lost.iter().all(|lost| lost["id"] == format!("é{}", lost["row"])));
    assert_eq!(folder.run("verify new").succeeds()[0]["rows"], ROWS - 64);
    folder.write("damaged", &folder.read("a.lsh")[..1000]);
    folder.run("salvage damaged -o other").fails(3, &["truncated", "nothing can be rescued"]);
}
