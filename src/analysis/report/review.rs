//! What a dedup dropped, summed up for choosing its threshold by eye.

use std::collections::{BTreeMap, HashMap};

use crate::types::{Batch, Document, Id, Result};
use crate::{DedupOptions, Duplicates, Index, Match};

/// The steps between copies and the threshold.
pub(super) const STEPS: usize = 20;
const AT_THRESHOLD: usize = 6;
const MISSES: usize = 4;
const LARGEST_GROUPS: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Row {
    Given(usize),
    Stored(Id),
}

#[derive(Debug, Clone)]
pub(super) struct Example {
    /// The one that is kept comes first.
    pub rows: [Row; 2],
    pub distance: f32,
}

/// The report of a dedup. It picks a few rows to show, so the input has to be [shown](Review::show) to it once more.
#[derive(Debug, Clone)]
pub struct Review {
    pub(super) title: String,
    pub(super) options: DedupOptions,
    /// Whether a similarity is the share of a stored row that another contains.
    pub(super) is_containment: bool,
    pub(super) rows: usize,
    /// The dropped rows at no distance, and then at each further step.
    pub(super) counts: [usize; STEPS + 1],
    /// For each size of group, how many there are.
    pub(super) sizes: BTreeMap<usize, usize>,
    pub(super) largest: Vec<(usize, Row)>,
    /// The least alike first, each of another group.
    pub(super) at_threshold: Vec<Example>,
    /// The least alike in each quarter of the steps but the last.
    pub(super) stricter: [Option<Example>; 3],
    pub(super) misses: Vec<Example>,
    pub(super) shown: HashMap<Row, Option<(Id, Option<Document>)>>,
    rows_seen: usize,
}

impl Review {
    /// Of rows that were compared with each other. `title` says which.
    pub fn of_duplicates(title: &str, found: &Duplicates) -> Result<Self> {
        let example = |pair: crate::Pair| Example { rows: [pair.a, pair.b].map(Row::Given), distance: pair.distance };
        let misses = found.near_misses().take(MISSES).map(example).collect();
        let review = Review::new(title, found.options(), found.rows(), found.dropped().map(example), misses);
        found.check().map(|()| review)
    }

    /// Of `rows` rows that were compared with an index. With `is_containment`, the options' radius is the share of a
    /// stored row that another may lack.
    pub fn of_matches(
        title: &str,
        (index, is_containment): (&Index, bool),
        options: &DedupOptions,
        rows: usize,
        matches: &[Match],
    ) -> Result<Self> {
        let mut nearest: Vec<&Match> = matches.chunk_by(|a, b| a.row == b.row).map(|own| &own[0]).collect();
        nearest.sort_by_key(|one| &one.id);
        let example =
            |one: &Match| Example { rows: [Row::Stored(one.id.clone()), Row::Given(one.row)], distance: one.distance };
        let mut review = Review::new(title, options, rows, nearest.into_iter().map(example), Vec::new());
        for (row, shown) in &mut review.shown {
            if let Row::Stored(id) = row {
                *shown = Some((id.clone(), if index.holds_documents() { index.get_document(id)? } else { None }));
            }
        }
        Ok(Review { is_containment, ..review })
    }

    /// The `dropped` rows of each group follow each other.
    fn new(
        title: &str,
        options: &DedupOptions,
        rows: usize,
        dropped: impl Iterator<Item = Example>,
        misses: Vec<Example>,
    ) -> Self {
        let (counts, sizes, largest, at_threshold, stricter, shown) = Default::default();
        let (title, options) = (title.to_owned(), options.clone());
        let mut review = Review {
            title,
            options,
            is_containment: false,
            rows,
            counts,
            sizes,
            largest,
            at_threshold,
            stricter,
            misses,
            shown,
            rows_seen: 0,
        };
        let mut dropped = dropped.peekable();
        while let Some(mut furthest) = dropped.next() {
            let mut size = 2;
            review.count(&furthest);
            while let Some(next) = dropped.next_if(|next| next.rows[0] == furthest.rows[0]) {
                review.count(&next);
                (size, furthest) = (size + 1, if next.distance > furthest.distance { next } else { furthest });
            }
            *review.sizes.entry(size).or_default() += 1;
            let Review { largest, at_threshold, .. } = &mut review;
            largest.insert(largest.partition_point(|other| other.0 >= size), (size, furthest.rows[0].clone()));
            largest.truncate(LARGEST_GROUPS);
            at_threshold.insert(at_threshold.partition_point(|other| other.distance >= furthest.distance), furthest);
            at_threshold.truncate(AT_THRESHOLD);
        }
        let examples = review.at_threshold.iter().chain(&review.misses).chain(review.stricter.iter().flatten());
        let wanted = examples.flat_map(|example| &example.rows).chain(review.largest.iter().map(|(_, row)| row));
        review.shown = wanted.map(|row| (row.clone(), None)).collect();
        review
    }

    fn count(&mut self, example: &Example) {
        let share = f64::from(example.distance) / f64::from(self.options.radius.max(f32::MIN_POSITIVE));
        // A distance was rounded to float32, which must not take it past the step that it is on.
        let step = ((share * STEPS as f64 - 1e-4).ceil() as usize).clamp(usize::from(share > 0.0), STEPS);
        self.counts[step] += 1;
        if let Some(least_alike) = step.checked_sub(1).and_then(|step| self.stricter.get_mut(4 * step / STEPS))
            && least_alike.as_ref().is_none_or(|other| other.distance < example.distance)
        {
            *least_alike = Some(example.clone());
        }
    }

    /// Takes the next rows of the input, for the ids and the texts of those that it shows.
    pub fn show<'a>(&mut self, batch: impl Into<Batch<'a>>) {
        let batch = batch.into();
        for (row, shown) in &mut self.shown {
            if let Row::Given(row) = *row
                && let Some(at) = row.checked_sub(self.rows_seen).filter(|&at| at < batch.len())
            {
                let id = batch.ids.and_then(|ids| ids.get(at)).cloned().unwrap_or(Id::Int(row as u64));
                *shown = Some((id, batch.content.documents().get(at).cloned()));
            }
        }
        self.rows_seen += batch.len();
    }
}
