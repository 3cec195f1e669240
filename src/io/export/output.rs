//! Checking where an export goes, and choosing its format.

use std::io::Write;
use std::path::Path;

use serde::Serialize;

use super::jsonl::Lines;
use super::scan::Scan;
use super::selection::unwritten;
use super::sink::Sink;
use super::{npy, parquet};
use crate::index::Index;
use crate::query::Select;
use crate::storage::Overlap;
use crate::types::{Error, Progress, Reporter, Result, check_is_local, ensure, named};

named! {
    /// What an index can be exported as.
    ExportFormat as "export format" {
        /// Ids, rows and payloads, each column with its type.
        Parquet = "parquet",
        /// The same, with one object a line.
        Jsonl = "jsonl",
        /// The rows alone: vectors as float32, and bit strings as bytes.
        Npy = "npy",
    }
}

/// How to export.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExportOptions {
    /// In place of the format that the output's name gives.
    pub format: Option<ExportFormat>,
    /// Whether to replace a file that is already there.
    pub force: bool,
}

/// What an export wrote.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// The number of rows.
    pub rows: usize,
    /// The size of the file.
    pub bytes: u64,
    /// What the format could not hold, or holds in a way that the user should know of.
    pub notes: Vec<String>,
}

impl Index {
    /// Writes every row with its id and payload, in the order in which they came. The file appears whole or not at all,
    /// and never holds damaged bytes.
    pub fn export(
        &self,
        path: impl AsRef<Path>,
        options: &ExportOptions,
        progress: impl Progress + 'static,
    ) -> Result<Exported> {
        self.scan(None, &Select::All)?.export(path, options, progress)
    }
}

impl Scan {
    /// As [`Index::export`], for these rows and columns.
    pub fn export(
        &self,
        path: impl AsRef<Path>,
        options: &ExportOptions,
        progress: impl Progress + 'static,
    ) -> Result<Exported> {
        let (path, index) = (path.as_ref(), &self.selection.index);
        check_is_local(path)?;
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let format = options.format.or(extension.replace("ndjson", "jsonl").parse().ok()).ok_or_else(|| {
            Error::Input(format!(
                "the name {} does not end in .parquet, .jsonl or .npy; say the format",
                path.display()
            ))
        })?;
        ensure!(
            Overlap::of(&*index.0.root, path, index.path()) == Overlap::Apart,
            "{}: the output cannot be the index, or inside it",
            path.display()
        );
        let (mut selection, mut notes) = (self.selection.clone(), Vec::new());
        (selection.reading.is_strict, selection.progress) = (true, Reporter::new(progress));
        let mut sink = Sink::create(path, options.force)?;
        let outcome = match format {
            ExportFormat::Parquet => parquet::write(&selection, &mut sink, &mut notes),
            ExportFormat::Npy => npy::write(&selection, &mut sink, &mut notes),
            ExportFormat::Jsonl => Lines::of(&selection, &mut notes).and_then(|lines| {
                selection.encode(
                    4 << 20,
                    |_, pieces| lines.encode(pieces),
                    |bytes| sink.write_all(&bytes).map_err(unwritten),
                )
            }),
        };
        let rows = *outcome.as_ref().unwrap_or(&0);
        Ok(Exported { rows, bytes: sink.finish(outcome.map(drop))?, notes })
    }
}
