//! Files of several named arrays: which holds the vectors, and what dropping rows does to the others.

use super::ReadOptions;
use crate::io::table::choice::listed;
use crate::types::{Error, Result};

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
    match shape[..] {
        [rows, dim] => Ok((name, rows, dim as usize)),
        [dim] if options.are_queries => Ok((name, 1, dim as usize)),
        _ => Err(Error::Input(format!("expected {name:?} to be of shape (rows, dimensions), found {shape:?}"))),
    }
}

/// What becomes of an array when rows of the vectors are dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It has an entry for each row, and loses the same ones.
    ByRow,
    Whole,
    /// It names rows by their numbers, or measures distances to them, and would be wrong.
    LeftOut,
}

/// The fate of each array. Benchmarks keep queries and their true neighbours beside the rows, under names that say so.
pub fn fates(arrays: &[Named], options: &ReadOptions) -> Result<Vec<Fate>> {
    let (chosen, rows, _) = choose_array(arrays, options)?;
    let has = |name: &str, words: &[&str]| {
        let name = name.to_ascii_lowercase();
        name.split(|c: char| !c.is_ascii_alphabetic()).any(|word| words.contains(&word))
    };
    let is_of_queries = |name: &str| has(name, &["test", "query", "queries"]);
    let is_truth = |name: &str| {
        has(name, &["neighbors", "neighbours", "distances", "dists", "knn", "knns", "gt", "groundtruth", "truth"])
    };
    let fate = |(name, shape): &Named| match shape.first() == Some(&rows) {
        _ if name == chosen => Fate::ByRow,
        is_by_row if is_truth(name) && shape.len() == 2 => match (is_of_queries(chosen), is_by_row) {
            (true, true) => Fate::ByRow,
            _ => Fate::LeftOut,
        },
        _ if is_of_queries(chosen) && has(name, &["train", "base"]) => Fate::Whole,
        _ if !is_of_queries(chosen) && is_of_queries(name) => Fate::Whole,
        true if rows > 0 => Fate::ByRow,
        _ => Fate::Whole,
    };
    Ok(arrays.iter().map(fate).collect())
}

/// A note on the arrays that are left out, if any are.
pub fn note_left_out(arrays: &[Named], options: &ReadOptions) -> Result<Option<String>> {
    let fates = arrays.iter().zip(fates(arrays, options)?);
    let names = listed(fates.filter(|(_, fate)| *fate == Fate::LeftOut).map(|((name, _), _)| name));
    Ok((!names.is_empty())
        .then(|| format!("left out of what is kept, since they refer to the rows as they were: {names}")))
}
