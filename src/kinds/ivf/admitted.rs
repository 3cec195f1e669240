//! Searching among the rows that a mask admits, when those are few or lie far from the query.
//!
//! Only their own codes are compared, those in the nearest buckets first, in rounds until the [`Rule`] has had enough.

use super::centroids::rank;
use super::frontier::Frontier;
use super::stopping::{Met, Rule, Tail};
use super::walk::{Buffers, Probe, Searcher, Walk};
use crate::kernels::{BLOCK_ROWS, Kernel};
use crate::kinds::shared::BucketRows;
use crate::part::{Mask, Occupancy, Word};
use crate::scoring::{FilterMethod, Nearest};
use crate::types::{Position, Result};

/// Testing one bucket takes about as long as listing this many rows.
const ROWS_PER_BUCKET: usize = 30;
/// Marking where the admitted rows are takes about as long, for this many of them, as testing one bucket.
const MARKS_PER_BUCKET: usize = 100;
/// About how many rows a search compares.
const USUAL_ROWS: usize = 600;
const DISTANT_HASTE: usize = 3;
/// The bytes of blocks that are on their way from memory at once.
const BYTES_AHEAD: usize = 4 << 10;

/// The admitted rows, as the searches of one call share them.
pub struct Admitted<'a> {
    mask: &'a Mask,
    places: &'a BucketRows,
    /// The share of the results that may be missed. With `None`, every row is compared.
    missed: Option<f32>,
    /// Each of them and its bucket, if listing those costs less than testing the buckets that a search would come to.
    listed: Option<(Vec<Position>, Vec<u32>)>,
    /// Otherwise where they may be, once a search has tested so many buckets that it pays to know.
    occupancy: Option<Occupancy>,
}

/// The admitted rows in one block of the first table.
#[derive(Clone, Copy)]
struct Block {
    /// Where it starts in the table.
    start: usize,
    bucket: u32,
    /// The position of its first row, and a bit for each admitted one.
    first: Position,
    lanes: u16,
}

#[derive(Default)]
pub struct Scratch {
    /// Of the listed rows, or else of the buckets.
    frontier: Frontier,
    /// Those of this round.
    blocks: Vec<Block>,
    /// The score of the bucket of each row compared so far.
    compared: Vec<f32>,
    spare: Vec<f32>,
}

/// Some admitted rows of one bucket.
#[derive(Clone, Copy)]
struct Found {
    rows: Word,
    bucket: u32,
}

fn count_rows(found: &[Found]) -> usize {
    found.iter().map(|found| found.rows.len()).sum()
}

/// How far one search has come in testing buckets.
#[derive(Default)]
struct Tested {
    /// The rows that it has found and not compared yet.
    waiting: Vec<Found>,
    /// The buckets that it has passed and the rows that it has found in them, after each batch.
    history: Vec<(usize, usize)>,
    uses_occupancy: bool,
}

impl Tested {
    fn so_far(&self) -> (usize, usize) {
        self.history.last().copied().unwrap_or_default()
    }

    /// The admitted rows in a bucket, over about the later half of those found.
    fn rows_per_bucket(&self) -> f32 {
        let (buckets, rows) = self.so_far();
        let (passed, found) = self.history.iter().rfind(|(_, found)| 2 * found <= rows).unwrap_or(&(0, 0));
        (rows - found) as f32 / (buckets - passed).max(1) as f32
    }
}

impl<'a> Admitted<'a> {
    pub fn new(mask: &'a Mask, places: &'a BucketRows, missed: Option<f32>) -> Result<Self> {
        let (buckets, rows) = (places.buckets(), mask.expected_rows().max(1));
        let visited = if missed.is_some() { buckets.min(buckets * USUAL_ROWS / rows) } else { buckets };
        let testing = ROWS_PER_BUCKET * visited.max(visited * places.rows_per_bucket() / 256);
        let list = |positions: Vec<Position>| {
            let buckets = positions.iter().map(|&position| places.bucket_of(position)).collect();
            (positions, buckets)
        };
        let listed = (mask.listing_cost() <= testing).then(|| mask.list()).transpose()?.map(list);
        Ok(Admitted { mask, places, missed, listed, occupancy: None })
    }

