//! Everything that changes an index: building one, and writing to a file or a store.

mod builder;
mod changes;
mod conditions;
mod directory;
mod file;
mod inherit;
mod merging;
mod policy;
mod salvage;
mod save;
mod store;
mod target;
#[cfg(test)]
mod tests;

pub use builder::{BuildOptions, Builder};
pub use changes::{Committed, Transaction};
pub use salvage::{Lost, Salvaged, salvage};
pub use save::SaveOptions;
pub use store::Store;
