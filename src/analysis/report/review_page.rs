//! What the report of a dedup shows. `maud` escapes every value, so users' text stays text.

use maud::{Markup, html};

use super::chart::Axis;
use super::differences::{compared, spelled};
use super::page::{histogram, page, section, whole};
use super::review::{Example, Review, Row, STEPS};
use crate::analysis::{Table, figure};
use crate::types::{Document, RowKind};

impl Review {
    /// The report: how alike the dropped rows are, their groups, and pairs to judge, in one self-contained page.
    pub fn to_html(&self) -> String {
        let (dropped, groups): (usize, usize) = (self.counts.iter().sum(), self.sizes.values().sum());
        let body = html! {
            h1 { "Duplicates in " code { (self.title) } }
            ul #advice {
                li { (dropped) " of " (self.rows) " rows (" (self.percent(dropped)) ") are dropped, in " (groups) " groups. "
                     (self.counts[0]) " of those " @if self.is_containment { "contain a whole row." } @else { "are copies." } }
                li { "A row is dropped for one with a " (self.measure()) " of " (self.value(self.options.radius.into()))
                     @if self.is_similarity() { " or more" } @else { " or less" }
                     @if self.options.metric.row_kind() == RowKind::Documents { ", over shingles of " (self.options.shingle) } "." }
            }
            @if dropped > 0 && self.options.radius > 0.0 { (self.similarities()) }
            @if dropped > 0 { (self.groups()) }
            (self.examples("threshold", "At the threshold", "The least alike of the rows that are dropped. \
                If these are not duplicates to your eye, be stricter.", self.at_threshold.iter(), "dropped"))
            (self.examples("misses", "Just beyond it", "Some of the most alike that do not count as duplicates. \
                If these are, be more lenient.", self.misses.iter(), ""))
            (self.examples("stricter", "At stricter thresholds", "The least alike that each would still drop.",
                self.stricter.iter().rev().flatten(), "dropped"))
        };
        page(&format!("lshdb dedup: {}", self.title), body)
    }

    fn is_similarity(&self) -> bool {
        self.options.metric.similarity().is_some()
    }

    fn measure(&self) -> &'static str {
        if self.is_containment { "share contained" } else { self.options.metric.similarity().unwrap_or("distance") }
    }

    fn value(&self, distance: f64) -> String {
        label(self.is_similarity(), distance)
    }

    fn percent(&self, rows: usize) -> String {
        format!("{:.1}%", 100.0 * rows as f64 / self.rows.max(1) as f64)
    }

    fn similarities(&self) -> Markup {
        const NOTE: &str = "How alike each dropped row is to the one kept for it; the plot leaves out those that match whole. \
                            A stricter threshold drops about the rows in the table, as it also changes which are kept.";
        let (radius, is_similarity) = (f64::from(self.options.radius), self.is_similarity());
        // Similarities rise to the right, and so do distances.
        let distance =
            move |step: f64| radius * if is_similarity { 1.0 - step / STEPS as f64 } else { step / STEPS as f64 };
        let mut counts = self.counts[1..].to_vec();
        if is_similarity {
            counts.reverse();
        }
        let x = Axis {
            title: self.measure(),
            range: 0.0..STEPS as f64,
            label: Box::new(move |it| label(is_similarity, distance(it))),
        };
        let row = |step: usize| {
            let dropped = self.counts[..=step].iter().sum();
            vec![self.value(radius * step as f64 / STEPS as f64), format!("{dropped}"), self.percent(dropped)]
        };
        let table = Table {
            title: "How alike they are".to_owned(),
            headings: vec![if is_similarity { ">threshold" } else { ">radius" }, ">rows dropped", ">of all"],
            rows: (0..=STEPS).rev().step_by(2).map(row).collect(),
        };
        section("similarities", NOTE, Some(histogram(x, "rows", &counts, 0.0, 1.0)), &table)
    }

    fn groups(&self) -> Markup {
        const NOTE: &str = "A group is a kept row with those that are dropped for it. A very large one is often boilerplate \
                            that outweighs what its rows have of their own.";
        const EXCERPT: usize = 90;
        let mut counts = vec![0; self.sizes.last_key_value().map_or(0, |(size, _)| size.ilog2() as usize).max(4)];
        self.sizes.iter().for_each(|(size, groups)| counts[size.ilog2() as usize - 1] += groups);
        let chart =
            histogram(whole("rows in a group", 1.0..counts.len() as f64 + 1.0, f64::exp2), "groups", &counts, 1.0, 1.0);
        let row = |(size, row): &(usize, Row)| {
            let text = self.document(row).map(spelled).unwrap_or_default();
            let start: String =
                text.split_whitespace().flat_map(|word| word.chars().chain([' '])).take(EXCERPT).collect();
            vec![size.to_string(), self.name(row), start]
        };
        let (title, headings) = ("Group sizes, and the largest groups".to_owned(), vec![">rows", "kept", ""]);
        section("groups", NOTE, Some(chart), &Table { title, headings, rows: self.largest.iter().map(row).collect() })
    }

    fn document(&self, row: &Row) -> Option<&Document> {
        self.shown.get(row)?.as_ref()?.1.as_ref()
    }

    fn name(&self, row: &Row) -> String {
        match (self.shown.get(row), row) {
            (Some(Some((id, _))), _) | (_, Row::Stored(id)) => id.to_string(),
            (_, Row::Given(number)) => number.to_string(),
        }
    }

    fn examples<'a>(
        &self,
        id: &str,
        title: &str,
        note: &str,
        examples: impl Iterator<Item = &'a Example>,
        fate: &str,
    ) -> Markup {
        let examples: Vec<&Example> = examples.collect();
        let role = |side: usize, row: &Row| match row {
            Row::Stored(_) => "in the index",
            Row::Given(_) if side == 0 && !fate.is_empty() => "kept",
            Row::Given(_) => fate,
        };
        html! { @if !examples.is_empty() { section #(id) {
            h2 { (title) }
            p { (note) }
            @for Example { rows, distance } in examples {
                @let texts = self.document(&rows[0]).zip(self.document(&rows[1])).map(|(a, b)| compared([a, b]));
                article {
                    h3 { (self.measure()) " " (self.value((*distance).into())) }
                    @for (side, row) in rows.iter().enumerate() {
                        div {
                            h4 { code { (self.name(row)) } " " span { (role(side, row)) } }
                            @if let Some(texts) = &texts { .text dir="auto" { (texts[side]) } }
                        }
                    }
                }
            }
        } } }
    }
}

/// A distance as the user gave the threshold: as it is, or as a similarity.
fn label(is_similarity: bool, distance: f64) -> String {
    if is_similarity { (((1.0 - distance) * 1e4).round() / 1e4).to_string() } else { figure(distance) }
}
