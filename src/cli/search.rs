//! `lshdb search` and `lshdb neighbors`

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use lshdb::input::Source;
use lshdb::{
    Content, Cursor, Document, Explanation, Found, Id, Index, Io, Metric, OpenOptions, Payload, Progress, ProgressBars,
    Query, Records, Result, Route, Stage,
};
use serde::Serialize;

use crate::cli::common::selection;
use crate::cli::fetching::FetchArguments;
use crate::cli::filter::FilterArguments;
use crate::cli::output::{JsonIds, Output, excerpt, note};
use crate::cli::reading::{ReadArguments, placed};
use crate::cli::{Common, key_value, one_of, to_meta};

#[derive(clap::Args)]
pub struct Arguments {
    /// The file or store
    index: PathBuf,
    /// A file or folder of one query or many, or - for standard input
    #[arg(required_unless_present_any = ["id", "text", "hex"])]
    queries: Option<PathBuf>,
    /// Use the stored row with this id as the query, and leave it out of the results; may be repeated
    #[arg(long, conflicts_with = "queries")]
    id: Vec<String>,
    /// Use this text as the query; may be repeated
    #[arg(long, conflicts_with_all = ["queries", "id"], allow_hyphen_values = true)]
    text: Vec<String>,
    /// Use this bit string as the query; may be repeated
    #[arg(long, conflicts_with_all = ["queries", "id", "text"])]
    hex: Vec<String>,
    /// Give the page that follows this cursor, which a search with the same query and options gave
    #[arg(long, value_name = "CURSOR")]
    after: Option<Cursor>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    fetching: FetchArguments,
    #[command(flatten)]
    reading: ReadArguments,
}

#[derive(clap::Args)]
pub struct NeighborsArguments {
    /// The file or store
    index: PathBuf,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Options {
    /// Results for each query [default: 10, or with --radius or --threshold, all]
    #[arg(short)]
    k: Option<usize>,
    /// Find the rows at this distance or less
    #[arg(long, value_name = "DISTANCE", allow_negative_numbers = true)]
    radius: Option<f32>,
    #[arg(long, value_name = "SIMILARITY", allow_negative_numbers = true)]
    #[arg(help = format!("Find the rows with this {} or more", Metric::similarities()))]
    threshold: Option<f64>,
    #[command(flatten)]
    filter: FilterArguments,
    /// Give the nearest rows of each of the nearest groups of rows that share a value in this column; -k counts groups
    #[arg(long, value_name = "COLUMN")]
    group_by: Option<String>,
    /// Rows for each group [default: 1]
    #[arg(long, value_name = "N", requires = "group_by")]
    group_size: Option<usize>,
    /// Choose results that are far from each other too (MMR): from 0, a plain search, to 1
    #[arg(long, value_name = "0..1", conflicts_with = "group_by")]
    diversity: Option<f64>,
    /// The nearest rows that --diversity chooses from [default: five times -k]
    #[arg(long, value_name = "N", requires = "diversity")]
    candidates: Option<usize>,
    /// Let a stored row that is the query be among its own results
    #[arg(long)]
    include_self: bool,
    /// Payload columns to show with each result, or all
    #[arg(long, value_name = "COLUMNS|all", value_delimiter = ',')]
    select: Vec<String>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    query_id: Option<serde_json::Value>,
    ids: Vec<serde_json::Value>,
    distances: &'a [f32],
    #[serde(skip_serializing_if = "Option::is_none")]
    payloads: Option<Vec<serde_json::Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<serde_json::Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    explain: Option<Explanation>,
}

struct Session {
    index: Index,
    query: Query,
    output: Output,
    json_ids: JsonIds,
    answered: u64,
    /// Whether the queries are all the index's rows. Their ids are then written as its own, and they get no cursors.
    is_graph: bool,
}

pub fn run(arguments: Arguments, common: &Common) -> Result<()> {
    let mut session = Session::new(&arguments.index, arguments.fetching.options(), &arguments.options, common)?;
    session.query.after.extend(arguments.after);
    // An empty batch has the options checked, even if there are no queries.
    session.answer(Records::new(session.index.dim()).batch()?.content(), None)?;
    match &arguments.queries {
        Some(path) => session.answer_file(&arguments.reading.queries(path, &session.index)?),
        None if !arguments.hex.is_empty() => arguments.hex.iter().try_for_each(|text| session.answer_hex(text)),
        None if arguments.text.is_empty() => {
            let ids: Vec<Id> = arguments.id.iter().map(|text| session.index.id_from_text(text)).collect();
            session.write(&session.index.search_ids(&ids, &session.query)?, None)
        }
        None => session.answer(arguments.text.into_iter().map(Document::Text).collect::<Vec<_>>()[..].into(), None),
    }
}

pub fn neighbors(arguments: NeighborsArguments, common: &Common) -> Result<()> {
    /// Rows whose answers are written together.
    const AT_ONCE: usize = 1024;
    let mut session = Session::new(&arguments.index, OpenOptions::default(), &arguments.options, common)?;
    // A bar would be drawn into the middle of results that go to the same terminal.
    if !std::io::stdout().is_terminal() {
        session.query = session.query.progress(ProgressBars::default());
    }
    let mut neighbors = session.index.neighbors(&session.query)?;
    session.is_graph = true;
    loop {
        let (ids, found): (Vec<Id>, Vec<Found>) = neighbors.by_ref().take(AT_ONCE).collect::<Result<_>>()?;
        if ids.is_empty() {
            return Ok(());
        }
        session.write(&found, Some(&ids))?;
    }
}

impl Session {
    fn new(path: &Path, opening: OpenOptions, options: &Options, common: &Common) -> Result<Self> {
        let (warm, io, expect) = (options.warm, options.io, to_meta(&options.expect)?);
        let index = OpenOptions { warm, io, expect, lazy: opening.lazy && !warm, ..opening }.open(path)?;
        let mut query = Query::default().recall(options.recall).threads(common.threads);
        (query.k, query.radius, query.threshold) = (options.k, options.radius, options.threshold);
        (query.exact, query.route, query.explain) = (options.exact, options.route, options.explain);
        (query.group_by, query.group_size) = (options.group_by.clone(), options.group_size);
        (query.filter, query.select) = (options.filter.filter()?, selection(&options.select));
        (query.diversity, query.candidates) = (options.diversity, options.candidates);
        query.include_self = options.include_self;
        let (json_ids, output) = (JsonIds::of(&index), Output::new(common));
        Ok(Session { index, query, output, json_ids, answered: 0, is_graph: false })
    }

