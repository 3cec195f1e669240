//! The input again, without some of its rows: in its own format and order, with every column.

use std::collections::HashSet;
use std::fs;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::format::Compression;
use super::guard::guarded;
use super::kept::{Rows, changed, copy_rows, count_kept, pass};
use super::lines::{Lines, is_blank};
use super::matrix::Matrix;
use super::origin::{Origin, Text};
use super::source::Input;
use super::{Format, ReadOptions, Source, columnar, hdf5, in_file, npy, safetensors, unreadable};
use crate::io::export::Sink;
use crate::types::{IoContext, Result, check_is_local, ensure};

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
    /// `check` is asked before each file whether to go on.
    pub fn write(self, counts: &[usize], mut kept: &[bool], check: impl Fn(u64, u64) -> Result<()>) -> Result<()> {
        ensure!(counts.len() == self.targets.len(), "there are {} files, not {}", self.targets.len(), counts.len());
        for (done, (input, target)) in self.source.inputs.iter().zip(&self.targets).enumerate() {
            let rows = kept.split_off(..counts[done]).ok_or_else(changed)?;
            if let Some(folder) = target.parent().filter(|_| self.is_folder) {
                fs::create_dir_all(folder).doing("create", folder)?;
            }
            let mut sink = Sink::create(target, self.force)?;
            let outcome = guarded(&input.origin.path, || {
                keep(input, rows, &self.source.options, Compression::of_name(target), &mut sink)
            });
            sink.finish(outcome.and_then(|()| check(done as u64 + 1, counts.len() as u64)))?;
        }
        Ok(())
    }
}

fn keep(
    input: &Input,
    rows: Rows,
    options: &ReadOptions,
    compression: Option<Compression>,
    sink: &mut Sink,
) -> Result<()> {
    let (origin, mut file) = (&input.origin, input.origin.open()?);
    if file.metadata().doing("read", &origin.path)?.len() != origin.bytes {
        return Err(changed());
    }
    match origin.format {
        Format::Npy => npy::keep(file, rows, sink),
        Format::Parquet => columnar::keep_parquet(file, rows, sink),
        Format::Arrow => columnar::keep_ipc(file, rows, sink),
        Format::Hdf5 => hdf5::keep(file, rows, options, sink),
        Format::Safetensors => safetensors::keep(file, rows, options, sink),
        Format::Jsonl | Format::Csv | Format::Tsv | Format::Txt => {
            let dropped = dropped_spans(input, origin.text(file)?, rows)?;
            let text = origin.text(origin.open()?)?;
            let counted = input.words.filter(|words| words.rows.is_some());
            let counts = counted.map_or(String::new(), |words| format!("{} {}\n", count_kept(rows), words.dim));
            compressed(sink, compression, |out| copy_text(text, origin, &counts, &dropped, out)).map_err(unreadable)
        }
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

/// Where the rows that are not kept lie in the text, after the line that counts the rows if there is one.
fn dropped_spans(input: &Input, text: Text, rows: Rows) -> Result<Vec<Range<u64>>> {
    let (mut flags, mut dropped, mut counts) = (rows.iter(), Vec::new(), None);
    let mut note = |span| flags.next().map(|is_kept| dropped.extend((!is_kept).then_some(span))).ok_or_else(changed);
    if let Some(profile) = &input.profile {
        profile.spans(text, &mut note)?;
    } else {
        let mut lines = if let Some(words) = input.words { words.lines(text)? } else { Lines::new(text)? };
        let has_blank_rows = input.origin.format == Format::Txt && input.words.is_none();
        counts = Some(0..lines.span.end).filter(|span| !span.is_empty());
        while let Some(line) = lines.next()? {
            if !is_blank(line) || (has_blank_rows && lines.number <= rows.len() as u64) {
                note(lines.span.clone())?;
            }
        }
    }
    dropped.splice(..0, counts);
    if flags.len() == 0 { Ok(dropped) } else { Err(changed()) }
}

fn compressed(
    sink: &mut Sink,
    compression: Option<Compression>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    match compression {
        None => write(sink),
        Some(Compression::Gzip) => {
            let mut out = flate2::write::GzEncoder::new(sink, flate2::Compression::default());
            write(&mut out).and_then(|()| out.try_finish())
        }
        Some(Compression::Zstd) => {
            let mut out = zstd::Encoder::new(sink, 0)?;
            out.include_checksum(true).and_then(|()| write(&mut out)).and_then(|()| out.do_finish())
        }
    }
}

fn copy_text(
    mut text: Text,
    origin: &Origin,
    first_line: &str,
    dropped: &[Range<u64>],
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut write = encoder(out, origin.encoding);
    if origin.has_bom {
        write("\u{feff}".as_bytes())?;
    }
    write(first_line.as_bytes())?;
    let ends = dropped.iter().flat_map(|span| [(span.start, true), (span.end, false)]).chain([(u64::MAX, true)]);
    let mut at = 0;
    for (end, is_kept) in ends {
        let mut last = 0;
        let mut take = |piece: &[u8]| {
            last = piece[piece.len() - 1];
            if is_kept { write(piece) } else { Ok(()) }
        };
        at += pass(&mut text, end.saturating_sub(at), &mut take)?;
        // A CSV parser ends a row between the two bytes of CRLF.
        if last == b'\r' && text.fill_buf()?.starts_with(b"\n") {
            at += pass(&mut text, 1, |piece| if is_kept { write(piece) } else { Ok(()) })?;
        }
    }
    Ok(())
}

/// Writes pieces of UTF-8 in the encoding that they came from. A piece may end inside a character.
fn encoder(out: &mut dyn Write, encoding: &'static Encoding) -> impl FnMut(&[u8]) -> io::Result<()> {
    let mut waiting = Vec::<u8>::new();
    move |bytes| {
        if encoding == UTF_8 {
            return out.write_all(bytes);
        }
        waiting.extend(bytes);
        let text = waiting.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let units = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<u8>>().into();
        out.write_all(&match encoding {
            _ if encoding == UTF_16LE => units(u16::to_le_bytes),
            _ if encoding == UTF_16BE => units(u16::to_be_bytes),
            _ => encoding.encode(text).0,
        })?;
        waiting.drain(..text.len());
        Ok(())
    }
}
