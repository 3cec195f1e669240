//! The type of a column of text, which is the narrowest that keeps the meaning of every cell.

use crate::table::cells::list_items;
use crate::table::choice::Shape;
use crate::types::{Id, Value};

/// What R, SQL, Python and spreadsheets write for a missing number. Among texts they are texts.
const MISSING: [&str; 8] = ["NA", "N/A", "#N/A", "NaN", "NULL", "None", "\\N", "<NA>"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Bool,
    Integer,
    Float,
    Text,
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Type::Bool => "boolean",
            Type::Integer => "integer",
            Type::Float => "float",
            Type::Text => "text",
        }
    }

    pub fn parse(self, cell: &str) -> Value {
        let text = cell.trim();
        match self {
            Type::Text if !cell.is_empty() => cell.into(),
            Type::Bool if truth(text).is_some() => truth(text).map_or(Value::Null, Value::Bool),
            Type::Integer => text.parse().map_or(Value::Null, Value::Int),
            Type::Float => {
                text.replace(',', ".").parse().ok().filter(|n: &f64| !n.is_nan()).map_or(Value::Null, Value::Float)
            }
            _ => Value::Null,
        }
    }
}

fn truth(text: &str) -> Option<bool> {
    [("true", true), ("false", false)].iter().find(|(word, _)| text.eq_ignore_ascii_case(word)).map(|&(_, truth)| truth)
}

/// How one cell looks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Look {
    Empty,
    Missing,
    Bool,
    /// One that prints as it is written, so not `007`.
    Integer,
    /// With a point or an exponent.
    Float,
    /// With a comma that can only be a decimal one.
    Comma,
    /// Such as `1,234`.
    CommaOrThousands,
    IntegerList,
    FloatList,
    TextList,
    Text,
}

impl Look {
    pub fn of(cell: &str) -> Look {
        let text = cell.trim();
        let digits = text.strip_prefix('-').unwrap_or(text);
        let (whole, rest) = digits.split_at(digits.bytes().take_while(u8::is_ascii_digit).count());
        let is_plain = whole.len() <= 1 || !whole.starts_with('0');
        let is_fraction = |rest: &str| {
            let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit());
            rest.is_empty() || rest.strip_prefix(['e', 'E']).is_some_and(|power| power.parse::<i16>().is_ok())
        };
        match rest.as_bytes() {
            [] if text.is_empty() => Look::Empty,
            [] if is_plain && text != "-0" && (text.parse::<i64>().is_ok() || Id::parse_int(text).is_some()) => {
                Look::Integer
            }
            [] if text == "-0" => Look::Float,
            [b'.', b'0'..=b'9', ..] if is_plain && is_fraction(&rest[1..]) => Look::Float,
            [b'.'] | [b'e' | b'E', b'-' | b'+', ..]
                if is_plain && !whole.is_empty() && is_fraction(rest.trim_start_matches('.')) =>
            {
                Look::Float
            }
            [b',', b'0'..=b'9', ..] if is_plain && !whole.is_empty() && is_fraction(&rest[1..]) => {
                let could_group = rest.len() == 4 && whole.len() <= 3 && whole != "0";
                if could_group { Look::CommaOrThousands } else { Look::Comma }
            }
            _ => Look::of_words(text),
        }
    }

    fn of_words(text: &str) -> Look {
        let is_bracketed = text.starts_with(['[', '{', '(']) && text.ends_with([']', '}', ')']);
        if MISSING.iter().any(|word| text.eq_ignore_ascii_case(word)) || text == "[]" {
            Look::Missing
        } else if truth(text).is_some() {
            Look::Bool
        } else if ["inf", "-inf"].contains(&text) {
            Look::Float
        } else if is_bracketed && text.starts_with('[') && text[1..].trim_start().starts_with(['"', '\'']) {
            Look::TextList
        } else if list_items(text).take(4).all(|item| item.parse::<f64>().is_ok() || (is_bracketed && item == "..."))
            && (is_bracketed || list_items(text).nth(if text.contains(',') { 2 } else { 1 }).is_some())
        {
            if text.contains(['.', 'e']) { Look::FloatList } else { Look::IntegerList }
        } else {
            Look::Text
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Look::Integer | Look::Float | Look::Comma | Look::CommaOrThousands)
    }

    pub fn is_list(self) -> bool {
        matches!(self, Look::IntegerList | Look::FloatList | Look::TextList)
    }
}

/// How many of a column's cells have each look.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tally([u64; Look::Text as usize + 1]);

impl Tally {
    pub fn add(&mut self, look: Look) {
        self.0[look as usize] += 1;
    }

    pub fn count(&self, looks: &[Look]) -> u64 {
        looks.iter().map(|&look| self.0[look as usize]).sum()
    }

    pub fn has(&self, look: Look) -> bool {
        self.0[look as usize] > 0
    }

    /// The cells that are neither empty nor a mark for a missing value.
    pub fn filled(&self) -> u64 {
        self.0.iter().sum::<u64>() - self.count(&[Look::Empty, Look::Missing])
    }

    /// `has_decimal_commas` says whether the table has a comma that can only be a decimal one.
    pub fn narrowest(&self, has_decimal_commas: bool) -> Type {
        let only = |looks: &[Look]| self.count(looks) == self.filled();
        if self.filled() == 0 {
            Type::Text
        } else if only(&[Look::Bool]) {
            Type::Bool
        } else if only(&[Look::Integer]) {
            Type::Integer
        } else if only(&[Look::Integer, Look::Float])
            || (has_decimal_commas && only(&[Look::Integer, Look::Comma, Look::CommaOrThousands]))
        {
            Type::Float
        } else {
            Type::Text
        }
    }

    /// What most cells are. A column with a few flaws is still chosen, so that the error can point at them.
    pub fn shape(&self) -> Shape {
        let fractions = self.count(&[Look::Float, Look::Comma, Look::CommaOrThousands]);
        let lists = self.count(&[Look::IntegerList, Look::FloatList, Look::TextList]);
        if 2 * (fractions + self.count(&[Look::Integer])) > self.filled() {
            if fractions > 0 { Shape::Float } else { Shape::Integer }
        } else if 2 * lists > self.filled() {
            let shapes = [(Look::TextList, Shape::TextList), (Look::FloatList, Shape::FloatList)];
            shapes.into_iter().find(|&(look, _)| self.has(look)).map_or(Shape::IntegerList, |(_, shape)| shape)
        } else if self.has(Look::Text) {
            Shape::Text
        } else {
            Shape::Other
        }
    }
}
