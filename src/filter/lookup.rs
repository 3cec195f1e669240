//! The keys of a column index for which a test has each truth.
//!
//! Keys of one class are in order, so a constant divides them into those before it, those that tie with it, and those
//! after. Only the ties are put to the test itself.

use std::cmp::Ordering;
use std::ops::ControlFlow::{Break, Continue};

use super::compare::{Group, Origin, Term, Test};
use super::condition::Comparison;
use super::like::Pattern;
use crate::format::column_index::{Place, Span};
use crate::format::column_key::{CUT_BYTES, Class, Key, cut};
use crate::part::{ColumnIndex, Keys};
use crate::types::{Result, Value};

/// About this many keys are read in order in the time of one search.
const KEYS_PER_SEARCH: usize = 16;

/// Spans of keys, by what a test makes of them.
#[derive(Default)]
pub struct Truths {
    pub holds: Vec<Span>,
    pub fails: Vec<Span>,
    pub unknown: Vec<Span>,
    /// The keys that hold too little of their values to tell. Their rows must be tested.
    pub undecided: Vec<Span>,
    /// The keys that were read one by one.
    pub keys_read: usize,
}

/// A truth, or `None` if it is undecided.
type Verdict = Option<Option<bool>>;

impl Truths {
    fn add(&mut self, span: Span, verdict: Verdict) {
        let spans = match verdict {
            Some(Some(true)) => &mut self.holds,
            Some(Some(false)) => &mut self.fails,
            Some(None) => &mut self.unknown,
            None => &mut self.undecided,
        };
        match spans.last_mut() {
            _ if span.is_empty() => {}
            Some(last) if last.end == span.start => last.end = span.end,
            _ => spans.push(span),
        }
    }
}

/// Where more than `most_read` keys would have to be read one by one, they are left undecided.
pub fn look_up(index: &ColumnIndex, field: &Keys, test: &Test, most_read: usize) -> Result<Truths> {
    let mut truths = Truths::default();
    for (class, span) in field.sections.iter().cloned() {
        Section { index, field, test, class, span, most_read, truths: &mut truths }.judge()?;
    }
    Ok(truths)
}

/// The keys of one class.
struct Section<'a> {
    index: &'a ColumnIndex,
    field: &'a Keys,
    test: &'a Test,
    class: Class,
    span: Span,
    most_read: usize,
    truths: &'a mut Truths,
}

/// A constant, as the keys of one class compare with it.
#[derive(Clone, Copy)]
enum Probe<'a> {
    Number(f64),
    Time(i128),
    Bytes(&'a [u8]),
}

impl Probe<'_> {
    #[inline]
    fn order(self, key: Key) -> Ordering {
        match self {
            Probe::Number(number) => key.number().and_then(|own| own.partial_cmp(&number)).unwrap_or(Ordering::Less),
            Probe::Time(nanos) => key.nanos().cmp(&Some(nanos)),
            Probe::Bytes(bytes) => key.text().cmp(cut(bytes)),
        }
    }
}

