//! The lists of blocks that a search scans: the file's own, or those repacked for its filter.

use std::borrow::Cow;

use super::repacked::Repacked;
use crate::kernels::Ahead;
use crate::kinds::shared::{Postings, Table};
use crate::part::Mask;
use crate::types::{Result, Route};

pub struct Lists<'a> {
    pub tables: &'a [Table],
    repacked: Option<&'a Repacked>,
}

impl<'a> Lists<'a> {
    pub fn new(postings: &'a Postings, route: Route, mask: Option<&'a Mask>) -> Result<Self> {
        // The first table holds every row, which is enough when no bucket is left out.
        let (tables, mask) =
            if route == Route::Buckets { (&postings.tables[..], None) } else { (&postings.tables[..1], mask) };
        Ok(Lists { tables, repacked: mask.map(|mask| Repacked::of(postings, mask)).transpose()?.flatten() })
    }

    /// Gives the buckets that a filter has emptied a score that no search reaches.
    pub fn hide_empty(&self, scores: &mut [f32]) {
        for repacked in self.repacked.iter() {
            let hide = |(score, bucket): (&mut f32, u32)| {
                *score = if repacked.bucket(bucket).is_empty() { f32::INFINITY } else { *score }
            };
            scores.iter_mut().zip(0..).for_each(hide);
        }
    }

    /// Has the disk start on these buckets' lists.
    pub fn request(&self, buckets: impl Iterator<Item = u32> + Clone) -> Result<()> {
        let stored = if self.repacked.is_some() { &[] } else { self.tables };
        Table::request(buckets.flat_map(|bucket| stored.iter().map(move |table| (table, bucket))))
    }

    #[inline]
    pub fn ahead(&self, bucket: u32) -> Result<[Ahead<'a>; 2]> {
        let stored = |table: &'a Table| table.bucket(bucket).map(|entries| table.segment.ahead(entries));
        let first =
            self.repacked.map_or_else(|| stored(&self.tables[0]), |repacked| Ok(repacked.bucket(bucket).into()))?;
        Ok([first, self.tables.get(1).map(stored).transpose()?.unwrap_or_default()])
    }

    /// A bucket's list in each table.
    #[inline]
    pub fn of(&self, bucket: u32) -> Result<[Option<Cow<'a, [u8]>>; 2]> {
        let stored = |table: &'a Table| table.segment.read(table.bucket(bucket)?).map(Cow::from);
        let first =
            self.repacked.map_or_else(|| stored(&self.tables[0]), |repacked| Ok(repacked.bucket(bucket).into()))?;
        Ok([Some(first), self.tables.get(1).map(stored).transpose()?])
    }
}
