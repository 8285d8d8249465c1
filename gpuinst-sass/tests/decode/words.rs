//! Opcodes, guards and registers: on the corpus, and on words that no compiler made.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gpuinst_sass::{Decoded, Register, RegisterSet};
use xtask::corpus::architecture;
use xtask::nvdisasm::{self, Accesses, Instruction};

use crate::support::{
    CORPUS, Faults, Random, TOOLKIT, corpus_instructions, decode, named, register, unscheduled,
};

impl Faults {
    /// Checks all that nvdisasm's text tells.
    fn check_text(&mut self, decoded: &Decoded, instruction: &Instruction) {
        let guard = decoded.guard.map(|guard| guard.to_string());
        let unused = named(&instruction.text) - decoded.reads - decoded.writes;
        self.check(decoded.opcode.as_str() == instruction.opcode(), "opcode", instruction);
        self.check(guard.as_deref() == instruction.guard(), "guard", instruction);
        // Where the field of this double operand says URZ, nvdisasm prints the last that would fit.
        let clamped =
            instruction.opcode().starts_with("SYNCS.CAS") && instruction.text.ends_with("UR60, UR62");
        self.check(clamped || unused.is_empty(), "a named register is not used", instruction);
        self.check(decoded.constant_bank == bank(instruction), "constant bank", instruction);
    }
}

fn bank(instruction: &Instruction) -> Option<u8> {
    let (_, rest) = instruction.operands().split_once("c[0x")?;
    u8::from_str_radix(rest.split_once(']')?.0, 16).ok()
}

/// Checks that the decoder and nvdisasm know the same of `words`, and agree on them.
fn compare_with_nvdisasm(words: &[u128]) {
    const GRAPHICS: [&str; 10] =
        ["AL2P", "ALD", "AST", "CSMTEST", "IPA", "ISBERD", "ISBEWR", "LDTRAM", "OUT", "PIXLD"];
    let mut faults = Faults::default();
    let mut agreed = 0;
    for (&word, listed) in words.iter().zip(nvdisasm::disassemble_words(&TOOLKIT, words).unwrap()) {
        match (decode(word), listed) {
            (Some(decoded), Some(instruction)) => {
                faults.check_text(&decoded, &instruction);
                agreed += 1;
            }
            (Some(_), None) => {
                faults.check(
                    false,
                    "nvdisasm refuses it",
                    &Instruction { offset: 0, word, text: String::new() },
                );
            }
            (None, Some(instruction)) => {
                let undefined = instruction.text.contains("???") || instruction.text.contains("INVALID");
                let graphics =
                    GRAPHICS.iter().any(|&name| instruction.opcode().split('.').next() == Some(name));
                // The other tables leave out some words that no compiler is known to make, which are then refused.
                faults.check(undefined || graphics || architecture() != 90, "not decoded", &instruction);
            }
            (None, None) => {}
        }
    }
    faults.assert_none();
    assert!(agreed > words.len() / 3, "only {agreed} of {} words were valid", words.len());
}

#[test]
fn the_corpus_decodes_as_nvdisasm_prints_it() {
    let mut faults = Faults::default();
    for instruction in corpus_instructions() {
        match decode(instruction.word) {
            Some(decoded) => faults.check_text(&decoded, instruction),
            None => faults.check(false, "not decoded", instruction),
        }
    }
    faults.assert_none();
}

#[test]
fn the_corpus_holds_what_it_was_written_for() {
    let opcodes: BTreeSet<&str> = corpus_instructions().map(Instruction::opcode).collect();
    let wanted = "ATOMG ATOMS BGMMA BMMA BRX CALL.ABS CALL.REL DFMA DMMA ELECT F2FP HFMA2 HGMMA HMMA IGMMA IMMA \
        LDGSTS LDL LDSM MATCH P2R QGMMA R2P REDUX RET STAS STSM SULD SUST SYNCS TEX TLD4 TXD UBLKCP UCGABAR_ARV \
        USETMAXREG UTMALDG UTMASTG WARPSYNC.COLLECTIVE";
    for start in wanted.split_whitespace() {
        assert!(opcodes.iter().any(|opcode| opcode.starts_with(start)), "no {start} among {opcodes:?}");
    }
}

