//! What the tables keep of each row. It is made by hashing the row, or copied from a part with the same parameters.

use std::borrow::Borrow;
use std::ops::Range;

use half::bf16;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::spool::Spooled;
use crate::disk::Mapping;
use crate::format::postings::{BlockRow, block_rows, entry_size};
use crate::format::{Manifest, decode_record};
use crate::hash::{Encoder, Hashed, Minhash, Parameters, Posting, Shingler, Tables};
use crate::kernels::Kernel;
use crate::search::{Member, Part};
use crate::spill::{Item, Room, Sorted, Spill};
use crate::types::{Content, Document, Family, Reporter, Result, Stage, Workers};

/// How a row's entry for a `voronoi` table starts. Its code follows. In the other families, an entry is only a bucket.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Coded {
    pub bucket: u32,
    pub scalars: [u8; 4],
    /// At least the length of the residual.
    pub spread: f32,
}

pub fn bucket_of(entry: &[u8]) -> usize {
    entry.first_chunk().map_or(0, |&bucket| u32::from_ne_bytes(bucket) as usize)
}

fn scalars(factor: bf16, offset: bf16) -> [u8; 4] {
    zerocopy::transmute!([factor.to_le_bytes(), offset.to_le_bytes()])
}

/// For each hashed row in input order: its entry for each table, and then any code that the tables share.
pub struct Filings {
    bytes: Mapping,
    entry_bytes: usize,
    row_bytes: usize,
    tables: usize,
}

/// The bytes of an entry, and of the shared code.
fn sizes(manifest: &Manifest) -> (usize, usize) {
    match manifest.family() {
        Family::Voronoi => (size_of::<Coded>() + manifest.shape.code_bits / 8, 0),
        _ => (size_of::<u32>(), manifest.shape.code_bytes()),
    }
}

impl Filings {
    fn new(manifest: &Manifest, spill: Spill) -> Result<Self> {
        let ((entry_bytes, code_bytes), tables) = (sizes(manifest), manifest.shape.tables);
        Ok(Filings { bytes: spill.finish()?, entry_bytes, row_bytes: tables * entry_bytes + code_bytes, tables })
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.bytes.chunks_exact(self.row_bytes)
    }

    pub fn entries(&self, table: usize) -> impl Iterator<Item = &[u8]> {
        self.rows().map(move |row| &row[table * self.entry_bytes..][..self.entry_bytes])
    }

    pub fn shared_codes(&self) -> impl Iterator<Item = &[u8]> {
        self.rows().map(|row| &row[self.tables * self.entry_bytes..])
    }

    pub fn hash(hasher: &Hasher, rows: &Spooled, room: &Room, workers: &Workers, progress: &Reporter) -> Result<Self> {
        let (manifest, mut spill) = (hasher.manifest, Spill::new(room));
        let hash = |range: Range<usize>| {
            let ordinals = range.filter(|&ordinal| rows.is_hashed(ordinal));
            if manifest.dim > 0 {
                return hasher.vectors(ordinals.map(|ordinal| rows.vector(ordinal)));
            }
            hasher.documents(ordinals.filter_map(|ordinal| decode_record::<Document>(rows.bytes(ordinal))))
        };
        let workers = workers.at_most(room.bytes() / rows.memory_per_thread.max(1))?;
        workers.stream(rows.len(), super::piece_rows(manifest), hash, |filed, done| {
            spill.append(&filed[..])?;
            progress.report(Stage::Hashing, done, rows.len())
        })?;
        Filings::new(manifest, spill)
    }

    /// Those of the members' rows. They must all have the parameters and the shape of the first, and not be none.
    pub fn copy(members: &[Member], room: &Room, workers: &Workers, progress: &Reporter) -> Result<Self> {
        let mut spill = Spill::new(room);
        for (done, member) in members.iter().enumerate() {
            progress.report(Stage::Merging, done, members.len())?;
            copy_member(member, room, workers, &mut spill)?;
        }
        Filings::new(&members[0].part().manifest, spill)
    }
}

fn copy_member(member: &Member, room: &Room, workers: &Workers, out: &mut Spill) -> Result<()> {
    let part = member.opened.strict_part()?;
    let (manifest, (entry_bytes, code_bytes)) = (&part.manifest, sizes(&part.manifest));
    let mut ordinals = Spill::new(room);
    part.ordinal_pieces(|_, bytes| ordinals.append(bytes))?;
    let ordinals = ordinals.finish()?;
    // A row's shared code sorts after its entries, as if it were for one more table.
    let key = |position: u32, table: usize| u64::from(ordinals.values::<u32>()[position as usize]) << 16 | table as u64;

    let (mut entries, mut codes) = (Spill::new(room), Spill::new(room));
    for table in 0..manifest.shape.tables {
        each_entry(&part, table, |position, entry| match member.admits(position) {
            true => entries.append(&key(position, table)).and_then(|()| entries.append(entry)),
            false => Ok(()),
        })?;
    }
    for start in (0..manifest.hashed_rows()).step_by(4096).filter(|_| code_bytes > 0) {
        let some = part.codes()?.read(start * code_bytes..manifest.hashed_rows().min(start + 4096) * code_bytes)?;
        for (code, position) in some.chunks(code_bytes).zip(start as u32..).filter(|&(_, at)| member.admits(at)) {
            codes.append(&key(position, manifest.shape.tables)).and_then(|()| codes.append(code))?;
        }
    }
    let (entries, codes) = (entries.finish()?, codes.finish()?);
    let keyed =
        entries.chunks(8 + entry_bytes).chain(codes.chunks(8 + code_bytes)).filter_map(<[u8]>::split_first_chunk);
    let sorted =
        Sorted::new(room, workers, keyed.map(|(&key, bytes)| Item { key: u64::from_ne_bytes(key), bytes, tag: 0 }))?;

    let (per_row, mut count, mut before) = (manifest.shape.tables + usize::from(code_bytes > 0), 0, 0);
    let unfiled = || part.tables[0].segment.invalid(0, "a row is not in each table once");
    for Item { key, bytes, .. } in sorted.iter() {
        let is_due =
            if count % per_row == 0 { key as u16 == 0 && (count == 0 || key > before) } else { key == before + 1 };
        if is_due { out.append(bytes) } else { Err(unfiled()) }?;
        (count, before) = (count + 1, key);
    }
    if count == member.hashed_rows() * per_row { Ok(()) } else { Err(unfiled()) }
}

