//! Hashing every row, and writing postings and rows in bucket order.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::spool::Spooled;
use crate::disk::Writer;
use crate::format::postings::{BlockMut, encode_starts, entry_size};
use crate::format::{Kind, Manifest, decode_record};
use crate::hash::{Encoder, Hashed, Minhash, Parameters, Posting, Recipe, Shingler, Tables, Trainer};
use crate::kernels::BLOCK_ROWS;
use crate::types::{Document, Grouped, Metric, Position, Result, Stage};

/// Rows that one job handles hold about this many values.
const PIECE_VALUES: usize = 1 << 16;

enum Hasher<'a> {
    Voronoi(Encoder<'a>),
    Tables(&'a Tables),
    Minhash(&'a Minhash),
}

pub struct Layout<'a> {
    trainer: &'a Trainer<'a>,
    manifest: &'a Manifest,
    rows: &'a Spooled,
    hasher: Hasher<'a>,
    /// For each hashed row in input order: its bucket in each table, and its shared code.
    buckets: Vec<u32>,
    codes: Vec<u8>,
    /// By position, the place among the hashed rows.
    hashed_order: Vec<u32>,
    /// By position, the place in the input.
    ordinals: Vec<u32>,
}

impl<'a> Layout<'a> {
    pub fn new(
        trainer: &'a Trainer,
        manifest: &'a Manifest,
        parameters: &'a Parameters,
        rows: &'a Spooled,
    ) -> Result<Self> {
        let (kernel, shape, hashed) = (trainer.kernel, trainer.shape, rows.hashed());
        let hasher = match parameters {
            Parameters::Voronoi(voronoi) => Hasher::Voronoi(Encoder::new(kernel, manifest.metric(), voronoi)),
            Parameters::Tables(tables) => Hasher::Tables(tables),
            Parameters::Minhash(minhash) => Hasher::Minhash(minhash),
        };
        let hash = |range: Range<usize>| {
            let (ordinals, mut out) = (&hashed[range], Hashed::default());
            let vectors = ordinals.iter().map(|&ordinal| rows.get(ordinal));
            let (mut buckets, mut codes) = (Vec::new(), Vec::<u8>::new());
            let mut keep = |hashed: &Hashed| {
                buckets.extend(hashed.keys.iter().map(|&key| shape.bucket_of(key)));
                codes.extend(&hashed.code);
            };
            match &hasher {
                Hasher::Voronoi(encoder) => return (encoder.buckets(vectors, shape.tables), codes),
                Hasher::Tables(tables) => tables.hash(kernel, shape, vectors, &mut out, keep),
                Hasher::Minhash(minhash) => {
                    let (mut shingler, mut items) =
                        (Shingler::new(manifest.recipe.shingle.unwrap_or_default()), Vec::new());
                    for &ordinal in ordinals {
                        shingler.items(
                            &decode_record(rows.document(ordinal)).unwrap_or(Document::Set(Vec::new())),
                            &mut items,
                        );
                        minhash.hash(kernel, shape, &items, &mut out);
                        keep(&out);
                    }
                }
            }
            (buckets, codes)
        };
        let (mut buckets, mut codes) = (Vec::with_capacity(hashed.len() * shape.tables), Vec::new());
        trainer.workers.stream(hashed.len(), piece_rows(manifest), hash, |(more_buckets, more_codes), done| {
            buckets.extend(more_buckets);
            codes.extend(more_codes);
            trainer.progress.report(Stage::Hashing, done, hashed.len())
        })?;

        // Rows lie in the order of the first table's buckets, so that near rows share pages. Zero rows come last.
        let hashed_order = Grouped::new(shape.buckets, hashed.len(), |row| buckets[row * shape.tables]).items;
        let mut ordinals: Vec<u32> = hashed_order.iter().map(|&row| hashed[row as usize]).collect();
        if manifest.zero_rows > 0 {
            ordinals.extend((0..rows.len() as u32).filter(|ordinal| hashed.binary_search(ordinal).is_err()));
        }
        Ok(Layout { trainer, manifest, rows, hasher, buckets, codes, hashed_order, ordinals })
    }

    pub fn ordinals(&self) -> &[u32] {
        &self.ordinals
    }

    /// By ordinal.
    pub fn positions(&self) -> Vec<Position> {
        let mut positions = vec![0; self.ordinals.len()];
        self.ordinals.iter().zip(0..).for_each(|(&ordinal, position)| positions[ordinal as usize] = position);
        positions
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        let Manifest { shape, element, rows, .. } = *self.manifest;
        for table in 0..shape.tables {
            self.write_table(writer, table)?;
        }
        if !matches!(self.hasher, Hasher::Voronoi(_)) {
            let code = |&row: &u32| &self.codes[row as usize * shape.code_bytes()..][..shape.code_bytes()];
            writer.segment((Kind::Codes, 0), self.codes.len(), |segment| {
                self.hashed_order.iter().map(code).try_for_each(|code| segment.write(code))
            })?;
        }
        writer.bytes(Kind::Ordinals, self.ordinals.as_bytes())?;
        if let Hasher::Minhash(_) = self.hasher {
            return writer
                .blobs((Kind::Documents, 0), self.ordinals.iter().map(|&ordinal| self.rows.document(ordinal)));
        }
        writer.segment((Kind::Vectors, 0), rows * self.manifest.row_bytes(), |segment| {
            let encode = |range: Range<usize>| {
                let mut bytes = Vec::with_capacity(range.len() * self.manifest.row_bytes());
                let mut ahead = self.ordinals[range.clone()].iter().skip(4);
                for &ordinal in &self.ordinals[range] {
                    ahead.next().into_iter().for_each(|&ordinal| self.rows.prefetch(ordinal));
                    element.encode(self.rows.get(ordinal), &mut bytes);
                }
                bytes
            };
            self.trainer.workers.stream(rows, piece_rows(self.manifest), encode, |bytes, done| {
                segment.write(&bytes)?;
                self.report(shape.tables, done)
            })
        })
    }

    /// Writing makes one pass over the rows for each table, and one for the rows themselves.
    fn report(&self, pass: usize, rows_done: usize) -> Result<()> {
        let Manifest { shape, rows, .. } = *self.manifest;
        self.trainer.progress.report(Stage::Writing, pass * rows + rows_done, (shape.tables + 1) * rows)
    }

    fn write_table(&self, writer: &mut Writer, table: usize) -> Result<()> {
        let Manifest { shape, recipe: Recipe { family, metric, .. }, .. } = *self.manifest;
        let bucket_at = |position: usize| self.buckets[self.hashed_order[position] as usize * shape.tables + table];
        let positions = Grouped::new(shape.buckets, self.hashed_order.len(), bucket_at);
        let (entry_rows, entry_bytes) = entry_size(family, shape);
        let starts =
            encode_starts((0..shape.buckets).map(|bucket| positions.bucket(bucket).len().div_ceil(entry_rows)));
        let mut spreads = Vec::new();
        writer.segment(
            (Kind::Postings, table),
            starts.len() + positions.items.len() / entry_rows * entry_bytes,
            |segment| {
                segment.write(&starts)?;
                let Hasher::Voronoi(encoder) = &self.hasher else {
                    segment.write(positions.items.as_bytes())?;
                    return self.report(table, positions.items.len());
                };
                let encode = |buckets: Range<usize>| {
                    let mut blocks = Vec::new();
                    let spreads: Vec<f32> = buckets
                        .map(|bucket| self.encode(encoder, bucket, positions.bucket(bucket), &mut blocks))
                        .collect();
                    (blocks, spreads)
                };
                self.trainer.workers.stream(shape.buckets, 4, encode, |(blocks, more_spreads), done| {
                    spreads.extend(more_spreads);
                    segment.write(&blocks)?;
                    self.report(table, positions.starts[done] as usize)
                })
            },
        )?;
        if table == 0 && metric == Metric::Ip { writer.bytes(Kind::Spreads, spreads.as_bytes()) } else { Ok(()) }
    }

    /// Appends a bucket's blocks to `out`, and returns the length of its longest residual.
    fn encode(&self, encoder: &Encoder, bucket: usize, positions: &[Position], out: &mut Vec<u8>) -> f32 {
        let (mut posting, mut spread) = (Posting::default(), 0.0);
        let mut ahead = positions.iter().map(|&position| self.ordinals[position as usize]).skip(2);
        for positions in positions.chunks(BLOCK_ROWS) {
            let mut block = BlockMut::append(out, self.manifest.shape.code_bits);
            for (row, &position) in positions.iter().enumerate() {
                ahead.next().into_iter().for_each(|ordinal| self.rows.prefetch(ordinal));
                encoder.encode(self.rows.get(self.ordinals[position as usize]), bucket, &mut posting);
                block.set(row, position, &posting);
                spread = posting.spread.max(spread);
            }
        }
        spread
    }
}

fn piece_rows(manifest: &Manifest) -> usize {
    (PIECE_VALUES / manifest.dim.max(1)).clamp(16, 256)
}
