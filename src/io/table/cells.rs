//! One cell as an id, a vector, a text or a set. The caller adds to each problem where the cell is.

use super::IdType;
use crate::types::limits::{MAX_DIM, MAX_ID_BYTES, MAX_TEXT_SET_ITEMS};
use crate::types::{Document, Id, Item, Value, bits, json_text};

pub type Cell<T> = Result<T, String>;

/// A value as a message shows it, which is by its type alone: messages end up in logs, and rows may be private.
pub fn shown(value: &Value) -> String {
    match value {
        Value::Null | Value::Absent | Value::Bytes(_) => value.kind().to_owned(),
        Value::Int(_) => "an integer".to_owned(),
        Value::Json(_) => "a list or a record".to_owned(),
        _ => format!("a {}", value.kind()),
    }
}

/// Makes ids, all of one type.
#[derive(Debug)]
pub struct Ids {
    asked: Option<IdType>,
    are_text: Option<bool>,
}

impl Ids {
    pub fn new(asked: Option<IdType>) -> Self {
        Ids { asked, are_text: None }
    }

    pub fn make(&mut self, value: Value) -> Cell<Id> {
        let id = match (value, self.asked) {
            (id, _) if id.is_null() => return Err("the id is missing".into()),
            (Value::Int(number), Some(IdType::String)) => Id::Text(number.to_string()),
            (Value::Int(number), _) => Id::Int(u64::try_from(number).map_err(|_| {
                format!("the id is {number}, and integer ids cannot be negative; --id-type string takes it as text")
            })?),
            (Value::Text(text), Some(IdType::Integer)) => Id::Int(
                Id::parse_int(&text)
                    .ok_or_else(|| format!("the id is {}, not a plain integer", shown(&text.into())))?,
            ),
            (Value::Text(text), _) if (1..=MAX_ID_BYTES).contains(&text.len()) => Id::Text(text),
            (Value::Text(text), _) => {
                return Err(format!("the id has {} bytes; an id takes 1 to {MAX_ID_BYTES}", text.len()));
            }
            (other, _) => return Err(format!("an id is an integer or a string, not {}", shown(&other))),
        };
        let is_text = id.as_text().is_some();
        if *self.are_text.get_or_insert(is_text) != is_text {
            return Err(format!(
                "the id {} is not of the type of those before it; --id-type string takes all as text",
                id.quoted()
            ));
        }
        Ok(id)
    }
}

/// Collects vectors of one length, a value at a time.
#[derive(Debug, Default)]
pub struct Vectors {
    /// That of the first vector.
    pub dim: Option<usize>,
    /// Whether float32 could not hold some value exactly.
    pub rounded: bool,
    values: Vec<f32>,
    row_start: usize,
}

impl Vectors {
    pub fn of_dim(dim: Option<usize>) -> Self {
        Vectors { dim, ..Vectors::default() }
    }

    /// The number of values in the unfinished vector.
    pub fn position(&self) -> usize {
        self.values.len() - self.row_start
    }

    #[inline]
    pub fn push(&mut self, wide: f64) -> Cell<()> {
        let narrow = wide as f32;
        if !narrow.is_finite() {
            return Err(self.not_finite(wide));
        }
        self.rounded |= f64::from(narrow) != wide;
        self.values.push(narrow);
        Ok(())
    }

    #[cold]
    fn not_finite(&self, wide: f64) -> String {
        format!("dimension {} is {wide:?}; every value must be a finite number that fits float32", self.position())
    }

    pub fn end_row(&mut self) -> Cell<()> {
        let found = self.position();
        match *self.dim.get_or_insert(found) {
            dim if dim != found => Err(format!("the vector has {found} dimensions, but those before it have {dim}")),
            1..=MAX_DIM => {
                self.row_start = self.values.len();
                Ok(())
            }
            _ => Err(format!("vectors must have 1 to {MAX_DIM} dimensions, not {found}")),
        }
    }

    pub fn take(&mut self) -> Vec<f32> {
        self.row_start = 0;
        std::mem::take(&mut self.values)
    }

