//! Bit strings in a `.npy` array.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use npyz::Order;

use super::{BATCH_BYTES, Outline, ReadOptions, Reader, npy, unreadable};
use crate::types::bits::{self, Packing};
use crate::types::{Records, Result, Rows};

/// An array with a byte in each item is read as vectors are.
pub fn reader(mut file: File, options: &ReadOptions) -> Result<Reader> {
    let (header, plain, start) = npy::open_array(&file)?;
    let name = plain.to_string();
    let (packing, item_bytes, rows, items) = match (&name[1..], header.shape()) {
        ("u8" | "i8", &[rows]) => (Packing::Words, 8, rows, 1),
        ("u8", &[rows, items]) => (Packing::Words, 8, rows, items),
        ("i1", &[rows, items]) => (Packing::Signed, 1, rows, items),
        ("b1", &[rows, items]) => (Packing::Flags, 1, rows, items),
        ("i1", &[items]) if options.are_queries => (Packing::Signed, 1, 1, items),
        ("b1", &[items]) if options.are_queries => (Packing::Flags, 1, 1, items),
        _ => return file.rewind().map_err(unreadable).and_then(|()| npy::reader(file, options)),
    };
    let width = (items as usize).saturating_mul(item_bytes);
    let dim = Rows::new(&[], if packing == Packing::Flags { width.div_ceil(8) } else { width })?.dim();
    // The file holds one run of whole rows, or one for each column.
    let (piece, mut done) = (if header.order() == Order::Fortran { item_bytes } else { width }, 0);
    Ok(Reader::new(Outline { rows: Some(rows), dim: Some(dim), ..Outline::default() }, move || {
        let count = (rows as usize - done).min(BATCH_BYTES / 4 / width);
        let (mut bytes, mut run) = (vec![0; count * width], vec![0; count * piece]);
        for column in (0..width).step_by(piece) {
            let place = SeekFrom::Start(start + rows * column as u64 + (done * piece) as u64);
            file.seek(place).and_then(|_| file.read_exact(&mut run)).map_err(unreadable)?;
            for (row, own) in bytes.chunks_mut(width).zip(run.chunks(piece)) {
                row[column..][..piece].copy_from_slice(own);
            }
        }
        done += count;
        // Big-endian words are in order already.
        if packing != Packing::Words || !name.starts_with('>') {
            bytes = bytes.chunks(width).flat_map(|row| packing.bytes(row)).collect();
        }
        Ok((count > 0).then(|| (Records { values: bits::to_values(&bytes), ..Records::new(dim) }, false)))
    }))
}