    fn answer_hex(&mut self, text: &str) -> Result<()> {
        let metric = self.index.metric();
        if metric.row_kind() != lshdb::RowKind::Bits {
            return Err(lshdb::Error::Input(format!("--hex is for bit strings, and the index is under {metric}")));
        }
        let values = lshdb::bits::to_values(&lshdb::bits::bytes_of(&text.into())?);
        self.answer(lshdb::Rows::new(&values, values.len())?.into(), None)
    }

    fn answer_file(&mut self, source: &Source) -> Result<()> {
        /// Results held in memory before they are written.
        const RESULTS_AT_ONCE: usize = 1 << 20;
        let each = self
            .query
            .most_results()
            .unwrap_or(usize::MAX)
            .saturating_mul(self.query.group_size.unwrap_or(1))
            .clamp(1, self.index.len().max(1));
        let at_once = (RESULTS_AT_ONCE / each).max(64);
        let (bars, total, mut before) = (ProgressBars::default(), source.bytes(), 0);
        let answer = |records: Records, place: lshdb::input::Place| {
            let (rows, bytes) = (records.len(), place.bytes.saturating_sub(before));
            for start in (0..rows).step_by(at_once) {
                // A bar would be drawn into the middle of results that go to the same terminal.
                if !std::io::stdout().is_terminal() {
                    let (bars, at) = (bars.clone(), move |done| before + bytes * (start as u64 + done) / rows as u64);
                    self.query =
                        self.query.clone().progress(move |_, done, _| bars.report(Stage::Searching, at(done), total));
                }
                let range = start..rows.min(start + at_once);
                let ids = records.ids.as_ref().map(|ids| &ids[range.clone()]);
                self.answer(records.batch()?.content().slice(range), ids)
                    .map_err(|error| placed(error, place, start))?;
            }
            before = place.bytes;
            Ok(())
        };
        source.read(answer).map(drop)
    }