/// Hands `take` the position and the entry of each row in a table.
fn each_entry(part: &Part, number: usize, mut take: impl FnMut(u32, &[u8]) -> Result<()>) -> Result<()> {
    let (manifest, table, spreads) = (&part.manifest, &part.tables[number], part.spreads()?);
    let (stored_bytes, mut entry) = (entry_size(manifest.family(), manifest.shape).1, Vec::new());
    let mut take = |position: u32, entry: &[u8]| match (position as usize) < manifest.hashed_rows() {
        true => take(position, entry),
        false => Err(table.segment.invalid(0, "a position is out of range")),
    };
    for bucket in 0..manifest.shape.buckets as u32 {
        let range = table.bucket(bucket)?;
        // Ranges that never go back cannot overlap.
        table.segment.check_range(&range)?;
        let spread = spreads.as_ref().map_or(0.0, |all| f32::from_le_bytes(all.as_chunks().0[bucket as usize]));
        for start in range.clone().step_by(1024 * stored_bytes) {
            for stored in table.segment.read(start..range.end.min(start + 1024 * stored_bytes))?.chunks(stored_bytes) {
                if let Ok(position) = stored.try_into() {
                    take(u32::from_le_bytes(position), bucket.as_bytes())?;
                    continue;
                }
                for BlockRow { position, scalars, code } in block_rows(stored) {
                    entry.clear();
                    entry.extend(Coded { bucket, scalars, spread }.as_bytes());
                    entry.extend(code);
                    take(position, &entry)?;
                }
            }
        }
    }
    Ok(())
}

enum Functions<'a> {
    Voronoi(Encoder<'a>),
    Tables(&'a Tables),
    Minhash(&'a Minhash),
}

/// Turns rows into their filings.
pub struct Hasher<'a> {
    kernel: Kernel,
    manifest: &'a Manifest,
    functions: Functions<'a>,
}

impl<'a> Hasher<'a> {
    pub fn new(kernel: Kernel, manifest: &'a Manifest, parameters: &'a Parameters) -> Self {
        let functions = match parameters {
            Parameters::Voronoi(voronoi) => Functions::Voronoi(Encoder::new(kernel, manifest.metric(), voronoi)),
            Parameters::Tables(tables) => Functions::Tables(tables),
            Parameters::Minhash(minhash) => Functions::Minhash(minhash),
        };
        Hasher { kernel, manifest, functions }
    }

    fn file(&self, hashed: &Hashed, out: &mut Vec<u8>) {
        out.extend(hashed.keys.iter().flat_map(|&key| self.manifest.shape.bucket_of(key).to_ne_bytes()));
        out.extend(&hashed.code);
    }

    fn vectors<'r>(&self, rows: impl Iterator<Item = &'r [f32]>) -> Vec<u8> {
        let (shape, mut out) = (self.manifest.shape, Vec::new());
        match &self.functions {
            Functions::Voronoi(encoder) => encoder.file(rows, shape.tables, |bucket, posting| {
                let scalars = scalars(posting.factor, posting.offset);
                out.extend(Coded { bucket, scalars, spread: posting.spread }.as_bytes());
                out.extend(&posting.code);
            }),
            Functions::Tables(tables) => {
                tables.hash(self.kernel, shape, rows, &mut Hashed::default(), |hashed| self.file(hashed, &mut out));
            }
            Functions::Minhash(_) => {}
        }
        out
    }

    fn documents(&self, documents: impl IntoIterator<Item: Borrow<Document>>) -> Vec<u8> {
        let Functions::Minhash(minhash) = &self.functions else { return Vec::new() };
        let mut shingler = Shingler::new(self.manifest.recipe.shingle());
        let (mut items, mut hashed, mut out) = (Vec::new(), Hashed::default(), Vec::new());
        for document in documents {
            shingler.items(document.borrow(), &mut items);
            minhash.hash(self.kernel, self.manifest.shape, &items, &mut hashed);
            self.file(&hashed, &mut out);
        }
        out
    }

    /// Whether one row has this filing. The format leaves the choice of a `voronoi` row's centres to its writer.
    pub fn confirms(&self, row: Content, filing: &[u8]) -> bool {
        let (encoder, vector) = match (&self.functions, row) {
            (Functions::Voronoi(encoder), Content::Vectors(row)) => (encoder, row.values()),
            (_, Content::Vectors(row)) => return self.vectors(row.iter()) == filing,
            (_, Content::Documents(one)) => return self.documents(one) == filing,
        };
        let mut posting = Posting::default();
        let entries = filing.chunks(sizes(self.manifest).0).filter_map(|entry| Coded::read_from_prefix(entry).ok());
        entries.enumerate().all(|(table, (stored, code))| {
            encoder.encode(vector, stored.bucket as usize, &mut posting);
            let is_within = table > 0 || !self.manifest.has_spreads() || posting.spread <= stored.spread;
            is_within && (scalars(posting.factor, posting.offset), &posting.code[..]) == (stored.scalars, code)
        })
    }
}
