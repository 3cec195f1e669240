//! The input again, without some of its rows or with two more columns: in its own format and order, with every column.

use std::collections::HashSet;
use std::fs;
use std::io::{BufReader, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::format::Compression;
use super::guard::guarded;
use super::kept::{Rows, changed, copy_rows, count_kept};
use super::matrix::Matrix;
use super::origin::Origin;
use super::source::Input;
use super::text_copy::{self, Target};
use super::{Format, Mark, Marks, ReadOptions, Source, columnar, hdf5, in_file, npy, safetensors, unreadable};
use crate::io::export::Sink;
use crate::types::{IoContext, Pulse, Result, Workers, check_is_local, ensure};

/// Writes a [`Source`] again without some rows. One file goes to a file. Several, or a folder, go to a folder, each
/// under its own name.
pub struct Keeper<'a> {
    source: &'a Source,
    targets: Vec<PathBuf>,
    is_folder: bool,
    force: bool,
    notes: Vec<String>,
}

impl<'a> Keeper<'a> {
    /// Refuses an output that could not be written, before the long work starts.
    pub fn new(source: &'a Source, output: &Path, force: bool) -> Result<Self> {
        check_is_local(output)?;
        let is_folder = source.is_folder || source.inputs.len() > 1;
        ensure!(
            !is_folder || (!output.is_file() && Format::of_name(output).is_none()),
            "the input has several files, so what is kept goes to a folder, not to {}",
            output.display()
        );
        let target = |input: &Input| if is_folder { output.join(&input.relative) } else { output.into() };
        let (targets, mut seen): (Vec<PathBuf>, _) = (source.inputs.iter().map(target).collect(), HashSet::new());
        let inputs: HashSet<PathBuf> = source.paths().filter_map(|path| path.canonicalize().ok()).collect();
        for (target, Input { origin: Origin { format, .. }, .. }) in targets.iter().zip(&source.inputs) {
            ensure!(seen.insert(target), "two inputs would both be kept as {}", target.display());
            ensure!(
                (is_folder || Format::of_name(target).is_none_or(|named| named == *format))
                    && (format.is_text() || Compression::of_name(target).is_none()),
                "what is kept stays in the input's format, {format}, so it cannot be named {}",
                target.display()
            );
            if target.canonicalize().is_ok_and(|target| inputs.contains(&target)) {
                return Err(in_file(target, "an input cannot also be the output"));
            }
            if !is_folder || target.exists() {
                Sink::create(target, force)?;
            }
        }
        let check = |Input { origin, .. }: &Input| {
            let note = guarded(&origin.path, || match origin.format {
                Format::Arrow => columnar::check_keep_ipc(origin.open()?).map(|()| None),
                Format::Hdf5 => hdf5::check_keep(origin.open()?, &source.options),
                Format::Safetensors => safetensors::check_keep(origin.open()?, &source.options),
                _ => Ok(None),
            });
            note.map(|note| note.map(|note| format!("note: {}", in_file(&origin.path, note)))).transpose()
        };
        let notes = source.inputs.iter().filter_map(check).collect::<Result<_>>()?;
        Ok(Keeper { source, targets, is_folder, force, notes })
    }

    /// What will be left out, besides rows.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Writes each file atomically. `counts` has the number of rows in each, and `kept` a flag for every row.
    /// `check` is told now and then how many of the input's bytes are done, and may stop the work.
    pub fn write(self, counts: &[usize], kept: &[bool], check: impl Fn(u64, u64) -> Result<()>) -> Result<()> {
        let options = &self.source.options;
        self.write_each(counts, check, |input, rows, target| {
            keep(input, kept.get(rows).ok_or_else(changed)?, options, target)
        })
    }

    /// As [`Keeper::new`], for [`Keeper::write_marked`].
    pub fn for_marks(source: &'a Source, output: &Path, force: bool) -> Result<Self> {
        for Input { origin, outline, partition, .. } in &source.inputs {
            guarded(&origin.path, || {
                let format = origin.format;
                ensure!(
                    format.has_columns() && format != Format::Txt,
                    "a {format} file has no columns to add the marks to; the lines that dedup prints say the same"
                );
                let names =
                    outline.choice.iter().flat_map(|choice| &choice.names).chain(partition.iter().map(|(key, _)| key));
                let taken = names.into_iter().find(|name| Mark::COLUMNS.contains(&name.as_str()));
                ensure!(taken.is_none(), "it has a column {:?} already", taken.map_or("", String::as_str));
                if format == Format::Jsonl { text_copy::check_mark(origin) } else { Ok(()) }
            })?;
        }
        Keeper::new(source, output, force)
    }

