//! The rows alone, as NumPy's `.npy`.

use std::io::Write;

use zerocopy::IntoBytes;

use super::selection::{Selection, unwritten};
use super::sink::Sink;
use crate::index::Reading;
use crate::io::table::choice::listed;
use crate::types::{Id, Result, RowKind, Stage, bits, ensure};

/// Returns the number of rows.
pub fn write(selection: &Selection, sink: &mut Sink, notes: &mut Vec<String>) -> Result<usize> {
    let (rows, kind, columns) = (selection.rows()?, selection.kind(), &selection.reading.columns);
    ensure!(kind != RowKind::Documents, "a .npy file holds vectors, not texts or sets; export to .parquet or .jsonl");
    ensure!(selection.reading.has_rows, "a .npy file holds only the rows, and they are not selected");
    let are_bits = kind == RowKind::Bits;
    let start = header(if are_bits { "|u1" } else { "<f4" }, false, &[rows, selection.index.dim()]);
    sink.write_all(&start).map_err(unwritten)?;
    let (mut numbers, mut are_numbered) = ((0..).map(Id::Int), true);
    selection.each(Reading { columns: Vec::new(), ..selection.reading }, Stage::Writing, |piece| {
        are_numbered &= piece.ids.iter().all(|id| numbers.next().as_ref() == Some(id));
        let bytes = are_bits.then(|| bits::to_bytes(&piece.rows.values));
        sink.write_all(bytes.as_deref().unwrap_or(piece.rows.values.as_bytes())).map_err(unwritten)
    })?;
    let payloads = (!columns.is_empty()).then(|| format!("the payloads {}", listed(columns)));
    let lost = (!are_numbered).then(|| "the ids".to_owned()).into_iter().chain(payloads);
    notes.extend(lost.map(|lost| format!("a .npy file cannot hold {lost}; .parquet and .jsonl can")));
    Ok(rows)
}

/// The start of a `.npy` file, for values that follow as raw bytes.
pub fn header(descr: &str, by_column: bool, shape: &[usize]) -> Vec<u8> {
    let order = if by_column { "True" } else { "False" };
    let shape = if let [rows, dim] = shape { format!("{rows}, {dim}") } else { format!("{},", shape[0]) };
    let text = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}");
    // With its ten bytes of prefix, it ends on a multiple of 64, as NumPy's do.
    let text = format!("{text:117}\n");
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes()].concat()
}
