//! C's arguments as Rust's. Each check names the argument.

use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;

use crate::error::{Code, Error, Result};

pub fn bad_input(message: impl ToString) -> Error {
    Error::new(Code::BadInput, message)
}

pub fn given<T>(name: &str, argument: Option<T>) -> Result<T> {
    argument.ok_or_else(|| bad_input(format_args!("{name} is NULL")))
}

/// An output, which holds `empty` until the call succeeds.
pub fn output<'a, T>(name: &str, place: Option<&'a mut MaybeUninit<T>>, empty: T) -> Result<&'a mut T> {
    Ok(given(name, place)?.write(empty))
}

/// `pointer` must be null, or point to bytes that end with a zero and outlast the call.
pub unsafe fn text<'a>(name: &str, pointer: *const c_char) -> Result<&'a str> {
    // SAFETY: the caller vouches for any pointer but null.
    let bytes = given(name, (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }))?;
    bytes.to_str().map_err(|error| bad_input(format_args!("{name} is not UTF-8: {error}")))
}

/// As [`text`], where null means that there is none.
pub unsafe fn optional_text<'a>(name: &str, pointer: *const c_char) -> Result<Option<&'a str>> {
    // SAFETY: the same contract.
    (!pointer.is_null()).then(|| unsafe { text(name, pointer) }).transpose()
}

fn check_array<T>(name: &str, pointer: *const T, count: usize) -> Result<()> {
    given(name, (!pointer.is_null()).then_some(()))?;
    let is_possible = pointer.is_aligned() && std::alloc::Layout::array::<T>(count).is_ok();
    if is_possible { Ok(()) } else { Err(bad_input(format_args!("{name} is not an aligned array of {count} items"))) }
}

/// `pointer` must be null, or point to `count` items that outlast the call. Without items it may be anything.
pub unsafe fn array<'a, T>(name: &str, pointer: *const T, count: usize) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    // SAFETY: it is not null, it is aligned, and the caller vouches for the rest.
    check_array(name, pointer, count).map(|()| unsafe { std::slice::from_raw_parts(pointer, count) })
}

/// As [`array`], for room that the call fills.
pub unsafe fn room<'a, T>(name: &str, pointer: *mut T, count: usize) -> Result<&'a mut [MaybeUninit<T>]> {
    if count == 0 {
        return Ok(&mut []);
    }
    // SAFETY: as in `array`.
    check_array(name, pointer, count).map(|()| unsafe { std::slice::from_raw_parts_mut(pointer.cast(), count) })
}

/// As [`array`], for an array of what [`text`] takes.
pub unsafe fn texts<'a>(name: &str, pointers: *const *const c_char, count: usize) -> Result<Vec<&'a str>> {
    // SAFETY: the same contracts.
    unsafe { array(name, pointers, count)?.iter().map(|&pointer| text(name, pointer)).collect() }
}

/// JSON escapes any zero byte.
pub fn json_text(json: &serde_json::Value) -> CString {
    CString::new(json.to_string()).unwrap_or_default()
}

/// A text for `lshdb_text_free`.
pub fn handed_over(json: &serde_json::Value) -> *mut c_char {
    json_text(json).into_raw()
}

pub fn payload_json(payload: &engine::Payload) -> serde_json::Value {
    payload.iter().map(|(name, value)| (name.clone(), value.to_json())).collect()
}
