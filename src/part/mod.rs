//! One open file: its rows, ids and payloads. It knows no kind of index, and no search.

mod copier;
mod ids;
mod mask;
mod rows;
mod selected;

pub use copier::Copier;
pub use mask::Mask;
pub use rows::{Lazy, Part};
pub use selected::Selected;
