//! Everything that changes an index: building one, and writing to a file or a store.

mod batches;
mod builder;
mod changes;
mod conditions;
mod directory;
mod file;
mod group;
mod inherit;
mod intake;
mod jobs;
mod latest;
mod merging;
mod policy;
mod salvage;
mod save;
mod target;
#[cfg(test)]
mod tests;
mod upgrade;
mod waiting;
mod writer;

pub use builder::{BuildOptions, Builder};
pub use changes::{Committed, Transaction};
pub use intake::{Intake, Sifted};
pub use salvage::{Lost, Salvaged, salvage};
pub use save::SaveOptions;
pub use writer::Store;
