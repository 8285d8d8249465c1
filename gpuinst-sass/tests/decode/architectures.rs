//! The decoder of text on other architectures than sm_90, against nvdisasm's life ranges.

use std::path::Path;

use gpuinst_sass::{Control, Cubin, Instruction, Kernel, Register, RegisterSet};
use xtask::nvdisasm::{self, Accesses};

use crate::support::{Faults, TOOLKIT, register, text_of};

/// Checks every kernel of the file `path`, and gives the number of instructions that have a chart.
fn compare(path: &Path) -> usize {
    // The chart leaves these out.
    let uncharted: RegisterSet = (0..4).map(Register::Uniform).collect();
    let set = |names: &[String]| {
        names.iter().filter_map(|name| register(name)).collect::<RegisterSet>() - uncharted
    };
    let (sections, charts) =
        (nvdisasm::disassemble(&TOOLKIT, path).unwrap(), nvdisasm::accesses(&TOOLKIT, path).unwrap());
    let bytes = std::fs::read(path).unwrap();
    let cubin = Cubin::parse(&bytes).unwrap();
    let mut faults = Faults::default();
    let mut compared = 0;
    for name in cubin.kernel_names() {
        let kernel = Kernel::from_text(&cubin, name, &mut text_of(&sections)).expect(name);
        assert!(kernel.blocks().len() < kernel.instructions().len(), "a jump in {name} was not followed");
        for routine in kernel.routines() {
            let section = sections.iter().find(|section| section.name == routine.section).unwrap();
            for ours in &kernel.instructions()[routine.ids.clone()] {
                let listed = &section.instructions[ours.offset() as usize / 16];
                faults.compare(ours.bits(), listed.word, "bits", listed);
                // Unreachable code has no chart, and that of a call shows the calling convention.
                let chart =
                    charts[&section.name].get(&ours.offset()).filter(|_| ours.control() != Control::Call);
                let Some(Accesses { reads, writes }) = chart else { continue };
                let (mut reads, mut writes) = (set(reads), set(writes));
                match ours.opcode().family().as_str() {
                    // The chart leaves out `PR` and the handle of a texture or surface.
                    "P2R" | "R2P" | "UP2UR" | "UR2UP" => {
                        (reads, writes) = (reads | ours.reads(), writes | ours.writes())
                    }
                    "TEX" | "TLD" | "TLD4" | "TXD" | "TXQ" | "SULD" | "SUST" | "SURED" => {
                        reads |= ours.reads();
                        // From sm_100 on it also leaves out the fourth channel, though the program uses it.
                        writes |=
                            if cubin.architecture() >= 100 { ours.writes() } else { RegisterSet::EMPTY };
                    }
                    // It only reads its predicate.
                    "LDGSTS" => writes = writes - reads,
                    _ => {}
                }
                // Before sm_90, the text does not name the descriptor of a global access.
                if cubin.architecture() < 90 && ours.opcode().modifiers().any(|modifier| modifier == "E") {
                    reads = reads
                        .iter()
                        .filter(|r| !matches!(r, Register::Uniform(_)) || ours.reads().contains(*r))
                        .collect();
                }
                let expected = (reads - uncharted, writes - uncharted);
                faults.compare(
                    (ours.reads() - uncharted, ours.writes() - uncharted),
                    expected,
                    "registers",
                    listed,
                );
                compared += 1;
            }
        }
    }
    faults.assert_none();
    compared
}

fn compare_portable(architecture: &str) {
    let cubin = tempfile::NamedTempFile::new().unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/decode/portable.cu");
    xtask::output(TOOLKIT.nvcc().args(["-cubin", "-arch", architecture, "-o"]).arg(cubin.path()).arg(source))
        .unwrap();
    let compared = compare(cubin.path());
    assert!(compared > 300, "only {compared} instructions have a chart");
}

#[test]
fn turing() {
    compare_portable("sm_75");
}

#[test]
fn ampere() {
    compare_portable("sm_80");
}

#[test]
fn blackwell() {
    compare_portable("sm_100");
    compare_portable("sm_120");
}

#[test]
fn a_blackwell_cubin_may_have_more_symbols_than_sections() {
    let folder = tempfile::tempdir().unwrap();
    let (variables, sum): (String, String) =
        (0..100).map(|n| (format!("static __device__ int v{n};\n"), format!(" + v{n}++"))).unzip();
    let source = format!("{variables} extern \"C\" __global__ void sum(int* out) {{ *out = 0{sum}; }}");
    std::fs::write(folder.path().join("sum.cu"), source).unwrap();
    xtask::output(TOOLKIT.nvcc().args(["-cubin", "-arch=sm_100", "sum.cu"]).current_dir(&folder)).unwrap();
    let compared = compare(&folder.path().join("sum.cubin"));
    assert!(compared > 200, "only {compared} instructions have a chart");
}

/// The generator's random words miss these forms. The first is from PyTorch.
#[test]
fn forms_with_many_fixed_bits_are_known() {
    let forms = [
        (75, 0x0030_d800_8000_9600_000c_7b13, "FRND.F64.TRUNC"),
        (86, 0x0830_1000_0000_0004_0000_7b10, "F2F.F32.F64"),
    ];
    for (architecture, word, opcode) in forms {
        assert_eq!(Instruction::decode_for(architecture, word, 0).unwrap().opcode().as_str(), opcode);
    }
}
