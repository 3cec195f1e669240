//! Checking where an export goes, and choosing its format.

use std::path::Path;

use super::{Export, ExportFormat, ExportOptions, Exported, Sink, parquet};
use crate::index::Index;
use crate::storage::Overlap;
use crate::types::{Error, Progress, Reporter, Result, check_is_local, ensure};

impl Index {
    /// Writes every row with its id and payload, in the order in which they came. The file appears whole or not at all,
    /// and never holds damaged bytes.
    pub fn export(
        &self,
        path: impl AsRef<Path>,
        options: &ExportOptions,
        progress: impl Progress + 'static,
    ) -> Result<Exported> {
        let path = path.as_ref();
        check_is_local(path)?;
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let format = options.format.or(extension.replace("ndjson", "jsonl").parse().ok()).ok_or_else(|| {
            Error::Input(format!(
                "the name {} does not end in .parquet, .jsonl or .npy; say the format",
                path.display()
            ))
        })?;
        ensure!(
            Overlap::of(&*self.0.root, path, self.path()) == Overlap::Apart,
            "{}: the output cannot be the index, or inside it",
            path.display()
        );
        let mut export = Export {
            index: self,
            kind: self.metric().row_kind(),
            columns: self.columns()?,
            progress: Reporter::new(progress),
            notes: Vec::new(),
        };
        let mut sink = Sink::create(path, options.force)?;
        let outcome = match format {
            ExportFormat::Parquet => parquet::write(&mut export, &mut sink),
            ExportFormat::Jsonl => export.jsonl(&mut sink),
            ExportFormat::Npy => export.npy(&mut sink),
        };
        Ok(Exported { rows: self.len(), bytes: sink.finish(outcome)?, notes: export.notes })
    }
}
