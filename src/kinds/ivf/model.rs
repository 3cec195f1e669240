//! The inverted file with its centroids.

use std::cell::RefCell;
use std::f32::consts::FRAC_2_PI;
use std::ops::Range;
use std::sync::OnceLock;

use half::bf16;
use xxhash_rust::xxh3::xxh3_64;
use zerocopy::{FromBytes, IntoBytes};

use super::blocks::{Head, layout};
use super::centroids::Centroids;
use super::encoder::{Encoder, Posting};
use super::reach::difficulty_of_rank;
use super::walk::{PENALTY_SHARE, to_nearest};
use super::{leaning, links, search};
use crate::format::postings::block_rows;
use crate::format::{Band, Manifest};
use crate::kernels::{Kernel, Points};
use crate::kinds::interface::{Efforts, Model, Neighbours, StandIn, Task};
use crate::kinds::shared::{Code, Hashes, Key, Postings};
use crate::scoring::Nearest;
use crate::storage::Writer;
use crate::storage::spill::Job;
use crate::types::{Content, Result, Route, Workers};

thread_local!(static SCRATCH: RefCell<search::Scratch> = RefCell::default());

pub struct Trained {
    pub kernel: Kernel,
    pub manifest: Manifest,
    pub centroids: Centroids,
    /// The centroids as float32, which only encoding needs.
    pub centres: OnceLock<Vec<Vec<f32>>>,
}

impl Trained {
    fn encoder(&self) -> Encoder<'_> {
        let centres = self.centres.get_or_init(|| {
            let mut centres = vec![Vec::new(); self.centroids.centres.count()];
            centres.iter_mut().enumerate().for_each(|(j, centre)| self.centroids.centres.rounded(j, centre));
            centres
        });
        Encoder { kernel: self.kernel, metric: self.manifest.metric(), centroids: &self.centroids, centres }
    }
}

impl Model for Trained {
    fn encode(&self, rows: Content, out: &mut Vec<u8>) {
        self.encoder().assign(rows.vectors(), self.manifest.shape.tables, |bucket, posting| {
            out.extend(Head { bucket, scalars: posting.scalars(), spread: posting.spread }.as_bytes());
            out.extend(&posting.code);
        });
    }

    /// The format leaves the choice of a row's centroids to its writer.
    fn confirms(&self, row: Content, encoded: &[u8]) -> bool {
        let (vector, mut posting) = (row.vectors().next().unwrap_or_default(), Posting::default());
        let stored = encoded.chunks(layout(self.manifest.shape).posting_bytes);
        stored.filter_map(|stored| Head::read_from_prefix(stored).ok()).enumerate().all(|(table, (head, code))| {
            self.encoder().encode(vector, head.bucket as usize, &mut posting);
            let is_within = table > 0 || !self.manifest.has_spreads() || posting.spread <= head.spread;
            is_within && (posting.scalars(), &posting.code[..]) == (head.scalars, code)
        })
    }

    fn describe(&self, rows: Content) -> Vec<Hashes> {
        let (tables, mut all) = (self.manifest.shape.tables, Vec::new());
        self.encoder().assign(rows.vectors(), tables, |bucket, posting| {
            let (values, bytes) = (vec![bucket.into()], bucket.to_le_bytes().into());
            let key = Key { measures: vec![posting.spread], values, bytes, bucket };
            all.push((key, Code { measures: posting.residual.clone(), bytes: posting.code.clone() }));
        });
        all.chunks(tables).map(|row| row.iter().cloned().unzip()).map(|(keys, codes)| Hashes { keys, codes }).collect()
    }

    fn search(&self, task: Task, searches: &mut [Nearest]) -> Result<Vec<usize>> {
        if task.plan.route == Route::Links {
            return links::search(task, &self.centroids, searches);
        }
        SCRATCH.with_borrow_mut(|scratch| search::search(task, &self.centroids, searches, scratch))
    }

