//! The native half of `lshdb.dedup`.

use std::path::PathBuf;

use lshdb::analysis::{self, Review};
use lshdb::{DedupOptions, Match, Metric, Progress, Rereader, Rows, Shingle, Sketch, Stage, Value};
use numpy::prelude::*;
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::arrays::{Vectors, array, id_array};
use crate::documents::extract_documents;
use crate::errors::{InputError, OrRaise, count};
use crate::feeding::add_documents;
use crate::index::Index;
use crate::options::Keywords;
use crate::progress::Watcher;
use crate::records::Batch;
use crate::store::Writer;
use crate::values::extract_column;

/// Row numbers, −1 for none, and a distance for each.
type Links<'py> = (Bound<'py, PyArray1<i64>>, Bound<'py, PyArray1<f32>>);

/// `shingle` is that of the index that rows are compared with, if there is one.
fn dedup_options(metric: Metric, shingle: Option<Shingle>, keywords: &Bound<PyDict>) -> PyResult<DedupOptions> {
    let keywords = Keywords(keywords.copy()?);
    let radius = match (keywords.value("threshold")?, keywords.value("radius")?, keywords.value::<f64>("contains")?) {
        (Some(threshold), None, None) => metric.radius_for(threshold).or_raise()?,
        (None, Some(radius), None) => radius,
        (None, None, Some(share)) => (1.0 - share) as f32,
        (.., None) => return Err(InputError::new_err("give either a threshold or a radius")),
        _ => return Err(InputError::new_err("contains takes the place of a threshold or a radius")),
    };
    let mut options = DedupOptions::new(metric, radius);
    options.shingle = keywords.word("shingle")?.or(shingle).unwrap_or_default();
    keywords.set("recall", &mut options.recall)?;
    keywords.set("seed", &mut options.seed)?;
    keywords.set("threads", &mut options.threads)?;
    options.memory = keywords.memory()?;
    Ok(options)
}

/// Takes rows in batches, and then joins them.
#[pyclass(module = "lshdb._lshdb")]
pub struct Deduper {
    /// `None` once it has finished.
    open: Option<lshdb::Deduper>,
    watcher: Watcher,
    rows: usize,
    has_threads: bool,
}

fn finished() -> PyErr {
    InputError::new_err("the join has already finished")
}

#[pymethods]
impl Deduper {
    #[new]
    fn new(dim: i128, metric: &str, options: &Bound<PyDict>, progress: Option<&Bound<PyAny>>) -> PyResult<Self> {
        let (options, watcher) = (dedup_options(metric.parse().or_raise()?, None, options)?, Watcher::new(progress)?);
        let deduper = lshdb::Deduper::new(count("dim", dim)?, &options).or_raise()?.progress(watcher.clone());
        Ok(Deduper { open: Some(deduper), watcher, rows: 0, has_threads: options.threads != 1 })
    }

    /// Promises that `finish` gets a way to read the rows again.
    fn rereading(&mut self) {
        self.open = self.open.take().map(lshdb::Deduper::rereading);
    }

    /// Adds an array of vectors, or a list of texts and sets.
    fn add(&mut self, py: Python, rows: &Bound<PyAny>) -> PyResult<()> {
        let deduper = self.open.as_mut().ok_or_else(finished)?;
        if let Ok(documents) = rows.cast::<PyList>() {
            add_documents(deduper, documents, self.rows, self.has_threads)?;
        } else if let Ok(array) = rows.extract::<PyReadonlyArray2<f32>>()
            && let (true, Ok(values)) = (array.is_c_contiguous(), array.as_slice())
        {
            // All that adding does is copy. Holding the GIL for that spares a private copy before it.
            deduper.add(Rows::new(values, array.shape()[1]).or_raise()?).or_raise()?;
        } else {
            let vectors = Vectors::extract(rows, self.rows)?;
            py.detach(|| deduper.add(Rows::new(&vectors.values, vectors.dim)?)).or_raise()?;
        }
        self.rows += rows.len()?;
        Ok(())
    }

    /// Reports the rows so far, of so many.
    fn report_reading(&self, total: Option<usize>) -> PyResult<()> {
        report_reading(&self.watcher, self.rows, total)
    }

