use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use lshdb::analysis::{EvalOptions, Report};
use lshdb::{OpenOptions, Query, Rows};
use pyo3::prelude::*;

use crate::arrays::{Vectors, array, extract_id, extract_shaped_ids};
use crate::errors::{InputError, MissingIdError, OrRaise, count};
use crate::options::extract_meta;
use crate::progress::Watcher;
use crate::search::{Found, Options};

/// Opens a file or a store. This takes the same time at any size.
///
/// `verify` checks every byte now; otherwise each block is checked on first use. `warm` reads the file into the page
/// cache. `io="pread"` copies and checks every read in place of mapping. `expect` and `digest` refuse an index with
/// other metadata or content.
#[pyfunction]
#[pyo3(signature = (path, *, verify=false, warm=false, io="mmap", expect=None, digest=None))]
pub fn open(
    py: Python,
    path: PathBuf,
    verify: bool,
    warm: bool,
    io: &str,
    expect: Option<&Bound<PyAny>>,
    digest: Option<&str>,
) -> PyResult<Index> {
    let mut options = OpenOptions::default();
    (options.verify, options.warm, options.io) = (verify, warm, io.parse().or_raise()?);
    options.expect = extract_meta("expect", expect)?;
    options.digest = digest.map(str::parse).transpose().or_raise()?;
    py.detach(|| options.open(path)).map(Index::from).or_raise()
}

/// A writer, until it is closed.
pub type Shared = Arc<Mutex<Option<lshdb::Store>>>;

/// A snapshot of a file or a store, made by `lshdb.open`. Any number of threads may search it at once.
#[pyclass(frozen, subclass, module = "lshdb")]
pub struct Index(Source);

/// Its locks are held only while the GIL is, so a fork cannot happen inside one.
enum Source {
    Snapshot(Mutex<lshdb::Index>),
    Writer(Shared),
}

pub fn writer_of(shared: &Shared) -> PyResult<lshdb::Store> {
    shared
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .clone()
        .ok_or_else(|| InputError::new_err("the store is closed"))
}

impl From<lshdb::Index> for Index {
    fn from(index: lshdb::Index) -> Self {
        Index(Source::Snapshot(Mutex::new(index)))
    }
}

impl Index {
    pub fn following(writer: Shared) -> Self {
        Index(Source::Writer(writer))
    }

    fn snapshot(&self) -> PyResult<lshdb::Index> {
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

    fn save<'py>(
        &self,
        py: Python<'py>,
        progress: Option<&Bound<PyAny>>,
        save: impl FnOnce(lshdb::Index, Watcher) -> lshdb::Result<lshdb::Built> + Send,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (index, watcher) = (self.snapshot()?, Watcher::new(progress)?);
        let built = pythonize::pythonize(py, &watcher.outcome(py.detach(|| save(index, watcher.clone())))?)?;
        py.import("lshdb._build")?.call_method("Built", (), Some(built.cast()?))
    }
}

#[pymethods]
impl Index {
    /// The `k` rows nearest to one query, or to each of many. If fewer rows qualify, all of them.
    ///
    /// `recall` is the expected share of the true results that come back. `exact` measures every row. `route` forces
    /// `"buckets"`, `"codes"` or `"exact"`, for diagnosis. A batch uses every core unless `threads` says otherwise.
    /// `explain` records what each query did.
    #[pyo3(signature = (queries, k=10, *, recall=Query::DEFAULT_RECALL, exact=false, route=None, threads=None, explain=false))]
    #[allow(clippy::too_many_arguments, reason = "Python's keyword arguments")]
    fn search(
        &self,
        queries: &Bound<PyAny>,
        k: i128,
        recall: f64,
        exact: bool,
        route: Option<&str>,
        threads: Option<i128>,
        explain: bool,
    ) -> PyResult<Found> {
        let (py, index, k) = (queries.py(), self.snapshot()?, count("k", k)?);
        let queries = Vectors::extract(queries, 0)?;
        let found = Options { recall, exact, route, threads, explain }.run(py, &index, Query::nearest(k), &queries)?;
        Found::new(py, &index, &found, &[found.len(), k.min(index.searchable_rows())][usize::from(queries.is_flat)..])
    }

