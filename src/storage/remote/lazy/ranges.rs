//! Which requests fetch some pages. Pure policy.

use std::ops::Range;

/// Gaps between pages are bridged, the narrowest first, until there are this few requests.
const FEW_REQUESTS: usize = 16;
/// For that, a round may fetch this many pages in vain, less a fifth of those that it needs: the larger it is, the more
/// its time goes by its bytes.
const SPARE_PAGES: usize = 128;
/// To open connections for more requests than this takes about as long as a round trip.
const MANY_REQUESTS: usize = 384;
/// To spare that, or a further round trip, a round may fetch this many pages in vain.
const PAGES_FOR_A_TRIP: usize = 768;
/// A longer range is parted, since several connections move more than one.
const MOST_PAGES: usize = 512;

/// Ranges that cover `pages`, which are in order. More than `at_once` would take further round trips.
pub fn covering(pages: &[usize], at_once: usize) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> =
        pages.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[run.len() - 1] + 1).collect();
    let mut gaps: Vec<(usize, usize)> = runs.windows(2).map(|pair| pair[1].start - pair[0].end).zip(0..).collect();
    gaps.sort_unstable();
    let mut in_vain = 0;
    for ((gap, before), requests) in gaps.into_iter().zip((FEW_REQUESTS + 1..=runs.len()).rev()) {
        in_vain += gap;
        let spare = if requests > at_once.min(MANY_REQUESTS) {
            PAGES_FOR_A_TRIP
        } else {
            SPARE_PAGES.saturating_sub(pages.len() / 5)
        };
        if in_vain > spare {
            break;
        }
        runs[before].end = runs[before + 1].start;
    }
    let joined = runs.chunk_by(|a, b| a.end == b.start).map(|runs| runs[0].start..runs[runs.len() - 1].end);
    joined
        .flat_map(|run| run.clone().step_by(MOST_PAGES).map(move |start| start..run.end.min(start + MOST_PAGES)))
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn every_page_is_fetched_once_and_few_in_vain(pages in prop::collection::btree_set(0..4000usize, 0..1500)) {
            let pages = Vec::from_iter(pages);
            let fetched = Vec::from_iter(covering(&pages, 512).into_iter().flatten());
            prop_assert!(fetched.is_sorted_by(|a, b| a < b));
            prop_assert!(pages.iter().all(|page| fetched.binary_search(page).is_ok()));
            prop_assert!(fetched.len() <= pages.len() + PAGES_FOR_A_TRIP);
        }
    }

    #[test]
    fn close_pages_share_a_request_and_a_long_run_is_parted() {
        let scattered = Vec::from_iter((0..800).map(|page| 2 * page + page / 10 * 9));
        assert_eq!(covering(&scattered, 256).len(), 256);
        assert_eq!(covering(&scattered, 1024).len(), MANY_REQUESTS);
        assert_eq!(covering(&Vec::from_iter(0..1100), 512), [0..512, 512..1024, 1024..1100]);
    }
}
