//! The libraries that parse users' files may panic on damaged ones. That is bad input like any other.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use super::{in_file, unreadable};
use crate::types::{Error, Result};

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Runs a step of reading, and names the file in its errors. A reader that has failed must not be used again.
pub(super) fn guarded<T>(path: &Path, step: impl FnOnce() -> Result<T>) -> Result<T> {
    let before = IS_GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(step));
    IS_GUARDED.set(before);
    let outcome = outcome.unwrap_or_else(|cause| {
        let text = cause.downcast_ref::<String>().map(String::as_str).or_else(|| cause.downcast_ref().copied());
        Err(unreadable(format_args!("it is damaged ({})", text.unwrap_or("its parser gave up"))))
    });
    outcome.map_err(|error| match error {
        Error::Input(_) => in_file(path, error),
        _ => error,
    })
}

/// Keeps the panics that become input errors from being printed as well. It wraps the process's panic hook, so it is
/// for a program to call, not a library.
pub fn hush_reader_panics() {
    let hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !IS_GUARDED.get() {
            hook(panic);
        }
    }));
}
