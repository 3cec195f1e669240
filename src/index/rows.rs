//! Reading an index's rows without a search.

use super::Index;
use crate::part::Part;
use crate::storage::rounds;
use crate::types::{Document, Error, Id, Payload, Position, Records, Result, checkpoint, ensure};

impl Index {
    /// The row with this id, exactly as it was given.
    pub fn get(&self, id: &Id) -> Result<Option<Vec<f32>>> {
        ensure!(!self.holds_documents(), "the index holds texts or sets, not vectors");
        self.get_each(std::slice::from_ref(id)).next().unwrap_or(Ok(None))
    }

    /// The text or set with this id, exactly as it was given.
    pub fn get_document(&self, id: &Id) -> Result<Option<Document>> {
        ensure!(self.holds_documents(), "the index holds vectors, not texts or sets");
        self.get_each_document(std::slice::from_ref(id)).next().unwrap_or(Ok(None))
    }

    /// [`Index::get`] for each of some ids, at less cost a row.
    pub fn get_each<'a>(&'a self, ids: &'a [Id]) -> impl Iterator<Item = Result<Option<Vec<f32>>>> {
        self.look_up(ids, |part, position| {
            ensure!(!self.holds_documents(), "the index holds texts or sets, not vectors");
            Ok((part.vector(position)?, 4 * self.dim()))
        })
    }

    /// [`Index::get_document`] for each of some ids, at less cost a row.
    pub fn get_each_document<'a>(&'a self, ids: &'a [Id]) -> impl Iterator<Item = Result<Option<Document>>> {
        self.look_up(ids, |part, position| {
            ensure!(self.holds_documents(), "the index holds vectors, not texts or sets");
            let row = part.row(position)?;
            Ok((part.document(position, &row)?, row.len()))
        })
    }

    /// [`Index::payload`] for each of some ids, at less cost a row. `columns` are spelled as [`Index::selected_columns`] gives them.
    pub fn each_payload<'a>(
        &'a self,
        ids: &'a [Id],
        columns: &'a [String],
    ) -> impl Iterator<Item = Result<Option<Payload>>> {
        self.look_up(ids, move |part, position| {
            let payload = super::payload_at(part, position, columns)?;
            let bytes = payload.iter().map(|(name, value)| name.len() + value.size()).sum();
            Ok((payload, bytes))
        })
    }

    /// What `read` makes of each row, which also says how many bytes that takes. The files are checked once for many rows.
    fn look_up<'a, T: 'a>(
        &'a self,
        mut ids: &'a [Id],
        read: impl Fn(&Part, Position) -> Result<(T, usize)> + 'a,
    ) -> impl Iterator<Item = Result<Option<T>>> {
        const BYTES_AT_ONCE: usize = 1 << 20;
        const DISTANT_AT_ONCE: usize = 512;
        let some = move |ids: &[Id]| {
            if self.is_distant() {
                let one =
                    |at: usize| self.locate(&ids[at])?.map(|(part, position)| Ok(read(part, position)?.0)).transpose();
                return Ok(rounds::overlapped(ids.len().min(DISTANT_AT_ONCE), one)?.into_iter().map(Ok).collect());
            }
            let (mut rows, mut bytes) = (Vec::new(), 0);
            while let Some(id) = ids.get(rows.len()).filter(|_| bytes < BYTES_AT_ONCE) {
                checkpoint()?;
                let row = self.locate(id)?.map(|(part, position)| read(part, position)).transpose()?;
                bytes += size_of::<T>() + row.as_ref().map_or(0, |row| row.1);
                rows.push(Ok(row.map(|row| row.0)));
            }
            Ok(rows)
        };
        let pieces = std::iter::from_fn(move || {
            let rows = (!ids.is_empty()).then(|| self.read_briefly(|| some(ids)))?;
            ids = &ids[rows.as_ref().map_or(ids.len(), Vec::len)..];
            Some(rows.unwrap_or_else(|error| vec![Err(error)]))
        });
        pieces.flatten()
    }

    /// The rows with these ids, to search with. An id that no row has is an error, as is a row that is like nothing.
    pub fn stored_queries(&self, ids: &[Id]) -> Result<Records> {
        self.read(|| self.copy_queries(ids))
    }

    pub(super) fn copy_queries(&self, ids: &[Id]) -> Result<Records> {
        let problem =
            if self.holds_documents() { "empty, so it is like nothing" } else { "all zeros, so it has no cosine" };
        let mut rows = Records::new(self.dim());
        if self.is_distant() {
            let fetch =
                |at: usize| self.locate(&ids[at])?.map(|(part, position)| part.row(position).map(drop)).transpose();
            rounds::overlapped(ids.len(), fetch)?;
        }
        for id in ids {
            let missing = || Error::Input(format!("no row has the id {:?}", id.to_string()));
            let Some((part, position)) = self.locate(id)? else {
                return id.check_kind((!self.is_empty()).then(|| self.has_text_ids())).and(Err(missing()));
            };
            let is_hashed = (position as usize) < part.manifest.hashed_rows();
            ensure!(is_hashed, "the row with the id {:?} is {problem}", id.to_string());
            part.copy_row(position, &mut rows)?;
        }
        Ok(rows)
    }

    /// The id that this text names here: an integer if it is one in plain spelling, unless the index's ids are strings.
    pub fn id_from_text(&self, text: &str) -> Id {
        Id::parse_int(text).filter(|_| !self.has_text_ids()).map_or_else(|| text.into(), Id::Int)
    }

    /// Whether a row has this id.
    pub fn contains(&self, id: &Id) -> Result<bool> {
        self.read_briefly(|| self.in_few_rounds(|| Ok(self.locate(id)?.is_some())))
    }

    pub(crate) fn locate(&self, id: &Id) -> Result<Option<(&Part, Position)>> {
        let mut failure = None;
        for member in &self.0.by_size {
            match member.position_of(id) {
                Ok(None) => {}
                Ok(Some(position)) => return failure.map_or(Ok(Some((member.part(), position))), Err),
                Err(error) if rounds::is_worth_going_on() => failure = Some(error),
                Err(error) => return Err(error),
            }
        }
        failure.map_or(Ok(None), Err)
    }

    /// The id that the next row without one would get. It is above every integer id that the index has ever held,
    /// unless that is the largest integer.
    pub fn next_id(&self) -> u64 {
        self.0.store.as_ref().map_or(self.largest().manifest.next_id, |store| store.counters.history.next_id)
    }

    /// Hands `take` every row with its id and payload, a batch at a time, in the order in which they came. Every byte
    /// is checked as it is copied.
    pub fn records(&self, mut take: impl FnMut(Records) -> Result<()>) -> Result<()> {
        self.0.members.iter().try_for_each(|member| member.records(&mut take))
    }

    /// Up to `count` rows that a search can return, spread evenly over the index, with their ids.
    pub fn sample(&self, count: usize) -> Result<Records> {
        self.read(|| self.in_few_rounds(|| self.copy_sample(count)))
    }

    fn copy_sample(&self, count: usize) -> Result<Records> {
        let rows = self.searchable_rows();
        let count = count.min(rows);
        let mut wanted =
            (0..count).map(|i| ((2 * i + 1) as u128 * rows as u128 / (2 * count) as u128) as usize).peekable();
        let (mut ids, mut records, mut start) = (Vec::new(), Records::new(self.dim()), 0);
        for member in &self.0.members {
            let admitted: Option<Vec<Position>> = member.mask.as_ref().map(|mask| mask.positions().collect());
            rounds::each(std::iter::from_fn(|| wanted.next_if(|&row| row < start + member.hashed_rows())), |row| {
                let position = admitted.as_ref().map_or((row - start) as Position, |admitted| admitted[row - start]);
                member.part().copy_row(position, &mut records).and(member.part().id(position)).map(|id| ids.push(id))
            })?;
            start += member.hashed_rows();
        }
        Ok(Records { ids: Some(ids), ..records })
    }
}
