//! The native half of `lshdb.dedup`.

use lshdb::{DedupOptions, Item, Metric, Rows, Sketch};
use numpy::prelude::*;
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};

use crate::arrays::{Vectors, array, id_array};
use crate::documents::{extract_document, extract_items};
use crate::errors::{InputError, OrRaise, count};
use crate::index::Index;
use crate::options::Keywords;
use crate::progress::Watcher;
use crate::records::Batch;
use crate::values::{extract_column, located};

/// Row numbers, −1 for none, and a distance for each.
type Links<'py> = (Bound<'py, PyArray1<i64>>, Bound<'py, PyArray1<f32>>);

fn dedup_options(metric: Metric, keywords: &Bound<PyDict>) -> PyResult<DedupOptions> {
    let keywords = Keywords(keywords.copy()?);
    let radius = match (keywords.value("threshold")?, keywords.value("radius")?) {
        (Some(threshold), None) => metric.radius_for(threshold).or_raise()?,
        (None, Some(radius)) => radius,
        _ => return Err(InputError::new_err("give either a threshold or a radius")),
    };
    let mut options = DedupOptions::new(metric, radius);
    options.shingle = keywords.word("shingle")?.unwrap_or(options.shingle);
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
}

fn finished() -> PyErr {
    InputError::new_err("the join has already finished")
}

#[pymethods]
impl Deduper {
    #[new]
    fn new(dim: i128, metric: &str, options: &Bound<PyDict>, progress: Option<&Bound<PyAny>>) -> PyResult<Self> {
        let (options, watcher) = (dedup_options(metric.parse().or_raise()?, options)?, Watcher::new(progress)?);
        let deduper = lshdb::Deduper::new(count("dim", dim)?, &options).or_raise()?.progress(watcher.clone());
        Ok(Deduper { open: Some(deduper), watcher, rows: 0 })
    }

    /// Adds an array of vectors, or a list of texts and sets.
    fn add(&mut self, py: Python, rows: &Bound<PyAny>) -> PyResult<()> {
        let deduper = self.open.as_mut().ok_or_else(finished)?;
        if let Ok(documents) = rows.cast::<PyList>() {
            add_documents(deduper, documents, self.rows)?;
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

    fn finish(&mut self, py: Python, prefer: Option<&Bound<PyAny>>) -> PyResult<Joined> {
        let deduper = self.open.take().ok_or_else(finished)?;
        let prefer = prefer.map(|values| extract_column("prefer".to_owned(), values, 0)).transpose()?;
        self.watcher
            .outcome(py.detach(|| deduper.finish(prefer.map(|column| lshdb::Value::ranks(column.values)).as_deref())))
            .map(Joined)
    }
}

/// Sets are hashed where their strings lie. Runs of texts are shingled on every core.
fn add_documents(deduper: &mut lshdb::Deduper, documents: &Bound<PyList>, first_row: usize) -> PyResult<()> {
    let (py, mut texts) = (documents.py(), Vec::new());
    let flush = |deduper: &mut lshdb::Deduper, texts: &mut Vec<lshdb::Document>| match texts.is_empty() {
        true => Ok(()),
        false => py.detach(|| deduper.add(&std::mem::take(texts)[..])).or_raise(),
    };
    for (document, row) in documents.iter().zip(first_row..) {
        let at_row = |error| located(py, error, format_args!("row {row}"));
        if document.is_instance_of::<PyString>() {
            texts.push(extract_document(&document).map_err(at_row)?);
        } else {
            flush(deduper, &mut texts)?;
            let items = extract_items(&document, Item::hash_text, Item::hash_int).map_err(at_row)?;
            deduper.add_hashed_set(items).or_raise()?;
        }
    }
    flush(deduper, &mut texts)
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
        py.detach(|| self.0.pairs(take)).or_raise()?;
        Ok((rows.into_pyarray(py), distances.into_pyarray(py)))
    }
}

/// For a batch that starts at `first_row`: the rows that the index has a near-duplicate of with the distance to each,
/// the ids of those, and the empty rows.
#[pyfunction]
pub fn matches<'py>(
    index: &Bound<'py, Index>,
    batch: Batch,
    first_row: usize,
    options: &Bound<PyDict>,
) -> PyResult<(Links<'py>, Bound<'py, PyAny>, Vec<usize>)> {
    let (py, index, records) = (index.py(), index.get().snapshot()?, batch.records(first_row)?);
    let options = dedup_options(index.metric(), options)?;
    let found = py.detach(|| index.matches(records.batch()?.content(), first_row, &options, false)).or_raise()?;
    let (rows, distances): (Vec<i64>, Vec<f32>) = found.rows.iter().map(|one| (one.row as i64, one.distance)).unzip();
    let ids = id_array(py, &[rows.len()], found.rows.iter().map(|one| &one.id), index.has_text_ids())?;
    Ok(((rows.into_pyarray(py), distances.into_pyarray(py)), ids, found.empty_rows))
}

/// The links that one table makes among sketched rows, as an (n, 2) array.
#[pyfunction]
pub fn links<'py>(
    keys: PyReadonlyArray1<'py, u32>,
    codes: PyReadonlyArray1<u8>,
    limit: u16,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, keys, codes) = (keys.py(), keys.as_slice()?, codes.as_slice()?);
    let links = py.detach(|| Sketch::links(keys, codes, limit)).or_raise()?;
    array(py, &[links.len(), 2], links.into_flattened())
}
