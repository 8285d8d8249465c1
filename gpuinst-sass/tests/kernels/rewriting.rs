//! Every corpus kernel is rewritten in every way, and what comes out is judged by nvdisasm and cuobjdump.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use gpuinst_sass::sm90::decode::{Decoded, decode};
use gpuinst_sass::{Counting, Cubin, Kernel, Register, RegisterSet, Rewritten, Strategy, Unit};
use once_cell::sync::Lazy;
use xtask::nvdisasm;

use crate::support::{self, Attributes, CORPUS, Module, TOOLKIT, hex, is_uniform, resources, sections};

const WARPS: Counting = Counting { unit: Unit::Warps, exclude_predicated_off: false };
const ACTIVE_THREADS: Counting = Counting { unit: Unit::Threads, exclude_predicated_off: true };

/// An instruction as nvdisasm prints it, with the place that it names taken out of its text.
struct Listed {
    text: String,
    target: Option<i64>,
    effects: Decoded,
}

impl Listed {
    /// `start` is where its section stands in the words that were disassembled.
    fn new(listed: &nvdisasm::Instruction, start: i64) -> Self {
        let text = listed.text.replace(".reuse", "");
        assert!(!text.contains("???") && !text.contains("INVALID"), "{text}");
        let origin = match listed.opcode().split('.').collect::<Vec<_>>()[..] {
            ["BRA" | "BSSY" | "LEPC", ..] | ["CALL" | "RET", "REL", ..] | ["WARPSYNC", "COLLECTIVE", ..] => 0,
            ["BRX" | "BRXU", ..] => i64::from(listed.offset) + 16,
            _ => return Self { effects: decode(listed.word).expect(&text), text, target: None },
        };
        let (text, number) = text.rsplit_once(' ').unwrap();
        let sign = if number.starts_with('-') { -1 } else { 1 };
        let target = origin + sign * hex(number.trim_start_matches('-')).expect(number) as i64 - start;
        Self { effects: decode(listed.word).expect(text), text: text.into(), target: Some(target) }
    }

    fn family(&self) -> &str {
        self.effects.opcode.family().as_str()
    }

    /// Whether a register, which holds an offset in the original code, is added to its target.
    fn is_indirect(&self) -> bool {
        let has_register = self.effects.reads.iter().any(|register| matches!(register, Register::General(_)));
        self.target.is_some()
            && (matches!(self.family(), "BRX" | "BRXU" | "RET") || self.family() == "CALL" && has_register)
    }
}

/// Disassembles the sections of many kernels with one run of nvdisasm, which is slow to start.
fn disassemble<'a>(kernels: impl Iterator<Item = (&'a Kernel, &'a [u8])>) -> Vec<Vec<Vec<Listed>>> {
    let (mut words, mut ranges) = (Vec::new(), Vec::new());
    for (kernel, cubin) in kernels {
        let add = |(name, _)| {
            let start = words.len();
            let (code, _) = cubin[support::section_range(cubin, name)].as_chunks();
            words.extend(code.iter().map(|word| u128::from_le_bytes(*word)));
            start..words.len()
        };
        ranges.push(sections(kernel).into_iter().map(add).collect::<Vec<_>>());
    }
    let listed = nvdisasm::disassemble_words(&TOOLKIT, &words).unwrap();
    let section = |range: std::ops::Range<usize>| {
        let found =
            |at: usize| listed[at].as_ref().unwrap_or_else(|| panic!("{:032x} is illegal", words[at]));
        range.clone().map(|at| Listed::new(found(at), 16 * range.start as i64)).collect()
    };
    ranges.into_iter().map(|ranges| ranges.into_iter().map(section).collect()).collect()
}

fn corpus() -> impl Iterator<Item = (&'static Module, &'static Kernel)> {
    CORPUS.iter().flat_map(|module| module.kernels.iter().map(move |kernel| (module, kernel)))
}

static ORIGINALS: Lazy<Vec<Vec<Vec<Listed>>>> =
    Lazy::new(|| disassemble(corpus().map(|(module, kernel)| (kernel, &*module.bytes))));

fn rewritten(module: &Module, kernel: &Kernel, counting: Counting, strategy: Strategy) -> Rewritten {
    support::count_all(&Cubin::parse(&module.bytes).unwrap(), kernel, counting, strategy)
        .unwrap_or_else(|refusal| panic!("{} is refused: {refusal}", module.label(kernel)))
}

/// One section before and after.
struct Change<'a> {
    label: String,
    old: &'a [Listed],
    new: &'a [Listed],
    /// For each original instruction, its new offset and what is live before it.
    offsets: &'a [u32],
    live: &'a [RegisterSet],
}

