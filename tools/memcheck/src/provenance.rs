//! Finds the argument that an address is bound to come from, whichever path leads to the access.
//!
//! It follows the upper halves of 64-bit values through moves and additions. Anything else, a load too, loses them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use gpuinst_checks::code;
use gpuinst_core::{Address, Family, Function, Guard, Instruction, Operand, Register, Space};

/// An 8-byte word of constant bank 0 by its offset, and whether it is subtracted.
pub type Term = (u32, bool);

/// The words that have gone into a register on every path.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Value {
    terms: BTreeSet<Term>,
    /// If it holds only in the threads of a guard.
    only_if: Option<Guard>,
}

/// Most registers have no entry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct State(BTreeMap<Register, Value>);

fn upper_half(offset: u32, is_subtracted: bool) -> BTreeSet<Term> {
    (offset % 8 == 4).then(|| (offset - 4, is_subtracted)).into_iter().collect()
}

impl State {
    fn of(&self, register: Register, at: &Instruction) -> BTreeSet<Term> {
        let holds = |value: &&Value| value.only_if.is_none() || value.only_if == at.guard();
        self.0.get(&register).filter(holds).map(|value| value.terms.clone()).unwrap_or_default()
    }

    /// What an operand adds. With `is_wide`, its upper half.
    fn added(&self, operand: &Operand, is_wide: bool, at: &Instruction) -> BTreeSet<Term> {
        match *operand {
            Operand::Register(it) => {
                let terms = self.of(if is_wide { it.first.next() } else { it.first }, at).into_iter();
                terms.map(|(offset, minus)| (offset, minus ^ (it.sign.negated || it.sign.inverted))).collect()
            }
            Operand::Constant { bank: 0, offset, sign, .. } => {
                upper_half(u32::from(offset) + 4 * u32::from(is_wide), sign.negated || sign.inverted)
            }
            _ => BTreeSet::new(),
        }
    }

    fn results(&self, at: &Instruction) -> Vec<(Register, BTreeSet<Term>)> {
        use Family::*;
        let family = at.family();
        if !matches!(
            family,
            LDC | ULDC
                | LDCU
                | MOV
                | UMOV
                | R2UR
                | IADD
                | IADD3
                | UIADD3
                | VIADD
                | IMAD
                | UIMAD
                | LEA
                | ULEA
                | SEL
                | USEL
        ) {
            return Vec::new();
        }
        let operands =
            Vec::from_iter(at.operands().into_iter().filter(|it| !matches!(it, Operand::Predicate(_))));
        let Some((Operand::Register(result), sources)) = operands.split_first() else { return Vec::new() };
        let is_wide = result.count == 2;
        let added = |operand| self.added(operand, is_wide, at);
        let is_zero =
            |it: &Operand| matches!(it, Operand::Register(it) if it.count == 0) || *it == Operand::Integer(0);
        let terms = match (family, sources) {
            (LDC | ULDC | LDCU, [Operand::Memory(_)]) => {
                let load = at
                    .accesses()
                    .pop()
                    .filter(|it| it.space == Space::Constant && at.constant_bank() == Some(0));
                let first = load.and_then(|it| it.address).filter(|it| it.registers().is_empty());
                let offsets = first.into_iter().flat_map(|it| (it.offset as u32..).step_by(4));
                return result.registers().zip(offsets.map(|offset| upper_half(offset, false))).collect();
            }
            (IMAD | UIMAD, [factor, Operand::Integer(1), addend]) if !is_wide => {
                &added(factor) | &added(addend)
            }
            (IMAD | UIMAD, [_, _, addend]) if !at.opcode().has_modifier("HI") => added(addend),
            (LEA | ULEA, [_, addend, ..]) => added(addend),
            // An access through the null pointer is no concern of its origin's.
            (SEL | USEL, [one, other]) if is_zero(one) || is_zero(other) => &added(one) | &added(other),
            (SEL | USEL, [one, other]) => &added(one) & &added(other),
            (IMAD | UIMAD | LEA | ULEA | SEL | USEL, _) => BTreeSet::new(),
            _ => sources.iter().flat_map(added).collect(),
        };
        result.registers().last().map(|upper| (upper, terms)).into_iter().collect()
    }

    fn step(&mut self, at: &Instruction) {
        // The callee may change any register.
        if at.family() == Family::CALL {
            return self.0.clear();
        }
        let (mut results, written) = (self.results(at), at.writes());
        results.retain(|result| !result.1.is_empty());
        let value = |(register, terms): (Register, BTreeSet<Term>)| {
            let opposite = at.guard().map(|it| (it.predicate, !it.negated));
            let covers_rest =
                |old: &&Value| old.only_if.is_none_or(|it| Some((it.predicate, it.negated)) == opposite);
            let common =
                at.guard().and(self.0.get(&register)).filter(covers_rest).map(|old| &old.terms & &terms);
            match common.filter(|common| !common.is_empty()) {
                Some(terms) => (register, Value { terms, only_if: None }),
                None => (register, Value { terms, only_if: at.guard() }),
            }
        };
        let values = Vec::from_iter(results.into_iter().map(value));
        self.0.retain(|&register, _| !written.contains(register));
        self.0.extend(values);
        self.0.retain(|_, value| !value.only_if.is_some_and(|guard| written.contains(guard.predicate)));
    }

