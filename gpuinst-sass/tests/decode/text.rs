//! The decoder of text, fed by nvdisasm, against the decoder of words.

use gpuinst_sass::{Instruction, Register, RegisterSet};
use xtask::corpus::architecture;
use xtask::nvdisasm;

use crate::support::{Faults, RANDOM_WORDS, TOOLKIT, corpus_instructions};

/// Compares every field, and gives the number of words that were compared.
fn compare<'a>(listing: impl IntoIterator<Item = &'a nvdisasm::Instruction>) -> usize {
    let mut faults = Faults::default();
    let mut compared = 0;
    for listed in listing {
        let Ok(binary) = Instruction::decode_for(architecture(), listed.word, listed.offset) else {
            continue;
        };
        let text = Instruction::parse(&listed.text, listed.offset);
        // Text alone does not tell what Blackwell's instructions for tensor memory use.
        if text.writes() == RegisterSet::ALL && architecture() >= 100 {
            compared += 1;
            continue;
        }
        let flow = |i: &Instruction| {
            (i.control(), i.conditions(), i.falls_through(), i.is_decided_by_conditions(), i.target())
        };
        let head = |i: &Instruction| (i.opcode(), i.guard(), i.constant_bank());
        faults.compare(head(&binary), head(&text), "opcode, guard or bank", listed);
        faults.compare(flow(&binary), flow(&text), "flow", listed);
        faults.compare((binary.reads(), binary.writes()), (text.reads(), text.writes()), "registers", listed);
        faults.compare(binary.accesses(), text.accesses(), "accesses", listed);
        // The immediate of 64 bits in this one is not read.
        if !listed.opcode().ends_with("SEL.64") || !listed.operands().contains("0x") {
            faults.compare(binary.operands(), text.operands(), "operands", listed);
        }
        if architecture() != 90 {
            faults.compare(binary.arithmetic(), text.arithmetic(), "arithmetic", listed);
        }
        faults.compare(binary.bulk_copy(), text.bulk_copy(), "bulk copy", listed);
        compared += 1;
    }
    faults.assert_none();
    compared
}

/// On sm_80 to sm_89, nvdisasm prints the descriptor of a global access only if a spare bit is set.
fn with_descriptor_printed(listed: &nvdisasm::Instruction) -> u128 {
    listed.word
        | u128::from(
            (80..90).contains(&architecture())
                && listed.opcode().contains(".E")
                && listed.text.contains(".64"),
        ) << 101
}

#[test]
fn both_decoders_agree_on_the_corpus() {
    // Without the cubin around them, nvdisasm prints numbers in place of the symbols of relocations.
    let words: Vec<u128> = corpus_instructions().map(with_descriptor_printed).collect();
    let listing = nvdisasm::disassemble_words(&TOOLKIT, &words).unwrap();
    assert_eq!(compare(listing.iter().flatten()), words.len());
}

#[test]
fn both_decoders_agree_on_random_words() {
    let compared = compare(RANDOM_WORDS.iter().filter(|listed| !is_odd(listed)));
    assert!(compared > 50_000, "only {compared} words");
}

/// Words on which the two may differ. No compiler is known to make them.
fn is_odd(listed: &nvdisasm::Instruction) -> bool {
    let (opcode, operands) = (listed.opcode(), listed.operands());
    let has = |wanted| opcode.split('.').any(|modifier| modifier == wanted);
    let text = Instruction::parse(&listed.text, 0);
    match opcode.split('.').next().unwrap() {
        // Text does not tell that the uniform registers end here.
        _ if (text.reads() | text.writes()).contains(Register::Uniform(63)) => true,
        // Their operands are not listed.
        "CCTLT" | "FOOTPRINT" | "WARPGROUPSET" => true,
        "BMOV" => has("64"),
        "HGMMA" | "HMMA" if has("F16") && has("TF32") => true,
        // The shape does not suit the type.
        "HGMMA" => has("TF32") != (opcode.contains("x8.") || has("SP") && opcode.contains("x16.")),
        "HMMA" if has("TF32") => has("16832") || has("16816") && !has("SP"),
        "HMMA" => has("1684") || has("SP") && has("1688"),
        // `.SCR` has room for four arguments.
        "TEX" | "TLD" | "TLD4" => {
            let sizes = [("1D", 1), ("2D", 2), ("3D", 3), ("CUBE", 3), ("ARRAY", 1), (".PTP", 2)];
            let sizes =
                sizes.into_iter().chain([".B", ".LC", ".LL", ".LB", ".AOFFI", ".DC", ".MS"].map(|s| (s, 1)));
            has("SCR")
                && sizes.map(|(name, size)| listed.text.matches(name).count() * size).sum::<usize>() > 4
        }
        // The life ranges show registers that the text does not name.
        "LDGSTS" => operands.contains(".U32"),
        "LDL" | "STL" => operands.contains("desc"),
        "VIMNMX" => listed.word >> 81 & 7 == 7 && listed.word >> 84 & 7 != 7,
        "ULDC" => operands.contains(", ["),
        "SYNCS" => has("CAS"),
        // They wait for no thread.
        "BAR" => (has("ARV") || has("SCAN")) && (operands.contains("RZ") || operands.contains(", 0x0")),
        _ => false,
    }
}