impl Change<'_> {
    /// The new offsets from the code added before the original instruction `index` to itself.
    fn approach(&self, index: usize) -> RangeInclusive<i64> {
        let start = index.checked_sub(1).map_or(0, |before| self.offsets[before] + 16);
        start.into()..=self.offsets.get(index).map_or(16 * self.new.len() as i64, |&offset| offset.into())
    }

    fn check_instructions_and_branches(&self) {
        assert!(self.offsets.is_sorted_by(|a, b| a < b), "{}", self.label);
        for (index, (old, &offset)) in self.old.iter().zip(self.offsets).enumerate() {
            let (new, label) = (&self.new[offset as usize / 16], &self.label);
            assert_eq!(new.text, old.text, "{label}, instruction {index}");
            let Some((from, to)) = old.target.zip(new.target) else { continue };
            let allowed = if old.is_indirect() { from..=from } else { self.approach(from as usize / 16) };
            assert!(allowed.contains(&to), "{label}: {} at {offset:#x} goes to {to:#x}", new.text);
        }
    }

    /// Return addresses and jump tables still hold old offsets, which must lead to the new ones.
    fn check_forwarding(&self) {
        for (index, slot) in self.new[..self.offsets.len()].iter().enumerate() {
            let leads_on =
                slot.target.is_some_and(|to| to > 16 * index as i64 && self.approach(index).contains(&to));
            assert!(slot.text == "BRA" && leads_on, "{}: old instruction {index} is lost", self.label);
        }
    }

    /// `named` is all that the kernel names, and `count` its new register count.
    fn check_registers(&self, named: RegisterSet, count: u64) {
        let added =
            self.new.iter().zip((0..).step_by(16)).filter(|(_, at)| self.offsets.binary_search(at).is_err());
        for (Listed { text, effects, .. }, at) in added {
            let is_foreign = |register| match register {
                // The hardware keeps the last two.
                Register::General(number) => u64::from(number) + 2 >= count,
                _ => is_uniform(register) && named.contains(register),
            };
            assert!(!effects.writes.iter().any(is_foreign), "{}: {text} at {at:#x}", self.label);
        }
        for (index, &live) in self.live.iter().enumerate() {
            let (start, end) = self.approach(index).into_inner();
            let lost = clobbered(&self.new[start as usize / 16..end as usize / 16]) & live;
            assert!(lost.is_empty(), "{}: the code at {start:#x} overwrites {lost:?}", self.label);
        }
    }

    fn exits(&self) -> Vec<u64> {
        self.new
            .iter()
            .zip((0..).step_by(16))
            .filter(|(i, _)| i.family() == "EXIT")
            .map(|(_, at)| at)
            .collect()
    }
}

/// The registers that straight `code` leaves with another value than they had. It follows values
/// through the stack, and from a predicate to a general register and back.
fn clobbered(code: &[Listed]) -> RegisterSet {
    let mut holds = HashMap::<Register, Option<Register>>::new();
    let mut stack = HashMap::<&str, Vec<Option<Register>>>::new();
    let is_predicate = |register: &Register| matches!(register, Register::Predicate(_));
    for instruction in code {
        let Decoded { reads, writes, guard, .. } = instruction.effects;
        let reads: Vec<Register> = reads.iter().filter(|&read| read != Register::General(1)).collect();
        let values: Vec<_> =
            reads.iter().map(|read| holds.get(read).copied().unwrap_or(Some(*read))).collect();
        let slot = instruction.text.split(['[', ']']).nth(1).unwrap_or_default();
        let results = match (instruction.family(), &reads[..]) {
            _ if guard.is_some() => Vec::new(),
            ("STL", _) => {
                stack.insert(slot, values);
                Vec::new()
            }
            ("LDL", _) => stack.get(slot).cloned().unwrap_or_default(),
            (_, [read]) if writes.iter().all(|write| is_predicate(&write) != is_predicate(read)) => values,
            _ => Vec::new(),
        };
        holds.extend(writes.iter().zip(results.into_iter().chain(std::iter::repeat(None))));
    }
    holds.into_iter().filter(|&(register, value)| value != Some(register)).map(|entry| entry.0).collect()
}

/// Registers are handed out in eights, and up to 32 never limit the warps on an SM.
fn occupancy_class(registers: u64) -> u64 {
    registers.max(32).div_ceil(8)
}

/// Checks what the driver is told, and gives the new register count and the listed exits.
fn check_description(label: &str, kernel: &Kernel, new: &Rewritten) -> (u64, Vec<u64>) {
    let (info, file) = (kernel.info(), support::stored(&new.cubin));
    let usage = &resources(file.path())[&info.name];
    let (before, after) = (info.registers.into(), usage["REG"]);
    assert!(before <= after && after <= 255, "{label}: {after} registers");
    assert_eq!(occupancy_class(after), occupancy_class(before), "{label}");
    assert_eq!(usage["SHARED"], info.shared_bytes, "{label}");

    let attributes = Attributes::read(file.path(), &info.name);
    let offset = u64::from(info.parameter_bytes).next_multiple_of(8);
    assert_eq!(new.parameter.offset as u64, offset, "{label}");
    assert_eq!(attributes.parameters()[new.parameter.ordinal..], [(offset, 16)], "{label}");
    assert_eq!(attributes.values("CBANK_PARAM_SIZE"), [[offset + 16]], "{label}");
    assert_eq!(usage["CONSTANT[0]"], 0x210 + offset + 16, "{label}");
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
            };
            change.check_instructions_and_branches();
            change.check_registers(named, count);
            if sections.len() > 1 || change.old.iter().any(Listed::is_indirect) {
                change.check_forwarding();
            }
            assert!(index > 0 || exits == change.exits(), "{label}: its exits are listed as {exits:x?}");
        }
        assert_eq!(result.tally.held + result.tally.direct, result.slots.len(), "{label}");
        assert!(result.slots.iter().all(|&slot| slot < result.slot_count), "{label}");
    }
    all
}

#[test]
fn counting_warps_keeps_every_kernel_intact() {
    assert!(check_corpus(WARPS, Strategy::Fastest).iter().any(|new| new.tally.held > 0));
}

#[test]
fn counting_active_threads_keeps_every_kernel_intact() {
    assert!(check_corpus(ACTIVE_THREADS, Strategy::Fastest).iter().any(|new| new.tally.held > 0));
}

#[test]
fn counting_in_memory_keeps_every_kernel_intact() {
    assert!(check_corpus(WARPS, Strategy::Direct).iter().all(|new| new.tally.held == 0));
}

#[test]
fn counting_with_spills_keeps_every_kernel_intact() {
    let counting = Counting { unit: Unit::Threads, ..WARPS };
    assert!(check_corpus(counting, Strategy::Spill).iter().any(|new| new.tally.spilled > 0));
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
