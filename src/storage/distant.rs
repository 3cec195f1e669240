//! A file on a server, of which only the pages that are read come to this machine.

use std::ops::Range;

use super::File;
use crate::types::Result;

/// Its bytes are as unchecked as any file's. Those that fail their checksums can be fetched again.
pub trait Distant: File {
    /// The numbers of the pages of `range` that are not on this machine.
    fn absent(&self, range: Range<usize>) -> Box<dyn Iterator<Item = usize> + '_>;

    /// Whether `range` can be read in the mapping.
    fn is_mapped(&self, range: Range<usize>) -> bool;

    /// Whether all of it can, so that it is as good as a local file.
    fn is_whole(&self) -> bool;

    /// Fetches these pages, which are in order, in one round trip.
    fn fetch(&self, pages: &[usize]) -> Result<()>;

    /// How often it has done that.
    fn rounds(&self) -> usize;

    /// From this machine if it is here, and otherwise from the server.
    fn copy(&self, range: Range<usize>) -> Result<Vec<u8>>;

    /// From the server, past every cache.
    fn copy_afresh(&self, range: Range<usize>) -> Result<Vec<u8>>;

    /// Puts bytes whose checksums have held in the place of a damaged copy.
    fn mend(&self, offset: usize, bytes: &[u8]);

    /// Whether the server still has this version.
    fn is_current(&self) -> Result<bool>;

    /// Gives its room in the cache to the version that follows it. What it has stays until it is closed.
    fn retire(&self);

    /// Fetches the rest in the background, as far as the cache holds it.
    fn warm(&self);
}
