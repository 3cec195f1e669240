//! A damaged file gives an error that says where the damage is, or the undamaged answer.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use lshdb::{
    Batch, BuildOptions, Column, Damage, Document, Error, Found, Id, Index, Info, Io, Metric, OpenOptions, Query,
    Records, Result, Route,
};

use crate::support::reseal::{directory, reseal};
use crate::support::texts::{minhash, set};
use crate::support::{Data, Folder, assert_mentions, every_recipe, l2, label, open_with, text_ids};

const BLOCK: usize = 4096;

/// A sound index with string ids and metadata, and what it answers. That of `minhash` has payloads too.
pub struct Specimen {
    _folder: Folder,
    pub path: PathBuf,
    pub label: String,
    pub bytes: Vec<u8>,
    pub info: Info,
    pub queries: Records,
    answers: Vec<Found>,
    row: Row,
}

type Row = (Option<Vec<f32>>, Option<Document>);

fn one_row(index: &Index) -> Result<Row> {
    let id = &Id::from("é7");
    Ok(if index.dim() > 0 { (index.get(id)?, None) } else { (None, index.get_document(id)?) })
}

/// The rows as they are, or under jaccard as texts and sets that are much alike.
fn records(data: &Data, metric: Metric) -> Records {
    if metric != Metric::Jaccard {
        return Batch::from(data.rows()).into();
    }
    let document = |(row, values): (usize, &[f32])| match row % 4 {
        3 => set([1, 2, values[0].to_bits().into()]),
        _ => Document::Text(format!("one specimen {}", values[0].to_bits() % 10)),
    };
    let documents: Vec<Document> = data.rows().iter().enumerate().map(document).collect();
    Batch::from(&documents[..]).payloads(&[Column::new("note", (0..data.len()).map(|row| format!("n{row}")))]).into()
}

/// One recipe for each family, and those under inner product, which have a segment of their own.
pub fn layouts() -> Vec<BuildOptions> {
    let mut recipes = every_recipe();
    recipes.dedup_by_key(|options| (options.recipe.family, options.recipe.metric == Metric::Ip));
    recipes.push(minhash());
    recipes
}

fn through_postings(index: &Index, queries: &Records) -> Result<Vec<Found>> {
    let query = Query::nearest(3).route(Route::Buckets).threads(1);
    // So few bands serve only a low recall by themselves.
    let query = if queries.dim == 0 { query.recall(0.1).select(["note"]) } else { query };
    index.search_batch(queries.batch()?.content(), &query)
}

/// Writes in place, which is much quicker than making the file again.
pub fn overwrite(path: &Path, offset: usize, bytes: &[u8]) {
    let mut file = File::options().write(true).open(path).unwrap();
    file.seek(SeekFrom::Start(offset as u64)).unwrap();
    file.write_all(bytes).unwrap();
}

impl Specimen {
    pub fn small(options: &BuildOptions) -> Self {
        Specimen::new(options, 2, Data::clustered(41, 3, 1).hold_out(1))
    }

    fn large(options: &BuildOptions, seed: u64) -> Self {
        Specimen::new(options, 5, Data::clustered(1004, 24, seed).hold_out(4))
    }

    /// Tables, keys and codes are kept small, since the time of a sweep grows with the square of the size.
    fn new(options: &BuildOptions, key_bits: usize, (data, queries): (Data, Data)) -> Self {
        let (folder, mut options) = (Folder::new(), options.clone());
        options.meta.insert("model".into(), "specimen".into());
        (options.recipe.tables, options.recipe.key_bits, options.recipe.code_bits) =
            (Some(2), Some(key_bits), Some(32));
        let (path, ids) = (folder.path("specimen.lsh"), text_ids(data.len()));
        let [rows, queries] = [data, queries].map(|data| records(&data, options.recipe.metric));
        let index = folder.index_of("specimen.lsh", rows.batch().unwrap().ids(&ids), &options);
        index.verify().unwrap();
        let answers = through_postings(&index, &queries).unwrap();
        assert!(answers.iter().any(|found| found.work.route == Route::Buckets), "the postings are not searched");
        let (bytes, info) = (fs::read(&path).unwrap(), index.info().unwrap());
        let row = one_row(&index).unwrap();
        Specimen { _folder: folder, path, label: label(&options), bytes, info, queries, answers, row }
    }

