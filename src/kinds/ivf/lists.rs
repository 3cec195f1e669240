//! The lists of blocks that a search scans.

use crate::kernels::Ahead;
use crate::kinds::shared::{Postings, Table};
use crate::storage::Verified;
use crate::types::{Result, Route};

#[derive(Clone, Copy)]
pub struct Lists<'a> {
    pub tables: &'a [Table],
}

impl<'a> Lists<'a> {
    pub fn new(postings: &'a Postings, route: Route) -> Self {
        // The first table holds every row, which is enough when no bucket is left out.
        Lists { tables: if route == Route::Buckets { &postings.tables } else { &postings.tables[..1] } }
    }

    /// Has the disk start on these buckets' lists.
    pub fn request(&self, buckets: impl Iterator<Item = u32> + Clone) -> Result<()> {
        Table::request(buckets.flat_map(|bucket| self.tables.iter().map(move |table| (table, bucket))))
    }

    #[inline(always)]
    pub fn ahead(&self, bucket: u32) -> Result<[Ahead<'a>; 2]> {
        let stored = |table: &'a Table| table.bucket(bucket).map(|entries| table.segment.ahead(entries));
        Ok([stored(&self.tables[0])?, self.tables.get(1).map(stored).transpose()?.unwrap_or_default()])
    }

    /// A bucket's list in each table.
    #[inline(always)]
    pub fn of(&self, bucket: u32) -> Result<[Option<Verified<'a>>; 2]> {
        let first = self.tables[0].segment.read(self.tables[0].bucket(bucket)?)?;
        let Some(second) = self.tables.get(1) else { return Ok([Some(first), None]) };
        Ok([Some(first), Some(second.segment.read(second.bucket(bucket)?)?)])
    }
}