    fn answer(&mut self, queries: Content, ids: Option<&[Id]>) -> Result<()> {
        let is_several = self.answered + queries.len() as u64 > 1;
        if is_several && !self.query.after.is_empty() {
            return Err(lshdb::Error::Input("a cursor belongs to one query, but there are several".into()));
        }
        self.write(&self.index.search_batch(queries, &self.query)?, ids)
    }

    /// `ids` are those of the queries.
    fn write(&mut self, found: &[Found], ids: Option<&[Id]>) -> Result<()> {
        let (first, is_graph) = (self.answered, self.is_graph);
        self.answered += found.len() as u64;
        let cursor = |found: &Found| found.cursor().filter(|_| !is_graph).map(|it| it.to_string());
        let id_of = |query: u64| ids.map(|ids| &ids[(query - first) as usize]);
        if self.output.is_json {
            let object =
                |payload: &Payload| payload.iter().map(|(name, value)| (name.clone(), value.to_json())).collect();
            for (found, query) in found.iter().zip(first..) {
                self.output.json(&Line {
                    query,
                    query_id: id_of(query).map(|id| match is_graph {
                        false => lshdb::Value::from(id.clone()).to_json(),
                        true => self.json_ids.value(id),
                    }),
                    ids: found.ids.iter().map(|id| self.json_ids.value(id)).collect(),
                    distances: &found.distances,
                    payloads: found.payloads.as_ref().map(|payloads| payloads.iter().map(object).collect()),
                    groups: found.groups.as_ref().map(|groups| groups.iter().map(lshdb::Value::to_json).collect()),
                    cursor: cursor(found),
                    explain: found.explanation(),
                })?;
            }
        } else if !found.is_empty() {
            let names = (first..).map(|query| id_of(query).map_or(query.to_string(), Id::to_string));
            self.tables(&found.iter().zip(names).collect::<Vec<_>>())?;
        }
        self.output.flush()?;
        if let ([only], 0, false) = (found, first, self.output.is_json) {
            cursor(only).into_iter().for_each(|cursor| note(format_args!("for the next page: --after {cursor}")));
        }
        Ok(())
    }

    fn tables(&mut self, answers: &[(&Found, String)]) -> Result<()> {
        let mut lines = Vec::new();
        for (found, query) in answers {
            for (rank, (id, distance)) in found.ids.iter().zip(&found.distances).enumerate() {
                let mut line = vec![query.clone(), (rank + 1).to_string(), id.to_string(), format!("{distance:?}")];
                line.extend(found.groups.iter().map(|groups| groups[rank].to_string()));
                if self.index.holds_documents() {
                    line.push(self.index.get_document(id)?.as_ref().map(excerpt).unwrap_or_default());
                }
                let payload = found.payloads.iter().flat_map(|payloads| &payloads[rank]);
                lines.push(line.into_iter().chain(payload.map(|(_, value)| value.to_string())).collect());
            }
        }
        let payload = answers.iter().find_map(|(found, _)| found.payloads.as_ref()?.first());
        let headings =
            [">query", ">rank", "id", "distance"].into_iter().chain(self.query.group_by.as_ref().map(|_| "group"));
        let headings = headings.chain(self.index.holds_documents().then_some("row"));
        let headings: Vec<&str> = headings.chain(payload.into_iter().flatten().map(|(name, _)| &**name)).collect();
        self.output.table(&headings, lines)?;
        let explained: Vec<_> =
            answers.iter().filter_map(|(found, query)| Some(explained(query, found.explanation()?))).collect();
        if explained.is_empty() { Ok(()) } else { self.output.table(&EXPLAINED, explained) }
    }
}

const EXPLAINED: [&str; 9] = [
    ">query",
    "route",
    ">buckets",
    ">candidates",
    ">rows read",
    ">hashing µs",
    ">scanning µs",
    ">measuring µs",
    "filter",
];

fn explained(query: &str, Explanation { work, microseconds: time, .. }: Explanation) -> Vec<String> {
    let counts = [work.buckets, work.candidates, work.rows_read].map(|count| count.to_string());
    let filter = work.filter.map_or("none".to_owned(), |filter| filter.to_string());
    let times = [time.hashing, time.scanning, time.measuring].map(|time| format!("{time:.1}"));
    [query.to_string(), work.route.to_string()].into_iter().chain(counts).chain(times).chain([filter]).collect()
}
