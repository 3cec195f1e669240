//! A long read can be ended from outside, however few queries it has.

use std::cell::Cell;
use std::fmt::Debug;
use std::ops::ControlFlow::{Break, Continue};
use std::rc::Rc;

use lshdb::{Batch, Column, Document, Error, Filter, Query, Result, Route, interruptible};

use crate::support::texts::minhash;
use crate::support::{Data, Folder, l2};

/// The work asks again and again, ends at the first refusal, and leaves nothing behind that changes its answer.
#[track_caller]
fn assert_stops<T: PartialEq + Debug>(work: impl Fn() -> Result<T>) {
    let questions = Rc::new(Cell::new(0));
    let counted = questions.clone();
    let up_to_three = move || if counted.replace(counted.get() + 1) < 3 { Continue(()) } else { Break(()) };
    let stopped = interruptible(up_to_three, &work);
    assert!(matches!(stopped, Err(Error::Interrupted)) && questions.get() == 4, "{stopped:?} {questions:?}");
    assert_eq!(work().unwrap(), interruptible(|| Continue(()), &work).unwrap());
}

#[test]
fn a_search_of_texts_a_filter_and_a_count_of_values_stop() {
    let texts: Vec<String> =
        (0..300).map(|row| format!("{} the same words in all, and {row}", "x".repeat(300))).collect();
    let (folder, documents) = (Folder::new(), Vec::from_iter(texts.iter().cloned().map(Document::Text)));
    let index =
        folder.index_of("a.lsh", Batch::from(&documents[..]).payloads(&[Column::new("text", texts)]), &minhash());
    // The first row is the query, so no later one is kept, and only the reading of rows can ask.
    assert_stops(|| index.search_document(&documents[0], &Query::nearest(1).exact()));
    assert_stops(|| index.search_document(&documents[0], &Query::nearest(100).route(Route::Codes)));
    assert_stops(|| index.facets("text", None, Some(3)));
    assert_stops(|| index.count(Some(&Filter::column("text").like("%and 7%"))));
}

#[test]
fn an_exact_search_of_vectors_stops() {
    let (folder, rows) = (Folder::new(), Data::gaussian(17_000, 2, 1));
    let index = folder.index("a.lsh", &rows, &l2());
    // No row is within the radius, so none is kept.
    assert_stops(|| index.search(&[99.0, 99.0], &Query::within(1.0).exact()));
}
