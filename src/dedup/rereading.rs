//! Getting back the rows that have to be measured, where they were too many to hold.
//!
//! Most rows have no candidate, and are not needed again. The others come in rounds, each one more reading of the input.
//! A round takes what fits in memory and on a share of the input's size on the disk, so there are only a few.
//!
//! Vectors that were let go are also read again to be hashed, and so are short texts for the tables that were let go.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::components::{Components, Labels};
use super::corpus::{Bits, Corpus, Work};
use super::digest::digest;
use super::rows::{Fingerprint, Given, Held, Run, share_out};
use super::sketch::{Hasher, SketchSpill};
use super::vectors::VectorSpill;
use crate::storage::Mapping;
use crate::storage::spill::{Item, Job, Sorted, Spill};
use crate::types::{Content, Document, Normaliser, Result, Rows, Stage, ensure};

/// A round may write one byte for this many of the input.
const INPUT_PER_SPILLED: usize = 7;
/// What a held row costs besides its bytes.
const ROW_OVERHEAD: usize = 16;

/// The pairs that no crowd takes care of, each once. With `is_linked_together`, those that share rows follow each other.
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
    let (all, mut last) = (sorted.iter().map(|item| [item.tag, item.key as u32]), None);
    all.filter(|&pair| last.replace(pair) != Some(pair)).try_for_each(|pair| out.append(&pair))?;
    out.finish()
}

/// Which of the pairs each round measures. The last round also has the rows of the crowds.
pub fn rounds(corpus: &Corpus, pairs: &[[u32; 2]], crowds: &Labels, memory: usize) -> Vec<Range<usize>> {
    let input: usize = corpus.fingerprints().iter().map(|fingerprint| fingerprint.bytes as usize).sum();
    let most = match corpus.holds_documents() {
        true => Held::most_in_memory(memory) + input / INPUT_PER_SPILLED,
        false => VectorSpill::most_in_memory(memory).max(input / INPUT_PER_SPILLED),
    };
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

/// One more reading of the input.
pub type Read<'a> = dyn FnMut(&mut Rereader) -> Result<()> + 'a;

/// Takes the rows of a join again, from the first and in the same order. See [`Deduper::rereading`](crate::Deduper::rereading).
pub struct Rereader<'a> {
    corpus: &'a Corpus,
    job: Job<'a>,
    rows: usize,
    taker: Taker<'a>,
}

/// What a reading is for.
enum Taker<'a> {
    /// With the crowds, where their rows are too many for the memory, and are compressed.
    Documents(&'a mut Held, Option<&'a Labels>),
    Vectors(&'a mut VectorSpill, &'a Bits),
    /// With the rows that take part.
    Sketches(&'a mut SketchSpill, &'a Hasher, &'a Bits),
}

/// Has the corpus hold the rows of some pairs and of any crowds, and no others.
pub fn hold(corpus: &mut Corpus, pairs: &[[u32; 2]], crowds: Option<&Labels>, read: &mut Read, job: Job) -> Result<()> {
    (corpus.held, corpus.vectors) = (None, None);
    let mut is_wanted = Bits::new(corpus.len());
    let ranks = pairs.as_flattened().iter().copied().chain(crowds.into_iter().flat_map(Labels::linked));
    ranks.for_each(|rank| is_wanted.insert(corpus.row(rank)));
    let wanted: Vec<u32> = (0..corpus.len() as u32).filter(|&row| is_wanted.contains(row)).collect();
    if wanted.is_empty() {
        return Ok(());
    }
    if corpus.holds_documents() {
        let bytes = wanted.iter().map(|&row| corpus.size(corpus.rank(row)) + 1).sum();
        let mut held = Held::new(job.room, Some(wanted));
        let crowds = crowds.filter(|_| !held.has_room_for(bytes));
        Rereader::run(corpus, Taker::Documents(&mut held, crowds), read, job)?;
        corpus.held = Some(held);
    } else {
        let mut values = VectorSpill::new(job.room);
        Rereader::run(corpus, Taker::Vectors(&mut values, &is_wanted), read, job)?;
        let mut places = vec![0; corpus.len()];
        wanted.into_iter().zip(0..).for_each(|(row, place)| places[row as usize] = place);
        corpus.vectors = Some(values.finish(Some(places))?);
    }
    Ok(())
}

/// Adds the sketches of all rows to `spill`.
pub fn sketch(
    corpus: &Corpus,
    (hasher, distinct): (&Hasher, &Bits),
    spill: &mut SketchSpill,
    read: &mut Read,
    job: Job,
) -> Result<()> {
    Rereader::run(corpus, Taker::Sketches(spill, hasher, distinct), read, job)
}

