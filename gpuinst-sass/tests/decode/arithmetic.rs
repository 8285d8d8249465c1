//! What instructions compute, against nvdisasm's text and the PTX that gives them.

use gpuinst_sass::{Arithmetic, Instruction, Operand, Part, Real};

use crate::support::{Faults, corpus_instructions};

#[test]
fn operations_and_formats_are_those_of_the_source() {
    let cases = [
        ("FADD", "Add F32 <- F32 F32"),
        ("FFMA", "MultiplyAdd F32 <- F32 F32 F32"),
        ("FFMA.RM", "MultiplyAdd F32 <- F32 F32 F32"),
        ("DMUL", "Multiply(0) F64 <- F64 F64"),
        ("MUFU.RCP64H", "Reciprocal F64 <- F64"),
        ("MUFU.EX2", "Exp2 F32 <- F32"),
        ("MUFU.LG2", "Log2 F32 <- F32"),
        ("F2F.F32.F64", "Convert F32 <- F64"),
        ("HADD2.F32", "Add F32 <- F16 F16"),
        ("HADD2", "Add F16 <- F16 F16, Add F16 <- F16 F16"),
        ("F2FP.BF16.F32.PACK_AB", "Convert Bf16 <- F32, Convert Bf16 <- F32"),
        ("HMMA.16816.F32.BF16", "WarpMatrix F32 <- Bf16 Bf16 F32"),
        ("HMMA.16816.F16", "WarpMatrix F16 <- F16 F16 F16"),
        ("IMAD.WIDE", ""),
    ];
    let summary = |Arithmetic { operation, result, sources, .. }: &Arithmetic| {
        let sources = Vec::from_iter(sources.iter().map(|source| format!("{:?}", source.format)));
        format!("{operation:?} {:?} <- {}", result.format, sources.join(" "))
    };
    for (opcode, expected) in cases {
        let listed = corpus_instructions().find(|listed| listed.opcode() == opcode).expect(opcode);
        let arithmetic = Instruction::decode(listed.word, 0).unwrap().arithmetic();
        assert_eq!(Vec::from_iter(arithmetic.iter().map(summary)).join(", "), expected, "{}", listed.text);
    }
}

#[test]
fn each_half_of_a_packed_result_takes_the_halves_that_nvdisasm_prints() {
    let (mut faults, mut compared) = (Faults::default(), 0);
    for listed in corpus_instructions().filter(|listed| listed.opcode().starts_with('H')) {
        let arithmetic = Instruction::decode(listed.word, 0).unwrap().arithmetic();
        let [lower, upper] = &arithmetic[..] else { continue };
        let is_register = |real: &&Real| matches!(real.operand, Operand::Register(_));
        let [lower, upper] = [lower, upper].map(|half| half.sources.iter().filter(is_register));
        let seen: Vec<_> = lower.zip(upper).map(|(lower, upper)| [lower.part, upper.part]).collect();
        let halves = |operand: &str| match operand.rsplit('.').next() {
            _ if !operand.trim_start_matches(['-', '|', 'U']).starts_with('R') => None,
            _ if operand.contains(".H0_H0") => Some([Part::Lower; 2]),
            _ if operand.contains(".H1_H1") => Some([Part::Upper; 2]),
            Some("F32") => Some([Part::Whole; 2]),
            _ => Some([Part::Lower, Part::Upper]),
        };
        faults.compare(
            seen,
            listed.operands().split(", ").skip(1).filter_map(halves).collect(),
            "halves",
            listed,
        );
        compared += 1;
    }
    faults.assert_none();
    assert!(compared > 20, "only {compared}");
}
