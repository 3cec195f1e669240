//! The `payloads` of a write in JSON, as columns.

use std::collections::HashMap;
use std::ops::Range;

use lshdb::limits::MAX_COLUMNS;
use lshdb::{Column, Value};
use serde_json::value::RawValue;

use super::failure::{Failure, Result};
use super::json::{Members, at_most, field, is_list, list};

pub enum GivenPayloads<'a> {
    /// An object or a null for each row.
    Rows(Vec<&'a RawValue>),
    Columns(Vec<(String, Vec<&'a RawValue>)>),
}

impl<'a> GivenPayloads<'a> {
    pub fn new(json: Option<&'a RawValue>, rows: usize) -> Result<Self> {
        let Some(json) = json else { return Ok(GivenPayloads::Columns(Vec::new())) };
        let one_for_each = |what: &str, json| match list(what, json)? {
            values if values.len() == rows => Ok(values),
            values => {
                Err(Failure::bad_request(format!("there are {rows} rows, but {what} has {} items", values.len())))
            }
        };
        if is_list(json) {
            return one_for_each("payloads", json).map(GivenPayloads::Rows);
        }
        let Members(columns) = field("payloads", json)?;
        at_most("the number of columns", columns.len(), MAX_COLUMNS)?;
        let column = |(name, json)| one_for_each(&format!("the column {name:?}"), json).map(|values| (name, values));
        columns.into_iter().map(column).collect::<Result<_>>().map(GivenPayloads::Columns)
    }

    /// The columns of some rows, which use up as many of `values_left`.
    pub fn columns(&self, rows: Range<usize>, values_left: &mut usize) -> Result<Vec<Column>> {
        let mut new_column = |name: &str| {
            let refusal = || Failure::bad_request("the write has too many rows times columns; send it in pieces");
            *values_left = values_left.checked_sub(rows.len()).ok_or_else(refusal)?;
            Result::<_>::Ok(Column::new(name, vec![Value::Absent; rows.len()]))
        };
        let value = |json: &RawValue, row: usize| {
            Value::parse_json(json.get()).map_err(|error| Failure::from(error).at(format_args!("row {row}")))
        };
        let mut columns = Vec::new();
        match self {
            GivenPayloads::Columns(given) => {
                for (name, values) in given {
                    let mut column = new_column(name)?;
                    for (place, row) in column.values.iter_mut().zip(rows.clone()) {
                        *place = value(values[row], row)?;
                    }
                    columns.push(column);
                }
            }
            GivenPayloads::Rows(given) => {
                let mut places = HashMap::new();
                for row in rows.clone() {
                    let members: Option<Members> =
                        field("its payload", given[row]).map_err(|failure| failure.at(format_args!("row {row}")))?;
                    for (name, json) in members.into_iter().flat_map(|members| members.0) {
                        if !places.contains_key(&name) {
                            at_most("the number of columns", columns.len() + 1, MAX_COLUMNS)?;
                            columns.push(new_column(&name)?);
                        }
                        let place = *places.entry(name).or_insert(columns.len() - 1);
                        columns[place].values[row - rows.start] = value(json, row)?;
                    }
                }
            }
        }
        Ok(columns)
    }
}
