use half::{bf16, f16};

use super::q4::{self, ROUNDER};
use super::{Result, Rows, ensure, named};

named! {
    /// The type in which a file keeps the values of its rows. Each widens to float32 without loss.
    Element as "element type" {
        /// Unsigned bytes.
        U8 = "u8",
        /// Signed bytes.
        I8 = "i8",
        /// IEEE 754 half precision.
        F16 = "f16",
        /// The upper half of a float32.
        Bf16 = "bf16",
        /// IEEE 754 single precision.
        F32 = "f32",
        /// Signed bytes, times one float32 for each row.
        ScaledI8 = "scaled-i8",
        /// Half bytes, in blocks of 32 that each have a scale and a set of levels.
        Q4 = "q4",
    }
}

named! {
    /// A smaller type to round rows to. Rows are then stored, searched and returned as rounded.
    StoreAs as "type to store rows as" {
        /// Half precision: about three digits, up to 65,504.
        F16 = "f16",
        /// 255 steps across each row's range.
        I8 = "i8",
        /// Four bits a value, and two bytes for every 32 of them: a seventh of float32.
        Q4 = "q4",
    }
}

impl StoreAs {
    pub(crate) fn element(self) -> Element {
        match self {
            StoreAs::F16 => Element::F16,
            StoreAs::I8 => Element::ScaledI8,
            StoreAs::Q4 => Element::Q4,
        }
    }

    /// The rows as they will be stored. Rounding them again changes nothing. Errors count rows from `first_row`.
    pub(crate) fn round(self, rows: Rows, first_row: usize) -> Result<Vec<f32>> {
        let (mut rounded, mut bytes) = (Vec::with_capacity(rows.values().len()), Vec::new());
        for (row, number) in rows.iter().zip(first_row..) {
            bytes.clear();
            self.element().encode(row, &mut bytes);
            self.element().decode(&bytes, row.len(), &mut rounded);
            let (before, after) = (largest(row), largest(&rounded[rounded.len() - row.len()..]));
            ensure!(
                (after - before).abs() <= before / if self == StoreAs::Q4 { 8.0 } else { 64.0 },
                "row {number} reaches {before:e}, which {self} cannot hold; store it as it is"
            );
        }
        Ok(rounded)
    }
}

fn largest(row: &[f32]) -> f32 {
    row.iter().fold(0.0, |most, value| value.abs().max(most))
}

/// It has 16 significant bits, so that its product with any byte is exact.
fn scale_for(row: &[f32]) -> f32 {
    if Element::I8.holds(row) {
        1.0
    } else {
        f32::from_bits((largest(row) / 127.0).to_bits() & 0xffff_ff00).max(f32::MIN_POSITIVE)
    }
}

impl Element {
    /// Bytes for one value, rounded up.
    pub const fn size(self) -> usize {
        match self {
            Element::U8 | Element::I8 | Element::ScaledI8 | Element::Q4 => 1,
            Element::F16 | Element::Bf16 => 2,
            Element::F32 => 4,
        }
    }

    /// Bytes for a row of `dim` values.
    pub const fn row_bytes(self, dim: usize) -> usize {
        match self {
            Element::Q4 => dim.div_ceil(q4::BLOCK_VALUES) * q4::BLOCK_BYTES,
            Element::ScaledI8 => dim + 4,
            _ => dim * self.size(),
        }
    }

    /// What a row's stored numbers are multiplied by.
    #[inline(always)]
    pub(crate) fn scale(self, row: &[u8]) -> f32 {
        row.last_chunk().filter(|_| self == Element::ScaledI8).map_or(1.0, |&scale| f32::from_le_bytes(scale))
    }

    /// The `index`th value of a row.
    #[inline(always)]
    pub(crate) fn get(self, bytes: &[u8], index: usize) -> f32 {
        match self {
            Element::U8 => bytes[index].into(),
            Element::I8 => bytes[index].cast_signed().into(),
            Element::F16 => f16::from_le_bytes(bytes.as_chunks().0[index]).to_f32(),
            Element::Bf16 => bf16::from_le_bytes(bytes.as_chunks().0[index]).to_f32(),
            Element::ScaledI8 => f32::from(bytes[index].cast_signed()) * self.scale(bytes),
            Element::F32 => f32::from_le_bytes(bytes.as_chunks().0[index]),
            Element::Q4 => q4::value(&bytes.as_chunks().0[index / q4::BLOCK_VALUES], index % q4::BLOCK_VALUES),
        }
    }

