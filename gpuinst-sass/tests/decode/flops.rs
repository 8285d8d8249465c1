//! The operations of instructions, against the arithmetic of the PTX that gives them.

use std::collections::BTreeMap;
use std::process::Command;

use gpuinst_sass::Instruction;
use xtask::nvdisasm;

use crate::support::TOOLKIT;

/// Each statement, and what a warp must do for it. `D4` stands for four 32-bit results, `A2` for two such sources,
/// and `W1` and `X1` for the same with 64 bits. `h` is a source of 16 bits and `H` such a result.
const STATEMENTS: [(&str, &str, u32); 36] = [
    ("add.rn.f32 %d0, %a0, %a1", "fp32", 32),
    ("mul.rn.f32 %d0, %a0, %a1", "fp32", 32),
    ("fma.rn.f32 %d0, %a0, %a1, %a2", "fp32", 64),
    ("fma.rn.f32 %d0, %a0, %a1, 0f00000000", "fp32", 64),
    ("add.rn.f64 %w0, %x0, %x1", "fp64", 32),
    ("fma.rn.f64 %w0, %x0, %x1, %x2", "fp64", 64),
    ("add.rn.f16x2 %d0, %a0, %a1", "fp16", 64),
    ("mul.rn.f16x2 %d0, %a0, %a1", "fp16", 64),
    ("fma.rn.f16x2 %d0, %a0, %a1, %a2", "fp16", 128),
    ("fma.rn.f16 %H, %h, %h, %h", "fp16", 64),
    ("add.rn.f16 %H, %h, %h", "fp16", 32),
    ("add.rn.bf16x2 %d0, %a0, %a1", "bf16", 64),
    ("mul.rn.bf16x2 %d0, %a0, %a1", "bf16", 64),
    ("fma.rn.bf16x2 %d0, %a0, %a1, %a2", "bf16", 128),
    ("cvt.f32.f16 %d0, %h", "", 0),
    ("neg.f32 %d0, %a0; abs.f32 %d1, %a1; neg.f64 %w0, %x0; neg.f16x2 %d2, %a2", "", 0),
    ("mov.b32 %d0, 4; mov.b32 %d1, 5; mov.b32 %d2, 6; mov.b32 %d3, 7", "", 0),
    ("max.f32 %d0, %a0, %a1; ex2.approx.ftz.f32 %d1, %a2", "", 0),
    ("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 D4, A4, A2, D4", "tensor fp16", 2 * 16 * 8 * 16),
    ("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 D2, A2, A1, D2", "tensor fp16", 2 * 16 * 8 * 8),
    ("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 D4, A4, A2, D4", "tensor bf16", 2 * 16 * 8 * 16),
    ("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 D4, A4, A2, D4", "tensor tf32", 2 * 16 * 8 * 8),
    ("mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32 D4, A2, A1, D4", "tensor tf32", 2 * 16 * 8 * 4),
    ("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 W2, X1, X1, W2", "tensor fp64", 2 * 8 * 8 * 4),
    ("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 W4, X4, X2, W4", "tensor fp64", 2 * 16 * 8 * 8),
    ("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 D4, A4, A2, D4", "tensor int8", 2 * 16 * 8 * 32),
    ("mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 D2, A1, A1, D2", "tensor int8", 2 * 8 * 8 * 16),
    ("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc D4, A4, A2, D4", "", 0),
    (
        "mma.sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32 D4, A4, A4, D4, %a0, 0",
        "tensor fp16",
        16 * 8 * 32,
    ),
    // Four warps share each of these.
    (
        "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 D8, %x0, %x1, 1, 1, 1, 0, 0",
        "tensor fp16",
        2 * 16 * 16 * 16,
    ),
    (
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 D4, A4, %x1, 0, 1, 1, 0",
        "tensor bf16",
        2 * 16 * 8 * 16,
    ),
    (
        "wgmma.mma_async.sync.aligned.m64n16k8.f32.tf32.tf32 D8, %x0, %x1, 1, 1, 1",
        "tensor tf32",
        2 * 16 * 16 * 8,
    ),
    (
        "wgmma.mma_async.sync.aligned.m64n16k32.f32.e4m3.e5m2 D8, %x0, %x1, 1, 1, 1",
        "tensor fp8",
        2 * 16 * 16 * 32,
    ),
    ("wgmma.mma_async.sync.aligned.m64n16k32.s32.s8.s8 D8, %x0, %x1, 1", "tensor int8", 2 * 16 * 16 * 32),
    (
        "wgmma.mma_async.sp.sync.aligned.m64n16k32.f32.f16.f16 D8, %x0, %x1, %a0, 0, 1, 1, 1, 0, 0",
        "tensor fp16",
        16 * 16 * 32,
    ),
    ("wgmma.commit_group.sync.aligned", "", 0),
];

