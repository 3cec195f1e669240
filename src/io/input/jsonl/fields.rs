//! The columns that the first lines show.

use std::collections::HashMap;

use super::members::{Members, inner_members, unwrapped};
use crate::io::table::choice::{Field, Shape};

/// Members of nested objects are columns too, down to this depth, and while there are fewer columns than this.
pub const MOST_LEVELS: usize = 8;
const MOST_NESTED_FIELDS: usize = 4096;

/// `None` for a value that says nothing of its column.
fn shape_of(json: &str) -> Option<Shape> {
    let is_whole = || !json.contains(['.', 'e', 'E', 'N', 'I']);
    Some(match (json.as_bytes().first()?, json[1..].trim_start().as_bytes().first()) {
        (b'n' | b'N', _) | (b'[', Some(b']')) => return None,
        (b'"', _) => Shape::Text,
        (b'-' | b'0'..=b'9' | b'I', _) if is_whole() => Shape::Integer,
        (b'-' | b'0'..=b'9' | b'I', _) => Shape::Float,
        (b'[', _) if json.contains('"') && json.matches('{').count() == json.matches("{\"$int\"").count() => {
            Shape::TextList
        }
        (b'[', Some(b'-' | b'0'..=b'9')) if is_whole() => Shape::IntegerList,
        (b'[', Some(b'-' | b'0'..=b'9' | b'N' | b'I')) => Shape::FloatList,
        _ => Shape::Other,
    })
}

#[derive(Default)]
pub struct Fields {
    pub fields: Vec<Field>,
    pub numbers: HashMap<String, usize>,
    shapes: Vec<Option<Shape>>,
}

impl Fields {
    pub fn of(lines: &[Members]) -> Self {
        let mut found = Fields::default();
        // A member whose own name has a dot comes before the nested one that the name could also mean.
        let members = lines.iter().flatten();
        let columns: Vec<usize> = members.clone().map(|(name, json)| found.add(name, json, None)).collect();
        members.zip(columns).for_each(|((_, json), column)| found.add_nested(column, json, MOST_LEVELS));
        found
    }

    /// The number of the column, which is added if it is new.
    pub fn number(&mut self, name: &str, parent: Option<usize>) -> usize {
        if let Some(&column) = self.numbers.get(name) {
            return column;
        }
        self.numbers.insert(name.to_owned(), self.fields.len());
        self.fields.push(Field { parent, ..Field::new(name, Shape::Other) });
        self.shapes.push(None);
        self.fields.len() - 1
    }

    fn add(&mut self, name: &str, json: &str, parent: Option<usize>) -> usize {
        let column = self.number(name, parent);
        let (field, seen) = (&mut self.fields[column], &mut self.shapes[column]);
        let mut shape = shape_of(json);
        if shape == Some(Shape::Other)
            && let inner @ Some(Shape::IntegerList | Shape::FloatList) = shape_of(unwrapped(json))
        {
            (shape, field.is_doubtful) = (inner, true);
        }
        *seen = seen.iter().copied().chain(shape).reduce(Shape::or);
        field.shape = seen.unwrap_or(Shape::Other);
        column
    }

    fn add_nested(&mut self, parent: usize, json: &str, levels: usize) {
        let inner = if levels > 0 { inner_members(json).unwrap_or_default() } else { Vec::new() };
        for (key, json) in inner.iter().filter(|(key, _)| !key.starts_with('$')) {
            let name = format!("{}.{key}", self.fields[parent].name);
            let is_taken = match self.numbers.get(&name) {
                Some(&column) => self.fields[column].parent == Some(parent),
                None => self.fields.len() < MOST_NESTED_FIELDS && name.len() <= crate::limits::MAX_NAME_BYTES,
            };
            if is_taken {
                let column = self.add(&name, json, Some(parent));
                self.add_nested(column, json, levels - 1);
            }
        }
    }
}
