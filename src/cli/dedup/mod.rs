//! `lshdb dedup`

mod outputs;
mod report;
mod rows;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Instant;

use indicatif::HumanCount;
use lshdb::analysis::{self, Review};
use lshdb::input::ReadOptions;
use lshdb::table::Payloads;
use lshdb::{Containment, Content, Shingle, Sifted, Stage, without_secrets};
use lshdb::{DedupOptions, Deduper, Duplicates, Error, Index, Intake, Matches, Metric, Pair, Records, Result, RowKind};

use self::outputs::{Copy, Verdict};
use self::report::{Labels, Report};
use self::rows::{Origin, Rows};
use crate::cli::output::note;
use crate::cli::reading::{ReadArguments, check_fit};
use crate::cli::signals::Interruptible;
use crate::cli::source::{check_paths, metric_for};
use crate::cli::{Common, one_of};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("nearness").required(true), group = clap::ArgGroup::new("output").multiple(true))]
pub struct Arguments {
    /// Files or folders of texts, sets or vectors, - for standard input, or one index
    #[arg(required = true, value_name = "INPUT_OR_INDEX")]
    inputs: Vec<PathBuf>,
    #[arg(long, value_name = "SIMILARITY", group = "nearness", allow_negative_numbers = true)]
    #[arg(help = format!("Rows are near-duplicates from this {} up", Metric::similarities()))]
    threshold: Option<f64>,
    /// Rows are near-duplicates at this distance or less
    #[arg(long, value_name = "DISTANCE", group = "nearness", allow_negative_numbers = true)]
    radius: Option<f32>,
    /// With --against: drop the rows that have at least this share of the shingles of one of the index's rows
    #[arg(long, value_name = "SHARE", group = "nearness", requires = "against", allow_negative_numbers = true)]
    contains: Option<f64>,
    /// Needed for files of vectors: cosine or l2; for bit strings, hamming
    #[arg(long, value_parser = one_of(Metric::ALL, Metric::name))]
    metric: Option<Metric>,
    /// For texts: char:N+, char:N or word:N [default: the index's, or char:5+; with --contains, runs of words]
    #[arg(long)]
    shingle: Option<Shingle>,
    /// The odds that a pair right at the threshold is found
    #[arg(long, default_value_t = DedupOptions::DEFAULT_RECALL)]
    recall: f64,
    /// List every pair, in place of the dropped rows
    #[arg(long)]
    pairs: bool,
    /// Write the input without its duplicates, in its own format and order; for several files, to a folder
    #[arg(long, value_name = "OUT", group = "output")]
    keep: Option<PathBuf>,
    /// Write every row in the same way, with the columns duplicate_of and group_size added
    #[arg(long, value_name = "OUT", group = "output")]
    mark: Option<PathBuf>,
    /// Write a page of HTML with the similarities, the group sizes, and pairs at the threshold side by side
    #[arg(long, value_name = "FILE", group = "output")]
    report: Option<PathBuf>,
    /// Of near rows, keep the one with the greatest value in this column [default: the earliest]
    #[arg(long, value_name = "COLUMN", conflicts_with = "against")]
    prefer: Option<String>,
    /// Find the rows that are in this index already, in place of those that are like each other
    #[arg(long, value_name = "INDEX")]
    against: Option<PathBuf>,
    /// Drop what this store or an earlier row has, and append the rest in one commit; it is made if it is not there
    #[arg(long, value_name = "STORE", conflicts_with_all = ["against", "pairs", "contains"])]
    into: Option<PathBuf>,
    /// With --into: columns to store beside each row, or all [default: those that the store has]
    #[arg(long, value_name = "COLUMNS|all", value_delimiter = ',', requires = "into")]
    payload: Vec<String>,
    /// With --into: a new row whose id the store has already replaces that row
    #[arg(long, requires = "into")]
    upsert: bool,
    /// An id for each row: text with one a line, or a .npy array
    #[arg(long, value_name = "FILE", conflicts_with = "id_column")]
    ids: Option<PathBuf>,
    /// Seeds every random choice
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Replace the outputs of --keep, --mark and --report if they exist
    #[arg(long, requires = "output")]
    force: bool,
    #[command(flatten)]
    reading: ReadArguments,
}