    fn sample<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<f32>>> {
        let deduper = self.open.take().ok_or_else(finished)?;
        Ok(py.detach(|| deduper.sample()).or_raise()?.into_pyarray(py))
    }

    fn plan_on(&mut self, sample: &Bound<PyAny>) -> PyResult<()> {
        let (deduper, sample) = (self.open.take().ok_or_else(finished)?, Vectors::extract(sample, 0)?);
        self.open = Some(Rows::new(&sample.values, sample.dim).and_then(|rows| deduper.planned_on(rows)).or_raise()?);
        Ok(())
    }

    /// The rows that are not empty, their keys in each table, their codes, and the limit on codes.
    fn sketch<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let deduper = self.open.take().ok_or_else(finished)?;
        let Sketch { rows, keys, codes, limit, .. } = self.watcher.outcome(py.detach(|| deduper.sketch()))?;
        let keys = array(py, &[keys.len(), rows.len()], keys.concat())?;
        (rows.into_pyarray(py), keys, codes.into_pyarray(py), limit).into_bound_py_any(py)
    }

    /// Each call of `again` gives the rows anew, as arrays of vectors or lists of texts and sets.
    #[pyo3(signature = (prefer, again=None))]
    fn finish(&mut self, py: Python, prefer: Option<&Bound<PyAny>>, again: Option<Py<PyAny>>) -> PyResult<Joined> {
        let (deduper, prefer, mut raised) = (self.open.take().ok_or_else(finished)?, ranks(prefer)?, None);
        let read = |rereader: &mut Rereader| {
            let read_all = |py: Python| {
                let mut lists = again.as_ref().ok_or_else(finished)?.bind(py).call0()?.try_iter()?;
                lists.try_fold(Ok(()), |so_far: lshdb::Result<()>, rows| {
                    so_far.or_raise()?;
                    let rows = rows?;
                    if !rows.is_instance_of::<PyList>() {
                        let vectors = Vectors::extract(&rows, 0)?;
                        return Ok(py.detach(|| rereader.add(Rows::new(&vectors.values, vectors.dim)?)));
                    }
                    let documents = extract_documents(&rows, 0)?;
                    PyResult::Ok(py.detach(|| rereader.add(&documents[..])))
                })
            };
            Python::attach(read_all).unwrap_or_else(|error| {
                raised = Some(error);
                Err(lshdb::Error::Interrupted)
            })
        };
        let found = py.detach(|| deduper.finish_rereading(prefer.as_deref(), read));
        self.watcher.outcome(Ok(()))?;
        raised.map_or_else(|| found.or_raise().map(Joined), Err)
    }
}

fn ranks(prefer: Option<&Bound<PyAny>>) -> PyResult<Option<Vec<Value>>> {
    prefer.map(|values| Ok(Value::ranks(extract_column("prefer".to_owned(), values, 0)?.values))).transpose()
}

fn report_reading(watcher: &Watcher, rows: usize, total: Option<usize>) -> PyResult<()> {
    // The length of a stream is not known, and it is always about to end.
    let flow = watcher.report(Stage::Reading, rows as u64, total.unwrap_or(rows) as u64);
    if flow.is_break() { watcher.outcome(Err(lshdb::Error::Interrupted)) } else { Ok(()) }
}

/// What a join found, by row number.
#[pyclass(frozen, module = "lshdb._lshdb")]
pub struct Joined(lshdb::Duplicates);

#[pymethods]
impl Joined {
    /// For each row, the one that is kept in its place.
    fn duplicate_of<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<i64>>> {
        let mut kept = vec![-1; self.0.rows()];
        self.0.dropped().for_each(|pair| kept[pair.b] = pair.a as i64);
        self.0.check().or_raise().map(|()| kept.into_pyarray(py))
    }

    fn empty_rows(&self) -> PyResult<Vec<usize>> {
        let rows = self.0.empty_rows().collect();
        self.0.check().or_raise().map(|()| rows)
    }

