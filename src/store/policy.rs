//! What a store merges next. Pure policy, on sizes alone.
//!
//! Only neighbours in age are merged, so rows keep the order in which they came. There are two lanes, so that a long
//! merge never keeps new rows waiting in the catalog.
//!
//! Every further part, and every deleted row, slows a search. While rows keep coming, removing that loss is of little
//! use, as it is soon back. So the lanes merge lazily, and the store is **tidied** when its writer rests or closes.
//!
//! Whatever a published store merges is sent again, and fetched by every replica. So it lets many parts of a size
//! gather before it merges them, and is not tidied.

use std::ops::Range;
use std::time::Duration;

/// While rows keep coming, each part holds this many times the rows of all newer ones. A low ratio keeps the work of a
/// burst of writes small, and flat parts are so cheap to make that they can have a higher one.
const TRAINED_RATIO: usize = 3;
const FLAT_RATIO: usize = 6;
/// In a published store, so many parts of one size are merged at once. A row is sent once more for each such merge.
const PUBLISHED_FLAT_PARTS: usize = 16;
const PUBLISHED_TRAINED_PARTS: usize = 8;
/// At rest, each row that is appended or deleted pays for rewriting this many.
const RESTING_RATIO: usize = 48;
/// Fewer stale rows cost a search too little to be worth any merge.
pub const FEWEST_STALE: usize = 32;
/// About how long a merge takes for each row. It only sets the pace, so it need not be right.
const TIME_PER_ROW: Duration = Duration::from_micros(20);
/// The shortest pause in the writes that counts as a rest.
const SHORTEST_REST: Duration = Duration::from_millis(200);
/// A part is rewritten once this share of its rows is deleted.
const MOST_DELETED: (usize, usize) = (3, 10);

#[derive(Debug, Clone, Copy)]
pub struct Policy {
    /// Appends are sealed into a part once they take this many bytes in the catalog.
    pub seal_bytes: usize,
    /// An append of this many bytes becomes a part at once.
    pub direct_bytes: usize,
    /// So does any append while the catalog holds this many, because sealing has fallen behind.
    pub most_unsealed_bytes: usize,
    /// Up to this many rows, scanning all codes is about as quick as probing buckets, and too few could be held out to
    /// calibrate on.
    pub flat_rows: usize,
    /// Appends wait for merging while there are this many parts, each of which holds a file open.
    pub most_parts: usize,
    /// Whether merges start by themselves.
    pub is_automatic: bool,
    pub is_published: bool,
}

impl Policy {
    pub const DEFAULT: Policy = Policy {
        seal_bytes: 1 << 20,
        direct_bytes: 1 << 20,
        most_unsealed_bytes: 32 << 20,
        flat_rows: 5000,
        most_parts: 200,
        is_automatic: true,
        is_published: false,
    };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    /// Seals appends and joins small parts, into flat parts.
    Light,
    /// Makes trained parts.
    Heavy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Unsealed { bytes: usize },
    Flat,
    Indexed,
}

#[derive(Debug, Clone, Copy)]
pub struct Size {
    pub form: Form,
    pub live: usize,
    pub deleted: usize,
    /// Whether a running merge has it.
    pub is_busy: bool,
}

impl Size {
    fn is_unsealed(&self) -> bool {
        matches!(self.form, Form::Unsealed { .. })
    }

    fn is_wasteful(&self) -> bool {
        self.deleted * MOST_DELETED.1 > (self.live + self.deleted) * MOST_DELETED.0
    }
}

/// A merge that is worth its cost once the writer rests.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tidying {
    pub lane: Lane,
    pub units: Range<usize>,
    /// The pause in the writes after which it starts.
    pub rest: Duration,
    /// It also starts this long after the last one, so that a trickle of writes cannot put it off for ever.
    pub interval: Duration,
}

fn unsealed_bytes(units: &[Size]) -> usize {
    units.iter().map(|unit| if let Form::Unsealed { bytes } = unit.form { bytes } else { 0 }).sum()
}

fn live(units: &[Size]) -> usize {
    units.iter().map(|unit| unit.live).sum()
}

impl Policy {
    /// Appends that wait in the catalog are sent again when they are sealed, so in a published store only small ones do.
    pub fn published(self) -> Self {
        Policy { is_published: true, direct_bytes: self.seal_bytes / PUBLISHED_FLAT_PARTS, ..self }
    }

