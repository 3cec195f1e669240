//! One open file: its rows, ids and payloads. It knows no kind of index, and no search.

mod bisection;
mod bits;
mod column_index;
mod copier;
mod ids;
mod keyed;
mod mask;
mod row_set;
mod rows;
mod selected;

pub use bisection::read_middle;
pub use bits::Word;
pub use column_index::{ColumnIndex, Keys};
pub use copier::Copier;
pub use keyed::Keyed;
pub use mask::{Filtering, Mask, Occupancy};
pub use row_set::{RowSet, RowTest};
pub use rows::{DISTANT_BYTES_AHEAD, Lazy, Part};
pub use selected::Selected;
