//! Between numpy arrays and the library's rows and ids.

use lshdb::{Id, RowKind};
use numpy::ndarray::{ArrayD, ArrayView1, ArrayView2, ShapeError};
use numpy::prelude::*;
use numpy::{Element, PyArrayDyn, PyReadonlyArray1, PyUntypedArray};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyByteArray, PyBytes, PyString};

use crate::errors::InputError;

/// A private copy of an array's values.
pub struct Vectors {
    pub values: Vec<f32>,
    pub dim: usize,
    /// Whether the array had one axis.
    pub is_flat: bool,
}

impl Vectors {
    /// Takes one vector or many, of any numeric type and layout. Errors count rows from `first_row`.
    pub fn extract(vectors: &Bound<PyAny>, first_row: usize) -> PyResult<Self> {
        if let Some(ready) = Self::copy::<f32>(vectors) {
            return Ok(ready);
        }
        let converted = vectors.py().import("lshdb._arrays")?.call_method1("as_float32", (vectors, first_row))?;
        Self::copy::<f32>(&converted).ok_or_else(|| InputError::new_err("vectors must be an array of numbers"))
    }

    /// Takes queries for an index of vectors or of bit strings.
    pub fn for_index(queries: &Bound<PyAny>, index: &lshdb::Index) -> PyResult<Self> {
        Self::of_kind(queries, index.metric().row_kind(), index.dim())
    }

    pub fn of_kind(queries: &Bound<PyAny>, kind: RowKind, dim: usize) -> PyResult<Self> {
        if kind != RowKind::Bits {
            return Self::extract(queries, 0);
        }
        if let Some(ready) = Self::copy::<u8>(queries) {
            return Ok(ready);
        }
        Self::extract(&queries.py().import("lshdb._bits")?.call_method1("as_bits", (queries, dim))?, 0)
    }

    fn copy<T: Element + Into<f32>>(vectors: &Bound<PyAny>) -> Option<Self> {
        let array = vectors.cast_exact::<PyArrayDyn<T>>().ok().filter(|array| array.is_c_contiguous())?;
        let (&[dim] | &[_, dim]) = array.shape() else { return None };
        let values = array.to_vec().ok()?.into_iter().map(Into::into).collect();
        Some(Vectors { values, dim, is_flat: array.ndim() == 1 })
    }
}

pub fn extract_id(id: &Bound<PyAny>) -> PyResult<Id> {
    let found = match id.cast::<PyString>() {
        Ok(text) => text.to_str().map(Id::from).ok(),
        Err(_) => id.extract().ok().filter(|_| !id.is_instance_of::<PyBool>()).map(Id::Int),
    };
    let is_uuid = || id.is_instance(&id.py().import("uuid")?.getattr("UUID")?);
    if found.is_none() && is_uuid()? {
        return Ok(Id::from(id.str()?.to_str()?));
    }
    found.ok_or_else(|| {
        InputError::new_err(format!("an id must be a string or an integer from 0 to 2**64 - 1, not {id:?}"))
    })
}

pub fn extract_ids(ids: &Bound<PyAny>) -> PyResult<Vec<Id>> {
    if let Ok(numbers) = ids.extract::<PyReadonlyArray1<u64>>() {
        return Ok(numbers.as_array().iter().map(|&number| Id::Int(number)).collect());
    }
    ids.try_iter()?.map(|id| extract_id(&id?)).collect()
}

/// One id, a sequence of ids, or an array of them of any shape; and that shape.
pub fn extract_shaped_ids(ids: &Bound<PyAny>) -> PyResult<(Vec<Id>, Vec<usize>)> {
    if let Ok(array) = ids.cast::<PyUntypedArray>() {
        return Ok((extract_ids(&array.call_method0("ravel")?)?, array.shape().to_vec()));
    }
    // Iterating over bytes would turn them into small integer ids.
    let is_bytes = ids.is_instance_of::<PyBytes>() || ids.is_instance_of::<PyByteArray>();
    if is_bytes || ids.is_instance_of::<PyString>() || ids.try_iter().is_err() {
        return Ok((vec![extract_id(ids)?], Vec::new()));
    }
    let ids = extract_ids(ids)?;
    let shape = vec![ids.len()];
    Ok((ids, shape))
}

pub fn array<'py, T: Element>(py: Python<'py>, shape: &[usize], values: Vec<T>) -> PyResult<Bound<'py, PyAny>> {
    let unfit = |error: ShapeError| InputError::new_err(error.to_string());
    // Copying a few values is quicker than making a second object to own their vector.
    match *shape {
        [len @ ..=1024] => return Ok(ArrayView1::from_shape(len, &values).map_err(unfit)?.to_pyarray(py).into_any()),
        [1, len @ ..=1024] => {
            return Ok(ArrayView2::from_shape((1, len), &values).map_err(unfit)?.to_pyarray(py).into_any());
        }
        _ => {}
    }
    Ok(ArrayD::from_shape_vec(shape, values).map_err(unfit)?.into_pyarray(py).into_any())
}

/// Checks ids, and makes an array of them.
#[pyfunction]
pub fn as_id_array<'py>(ids: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    id_objects(ids.py(), &extract_ids(ids)?)
}

pub fn id_objects<'py>(py: Python<'py>, ids: &[Id]) -> PyResult<Bound<'py, PyAny>> {
    let texts = ids.iter().filter_map(Id::as_text).count();
    if texts > 0 && texts < ids.len() {
        return Err(InputError::new_err("ids must be all integers or all strings"));
    }
    id_array(py, &[ids.len()], ids.iter(), texts > 0)
}

/// An array of `uint64`, or of `str` objects.
pub fn id_array<'a, 'py>(
    py: Python<'py>,
    shape: &[usize],
    ids: impl Iterator<Item = &'a Id>,
    are_text: bool,
) -> PyResult<Bound<'py, PyAny>> {
    if are_text {
        array(py, shape, ids.filter_map(Id::as_text).map(|text| PyString::new(py, text).into_any().unbind()).collect())
    } else {
        array(py, shape, ids.filter_map(Id::as_int).collect())
    }
}
