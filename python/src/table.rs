//! Rows from files, and from the tables of pyarrow, pandas, polars and the like.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;

use lshdb::input::{Cursor, DataFile, Format, Listing, ReadOptions, Source, check_paths};
use lshdb::table::{ArrowReader, Payloads, payload_columns};
use lshdb::{Column, Content, Metric, Records};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::arrays::{array, id_objects};
use crate::documents::document_object;
use crate::errors::{InputError, OrRaise};
use crate::index::Index;
use crate::options::Keywords;
use crate::stream::Stream;
use crate::values::to_cell;

fn lists<'py>(py: Python<'py>, columns: Vec<Column>) -> PyResult<Bound<'py, PyDict>> {
    let lists = PyDict::new(py);
    for Column { name, values } in columns {
        if lists.contains(&name)? {
            return Err(InputError::new_err(format!("there are two columns named {name:?}")));
        }
        lists.set_item(name, values.into_iter().map(|value| to_cell(py, value)).collect::<PyResult<Vec<_>>>()?)?;
    }
    Ok(lists)
}

/// Every column of a table but the row labels that pandas adds, as lists of payload values, a batch at a time. There is
/// at least one batch.
#[pyfunction]
pub fn read_payloads<'py>(table: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let (py, mut stream) = (table.py(), Stream::open(table)?);
    let is_data = |&column: &usize| !stream.schema.field(column).name().starts_with("__index_level_");
    let empty = stream.select((0..stream.schema.fields().len()).filter(is_data).collect()).or_raise()?;
    let mut batches = vec![lists(py, payload_columns(&empty).or_raise()?)?];
    while let Some(columns) = py.detach(|| stream.next()?.as_ref().map(payload_columns).transpose()).or_raise()? {
        batches.push(lists(py, columns)?);
    }
    Ok(batches)
}

/// The Parquet files at or under some paths, each with the columns of its partition.
#[pyfunction]
pub fn parquet_files(py: Python<'_>, paths: Vec<PathBuf>) -> PyResult<Vec<(OsString, Bound<'_, PyDict>)>> {
    let mut options = ReadOptions::default();
    options.format = Some(Format::Parquet);
    let file = |file: DataFile| {
        let partition = PyDict::new(py);
        file.partition.into_iter().try_for_each(|(key, value)| partition.set_item(key, to_cell(py, value)?))?;
        Ok((file.path.into(), partition))
    };
    py.detach(|| Listing::of(&paths, &options)).or_raise()?.files.into_iter().map(file).collect()
}

enum Reading {
    Stream(Box<(Stream, ArrowReader)>),
    Files(Box<Source>, Cursor),
}

impl Reading {
    /// Some rows, and whether any value so far was rounded.
    fn next(&mut self) -> lshdb::Result<Option<(Records, bool)>> {
        match self {
            Reading::Stream(open) => {
                let (stream, reader) = &mut **open;
                Ok(reader.read_some(|| stream.next())?.map(|records| (records, reader.rounded())))
            }
            Reading::Files(source, cursor) => Ok(source.next(cursor)?.map(|(records, _)| (records, cursor.rounded()))),
        }
    }
}

fn read_options(metric: Option<&str>, keywords: &Bound<PyDict>) -> PyResult<ReadOptions> {
    let (keywords, mut options) = (Keywords(keywords.copy()?), ReadOptions::default());
    let columns = &mut options.columns;
    (columns.id, columns.vector) = (keywords.value("id_column")?, keywords.value("vector_column")?);
    (columns.text, columns.set) = (keywords.value("text_column")?, keywords.value("set_column")?);
    columns.id_type = keywords.word("id_type")?;
    keywords.set("without_ids", &mut columns.without_ids)?;
    columns.kind = metric.map(str::parse::<Metric>).transpose().or_raise()?.map(Into::into);
    columns.payloads = match keywords.value::<bool>("all_payloads")? {
        Some(true) => Payloads::All,
        _ => keywords.value("payloads")?.map_or(Payloads::None, Payloads::Named),
    };
    options.format = keywords.word("format")?;
    (options.header, options.encoding) = (keywords.value("header")?, keywords.value("encoding")?);
    let delimiter: Option<String> = keywords.value("delimiter")?;
    options.delimiter = delimiter.as_deref().map(ReadOptions::parse_delimiter).transpose().or_raise()?;
    if let Some(index) = keywords.take("append_to")? {
        match index.extract::<(String, bool, Vec<String>, Vec<String>)>() {
            Ok((metric, has_text_ids, names, texts)) => {
                options.append_to_any(metric.parse().or_raise()?, has_text_ids, names, texts)
            }
            Err(_) => options.append_to(&Index::or_open(&index)?).or_raise()?,
        }
    }
    if keywords.value("is_update")? == Some(true) {
        options.leave_out_rows();
    }
    Ok(options)
}

