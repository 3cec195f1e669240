//! Arrays of vectors. Of several in a file: which holds the vectors, and what dropping rows does to the others.

use std::ops::Range;

use super::{Outline, ReadOptions, Reader};
use crate::io::table::cells::{Cell, Vectors};
use crate::io::table::choice::listed;
use crate::types::{Error, Records, Result};

/// An array's name and shape.
pub type Named = (String, Vec<u64>);

/// The name of the array to read, among those of a file that has several, each with its shape.
pub fn choose_array<'a>(arrays: &'a [Named], options: &ReadOptions) -> Result<(&'a str, u64, usize)> {
    let named = |name: &str| arrays.iter().find(|(own, _)| own == name.trim_start_matches('/'));
    let mut tables = arrays.iter().filter(|(_, shape)| shape.len() == 2);
    let only = tables.next().filter(|_| tables.next().is_none()).or(arrays.first().filter(|_| arrays.len() == 1));
    let found = match &options.columns.vector {
        Some(name) => named(name).ok_or(format!("there is no array {name:?}")),
        None => only
            .or_else(|| named(if options.are_queries { "test" } else { "train" }))
            .ok_or("it is not clear where the vectors are; name the array with --tensor".to_owned()),
    };
    let all = || listed(arrays.iter().map(|(name, _)| name));
    let (name, shape) = found.map_err(|problem| Error::Input(format!("{problem}. The arrays are {}", all())))?;
    rows_and_dim(&format!("{name:?} to be"), shape, options).map(|(rows, dim)| (&**name, rows, dim))
}

/// The sides of an array of vectors. `what` is how an error speaks of it.
pub fn rows_and_dim(what: &str, shape: &[u64], options: &ReadOptions) -> Result<(u64, usize)> {
    let (rows, dim) = match *shape {
        [rows, dim] => (rows, dim),
        [dim] if options.are_queries => (1, dim),
        _ => Err(Error::Input(format!("expected {what} of shape (rows, dimensions), found {shape:?}; reshape it")))?,
    };
    Ok((rows, crate::Rows::new(&[], dim as usize)?.dim()))
}

/// Reads an array `step` rows at a time. `push` adds the vectors of some rows, and ends each with [`end_row`].
pub fn reader(
    name: Option<&str>,
    (rows, dim): (u64, usize),
    step: u64,
    mut push: impl FnMut(Range<u64>, &mut Vectors) -> Result<()> + Send + 'static,
) -> Reader {
    let notes = name.iter().map(|name| format!("vectors from {name:?}")).collect();
    let (mut starts, mut vectors) = ((0..rows).step_by(step as usize), Vectors::default());
    Reader::new(Outline { rows: Some(rows), dim: Some(dim), choice: None, notes }, move || {
        let Some(start) = starts.next() else { return Ok(None) };
        push(start..rows.min(start + step), &mut vectors)?;
        Ok(Some((Records { values: vectors.take(), ..Records::new(dim) }, vectors.rounded)))
    })
}

/// Ends a vector, if adding its values had this outcome. In an array, a dimension is a column.
pub fn end_row(row: u64, pushed: Cell<()>, vectors: &mut Vectors) -> Result<()> {
    let ended = pushed.and_then(|()| vectors.end_row());
    ended.map_err(|problem| Error::Input(format!("row {row}, {}", problem.replacen("dimension ", "column ", 1))))
}

/// What becomes of an array when rows of the vectors are dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retention {
    /// It has an entry for each row, and loses the same ones.
    ByRow,
    Whole,
    /// It names rows by their numbers, or measures distances to them, and would be wrong.
    LeftOut,
}

/// Benchmarks keep queries and their true neighbours beside the rows, under names that say so.
pub fn retentions(arrays: &[Named], options: &ReadOptions) -> Result<Vec<Retention>> {
    let (chosen, rows, _) = choose_array(arrays, options)?;
    let has = |name: &str, words: &[&str]| {
        let name = name.to_ascii_lowercase();
        name.split(|c: char| !c.is_ascii_alphabetic()).any(|word| words.contains(&word))
    };
    let is_of_queries = |name: &str| has(name, &["test", "query", "queries"]);
    let is_truth = |name: &str| {
        has(name, &["neighbors", "neighbours", "distances", "dists", "knn", "knns", "gt", "groundtruth", "truth"])
    };
    let retention = |(name, shape): &Named| match shape.first() == Some(&rows) {
        _ if name == chosen => Retention::ByRow,
        is_by_row if is_truth(name) && shape.len() == 2 => match (is_of_queries(chosen), is_by_row) {
            (true, true) => Retention::ByRow,
            _ => Retention::LeftOut,
        },
        _ if is_of_queries(chosen) && has(name, &["train", "base"]) => Retention::Whole,
        _ if !is_of_queries(chosen) && is_of_queries(name) => Retention::Whole,
        true if rows > 0 => Retention::ByRow,
        _ => Retention::Whole,
    };
    Ok(arrays.iter().map(retention).collect())
}

/// A note on the arrays that are left out, if any are.
pub fn note_left_out(arrays: &[Named], options: &ReadOptions) -> Result<Option<String>> {
    let retentions = arrays.iter().zip(retentions(arrays, options)?);
    let names = listed(retentions.filter(|(_, retention)| *retention == Retention::LeftOut).map(|((name, _), _)| name));
    Ok((!names.is_empty())
        .then(|| format!("left out of what is kept, since they refer to the rows as they were: {names}")))
}
