//! Operands spelt out by hand, and text that nvdisasm would not print so.

use gpuinst_sass::{Control, Instruction, Operand, RegisterSet, Sign};

use crate::support::{RANDOM_WORDS, Random, corpus_instructions};

fn spell(instruction: &Instruction) -> String {
    let marks = |Sign { negated, absolute, inverted, .. }| {
        [(negated, '-'), (absolute, '|'), (inverted, '~')]
            .iter()
            .filter(|m| m.0)
            .map(|m| m.1)
            .collect::<String>()
    };
    let spell = |operand| match operand {
        Operand::Register(run) | Operand::Predicate(run) => {
            let (read, written) = (if run.is_read { "r" } else { "" }, if run.is_written { "w" } else { "" });
            format!("{read}{written}:{}{}*{}", marks(run.sign), run.first, run.count)
        }
        Operand::Constant { bank, offset, sign, .. } => format!("{}c{bank}:{offset:x}", marks(sign)),
        other => format!("{other:?}"),
    };
    instruction.operands().into_iter().map(spell).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_kind_of_operand() {
    let cases = [
        ("IADD3 R4, P1, R2, UR6, RZ", "w:R4*1 w:P1*1 r:R2*1 r:UR6*1 r:RZ*0"),
        ("IMAD.WIDE.U32 R2, R7, 0x10, R2", "w:R2*2 r:R7*1 Integer(16) r:R2*2"),
        ("LDGSTS.E.64.ZFILL [R7+0x8], desc[UR6][R4.64], P0", "Memory(0) Memory(1) r:P0*1"),
        ("HGMMA.64x256x16.F32 R24, gdesc[UR32], RZ, !UPT", "w:R24*128 r:UR32*4 r:RZ*0 r:~UPT*0"),
        ("TXD R14, R12, R4, R12, UR4, 0x0, 2D", "rw:R14*2 w:R12*2 r:R4*2 r:R12*4 r:UR4*2 Integer(0) Other"),
        ("S2R R0, SR_TID.X", "w:R0*1 Special(\"SR_TID.X\")"),
        ("BSYNC B0", "Barrier(0)"),
    ];
    for (text, expected) in cases {
        let listed = corpus_instructions().find(|listed| listed.text == text).expect(text);
        assert_eq!(spell(&Instruction::decode(listed.word, listed.offset).unwrap()), expected);
    }
    let cases = [
        ("DFMA R2, -|R4|, -c[0x3][0x10], R6", "w:R2*2 r:-|R4*2 -c3:10 r:R6*2"),
        ("HFMA2.MMA R1, -RZ, RZ, 1.5, -INF ", "w:R1*1 r:-RZ*0 r:RZ*0 Float(1.5) Float(-inf)"),
        ("@P0 BRA !P1, 0x1a0", "r:~P1*1 Target(416)"),
    ];
    for (text, expected) in cases {
        assert_eq!(spell(&Instruction::parse(text, 0)), expected);
    }
}

#[test]
fn labels_and_annotations_change_nothing() {
    let plain = Instruction::parse("@!P0 STL.64 [R1+0x8], R4", 0);
    for text in [
        "  @!P0  STL.64 [R1+0x8], R4.reuse ;\n",
        "/*01a0*/ @!P0 STL.64 [R1+0x8], R4 ; /* 0x0000080401008387 */",
        ".L_x_3: @!P0 STL.64 [R1+0x8], R4 (*\"SpillRefill\"*);",
        "@!P0 STL.64 [R1+0x8], R4 &rd=0x1 &req={0,2} ?WAIT4_END_GROUP;",
    ] {
        let fields = |i: &Instruction| (i.opcode(), i.guard(), i.operands(), i.accesses(), i.reads());
        assert_eq!(fields(&Instruction::parse(text, 0)), fields(&plain), "{text}");
    }
    let branch = Instruction::parse("BRA `(.L_x_3) ;", 0);
    assert_eq!((branch.control(), branch.target(), spell(&branch)), (Control::Branch, None, "Other".into()));
}

#[test]
fn an_address_with_an_unknown_part_is_not_given() {
    for text in ["LDS R0, [R2+`(tile)]", "LDS R0, [R2.X32]"] {
        let load = Instruction::parse(text, 0);
        assert_eq!(Vec::from_iter(load.accesses().iter().map(|access| access.address)), [None], "{text}");
        assert_eq!(format!("{:?}", load.reads()), "{R2}");
    }
}

#[test]
fn an_unknown_opcode_may_use_any_register() {
    let unknown = Instruction::parse("@P1 NEWOP.X R2, [R4], 0x1", 0);
    assert_eq!((unknown.opcode().as_str(), unknown.guard().unwrap().to_string()), ("NEWOP.X", "@P1".into()));
    assert_eq!((unknown.reads(), unknown.writes()), (RegisterSet::ALL, RegisterSet::ALL));
    assert_eq!((unknown.accesses(), spell(&unknown)), (Vec::new(), "rw:R2*1 Other Integer(1)".into()));
}

#[test]
fn garbled_text_gives_operands_that_fit_its_accesses_and_registers() {
    let mut random = Random(5);
    for listed in RANDOM_WORDS.iter() {
        let other = &RANDOM_WORDS[random.next() as usize % RANDOM_WORDS.len()].text;
        let mut cut = |text: &str| random.next() as usize % (text.len() + 1);
        let (head, tail) = (&listed.text[..cut(&listed.text)], &other[cut(other)..]);
        let text = format!("{head}{}{tail}", ["", "", "é", "[", "999", ", "][random.next() as usize % 6]);
        let garbled = Instruction::parse(&text, 0);
        for operand in garbled.operands() {
            match operand {
                Operand::Memory(index) => assert!(index < garbled.accesses().len(), "{text}"),
                Operand::Register(run) | Operand::Predicate(run) => {
                    let used = if run.is_written { garbled.writes() } else { garbled.reads() };
                    assert!(run.registers().all(|register| used.contains(register)), "{text}");
                }
                _ => {}
            }
        }
    }
}
