//! Crowds that share no row, each with the residuals of its rows about its own centre.

use std::collections::HashSet;
use std::ops::Range;

use zerocopy::IntoBytes;

use super::plan::{Drawn, FIRST_BITS, Plan, Planner};
use crate::dedup::candidates::{Candidates, Crowding, Sieve};
use crate::dedup::components::{Components, Labels};
use crate::dedup::corpus::{Corpus, Work};
use crate::dedup::crowds::sample::spread;
use crate::dedup::sorter::{Buckets, Sorter};
use crate::kernels::{Ahead, Kernel, SIGNATURE_BITS};
use crate::kinds::{Residual, Signed, Signing};
use crate::storage::Mapping;
use crate::storage::spill::Spill;
use crate::types::Result;

/// The rows that make a centre. A mean has every row's noise in it, so it takes many.
const CENTRE_ROWS: usize = 128;
/// Each run of this many rows works out their centre for itself.
const ROWS_SIGNED_AT_ONCE: usize = 512;

pub struct Crowd {
    /// The **places** of its rows in the level. Their ranks rise.
    pub places: Range<usize>,
    pub plan: Plan,
}

pub struct Level {
    pub kernel: Kernel,
    pub crowds: Vec<Crowd>,
    /// These are by place.
    pub ranks: Vec<u32>,
    pub residuals: Vec<Residual>,
    /// Whether an earlier row is near it by the centre alone. It is then dropped at once, and tables would be wasted on it.
    is_absorbed: Vec<bool>,
    signatures: Mapping,
    /// The crowds within the crowds. The next level finds their pairs.
    pub inner_crowds: Labels,
}

impl Level {
    /// Takes the residuals of crowds, each given as its ranks. They have no plans yet.
    pub fn new(groups: &[Vec<u32>], corpus: &Corpus, signing: &dyn Signing, work: &Work) -> Result<Self> {
        let (mut crowds, mut end) = (Vec::new(), 0);
        for group in groups {
            crowds.push(Crowd { places: end..end + group.len(), plan: Plan::SCAN });
            end += group.len();
        }
        let runs = groups.iter().flat_map(|all| all.chunks(ROWS_SIGNED_AT_ONCE).map(move |some| (&all[..], some)));
        let runs: Vec<(&[u32], &[u32])> = runs.collect();
        let mut residuals = Vec::with_capacity(end);
        let mut signatures = Spill::holding(work.room, work.room.bytes() / 4);
        let sign = |run: Range<usize>| sign(runs[run.start], corpus, signing, work);
        work.workers.stream(runs.len(), 1, sign, |signed, _| {
            let signed = signed?;
            residuals.extend(signed.residuals);
            signatures.append(&signed.signatures[..])
        })?;
        let mut is_absorbed = Vec::with_capacity(end);
        for crowd in &crowds {
            let mut least_kept = f64::INFINITY;
            for Residual { excess, .. } in &residuals[crowd.places.clone()] {
                let is_near = excess + least_kept <= 0.0;
                is_absorbed.push(is_near);
                least_kept = if is_near { least_kept } else { least_kept.min(*excess) };
            }
        }
        let (ranks, signatures) = (groups.concat(), signatures.finish()?);
        Ok(Level {
            kernel: corpus.kernel,
            crowds,
            ranks,
            residuals,
            is_absorbed,
            signatures,
            inner_crowds: Labels::default(),
        })
    }

    /// One that may also turn away the pairs that need to share less than `cut`.
    pub fn sieve<'a>(&'a self, planner: &'a Planner, cut: f64) -> SignatureSieve<'a> {
        SignatureSieve { level: self, planner, limit: planner.limit(cut), unequal: Vec::new(), passing: Vec::new() }
    }

    /// A pair is one for the tables if the sum of this over both is positive, and otherwise one for the scan.
    #[inline]
    pub fn surplus(&self, plan: Plan, place: u32) -> f64 {
        if self.is_absorbed[place as usize] {
            f64::NEG_INFINITY
        } else {
            self.residuals[place as usize].surplus(plan.cut)
        }
    }

