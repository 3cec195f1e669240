//! An HDF5 file without some of its rows. It goes through memory.

use std::fs::File;
use std::io::Write;

use hdf5_pure::{DType, Datatype, FileBuilder};

use super::{check_size, datasets, open};
use crate::io::export::Sink;
use crate::io::input::arrays::{Named, Retention, note_left_out, retentions};
use crate::io::input::kept::{Rows, count_kept};
use crate::io::input::{ReadOptions, check_available, unreadable};
use crate::types::limits::MAX_KEPT_HDF5_BYTES;
use crate::types::{Result, ensure};

/// Whether the values point to other places in their file, and so would mean nothing in a copy.
fn has_pointers(datatype: &Datatype) -> bool {
    match datatype {
        Datatype::VariableLength(_) | Datatype::Reference { .. } => true,
        Datatype::Compound { members, .. } => members.iter().any(|member| has_pointers(&member.datatype)),
        Datatype::Array { base_type, .. } => has_pointers(base_type),
        _ => false,
    }
}

/// Opens a file that can be written again whole.
fn open_whole(file: File) -> Result<(hdf5_pure::File, Vec<Named>)> {
    let (file_bytes, file) = (file.metadata().map_err(unreadable)?.len(), open(file)?);
    let (arrays, mut bytes) = (datasets(file.root()).map_err(unreadable)?, 0u64);
    for (name, shape) in &arrays {
        ensure!(!name.contains('/'), "{name:?} is in a group, and only the datasets at the top of a file can be kept");
        check_size(name, shape, file_bytes)?;
        let dataset = file.dataset(name).map_err(unreadable)?;
        let datatype = dataset.datatype().map_err(unreadable)?;
        ensure!(
            dataset.dtype().map_err(unreadable)? == DType::VariableLengthString || !has_pointers(&datatype),
            "{name:?} holds ragged rows or references, which cannot be kept; without --keep, dedup lists the rows to drop"
        );
        bytes = bytes.saturating_add(shape.iter().copied().fold(datatype.type_size().into(), u64::saturating_mul));
    }
    let advice = "without --keep, dedup lists the rows to drop";
    ensure!(
        bytes <= MAX_KEPT_HDF5_BYTES,
        "its datasets have {bytes} bytes, and {MAX_KEPT_HDF5_BYTES} can be kept; {advice}"
    );
    // The rows as they are read, as they are kept, and in the new file.
    check_available("its datasets", 3 * bytes, advice).map(|()| (file, arrays))
}

/// Refuses a file that could not be kept, and says what would be left out.
pub fn check_keep(file: File, options: &ReadOptions) -> Result<Option<String>> {
    note_left_out(&open_whole(file)?.1, options)
}

pub fn keep(file: File, rows: Rows, options: &ReadOptions, sink: &mut Sink) -> Result<()> {
    let (file, arrays) = open_whole(file)?;
    let retentions = retentions(&arrays, options)?;
    let copy = || {
        let mut builder = FileBuilder::new();
        file.root().attrs()?.into_iter().for_each(|(name, value)| builder.set_attr(&name, value));
        for ((name, mut shape), retention) in
            arrays.into_iter().zip(retentions).filter(|(_, retention)| *retention != Retention::LeftOut)
        {
            let (from, to) = (file.dataset(&name)?, builder.create_dataset(&name));
            let rows = if retention == Retention::ByRow && !rows.is_empty() {
                shape[0] = count_kept(rows) as u64;
                rows
            } else {
                &[true]
            };
            if from.dtype()? == DType::VariableLengthString {
                to.with_vlen_strings(&kept(&from.read_string()?, rows).map(String::as_str).collect::<Vec<_>>());
            } else {
                let bytes = kept(&from.read_raw()?, rows).copied().collect();
                to.with_raw_data(from.datatype()?, bytes, shape.iter().product());
            }
            to.with_shape(&shape);
            from.attrs()?.into_iter().for_each(|(name, value)| _ = to.set_attr(&name, value));
        }
        builder.finish()
    };
    sink.write_all(&copy().map_err(unreadable)?).map_err(unreadable)
}

fn kept<'a, T>(items: &'a [T], rows: Rows<'a>) -> impl Iterator<Item = &'a T> {
    items.chunks((items.len() / rows.len()).max(1)).zip(rows).filter(|(_, is_kept)| **is_kept).flat_map(|(row, _)| row)
}
