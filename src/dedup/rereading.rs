//! Getting back the texts and sets that have to be measured, where they were too many to hold.
//!
//! Most rows have no candidate, and are not needed again. The others come in rounds, each one more reading of the input.
//! A round takes what fits in memory and on a share of the input's size on the disk, so there are only a few.

use std::ops::Range;

use super::components::{Components, Labels};
use super::corpus::{Bits, Corpus, Work};
use super::rows::{Given, Held, Run, share_out};
use crate::storage::Mapping;
use crate::storage::spill::{Item, Job, Room, Sorted, Spill};
use crate::types::{Content, Error, Normaliser, Reporter, Result, Stage, Workers, ensure};

/// A round may write one byte for this many of the input.
const INPUT_PER_SPILLED: usize = 7;
/// What a held row costs besides its bytes.
const ROW_OVERHEAD: usize = 16;

/// The pairs that no crowd takes care of. With `is_linked_together`, those that share rows follow each other.
pub fn in_order(
    pairs: &[[u32; 2]],
    crowds: &Labels,
    rows: usize,
    is_linked_together: bool,
    work: &Work,
) -> Result<Mapping> {
    let own = pairs.iter().filter(|&&[a, b]| !crowds.are_linked(a, b));
    let mut components = Components::new(rows);
    own.clone().filter(|_| is_linked_together).for_each(|&pair| components.link(pair));
    let labels = components.finish();
    let items = own.map(|&[earlier, later]| Item {
        key: u64::from(labels.of(later).unwrap_or(0)) << 32 | u64::from(later),
        bytes: &[],
        tag: earlier,
    });
    let (sorted, mut out) = (Sorted::new(work.room, work.workers, items)?, Spill::new(work.room));
    sorted.iter().try_for_each(|item| out.append(&[item.tag, item.key as u32]))?;
    out.finish()
}

/// Which of the pairs each round measures. The last round also has the rows of the crowds.
pub fn rounds(corpus: &Corpus, pairs: &[[u32; 2]], crowds: &Labels, memory: usize) -> Vec<Range<usize>> {
    let input: usize = corpus.fingerprints().iter().map(|fingerprint| fingerprint.bytes as usize).sum();
    let most = Held::most_in_memory(memory) + input / INPUT_PER_SPILLED;
    let take = |rank: u32, taken: &mut Bits| {
        let is_new = !taken.contains(rank);
        taken.insert(rank);
        usize::from(is_new) * (corpus.size(rank) + ROW_OVERHEAD)
    };
    let (mut rounds, mut start, mut taken) = (Vec::new(), 0, Bits::new(corpus.len()));
    let mut bytes: usize = crowds.linked().map(|rank| take(rank, &mut taken)).sum();
    for (at, pair) in pairs.iter().enumerate() {
        if bytes > most {
            rounds.push(start..at);
            (start, bytes, taken) = (at, 0, Bits::new(corpus.len()));
        }
        bytes += pair.iter().map(|&rank| take(rank, &mut taken)).sum::<usize>();
    }
    rounds.push(start..pairs.len());
    rounds.reverse();
    rounds
}

/// Takes the rows of a join again, from the first and in the same order. See [`Deduper::rereading`](crate::Deduper::rereading).
pub struct Rereader<'a> {
    corpus: &'a Corpus,
    /// Where their rows are too many for the memory, and are compressed.
    crowds: Option<&'a Labels>,
    held: Held,
    rows: usize,
    room: &'a Room,
    workers: &'a Workers,
    progress: &'a Reporter,
}

impl<'a> Rereader<'a> {
    pub(super) fn new(corpus: &'a Corpus, pairs: &[[u32; 2]], crowds: Option<&'a Labels>, job: &Job<'a>) -> Self {
        let mut is_wanted = Bits::new(corpus.len());
        let ranks = pairs.as_flattened().iter().copied().chain(crowds.into_iter().flat_map(Labels::linked));
        ranks.for_each(|rank| is_wanted.insert(corpus.row(rank)));
        let wanted: Vec<u32> = (0..corpus.len() as u32).filter(|&row| is_wanted.contains(row)).collect();
        let bytes = wanted.iter().map(|&row| corpus.size(corpus.rank(row)) + 1).sum();
        let held = Held::new(job.room, Some(wanted));
        let crowds = crowds.filter(|_| !held.has_room_for(bytes));
        Rereader { corpus, crowds, held, rows: 0, room: job.room, workers: job.workers, progress: job.progress }
    }

    pub(super) fn is_done(&self) -> bool {
        self.held.awaited().is_empty()
    }

    /// Takes the next rows.
    pub fn add<'b>(&mut self, rows: impl Into<Content<'b>>) -> Result<()> {
        let (rows, first) = (rows.into().documents(), self.rows);
        self.rows += rows.len();
        let (corpus, awaited) = (self.corpus, self.held.awaited());
        let numbers = awaited[..awaited.partition_point(|&row| (row as usize) < self.rows)].to_vec();
        let wanted: Vec<Given> = numbers.iter().map(|&row| Given::from(&rows[row as usize - first])).collect();
        let (runs, workers) = share_out(&wanted, self.room, self.workers)?;
        let encode = |run: Range<usize>| {
            let (mut normaliser, mut out, mut buffer) = (Normaliser::default(), Run::default(), Vec::new());
            for at in runs[run.start].clone() {
                let (row, start) = (numbers[at], out.bytes.len());
                let fingerprint = wanted[at].encode(&mut normaliser, &mut out.bytes);
                ensure!(fingerprint == corpus.fingerprints()[row as usize], "{CHANGED}: row {row} is not as it was");
                let leader = self.crowds.and_then(|crowds| crowds.of(corpus.rank(row))).map(|rank| corpus.row(rank));
                if let Some(leader) = leader.filter(|&leader| (leader as usize) < first) {
                    out.pack_last(start, leader, self.held.get(leader, &mut buffer)?);
                }
                out.ends.push(out.bytes.len());
            }
            Ok(out)
        };
        for run in workers.map(0..runs.len(), 1, encode) {
            self.held.append(run?)?;
        }
        self.progress.report(Stage::Reading, self.rows.min(corpus.len()), corpus.len())
    }

    pub(super) fn finish(self) -> Result<Held> {
        let (now, before) = (self.rows, self.corpus.len());
        if self.is_done() {
            Ok(self.held)
        } else {
            Err(Error::Input(format!("{CHANGED}: it has {now} rows, not {before}")))
        }
    }
}

const CHANGED: &str = "the input changed while it was being read";
