//! A store on the disk: a directory of immutable parts, and a redb catalog as the one commit point.
//!
//! `format-spec/store.md` describes the tables, and says why a crash at any step is safe.

mod claim;
mod names;
mod read;
mod state;
mod tables;
mod write;

pub use claim::Claim;
pub use names::{CATALOG, PartName, is_part, survey};
pub use read::{load, load_damaged};
pub use state::{Content, Counters, State, StoredPart, Unit, Unsealed, part_in_memory};
pub use write::{Catalog, DISK_FAILED, FORKED, ends_writing};
