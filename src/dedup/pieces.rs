//! A join of rows that lie on several machines. It gives the groups that one machine would.
//!
//! 1. Each piece gives its [sample](Deduper::sample). The sample of all those is the sample of the whole.
//! 2. Each piece, [planned](Deduper::planned_on) on that, gives its [sketch](Deduper::sketch).
//! 3. Each table, with the keys of all pieces, gives its [links](Sketch::links).
//! 4. Rows that are not linked, even through others, are no pair. So each set of linked rows is joined by itself, on the
//!    same plan and in the rows' own order.

use super::candidates::{Candidates, CodeSieve, Crowding};
use super::options::SAMPLE_ROWS;
use super::sorter::Sorter;
use super::{Deduper, Hashed};
use crate::kernels::Kernel;
use crate::kinds::JOIN_CODE_BYTES;
use crate::storage::ScratchWatch;
use crate::types::{Content, Metric, Pulse, Result, Rows, ensure};

/// The keys and codes of the rows of one piece of a join that is shared among machines.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Sketch {
    /// The rows that are not empty.
    pub rows: Vec<u32>,
    /// For each table, the key of each of those.
    pub keys: Vec<Vec<u32>>,
    /// The code of each, one after another.
    pub codes: Vec<u8>,
    /// The most bits in which the codes of a pair may differ.
    pub limit: u16,
}

impl Deduper {
    /// The few vectors by which a join of these rows is planned; none for texts and sets. The sample of several
    /// pieces' samples is that of all their rows.
    pub fn sample(self) -> Result<Vec<f32>> {
        Ok(self.collector.sample())
    }

    /// Hashes as a join of all pieces would, given their [sample](Deduper::sample).
    pub fn planned_on(self, sample: Rows) -> Result<Self> {
        Content::from(sample).check(self.options.metric.row_kind(), self.collector.dim, 0)?;
        ensure!(sample.len() <= SAMPLE_ROWS, "a sample has at most {SAMPLE_ROWS} rows, not {}", sample.len());
        Ok(Deduper { sample: Some(sample.values().to_vec()), ..self })
    }

    /// Hashes the rows, and goes no further.
    pub fn sketch(self) -> Result<Sketch> {
        ensure!(!self.collector.can_reread, "a sketch has every row's keys at once, so it takes no rereading");
        let scratch = ScratchWatch::start();
        scratch.run(|| self.hash(None, false, scratch).map(Sketch::of))
    }
}

impl Sketch {
    fn of(Hashed { corpus, first: sketches, .. }: Hashed) -> Self {
        let rows: Vec<u32> = (0..corpus.len() as u32).filter(|&row| !corpus.is_empty(row as usize)).collect();
        let Some(sketches) = sketches else {
            // Only copies are sought, so a row's fingerprint is its key and its code.
            let hashes = || rows.iter().map(|&row| corpus.fingerprints()[row as usize].hash);
            let codes = hashes().flat_map(|hash| [hash, [0; 2]]).flatten().flat_map(u64::to_le_bytes).collect();
            return Sketch { keys: vec![hashes().map(|hash| hash[0] as u32).collect()], codes, limit: 0, rows };
        };
        let keys =
            (0..sketches.tables).map(|table| rows.iter().map(|&row| sketches.key(row, table)).collect()).collect();
        let codes = rows.iter().flat_map(|&row| sketches.codes()[row as usize]).collect();
        Sketch { rows, keys, codes, limit: sketches.limit }
    }

    /// Given one table's keys and the codes of some sketches, one after another: links between places in them. Any
    /// pair that this table finds is linked, directly or through others.
    pub fn links(metric: Metric, keys: &[u32], codes: &[u8], limit: u16) -> Result<Vec<[u32; 2]>> {
        let fits = codes.len() == keys.len() * JOIN_CODE_BYTES && u32::try_from(keys.len()).is_ok();
        ensure!(fits, "{} keys do not go with {} bytes of codes", keys.len(), codes.len());
        let (mut sieve, mut found) =
            (CodeSieve::new(Kernel::chosen()?, codes.as_chunks().0, limit), Candidates::default());
        let (crowding, pulse) = (Crowding::of(metric.row_kind()), Pulse::default());
        Sorter::default().each_bucket(keys.iter().copied().zip(0..), keys.len(), usize::MAX, |bucket| {
            found.add(&mut sieve, bucket, crowding, &pulse)
        })?;
        found.pairs.extend(found.crowds.iter().flat_map(|crowd| crowd[1..].iter().map(|&row| [crowd[0], row])));
        Ok(found.pairs)
    }
}
