use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use lshdb::analysis::{EvalOptions, Report};
use lshdb::{Id, Query, Rows, Select};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet};

use crate::arrays::{Vectors, array, extract_id, extract_shaped_ids, id_array};
use crate::documents::document_object;
use crate::errors::{InputError, OrRaise, count, integer, optional_integer};
use crate::events::logged;
use crate::filter::{extract_filter, extract_select, facet_dict};
use crate::options::extract_memory;
use crate::progress::Watcher;
use crate::records::Queries;
use crate::save::{built, saving};
use crate::scan::Scan;
use crate::search::{Answers, Found, Options, Subjects, missing_id};
use crate::values::PayloadDicts;

/// A writer, until it is closed.
pub type Shared = Arc<Mutex<Option<lshdb::Store>>>;

/// A snapshot of a file or a store, made by `lshdb.open`. Any number of threads may search it at once.
#[pyclass(frozen, subclass, module = "lshdb")]
pub struct Index(pub Source);

/// Its locks are held only while the GIL is, so a fork cannot happen inside one.
pub enum Source {
    Snapshot(Mutex<lshdb::Index>),
    Writer(Shared),
}

pub fn writer_of(shared: &Shared) -> PyResult<lshdb::Store> {
    let store = shared.lock().unwrap_or_else(PoisonError::into_inner).clone();
    store.ok_or_else(|| InputError::new_err("the store is closed"))
}

impl From<lshdb::Index> for Index {
    fn from(index: lshdb::Index) -> Self {
        Index(Source::Snapshot(Mutex::new(index)))
    }
}

impl Index {
    /// An open index, or the one at a path.
    pub fn or_open(index: &Bound<PyAny>) -> PyResult<lshdb::Index> {
        if let Ok(open) = index.cast::<Index>() {
            return open.get().snapshot();
        }
        let path: PathBuf = index.extract()?;
        logged(index.py(), || lshdb::Index::open(path))
    }

    pub fn snapshot(&self) -> PyResult<lshdb::Index> {
        match &self.0 {
            Source::Snapshot(index) => Ok(index.lock().unwrap_or_else(PoisonError::into_inner).clone()),
            Source::Writer(shared) => writer_of(shared)?.index().or_raise(),
        }
    }

    fn move_to(&self, latest: lshdb::Index) {
        if let Source::Snapshot(index) = &self.0 {
            *index.lock().unwrap_or_else(PoisonError::into_inner) = latest;
        }
    }
}