    /// As [`Keeper::write`], but with every row, and its [`Mark`] in two more columns.
    pub fn write_marked(self, counts: &[usize], marks: Marks, check: impl Fn(u64, u64) -> Result<()>) -> Result<()> {
        self.write_each(counts, check, |input, rows, target| {
            let (marks, file) = (Marks { of: &|row| (marks.of)(rows.start + row), ..marks }, input.origin.open()?);
            match input.origin.format {
                Format::Parquet => columnar::keep_parquet(file, &vec![true; rows.len()], Some(marks), target.sink),
                Format::Arrow => columnar::keep_ipc(file, &vec![true; rows.len()], Some(marks), target.sink),
                _ => text_copy::mark(input, rows.len(), marks, target),
            }
        })
    }

    /// `write` gets each file with the numbers of its rows.
    fn write_each(
        &self,
        counts: &[usize],
        check: impl Fn(u64, u64) -> Result<()>,
        write: impl Fn(&Input, Range<usize>, Target) -> Result<()> + Sync,
    ) -> Result<()> {
        ensure!(counts.len() == self.targets.len(), "there are {} files, not {}", self.targets.len(), counts.len());
        let Source { inputs, options, .. } = self.source;
        // HDF5 goes through memory whole.
        let at_once = if inputs.iter().any(|input| input.origin.format == Format::Hdf5) { 1 } else { inputs.len() };
        let workers = Workers::new(options.threads.unwrap_or(1), at_once)?;
        let ends: Vec<usize> =
            counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count) + count)).collect();
        let write_file = |file: usize, pulse: &Pulse| {
            let (Input { origin, .. }, target) = (&inputs[file], &self.targets[file]);
            pulse.check()?;
            if let Some(folder) = target.parent().filter(|_| self.is_folder) {
                fs::create_dir_all(folder).doing("create", folder)?;
            }
            let mut sink = Sink::create(target, self.force)?;
            sink.pulse = pulse.clone();
            let outcome = guarded(&origin.path, || {
                ensure!(origin.open()?.metadata().doing("read", &origin.path)?.len() == origin.bytes, "{}", changed());
                let target = Target { sink: &mut sink, compression: Compression::of_name(target), pulse };
                write(&inputs[file], ends[file] - counts[file]..ends[file], target)
            });
            sink.finish(outcome).and_then(|_| pulse.advance(origin.bytes as usize))
        };
        let bytes = self.source.bytes();
        Pulse::watch(
            |done| check(done as u64, bytes),
            |pulse| workers.stream(inputs.len(), 1, |file| write_file(file.start, pulse), |outcome, _| outcome),
        )
    }
}

fn keep(input: &Input, rows: Rows, options: &ReadOptions, target: Target) -> Result<()> {
    if input.origin.format.is_text() {
        return text_copy::keep(input, rows, target);
    }
    let (origin, mut file, sink) = (&input.origin, input.origin.open()?, target.sink);
    match origin.format {
        Format::Npy => npy::keep(file, rows, sink),
        Format::Parquet => columnar::keep_parquet(file, rows, None, sink),
        Format::Arrow => columnar::keep_ipc(file, rows, None, sink),
        Format::Hdf5 => hdf5::keep(file, rows, options, sink),
        Format::Safetensors => safetensors::keep(file, rows, options, sink),
        format => {
            let matrix = Matrix::of(&mut file, format)?;
            if !matrix.has_lengths {
                let counts = [count_kept(rows), matrix.dim];
                sink.write_all(counts.map(|count| (count as u32).to_le_bytes()).as_flattened()).map_err(unreadable)?;
            }
            file.seek(SeekFrom::Start(matrix.start)).map_err(unreadable)?;
            copy_rows(&mut BufReader::new(file), rows, matrix.row_bytes(), sink)
        }
    }
}
