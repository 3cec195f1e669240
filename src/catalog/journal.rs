//! The journal: small commits that the catalog's tables do not hold yet.
//!
//! A commit of the tables takes four syncs and scatters its pages. One in the journal takes two, of bytes that lie
//! together. The journal exists only while a writer is open, or after one was killed.

use std::borrow::Cow;
use std::io::{self, ErrorKind};
use std::path::Path;

use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes, LE, U32, U64};

use super::names::JOURNAL;
use super::{CATALOG, Change, Content, Unsealed};
use crate::build::History;
use crate::format::append_record;
use crate::storage::{Directory, File};
use crate::types::{Error, IoContext, Records, Result};

/// The header has a page to itself, so that writing it leaves the entries alone.
const FIRST_ENTRY: u64 = 4096;
/// Every reader replays the entries, so there are at most this many, of this many bytes.
const MOST_ENTRIES: u64 = 1024;
const MOST_BYTES: u64 = 2 << 20;

/// Random, and part of every checksum, so that no other journal passes for the one that the tables list.
pub type Salt = [u8; 16];

#[derive(PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    /// The generation of the tables that the entries follow.
    base: U64<LE>,
    /// The length of the entries that count.
    bytes: U64<LE>,
    checksum: U32<LE>,
}

/// What comes before each entry.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Frame {
    bytes: U32<LE>,
    checksum: U32<LE>,
}

#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    history: Cow<'a, History>,
    deleted: Cow<'a, [(u64, Vec<u32>)]>,
    appended: Option<Cow<'a, Records>>,
}

fn checksum(salt: &Salt, generation: u64, bytes: &[u8]) -> U32<LE> {
    let mut hasher = crc32fast::Hasher::new();
    [salt, &generation.to_le_bytes()[..], bytes].into_iter().for_each(|piece| hasher.update(piece));
    hasher.finalize().into()
}

impl Header {
    fn new(salt: &Salt, base: u64, bytes: u64) -> Self {
        Header { base: base.into(), bytes: bytes.into(), checksum: checksum(salt, base, &bytes.to_le_bytes()) }
    }

    /// `None` if the file is too short to have one.
    fn read(file: &dyn File) -> io::Result<Option<Self>> {
        let bytes = read_exactly(file, 0, size_of::<Header>() as u64)?;
        Ok(bytes.and_then(|bytes| Header::read_from_bytes(&bytes).ok()))
    }
}

fn read_exactly(file: &dyn File, offset: u64, len: u64) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = vec![0; len as usize];
    match file.read_at(offset, &mut bytes) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
        read => read.map(|()| Some(bytes)),
    }
}

/// A change as the bytes of an entry, unless it adds a part, which only the tables can list.
pub fn encode(Change { history, deleted, added, receipts }: &Change) -> Option<Vec<u8>> {
    let appended = match added {
        Some(Content::Part(_)) => return None,
        Some(Content::Unsealed(unsealed)) => Some(Cow::Borrowed(&unsealed.records)),
        None => None,
    };
    let mut bytes = Vec::new();
    append_record(&Entry { history: Cow::Borrowed(history), deleted: deleted.into(), appended }, &mut bytes);
    receipts.iter().for_each(|receipt| append_record(receipt, &mut bytes));
    Some(bytes)
}

pub fn decode(bytes: &[u8]) -> Option<Change> {
    let (Entry { history, deleted, appended }, mut rest) = postcard::take_from_bytes(bytes).ok()?;
    let mut receipts = Vec::new();
    while !rest.is_empty() {
        let receipt;
        (receipt, rest) = postcard::take_from_bytes(rest).ok()?;
        receipts.push(receipt);
    }
    let added = appended.map(|records| Content::Unsealed(Unsealed::new(records.into_owned())));
    Some(Change { history: history.into_owned(), deleted: deleted.into_owned(), added, receipts })
}

/// What a reader found in a journal.
#[derive(Default, PartialEq)]
pub struct Journaled {
    /// Oldest first, up to the first one that is not intact.
    pub entries: Vec<Vec<u8>>,
    /// Why these may not be all. It is damage, unless the writer has moved on since the tables were read.
    pub problem: Option<&'static str>,
}

