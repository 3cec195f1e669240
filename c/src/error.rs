//! Errors, and the guard that keeps panics on this side.

use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// What kind of error it is. Later releases may add kinds.
#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Code {
    /// No error: that of NULL.
    Ok = 0,
    /// A wrong argument, query or filter, or a file that is not the index expected.
    BadInput = 1,
    /// There is no such file.
    NotFound = 2,
    /// No row has the id.
    MissingId = 3,
    /// The index is damaged.
    Corrupt = 4,
    /// The file was overwritten while it was open. `lshdb_refresh` moves to the new content.
    Changed = 5,
    /// The file was written for a later release.
    Unsupported = 6,
    /// The disk or a server failed.
    Io = 7,
    /// A bug in lshdb. The index can still be used.
    Internal = 8,
}

/// Why a call failed.
pub struct Error {
    code: Code,
    message: CString,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(code: Code, message: impl ToString) -> Self {
        Error { code, message: CString::new(message.to_string().replace('\0', "\\0")).unwrap_or_default() }
    }
}

impl From<engine::Error> for Error {
    fn from(error: engine::Error) -> Self {
        let code = match &error {
            engine::Error::Corrupt { .. } => Code::Corrupt,
            engine::Error::Changed { .. } => Code::Changed,
            engine::Error::Unsupported { .. } => Code::Unsupported,
            engine::Error::Io { source, .. } if source.kind() == std::io::ErrorKind::NotFound => Code::NotFound,
            _ if error.is_bad_input() => Code::BadInput,
            _ => Code::Io,
        };
        Error::new(code, error)
    }
}

/// Runs the body of a call that can fail. A snapshot never changes, so a panic cannot leave one half changed.
pub fn guarded(work: impl FnOnce() -> Result<()>) -> Option<Box<Error>> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|cause| {
        let text = cause.downcast_ref::<String>().map(String::as_str).or_else(|| cause.downcast_ref().copied());
        Err(Error::new(Code::Internal, format_args!("a bug in lshdb: {}", text.unwrap_or("no reason was given"))))
    });
    outcome.err().map(Box::new)
}

/// The kind of an error.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_error_code(error: Option<&Error>) -> Code {
    error.map_or(Code::Ok, |error| error.code)
}

/// What failed, where, and what to do. It lasts as long as the error.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_error_message(error: Option<&Error>) -> *const c_char {
    error.map_or(std::ptr::null(), |error| error.message.as_ptr())
}

/// Frees an error.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_error_free(error: Option<Box<Error>>) {
    drop(error);
}

#[cfg(test)]
#[test]
fn a_panic_becomes_an_error() {
    let error = guarded(|| panic!("row {} is \0 missing", 7)).unwrap();
    assert_eq!((error.code, &*error.message), (Code::Internal, c"a bug in lshdb: row 7 is \\0 missing"));
}
