//! The probabilities of hashing. They use `libm`, whose results are the same on every system.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

/// The probability that a pair shares a bucket in some table, if each of its hash values agrees with probability `p`.
pub fn candidate_probability(p: f64, key_bits: usize, tables: usize) -> f64 {
    libm::expm1(tables as f64 * libm::log1p(-libm::pow(p, key_bits as f64))).abs()
}

/// The least `p` for which that is `recall`.
pub fn least_found(key_bits: usize, tables: usize, recall: f64) -> f64 {
    libm::pow(-libm::expm1(libm::log1p(-recall) / tables as f64), 1.0 / key_bits as f64)
}

/// The fewest tables that make such a pair a candidate with probability `recall`, which is below 1. It may be astronomical.
pub fn tables_for(p: f64, key_bits: usize, recall: f64) -> usize {
    let tables = libm::log1p(-recall) / libm::log1p(-libm::pow(p, key_bits as f64));
    (libm::ceil(tables.abs()) as usize).max(1)
}

/// The probability that two rows fall in one band of a random projection, if it is `ratio` times as wide as their distance.
pub fn band_probability(ratio: f64) -> f64 {
    // Below this its square could underflow.
    if ratio < 1e-100 {
        return 0.0;
    }
    libm::erf(ratio * FRAC_1_SQRT_2) + libm::expm1(-ratio * ratio / 2.0) * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / ratio
}

/// The least Hamming distance that two codes stay within with probability `recall`, if each bit differs with probability `differs`,
/// which is below 1.
pub fn hamming_limit(bits: usize, differs: f64, recall: f64) -> usize {
    // In logarithms, because the first terms of a long code are below the least float.
    let (mut log_term, log_ratio) = (bits as f64 * libm::log1p(-differs), libm::log(differs / (1.0 - differs)));
    let mut within = 0.0;
    let is_enough = |&limit: &usize| {
        within += libm::exp(log_term);
        log_term += log_ratio + libm::log((bits - limit) as f64 / (limit + 1) as f64);
        within >= recall
    };
    (0..bits).find(is_enough).unwrap_or(bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fewest_tables_that_reach_a_recall_are_chosen() {
        assert_eq!([tables_for(0.8, 7, 0.985), tables_for(0.8, 7, 0.986), tables_for(1.0, 7, 0.99)], [18, 19, 1]);
    }

    #[test]
    fn the_hamming_limit_is_the_binomial_quantile() {
        // Of 4 fair bits, at most 1 differs with probability 5/16, and at most 2 with probability 11/16.
        assert_eq!([0.31, 0.32, 0.68, 0.69].map(|recall| hamming_limit(4, 0.5, recall)), [1, 2, 2, 3]);
        assert_eq!([hamming_limit(256, 0.0, 0.99), hamming_limit(4096, 0.5, 0.5)], [0, 2048]);
    }
}
