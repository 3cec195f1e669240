//! Reading by id.

use lshdb::{Id, Index};
use pyo3::prelude::*;

use crate::arrays::array;
use crate::errors::{MissingIdError, OrRaise};

/// What `read` finds for each id, without the GIL. An id that no row has is an error.
pub fn look_up<T: Send>(
    py: Python,
    index: &Index,
    ids: &[Id],
    read: impl Fn(&Id) -> lshdb::Result<Option<T>> + Sync,
) -> PyResult<Vec<T>> {
    let found = py.detach(|| ids.iter().map(&read).collect::<lshdb::Result<Vec<_>>>()).or_raise()?;
    let missing = |id: &Id| {
        let is_of_kind = index.has_text_ids() == id.as_text().is_some();
        let kind = if is_of_kind { "" } else { ", which is not of the index's kind" };
        MissingIdError::new_err(format!("no row has the id {id}{kind}"))
    };
    ids.iter().zip(found).map(|(id, row)| row.ok_or_else(|| missing(id))).collect()
}

/// Objects in lists of this shape. With no axis, the one object itself.
pub fn nested<'py>(
    py: Python<'py>,
    shape: &[usize],
    objects: impl Iterator<Item = PyResult<Bound<'py, PyAny>>>,
) -> PyResult<Bound<'py, PyAny>> {
    array(py, shape, objects.map(|object| object.map(Bound::unbind)).collect::<PyResult<_>>()?)?.call_method0("tolist")
}
