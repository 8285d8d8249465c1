//! Conditions and control flow, against nvdisasm's text.

use gpuinst_sass::{Control, Instruction};
use xtask::corpus::architecture;
use xtask::nvdisasm;

use crate::support::{Faults, RANDOM_WORDS, TOOLKIT, corpus_instructions, unscheduled};

#[test]
fn conditions_are_the_predicates_that_nvdisasm_prints() {
    let mut faults = Faults::default();
    let mut with_two = 0;
    for listed in corpus_instructions().chain(&*RANDOM_WORDS) {
        let Ok(instruction) = Instruction::decode_for(architecture(), listed.word, listed.offset) else {
            continue;
        };
        let control = match instruction.opcode().family().as_str() {
            "BRA" | "BRX" | "BRXU" => Control::Branch,
            "CALL" => Control::Call,
            "RET" => Control::Return,
            "EXIT" => Control::Exit,
            _ => Control::Next,
        };
        faults.check(instruction.control() == control, "control", listed);
        let is_condition = |operand: &&str| {
            control != Control::Next
                && operand.contains('P')
                && !operand.contains("TARGETS")
                && !operand.contains('`')
        };
        let operands =
            listed.operands().split(", ").filter(is_condition).map(|operand| format!("@{operand}"));
        let printed = listed.guard().map(String::from).into_iter().chain(operands);
        let printed: Vec<String> = printed.filter(|text| text != "@PT" && text != "@UPT").take(2).collect();
        let ours: Vec<String> = instruction.conditions().iter().map(ToString::to_string).collect();
        faults.check(ours == printed, "conditions", listed);
        with_two += usize::from(printed.len() == 2);
    }
    faults.assert_none();
    assert!(with_two > 100, "only {with_two} instructions have two conditions");
}

#[test]
fn what_falls_through_and_what_conditions_decide() {
    let cases = [
        (0x0380_0000_0000_0000_0000_7947, "BRA 0x10", false, true),
        (0x0080_0000_0000_0000_0000_0947, "@P0 BRA P1, 0x20", true, true),
        (0x0380_0000_0000_0001_0000_0947, "@P0 BRA.U 0x30", true, false),
        (0x0b80_0000_0000_0001_0800_7547, "BRA.U !UP0, 0x40", true, true),
        (0x0b80_0000_0000_0002_0500_7947, "BRA.DIV UR5, 0x50", true, false),
        (0x0380_0000_0000_0000_0600_7949, "BRX R6", false, false),
        (0x03c0_0000_0000_0000_0000_7944, "CALL.REL.NOINC 0x70", true, true),
        (0x03c0_0000_0000_0000_0200_7348, "WARPSYNC.COLLECTIVE R2, 0x80", true, true),
        (0x03e0_0000_0000_0000_1400_7950, "RET.ABS.NODEC R20 0x0", false, true),
        (0x0380_0000_0000_0000_0000_794d, "EXIT", false, true),
        (0x0380_0000_0000_0000_0000_894d, "@!P0 EXIT", true, true),
        (0x0380_0000_0000_0001_0000_7947, "BRA.U 0xc0", false, true),
    ];
    let listed = nvdisasm::disassemble_words(&TOOLKIT, &cases.map(|(word, ..)| unscheduled(word))).unwrap();
    for ((word, text, falls_through, is_decided), listed) in cases.into_iter().zip(listed) {
        assert_eq!(listed.expect(text).text, text);
        let ours = Instruction::decode_for(architecture(), word, 0).unwrap();
        assert_eq!(
            (ours.falls_through(), ours.is_decided_by_conditions()),
            (falls_through, is_decided),
            "{text}"
        );
    }
}
