//! What the page shows. `maud` escapes every value, so users' text stays text.

use std::ops::Range;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::chart::{Axis, Chart, Mark, Series};
use crate::Info;
use crate::analysis::{Collisions, Evaluation, Rung, Table, figure};

const STYLE: &str = include_str!("style.css");

impl Evaluation {
    /// The report: advice, plots and tables, in one self-contained page.
    pub fn to_html(&self) -> String {
        let body = html! {
            h1 { "Evaluation of " code { (self.path) } }
            h2 { "Advice" }
            ul #advice { @for line in &self.advice { li { (line) } } }
            @if !self.ladder.is_empty() { (self.measurements()) }
            (section("index", "", None, &facts(&self.info)))
        };
        page(&format!("lshdb eval: {}", self.path), body)
    }

    fn measurements(&self) -> Markup {
        const LADDER: &str = "Each point is one recall asked for. The worst tenth is the mean recall of the queries \
                              that did worst. Times are of single queries on one thread.";
        const CURVE: &str = "How often a query and a row share one hash value, and a whole key in any table. \
                             A search looks further where it must, so it finds more than these candidates.";
        const DRIFT: &str = "A symptom counts as drift when it is large enough to matter, and more than chance.";
        const FAMILIES: &str = "Each at its default sizes, held to one route, the fastest first.";
        html! {
            (section("recall", LADDER, Some(speed(&self.ladder)), &self.ladder_table()))
            @if !self.collisions.is_empty() {
                (section("curve", CURVE, Some(s_curve(&self.collisions)), &self.collision_table()))
            }
            @if let Some(drift) = &self.drift { (section("drift", DRIFT, None, &drift.table())) }
            @if let Some(families) = &self.comparison { (section("families", FAMILIES, None, &families.table())) }
            .pair {
                section #bits {
                    h2 { "Bit balance" }
                    p { "A bit tells most when it is 1 for half of the rows." }
                    (bit_balance(&self.info).render())
                }
                section #buckets {
                    h2 { "Bucket sizes" }
                    p { "Over all tables. Empty buckets (" (self.info.buckets.empty) ") are left out." }
                    (bucket_sizes(&self.info).render())
                }
            }
        }
    }
}

pub fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body { (body) }
        }
    };
    page.into_string()
}

pub fn section(id: &str, note: &str, chart: Option<Chart>, table: &Table) -> Markup {
    let is_number = |column: usize| table.headings.get(column).is_some_and(|heading| heading.starts_with('>'));
    html! {
        section #(id) {
            h2 { (table.title) }
            @if !note.is_empty() { p { (note) } }
            .pair[chart.is_some()] {
                @if let Some(chart) = chart { (chart.render()) }
                .cells { table {
                    @if !table.headings.is_empty() {
                        tr { @for (column, heading) in table.headings.iter().enumerate() {
                            th .number[is_number(column)] { (heading.trim_start_matches('>')) }
                        } }
                    }
                    @for row in &table.rows {
                        tr { @for (column, cell) in row.iter().enumerate() { td .number[is_number(column)] { (cell) } } }
                    }
                } }
            }
        }
    }
}

fn facts(info: &Info) -> Table {
    let Info { family, tables, key_bits, code_bits, .. } = info;
    let kind = match info.shingle.as_ref().zip(info.threshold) {
        Some((shingle, threshold)) => format!("texts or sets, with shingles of {shingle} and bands for {threshold}"),
        None if info.metric == crate::Metric::Hamming => format!("bit strings of {} bits", 8 * info.dim),
        None => format!("of {} dimensions", info.dim),
    };
    let facts = [
        ("rows", format!("{} {kind}, under {}", info.rows, info.metric)),
        ("family", format!("{family}: {tables} tables, {key_bits} key bits, {code_bits} code bits")),
        ("digest", info.digest.to_string()),
        ("kernel", info.kernel.to_owned()),
    ];
    let meta = info.meta.iter().map(|(key, value)| vec![format!("meta {key}"), value.clone()]);
    let rows = facts.into_iter().map(|(name, value)| vec![name.to_owned(), value]).chain(meta);
    Table { title: "The index".to_owned(), headings: Vec::new(), rows: rows.collect() }
}

