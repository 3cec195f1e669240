//! A request, its plan for each part, and the merge of their results.

mod cursor;
mod found;
mod paging;
mod request;
mod search;

pub use cursor::Cursor;
pub use found::{Explanation, Found};
pub(crate) use request::Goal;
pub use request::{Query, Select};
pub use search::Search;
