//! The rows that a command is given.

use std::path::{Path, PathBuf};

pub use lshdb::input::check_paths;
use lshdb::input::{ReadOptions, Source, in_file, read_ids_as};
use lshdb::table::{Kind, Payloads};
use lshdb::{Id, Index, Metric, Records, Result, Stage};

use crate::cli::output::note;
use crate::cli::reading::{self, ReadArguments, check_fit, first_path};
use crate::cli::signals::Interruptible;

#[derive(clap::Args)]
pub struct SourceArguments {
    /// Files or folders of vectors, texts or sets, or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// An id for each row: text with one a line, or a .npy array of integers or strings
    #[arg(long, value_name = "FILE", conflicts_with = "id_column")]
    ids: Option<PathBuf>,
    /// Columns to store beside each row, for --where and --select, or all [default: none, or those that the index has]
    #[arg(long, value_name = "COLUMNS|all", value_delimiter = ',')]
    payload: Vec<String>,
}

impl SourceArguments {
    /// More rows for an index.
    pub fn for_index(&self, reading: &ReadArguments, index: &Index) -> Result<Files> {
        let mut options = reading.options(None);
        options.append_to(index)?;
        self.open(options, index.path()).and_then(|files| check_fit(&files.source, index).map(|()| files))
    }

    /// New payloads for rows of an index.
    pub fn for_update(&self, reading: &ReadArguments, index: &Index) -> Result<Files> {
        let mut options = reading.options(None);
        options.update_in(index)?;
        self.open(options, index.path())
    }

    pub fn open(&self, mut options: ReadOptions, output: &Path) -> Result<Files> {
        check_paths(self.inputs.iter().chain(&self.ids), output)?;
        match &self.payload[..] {
            [] => {}
            [all] if all == "all" => options.columns.payloads = Payloads::All,
            names => options.columns.payloads = Payloads::Named(names.to_vec()),
        }
        let files = Files::open(&self.inputs, self.ids.as_deref(), options)?;
        check_paths(files.source.paths().filter(|path| *path != Path::new("-")), output)?;
        if let Some(names) = files.source.left_out() {
            note(format_args!("note: columns left out: {names}; --payload stores them"));
        }
        Ok(files)
    }
}

/// Inputs whose headers have been read, with the ids that another file gives them.
pub struct Files {
    pub source: Source,
    ids: Option<(PathBuf, Vec<Id>)>,
}

impl Files {
    pub fn open(paths: &[PathBuf], ids: Option<&Path>, mut options: ReadOptions) -> Result<Self> {
        options.columns.without_ids = ids.is_some();
        let source = reading::open(paths, &options)?;
        let ids = ids.map(|path| read_ids_as(path, options.columns.id_type).map(|ids| (path.to_owned(), ids)));
        let files = Files { source, ids: ids.transpose()? };
        files.source.rows().map_or(Ok(()), |rows| files.check_ids(rows as usize)).map(|()| files)
    }

    fn check_ids(&self, rows: usize) -> Result<()> {
        let Some((path, ids)) = self.ids.as_ref().filter(|(_, ids)| ids.len() != rows) else { return Ok(()) };
        let heading = ids.first().filter(|_| ids.len() == rows + 1);
        let hint =
            heading.map_or(String::new(), |first| format!("; if {:?} is a heading, remove it", first.to_string()));
        Err(in_file(path, format!("it has {} ids, but the input has {rows} rows{hint}", ids.len())))
    }

    /// Hands `take` every batch. Returns the number of rows in each file.
    pub fn read(&self, progress: &Interruptible, mut take: impl FnMut(Records) -> Result<()>) -> Result<Vec<usize>> {
        let (mut counts, mut done, bytes) = (vec![0; self.source.paths().count()], 0, self.source.bytes());
        let (mut odd_id, mut odd_ids) = (None, 0);
        let rounded = self.source.read_ahead(|mut records, place| {
            let rows = done..done + records.len();
            (counts[place.file], done) = (counts[place.file] + rows.len(), rows.end);
            if let Some((_, ids)) = &self.ids {
                // With too few ids, the rest is only counted, for the message.
                let Some(ids) = ids.get(rows) else { return Interruptible::check_quietly() };
                records.ids = Some(ids.to_vec());
            }
            for odd in records.ids.iter().flatten().filter_map(Id::as_text).filter(|id| Id::parse_int(id).is_none()) {
                odd_id.get_or_insert_with(|| odd.to_owned());
                odd_ids += 1;
            }
            take(records).and_then(|()| progress.check(Stage::Reading, place.bytes, bytes))
        })?;
        self.check_ids(done)?;
        // Among strings that are mostly integers, one that is not is often a missing value.
        if let Some(odd) = odd_id.filter(|_| odd_ids <= done / 2) {
            progress.note(format_args!("note: the ids are stored as strings, because {odd:?} is not a plain integer"));
        }
        if rounded {
            progress.note("note: some values were rounded to float32");
        }
        Ok(counts)
    }
}

/// Texts and sets imply their metric. For vectors, a guess would give wrong neighbours silently.
pub fn metric_for(source: &Source, asked: Option<Metric>) -> Result<Metric> {
    let found = source.row_kind().or(asked.map(Kind::from)).unwrap_or(Kind::Documents);
    let [for_vectors, for_bits, for_sets] = [Kind::Vectors, Kind::Bits, Kind::Documents].map(Kind::metrics);
    let problem = match (found, asked.or(found.implied_metric())) {
        (_, Some(metric))
            if [found, metric.row_kind()] == [Kind::Vectors, Kind::Bits] || found == metric.row_kind() =>
        {
            return Ok(metric);
        }
        (Kind::Documents, Some(metric)) => {
            format!("it holds texts or sets, which are compared by {for_sets}, not by {metric}")
        }
        (_, Some(_)) => format!("it holds {}, and {for_sets} compares texts or sets", found.name()),
        (_, None) => {
            format!(
                "vectors need --metric: {for_vectors}. For bit strings, give {for_bits}. \
                 If it has texts or sets to compare, give {for_sets}"
            )
        }
    };
    Err(in_file(first_path(source), problem))
}