    /// Holds the file, as it now is, to the rule for damage. Returns what opening or verifying it found, and whether
    /// a search of an index that opened met the damage.
    fn assert_caught(&self, io: Io, what: &str) -> (Damage, bool) {
        let context = || format!("{}, {io}, {what}", self.label);
        let damage = |error| match error {
            Error::Corrupt { damage, .. } => damage,
            other => panic!("{}: not called damage: {other:?}", context()),
        };
        let index = match open_with(&self.path, io) {
            Ok(index) => index,
            Err(error) => return (damage(error), false),
        };
        let same = [
            through_postings(&index, &self.queries).map(|answers| answers == self.answers),
            one_row(&index).map(|row| row == self.row),
            // It reads every bucket apart, which is slow without a mapping.
            if io == Io::Mmap { index.info().map(|info| info == self.info) } else { Ok(true) },
        ];
        let search_failed = same[0].is_err();
        for (call, same) in ["search", "get", "info"].into_iter().zip(same) {
            assert_ne!(same.map_err(damage), Ok(false), "{}: {call} gave another answer", context());
        }
        (damage(index.verify().expect_err(&context())), search_failed)
    }

    /// The damage must be placed in the block that holds byte `at`, and in its segment.
    fn assert_located(&self, damage: &Damage, at: usize) {
        let (Damage::Checksum { segment, offset } | Damage::Invalid { segment, offset, .. }) = damage else {
            panic!("{}: byte {at} was blamed on {damage:?}", self.label);
        };
        assert!((*offset as usize..*offset as usize + BLOCK).contains(&at), "{}: byte {at}: {damage}", self.label);
        if let Some(holder) = self.info.segments.iter().find(|s| (s.offset..s.offset + s.bytes).contains(&(at as u64)))
        {
            assert_eq!(*segment, holder.name, "{}: byte {at}", self.label);
        }
    }

    /// Puts each of `blocks` at its offset, checks, and repairs the file.
    fn assert_blocks_caught(&self, blocks: &[(usize, &[u8])], what: &str) {
        if blocks.iter().all(|&(at, block)| self.bytes[at..].starts_with(block)) {
            return;
        }
        blocks.iter().for_each(|&(at, block)| overwrite(&self.path, at, block));
        for &io in Io::ALL {
            self.assert_caught(io, &format!("{what} at {}", blocks[0].0));
        }
        blocks.iter().for_each(|&(at, block)| overwrite(&self.path, at, &self.bytes[at..][..block.len()]));
    }
}

fn flip_each_byte(io: Io) {
    for specimen in layouts().iter().map(Specimen::small) {
        let mut failed_searches = 0;
        for (at, &byte) in specimen.bytes.iter().enumerate() {
            overwrite(&specimen.path, at, &[byte ^ (1 << (at % 8))]);
            let (damage, search_failed) = specimen.assert_caught(io, &format!("byte {at} flipped"));
            specimen.assert_located(&damage, at);
            failed_searches += usize::from(search_failed);
            overwrite(&specimen.path, at, &[byte]);
        }
        assert!(failed_searches > specimen.bytes.len() / 8, "{}: the search reads too little", specimen.label);
    }
}

#[test]
fn every_flipped_byte_is_caught_and_located_when_mapped() {
    flip_each_byte(Io::Mmap);
}

#[test]
fn every_flipped_byte_is_caught_and_located_with_pread() {
    flip_each_byte(Io::Pread);
}

#[test]
fn a_file_cut_at_any_length_is_called_truncated_with_both_sizes() {
    for specimen in layouts().iter().map(Specimen::small) {
        let (file, whole) = (File::options().write(true).open(&specimen.path).unwrap(), specimen.bytes.len() as u64);
        for found in (0..whole).rev() {
            file.set_len(found).unwrap();
            let right = match found {
                0 => Damage::Empty,
                1..64 => Damage::Truncated { expected: 64, found },
                _ => Damage::Truncated { expected: whole, found },
            };
            Io::ALL.iter().for_each(|&io| assert_eq!(specimen.assert_caught(io, "cut").0, right));
        }
    }
}

#[test]
fn bytes_added_at_the_end_are_caught() {
    for specimen in layouts().iter().map(Specimen::small) {
        for added in [&b"\n"[..], &[0; BLOCK], &specimen.bytes] {
            fs::write(&specimen.path, [&specimen.bytes, added].concat()).unwrap();
            let expected = specimen.bytes.len() as u64;
            let right = Damage::Extended { expected, found: expected + added.len() as u64 };
            Io::ALL.iter().for_each(|&io| assert_eq!(specimen.assert_caught(io, "extended").0, right));
        }
    }
}

#[test]
fn a_block_that_is_zeroed_swapped_or_from_another_index_is_caught() {
    for options in layouts() {
        let (specimen, other) = (Specimen::large(&options, 1), Specimen::large(&options, 2));
        let blocks: Vec<_> = (0..).step_by(BLOCK).zip(specimen.bytes.chunks(BLOCK)).collect();
        for (&(at, block), foreign) in blocks.iter().zip(other.bytes.chunks(BLOCK)) {
            specimen.assert_blocks_caught(&[(at, &[0; BLOCK][..block.len()])], "zeroed");
            specimen.assert_blocks_caught(&[(at, &foreign[..foreign.len().min(block.len())])], "foreign");
        }
        for pair in blocks.windows(2).filter(|pair| pair[1].1.len() == BLOCK) {
            specimen.assert_blocks_caught(&[(pair[0].0, pair[1].1), (pair[1].0, pair[0].1)], "swapped");
        }
    }
}

