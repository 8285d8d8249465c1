//! Rewritten code as nvdisasm lists it, and what must hold of it whatever was added.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use gpuinst_sass::{Decoded, Kernel, Register, RegisterSet, Rewritten};
use once_cell::sync::Lazy;
use xtask::corpus::architecture;
use xtask::nvdisasm;

use crate::support::{self, CORPUS, Module, TOOLKIT, arch, hex, is_uniform, sections};

/// An instruction as nvdisasm prints it, with the place that it names taken out of its text.
pub struct Listed {
    pub text: String,
    pub target: Option<i64>,
    pub effects: Decoded,
    /// Whether the warp waits for its results without a scoreboard.
    drains: bool,
}

impl Listed {
    /// `start` is where its section stands in the words that were disassembled.
    fn new(listed: &nvdisasm::Instruction, start: i64) -> Self {
        let text = listed.text.replace(".reuse", "");
        assert!(!text.contains("???") && !text.contains("INVALID"), "{text}");
        let decode = |word| arch().decode(word);
        let drains = listed.word >> 105 & 0x1f == 0;
        let origin = match listed.opcode().split('.').collect::<Vec<_>>()[..] {
            ["LEPC"] if !text.contains(',') => {
                return Self { effects: decode(listed.word).expect(&text), text, target: None, drains };
            }
            ["BRA" | "BSSY" | "LEPC", ..] | ["CALL" | "RET", "REL", ..] | ["WARPSYNC", "COLLECTIVE", ..] => 0,
            ["BRX" | "BRXU", ..] => i64::from(listed.offset) + 16,
            _ => return Self { effects: decode(listed.word).expect(&text), text, target: None, drains },
        };
        let (text, number) = text.rsplit_once(' ').unwrap();
        let sign = if number.starts_with('-') { -1 } else { 1 };
        let target = origin + sign * hex(number.trim_start_matches('-')).expect(number) as i64 - start;
        Self { effects: decode(listed.word).expect(text), text: text.into(), target: Some(target), drains }
    }

    pub fn family(&self) -> &str {
        self.effects.opcode.family().as_str()
    }

    /// Whether a register, which holds an offset in the original code, is added to its target.
    pub fn is_indirect(&self) -> bool {
        let has_register = self.effects.reads.iter().any(|register| matches!(register, Register::General(_)));
        self.target.is_some()
            && (matches!(self.family(), "BRX" | "BRXU" | "RET") || self.family() == "CALL" && has_register)
    }
}

/// Disassembles the sections of many kernels with one run of nvdisasm, which is slow to start.
pub fn disassemble<'a>(kernels: impl Iterator<Item = (&'a Kernel, &'a [u8])>) -> Vec<Vec<Vec<Listed>>> {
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

pub fn corpus() -> impl Iterator<Item = (&'static Module, &'static Kernel)> {
    CORPUS.iter().flat_map(|module| module.kernels.iter().map(move |kernel| (module, kernel)))
}

pub static ORIGINALS: Lazy<Vec<Vec<Vec<Listed>>>> =
    Lazy::new(|| disassemble(corpus().map(|(module, kernel)| (kernel, &*module.bytes))));

/// One section before and after.
pub struct Change<'a> {
    pub label: String,
    pub old: &'a [Listed],
    pub new: &'a [Listed],
    /// For each original instruction, its new offset and what is live before it.
    pub offsets: &'a [u32],
    pub live: &'a [RegisterSet],
    pub rewritten: &'a Rewritten,
}

