//! What a store merges next. Pure policy, on sizes alone.
//!
//! Only neighbours in age are merged, so rows keep the order in which they came. There are two lanes, so that a long
//! merge never keeps new rows waiting in the catalog.

use std::ops::Range;

/// Each part should hold this many times the rows of all newer ones. Then the oldest has six sevenths of the store, and
/// a search costs little more than one of that part alone.
const RATIO: usize = 6;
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
    /// Up to this many rows, scanning all codes is about as quick as probing buckets.
    pub flat_rows: usize,
    /// Appends wait for merging while there are this many parts, each of which holds a file open.
    pub most_parts: usize,
    /// Whether merges start by themselves.
    pub is_automatic: bool,
}

impl Policy {
    pub const DEFAULT: Policy = Policy {
        seal_bytes: 1 << 20,
        direct_bytes: 1 << 20,
        most_unsealed_bytes: 32 << 20,
        flat_rows: 8192,
        most_parts: 200,
        is_automatic: true,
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

pub fn unsealed_bytes(units: &[Size]) -> usize {
    units.iter().map(|unit| if let Form::Unsealed { bytes } = unit.form { bytes } else { 0 }).sum()
}

fn live(units: &[Size]) -> usize {
    units.iter().map(|unit| unit.live).sum()
}

impl Policy {
    /// The units that a lane should make into one part.
    pub fn next(&self, lane: Lane, units: &[Size]) -> Option<Range<usize>> {
        let mut start = 0;
        units.split(|unit| unit.is_busy).find_map(|free| {
            let job = if lane == Lane::Light { self.light(free) } else { self.heavy(free) };
            start += free.len() + 1;
            job.map(|job| start - free.len() - 1 + job.start..start - free.len() - 1 + job.end)
        })
    }

    fn light(&self, units: &[Size]) -> Option<Range<usize>> {
        // Appends that a part came after would otherwise wait for ever.
        let first = units.iter().position(Size::is_unsealed).unwrap_or(units.len());
        let run = first..first + units[first..].iter().take_while(|unit| unit.is_unsealed()).count();
        let is_due = run.end < units.len() || unsealed_bytes(&units[run.clone()]) >= self.seal_bytes;
        let end = if is_due { run.end } else { first };
        let is_small = |start: &usize| live(&units[*start..end]) <= self.flat_rows;
        let start = (0..first).filter(is_small).find(|&start| is_outgrown(&units[start..end]));
        start.or(is_due.then_some(first)).map(|start| start..end)
    }

    fn heavy(&self, units: &[Size]) -> Option<Range<usize>> {
        let end = units.iter().position(Size::is_unsealed).unwrap_or(units.len());
        let is_large = |start: &usize| live(&units[*start..end]) > self.flat_rows;
        let is_untrained = |unit: Size| unit.form == Form::Flat && unit.live > self.flat_rows;
        let start =
            (0..end).filter(is_large).find(|&start| is_outgrown(&units[start..end]) || is_untrained(units[start]));
        start.map(|start| start..end)
    }
}

/// Whether the first unit should be merged with the others.
fn is_outgrown(units: &[Size]) -> bool {
    units[0].is_wasteful() || units[0].live < RATIO * live(&units[1..]) || (units[0].live == 0 && units.len() > 1)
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
    fn a_growing_store_keeps_few_parts_and_rewrites_each_row_a_bounded_number_of_times() {
        let (mut units, mut rewritten) = (Vec::new(), 0);
        for appends in 1..=3000 {
            units.push(appended(700));
            while let Some((lane, job)) = [Lane::Light, Lane::Heavy]
                .into_iter()
                .find_map(|lane| Some((lane, Policy::DEFAULT.next(lane, &units)?)))
            {
                let rows = live(&units[job.clone()]);
                units.splice(job, [unit(if lane == Lane::Light { Form::Flat } else { Form::Indexed }, rows)]);
                rewritten += rows;
            }
            assert!(units.len() <= 7, "{units:?}");
            assert!(appends < 20 || units[0].live * 4 >= live(&units) * 3, "{units:?}");
        }
        assert!(rewritten < 20 * live(&units), "{rewritten}");
    }
}
