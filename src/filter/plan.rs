//! From a condition to the set of rows that meet it in each part.
//!
//! A condition can be unknown, so `NOT` does not take a complement: each is asked for the rows where it is true, or for
//! those where it is false.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use super::compare::{Origin, Term, Test};
use super::condition::{Condition, Scope};
use super::leaf::{Leaf, Pair, index_of};
use super::lookup::look_up;
use super::subject::Subject;
use super::typing::{check_leaf, check_pair};
use crate::format::column_key::{Class, ITEM};
use crate::part::{ColumnIndex, Filtering, Keyed, Keys, Mask, Part, RowSet, read_middle};
use crate::reader::Member;
use crate::storage::rounds;
use crate::types::{Error, Id, Result, Value, checkpoint};

/// An intersection is worked out at once if that reads at most this many rows. The planner then has its true size.
const MOST_LISTED_AT_ONCE: usize = 512;
/// A filter is worth remembering if this many rows and keys were read one by one.
const LEAST_REMEMBERED: usize = 2048;
/// Testing a row's payload takes about as long as this many keys do.
const KEYS_PER_ROW: usize = 4;

/// What the masks are for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// They are settled.
    Listing,
    /// They need serve only one search or count.
    Searching,
}

/// The members with only the rows that meet a condition, and whether those are worth remembering.
pub fn narrow(
    condition: &Condition,
    members: &[Member],
    columns: &[String],
    purpose: Purpose,
) -> Result<(Vec<Member>, bool)> {
    let mut planner = Planner { members, columns, read: vec![0; members.len()] };
    let sets = planner.sets(condition, true, &Vec::from_iter(members.iter().map(Member::rows)))?;
    let (mut planned, mut read_in_all) = (Vec::with_capacity(members.len()), 0);
    for ((member, set), read) in members.iter().zip(sets).zip(planner.read) {
        let rows = member.part().manifest.rows;
        let mut set = RowSet::join(true, [set].into_iter().chain(member.mask.as_ref().map(|mask| mask.set().clone())));
        read_in_all += read + set.prepare(rows)?;
        let read_payloads = set.reads_payloads();
        read_in_all += if read_payloads { set.size(rows).listing * KEYS_PER_ROW } else { 0 };
        planned.push((member, set, Filtering { rows_before: member.hashed_rows(), read_payloads }));
    }
    let is_costly = read_in_all >= LEAST_REMEMBERED;
    let narrowed = planned.into_iter().map(|(member, set, filtering)| {
        let (manifest, size) = (&member.part().manifest, set.size(member.part().manifest.rows));
        let is_soon_known = size.least < size.most && size.listing <= MOST_LISTED_AT_ONCE;
        let settles = purpose == Purpose::Listing || is_costly || filtering.read_payloads || is_soon_known;
        let set = if settles { set.settled(manifest.rows)? } else { set };
        Ok(Member { opened: member.opened.clone(), mask: Some(Arc::new(Mask::of(manifest, set, Some(filtering)))) })
    });
    Ok((narrowed.collect::<Result<_>>()?, is_costly))
}

struct Planner<'a> {
    members: &'a [Member],
    columns: &'a [String],
    /// In each part, the keys and ids that were read one by one.
    read: Vec<usize>,
}

impl Planner<'_> {
    /// The rows of each part for which the condition has the truth `wanted`. Other terms admit at most `most` of them.
    fn sets(&mut self, condition: &Condition, wanted: bool, most: &[usize]) -> Result<Vec<RowSet>> {
        match condition {
            Condition::Not(inner) => self.sets(inner, !wanted, most),
            Condition::IsTrue(inner) => {
                let sets = self.sets(inner, true, most)?;
                Ok(if wanted { sets } else { sets.into_iter().map(RowSet::complement).collect() })
            }
            Condition::All(terms) => self.join(terms, wanted, wanted, most),
            Condition::Any(terms) => self.join(terms, wanted, !wanted, most),
            _ => self.leaf_sets(condition, wanted, most),
        }
    }

    fn join(&mut self, terms: &[Condition], wanted: bool, is_and: bool, most: &[usize]) -> Result<Vec<RowSet>> {
        let (mut most, mut sets) = (most.to_vec(), vec![Vec::with_capacity(terms.len()); self.members.len()]);
        let (costly, cheap): (Vec<_>, Vec<_>) = terms.iter().partition(|term| term.is_costly());
        let is_narrowing = is_and && !costly.is_empty();
        rounds::each(cheap.into_iter().chain(costly), |term| {
            for (at, set) in self.sets(term, wanted, &most)?.into_iter().enumerate() {
                if is_narrowing {
                    most[at] = most[at].min(set.size(self.members[at].part().manifest.rows).most);
                }
                sets[at].push(set);
            }
            Ok(())
        })?;
        Ok(sets.into_iter().map(|sets| RowSet::join(is_and, sets)).collect())
    }

    /// Apart from the recursion, whose frames must be small.
    #[inline(never)]
    fn leaf_sets(&mut self, condition: &Condition, wanted: bool, most: &[usize]) -> Result<Vec<RowSet>> {
        checkpoint()?;
        let parts = self.members.iter().map(|member| &member.opened.part).zip(&mut self.read);
        match condition {
            Condition::Holds(operand, scope, predicate) => {
                let (subject, test) = (Subject::new(operand, self.columns)?, Test::new(predicate));
                let leaf = Arc::new(Leaf { subject, scope: *scope, test });
                check_leaf(&leaf, self.members)?;
                let set = |((part, read), &most)| InPart { leaf: &leaf, part, wanted, most, read }.set();
                rounds::map(parts.zip(most), set)
            }
            Condition::Pair(left, comparison, right) => {
                let pair = [Subject::new(left, self.columns)?, Subject::new(right, self.columns)?];
                let pair = Arc::new(Pair(pair, *comparison));
                check_pair(&pair, self.members)?;
                parts.map(|(part, _)| Ok(RowSet::Tested(pair.row_test(part, wanted)?, None))).collect()
            }
            Condition::Ids(ids) => {
                let set = |(part, read): (&Arc<Part>, &mut usize)| {
                    *read += ids.len();
                    ids.iter().try_for_each(|id| part.check_id_kind(id))?;
                    with_ids(part, ids).map(|set| if wanted { set } else { set.complement() })
                };
                rounds::map(parts, set)
            }
            Condition::Invalid(problem) => Err(Error::Input(problem.clone())),
            _ => self.sets(condition, wanted, most),
        }
    }
}

