//! The native half of the Python package. It translates and calls the library, with the GIL released.

mod agreement;
mod arrays;
mod build;
mod dedup;
mod documents;
mod errors;
mod events;
mod feeding;
mod filter;
mod found;
mod index;
mod members;
mod options;
mod progress;
mod records;
mod save;
mod scan;
mod search;
mod spelling;
mod store;
mod stream;
mod table;
mod values;
mod wire;

#[pyo3::pymodule]
mod _lshdb {
    #[pymodule_export]
    use crate::{
        agreement::Agreement,
        arrays::as_id_array,
        build::Builder,
        dedup::{Deduper, Joined, Matcher, Page, links},
        events::hand_over_events,
        filter::{Filter, filter_json},
        found::Found,
        index::{Index, opening::open},
        options::plan,
        records::{bit_strings, pack_bits},
        save::{merge, salvage},
        scan::{Scan, TypedColumns},
        store::{Changes, Writer},
        table::{Table, parquet_files, read_payloads},
        wire::{queries_json, shaped_ids, step_json, untagged},
    };

    #[pymodule_export]
    const UNREADABLE_KEY: &str = lshdb::table::UNREADABLE_KEY;

    #[pymodule_export]
    #[allow(non_upper_case_globals, reason = "Python's name for it")]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    /// Runs the command, and returns its exit status.
    #[pyo3::pyfunction]
    fn command(py: pyo3::Python, arguments: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| lshdb::cli::run(arguments))
    }
}
