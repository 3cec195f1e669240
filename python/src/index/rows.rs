//! Reading rows without a search, and writing them elsewhere.

use std::path::PathBuf;
use std::time::Duration;

use lshdb::{Id, Select};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet};

use super::{Index, Source, writer_of};
use crate::arrays::{array, extract_id, extract_shaped_ids, id_array};
use crate::documents::document_object;
use crate::errors::{InputError, OrRaise, count, optional_integer};
use crate::filter::{extract_filter, extract_select, facet_dict};
use crate::progress::{Watcher, reading};
use crate::save::{built, saving};
use crate::scan::Scan;
use crate::search::missing_id;
use crate::values::PayloadDicts;

#[pymethods]
impl Index {
    /// The row with an id, or the rows with each of several, as they were stored: an array, or texts and frozensets.
    ///
    /// Bit strings come as packed `uint8`.
    fn get<'py>(&self, ids: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, index, (ids, mut shape)) = (ids.py(), self.snapshot()?, extract_shaped_ids(ids)?);
        if index.holds_documents() {
            let documents = all_found(&index, &ids, reading(py, &index, || index.get_each_document(&ids).collect())?)?;
            let objects = documents.iter().map(|document| document_object(py, document, PyFrozenSet::new));
            return nested(py, &shape, objects);
        }
        shape.push(index.dim());
        let values = all_found(&index, &ids, reading(py, &index, || index.get_each(&ids).collect())?)?.concat();
        match index.metric().row_kind() {
            lshdb::RowKind::Bits => array(py, &shape, lshdb::bits::to_bytes(&values)),
            _ => array(py, &shape, values),
        }
    }

    /// The payload of the row with an id as a dict, or a list of those of several. `select` names the columns.
    #[pyo3(signature = (ids, select=None))]
    fn payloads<'py>(&self, ids: &Bound<'py, PyAny>, select: Option<&Bound<PyAny>>) -> PyResult<Bound<'py, PyAny>> {
        let (py, index, (ids, shape)) = (ids.py(), self.snapshot()?, extract_shaped_ids(ids)?);
        let select = select.map_or(Ok(Select::All), extract_select)?;
        let columns = reading(py, &index, || index.selected_columns(&select))?;
        let payloads = all_found(&index, &ids, reading(py, &index, || index.each_payload(&ids, &columns).collect())?)?;
        let mut dicts = PayloadDicts::new(py);
        nested(py, &shape, payloads.iter().map(|payload| dicts.dict(payload)?.into_bound_py_any(py)))
    }

    /// The number of rows that a filter admits, or of all rows.
    #[pyo3(signature = (r#where=None, params=None))]
    fn count(&self, py: Python, r#where: Option<&Bound<PyAny>>, params: Option<&Bound<PyAny>>) -> PyResult<usize> {
        let (index, filter) = (self.snapshot()?, extract_filter(r#where, params)?);
        reading(py, &index, || index.count(filter.as_ref()))
    }

    /// Each value of a column, or of a field as in `"source.author"`, with the number of admitted rows that have it.
    ///
    /// The most frequent come first, and at most `limit` of them. A list counts once for each of its distinct items, a dict
    /// is given as its JSON, and null is no value.
    #[pyo3(signature = (column, r#where=None, params=None, *, limit=None))]
    fn facets<'py>(
        &self,
        py: Python<'py>,
        column: &str,
        r#where: Option<&Bound<PyAny>>,
        params: Option<&Bound<PyAny>>,
        #[pyo3(from_py_with = optional_integer)] limit: Option<i128>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (index, filter) = (self.snapshot()?, extract_filter(r#where, params)?);
        let limit = limit.map(|limit| count("limit", limit)).transpose()?;
        facet_dict(py, reading(py, &index, || index.facets(column, filter.as_ref(), limit))?)
    }

    /// The ids of the rows that a filter admits, in order.
    #[pyo3(signature = (r#where, params=None))]
    fn ids_where<'py>(
        &self,
        r#where: &Bound<'py, PyAny>,
        params: Option<&Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, index, filter) = (r#where.py(), self.snapshot()?, extract_filter(Some(r#where), params)?);
        let mut ids = py.detach(|| filter.map_or(Ok(Vec::new()), |filter| index.ids_where(&filter))).or_raise()?;
        ids.sort_unstable();
        id_array(py, &[ids.len()], ids.iter(), index.has_text_ids())
    }

    fn __contains__(&self, id: &Bound<PyAny>) -> PyResult<bool> {
        let (py, index, id) = (id.py(), self.snapshot()?, extract_id(id)?);
        reading(py, &index, || index.contains(&id))
    }

    /// The rows that `where` admits, in the order in which they came, as an Arrow stream for DuckDB, polars, pandas or pyarrow.
    ///
    /// `select` names the columns that follow `id`: payloads, and `vector`, `bits`, `text` or `set` for the rows themselves.
    #[pyo3(signature = (r#where=None, params=None, *, select=None))]
    fn scan(
        &self,
        py: Python,
        r#where: Option<&Bound<PyAny>>,
        params: Option<&Bound<PyAny>>,
        select: Option<&Bound<PyAny>>,
    ) -> PyResult<Scan> {
        let (index, filter) = (self.snapshot()?, extract_filter(r#where, params)?);
        let select = select.map_or(Ok(Select::All), extract_select)?;
        py.detach(|| index.scan(filter.as_ref(), &select)).map(Scan).or_raise()
    }

    /// Writes this snapshot as one file: to ship, to back up, or to publish at a URL. A store may be written to meanwhile.
    #[pyo3(signature = (path, **options))]
    fn pack(&self, py: Python, path: PathBuf, options: Option<&Bound<PyDict>>) -> PyResult<Py<PyAny>> {
        let index = self.snapshot()?;
        built(py, &saving(py, options, |options, watcher| index.pack(path, options, watcher))?)
    }

    /// Writes this snapshot as a new store.
    #[pyo3(signature = (path, **options))]
    fn unpack(&self, py: Python, path: PathBuf, options: Option<&Bound<PyDict>>) -> PyResult<Py<PyAny>> {
        let index = self.snapshot()?;
        built(py, &saving(py, options, |options, watcher| index.unpack(path, options, watcher))?)
    }

    /// Sends this snapshot of a store to an `s3://` or `https://` URL, for replicas to open: what the server lacks, and then
    /// the commit, by a conditional write. It returns `rows`, `sent_files`, `sent_bytes` and `removed_files`.
    ///
    /// `force` replaces what another publisher put there. Files that a commit leaves out stay for `keep` seconds.
    #[pyo3(signature = (url, *, force=false, keep=None, progress=None))]
    fn publish<'py>(
        &self,
        py: Python<'py>,
        url: PathBuf,
        force: bool,
        keep: Option<f64>,
        progress: Option<&Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (watcher, mut options) = (Watcher::new(progress)?, lshdb::PublishOptions::default());
        let seconds =
            |keep| Duration::try_from_secs_f64(keep).map_err(|_| InputError::new_err(format!("keep cannot be {keep}")));
        (options.force, options.keep) = (force, keep.map_or(Ok(options.keep), seconds)?);
        let published = if let Source::Writer(writer) = &self.source {
            let store = writer_of(writer)?.progress(watcher.clone());
            py.detach(|| store.publish(url, &options))
        } else {
            let index = self.snapshot()?;
            py.detach(|| index.publish(url, &options, watcher.clone()))
        };
        Ok(pythonize::pythonize(py, &watcher.outcome(published)?)?)
    }

    /// Writes every row with its id and payload, in the order in which they came, as Parquet, JSON Lines or `.npy`.
    ///
    /// The format follows from the name unless it is given. It returns `rows`, `bytes`, and `notes` on what the format
    /// could not hold. `where`, `params` and `select` are those of `scan`.
    #[pyo3(signature = (path, *, format=None, force=false, progress=None, r#where=None, params=None, select=None))]
    #[allow(clippy::too_many_arguments, reason = "Python's keyword arguments")]
    fn export<'py>(
        &self,
        py: Python<'py>,
        path: PathBuf,
        format: Option<&str>,
        force: bool,
        progress: Option<&Bound<PyAny>>,
        r#where: Option<&Bound<PyAny>>,
        params: Option<&Bound<PyAny>>,
        select: Option<&Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (Scan(scan), watcher) = (self.scan(py, r#where, params, select)?, Watcher::new(progress)?);
        let mut options = lshdb::ExportOptions::default();
        (options.format, options.force) = (format.map(str::parse).transpose().or_raise()?, force);
        Ok(pythonize::pythonize(py, &watcher.outcome(py.detach(|| scan.export(path, &options, watcher.clone())))?)?)
    }
}

/// What was `found` for each id. An id that no row has is an error.
fn all_found<T>(index: &lshdb::Index, ids: &[Id], found: Vec<Option<T>>) -> PyResult<Vec<T>> {
    ids.iter().zip(found).map(|(id, row)| row.ok_or_else(|| missing_id(index, id))).collect()
}

/// Objects in lists of this shape. With no axis, the one object itself.
fn nested<'py>(
    py: Python<'py>,
    shape: &[usize],
    objects: impl Iterator<Item = PyResult<Bound<'py, PyAny>>>,
) -> PyResult<Bound<'py, PyAny>> {
    array(py, shape, objects.map(|object| object.map(Bound::unbind)).collect::<PyResult<_>>()?)?.call_method0("tolist")
}