#[test]
fn a_segment_from_another_index_is_caught_although_its_own_checksums_come_with_it() {
    let (specimen, other) = (Specimen::large(&l2(), 1), Specimen::large(&l2(), 2));
    let vectors = |of: &Specimen| of.info.segments.iter().find(|segment| segment.name == "vectors").unwrap().clone();
    let (to, from) = (vectors(&specimen), vectors(&other));
    let with_sums = (from.bytes + from.bytes.div_ceil(BLOCK as u64) * 4) as usize;
    overwrite(&specimen.path, to.offset as usize, &other.bytes[from.offset as usize..][..with_sums]);
    Io::ALL.iter().for_each(|&io| assert!(specimen.assert_caught(io, "foreign vectors").1));
}

#[test]
fn damage_is_caught_at_every_level_of_a_deep_checksum_tree() {
    let (folder, data) = (Folder::new(), Data::gaussian(1100, 1024, 1));
    let info = folder.index("deep.lsh", &data, &l2()).info().unwrap();
    let (path, sound) = (folder.path("deep.lsh"), folder.read("deep.lsh"));
    let vectors = info.segments.iter().find(|segment| segment.name == "vectors").unwrap();
    let sums = (vectors.offset + vectors.bytes) as usize;
    for at in [sums - 1, sums, sums + 1100 * 4 - 1, sums + 1100 * 4, sums + 1100 * 4 + 7] {
        overwrite(&path, at, &[!sound[at]]);
        for &io in Io::ALL {
            let index = open_with(&path, io).unwrap();
            assert_mentions(index.search(data.row(0), &Query::nearest(1).exact()).unwrap_err(), &["vectors"]);
            assert_mentions(index.verify().unwrap_err(), &["vectors"]);
        }
        overwrite(&path, at, &[sound[at]]);
    }
}

#[test]
fn the_message_names_file_segment_and_offset() {
    let specimen = Specimen::large(&l2(), 1);
    let postings = specimen.info.segments.iter().find(|segment| segment.name == "postings of table 1").unwrap();
    let block = postings.offset as usize + BLOCK;
    overwrite(&specimen.path, block + 100, &[!specimen.bytes[block + 100]]);
    let mut options = OpenOptions::default();
    options.open(&specimen.path).unwrap();
    options.verify = true;
    let words = ["specimen.lsh", "postings of table 1", &format!("byte {block}")];
    assert_mentions(options.open(&specimen.path).unwrap_err(), &words);
}

#[test]
fn verify_finds_damage_that_came_after_the_index_was_read() {
    for &io in Io::ALL {
        let specimen = Specimen::small(&l2());
        let index = open_with(&specimen.path, io).unwrap();
        index.verify().unwrap();
        through_postings(&index, &specimen.queries).unwrap();
        let at = specimen.bytes.len() / 2;
        overwrite(&specimen.path, at, &[!specimen.bytes[at]]);
        assert!(matches!(index.verify(), Err(Error::Corrupt { .. })));
    }
}

#[test]
fn a_newer_format_asks_for_an_upgrade() {
    let specimen = Specimen::small(&l2());
    let (header_version, segment_version) = (8, directory(&specimen.bytes).unwrap().start + 4);
    for at in [header_version, segment_version] {
        let mut bytes = specimen.bytes.clone();
        bytes[at] = 99;
        reseal(&mut bytes);
        fs::write(&specimen.path, bytes).unwrap();
        let error = Index::open(&specimen.path).unwrap_err();
        assert!(matches!(error, Error::Unsupported { needed: 99, .. }), "{error:?}");
        assert_mentions(error, &["version 99", "upgrade"]);
    }
}

#[test]
fn what_is_not_an_index_is_named_for_what_it_is() {
    let folder = Folder::new();
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 81920\n", "0".repeat(64));
    let files: [(&[u8], &str); 6] = [
        (b"", "empty"),
        (pointer.as_bytes(), "Git LFS pointer"),
        (b"\x93NUMPY\x01\x00", "NumPy array"),
        (b"<!doctype html><title>404</title>", "HTML"),
        (b"\x1f\x8b\x08", "gzip"),
        (&[7; 5000], "another program's file"),
    ];
    for &io in Io::ALL {
        for (bytes, what) in files {
            assert_mentions(open_with(&folder.write("a.lsh", bytes), io).unwrap_err(), &["a.lsh", what]);
        }
        assert_mentions(open_with(folder.root(), io).unwrap_err(), &["directory"]);
        assert_mentions(open_with(&folder.path("absent.lsh"), io).unwrap_err(), &["cannot open", "absent.lsh"]);
    }
}
