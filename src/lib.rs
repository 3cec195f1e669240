//! A storage engine for locality-sensitive hash indexes.
//!
//! A [`Builder`] turns vectors into one versioned, checksummed file. An [`Index`] maps that file and answers a
//! [`Query`] at once, at the recall asked for, and never from damaged bytes. A [`Store`] takes appends and
//! deletes.
//!
//! ```
//! use lshdb::{BuildOptions, Builder, Id, Index, Metric, Query, Rows};
//!
//! # fn main() -> lshdb::Result<()> {
//! # let directory = tempfile::tempdir().unwrap();
//! # let path = directory.path().join("compass.lsh");
//! let mut builder = Builder::create(&path, 2, &BuildOptions::new(Metric::Cosine))?;
//! builder.add_with_ids(Rows::new(&[0.0, 1.0, 1.0, 0.0], 2)?, &["north".into(), "east".into()])?;
//! builder.finish()?;
//!
//! let index = Index::open(&path)?;
//! let found = index.search(&[0.1, 0.9], &Query::nearest(1))?;
//! assert_eq!(found.ids, [Id::from("north")]);
//! # Ok(())
//! # }
//! ```
//!
//! Opens, builds, commits, merges, refreshes and downloads go to the `log` crate as `info`, and plans as `debug`.
//!
//! With `default-features = false` this is the engine alone. The feature `input` adds readers for users' files,
//! `arrow` reads Arrow tables in memory, `export` writes an index's rows for other programs,
//! `sql` parses filters, `remote` opens and publishes `s3://` and `https://` locations, `progress-bars` draws bars on a
//! terminal, `report` writes evaluations as HTML, and `cli` builds the `lshdb` command, to which `serve` adds the HTTP
//! service.

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("lshdb uses its files in place, which needs a little-endian, 64-bit machine");

// Each module uses only those above it. `scripts/check_layers.py` holds them to that.
mod types;

#[doc(hidden)]
pub mod kernels;

mod format;

mod storage;

mod part;

mod scoring;

mod kinds;

mod reader;

mod filter;

mod query;

mod build;

mod dedup;

mod catalog;

mod index;

mod store;

pub mod analysis;

#[cfg(feature = "arrow")]
mod io;

#[cfg(feature = "progress-bars")]
mod bars;

// The command names the library as any other program would.
#[cfg(feature = "cli")]
extern crate self as lshdb;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

#[cfg(feature = "progress-bars")]
pub use bars::ProgressBars;
pub use build::{Built, Params};
pub use catalog::{Publication, PublishOptions};
pub use dedup::{DedupOptions, Deduper, Duplicates, Pair, Rereader, Sketch};
pub use filter::{Field, Filter};
pub use format::recipe::*;
pub use format::{Digest, Meta};
pub use index::{
    BitBalance, BucketSizes, Containment, Index, Info, Match, Matcher, Matches, Neighbors, OpenOptions, PartInfo,
    SegmentInfo,
};
#[cfg(feature = "export")]
pub use io::export::{ExportFormat, ExportOptions, Exported, Scan, ScanFormat, payload_batch};
#[cfg(feature = "input")]
pub use io::input;
#[cfg(feature = "arrow")]
pub use io::table;
pub use kinds::{Agreement, Angle, Code, Hashes, Key};
pub use query::{Cursor, Explanation, Found, Query, Select};
pub use scoring::{FilterMethod, FilterWork, Timing, Work};
pub use storage::Io;
pub use store::{
    BuildOptions, Builder, Committed, Intake, Lost, Salvaged, SaveOptions, Sifted, Store, Transaction, salvage,
};
pub use types::{
    Batch, Column, Content, Damage, Document, Element, Error, Family, Id, Item, Metric, Payload, Progress, Records,
    Result, Route, RowKind, Rows, Shingle, Stage, StoreAs, Value, bits, interruptible, is_url, limits, without_secrets,
};
