//! Multi-probe (Lv et al., 2007): after the query's own buckets, those across its nearest boundaries.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Crossing one boundary.
#[derive(Debug, Clone, Copy)]
pub struct Step {
    pub cost: f32,
    /// Added to the key, modulo 2⁶⁴.
    pub change: u64,
}

/// A set of steps in one table, known by its last step, and the key that it leads to. It is one integer, so that the
/// heap compares without a branch: from the top, the cost (not negative, so it orders as its bits do), table and step.
type Pending = Reverse<u128>;

/// The buckets of all tables as `(table, key)`, the likeliest to hold a neighbour first.
#[derive(Debug, Default)]
pub struct Probes {
    /// For each table, cheapest first.
    steps: Vec<Step>,
    /// Where each table's steps end.
    ends: Vec<usize>,
    own: Vec<(usize, u64)>,
    pending: BinaryHeap<Pending>,
}

impl Probes {
    /// Starts again, for a query with these keys. `add_steps` appends the boundaries that it may cross in a table.
    pub fn aim(&mut self, keys: &[u64], add_steps: impl Fn(usize, &mut Vec<Step>)) {
        self.steps.clear();
        self.ends.clear();
        self.pending.clear();
        self.own.clear();
        self.own.extend(keys.iter().copied().enumerate().rev());
        for (table, &key) in keys.iter().enumerate() {
            let start = self.steps.len();
            add_steps(table, &mut self.steps);
            self.steps[start..].sort_by(|a, b| a.cost.total_cmp(&b.cost));
            self.ends.push(self.steps.len());
            if start < self.steps.len() {
                self.pending.push(self.with_step(table, start, 0.0, key));
            }
        }
    }

    fn with_step(&self, table: usize, step: usize, cost: f32, key: u64) -> Pending {
        let Step { cost: extra, change } = self.steps[step];
        let order = u64::from((cost + extra).max(0.0).to_bits()) << 32 | (table as u64) << 16 | step as u64;
        Reverse(u128::from(order) << 64 | u128::from(key.wrapping_add(change)))
    }
}

impl Iterator for Probes {
    type Item = (usize, u64);

    fn next(&mut self) -> Option<(usize, u64)> {
        if let Some(own) = self.own.pop() {
            return Some(own);
        }
        let Reverse(top) = self.pending.pop()?;
        let (cost, key) = (f32::from_bits((top >> 96) as u32), top as u64);
        let (table, last) = (usize::from((top >> 80) as u16), usize::from((top >> 64) as u16));
        // Adding the next step, or taking it in place of the last, reaches every set exactly once.
        if last + 1 < self.ends[table] {
            let undone = self.steps[last];
            self.pending.push(self.with_step(table, last + 1, cost, key));
            self.pending.push(self.with_step(table, last + 1, cost - undone.cost, key.wrapping_sub(undone.change)));
        }
        Some((table, key))
    }
}
