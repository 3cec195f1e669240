//! The options that say how to read input files.

use std::path::Path;

use lshdb::input::{Format, Place, ReadOptions, Source, in_file};
use lshdb::table::{IdType, Kind};
use lshdb::{Error, Index, Result};

use crate::cli::one_of;
use crate::cli::output::note;

#[derive(clap::Args)]
#[command(next_help_heading = "Reading files (what is not given is taken where only one reading is likely)")]
pub struct ReadArguments {
    /// The column of ids [default: the one named id]
    #[arg(long, value_name = "NAME")]
    id_column: Option<String>,
    /// Make the ids integers or strings, whatever they are in the file
    #[arg(long, value_name = "TYPE", value_parser = one_of(IdType::ALL, IdType::name))]
    id_type: Option<IdType>,
    /// The column of vectors or bit strings, the columns that they lie across (A,B,C or FIRST..LAST), or a tensor or dataset
    #[arg(long, visible_alias = "tensor", aliases = ["dataset", "bits-column"], value_name = "NAME", group = "column")]
    vector_column: Option<String>,
    /// The column of texts
    #[arg(long, value_name = "NAME", group = "column")]
    text_column: Option<String>,
    /// The column of sets, each a list of strings or integers
    #[arg(long, value_name = "NAME", group = "column")]
    set_column: Option<String>,
    /// The input's format [default: from its name or its first bytes]
    #[arg(long, value_parser = one_of(Format::ALL, Format::name))]
    format: Option<Format>,
    /// What sets the cells of a table apart: one character, or tab
    #[arg(long, value_name = "CHARACTER", value_parser = ReadOptions::parse_delimiter)]
    delimiter: Option<u8>,
    /// Whether the first line of a table names its columns; without names they are numbered from 1
    #[arg(long, value_name = "true|false", hide_possible_values = true)]
    header: Option<bool>,
    /// The encoding of text, such as windows-1252 [default: UTF-8, or that of a byte order mark]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
}

impl ReadArguments {
    pub fn options(&self, kind: Option<Kind>) -> ReadOptions {
        let mut options = ReadOptions::default();
        (options.format, options.delimiter, options.header) = (self.format, self.delimiter, self.header);
        options.encoding = self.encoding.clone();
        let columns = &mut options.columns;
        (columns.id, columns.id_type, columns.kind) = (self.id_column.clone(), self.id_type, kind);
        (columns.vector, columns.text) = (self.vector_column.clone(), self.text_column.clone());
        columns.set = self.set_column.clone();
        options
    }

    /// Opens queries for an index. Their ids are read only if the column is named.
    pub fn queries(&self, path: &Path, index: &Index) -> Result<Source> {
        let mut options = self.options(Some(index.metric().into()));
        (options.are_queries, options.columns.without_ids) = (true, self.id_column.is_none());
        let source = open(&[path], &options)?;
        check_fit(&source, index).map(|()| source)
    }
}

/// Opens inputs, and says what was decided about them.
pub fn open(paths: &[impl AsRef<Path>], options: &ReadOptions) -> Result<Source> {
    Source::open(paths, options).inspect(|source| source.notes().into_iter().for_each(note))
}

pub fn first_path(source: &Source) -> &Path {
    source.paths().next().unwrap_or(Path::new("-"))
}

/// Refuses rows that the index could not hold or be searched with, even if there are none.
pub fn check_fit(source: &Source, index: &Index) -> Result<()> {
    let (expected, found) = (index.dim(), source.dim().unwrap_or(index.dim()));
    let problem = match (index.metric().row_kind(), source.row_kind()) {
        _ if expected == found => return Ok(()),
        (Kind::Documents, _) => "it holds vectors, but the index holds texts or sets".to_owned(),
        (_, Some(Kind::Documents)) => "it holds texts or sets, but the index holds vectors".to_owned(),
        _ => Error::Dimension { expected, found }.to_string(),
    };
    Err(in_file(first_path(source), problem))
}

/// Names the file and the row of a query that was refused, in a piece of a batch that starts at row `start`.
pub fn placed(error: Error, place: Place, start: usize) -> Error {
    match error {
        Error::ZeroQuery { row } => in_file(place.path, Error::ZeroQuery { row: place.row + start as u64 + row }),
        _ => error,
    }
}