fn extent(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.filter(|value| value.is_finite()).fold((f64::MAX, f64::MIN), |(low, high), x| (low.min(x), high.max(x)))
}

fn shares(title: &'static str, range: Range<f64>) -> Axis {
    Axis { title, range, label: Box::new(|share| format!("{share:.2}")) }
}

/// Labels the whole numbers alone.
pub fn whole(title: &'static str, range: Range<f64>, value: fn(f64) -> f64) -> Axis {
    let label = move |x: f64| if (x - x.round()).abs() < 1e-6 { value(x.round()).to_string() } else { String::new() };
    Axis { title, range, label: Box::new(label) }
}

fn speed(ladder: &[Rung]) -> Chart {
    let points: Vec<_> = ladder.iter().map(|rung| (rung.recall, 6.0 - rung.microseconds.max(1e-3).log10())).collect();
    let (least_recall, (slowest, fastest)) = (extent(points.iter().map(|p| p.0)).0, extent(points.iter().map(|p| p.1)));
    let (hashed, exact) = points.split_at(points.len() - 1);
    Chart {
        x: shares("recall delivered", (least_recall - 0.05).clamp(0.0, 0.9)..1.005),
        y: whole("queries a second", slowest.floor()..fastest.floor() + 1.0, |power| 10f64.powf(power)),
        series: vec![
            Series { name: "this index", mark: Mark::JoinedDots, colour: 0, points: hashed.to_vec() },
            Series { name: "exact search", mark: Mark::Dots, colour: 1, points: exact.to_vec() },
        ],
    }
}

fn s_curve(groups: &[Collisions]) -> Chart {
    let (low, high) = extent(groups.iter().map(|group| group.distance).chain([0.0]));
    // Distances may have any magnitude, so they are drawn in units of a power of ten.
    let unit = if high > low { 10f64.powf((high - low).log10().floor()) } else { 1.0 };
    let series = |name, mark, colour, odds: fn(&Collisions) -> Option<f64>| {
        let points = groups.iter().filter_map(|group| Some((group.distance / unit, odds(group)?)));
        Series { name, mark, colour, points: points.collect() }
    };
    let measured =
        if groups.iter().any(|group| group.one_value_formula.is_some()) { Mark::Dots } else { Mark::JoinedDots };
    let range = low / unit..(1.05 * high / unit).max(low / unit + 1.0);
    Chart {
        x: Axis { title: "distance", range, label: Box::new(move |x| figure(x * unit)) },
        y: shares("odds", 0.0..1.0),
        series: vec![
            series("one value", measured, 2, |group| Some(group.one_value)),
            series("by formula", Mark::Line, 2, |group| group.one_value_formula),
            series("candidate", measured, 0, |group| Some(group.candidate)),
            series("by formula", Mark::Line, 0, |group| group.candidate_formula),
        ],
    }
}

/// Bars of `width`, side by side from `first`.
pub fn histogram(x: Axis, title: &'static str, counts: &[usize], first: f64, width: f64) -> Chart {
    let most = counts.iter().copied().max().unwrap_or(0).max(1) as f64;
    let points = (0..).zip(counts).map(|(bar, &count)| (first + f64::from(bar) * width, count as f64)).collect();
    let series = vec![Series { name: "", mark: Mark::Bars(width), colour: 0, points }];
    Chart { x, y: whole(title, 0.0..1.05 * most, |count| count), series }
}

fn bit_balance(info: &Info) -> Chart {
    /// Even, so that a half is the middle of a bar.
    const STEPS: usize = 40;
    let (mut counts, width) = ([0; STEPS + 1], 1.0 / STEPS as f64);
    for share in info.bits.iter().flat_map(|word| &word.shares) {
        counts[((share * STEPS as f32).round() as usize).min(STEPS)] += 1;
    }
    histogram(shares("share of ones", -width..1.0 + width), "bits", &counts, -width / 2.0, width)
}

fn bucket_sizes(info: &Info) -> Chart {
    let counts = &info.buckets.histogram;
    histogram(whole("rows in a bucket", 0.0..counts.len().max(1) as f64, f64::exp2), "buckets", counts, 0.0, 1.0)
}