    pub fn first_bits(&self, place: u32) -> &[u8] {
        &self.signatures[place as usize * (SIGNATURE_BITS / 8)..][..FIRST_BITS / 8]
    }

    fn places_in_tables(&self, crowd: &Crowd) -> Vec<u32> {
        crowd.places.clone().filter(|&place| !self.is_absorbed[place]).map(|place| place as u32).collect()
    }

    pub fn plan(&self, crowd: &Crowd, planner: &Planner) -> Plan {
        /// A scan of fewer rows is quicker than thinking about it.
        const FEWEST_PLANNED: usize = 32;
        let places = self.places_in_tables(crowd);
        let rows = places.len();
        if rows < FEWEST_PLANNED {
            return Plan::SCAN;
        }
        let sample: Vec<u32> = spread(0..rows, (16 + rows / 32).min(256)).map(|at| places[at]).collect();
        let (mut sieve, mut drawn) = (self.sieve(planner, 0.0), Vec::new());
        for (at, &place) in sample.iter().enumerate() {
            sieve.compare(place, &sample[..at]);
            drawn.extend(sample.iter().zip(&sieve.unequal).map(|(&other, &unequal)| {
                let [a, b] = [place, other].map(|place| self.residuals[place as usize]);
                Drawn {
                    share_needed: a.share_needed(b),
                    least_share: a.share_needed(a).min(b.share_needed(b)),
                    unequal,
                }
            }));
        }
        planner.plan(rows, &drawn)
    }

    /// Goes through the tables of every crowd, and notes the crowds within. Returns the pairs of ranks to measure.
    pub fn join(&mut self, planner: &Planner, crowding: Crowding, work: &Work) -> Result<Mapping> {
        /// One pass over the signatures makes the keys of several tables, up to this many.
        const KEYS_AT_ONCE: usize = 1 << 21;
        let tasks = self.crowds.iter().enumerate().flat_map(|(number, Crowd { places, plan })| {
            let step = (KEYS_AT_ONCE / places.len()).clamp(1, 32);
            (0..plan.tables).step_by(step).map(move |first| (number, first..plan.tables.min(first + step)))
        });
        let tasks: Vec<(usize, Range<usize>)> = tasks.collect();
        let (mut inner, mut pairs) = (Components::new(self.ranks.len()), Spill::new(work.room));
        // A near pair meets in most tables. This has those of the crowd at hand.
        let (mut listed, mut at_hand) = (HashSet::new(), 0);
        let join = |task: Range<usize>| {
            let (crowd, tables) = tasks[task.start].clone();
            self.join_tables(&self.crowds[crowd], tables, planner, crowding, work).map(|found| (crowd, found))
        };
        work.workers.stream(tasks.len(), 1, join, |found, _| {
            let (crowd, found) = found?;
            if std::mem::replace(&mut at_hand, crowd) != crowd {
                listed = HashSet::new();
            }
            found.crowds.into_iter().for_each(|places| inner.link(places));
            found.pairs.iter().filter(|&&pair| listed.insert(pair)).try_for_each(|pair| pairs.append(pair))
        })?;
        self.inner_crowds = inner.finish();
        let (pairs, mut own) = (pairs.finish()?, Spill::new(work.room));
        for pair in pairs.values::<[u32; 2]>().iter().filter(|&&[a, b]| !self.inner_crowds.are_linked(a, b)) {
            own.append(&pair.map(|place| self.ranks[place as usize]))?;
        }
        own.finish()
    }

