//! Seeded texts and sets, and Jaccard by brute force.

use std::collections::BTreeSet;

use lshdb::{Batch, BuildOptions, Builder, Document, Family, Index, Item, Metric};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Folder, options};

pub const LATIN: (char, char) = ('a', 'z');
pub const CHINESE: (char, char) = ('\u{4e00}', '\u{55ff}');
pub const JAPANESE: (char, char) = ('あ', 'ん');

pub struct Author(pub ChaCha8Rng);

impl Author {
    pub fn new(seed: u64) -> Self {
        Author(ChaCha8Rng::seed_from_u64(seed))
    }

    /// Only Latin text has spaces, and never two together or at an end, so that normalising changes nothing.
    pub fn text(&mut self, (first, last): (char, char), chars: usize) -> String {
        let is_space = |at: usize| first == LATIN.0 && at % 7 == 6 && at + 1 < chars;
        (0..chars).map(|at| if is_space(at) { ' ' } else { self.0.random_range(first..=last) }).collect()
    }

    /// A copy with up to `typos` characters replaced.
    pub fn edited(&mut self, text: &str, typos: usize) -> String {
        let mut chars: Vec<char> = text.chars().collect();
        for _ in 0..typos {
            let at = self.0.random_range(0..chars.len());
            chars[at] = self.0.random_range('0'..='9');
        }
        chars.into_iter().collect()
    }

    /// Two sets of fresh integers, with `shared` items in common and `own` more in each.
    pub fn pair(&mut self, shared: usize, own: usize) -> [Document; 2] {
        let start: u64 = self.0.random_range(0..1 << 60);
        [0, own as u64].map(|offset| set((start + offset..).take(shared + own)))
    }
}

pub fn set(items: impl IntoIterator<Item = u64>) -> Document {
    Document::Set(items.into_iter().map(|item| Item::Int(item.into())).collect())
}

pub fn shingles(text: &str) -> BTreeSet<String> {
    let chars: Vec<char> = text.chars().collect();
    chars.windows(5.min(chars.len())).map(String::from_iter).collect()
}

pub fn jaccard<T: Ord>(a: &BTreeSet<T>, b: &BTreeSet<T>) -> f64 {
    let shared = a.intersection(b).count();
    shared as f64 / (a.len() + b.len() - shared) as f64
}

pub fn minhash() -> BuildOptions {
    options(Family::Minhash, Metric::Jaccard)
}

impl Folder {
    /// Builds an index of one batch under `name`, and opens it.
    pub fn index_of<'a>(&self, name: &str, batch: impl Into<Batch<'a>>, options: &BuildOptions) -> Index {
        let batch = batch.into();
        let dim = if let lshdb::Content::Vectors(rows) = batch.content() { rows.dim() } else { 0 };
        let mut builder = Builder::create(self.path(name), dim, options).unwrap();
        builder.add(batch).unwrap();
        builder.finish().unwrap();
        Index::open(self.path(name)).unwrap()
    }
}
