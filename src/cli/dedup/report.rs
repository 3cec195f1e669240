//! What `dedup` prints: a line for each dropped row or pair, and a summary by which to judge the threshold.

use std::time::Instant;

use indicatif::HumanCount;
use lshdb::input::{IdSpool, SpooledIds};
use lshdb::{DedupOptions, Document, Id, Index, Records, Result, RowKind};
use serde_json::json;

use crate::cli::Common;
use crate::cli::output::{JsonIds, Output, excerpt, note};

const EXAMPLES: usize = 3;
/// A table is laid out in memory.
const LINES_AT_ONCE: usize = 10_000;

/// What rows are called, by their numbers.
#[derive(Default)]
pub struct Labels {
    pub rows: usize,
    /// Ids while they come, and after that. There are none if rows go by their numbers.
    coming: IdSpool,
    ids: Option<SpooledIds>,
    pub json_ids: JsonIds,
    pub has_text_ids: bool,
    /// The start of each of the first rows, for the summary.
    excerpts: Vec<String>,
    most_excerpts: usize,
    has_texts: bool,
}

impl Labels {
    pub fn new(options: &DedupOptions) -> Self {
        Labels { most_excerpts: options.memory.unwrap_or(lshdb::limits::DEFAULT_MEMORY) / 2048, ..Labels::default() }
    }

    pub fn add(&mut self, records: &Records) -> Result<()> {
        let ids = records.ids.as_deref().unwrap_or_default();
        self.rows += records.len();
        self.has_texts |= records.documents.iter().any(|document| matches!(document, Document::Text(_)));
        self.excerpts.extend(records.documents.iter().take(self.most_excerpts - self.excerpts.len()).map(excerpt));
        self.json_ids = self.json_ids.or(JsonIds::among(ids));
        self.has_text_ids |= ids.iter().any(|id| id.as_text().is_some());
        self.coming.append(ids)
    }

    /// To be called after the last rows.
    pub fn finish(&mut self) -> Result<()> {
        std::mem::take(&mut self.coming).finish().map(|ids| self.ids = Some(ids))
    }

    pub fn id(&self, row: usize) -> Result<Id> {
        Ok(self.ids.as_ref().map_or(Ok(None), |ids| ids.get(row))?.unwrap_or(Id::Int(row as u64)))
    }

    fn shown(&self, row: usize) -> Result<String> {
        Ok(shown(&self.id(row)?, self.excerpts.get(row)))
    }
}

fn shown(id: &Id, excerpt: Option<&String>) -> String {
    let id = id.to_string().escape_debug().to_string();
    excerpt.map_or_else(|| id.clone(), |excerpt| format!("{id}: {excerpt:?}"))
}

pub struct Report {
    pub are_pairs: bool,
    pub groups: Option<usize>,
    /// Whether a distance is the share of a stored row that another lacks.
    pub is_containment: bool,
    /// Whether the rows that are kept went into a store.
    pub is_intake: bool,
    options: DedupOptions,
    output: Output,
    labels: Labels,
    dropped: usize,
    /// The first empty row, and how many there are.
    empty: Option<(usize, usize)>,
    lines: u64,
    waiting: Vec<Vec<String>>,
    /// The furthest pairs so far, the furthest first.
    examples: Vec<(f32, [String; 2])>,
}

impl Report {
    pub fn new(options: &DedupOptions, are_pairs: bool, common: &Common) -> Self {
        let (options, output) = (options.clone(), Output::new(common));
        let (groups, labels, dropped, empty, lines, waiting, examples) = Default::default();
        Report {
            are_pairs,
            groups,
            is_containment: false,
            is_intake: false,
            options,
            output,
            labels,
            dropped,
            empty,
            lines,
            waiting,
            examples,
        }
    }

    pub fn count(&mut self, labels: Labels, dropped: usize, mut empty: impl Iterator<Item = usize>) {
        (self.labels, self.dropped, self.empty) =
            (labels, dropped, empty.next().map(|first| (first, 1 + empty.count())));
    }

    /// Two of the rows: the earlier or the kept one, and the other.
    pub fn within(&mut self, a: usize, b: usize, distance: f32) -> Result<()> {
        // A pair with texts says more than a further one without.
        let can_show =
            self.labels.excerpts.is_empty() || a.max(b) < self.labels.excerpts.len() || self.examples.is_empty();
        if can_show && self.is_example(distance) {
            self.add_example(distance, [self.labels.shown(a)?, self.labels.shown(b)?]);
        }
        self.line(self.labels.json_ids.value(&self.labels.id(a)?), b, distance)
    }

