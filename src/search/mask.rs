use std::sync::OnceLock;

use super::Part;
use super::repacked::Repacked;
use crate::format::Manifest;
use crate::types::{Position, Result};

/// The rows of a part that a search may return: those that are not deleted, and that pass its filter.
#[derive(Debug)]
pub struct Mask {
    /// A bit for each position.
    words: Vec<u64>,
    rows: usize,
    hashed_rows: usize,
    repacked: OnceLock<Repacked>,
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
        Mask {
            rows: before(manifest.rows),
            hashed_rows: before(manifest.hashed_rows()),
            words,
            repacked: OnceLock::new(),
        }
    }

    #[inline]
    pub fn admits(&self, position: Position) -> bool {
        self.words[position as usize / 64] >> (position % 64) & 1 == 1
    }

    /// The postings of the admitted rows alone, if that is worth while. They are made on first use.
    pub(super) fn repacked(&self, part: &Part) -> Result<Option<&Repacked>> {
        if self.repacked.get().is_none() && Repacked::suits(&part.manifest, self.hashed_rows) {
            let _ = self.repacked.set(part.source.read_to_keep(|| Repacked::new(part, self))?);
        }
        Ok(self.repacked.get())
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