    fn join_tables(
        &self,
        crowd: &Crowd,
        tables: Range<usize>,
        planner: &Planner,
        crowding: Crowding,
        &Work { room, workers, pulse }: &Work,
    ) -> Result<Candidates> {
        pulse.check()?;
        let (places, plan) = (self.places_in_tables(crowd), crowd.plan);
        let terms: Vec<(usize, u64)> = tables.clone().flat_map(|table| planner.terms(table, plan.terms)).collect();
        // Columns that lie a multiple of a page apart would fight over one cache set.
        let (bytes, stride) = (SIGNATURE_BITS / 8, places.len().next_multiple_of(32) + 16);
        let terms_in_key = terms.len() / tables.len();
        let mut keys = vec![0u32; tables.len() * stride];
        let signature = |place: u32| &self.signatures[place as usize * bytes..][..bytes];
        for (at, signature) in places.iter().map(|&place| signature(place)).enumerate() {
            let word = |number: usize| u64::from_ne_bytes(signature.as_chunks().0[number]);
            for (key, terms) in keys[at..].iter_mut().step_by(stride).zip(terms.chunks_exact(terms_in_key)) {
                let mix = |hash: u64, &(number, bits): &(usize, u64)| {
                    (hash.rotate_left(29) ^ (word(number) & bits) >> bits.trailing_zeros())
                        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                };
                *key = (terms.iter().fold(1, mix) >> 32) as u32;
            }
        }
        let (mut sorter, mut sieve, mut found) =
            (Sorter::default(), self.sieve(planner, plan.cut), Candidates::default());
        for keys in keys.chunks(stride) {
            let keyed = keys.iter().copied().zip(places.iter().copied());
            let mut buckets = Buckets::default();
            sorter.each_bucket(keyed, places.len(), room.bytes() / 16 / workers.count(), |bucket| {
                buckets.push(bucket, |place| Ahead::from(signature(place)).fetch());
                if buckets.is_full() { buckets.drain(|it| found.add(&mut sieve, it, crowding, pulse)) } else { Ok(()) }
            })?;
            buckets.drain(|bucket| found.add(&mut sieve, bucket, crowding, pulse))?;
        }
        found.pairs.retain(|&[a, b]| self.surplus(plan, a) + self.surplus(plan, b) > 0.0);
        found.pairs.sort_unstable();
        found.pairs.dedup();
        Ok(found)
    }
}

/// The residuals of `some` of a crowd's ranks.
fn sign((all, some): (&[u32], &[u32]), corpus: &Corpus, signing: &dyn Signing, work: &Work) -> Result<Signed> {
    let (vector, mut signed) = (|rank: u32| corpus.vector(corpus.row(rank)).as_bytes(), Signed::default());
    let mut signer = signing.about(&Vec::from_iter(spread(0..all.len(), CENTRE_ROWS).map(|at| vector(all[at]))));
    for ranks in some.chunks(32) {
        signer(&Vec::from_iter(ranks.iter().map(|&rank| vector(rank))), &mut signed);
        work.pulse.advance(ranks.len())?;
    }
    Ok(signed)
}

/// Passes two places unless their signatures show that their residuals overlap too little.
pub struct SignatureSieve<'a> {
    level: &'a Level,
    planner: &'a Planner,
    /// No pair that differs in more bits passes.
    limit: u16,
    unequal: Vec<u16>,
    passing: Vec<u32>,
}

impl SignatureSieve<'_> {
    fn compare(&mut self, place: u32, others: &[u32]) {
        let Level { kernel, signatures, .. } = self.level;
        self.unequal.resize(others.len(), 0);
        kernel.unequal_bits(signatures.values(), place, others, &mut self.unequal);
    }
}

impl Sieve for SignatureSieve<'_> {
    fn passing(&mut self, place: u32, others: &[u32]) -> &[u32] {
        self.compare(place, others);
        let (residuals, planner) = (&self.level.residuals, self.planner);
        self.passing.clear();
        self.level.kernel.select_codes(&self.unequal, self.limit, 0, &mut self.passing);
        self.passing.retain(|&at| {
            self.unequal[at as usize]
                <= planner.limit(residuals[place as usize].share_needed(residuals[others[at as usize] as usize]))
        });
        &self.passing
    }
}
