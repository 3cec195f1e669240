//! Exact distances from a query to a part's rows, and the best rows so far. Every kind of index ends its searches here.

pub mod exact;
mod inverted;
mod nearest;
mod screen;
mod seen;
mod sets;
mod work;

pub use inverted::{Inverted, Tally};
pub use nearest::{Nearest, Subject};
pub use seen::Seen;
pub use work::{FilterMethod, FilterWork, Timing, Work};
