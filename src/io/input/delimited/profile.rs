//! What one pass over a table shows: the types of its columns, and so which to take.

use std::ops::Range;

use super::class::Class;
use super::dialect::Dialect;
use super::types::{Counts, SharedTypes, Type};
use crate::io::input::ReadOptions;
use crate::io::input::origin::{Origin, Text};
use crate::io::table::choice::{Field, Shape};
use crate::io::table::{Choice, Holds, Kind};
use crate::types::{Error, Result, ensure};

/// What spreadsheets call a last row of sums.
const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];

pub struct Profile {
    pub(super) dialect: Dialect,
    pub(super) choice: Choice,
    pub(super) rows: u64,
    has_text_ids: bool,
    /// Whether the vectors' numbers have.
    pub(super) has_decimal_commas: bool,
    /// Whether the bit strings are integers, and not hex.
    pub(super) has_decimal_bits: bool,
    /// Whether any column has a comma that can only be a decimal one.
    has_commas: bool,
    payloads: Vec<ColumnStats>,
}

/// What a column's cells have shown so far.
#[derive(Clone, Default)]
struct ColumnStats {
    counts: Counts,
    last: Option<i128>,
    /// Whether a cell was not an integer above the one before it.
    has_fallen: bool,
    has_changed: bool,
    has_negatives: bool,
    /// Whether a cell was a number with a fraction.
    has_fractions: bool,
    /// The cells that are as long as 64 bits in hex.
    of_hex_length: u64,
    /// The line of the first cell that is text.
    first_word: Option<u64>,
}

impl ColumnStats {
    fn add(&mut self, cell: &str, line: impl Fn() -> u64) {
        let (class, text) = (Class::of(cell), cell.trim());
        self.counts.add(class, text);
        let integer = (class == Class::Integer).then(|| text.parse().ok()).flatten();
        self.has_fallen |= integer <= self.last;
        self.has_changed |= self.last.is_some() && integer != self.last;
        self.has_negatives |= text.starts_with('-');
        self.of_hex_length += u64::from(text.len() == 16);
        self.last = integer;
        if class == Class::Text {
            self.first_word.get_or_insert_with(line);
        }
        if class.is_number() && class != Class::Integer && !self.has_fractions {
            self.has_fractions = text.replace(',', ".").parse::<f64>().is_ok_and(|number| number.fract() != 0.0);
        }
    }
}

