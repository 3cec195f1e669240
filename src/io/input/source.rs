//! Any number of input files, as one run of rows.

use std::collections::HashSet;
use std::fs::File;
use std::io::Seek;
use std::path::{Path, PathBuf};

use super::delimited::{self, Profile, SharedTypes};
use super::folder::{DataFile, Listing, partition};
use super::guard::guarded;
use super::matrix::Matrix;
use super::options::ReadOptions;
use super::origin::Origin;
use super::{Format, Outline, Reader, columnar, hdf5, in_file, jsonl, lines, npy, packed, safetensors, words};
use crate::io::table::choice::listed;
use crate::io::table::{Choice, Columns, Holds, Kind, Payloads};
use crate::types::{IoContext, Records, Result, Value, ensure};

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
    /// For word vectors in text.
    pub words: Option<words::Layout>,
    pub partition: Vec<(String, Value)>,
    /// Its place in a copy of the input.
    pub relative: PathBuf,
    /// The size of the files before it.
    bytes_before: u64,
}

/// How far a [`Source`] has been read. The default is its start.
#[derive(Default)]
pub struct Cursor {
    file: usize,
    /// That file's reader, and a handle that shares its position.
    open: Option<(Box<Reader>, File)>,
    row: u64,
    rounded: bool,
}

impl Cursor {
    /// Whether any value so far had to be rounded to float32.
    pub fn rounded(&self) -> bool {
        self.rounded
    }
}

/// Files and folders whose headers have been read, and found to agree.
pub struct Source {
    pub(super) inputs: Vec<Input>,
    pub(super) options: ReadOptions,
    /// Whether one folder was named, and nothing else.
    pub(super) is_folder: bool,
    passed_over: Vec<PathBuf>,
    types: SharedTypes,
}

impl Source {
    /// Finds what is wrong with any input's header or columns before the long work starts.
    pub fn open(paths: &[impl AsRef<Path>], options: &ReadOptions) -> Result<Self> {
        let is_folder = matches!(paths, [path] if path.as_ref().is_dir());
        let Listing { files, passed_over } = Listing::of(paths, options)?;
        let (inputs, types) = Default::default();
        let mut source = Source { inputs, options: options.clone(), is_folder, passed_over, types };
        files.into_iter().try_for_each(|file| source.add(file)).map(|()| source)
    }

    fn add(&mut self, DataFile { path, partition, relative }: DataFile) -> Result<()> {
        let options = partition::file_options(&self.options, &partition);
        let origin = Origin::new(path.clone(), &options)?;
        let bytes_before = self.inputs.last().map_or(0, |last| last.bytes_before + last.origin.bytes);
        let mut input = Input {
            origin,
            outline: Outline::default(),
            profile: None,
            words: None,
            partition,
            relative,
            bytes_before,
        };
        guarded(&path, || {
            input.words = input.word_layout(&options)?;
            if input.words.is_none() && input.is_table(&options)? {
                let profile = input.profile.insert(Profile::new(&input.origin, &options)?);
                profile.share(&mut self.types);
            }
            let mut reader = self.reader(&input, input.origin.open()?)?;
            input.outline = reader.outline;
            if input.outline.dim.is_none() {
                input.outline.dim = (reader.next)()?.map(|(records, _)| records.dim);
            }
            self.inputs
                .iter()
                .find(|first| first.outline.dim.is_some())
                .map_or(Ok(()), |first| input.agrees_with(first, &self.options.columns))
        })?;
        self.inputs.push(input);
        Ok(())
    }

    fn reader(&self, input: &Input, file: File) -> Result<Reader> {
        if input.partition.is_empty() {
            return self.file_reader(input, file, &self.options);
        }
        let own = self.file_reader(input, file, &partition::file_options(&self.options, &input.partition))?;
        partition::reader(own, &input.partition, &self.options.columns)
    }

    fn file_reader(&self, input: &Input, mut file: File, options: &ReadOptions) -> Result<Reader> {
        let origin = &input.origin;
        if let Some(layout) = input.words {
            return words::reader(origin.text(file)?, layout, options);
        }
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
        match (origin.format, &input.profile) {
            (_, Some(profile)) => delimited::reader(origin.text(file)?, profile, options, &self.types),
            (Format::Npy, _) if options.columns.kind == Some(Kind::Bits) => packed::reader(file, options),
            (Format::Npy, _) => npy::reader(file, options),
            (Format::Parquet | Format::Arrow, _) => columnar::reader(file, origin.format, options),
            (Format::Jsonl, _) => jsonl::reader(origin.text(file)?, options),
            (Format::Csv | Format::Tsv | Format::Txt, _) => lines::reader(origin.text(file)?, options),
            (Format::Hdf5, _) => hdf5::reader(file, options),
            (Format::Safetensors, _) => safetensors::reader(file, options),
            (format, _) => Ok(Matrix::of(&mut file, format)?.reader(file, None)),
        }
    }