impl Arguments {
    fn check_paths(&self) -> Result<()> {
        let outputs = || [&self.keep, &self.mark, &self.report, &self.into].into_iter().flatten();
        for (number, output) in outputs().enumerate() {
            check_paths(self.inputs.iter().chain(&self.ids).chain(&self.against), output)?;
            let place = |path: &PathBuf| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
            if outputs().take(number).any(|other| place(other) == place(output)) {
                return Err(Error::Input(format!("{} is named for two outputs", without_secrets(output))));
            }
        }
        Ok(())
    }

    /// `other` is the index of `--against` or `--into`.
    fn reading(&self, other: Option<&Index>, common: &Common) -> Result<ReadOptions> {
        let mut reading = self.reading.options(self.metric.or(other.map(Index::metric)).map(Into::into));
        (reading.threads, reading.memory) = (Some(common.threads), common.memory);
        reading.columns.payloads = match &self.payload[..] {
            [] => Payloads::None,
            [all] if all == "all" => Payloads::All,
            names => Payloads::Named(names.to_vec()),
        };
        other.filter(|_| self.into.is_some()).map_or(Ok(()), |store| reading.append_to(store)).map(|()| reading)
    }

    fn options(&self, rows: &Rows, other: Option<&Index>, common: &Common) -> Result<DedupOptions> {
        let recipe = other.or(rows.index()).map(Index::recipe);
        let asked = self.metric.or(recipe.map(|recipe| recipe.metric));
        let metric = match &rows.origin {
            Origin::Files(files) => metric_for(&files.source, asked)?,
            Origin::Index(index) => asked.unwrap_or(index.metric()),
        };
        let given = self.contains.map(|share| (1.0 - share) as f32).or(self.radius).unwrap_or_default();
        let radius = self.threshold.map_or(Ok(given), |least| metric.radius_for(least))?;
        if self.shingle.is_some() && metric.row_kind() != RowKind::Documents {
            return Err(Error::Input("--shingle is for texts, and the rows are vectors".into()));
        }
        let mut options = DedupOptions::new(metric, radius);
        (options.recall, options.seed, options.threads) = (self.recall, self.seed, common.threads);
        options.memory = common.memory;
        options.shingle = self.shingle.or(recipe.and_then(|recipe| recipe.shingle)).unwrap_or_default();
        // What is contained is counted from the index's texts, and not from its hashes, so any shingle will do.
        other.filter(|_| self.contains.is_none()).map_or(Ok(()), |index| index.check_compares_by(&options))?;
        Ok(options)
    }
}

/// Hears only whether to stop.
fn without_bar(_: Stage, _: u64, _: u64) -> ControlFlow<()> {
    Interruptible::check_quietly().map_or(ControlFlow::Break(()), ControlFlow::Continue)
}

/// What the rows were compared with, and what came of it.
enum Found {
    Among(Box<Duplicates>),
    Against(Index, Matches),
    Into(Box<Sifted>),
}

/// Takes some rows, and the number of the first.
type MatchRows = dyn FnMut(Content, usize) -> Result<Matches>;

/// One run, as far as the rows have been read.
struct Run<'a> {
    rows: &'a Rows,
    options: &'a DedupOptions,
    progress: Interruptible,
    labels: Labels,
    /// The rows of each file.
    counts: Vec<usize>,
}

