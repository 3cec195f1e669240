use std::io;
use std::sync::Mutex;

use super::{File, Identity, Mapping, Stamp};
use crate::types::lock;

/// A file that is never on a disk: for the part that a reader makes of a store's unsealed rows.
#[derive(Default)]
pub struct MemoryFile(Mutex<Vec<u8>>);

impl File for MemoryFile {
    fn stamp(&self) -> io::Result<Stamp> {
        Ok(Stamp { bytes: lock(&self.0).len() as u64, ..Stamp::default() })
    }

    fn identity(&self) -> io::Result<Identity> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        io::Read::read_exact(&mut lock(&self.0).get(offset as usize..).unwrap_or_default(), buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut content = lock(&self.0);
        let mut cursor = io::Cursor::new(&mut *content);
        cursor.set_position(offset);
        io::Write::write_all(&mut cursor, bytes)
    }

    fn cut(&self, bytes: u64) -> io::Result<()> {
        lock(&self.0).truncate(bytes as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn sync_data(&self) -> io::Result<()> {
        Ok(())
    }

    fn map(&self) -> io::Result<Mapping> {
        Mapping::copy_of(&lock(&self.0))
    }
}