#[pymethods]
impl Index {
    /// The `k` rows nearest to one query, or to each of many. If fewer rows qualify, all of them.
    ///
    /// In place of queries, `id` names a stored row or several. Each is left out of its own results, unless `include_self`.
    /// `recall` is the expected share of the true results that come back. `where` is a `Filter`, or SQL text with
    /// `params`. `select` names the payload columns to return, or is `"all"`. With `group_by`, `k` counts groups of rows
    /// that share a value in that column, and each gives its nearest `group_size`. `after` takes the `cursor` of an answer,
    /// and gives the next page. For one query, `threshold` leaves out rows
    /// of less similarity: of vectors their cosine, of texts and sets their intersection over union. `exact` measures
    /// every row. `route` forces `"links"`, `"buckets"`, `"codes"` or `"exact"`, for diagnosis. A batch uses every core unless
    /// `threads` says otherwise. `explain` records what each query did.
    #[pyo3(signature = (
        queries=None, k=10, *, recall=Query::DEFAULT_RECALL, threads=None, r#where=None, params=None, select=None,
        threshold=None, exact=false, route=None, explain=false, id=None, include_self=false, group_by=None,
        group_size=None, after=None,
    ))]
    #[allow(clippy::too_many_arguments, reason = "Python's keyword arguments")]
    fn search<'py>(
        &self,
        py: Python<'py>,
        queries: Option<&Bound<'py, PyAny>>,
        #[pyo3(from_py_with = integer)] k: i128,
        recall: f64,
        #[pyo3(from_py_with = optional_integer)] threads: Option<i128>,
        r#where: Option<&Bound<'py, PyAny>>,
        params: Option<&Bound<'py, PyAny>>,
        select: Option<&Bound<'py, PyAny>>,
        threshold: Option<f64>,
        exact: bool,
        route: Option<&str>,
        explain: bool,
        id: Option<&Bound<'py, PyAny>>,
        include_self: bool,
        group_by: Option<String>,
        group_size: Option<i128>,
        after: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Found> {
        let index = self.snapshot()?;
        let subjects = Subjects::extract(queries, id, &index)?;
        if threshold.is_some() && !subjects.is_flat() {
            return Err(InputError::new_err("a threshold leaves each query its own count; use range_search"));
        }
        let (k, radius) = (Some(k), None);
        #[rustfmt::skip]
        let query = Options {
            k, radius, threshold, recall, r#where, params, select, group_by, group_size, after, include_self, exact, route,
            threads, explain,
        }.query()?;
        let k = query.k.unwrap_or(0);
        let mut found = subjects.answer(py, &index, query)?;
        if let Some(only) = found.pop_if(|_| subjects.is_flat()) {
            return Found::of_one(py, &index, only);
        }
        let mut answers = Answers::default();
        found.into_iter().for_each(|found| answers.push(found));
        answers.finish(py, &index, k, None)
    }

    /// The rows at a distance of `radius` or less, or of a similarity of `threshold` or more; or only the nearest `k` of
    /// them. It returns a list with one result a query. The other options are those of `search`.
    #[pyo3(signature = (
        queries=None, radius=None, *, threshold=None, k=None, recall=Query::DEFAULT_RECALL, r#where=None, params=None,
        select=None, exact=false, route=None, threads=None, explain=false, id=None, include_self=false, group_by=None,
        group_size=None, after=None,
    ))]
    #[allow(clippy::too_many_arguments, reason = "Python's keyword arguments")]
    fn range_search<'py>(
        &self,
        py: Python<'py>,
        queries: Option<&Bound<'py, PyAny>>,
        radius: Option<f32>,
        threshold: Option<f64>,
        k: Option<i128>,
        recall: f64,
        r#where: Option<&Bound<'py, PyAny>>,
        params: Option<&Bound<'py, PyAny>>,
        select: Option<&Bound<'py, PyAny>>,
        exact: bool,
        route: Option<&str>,
        threads: Option<i128>,
        explain: bool,
        id: Option<&Bound<'py, PyAny>>,
        include_self: bool,
        group_by: Option<String>,
        group_size: Option<i128>,
        after: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Vec<Found>> {
        if radius.is_none() && threshold.is_none() {
            return Err(InputError::new_err("give either a threshold or a radius"));
        }
        #[rustfmt::skip]
        let query = Options {
            k, radius, threshold, recall, r#where, params, select, group_by, group_size, after, include_self, exact, route,
            threads, explain,
        }.query()?;
        let index = self.snapshot()?;
        let found = Subjects::extract(queries, id, &index)?.answer(py, &index, query)?;
        found.into_iter().map(|one| Found::of_one(py, &index, one)).collect()
    }

    /// Every row's `k` nearest others, in the order in which the rows came: 10, or with `radius` or `threshold`, all.
    ///
    /// `query_ids` in the result names the rows. `where` chooses both them and their neighbours. Zero rows and empty texts
    /// are like nothing, and are passed over. The other options are those of `search`.
    #[pyo3(signature = (
        k=None, *, radius=None, threshold=None, recall=Query::DEFAULT_RECALL, r#where=None, params=None, select=None,
        include_self=false, group_by=None, group_size=None, exact=false, threads=None, progress=None,
    ))]
    #[allow(clippy::too_many_arguments, reason = "Python's keyword arguments")]
    fn neighbors<'py>(
        &self,
        py: Python<'py>,
        k: Option<i128>,
        radius: Option<f32>,
        threshold: Option<f64>,
        recall: f64,
        r#where: Option<&Bound<'py, PyAny>>,
        params: Option<&Bound<'py, PyAny>>,
        select: Option<&Bound<'py, PyAny>>,
        include_self: bool,
        group_by: Option<String>,
        group_size: Option<i128>,
        exact: bool,
        threads: Option<i128>,
        progress: Option<&Bound<PyAny>>,
    ) -> PyResult<Found> {
        let (index, watcher) = (self.snapshot()?, Watcher::new(progress)?);
        #[rustfmt::skip]
        let query = Options {
            k, radius, threshold, recall, r#where, params, select, group_by, group_size, after: None, include_self, exact,
            route: None, threads, explain: false,
        }.query()?.progress(watcher.clone());
        let (mut ids, mut answers) = (Vec::new(), Answers::default());
        watcher.outcome(py.detach(|| {
            index.neighbors(&query)?.try_for_each(|row| row.map(|(id, found)| (ids.push(id), answers.push(found)).1))
        }))?;
        answers.finish(py, &index, query.most_results().unwrap_or(0), Some(&ids))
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

    /// For each row, what the index makes of it: each table's key and the code, with what each function measured.
    fn hash<'py>(&self, rows: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, index) = (rows.py(), self.snapshot()?);
        let rows = Queries::extract(rows, &index)?;
        let rows = rows.content().or_raise()?;
        Ok(pythonize::pythonize(py, &py.detach(|| index.hash(rows)).or_raise()?)?)
    }

    /// Over these rows, each bit's share of ones and the bits that correlate: for the code, then for each key.
    fn bit_balance<'py>(&self, rows: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, index) = (rows.py(), self.snapshot()?);
        let rows = Queries::extract(rows, &index)?;
        let rows = rows.content().or_raise()?;
        Ok(pythonize::pythonize(py, &py.detach(|| index.bit_balance(rows)).or_raise()?)?)
    }

    /// Measures collisions, recall and cost against exact search, and gives advice.
    ///
    /// `queries`, or rows that are about to be added, are also checked for drift. Without any, stored rows stand in.
    /// At most `sample` are used. `"passed"` in the result says whether searches at `recall` delivered `min_recall`.
    /// `compare` builds every family on a sample of the rows. `report` names an HTML page to write, and `force`
    /// replaces one. With `threshold`, only rows that similar are looked for; for texts and sets, the default is
    /// the index's own.
    #[pyo3(signature = (
        queries=None, k=10, *, threshold=None, recall=Query::DEFAULT_RECALL, min_recall=None,
        sample=EvalOptions::default().sample as i128, route=None, compare=false, report=None, force=false,
        threads=None, progress=None,
    ))]
    #[allow(clippy::too_many_arguments, reason = "Python's keyword arguments")]
    fn eval<'py>(
        &self,
        py: Python<'py>,
        queries: Option<&Bound<PyAny>>,
        k: i128,
        threshold: Option<f64>,
        recall: f64,
        min_recall: Option<f64>,
        sample: i128,
        route: Option<&str>,
        compare: bool,
        report: Option<PathBuf>,
        force: bool,
        threads: Option<i128>,
        progress: Option<&Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let mut options = EvalOptions::default();
        (options.k, options.recall, options.min_recall) = (count("k", k)?, recall, min_recall);
        (options.sample, options.threads) = (count("sample", sample)?, count("threads", threads.unwrap_or(0))?);
        (options.route, options.compare) = (route.map(str::parse).transpose().or_raise()?, compare);
        options.threshold = threshold;
        let (index, watcher) = (self.snapshot()?, Watcher::new(progress)?);
        let queries = queries.map(|queries| Queries::extract(queries, &index)).transpose()?;
        let queries = queries.as_ref().map(Queries::content).transpose().or_raise()?;
        let evaluation = py.detach(|| {
            let report = report.map(|path| Report::at(path, &index, force)).transpose()?;
            let evaluation = index.eval(queries, &options, watcher.clone())?;
            report.into_iter().try_for_each(|report| report.write(&evaluation))?;
            Ok(evaluation)
        });
        Ok(pythonize::pythonize(py, &watcher.outcome(evaluation)?)?)
    }

    /// Measures recall against effort on 100 or more of your own queries, stores that in the index, and moves to it.
    ///
    /// It can spare effort if they are all of one sort. The file is rewritten and renamed into place, so its digest changes.
    #[pyo3(signature = (queries, *, threads=None, progress=None))]
    fn calibrate(
        &self,
        queries: &Bound<PyAny>,
        threads: Option<i128>,
        progress: Option<&Bound<PyAny>>,
    ) -> PyResult<()> {
        let (py, mut index, watcher) = (queries.py(), self.snapshot()?, Watcher::new(progress)?);
        let (queries, threads) = (Vectors::for_index(queries, &index)?, count("threads", threads.unwrap_or(0))?);
        let rows = Rows::new(&queries.values, queries.dim).or_raise()?;
        if let Source::Writer(shared) = &self.0 {
            let store = writer_of(shared)?.threads(threads).progress(watcher.clone());
            return watcher.outcome(py.detach(|| store.calibrate(rows)));
        }
        watcher.outcome(py.detach(|| index.calibrate(rows, threads, watcher.clone())))?;
        self.move_to(index);
        Ok(())
    }

    /// The row with an id, or the rows with each of several, as they were stored: an array, or texts and frozensets.
    ///
    /// Bit strings come as packed `uint8`.
    fn get<'py>(&self, ids: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, index, (ids, mut shape)) = (ids.py(), self.snapshot()?, extract_shaped_ids(ids)?);
        if index.holds_documents() {
            let documents = all_found(&index, &ids, py.detach(|| index.get_each_document(&ids).collect()))?;
            let objects = documents.iter().map(|document| document_object(py, document, PyFrozenSet::new));
            return nested(py, &shape, objects);
        }
        shape.push(index.dim());
        let values = all_found(&index, &ids, py.detach(|| index.get_each(&ids).collect()))?.concat();
        match index.metric().row_kind() {
            lshdb::RowKind::Bits => array(py, &shape, lshdb::bits::to_bytes(&values)),
            _ => array(py, &shape, values),
        }
    }

    /// The payload of the row with an id as a dict, or a list of those of several. `select` names the columns.
    #[pyo3(signature = (ids, select=None))]
    fn payloads<'py>(&self, ids: &Bound<'py, PyAny>, select: Option<&Bound<PyAny>>) -> PyResult<Bound<'py, PyAny>> {
        let (py, index, (ids, shape)) = (ids.py(), self.snapshot()?, extract_shaped_ids(ids)?);
        let columns = index.selected_columns(&select.map_or(Ok(Select::All), extract_select)?).or_raise()?;
        let payloads = all_found(&index, &ids, py.detach(|| index.each_payload(&ids, &columns).collect()))?;
        let mut dicts = PayloadDicts::new(py);
        nested(py, &shape, payloads.iter().map(|payload| dicts.dict(payload)?.into_bound_py_any(py)))
    }

    /// The number of rows that a filter admits, or of all rows.
    #[pyo3(signature = (r#where=None, params=None))]
    fn count(&self, py: Python, r#where: Option<&Bound<PyAny>>, params: Option<&Bound<PyAny>>) -> PyResult<usize> {
        let (index, filter) = (self.snapshot()?, extract_filter(r#where, params)?);
        py.detach(|| index.count(filter.as_ref())).or_raise()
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
        facet_dict(py, py.detach(|| index.facets(column, filter.as_ref(), limit)).or_raise()?)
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

    /// Describes the index: rows, sizes, buckets, metadata and digest.
    fn info<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let index = self.snapshot()?;
        Ok(pythonize::pythonize(py, &py.detach(|| index.info()).or_raise()?)?)
    }

    /// Reads every byte from the disk, and raises `CorruptError` if any is damaged.
    ///
    /// `deep` also hashes every row again and compares the postings, and looks up every id.
    #[pyo3(signature = (*, deep=false, threads=None, memory=None, progress=None))]
    fn verify(
        &self,
        py: Python,
        deep: bool,
        threads: Option<i128>,
        memory: Option<&Bound<PyAny>>,
        progress: Option<&Bound<PyAny>>,
    ) -> PyResult<()> {
        let (index, watcher, threads) =
            (self.snapshot()?, Watcher::new(progress)?, count("threads", threads.unwrap_or(0))?);
        let memory = memory.map(extract_memory).transpose()?;
        watcher.outcome(py.detach(|| match deep {
            true => index.verify_deeply(threads, memory, watcher.clone()),
            false => index.verify_with_progress(watcher.clone()),
        }))
    }

    /// Moves to the file or commit that is now at the path, after verifying what is new. Returns whether it moved.
    ///
    /// If the new file is damaged, or is not the one expected, this raises and the index stays as it is.
    fn refresh(&self, py: Python) -> PyResult<bool> {
        let mut index = self.snapshot()?;
        // A writer shows its last commit already, and another store may have its path by now.
        if matches!(self.0, Source::Writer(_)) {
            return Ok(false);
        }
        let moved = logged(py, || index.refresh())?;
        if moved {
            self.move_to(index);
        }
        Ok(moved)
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

    fn __contains__(&self, id: &Bound<PyAny>) -> PyResult<bool> {
        self.snapshot()?.contains(&extract_id(id)?).or_raise()
    }

    /// The names of the payload columns.
    #[getter]
    fn columns(&self) -> PyResult<Vec<String>> {
        self.snapshot()?.columns().or_raise()
    }

    /// The length of each row; 0 for texts and sets.
    #[getter]
    fn dim(&self) -> PyResult<usize> {
        Ok(self.snapshot()?.dim())
    }

    /// How distance is measured.
    #[getter]
    fn metric(&self) -> PyResult<&'static str> {
        Ok(self.snapshot()?.metric().name())
    }

    /// The digest that the file records, in hex.
    #[getter]
    fn digest(&self) -> PyResult<String> {
        Ok(self.snapshot()?.digest().to_string())
    }

    /// The notes stored with the index.
    #[getter]
    fn meta(&self) -> PyResult<lshdb::Meta> {
        self.snapshot()?.meta().or_raise()
    }

    fn __len__(&self) -> PyResult<usize> {
        Ok(self.snapshot()?.len())
    }

    fn __repr__(&self) -> PyResult<String> {
        let index = self.snapshot()?;
        Ok(format!("<lshdb.Index {:?}: {} rows of {}, {}>", index.path(), index.len(), index.dim(), index.metric()))
    }

    fn __reduce__(&self) -> PyResult<()> {
        Err(InputError::new_err("an index cannot be pickled; pass its path, and open it in the other process"))
    }
}

/// What was `found` for each id. An id that no row has is an error.
fn all_found<T>(index: &lshdb::Index, ids: &[Id], found: lshdb::Result<Vec<Option<T>>>) -> PyResult<Vec<T>> {
    ids.iter().zip(found.or_raise()?).map(|(id, row)| row.ok_or_else(|| missing_id(index, id))).collect()
}

/// Objects in lists of this shape. With no axis, the one object itself.
fn nested<'py>(
    py: Python<'py>,
    shape: &[usize],
    objects: impl Iterator<Item = PyResult<Bound<'py, PyAny>>>,
) -> PyResult<Bound<'py, PyAny>> {
    array(py, shape, objects.map(|object| object.map(Bound::unbind)).collect::<PyResult<_>>()?)?.call_method0("tolist")
}
