//! Memory accesses, against the brackets that nvdisasm prints.

use gpuinst_sass::{Access, Address, AddressPart, Instruction, Space};
use xtask::corpus::architecture;

use crate::support::{Faults, RANDOM_WORDS, corpus_instructions};

/// The terms of `address` that are not zero.
fn terms(address: &Address) -> Vec<String> {
    let part = |part: AddressPart| format!("{}{}", part.register, if part.is_pair { ".64" } else { "" });
    let scale = if address.scale == 1 { String::new() } else { format!(".X{}", address.scale) };
    let base = address.base.map(|base| part(base) + &scale);
    let offset = (address.offset != 0).then(|| address.offset.to_string());
    [base, address.uniform.map(part), offset].into_iter().flatten().collect()
}

/// The same for the last brackets of `operand`. nvdisasm marks the exceptions to `is_wide`.
fn printed_terms(operand: &str, is_wide: bool) -> Vec<String> {
    let inside = operand.rsplit_once('[').unwrap().1.trim_end_matches(']');
    let term = |term: &str| match term.split_once("0x") {
        Some((sign, digits)) => {
            (i64::from_str_radix(&format!("{sign}{digits}"), 16).unwrap() as i32).to_string()
        }
        None if is_wide && !term.contains('.') => format!("{term}.64"),
        None => term.replace(".U32", "").replace(if is_wide { ".U32" } else { ".64" }, ""),
    };
    inside.split('+').filter(|term| !term.contains("RZ")).map(term).filter(|term| term != "0").collect()
}

#[test]
fn addresses_are_what_nvdisasm_prints() {
    let mut faults = Faults::default();
    let mut compared = 0;
    for listed in corpus_instructions().chain(&*RANDOM_WORDS) {
        let Ok(instruction) = Instruction::decode_for(architecture(), listed.word, listed.offset) else {
            continue;
        };
        let (family, accesses) = (instruction.opcode().family().as_str(), instruction.accesses());
        let is_memory = |operand: &&str| {
            operand.starts_with('[')
                || operand.contains("][") && (operand.starts_with("desc") || family.contains("LDC"))
        };
        let operands: Vec<&str> = listed.operands().split(", ").filter(is_memory).collect();
        let expected = match family {
            "TEX" | "TLD" | "TLD4" | "TXD" | "UTMAPF" => 1,
            "QSPC" | "SUQUERY" | "UGETNEXTWORKID" | "UMEMSETS" | "UREDGR" | "USTGR" | "UTCBAR" => 0,
            _ => operands.len(),
        };
        faults.check(accesses.len() == expected, "the number of accesses", listed);
        for (access, operand) in accesses.iter().zip(operands) {
            let Some(address) = access.address else { continue };
            let mut printed = printed_terms(operand, address.is_wide);
            if let (Space::Constant, [alone]) = (access.space, &mut printed[..])
                && let Ok(offset) = alone.parse::<i32>()
            {
                *alone = (offset as u16).to_string();
            }
            faults.check(terms(&address) == printed, "address", listed);
            // The pair of these holds the addresses of the data and of a barrier.
            let has_two = matches!(family, "STAS" | "REDAS");
            faults.check(has_two || address.is_wide || !operand.contains(".64"), "width", listed);
            compared += 1;
        }
        let last = listed
            .operands()
            .rsplit(", ")
            .next()
            .filter(|last| last.trim_start_matches('!').starts_with('P'));
        let only_if = accesses.last().and_then(|access| access.only_if).map(|guard| guard.to_string());
        faults.check(
            accesses.is_empty() || only_if == last.map(|last| format!("@{last}")),
            "predicate",
            listed,
        );
    }
    faults.assert_none();
    assert!(compared > 10_000, "only {compared} addresses");
}

#[test]
fn spaces_kinds_and_sizes_are_those_of_the_source() {
    let cases = [
        ("LDG.E.CONSTANT", "Global Load 4 wide"),
        ("STG.E.U8", "Global Store 1 wide"),
        ("LD.E.64", "Generic Load 8 wide"),
        ("LDS.128", "Shared Load 16 narrow"),
        ("STL", "Local Store 4 narrow"),
        ("LDC.64", "Constant Load 8 narrow"),
        ("LDSM.16.M88.4", "Shared Load 16 narrow"),
        ("ATOMS.EXCH.64", "Shared Atomic 8 narrow"),
        ("ATOM.E.ADD.BF16x2.RN.STRONG.GPU", "Generic Atomic 4 wide"),
        ("ATOMG.E.ADD.F32x4.FTZ.RN.STRONG.GPU", "Global Atomic 16 wide"),
        ("REDG.E.ADD.F64.RN.STRONG.GPU", "Global Atomic 8 wide"),
        ("LDGSTS.E.64.ZFILL", "Shared Store 8 narrow, Global Load 8 wide"),
        ("STAS.128", "Shared Store 16 narrow"),
        ("SYNCS.PHASECHK.TRANS64.TRYWAIT", "Shared Load 8 narrow"),
        ("SYNCS.ARRIVE.TRANS64", "Shared Atomic 8 narrow"),
        ("UBLKCP.S.G", "Shared Store - narrow, Global Load - wide"),
        ("UBLKRED.G.S.ADD.F32.RN", "Global Atomic - wide, Shared Load - narrow"),
        ("UTMALDG.1D", "Shared Store - narrow, Global Load - -"),
        ("UTMASTG.2D", "Shared Load - narrow, Global Store - -"),
        ("CCTL.E.PF2", "Generic Cache - wide"),
        ("SUST.D.BA.1D.U8.STRONG.SM.TRAP", "Surface Store 1 -"),
        ("TLD.LZ", "Texture Load - -"),
        ("IMAD.WIDE", ""),
    ];
    let summary = |Access { space, kind, bytes, address, .. }: Access| {
        let width = address.map_or("-", |address| if address.is_wide { "wide" } else { "narrow" });
        format!("{space:?} {kind:?} {} {width}", bytes.map_or("-".into(), |bytes| bytes.to_string()))
    };
    for (opcode, expected) in cases {
        let listed = corpus_instructions().find(|listed| listed.opcode() == opcode).expect(opcode);
        let accesses = Instruction::decode_for(architecture(), listed.word, 0).unwrap().accesses();
        assert_eq!(accesses.into_iter().map(summary).collect::<Vec<_>>().join(", "), expected, "{opcode}");
    }
}
