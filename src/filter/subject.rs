//! What the names in a condition stand for, and reading that from a row.

use super::condition::Operand;
use crate::format::column_key::push_name;
use crate::part::Part;
use crate::types::{Error, Position, Result, Value, checkpoint, json_text};

/// An operand, in an index whose columns are known.
pub enum Subject {
    /// A column as the index spells it, and the fields within it.
    Column(String, Vec<String>),
    Id,
    Constant(Value),
}

impl Subject {
    pub fn new(operand: &Operand, columns: &[String]) -> Result<Self> {
        match operand {
            Operand::Constant(value) => Ok(Subject::Constant(value.clone())),
            Operand::Column(names) => Subject::named(names, columns)
                .map_err(|error| Error::Input(format!("{error}. Text goes in single quotes"))),
        }
    }

    /// A column's own name may have dots, so it is the longest that the names start with.
    pub fn named(names: &[String], columns: &[String]) -> Result<Self> {
        let column = |len: usize| {
            let name = if len == 1 { find(&names[0], columns) } else { find(&names[..len].join("."), columns) };
            name.map(|name| Subject::Column(name.clone(), names[len..].to_vec()))
        };
        let most = 1 + columns.iter().filter(|_| names.len() > 1).map(String::len).max().unwrap_or(0);
        match ((1..=names.len().min(most)).rev().find_map(column), names) {
            (Some(found), _) => Ok(found),
            (None, [only]) if only.eq_ignore_ascii_case("id") => Ok(Subject::Id),
            (None, [first, rest @ ..]) if first.contains('.') => {
                let names: Vec<String> = first.split('.').map(str::to_owned).chain(rest.iter().cloned()).collect();
                Subject::named(&names, columns)
            }
            _ => Err(unknown(&names.join("."), columns)),
        }
    }

    /// The number of its column in a part. One that came after the part was written has none.
    pub fn column_in(&self, part: &Part) -> Result<Option<usize>> {
        let Subject::Column(name, _) = self else { return Ok(None) };
        Ok(part.columns()?.iter().position(|own| own == name))
    }

    /// Its path in the index of its column, unless that is too long to be there.
    pub fn path(&self) -> Option<Vec<u8>> {
        let (Subject::Column(_, fields), mut path) = (self, Vec::new()) else { return None };
        fields.iter().all(|name| push_name(name, &mut path)).then_some(path)
    }

    /// `column` is that of [`Subject::column_in`]. A field that a row lacks is null.
    pub fn at(&self, part: &Part, column: Option<usize>, position: Position) -> Result<Value> {
        Ok(match (self, column) {
            (Subject::Column(_, fields), Some(column)) => match part.value(column, position)? {
                value if fields.is_empty() => value,
                Value::Json(json) => {
                    let found = fields.iter().try_fold(&json[..], |json, name| {
                        json_text::members(json).filter(|(own, _)| own == name).last().map(|(_, token)| token)
                    });
                    found.map_or(Value::Null, Value::from_token)
                }
                _ => Value::Null,
            },
            (Subject::Column(..), None) => Value::Null,
            (Subject::Id, _) => checkpoint().and_then(|()| part.id(position))?.into(),
            (Subject::Constant(value), _) => value.clone(),
        })
    }

    /// What messages call it.
    pub fn describe(&self) -> String {
        match self {
            Subject::Column(name, fields) => format!("{:?}", [std::slice::from_ref(name), fields].concat().join(".")),
            Subject::Id => "\"id\"".to_owned(),
            Subject::Constant(_) => "a constant".to_owned(),
        }
    }
}

fn find<'a>(name: &str, columns: &'a [String]) -> Option<&'a String> {
    columns.iter().find(|&column| column == name).or_else(|| {
        let mut alike = columns.iter().filter(|column| column.eq_ignore_ascii_case(name));
        alike.next().filter(|_| alike.next().is_none())
    })
}

fn unknown(name: &str, columns: &[String]) -> Error {
    let known = if columns.is_empty() { "it has no payloads".to_owned() } else { format!("it has {columns:?}") };
    Error::Input(format!("the index has no column {name:?}; {known}"))
}

/// The column that a name means: the one spelled so, or else the only one that differs from it in case alone.
pub fn resolve<'a>(name: &str, columns: &'a [String]) -> Result<&'a String> {
    find(name, columns).ok_or_else(|| unknown(name, columns))
}
