//! A request, its plan for each part, and the merge of their results.

mod found;
mod request;
mod search;

pub use found::{Explanation, Found};
pub use request::Query;
pub use search::Search;
