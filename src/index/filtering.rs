//! Filters and payloads on a snapshot.

use std::collections::HashSet;

use super::{Admitted, Index};
use crate::filter::{Filter, Purpose, facets, resolve};
use crate::part::{Part, RowSet, Selected};
use crate::query::{Found, Select};
use crate::reader::Member;
use crate::storage::rounds;
use crate::types::limits::MAX_COLUMNS;
use crate::types::{Id, Payload, Position, Result, Value, ensure, is_missing, lock_if_free};

const REMEMBERED: usize = 16;

/// The ids of the rows that a member admits.
pub fn admitted_ids(member: &Member) -> impl Iterator<Item = Result<Id>> {
    let (part, set) = (member.part(), member.mask.as_ref().map_or(&RowSet::All, |mask| mask.set()));
    let (positions, failure) =
        set.list(part.manifest.rows).map_or_else(|error| (Vec::new(), Some(Err(error))), |all| (all, None));
    positions.into_iter().map(|position| part.id(position)).chain(failure)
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
        self.read(|| self.in_few_rounds(|| self.payload_of(id, &columns)))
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
            found.payloads = Some(rounds::map(&found.ids, |id| Ok(self.payload_of(id, columns)?.unwrap_or_default()))?);
        }
        Ok(())
    }

    pub(crate) fn payload_of(&self, id: &Id, columns: &[String]) -> Result<Option<Payload>> {
        self.locate(id)?.map(|(part, position)| payload_at(part, position, columns)).transpose()
    }

    /// The number of rows that a filter admits, or with `None` of all rows. Zero rows count too.
    pub fn count(&self, filter: Option<&Filter>) -> Result<usize> {
        let Some(filter) = filter else { return Ok(self.len()) };
        let count = |member: &Member| {
            member.mask.as_ref().map_or(Ok(member.rows()), |mask| mask.set().count(member.part().manifest.rows))
        };
        self.read(|| self.in_few_rounds(|| self.filtered_for(filter, Purpose::Searching)?.iter().map(count).sum()))
    }

    /// The values of a column, or of a field as in `source.author`, each with the number of admitted rows that have it.
    ///
    /// The most frequent come first, and at most `limit` of them. A list counts once for each of its distinct items, and
    /// null is no value.
    pub fn facets(&self, column: &str, filter: Option<&Filter>, limit: Option<usize>) -> Result<Vec<(Value, usize)>> {
        if self.is_empty() {
            return Ok(Vec::new());
        }
        self.read(|| {
            let filtered = filter.map(|filter| self.filtered(filter)).transpose()?;
            let members = filtered.as_deref().unwrap_or(&self.0.members);
            facets(column, members, self.column_names()?, limit.unwrap_or(usize::MAX))
        })
    }

    fn column_names(&self) -> Result<&[String]> {
        self.0.store.as_ref().map_or_else(|| self.largest().columns(), |store| Ok(&store.counters.history.columns))
    }

    /// The members with only the rows that the filter admits, largest first. Their masks are settled.
    pub(super) fn filtered(&self, filter: &Filter) -> Result<Admitted> {
        self.filtered_for(filter, Purpose::Listing)
    }

    /// The same, with masks that suit a purpose. The caller must watch the files, as [`Index::read`] does.
    pub(super) fn filtered_for(&self, filter: &Filter, purpose: Purpose) -> Result<Admitted> {
        let recent = || lock_if_free(&self.0.recent);
        if recent().is_some_and(|recent| !recent.is_empty())
            && let (key, Some(mut recent)) = (filter.key(), recent())
            && let Some(at) = recent.iter().position(|(own, _)| *own == key)
        {
            recent.make_contiguous()[..=at].rotate_right(1);
            return Ok(recent[0].1.clone());
        }
        // Until it has rows, a store cannot know which columns they will bring.
        if self.is_empty() {
            return Ok(self.0.by_size[..].into());
        }
        let written: Vec<u64> = self.files().map(|file| file.source.last_written()).collect();
        let (mut members, is_costly) = filter.narrow(&self.0.members, self.column_names()?, purpose)?;
        members.sort_by_key(|member| std::cmp::Reverse(member.expected_rows()));
        let members: Admitted = members.into();
        // What is remembered outlasts this call, so it must be known to be right first.
        let is_right = || self.files().zip(written).all(|(file, then)| file.source.check_unwritten_since(then).is_ok());
        if is_costly
            && is_right()
            && let (key, Some(mut recent)) = (filter.key(), recent())
        {
            recent.push_front((key, members.clone()));
            recent.truncate(REMEMBERED);
        }
        Ok(members)
    }
}
