//! How evenly the hash functions spread the rows.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::kinds::Postings;
use crate::types::Result;

/// The bits of one key or code, over a set of rows.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BitBalance {
    /// The table whose key this is, or `None` for the code.
    pub table: Option<usize>,
    /// The rows that were hashed.
    pub rows: usize,
    /// Each bit's share of ones. A bit tells most at a half.
    pub shares: Vec<f32>,
    /// The largest magnitude of a correlation between two bits.
    pub largest_correlation: f32,
    /// The first pairs of bits that correlate above 0.95.
    pub correlated: Vec<(usize, usize)>,
}

/// How evenly rows fill the buckets.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BucketSizes {
    /// Buckets in each table.
    pub per_table: usize,
    /// Buckets without a row.
    pub empty: usize,
    /// Rows in the middle one of the others.
    pub median: usize,
    /// Rows in the largest.
    pub largest: usize,
    /// Element `i` counts the buckets with 2^`i` rows or more, but fewer than twice that.
    pub histogram: Vec<usize>,
}

pub fn bucket_sizes(postings: &Postings) -> Result<BucketSizes> {
    let shape = postings.part.manifest.shape;
    // How many buckets have each size. Most are small, and there may be millions.
    let (mut small, mut large) = ([0; 256], BTreeMap::new());
    for table in 0..postings.tables.len() {
        postings
            .count_rows(table, |rows| *small.get_mut(rows).unwrap_or_else(|| large.entry(rows).or_insert(0)) += 1)?;
    }
    let sizes: Vec<(usize, usize)> = small.into_iter().enumerate().skip(1).filter(|it| it.1 > 0).chain(large).collect();
    let largest = sizes.last().map_or(0, |&(size, _)| size);
    let (mut histogram, mut median) = (vec![0; largest.checked_ilog2().map_or(0, |power| power as usize + 1)], 0);
    let (mut passed, filled) = (0, shape.buckets * shape.tables - small[0]);
    for (size, count) in sizes {
        histogram[size.ilog2() as usize] += count;
        median = if passed <= filled / 2 { size } else { median };
        passed += count;
    }
    Ok(BucketSizes { histogram, per_table: shape.buckets, empty: small[0], median, largest })
}
