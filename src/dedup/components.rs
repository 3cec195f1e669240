//! Rows that are linked, directly or through others: a disjoint-set forest.

const UNLINKED: u32 = u32::MAX;

pub struct Components {
    /// Each linked row's parent is a lesser row, or itself. It takes no memory until there is a link.
    parents: Vec<u32>,
    rows: usize,
}

impl Components {
    pub fn new(rows: usize) -> Self {
        Components { parents: Vec::new(), rows }
    }

    pub fn link(&mut self, rows: impl IntoIterator<Item = u32>) {
        self.parents.resize(self.rows, UNLINKED);
        let mut least = UNLINKED;
        for row in rows {
            let root = self.root(row);
            if least != UNLINKED {
                self.parents[root.max(least) as usize] = root.min(least);
            }
            least = least.min(root);
        }
    }

    fn root(&mut self, mut row: u32) -> u32 {
        let parents = &mut self.parents[..];
        parents[row as usize] = parents[row as usize].min(row);
        while parents[row as usize] != row {
            parents[row as usize] = parents[parents[row as usize] as usize];
            row = parents[row as usize];
        }
        row
    }

    pub fn finish(mut self) -> Labels {
        for row in 0..self.parents.len() {
            self.parents[row] = self.parents.get(self.parents[row] as usize).copied().unwrap_or(UNLINKED);
        }
        Labels(self.parents)
    }
}

/// For each linked row, the least that it is linked to.
#[derive(Default)]
pub struct Labels(Vec<u32>);

impl Labels {
    #[inline]
    pub fn of(&self, row: u32) -> Option<u32> {
        self.0.get(row as usize).copied().filter(|&label| label != UNLINKED)
    }

    #[inline]
    pub fn are_linked(&self, a: u32, b: u32) -> bool {
        self.of(a).is_some_and(|label| self.of(b) == Some(label))
    }

    /// With every row that some pairs link to these, directly or through others.
    pub fn closed_over(self, pairs: &[[u32; 2]]) -> Labels {
        if self.0.is_empty() || pairs.iter().all(|&[a, b]| self.are_linked(a, b)) {
            return self;
        }
        let mut all = Components { rows: self.0.len(), parents: self.0.clone() };
        pairs.iter().for_each(|&pair| all.link(pair));
        let (mut all, mut is_reached) = (all.finish(), vec![false; self.0.len()]);
        self.linked().for_each(|row| is_reached[all.0[row as usize] as usize] = true);
        let others = all.0.iter_mut().filter(|label| is_reached.get(**label as usize) != Some(&true));
        others.for_each(|label| *label = UNLINKED);
        all
    }

    /// The linked rows, rising.
    pub fn linked(&self) -> impl Iterator<Item = u32> {
        (0..self.0.len() as u32).filter(|&row| self.of(row).is_some())
    }

    /// The rows of each component, rising.
    pub fn groups(&self) -> Vec<Vec<u32>> {
        let mut rows: Vec<u32> = self.linked().collect();
        rows.sort_by_key(|&row| self.0[row as usize]);
        rows.chunk_by(|&a, &b| self.are_linked(a, b)).map(<[u32]>::to_vec).collect()
    }
}
