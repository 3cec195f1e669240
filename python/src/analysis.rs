//! Planning sizes, and comparing two codes.

use lshdb::analysis::PlanOptions;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use crate::errors::{InputError, OrRaise, count};

/// Chooses `key_bits` and `tables` for a `recall` at a `threshold` (hyperplane, minhash) or a `radius` (pstable), or
/// gives the odds of those that are given. `far` is the similarity or distance of pairs that should not be found.
#[pyfunction]
#[pyo3(signature = (
    *, threshold=None, radius=None, recall=PlanOptions::default().recall, far=None,
    rows=PlanOptions::default().rows.into(), family=None, key_bits=None, tables=None, band_width=None,
))]
#[allow(clippy::too_many_arguments, reason = "Python's keyword arguments")]
pub fn plan<'py>(
    py: Python<'py>,
    threshold: Option<f64>,
    radius: Option<f64>,
    recall: f64,
    far: Option<f64>,
    rows: i128,
    family: Option<&str>,
    key_bits: Option<i128>,
    tables: Option<i128>,
    band_width: Option<f64>,
) -> PyResult<Bound<'py, PyAny>> {
    let mut options = PlanOptions::default();
    (options.threshold, options.radius, options.recall, options.far) = (threshold, radius, recall, far);
    (options.rows, options.band_width) = (count("rows", rows)?, band_width);
    options.family = family.map(str::parse).transpose().or_raise()?;
    options.key_bits = key_bits.map(|bits| count("key_bits", bits)).transpose()?;
    options.tables = tables.map(|tables| count("tables", tables)).transpose()?;
    Ok(pythonize::pythonize(py, &py.detach(|| lshdb::analysis::plan(&options)).or_raise()?)?)
}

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

    /// For the codes of random hyperplanes: the angle between the rows in radians, without bias.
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