impl Profile {
    pub fn new(origin: &Origin, options: &ReadOptions) -> Result<Self> {
        let dialect = Dialect::new(origin, options)?;
        let mut table = dialect.table(origin.text(origin.open()?)?)?;
        let (mut stats, mut rows, mut total) = (vec![ColumnStats::default(); dialect.width], 0, None);
        while table.advance()? {
            stats.iter_mut().zip(&table.record).for_each(|(stats, cell)| stats.add(cell, || table.line()));
            let label = table.record[0].trim().trim_end_matches(':');
            total = TOTALS.iter().any(|usual| label.eq_ignore_ascii_case(usual)).then(|| table.line());
            rows += 1;
        }
        if let Some(line) = total.filter(|_| options.columns.id_type.is_none())
            && (stats[0].counts.shape() == Shape::Integer || ends_with_sums(&dialect, origin)?)
        {
            return Err(Error::Input(format!("line {line} is a row of totals; remove it, or give --id-type string")));
        }
        let name = |column: usize| {
            dialect.header.as_ref().map_or_else(|| (column + 1).to_string(), |names| names[column].clone())
        };
        // A delimiter at the end of each line makes no column.
        let is_spare = |column: usize| {
            let counts = stats[column].counts;
            counts.filled() == 0 && !counts.has(Class::Missing) && (dialect.header.is_none() || name(column).is_empty())
        };
        stats.truncate((1..stats.len()).rfind(|&column| !is_spare(column)).unwrap_or(0) + 1);

        // Without rows, the names alone must say where the vectors are.
        let is_vectors = rows == 0 && options.columns.kind == Some(Kind::Vectors);
        let shape = |stats: &ColumnStats| if is_vectors { Shape::Float } else { stats.counts.shape() };
        let fields: Vec<Field> =
            stats.iter().enumerate().map(|(column, stats)| Field::new(name(column), shape(stats))).collect();
        let choice = Choice::new(&fields, &options.columns).map_err(|error| match dialect.header {
            Some(_) => error,
            None => Error::Input(format!(
                "{error}, since the first line looks like a row; if it names them, give --header true"
            )),
        })?;
        if let Holds::Dimensions(columns) = &choice.holds
            && dialect.header.is_none()
            && options.columns.vector.is_none()
        {
            check_unnamed(columns, &stats, rows)?;
        }
        let has_text_ids = match choice.id {
            Some(id) if options.columns.id_type.is_none() => are_text_ids(&stats[id], rows, &choice.names[id])?,
            _ => false,
        };
        let has_decimal_bits = match choice.holds {
            Holds::Bits(column) => are_decimal_bits(&stats[column], rows, &choice.names[column])?,
            _ => false,
        };
        let in_vectors = |class| choice.holds.columns().iter().any(|&column| stats[column].counts.has(class));
        let has_decimal_commas = in_vectors(Class::Comma) && !in_vectors(Class::Float);
        let has_commas = stats.iter().any(|stats| stats.counts.has(Class::Comma));
        let payloads = choice.payloads.iter().map(|&column| stats[column].clone()).collect();
        Ok(Profile { dialect, choice, rows, has_text_ids, has_decimal_commas, has_decimal_bits, has_commas, payloads })
    }

    /// Adds what this table shows of its columns to what the others have shown.
    pub fn share(&self, types: &mut SharedTypes) {
        let names = &self.choice.names;
        for (&column, stats) in self.choice.payloads.iter().zip(&self.payloads) {
            types.add(&names[column], stats.counts, self.has_commas);
        }
        types.text_ids.extend(self.choice.id.filter(|_| self.has_text_ids).map(|id| names[id].clone()));
    }

    pub(super) fn notes(&self, types: &[Type]) -> Vec<String> {
        let typed = |&column: &usize| format!("{:?} {}", self.choice.names[column], types[column].name());
        let typed: Vec<String> = self.choice.payloads.iter().map(typed).collect();
        let notes = [
            (self.dialect.titles > 0, format!("lines passed over, above the table: {}", self.dialect.titles)),
            (self.dialect.header.is_none(), "no header, so the columns are numbered from 1".to_owned()),
            (self.has_decimal_commas, "numbers have decimal commas".to_owned()),
            (!typed.is_empty(), format!("types: {}", typed.join(", "))),
        ];
        let strays = self.choice.payloads.iter().zip(&self.payloads).filter_map(|(&column, stats)| {
            let (name, line) = (&self.choice.names[column], stats.first_word?);
            match (types[column], stats.counts.shape()) {
                (Type::Text, Shape::Integer | Shape::Float) => Some(format!(
                    "{name:?} is stored as text, since not all its numbers are plain ones; see line {line}"
                )),
                (Type::Text | Type::Time, _) => None,
                _ => Some(format!("{name:?} also has cells of another type, as in line {line}; words stay text")),
            }
        });
        notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note).chain(strays).collect()
    }

    pub fn delimiter(&self) -> char {
        self.dialect.delimiter.into()
    }

    /// Hands `take` where any header and then each row ends, before its LF or CR, and how many cells it lacks. Returns
    /// whether there is a header.
    pub fn row_ends(&self, text: Text, mut take: impl FnMut(u64, usize) -> Result<()>) -> Result<bool> {
        let (mut table, Dialect { header, width, .. }) = (self.dialect.table(text)?, &self.dialect);
        header.iter().try_for_each(|_| take(table.span().end - 1, 0))?;
        while table.advance()? {
            let cells = table.record.len();
            ensure!(
                cells <= *width,
                "line {} ends with more delimiters than the table has columns; remove them",
                table.line()
            );
            take(table.span().end - 1, width - cells)?;
        }
        Ok(header.is_some())
    }

    /// Hands `take` where each row is in the text.
    pub fn spans(&self, text: Text, mut take: impl FnMut(Range<u64>) -> Result<()>) -> Result<()> {
        let mut table = self.dialect.table(text)?;
        while table.advance()? {
            take(table.span())?;
        }
        Ok(())
    }
}