const CHANGED: &str = "the input changed while it was being read";

fn check_same(corpus: &Corpus, row: usize, fingerprint: Fingerprint) -> Result<()> {
    ensure!(fingerprint == corpus.fingerprints()[row], "{CHANGED}: row {row} is not as it was");
    Ok(())
}

/// Those that have no direction were given no fingerprint.
fn check_vectors(corpus: &Corpus, first: usize, vectors: Rows, is_checked: &Bits) -> Result<()> {
    let mut checked = vectors.iter().zip(first..).filter(|&(_, row)| is_checked.contains(row as u32));
    checked.try_for_each(|(vector, row)| check_same(corpus, row, Fingerprint::of(vector.as_bytes())))
}

impl<'a> Rereader<'a> {
    fn run(corpus: &'a Corpus, taker: Taker<'a>, read: &mut Read, job: Job<'a>) -> Result<()> {
        let mut rereader = Rereader { corpus, job, rows: 0, taker };
        read(&mut rereader)?;
        let (now, before) = (rereader.rows, corpus.len());
        ensure!(now == before, "{CHANGED}: it has {now} rows, not {before}");
        Ok(())
    }

    /// Takes the next rows.
    pub fn add<'b>(&mut self, rows: impl Into<Content<'b>>) -> Result<()> {
        let (rows, first, corpus, job) = (rows.into(), self.rows, self.corpus, self.job);
        rows.check(corpus.metric.row_kind(), corpus.dim, first)?;
        self.rows += rows.len();
        ensure!(self.rows <= corpus.len(), "{CHANGED}: it has more than {} rows", corpus.len());
        match (&mut self.taker, rows) {
            (Taker::Documents(held, crowds), rows) => {
                hold_documents(corpus, first, rows.documents(), (held, *crowds), job)?
            }
            (Taker::Vectors(values, is_wanted), Content::Vectors(vectors)) => {
                check_vectors(corpus, first, vectors, is_wanted)?;
                let mut wanted = vectors.iter().zip(first as u32..).filter(|&(_, row)| is_wanted.contains(row));
                wanted.try_for_each(|(vector, _)| values.append(vector))?;
            }
            (Taker::Sketches(spill, hasher, distinct), Content::Vectors(vectors)) => {
                check_vectors(corpus, first, vectors, distinct)?;
                hasher.hash_vectors(vectors, distinct, (spill, job.workers), |_| Ok(()))?;
            }
            (Taker::Sketches(spill, hasher, _), Content::Documents(documents)) => {
                let (rows, hasher) = (Vec::from_iter(documents.iter().map(Given::from)), Some(*hasher));
                let (runs, workers) = share_out(&rows, job.room, job.workers)?;
                let work = |run: Range<usize>| digest(&rows[runs[run.start].clone()], corpus.shingle, hasher, false);
                workers.stream(runs.len(), 1, work, |digested, _| {
                    (spill.rows()..)
                        .zip(digested.fingerprints)
                        .try_for_each(|(row, own)| check_same(corpus, row, own))?;
                    spill.make_room().map(|()| spill.push(&digested.sketched))
                })?;
            }
            (Taker::Vectors(..), Content::Documents(_)) => {}
        }
        job.progress.report(Stage::Reading, self.rows, corpus.len())
    }
}

fn hold_documents(
    corpus: &Corpus,
    first: usize,
    rows: &[Document],
    (held, crowds): (&mut Held, Option<&Labels>),
    job: Job,
) -> Result<()> {
    let awaited = held.awaited();
    let numbers = awaited[..awaited.partition_point(|&row| (row as usize) < first + rows.len())].to_vec();
    let wanted: Vec<Given> = numbers.iter().map(|&row| Given::from(&rows[row as usize - first])).collect();
    let (runs, workers) = share_out(&wanted, job.room, job.workers)?;
    let encode = |run: Range<usize>| {
        let (mut normaliser, mut out, mut buffer) = (Normaliser::default(), Run::default(), Vec::new());
        for at in runs[run.start].clone() {
            let (row, start) = (numbers[at], out.bytes.len());
            check_same(corpus, row as usize, wanted[at].encode(&mut normaliser, &mut out.bytes))?;
            let leader = crowds.and_then(|crowds| crowds.of(corpus.rank(row))).map(|rank| corpus.row(rank));
            if let Some(leader) = leader.filter(|&leader| (leader as usize) < first) {
                out.pack_last(start, leader, held.get(leader, &mut buffer)?);
            }
            out.ends.push(out.bytes.len());
        }
        Ok(out)
    };
    workers.map(0..runs.len(), 1, encode).into_iter().try_for_each(|run: Result<Run>| held.append(run?))
}
