//! The fast path and the slow one, as nvdisasm lists them.

use std::ops::RangeInclusive;

use gpuinst_sass::probing::{Probing, Side};
use gpuinst_sass::{
    Bound, FastPathRun, Format, Holder, Instruction, Kernel, Limit, Part, Register, RegisterSet, Strategy,
};

use crate::judge::{Listed, ORIGINALS, clobbered, corpus, disassemble};
use crate::plans::call;
use crate::probing::{apply, is_plain};
use crate::support::{live_before, sections};

/// The second to the fifth instruction of each block that has them, unless one looks like the probe.
fn runs(kernel: &Kernel) -> Vec<RangeInclusive<usize>> {
    let fits = |at: &Instruction| at.can_be_doubled() && !at.opcode().as_str().starts_with("RED");
    let runs = kernel.blocks().iter().filter(|block| block.ids.len() > 5);
    let runs = runs.map(|block| block.ids.start + 1..=block.ids.start + 4);
    runs.filter(|run| kernel.instructions()[run.clone()].iter().all(fits)).collect()
}

/// What a warp executes from the word `at` up to the word `end`, with the probes that it calls.
fn walk(code: &[Listed], mut at: usize, end: usize, fails: bool) -> Vec<&Listed> {
    let mut executed = Vec::new();
    while at != end {
        let listed = &code[at];
        match (listed.family(), listed.target.map(|to| to as usize / 16)) {
            // Without `BRA.U.ANY`, a warp that passes the test skips an unconditional branch.
            ("BRA", Some(to)) if listed.text.ends_with(" BRA.U") && to == at + 2 => at += usize::from(!fails),
            ("BRA", Some(to)) if fails || listed.text == "BRA" => at = to - 1,
            ("CALL", Some(to)) => executed.extend(code[to..].iter().take_while(|it| it.family() != "RET")),
            _ => executed.push(listed),
        }
        at += 1;
        assert!(executed.len() < 1000, "it never gets to {end}");
    }
    executed
}

/// `fast_path` gets the first and last id of each run.
fn check_both_ways(strategy: Strategy, calls_in_tests: usize, fast_path: fn(usize, usize) -> FastPathRun) {
    let kernels = corpus().enumerate().filter(|(_, (_, it))| is_plain(it) && sections(it).len() == 1);
    let kernels = kernels.map(|(number, (module, kernel))| {
        let calls = runs(kernel).into_iter().flatten().map(|id| call(id, Side::Before, "short")).collect();
        let fast_paths = runs(kernel).into_iter().map(|run| fast_path(*run.start(), *run.end())).collect();
        let new = apply(module, kernel, Probing { calls, fast_paths, ..Probing::default() }, strategy);
        (&ORIGINALS[number][0], kernel, new.unwrap(), module.label(kernel))
    });
    let kernels = Vec::from_iter(kernels);
    let listings = disassemble(kernels.iter().map(|(_, kernel, new, _)| (*kernel, &*new.cubin)));
    let (mut checked, mut fast) = (0, 0);
    for ((old, kernel, new, label), listing) in kernels.iter().zip(&listings) {
        let (live, word) = (live_before(kernel), |id: usize| new.offsets[id] as usize / 16);
        for (run, fails) in runs(kernel).into_iter().flat_map(|run| [(run.clone(), false), (run, true)]) {
            let executed = walk(&listing[0], word(run.start() - 1) + 1, word(*run.end()) + 1, fails);
            let calls = executed.iter().filter(|it| it.family().starts_with("RED")).count();
            // Where no predicate is free for a test, the calls are always made.
            let has_fast_path =
                listing[0][word(run.start() - 1)..word(*run.end())].iter().any(|it| it.family() == "BRA");
            let expected = if has_fast_path { calls_in_tests + 4 * usize::from(fails) } else { 4 };
            assert_eq!(calls, expected, "{label}, {run:?}, {fails}");
            assert!(
                is_intact(&executed, &old[run.clone()], &live[*run.start()..]),
                "{label}, {run:?}, {fails}"
            );
            checked += 1;
            fast += usize::from(has_fast_path);
        }
    }
    assert!(checked > 500 && fast * 100 > checked * 98, "{fast} of {checked} have a fast path");
}

/// Whether `executed` holds `old`, with code around each that leaves what is `live` there as it was. Added code
/// may look like the program's, so each instruction that does is tried.
fn is_intact(executed: &[&Listed], old: &[Listed], live: &[RegisterSet]) -> bool {
    let is_harmless = |code: &[&Listed]| (clobbered(code.iter().copied()) & live[0]).is_empty();
    let Some((first, later)) = old.split_first() else { return is_harmless(executed) };
    let mut alike = (0..executed.len()).filter(|&at| with_bound_bank(&executed[at].text) == first.text);
    alike.any(|at| is_harmless(&executed[..at]) && is_intact(&executed[at + 1..], later, &live[1..]))
}

/// `c[0x3][0x10]` for `cx[UR6][0x10]`, through which rewritten code reads the original's constants.
fn with_bound_bank(text: &str) -> String {
    let parts = text.split_once("cx[").and_then(|(start, rest)| Some((start, rest.split_once(']')?.1)));
    parts.map_or(text.into(), |(start, end)| format!("{start}c[0x3]{end}"))
}

fn bounded(first: usize, last: usize) -> FastPathRun {
    let (format, part, limit) = (Format::F32, Part::Whole, Limit::MagnitudeBelow(1e9));
    let holders = [Holder::Register(Register::General(1)), Holder::Bank { bank: 0, offset: 0x210 }];
    let bounds = holders.map(|holder| Bound { holder, format, part, limit, only_if: None }).into();
    FastPathRun { first, last, bounds, ..Default::default() }
}

#[test]
fn a_warp_within_the_bounds_makes_no_call_and_another_makes_all() {
    check_both_ways(Strategy::Fastest, 0, bounded);
    check_both_ways(Strategy::Spill, 0, bounded);
}

#[test]
fn a_probe_can_be_the_test() {
    check_both_ways(Strategy::Fastest, 1, |first, last| FastPathRun {
        first,
        last,
        tests: vec![call(first, Side::Before, "short")],
        ..Default::default()
    });
}