    /// Does the whole of one search. `scores` are those of all centres.
    pub fn search(
        &mut self,
        searcher: &Searcher,
        (walk, nearest): (&mut Walk, &mut Nearest),
        scores: &[f32],
        Scratch { frontier, blocks, compared, spare }: &mut Scratch,
        buffers: &mut Buffers,
    ) -> Result<()> {
        let (kernel, mut tested) = (searcher.part.kernel, Tested::default());
        nearest.filter_by(if self.listed.is_some() { FilterMethod::ListRows } else { FilterMethod::TestBuckets });
        match &self.listed {
            Some((_, buckets)) => frontier.reset(buckets.iter().map(|&bucket| scores[bucket as usize])),
            None => frontier.reset(scores.iter().copied()),
        }
        nearest.lap(|timing| &mut timing.hashing);
        compared.clear();
        let bound = walk.bound(searcher, nearest);
        let rule =
            self.missed.map(|missed| Rule { kernel, missed, k: nearest.k(), dim: searcher.part.manifest.dim, bound });
        let mut count = rule.map_or(usize::MAX, |rule| rule.first_round(self.mask.expected_rows()));
        // From a server, comparing rows in vain costs less than a further round.
        count = count.saturating_mul(if searcher.part.is_distant() { DISTANT_HASTE } else { 1 });
        while count > 0 {
            blocks.clear();
            if let Some((positions, buckets)) = &self.listed {
                for &number in frontier.take(kernel, count, &mut buffers.ranks) {
                    let row = Word { first: positions[number as usize], bits: 1 };
                    self.add_block(searcher, row, buckets[number as usize], blocks);
                }
            } else {
                let ready = self.test_buckets(kernel, count, scores, (frontier, &mut tested), buffers)?;
                for Found { rows, bucket } in tested.waiting.drain(..ready) {
                    rows.split::<BLOCK_ROWS>().for_each(|rows| self.add_block(searcher, rows, bucket, blocks));
                }
            }
            compare(searcher, (walk, nearest), scores, blocks, compared)?;
            let Some(rule) = rule.filter(|_| !frontier.is_empty() || !tested.waiting.is_empty()) else { break };

            let to_come = |tail: Tail| {
                let of_frontier = tail.results(kernel, frontier.scores());
                if self.listed.is_some() {
                    return of_frontier;
                }
                let results =
                    |same: &[Found]| count_rows(same) as f32 * tail.results(kernel, &[scores[same[0].bucket as usize]]);
                let waiting = tested.waiting.chunk_by(|a, b| a.bucket == b.bucket).map(results);
                waiting.sum::<f32>() + of_frontier * tested.rows_per_bucket().max(self.rows_per_bucket())
            };
            count = rule.next_round(
                Met {
                    estimates: &walk.hits().likely,
                    scores: compared,
                    edge: walk.edge(searcher, blocks.iter().map(|block| block.bucket), scores),
                },
                spare,
                buffers,
                to_come,
            );
        }
        walk.finish(searcher, nearest, buffers)
    }

    fn rows_per_bucket(&self) -> f32 {
        self.mask.expected_rows() as f32 / self.places.buckets() as f32
    }

    /// Adds some rows that lie in one block.
    #[inline]
    fn add_block(&self, searcher: &Searcher, rows: Word, bucket: u32, blocks: &mut Vec<Block>) {
        let offset = (rows.first - self.places.rows(bucket).start) as usize;
        let start = self.places.first_entry(bucket) + offset / BLOCK_ROWS * searcher.block_bytes();
        let (first, lanes) =
            (rows.first - (offset % BLOCK_ROWS) as Position, (rows.bits as u16) << (offset % BLOCK_ROWS));
        match blocks.last_mut() {
            Some(last) if last.first == first => last.lanes |= lanes,
            _ => blocks.push(Block { start, bucket, first, lanes }),
        }
    }

