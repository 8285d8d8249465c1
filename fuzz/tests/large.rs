//! Kernels far larger than the fuzzer makes, in the shapes that cost the most.

use gpuinst_fuzz::flow::Kind::{Add, Call, Compare, Exit, Jump, Return};
use gpuinst_fuzz::flow::{self, Step};

fn check(count: usize, step: impl Fn(usize) -> Step) -> Result<(), String> {
    let steps = Vec::from_iter((0..count).map(step).chain([Step(Exit, false)]));
    flow::check(&steps).map_err(|refusal| refusal.to_string())
}

#[test]
fn megabytes_of_loops_and_exits_are_rewritten() {
    const COUNT: usize = 1 << 17;
    let nested = |at| Step(if at < COUNT / 2 { Add } else { Jump(COUNT - 1 - at) }, true);
    assert_eq!(check(COUNT, nested), Ok(()));
    assert_eq!(check(COUNT, |at| Step(Jump(at * 2_654_435_761 % COUNT), true)), Ok(()));
    assert_eq!(check(COUNT, |at| Step(if at % 64 == 63 { Exit } else { Compare }, true)), Ok(()));
}

#[test]
fn beyond_the_limits_a_kernel_is_refused() {
    assert_eq!(check(1 << 21, |_| Step(Add, false)).unwrap_err(), "it has more than 2097152 instructions");
    // 6,000 returns may each lead to behind 6,000 calls.
    let calls = |at| Step(if at < 6000 { Call(6000 + at) } else { Return }, false);
    assert_eq!(check(12_000, calls).unwrap_err(), "it has more than 33554432 edges between its blocks");
}