/// Yields the rows of a table or of files, their ids and payloads in batches, with whether any value so far was rounded.
#[pyclass(module = "lshdb._lshdb")]
pub struct Table(Mutex<Reading>);

type Piece<'py> = (Bound<'py, PyAny>, Option<Bound<'py, PyAny>>, Bound<'py, PyDict>, bool);

impl Table {
    fn reading(&mut self) -> &mut Reading {
        self.0.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

#[pymethods]
impl Table {
    #[new]
    fn new(table: &Bound<PyAny>, metric: Option<&str>, options: &Bound<PyDict>) -> PyResult<Self> {
        let columns = read_options(metric, options)?.columns;
        let mut stream = Stream::open(table)?;
        let mut reader = ArrowReader::new(&stream.schema, &columns).or_raise()?;
        stream.select(reader.project()).or_raise()?;
        Ok(Table(Mutex::new(Reading::Stream(Box::new((stream, reader))))))
    }

    /// Reads files and folders as the command does. `output` is what will be written, which must be none of them.
    #[staticmethod]
    fn of_files(
        paths: Vec<PathBuf>,
        metric: Option<&str>,
        options: &Bound<PyDict>,
        output: Option<PathBuf>,
    ) -> PyResult<Self> {
        let (py, options) = (options.py(), read_options(metric, options)?);
        let open = || {
            let source = Source::open(&paths, &options)?;
            let inputs = paths.iter().map(AsRef::as_ref).chain(source.paths().filter(|path| path.is_file()));
            output.map_or(Ok(()), |output| check_paths(inputs, &output)).map(|()| source)
        };
        Ok(Table(Mutex::new(Reading::Files(Box::new(py.detach(open).or_raise()?), Cursor::default()))))
    }

    /// The length of each vector, or 0 for texts and sets. It may take the first row to tell.
    fn dim(&mut self) -> Option<usize> {
        match self.reading() {
            Reading::Stream(open) => open.1.dim(),
            Reading::Files(source, _) => source.dim(),
        }
    }

    /// The metric that the rows imply, if they do.
    fn metric(&mut self) -> Option<&'static str> {
        let kind = match self.reading() {
            Reading::Stream(open) => open.1.choice().holds.kind(),
            Reading::Files(source, _) => source.row_kind()?,
        };
        kind.implied_metric().map(Metric::name)
    }

    /// The number of rows, if files say it beforehand.
    fn rows(&mut self) -> Option<u64> {
        if let Reading::Files(source, _) = self.reading() { source.rows() } else { None }
    }

    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Piece<'py>>> {
        let reading = self.reading();
        let Some((records, rounded)) = py.detach(|| reading.next()).or_raise()? else { return Ok(None) };
        // A set is a list here, as it is stored in the order in which it came.
        let document = |document| document_object(py, document, PyList::new);
        let rows = match records.batch().or_raise()?.content() {
            Content::Documents(documents) => {
                PyList::new(py, documents.iter().map(document).collect::<PyResult<Vec<_>>>()?)?.into_any()
            }
            Content::Vectors(_) => array(py, &[records.len(), records.dim], records.values)?,
        };
        let ids = records.ids.map(|ids| id_objects(py, &ids)).transpose()?;
        Ok(Some((rows, ids, lists(py, records.payloads)?, rounded)))
    }
}
