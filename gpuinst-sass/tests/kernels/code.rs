//! Instructions, blocks, callees, source lines and liveness of the whole corpus, against nvdisasm.

use std::collections::{BTreeSet, HashMap};

use gpuinst_sass::{Control, Cubin, Instruction, Kernel, Outside, Register, RegisterSet, SourceLines};
use once_cell::sync::Lazy;
use xtask::nvdisasm;

use crate::annotated::{self, Notes};
use crate::support::{CORPUS, Module, TOOLKIT, hex, live_before, sections};

/// What nvdisasm says of one cubin, by section.
struct Oracle {
    code: HashMap<String, Vec<nvdisasm::Instruction>>,
    notes: HashMap<String, Notes>,
}

static ORACLES: Lazy<Vec<Oracle>> = Lazy::new(|| {
    let ask = |module: &Module| {
        let listed = nvdisasm::disassemble(&TOOLKIT, &module.path).unwrap();
        let code = listed.into_iter().map(|section| (section.name, section.instructions)).collect();
        Oracle { code, notes: annotated::read(module) }
    };
    CORPUS.iter().map(ask).collect()
});

/// One section of one kernel, as we decode it and as nvdisasm lists it.
struct Case {
    module: &'static Module,
    kernel: &'static Kernel,
    name: &'static str,
    ours: &'static [Instruction],
    listed: &'static [nvdisasm::Instruction],
    notes: &'static Notes,
}

impl Case {
    fn all() -> Vec<Self> {
        let mut cases = Vec::new();
        for (module, Oracle { code, notes }) in CORPUS.iter().zip(&*ORACLES) {
            for kernel in &module.kernels {
                for (name, ours) in sections(kernel) {
                    cases.push(Self { module, kernel, name, ours, listed: &code[name], notes: &notes[name] });
                }
            }
        }
        cases
    }

    fn at(&self, index: usize) -> String {
        let nvdisasm::Instruction { offset, text, .. } = &self.listed[index];
        format!("{}, {:.60}+{offset:#x}: {text}", self.module.label(self.kernel), self.name)
    }
}

/// The offset that nvdisasm shows as a label, unless a register is added to it.
fn label(listed: &nvdisasm::Instruction) -> Option<u32> {
    let names_a_place = match listed.opcode().split('.').collect::<Vec<_>>()[..] {
        ["BRA" | "BSSY", ..] | ["WARPSYNC", "COLLECTIVE", ..] => true,
        ["LEPC"] => listed.operands().contains(','),
        ["CALL", "REL", ..] => !listed.operands().starts_with('R'),
        _ => false,
    };
    names_a_place.then(|| hex(listed.text.rsplit(' ').next().unwrap()).expect(&listed.text) as u32)
}

#[test]
fn instructions_and_their_targets_are_those_that_nvdisasm_lists() {
    for case in Case::all() {
        for (index, (ours, listed)) in case.ours.iter().zip(case.listed).enumerate() {
            assert_eq!(
                (ours.offset(), ours.bits(), ours.opcode().as_str(), ours.target()),
                (listed.offset, listed.word, listed.opcode(), label(listed)),
                "{}",
                case.at(index)
            );
            assert!(std::ptr::eq(ours, &case.kernel.instructions()[ours.id()]));
        }
        for (index, left_out) in case.listed.iter().enumerate().skip(case.ours.len()) {
            let is_padding = left_out.text == "NOP" || left_out.text == format!("BRA {:#x}", left_out.offset);
            assert!(is_padding, "{}", case.at(index));
        }
    }
}

#[test]
fn blocks_start_at_every_label_that_is_branched_to_and_after_every_branch() {
    let mut from_tables = 0;
    for case in Case::all() {
        let blocks = case.kernel.blocks();
        let ids = blocks.iter().flat_map(|block| block.ids.clone());
        assert!(ids.eq(0..case.kernel.instructions().len()) && blocks.iter().all(|b| !b.ids.is_empty()));

        let heads: BTreeSet<usize> = blocks.iter().map(|block| block.ids.start).collect();
        for (index, listed) in case.listed[..case.ours.len()].iter().enumerate() {
            let family = listed.opcode().split('.').next().unwrap();
            if !["BRA", "BRX", "BRXU", "CALL", "RET", "EXIT", "BSYNC", "WARPSYNC", "BAR"].contains(&family) {
                continue;
            }
            let table = listed.text.split_once("BRANCH_TARGETS ").map(|(_, rest)| rest.split(['"', ',']));
            let table = table.into_iter().flatten().filter(|name| name.starts_with(".L"));
            let table = table.map(|name| case.notes.labels[name]).inspect(|_| from_tables += 1);
            for offset in table.chain(label(listed)).chain([listed.offset + 16]) {
                let is_head = case.ours.get(offset as usize / 16).is_none_or(|i| heads.contains(&i.id()));
                assert!(is_head, "no block starts at {offset:#x} for {}", case.at(index));
            }
        }
    }
    assert!(from_tables > 0, "the corpus has no jump table");
}