    /// A bucket's rows lie further from a query than its centroid does, by about their squared residuals. Without a
    /// penalty for those, tight buckets would be probed after vague ones that hold nothing as near. Under inner product
    /// it is a bucket's width instead: its longest residual alone is a noisy measure of that.
    fn bucket_offsets(&self, postings: &Postings) -> Result<Vec<f32>> {
        const SAMPLE: usize = 256;
        let (table, bits) = (&postings.tables[0], self.manifest.shape.code_bits);
        let spreads = postings.spreads()?;
        let offset = |(bucket, square): (usize, &f32)| {
            let blocks = table.segment.read(table.bucket(bucket as u32)?)?;
            let rows = blocks.chunks(postings.layout.entry_bytes).flat_map(block_rows).take(SAMPLE);
            let factors = rows.map(|row| bf16::from_le_bytes([row.scalars[0], row.scalars[1]]).to_f32().min(1e9));
            // A factor is a residual's length over √(2 · bits / π).
            let mut residuals: Vec<f32> = factors.map(|factor| factor * factor * bits as f32 * FRAC_2_PI).collect();
            if let Some(spreads) = &spreads {
                let mean = residuals.iter().sum::<f32>() / residuals.len().max(1) as f32;
                return Ok((2.0 * mean.sqrt()).max(f32::from_le_bytes(spreads.as_chunks().0[bucket])));
            }
            residuals.sort_by(f32::total_cmp);
            // A low quantile, so that outliers hide no bucket.
            Ok(square + PENALTY_SHARE * residuals.get(residuals.len() / 4).unwrap_or(&0.0))
        };
        self.centroids.squares.iter().enumerate().map(offset).collect()
    }

    fn write_links(&self, task: Task, job: &Job, writer: &mut Writer) -> Result<bool> {
        links::write(self, &self.centroids, task, job, writer)
    }

    fn observe_links(&self, task: Task, stand_ins: &[StandIn], workers: &Workers) -> Result<Vec<Vec<Band>>> {
        links::observe(self, &self.centroids, task, stand_ins, workers)
    }

    fn confirm_links(&self, postings: &Postings, positions: Range<usize>) -> Result<()> {
        links::confirm(postings, &self.centroids, positions)
    }

    fn observe(&self, task: Task, query: &[f32], neighbours: &Neighbours) -> Result<Efforts> {
        let (Trained { kernel, manifest, centroids, .. }, offsets) = (self, &task.calibration.offsets[..]);
        let (mut vector, mut points, mut buckets) = (Vec::new(), Points::default(), Vec::new());
        let Some(scale) = centroids.embed(*kernel, manifest, query, &mut vector) else { return Ok(Vec::new()) };
        points.reset(vector.len());
        points.push(*kernel, &vector);
        let zeros = vec![0.0; manifest.shape.buckets];
        let terms = if manifest.has_spreads() { (&zeros[..], -1.0) } else { (offsets, -2.0) };
        let mut buffers = Default::default();
        let scores = centroids.centres.score_some(*kernel, &points, 0..1, terms, &mut buffers);
        let first = kernel.nth_lane_minimum(scores, 1);
        let nearest = to_nearest(&points, 0, first);
        self.encoder().assign(neighbours.rows.iter(), manifest.shape.tables, |bucket, _| buckets.push(bucket as usize));
        let least = |at: usize, effort: &dyn Fn(usize) -> f32| {
            let tables = manifest.shape.tables;
            buckets[at * tables..][..tables].iter().map(|&bucket| effort(bucket)).fold(f32::MAX, f32::min)
        };
        let pair = |(at, (&rank, &distance)): (usize, (&usize, &f64))| {
            let bound = centroids.in_space(scale, distance);
            if !manifest.has_spreads() {
                return (bound / nearest, least(at, &|bucket| (scores[bucket] - first) / nearest));
            }
            // A search that ends at this rank must find all rows up to it. A hash draws one of them.
            let drawn = xxh3_64(distance.as_bytes()) as usize % (rank + 1);
            let share = |bucket: usize| (scores[bucket] - bound).max(0.0) / offsets[bucket].max(f32::MIN_POSITIVE);
            let at = neighbours.ranks.partition_point(|&rank| rank < drawn);
            (difficulty_of_rank(rank + 1), least(at, &share).min(1.0))
        };
        let mut efforts = vec![neighbours.ranks.iter().zip(neighbours.distances).enumerate().map(pair).collect()];
        if let Some(best) = neighbours.distances.get(..leaning::RESULTS).filter(|_| manifest.has_spreads()) {
            let score = |at: usize| centroids.in_space(scale, best[at]);
            let lean = |score, bucket: usize| leaning::lean(score, scores[bucket], offsets[bucket]);
            let row = |at: usize| {
                let needed = least(at, &|bucket| lean(score(best.len() - 1), bucket));
                (lean(score(at), buckets[at * manifest.shape.tables]), needed)
            };
            efforts.push(leaning::observe(&(0..best.len()).map(row).collect::<Vec<_>>()));
        }
        Ok(efforts)
    }
}
