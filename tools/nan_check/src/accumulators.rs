//! Where the results of `wgmma` are first read. Only there are they sure to be ready.

use std::collections::{BTreeMap, HashMap};

use gpuinst_core::{Block, Control, Format, Function, Instruction, Operand, Operation, Part, Real, Register};

use crate::steps::Step;

/// The registers that may hold a result which nothing has read, with its format and the id of its instruction.
type Unread = BTreeMap<u8, (Format, usize)>;

/// The checks by the id of the instruction before which they stand.
pub fn first_reads(function: &Function) -> HashMap<usize, Vec<Step>> {
    let mut steps = HashMap::new();
    if !function.instructions().iter().any(is_group_matrix) {
        return steps;
    }
    let blocks: Vec<Block> = function.blocks().collect();
    let mut entering = vec![Unread::new(); blocks.len()];
    let mut waiting: Vec<usize> = (0..blocks.len()).rev().collect();
    while let Some(number) = waiting.pop() {
        let mut unread = entering[number].clone();
        for at in blocks[number].instructions() {
            let read = pass(at, &mut unread);
            steps.extend((!read.is_empty()).then_some((at.id(), read)));
        }
        for next in successors(&blocks, number) {
            let before = entering[next].len();
            unread
                .iter()
                .for_each(|(&register, &result)| _ = entering[next].entry(register).or_insert(result));
            waiting.extend((entering[next].len() > before).then_some(next));
        }
    }
    steps
}

fn is_group_matrix(at: &Instruction) -> bool {
    at.opcode().family().as_str().ends_with("GMMA")
}

fn successors(blocks: &[Block], number: usize) -> impl Iterator<Item = usize> {
    let last = blocks[number].instructions().last();
    let target = last.filter(|it| it.control() == Control::Branch).and_then(Instruction::target);
    let taken = target.and_then(|offset| blocks.binary_search_by_key(&offset, |it| it.first().offset()).ok());
    let goes_on = last.is_some_and(Instruction::falls_through) && number + 1 < blocks.len();
    taken.into_iter().chain(goes_on.then_some(number + 1))
}

/// Follows `at`, and gives the checks of what it is the first to read.
fn pass(at: &Instruction, unread: &mut Unread) -> Vec<Step> {
    let general = |register| if let Register::General(number) = register { Some(number) } else { None };
    let mut read = Vec::new();
    if !is_group_matrix(at) {
        for operand in at.operands() {
            let Operand::Register(operand) = operand else { continue };
            // A write under a guard counts as a read.
            for register in operand.registers().filter(|_| operand.is_read && !operand.is_written) {
                let result = general(register).and_then(|number| unread.remove(&number));
                read.extend(
                    result
                        .map(|(format, id)| Step::Reads(Real::new(register.into(), format, Part::Whole), id)),
                );
            }
        }
    }
    at.writes().iter().filter_map(general).for_each(|number| _ = unread.remove(&number));
    for arithmetic in at.arithmetic().iter().filter(|it| it.operation == Operation::GroupMatrix) {
        // Products of halves, or of bytes, cannot add up to the end of a float's range.
        let is_wide = at.opcode().modifiers().any(|modifier| matches!(modifier, "BF16" | "TF32"));
        if is_wide || arithmetic.result.format != Format::F32 {
            unread.extend(
                at.writes().iter().filter_map(general).map(|it| (it, (arithmetic.result.format, at.id()))),
            );
        }
    }
    read
}
