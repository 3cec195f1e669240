//! The crowds that searches of one part have met so far.
//!
//! Pages under one header are all each other's candidates, and measuring them for each query would take quadratic time. So
//! a query with many candidates makes a [`Crowd`] of them, which serves the later ones. That changes no answer: it is
//! always the best of the query's candidates.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use super::crowd::Crowd;
use super::lists::{List, Lists};
use super::signature::{Permutations, Signature};
use crate::scoring::{Nearest, Seen, Spreading};
use crate::types::limits::DEFAULT_MEMORY;
use crate::types::{Position, Result, lock};

/// What the crowds of a part may take. Rows that do not fit are measured each time.
const MOST_BYTES: usize = DEFAULT_MEMORY / 2;
/// More candidates than this are a crowd.
const MOST_MEASURED: usize = 24;
/// It also takes the rows that are nearest its centre, up to so many for each candidate, as later queries will have those.
const ROWS_PER_CANDIDATE: usize = 16;
/// A crowd is **large** if it has so many candidates, and one of at most so many of the part's rows. Looking at every row's
/// code then costs little beside reading its rows.
const FEWEST_IF_LARGE: usize = 512;
const MOST_ROWS_PER_CANDIDATE: usize = 256;
/// Rows whose codes differ in a greater share of their bits have too little in common with the query.
const MOST_UNLIKE: f64 = 0.31;
/// A list is noted if crowds have this many of its rows each.
const FEWEST_NOTED: usize = 16;

#[derive(Default)]
pub struct Crowds {
    known: RwLock<Known>,
    /// Held while a large crowd is made.
    making: Mutex<()>,
}

#[derive(Default)]
struct Known {
    crowds: Vec<Arc<Crowd>>,
    /// The number of the crowd of each row that is in one.
    owners: HashMap<Position, usize, Spreading>,
    /// By table and key, the lists that need not be read again.
    lists: HashMap<(usize, u64), Contents, Spreading>,
    bytes: AtomicUsize,
}

/// The crowds that have most of a list's rows, and its other rows.
#[derive(Clone, Default)]
struct Contents {
    crowds: Vec<usize>,
    rows: Vec<Position>,
}

/// What a query has to look at.
struct Gathered {
    crowds: Vec<Arc<Crowd>>,
    /// The rows of its lists that are in no crowd, after the distances of their codes, rising.
    others: Vec<(u16, Position)>,
    has_room: bool,
}

impl Gathered {
    fn others_within(&self, limit: u16) -> impl Iterator<Item = Position> + Clone {
        self.others.iter().take_while(move |row| row.0 <= limit).map(|row| row.1)
    }
}

fn most_unlike(lists: &Lists) -> u16 {
    (MOST_UNLIKE * lists.postings.part.manifest.shape.code_bits as f64) as u16
}

impl Crowds {
    /// Offers `nearest` those of its candidates that are in no crowd, and returns the crowds that have the others. `None`
    /// if measuring all rows costs less.
    pub fn search(
        &self,
        lists: &Lists,
        permutations: &Permutations,
        nearest: &mut Nearest,
        seen: &mut Seen,
    ) -> Result<Option<Vec<Arc<Crowd>>>> {
        let part = &*lists.postings.part;
        let gathered = loop {
            let gathered = self.gather(lists, seen)?;
            nearest.work.candidates += seen.positions().len();
            let alike = gathered.others_within(lists.limit.min(most_unlike(lists)));
            let candidates = alike.clone().filter(|&position| nearest.admits(position)).count();
            if candidates > MOST_MEASURED && gathered.has_room {
                self.add_crowd(lists, permutations, alike.collect(), seen)?;
            } else if candidates > MOST_MEASURED.max(part.manifest.hashed_rows() / 16) {
                return Ok(None);
            } else {
                drop(alike);
                break gathered;
            }
        };
        nearest.lap(|timing| &mut timing.scanning);
        part.request_rows(gathered.others_within(lists.limit).filter(|&position| nearest.admits(position)));
        for position in gathered.others_within(lists.limit) {
            if nearest.admits(position) {
                nearest.visit(position)?;
            }
        }
        nearest.lap(|timing| &mut timing.measuring);
        Ok(Some(gathered.crowds))
    }

    /// Sets some more bytes aside, if there is room for them.
    pub fn reserve(&self, more: usize) -> bool {
        let add = |bytes: usize| Some(bytes + more).filter(|&bytes| bytes <= MOST_BYTES);
        self.known.read().unwrap_or_else(PoisonError::into_inner).bytes.fetch_update(Relaxed, Relaxed, add).is_ok()
    }

