//! The one file of a published store that changes: `format-spec/published.md` describes it.

use std::collections::HashSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::catalog::PartName;
use crate::catalog::tables::damaged;
use crate::format::{ENVELOPE_BYTES, VERSION, decode_record, encode_record};
use crate::types::{Error, Result};

pub const NAME: &str = "lshdb.commit";
/// No commit is longer, nor are all its bundles together.
pub const MOST_BYTES: usize = 1 << 30;
const MAGIC: [u8; 8] = *b"lshcommi";
/// The version of the format that has published stores.
const SINCE: u32 = 2;

/// The hash of a commit's record, which tells it from all others.
pub type CommitId = [u8; 32];
pub type Hash = [u8; 16];

pub fn hash(bytes: &[u8]) -> Hash {
    blake3::hash(bytes).as_bytes().as_chunks().0[0]
}

/// A file beside the commit. Its name has the number of the commit that brought it, so a name that was retired never
/// comes back, and a publisher that removes it cannot harm another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Object {
    pub content: Content,
    pub sequence: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Content {
    Part(PartName),
    /// Values of the tables, one after another, and the hash of them all.
    Bundle(Hash),
}

impl Object {
    pub fn name(&self) -> String {
        match self.content {
            Content::Part(name) => format!("{}-{name}", self.sequence),
            Content::Bundle(hash) => format!("{}-bundle-{}", self.sequence, hex::encode(hash)),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Part {
    pub object: Object,
    pub bytes: u64,
    /// What opening it reads, so that this takes no request.
    pub ends: [Vec<u8>; 2],
}

#[derive(Serialize, Deserialize)]
pub enum Value {
    Inline(Vec<u8>),
    Bundled { bundle: usize, start: usize, bytes: usize, hash: Hash },
}

/// What a commit says of the store.
#[derive(Default, Serialize, Deserialize)]
pub struct Listing {
    pub identity: [u8; 16],
    pub generation: u64,
    /// Those of the catalog.
    pub tables: [Vec<(u64, Value)>; 3],
    /// Each with its size.
    pub bundles: Vec<(Object, usize)>,
    pub parts: Vec<Part>,
}

impl Value {
    fn hash(&self) -> Hash {
        match self {
            Value::Inline(bytes) => hash(bytes),
            Value::Bundled { hash, .. } => *hash,
        }
    }
}

impl Listing {
    /// Whether the tables of both hold the same, wherever their values lie.
    pub fn has_content_of(&self, other: &Listing) -> bool {
        let content = |listing: &Listing| {
            listing.tables.each_ref().map(|table| Vec::from_iter(table.iter().map(|(key, value)| (*key, value.hash()))))
        };
        content(self) == content(other)
    }

    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.bundles.iter().map(|&(object, _)| object).chain(self.parts.iter().map(|part| part.object))
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Commit {
    pub sequence: u64,
    /// Random, so that no two commits have one hash.
    pub nonce: [u8; 16],
    pub listing: Listing,
    /// Files that readers of earlier commits may still want, each with the Unix time at which it was left out.
    pub retired: Vec<(Object, u64)>,
}

impl Commit {
    pub fn encode(&self) -> (CommitId, Vec<u8>) {
        let record = encode_record(self);
        let id = blake3::hash(&record).into();
        (id, [&MAGIC[..], &SINCE.to_le_bytes(), &id as &CommitId, &record].concat())
    }

    /// `folder` is for messages.
    pub fn decode(bytes: &[u8], folder: &Path) -> Result<(CommitId, Self)> {
        let parts = || {
            let (version, rest) = bytes.strip_prefix(&MAGIC)?.split_first_chunk()?;
            rest.split_first_chunk().map(|(id, record): (&CommitId, _)| (u32::from_le_bytes(*version), *id, record))
        };
        let whole = parts().filter(|(_, id, record)| blake3::hash(record) == *id);
        let (version, id, record) = whole.ok_or_else(|| damaged(folder, format!("{NAME} fails its checksum")))?;
        if version > VERSION {
            return Err(Error::Unsupported { path: folder.to_owned(), needed: version, supported: VERSION });
        }
        let commit = decode_record(record).filter(|commit: &Commit| version >= SINCE && commit.is_sane());
        Ok((id, commit.ok_or_else(|| damaged(folder, format!("{NAME} is not valid")))?))
    }

    fn is_sane(&self) -> bool {
        let Listing { tables, bundles, parts, .. } = &self.listing;
        // Values do not overlap, so that together they are no larger than their bundles.
        let mut unused: Vec<usize> = bundles.iter().map(|&(_, size)| size).collect();
        let mut is_placed = |(_, value): &(u64, Value)| match *value {
            Value::Inline(_) => true,
            Value::Bundled { bundle, start, bytes, .. } => {
                let fits = bundles.get(bundle).is_some_and(|&(_, size)| start <= size && bytes <= size - start);
                fits && unused[bundle].checked_sub(bytes).map(|left| unused[bundle] = left).is_some()
            }
        };
        let is_whole = |Part { bytes, ends, .. }: &Part| {
            *bytes < 1 << 60 && ends.iter().all(|end| (ENVELOPE_BYTES as u64..=*bytes).contains(&(end.len() as u64)))
        };
        let listed: HashSet<Object> = self.listing.objects().collect();
        self.sequence < 1 << 63
            && bundles
                .iter()
                .try_fold(0usize, |sum, &(_, size)| sum.checked_add(size))
                .is_some_and(|sum| sum <= MOST_BYTES)
            && tables.iter().flatten().all(&mut is_placed)
            && tables.iter().all(|table| table.is_sorted_by(|a, b| a.0 < b.0))
            && parts.iter().all(is_whole)
            && self.retired.iter().all(|(object, _)| !listed.contains(object))
    }
}
