//! The type of a column of text, which is the narrowest that keeps the meaning of its cells.

use std::collections::{HashMap, HashSet};

use super::class::{Class, truth};
use crate::io::table::choice::Shape;
use crate::types::{Value, is_missing, parse_time};

/// Beyond this, float64 does not hold every integer.
const LARGEST_WHOLE_FLOAT: u128 = 1 << 53;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Bool,
    Integer,
    Float,
    /// Stored as it is written. Conditions compare such texts as times.
    Time,
    Text,
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Type::Bool => "boolean",
            Type::Integer => "integer",
            Type::Float => "float",
            Type::Time => "time (as text)",
            Type::Text => "text",
        }
    }

    /// A stray cell that is not of the type stays a text.
    pub fn parse(self, cell: &str) -> Value {
        let text = cell.trim();
        let integer = || text.parse::<i128>().ok().filter(|_| Class::of(text) == Class::Integer);
        let typed = match self {
            _ if cell.is_empty() || (self != Type::Text && is_missing(text)) => Some(Value::Null),
            Type::Bool => truth(text).map(Value::Bool),
            Type::Integer => integer().map(Value::Int),
            Type::Float => match integer().filter(|number| number.unsigned_abs() > LARGEST_WHOLE_FLOAT) {
                Some(number) => Some(Value::Int(number)),
                None => text.replace(',', ".").parse().ok().map(Value::Float),
            },
            Type::Time | Type::Text => None,
        };
        typed.unwrap_or_else(|| cell.into())
    }
}

/// What a cell that looks like text says about the numbers or times in its column.
#[derive(Debug, Clone, Copy)]
enum TextClass {
    Time,
    /// Digits that would not print the same as a number, such as `007`. The numbers beside them are names too.
    Digits,
    /// A number as it is shown to people, such as `1 200,50` or `$5`. As a stray word, it would silently match nothing.
    Formatted,
    /// Such as `1e5` or `+5`: a number among floats, and a code elsewhere.
    Numeral,
    /// Such as `A45`. Where these are common, `678` is a code too.
    Code,
    Other,
}

fn is_formatted(text: &str) -> bool {
    let is_mark = |c: char| c.is_whitespace() || ".,'’-−()%$€£¥".contains(c);
    text.chars().all(|c| c.is_ascii_digit() || is_mark(c)) && text.contains(|c: char| c.is_ascii_digit())
}

/// Whether the point in a float could as well set thousands apart, as in `1.200`.
fn could_group(text: &str) -> bool {
    let parts = text.trim_start_matches('-').split_once('.');
    parts.is_some_and(|(whole, rest)| (1..=3).contains(&whole.len()) && whole != "0" && rest.len() == 3)
}

impl TextClass {
    fn of(text: &str) -> TextClass {
        let is_code = || {
            text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte))
                && text.bytes().any(|byte| byte.is_ascii_digit())
        };
        let digits = text.strip_prefix('-').unwrap_or(text);
        if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
            TextClass::Digits
        } else if text.parse::<f64>().is_ok() {
            TextClass::Numeral
        } else if parse_time(text).is_some() {
            TextClass::Time
        } else if is_formatted(text) {
            TextClass::Formatted
        } else if is_code() {
            TextClass::Code
        } else {
            TextClass::Other
        }
    }
}

/// How many of a column's cells have each class.
#[derive(Debug, Clone, Copy, Default)]
pub struct Counts {
    classes: [u64; Class::Text as usize + 1],
    words: [u64; TextClass::Other as usize + 1],
    /// The floats whose point could set thousands apart.
    doubtful_points: u64,
}

const NUMBERS: [Class; 4] = [Class::Integer, Class::Float, Class::Comma, Class::CommaOrThousands];

impl Counts {
    pub fn add(&mut self, class: Class, text: &str) {
        self.classes[class as usize] += 1;
        match class {
            Class::Text | Class::IntegerList | Class::FloatList => self.words[TextClass::of(text) as usize] += 1,
            Class::Float => self.doubtful_points += u64::from(could_group(text)),
            _ => {}
        }
    }

