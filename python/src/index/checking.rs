//! Describing, verifying, evaluating and calibrating an index.

use std::path::PathBuf;

use lshdb::analysis::{EvalOptions, Report};
use lshdb::{Query, Rows};
use pyo3::prelude::*;

use super::{Index, Source, writer_of};
use crate::arrays::Vectors;
use crate::errors::{OrRaise, count};
use crate::options::extract_memory;
use crate::progress::{Watcher, reading};
use crate::records::Queries;

#[pymethods]
impl Index {
    /// Describes the index: rows, sizes, buckets, metadata and digest.
    fn info<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let index = self.snapshot()?;
        Ok(pythonize::pythonize(py, &reading(py, &index, || index.info())?)?)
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
        if let Source::Writer(shared) = &self.source {
            let store = writer_of(shared)?.threads(threads).progress(watcher.clone());
            return watcher.outcome(py.detach(|| store.calibrate(rows)));
        }
        watcher.outcome(py.detach(|| index.calibrate(rows, threads, watcher.clone())))?;
        self.move_to(index);
        Ok(())
    }
}