    /// Adds a whole bit string.
    pub fn push_bits(&mut self, value: &Value) -> Cell<()> {
        match value {
            Value::Text(list) if list.contains(['[', ',', ' ']) => self.push_list(list),
            _ => {
                self.values.extend(bits::to_values(&bits::bytes_of(value).map_err(|error| error.to_string())?));
                self.end_row()
            }
        }
    }

    /// Adds a number in decimal notation.
    pub fn push_text(&mut self, text: &str) -> Cell<()> {
        // The shortest spelling of a float32 stands for it, and may not survive a second rounding.
        const LONGEST_FLOAT32: usize = 17;
        let narrow = (text.len() <= LONGEST_FLOAT32).then(|| text.parse::<f32>().ok()).flatten();
        match narrow.filter(|narrow| narrow.is_finite()).map(f64::from).or_else(|| text.parse().ok()) {
            Some(number) => self.push(number),
            None if text.is_empty() => Err(format!("dimension {} is empty", self.position())),
            None if text == "..." => {
                Err("the vector was printed with \"...\" in place of most values; save it with tolist()".into())
            }
            None => Err(format!("dimension {} is {}, not a number", self.position(), shown(&text.into()))),
        }
    }

    /// Adds a whole vector, as JSON, Python, NumPy or PostgreSQL print one.
    pub fn push_list(&mut self, text: &str) -> Cell<()> {
        match text.trim() {
            "" | "null" | "NaN" => Err("the vector is missing".into()),
            _ => {
                let mut items = list_items(text);
                items.by_ref().take(MAX_DIM + 1).try_for_each(|item| self.push_text(item))?;
                match items.count() {
                    0 => self.end_row(),
                    more => Err(format!("vectors must have 1 to {MAX_DIM} dimensions, not {}", MAX_DIM + 1 + more)),
                }
            }
        }
    }
}

/// The items between a list's brackets, if it has any, set apart by commas or else by spaces.
pub fn list_items(text: &str) -> impl Iterator<Item = &str> {
    let text = text.trim();
    let inside = |(open, close)| text.strip_prefix(open)?.strip_suffix(close);
    let text = [('[', ']'), ('{', '}'), ('(', ')')].into_iter().find_map(inside).unwrap_or(text);
    let (by_commas, by_spaces) = if text.contains(',') { (Some(text), "") } else { (None, text) };
    by_commas.into_iter().flat_map(|text| text.split(',').map(str::trim)).chain(by_spaces.split_whitespace())
}

/// A missing text is an empty one, which is reported and like nothing.
pub fn text(value: Value) -> Cell<Document> {
    match value {
        Value::Text(text) => Ok(Document::Text(text)),
        _ if value.is_null() => Ok(Document::Text(String::new())),
        // An index may hold both, and then so does its export.
        Value::Json(list) if list.starts_with('[') => set_from_json(&list),
        other => Err(format!("expected a text, found {}", shown(&other))),
    }
}

pub fn set(values: impl IntoIterator<Item = Cell<Value>>) -> Cell<Document> {
    let item = |value: Cell<Value>| match value? {
        Value::Int(number) => Ok(Item::Int(number)),
        Value::Text(text) => Ok(Item::Text(text)),
        other => Err(format!("a set holds integers and strings, not {}", shown(&other))),
    };
    values.into_iter().map(item).collect::<Cell<_>>().map(Document::Set)
}

pub fn set_from_json(text: &str) -> Cell<Document> {
    if ["null", "NaN"].contains(&text.trim()) {
        return set([]);
    }
    let is_valid = |_: &_| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    let items = json_text::items(text).filter(is_valid).ok_or("expected a list such as [\"a\", \"b\"]")?;
    if text.len() > MAX_TEXT_SET_ITEMS && json_text::items(text).into_iter().flatten().nth(MAX_TEXT_SET_ITEMS).is_some()
    {
        return Err(format!("the set has over {MAX_TEXT_SET_ITEMS} items"));
    }
    set(items.map(|item| Value::from_valid_json(item).map_err(|error| error.to_string())))
}