pub fn run(arguments: Arguments, common: &Common) -> Result<()> {
    let started = Instant::now();
    arguments.check_paths()?;
    // A store that does not open is either made, or refused, once the input has been checked.
    let store = arguments.into.as_ref().and_then(|path| Index::open(path).ok());
    let other = arguments.against.as_ref().map(Index::open).transpose()?.or(store);
    let reading = arguments.reading(other.as_ref(), common)?;
    let rows = Rows::open(&arguments.inputs, arguments.ids.as_deref(), arguments.prefer.clone(), reading)?;
    let mut options = arguments.options(&rows, other.as_ref(), common)?;
    if let Origin::Files(files) = &rows.origin {
        other.iter().try_for_each(|index| check_fit(&files.source, index))?;
        let named_files = files.source.paths().filter(|path| path.is_file());
        arguments.report.iter().try_for_each(|report| check_paths(named_files.clone(), report))?;
        if let Some(names) = files.source.left_out().filter(|_| arguments.into.is_some()) {
            note(format_args!("note: columns left out: {names}; --payload stores them"));
        }
    }
    let progress = Interruptible::install();
    let copy = |path: &Option<PathBuf>, is_marked| {
        path.as_ref().map(|path| Copy::new(&rows, path, is_marked, arguments.force, common)).transpose()
    };
    let (keeper, marker) = (copy(&arguments.keep, false)?, copy(&arguments.mark, true)?);
    let page = |path| analysis::Report::beside(path, other.as_ref().or(rows.index()), arguments.force);
    let page = arguments.report.as_ref().map(page).transpose()?;

    let contained = arguments.contains.zip(other.as_ref());
    let prepare =
        |(share, index): (f64, &Index)| index.containment(share, arguments.shingle, &options, progress.clone());
    let containment = contained.map(prepare).transpose()?;
    if let Some([first, others @ ..]) = containment.as_ref().map(Containment::shingles) {
        options.shingle = *first;
        if !others.is_empty() {
            let others = Vec::from_iter(others.iter().map(Shingle::to_string)).join(" and ");
            progress.note(format_args!("note: by their spaces, some of the index's rows are cut by {others} instead"));
        }
    }

    let mut run = Run { rows: &rows, options: &options, progress, labels: Labels::new(&options), counts: Vec::new() };
    let found = match (&arguments.into, other) {
        (Some(path), _) => run.for_store(path)?,
        (None, Some(index)) => run.against(index, containment, arguments.pairs)?,
        (None, None) => run.among_themselves()?,
    };
    // Files are written before any result, so that a reader who stops early, as `head` does, cannot prevent them; and
    // before the commit, after which a second run would find every row in the store.
    let Run { progress, labels, counts, .. } = run;
    let kept = found.verdict().kept(labels.rows)?;
    keeper.map_or(Ok(()), |keeper| keeper.write_kept(&counts, &kept, &progress))?;
    marker.map_or(Ok(()), |marker| marker.write_marked(&counts, found.verdict(), &labels, &progress))?;
    let found = found.commit(&arguments, &progress)?;
    if let Some(page) = page {
        page.write_review(&found.review(&arguments, &rows, &options, &labels, &progress)?)?;
    }
    // The bar ends with this, and leaves the terminal to the results.
    drop(progress);

    let mut report = Report::new(&options, arguments.pairs, common);
    (report.is_containment, report.is_intake) = (arguments.contains.is_some(), arguments.into.is_some());
    found.print(&mut report, labels, kept.iter().filter(|&&is_kept| !is_kept).count())?;
    report.finish(started)?;
    let written = [
        ("the rows that are kept are", &arguments.keep),
        ("the marked rows are", &arguments.mark),
        ("the report is", &arguments.report),
    ];
    for (what, path) in written {
        path.iter().for_each(|path| note(format_args!("{what} in {}", without_secrets(path))));
    }
    Ok(())
}

impl Run<'_> {
    /// Returns the ranks of any values to prefer the rows by.
    fn read(&mut self, mut take: impl FnMut(&Records, usize) -> Result<()>) -> Result<Option<Vec<lshdb::Value>>> {
        let Run { rows, progress, labels, counts, .. } = self;
        let prefer;
        (*counts, prefer) =
            rows.read(progress, |records| take(&records, labels.rows).and_then(|()| labels.add(&records)))?;
        labels.finish().map(|()| prefer)
    }

    fn among_themselves(&mut self) -> Result<Found> {
        // Without rows there may be no dimension, and any will do.
        let dim = self.rows.dim().unwrap_or(*self.options.metric.row_kind().dims().start());
        let mut deduper = Deduper::new(dim, self.options)?.rereading().progress(self.progress.clone());
        let prefer = self.read(|records, _| deduper.add(records.batch()?.content()))?;
        let found = deduper.finish_rereading(prefer.as_deref(), |again| {
            self.rows.read_again(|records| again.add(records.batch()?.content()))
        });
        Ok(Found::Among(Box::new(found?)))
    }

    fn against(&mut self, index: Index, containment: Option<Containment>, all_pairs: bool) -> Result<Found> {
        const ROWS_AT_ONCE: usize = 2048;
        let (options, mut all) = (self.options, Matches::default());
        let mut matches: Box<MatchRows> = match containment {
            Some(containment) => Box::new(move |rows, first| containment.matches(rows, first, all_pairs)),
            None => {
                let mut matcher = index.matcher(options, all_pairs)?;
                Box::new(move |rows, first| matcher.matches(rows, first, without_bar))
            }
        };
        self.read(|records, first| {
            for start in (0..records.len()).step_by(ROWS_AT_ONCE) {
                let piece = records.batch()?.content().slice(start..records.len().min(start + ROWS_AT_ONCE));
                let found = matches(piece, first + start)?;
                all.rows.extend(found.rows);
                all.empty_rows.extend(found.empty_rows);
                Interruptible::check_quietly()?;
            }
            Ok(())
        })?;
        Ok(Found::Against(index, all))
    }

    fn for_store(&mut self, path: &Path) -> Result<Found> {
        let unknown = || Error::Input("the input has no rows, so the length of its vectors is not known".into());
        let dim = self.rows.dim().or((self.options.metric.row_kind() == RowKind::Documents).then_some(0));
        let dim = dim.or_else(|| Index::open(path).ok().map(|index| index.dim())).ok_or_else(unknown)?;
        let mut intake = Intake::open(path, dim, self.options)?.progress(self.progress.clone());
        let prefer = self.read(|records, _| intake.add(records.batch()?))?;
        Ok(Found::Into(Box::new(intake.finish(prefer.as_deref())?)))
    }
}