    /// Whether this is a large append that a merge is about to train.
    pub fn is_untrained(&self, unit: Size) -> bool {
        unit.form == Form::Flat && unit.live > self.flat_rows
    }

    /// The units that a lane should make into one part.
    pub fn next(&self, lane: Lane, units: &[Size]) -> Option<Range<usize>> {
        let mut start = 0;
        units.split(|unit| unit.is_busy).find_map(|free| {
            let job = if lane == Lane::Light { self.light(free) } else { self.heavy(free) };
            start += free.len() + 1;
            job.map(|job| start - free.len() - 1 + job.start..start - free.len() - 1 + job.end)
        })
    }

    /// The longest run of the newest units that the `changed` rows since the last tidying pay for, or else the rows that
    /// are stale: deleted from the run's first unit, or in the units after it. So a burst of writes ends in one part,
    /// and yet all merging takes time in proportion to the rows written.
    pub fn tidying(&self, units: &[Size], changed: usize) -> Option<Tidying> {
        // A small store is scanned whole, which takes about as long however its rows lie.
        if live(units) <= self.flat_rows || self.is_published {
            return None;
        }
        let mut newer = live(units);
        let start = units.iter().position(|first| {
            newer -= first.live;
            let stale = newer + if first.is_unsealed() { first.live } else { first.deleted };
            stale >= FEWEST_STALE && stale.max(changed).saturating_mul(RESTING_RATIO) >= first.live
        })?;
        let rows = live(&units[start..]);
        let cost = TIME_PER_ROW.saturating_mul(u32::try_from(rows).unwrap_or(u32::MAX));
        let (lane, rest) = (if rows > self.flat_rows { Lane::Heavy } else { Lane::Light }, SHORTEST_REST.max(cost / 4));
        Some(Tidying { lane, units: start..units.len(), rest, interval: 32 * rest })
    }

    fn light(&self, units: &[Size]) -> Option<Range<usize>> {
        // Appends that a part came after would otherwise wait for ever.
        let first = units.iter().position(Size::is_unsealed).unwrap_or(units.len());
        let run = first..first + units[first..].iter().take_while(|unit| unit.is_unsealed()).count();
        let is_due = run.end < units.len() || unsealed_bytes(&units[run.clone()]) >= self.seal_bytes;
        let end = if is_due { run.end } else { first };
        let is_small = |start: &usize| live(&units[*start..end]) <= self.flat_rows;
        let start = (0..first).filter(is_small).find(|&start| self.is_outgrown(&units[start..end], FLAT_RATIO));
        start.or(is_due.then_some(first)).map(|start| start..end)
    }

    fn heavy(&self, units: &[Size]) -> Option<Range<usize>> {
        let end = units.iter().position(Size::is_unsealed).unwrap_or(units.len());
        let is_large = |start: &usize| live(&units[*start..end]) > self.flat_rows;
        let start = (0..end)
            .filter(is_large)
            .find(|&start| self.is_outgrown(&units[start..end], TRAINED_RATIO) || self.is_untrained(units[start]));
        start.map(|start| start..end)
    }