#[test]
fn reads_and_writes_match_the_life_ranges_of_the_corpus() {
    // The chart leaves these out.
    let uncharted: RegisterSet = (0..4).chain([79]).map(Register::Uniform).collect();
    let set = |names: &[String]| names.iter().map(|name| register(name).unwrap()).collect::<RegisterSet>();
    let mut faults = Faults::default();
    let mut compared = 0;
    // nvdisasm draws no chart for a kernel with 255 registers.
    let is_crowded = |cubin: &Path| {
        let bytes = std::fs::read(cubin).unwrap();
        gpuinst_sass::Cubin::parse(&bytes).unwrap().kernels().unwrap().iter().any(|it| it.registers == 255)
    };
    for (cubin, sections) in CORPUS.iter().filter(|(cubin, _)| !is_crowded(cubin)) {
        let charts = nvdisasm::accesses(&TOOLKIT, cubin).unwrap();
        for section in sections {
            for instruction in &section.instructions {
                let decoded = decode(instruction.word).expect(&instruction.text);
                let family = decoded.opcode.family().as_str();
                // Unreachable code has no chart, and that of a call shows the calling convention.
                let chart = charts[&section.name].get(&instruction.offset).filter(|_| family != "CALL");
                let Some(Accesses { reads, writes }) = chart else { continue };
                compared += 1;
                let (reads, mut writes) = (set(reads), set(writes));
                if family == "LDGSTS" {
                    // It only reads its predicate.
                    writes = writes - reads;
                }
                faults.check((reads - decoded.reads).is_empty(), "a read is missing", instruction);
                faults.check((writes - decoded.writes).is_empty(), "a write is missing", instruction);

                // The chart also leaves out `PR`, and the handle of a texture or surface.
                let whole_file = matches!(family, "P2R" | "R2P" | "UP2UR" | "UR2UP");
                let handle = ["TEX", "TLD", "TX", "SU"].iter().any(|start| family.starts_with(start));
                let more_reads = decoded.reads - reads - uncharted;
                let more_writes = decoded.writes - writes - uncharted;
                faults.check(whole_file || handle || more_reads.is_empty(), "an extra read", instruction);
                // On Blackwell it leaves out a texture's fourth channel too.
                let channel = handle && architecture() >= 100;
                faults.check(whole_file || channel || more_writes.is_empty(), "an extra write", instruction);
            }
        }
    }
    assert!(compared > corpus_instructions().count() * 3 / 4, "only {compared} instructions have a chart");
    faults.assert_none();
}

#[test]
fn changed_corpus_words_decode_as_nvdisasm_prints_them() {
    let examples: BTreeMap<_, _> =
        corpus_instructions().map(|i| ((i.opcode(), i.word & 0xfff), i.word)).collect();
    let mut random = Random(1);
    let mut words = Vec::new();
    for &example in examples.values() {
        for _ in 0..60 {
            let mut word = example;
            for _ in 0..=random.next() % 3 {
                word ^= 1 << (random.next() % 105);
            }
            if random.next().is_multiple_of(4) {
                word |= 0xff << [16, 24, 32, 64][random.next() as usize % 4];
            }
            // nvdisasm gives up on some words of two graphics instructions of sm_75.
            words.extend((!matches!(word & 0xfff, 0x321 | 0x322)).then(|| unscheduled(word)));
        }
    }
    compare_with_nvdisasm(&words);
}

#[test]
fn random_words_of_every_form_decode_as_nvdisasm_prints_them() {
    let mut random = Random(2);
    let mut sample = |form: u128| unscheduled(random.word() & !(0xfff | 1 << 91) | form);
    let forms = (0..4096).flat_map(|opcode| [opcode, opcode | 1 << 91]);
    let sweep: Vec<u128> = forms.flat_map(|form| [form; 8]).map(&mut sample).collect();
    let listed = nvdisasm::disassemble_words(&TOOLKIT, &sweep).unwrap();
    let exists =
        sweep.iter().zip(listed).filter(|(word, listed)| listed.is_some() || decode(**word).is_some());
    let forms: BTreeSet<u128> = exists.map(|(word, _)| word & (0xfff | 1 << 91)).collect();
    let words: Vec<u128> = forms.into_iter().flat_map(|form| [form; 100]).map(sample).collect();
    compare_with_nvdisasm(&words);
}

