//! Both ways through a shortcut, as nvdisasm lists them.

use std::ops::RangeInclusive;

use gpuinst_sass::probing::{Probing, Side};
use gpuinst_sass::{Bound, Format, Holder, Instruction, Kernel, Limit, Part, Register, Shortcut, Strategy};

use crate::judge::{Listed, ORIGINALS, clobbered, corpus, disassemble};
use crate::probing::{apply, call, is_plain};
use crate::support::{live_before, sections};

/// The second to the fifth instruction of each block that has them, unless one looks like the probe.
fn runs(kernel: &Kernel) -> Vec<RangeInclusive<usize>> {
    let fits = |at: &Instruction| at.can_be_doubled() && at.opcode().family().as_str() != "REDG";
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
            ("BRA", Some(to)) if fails || listed.text == "BRA" => at = to - 1,
            ("CALL", Some(to)) => executed.extend(code[to..].iter().take_while(|it| it.family() != "RET")),
            _ => executed.push(listed),
        }
        at += 1;
        assert!(executed.len() < 1000, "it never gets to {end}");
    }
    executed
}

/// `shortcut` gets the first and last id of each run.
fn check_both_ways(strategy: Strategy, calls_in_tests: usize, shortcut: fn(usize, usize) -> Shortcut) {
    let kernels = corpus().enumerate().filter(|(_, (_, it))| is_plain(it) && sections(it).len() == 1);
    let kernels = kernels.map(|(number, (module, kernel))| {
        let calls = runs(kernel).into_iter().flatten().map(|id| call(id, Side::Before, "short")).collect();
        let shortcuts = runs(kernel).into_iter().map(|run| shortcut(*run.start(), *run.end())).collect();
        let new = apply(module, kernel, Probing { calls, shortcuts, ..Probing::default() }, strategy);
        (&ORIGINALS[number][0], kernel, new.unwrap(), module.label(kernel))
    });
    let kernels = Vec::from_iter(kernels);
    let listings = disassemble(kernels.iter().map(|(_, kernel, new, _)| (*kernel, &*new.cubin)));
    let mut checked = 0;
    for ((old, kernel, new, label), listing) in kernels.iter().zip(&listings) {
        let (live, word) = (live_before(kernel), |id: usize| new.offsets[id] as usize / 16);
        for (run, fails) in runs(kernel).into_iter().flat_map(|run| [(run.clone(), false), (run, true)]) {
            let executed = walk(&listing[0], word(run.start() - 1) + 1, word(*run.end()) + 1, fails);
            let calls = executed.iter().filter(|it| it.family() == "REDG").count();
            assert_eq!(calls, calls_in_tests + if fails { 4 } else { 0 }, "{label}, {run:?}, {fails}");
            // Added code may look like the program's, and then the last such instruction is the program's.
            let mut rest = &executed[..];
            let mut added = Vec::new();
            for id in run.clone().rev() {
                let at = rest.iter().rposition(|it| it.text == old[id].text).expect(label);
                added.push((id + 1, &rest[at + 1..]));
                rest = &rest[..at];
            }
            for (id, code) in added.into_iter().chain([(*run.start(), rest)]) {
                let lost = clobbered(code.iter().copied()) & live[id];
                assert!(lost.is_empty(), "{label}: {lost:?} is overwritten before instruction {id}");
            }
            checked += 1;
        }
    }
    assert!(checked > 500, "only {checked}");
}

fn bounded(first: usize, last: usize) -> Shortcut {
    let (format, part, limit) = (Format::F32, Part::Whole, Limit::MagnitudeBelow(1e9));
    let holders = [Holder::Register(Register::General(1)), Holder::Bank { bank: 0, offset: 0x210 }];
    let bounds = holders.map(|holder| Bound { holder, format, part, limit, only_if: None }).into();
    Shortcut { first, last, bounds, tests: Vec::new() }
}

#[test]
fn a_warp_within_the_bounds_makes_no_call_and_another_makes_all() {
    check_both_ways(Strategy::Fastest, 0, bounded);
    check_both_ways(Strategy::Spill, 0, bounded);
}

#[test]
fn a_probe_can_be_the_test() {
    check_both_ways(Strategy::Fastest, 1, |first, last| Shortcut {
        first,
        last,
        bounds: Vec::new(),
        tests: vec![call(first, Side::Before, "short")],
    });
}
