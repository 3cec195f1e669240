//! A store on the disk: a directory of immutable parts, a redb catalog that lists them, and a journal of its last small commits.
//!
//! `format-spec/store.md` describes the tables, and says why a crash at any step is safe.

mod claim;
mod journal;
mod members;
mod names;
mod published;
mod read;
mod receipts;
mod state;
mod tables;
mod write;

pub use claim::Claim;
pub use members::part_in_memory;
pub use names::{CATALOG, PartName, is_part, survey};
pub use published::{Publication, PublishOptions, Replica, is_published, publish};
pub use read::{load, load_damaged};
pub use receipts::{Receipt, Receipts, Request};
pub use state::{Change, Content, Counters, State, StoredPart, Unit, Unsealed};
pub use write::{Catalog, DISK_FAILED, FORKED, ends_writing};