impl Found {
    fn verdict(&self) -> Verdict<'_> {
        match self {
            Found::Among(found) => Verdict::Among(found),
            Found::Against(_, matches) => Verdict::Matched(matches),
            Found::Into(sifted) => Verdict::Matched(sifted.matches()),
        }
    }

    fn commit(self, arguments: &Arguments, progress: &Interruptible) -> Result<Outcome> {
        let sifted = match self {
            Found::Among(found) => return Ok(Outcome::Among(found)),
            Found::Against(index, matches) => return Ok(Outcome::Matched(index, matches)),
            Found::Into(sifted) => sifted,
        };
        let (matches, (committed, index)) = (sifted.matches().clone(), sifted.commit(arguments.upsert)?);
        let [appended, replaced, rows] =
            [committed.appended, committed.replaced, index.len()].map(|it| HumanCount(it as u64));
        progress.note(format_args!(
            "{}: {appended} rows appended, {replaced} replaced; it has {rows}",
            index.path().display()
        ));
        Ok(Outcome::Matched(index, matches))
    }
}

/// The same once any commit is made.
enum Outcome {
    Among(Box<Duplicates>),
    Matched(Index, Matches),
}

impl Outcome {
    fn review(
        &self,
        arguments: &Arguments,
        rows: &Rows,
        options: &DedupOptions,
        labels: &Labels,
        progress: &Interruptible,
    ) -> Result<Review> {
        let more = if arguments.inputs.len() > 1 { " and others" } else { "" };
        let title = format!("{}{more}", without_secrets(&arguments.inputs[0]));
        let mut review = match self {
            Outcome::Among(found) => Review::of_duplicates(&title, found)?,
            Outcome::Matched(index, found) => {
                Review::of_matches(&title, (index, arguments.contains.is_some()), options, labels.rows, &found.rows)?
            }
        };
        let mut done = 0;
        rows.read_again(|mut records| {
            records.ids = Some((done..done + records.len()).map(|row| labels.id(row)).collect::<Result<_>>()?);
            done += records.len();
            review.show(records.batch()?);
            progress.check(Stage::Reading, done as u64, labels.rows as u64)
        })?;
        Ok(review)
    }

    fn print(self, report: &mut Report, labels: Labels, dropped: usize) -> Result<()> {
        let found = match self {
            Outcome::Among(found) => found,
            Outcome::Matched(index, Matches { rows, empty_rows, .. }) => {
                report.count(labels, dropped, empty_rows.into_iter());
                // After a commit, "nothing was written" would be untrue. A second signal still ends the process.
                let go_on = if report.is_intake { || Ok(()) } else { Interruptible::check_quietly };
                return rows
                    .into_iter()
                    .try_for_each(|one| go_on().and_then(|()| report.across(&index, &one.id, one.row, one.distance)));
            }
        };
        report.count(labels, dropped, found.empty_rows());
        let mut leader = None;
        report.groups = Some(found.dropped().filter(|pair| leader.replace(pair.a) != Some(pair.a)).count());
        let are_pairs = report.are_pairs;
        let mut write =
            |Pair { a, b, distance, .. }| Interruptible::check_quietly().and_then(|()| report.within(a, b, distance));
        if are_pairs {
            found.pairs_with_progress(without_bar, write)
        } else {
            found.dropped().try_for_each(|pair| found.check().and_then(|()| write(pair)))
        }
    }
}
