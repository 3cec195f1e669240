//! A request, its plan for each part, and the merge of their results.

mod request;
mod search;

pub(crate) use request::Goal;
pub use request::{Explanation, Found, Query, Select};
pub use search::Search;
