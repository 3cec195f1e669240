//! An inverted index that grows, for remainders that seldom share an item by chance. A query then takes no longer among
//! many rows than among few.

use std::ops::Range;

use crate::scoring::{Allowance, Inverted, Remainder, place_of};

/// The items that fall in one place, as a chain from the newest back.
#[derive(Clone, Copy, Default)]
struct Chain {
    len: u32,
    newest: u32,
}

struct Link {
    /// The low half of the item. Taking another item for it only makes a candidate more.
    item: u32,
    row: u32,
    older: u32,
}

pub struct Chains {
    allowance: Allowance,
    chains: Vec<Chain>,
    links: Vec<Link>,
    /// For each row, its excess, and the least so far.
    excesses: Vec<f64>,
    least: Vec<f64>,
}

impl Chains {
    pub const BYTES_PER_ITEM: usize = size_of::<Chain>() + size_of::<Link>();
    pub const MOST_ITEMS: usize = 1 << 31;

    /// For about so many items in all.
    pub fn new(allowance: Allowance, items: usize) -> Self {
        let (chains, (links, excesses, least)) = (vec![Chain::default(); items.max(1)], Default::default());
        Chains { allowance, chains, links, excesses, least }
    }

    pub fn push(&mut self, remainder: &Remainder) {
        let (row, places) = (self.excesses.len() as u32, self.chains.len() as u32);
        for &item in &remainder.items {
            let chain = &mut self.chains[place_of(item, places) as usize];
            let older = chain.newest;
            *chain = Chain { len: chain.len + 1, newest: self.links.len() as u32 };
            self.links.push(Link { item: item as u32, row, older });
        }
        let excess = self.allowance.excess(remainder.sizes());
        self.excesses.push(excess);
        self.least.push(self.least.last().map_or(excess, |least| least.min(excess)));
    }

    /// Those of some rows that may be near, rising. If one is enough, any that follow one which is surely near may be left out.
    pub fn candidates(&self, remainder: &Remainder, mut among: Range<usize>, is_one_enough: bool) -> Vec<usize> {
        /// More than any rounding of an excess.
        const SURE: f64 = 0.5;
        let own = self.allowance.excess(remainder.sizes());
        let sure = self.least.partition_point(|least| least + own > -SURE - 1e-5 * remainder.set as f64);
        if is_one_enough && among.contains(&sure) {
            among.end = sure + 1;
        }
        let Some(least) = among.clone().last().map(|last| self.least[last]) else { return Vec::new() };

        // A row that needs many items has some that are not among the commonest, so those need not be counted.
        let chain = |&item: &u64| (self.chains[place_of(item, self.chains.len() as u32) as usize], item as u32);
        let mut chains: Vec<(Chain, u32)> = remainder.items.iter().map(chain).collect();
        chains.sort_unstable_by_key(|(chain, _)| std::cmp::Reverse(chain.len));
        let passed = Inverted::most_passed_over((own + least).max(0.0) as usize).min(chains.len());
        let mut met = Vec::new();
        for &(Chain { len, newest }, item) in &chains[passed..] {
            let mut at = newest;
            let links = (0..len).map(|_| {
                let link = &self.links[at as usize];
                at = link.older;
                link
            });
            let links = links.take_while(|link| link.row as usize >= among.start);
            met.extend(links.filter(|link| link.item == item && (link.row as usize) < among.end).map(|it| it.row));
        }
        met.sort_unstable();
        let is_enough = |row: usize, count: usize| (passed + count) as f64 >= own + self.excesses[row];
        let sharing = met.chunk_by(|a, b| a == b).filter(|same| is_enough(same[0] as usize, same.len()));
        let mut candidates: Vec<usize> = sharing.map(|same| same[0] as usize).collect();
        if own + least <= 0.0 {
            let first = self.least.partition_point(|least| least + own > 0.0).max(among.start);
            candidates.extend((first..among.end).filter(|&row| is_enough(row, 0)));
            candidates.sort_unstable();
            candidates.dedup();
        }
        candidates
    }
}
