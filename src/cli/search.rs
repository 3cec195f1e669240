//! `lshdb search`

use std::path::{Path, PathBuf};

use lshdb::input::{VectorFile, in_file};
use lshdb::{
    Error, Explanation, Found, Index, Io, OpenOptions, Progress, ProgressBars, Query, Result, Route, Rows, Stage,
};
use serde::Serialize;

use crate::output::{JsonIds, Output};
use crate::{Common, key_value, one_of, to_meta};

const DEFAULT_K: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// The file or store
    index: PathBuf,
    /// A .npy file of one query or many, or - for standard input
    #[arg(required_unless_present = "id")]
    queries: Option<PathBuf>,
    /// Use the stored row with this id as the query; may be repeated
    #[arg(long, conflicts_with = "queries")]
    id: Vec<String>,
    /// Results for each query [default: 10, or with --radius, all]
    #[arg(short)]
    k: Option<usize>,
    /// Find the rows at this distance or less
    #[arg(long, value_name = "DISTANCE", allow_negative_numbers = true)]
    radius: Option<f32>,
    /// Show each query's route, buckets, candidates, rows read and time in each stage
    #[arg(long)]
    explain: bool,
    /// The expected share of the true results that come back
    #[arg(long, default_value_t = Query::DEFAULT_RECALL)]
    recall: f64,
    /// Measure every row
    #[arg(long, conflicts_with_all = ["recall", "route"])]
    exact: bool,
    /// Take this route even where another is cheaper; for diagnosis
    #[arg(long, value_parser = one_of(Route::ALL, Route::name))]
    route: Option<Route>,
    /// Refuse an index without this metadata; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    expect: Vec<(String, String)>,
    /// Read the whole index into the page cache first
    #[arg(long)]
    warm: bool,
    /// Map the file, or copy and check every read
    #[arg(long, default_value_t = Io::Mmap, value_parser = one_of(Io::ALL, Io::name))]
    io: Io,
}

#[derive(Serialize)]
struct Line<'a> {
    query: u64,
    ids: Vec<serde_json::Value>,
    distances: &'a [f32],
    #[serde(skip_serializing_if = "Option::is_none")]
    explain: Option<Explanation>,
}

struct Session {
    index: Index,
    query: Query,
    output: Output,
    json_ids: JsonIds,
    answered: u64,
}

pub fn run(arguments: Arguments, common: &Common) -> Result<()> {
    let mut options = OpenOptions::default();
    (options.warm, options.io, options.expect) = (arguments.warm, arguments.io, to_meta(&arguments.expect)?);
    let index = options.open(&arguments.index)?;
    let (query, most_results) = match (arguments.k, arguments.radius) {
        (None, Some(radius)) => (Query::within(radius), index.len()),
        (Some(k), Some(radius)) => (Query::nearest(k).radius(radius), k),
        (k, None) => (Query::nearest(k.unwrap_or(DEFAULT_K)), k.unwrap_or(DEFAULT_K)),
    };
    let mut query = query.recall(arguments.recall).threads(common.threads);
    if arguments.explain {
        query = query.explain();
    }
    if let Some(route) = arguments.route.or(arguments.exact.then_some(Route::Exact)) {
        query = query.route(route);
    }
    let mut session = Session { json_ids: JsonIds::of(&index), index, query, output: Output::new(common), answered: 0 };
    match &arguments.queries {
        Some(path) => session.answer_file(path, most_results),
        None => session.answer_ids(&arguments.id),
    }
}

impl Session {
    fn answer_ids(&mut self, ids: &[String]) -> Result<()> {
        let mut values = Vec::new();
        for text in ids {
            let id = self.index.id_from_text(text);
            values.extend(self.index.get(&id)?.ok_or_else(|| Error::Input(format!("no row has the id {text:?}")))?);
        }
        self.answer(Rows::new(&values, self.index.dim())?).map_err(|error| match error {
            Error::ZeroQuery { row } => {
                Error::Input(format!("the row with the id {:?} is all zeros, so it has no cosine", ids[row as usize]))
            }
            _ => error,
        })
    }

    fn answer_file(&mut self, path: &Path, k: usize) -> Result<()> {
        /// Results held in memory before they are written.
        const RESULTS_AT_ONCE: usize = 1 << 20;
        let mut file = VectorFile::open(path)?;
        let (total, dim, bars) = (file.rows(), file.dim(), ProgressBars::default());
        let at_once = (RESULTS_AT_ONCE / k.clamp(1, self.index.len().max(1))).max(64);
        let name_file = |error, first: u64| match error {
            Error::ZeroQuery { row } => in_file(path, Error::ZeroQuery { row: first + row }),
            Error::Dimension { .. } => in_file(path, error),
            _ => error,
        };
        // An empty batch has the options and the dimension checked, even if the file has no rows.
        self.answer(Rows::new(&[], dim)?).map_err(|error| name_file(error, 0))?;
        while let Some(rows) = file.next_batch()? {
            for values in rows.values().chunks(at_once * dim) {
                let first = self.answered;
                // A bar would be drawn into the middle of results that go to the same terminal.
                if !std::io::IsTerminal::is_terminal(&std::io::stdout()) {
                    let bars = bars.clone();
                    self.query = self
                        .query
                        .clone()
                        .progress(move |_, done, _| bars.report(Stage::Searching, first + done, total));
                }
                self.answer(Rows::new(values, dim)?).map_err(|error| name_file(error, first))?;
            }
        }
        Ok(())
    }

    fn answer(&mut self, rows: Rows) -> Result<()> {
        let found = self.index.search_batch(rows, &self.query)?;
        let numbered = found.iter().zip(self.answered..);
        self.answered += rows.len() as u64;
        if self.output.is_json {
            for (found @ Found { ids, distances, .. }, query) in numbered {
                self.output.json(&Line {
                    query,
                    ids: ids.iter().map(|id| self.json_ids.value(id)).collect(),
                    distances,
                    explain: found.explanation(),
                })?;
            }
        } else if !found.is_empty() {
            let lines = numbered.clone().flat_map(|(found, query)| {
                let results = found.ids.iter().zip(&found.distances).zip(1..);
                results.map(move |((id, distance), rank)| {
                    vec![query.to_string(), format!("{rank}"), id.to_string(), format!("{distance:?}")]
                })
            });
            self.output.table(&[">query", ">rank", "id", "distance"], lines)?;
            let explained: Vec<_> =
                numbered.filter_map(|(found, query)| Some(explained(query, found.explanation()?))).collect();
            if !explained.is_empty() {
                self.output.table(&EXPLAINED, explained)?;
            }
        }
        self.output.flush()
    }
}

const EXPLAINED: [&str; 8] =
    [">query", "route", ">buckets", ">candidates", ">rows read", ">hashing µs", ">scanning µs", ">measuring µs"];

fn explained(query: u64, Explanation { work, microseconds: time, .. }: Explanation) -> Vec<String> {
    let counts = [work.buckets, work.candidates, work.rows_read].map(|count| count.to_string());
    let times = [time.hashing, time.scanning, time.measuring].map(|time| format!("{time:.1}"));
    [query.to_string(), work.route.to_string()].into_iter().chain(counts).chain(times).collect()
}
