//! Lets the library read the data layout that HDF5 2.0 writes for compressed datasets.
//!
//! Version 5 of the layout message is encoded as version 4 is. It only widens the sizes in the chunk index, and the
//! index states their width itself. The library refuses the number, so object headers are shown to it with a 4.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Mutex, OnceLock, PoisonError};

use hdf5_pure::{FormatError, Source};
use hdf5_pure_format::__private::{jenkins_lookup3, verify_trailing};

const LAYOUT_MESSAGE: u8 = 0x08;
const CONTINUATION_MESSAGE: u8 = 0x10;
const MOST_HEADER_BYTES: u64 = 16 << 20;

pub struct AsVersion4<S> {
    file: S,
    superblock: OnceLock<Superblock>,
    /// The bytes that are shown in place of the file's.
    patches: Mutex<BTreeMap<u64, u8>>,
}

#[derive(Clone, Copy)]
struct Superblock {
    start: u64,
    /// Bytes in an address.
    address_width: usize,
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

impl<S: Source> AsVersion4<S> {
    pub fn new(file: S) -> Self {
        AsVersion4 { file, superblock: OnceLock::new(), patches: Mutex::default() }
    }

    /// It lies at 0, or after a user block of 512 bytes times a power of two.
    fn superblock(&self) -> Superblock {
        let at = |start| {
            let bytes = self.file.read_exact_at(start, 16).ok().filter(|bytes| bytes.starts_with(b"\x89HDF"))?;
            Some(Superblock { start, address_width: bytes[if bytes[8] < 2 { 13 } else { 9 }].into() })
        };
        let mut starts = [0].into_iter().chain((9..40).map(|power| 1 << power));
        *self.superblock.get_or_init(|| starts.find_map(at).unwrap_or(Superblock { start: 0, address_width: 8 }))
    }

    /// Notes the patches for the object header at `start`. One that is damaged gets none, and the library reports it.
    fn inspect(&self, start: u64, patches: &mut BTreeMap<u64, u8>) -> Option<()> {
        let flags = self.file.read_exact_at(start, 6).ok()?[5];
        let optional = |bit: u8, bytes: usize| if flags & 1 << bit == 0 { 0 } else { bytes };
        let (size_at, size_width) = (6 + optional(5, 16) + optional(4, 4), 1 << (flags & 3));
        let size = little_endian(&self.file.read_exact_at(start + size_at as u64, size_width).ok()?);
        let (prefix, head) = (size_at + size_width, 4 + optional(2, 2));
        let (mut blocks, mut seen) = (vec![(start, size.checked_add(prefix as u64 + 4)?, prefix)], HashSet::new());
        while let Some((start, length, mut at)) = blocks.pop() {
            let is_new = seen.insert(start) && length <= MOST_HEADER_BYTES;
            let mut block = is_new.then(|| self.file.read_exact_at(start, length as usize).ok())??;
            verify_trailing(&block).ok()?;
            let (end, mut is_changed) = (block.len().checked_sub(4)?, false);
            while at + head < end {
                let body = at + head..at + head + little_endian(&block[at + 1..at + 3]) as usize;
                match (block[at], block.get(body.clone())?) {
                    (LAYOUT_MESSAGE, [5, ..]) => {
                        (block[body.start], is_changed) = (4, true);
                        patches.insert(start + body.start as u64, 4);
                    }
                    (CONTINUATION_MESSAGE, place) => {
                        let Superblock { start: base, address_width } = self.superblock();
                        let (address, length) = place.split_at_checked(address_width)?;
                        blocks.push((base.checked_add(little_endian(address))?, little_endian(length), b"OCHK".len()));
                    }
                    _ => {}
                }
                at = body.end;
            }
            if is_changed {
                patches.extend((start + end as u64..).zip(jenkins_lookup3(&block[..end]).to_le_bytes()));
            }
        }
        Some(())
    }
}

impl<S: Source> Source for AsVersion4<S> {
    fn len(&self) -> u64 {
        self.file.len()
    }

    fn read_at(&self, start: u64, bytes: &mut [u8]) -> Result<(), FormatError> {
        self.file.read_at(start, bytes)?;
        let mut patches = self.patches.lock().unwrap_or_else(PoisonError::into_inner);
        if bytes.starts_with(b"OHDR") {
            self.inspect(start, &mut patches);
        }
        for (&at, &byte) in patches.range(start..start + bytes.len() as u64) {
            bytes[(at - start) as usize] = byte;
        }
        Ok(())
    }
}
