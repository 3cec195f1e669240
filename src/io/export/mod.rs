//! An index's rows in formats that other programs read.

mod arrow;
mod column_type;
mod jsonl;
mod npy;
mod output;
mod parquet;
mod scan;
mod selection;
mod sink;

pub use self::arrow::payload_batch;
#[cfg(feature = "input")]
pub(crate) use self::npy::header as npy_header;
pub use self::output::{ExportFormat, ExportOptions, Exported};
#[cfg(feature = "input")]
pub(crate) use self::parquet::properties as parquet_properties;
pub use self::scan::{Scan, ScanFormat};
#[cfg(feature = "input")]
pub(crate) use self::sink::Sink;