fn with_ids(part: &Part, ids: &[Id]) -> Result<RowSet> {
    let mut positions = Vec::with_capacity(ids.len());
    rounds::each(ids, |id| part.position_of(id).map(|position| positions.extend(position)))?;
    Ok(RowSet::of(positions, part.manifest.rows))
}

fn all_if(is_all: bool) -> RowSet {
    if is_all { RowSet::All } else { RowSet::none() }
}

/// A leaf in one part.
struct InPart<'a> {
    leaf: &'a Arc<Leaf>,
    part: &'a Arc<Part>,
    wanted: bool,
    most: usize,
    read: &'a mut usize,
}

impl InPart<'_> {
    fn set(mut self) -> Result<RowSet> {
        let (leaf, wanted) = (&**self.leaf, self.wanted);
        match (&leaf.subject, &leaf.test) {
            (Subject::Constant(value), _) => Ok(all_if(leaf.truth(value) == Some(wanted))),
            (_, Test::Always(truth)) if leaf.scope == Scope::Value => Ok(all_if(*truth == Some(wanted))),
            (_, Test::Always(None)) if leaf.scope == Scope::HasItem => Ok(RowSet::none()),
            (Subject::Id, _) => self.by_id(),
            (subject, _) => match index_of(subject, self.part)? {
                Some((index, path)) => self.by_index(index, path),
                None if subject.column_in(self.part)?.is_none() => Ok(all_if(leaf.truth(&Value::Null) == Some(wanted))),
                None => self.tested(),
            },
        }
    }

    fn tested(&self) -> Result<RowSet> {
        Ok(RowSet::Tested(self.leaf.row_test(self.part, self.wanted)?, None))
    }

    fn by_index(&mut self, index: &Arc<ColumnIndex>, mut path: Vec<u8>) -> Result<RowSet> {
        let (leaf, is_nested, values) = (&**self.leaf, !path.is_empty(), index.field(&path)?);
        let keyed = |field: &Arc<Keys>, spans| RowSet::keyed(Keyed::new(index, field, spans));
        let classes = |field: &Arc<Keys>, is_chosen: &dyn Fn(Class) -> bool| {
            let chosen = field.sections.iter().filter(|(class, _)| is_chosen(*class));
            keyed(field, chosen.map(|(_, span)| span.clone()).collect())
        };
        let tested = if leaf.scope == Scope::Value {
            values.clone()
        } else {
            path.push(ITEM);
            index.field(&path)?
        };
        let truths = look_up(index, &tested, &leaf.test, self.most.saturating_mul(KEYS_PER_ROW))?;
        *self.read += truths.keys_read;

        let mut undecided = Vec::from_iter((!truths.undecided.is_empty()).then(|| keyed(&tested, truths.undecided)));
        if leaf.scope != Scope::Value {
            undecided.push(classes(&values, &|class| matches!(class, Class::LongList | Class::Other)));
        }
        if is_nested {
            undecided.push(classes(&index.field(&[])?, &|class| class == Class::Other));
        }
        let undecided = RowSet::join(false, undecided);
        let unless = |sets: [RowSet; 2]| RowSet::join(false, sets.into_iter().chain([undecided.clone()])).complement();
        let decided = match (leaf.scope, self.wanted) {
            // A row that lacks a field has no key for it.
            (Scope::Value, true) if is_nested && matches!(leaf.test, Test::IsNull) => {
                unless([keyed(&values, truths.fails), RowSet::none()])
            }
            (_, true) => keyed(&tested, truths.holds),
            (Scope::Value, false) => keyed(&values, truths.fails),
            (Scope::HasItem, false) => {
                let lists = classes(&values, &|class| class == Class::List);
                RowSet::join(true, [lists, unless([keyed(&tested, truths.holds), RowSet::none()])])
            }
            (Scope::AnyItem, false) => {
                let others = classes(&values, &|class| !matches!(class, Class::List | Class::Null));
                unless([keyed(&tested, [truths.holds, truths.unknown].concat()), others])
            }
        };
        if undecided.is_none() {
            return Ok(decided);
        }
        Ok(RowSet::join(false, [decided, RowSet::join(true, [undecided, self.tested()?])]))
    }

    /// The first rank, in the order of ids, of one that is not `is_before`.
    fn id_rank(&self, is_before: impl Fn(Value) -> bool) -> Result<usize> {
        let mut ranks = 0..self.part.manifest.rows;
        while !ranks.is_empty() {
            let (middle, id) = read_middle(&ranks, |rank| self.id_at(rank))?;
            ranks = if is_before(id) { middle + 1..ranks.end } else { ranks.start..middle };
        }
        Ok(ranks.start)
    }

    fn id_at(&self, rank: usize) -> Result<Value> {
        Ok(self.part.by_id_rank(rank)?.1.into())
    }

    /// The ranks of the ids that tie by an order which agrees with theirs.
    fn id_ties(&self, order: impl Fn(Value) -> Option<Ordering>) -> Result<Range<usize>> {
        let start = self.id_rank(|id| order(id) == Some(Ordering::Less))?;
        Ok(start..self.id_rank(|id| order(id).is_some_and(Ordering::is_le))?.max(start))
    }

    /// The order of ids is their index. Constants cut it into stretches, in each of which all have one truth.
    fn by_id(&mut self) -> Result<RowSet> {
        let (rows, mut cuts) = (self.part.manifest.rows, Vec::new());
        let has_text = self.part.manifest.text_ids() == Some(true);
        let constants: Vec<&Term> = match &self.leaf.test {
            _ if self.leaf.scope != Scope::Value => Vec::new(),
            Test::Compare(_, constant) => vec![constant],
            Test::In(groups, _) => groups.iter().flat_map(|group| &group.sorted).collect(),
            Test::Like(pattern) => {
                let prefix = pattern.prefix();
                let start = |id: Value| id.to_string().bytes().take(prefix.len()).cmp(prefix.iter().copied());
                let ties = if has_text { self.id_ties(|id| Some(start(id)))? } else { 0..0 };
                if has_text && !pattern.is_prefix() {
                    if !self.wanted || ties.len() == rows {
                        return self.tested();
                    }
                    return Ok(RowSet::join(true, [self.with_ranks(&[ties])?, self.tested()?]));
                }
                cuts.extend([ties.start, ties.end]);
                Vec::new()
            }
            Test::IsNull | Test::Always(_) => Vec::new(),
        };
        // Ids that are texts are in no order of the times that they may spell.
        let is_time = |constant: &&Term| constant.time.is_some() && !matches!(*constant.value, Value::Text(_));
        if (has_text && constants.iter().any(is_time)) || constants.len() > rows {
            return self.tested();
        }
        *self.read += constants.len();
        for constant in constants {
            let ties = self.id_ties(|id| Term::new(std::borrow::Cow::Owned(id), Origin::Id, false)?.order(constant))?;
            cuts.extend([ties.start, ties.end]);
        }
        cuts.extend([0, rows]);
        cuts.sort_unstable();
        cuts.dedup();
        let mut stretches = Vec::new();
        for stretch in cuts.windows(2).map(|pair| pair[0]..pair[1]) {
            stretches.extend((self.leaf.truth(&self.id_at(stretch.start)?) == Some(self.wanted)).then_some(stretch));
        }
        let count = stretches.iter().map(Range::len).sum();
        match count {
            _ if count == rows => Ok(RowSet::All),
            // So many are met soon enough wherever a search looks.
            _ if count > MOST_LISTED_AT_ONCE && count > rows / 16 => {
                Ok(RowSet::Tested(self.leaf.row_test(self.part, self.wanted)?, Some(count)))
            }
            _ => self.with_ranks(&stretches),
        }
    }

    fn with_ranks(&mut self, stretches: &[Range<usize>]) -> Result<RowSet> {
        let positions = stretches.iter().cloned().flatten().map(|rank| self.part.position_by_id_rank(rank));
        let positions: Vec<_> = positions.collect::<Result<_>>()?;
        *self.read += positions.len();
        Ok(RowSet::of(positions, self.part.manifest.rows))
    }
}