    /// A row of an index, and one of the rows.
    pub fn across(&mut self, index: &Index, id: &Id, row: usize, distance: f32) -> Result<()> {
        if self.is_example(distance) {
            let document = if index.holds_documents() { index.get_document(id)? } else { None };
            self.add_example(distance, [shown(id, document.as_ref().map(excerpt).as_ref()), self.labels.shown(row)?]);
        }
        self.line(JsonIds::of(index).value(id), row, distance)
    }

    fn is_example(&self, distance: f32) -> bool {
        self.examples.get(EXAMPLES - 1).is_none_or(|(nearest, _)| distance > *nearest)
    }

    fn add_example(&mut self, distance: f32, rows: [String; 2]) {
        self.examples.insert(self.examples.partition_point(|(other, _)| *other >= distance), (distance, rows));
        self.examples.truncate(EXAMPLES);
    }

    fn line(&mut self, a: serde_json::Value, row: usize, distance: f32) -> Result<()> {
        #[derive(serde::Serialize)]
        struct Line {
            #[serde(flatten)]
            rows: serde_json::Value,
            distance: f32,
        }
        self.lines += 1;
        let b = self.labels.id(row)?;
        if self.output.is_json {
            let b = self.labels.json_ids.value(&b);
            let rows = if self.are_pairs { json!({ "a": a, "b": b }) } else { json!({ "id": b, "duplicate_of": a }) };
            return self.output.json(&Line { rows, distance });
        }
        let (a, b) = (a.as_str().map_or_else(|| a.to_string(), str::to_owned), b.to_string());
        let [first, second] = if self.are_pairs { [a, b] } else { [b, a] };
        self.waiting.push(vec![first, second, format!("{distance:?}")]);
        if self.waiting.len() == LINES_AT_ONCE { self.table() } else { Ok(()) }
    }

    fn table(&mut self) -> Result<()> {
        let headings = if self.are_pairs { ["a", "b", "distance"] } else { ["id", "duplicate of", "distance"] };
        if self.waiting.is_empty() { Ok(()) } else { self.output.table(&headings, self.waiting.drain(..)) }
    }

    fn nearness(&self, distance: f32) -> String {
        // Enough digits for any threshold, and too few to show float32's rounding.
        let similarity = ((1.0 - f64::from(distance)) * 1e6).round() / 1e6;
        let name = if self.is_containment { Some("a share of") } else { self.options.metric.similarity() };
        name.map_or(format!("distance {distance}"), |name| format!("{name} {similarity}"))
    }

    pub fn finish(mut self, started: Instant) -> Result<()> {
        self.table().and_then(|()| self.output.flush())?;
        let DedupOptions { metric, radius, recall, shingle, .. } = self.options;
        let count = |count: usize| HumanCount(count as u64);
        let (rows, dropped, kept) =
            (count(self.labels.rows), count(self.dropped), count(self.labels.rows - self.dropped));
        let place =
            self.groups.map_or("of rows in the index".to_owned(), |groups| format!("in {} groups", count(groups)));
        let pairs = if self.are_pairs { format!("; {} pairs", HumanCount(self.lines)) } else { String::new() };
        let seconds = started.elapsed().as_secs_f64();
        note(format_args!("{rows} rows: {dropped} duplicates {place}, {kept} kept{pairs}; {seconds:.1} s"));
        let beyond = if metric.similarity().is_some() { "more" } else { "less" };
        let are_copies = radius == 0.0 && self.labels.has_texts && self.groups.is_some();
        match self.is_containment {
            _ if are_copies => note("duplicates are the same in NFKC, case-folded, with single spaces between words"),
            true => note(format_args!("they contain {} or more of a row of the index", self.nearness(radius))),
            false => note(format_args!("duplicates have {} or {beyond}; recall {recall}", self.nearness(radius))),
        }
        if self.labels.has_texts && !are_copies {
            note(format_args!(
                "shingles: {shingle}, of the text in NFKC, case-folded, with single spaces between words"
            ));
        }
        if let Some((first, empty)) = self.empty {
            let what = if metric.row_kind() == RowKind::Documents { "empty rows" } else { "zero rows" };
            let (rows, first) = (count(empty), shown(&self.labels.id(first)?, None));
            let fate = if self.is_intake { "are kept, but not stored" } else { "are kept" };
            note(format_args!("note: {what}: {rows}, first {first}. They are like nothing, and {fate}"));
        }
        if !self.examples.is_empty() {
            note("the least alike of those found:");
        }
        self.examples
            .iter()
            .for_each(|(distance, [a, b])| note(format_args!("  {}\n    {a}\n    {b}", self.nearness(*distance))));
        Ok(())
    }
}