    /// Tests the next buckets, until about `count` rows are waiting. Returns how many of the waiting words hold those.
    fn test_buckets(
        &mut self,
        kernel: Kernel,
        count: usize,
        scores: &[f32],
        (frontier, tested): (&mut Frontier, &mut Tested),
        buffers: &mut Buffers,
    ) -> Result<usize> {
        let (usual, mut waiting) = (self.rows_per_bucket(), count_rows(&tested.waiting));
        while waiting < count - count / 4 && !frontier.is_empty() {
            let ((passed, found), lacking) = (tested.so_far(), (count - waiting) as f32);
            // Where the buckets so far held fewer rows than most do, ever more are taken.
            let density = (found as f32 + usual) / (passed + 1) as f32;
            let wanted = (lacking / density).min((lacking / usual).max(passed as f32)) as usize;
            let is_barren = density * 4.0 < usual || passed * 4 > scores.len();
            tested.uses_occupancy |= is_barren && (passed + wanted) * MARKS_PER_BUCKET > self.mask.listing_cost();
            if tested.uses_occupancy && self.occupancy.is_none() {
                self.occupancy = Some(self.mask.occupancy()?);
            }
            let occupancy = self.occupancy.as_ref().filter(|_| tested.uses_occupancy);
            let next = frontier.take(kernel, wanted, &mut buffers.ranks);
            let ranges = next.iter().map(|&bucket| self.places.rows(bucket));
            let words = self.mask.set().words(ranges.filter(|rows| occupancy.is_none_or(|it| it.may_hold(rows))))?;
            let rows = Word::count(&words);
            tested.history.push((passed + next.len(), found + rows));
            tested
                .waiting
                .extend(words.into_iter().map(|rows| Found { rows, bucket: self.places.bucket_of(rows.first) }));
            waiting += rows;
        }
        if waiting <= count.saturating_add(count / 2) {
            return Ok(tested.waiting.len());
        }
        // It has come upon a crowd, of which the nearest buckets may do.
        tested.waiting.sort_by_key(|found| rank(scores[found.bucket as usize]));
        let (mut rows, mut ready) = (0, 0);
        for bucket in tested.waiting.chunk_by(|a, b| a.bucket == b.bucket) {
            (rows, ready) = (rows + count_rows(bucket), ready + bucket.len());
            if rows >= count {
                break;
            }
        }
        Ok(ready)
    }
}

/// Adds the rows of some blocks to a walk's hits, and the scores of their buckets to `compared`.
fn compare(
    searcher: &Searcher,
    (walk, nearest): (&mut Walk, &mut Nearest),
    scores: &[f32],
    blocks: &mut [Block],
    compared: &mut Vec<f32>,
) -> Result<()> {
    let (segment, bytes) = (&searcher.lists.tables[0].segment, searcher.block_bytes());
    if let Some(own) = nearest.own {
        let holders = blocks.iter_mut().filter(|block| own.wrapping_sub(block.first) < BLOCK_ROWS as Position);
        holders.for_each(|block| block.lanes &= !(1 << (own - block.first)));
    }
    if searcher.part.is_cold() {
        blocks.iter().for_each(|block| segment.request(block.start..block.start + bytes));
    }
    // The last line of a block holds its positions, which are known.
    let prefetch = |block: &Block| segment.prefetch(block.start..block.start + bytes - 4 * BLOCK_ROWS);
    let ahead = BYTES_AHEAD.div_ceil(bytes);
    blocks.iter().take(ahead).for_each(prefetch);
    let (before, rows) = (compared.len(), blocks.iter().map(|block| block.lanes.count_ones() as usize).sum::<usize>());
    // Each block writes a score for all its lanes, and the next starts where its admitted ones end.
    compared.resize(before + rows + BLOCK_ROWS, 0.0);
    let (mut next, mut done) = (before, 0);
    for same in blocks.chunk_by(|a, b| a.bucket == b.bucket) {
        let (bucket, score) = (same[0].bucket, scores[same[0].bucket as usize]);
        let cutoff = walk.cutoff(searcher, Probe { bucket, score });
        for block in same {
            blocks.get(done + ahead).into_iter().for_each(prefetch);
            let bytes = segment.read(block.start..block.start + bytes)?;
            walk.scan_lanes(searcher, &bytes, cutoff, (block.first, block.lanes));
            compared[next..next + BLOCK_ROWS].fill(score);
            (next, done) = (next + block.lanes.count_ones() as usize, done + 1);
        }
        nearest.work.buckets += 1;
    }
    compared.truncate(next);
    nearest.work.candidates += rows;
    Ok(())
}
