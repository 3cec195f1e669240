//! Searching by each kind of row.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use engine::{Document, Item, RowKind, Rows};

use crate::arguments::{array, given, output, room, text, texts};
use crate::error::{Error, Result, guarded};
use crate::found::Found;
use crate::index::{Index, snapshot};
use crate::query::Query;
use crate::rows::{check_kind, missing};

fn search(
    index: Option<&Index>,
    query: Option<&Query>,
    found: Option<&mut MaybeUninit<Option<Box<Found>>>>,
    answer: impl FnOnce(&engine::Index, &engine::Query) -> Result<engine::Found>,
) -> Option<Box<Error>> {
    guarded(|| {
        let found = output("found", found, None)?;
        *found = Some(Found::new(answer(&snapshot(index)?, &given("query", query)?.0)?));
        Ok(())
    })
}

/// The rows nearest to a vector of `dim` values. Free them with `lshdb_found_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_search(
    index: Option<&Index>,
    query: Option<&Query>,
    vector: *const f32,
    dim: usize,
    found: Option<&mut MaybeUninit<Option<Box<Found>>>>,
) -> Option<Box<Error>> {
    search(index, query, found, |index, query| {
        check_kind(index, RowKind::Vectors)?;
        // SAFETY: the header's contract.
        Ok(index.search(unsafe { array("vector", vector, dim) }?, query)?)
    })
}

/// As `lshdb_search`, for `count` vectors that lie one after another, on every core. `found` has room for `count` answers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_search_batch(
    index: Option<&Index>,
    query: Option<&Query>,
    vectors: *const f32,
    count: usize,
    dim: usize,
    found: *mut Option<Box<Found>>,
) -> Option<Box<Error>> {
    guarded(|| {
        // SAFETY: the header's contract.
        let places: Vec<_> =
            unsafe { room("found", found, count) }?.iter_mut().map(|place| place.write(None)).collect();
        // SAFETY: the same. A product that overflows is refused as too long.
        let (index, values) = (snapshot(index)?, unsafe { array("vectors", vectors, count.saturating_mul(dim)) }?);
        check_kind(&index, RowKind::Vectors)?;
        let answers = index.search_batch(Rows::new(values, dim)?, &given("query", query)?.0)?;
        places.into_iter().zip(answers).for_each(|(place, answer)| *place = Some(Found::new(answer)));
        Ok(())
    })
}

/// The rows nearest to a bit string of `length` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_search_bits(
    index: Option<&Index>,
    query: Option<&Query>,
    bits: *const u8,
    length: usize,
    found: Option<&mut MaybeUninit<Option<Box<Found>>>>,
) -> Option<Box<Error>> {
    search(index, query, found, |index, query| {
        check_kind(index, RowKind::Bits)?;
        // SAFETY: the header's contract.
        Ok(index.search(&engine::bits::to_values(unsafe { array("bits", bits, length) }?), query)?)
    })
}

/// The rows nearest to a text, in an index of texts or sets.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_search_text(
    index: Option<&Index>,
    query: Option<&Query>,
    document: *const c_char,
    found: Option<&mut MaybeUninit<Option<Box<Found>>>>,
) -> Option<Box<Error>> {
    search(index, query, found, |index, query| {
        // SAFETY: the header's contract.
        Ok(index.search_document(&unsafe { text("document", document) }?.into(), query)?)
    })
}

/// The rows nearest to a set of texts and integers. Either count may be 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_search_set(
    index: Option<&Index>,
    query: Option<&Query>,
    words: *const *const c_char,
    word_count: usize,
    numbers: *const i64,
    number_count: usize,
    found: Option<&mut MaybeUninit<Option<Box<Found>>>>,
) -> Option<Box<Error>> {
    search(index, query, found, |index, query| {
        // SAFETY: the header's contract.
        let (words, numbers) =
            unsafe { (texts("words", words, word_count)?, array("numbers", numbers, number_count)?) };
        let words = words.into_iter().map(|word| Item::Text(word.to_owned()));
        let items = words.chain(numbers.iter().map(|&number| Item::Int(number.into())));
        Ok(index.search_document(&Document::Set(items.collect()), query)?)
    })
}

/// The rows nearest to a stored row, which is left out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_search_id(
    index: Option<&Index>,
    query: Option<&Query>,
    id: *const c_char,
    found: Option<&mut MaybeUninit<Option<Box<Found>>>>,
) -> Option<Box<Error>> {
    search(index, query, found, |index, query| {
        // SAFETY: the header's contract.
        let id = index.id_from_text(unsafe { text("id", id) }?);
        if index.contains(&id)? { Ok(index.search_id(&id, query)?) } else { Err(missing(&id)) }
    })
}

/// The number of rows that a query's filter admits.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_count(
    index: Option<&Index>,
    query: Option<&Query>,
    count: Option<&mut MaybeUninit<usize>>,
) -> Option<Box<Error>> {
    guarded(|| {
        let count = output("count", count, 0)?;
        *count = snapshot(index)?.count(given("query", query)?.0.filter.as_ref())?;
        Ok(())
    })
}