    pub fn count(&self, classes: &[Class]) -> u64 {
        classes.iter().map(|&class| self.classes[class as usize]).sum()
    }

    pub fn has(&self, class: Class) -> bool {
        self.classes[class as usize] > 0
    }

    /// The cells that are neither empty nor a mark for a missing value.
    pub fn filled(&self) -> u64 {
        self.classes.iter().sum::<u64>() - self.count(&[Class::Empty, Class::Missing])
    }

    /// The type of at least half of the cells. `has_decimal_commas` says whether the table has a comma that can only
    /// be a decimal one.
    pub fn usual_type(&self, has_decimal_commas: bool) -> Type {
        let words = |word: TextClass| self.words[word as usize];
        let is_usual = |count: u64| count > 0 && 2 * count >= self.filled();
        let (numbers, codes) = if self.has(Class::Float) {
            (self.count(&NUMBERS) + words(TextClass::Numeral), words(TextClass::Code))
        } else {
            (self.count(&NUMBERS), words(TextClass::Code) + words(TextClass::Numeral))
        };
        let has_commas = self.count(&[Class::Comma, Class::CommaOrThousands]) > 0;
        let are_commas_clear = !has_commas || (has_decimal_commas && !self.has(Class::Float));
        if is_usual(numbers)
            && are_commas_clear
            && words(TextClass::Digits) + words(TextClass::Formatted) == 0
            && 20 * codes <= numbers
        {
            if numbers == self.count(&[Class::Integer]) { Type::Integer } else { Type::Float }
        } else if is_usual(self.count(&[Class::Bool])) {
            Type::Bool
        } else if is_usual(words(TextClass::Time)) {
            Type::Time
        } else {
            Type::Text
        }
    }

    /// What most cells are. A column with a few flaws is still chosen, so that the error can point at them.
    pub fn shape(&self) -> Shape {
        let fractions = self.count(&[Class::Float, Class::Comma, Class::CommaOrThousands]);
        let lists = self.count(&[Class::IntegerList, Class::FloatList, Class::TextList]);
        if 2 * (fractions + self.count(&[Class::Integer])) > self.filled() {
            if fractions > 0 { Shape::Float } else { Shape::Integer }
        } else if 2 * lists > self.filled() {
            let shapes = [(Class::TextList, Shape::TextList), (Class::FloatList, Shape::FloatList)];
            shapes.into_iter().find(|&(class, _)| self.has(class)).map_or(Shape::IntegerList, |(_, shape)| shape)
        } else if self.has(Class::Text) {
            Shape::Text
        } else {
            Shape::Other
        }
    }
}

/// The payload and id columns of all the tables of one input, which are typed as if they were one table.
#[derive(Debug, Default)]
pub struct SharedTypes {
    columns: HashMap<String, Counts>,
    /// Columns of ids that are strings in some table.
    pub(super) text_ids: HashSet<String>,
}

impl SharedTypes {
    pub(super) fn add(&mut self, name: &str, mut counts: Counts, has_decimal_commas: bool) {
        if has_decimal_commas && counts.doubtful_points == counts.count(&[Class::Float]) {
            counts.words[TextClass::Formatted as usize] += counts.doubtful_points;
        }
        // Each table has its own way to write a fraction.
        if counts.usual_type(has_decimal_commas) == Type::Float {
            for class in [Class::Comma, Class::CommaOrThousands] {
                counts.classes[Class::Float as usize] += std::mem::take(&mut counts.classes[class as usize]);
            }
        }
        let sum = self.columns.entry(name.to_owned()).or_default();
        let counts = sum.classes.iter_mut().zip(counts.classes).chain(sum.words.iter_mut().zip(counts.words));
        counts.for_each(|(sum, count)| *sum += count);
    }

    pub(super) fn type_of(&self, name: &str) -> Type {
        self.columns.get(name).map_or(Type::Text, |counts| counts.usual_type(false))
    }
}
