//! The lists of blocks that a search scans: the file's own, or those repacked for its filter.

use crate::kernels::Ahead;
use crate::search::repacked::Repacked;
use crate::search::{Mask, Part, Plan};
use crate::types::{Result, Route};

pub struct Lists<'a> {
    part: &'a Part,
    tables: usize,
    repacked: Option<&'a Repacked>,
}

impl<'a> Lists<'a> {
    pub fn new(part: &'a Part, plan: Plan, mask: Option<&'a Mask>) -> Result<Self> {
        // The first table holds every row, which is enough when no bucket is left out.
        let (tables, mask) = if plan.route == Route::Buckets { (part.tables.len(), None) } else { (1, mask) };
        Ok(Lists { part, tables, repacked: mask.map(|mask| mask.repacked(part)).transpose()?.flatten() })
    }

    pub fn tables(&self) -> usize {
        self.tables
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

    #[inline]
    pub fn ahead(&self, table: usize, bucket: u32) -> Result<Ahead<'a>> {
        let table = &self.part.tables[table];
        Ok(match self.repacked {
            Some(repacked) => repacked.bucket(bucket).into(),
            None => table.segment.ahead(table.bucket(bucket)?),
        })
    }

    #[inline]
    pub fn with(&self, table: usize, bucket: u32, scan: impl FnOnce(&[u8])) -> Result<()> {
        let table = &self.part.tables[table];
        let stored = self.repacked.is_none().then(|| table.segment.read(table.bucket(bucket)?)).transpose()?;
        scan(self.repacked.map_or(stored.as_deref().unwrap_or_default(), |repacked| repacked.bucket(bucket)));
        Ok(())
    }
}
