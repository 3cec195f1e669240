//! The native half of `lshdb._bits`.

use lshdb::bits::{self, Packing};
use numpy::PyReadonlyArray2;
use numpy::prelude::*;
use pyo3::prelude::*;

use crate::arrays::array;
use crate::errors::InputError;
use crate::values::extract_column;

/// The bit strings of an array, given the bytes of each row and the letter for its kind of `dtype`.
#[pyfunction]
pub fn pack_bits<'py>(items: PyReadonlyArray2<'py, u8>, kind: char) -> PyResult<Bound<'py, PyAny>> {
    let packing = match kind {
        'b' => Packing::Flags,
        'i' => Packing::Signed,
        _ => Packing::Words,
    };
    let (rows, width) = (items.shape()[0], items.shape()[1]);
    let bytes = items.as_slice()?.chunks(width.max(1)).flat_map(|row| packing.bytes(row)).collect();
    array(items.py(), &[rows, packing.bytes(&vec![0; width]).len()], bytes)
}

/// The bit strings of a list of bytes, hex or integers.
#[pyfunction]
pub fn bit_strings<'py>(values: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let (column, mut all, mut width) = (extract_column("bit strings".to_owned(), values, 0)?, Vec::new(), None);
    for (row, value) in column.values.iter().enumerate() {
        let bytes = bits::bytes_of(value).map_err(|error| InputError::new_err(format!("row {row}: {error}")))?;
        let (found, before) = (bytes.len(), *width.get_or_insert(bytes.len()));
        if found != before {
            return Err(InputError::new_err(format!("row {row} has {found} bytes, but those before it have {before}")));
        }
        all.extend(bytes);
    }
    array(values.py(), &[column.values.len(), width.unwrap_or(0)], all)
}