    /// Both rows of each pair in turn.
    fn pairs<'py>(&self, py: Python<'py>) -> PyResult<Links<'py>> {
        /// The pairs of a million copies would fill any memory.
        const MOST: usize = 1 << 28;
        let (mut rows, mut distances) = (Vec::new(), Vec::new());
        let take = |pair: lshdb::Pair| {
            rows.extend([pair.a as i64, pair.b as i64]);
            distances.push(pair.distance);
            let refusal = || lshdb::Error::Input(format!("there are more than {MOST} pairs; use groups or keep"));
            if distances.len() > MOST { Err(refusal()) } else { Ok(()) }
        };
        let watcher = Watcher::new(None)?;
        watcher.outcome(py.detach(|| self.0.pairs_with_progress(watcher.clone(), take)))?;
        Ok((rows.into_pyarray(py), distances.into_pyarray(py)))
    }

    fn review(&self, title: &str, page: &Bound<Page>) -> PyResult<()> {
        page.borrow_mut().review = Some(Review::of_duplicates(title, &self.0).or_raise()?);
        Ok(())
    }
}

enum Comparison {
    Search(Box<lshdb::Matcher>),
    Containment(Box<lshdb::Containment>),
    /// `None` once it has been committed.
    Intake(Option<Box<lshdb::Intake>>),
}

/// Takes rows in batches, and compares them with an index: `against` it, or on their way `into` it.
#[pyclass(module = "lshdb._lshdb")]
pub struct Matcher {
    comparison: Comparison,
    /// `None` for a store, until its commit.
    index: Option<lshdb::Index>,
    options: DedupOptions,
    found: lshdb::Matches,
    watcher: Watcher,
    rows: usize,
}

#[pymethods]
impl Matcher {
    #[staticmethod]
    fn against(index: &Bound<Index>, options: &Bound<PyDict>, progress: Option<&Bound<PyAny>>) -> PyResult<Self> {
        let (py, index, watcher) = (index.py(), index.get().snapshot()?, Watcher::new(progress)?);
        let share: Option<f64> = Keywords(options.copy()?).value("contains")?;
        let shingle = Keywords(options.copy()?).word("shingle")?;
        let mut options = dedup_options(index.metric(), index.recipe().shingle, options)?;
        let comparison = watcher.outcome(py.detach(|| {
            let Some(share) = share else {
                index.check_compares_by(&options)?;
                return Ok(Comparison::Search(index.matcher(&options, false)?.into()));
            };
            let containment = index.containment(share, shingle, &options, watcher.clone())?;
            options.shingle = containment.shingles().first().copied().unwrap_or(options.shingle);
            Ok(Comparison::Containment(containment.into()))
        }))?;
        Ok(Matcher { comparison, index: Some(index), options, found: Default::default(), watcher, rows: 0 })
    }

    /// `store` is a writer or a path, and `index` what it has, if it is there. `kind` is the rows' dimension and metric.
    #[staticmethod]
    fn for_store(
        store: &Bound<PyAny>,
        index: Option<&Bound<Index>>,
        kind: (usize, String),
        options: &Bound<PyDict>,
        progress: Option<&Bound<PyAny>>,
    ) -> PyResult<Self> {
        let (dim, metric) = kind;
        let (py, index, watcher) =
            (store.py(), index.map(|it| it.get().snapshot()).transpose()?, Watcher::new(progress)?);
        let options = dedup_options(metric.parse().or_raise()?, index.and_then(|it| it.recipe().shingle), options)?;
        let intake = if let Ok(writer) = store.cast::<Writer>() {
            let store = writer.get().store()?;
            py.detach(|| lshdb::Intake::new(&store, &options))
        } else if store.is_instance_of::<Index>() {
            return Err(InputError::new_err("into takes a Store or a path, and an Index cannot be written to"));
        } else {
            store.extract().map(|path: PathBuf| py.detach(|| lshdb::Intake::open(path, dim, &options)))?
        };
        let comparison = Comparison::Intake(Some(watcher.outcome(intake)?.progress(watcher.clone()).into()));
        Ok(Matcher { comparison, index: None, options, found: Default::default(), watcher, rows: 0 })
    }

