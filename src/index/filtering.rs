//! Filters and payloads on a snapshot.

use std::collections::HashSet;

use super::{Admitted, Index};
use crate::filter::{Filter, resolve};
use crate::part::{Part, Selected};
use crate::query::{Found, Select};
use crate::reader::Member;
use crate::types::limits::MAX_COLUMNS;
use crate::types::{Id, Payload, Position, Result, Value, ensure, is_missing};

const REMEMBERED: usize = 16;

/// The ids of the rows that a member admits.
pub fn admitted_ids(member: &Member) -> impl Iterator<Item = Result<Id>> {
    let positions = (0..member.part().manifest.rows as Position).filter(|&position| member.admits(position));
    positions.map(|position| member.part().id(position))
}

/// The named columns of a row. One that its part lacks is null.
pub fn payload_at(part: &Part, position: Position, columns: &[String]) -> Result<Payload> {
    Selected::new(part, columns)?.payload(position)
}

impl Index {
    /// The names of the payload columns.
    pub fn columns(&self) -> Result<Vec<String>> {
        self.check_unchanged()?;
        Ok(self.history()?.columns)
    }

    /// The columns that hold text, by a sample of the rows. More rows from CSV should be read as text there too.
    pub fn text_columns(&self) -> Result<Vec<String>> {
        self.read(|| self.sample_text_columns())
    }

    fn sample_text_columns(&self) -> Result<Vec<String>> {
        const SAMPLE: usize = 1000;
        let mut texts = Vec::new();
        for name in self.columns()? {
            let (mut words, mut others) = (0, 0);
            for member in &self.0.members {
                let (part, rows) = (member.part(), member.part().manifest.rows);
                let Some(column) = part.columns()?.iter().position(|own| *own == name) else { continue };
                let positions = (0..rows as Position).step_by(self.len().div_ceil(SAMPLE).max(1));
                for position in positions.filter(|&position| member.admits(position)) {
                    match part.value(column, position)? {
                        Value::Text(text) => words += usize::from(!is_missing(&text)),
                        value => others += usize::from(!value.is_null()),
                    }
                }
            }
            texts.extend((words > others).then_some(name));
        }
        Ok(texts)
    }

    /// The named columns of the row with this id, if there is such a row. An unknown column is an error.
    pub fn payload(&self, id: &Id, columns: &[String]) -> Result<Option<Payload>> {
        let columns = self.resolve_columns(columns)?;
        self.read(|| self.payload_of(id, &columns))
    }

    /// The ids of the rows that a filter admits, zero rows included, in no particular order.
    pub fn ids_where(&self, filter: &Filter) -> Result<Vec<Id>> {
        self.read(|| self.filtered(filter)?.iter().flat_map(admitted_ids).collect())
    }

    /// The columns that these names mean, as the index spells them. An unknown column is an error, unless the
    /// index has no rows.
    pub fn resolve_columns(&self, names: &[String]) -> Result<Vec<String>> {
        let columns = self.columns()?;
        let column = |name: &String| match resolve(name, &columns) {
            Err(_) if self.is_empty() => Ok(name.clone()),
            found => found.cloned(),
        };
        names.iter().map(column).collect()
    }

    /// The columns that a search returns for this choice, as the index spells them.
    pub fn selected_columns(&self, select: &Select) -> Result<Vec<String>> {
        let Select::Named(names) = select else { return self.columns() };
        ensure!(names.len() <= MAX_COLUMNS, "the number of columns is {}; select at most {MAX_COLUMNS}", names.len());
        let mut met = HashSet::new();
        Ok(self.resolve_columns(names)?.into_iter().filter(|name| met.insert(name.clone())).collect())
    }

    #[inline]
    pub(super) fn add_payloads(&self, found: &mut [Found], columns: Option<&[String]>) -> Result<()> {
        for (found, columns) in found.iter_mut().zip(columns.into_iter().cycle()) {
            let payloads = found.ids.iter().map(|id| Ok(self.payload_of(id, columns)?.unwrap_or_default()));
            found.payloads = Some(payloads.collect::<Result<_>>()?);
        }
        Ok(())
    }

    pub(crate) fn payload_of(&self, id: &Id, columns: &[String]) -> Result<Option<Payload>> {
        self.locate(id)?.map(|(part, position)| payload_at(part, position, columns)).transpose()
    }

    /// The members with only the rows that the filter admits, largest first.
    pub(super) fn filtered(&self, filter: &Filter) -> Result<Admitted> {
        // Never waited for: in a forked child, the thread that held the lock is gone.
        let recent = || (0..64).find_map(|_| self.0.recent.try_lock().inspect_err(|_| std::thread::yield_now()).ok());
        if let Some(mut recent) = recent()
            && let Some(at) = recent.iter().position(|(key, _)| *key == filter.key)
        {
            recent.make_contiguous()[..=at].rotate_right(1);
            return Ok(recent[0].1.clone());
        }
        // Until it has rows, a store cannot know which columns they will bring.
        if self.is_empty() {
            return Ok(self.0.by_size[..].into());
        }
        // What is remembered outlasts this call, so it must be known to be right first.
        let mut members = self.read(|| filter.apply(&self.0.members, &self.history()?.columns))?;
        members.sort_by_key(|member| std::cmp::Reverse(member.hashed_rows()));
        let members: Admitted = members.into();
        if let Some(mut recent) = recent() {
            recent.push_front((filter.key, members.clone()));
            recent.truncate(REMEMBERED);
        }
        Ok(members)
    }
}
