//! Reading the same columns of many rows.

use super::Part;
use crate::types::{Payload, Position, Result, Value};

/// A value takes two reads from memory, of its place and of its bytes. Each is asked for this many rows before the next step.
const AHEAD: usize = 6;

/// Some named columns of one part.
pub struct Selected<'a> {
    part: &'a Part,
    names: &'a [String],
    /// A column that came after the part was written has no number in it, and is null.
    numbers: Vec<Option<usize>>,
}

impl<'a> Selected<'a> {
    pub fn new(part: &'a Part, names: &'a [String]) -> Result<Self> {
        let own = part.columns()?;
        Ok(Selected { part, names, numbers: names.iter().map(|name| own.iter().position(|it| it == name)).collect() })
    }

    pub fn values(&self, position: Position) -> impl Iterator<Item = Result<Value>> {
        self.numbers.iter().map(move |number| number.map_or(Ok(Value::Null), |it| self.part.value(it, position)))
    }

    pub fn payload(&self, position: Position) -> Result<Payload> {
        let mut payload = Vec::with_capacity(self.names.len());
        self.request(position);
        for (name, value) in self.names.iter().zip(self.values(position)) {
            payload.push((name.clone(), value?));
        }
        Ok(payload)
    }

    /// The numbers of those that the part has.
    pub fn columns(&self) -> Vec<usize> {
        self.numbers.iter().flatten().copied().collect()
    }

    /// Asks for a row's values, if the part is distant.
    #[inline]
    pub fn request(&self, position: Position) {
        if self.part.is_distant() {
            self.numbers
                .iter()
                .flatten()
                .for_each(|&number| self.part.request_blob(&self.part.payloads[number], position));
        }
    }

    /// To be called before each row of a list is read, with its number. `position_of` gives those of the list.
    #[inline]
    pub fn prefetch(&self, row: usize, position_of: impl Fn(usize) -> Option<Position>) {
        let due =
            |distance: usize| (if row == 0 { 0 } else { row + distance }..=row + distance).map_while(&position_of);
        let columns = || self.numbers.iter().flatten().map(|&number| &self.part.payloads[number]);
        for at in due(2 * AHEAD).map(|position| position as usize * 8) {
            columns().for_each(|column| column.prefetch(at..at + 16));
        }
        for position in due(AHEAD) {
            columns()
                .for_each(|column| column.prefetch_pointed(position as usize * 8, (self.part.manifest.rows + 1) * 8));
        }
    }
}