impl Change<'_> {
    /// The new offsets from the code added before the original instruction `index` to itself.
    pub fn approach(&self, index: usize) -> RangeInclusive<i64> {
        let start = index.checked_sub(1).map_or(0, |before| self.offsets[before] + 16);
        start.into()..=self.offsets.get(index).map_or(16 * self.new.len() as i64, |&offset| offset.into())
    }

    /// `__constant__` variables are read through a handle, and their address from the end of the added parameter.
    fn expected(&self, old: &Listed) -> String {
        let moved =
            self.rewritten.last_word.map(|_| parameters_at() + self.rewritten.parameter.unwrap().offset + 16);
        let from =
            [(100, 0x120), (90, 0xd0), (0, 0x50)].into_iter().find(|it| architecture() >= it.0).unwrap().1;
        let place = |offset: usize| format!("c[0x0][{offset:#x}]");
        let text = moved.map_or(old.text.clone(), |to| {
            old.text.replace(&place(from), &place(to)).replace(&place(from + 4), &place(to + 4))
        });
        // `ULDC` has no form with both a handle and an index.
        let handle = self.rewritten.bank_handle.filter(|_| !text.contains("c[0x3][UR"));
        handle.map_or(text.clone(), |pair| text.replace("c[0x3][", &format!("cx[{pair}][")))
    }

    /// Where the unconditional branch at `offset` goes.
    fn branch_at(&self, offset: i64) -> i64 {
        let branch = &self.new[offset as usize / 16];
        assert_eq!(branch.text, "BRA", "{}: at {offset:#x}", self.label);
        branch.target.unwrap()
    }

    /// The program adds a constant to what the `LEPC` with this index gives, and returns there.
    fn moved_lepc(&self, index: usize, in_its_place: &Listed) -> &Listed {
        let (place, stub) = (i64::from(self.offsets[index]), in_its_place.target.unwrap());
        assert_eq!((self.branch_at(place), self.branch_at(stub + 16)), (stub, place + 16), "{}", self.label);
        let distance = self.old[index..].iter().position(|it| it.family() == "CALL").unwrap() + 1;
        let back = self.branch_at(stub + 16 * distance as i64);
        assert!(index + distance == self.old.len() || back == *self.approach(index + distance).start());
        &self.new[stub as usize / 16]
    }

    pub fn check_instructions_and_branches(&self) {
        assert!(self.offsets.is_sorted_by(|a, b| a < b), "{}", self.label);
        for (index, (old, &offset)) in self.old.iter().zip(self.offsets).enumerate() {
            let (new, label) = (&self.new[offset as usize / 16], &self.label);
            let new = if old.family() == "LEPC" && old.target.is_none() {
                self.moved_lepc(index, new)
            } else {
                new
            };
            assert_eq!(new.text, self.expected(old), "{label}, instruction {index}");
            assert!(new.drains || !old.drains, "{label}: nothing waits for {} at {offset:#x}", new.text);
            let Some((from, to)) = old.target.zip(new.target) else { continue };
            // A long loop goes back through an unconditional branch, which follows the rest.
            let is_stub = to > self.offsets[self.offsets.len() - 1].into() && from as usize / 16 < index;
            let to = if is_stub { self.branch_at(to) } else { to };
            let allowed = if old.is_indirect() { from..=from } else { self.approach(from as usize / 16) };
            assert!(allowed.contains(&to), "{label}: {} at {offset:#x} goes to {to:#x}", new.text);
        }
    }

    /// Return addresses and jump tables still hold old offsets, which must lead to the new ones.
    pub fn check_forwarding(&self) {
        for (index, slot) in self.new[..self.offsets.len()].iter().enumerate() {
            let leads_on =
                slot.target.is_some_and(|to| to > 16 * index as i64 && self.approach(index).contains(&to));
            assert!(slot.text == "BRA" && leads_on, "{}: old instruction {index} is lost", self.label);
        }
    }

    /// `named` is all that the kernel names, and `count` its new register count.
    pub fn check_registers(&self, named: RegisterSet, count: u64) {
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

    pub fn exits(&self) -> Vec<u64> {
        self.new
            .iter()
            .zip((0..).step_by(16))
            .filter(|(i, _)| i.family() == "EXIT")
            .map(|(_, at)| at)
            .collect()
    }
}

/// The registers that `code`, taken as straight, leaves with another value than they had. It follows
/// values through the stack, and from one file of registers to another.
pub fn clobbered<'a>(code: impl IntoIterator<Item = &'a Listed>) -> RegisterSet {
    let only = |register| RegisterSet::from_iter([register]);
    // The original registers whose values each holds: several, if predicates are packed into it.
    let mut holds = HashMap::<Register, RegisterSet>::new();
    let mut stack = HashMap::<&str, Vec<RegisterSet>>::new();
    let is_predicate = |register| matches!(register, Register::Predicate(_) | Register::UniformPredicate(_));
    let code = Vec::from_iter(code);
    let has_stack = code.iter().any(|it| it.text.contains("[R1+") && it.family() == "LDL");
    let stack_pointer = RegisterSet::from_iter(has_stack.then_some(Register::General(1)));
    for instruction in code {
        let Decoded { reads, writes, guard, .. } = instruction.effects;
        let [reads, writes] = [reads, writes].map(|registers| registers - stack_pointer);
        let values: Vec<_> = reads
            .iter()
            .filter(|&it| instruction.family() != "STL" || !is_uniform(it))
            .map(|read| holds.get(&read).copied().unwrap_or(only(read)))
            .collect();
        let all = values.iter().fold(RegisterSet::EMPTY, |all, &value| all | value);
        let slot = instruction.text.split(['[', ']']).nth(1).unwrap_or_default();
        let results = match (instruction.family(), values.len()) {
            _ if guard.is_some() => Vec::new(),
            ("STL", _) => {
                stack.insert(slot, values);
                Vec::new()
            }
            ("LDL", _) => stack.get(slot).cloned().unwrap_or_default(),
            (_, 1) if writes.iter().all(is_predicate) => writes.iter().map(|to| all & only(to)).collect(),
            ("P2R" | "UP2UR", _) | ("MOV" | "R2UR" | "SEL", 1) => vec![all],
            _ => Vec::new(),
        };
        holds.extend(writes.iter().zip(results.into_iter().chain(std::iter::repeat(RegisterSet::EMPTY))));
    }
    holds.into_iter().filter(|&(register, value)| value != only(register)).map(|entry| entry.0).collect()
}

/// How many warps an SM holds: each quarter has 16,384 registers, hands them out by 256, and runs up to 16.
pub fn warps_that_fit(registers: u64) -> u64 {
    let most = match architecture() {
        75 => 8,
        86 | 89 | 120 | 121 => 12,
        _ => 16,
    };
    4 * (16_384 / (32 * registers).next_multiple_of(256)).min(most)
}

/// Where constant bank 0 has the parameters.
pub fn parameters_at() -> usize {
    [(100, 0x380), (90, 0x210), (0, 0x160)].into_iter().find(|it| architecture() >= it.0).unwrap().1
}