/// The start of a text, up to where it may have been cut inside a character.
fn whole_characters(bytes: &[u8]) -> &str {
    bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

impl Section<'_> {
    fn judge(mut self) -> Result<()> {
        let all = self.span.clone();
        let Some(example) = self.class.example() else { return self.settle(all, None) };
        let typical = self.test.truth(&example, Origin::Payload);
        let is_comparable = |constant: &Term| {
            let own = Term::new(std::borrow::Cow::Borrowed(&example), Origin::Payload, constant.time.is_some());
            own.is_some_and(|own| own.order(constant).is_some())
        };
        match self.test {
            Test::Compare(comparison, constant) if typical.is_some() => self.compare(*comparison, constant),
            Test::In(groups, has_null) => {
                let groups: Vec<&Group> = groups.iter().filter(|group| is_comparable(&group.sorted[0])).collect();
                self.among(&groups, (!groups.is_empty() && !has_null).then_some(false))
            }
            Test::Like(pattern) if typical.is_some() => self.like(pattern),
            _ => self.settle(all, Some(typical)),
        }
    }

    fn settle(&mut self, span: Span, verdict: Verdict) -> Result<()> {
        self.truths.add(span, verdict);
        Ok(())
    }

    fn is_in_byte_order(&self) -> bool {
        self.class != Class::TimeText || self.index.summary.times_sort_as_text
    }

    /// `None` if the keys are in no order that the constant has a place in.
    fn probe<'t>(&self, constant: &'t Term) -> Option<Probe<'t>> {
        let is_time = matches!(self.class, Class::Date | Class::Timestamp | Class::TimeText);
        match (constant.float, constant.time, &*constant.value) {
            (Some(number), ..) => Some(Probe::Number(number)),
            (_, Some(nanos), _) if is_time => Some(Probe::Time(nanos)),
            (.., Value::Text(text)) if self.is_in_byte_order() => Some(Probe::Bytes(text.as_bytes())),
            (.., Value::Bytes(bytes)) => Some(Probe::Bytes(bytes)),
            (.., Value::Bool(truth)) => Some(Probe::Bytes(if *truth { &[1] } else { &[0] })),
            _ => None,
        }
    }

    fn ties(&self, span: Span, probe: Probe) -> Result<Span> {
        self.index.equal_range(span, |key| probe.order(self.field.key(self.class, key)))
    }

    /// Whether the constant is a text that is no time, and so none of these texts that are.
    fn cannot_equal(&self, constant: &Term) -> bool {
        self.class == Class::TimeText && constant.time.is_none()
    }

    fn compare(&mut self, comparison: Comparison, constant: &Term) -> Result<()> {
        let (all, verdict) = (self.span.clone(), |order| Some(Some(comparison.holds(order))));
        if self.cannot_equal(constant) && !comparison.is_ordering() {
            return self.settle(all, verdict(Ordering::Less));
        }
        let Some(probe) = self.probe(constant) else { return self.test_each(all) };
        let ties = self.ties(all.clone(), probe)?;
        self.truths.add(all.start..ties.start, verdict(Ordering::Less));
        match probe {
            Probe::Bytes(bytes) if bytes.len() < CUT_BYTES => self.truths.add(ties.clone(), verdict(Ordering::Equal)),
            Probe::Time(_) => self.truths.add(ties.clone(), verdict(Ordering::Equal)),
            _ => self.test_each(ties.clone())?,
        }
        self.settle(ties.end..all.end, verdict(Ordering::Greater))
    }

    /// `otherwise` is the truth for a key that equals no constant.
    fn among(&mut self, groups: &[&Group], otherwise: Option<bool>) -> Result<()> {
        let (all, mut ties) = (self.span.clone(), Vec::new());
        let constants = groups.iter().flat_map(|group| &group.sorted).filter(|constant| !self.cannot_equal(constant));
        let Some(probes) = constants.map(|constant| self.probe(constant)).collect::<Option<Vec<_>>>() else {
            return self.test_each(all);
        };
        let is_exact = |probe: &Probe| !matches!(probe, Probe::Bytes(bytes) if bytes.len() >= CUT_BYTES);
        let is_text = matches!(self.class, Class::Text | Class::YearText | Class::Bytes);
        if probes.len() * KEYS_PER_SEARCH / 2 > all.end.code - all.start.code && !is_text {
            return self.test_each(all);
        }
        for probe in probes {
            let is_equal = is_exact(&probe) && !matches!(probe, Probe::Number(_));
            ties.push((self.ties(all.clone(), probe)?, is_equal));
        }
        ties.sort_unstable_by_key(|(span, _)| (span.start, span.end));
        let mut done = all.start;
        for (span, is_equal) in ties {
            let span = span.start.max(done)..span.end.max(done);
            self.truths.add(std::mem::replace(&mut done, span.end)..span.start, Some(otherwise));
            if is_equal { self.truths.add(span, Some(Some(true))) } else { self.test_each(span)? }
        }
        self.settle(done..all.end, Some(otherwise))
    }

    fn test_each(&mut self, span: Span) -> Result<()> {
        let keys = span.end.code.saturating_sub(span.start.code);
        if keys > self.most_read {
            return self.settle(span, None);
        }
        self.truths.keys_read += keys;
        let judge = |own, key: &[u8]| {
            let value = self.field.key(self.class, key).value();
            self.truths.add(own, value.map(|value| self.test.truth(&value, Origin::Payload)));
            Continue(())
        };
        self.index.scan(span, judge).map(drop)
    }

    /// The keys in a span whose texts start with `prefix`.
    fn starting_with(&self, span: Span, prefix: &[u8]) -> Result<Span> {
        self.index.equal_range(span, |key| {
            let text = self.field.key(self.class, key).text();
            text[..text.len().min(prefix.len())].cmp(prefix)
        })
    }

    fn like(&mut self, pattern: &Pattern) -> Result<()> {
        let (all, prefix) = (self.span.clone(), pattern.prefix());
        if !self.is_in_byte_order() {
            return self.test_each(all);
        }
        let candidates = self.starting_with(all.clone(), cut(prefix))?;
        self.truths.add(all.start..candidates.start, Some(Some(false)));
        if pattern.is_prefix() && prefix.len() <= CUT_BYTES {
            self.truths.add(candidates.clone(), Some(Some(true)));
        } else if candidates.end.code.saturating_sub(candidates.start.code) > self.most_read {
            self.truths.add(candidates.clone(), None);
        } else {
            let mut next = candidates.start;
            while next.code < candidates.end.code {
                next = self.match_some(pattern, next..candidates.end)?;
            }
        }
        self.settle(candidates.end..all.end, Some(Some(false)))
    }

    /// Matches keys in order, until so many in a row are settled by one start that it pays to search for the last of
    /// those. Returns the place after them.
    fn match_some(&mut self, pattern: &Pattern, span: Span) -> Result<Place> {
        let (mut start, mut truth, mut run, mut next) = (Vec::new(), false, 0, span.start);
        self.index.scan(span.clone(), |own, key| {
            let key = self.field.key(self.class, key);
            let text = whole_characters(key.text());
            let settled = pattern.settled_by(text);
            let matches = settled.map(|(_, truth)| truth).or_else(|| (!key.is_cut()).then(|| pattern.matches(text)));
            (next, self.truths.keys_read) = (own.end, self.truths.keys_read + 1);
            self.truths.add(own, matches.map(Some));
            match settled.map(|(len, truth)| (&text.as_bytes()[..len], truth)) {
                Some((own, _)) if run > 0 && own == start => run += 1,
                Some((own, own_truth)) => {
                    own.clone_into(&mut start);
                    (truth, run) = (own_truth, 1);
                }
                None => run = 0,
            }
            if run < KEYS_PER_SEARCH / 2 { Continue(()) } else { Break(()) }
        })?;
        let is_alike = |key: &[u8]| self.field.key(self.class, key).text().starts_with(&start);
        let end = self.index.partition_point(next..span.end, is_alike)?;
        self.truths.add(next..end, Some(Some(truth)));
        Ok(end)
    }
}