    /// Keeps what `other` has too, and says whether that is less.
    fn meet(&mut self, other: &Self) -> bool {
        let before = self.clone();
        self.0.retain(|register, value| {
            let theirs = other.0.get(register).filter(|it| it.only_if == value.only_if);
            value.terms.retain(|term| theirs.is_some_and(|it| it.terms.contains(term)));
            !value.terms.is_empty()
        });
        *self != before
    }

    fn of_address(&self, address: Address, at: &Instruction) -> BTreeSet<Term> {
        let pairs = [address.base, address.uniform].into_iter().flatten().filter(|part| part.is_pair);
        pairs.flat_map(|part| self.of(part.register.next(), at)).collect()
    }
}

/// The terms of each address that has any, by the id of its instruction and the index of its access.
pub type Origins = HashMap<(usize, usize), BTreeSet<Term>>;

pub fn of(function: &Function) -> Origins {
    solve(&Vec::from_iter(
        function.blocks().map(|block| block.instructions()).zip(code::successors(function)),
    ))
}

/// Each block has the indices of its successors, and the first is the entry.
fn solve(blocks: &[(&[Instruction], Vec<usize>)]) -> Origins {
    let (mut entries, mut open) = (vec![None; blocks.len()], BTreeSet::from([0]));
    entries[0] = Some(State::default());
    while let Some(index) = open.pop_first() {
        let mut state = entries[index].clone().unwrap_or_default();
        blocks[index].0.iter().for_each(|at| state.step(at));
        for &next in &blocks[index].1 {
            let is_new = entries[next].is_none();
            if entries[next].get_or_insert_with(|| state.clone()).meet(&state) || is_new {
                open.insert(next);
            }
        }
    }
    let mut origins = Origins::new();
    for (mut state, (code, _)) in entries.into_iter().zip(blocks).filter_map(|it| Some((it.0?, it.1))) {
        for at in *code {
            for (index, address) in (0..).zip(at.accesses()).filter_map(|it| Some((it.0, it.1.address?))) {
                let terms = state.of_address(address, at);
                origins.extend((!terms.is_empty()).then_some(((at.id(), index), terms)));
            }
            state.step(at);
        }
    }
    origins
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORE: &str = "STG.E desc[UR4][R2.64], R0";

    /// For the one access to global memory that has any.
    fn terms(blocks: &[(&[&str], &[usize])]) -> Vec<Term> {
        let parse = |lines: &[&str]| Vec::from_iter(lines.iter().map(|text| Instruction::parse(text, 0)));
        let code = Vec::from_iter(blocks.iter().map(|block| parse(block.0)));
        let blocks =
            Vec::from_iter(code.iter().zip(blocks).map(|(code, block)| (&code[..], block.1.to_vec())));
        solve(&blocks).into_values().flatten().collect()
    }

    #[test]
    fn a_pointer_passes_through_additions_but_not_through_products() {
        let indexed =
            ["LDC.64 R2, c[0x0][0x210]", "LDC R5, c[0x0][0x21c]", "IMAD.WIDE R2, R5, 0x4, R2", STORE];
        assert_eq!(terms(&[(&indexed, &[])]), [(0x210, false)]);
        let shifted = ["ULDC.64 UR6, c[0x0][0x218]", "LEA.HI.X R3, R8, UR7, R9, 0x2, P0", STORE];
        assert_eq!(terms(&[(&shifted, &[])]), [(0x218, false)]);
        let difference = ["ULDC.64 UR6, c[0x0][0x218]", "IADD3.X R3, R9, ~UR7, RZ, P0, !PT", STORE];
        assert_eq!(terms(&[(&difference, &[])]), [(0x218, true)]);
    }

    #[test]
    fn a_pointer_that_one_path_replaces_has_no_origin() {
        let (start, step) = (["LDC.64 R2, c[0x0][0x210]"], ["IMAD.X R3, RZ, RZ, R3, P0"]);
        assert_eq!(terms(&[(&start, &[1]), (&step, &[1, 2]), (&[STORE], &[])]), [(0x210, false)]);
        for other in ["LDC.64 R2, c[0x0][0x218]", "LDS.64 R2, [R7]"] {
            assert_eq!(terms(&[(&start, &[1, 2]), (&[other], &[2]), (&[STORE], &[])]), []);
            assert_eq!(terms(&[(&[start[0], &format!("@P0 {other}"), STORE], &[])]), []);
        }
    }

    #[test]
    fn a_guarded_value_holds_under_the_same_guard_until_that_changes() {
        let (load, store) = ("@!P0 LDC.64 R2, c[0x0][0x210]", &*format!("@!P0 {STORE}"));
        assert_eq!(terms(&[(&[load, store], &[])]), [(0x210, false)]);
        assert_eq!(terms(&[(&[load, STORE], &[])]), []);
        assert_eq!(terms(&[(&[load, "ISETP.NE.AND P0, PT, R0, RZ, PT", store], &[])]), []);
    }
}
