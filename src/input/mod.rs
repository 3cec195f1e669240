//! Users' files, as batches of rows and lists of ids. The path `-` is standard input.

mod ids;
mod npy;

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;

pub use ids::read_ids;
pub use npy::VectorFile;

use crate::types::{Error, IoContext, Result, ensure};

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
    let mut file = File::open(path).map_err(|error| in_file(path, error))?;
    let kind = file.metadata().doing("read", path)?.file_type();
    ensure!(!kind.is_dir(), "{} is a directory; name the files in it", path.display());
    if kind.is_file() { Ok(file) } else { copy(&mut file).doing("read", path) }
}

/// An input error that names its file.
pub fn in_file(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::Input(format!("{}: {problem}", path.display()))
}
