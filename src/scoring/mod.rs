//! Exact distances from a query to a part's rows, and the best rows so far. Every kind of index ends its searches here.

pub mod exact;
mod inverted;
mod nearest;
mod remainders;
mod screen;
mod seen;
pub mod sets;
mod slices;
mod trial;
mod work;

pub use inverted::{Inverted, Tally};
pub use nearest::{Nearest, Subject};
pub use remainders::{Allowance, Overlap, Remainder, Sizes, Subtracter, place_of};
pub use seen::Seen;
pub use sets::Spreading;
pub use slices::{Slices, Slicing};
pub use trial::Trial;
pub use work::{FilterMethod, FilterWork, Timing, Work};
