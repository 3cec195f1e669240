//! Datasets in HDF5 files, such as those of ann-benchmarks.

mod keep;
mod layout;

use std::fs::File;

use half::f16;
use hdf5_pure::{ChunkIndex, Dataset, Datatype, DatatypeByteOrder, Group, ReadSeekSource};

pub use self::keep::{check_keep, keep};
use self::layout::AsVersion4;
use super::arrays::{self, Named, choose_array};
use super::{BATCH_BYTES, ReadOptions, Reader, check_block, unreadable};
use crate::types::{Error, Result, ensure};

/// Links between groups may form a ring.
const MOST_GROUPS: usize = 10_000;
const MOST_DEPTH: usize = 16;

fn open(file: File) -> Result<hdf5_pure::File> {
    hdf5_pure::File::from_source(AsVersion4::new(ReadSeekSource::new(file).map_err(unreadable)?)).map_err(unreadable)
}

/// The path and the shape of every dataset.
fn datasets(root: Group) -> Result<Vec<Named>, hdf5_pure::Error> {
    let (mut found, mut groups, mut seen) = (Vec::new(), vec![(String::new(), root)], 0);
    while let Some((path, group)) = groups.pop().filter(|_| seen < MOST_GROUPS) {
        for name in group.datasets()? {
            found.push((format!("{path}{name}"), group.dataset(&name)?.shape()?));
        }
        for name in group.groups()?.into_iter().filter(|_| path.matches('/').count() < MOST_DEPTH) {
            groups.push((format!("{path}{name}/"), group.group(&name)?));
        }
        seen += 1;
    }
    Ok(found)
}

/// Rows that were never written take no room and read as zeros, so a damaged shape could ask for any amount.
fn check_size(name: &str, shape: &[u64], file_bytes: u64) -> Result<()> {
    const BEST_DEFLATE: u64 = 1032;
    let values = shape.iter().fold(1, |values: u64, &side| values.saturating_mul(side));
    ensure!(
        values <= file_bytes.saturating_mul(BEST_DEFLATE),
        "{name:?} is of shape {shape:?}, more than the file can hold"
    );
    Ok(())
}

fn numbers(dataset: &Dataset, first: u64, rows: u64) -> Result<Vec<f64>, hdf5_pure::Error> {
    match dataset.datatype()? {
        // The library does not convert float16.
        Datatype::FloatingPoint(float)
            if (float.layout().exponent_location(), float.layout().exponent_size()) == (10, 5) =>
        {
            let is_big = float.byte_order() == DatatypeByteOrder::BigEndian;
            let half = |&bytes| if is_big { f16::from_be_bytes(bytes) } else { f16::from_le_bytes(bytes) };
            Ok(dataset.read_raw_rows(first, rows)?.as_chunks().0.iter().map(half).map(f64::from).collect())
        }
        _ => dataset.read_f64_rows(first, rows),
    }
}

pub fn reader(file: File, options: &ReadOptions) -> Result<Reader> {
    let (bytes, file) = (file.metadata().map_err(unreadable)?.len(), open(file)?);
    let arrays = datasets(file.root()).map_err(unreadable)?;
    let (name, rows, dim) = choose_array(&arrays, options)?;
    check_size(name, &[rows, dim as u64], bytes)?;
    let dataset = file.dataset(name).map_err(unreadable)?;
    let chunk = dataset.chunk_shape().map_err(unreadable)?.unwrap_or_default();
    let value_bytes = dataset.datatype().map_err(unreadable)?.type_size().into();
    let chunk_bytes = chunk.iter().copied().fold(value_bytes, u64::saturating_mul);
    check_block("a chunk", chunk_bytes, "write it in smaller chunks, as h5repack can")?;
    // A batch is whole chunks, so that none is decompressed twice.
    let least = (BATCH_BYTES / 4 / dim) as u64;
    let step = least.next_multiple_of(chunk.first().copied().unwrap_or(1).clamp(1, 32 * least));
    let is_flat = dataset.shape().map_err(unreadable)?.len() == 1;
    let not_numbers = format!("{name:?} does not hold plain numbers");
    Ok(arrays::reader(Some(name), (rows, dim), step, move |rows, vectors| {
        let count = rows.end - rows.start;
        let values = numbers(&dataset, rows.start, if is_flat { dim as u64 } else { count });
        let values = values.map_err(|error| explain(&dataset, error))?;
        ensure!(values.len() == count as usize * dim, "{not_numbers}");
        values.chunks(dim).zip(rows).try_for_each(|(values, row)| {
            arrays::end_row(row, values.iter().try_for_each(|&value| vectors.push(value)), vectors)
        })
    }))
}

/// The library cannot read this kind of chunk index in the width that HDF5 2.0 gives it.
fn explain(dataset: &Dataset, error: hdf5_pure::Error) -> Error {
    if !matches!(dataset.chunk_index(), Ok(Some(ChunkIndex::BTreeV2))) {
        return unreadable(error);
    }
    let advice = "if HDF5 2.0 wrote it compressed with two unlimited axes, write it again with at most one";
    unreadable(format_args!("{error}; {advice}"))
}
