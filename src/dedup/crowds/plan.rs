//! How a crowd's pairs are best found. Pure policy, on counts.
//!
//! Tables whose keys are a few symbols of the signatures find the pairs that need to share much of their residuals. The
//! pairs that need less than the plan's **cut** are scanned for instead.

use std::sync::OnceLock;

use rand::seq::index::sample;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::kinds::probability::hamming_limit;
use crate::kinds::{FAINT, Symbols};

const CUTS: [f64; 13] = [FAINT, 0.115, 0.13, 0.145, 0.16, 0.175, 0.19, 0.21, 0.24, 0.28, 0.33, 0.39, 0.45];
const MOST_TERMS: usize = 8;
const MOST_TABLES: usize = 4096;
/// The steps between a share of none and one of a half.
const STEPS: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Plan {
    pub cut: f64,
    pub tables: usize,
    /// What a key is made of: each term is one word, or four bits.
    pub terms: usize,
}

impl Plan {
    /// No pair needs as much as this cut.
    pub const SCAN: Plan = Plan { cut: 1.0, tables: 0, terms: 0 };
}

/// Two rows of a crowd's sample.
pub struct Drawn {
    pub share_needed: f64,
    /// The symbols in which their signatures differ.
    pub unequal: u16,
    /// Those that keys would find equal.
    pub equal_in_keys: usize,
    /// Whether the scan finds them at no cost.
    pub is_free: bool,
}

/// Nanoseconds, roughly.
struct Costs {
    row_in_table: f64,
    /// In a large bucket, whose signatures stay in the cache; and in a small one, whose come from memory.
    pair_in_bucket: f64,
    pair_by_chance: f64,
    pair_in_scan: f64,
}

impl Costs {
    fn of(symbols: Symbols) -> Self {
        match symbols {
            // Keys of bits are short, so most rows have company and are sorted.
            Symbols::Bits => Costs { row_in_table: 30.0, pair_in_bucket: 6.0, pair_by_chance: 0.0, pair_in_scan: 6.0 },
            Symbols::Words => {
                Costs { row_in_table: 12.0, pair_in_bucket: 3.5, pair_by_chance: 30.0, pair_in_scan: 10.0 }
            }
        }
    }
}

/// The probabilities of signatures, for one recall.
pub struct Planner {
    pub symbols: Symbols,
    seed: u64,
    missed: f64,
    /// Nanoseconds to measure a pair, roughly.
    measuring: f64,
    /// For each step of the share that a pair needs: the symbols in which it may differ.
    limits: Vec<u16>,
    /// For each cut and each number of terms, the tables that it takes.
    tables: OnceLock<Vec<Plan>>,
}

impl Planner {
    /// The limits may miss this share of the pairs, and the tables as many.
    pub fn new(symbols: Symbols, missed: f64, measuring: f64, seed: u64) -> Self {
        let limit = |step: usize| match step {
            0 => symbols.count(),
            _ => {
                hamming_limit(symbols.count(), 1.0 - symbols.agreement(0.5 * step as f64 / STEPS as f64), 1.0 - missed)
            }
        };
        let limits = (0..STEPS).map(|step| limit(step) as u16).collect();
        Planner { symbols, seed, missed, measuring, limits, tables: OnceLock::new() }
    }

    #[inline]
    pub fn limit(&self, share_needed: f64) -> u16 {
        self.limits[((2.0 * STEPS as f64 * share_needed) as usize).min(STEPS - 1)]
    }

    /// The probability that a key of so many terms is the same for two signatures that agree in `equal` symbols.
    fn collision(&self, equal: usize, terms: usize) -> f64 {
        let drawn = |count: usize| -> f64 {
            (0..count)
                .map(|before| equal.saturating_sub(before) as f64 / (self.symbols.count() - before) as f64)
                .product()
        };
        if self.symbols == Symbols::Words { drawn(terms) } else { std::iter::repeat_n(drawn(4), terms).product() }
    }

