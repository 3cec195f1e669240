//! Any number of input files, as one run of rows.

use std::collections::HashSet;
use std::fs::File;
use std::io::Seek;
use std::path::{Path, PathBuf};

use super::delimited::{DelimitedReader, Profile, SharedTypes};
use super::guard::guarded;
use super::origin::{Origin, files_under};
use super::{Format, Outline, Reader, columnar, hdf5, in_file, jsonl, lines, matrix, npy, safetensors};
use crate::table::choice::listed;
use crate::table::{Choice, Columns, Holds, Kind, Payloads};
use crate::types::{IoContext, Records, Result, check_is_local, ensure};

/// How to read input files. Most need none of this.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The columns of a table. In HDF5 and safetensors, `vector` names the array.
    pub columns: Columns,
    /// In place of the format that a file's name or first bytes give.
    pub format: Option<Format>,
    /// What sets a table's cells apart, in place of what its first lines show.
    pub delimiter: Option<u8>,
    /// Whether a table starts with the names of its columns, in place of what its first lines show.
    pub header: Option<bool>,
    /// The encoding of text that has no byte order mark, as browsers name it; by default UTF-8.
    pub encoding: Option<String>,
    /// The rows are queries: an array with one axis is one of them, and an ann-benchmarks file gives `test`.
    pub are_queries: bool,
    /// Payloads that are text even where CSV has digits alone, as [`Index::text_columns`](crate::Index::text_columns)
    /// lists them for an append.
    pub text_payloads: Vec<String>,
    /// A member that a line of JSON lacks is [`Value::Absent`](crate::Value::Absent) and not null, as an upsert needs.
    pub marks_absent: bool,
}

/// Where a batch comes from.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Place<'a> {
    /// Its file.
    pub path: &'a Path,
    /// The number of that file.
    pub file: usize,
    /// The number of its first row in that file.
    pub row: u64,
    /// About how many of the [bytes](Source::bytes) have been read with it.
    pub bytes: u64,
}

pub(super) struct Input {
    pub origin: Origin,
    pub outline: Outline,
    /// For a table in text, whose types take a whole pass to learn.
    pub profile: Option<Profile>,
}

/// Files and folders whose headers have been read, and found to agree.
pub struct Source {
    pub(super) inputs: Vec<Input>,
    pub(super) options: ReadOptions,
    /// The one folder that was named, if that is all.
    pub(super) folder: Option<PathBuf>,
    passed_over: Vec<PathBuf>,
    types: SharedTypes,
}

impl Source {
    /// Finds what is wrong with any input's header or columns before the long work starts.
    pub fn open(paths: &[impl AsRef<Path>], options: &ReadOptions) -> Result<Self> {
        let folder =
            if let [path] = paths { Some(path.as_ref().to_owned()).filter(|path| path.is_dir()) } else { None };
        let (inputs, passed_over, types) = Default::default();
        let mut source = Source { inputs, options: options.clone(), folder, passed_over, types };
        for path in paths.iter().map(AsRef::as_ref) {
            check_is_local(path)?;
            let files = files_under(path, options.format, &mut source.passed_over)?;
            ensure!(!files.is_empty(), "{} holds no file in a format that lshdb reads", path.display());
            if let Some(other) = files.iter().find(|file| Format::of_name(file) != Format::of_name(&files[0])) {
                let files =
                    listed([&files[0], other].map(|file| file.file_name().unwrap_or_default().to_string_lossy()));
                return Err(in_file(path, format!("it holds files of two formats, {files}; choose one with --format")));
            }
            files.into_iter().try_for_each(|file| source.add(Origin::new(file, options)?))?;
        }
        Ok(source)
    }

    fn add(&mut self, origin: Origin) -> Result<()> {
        let path = origin.path.clone();
        let mut input = Input { origin, outline: Outline::default(), profile: None };
        guarded(&path, || {
            if input.is_table(&self.options)? {
                let profile = input.profile.insert(Profile::new(&input.origin, &self.options)?);
                profile.share(&mut self.types);
            }
            let mut reader = self.reader(&input, input.origin.open()?)?;
            input.outline = reader.outline();
            if input.outline.dim.is_none() {
                input.outline.dim = reader.next()?.map(|records| records.dim);
            }
            self.inputs
                .iter()
                .find(|first| first.outline.dim.is_some())
                .map_or(Ok(()), |first| input.agrees_with(first))
        })?;
        self.inputs.push(input);
        Ok(())
    }

    pub(super) fn reader(&self, input: &Input, file: File) -> Result<Box<dyn Reader>> {
        let (origin, options) = (&input.origin, &self.options);
        let Columns { id, vector, text, set, payloads, .. } = &options.columns;
        if !origin.format.has_columns() {
            let has_names = matches!(origin.format, Format::Hdf5 | Format::Safetensors);
            ensure!(
                [id, text, set].iter().all(|name| name.is_none())
                    && !matches!(payloads, Payloads::Named(_))
                    && (has_names || vector.is_none()),
                "a {} file holds vectors alone, and has no columns to choose; ids can come from --ids FILE",
                origin.format
            );
        }
        Ok(match (origin.format, &input.profile) {
            (_, Some(profile)) => Box::new(DelimitedReader::new(origin.text(file)?, profile, options, &self.types)?),
            (Format::Npy, _) => Box::new(npy::reader(file, options)?),
            (Format::Parquet | Format::Arrow, _) => Box::new(columnar::reader(file, origin.format, options)?),
            (Format::Jsonl, _) => Box::new(jsonl::JsonlReader::new(origin.text(file)?, options)?),
            (Format::Csv | Format::Tsv | Format::Txt, _) => {
                Box::new(lines::TextReader::new(origin.text(file)?, options)?)
            }
            (Format::Hdf5, _) => Box::new(hdf5::Hdf5Reader::new(file, options)?),
            (Format::Safetensors, _) => Box::new(safetensors::reader(file, options)?),
            (format, _) => Box::new(matrix::reader(file, format)?),
        })
    }