    /// Appends the `dim` values of a row to `out`.
    pub(crate) fn decode(self, bytes: &[u8], dim: usize, out: &mut Vec<f32>) {
        let end = out.len() + dim;
        // A bound that follows from the bytes spares each loop its checks.
        let values = 0..dim.min(bytes.len() / self.size());
        // One arm a type, so that each loop is compiled without the match inside it.
        match self {
            Element::U8 => out.extend(values.map(|i| Element::U8.get(bytes, i))),
            Element::I8 => out.extend(values.map(|i| Element::I8.get(bytes, i))),
            Element::F16 => out.extend(values.map(|i| Element::F16.get(bytes, i))),
            Element::Bf16 => out.extend(values.map(|i| Element::Bf16.get(bytes, i))),
            Element::F32 => out.extend(values.map(|i| Element::F32.get(bytes, i))),
            Element::ScaledI8 => out.extend(values.map(|i| Element::ScaledI8.get(bytes, i))),
            Element::Q4 => {
                bytes.as_chunks().0.iter().for_each(|block| out.extend(q4::decode(block)));
                out.truncate(end);
            }
        }
    }

    /// Appends a row to `out`, rounding its values. For bytes they must be in range.
    pub(crate) fn encode(self, values: &[f32], out: &mut Vec<u8>) {
        match self {
            Element::U8 | Element::I8 => out.extend(values.iter().map(|&v| (v + ROUNDER).to_bits() as u8)),
            Element::F16 => out.extend(values.iter().flat_map(|&v| f16::from_f32(v).to_le_bytes())),
            Element::Bf16 => out.extend(values.iter().flat_map(|&v| bf16::from_f32(v).to_le_bytes())),
            Element::F32 => out.extend(zerocopy::IntoBytes::as_bytes(values)),
            Element::ScaledI8 => {
                let scale = scale_for(values);
                out.extend(values.iter().map(|&v| ((v / scale + ROUNDER - ROUNDER) as i8).cast_unsigned()));
                out.extend(scale.to_le_bytes());
            }
            Element::Q4 => values.chunks(q4::BLOCK_VALUES).for_each(|block| out.extend(q4::encode(block))),
        }
    }

    /// Whether every value comes back bit for bit, so that −0.0 is no byte.
    fn holds(self, values: &[f32]) -> bool {
        fn survive(values: &[f32], round_trip: impl Fn(f32) -> f32) -> bool {
            let changed =
                |chunk: &[f32]| chunk.iter().fold(0, |bits, &v| bits | (round_trip(v).to_bits() ^ v.to_bits()));
            values.chunks(256).all(|chunk| changed(chunk) == 0)
        }
        match self {
            Element::U8 => survive(values, |v| v.clamp(0.0, 255.0) + ROUNDER - ROUNDER),
            Element::I8 => survive(values, |v| v.clamp(-128.0, 127.0) + ROUNDER - ROUNDER),
            Element::F16 => survive(values, |v| f16::from_f32(v).to_f32()),
            Element::Bf16 => survive(values, |v| f32::from_bits(v.to_bits() & 0xffff_0000)),
            Element::F32 => true,
            // Only rows that were rounded to these are stored so.
            Element::ScaledI8 | Element::Q4 => false,
        }
    }
}

/// Finds the narrowest type that holds every value of a stream.
pub(crate) struct Narrowest(Vec<Element>);

impl Narrowest {
    pub fn new() -> Self {
        Narrowest(Element::ALL.to_vec())
    }

    pub fn observe(&mut self, values: &[f32]) {
        // Bytes fit both 16-bit types, which spares the slower checks.
        let narrowest = self.element();
        let bytes = narrowest.size() == 1 && narrowest.holds(values);
        self.0.retain(|&element| (bytes && (element.size() > 1 || element == narrowest)) || element.holds(values));
    }

    pub fn element(&self) -> Element {
        self.0.first().copied().unwrap_or(Element::F32)
    }
}
