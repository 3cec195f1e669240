use std::ops::Range;

/// `count` of some things, spread evenly.
pub fn spread(all: Range<usize>, count: usize) -> impl Iterator<Item = usize> + Clone {
    let count = count.min(all.len());
    (0..count).map(move |at| all.start + (2 * at + 1) * all.len() / (2 * count))
}
