//! The registers of bulk and tensor copies, against the constants that PTX gives them.

use std::collections::HashMap;
use std::process::Command;

use gpuinst_sass::{BulkCopy, CopySide, Instruction, Register};
use xtask::nvdisasm;

use crate::support::{TOOLKIT, register};

/// Each copy, and what its registers must then hold. `$` and `%` stand for the ways into shared memory.
const COPIES: [(&str, &str); 15] = [
    ("bulk.$ [to], [far], 0x330, [bar]", "shared 1000, global 700000500, 330 bytes, barrier 2008"),
    (
        "bulk.$.multicast::cluster [to], [far], 0x330, [bar], 5",
        "shared 1000, global 700000500, 330 bytes, barrier 2008, multicast 5",
    ),
    ("bulk.% [to], [from], 0x330, [bar]", "shared 1000, shared 3000, 330 bytes, barrier 2008"),
    ("reduce.bulk.%.add.u32 [to], [from], 0x40, [bar]", "shared 1000, shared 3000, 40 bytes, barrier 2008"),
    ("bulk.global.shared::cta.bulk_group [far], [from], 0x330", "global 700000500, shared 3000, 330 bytes"),
    (
        "reduce.bulk.global.shared::cta.bulk_group.add.u32 [far], [from], 0x330",
        "global 700000500, shared 3000, 330 bytes",
    ),
    ("bulk.prefetch.L2.global [far], 0x330", "global 700000500, 330 bytes"),
    ("bulk.tensor.1d.$ [to], [far, {9}], [bar]", "shared 1000, tile 700000500 [9], barrier 2008"),
    (
        "bulk.tensor.2d.$.L2::cache_hint [to], [far, {9, 8}], [bar], far",
        "shared 1000, tile 700000500 [9, 8], barrier 2008",
    ),
    (
        "bulk.tensor.5d.$.multicast::cluster.L2::cache_hint [to], [far, {9, 8, 7, 6, 4}], [bar], 5, far",
        "shared 1000, tile 700000500 [9, 8, 7, 6, 4], barrier 2008, multicast 5",
    ),
    (
        "bulk.tensor.3d.im2col.$.multicast::cluster [to], [far, {9, 8, 7}], [bar], {2}, 5",
        "shared 1000, im2col 700000500 [9, 8, 7], barrier 2008, multicast 5",
    ),
    (
        "bulk.tensor.3d.global.shared::cta.im2col_no_offs.bulk_group [far, {9, 8, 7}], [from]",
        "shared 3000, im2col 700000500 [9, 8, 7]",
    ),
    (
        "reduce.bulk.tensor.4d.global.shared::cta.add.bulk_group [far, {9, 8, 7, 6}], [from]",
        "shared 3000, tile 700000500 [9, 8, 7, 6]",
    ),
    ("bulk.prefetch.tensor.2d.L2.global [far, {9, 8}]", "tile 700000500 [9, 8]"),
    ("bulk.prefetch.tensor.3d.L2.global.im2col [far, {9, 8, 7}], {2}", "im2col 700000500 [9, 8, 7]"),
];

fn ptx() -> String {
    let kernel = |(index, (copy, _)): (usize, &(&str, &str))| {
        let copy = (copy.replacen("bulk", "async.bulk", 1))
            .replace('$', "shared::cluster.global.mbarrier::complete_tx::bytes")
            .replace('%', "shared::cluster.shared::cta.mbarrier::complete_tx::bytes");
        format!(
            ".visible .entry k{index}(.param .u64 p) {{
             .reg .u32 to, bar, from; .reg .u64 far; ld.param.u64 far, [p];
             mov.u32 to, 0x1000; mov.u32 bar, 0x2008; mov.u32 from, 0x3000; cp.{copy}; }}\n"
        )
    };
    let kernels: String = COPIES.iter().enumerate().map(kernel).collect();
    format!(".version 8.7\n.target sm_90a\n.address_size 64\n{kernels}")
}

/// The constants that `code` leaves in registers, if its kernel's parameter is 0x700000500.
fn constants(code: &[nvdisasm::Instruction]) -> HashMap<Register, u64> {
    let mut values = HashMap::new();
    for listed in code {
        let operands: Vec<&str> = listed.operands().split(", ").collect();
        if let ("ULDC.64", &[lower, "c[0x0][0x210]"]) = (listed.opcode(), &operands[..]) {
            let lower = register(lower).unwrap();
            values.extend([(lower, 0x500), (lower.next(), 7)]);
        }
        let value = |text: &str| match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => values.get(&register(text)?).copied(),
        };
        let result = match (listed.opcode(), &operands[1..]) {
            ("UMOV" | "MOV" | "IMAD.MOV.U32" | "R2UR", [.., source]) => value(source),
            ("UPRMT", [lower, "0x5410", upper]) => value(lower).zip(value(upper)).map(|(l, u)| l | u << 16),
            _ => None,
        };
        values.extend(register(operands[0]).zip(result));
    }
    values
}

fn describe(copy: &BulkCopy, values: &HashMap<Register, u64>) -> String {
    let pair = |lower: &Register| values[lower] | values[&lower.next()] << 32;
    let sides = copy.sides.iter().map(|side| match side {
        CopySide::Shared(address) => format!("shared {:x}", values[address]),
        CopySide::Global(lower) => format!("global {:x}", pair(lower)),
        CopySide::Tensor { map, corner, is_im2col, .. } => {
            let corner: Vec<u64> = corner.iter().map(|register| values[register]).collect();
            format!("{} {:x} {corner:?}", if *is_im2col { "im2col" } else { "tile" }, pair(map))
        }
        _ => unreachable!(),
    });
    let size = copy.size.map(|size| format!("{:x} bytes", (values[&size] & 0xffff) * 16));
    let barrier = copy.barrier.map(|barrier| format!("barrier {:x}", values[&barrier]));
    let multicast = copy.multicast.map(|mask| format!("multicast {:x}", values[&mask] >> 16));
    Vec::from_iter(sides.chain(size).chain(barrier).chain(multicast)).join(", ")
}

#[test]
fn the_registers_of_a_copy_hold_what_its_ptx_passed() {
    let folder = tempfile::tempdir().unwrap();
    let (source, cubin) = (folder.path().join("copies.ptx"), folder.path().join("copies.cubin"));
    std::fs::write(&source, ptx()).unwrap();
    xtask::output(Command::new(TOOLKIT.bin("ptxas")).arg("-arch=sm_90a").arg(&source).arg("-o").arg(&cubin))
        .unwrap();
    let sections = nvdisasm::disassemble(&TOOLKIT, &cubin).unwrap();
    for (index, (ptx, expected)) in COPIES.into_iter().enumerate() {
        let section = sections.iter().find(|section| section.name == format!(".text.k{index}")).unwrap();
        let mut seen = Vec::new();
        for (at, listed) in section.instructions.iter().enumerate() {
            let decoded = Instruction::decode(listed.word, listed.offset).unwrap();
            assert_eq!(decoded.bulk_copy(), Instruction::parse(&listed.text, 0).bulk_copy(), "{ptx}");
            if let Some(copy) = decoded.bulk_copy() {
                assert_eq!(copy.sides.len(), decoded.accesses().len(), "{ptx}");
                seen.push(describe(&copy, &constants(&section.instructions[..at])));
            }
        }
        assert_eq!(seen, [expected], "{ptx}");
    }
}
