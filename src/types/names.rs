//! Choices that users spell as words. Files store a variant's place in its list, so add new ones at the end.

use std::ops::RangeInclusive;

use super::limits::MAX_DIM;
use super::{Result, ensure};

/// Declares an enum whose variants parse from, and print as, the given words.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident as $what:literal { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            /// Every choice.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The word for this choice, the same in every interface.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::types::Error;

            fn from_str(word: &str) -> $crate::types::Result<Self> {
                Self::ALL.iter().copied().find(|choice| choice.name() == word).ok_or_else(|| {
                    let choices = [$($word),+].join(", ");
                    $crate::types::Error::Input(format!("unknown {} {word:?}; choose one of {choices}", $what))
                })
            }
        }
    };
}
pub(crate) use named;

named! {
    /// How far apart two rows are. A smaller distance is always nearer.
    Metric as "metric" {
        /// `1 − cos`.
        Cosine = "cosine",
        /// Euclidean distance, not squared.
        L2 = "l2",
        /// `−dot`, for maximum inner product search.
        Ip = "ip",
        /// `1 − J` between sets, or between texts as sets of shingles.
        Jaccard = "jaccard",
        /// The number of bits in which two bit strings differ.
        Hamming = "hamming",
    }
}

/// What a row is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RowKind {
    /// For cosine, l2 and ip.
    Vectors,
    /// Texts or sets, for jaccard.
    Documents,
    /// Bit strings, for hamming. They are given as vectors with a value for each byte.
    Bits,
}

impl RowKind {
    /// The one metric that compares such rows. For vectors, a guess would give wrong neighbours silently.
    pub fn implied_metric(self) -> Option<Metric> {
        Metric::ALL.iter().copied().find(|metric| metric.row_kind() == self).filter(|_| self != RowKind::Vectors)
    }

    /// The numbers of values that such a row may have.
    pub fn dims(self) -> RangeInclusive<usize> {
        if self == RowKind::Documents { 0..=0 } else { 1..=MAX_DIM }
    }

    /// The metrics that compare such rows, as a message lists them: "cosine, l2 or ip".
    pub fn metrics(self) -> String {
        either(Metric::ALL.iter().filter(|metric| metric.row_kind() == self).map(|metric| metric.name()))
    }

    /// What messages call such rows.
    pub fn name(self) -> &'static str {
        match self {
            RowKind::Vectors => "vectors",
            RowKind::Documents => "sets",
            RowKind::Bits => "bits",
        }
    }
}

impl From<Metric> for RowKind {
    fn from(metric: Metric) -> Self {
        metric.row_kind()
    }
}

impl Metric {
    /// The rows that it compares.
    pub fn row_kind(self) -> RowKind {
        match self {
            Metric::Cosine | Metric::L2 | Metric::Ip => RowKind::Vectors,
            Metric::Jaccard => RowKind::Documents,
            Metric::Hamming => RowKind::Bits,
        }
    }

    /// The family that serves it unless another is asked for.
    pub(crate) fn default_family(self) -> Family {
        match self.row_kind() {
            RowKind::Vectors => Family::Voronoi,
            RowKind::Documents => Family::Minhash,
            RowKind::Bits => Family::Majority,
        }
    }

    /// What 1 less its distance is called, if that is a similarity.
    pub fn similarity(self) -> Option<&'static str> {
        match self {
            Metric::Cosine => Some("cosine"),
            Metric::Jaccard => Some("Jaccard similarity"),
            Metric::L2 | Metric::Ip | Metric::Hamming => None,
        }
    }

    /// All that a threshold can be, as a message lists them: "cosine or Jaccard similarity".
    pub fn similarities() -> String {
        either(Metric::ALL.iter().filter_map(|metric| metric.similarity()))
    }

    /// The radius that a cosine or Jaccard similarity of `threshold` stands for.
    pub fn radius_for(self, threshold: f64) -> Result<f32> {
        ensure!(self.similarity().is_some(), "a threshold is a {}; under {self}, give a radius", Self::similarities());
        let least = if self == Metric::Cosine { -1.0 } else { 0.0 };
        ensure!((least..=1.0).contains(&threshold), "under {self} the threshold must be {least} to 1, not {threshold}");
        Ok((1.0 - threshold) as f32)
    }
}

fn either(words: impl Iterator<Item = &'static str>) -> String {
    let list = words.collect::<Vec<_>>().join(", ");
    list.rsplit_once(", ").map_or(list.clone(), |(others, last)| format!("{others} or {last}"))
}

named! {
    /// How rows are sorted into buckets.
    Family as "family" {
        /// Centres learned from the data. The default, and the fastest.
        Voronoi = "voronoi",
        /// Hyperplanes, in independent tables.
        Hyperplane = "hyperplane",
        /// Trained hyperspheres, in independent tables.
        Sphere = "sphere",
        /// Random projections cut into bands, in independent tables.
        Pstable = "pstable",
        /// Bands of MinHash values. The family for jaccard.
        Minhash = "minhash",
        /// Bit strings learned from the data, as centres. The family for hamming.
        Majority = "majority",
    }
}

named! {
    /// The way a search finds its candidates. Every route ranks them by exact distance.
    Route as "route" {
        /// Only the buckets near the query.
        Buckets = "buckets",
        /// The compact code of every row.
        Codes = "codes",
        /// Every row.
        Exact = "exact",
        /// A few buckets, and then the links from each near row to its own neighbours. Without links, the buckets.
        Links = "links",
    }
}