    fn gather(&self, lists: &Lists, seen: &mut Seen) -> Result<Gathered> {
        let (known, mut numbers, mut noted) =
            (self.known.read().unwrap_or_else(PoisonError::into_inner), Vec::new(), Vec::new());
        seen.reset(lists.postings.part.manifest.hashed_rows());
        for list @ &List { table, key, .. } in &lists.all {
            let mut contents = Contents::default();
            match known.lists.get(&(table, key)) {
                Some(before) => contents.clone_from(before),
                None => lists.add_positions(list, &mut contents.rows)?,
            }
            if known.move_to_crowds(&mut contents) {
                noted.push(((table, key), contents.clone()));
            }
            numbers.extend(contents.crowds);
            seen.insert_all(contents.rows.into_iter());
        }
        let mut distances = Vec::new();
        lists.postings.distances_of(&lists.code, seen.positions(), &mut distances)?;
        let mut others: Vec<(u16, Position)> = distances.into_iter().zip(seen.positions().iter().copied()).collect();
        others.retain(|(distance, position)| {
            let owner = known.owners.get(position);
            numbers.extend(owner.filter(|_| *distance <= lists.limit));
            owner.is_none()
        });
        others.sort_unstable();
        numbers.sort_unstable();
        numbers.dedup();
        let crowds = numbers.into_iter().map(|number| known.crowds[number].clone()).collect();
        let has_room = known.bytes.load(Relaxed) < MOST_BYTES;
        drop(known);
        if !noted.is_empty() {
            self.known.write().unwrap_or_else(PoisonError::into_inner).lists.extend(noted);
        }
        Ok(Gathered { crowds, others, has_room })
    }

    /// If another thread has taken some of the rows meanwhile, the work is lost. So large ones are made one at a time.
    fn add_crowd(
        &self,
        lists: &Lists,
        permutations: &Permutations,
        mut rows: Vec<Position>,
        seen: &mut Seen,
    ) -> Result<()> {
        let (part, mut signature) = (&*lists.postings.part, Signature::default());
        let fewest = FEWEST_IF_LARGE.max(part.manifest.hashed_rows() / MOST_ROWS_PER_CANDIDATE);
        let making = (rows.len() >= fewest && !part.is_distant()).then(|| lock(&self.making));
        let known = || self.known.read().unwrap_or_else(PoisonError::into_inner);
        let (is_taken, room) = {
            let Known { owners, bytes, .. } = &*known();
            (rows.iter().any(|row| owners.contains_key(row)), MOST_BYTES.saturating_sub(bytes.load(Relaxed)))
        };
        if is_taken {
            return Ok(());
        }
        let make = || {
            let centre = Crowd::centre_of(part, &rows)?;
            permutations.hash(part.kernel, part.manifest.shape, centre.items(), &mut signature);
            let most = rows.len() * ROWS_PER_CANDIDATE;
            if making.is_some() {
                let (codes, mut near) = (lists.postings.codes()?, Vec::new());
                let mut distances = vec![0; part.manifest.hashed_rows()];
                part.kernel.hamming(&signature.code, &codes.read(0..codes.len())?, &mut distances);
                part.kernel.select_codes(&distances, most_unlike(lists), 0, &mut near);
                let known = known();
                near.retain(|row| !known.owners.contains_key(row));
                near.sort_by_key(|&row| distances[row as usize]);
                rows.extend(near.into_iter().take(most));
            } else {
                // A page shares only some of its keys with its header, but nearly every page under it shares one.
                let own = self.gather(&Lists::open(lists.postings, &signature.keys, &signature.code, 0, 0.0)?, seen)?;
                rows.extend(own.others_within(most_unlike(lists)).take(most));
            }
            rows.sort_unstable();
            rows.dedup();
            // Making one takes about twice the memory that keeping it does.
            Crowd::new(part, centre, &rows, room.min(MOST_BYTES / if making.is_some() { 2 } else { 4 }))
        };
        let crowd = part.vectors.read_to_keep(make)?;
        let Known { crowds, owners, bytes, .. } = &mut *self.known.write().unwrap_or_else(PoisonError::into_inner);
        if crowd.positions().all(|position| !owners.contains_key(&position)) {
            owners.extend(crowd.positions().map(|position| (position, crowds.len())));
            bytes.fetch_add(crowd.bytes, Relaxed);
            crowds.push(Arc::new(crowd));
        }
        Ok(())
    }
}

impl Known {
    /// Names the crowds that have many of a list's rows, in place of those rows. Returns whether there are any.
    fn move_to_crowds(&self, contents: &mut Contents) -> bool {
        if contents.rows.len() < FEWEST_NOTED || self.crowds.is_empty() {
            return false;
        }
        let mut owners: Vec<usize> = contents.rows.iter().filter_map(|row| self.owners.get(row)).copied().collect();
        owners.sort_unstable();
        let large = owners.chunk_by(|a, b| a == b).filter(|same| same.len() >= FEWEST_NOTED).map(|same| same[0]);
        let large: Vec<usize> = large.collect();
        if !large.is_empty() {
            contents.rows.retain(|row| self.owners.get(row).is_none_or(|owner| !large.contains(owner)));
            contents.crowds.extend(&large);
        }
        !large.is_empty()
    }
}
