//! The kinds of index. Each is one folder that owns its parameters, training, postings, search, cost and join, behind
//! [`Kind`] and [`Model`]. Nothing outside knows one from another: `registry` maps a family to its kind.

// Each uses only those above it, and no kind uses another.
mod shared;

mod interface;

mod lsh;

mod ivf;

mod minhash;

mod hamming;

mod registry;

pub use interface::{Advice, Kind, Model, Neighbours, StandIn, Task};
pub use lsh::{Agreement, Angle};
#[cfg(test)]
pub use registry::quick_recipes;
pub use registry::{check, check_join, of, recentring, sketcher, variants};
pub use shared::*;
