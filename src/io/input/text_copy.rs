//! A file of text again, byte for byte but for the rows that it loses or the cells that it gains.

use std::io::{self, BufRead, Write};
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::format::Compression;
use super::kept::{Rows, changed, count_kept, pass};
use super::lines::{Lines, is_blank};
use super::origin::{Origin, Text};
use super::source::Input;
use super::{Format, Mark, Marks, unreadable};
use crate::io::export::Sink;
use crate::types::{Error, Pulse, Result, ensure};

/// Where a file is written, and how.
pub struct Target<'a> {
    pub sink: &'a mut Sink,
    pub compression: Option<Compression>,
    pub pulse: &'a Pulse,
}

pub fn keep(input: &Input, rows: Rows, target: Target) -> Result<()> {
    let origin = &input.origin;
    let dropped = dropped_spans(input, origin.text(origin.open()?)?, rows, target.pulse)?;
    let counted = input.words.filter(|words| words.rows.is_some());
    let counts = counted.map_or(String::new(), |words| format!("{} {}\n", count_kept(rows), words.dim));
    let pulse = target.pulse;
    rewrite(origin, target, |text, write| {
        write(counts.as_bytes())?;
        let ends = dropped.iter().flat_map(|span| [(span.start, true), (span.end, false)]).chain([(u64::MAX, true)]);
        let mut at = 0;
        for (end, is_kept) in ends {
            let mut last = 0;
            let mut take = |piece: &[u8]| {
                last = piece[piece.len() - 1];
                if is_kept { write(piece) } else { pulse.check().map_err(io::Error::other) }
            };
            at += pass(text, end.saturating_sub(at), &mut take)?;
            // A CSV parser ends a row between the two bytes of CRLF.
            if last == b'\r' && text.fill_buf()?.starts_with(b"\n") {
                at += pass(text, 1, |piece| if is_kept { write(piece) } else { Ok(()) })?;
            }
        }
        Ok(())
    })
}

/// Where the rows that are not kept lie in the text, after the line that counts the rows if there is one.
fn dropped_spans(input: &Input, text: Text, rows: Rows, pulse: &Pulse) -> Result<Vec<Range<u64>>> {
    let (mut flags, mut dropped, mut counts) = (rows.iter(), Vec::new(), None);
    let mut note = |span| {
        dropped.extend((!flags.next().ok_or_else(changed)?).then_some(span));
        pulse.check()
    };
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

/// Refuses JSON Lines whose rows are bare texts or lists, as far as the first shows that.
pub fn check_mark(origin: &Origin) -> Result<()> {
    let mut lines = Lines::new(origin.text(origin.open()?)?)?;
    while closing_brace(&mut lines)?.is_some_and(|place| place.is_none()) {}
    Ok(())
}

/// Where the object on the next line ends, unless that is blank. `None` at the end of the file.
fn closing_brace(lines: &mut Lines) -> Result<Option<Option<u64>>> {
    let Some(line) = lines.next()? else { return Ok(None) };
    if is_blank(line) {
        return Ok(Some(None));
    }
    let after = line.trim_end().strip_suffix('}').map(|inside| line.len() - inside.len());
    let problem = || Error::Input(format!("line {} is no object, so it can take no more members", lines.number));
    Ok(Some(Some(lines.text_end() - after.ok_or_else(problem)? as u64)))
}

pub fn mark(input: &Input, rows: usize, marks: Marks, target: Target) -> Result<()> {
    // Where each row ends, and the cells that it lacks; before those, the header.
    let (origin, mut ends) = (&input.origin, Vec::<(u64, usize)>::new());
    let mut note = |end: u64, lacking: usize| target.pulse.check().map(|()| ends.push((end, lacking)));
    let (text, mut has_header) = (origin.text(origin.open()?)?, false);
    if let Some(profile) = &input.profile {
        has_header = profile.row_ends(text, &mut note)?;
    } else {
        let mut lines = Lines::new(text)?;
        while let Some(place) = closing_brace(&mut lines)? {
            place.map_or(Ok(()), |place| note(place, 0))?;
        }
    }
    ensure!(ends.len() == rows + usize::from(has_header), "{}", changed());
    let added = |number: usize, lacking: usize| {
        let Some(delimiter) = input.profile.as_ref().map(|it| it.delimiter()) else { return marks.in_json(number) };
        match number.checked_sub(usize::from(has_header)) {
            Some(row) => marks.in_cells(row, delimiter).map(|cells| delimiter.to_string().repeat(lacking) + &cells),
            None => Ok(Mark::COLUMNS.map(|name| format!("{delimiter}{name}")).concat()),
        }
    };
    rewrite(origin, target, |text, write| {
        let mut at = 0;
        for (number, &(end, lacking)) in ends.iter().enumerate() {
            at += pass(text, end.saturating_sub(at), &mut *write)?;
            write(added(number, lacking).map_err(io::Error::other)?.as_bytes())?;
        }
        pass(text, u64::MAX, write).map(drop)
    })
}

/// Has `copy` take the text in UTF-8, and write what is to go to the target in the text's own encoding.
fn rewrite(
    origin: &Origin,
    Target { sink, compression, pulse }: Target,
    copy: impl FnOnce(&mut Text, &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()>,
) -> Result<()> {
    let mut text = origin.text(origin.open()?)?;
    let write = |out: &mut dyn Write| {
        let mut encode = encoder(out, origin.encoding);
        if origin.has_bom {
            encode("\u{feff}".as_bytes())?;
        }
        copy(&mut text, &mut |bytes| pulse.check().map_err(io::Error::other).and_then(|()| encode(bytes)))
    };
    compressed(sink, compression, write).map_err(unreadable)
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