/// Whether most cells of the last row, after its label, are the sums of those above. Among text ids, only that tells a row
/// of totals from one whose id is that word.
fn ends_with_sums(dialect: &Dialect, origin: &Origin) -> Result<bool> {
    let mut table = dialect.table(origin.text(origin.open()?)?)?;
    let (mut sums, mut last) = (vec![0.0; dialect.width], Vec::<Option<f64>>::new());
    let mut filled = 0;
    while table.advance()? {
        sums.iter_mut().zip(&last).for_each(|(sum, number)| *sum += number.unwrap_or(0.0));
        let cells = table.record.iter().skip(1).map(str::trim);
        filled = cells.clone().filter(|cell| !cell.is_empty()).count();
        last = cells.map(|cell| cell.replace(',', ".").parse().ok().filter(|it: &f64| it.is_finite())).collect();
    }
    // A total may be rounded, or be that of numbers which are shown rounded.
    let is_sum = |(sum, number): &(&f64, Option<f64>)| number.is_some_and(|it| (it - *sum).abs() <= 0.01 * sum.abs());
    Ok(2 * sums.iter().zip(last).filter(is_sum).count() > filled)
}

/// Without names, only its values can show that a column at either end holds ids or labels.
fn check_unnamed(columns: &[usize], stats: &[ColumnStats], rows: u64) -> Result<()> {
    let (&[first, .., last], has_floats) =
        (columns, columns.iter().any(|&column| stats[column].counts.shape() == Shape::Float))
    else {
        return Ok(());
    };
    let is_odd = |&column: &usize| match stats[column].counts.shape() {
        Shape::Integer if has_floats => stats[column].has_changed,
        Shape::Integer => column == first && rows > 3 && !stats[column].has_fallen,
        shape => shape == Shape::Text,
    };
    let Some(odd) = [first, last].into_iter().find(is_odd) else { return Ok(()) };
    Err(Error::Input(format!(
        "it has no header, and column {} looks like ids or labels; give --id-column {0}, \
         or name the dimensions, as in --vector-column {}..{}",
        odd + 1,
        first + 1 + usize::from(odd == first),
        last + 1 - usize::from(odd == last)
    )))
}

/// Bit strings are integers if every one is an integer in its plain spelling, and otherwise hex.
fn are_decimal_bits(stats: &ColumnStats, rows: u64, name: &str) -> Result<bool> {
    let integers = stats.counts.count(&[Class::Integer]);
    let is_clear = integers < rows || stats.of_hex_length < rows.max(1);
    ensure!(is_clear, "the bit strings in column {name:?} could be decimal or hex; write them in hex, after 0x");
    Ok(integers == rows)
}

/// Ids are integers if every one is an integer in its plain spelling.
fn are_text_ids(stats: &ColumnStats, rows: u64, name: &str) -> Result<bool> {
    let floats = stats.counts.count(&[Class::Float, Class::Comma]);
    ensure!(
        floats == 0 || stats.has_fractions || floats + stats.counts.count(&[Class::Integer]) < stats.counts.filled(),
        "the ids in column {name:?} are whole numbers written as floats, which may have lost digits; \
         write plain integers, or give --id-type string"
    );
    Ok(stats.has_negatives || stats.counts.count(&[Class::Integer, Class::Empty]) < rows)
}
