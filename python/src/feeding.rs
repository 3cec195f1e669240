//! Handing Python's texts and sets to a join, without a copy of their strings.
//!
//! Only the thread with the GIL can read a set's members. So that one hashes them, while another takes in the sets before.

use std::sync::{Mutex, PoisonError, mpsc};

use lshdb::{Deduper, Item};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString};

use crate::documents::extract_items;
use crate::errors::OrRaise;
use crate::members::hash_strings;
use crate::values::{extract_text, located};

/// The items of the sets that go over together, and how many such pieces may wait.
const ITEMS_AT_ONCE: usize = 1 << 16;
const PIECES_WAITING: usize = 8;

/// Some rows that follow each other: texts, and then sets.
#[derive(Default)]
struct Piece<'a> {
    texts: Vec<&'a str>,
    sets: Vec<Vec<u64>>,
    items: usize,
}

impl Piece<'_> {
    fn add_to(self, deduper: &mut Deduper) -> lshdb::Result<()> {
        if !self.texts.is_empty() {
            deduper.add_texts(&self.texts)?;
        }
        self.sets.into_iter().try_for_each(|set| deduper.add_hashed_set(set))
    }
}

/// Cuts the rows into pieces, for as long as `take` says to go on.
fn cut<'a>(
    documents: &'a [Bound<PyAny>],
    first_row: usize,
    mut take: impl FnMut(Piece<'a>) -> PyResult<bool>,
) -> PyResult<()> {
    let mut piece = Piece::default();
    for (document, row) in documents.iter().zip(first_row..) {
        let (text, at_row) =
            (document.cast::<PyString>(), |error| located(document.py(), error, format_args!("row {row}")));
        if piece.items >= if text.is_ok() { 1 } else { ITEMS_AT_ONCE } && !take(std::mem::take(&mut piece))? {
            return Ok(());
        }
        if let Ok(text) = text {
            piece.texts.push(extract_text(text).map_err(at_row)?);
        } else {
            let one_by_one = || extract_items(document, Item::hash_text, Item::hash_int).map_err(at_row);
            let items = hash_strings(document).map_or_else(one_by_one, Ok)?;
            piece.items += items.len() + 4;
            piece.sets.push(items);
        }
    }
    take(piece).map(drop)
}

/// Errors count rows from `first_row`.
pub fn add_documents(deduper: &mut Deduper, list: &Bound<PyList>, first_row: usize, has_threads: bool) -> PyResult<()> {
    let (py, documents, deduper) = (list.py(), Vec::from_iter(list.iter()), Mutex::new(deduper));
    let add = |piece: Piece| piece.add_to(&mut deduper.lock().unwrap_or_else(PoisonError::into_inner));
    let has_sets = documents.iter().any(|document| !document.is_instance_of::<PyString>());
    std::thread::scope(|scope| {
        let (sender, pieces) = mpsc::sync_channel(PIECES_WAITING);
        let start = || std::thread::Builder::new().spawn_scoped(scope, || pieces.into_iter().try_for_each(add)).ok();
        let Some(adder) = (has_threads && has_sets).then(start).flatten() else {
            return cut(&documents, first_row, |piece| py.detach(|| add(piece)).or_raise().map(|()| true));
        };
        let was_cut = cut(&documents, first_row, |piece| Ok(py.detach(|| sender.send(piece).is_ok())));
        drop(sender);
        py.detach(|| adder.join()).unwrap_or_else(|cause| std::panic::resume_unwind(cause)).or_raise().and(was_cut)
    })
}
