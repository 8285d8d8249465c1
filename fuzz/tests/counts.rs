//! Derived counts, on generated kernels whose warps mostly end.

use gpuinst_fuzz::flow::Kind::{Add, Call, Compare, Converge, Exit, Jump, Return};
use gpuinst_fuzz::flow::{self, Step};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Pairs of a comparison and another step, then an exit, and then a function that may be called.
fn generate(seed: u64) -> Vec<Step> {
    let random = |key: usize, limit: usize| xxh3_64_with_seed(&key.to_le_bytes(), seed) as usize % limit;
    let end = 2 * (3 + random(0, 24));
    let step = |at: usize| match random(2 * at, 16) {
        _ if at.is_multiple_of(2) => Step(Compare, false),
        0..6 => Step(Jump(end.min(at + 1 + random(2 * at + 1, 8))), true),
        6..9 => Step(Jump(at.saturating_sub(1 + 2 * random(2 * at + 1, 4))), true),
        9 => Step(Jump(end.min(at + 1 + random(2 * at + 1, 4))), false),
        10 => Step(Exit, true),
        11 => Step(Call(end + 1), random(2 * at + 1, 2) == 0),
        12..15 => Step(Converge, false),
        _ => Step(Add, false),
    };
    let callee = [(Compare, false), (Return, true), (Add, false), (Return, false), (Exit, false)];
    let rest = [(Exit, false)].into_iter().chain(callee).map(|(kind, is_guarded)| Step(kind, is_guarded));
    (0..end).map(step).chain(rest).collect()
}

#[test]
fn a_warp_counts_what_it_executes_whatever_the_profile_was() {
    let check = |seed| {
        let checked = std::panic::catch_unwind(|| flow::check_counts(&generate(seed)).unwrap());
        checked.unwrap_or_else(|_| panic!("seed {seed}: {:?}", generate(seed)))
    };
    let derived: usize = (0..500).map(check).sum();
    assert!(derived > 4000, "only {derived} warps had derived counts");
}
