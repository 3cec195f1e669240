//! Tables as rows of an index: which column holds what, and Arrow data as [`Records`](crate::Records).
//!
//! ```
//! use std::sync::Arc;
//!
//! use lshdb::table::arrow_array::{ArrayRef, RecordBatch, StringArray};
//! use lshdb::table::{ArrowReader, Columns};
//!
//! let column = |cells: [&str; 2]| Arc::new(StringArray::from(cells.to_vec())) as ArrayRef;
//! let table = RecordBatch::try_from_iter([("id", column(["a", "b"])), ("body", column(["one", "two"]))]).unwrap();
//! let records = ArrowReader::new(&table.schema(), &Columns::default())?.read(&table)?;
//! assert_eq!(records.documents, ["one".into(), "two".into()]);
//! # Ok::<(), lshdb::Error>(())
//! ```

mod arrow;
mod arrow_fields;
mod arrow_values;
pub(crate) mod assembler;
pub(crate) mod cells;
pub(crate) mod choice;
mod columns;
pub(crate) mod pandas;

pub use arrow::ArrowReader;
pub use arrow_fields::check_readable;
pub use arrow_values::{payload_column, payload_columns};
pub use choice::{Choice, Holds};
pub use columns::{Columns, IdType, Payloads};
pub use {arrow_array, arrow_schema};

pub use crate::types::RowKind as Kind;

/// The key in an Arrow field's metadata under which an export says what the column holds.
pub(crate) const ROLE_KEY: &str = "lshdb.role";
/// The key in an Arrow field's metadata that marks a stand-in for a column which could not be converted, and says why.
/// Such a column is refused only if it is used.
pub const UNREADABLE_KEY: &str = "lshdb.unreadable";
/// The extension type of a column of JSON texts.
pub(crate) const JSON_TYPE: &str = "arrow.json";
