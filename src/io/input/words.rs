//! Word vectors in text, as GloVe, word2vec and fastText write them: on each line, a word and then its values.

use super::lines::{Lines, in_line, is_blank};
use super::origin::Text;
use super::{BATCH_BYTES, Outline, ReadOptions, Reader};
use crate::io::table::assembler::{Assembler, Row};
use crate::io::table::cells::{Cell, Vectors};
use crate::io::table::choice::{Field, Shape};
use crate::io::table::{Choice, Kind};
use crate::types::limits::MAX_DIM;
use crate::types::{Document, Result, Value, ensure};

const SAMPLE_LINES: usize = 20;
/// Other white space is part of a word.
const SPACES: [char; 2] = [' ', '\t'];

#[derive(Debug, Clone, Copy)]
pub struct Layout {
    pub dim: usize,
    /// What the first line says, where that holds the counts of rows and dimensions.
    pub rows: Option<u64>,
}

fn is_number(text: &str) -> bool {
    text.parse::<f64>().is_ok()
}

fn pieces(line: &str) -> impl DoubleEndedIterator<Item = &str> {
    line.split(SPACES).filter(|piece| !piece.is_empty())
}

impl Layout {
    /// The layout, if most of the first lines are word vectors. Taken for prose, they would be compared by their digits.
    pub fn of(text: Text, options: &ReadOptions) -> Result<Option<Self>> {
        let (mut lines, mut counts, mut sample) = (Lines::new(text)?, None, Vec::new());
        while sample.len() < SAMPLE_LINES
            && let Some(line) = lines.next()?
        {
            let mut pieces = pieces(line).take(MAX_DIM + 2);
            let Some(word) = pieces.next() else { continue };
            let values: Vec<&str> = pieces.collect();
            if let ([dim], None, true) = (&values[..], counts, sample.is_empty())
                && let (Ok(rows), Ok(dim @ 2..)) = (word.parse::<u64>(), dim.parse::<usize>())
            {
                counts = Some((rows, dim));
                continue;
            }
            let dim = if values.iter().all(|value| is_number(value)) { values.len() } else { 0 };
            let has_fractions = values.iter().any(|value| value.contains('.'));
            let is_word = !is_number(word) && !is_number(word.trim_matches(['[', '(', ',', ';']));
            sample.push((dim, is_word && (has_fractions || options.columns.kind == Some(Kind::Vectors))));
        }
        let Some(&(first, _)) = sample.first() else { return Ok(None) };
        let dim = counts.map_or(first, |(_, dim)| dim);
        let fitting = sample.iter().filter(|&&(own, is_word)| own == dim && (is_word || counts.is_some())).count();
        let is_likely = 2 * fitting >= sample.len() && dim >= 2;
        Ok(is_likely.then_some(Layout { dim, rows: counts.map(|(rows, _)| rows) }))
    }

    /// The lines of a text, after the counts if it has them.
    pub fn lines(self, text: Text) -> Result<Lines> {
        let mut lines = Lines::new(text)?;
        while self.rows.is_some() && lines.next()?.is_some_and(is_blank) {}
        Ok(lines)
    }
}

pub fn reader(text: Text, layout: Layout, options: &ReadOptions) -> Result<Reader> {
    let word = Field { role: Some("id".into()), ..Field::new("word", Shape::Text) };
    let choice = Choice::new(&[word, Field::new("vector", Shape::FloatList)], &options.columns)?;
    let (mut assembler, mut lines) = (Assembler::new(choice.clone(), options.columns.id_type), layout.lines(text)?);
    let dim = Some(crate::Rows::new(&[], layout.dim)?.dim());
    Ok(Reader::new(Outline { rows: layout.rows, dim, choice: Some(choice), notes: Vec::new() }, move || {
        let end = lines.span.end + BATCH_BYTES as u64;
        while lines.span.end < end || assembler.waiting == 0 {
            let Some(line) = lines.next()? else { break };
            if !is_blank(line) {
                let added = Line::split(line, layout.dim).and_then(|line| assembler.add(&line));
                added.map_err(|problem| in_line(assembler.rows, lines.number, &problem))?;
            }
        }
        if assembler.waiting > 0 {
            return Ok(Some((assembler.take(), assembler.vectors.rounded)));
        }
        let (expected, found) = (layout.rows.unwrap_or(assembler.rows), assembler.rows);
        ensure!(expected == found, "truncated or altered: its first line counts {expected} words, but it has {found}");
        Ok(None)
    }))
}

struct Line<'a> {
    word: &'a str,
    values: &'a str,
}

impl<'a> Line<'a> {
    /// The values are counted from the end, since a few of GloVe's words hold spaces.
    fn split(line: &'a str, dim: usize) -> Cell<Self> {
        let mut word = line.trim_matches(SPACES);
        let (whole, unequal) =
            (word, || format!("expected a word and {dim} values, found {} in all", pieces(line).count()));
        for _ in 0..dim {
            word = word.rsplit_once(SPACES).ok_or_else(unequal)?.0.trim_end_matches(SPACES);
        }
        if word.rsplit_once(SPACES).is_some_and(|(_, last)| is_number(last)) {
            return Err(unequal());
        }
        Ok(Line { word, values: &whole[word.len()..] })
    }
}

impl Row for Line<'_> {
    fn value(&self, column: usize) -> Cell<Value> {
        Ok(if column == 0 { self.word } else { self.values.trim() }.into())
    }

    fn vector(&self, _: usize, vectors: &mut Vectors) -> Cell<()> {
        pieces(self.values).try_for_each(|value| vectors.push_text(value)).and_then(|()| vectors.end_row())
    }

    fn number(&self, _: usize, _: &mut Vectors) -> Cell<()> {
        Err("it is no single number".into())
    }

    fn set(&self, _: usize) -> Cell<Document> {
        Err("it is no set".into())
    }
}
