//! How a cell of text looks, before the other cells of its column are known.

use crate::io::table::cells::list_items;
use crate::types::{Id, is_missing};

pub fn truth(text: &str) -> Option<bool> {
    [("true", true), ("false", false)].iter().find(|(word, _)| text.eq_ignore_ascii_case(word)).map(|&(_, truth)| truth)
}

/// The lexical class of one cell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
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

impl Class {
    pub fn of(cell: &str) -> Class {
        let text = cell.trim();
        let digits = text.strip_prefix('-').unwrap_or(text);
        let (whole, rest) = digits.split_at(digits.bytes().take_while(u8::is_ascii_digit).count());
        let is_plain = whole.len() <= 1 || !whole.starts_with('0');
        let is_fraction = |rest: &str| {
            let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit());
            rest.is_empty() || rest.strip_prefix(['e', 'E']).is_some_and(|power| power.parse::<i16>().is_ok())
        };
        match rest.as_bytes() {
            [] if text.is_empty() => Class::Empty,
            [] if is_plain && text != "-0" && (text.parse::<i64>().is_ok() || Id::parse_int(text).is_some()) => {
                Class::Integer
            }
            [] if text == "-0" => Class::Float,
            [b'.', b'0'..=b'9', ..] if is_plain && is_fraction(&rest[1..]) => Class::Float,
            [b'.'] | [b'e' | b'E', b'-' | b'+', ..]
                if is_plain && !whole.is_empty() && is_fraction(rest.trim_start_matches('.')) =>
            {
                Class::Float
            }
            [b',', b'0'..=b'9', ..] if is_plain && !whole.is_empty() && is_fraction(&rest[1..]) => {
                let could_group = rest.len() == 4 && whole.len() <= 3 && whole != "0";
                if could_group { Class::CommaOrThousands } else { Class::Comma }
            }
            _ => Class::of_words(text),
        }
    }

    fn of_words(text: &str) -> Class {
        let is_bracketed = text.starts_with(['[', '{', '(']) && text.ends_with([']', '}', ')']);
        if is_missing(text) || text == "[]" {
            Class::Missing
        } else if truth(text).is_some() {
            Class::Bool
        } else if ["inf", "-inf"].contains(&text) {
            Class::Float
        } else if is_bracketed && text.starts_with('[') && text[1..].trim_start().starts_with(['"', '\'']) {
            Class::TextList
        } else if list_items(text).take(4).all(|item| item.parse::<f64>().is_ok() || (is_bracketed && item == "..."))
            && (is_bracketed || list_items(text).nth(if text.contains(',') { 2 } else { 1 }).is_some())
        {
            if text.contains(['.', 'e']) { Class::FloatList } else { Class::IntegerList }
        } else {
            Class::Text
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Class::Integer | Class::Float | Class::Comma | Class::CommaOrThousands)
    }

    pub fn is_list(self) -> bool {
        matches!(self, Class::IntegerList | Class::FloatList | Class::TextList)
    }
}