    /// Whether the first unit should be merged with the others.
    fn is_outgrown(&self, units: &[Size], ratio: usize) -> bool {
        let (first, newer) = (units[0], live(&units[1..]));
        let gathered = if first.form == Form::Indexed { PUBLISHED_TRAINED_PARTS } else { PUBLISHED_FLAT_PARTS };
        let is_small = if self.is_published {
            first.live * (gathered - 1) <= newer && newer > 0
        } else {
            first.live < ratio * newer
        };
        first.is_wasteful() || is_small || (first.live == 0 && units.len() > 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unit(form: Form, live: usize) -> Size {
        Size { form, live, deleted: 0, is_busy: false }
    }

    fn appended(rows: usize) -> Size {
        unit(Form::Unsealed { bytes: rows * 1024 }, rows)
    }

    fn jobs(units: &[Size]) -> [Option<Range<usize>>; 2] {
        [Lane::Light, Lane::Heavy].map(|lane| Policy::DEFAULT.next(lane, units))
    }

    #[test]
    fn appends_wait_until_they_are_worth_sealing() {
        assert_eq!(jobs(&[unit(Form::Indexed, 90_000), appended(500), appended(500)]), [None, None]);
        assert_eq!(jobs(&[unit(Form::Indexed, 90_000), appended(500), appended(600)]), [Some(1..3), None]);
    }

    #[test]
    fn sealing_goes_on_beside_a_long_merge() {
        let busy = Size { is_busy: true, ..unit(Form::Flat, 100) };
        assert_eq!(jobs(&[busy, unit(Form::Flat, 100), appended(2000)]), [Some(1..3), None]);
    }

    #[test]
    fn a_part_is_rewritten_when_much_of_it_is_deleted() {
        let with_deleted = |deleted| [Size { deleted, ..unit(Form::Indexed, 70_000) }];
        assert_eq!(jobs(&with_deleted(30_000)), [None, None]);
        assert_eq!(jobs(&with_deleted(30_001)), [None, Some(0..1)]);
    }

    #[test]
    fn a_store_at_rest_is_tidied_as_far_as_its_changes_pay_for() {
        let tidied = |units: &[Size], changed| Policy::DEFAULT.tidying(units, changed).map(|it| (it.lane, it.units));
        let main = unit(Form::Indexed, 10_000 * RESTING_RATIO);
        let with_deleted = |deleted| [Size { deleted, ..main }];
        assert_eq!(tidied(&with_deleted(9_999), 0), None);
        assert_eq!(tidied(&with_deleted(10_000), 0), Some((Lane::Heavy, 0..1)));
        let with_tail = [main, unit(Form::Flat, 2000), appended(100)];
        assert_eq!(tidied(&with_tail, 100), Some((Lane::Light, 1..3)));
        assert_eq!(tidied(&with_tail, 10_000), Some((Lane::Heavy, 0..3)));
        assert_eq!(tidied(&[main, appended(100)], 100), Some((Lane::Light, 1..2)));
        assert_eq!(tidied(&[main, appended(FEWEST_STALE - 1)], 10_000), None);
    }

    #[test]
    fn a_published_store_sends_each_row_again_only_a_few_times_and_keeps_few_parts() {
        let (policy, mut units) = (Policy::DEFAULT.published(), vec![unit(Form::Indexed, 1_000_000)]);
        let (mut merges, mut sent_again, mut most_parts) = (0, 0, 0);
        // The last of these leaves the first part, seven of 128 appends, seven of 16 and fifteen of one.
        for appends in 1..1024 {
            units.push(unit(Form::Flat, 1000));
            while let Some(job) = [Lane::Light, Lane::Heavy].into_iter().find_map(|lane| policy.next(lane, &units)) {
                let rows = live(&units[job.clone()]);
                units.splice(job, [unit(Form::Indexed, rows)]);
                (merges, sent_again) = (merges + 1, sent_again + rows);
            }
            most_parts = most_parts.max(units.len());
            assert!(merges <= appends / 16 && sent_again <= appends * if appends < 128 { 1000 } else { 2000 });
        }
        assert_eq!(most_parts, 30);
    }

    /// Grows a store, which rests after every `burst` appends. Returns how often its mean row was merged.
    fn grow(burst: usize, check: impl Fn(&[Size], bool)) -> usize {
        const ROWS: usize = 700;
        let (mut units, mut rewritten) = (Vec::new(), 0);
        for appends in 1..=3000 {
            units.push(appended(ROWS));
            let rests = appends % burst == 0;
            let mut changed = burst * ROWS;
            while let Some((lane, job)) = Policy::DEFAULT
                .tidying(&units, std::mem::take(&mut changed))
                .filter(|_| rests)
                .map(|tidying| (tidying.lane, tidying.units))
                .or_else(|| {
                    let next = |lane| Some((lane, Policy::DEFAULT.next(lane, &units)?));
                    [Lane::Light, Lane::Heavy].into_iter().find_map(next)
                })
            {
                let rows = live(&units[job.clone()]);
                units.splice(job, [unit(if lane == Lane::Light { Form::Flat } else { Form::Indexed }, rows)]);
                rewritten += rows;
            }
            check(&units, rests && appends >= 20);
        }
        rewritten / live(&units)
    }

    #[test]
    fn a_growing_store_keeps_few_parts_and_rewrites_each_row_a_bounded_number_of_times() {
        let in_one_burst = grow(3000, |units, rests| assert!(units.len() <= if rests { 1 } else { 7 }, "{units:?}"));
        assert!(in_one_burst < 20, "{in_one_burst}");
        let always_resting = grow(1, |units, rests| {
            assert!(!rests || (units.len() <= 3 && live(&units[1..]) * RESTING_RATIO < units[0].live), "{units:?}");
        });
        assert!(always_resting < 2 * RESTING_RATIO, "{always_resting}");
    }
}
