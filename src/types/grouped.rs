/// Items `0..n`, grouped by bucket, and in order within each: a counting sort.
pub(crate) struct Grouped {
    /// Where each bucket starts in `items`, and the last ends.
    pub starts: Vec<u32>,
    pub items: Vec<u32>,
}

impl Grouped {
    pub fn new(buckets: usize, items: usize, bucket_of: impl Fn(usize) -> u32) -> Self {
        let mut starts = vec![0; buckets + 1];
        (0..items).for_each(|item| starts[bucket_of(item) as usize] += 1);
        (1..=buckets).for_each(|bucket| starts[bucket] += starts[bucket - 1]);
        let mut grouped = vec![0; items];
        for item in (0..items).rev() {
            let start = &mut starts[bucket_of(item) as usize];
            *start -= 1;
            grouped[*start as usize] = item as u32;
        }
        Grouped { starts, items: grouped }
    }

    pub fn bucket(&self, bucket: usize) -> &[u32] {
        &self.items[self.starts[bucket] as usize..self.starts[bucket + 1] as usize]
    }
}
