//! Taking in the rows of a join. Texts and sets are hashed as they come; vectors wait, as their hashes suit a sample.

use std::collections::BTreeMap;

use zerocopy::IntoBytes;

use super::DedupOptions;
use super::corpus::{Corpus, Order};
use super::digest::digest;
use super::options::SAMPLE_ROWS;
use super::rows::{Fingerprint, Given, Held, share_out};
use super::sketch::{Hasher, SketchSpill, Sketches};
use super::vectors::VectorSpill;
use crate::kernels::Kernel;
use crate::storage::spill::{Room, Spill};
use crate::types::{Content, Metric, Result, RowKind, Shingle, Workers, check_sizes, ensure};

pub struct Collector {
    kernel: Kernel,
    metric: Metric,
    pub dim: usize,
    shingle: Shingle,
    room: Room,
    fingerprints: Spill,
    /// The bytes of the texts and sets so far.
    bytes: usize,
    /// Every vector so far, unless they are too many and can be read again.
    vectors: Option<VectorSpill>,
    /// The distinct ones with the least hashes. So the sample of a whole is that of the samples of its pieces.
    sample: BTreeMap<Fingerprint, Vec<f32>>,
    /// For texts and sets, unless only copies are sought.
    sketches: Option<(SketchSpill, Hasher)>,
    /// Every text and set so far, for as long as they may have to be measured from here.
    held: Option<Held>,
    /// Whether rows that do not fit in memory can be read again, and so need not go to the disk.
    pub can_reread: bool,
    /// Sets that came one at a time wait here, to be hashed on every core; and their items in all.
    waiting: (Vec<Vec<u64>>, usize),
}

impl Collector {
    pub fn new(kernel: Kernel, dim: usize, options: &DedupOptions, room: &Room) -> Self {
        let is_hashed_now = options.metric.row_kind() == RowKind::Documents && options.radius > 0.0;
        let hasher = is_hashed_now.then(|| Hasher::new(&options.join(kernel, dim, &[]), options));
        Collector {
            kernel,
            metric: options.metric,
            dim,
            shingle: options.shingle,
            room: room.clone(),
            fingerprints: Spill::holding(room, room.bytes() / 32),
            bytes: 0,
            vectors: Some(VectorSpill::new(room)),
            sample: BTreeMap::new(),
            sketches: hasher.map(|hasher| (SketchSpill::new(room, 0..hasher.tables()), hasher)),
            held: is_hashed_now.then(|| Held::new(room, None)),
            can_reread: false,
            waiting: Default::default(),
        }
    }

    pub fn rows(&self) -> usize {
        self.fingerprints.len() / size_of::<Fingerprint>() + self.waiting.0.len()
    }

    pub fn add(&mut self, rows: Content, workers: &Workers) -> Result<()> {
        rows.check(self.metric.row_kind(), self.dim, self.rows())?;
        check_sizes(rows, self.rows(), self.room.bytes())?;
        let Content::Vectors(vectors) = rows else {
            return self.add_given(&Vec::from_iter(rows.documents().iter().map(Given::from)), workers);
        };
        self.fingerprints.make_room()?;
        self.vectors.take_if(|all| self.can_reread && !all.has_room_for(vectors.values()));
        self.vectors.iter_mut().try_for_each(|all| all.append(vectors.values()))?;
        for (row, is_zero) in vectors.iter().zip(self.kernel.are_zero(self.metric, rows)) {
            let fingerprint = if is_zero { Fingerprint::EMPTY } else { Fingerprint::of(row.as_bytes()) };
            self.fingerprints.buffer().extend(fingerprint.as_bytes());
            let is_among = self.sample.len() < SAMPLE_ROWS
                || self.sample.last_key_value().is_some_and(|last| fingerprint < *last.0);
            if is_among && !is_zero {
                self.sample.entry(fingerprint).or_insert_with(|| row.to_vec());
            }
            if self.sample.len() > SAMPLE_ROWS {
                self.sample.pop_last();
            }
        }
        Ok(())
    }

    /// The vectors to plan by, by rising hash.
    pub fn sample(&self) -> Vec<f32> {
        self.sample.values().flatten().copied().collect()
    }

    pub fn check_takes(&self, what: &str) -> Result<()> {
        let takes = self.metric.row_kind() == RowKind::Documents;
        ensure!(takes, "the rows are vectors of {} dimensions, not {what}", self.dim);
        Ok(())
    }

    pub fn add_hashed(&mut self, items: Vec<u64>, workers: &Workers) -> Result<()> {
        self.check_takes("sets")?;
        self.waiting.1 += items.len() + 4;
        self.waiting.0.push(items);
        if self.waiting.1 < 1 << 18 { Ok(()) } else { self.add_waiting(workers) }
    }

    fn add_waiting(&mut self, workers: &Workers) -> Result<()> {
        let (sets, _) = std::mem::take(&mut self.waiting);
        self.digest_all(&Vec::from_iter(sets.iter().map(|set| Given::Hashed(set))), workers)
    }

    pub fn add_given(&mut self, rows: &[Given], workers: &Workers) -> Result<()> {
        self.add_waiting(workers).and_then(|()| self.digest_all(rows, workers))
    }

    /// The rows, and their sketches in the first tables if they have been hashed.
    pub fn finish(
        mut self,
        order: Option<Order>,
        radius: f32,
        workers: &Workers,
    ) -> Result<(Corpus, Option<Sketches>)> {
        self.add_waiting(workers)?;
        let Collector { kernel, metric, dim, shingle, held, .. } = self;
        let vectors = self.vectors.map(|all| all.finish(None)).transpose()?;
        let fingerprints = self.fingerprints.finish()?;
        let corpus = Corpus { kernel, metric, dim, shingle, radius, vectors, held, fingerprints, order };
        Ok((corpus, self.sketches.map(|(spill, hasher)| spill.finish(&hasher)).transpose()?))
    }

    fn digest_all(&mut self, rows: &[Given], workers: &Workers) -> Result<()> {
        let (runs, workers) = share_out(rows, &self.room, workers)?;
        let Collector { shingle, fingerprints, sketches, held, can_reread, bytes, .. } = self;
        let (mut sketches, hasher) = sketches.as_mut().map(|(spill, hasher)| (spill, &*hasher)).unzip();
        let is_held = held.is_some();
        let work = |run: std::ops::Range<usize>| digest(&rows[runs[run.start].clone()], *shingle, hasher, is_held);
        workers.stream(runs.len(), 1, work, |digested, _| {
            let is_narrowed = *can_reread && sketches.as_mut().is_some_and(|spill| spill.keep_within_share_of(*bytes));
            held.take_if(|held| is_narrowed || (*can_reread && !held.has_room_for(digested.run.bytes.len())));
            // What can fail comes first, so that all of these keep the same number of rows.
            fingerprints.make_room()?;
            sketches.iter_mut().try_for_each(|spill| spill.make_room())?;
            held.as_mut().map_or(Ok(()), |held| held.append(digested.run))?;
            sketches.iter_mut().for_each(|spill| spill.push(&digested.sketched));
            *bytes += digested.fingerprints.iter().map(|it| it.bytes as usize).sum::<usize>();
            fingerprints.buffer().extend(digested.fingerprints.as_bytes());
            Ok(())
        })
    }
}
