//! How a crowd's pairs are best found. Pure policy, on counts.
//!
//! Tables whose keys are a few bits of the signatures find the pairs that need to share much of their residuals. The
//! pairs that need less than the plan's **cut** are scanned for instead.

use std::sync::OnceLock;

use rand::seq::index::sample;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::kernels::SIGNATURE_BITS;
use crate::kinds::probability::hamming_limit;

const CUTS: [f64; 13] = [0.1, 0.115, 0.13, 0.145, 0.16, 0.175, 0.19, 0.21, 0.24, 0.28, 0.33, 0.39, 0.45];
const MOST_TERMS: usize = 8;
const MOST_TABLES: usize = 4096;
/// The bits at the start of a signature, which a scan compares first.
pub const FIRST_BITS: usize = 512;
/// The steps between a share of none and one of a half.
const STEPS: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Plan {
    pub cut: f64,
    pub tables: usize,
    /// What a key is made of: each term is four bits.
    pub terms: usize,
}

impl Plan {
    /// No pair needs as much as this cut.
    pub const SCAN: Plan = Plan { cut: 1.0, tables: 0, terms: 0 };
}

/// Two rows of a crowd's sample.
pub struct Drawn {
    pub share_needed: f64,
    /// The lesser of the shares that each would need with a row like itself. Below the cut, the scan looks at the pair.
    pub least_share: f64,
    /// The bits in which their signatures differ.
    pub unequal: u16,
}

/// Nanoseconds, roughly.
const ROW_IN_TABLE: f64 = 30.0;
const PAIR_IN_BUCKET: f64 = 6.0;
const PAIR_IN_SCAN: f64 = 0.8;
const MEASURING: f64 = 60.0;

/// The least probability that a bit agrees for two residuals which overlap by this share of their sizes.
fn agreement(share: f64) -> f64 {
    1.0 - libm::acos(2.0 * share) / std::f64::consts::PI
}

/// The probability that a key of so many terms is the same for two signatures that agree in `equal` bits.
fn collision(equal: usize, terms: usize) -> f64 {
    let drawn = (0..4).map(|before| equal.saturating_sub(before) as f64 / (SIGNATURE_BITS - before) as f64);
    std::iter::repeat_n(drawn.product::<f64>(), terms).product()
}

/// The probabilities of signatures, for one recall.
pub struct Planner {
    seed: u64,
    missed: f64,
    /// For each step of the share that a pair needs: the bits in which it may differ.
    limits: Vec<u16>,
    /// The slope and the height of a line that lies above those limits for the first bits alone, from the first step on.
    pub line: [f32; 2],
    /// For each cut and each number of terms, the tables that it takes.
    tables: OnceLock<Vec<Plan>>,
}

impl Planner {
    /// The limits may miss this share of the pairs, and so may either the tables or the first bits.
    pub fn new(missed: f64, seed: u64) -> Self {
        let share = |step: usize| 0.5 * step as f64 / STEPS as f64;
        let limit = |bits: usize, step: usize| hamming_limit(bits, 1.0 - agreement(share(step)), 1.0 - missed);
        let limits = (0..STEPS).map(|step| if step == 0 { SIGNATURE_BITS } else { limit(SIGNATURE_BITS, step) } as u16);
        // It touches them where a pair needs a cosine of about 0.4. Beyond that, strangers are far above it anyway.
        let slope = 0.7 * FIRST_BITS as f64;
        let heights = (1..STEPS).map(|step| limit(FIRST_BITS, step) as f64 + slope * share(step + 1));
        let line = [slope as f32, heights.fold(0.0, f64::max) as f32];
        Planner { seed, missed, limits: limits.collect(), line, tables: OnceLock::new() }
    }

    /// A pair that needs less passes whatever its bits.
    pub const LEAST_SHARE: f32 = 0.5 / STEPS as f32;

    #[inline]
    pub fn limit(&self, share_needed: f64) -> u16 {
        self.limits[((2.0 * STEPS as f64 * share_needed) as usize).min(STEPS - 1)]
    }

    fn with_tables(&self) -> Vec<Plan> {
        let (count, mut plans) = (SIGNATURE_BITS, Vec::new());
        for cut in CUTS {
            // All tables draw on one signature, so the misses are summed over how many of its bits happen to agree.
            let agreement = agreement(cut);
            let (mut log_odds, ratio) = (count as f64 * libm::log1p(-agreement), agreement / (1.0 - agreement));
            let binomial = (0..=count).map(|equal| {
                let odds = libm::exp(log_odds);
                log_odds += libm::log(ratio * (count - equal) as f64 / (equal + 1) as f64);
                (equal, odds)
            });
            let likely: Vec<(usize, f64)> = binomial.filter(|&(_, odds)| odds > 1e-3 * self.missed).collect();
            for terms in 1..=MOST_TERMS {
                let apart: Vec<f64> = likely.iter().map(|&(equal, _)| libm::log1p(-collision(equal, terms))).collect();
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
        let (count, pairs_per_drawn) = (SIGNATURE_BITS, rows as f64 / 2.0 / drawn.len().max(1) as f64);
        // For each cut and for none, what its scan costs; and for each agreement, the pairs that have it and do not pass.
        let (mut scanning, mut strangers) = ([0.0; CUTS.len() + 1], vec![0.0; count + 1]);
        for &Drawn { share_needed, least_share, unequal } in drawn {
            let (equal, passes) = (count - usize::from(unequal), unequal <= self.limit(share_needed));
            let is_in_vain = passes && (equal as f64) < agreement(share_needed) * count as f64;
            let costs = [(least_share, PAIR_IN_SCAN), (share_needed, if is_in_vain { MEASURING } else { 0.0 })];
            for (share, cost) in costs {
                scanning[CUTS.partition_point(|&cut| cut <= share)..].iter_mut().for_each(|sum| *sum += cost);
            }
            strangers[equal] += f64::from(!passes);
        }
        let alone = pairs_per_drawn * scanning[CUTS.len()];
        if alone < 32.0 * ROW_IN_TABLE {
            return Plan::SCAN;
        }
        let colliding: [f64; MOST_TERMS + 1] = std::array::from_fn(|terms| {
            let met = strangers.iter().enumerate().filter(|(_, pairs)| **pairs > 0.0);
            met.map(|(equal, pairs)| pairs * PAIR_IN_BUCKET * collision(equal, terms)).sum()
        });
        let cost = |plan: &Plan| {
            let tables = plan.tables as f64 * (ROW_IN_TABLE + pairs_per_drawn * colliding[plan.terms]);
            tables + pairs_per_drawn * scanning[CUTS.partition_point(|&cut| cut < plan.cut)]
        };
        let plans = self.tables.get_or_init(|| self.with_tables()).iter().map(|plan| (cost(plan), *plan));
        plans.filter(|(cost, _)| *cost < alone).min_by(|a, b| a.0.total_cmp(&b.0)).map_or(Plan::SCAN, |(_, plan)| plan)
    }

    /// What a table's key of `count` terms is made of: each the number of eight bytes of a signature, and the bits of those that it takes.
    pub fn terms(&self, table: usize, count: usize) -> Vec<(usize, u64)> {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream(1 + table as u64);
        let mut term = || {
            let bits = sample(&mut rng, 64, 4).iter().fold(0, |bits, bit| bits | 1 << bit);
            (rng.random_range(0..SIGNATURE_BITS / 64), bits)
        };
        (0..count).map(|_| term()).collect()
    }
}
