//! Buckets, then links: hashing finds a query's neighbourhood, and a graph finishes the search inside it.
//!
//! A few buckets give the first rows. From each row that is near enough, the search follows the links to that row's own
//! neighbours. It compares them by 4-bit sketches, which lie beside the links, and measures only the last few exactly.

mod calibrate;
mod effort;
mod graph;
mod guide;
mod nodes;
mod probing;
mod routing;
mod search;
mod trail;

pub use calibrate::observe;
pub use effort::{FIRST_CURVE, plan};
pub use graph::write;
pub use nodes::{Nodes, confirm};
pub use search::search;
