//! Comparing two codes.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use crate::errors::{InputError, OrRaise, count};

/// How the first `bits` bits of two codes agree. A code is bytes, or hex as `Index.hash` gives it.
///
/// Agreement is not a cosine: at 60°, two thirds of the bits agree, and the cosine is a half.
#[pyclass(frozen, module = "lshdb")]
pub struct Agreement(lshdb::Agreement, Arguments);

/// What an agreement was made of, which is how it is pickled.
type Arguments = (Vec<u8>, Vec<u8>, usize);

fn extract_code(code: &Bound<PyAny>) -> PyResult<Vec<u8>> {
    let from_hex = || code.py().get_type::<PyBytes>().call_method1("fromhex", (code,));
    let bytes = if code.is_instance_of::<PyString>() { from_hex() } else { Ok(code.clone()) };
    bytes
        .and_then(|bytes| bytes.extract())
        .map_err(|_| InputError::new_err(format!("a code must be bytes or hex, not {code:?}")))
}

#[pymethods]
impl Agreement {
    #[new]
    fn new(a: &Bound<PyAny>, b: &Bound<PyAny>, bits: i128) -> PyResult<Self> {
        let (a, b, bits) = (extract_code(a)?, extract_code(b)?, count("bits", bits)?);
        Ok(Agreement(lshdb::Agreement::between(&a, &b, bits).or_raise()?, (a, b, bits)))
    }

    fn __getnewargs__(&self) -> Arguments {
        self.1.clone()
    }

    /// The Hamming distance.
    #[getter]
    fn differing_bits(&self) -> usize {
        self.0.differing_bits()
    }

    /// The share of the bits that agree.
    #[getter]
    fn share(&self) -> f64 {
        self.0.share()
    }

    /// For the codes of an index with `planes="random"`: the angle between the rows in radians, without bias.
    #[getter]
    fn estimated_angle(&self) -> f64 {
        self.0.estimated_angle().radians()
    }

    /// The cosine of `estimated_angle`. It is biased toward 0, the more so the fewer the bits.
    #[getter]
    fn estimated_cosine(&self) -> f64 {
        self.0.estimated_cosine()
    }

    fn __repr__(&self) -> String {
        format!("<lshdb.Agreement: share {}, {} bits differ>", self.share(), self.differing_bits())
    }
}
