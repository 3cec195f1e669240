//! A search's answer, in forms that C can point into.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::ptr::null;
use std::sync::OnceLock;

use crate::arguments::{json_text, payload_json};

/// The answer to one query, nearest first. The pointers that it gives out last until it is freed.
pub struct Found {
    found: engine::Found,
    /// Empty if the ids are texts.
    numbers: Vec<u64>,
    /// Each with a zero byte after it. They are written only if they are asked for.
    texts: OnceLock<Vec<String>>,
    payloads: Vec<CString>,
    cursor: OnceLock<Option<CString>>,
}

impl Found {
    pub fn new(mut found: engine::Found) -> Box<Self> {
        let numbers = found.ids.iter().filter_map(engine::Id::as_int).collect();
        let payloads =
            found.payloads.take().iter().flatten().map(|payload| json_text(&payload_json(payload))).collect();
        Box::new(Found { found, numbers, payloads, texts: OnceLock::new(), cursor: OnceLock::new() })
    }
}

fn start<T>(items: Option<&[T]>) -> *const T {
    items.filter(|items| !items.is_empty()).map_or(null(), <[T]>::as_ptr)
}

/// The number of results.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_found_count(found: Option<&Found>) -> usize {
    found.map_or(0, |found| found.found.ids.len())
}

/// The exact distance of each result, or NULL if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_found_distances(found: Option<&Found>) -> *const f32 {
    start(found.map(|found| &found.found.distances[..]))
}

/// The id of each result, or NULL if there is none or the ids are texts.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_found_ids(found: Option<&Found>) -> *const u64 {
    start(found.map(|found| &found.numbers[..]))
}

/// One result's id as a text, whatever its kind, or NULL past the last. `length` may be NULL; it is for ids that hold a zero byte.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_found_id(
    found: Option<&Found>,
    rank: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> *const c_char {
    let texts = found.map(|it| it.texts.get_or_init(|| it.found.ids.iter().map(|id| format!("{id}\0")).collect()));
    let text = texts.and_then(|texts| texts.get(rank));
    if let Some(length) = length {
        length.write(text.map_or(0, |text| text.len() - 1));
    }
    text.map_or(null(), |text| text.as_ptr().cast())
}

/// One result's selected columns as a JSON object. NULL past the last, and if the query selected none.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_found_payload(found: Option<&Found>, rank: usize) -> *const c_char {
    found.and_then(|found| found.payloads.get(rank)).map_or(null(), |json| json.as_ptr())
}

/// The text for `lshdb_query_after`, or NULL if no page follows.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_found_cursor(found: Option<&Found>) -> *const c_char {
    let cursor = found.map(|it| it.cursor.get_or_init(|| CString::new(it.found.cursor()?.to_string()).ok()));
    cursor.and_then(Option::as_ref).map_or(null(), |text| text.as_ptr())
}

/// Frees an answer.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_found_free(found: Option<Box<Found>>) {
    drop(found);
}