    fn with_tables(&self) -> Vec<Plan> {
        let (count, mut plans) = (self.symbols.count(), Vec::new());
        for cut in CUTS {
            // All tables draw on one signature, so the misses are summed over how many of its symbols happen to agree.
            let agreement = self.symbols.agreement(cut);
            let (mut log_odds, ratio) = (count as f64 * libm::log1p(-agreement), agreement / (1.0 - agreement));
            let binomial = (0..=count).map(|equal| {
                let odds = libm::exp(log_odds);
                log_odds += libm::log(ratio * (count - equal) as f64 / (equal + 1) as f64);
                (equal, odds)
            });
            let likely: Vec<(usize, f64)> = binomial.filter(|&(_, odds)| odds > 1e-3 * self.missed).collect();
            for terms in 1..=MOST_TERMS {
                let apart: Vec<f64> =
                    likely.iter().map(|&(equal, _)| libm::log1p(-self.collision(equal, terms))).collect();
                let missed = |tables: usize| -> f64 {
                    likely.iter().zip(&apart).map(|((_, odds), apart)| odds * libm::exp(tables as f64 * apart)).sum()
                };
                let (mut too_few, mut tables) = (0, MOST_TABLES);
                if missed(tables) > self.missed {
                    break;
                }
                while tables - too_few > 1 + tables / 32 {
                    let middle = usize::midpoint(too_few, tables);
                    *if missed(middle) > self.missed { &mut too_few } else { &mut tables } = middle;
                }
                plans.push(Plan { cut, tables, terms });
            }
        }
        plans
    }

    /// The cheapest plan for a crowd of `rows` rows, whose pairs are like those drawn.
    pub fn plan(&self, rows: usize, drawn: &[Drawn]) -> Plan {
        let costs = Costs::of(self.symbols);
        let (count, pairs_per_drawn) = (self.symbols.count(), rows as f64 / 2.0 / drawn.len().max(1) as f64);
        // For each cut and for none, what its scan costs; and for each agreement, the pairs that have it and do not pass.
        let (mut scanning, mut strangers) = ([0.0; CUTS.len() + 1], vec![0.0; count + 1]);
        for &Drawn { share_needed, unequal, equal_in_keys, is_free } in drawn {
            let (equal, passes) = (count - usize::from(unequal), unequal <= self.limit(share_needed));
            let is_in_vain = passes && (equal as f64) < self.symbols.agreement(share_needed) * count as f64;
            let cost = if is_free { 0.0 } else { costs.pair_in_scan + if is_in_vain { self.measuring } else { 0.0 } };
            scanning[CUTS.partition_point(|&cut| cut <= share_needed)..].iter_mut().for_each(|sum| *sum += cost);
            strangers[equal_in_keys] += f64::from(!passes);
        }
        let alone = pairs_per_drawn * scanning[CUTS.len()];
        if alone < 32.0 * costs.row_in_table {
            return Plan::SCAN;
        }
        let colliding: [f64; MOST_TERMS + 1] = std::array::from_fn(|terms| {
            // The words of strangers agree by chance too, which a sample of this size would seldom show.
            let by_chance = libm::ldexp(1.0, -16 * terms as i32);
            let met = strangers.iter().enumerate().filter(|(_, pairs)| **pairs > 0.0);
            met.map(|(equal, pairs)| {
                pairs * (costs.pair_by_chance * by_chance + costs.pair_in_bucket * self.collision(equal, terms))
            })
            .sum()
        });
        let cost = |plan: &Plan| {
            let tables = plan.tables as f64 * (costs.row_in_table + pairs_per_drawn * colliding[plan.terms]);
            tables + pairs_per_drawn * scanning[CUTS.partition_point(|&cut| cut < plan.cut)]
        };
        let plans = self.tables.get_or_init(|| self.with_tables()).iter().map(|plan| (cost(plan), *plan));
        plans.filter(|(cost, _)| *cost < alone).min_by(|a, b| a.0.total_cmp(&b.0)).map_or(Plan::SCAN, |(_, plan)| plan)
    }

    /// What a table's key of `count` terms is made of: each the number of eight bytes of a signature, and the bits of those that it takes.
    pub fn terms(&self, table: usize, count: usize) -> Vec<(usize, u64)> {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream(1 + table as u64);
        let symbols = self.symbols.count();
        if self.symbols == Symbols::Words {
            let bytes = sample(&mut rng, symbols, count).into_iter().flat_map(|word| [word, symbols + word]);
            return bytes.map(|byte| (byte / 8, 0xff << (byte % 8 * 8))).collect();
        }
        let mut term = || {
            let bits = sample(&mut rng, 64, 4).iter().fold(0, |bits, bit| bits | 1 << bit);
            (rng.random_range(0..symbols / 64), bits)
        };
        (0..count).map(|_| term()).collect()
    }
}