    /// The length of each vector, or 0 for texts and sets. Lists have none if there are no rows.
    pub fn dim(&self) -> Option<usize> {
        self.inputs.iter().find_map(|input| input.outline.dim)
    }

    /// The number of rows, if the formats say it beforehand.
    pub fn rows(&self) -> Option<u64> {
        self.inputs.iter().map(|input| input.outline.rows).sum()
    }

    /// The size of all files.
    pub fn bytes(&self) -> u64 {
        self.inputs.iter().map(|input| input.origin.bytes).sum()
    }

    /// The files, in the order in which they are read.
    pub fn paths(&self) -> impl Iterator<Item = &Path> + Clone {
        self.inputs.iter().map(|input| &*input.origin.path)
    }

    /// What was decided for the user: the columns taken, and the lines and files passed over. Each is said once.
    pub fn notes(&self) -> Vec<String> {
        let (mut notes, mut said) = (Vec::new(), HashSet::new());
        for Input { origin, outline, .. } in &self.inputs {
            let new = outline.choice.iter().map(Choice::to_string).chain(outline.notes.iter().cloned());
            notes.extend(
                new.filter(|note| said.insert(note.clone())).map(|note| in_file(&origin.path, note).to_string()),
            );
        }
        let names = self.passed_over.iter().map(|path| path.to_string_lossy());
        notes.extend((names.len() > 0).then(|| format!("note: not read, by their names: {}", listed(names))));
        notes
    }

    /// The names of the columns that are not read, as a list for a message, if there are any.
    pub fn left_out(&self) -> Option<String> {
        let mut said = HashSet::new();
        let names = self.inputs.iter().flat_map(|input| &input.outline.choice).flat_map(Choice::left_out);
        Some(listed(names.filter(|name| said.insert(*name)))).filter(|list| !list.is_empty())
    }

    /// Hands `take` every row, a batch at a time. Returns whether any value had to be rounded to float32.
    pub fn read(&self, mut take: impl FnMut(Records, Place) -> Result<()>) -> Result<bool> {
        let (mut rounded, mut before) = (false, 0);
        for (number, input) in self.inputs.iter().enumerate() {
            let (Origin { path, bytes, .. }, mut file) = (&input.origin, input.origin.open()?);
            // The two handles share their position.
            let shared = file.try_clone().doing("read", path)?;
            let (mut reader, mut row) = (guarded(path, || self.reader(input, shared))?, 0);
            while let Some(records) = guarded(path, || reader.next())? {
                let rows = records.len() as u64;
                let done = match input.outline.rows {
                    Some(all) => (*bytes as f64 * (row + rows) as f64 / all as f64) as u64,
                    None => file.stream_position().doing("read", path)?,
                };
                take(records, Place { path, file: number, row, bytes: before + done.min(*bytes) })?;
                row += rows;
            }
            (rounded, before) = (rounded | reader.rounded(), before + bytes);
        }
        Ok(rounded)
    }

    /// Every row at once.
    pub fn read_all(&self) -> Result<Records> {
        let mut all = Records::new(self.dim().unwrap_or(0));
        let take = |records, _: Place| {
            all.append(records);
            Ok(())
        };
        self.read(take).map(|_| all)
    }
}

impl Input {
    fn is_table(&self, options: &ReadOptions) -> Result<bool> {
        let is_asked = options.delimiter.is_some() || options.columns.vector.is_some();
        Ok(match (self.origin.format, options.columns.kind) {
            (Format::Txt, None) => is_asked || lines::holds_numbers(self.origin.text(self.origin.open()?)?)?,
            (Format::Txt, Some(kind)) => is_asked || kind == Kind::Vectors,
            (format, _) => matches!(format, Format::Csv | Format::Tsv),
        })
    }

    fn agrees_with(&self, first: &Input) -> Result<()> {
        let (Some(dim), Some(first_dim)) = (self.outline.dim, first.outline.dim) else { return Ok(()) };
        let other = first.origin.path.display();
        ensure!((dim == 0) == (first_dim == 0), "of this file and {other}, only one holds vectors");
        ensure!(dim == first_dim, "its rows have {dim} dimensions, but those of {other} have {first_dim}");
        let [own, firsts] = [self, first].map(|input| input.outline.choice.as_ref());
        let has_ids = |choice: Option<&Choice>| choice.is_some_and(|choice| choice.id.is_some());
        ensure!(has_ids(own) == has_ids(firsts), "of this file and {other}, only one has a column of ids");
        if let [Some(own), Some(firsts)] = [own, firsts].map(dimension_names) {
            let is_reordered = own != firsts && own.iter().collect::<HashSet<_>>() == firsts.iter().collect();
            ensure!(!is_reordered, "its columns are in another order than in {other}; name them with --vector-column");
        }
        Ok(())
    }
}

fn dimension_names(choice: Option<&Choice>) -> Option<Vec<&String>> {
    let Choice { names, holds: Holds::Dimensions(columns), .. } = choice? else { return None };
    Some(columns.iter().map(|&column| &names[column]).collect())
}
