//! Which rows of a bucket are worth measuring against each other.
//!
//! A few such pairs are listed. Rows with more than that are a **crowd**, whose pairs are found in another way. Which of
//! the two a row comes to depends only on the rows that it is linked to, so that machines can share the work.

use crate::kernels::Kernel;
use crate::kinds::JOIN_CODE_BYTES;
use crate::types::{Pulse, Result, RowKind};

/// When the rows of a bucket are a crowd.
#[derive(Debug, Clone, Copy)]
pub struct Crowding {
    /// The candidates that one may have among those before it. Measuring more costs more than a place in a crowd.
    pub most_candidates: usize,
    /// The rows of a larger bucket are one, whatever their codes.
    pub largest_bucket: usize,
}

impl Crowding {
    pub fn of(kind: RowKind) -> Self {
        match kind {
            // Sets share a key only if they have much in common.
            RowKind::Documents => Crowding { most_candidates: 8, largest_bucket: 256 },
            RowKind::Vectors | RowKind::Bits => Crowding { most_candidates: 48, largest_bucket: usize::MAX },
        }
    }
}

/// What some buckets gave.
#[derive(Default)]
pub struct Candidates {
    /// The lesser of each two comes first.
    pub pairs: Vec<[u32; 2]>,
    pub crowds: Vec<Vec<u32>>,
}

/// A quick test that a pair within the radius is likely to pass.
pub trait Sieve {
    /// The places in `others` of those that pass with `row`, rising.
    fn passing(&mut self, row: u32, others: &[u32]) -> &[u32];

    /// The same for a row of a list and those before it. It is called for each row in turn, from the second.
    fn passing_before(&mut self, rows: &[u32], at: usize) -> &[u32] {
        self.passing(rows[at], &rows[..at])
    }
}

impl Candidates {
    /// Adds those of a bucket, whose rows rise.
    pub fn add(&mut self, sieve: &mut impl Sieve, bucket: &[u32], crowding: Crowding, pulse: &Pulse) -> Result<()> {
        if bucket.len() > crowding.largest_bucket {
            self.crowds.push(bucket.to_vec());
            return Ok(());
        }
        if self.list(sieve, bucket, crowding, pulse)? {
            return Ok(());
        }
        // A crowd soon leaves few rows to compare with, so this takes time in proportion to its rows, not to its pairs.
        let mut rest = bucket.to_vec();
        while let Some(first) = rest.pop() {
            let (mut linked, mut done) = (vec![first], 0);
            while done < linked.len() && !rest.is_empty() {
                let passing = sieve.passing(linked[done], &rest);
                linked.extend(passing.iter().rev().map(|&place| rest.swap_remove(place as usize)));
                done += 1;
                pulse.check()?;
            }
            linked.sort_unstable();
            if !self.list(sieve, &linked, crowding, pulse)? {
                self.crowds.push(linked);
            }
        }
        Ok(())
    }

    /// Adds all the pairs that pass, or none if a row has too many.
    fn list(&mut self, sieve: &mut impl Sieve, rows: &[u32], crowding: Crowding, pulse: &Pulse) -> Result<bool> {
        let before = self.pairs.len();
        for at in 1..rows.len() {
            let passing = sieve.passing_before(rows, at);
            if passing.len() > crowding.most_candidates {
                self.pairs.truncate(before);
                return Ok(false);
            }
            self.pairs.extend(passing.iter().map(|&place| [rows[place as usize], rows[at]]));
            pulse.check()?;
        }
        Ok(true)
    }
}

/// Passes two rows unless their codes differ in more than `limit` bits.
pub struct CodeSieve<'a> {
    kernel: Kernel,
    codes: &'a [[u8; JOIN_CODE_BYTES]],
    limit: u16,
    /// Those of some rows, side by side.
    gathered: Vec<[u8; JOIN_CODE_BYTES]>,
    distances: Vec<u16>,
    passing: Vec<u32>,
}

impl<'a> CodeSieve<'a> {
    pub fn new(kernel: Kernel, codes: &'a [[u8; JOIN_CODE_BYTES]], limit: u16) -> Self {
        CodeSieve { kernel, codes, limit, gathered: Vec::new(), distances: Vec::new(), passing: Vec::new() }
    }

    fn among_gathered(&mut self, row: u32, count: usize) -> &[u32] {
        self.distances.resize(count, 0);
        self.kernel.hamming(&self.codes[row as usize], self.gathered[..count].as_flattened(), &mut self.distances);
        self.passing.clear();
        self.kernel.select_codes(&self.distances, self.limit, 0, &mut self.passing);
        &self.passing
    }

    fn gather(&mut self, rows: &[u32]) {
        self.gathered.extend(rows.iter().map(|&row| self.codes[row as usize]));
    }
}

impl Sieve for CodeSieve<'_> {
    fn passing(&mut self, row: u32, others: &[u32]) -> &[u32] {
        self.gathered.clear();
        self.gather(others);
        self.among_gathered(row, others.len())
    }

    fn passing_before(&mut self, rows: &[u32], at: usize) -> &[u32] {
        if at == 1 {
            self.gathered.clear();
        }
        if self.gathered.len() < at {
            self.gather(&rows[self.gathered.len()..rows.len().min(at + 256)]);
        }
        self.among_gathered(rows[at], at)
    }
}
