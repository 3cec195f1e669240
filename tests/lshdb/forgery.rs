//! Content altered with its checksums repaired: an error or an answer, but no panic, hang or large allocation.

use std::panic::{AssertUnwindSafe, catch_unwind};

use lshdb::{Batch, Content, Filter, Id, Index, Io, Query, Records};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::damage::{Specimen, layouts, overwrite};
use crate::support::reseal::{directory, reseal};
use crate::support::{Data, Folder, allocations, every_route, l2, open_with, saving, unheard};

/// Over a hundred times the size of the files.
const LARGE_ALLOCATION: usize = 1 << 20;

fn make_every_call(index: &Index, query: Content, with_batch: bool) {
    for route in every_route(3) {
        let _ = index.search_batch(query, &route);
    }
    if with_batch {
        let mut many = Records::default();
        (0..24).for_each(|_| many.append(Batch::from(query).into()));
        let _ = index.search_batch(many.batch().unwrap().content(), &Query::nearest(2).threads(1));
        let _ = index.search_batch(query, &Query::nearest(2).filter(Filter::ids(["é7".into()])).select(["note"]));
    }
    let _ =
        (index.get(&Id::from("é7")), index.get(&Id::Int(7)), index.records(|_| Ok(())), index.info(), index.verify());
}

/// Returns whether the forged file opened.
fn survives(specimen: &Specimen, changes: &[(usize, &[u8])], round: usize) -> bool {
    let mut bytes = specimen.bytes.clone();
    for &(at, change) in changes {
        bytes[at..].iter_mut().zip(change).for_each(|(byte, new)| *byte = *new);
    }
    reseal(&mut bytes);
    overwrite(&specimen.path, 0, &bytes);
    let (io, mut opened) = (if round.is_multiple_of(7) { Io::Pread } else { Io::Mmap }, false);
    let use_it = || {
        if let Ok(index) = open_with(&specimen.path, io) {
            opened = true;
            make_every_call(&index, specimen.queries.batch().unwrap().content().slice(0..1), round.is_multiple_of(5));
        }
    };
    let largest = catch_unwind(AssertUnwindSafe(|| allocations::largest_during(use_it)));
    if round.is_multiple_of(97) {
        let rewrite = || {
            let output = specimen.path.with_extension("new");
            let _ = lshdb::salvage(&specimen.path, &output, &saving(true), unheard);
            let Ok(index) = open_with(&specimen.path, io) else { return };
            let _ = (index.verify_deeply(1, None, unheard), Index::merge(&[index], &output, &saving(true), unheard));
        };
        assert!(catch_unwind(AssertUnwindSafe(rewrite)).is_ok(), "{}: a panic after {changes:?}", specimen.label);
    }
    let largest = largest.unwrap_or_else(|_| panic!("{}, {io}: a panic after {changes:?}", specimen.label));
    assert!(largest < LARGE_ALLOCATION, "{}: {largest} bytes allocated after {changes:?}", specimen.label);
    opened
}

#[test]
fn resealing_a_sound_file_changes_nothing_and_makes_an_altered_one_verify() {
    let folder = Folder::new();
    let info = folder.index("a.lsh", &Data::gaussian(500, 16, 1), &l2()).info().unwrap();
    let mut bytes = folder.read("a.lsh");
    reseal(&mut bytes);
    assert!(bytes == folder.read("a.lsh"));

    bytes[info.segments.iter().find(|segment| segment.name == "vectors").unwrap().offset as usize + 8192] ^= 1;
    reseal(&mut bytes);
    let forged = Index::open(folder.write("forged.lsh", &bytes)).unwrap();
    forged.verify().unwrap();
    assert_ne!(forged.digest(), info.digest);
}

#[test]
fn resealing_takes_any_bytes() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for len in 0..2000 {
        let mut bytes: Vec<u8> = (0..len).map(|_| if rng.random_bool(0.8) { 0 } else { rng.random() }).collect();
        reseal(&mut bytes);
        reseal(&mut vec![0xff; len]);
    }
}

#[test]
fn forged_counts_and_offsets_do_no_harm() {
    // Small and large counts, as fixed-width integers and as varints.
    let values: [&[u8]; 7] = [&[0], &[1], &[2], &[0x7f], &[0xff; 4], &[0xff, 0xff, 0xff, 0x7f], &[0xff; 8]];
    for specimen in layouts().iter().map(Specimen::small) {
        let heads =
            specimen.info.segments.iter().flat_map(|s| s.offset as usize..(s.offset + s.bytes.min(40)) as usize);
        let tail = directory(&specimen.bytes).unwrap().start..specimen.bytes.len() - 60;
        let changes: Vec<_> = (8..16).chain(heads).chain(tail).flat_map(|at| values.map(|value| (at, value))).collect();
        let opened = changes.iter().zip(0..).filter(|&(&change, round)| survives(&specimen, &[change], round)).count();
        assert!(opened > changes.len() / 4, "{}: the forgeries do not get past the checksums", specimen.label);
    }
}

#[test]
fn forged_values_anywhere_do_no_harm() {
    let floats = [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, f32::MIN, -1.0, 1e-44];
    let integers = [0, 1, 39, 40, 1 << 16, 1 << 31, u32::MAX - 1, u32::MAX];
    let words = [floats.map(f32::to_le_bytes), integers.map(u32::to_le_bytes)].concat();
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for specimen in layouts().iter().map(Specimen::small) {
        for round in 0..2000 {
            let segment = &specimen.info.segments[round % specimen.info.segments.len()];
            // Records are packed, so a value in one can start at any byte.
            let step = if ["parameters", "calibration", "manifest"].contains(&&*segment.name) { 1 } else { 4 };
            let change = |_| {
                let at = segment.offset + rng.random_range(0..segment.bytes.max(1)) / step * step;
                (at as usize, &words[rng.random_range(0..words.len())][..])
            };
            let changes: Vec<_> = (0..=round % 3).map(change).collect();
            survives(&specimen, &changes, round / 3);
        }
    }
}
