//! What the engine asks of a kind of index.

use std::ops::Range;

use rand_chacha::ChaCha8Rng;
use zerocopy::IntoBytes;

use super::shared::{Demand, Hashes, Layout, Plan, Postings, SortedTable, Trainer};
use crate::format::{Band, Calibration, Manifest, Recipe, Shape};
use crate::kernels::Kernel;
use crate::scoring::Nearest;
use crate::storage::Writer;
use crate::storage::spill::Job;
use crate::types::{Content, Position, Result, RowKind, Rows, Workers};

/// What a build must set aside for a kind.
pub struct Needs {
    /// The rows that training would like to see.
    pub training_rows: usize,
    /// About how many bytes it cannot spill.
    pub memory: usize,
    /// The bytes that one search may hold while it is calibrated.
    pub memory_per_search: usize,
    /// The cheapest search whose results can stand for the true ones in calibration.
    pub truth: Plan,
}

/// What an evaluation expects of a kind's hashes, and advises where they fall short.
pub struct Advice {
    /// The share of the rows that each bit is meant to be 1 for.
    pub share_of_ones: f32,
    /// What to do if many bits are far from that.
    pub for_lopsided_bits: &'static str,
    /// Whether more key bits would split a crowded bucket.
    pub can_split_buckets: bool,
}

impl Advice {
    pub const USUAL: Advice = Advice {
        share_of_ones: 0.5,
        for_lopsided_bits: "Look for many copies of one row, or compare the families.",
        can_split_buckets: true,
    };
}

/// A kind of index, as far as that needs no parameters.
pub trait Kind: Sync {
    fn row_kind(&self) -> RowKind {
        RowKind::Vectors
    }

    /// Whether it learns from the rows, and so has its recall measured. If not, its recall follows from a formula.
    fn is_trained(&self) -> bool {
        true
    }

    /// Whether a part keeps a Bloom filter of the keys that [`Model::encode_with_keys`] gives.
    fn filters_keys(&self) -> bool {
        false
    }

    /// Refuses a metric, a size or a setting that it cannot serve.
    fn check(&self, recipe: &Recipe, dim: usize) -> Result<()>;

    /// The sizes for an index of `rows` rows, of which training may see `trainable`.
    fn shape(&self, recipe: &Recipe, dim: usize, rows: usize, trainable: usize) -> Shape;

    fn needs(&self, recipe: &Recipe, shape: Shape, dim: usize, rows: usize) -> Needs;

    /// Returns the record of the parameters: all that was drawn or learned. It is stored whole, never drawn again.
    fn train(&self, trainer: &Trainer, rng: &mut ChaCha8Rng) -> Result<Vec<u8>>;

    /// `None` unless `parameters` are a record of the sizes that the manifest promises.
    fn load(&self, kernel: Kernel, manifest: &Manifest, parameters: &[u8]) -> Option<Box<dyn Model>>;

    /// How its postings lie, or `None` for a shape that it never makes.
    fn layout(&self, manifest: &Manifest) -> Option<Layout>;

    /// Writes a table. By default, an entry is a row's position.
    fn write_table(&self, table: SortedTable, writer: &mut Writer) -> Result<()> {
        table.write(writer, |segment| table.postings.iter().try_for_each(|item| segment.write(item.tag.as_bytes())))
    }

    /// Hands `take` the position and the posting of each row in some of a bucket's entries.
    fn read_entries(&self, _: &Postings, bucket: u32, entries: &[u8], take: &mut TakePosting) -> Result<()> {
        entries.as_chunks().0.iter().try_for_each(|&at| take(Position::from_le_bytes(at), bucket.as_bytes()))
    }

    /// One value of a stand-in query that is no row: `from`, moved by half the step from `behind` to `ahead`.
    fn half_step(&self, from: f32, ahead: f32, behind: f32) -> f32 {
        from + (ahead / 2.0 - behind / 2.0)
    }

    fn advice(&self, _: &Recipe) -> Advice {
        Advice::USUAL
    }

    /// The cheapest way to meet a demand. Pure policy.
    fn plan(&self, manifest: &Manifest, calibration: &Calibration, demand: Demand) -> Plan;
}

pub type TakePosting<'a> = dyn FnMut(Position, &[u8]) -> Result<()> + 'a;

/// What the searches of one call work on, and how.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub postings: &'a Postings,
    pub calibration: &'a Calibration,
    pub plan: Plan,
}

/// Some of a query's true neighbours.
pub struct Neighbours<'a> {
    pub rows: Rows<'a>,
    /// Each one's place among all rows, from 0.
    pub ranks: &'a [usize],
    pub distances: &'a [f64],
}

/// A query that a part is calibrated on.
pub struct StandIn<'a> {
    pub query: &'a [f32],
    /// Its position, if it is a row of the part.
    pub own: Option<Position>,
    /// Whether it is a row or a user's query (0), or which sort of blend of those.
    pub sort: usize,
    /// Its true neighbours, nearest first.
    pub neighbours: Vec<Position>,
}

/// For each way in which a search can miss a row: the difficulty of each neighbour, and the effort that would find it.
pub type Efforts = Vec<Vec<(f32, f32)>>;

/// A kind of index with its parameters.
pub trait Model: Send + Sync {
    /// Appends, for each row, its posting in each table and then any shared code, as the [`Layout`] sizes them.
    fn encode(&self, rows: Content, out: &mut Vec<u8>);

    /// The same, and if its kind filters keys, appends each row's key in each table.
    fn encode_with_keys(&self, rows: Content, out: &mut Vec<u8>, _keys: &mut Vec<u64>) {
        self.encode(rows, out);
    }

    /// Whether `encoded` is right for one row.
    fn confirms(&self, row: Content, encoded: &[u8]) -> bool {
        let mut own = Vec::new();
        self.encode(row, &mut own);
        own == encoded
    }

    /// The same as [`Model::encode`], laid open for people.
    fn describe(&self, rows: Content) -> Vec<Hashes>;

    /// Fills each of `searches` through buckets or codes, with the results of searching one at a time. Returns the
    /// numbers of those that it could not serve, which then take the next slower route.
    fn search(&self, task: Task, searches: &mut [Nearest]) -> Result<Vec<usize>>;

    /// For [`Calibration::offsets`].
    fn bucket_offsets(&self, _: &Postings) -> Result<Vec<f32>> {
        Ok(Vec::new())
    }

    /// Those of a query's true neighbours. Nothing, if the query is one that only an exact search serves.
    fn observe(&self, _: Task, _query: &[f32], _neighbours: &Neighbours) -> Result<Efforts> {
        Ok(Vec::new())
    }

    /// Writes links between the rows, which it finds by searching them. Returns false if it sees no use in any.
    fn write_links(&self, _: Task, _: &Job, _: &mut Writer) -> Result<bool> {
        Ok(false)
    }

    /// The curves of a search by links, which follow the others. None if the buckets alone are as fast.
    fn observe_links(&self, _: Task, _: &[StandIn], _: &Workers) -> Result<Vec<Vec<Band>>> {
        Ok(Vec::new())
    }

    /// Fails unless what the links keep of these rows is right.
    fn confirm_links(&self, _: &Postings, _positions: Range<usize>) -> Result<()> {
        Ok(())
    }

    /// If its keys are the numbers of bands, their width in the units of the rows.
    fn band_width(&self) -> Option<f64> {
        None
    }

    /// Whether each value in a key is one bit.
    fn has_bit_keys(&self) -> bool {
        false
    }
}
