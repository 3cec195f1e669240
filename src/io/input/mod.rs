//! Users' files, as batches of rows and lists of ids. The path `-` is standard input.
//!
//! ```
//! use lshdb::input::{ReadOptions, Source};
//!
//! # let directory = tempfile::tempdir().unwrap();
//! # let path = directory.path().join("compass.csv");
//! std::fs::write(&path, "id,x,y\nnorth,0.0,1.0\neast,1.0,0.0\n").unwrap();
//! let source = Source::open(&[path], &ReadOptions::default())?;
//! assert_eq!(source.read_all()?.values, [0.0, 1.0, 1.0, 0.0]);
//! # Ok::<(), lshdb::Error>(())
//! ```

mod ahead;
mod arrays;
mod columnar;
mod delimited;
mod folder;
mod format;
mod guard;
mod hdf5;
mod id_spool;
mod ids;
mod jsonl;
mod keep;
mod kept;
mod lines;
mod marks;
mod matrix;
mod npy;
mod options;
mod origin;
mod packed;
mod safetensors;
mod source;
mod text_copy;
mod words;

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;

use same_file::Handle;

pub use columnar::read_arrow;
pub use folder::{DataFile, Listing};
pub use format::Format;
pub use guard::hush_reader_panics;
pub use id_spool::{IdSpool, SpooledIds};
pub use ids::{read_ids, read_ids_as};
pub use keep::Keeper;
pub use marks::{Mark, Marks};
pub use options::ReadOptions;
pub use source::{Cursor, Place, Source};

use crate::io::table::Choice;
use crate::types::limits::MAX_INPUT_BLOCK_BYTES;
use crate::types::{Error, IoContext, Records, Result, check_is_local, ensure, without_secrets};

/// About how much of a file makes one batch.
const BATCH_BYTES: usize = 4 << 20;

/// What is known of a file before its rows are read.
#[derive(Debug, Clone, Default)]
struct Outline {
    rows: Option<u64>,
    /// 0 for texts and sets. Lists have none until one is read.
    dim: Option<usize>,
    choice: Option<Choice>,
    /// What was decided for the user, beyond the choice of columns.
    notes: Vec<String>,
}

/// Some rows, and whether any value so far had to be rounded to float32. `None` at the end of the file.
type Next = Result<Option<(Records, bool)>>;

/// The rows of one file. Each format has a function that makes one.
struct Reader {
    outline: Outline,
    next: Box<dyn FnMut() -> Next + Send>,
}

impl Reader {
    fn new(outline: Outline, next: impl FnMut() -> Next + Send + 'static) -> Self {
        Reader { outline, next: Box::new(next) }
    }
}

/// Opens a file that can be read more than once. A pipe is first copied to a temporary file.
fn open_seekable(path: &Path) -> Result<File> {
    let copy = |mut pipe: &mut dyn io::Read| {
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut pipe, &mut copy)?;
        copy.rewind().map(|()| copy)
    };
    if path == Path::new("-") {
        return copy(&mut io::stdin()).doing("read", path);
    }
    check_is_local(path)?;
    let mut file = File::open(path).map_err(|error| in_file(path, error))?;
    let kind = file.metadata().doing("read", path)?.file_type();
    ensure!(!kind.is_dir(), "{} is a directory; name the files in it", path.display());
    if kind.is_file() { Ok(file) } else { copy(&mut file).doing("read", path) }
}

/// Refuses a piece of a file that has to be held whole, if it is too large for that.
fn check_block(what: &str, bytes: u64, advice: &str) -> Result<()> {
    ensure!(
        bytes <= MAX_INPUT_BLOCK_BYTES,
        "{what} has {bytes} bytes, and the limit is {MAX_INPUT_BLOCK_BYTES}; {advice}"
    );
    check_available(what, bytes, advice)
}

/// An allocation that fails inside a library ends the process, so it is tried beforehand.
fn check_available(what: &str, bytes: u64, advice: &str) -> Result<()> {
    let mut trial = Vec::<u8>::new();
    let is_available = usize::try_from(bytes).is_ok_and(|bytes| trial.try_reserve_exact(bytes).is_ok());
    std::hint::black_box(trial);
    ensure!(is_available, "there is not enough memory for {what}, of {bytes} bytes; {advice}");
    Ok(())
}

/// Refuses an output that is one of the inputs, and standard input where it cannot serve.
pub fn check_paths(mut inputs: impl Iterator<Item: AsRef<Path>> + Clone, output: &Path) -> Result<()> {
    let is_dash = |path: &Path| path == Path::new("-");
    ensure!(!is_dash(output), "the result cannot go to standard output; name a file to write");
    let dashes = inputs.clone().filter(|path| is_dash(path.as_ref())).count();
    ensure!(dashes <= 1, "standard input (-) can be read only once");
    // Opening a named pipe would wait for its writer.
    let file_at = |path: &Path| (path.is_file() || path.is_dir()).then(|| Handle::from_path(path).ok()).flatten();
    let Some(output) = file_at(output) else { return Ok(()) };
    let source = |path: &Path| if is_dash(path) { Handle::stdin().ok() } else { file_at(path) };
    match inputs.find(|path| source(path.as_ref()).is_some_and(|input| input == output)) {
        Some(path) => Err(in_file(path.as_ref(), "an input cannot also be the output")),
        None => Ok(()),
    }
}

/// An input error that names its file.
pub fn in_file(path: &Path, problem: impl std::fmt::Display) -> Error {
    let name = if path == Path::new("-") { Path::new("standard input") } else { path };
    Error::Input(format!("{}: {problem}", without_secrets(name)))
}

/// A library's complaint about a file.
fn unreadable(problem: impl std::fmt::Display) -> Error {
    Error::Input(format!("the file cannot be read: {problem}"))
}
