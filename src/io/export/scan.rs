//! An index's rows as a stream.

use std::sync::Arc;

use arrow_array::{RecordBatchIterator, RecordBatchReader};
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, SchemaRef};

use super::arrow::Batcher;
use super::jsonl::Lines;
use super::selection::{Selection, free_name, roles, unwritten};
use crate::filter::Filter;
use crate::index::{Index, Reading};
use crate::part::Lazy;
use crate::query::Select;
use crate::types::{Reporter, Result, named};

named! {
    /// What a scan can be streamed as.
    ScanFormat as "scan format" {
        /// Arrow's IPC stream.
        Arrow = "arrow",
        /// One JSON object a line.
        Jsonl = "jsonl",
    }
}

/// Some rows and columns of a snapshot, from [`Index::scan`]. It can be read any number of times, in little memory.
pub struct Scan {
    pub(super) selection: Selection,
    batcher: Lazy<Arc<Batcher>>,
}

impl Index {
    /// The rows that a filter admits, in the order in which they came, with the columns of an [export](Index::export).
    ///
    /// `select` names the columns that follow `id`: payloads, and `vector`, `bits`, `text` or `set` for the rows themselves.
    ///
    /// ```no_run
    /// # let index = lshdb::Index::open("products.lsh")?;
    /// for batch in index.scan(None, &"title".into())?.batches()? {
    ///     println!("{} titles", batch.unwrap().num_rows());
    /// }
    /// # Ok::<(), lshdb::Error>(())
    /// ```
    pub fn scan(&self, filter: Option<&Filter>, select: &Select) -> Result<Scan> {
        let (taken, mut select, mut has_rows) = (self.columns()?, select.clone(), true);
        if let Select::Named(names) = &mut select {
            let is = |role: &str, name: &String| name.eq_ignore_ascii_case(&free_name(role, &taken));
            let is_row = |name: &String| roles(self.metric().row_kind()).iter().any(|role| is(role, name));
            has_rows = names.iter().any(is_row);
            names.retain(|name| !is_row(name) && !is("id", name));
        }
        let reading = Reading { has_rows, columns: self.selected_columns(&select)?, ..Reading::default() };
        let (members, progress) = (self.members_where(filter)?, Reporter::default());
        Ok(Scan {
            selection: Selection { index: self.clone(), members, reading, taken, progress },
            batcher: Lazy::new(),
        })
    }
}

impl Scan {
    /// The columns and their types. A value has a type of its own, so the first call reads the selected payloads.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(self.batcher()?.schema.clone())
    }

    /// The rows as Arrow batches. An error of the index comes as [`ArrowError::ExternalError`].
    pub fn batches(&self) -> Result<impl RecordBatchReader + Send + use<>> {
        let (batcher, schema) = (self.batcher()?, self.schema()?);
        let batches = self.selection.pieces().map(move |piece| batcher.batch(&piece?));
        Ok(RecordBatchIterator::new(
            batches.map(|it| it.map_err(|error| ArrowError::ExternalError(error.into()))),
            schema,
        ))
    }

    /// The rows as bytes, some megabytes at a time.
    pub fn stream(&self, format: ScanFormat) -> Result<Box<dyn Iterator<Item = Result<Vec<u8>>> + Send>> {
        let pieces = self.selection.pieces();
        if format == ScanFormat::Jsonl {
            let lines = Lines::of(&self.selection, &mut Vec::new())?;
            return Ok(Box::new(pieces.map(move |piece| lines.encode(&[piece?]))));
        }
        let (batcher, mut has_failed) = (self.batcher()?, false);
        let mut writer = StreamWriter::try_new(Vec::new(), &batcher.schema).map_err(unwritten)?;
        let chunks = pieces.map(Some).chain([None]).map(move |piece| {
            let batch = piece.map(|piece| batcher.batch(&piece?)).transpose()?;
            let written = match batch {
                Some(batch) => writer.write(&batch),
                None => writer.finish(),
            };
            written.map(|()| std::mem::take(writer.get_mut())).map_err(unwritten)
        });
        // A stream that failed must not get the mark of a proper end.
        Ok(Box::new(chunks.take_while(move |chunk| !std::mem::replace(&mut has_failed, chunk.is_err()))))
    }

    fn batcher(&self) -> Result<Arc<Batcher>> {
        self.batcher.get(|| Batcher::of(&self.selection, &mut Vec::new()).map(Arc::new)).cloned()
    }
}
