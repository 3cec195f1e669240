//! Which long rows hold most of one of an index's short ones, as a page may hold a question of a test.
//!
//! Hashes of whole rows cannot show that, so the index's rows are taken apart into their items, and every count is exact.

use std::ops::Range;

use super::{Index, Match, Matches};
use crate::dedup::DedupOptions;
use crate::scoring::{Inverted, Tally};
use crate::types::limits::DEFAULT_MEMORY;
use crate::types::{
    Content, Document, Id, ItemSet, Progress, Reporter, Result, RowKind, Shingle, Shingler, Stage, Workers,
};
use crate::types::{check_sizes, ensure};

/// An item that more rows have is not counted for each of them, where they can do without.
const MOST_HOLDERS: usize = 32;

/// An index's texts or sets, made ready by [`Index::containment`] to be looked for inside other rows.
pub struct Containment {
    /// Those that any of the rows was cut by.
    shingles: Vec<Shingle>,
    memory: usize,
    threads: usize,
    rows: Vec<Sought>,
    /// Of the items that are counted.
    holders: Inverted,
    /// The others, which are looked up once a row has enough of those.
    common: Vec<u64>,
}

struct Sought {
    id: Id,
    items: usize,
    /// The fewest of them that make a match.
    needed: usize,
    common: Range<usize>,
}

/// Runs of a few words, or of as many characters as that takes in a text without spaces. A long page has most runs of
/// five letters by chance, but not these.
fn shingle_for(text: &str) -> Shingle {
    /// Longer words, on average, are sentences or sequences.
    const LONGEST_WORD: usize = 14;
    let is_ideograph_or_kana = |c: &char| matches!(c, '\u{3040}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}');
    let (words, letters) = (text.split_whitespace().count(), text.chars().filter(|c| !c.is_whitespace()));
    let (ideographs, letters) = (letters.clone().filter(is_ideograph_or_kana).count(), letters.count());
    if 3 * ideographs > letters {
        Shingle::Char(8)
    } else if words < 5 || letters > LONGEST_WORD * words {
        Shingle::Char(24)
    } else {
        Shingle::Word(5)
    }
}

impl Index {
    /// Prepares to find the rows that have at least `share` of the items of one of this index's. Of the options, the
    /// threads and the memory count. The index's items must fit in that.
    ///
    /// Without a `shingle`, texts are cut by the index's if that is of words. If not, each is cut into runs of 5 words; or,
    /// if it has too few spaces for that, of 24 characters, or of 8 in Chinese and Japanese.
    pub fn containment(
        &self,
        share: f64,
        shingle: Option<Shingle>,
        options: &DedupOptions,
        progress: impl Progress + 'static,
    ) -> Result<Containment> {
        ensure!(
            self.holds_documents(),
            "only texts and sets contain each other, and the index holds {}",
            self.metric().row_kind().name()
        );
        ensure!(
            share > 0.0 && share <= 1.0,
            "the share that a row contains must be above 0 and at most 1, not {share}"
        );
        let of_words = self.recipe().shingle.filter(|own| matches!(own, Shingle::Word(_)));
        let shingle = shingle.or(of_words).map(Shingle::check).transpose()?;
        let (memory, progress) = (options.memory.unwrap_or(DEFAULT_MEMORY), Reporter::new(progress));
        let most = (memory / (Inverted::BYTES_PER_ENTRY + size_of::<u64>())).min(Inverted::MOST_ENTRIES);
        let (mut shingles, mut shinglers) = (Vec::from_iter(shingle), Vec::from_iter(shingle.map(Shingler::new)));
        let (mut own, mut items, mut rows) = (Vec::new(), Vec::new(), Vec::new());
        self.records(|records| {
            for (document, id) in records.documents.iter().zip(records.ids.into_iter().flatten()) {
                let shingle = shingle.unwrap_or_else(|| match document {
                    Document::Text(text) => shingle_for(text),
                    Document::Set(_) => Shingle::Word(5),
                });
                let at = shingles.iter().position(|&other| other == shingle).unwrap_or(shingles.len());
                if at == shingles.len() {
                    shingles.push(shingle);
                    shinglers.push(Shingler::new(shingle));
                }
                shinglers[at].set(document, &mut own);
                ensure!(
                    items.len() + own.len() <= most,
                    "the shingles of {} do not fit in a memory of {} MiB; give more, or split the index",
                    self.path().display(),
                    memory >> 20
                );
                items.extend_from_slice(&own);
                let needed = ((share * own.len() as f64 - 1e-9).ceil() as usize).max(1);
                rows.push(Sought { id, items: own.len(), needed, common: 0..0 });
            }
            progress.report(Stage::Hashing, rows.len(), self.len())
        })?;
        let (holders, common) = progress.watch(Stage::Hashing, 1, |pulse| {
            let invert = |items: &[u64], rows: &[Sought]| {
                let owners = rows
                    .iter()
                    .zip(0..)
                    .flat_map(|(row, number)| std::iter::repeat_n(number, row.items - row.common.len()));
                Inverted::new(items.iter().copied().zip(owners))
            };
            // A row that is contained has at least one item besides its `needed − 1` commonest. So a prompt that all
            // questions start with is never counted for each.
            let (all, mut common, mut start, mut end) = (invert(&items, &rows), Vec::new(), 0, 0);
            for row in &mut rows {
                let own = &mut items[start..start + row.items];
                own.sort_by_cached_key(|&item| std::cmp::Reverse(all.rows_with(item).len()));
                let count = own.partition_point(|&item| all.rows_with(item).len() > MOST_HOLDERS).min(row.needed - 1);
                row.common = common.len()..common.len() + count;
                common.extend_from_slice(&own[..count]);
                items.copy_within(start + count..start + row.items, end);
                (start, end) = (start + row.items, end + row.items - count);
                pulse.check()?;
            }
            drop(all);
            Ok((invert(&items[..end], &rows), common))
        })?;
        Ok(Containment { shingles, memory, threads: options.threads, rows, holders, common })
    }
}

