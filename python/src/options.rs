//! Keyword arguments as the library's options for builds and plans.

use std::str::FromStr;

use lshdb::analysis::PlanOptions;
use lshdb::{BuildOptions, Meta};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::{InputError, OrRaise, count};
use crate::index::Index;

/// Keyword arguments that have not been used yet.
pub struct Keywords<'py>(pub Bound<'py, PyDict>);

impl<'py> Keywords<'py> {
    pub fn take(&self, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        Ok(Some(self.0.call_method1("pop", (name, self.0.py().None()))?).filter(|value| !value.is_none()))
    }

    pub fn value<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Option<T>> {
        let extract = |value: Bound<'py, PyAny>| {
            value.extract().map_err(|_| InputError::new_err(format!("{name} cannot be {value:?}")))
        };
        self.take(name)?.map(extract).transpose()
    }

    pub fn word<T: FromStr<Err = lshdb::Error>>(&self, name: &str) -> PyResult<Option<T>> {
        self.value::<String>(name)?.map(|word| word.parse()).transpose().or_raise()
    }

    pub fn memory(&self) -> PyResult<Option<usize>> {
        self.take("memory")?.as_ref().map(extract_memory).transpose()
    }

    /// Refuses any that is left.
    pub fn finish(self) -> PyResult<()> {
        let left = self.0.iter().next();
        left.map_or(Ok(()), |(name, _)| Err(PyTypeError::new_err(format!("unexpected keyword argument {name:?}"))))
    }

    pub fn set<T: FromPyObjectOwned<'py>>(&self, name: &str, option: &mut T) -> PyResult<()> {
        self.value(name)?.into_iter().for_each(|value| *option = value);
        Ok(())
    }
}

pub fn build_options(metric: &str, keywords: Option<&Bound<PyDict>>) -> PyResult<BuildOptions> {
    let mut options = BuildOptions::new(metric.parse().or_raise()?);
    let Some(keywords) = keywords.map(PyDictMethods::copy).transpose()?.map(Keywords) else { return Ok(options) };
    options.meta = extract_meta("meta", keywords.take("meta")?.as_ref())?;
    keywords.set("first_id", &mut options.first_id)?;
    keywords.set("store", &mut options.store)?;
    keywords.set("force", &mut options.force)?;
    keywords.set("threads", &mut options.threads)?;
    options.memory = keywords.memory()?;
    options.params = keywords.take("params")?.map(|index| Index::or_open(&index)?.params().or_raise()).transpose()?;

    let recipe = &mut options.recipe;
    recipe.family = keywords.word("family")?.unwrap_or(recipe.family);
    recipe.tables = keywords.value("tables")?;
    recipe.key_bits = keywords.value("key_bits")?;
    recipe.code_bits = keywords.value("code_bits")?;
    keywords.set("seed", &mut recipe.seed)?;
    recipe.planes = keywords.word("planes")?;
    recipe.band_width = keywords.value("band_width")?;
    recipe.shingle = keywords.word("shingle")?;
    recipe.threshold = keywords.value("threshold")?;
    recipe.store_as = keywords.word("store_as")?;

    let spheres = &mut recipe.spheres;
    keywords.set("standardise", &mut spheres.standardise)?;
    keywords.set("reduce", &mut spheres.reduce)?;
    keywords.set("whiten", &mut spheres.whiten)?;
    spheres.centres = keywords.word("centres")?.unwrap_or(spheres.centres);
    keywords.set("separation", &mut spheres.separation)?;
    keywords.set("rounds", &mut spheres.rounds)?;
    keywords.set("share", &mut spheres.share)?;
    keywords.set("margin", &mut spheres.margin)?;
    keywords.set("shells", &mut spheres.shells)?;

    keywords.finish().map(|()| options)
}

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

pub fn extract_meta(name: &str, meta: Option<&Bound<PyAny>>) -> PyResult<Meta> {
    let extract = |meta: &Bound<PyAny>| meta.py().get_type::<PyDict>().call1((meta,))?.extract();
    meta.map_or(Ok(Meta::new()), extract)
        .map_err(|_| InputError::new_err(format!("{name} must map strings to strings")))
}

/// Bytes, or a text such as "8G".
pub fn extract_memory(size: &Bound<PyAny>) -> PyResult<usize> {
    extract_size("memory", size)
}

pub fn extract_size(name: &str, size: &Bound<PyAny>) -> PyResult<usize> {
    let bytes = parse_size::Config::new().with_binary().parse_size(size.str()?.to_str()?);
    bytes.map(|bytes| bytes as usize).map_err(|_| InputError::new_err(format!("{name} cannot be {size:?}")))
}
