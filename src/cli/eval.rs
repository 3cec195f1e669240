//! `lshdb eval`

use std::path::PathBuf;

use lshdb::analysis::{EvalOptions, Evaluation, Report};
use lshdb::input::in_file;
use lshdb::{Content, Error, Index, Result, Route};

use crate::cli::output::{Output, note};
use crate::cli::reading::ReadArguments;
use crate::cli::signals::Interruptible;
use crate::cli::source::check_paths;
use crate::cli::{Common, one_of};

#[derive(clap::Args)]
pub struct Arguments {
    /// The index: a file or a store
    index: PathBuf,
    /// A file of queries, or of new rows to check for drift; - for standard input [default: stored rows]
    queries: Option<PathBuf>,
    /// Results for each query
    #[arg(short, default_value_t = EvalOptions::default().k)]
    k: usize,
    #[arg(long, value_name = "SIMILARITY", allow_negative_numbers = true)]
    #[arg(help = format!(
        "Look only for rows of this {} [default: for texts and sets, the index's own]",
        lshdb::Metric::similarities()
    ))]
    threshold: Option<f64>,
    /// The recall to ask for
    #[arg(long, default_value_t = EvalOptions::default().recall)]
    recall: f64,
    /// Exit with status 1 if searches deliver less
    #[arg(long, value_name = "RECALL")]
    min_recall: Option<f64>,
    /// The most queries to use
    #[arg(long, value_name = "N", default_value_t = EvalOptions::default().sample)]
    sample: usize,
    /// Hold the searches to this route
    #[arg(long, value_parser = one_of(Route::ALL, Route::name))]
    route: Option<Route>,
    /// Also build and search every family, on a sample of the rows
    #[arg(long)]
    compare: bool,
    /// First calibrate the index on the queries; this rewrites it
    #[arg(long, requires = "queries")]
    calibrate: bool,
    /// Also write one self-contained page, with plots
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Replace the report if it exists
    #[arg(long, requires = "report")]
    force: bool,
    #[command(flatten)]
    reading: ReadArguments,
}

fn evaluate(asked: &Arguments, common: &Common) -> Result<Evaluation> {
    let mut options = EvalOptions::default();
    (options.k, options.recall, options.min_recall) = (asked.k, asked.recall, asked.min_recall);
    (options.sample, options.route, options.compare) = (asked.sample, asked.route, asked.compare);
    (options.threshold, options.threads) = (asked.threshold, common.threads);

    // Whatever can be refused is refused before calibrating changes the index.
    let mut index = Index::open(&asked.index)?;
    options.check(&index)?;
    let report = asked.report.as_ref().map(|path| {
        check_paths(asked.queries.iter(), path)?;
        Report::at(path, &index, asked.force)
    });
    let report = report.transpose()?;
    let given = asked.queries.as_deref().map(|path| asked.reading.queries(path, &index)?.read_all()).transpose()?;
    let queries = given.as_ref().map(|given| given.batch().map(|batch| batch.content())).transpose()?;
    let name_file = |error| match (&error, &asked.queries) {
        (Error::ZeroQuery { .. } | Error::Dimension { .. }, Some(path)) => in_file(path, error),
        _ => error,
    };

    let progress = Interruptible::install();
    if let Some(queries) = queries.filter(|_| asked.calibrate) {
        let Content::Vectors(queries) = queries else {
            return Err(Error::Input(format!(
                "the odds of {} are known, so it needs no calibrating",
                index.recipe().family
            )));
        };
        index.calibrate(queries, common.threads, progress.clone()).map_err(name_file)?;
        note(format_args!("{}: calibrated; digest {}", asked.index.display(), index.digest()));
    }
    let evaluation = index.eval(queries, &options, progress).map_err(name_file)?;
    report.into_iter().try_for_each(|report| report.write(&evaluation))?;
    Ok(evaluation)
}

/// Returns whether the index passed.
pub fn run(arguments: Arguments, common: &Common) -> Result<bool> {
    let evaluation = evaluate(&arguments, common)?;
    let printed = Output::new(common).analysis(&evaluation, evaluation.tables(), &evaluation.advice);
    // A reader that stopped early must not turn a failure into a pass.
    if evaluation.passed == Some(false) {
        note(format_args!("failed --min-recall: {}", evaluation.advice[0]));
        return Ok(false);
    }
    printed.map(|()| true)
}
