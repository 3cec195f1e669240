use std::any::Any;

use super::Lazy;
use crate::format::Manifest;
use crate::types::Position;

/// The rows of a part that a search may return: those that are not deleted, and that pass its filter.
pub struct Mask {
    /// A bit for each position.
    words: Vec<u64>,
    rows: usize,
    hashed_rows: usize,
    /// What the kind of index has worked out for these rows, and keeps for the next search of them.
    pub derived: Lazy<Box<dyn Any + Send + Sync>>,
}

impl Mask {
    /// Every row, or none, except those at `others`, which are in range.
    pub fn new(manifest: &Manifest, admits: bool, others: impl IntoIterator<Item = Position>) -> Self {
        let mut words = vec![if admits { u64::MAX } else { 0 }; manifest.rows.div_ceil(64)];
        for position in others {
            let (word, bit) = (&mut words[position as usize / 64], 1 << (position % 64));
            *word = if admits { *word & !bit } else { *word | bit };
        }
        let before = |end: usize| {
            let partial = words.get(end / 64).map_or(0, |word| word & ((1 << (end % 64)) - 1));
            words[..end / 64].iter().chain([&partial]).map(|word| word.count_ones() as usize).sum()
        };
        Mask { rows: before(manifest.rows), hashed_rows: before(manifest.hashed_rows()), words, derived: Lazy::new() }
    }

    #[inline]
    pub fn admits(&self, position: Position) -> bool {
        self.words[position as usize / 64] >> (position % 64) & 1 == 1
    }

    pub fn as_bytes(&self) -> &[u8] {
        zerocopy::IntoBytes::as_bytes(&self.words[..])
    }

    /// The rows admitted.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Those of them that are not zero rows.
    pub fn hashed_rows(&self) -> usize {
        self.hashed_rows
    }

    /// The positions admitted that are not zero rows, in order.
    pub fn positions(&self) -> impl Iterator<Item = Position> + Clone {
        let bits = |word: u64| {
            std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1))).take_while(|&rest| rest != 0)
        };
        let words = self.words.iter().zip(0..);
        words
            .flat_map(move |(&word, i): (_, Position)| bits(word).map(move |rest| i * 64 + rest.trailing_zeros()))
            .take(self.hashed_rows)
    }
}
