//! The native half of the Python package. It translates and calls the library, with the GIL released.

mod agreement;
mod arrays;
mod bits;
mod build;
mod dedup;
mod documents;
mod errors;
mod events;
mod filter;
mod index;
mod lookup;
mod open;
mod options;
mod progress;
mod records;
mod save;
mod search;
mod store;
mod stream;
mod table;
mod values;

#[pyo3::pymodule]
mod _lshdb {
    #[pymodule_export]
    use crate::agreement::Agreement;
    #[pymodule_export]
    use crate::arrays::as_id_array;
    #[pymodule_export]
    use crate::bits::{bit_strings, pack_bits};
    #[pymodule_export]
    use crate::build::Builder;
    #[pymodule_export]
    use crate::dedup::{Deduper, Joined, links, matches};
    #[pymodule_export]
    use crate::events::hand_over_events;
    #[pymodule_export]
    use crate::filter::Filter;
    #[pymodule_export]
    use crate::index::Index;
    #[pymodule_export]
    use crate::open::open;
    #[pymodule_export]
    use crate::options::plan;
    #[pymodule_export]
    use crate::save::{merge, salvage};
    #[pymodule_export]
    use crate::search::Found;
    #[pymodule_export]
    use crate::store::{Changes, Writer};
    #[pymodule_export]
    use crate::table::{Table, parquet_files, read_payloads};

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
