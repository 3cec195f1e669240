/// Items `0..items`, grouped by bucket, and in order within each: a counting sort.
pub(crate) fn grouped(buckets: usize, items: usize, bucket_of: impl Fn(usize) -> u32) -> Vec<u32> {
    let mut ends = vec![0u32; buckets];
    (0..items).for_each(|item| ends[bucket_of(item) as usize] += 1);
    (1..buckets).for_each(|bucket| ends[bucket] += ends[bucket - 1]);
    let mut grouped = vec![0; items];
    for item in (0..items).rev() {
        let end = &mut ends[bucket_of(item) as usize];
        *end -= 1;
        grouped[*end as usize] = item as u32;
    }
    grouped
}
