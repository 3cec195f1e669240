//! The rows that a command is given.

use std::path::{Path, PathBuf};

use lshdb::input::{VectorFile, in_file, read_ids};
use lshdb::{Batch, Error, Id, Result, Stage};
use same_file::Handle;

use crate::output::note;
use crate::signals::Interruptible;

#[derive(clap::Args)]
pub struct SourceArguments {
    /// .npy files of shape (rows, dimensions), or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// An id for each row: text with one a line, or a .npy array of integers or strings
    #[arg(long, value_name = "FILE")]
    pub ids: Option<PathBuf>,
}

/// Inputs whose headers have been read.
pub struct Source<'a> {
    inputs: Vec<Input<'a>>,
    ids: Option<Vec<Id>>,
    rows: u64,
    pub dim: usize,
}

impl SourceArguments {
    /// Finds what is wrong with any input's header before the long work starts.
    pub fn survey(&self, output: &Path) -> Result<Source<'_>> {
        check_paths(self.inputs.iter().chain(&self.ids), output)?;
        let inputs = survey(&self.inputs)?;
        let (rows, dim) = (inputs.iter().map(|input| input.rows).sum(), inputs.first().map_or(0, |input| input.dim));
        let ids = self.ids.as_deref().map(|path| ids_for(path, rows)).transpose()?;
        if let Some(odd) = ids.as_deref().and_then(odd_one_out) {
            note(format_args!("note: the ids are stored as strings, because {odd:?} is not a plain integer"));
        }
        Ok(Source { inputs, ids, rows, dim })
    }
}

impl Source<'_> {
    /// Hands every batch to `take`.
    pub fn read(self, progress: &Interruptible, mut take: impl FnMut(Batch) -> Result<()>) -> Result<()> {
        let (mut done, mut rounded) = (0, false);
        for input in self.inputs {
            let mut file = input.pipe.map_or_else(|| VectorFile::open(input.path), Ok)?;
            while let Some(rows) = file.next_batch()? {
                let ids = self.ids.as_ref().map(|ids| ids.get(done..done + rows.len()).unwrap_or_default());
                take(ids.map_or(rows.into(), |ids| Batch::from(rows).ids(ids)))?;
                done += rows.len();
                progress.check(Stage::Reading, done as u64, self.rows)?;
            }
            rounded |= file.rounded();
        }
        if rounded {
            note("note: some values were rounded to float32");
        }
        Ok(())
    }
}

/// An input whose header has been read.
struct Input<'a> {
    path: &'a Path,
    rows: u64,
    dim: usize,
    /// A pipe cannot be opened twice. Files are closed until their turn, as there may be thousands.
    pipe: Option<VectorFile>,
}

fn is_dash(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn check_paths<'a>(mut inputs: impl Iterator<Item = &'a PathBuf> + Clone, output: &Path) -> Result<()> {
    if is_dash(output) {
        return Err(Error::Input("the result cannot go to standard output; name a file to write".to_owned()));
    }
    if inputs.clone().filter(|path| is_dash(path)).count() > 1 {
        return Err(Error::Input("standard input (-) can be read only once".to_owned()));
    }
    // Opening a named pipe would wait for its writer.
    let file_at = |path: &Path| (path.is_file() || path.is_dir()).then(|| Handle::from_path(path).ok()).flatten();
    let Some(output) = file_at(output) else { return Ok(()) };
    let source = |path: &Path| if is_dash(path) { Handle::stdin().ok() } else { file_at(path) };
    match inputs.find(|path| source(path).is_some_and(|input| input == output)) {
        Some(path) => Err(in_file(path, "an input cannot also be the output")),
        None => Ok(()),
    }
}

fn survey(paths: &[PathBuf]) -> Result<Vec<Input<'_>>> {
    let mut inputs: Vec<Input> = Vec::new();
    for path in paths {
        let file = VectorFile::open(path)?;
        let (rows, dim) = (file.rows(), file.dim());
        if file.is_flat() {
            return Err(in_file(
                path,
                format!("expected an array of shape (rows, dimensions), found ({dim},); reshape it"),
            ));
        }
        if let Some(first) = inputs.first().filter(|first| first.dim != dim) {
            return Err(in_file(
                path,
                format!("its rows have {dim} dimensions, but those of {} have {}", first.path.display(), first.dim),
            ));
        }
        inputs.push(Input { path, rows, dim, pipe: (is_dash(path) || !path.is_file()).then_some(file) });
    }
    Ok(inputs)
}

fn ids_for(path: &Path, rows: u64) -> Result<Vec<Id>> {
    let ids = read_ids(path)?;
    let hint = match ids.first() {
        _ if ids.len() as u64 == rows => return Ok(ids),
        Some(first) if ids.len() as u64 == rows + 1 => format!("; if {:?} is a heading, remove it", first.to_string()),
        _ => String::new(),
    };
    Err(in_file(path, format!("it has {} ids, but the input has {rows} rows{hint}", ids.len())))
}

/// Among strings that are mostly integers, the first that is not: often a missing value.
fn odd_one_out(ids: &[Id]) -> Option<&str> {
    let mut others = ids.iter().filter_map(Id::as_text).filter(|text| Id::parse_int(text).is_none());
    others.next().filter(|_| others.count() < ids.len() / 2)
}
