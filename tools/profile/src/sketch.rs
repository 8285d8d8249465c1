//! Estimates the number of distinct sectors from the bits that they have set.
//!
//! A sector's hash chooses a level, each half as likely as the one before, and a bit in that. This is probabilistic
//! counting with stochastic averaging, read by maximum likelihood. Its standard error is 0.65 / sqrt(bits in a level),
//! which is 0.25 %, at any number of sectors.

const LEVELS: usize = 16;

/// `words` has the levels one after another.
pub fn estimate(words: &[u32]) -> u64 {
    let level_words = words.len() / LEVELS;
    let levels = words.chunks(level_words).zip(1..).map(|(words, depth): (_, usize)| {
        let chance_of_bit = 0.5_f64.powi(depth.min(LEVELS - 1) as i32) / (32 * level_words) as f64;
        (f64::from(words.iter().map(|word| word.count_ones()).sum::<u32>()), chance_of_bit)
    });
    let levels = Vec::from_iter(levels);
    // The slope of the log-likelihood, which falls as the number rises.
    let slope =
        |n: f64| levels.iter().map(|(set, chance)| set * chance / -(-n * chance).exp_m1()).sum::<f64>() - 1.0;
    let (mut low, mut high) = (0.25_f64, 1e12_f64);
    for _ in 0..50 {
        let middle = (low * high).sqrt();
        *(if slope(middle) > 0.0 { &mut low } else { &mut high }) = middle;
    }
    low.round() as u64
}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

    use super::*;

    #[test]
    fn few_sectors_are_exact_and_many_are_within_one_percent() {
        let (mut words, mut noted) = (vec![0_u32; LEVELS << 11], 0);
        for sectors in [0_u64, 1, 2, 50, 5_000, 200_000, 3_000_000] {
            for sector in std::mem::replace(&mut noted, sectors)..sectors {
                let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(sector);
                let place =
                    ((hash.leading_zeros() as usize).min(LEVELS - 1) << 16) + hash as usize % (1 << 16);
                words[place / 32] |= 1 << (place % 32);
            }
            let estimate = estimate(&words);
            assert!(estimate.abs_diff(sectors) <= sectors / 100, "{estimate} for {sectors}");
        }
    }
}
