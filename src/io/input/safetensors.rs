//! Tensors in safetensors files.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom, Write};

use safetensors::tensor::{Metadata, TensorInfo};

use super::arrays::{Named, Retention, choose_array, note_left_out, retentions};
use super::kept::{Rows, copy_rows, count_kept};
use super::matrix::{Matrix, Number};
use super::{ReadOptions, Reader, check_block, unreadable};
use crate::io::export::Sink;
use crate::types::{Error, Result, ensure};

/// The header, and where the data starts. The library's own entry point wants the whole file in memory.
fn header(file: &mut File) -> Result<(Metadata, u64)> {
    let (found, mut length) = (file.metadata().map_err(unreadable)?.len(), [0; 8]);
    let length = file.read_exact(&mut length).map_or(u64::MAX, |()| u64::from_le_bytes(length));
    ensure!(length < found, "not a safetensors file, or one that is truncated within its header");
    check_block("its header", length, "the file is damaged")?;
    let header: Metadata = serde_json::from_reader(BufReader::new(file.take(length))).map_err(unreadable)?;
    let expected = (8 + length).saturating_add(header.data_len() as u64);
    let cause = if expected > found { "truncated" } else { "too long" };
    ensure!(expected == found, "{cause}: expected {expected} bytes, found {found}");
    Ok((header, 8 + length))
}

/// In the order of the file.
fn tensors(header: &Metadata) -> Vec<(String, TensorInfo)> {
    header.offset_keys().into_iter().filter_map(|name| header.info(&name).cloned().map(|info| (name, info))).collect()
}

fn shapes(header: &Metadata) -> Vec<Named> {
    let shape = |(name, info): (String, TensorInfo)| (name, info.shape.iter().map(|&side| side as u64).collect());
    tensors(header).into_iter().map(shape).collect()
}

pub fn reader(mut file: File, options: &ReadOptions) -> Result<Reader> {
    let (header, start) = header(&mut file)?;
    let arrays = shapes(&header);
    let (name, rows, dim) = choose_array(&arrays, options)?;
    let info = header.info(name).ok_or_else(|| unreadable("a tensor is missing"))?;
    let number = Number::named(&info.dtype.to_string())
        .ok_or_else(|| Error::Input(format!("{name:?} is of type {}; convert it to float16 or float32", info.dtype)))?;
    Ok(Matrix::new(start + info.data_offsets.0 as u64, rows, dim, number).reader(file, Some(name)))
}

/// Says what would be left out of what is kept.
pub fn check_keep(mut file: File, options: &ReadOptions) -> Result<Option<String>> {
    note_left_out(&shapes(&header(&mut file)?.0), options)
}

pub fn keep(mut file: File, rows: Rows, options: &ReadOptions, sink: &mut Sink) -> Result<()> {
    let (header, start) = header(&mut file)?;
    let (mut tensors, mut end, mut copies) = (Vec::new(), 0, Vec::new());
    for ((name, mut info), retention) in self::tensors(&header).into_iter().zip(retentions(&shapes(&header), options)?)
    {
        let bytes = info.data_offsets.1 - info.data_offsets.0;
        let (rows, row_bytes) = match retention {
            Retention::ByRow if !rows.is_empty() => {
                ensure!(bytes % rows.len() == 0, "the rows of {name:?} are not whole bytes, so it cannot be kept");
                info.shape[0] = count_kept(rows);
                (rows, bytes / rows.len())
            }
            Retention::LeftOut => (&[false][..], bytes),
            _ => (&[true][..], bytes),
        };
        copies.push((rows, row_bytes));
        info.data_offsets = (end, end + count_kept(rows) * row_bytes);
        end = info.data_offsets.1;
        tensors.extend((retention != Retention::LeftOut).then_some((name, info)));
    }
    let header = Metadata::new(header.metadata().clone(), tensors).map_err(unreadable)?;
    let mut text = serde_json::to_vec(&header).map_err(unreadable)?;
    text.resize(text.len().next_multiple_of(8), b' ');
    let written = sink.write_all(&(text.len() as u64).to_le_bytes()).and_then(|()| sink.write_all(&text));
    written.and_then(|()| file.seek(SeekFrom::Start(start))).map_err(unreadable)?;
    let mut file = BufReader::new(file);
    copies.into_iter().try_for_each(|(rows, row_bytes)| copy_rows(&mut file, rows, row_bytes, sink))
}
