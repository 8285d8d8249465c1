//! A short run of each target, which is the same every time.

use std::fmt::Debug;
use std::panic::catch_unwind;

use gpuinst_fuzz::Target;

/// `what` says how to make `input` again.
fn accepts(target: &Target, input: &[u8], what: &dyn Debug) -> bool {
    catch_unwind(|| target.accepts(input)).unwrap_or_else(|_| panic!("{} fails after {what:x?}", target.name))
}

/// Changes up to three places in each seed, `rounds` times over. Gives the share that was still accepted.
fn mutate(name: &str, rounds: usize) -> f64 {
    let target = Target::named(name);
    // Xorshift.
    let mut state = 0x2545_f491_4f6c_dd1d_u64;
    let mut below = |limit: usize| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state >> 16) as usize % limit
    };
    let (seeds, mut accepted) = ((target.seeds)(), 0);
    for (number, seed) in seeds.iter().enumerate() {
        assert!(target.accepts(seed), "{name} refuses seed {number}: {:.300}", String::from_utf8_lossy(seed));
        for _ in 0..rounds {
            let (mut changed, mut edits) = (seed.clone(), Vec::new());
            for _ in 0..=below(3) {
                let at = below(seed.len());
                let (byte, length) = match below(6) {
                    0 => (seed[at] ^ 1 << below(8), 1),
                    1 => (below(256) as u8, 1),
                    2 => (below(32) as u8, 1),
                    3 => (seed[below(seed.len())], 1),
                    _ => ([0, 0xff][below(2)], 1 << below(4)),
                };
                changed[at..seed.len().min(at + length)].fill(byte);
                edits.push((at, byte, length));
            }
            accepted += usize::from(accepts(target, &changed, &(number, edits)));
        }
    }
    accepted as f64 / (seeds.len() * rounds) as f64
}

macro_rules! mutated {
    ($($name:ident: $rounds:literal),*) => {$(
        #[test]
        fn $name() {
            let share = mutate(stringify!($name), $rounds);
            assert!(0.0 < share && share < 1.0, "some changes are errors, and some harmless: {share}");
        }
    )*};
}

mutated!(fatbin: 3000, cubin: 10_000, instructions: 100, names: 2000, results: 1000, trace: 1500, dump: 500, options: 500);

#[test]
fn any_control_flow_is_rewritten() {
    assert_eq!(mutate("flow", 600), 1.0);
}

#[test]
fn a_fatbin_or_cubin_that_is_cut_anywhere_is_an_error() {
    // The later seeds of fatbins are the host's files.
    for (target, count) in [(Target::named("fatbin"), 3), (Target::named("cubin"), 2)] {
        for file in &(target.seeds)()[..count] {
            let read = (0..file.len()).find(|&length| accepts(target, &file[..length], &length));
            assert_eq!(read, None, "of {} bytes", file.len());
        }
    }
}

#[test]
fn no_field_of_a_cubin_does_harm_with_an_extreme_value() {
    let target = Target::named("cubin");
    for cubin in (target.seeds)() {
        for value in [0, i32::MAX as u32, u32::MAX] {
            let read = (0..cubin.len() / 4).filter(|cell| {
                let mut changed = cubin.clone();
                changed[4 * cell..][..4].copy_from_slice(&value.to_le_bytes());
                accepts(target, &changed, &(4 * cell, value))
            });
            assert!((1..cubin.len() / 4).contains(&read.count()), "some are errors, and some harmless");
        }
    }
}