#[test]
fn imad_takes_its_name_from_its_operands() {
    let seconds = (0..32).map(|shift| 1 << shift).chain([0, 3, 63, 255, 0x1ff, 0xffff_ffff]);
    let mut words = Vec::new();
    for second in seconds {
        for form in (1..8).flat_map(|layout| [0x024 | layout << 9, 0x024 | layout << 9 | 1 << 91]) {
            for (first, third) in [(4, 6), (4, 255), (255, 6), (255, 255)] {
                for modifiers in 0..16 {
                    let operands = 8 << 16 | first << 24 | second << 32 | third << 64;
                    words.push(unscheduled(form | 7 << 12 | operands | modifiers << 72));
                }
            }
        }
    }
    compare_with_nvdisasm(&words);
}

/// nvdisasm's chart says little or nothing of these, so the sets are spelt out from what they do.
#[test]
fn masks_partial_writes_and_addresses() {
    let every = "P0 P1 P2 P3 P4 P5 P6";
    let cases = [
        (0x0000_0000_0000_0045_0400_7804, "R2P PR, R4, 0x45", "R4", "P0 P2 P6"),
        (0x0000_1000_0000_0082_0400_7804, "R2P PR, R4.B1, 0x82", "R4", "P1"),
        (0x0000_0000_0000_0005_0400_7204, "R2P PR, R4, R5", &format!("R4 R5 {every}"), every),
        (0x0000_0000_0000_0003_0402_7803, "P2R R2, PR, R4, 0x3", "R4 P0 P1", "R2"),
        (0x0000_0000_0000_0005_0402_7203, "P2R R2, PR, R4, R5", &format!("R4 R5 {every}"), "R2"),
        (0x0800_0000_0000_0006_0400_7884, "UR2UP UPR, UR4, 0x6", "UR4", "UP1 UP2"),
        (0x0800_0000_0000_0001_3f05_7883, "UP2UR UR5, UPR, URZ, 0x1", "UP0", "UR5"),
        (0x0000_0f00_0000_0005_0002_7202, "MOV R2, R5", "R5", "R2"),
        (0x0000_0300_0000_0005_0002_7202, "MOV R2, R5, 0x3", "R2 R5", "R2"),
        (0x0000_0a00_0000_8200_0000_7ab9, "ULDC.64 UR0, c[0x0][0x208]", "", "UR0 UR1"),
        (0x0c1e_1900_0000_0004_0206_7981, "LDG.E R6, desc[UR4][R2.64]", "R2 R3 UR4 UR5", "R6"),
        (0x001e_0d00_0000_0000_0204_7381, "LDG.E.128 R4, [R2]", "R2 R3", "R4 R5 R6 R7"),
        (0x03e0_0000_0000_0000_1400_7950, "RET.ABS.NODEC R20 0x0", "R20 R21", ""),
        (0x03c0_0000_0000_0000_0800_7343, "CALL.ABS.NOINC R8", "R8 R9", ""),
    ];
    let words = cases.map(|(word, ..)| unscheduled(word));
    let listed = nvdisasm::disassemble_words(&TOOLKIT, &words).unwrap();
    for ((_, text, reads, writes), instruction) in cases.into_iter().zip(listed) {
        let instruction = instruction.expect(text);
        let decoded = decode(instruction.word).expect(text);
        assert_eq!(instruction.text, text);
        assert_eq!((decoded.reads, decoded.writes), (named(reads), named(writes)), "{text}");
    }
}

#[test]
fn scheduling_bits_change_nothing_and_no_word_panics() {
    let mut random = Random(3);
    assert_eq!(decode(0), None);
    assert_eq!(decode(!0), None);
    for word in std::iter::repeat_with(|| random.word()).take(1_000_000) {
        assert_eq!(decode(word), decode(unscheduled(word)), "{word:032x}");
    }
}