    fn add(&mut self, py: Python, batch: Batch, total: Option<usize>) -> PyResult<()> {
        let Matcher { comparison, found, rows, watcher, .. } = self;
        let records = batch.records(*rows)?;
        let more = py.detach(|| match comparison {
            Comparison::Containment(containment) => containment.matches(records.batch()?.content(), *rows, false),
            Comparison::Intake(Some(intake)) => intake.add(records.batch()?).map(|()| Default::default()),
            Comparison::Search(matcher) => matcher.matches(records.batch()?.content(), *rows, watcher.clone()),
            Comparison::Intake(None) => Err(lshdb::Error::Input("the rows have already been committed".into())),
        });
        let more = watcher.outcome(more)?;
        found.rows.extend(more.rows);
        found.empty_rows.extend(more.empty_rows);
        *rows += records.len();
        report_reading(&self.watcher, self.rows, total)
    }

    /// Appends the new rows, and returns the fields of a `Committed`.
    fn commit<'py>(
        &mut self,
        py: Python<'py>,
        prefer: Option<&Bound<PyAny>>,
        upsert: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let Comparison::Intake(intake) = &mut self.comparison else { return Err(finished()) };
        let (intake, prefer) = (intake.take().ok_or_else(finished)?, ranks(prefer)?);
        let (found, (committed, index)) = self.watcher.outcome(py.detach(|| {
            let sifted = intake.finish(prefer.as_deref())?;
            Ok((sifted.matches().clone(), sifted.commit(upsert)?))
        }))?;
        (self.found, self.index) = (found, Some(index));
        Ok(pythonize::pythonize(py, &committed)?)
    }

    /// Lets go of a store at once, although a traceback may keep this object.
    fn abandon(&mut self, py: Python) {
        if let Comparison::Intake(intake) = &mut self.comparison {
            py.detach(|| drop(intake.take()));
        }
    }

    /// The rows that are dropped with the distance of each, the ids of those that the index has for them, and the empty rows.
    fn found<'py>(&self, py: Python<'py>) -> PyResult<(Links<'py>, Bound<'py, PyAny>, Vec<usize>)> {
        let (index, matches) = (self.index.as_ref().ok_or_else(finished)?, &self.found.rows);
        let (rows, distances): (Vec<i64>, Vec<f32>) = matches.iter().map(|one| (one.row as i64, one.distance)).unzip();
        let ids = id_array(py, &[rows.len()], matches.iter().map(|Match { id, .. }| id), index.has_text_ids())?;
        Ok(((rows.into_pyarray(py), distances.into_pyarray(py)), ids, self.found.empty_rows.clone()))
    }

    fn review(&self, title: &str, page: &Bound<Page>) -> PyResult<()> {
        let index = (self.index.as_ref().ok_or_else(finished)?, matches!(self.comparison, Comparison::Containment(_)));
        page.borrow_mut().review =
            Some(Review::of_matches(title, index, &self.options, self.rows, &self.found.rows).or_raise()?);
        Ok(())
    }
}

/// The report of a dedup, whose path is checked before the work starts.
#[pyclass(module = "lshdb._lshdb")]
pub struct Page {
    report: analysis::Report,
    review: Option<Review>,
}

#[pymethods]
impl Page {
    #[new]
    fn new(path: PathBuf, index: Option<&Bound<Index>>, force: bool) -> PyResult<Self> {
        let index = index.map(|index| index.get().snapshot()).transpose()?;
        Ok(Page { report: analysis::Report::beside(path, index.as_ref(), force).or_raise()?, review: None })
    }

    /// Takes the rows again, as batches.
    fn write(&mut self, batches: &Bound<PyAny>) -> PyResult<()> {
        let mut review = self.review.take().ok_or_else(finished)?;
        for batch in batches.try_iter()? {
            review.show(batch?.extract::<Batch>()?.records(0)?.batch().or_raise()?);
        }
        self.report.clone().write_review(&review).or_raise()
    }
}

/// The links that one table makes among sketched rows, as an (n, 2) array.
#[pyfunction]
pub fn links<'py>(
    metric: &str,
    keys: PyReadonlyArray1<'py, u32>,
    codes: PyReadonlyArray1<u8>,
    limit: u16,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, keys, codes) = (keys.py(), keys.as_slice()?, codes.as_slice()?);
    let links = py.detach(|| Sketch::links(metric.parse()?, keys, codes, limit)).or_raise()?;
    array(py, &[links.len(), 2], links.into_flattened())
}
