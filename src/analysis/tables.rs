//! Results as tables of text, the same on a terminal and in the report.

use super::{Collisions, Comparison, Contender, Drift, Evaluation, Odds, Plan, Rung, Sign, figure};

/// A table for people to read.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Table {
    /// What it shows.
    pub title: String,
    /// One a column. Those of columns of numbers start with `>`.
    pub headings: Vec<&'static str>,
    /// The cells.
    pub rows: Vec<Vec<String>>,
}

fn odds(odds: f64) -> String {
    if odds > 0.0 && odds < 1e-4 { format!("{odds:.1e}") } else { format!("{odds:.4}") }
}

impl Plan {
    /// The sizes, the odds of near and far pairs, and the S-curve.
    pub fn tables(&self) -> Vec<Table> {
        let row = |name: &str, pair: &Odds| {
            vec![name.to_owned(), figure(pair.at), odds(pair.one_value), odds(pair.one_table), odds(pair.candidate)]
        };
        let table = |title: &str, rows| Table {
            title: title.to_owned(),
            headings: vec!["", self.measure, ">one value", ">one table", ">candidate"],
            rows,
        };
        let facts = [
            ("key bits", Some(self.key_bits.to_string())),
            ("tables", Some(self.tables.to_string())),
            ("band width", self.band_width.map(figure)),
            ("candidates", self.expected_candidates.map(|count| format!("{count:.0} of {} far rows", self.rows))),
        ];
        let facts = facts.into_iter().filter_map(|(name, value)| Some(vec![name.to_owned(), value?]));
        let pairs = [("near", self.near), ("far", self.far)];
        let tables = [
            Table { title: format!("A plan for {}", self.family), headings: Vec::new(), rows: facts.collect() },
            table("Odds of a collision", pairs.iter().filter_map(|(name, pair)| Some(row(name, &(*pair)?))).collect()),
            table("The S-curve", self.curve.iter().map(|pair| row("", pair)).collect()),
        ];
        tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
    }
}

const SEARCH: [&str; 8] =
    [">recall", ">worst tenth", ">found nothing", "route", ">buckets", ">candidates", ">rows read", ">µs a query"];

fn search_cells(rung: &Rung) -> impl Iterator<Item = String> {
    let counts = [rung.buckets, rung.candidates, rung.rows_read].map(|count| format!("{count:.0}"));
    let shares = [rung.recall, rung.worst_tenth, rung.found_nothing].map(|share| format!("{share:.3}"));
    shares.into_iter().chain([rung.route.to_string()]).chain(counts).chain([format!("{:.1}", rung.microseconds)])
}

impl Evaluation {
    /// Everything that was measured.
    pub fn tables(&self) -> Vec<Table> {
        let optional = [self.drift.as_ref().map(Drift::table), self.comparison.as_ref().map(Comparison::table)];
        let tables = [self.collision_table(), self.ladder_table()].into_iter().chain(optional.into_iter().flatten());
        tables.filter(|table| !table.rows.is_empty()).collect()
    }

    pub(super) fn ladder_table(&self) -> Table {
        let source = if self.stored_queries { "stored rows" } else { "queries" };
        let row = |rung: &Rung| [rung.asked.to_string()].into_iter().chain(search_cells(rung)).collect();
        let threshold = self.threshold.map(|least| format!(" and a similarity of {least} or more")).unwrap_or_default();
        Table {
            title: format!("Recall and cost at k = {}{threshold}, over {} {source}", self.k, self.queries),
            headings: [&[">asked"], &SEARCH[..]].concat(),
            rows: self.ladder.iter().map(row).collect(),
        }
    }

    pub(super) fn collision_table(&self) -> Table {
        let row = |group: &Collisions| {
            let shares =
                [Some(group.one_value), group.one_value_formula, Some(group.candidate), group.candidate_formula];
            [figure(group.distance), group.pairs.to_string()]
                .into_iter()
                .chain(shares.into_iter().flatten().map(odds))
                .collect()
        };
        let mut headings = vec![">distance", ">pairs", ">one value", ">by formula", ">candidate", ">by formula"];
        if self.collisions.iter().all(|group| group.one_value_formula.is_none()) {
            headings.retain(|&heading| heading != ">by formula");
        }
        Table { title: "Odds of a collision".to_owned(), headings, rows: self.collisions.iter().map(row).collect() }
    }
}

impl Drift {
    pub(super) fn table(&self) -> Table {
        let row = |sign: &Sign| {
            let verdict = match sign {
                Sign { drifted: true, .. } => "drift",
                _ if sign.size > sign.limit => "may be chance",
                _ => "none",
            };
            vec![
                sign.symptom.to_string(),
                format!("{:.3}", sign.size),
                format!("{:.2}", sign.limit),
                verdict.to_owned(),
            ]
        };
        Table {
            title: "Drift from the stored rows".to_owned(),
            headings: vec!["symptom", ">size", ">matters above", "verdict"],
            rows: self.signs.iter().map(row).collect(),
        }
    }
}

impl Comparison {
    pub(super) fn table(&self) -> Table {
        let row = |one: &Contender| {
            let build = [format!("{:.1}", one.build_seconds), format!("{:.1}", one.bytes as f64 / 1e6)];
            [one.name()].into_iter().chain(search_cells(&one.search)).chain(build).collect()
        };
        Table {
            title: format!("The families on a sample of {} rows", self.rows),
            headings: [&["family"], &SEARCH[..], &[">build s", ">MB"]].concat(),
            rows: self.contenders.iter().map(row).collect(),
        }
    }
}