    /// What the rows are, unless no file shows it.
    pub fn row_kind(&self) -> Option<Kind> {
        self.inputs.iter().find_map(Input::row_kind)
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
        let keys = self.inputs.iter().flat_map(|input| &input.partition).map(|(key, _)| &**key);
        let is_read =
            |key| partition::is_payload(key, &self.options.columns) || partition::is_id(key, &self.options.columns);
        let names = names.chain(keys.filter(|key| !is_read(key)));
        Some(listed(names.filter(|name| said.insert(*name)))).filter(|list| !list.is_empty())
    }

    /// Hands `take` every row, a batch at a time. Returns whether any value had to be rounded to float32.
    pub fn read(&self, mut take: impl FnMut(Records, Place) -> Result<()>) -> Result<bool> {
        (0..self.inputs.len()).try_fold(false, |rounded, file| Ok(self.read_file(file, &mut take)? | rounded))
    }

    /// The same for one of the files.
    pub(super) fn read_file<'a>(
        &'a self,
        file: usize,
        mut take: impl FnMut(Records, Place<'a>) -> Result<()>,
    ) -> Result<bool> {
        let mut cursor = Cursor { file, ..Cursor::default() };
        while let Some((records, place)) = self.next_in_file(&mut cursor)? {
            take(records, place)?;
        }
        Ok(cursor.rounded)
    }

    /// The batch at a cursor, which moves past it. After an error the cursor is of no further use.
    pub fn next(&self, cursor: &mut Cursor) -> Result<Option<(Records, Place<'_>)>> {
        while cursor.file < self.inputs.len() {
            if let Some(batch) = self.next_in_file(cursor)? {
                return Ok(Some(batch));
            }
            *cursor = Cursor { file: cursor.file + 1, open: None, row: 0, ..*cursor };
        }
        Ok(None)
    }

    fn next_in_file(&self, cursor: &mut Cursor) -> Result<Option<(Records, Place<'_>)>> {
        let input = &self.inputs[cursor.file];
        let Origin { path, bytes, .. } = &input.origin;
        let (reader, file) = match &mut cursor.open {
            Some(open) => open,
            closed => {
                let file = input.origin.open()?;
                let shared = file.try_clone().doing("read", path)?;
                closed.insert((Box::new(guarded(path, || self.reader(input, shared))?), file))
            }
        };
        let Some((records, rounded)) = guarded(path, &mut reader.next)? else { return Ok(None) };
        let row = cursor.row;
        cursor.row += records.len() as u64;
        cursor.rounded |= rounded;
        let done = match input.outline.rows {
            Some(all) => (*bytes as f64 * cursor.row as f64 / all as f64) as u64,
            None => file.stream_position().doing("read", path)?,
        };
        Ok(Some((records, Place { path, file: cursor.file, row, bytes: input.bytes_before + done.min(*bytes) })))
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
    fn row_kind(&self) -> Option<Kind> {
        match (&self.outline.choice, self.origin.format) {
            (Some(choice), _) => Some(choice.holds.kind()),
            // It has no lines.
            (None, Format::Jsonl) => None,
            (None, Format::Txt) => Some(Kind::Documents),
            (None, _) => Some(Kind::Vectors),
        }
    }

    /// Options that describe a table, or that ask for texts, rule word vectors out.
    fn word_layout(&self, options: &ReadOptions) -> Result<Option<words::Layout>> {
        let Columns { id, vector, text, set, kind, .. } = &options.columns;
        let is_plain = [id, vector, text, set].iter().all(|name| name.is_none()) && options.delimiter.is_none();
        if self.origin.format != Format::Txt
            || !is_plain
            || options.header.is_some()
            || kind.is_some_and(|kind| kind != Kind::Vectors)
        {
            return Ok(None);
        }
        words::Layout::of(self.origin.text(self.origin.open()?)?, options)
    }

    fn is_table(&self, options: &ReadOptions) -> Result<bool> {
        let is_asked = options.delimiter.is_some() || options.columns.vector.is_some();
        Ok(match (self.origin.format, options.columns.kind) {
            (Format::Txt, None) => is_asked || lines::holds_numbers(self.origin.text(self.origin.open()?)?)?,
            (Format::Txt, Some(kind)) => is_asked || kind != Kind::Documents,
            (format, _) => matches!(format, Format::Csv | Format::Tsv),
        })
    }

    fn agrees_with(&self, first: &Input, columns: &Columns) -> Result<()> {
        let (Some(dim), Some(first_dim)) = (self.outline.dim, first.outline.dim) else { return Ok(()) };
        let other = first.origin.path.display();
        let are_documents = [self, first].map(|input| Some(input.row_kind()? == Kind::Documents));
        ensure!(
            !matches!(are_documents, [Some(a), Some(b)] if a != b),
            "of this file and {other}, only one holds vectors"
        );
        ensure!(dim == first_dim, "its rows have {dim} dimensions, but those of {other} have {first_dim}");
        let [own, firsts] = [self, first].map(|input| input.outline.choice.as_ref());
        let has_ids = |choice: Option<&Choice>| {
            choice.is_some_and(|choice| choice.id.is_some())
                || self.partition.iter().any(|(key, _)| partition::is_id(key, columns))
        };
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