    /// The rows at a distance of `radius` or less, or only the nearest `k` of them: a list with one result a query.
    #[pyo3(signature = (queries, radius, *, k=None, recall=Query::DEFAULT_RECALL, exact=false, route=None, threads=None, explain=false))]
    #[allow(clippy::too_many_arguments, reason = "Python's keyword arguments")]
    fn range_search(
        &self,
        queries: &Bound<PyAny>,
        radius: f32,
        k: Option<i128>,
        recall: f64,
        exact: bool,
        route: Option<&str>,
        threads: Option<i128>,
        explain: bool,
    ) -> PyResult<Vec<Found>> {
        let (py, index, k) = (queries.py(), self.snapshot()?, k.map(|k| count("k", k)).transpose()?);
        let query = k.map_or(Query::within(radius), |k| Query::nearest(k).radius(radius));
        let found = Options { recall, exact, route, threads, explain }.run(
            py,
            &index,
            query,
            &Vectors::extract(queries, 0)?,
        )?;
        found.chunks(1).map(|one| Found::new(py, &index, one, &[one[0].ids.len()])).collect()
    }

    /// For each vector, what the index makes of it: each table's key and the code, with what each function measured.
    fn hash<'py>(&self, vectors: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, index, vectors) = (vectors.py(), self.snapshot()?, Vectors::extract(vectors, 0)?);
        Ok(pythonize::pythonize(py, &py.detach(|| index.hash(Rows::new(&vectors.values, vectors.dim)?)).or_raise()?)?)
    }

    /// Over these vectors, each bit's share of ones and the bits that correlate: for the code, then for each key.
    fn bit_balance<'py>(&self, vectors: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, index, vectors) = (vectors.py(), self.snapshot()?, Vectors::extract(vectors, 0)?);
        let balance = py.detach(|| index.bit_balance(Rows::new(&vectors.values, vectors.dim)?));
        Ok(pythonize::pythonize(py, &balance.or_raise()?)?)
    }

    /// Measures collisions, recall and cost against exact search, and gives advice.
    ///
    /// `queries`, or rows that are about to be added, are also checked for drift. Without any, stored rows stand in.
    /// At most `sample` are used. `"passed"` in the result says whether searches at `recall` delivered `min_recall`.
    /// `compare` builds every family on a sample of the rows. `report` names an HTML page to write, and `force`
    /// replaces one.
    #[pyo3(signature = (
        queries=None, k=10, *, recall=Query::DEFAULT_RECALL, min_recall=None,
        sample=EvalOptions::default().sample as i128, route=None, compare=false, report=None, force=false,
        threads=None, progress=None,
    ))]
    #[allow(clippy::too_many_arguments, reason = "Python's keyword arguments")]
    fn eval<'py>(
        &self,
        py: Python<'py>,
        queries: Option<&Bound<PyAny>>,
        k: i128,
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
        let (index, watcher) = (self.snapshot()?, Watcher::new(progress)?);
        let queries = queries.map(|queries| Vectors::extract(queries, 0)).transpose()?;
        let evaluation = py.detach(|| {
            let report = report.map(|path| Report::at(path, &index, force)).transpose()?;
            let queries = queries.as_ref().map(|queries| Rows::new(&queries.values, queries.dim)).transpose()?;
            let evaluation = index.eval(queries, &options, watcher.clone())?;
            report.into_iter().try_for_each(|report| report.write(&evaluation))?;
            Ok(evaluation)
        });
        Ok(pythonize::pythonize(py, &watcher.outcome(evaluation)?)?)
    }

    /// Measures recall against effort on 100 or more of your own queries, stores that in the index, and moves to it.
    ///
    /// For queries that differ from the rows. The file is rewritten and renamed into place, so its digest changes.
    #[pyo3(signature = (queries, *, threads=None, progress=None))]
    fn calibrate(
        &self,
        queries: &Bound<PyAny>,
        threads: Option<i128>,
        progress: Option<&Bound<PyAny>>,
    ) -> PyResult<()> {
        let (py, mut index, watcher) = (queries.py(), self.snapshot()?, Watcher::new(progress)?);
        let (queries, threads) = (Vectors::extract(queries, 0)?, count("threads", threads.unwrap_or(0))?);
        let rows = Rows::new(&queries.values, queries.dim).or_raise()?;
        if let Source::Writer(shared) = &self.0 {
            let store = writer_of(shared)?.threads(threads).progress(watcher.clone());
            return watcher.outcome(py.detach(|| store.calibrate(rows)));
        }
        watcher.outcome(py.detach(|| index.calibrate(rows, threads, watcher.clone())))?;
        self.move_to(index);
        Ok(())
    }

    /// The row with an id, or the rows with each of several, exactly as they were stored.
    fn get<'py>(&self, ids: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, index) = (ids.py(), self.snapshot()?);
        let (ids, mut shape) = extract_shaped_ids(ids)?;
        shape.push(index.dim());
        let rows = py.detach(|| ids.iter().map(|id| index.get(id)).collect::<lshdb::Result<Vec<_>>>()).or_raise()?;
        let mut values = Vec::with_capacity(ids.len() * index.dim());
        for (id, row) in ids.iter().zip(rows) {
            let kind =
                if index.has_text_ids() == id.as_text().is_some() { "" } else { ", which is not of the index's kind" };
            values.extend(row.ok_or_else(|| MissingIdError::new_err(format!("no row has the id {id}{kind}")))?);
        }
        array(py, &shape, values)
    }

    /// Describes the index: rows, sizes, buckets, metadata and digest.
    fn info<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let index = self.snapshot()?;
        Ok(pythonize::pythonize(py, &py.detach(|| index.info()).or_raise()?)?)
    }

    /// Reads every byte from the disk, and raises `CorruptError` if any is damaged.
    #[pyo3(signature = (*, progress=None))]
    fn verify(&self, py: Python, progress: Option<&Bound<PyAny>>) -> PyResult<()> {
        let (index, watcher) = (self.snapshot()?, Watcher::new(progress)?);
        watcher.outcome(py.detach(|| index.verify_with_progress(watcher.clone())))
    }

    /// Moves to the file or commit that is now at the path, after verifying what is new. Returns whether it moved.
    ///
    /// If the new file is damaged, or is not the one expected, this raises and the index stays as it is.
    fn refresh(&self, py: Python) -> PyResult<bool> {
        let mut index = self.snapshot()?;
        let moved = py.detach(|| index.refresh()).or_raise()?;
        if moved {
            self.move_to(index);
        }
        Ok(moved)
    }

    /// Writes this snapshot as one file, to ship or to back up. A store may be written to meanwhile.
    #[pyo3(signature = (path, *, force=false, threads=None, progress=None))]
    fn pack<'py>(
        &self,
        py: Python<'py>,
        path: PathBuf,
        force: bool,
        threads: Option<i128>,
        progress: Option<&Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let threads = count("threads", threads.unwrap_or(0))?;
        self.save(py, progress, |index, watcher| index.pack(path, force, threads, watcher))
    }

    /// Writes this snapshot as a new store.
    #[pyo3(signature = (path, *, force=false, threads=None, progress=None))]
    fn unpack<'py>(
        &self,
        py: Python<'py>,
        path: PathBuf,
        force: bool,
        threads: Option<i128>,
        progress: Option<&Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let threads = count("threads", threads.unwrap_or(0))?;
        self.save(py, progress, |index, watcher| index.unpack(path, force, threads, watcher))
    }

    fn __contains__(&self, id: &Bound<PyAny>) -> PyResult<bool> {
        self.snapshot()?.contains(&extract_id(id)?).or_raise()
    }

    /// The length of each row.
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
