//! Every corpus kernel is made to count in every way, and what comes out is judged by nvdisasm and cuobjdump.

use gpuinst_sass::{Counting, Cubin, Kernel, RegisterSet, Rewritten, Strategy, Unit};

use crate::judge::{Change, Listed, ORIGINALS, corpus, disassemble, parameters_at, warps_that_fit};
use crate::support::{self, Attributes, Module, resources, sections};

const WARPS: Counting = Counting { unit: Unit::Warps, exclude_predicated_off: false };
const ACTIVE_THREADS: Counting = Counting { unit: Unit::Threads, exclude_predicated_off: true };

fn rewritten(module: &Module, kernel: &Kernel, counting: Counting, strategy: Strategy) -> Rewritten {
    support::count_all(&Cubin::parse(&module.bytes).unwrap(), kernel, counting, strategy)
        .unwrap_or_else(|refusal| panic!("{} is refused: {refusal}", module.label(kernel)))
}

/// Checks what the driver is told, and gives the new register count and the listed exits.
fn check_description(label: &str, kernel: &Kernel, new: &Rewritten) -> (u64, Vec<u64>) {
    let (info, file) = (kernel.info(), support::stored(&new.cubin));
    let usage = &resources(file.path())[&info.name];
    let (before, after) = (info.registers.into(), usage["REG"]);
    assert!(before <= after && after <= 255, "{label}: {after} registers");
    assert_eq!(warps_that_fit(after), warps_that_fit(before), "{label}");
    assert_eq!(usage["SHARED"], info.shared_bytes, "{label}");

    let attributes = Attributes::read(file.path(), &info.name);
    let offset = u64::from(info.parameter_bytes).next_multiple_of(8);
    assert_eq!(new.parameter.unwrap().offset as u64, offset, "{label}");
    let size = if new.last_word.is_some() { 24 } else { 16 };
    assert_eq!(attributes.parameters()[new.parameter.unwrap().ordinal..], [(offset, size)], "{label}");
    assert_eq!(attributes.values("CBANK_PARAM_SIZE"), [[offset + size]], "{label}");
    assert_eq!(usage["CONSTANT[0]"], parameters_at() as u64 + offset + size, "{label}");
    (after, attributes.values("EXIT_INSTR_OFFSETS").concat())
}

fn check_corpus(counting: Counting, strategy: Strategy) -> Vec<Rewritten> {
    let all: Vec<_> =
        corpus().map(|(module, kernel)| rewritten(module, kernel, counting, strategy)).collect();
    let listings = disassemble(corpus().zip(&all).map(|((_, kernel), new)| (kernel, &*new.cubin)));
    for (number, (module, kernel)) in corpus().enumerate() {
        let (result, label, live) = (&all[number], module.label(kernel), support::live_before(kernel));
        let (count, mut exits) = check_description(&label, kernel, result);
        exits.sort_unstable();
        let named =
            kernel.instructions().iter().fold(RegisterSet::EMPTY, |all, i| all | i.reads() | i.writes());
        let sections = sections(kernel);
        for (index, (name, instructions)) in sections.iter().enumerate() {
            let ids = instructions[0].id()..instructions[0].id() + instructions.len();
            let change = Change {
                label: format!("{label}, {name:.60}"),
                old: &ORIGINALS[number][index],
                new: &listings[number][index],
                offsets: &result.offsets[ids.clone()],
                live: &live[ids],
                rewritten: result,
            };
            change.check_instructions_and_branches();
            change.check_registers(named, count);
            if sections.len() > 1 || change.old.iter().any(Listed::is_indirect) {
                change.check_forwarding();
            }
            assert!(index > 0 || exits == change.exits(), "{label}: its exits are listed as {exits:x?}");
        }
        assert_eq!(result.statistics.held + result.statistics.direct, result.readout.slots.len(), "{label}");
        assert!(result.readout.slots.iter().all(|&slot| slot < result.slot_count), "{label}");
    }
    all
}

#[test]
fn counting_warps_keeps_every_kernel_intact() {
    assert!(check_corpus(WARPS, Strategy::Fastest).iter().any(|new| new.statistics.held > 0));
}

#[test]
fn counting_active_threads_keeps_every_kernel_intact() {
    assert!(check_corpus(ACTIVE_THREADS, Strategy::Fastest).iter().any(|new| new.statistics.held > 0));
}

#[test]
fn counting_in_memory_keeps_every_kernel_intact() {
    assert!(check_corpus(WARPS, Strategy::Direct).iter().all(|new| new.statistics.held == 0));
}

#[test]
fn counting_with_spills_keeps_every_kernel_intact() {
    let counting = Counting { unit: Unit::Threads, ..WARPS };
    assert!(check_corpus(counting, Strategy::Spill).iter().any(|new| new.statistics.spilled > 0));
}

/// Only on a whole cubin does nvdisasm follow the control flow, symbols, attributes and relocations.
#[test]
fn every_rewritten_cubin_disassembles_cleanly() {
    let check = |&(module, kernel): &(&Module, &Kernel)| {
        let new = rewritten(module, kernel, WARPS, Strategy::Fastest);
        let listing = support::tool("nvdisasm", &["-c"], support::stored(&new.cubin).path());
        let listed = listing.lines().filter(|line| line.trim_start().starts_with("/*")).count();
        let sizes =
            sections(kernel).into_iter().map(|(name, _)| support::section_range(&new.cubin, name).len());
        assert_eq!(16 * listed, sizes.sum(), "{}", module.label(kernel));
    };
    let kernels: Vec<_> = corpus().collect();
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for share in kernels.chunks(kernels.len().div_ceil(threads)) {
            scope.spawn(move || share.iter().for_each(check));
        }
    });
}
