//! What more than one kind of index is made of.

mod bucket_rows;
mod columns;
pub mod effort;
mod hashes;
mod join;
pub mod kmeans;
mod plan;
mod postings;
pub mod probability;
mod residual;
mod space;
mod trainer;

pub use bucket_rows::BucketRows;
pub use columns::BitColumns;
pub use hashes::{Code, Hashes, Key};
pub use join::{JOIN_CODE_BYTES, Join, KeepSketch, Sketcher};
pub use plan::{Costs, Demand, Plan, SCATTERED_CODE_COST, expected_candidates};
pub use postings::{Layout, Postings, SortedTable, Table};
pub use residual::{Recentring, Residual, SetRows, Signed, Signer, Signing};
pub use space::Space;
pub use trainer::{SMALLEST_SAMPLE, Trainer, bits_for, cannot_serve, check_shape};