impl Containment {
    /// Those that the index's rows were cut by, in the order of the first row of each.
    pub fn shingles(&self) -> &[Shingle] {
        &self.shingles
    }

    /// Finds those of `rows`, numbered from `first_row`, that contain a stored row. Each is matched with the one that it
    /// has the greatest share of, or with `all_pairs` with every one. A match's distance is the share that it lacks.
    pub fn matches<'a>(&self, rows: impl Into<Content<'a>>, first_row: usize, all_pairs: bool) -> Result<Matches> {
        let rows = rows.into();
        rows.check(RowKind::Documents, 0, first_row).and_then(|()| check_sizes(rows, first_row, self.memory))?;
        let (documents, workers) = (rows.documents(), Workers::new(self.threads, rows.len())?);
        let find = |some: Range<usize>| self.find(&documents[some.clone()], first_row + some.start, all_pairs);
        let found = workers.map(0..rows.len(), rows.len().div_ceil(8 * workers.count()).max(1), find);
        let empty = documents.iter().zip(first_row..).filter(|(document, _)| document.is_empty());
        Ok(Matches { rows: found.concat(), empty_rows: empty.map(|(_, row)| row).collect() })
    }

    fn find(&self, documents: &[Document], first_row: usize, all_pairs: bool) -> Vec<Match> {
        let mut shinglers = Vec::from_iter(self.shingles.iter().copied().map(Shingler::new));
        let (mut own, mut items, mut set) = (Vec::new(), Vec::new(), ItemSet::default());
        let (mut tally, mut matches) = (Tally::default(), Vec::new());
        for (document, row) in documents.iter().zip(first_row..) {
            items.clear();
            for shingler in &mut shinglers {
                shingler.items(document, &mut own);
                items.extend_from_slice(&own);
            }
            set.refill(&items);
            tally.reset(self.rows.len());
            set.items().iter().for_each(|&item| tally.add(self.holders.rows_with(item)));
            let contained = tally.iter().filter_map(|(number, count)| {
                let Sought { id, items, needed, common } = &self.rows[number as usize];
                let common = (count + common.len() >= *needed).then(|| &self.common[common.clone()])?;
                let count = count + common.iter().filter(|&&item| set.find(item).is_some()).count();
                (count >= *needed).then_some(((1.0 - count as f64 / *items as f64) as f32, id))
            });
            let mut contained: Vec<(f32, &Id)> = contained.collect();
            contained.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(b.1)));
            contained.truncate(if all_pairs { usize::MAX } else { 1 });
            matches.extend(contained.into_iter().map(|(distance, id)| Match { row, id: id.clone(), distance }));
        }
        matches
    }
}
