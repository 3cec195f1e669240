//! Reading a row by its id.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use engine::{Document, Id, Item, RowKind, Value};

use crate::arguments::{bad_input, handed_over, output, payload_json, room, text};
use crate::error::{Code, Error, Result, guarded};
use crate::index::{Index, snapshot};

pub fn missing(id: &Id) -> Error {
    Error::new(Code::MissingId, format_args!("no row has the id {:?}", id.to_string()))
}

/// The library takes a bit string as floats, so only here can the two be told apart.
pub fn check_kind(index: &engine::Index, kind: RowKind) -> Result<()> {
    let refusal = || bad_input(format_args!("this call is not for the rows of an index under {}", index.metric()));
    if index.metric().row_kind() == kind { Ok(()) } else { Err(refusal()) }
}

/// What `read` gives for an id, which must be what [`text`] takes.
unsafe fn look_up<T>(
    index: &engine::Index,
    id: *const c_char,
    read: impl FnOnce(&Id) -> engine::Result<Option<T>>,
) -> Result<T> {
    // SAFETY: the same contract.
    let id = index.id_from_text(unsafe { text("id", id) }?);
    read(&id)?.ok_or_else(|| missing(&id))
}

fn fill<T>(places: &mut [MaybeUninit<T>], values: Vec<T>) -> Result<()> {
    if places.len() != values.len() {
        return Err(engine::Error::Dimension { expected: values.len(), found: places.len() }.into());
    }
    places.iter_mut().zip(values).for_each(|(place, value)| _ = place.write(value));
    Ok(())
}

/// Copies a row's `dim` values to `vector`. After an error it is untouched.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_get(
    index: Option<&Index>,
    id: *const c_char,
    vector: *mut f32,
    dim: usize,
) -> Option<Box<Error>> {
    guarded(|| {
        let index = snapshot(index)?;
        check_kind(&index, RowKind::Vectors)?;
        // SAFETY: the header's contract.
        unsafe { fill(room("vector", vector, dim)?, look_up(&index, id, |id| index.get(id))?) }
    })
}

/// As `lshdb_get`, for a bit string of `length` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_get_bits(
    index: Option<&Index>,
    id: *const c_char,
    bits: *mut u8,
    length: usize,
) -> Option<Box<Error>> {
    guarded(|| {
        let index = snapshot(index)?;
        check_kind(&index, RowKind::Bits)?;
        // SAFETY: the header's contract.
        unsafe { fill(room("bits", bits, length)?, engine::bits::to_bytes(&look_up(&index, id, |id| index.get(id))?)) }
    })
}

/// A row's text as a JSON string, or its set as a JSON list. Free it with `lshdb_text_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_get_document(
    index: Option<&Index>,
    id: *const c_char,
    json: Option<&mut MaybeUninit<*mut c_char>>,
) -> Option<Box<Error>> {
    guarded(|| {
        let (json, index) = (output("json", json, std::ptr::null_mut())?, snapshot(index)?);
        let item = |item| match item {
            Item::Int(number) => Value::Int(number).to_json(),
            Item::Text(text) => text.into(),
        };
        // SAFETY: the header's contract.
        *json = handed_over(&match unsafe { look_up(&index, id, |id| index.get_document(id)) }? {
            Document::Text(text) => text.into(),
            Document::Set(items) => items.into_iter().map(item).collect(),
        });
        Ok(())
    })
}

/// A row's payload as a JSON object. Free it with `lshdb_text_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_get_payload(
    index: Option<&Index>,
    id: *const c_char,
    json: Option<&mut MaybeUninit<*mut c_char>>,
) -> Option<Box<Error>> {
    guarded(|| {
        let (json, index) = (output("json", json, std::ptr::null_mut())?, snapshot(index)?);
        // SAFETY: the header's contract.
        let payload = unsafe { look_up(&index, id, |id| index.payload(id, &index.columns()?)) }?;
        *json = handed_over(&payload_json(&payload));
        Ok(())
    })
}