#[test]
fn routines_are_the_functions_that_nvdisasm_names() {
    for case in Case::all() {
        let (kernel, label) = (case.kernel, case.at(0));
        let own = format!("${}$", kernel.info().name);
        let functions = case.notes.functions.iter().filter(|name| case.notes.labels.contains_key(*name));
        let expected: Vec<_> = functions
            .map(|name| (name.strip_prefix(&own).unwrap_or(name), case.notes.labels[name]))
            .collect();
        let routines = kernel.routines().iter().filter(|routine| routine.section == case.name);
        let found: Vec<_> =
            routines.map(|r| (&*r.name, kernel.instructions()[r.ids.start].offset())).collect();
        assert_eq!(found, expected, "{label}");

        let calls = case.listed.iter().filter(|listed| listed.opcode().starts_with("CALL.ABS"));
        for callee in calls.filter_map(|call| call.operands().strip_prefix("`(")?.strip_suffix(')')) {
            let is_known = match callee {
                "vprintf" | "malloc" | "free" | "__assertfail" => kernel.outside() != Outside::Nothing,
                _ => kernel.routines().iter().any(|routine| routine.name == callee),
            };
            assert!(is_known, "{callee} is missing from {label}");
        }
    }
}

#[test]
fn callees_and_constants_are_those_of_the_source() {
    let linked = Module::named("control_linked");
    let names = |kernel| linked.kernel(kernel).routines().iter().map(|r| &*r.name).collect::<Vec<_>>();
    assert_eq!(names("saxpy"), ["saxpy"]);
    assert_eq!(names("callee"), ["callee", "_Z3gcdii"]);
    assert_eq!(names("recursion"), ["recursion", "_Z9fibonaccii"]);
    assert_eq!(linked.kernel("function_pointer").outside(), Outside::Nothing);

    let whole = Module::named("control");
    assert_eq!(whole.kernel("function_pointer").outside(), Outside::Nothing);
    assert_eq!(whole.kernel("driver_calls").outside(), Outside::Driver);
    assert_eq!(whole.kernel("saxpy").constants(), []);
    let [weights] = whole.kernel("jump_table").constants() else { panic!("it reads one constant") };
    assert_eq!((&*weights.name, weights.offset, weights.size), ("weights", 0, 16 * 4));
}

#[test]
fn source_lines_are_those_that_nvdisasm_prints() {
    let (mut located, mut inlined) = (0, 0);
    for case in Case::all() {
        let lines = SourceLines::read(&Cubin::parse(&case.module.bytes).unwrap(), case.kernel).unwrap();
        for (index, (ours, expected)) in case.ours.iter().zip(&case.notes.sources).enumerate() {
            assert_eq!(
                lines.of(ours).map(ToString::to_string).as_ref(),
                expected.first(),
                "{}",
                case.at(index)
            );
            if case.notes.has_own_source[index] {
                let all = Vec::from_iter(lines.all_of(ours).map(ToString::to_string));
                assert_eq!(&all, expected, "{}", case.at(index));
                inlined += usize::from(expected.len() > 2);
            }
            located += usize::from(!expected.is_empty());
        }
    }
    assert!(located > 10_000 && inlined > 100, "{located} instructions have a line, {inlined} several");
}

/// Around calls the chart shows the calling convention and not the code, so those kernels are left out.
#[test]
fn liveness_misses_nothing_that_nvdisasm_shows_live() {
    let mut compared = 0;
    for case in Case::all() {
        let returns = case.kernel.instructions().iter().any(|it| it.control() == Control::Return);
        if returns || case.kernel.routines().len() > 1 || case.kernel.outside() != Outside::Nothing {
            continue;
        }
        // The chart keeps the stack pointer live without a stack, and does not see what R2P writes.
        let unseen =
            case.ours.iter().filter(|i| i.opcode().as_str() == "R2P").flat_map(|i| i.writes().iter());
        let exempt: RegisterSet = unseen.chain([Register::General(1)]).collect();
        for (index, (ours, &charted)) in
            live_before(case.kernel).into_iter().zip(&case.notes.live).enumerate()
        {
            assert_eq!(charted - ours - exempt, RegisterSet::EMPTY, "{}", case.at(index));
            compared += usize::from(!charted.is_empty());
        }
    }
    assert!(compared > 10_000, "only {compared} instructions have a chart");
}

#[test]
fn liveness_of_a_kernel_without_loops_or_guarded_writes_is_the_chart() {
    let cases = Case::all();
    let is_it = |case: &&Case| case.name == ".text.saxpy" && case.module.path.ends_with("control.cubin");
    let case = cases.iter().find(is_it).unwrap();
    for (index, (mut ours, &charted)) in
        live_before(case.kernel).into_iter().zip(&case.notes.live).enumerate()
    {
        ours.insert(Register::General(1));
        assert!(index == 0 || ours == charted, "{ours:?} is not {charted:?} at {}", case.at(index));
    }
}

#[test]
fn a_value_that_the_caller_needs_later_is_live_throughout_the_callee() {
    let kernel = Module::named("control").kernel("callee");
    let (instructions, live) = (kernel.instructions(), live_before(kernel));
    let [caller, gcd] = kernel.routines() else { panic!("it calls one function") };
    let call = instructions.iter().find(|i| i.opcode().family().as_str() == "CALL").unwrap();
    let written = |code: &[Instruction]| code.iter().fold(RegisterSet::EMPTY, |all, i| all | i.writes());
    let later = &instructions[call.id() + 1..caller.ids.end];
    let read = later.iter().fold(RegisterSet::EMPTY, |all, i| all | i.reads());
    let kept = read - written(later) - written(&instructions[gcd.ids.clone()]);
    assert!(!kept.is_empty());
    for id in gcd.ids.clone() {
        assert_eq!(kept - live[id], RegisterSet::EMPTY, "instruction {id}");
    }
}
