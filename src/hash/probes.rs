//! Multi-probe (Lv et al., 2007): after the query's own buckets, those across its nearest boundaries.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Hashed, Shape};

/// Crossing one boundary.
#[derive(Debug, Clone, Copy)]
struct Step {
    cost: f32,
    /// Added to the key, modulo 2⁶⁴.
    change: u64,
}

/// A set of steps in one table, known by its last step. Costs are not negative, so they order as their bits do.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Pending {
    cost_bits: u32,
    table: u16,
    last: u16,
    key: u64,
}

/// The buckets of all tables as `(table, key)`, the likeliest to hold a neighbour first.
#[derive(Debug, Default)]
pub struct Probes {
    /// For each table, cheapest first.
    steps: Vec<Step>,
    steps_per_table: usize,
    own: Vec<(usize, u64)>,
    pending: BinaryHeap<Reverse<Pending>>,
}

impl Probes {
    /// Starts again, for a new query.
    pub fn aim(&mut self, shape: Shape, query: &Hashed) {
        self.steps_per_table = shape.key_bits;
        self.steps.clear();
        self.pending.clear();
        self.own.clear();
        self.own.extend(query.keys.iter().copied().enumerate().rev());
        for (table, (&key, margins)) in query.keys.iter().zip(query.margins.chunks_exact(shape.key_bits)).enumerate() {
            let start = self.steps.len();
            self.steps.extend(margins.iter().enumerate().map(|(bit, margin)| {
                // The log odds against a neighbour's bit differing grow about in line with the margin.
                let change = if key >> bit & 1 == 1 { (1u64 << bit).wrapping_neg() } else { 1 << bit };
                Step { cost: margin.abs(), change }
            }));
            self.steps[start..].sort_by(|a, b| a.cost.total_cmp(&b.cost));
            self.offer(table, 0, 0.0, key);
        }
    }

    fn offer(&mut self, table: usize, step: usize, cost: f32, key: u64) {
        let Step { cost: extra, change } = self.steps[table * self.steps_per_table + step];
        let cost_bits = (cost + extra).max(0.0).to_bits();
        self.pending.push(Reverse(Pending {
            cost_bits,
            table: table as u16,
            last: step as u16,
            key: key.wrapping_add(change),
        }));
    }
}

impl Iterator for Probes {
    type Item = (usize, u64);

    fn next(&mut self) -> Option<(usize, u64)> {
        if let Some(own) = self.own.pop() {
            return Some(own);
        }
        let Reverse(Pending { cost_bits, table, last, key }) = self.pending.pop()?;
        let (cost, table, last) = (f32::from_bits(cost_bits), usize::from(table), usize::from(last));
        // Adding the next step, or taking it in place of the last, reaches every set exactly once.
        if last + 1 < self.steps_per_table {
            let undone = self.steps[table * self.steps_per_table + last];
            self.offer(table, last + 1, cost, key);
            self.offer(table, last + 1, cost - undone.cost, key.wrapping_sub(undone.change));
        }
        Some((table, key))
    }
}
