//! The library's errors as the exceptions of `lshdb.errors`.

use std::io::ErrorKind;

use lshdb::Error;
use pyo3::prelude::*;

pyo3::import_exception!(lshdb.errors, InputError);
pyo3::import_exception!(lshdb.errors, CorruptError);
pyo3::import_exception!(lshdb.errors, ChangedError);
pyo3::import_exception!(lshdb.errors, LockedError);
pyo3::import_exception!(lshdb.errors, ExistsError);
pyo3::import_exception!(lshdb.errors, NotFoundError);
pyo3::import_exception!(lshdb.errors, DiskError);
pyo3::import_exception!(lshdb.errors, MissingIdError);
pyo3::import_exception!(lshdb.errors, UnsupportedError);
pyo3::import_exception!(lshdb.errors, OutcomeUnknownError);

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Corrupt { .. } | Error::Unsalvageable { .. } => CorruptError::new_err(message),
        Error::Changed { .. } | Error::Replaced { .. } => ChangedError::new_err(message),
        Error::Locked { .. } | Error::Refused { .. } => LockedError::new_err(message),
        Error::OutcomeUnknown { .. } => OutcomeUnknownError::new_err(message),
        Error::Unsupported { .. } => UnsupportedError::new_err(message),
        Error::Exists { path } => {
            ExistsError::new_err(format!("{} already exists; pass force=True to replace it", path.display()))
        }
        Error::Conflict { .. } => ExistsError::new_err(message),
        Error::Unsent { cause, .. } if matches!(*cause, Error::Exists { .. }) => ExistsError::new_err(message),
        Error::Io { source, .. } if source.kind() == ErrorKind::NotFound => NotFoundError::new_err(message),
        _ if error.is_bad_input() => InputError::new_err(message),
        _ => DiskError::new_err(message),
    }
}

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for lshdb::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}

/// An integer argument that cannot be negative.
pub fn count<T: TryFrom<i128>>(name: &str, value: i128) -> PyResult<T> {
    T::try_from(value).map_err(|_| InputError::new_err(format!("{name} cannot be {value}")))
}

/// Under the stable ABI a 128-bit integer takes several calls to extract, which a single query would feel.
pub fn integer(value: &Bound<PyAny>) -> PyResult<i128> {
    value.extract::<i64>().map(i128::from).or_else(|_| value.extract())
}

pub fn optional_integer(value: &Bound<PyAny>) -> PyResult<Option<i128>> {
    (!value.is_none()).then(|| integer(value)).transpose()
}
