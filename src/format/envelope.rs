//! The first and last 64 bytes of a file.

use std::fmt;
use std::str::FromStr;

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

use crate::types::{Damage, Error};

/// The highest version that this release reads. A file is marked with the lowest that has all that it uses.
pub const VERSION: u32 = 2;
/// The size of the header, and of the footer.
pub const ENVELOPE_BYTES: usize = 64;

/// As in PNG, a transfer that rewrites line ends or drops the eighth bit spoils it.
const MAGIC: [u8; 8] = *b"\x89LSH\r\n\x1a\n";
const END_MAGIC: [u8; 8] = *b"lshdbend";

/// The BLAKE3 hash of a file's content: everything between its header and its footer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest(pub(crate) [u8; 32]);

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        blake3::Hash::from(self.0).fmt(f)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Digest({self})")
    }
}

impl FromStr for Digest {
    type Err = Error;

    fn from_str(hex: &str) -> Result<Self, Error> {
        let hash = blake3::Hash::from_hex(hex);
        hash.map(|hash| Digest(hash.into()))
            .map_err(|_| Error::Input(format!("a digest is 64 hex digits, not {hex:?}")))
    }
}

impl<'de> serde::Deserialize<'de> for Digest {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl serde::Serialize for Digest {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Why a file cannot be opened.
#[derive(Debug)]
pub enum Refusal {
    /// What it is instead of an index.
    Foreign(&'static str),
    NeedsVersion(u32),
    Damaged(Damage),
}

impl Refusal {
    pub(super) fn checksum(segment: &str, offset: u64) -> Self {
        Refusal::Damaged(Damage::Checksum { segment: segment.to_owned(), offset })
    }

    pub(super) fn invalid(segment: &str, offset: u64, problem: &'static str) -> Self {
        Refusal::Damaged(Damage::Invalid { segment: segment.to_owned(), offset, problem })
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Header {
    magic: [u8; 8],
    version: U32,
    required_features: U32,
    file_bytes: U64,
    digest: [u8; 32],
    reserved: [u8; 4],
    sum: U32,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Footer {
    pub segments: U32,
    pub directory_sum: U32,
    digest: [u8; 32],
    reserved: [u8; 12],
    magic: [u8; 8],
    sum: U32,
}

fn own_sum(bytes: &[u8]) -> U32 {
    crc32fast::hash(&bytes[..ENVELOPE_BYTES - 4]).into()
}

impl Header {
    pub fn encode(version: u32, file_bytes: u64, digest: Digest) -> [u8; ENVELOPE_BYTES] {
        let (magic, version, required_features) = (MAGIC, version.into(), U32::ZERO);
        let (file_bytes, digest, reserved) = (file_bytes.into(), digest.0, [0; 4]);
        let header = Header { magic, version, required_features, file_bytes, digest, reserved, sum: U32::ZERO };
        transmute!(Header { sum: own_sum(header.as_bytes()), ..header })
    }

    /// Reads the header from the first bytes of a file of `found` bytes. The last bytes tell an index whose start is
    /// damaged from a file that never was one.
    pub fn decode(first: &[u8], last: &[u8], found: u64) -> Result<Self, Refusal> {
        if first.is_empty() {
            return Err(Refusal::Damaged(Damage::Empty));
        }
        let ends_like_an_index = Footer::read_from_bytes(last).is_ok_and(|footer| footer.magic == END_MAGIC);
        if !first.iter().zip(MAGIC).all(|(&byte, magic)| byte == magic) && !ends_like_an_index {
            return Err(Refusal::Foreign(recognise(first)));
        }
        let cut_short = |expected| Refusal::Damaged(Damage::Truncated { expected, found });
        let header = Header::read_from_bytes(first).map_err(|_| cut_short(ENVELOPE_BYTES as u64))?;
        let expected = header.file_bytes.get();
        if header.magic != MAGIC || header.sum != own_sum(first) {
            Err(Refusal::checksum("header", 0))
        } else if header.version.get() > VERSION || header.required_features != 0 {
            Err(Refusal::NeedsVersion(header.version.get().max(VERSION + 1)))
        } else if found < expected {
            Err(cut_short(expected))
        } else if found > expected {
            Err(Refusal::Damaged(Damage::Extended { expected, found }))
        } else if header.version == 0 || found < 2 * ENVELOPE_BYTES as u64 {
            Err(Refusal::invalid("header", 0, "impossible version or size"))
        } else {
            Ok(header)
        }
    }

    /// The header, if it is undamaged, whatever became of the rest of the file.
    pub fn if_sound(first: &[u8]) -> Option<Self> {
        Header::read_from_bytes(first).ok().filter(|header| header.magic == MAGIC && header.sum == own_sum(first))
    }

    /// The header that goes with a footer, if that is undamaged.
    pub(super) fn from_footer(last: &[u8], file_bytes: u64) -> Option<Self> {
        let header: Header =
            transmute!(Header::encode(VERSION, file_bytes, Digest(Footer::read_from_bytes(last).ok()?.digest)));
        Footer::decode(last, &header).is_ok().then_some(header)
    }

    pub fn file_bytes(&self) -> u64 {
        self.file_bytes.get()
    }

    pub fn digest(&self) -> Digest {
        Digest(self.digest)
    }

    pub fn version(&self) -> u32 {
        self.version.get()
    }
}

impl Footer {
    pub fn encode(segments: usize, directory: &[u8], digest: Digest) -> [u8; ENVELOPE_BYTES] {
        let (segments, directory_sum) = ((segments as u32).into(), crc32fast::hash(directory).into());
        let footer =
            Footer { segments, directory_sum, digest: digest.0, reserved: [0; 12], magic: END_MAGIC, sum: U32::ZERO };
        transmute!(Footer { sum: own_sum(footer.as_bytes()), ..footer })
    }

    /// The digest is in both ends, so that the end of another index does not pass for this one's.
    pub fn decode(last: &[u8], header: &Header) -> Result<Self, Refusal> {
        let sound = |footer: &Footer| {
            footer.magic == END_MAGIC && footer.sum == own_sum(last) && footer.digest == header.digest
        };
        let footer = Footer::read_from_bytes(last).ok().filter(sound);
        footer.ok_or_else(|| Refusal::checksum("footer", header.file_bytes.get() - ENVELOPE_BYTES as u64))
    }
}

/// Names the files that get passed in place of an index.
fn recognise(start: &[u8]) -> &'static str {
    const KNOWN: &[(&[u8], &str)] = &[
        (b"version https://git-lfs", "a Git LFS pointer; fetch the real file with \"git lfs pull\""),
        (b"\x93NUMPY", "a NumPy array; make an index of it with \"lshdb build\""),
        (b"PAR1", "a Parquet file"),
        (b"\x89HDF", "an HDF5 file"),
        (b"SQLite format 3", "an SQLite database"),
        (b"PK\x03\x04", "a zip archive; unpack it first"),
        (b"\x1f\x8b", "compressed with gzip; unpack it first"),
        (b"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"),
        (b"<", "an HTML or XML page, as a failed download leaves"),
    ];
    KNOWN.iter().find(|(magic, _)| start.starts_with(magic)).map_or("another program's file", |(_, what)| what)
}
