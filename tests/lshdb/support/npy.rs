//! Writes `.npy` files. The Python tests use those of NumPy itself.

use super::Data;

/// `shape` is a Python tuple.
pub fn array(descr: &str, by_column: bool, shape: &str, values: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let order = if by_column { "True" } else { "False" };
    let header = format!("{:117}\n", format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}"));
    let mut file = [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()].concat();
    file.extend(values);
    file
}

pub fn float32(data: &Data) -> Vec<u8> {
    let shape = format!("({}, {})", data.len(), data.dim);
    array("<f4", false, &shape, data.values.iter().flat_map(|value| value.to_le_bytes()))
}
