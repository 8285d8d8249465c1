//! The GPU suite's hard places must really be in the code that the compiler makes of their kernels.

use xtask::nvdisasm::{Instruction, disassemble};
use xtask::toolkit::Toolkit;
use xtask::{output, workspace_root};

/// The most instructions with this start of an opcode that have no `end` between them.
fn longest_run(code: &[Instruction], opcode: &str, end: impl Fn(&Instruction) -> bool) -> usize {
    let count = |run: &[Instruction]| run.iter().filter(|at| at.opcode().starts_with(opcode)).count();
    code.split(end).map(count).max().unwrap_or(0)
}

/// The registers that a kernel is given: those that it names, and two more.
fn registers(code: &[Instruction]) -> u32 {
    let words = code.iter().flat_map(|at| at.operands().split(|c: char| !c.is_ascii_alphanumeric()));
    words.filter_map(|word| word.strip_prefix('R')?.parse::<u32>().ok()).max().unwrap() + 3
}

#[test]
fn each_kernel_holds_what_its_name_says() {
    let (toolkit, folder) = (Toolkit::find().unwrap(), tempfile::tempdir().unwrap());
    let (source, cubin) =
        (workspace_root().join("gpu-suite/programs/hard_places.cu"), folder.path().join("cubin"));
    output(toolkit.nvcc().args(["-O3", "-cubin", "-arch=sm_90a"]).arg(source).arg("-o").arg(&cubin)).unwrap();
    let sections = disassemble(&toolkit, &cubin).unwrap();
    let code =
        |name: &str| &sections.iter().find(|it| it.name == format!(".text.{name}")).unwrap().instructions[..];
    let count = |name, text: &str| code(name).iter().filter(|at| at.text.contains(text)).count();

    // Each loaded value is first used on the way to a product with 31.
    let uses_a_value = |at: &Instruction| at.opcode() == "IMAD" && at.operands().contains("0x1f,");
    for (name, opcode) in
        [("global_loads", "LDG"), ("generic_loads", "LD.E"), ("local_loads", "LDL"), ("shared_loads", "LDS")]
    {
        assert_eq!(longest_run(code(name), opcode, uses_a_value), 8, "{name}");
    }
    assert_eq!(longest_run(code("copies_in_flight"), "LDGSTS", |at| at.opcode() == "DEPBAR.LE"), 4);
    assert_eq!(
        longest_run(code("products_in_flight"), "HGMMA", |at| at.opcode().starts_with("WARPGROUP")),
        3
    );
    assert_eq!(count("collectives_apart", "WARPSYNC.COLLECTIVE"), 4);

    assert_eq!(
        ["all_registers", "full_block", "largest_grid"].map(|name| registers(code(name))),
        [255, 64, 32]
    );
    assert_eq!(count("traded_registers", "USETMAXREG.DEALLOC.CTAPOOL 0x18"), 1);
    assert_eq!(count("traded_registers", "USETMAXREG.TRY_ALLOC.CTAPOOL UP0, 0xf0"), 1);
    assert!((232..=240).contains(&registers(code("traded_registers"))));

    assert!(count("callees", "RET") >= 3, "two callees and a division");
    assert!(
        count("recursion", "CALL") >= 2 && count("recursion", "RET") == 1,
        "one callee, which calls itself"
    );
}
