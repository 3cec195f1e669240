//! Throwing away whatever was made of mapped bytes that changed, or could not be read, while it was being made.

use std::io;
use std::ops::ControlFlow;
use std::panic::{self, AssertUnwindSafe};

use super::{Sealed, faults};
use crate::types::{Error, IoContext, Progress, Reporter, Result};

/// Runs `work`, and then `check`, whose error takes the place of any result. Bytes that shift under a reader can break
/// its invariants, so that goes for a panic too.
#[inline]
fn confirmed<T>(work: impl FnOnce() -> Result<T>, check: impl FnOnce() -> Result<()>) -> Result<T> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    if !matches!(outcome, Ok(Err(Error::Interrupted))) {
        check()?;
    }
    outcome.unwrap_or_else(|cause| panic::resume_unwind(cause))
}

/// Runs `work`, which reads these files in place. It fails unless each was itself before, and was left alone throughout.
#[inline]
pub fn read_unchanged<'a, T>(
    files: impl Iterator<Item = &'a Sealed> + Clone,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    guard_mappings(files.clone());
    let before = files.clone().map(Sealed::check_unchanged).collect::<Result<Vec<u64>>>()?;
    confirmed(work, || files.zip(before).try_for_each(|(file, written)| file.source.check_unwritten_since(written)))
}

/// As [`read_unchanged`], for work so short that a system call counts: it asks after each file once, afterwards. The
/// result is `None` if any was touched since it was last checked, and the work is then to be done again the slow way.
#[inline]
pub fn read_if_untouched<'a, T>(
    mut files: impl Iterator<Item = &'a Sealed> + Clone,
    work: impl FnOnce() -> T,
) -> Option<T> {
    guard_mappings(files.clone());
    // The times are taken first, since another thread may check a file, and so move its time, during the work.
    let before = files.clone().try_fold(0u64, |sum, file| Some(sum.wrapping_add(file.last_checked()?)))?;
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    let after =
        files.try_fold(0u64, |sum, file| Some(sum.wrapping_add(file.source.check_is_itself().ok()?.changed)))?;
    (after == before).then(|| outcome.unwrap_or_else(|cause| panic::resume_unwind(cause)))
}

#[inline]
fn guard_mappings<'a>(mut files: impl Iterator<Item = &'a Sealed>) {
    if files.any(|file| file.source.mapping.is_some()) {
        faults::install_handler();
    }
}

/// Notices a fault in the mapping of any unpublished file: a spill or a draft. Nobody else writes to those, so only the
/// disk can fail them, and one count serves the whole process.
#[derive(Clone, Copy)]
pub struct ScratchWatch(u64);

impl ScratchWatch {
    pub fn start() -> Self {
        ScratchWatch(faults::scratch_faults())
    }

    /// Fails if there has been a fault since the start.
    pub fn check(self) -> Result<()> {
        if faults::scratch_faults() == self.0 {
            return Ok(());
        }
        Err(io::Error::other("the disk failed")).doing("read back", "a temporary file".as_ref())
    }

    /// Runs `work`, which reads such files in place.
    pub fn run<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        confirmed(work, || self.check()).or_else(|error| self.check().and(Err(error)))
    }

    /// A listener for work that is [run](ScratchWatch::run), which stops it at a fault. It could take long on zeros.
    pub fn stopping(self, progress: &Reporter) -> Reporter {
        let progress = progress.clone();
        Reporter::new(move |stage, done, total| match self.check() {
            Ok(()) => Progress::report(&progress, stage, done, total),
            Err(_) => ControlFlow::Break(()),
        })
    }
}
