//! Bit strings, as users have them and as the rows of an index under `hamming`, which have a value for each byte.
//!
//! The first bit is the top bit of the first byte. So an integer, its hex and its big-endian bytes are the same row.
//!
//! ```
//! use lshdb::{Rows, bits};
//!
//! let bytes = bits::bytes_of(&0xff00_0000_0000_0001_u64.into())?;
//! assert_eq!(bytes, bits::bytes_of(&"ff00000000000001".into())?);
//! let values = bits::to_values(&bytes);
//! assert_eq!(Rows::new(&values, 8)?.len(), 1);
//! assert_eq!(bits::to_bytes(&values), bytes);
//! # Ok::<(), lshdb::Error>(())
//! ```

use super::{Error, Result, Rows, Value, ensure};

const ADVICE: &str = "hamming compares bits, packed into bytes from 0 to 255, as by numpy.packbits(vectors > 0, axis=1); \
                      or into uint64 words, or hex";

/// The values of [`Rows`] that are these bytes.
pub fn to_values(bytes: &[u8]) -> Vec<f32> {
    bytes.iter().map(|&byte| byte.into()).collect()
}

/// The bytes of rows that came from an index under `hamming`.
pub fn to_bytes(values: &[f32]) -> Vec<u8> {
    values.iter().map(|&value| value as u8).collect()
}

/// A bit string from bytes, hex, a 64-bit integer, or a list of bytes or of booleans.
pub fn bytes_of(value: &Value) -> Result<Vec<u8>> {
    let refuse = |problem: &str| Error::Input(problem.to_owned());
    match value {
        Value::Bytes(bytes) => Ok(bytes.clone()),
        // Databases keep a fingerprint as a signed integer with the same bits.
        Value::Int(number) => Ok((*number as u64).to_be_bytes().into()),
        Value::Text(text) => {
            // Programs print an integer without its leading zeros.
            let number = text.strip_prefix("0x").filter(|digits| digits.len() <= 16);
            if let Some(Ok(number)) = number.map(|digits| u64::from_str_radix(digits, 16)) {
                return Ok(number.to_be_bytes().into());
            }
            // PostgreSQL prints bytes after `\x`.
            let digits = ["0x", "\\x"].iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
            hex::decode(digits).map_err(|_| refuse("the text is not hex, with two digits for every byte"))
        }
        Value::Json(list) => serde_json::from_str(list)
            .or_else(|_| {
                serde_json::from_str::<Vec<bool>>(list).map(|flags| pack(zerocopy::IntoBytes::as_bytes(&flags[..])))
            })
            .map_err(|_| refuse(ADVICE)),
        _ if value.is_null() => Err(refuse("the bit string is missing")),
        _ => Err(Error::Input(format!("a {} is no bit string; give bytes, hex or a 64-bit integer", value.kind()))),
    }
}

/// The types of an array's items that are not simply a byte each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Packing {
    /// `int8`: each byte less 128, as sentence-transformers gives them in its "binary" precision.
    Signed,
    /// `uint64`, little-endian.
    Words,
    /// `bool`: a bit each. The last byte is filled up with zeros.
    Flags,
}

impl Packing {
    /// The bit string of a row, given the bytes of its items.
    pub fn bytes(self, items: &[u8]) -> Vec<u8> {
        match self {
            Packing::Signed => items.iter().map(|byte| byte ^ 0x80).collect(),
            Packing::Words => items.chunks(8).flat_map(|word| word.iter().rev()).copied().collect(),
            Packing::Flags => pack(items),
        }
    }
}

fn pack(flags: &[u8]) -> Vec<u8> {
    let byte = |flags: &[u8]| flags.iter().enumerate().map(|(place, &flag)| u8::from(flag != 0) << (7 - place)).sum();
    flags.chunks(8).map(byte).collect()
}

/// Refuses a value that is not a byte. Errors count rows from `first_row`.
pub(crate) fn check(rows: Rows, first_row: usize) -> Result<()> {
    for (values, row) in rows.iter().zip(first_row..) {
        let are_bytes =
            values.iter().fold(true, |all, &value| all & (f32::from(value as u8).to_bits() == value.to_bits()));
        ensure!(are_bytes, "row {row} has a value that is not a byte; {ADVICE}");
    }
    Ok(())
}
