//! The lists of postings that one query falls in.

use std::ops::Range;

use crate::kinds::shared::{Postings, Table};
use crate::types::{Position, Result};

pub struct List {
    pub table: usize,
    pub key: u64,
    /// Where its positions are in the table's segment.
    pub entries: Range<usize>,
}

/// A row is a query's **candidate** if it is in one of its lists, and their codes differ in at most `limit` bits.
pub struct Lists<'a> {
    pub postings: &'a Postings,
    pub all: Vec<List>,
    pub code: Vec<u8>,
    pub limit: u16,
    /// No further row is wanted of these lists.
    pub radius: f64,
}

impl<'a> Lists<'a> {
    /// Leaves out those of the keys that no row has.
    pub fn open(postings: &'a Postings, keys: &[u64], code: &[u8], limit: u16, radius: f64) -> Result<Self> {
        let (shape, tables) = (postings.part.manifest.shape, postings.tables_that_may_hold(keys)?);
        let buckets = tables.iter().map(|&table| (&postings.tables[table], shape.bucket_of(keys[table])));
        if postings.part.is_cold() {
            Table::request(buckets.clone())?;
        }
        let list = |(&table, (own, bucket)): (&usize, (&Table, u32))| {
            Ok(List { table, key: keys[table], entries: own.bucket(bucket)? })
        };
        let all = tables.iter().zip(buckets).map(list).collect::<Result<_>>()?;
        Ok(Lists { postings, all, code: code.to_vec(), limit, radius })
    }

    pub fn add_positions(&self, list: &List, out: &mut Vec<Position>) -> Result<()> {
        let rows = self.postings.part.manifest.hashed_rows();
        self.postings.tables[list.table].add_positions(list.entries.clone(), rows, out)
    }

    /// It reads only a few entries of each list.
    pub fn has_candidate(&self, position: Position) -> Result<bool> {
        let (start, mut distance) = (position as usize * self.code.len(), [0]);
        self.postings.part.kernel.hamming(
            &self.code,
            &self.postings.codes()?.read(start..start + self.code.len())?,
            &mut distance,
        );
        for list in self.all.iter().filter(|_| distance[0] <= self.limit) {
            let mut entries = list.entries.start / 4..list.entries.end / 4;
            while !entries.is_empty() {
                let middle = usize::midpoint(entries.start, entries.end);
                match Position::from_le_bytes(self.postings.tables[list.table].segment.value(middle)?) {
                    found if found == position => return Ok(true),
                    found if found < position => entries.start = middle + 1,
                    _ => entries.end = middle,
                }
            }
        }
        Ok(false)
    }
}
