//! An evaluation or a dedup as one HTML page that needs no other file and runs no script.

mod chart;
mod differences;
mod page;
mod review;
mod review_page;

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

pub use self::review::Review;
use super::Evaluation;
use crate::storage::Overlap;
use crate::types::{IoContext, check_is_local, ensure};
use crate::{Error, Index, Result};

/// A place to write a report. It is checked when it is made, so that a wrong path costs no work.
#[derive(Debug, Clone)]
pub struct Report {
    path: PathBuf,
    force: bool,
}

impl Report {
    /// Refuses the index's own place, and without `force`, any file that exists.
    pub fn at(path: impl AsRef<Path>, index: &Index, force: bool) -> Result<Self> {
        Report::beside(path, Some(index), force)
    }

    /// The same for a job that may have no index.
    pub fn beside(path: impl AsRef<Path>, index: Option<&Index>, force: bool) -> Result<Self> {
        let path = path.as_ref();
        check_is_local(path)?;
        let absolute = std::path::absolute(path).doing("write", path)?;
        let exists = fs::symlink_metadata(path).is_ok();
        ensure!(!exists || path.is_file(), "{} is not a plain file; name a file to write", path.display());
        let is_index =
            |place: &Path| index.is_some_and(|it| Overlap::of(&*it.0.root, place, it.path()) != Overlap::Apart);
        ensure!(!absolute.ancestors().any(is_index), "{}: a report cannot be written over the index", path.display());
        if exists && !force {
            return Err(Error::Exists { path: path.to_owned() });
        }
        let has_directory = absolute.parent().is_some_and(Path::is_dir);
        ensure!(has_directory, "{}: its directory does not exist", path.display());
        Ok(Report { path: absolute, force })
    }

    /// Writes the page.
    pub fn write(self, evaluation: &Evaluation) -> Result<()> {
        self.write_html(&evaluation.to_html())
    }

    /// Writes the page of a dedup.
    pub fn write_review(self, review: &Review) -> Result<()> {
        self.write_html(&review.to_html())
    }

    fn write_html(self, html: &str) -> Result<()> {
        match if self.force { File::create(&self.path) } else { File::create_new(&self.path) } {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Error::Exists { path: self.path }),
            file => file.and_then(|mut file| file.write_all(html.as_bytes())).doing("write", &self.path),
        }
    }
}