impl Journaled {
    /// The entries that follow the tables of this generation.
    pub fn read(directory: &dyn Directory, salt: &Salt, generation: u64) -> Result<Self> {
        match directory.open(JOURNAL.as_ref()) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok(Journaled { entries: Vec::new(), problem: Some("is missing") })
            }
            opened => opened.and_then(|file| Journaled::of(&*file, salt, generation)),
        }
        .doing("read", &directory.path().join(JOURNAL))
    }

    fn of(file: &dyn File, salt: &Salt, generation: u64) -> io::Result<Self> {
        let header = Header::read(file)?.filter(|it| *it == Header::new(salt, it.base.get(), it.bytes.get()));
        let (expected, problem) = match header {
            // The tables have taken these entries in.
            Some(header) if header.base.get() < generation => return Ok(Journaled::default()),
            Some(header) if header.base.get() > generation => (0, Some("is newer than the catalog")),
            Some(header) => (header.bytes.get(), None),
            None => (u64::MAX, Some("is damaged, or is that of another catalog")),
        };
        let present = file.stamp()?.bytes.saturating_sub(FIRST_ENTRY).min(expected).min(MOST_BYTES);
        let bytes = read_exactly(file, FIRST_ENTRY, present)?.unwrap_or_default();
        let (mut entries, mut rest) = (Vec::new(), &bytes[..]);
        while let Ok((frame, after)) = Frame::read_from_prefix(rest)
            && let Some((entry, after)) = after.split_at_checked(frame.bytes.get() as usize)
            && frame.checksum == checksum(salt, generation.wrapping_add(entries.len() as u64 + 1), entry)
        {
            entries.push(entry.to_vec());
            rest = after;
        }
        let is_whole = (bytes.len() - rest.len()) as u64 == expected;
        Ok(Journaled { entries, problem: problem.or((!is_whole).then_some("is damaged or cut short")) })
    }
}

/// A journal that is open for writing.
pub struct Journal {
    pub salt: Salt,
    file: Box<dyn File>,
    /// As the file has it. It is stale from a commit of the tables until the next entry.
    header: Header,
    file_bytes: u64,
}

impl Journal {
    /// Makes an empty one, durably. It belongs to the store once the tables of this generation list it.
    pub fn create(directory: &dyn Directory, generation: u64) -> Result<Self> {
        let (name, path) = (Path::new(JOURNAL), &directory.path().join(JOURNAL));
        let salt = uuid::Uuid::new_v4().into_bytes();
        let header = Header::new(&salt, generation, 0);
        let create = || {
            let access = directory.access(CATALOG.as_ref())?;
            let made = directory.create_locked(name, access.as_ref())?.ok_or(ErrorKind::ResourceBusy)?;
            // Where locks are mandatory, the first handle would keep readers out.
            let file = directory.open_or_create(name)?;
            if file.identity()? != made.identity()? {
                return Err(io::Error::other("another file took its place"));
            }
            drop(made);
            file.write_at(0, header.as_bytes()).map(|()| file)
        };
        let file = create().doing("write", path)?;
        file.sync().doing("sync", path)?;
        directory.sync_directory().doing("sync", path)?;
        Ok(Journal { salt, file, header, file_bytes: size_of::<Header>() as u64 })
    }

    /// The length of the entries that follow the tables of generation `base`.
    fn bytes_after(&self, base: u64) -> u64 {
        if self.header.base.get() == base { self.header.bytes.get() } else { 0 }
    }

    /// Whether it can take the entry that makes `generation` of the tables of generation `base`.
    pub fn has_room(&self, base: u64, generation: u64, entry: &[u8]) -> bool {
        let bytes = self.bytes_after(base) + (size_of::<Frame>() + entry.len()) as u64;
        generation - base <= MOST_ENTRIES && bytes <= MOST_BYTES
    }

    /// Durable when it returns `Ok`. After any error but [`Error::OutcomeUnknown`], the entry does not count.
    pub fn append(&mut self, base: u64, generation: u64, entry: &[u8], store: &Path) -> Result<()> {
        let frame = Frame { bytes: (entry.len() as u32).into(), checksum: checksum(&self.salt, generation, entry) };
        let (before, mut bytes) = (self.bytes_after(base), [frame.as_bytes(), entry].concat());
        let (start, header) = (FIRST_ENTRY + before, Header::new(&self.salt, base, before + bytes.len() as u64));
        // The file grows by doubling, because a sync that changes its length costs far more than one that does not.
        let end = start + bytes.len() as u64;
        if end > self.file_bytes {
            bytes.resize((end.next_power_of_two() - start) as usize, 0);
        }
        self.file.write_at(start, &bytes).doing("write", store)?;
        self.file_bytes = self.file_bytes.max(start + bytes.len() as u64);
        self.file.sync_data().doing("sync", store)?;
        let counted = self.file.write_at(0, header.as_bytes()).and_then(|()| self.file.sync_data());
        self.header = header;
        counted.map_err(|source| Error::OutcomeUnknown { path: store.to_owned(), source })
    }

    /// Whether a reader would find this file.
    pub fn is_in_place(&self, directory: &dyn Directory) -> io::Result<bool> {
        directory.holds(JOURNAL.as_ref(), &*self.file)
    }

    /// Whether it is as the last entry left it, and no older copy has been written over it.
    pub fn is_untouched(&self) -> io::Result<bool> {
        Ok(self.file.stamp()?.bytes >= self.file_bytes && Header::read(&*self.file)?.as_ref() == Some(&self.header))
    }
}
