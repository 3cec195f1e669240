//! A part with the index of its kind, and with the rows that one snapshot sees of it.

mod member;
mod opened;

pub use member::Member;
pub use opened::{Opened, Reader};
