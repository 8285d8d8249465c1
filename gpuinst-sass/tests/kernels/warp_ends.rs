//! The call that a warp makes last, as nvdisasm lists it.

use gpuinst_sass::probing::{Probing, Side, WarpEnd};
use gpuinst_sass::{Control, Kernel, Outside, RegisterSet, Strategy};

use crate::judge::{Listed, ORIGINALS, corpus, disassemble};
use crate::probing::{apply, call};
use crate::support::Module;

fn exits(kernel: &Kernel) -> impl Iterator<Item = usize> {
    kernel.instructions().iter().filter(|at| at.control() == Control::Exit).map(|at| at.id())
}

#[test]
fn the_pairs_for_a_warp_are_never_named_by_the_kernel_and_one_lane_calls_at_each_exit() {
    let kernels = corpus().enumerate().filter_map(|(number, (module, kernel))| {
        let pairs = kernel.pairs_for_warps(3)?;
        let calls = exits(kernel).map(|id| call(id, Side::Before, "looping")).collect();
        let probing = Probing { warp_end: Some(WarpEnd { pair: pairs[0], calls }), ..Probing::default() };
        Some((number, kernel, pairs, apply(module, kernel, probing, Strategy::Fastest).unwrap()))
    });
    let kernels = Vec::from_iter(kernels);
    assert!(kernels.len() > corpus().count() / 2);
    let listings = disassemble(kernels.iter().map(|(_, kernel, _, new)| (*kernel, &*new.cubin)));
    for ((number, kernel, pairs, _), listing) in kernels.iter().zip(&listings) {
        let (name, all) = (&kernel.info().name, pairs.iter().flat_map(|&lower| [lower, lower.next()]));
        let (own, all) = (RegisterSet::from_iter(all.clone().take(2)), RegisterSet::from_iter(all));
        for old in ORIGINALS[*number].iter().flatten() {
            assert!(((old.effects.reads | old.effects.writes) & all).is_empty(), "{name}: {}", old.text);
        }
        for new in listing.iter().flatten().filter(|new| !(new.effects.writes & own).is_empty()) {
            assert!(matches!(new.family(), "VOTEU" | "ULOP3"), "{name}: {}", new.text);
        }
        // The call is made by one lane, and only where some thread can exit.
        let elects = |code: &[Vec<Listed>]| code.iter().flatten().filter(|it| it.family() == "ELECT").count();
        assert_eq!(elects(listing) - elects(&ORIGINALS[*number]), exits(kernel).count(), "{name}");
    }
}

#[test]
fn a_kernel_that_calls_the_driver_has_no_pair_to_spare() {
    let calls_out = |(_, kernel): &(&Module, &Kernel)| kernel.outside() == Outside::Driver;
    assert_eq!(corpus().find(calls_out).unwrap().1.pairs_for_warps(1), None);
    assert!(corpus().all(|(_, kernel)| kernel.pairs_for_warps(30).is_none()));
}