/// A kernel that loads all the registers, runs `statement` twice so that ptxas may use two units, and stores them.
fn kernel(index: usize, statement: &str) -> String {
    let mut statement = statement.to_owned();
    for (list, count) in
        ["D", "A", "W", "X"].into_iter().flat_map(|list| [1, 2, 4, 8].map(|count| (list, count)))
    {
        let registers = Vec::from_iter((0..count).map(|at| format!("%{}{at}", list.to_lowercase())));
        statement = statement.replace(&format!(" {list}{count}"), &format!(" {{{}}}", registers.join(", ")));
    }
    if statement.starts_with("wgmma") {
        let wait = "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0";
        statement = format!("wgmma.fence.sync.aligned; {statement}; {wait}");
    }
    let (mut loads, mut stores) = (String::new(), String::new());
    let numbered = [("d", 32), ("a", 32), ("w", 64), ("x", 64)].into_iter();
    let registers = numbered.flat_map(|(name, bits)| (0..8).map(move |at| (format!("{name}{at}"), bits)));
    for (at, (name, bits)) in registers.chain([("H".into(), 16), ("h".into(), 16)]).enumerate() {
        loads += &format!("ld.volatile.global.b{bits} %{name}, [%at + {}];\n", 8 * at);
        stores += &format!("st.volatile.global.b{bits} [%at + {}], %{name};\n", 8 * at);
    }
    let body = format!("{loads}{statement};\n{stores}").repeat(2);
    format!(
        ".visible .entry k{index}(.param .u64 at) {{ .reg .b16 %H, %h; .reg .b32 %d<8>, %a<8>; .reg .b64 %at, %w<8>, %x<8>;
        ld.param.u64 %at, [at]; {body} ret; }}\n"
    )
}

/// Each group of eight threads computes a product of its own.
const TURING_STATEMENTS: [(&str, &str, u32); 3] = [
    ("mma.sync.aligned.m8n8k4.row.col.f16.f16.f16.f16 D4, A2, A2, D4", "tensor fp16", 4 * 2 * 8 * 8 * 4),
    ("mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f16 D8, A2, A2, A4", "tensor fp16", 4 * 2 * 8 * 8 * 4),
    ("mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32 D8, A2, A2, D8", "tensor fp16", 4 * 2 * 8 * 8 * 4),
];

#[test]
fn a_warp_performs_the_operations_that_its_ptx_stands_for() {
    assert_operations(90, "sm_90a", &STATEMENTS);
    assert_operations(75, "sm_75", &TURING_STATEMENTS);
}

fn assert_operations(architecture: u32, target: &str, statements: &[(&str, &str, u32)]) {
    let folder = tempfile::tempdir().unwrap();
    let (source, cubin) = (folder.path().join("flops.ptx"), folder.path().join("flops.cubin"));
    let kernels = String::from_iter(statements.iter().enumerate().map(|(index, it)| kernel(index, it.0)));
    std::fs::write(&source, format!(".version 8.5\n.target {target}\n.address_size 64\n{kernels}")).unwrap();
    xtask::output(
        Command::new(TOOLKIT.bin("ptxas")).args(["-arch", target]).arg(&source).arg("-o").arg(&cubin),
    )
    .unwrap();
    let sections = nvdisasm::disassemble(&TOOLKIT, &cubin).unwrap();
    for (index, &(ptx, kind, expected)) in statements.iter().enumerate() {
        let section = sections.iter().find(|section| section.name == format!(".text.k{index}")).unwrap();
        let (mut seen, mut listing) = (BTreeMap::<String, u32>::new(), Vec::new());
        for listed in &section.instructions {
            let flops = Instruction::decode_for(architecture, listed.word, listed.offset).unwrap().flops();
            assert_eq!(flops, Instruction::parse(&listed.text, 0).flops(), "{}", listed.text);
            let Some(flops) = flops else { continue };
            let unit = if flops.is_tensor { "tensor " } else { "" };
            *seen.entry(format!("{unit}{}", flops.precision.as_str())).or_default() += 32 * flops.per_thread;
            listing.push(&listed.text);
        }
        let expected = BTreeMap::from_iter((expected > 0).then(|| (kind.to_owned(), 2 * expected)));
        assert_eq!(seen, expected, "{ptx}: {listing:#?}");
    }
}
