//! Small cubins, each assembled once by the toolkit's ptxas.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use gpuinst_sass::{Cubin, Kernel};
use parking_lot::Mutex;
use xtask::toolkit::Toolkit;

/// The kernels `small`, which follows a pointer, `large`, `busy`, which has over 40 blocks, and `scaled`, which reads the
/// constant `scale`.
pub static MAIN: LazyLock<Vec<u8>> = LazyLock::new(|| module(0));
/// Kernels with the names of those in [`MAIN`], and more instructions.
pub static NAMESAKES: LazyLock<Vec<u8>> = LazyLock::new(|| module(10));
/// Nothing but a `small` of a third length.
pub static LONE: LazyLock<Vec<u8>> = LazyLock::new(|| assemble(&(HEAD.to_owned() + &entry("small", "", 20))));
/// The kernels `first` and `second`, which call the separately compiled [`CALLEE`].
pub static LINKED: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let call = format!("call {CALLEE};");
    let kernels = entry("first", &call, 1) + &entry("second", &call, 4);
    assemble_with(
        &["-c"],
        &format!("{HEAD}.visible .func {CALLEE}() {{ bar.sync 0; bar.sync 0; ret; }}\n{kernels}"),
    )
});
/// A `small` in a module with the variables `table`, of 400 bytes, and `total`, of 8.
pub static VARIABLES: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let variables = ".visible .global .align 4 .b8 table[400];\n.visible .global .u64 total = 1;\n";
    assemble(&format!("{HEAD}{variables}{}", entry("small", "", 1)))
});
/// A `small` that takes memory from the device heap.
pub static ALLOCATING: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let malloc = ".extern .func (.param .b64 memory) malloc(.param .b64 bytes);\n";
    let call = "{ .param .b64 bytes; .param .b64 memory; st.param.b64 [bytes], %at;
        call.uni (memory), malloc, (bytes); ld.param.b64 %at, [memory]; }";
    assemble(&format!("{HEAD}{malloc}{}", entry("small", call, 1)))
});
/// A `full` that reads the constant `scale`, and has as many bytes of parameters as a kernel can.
pub static FULL: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let kernel =
        entry("full", "ld.const.u64 %at, [scale];", 1).replace("count)", "count, .param .b8 rest[32756])");
    assemble(&format!("{HEAD}.visible .const .align 8 .u64 scale;\n{kernel}"))
});
pub const CALLEE: &str = "step";

const HEAD: &str = ".version 8.1\n.target sm_90\n.address_size 64\n";

fn entry(name: &str, start: &str, barriers: usize) -> String {
    let steps = "st.volatile.global.u64 [%at], %at; bar.sync 0;\n".repeat(barriers);
    format!(
        ".visible .entry {name}(.param .u64 count) {{
            .reg .b64 %at; ld.param.u64 %at, [count]; {start} {steps} ret;
        }}\n"
    )
}

fn module(extra: usize) -> Vec<u8> {
    let kernels = [
        ("small", "ld.global.u64 %at, [%at];", 1),
        ("large", "", 6),
        ("busy", "", 40),
        ("scaled", "ld.const.u64 %at, [scale];", 1),
    ];
    let entries = kernels.map(|(name, start, barriers)| entry(name, start, barriers + extra)).concat();
    assemble(&format!("{HEAD}.visible .const .align 8 .u64 scale;\n{entries}"))
}

static TOOLKIT: LazyLock<Toolkit> = LazyLock::new(|| Toolkit::find().unwrap());

/// For the runtime's own kernels.
pub fn assemble_once(ptx: &str) -> Vec<u8> {
    static CUBINS: Mutex<BTreeMap<String, Vec<u8>>> = Mutex::new(BTreeMap::new());
    CUBINS.lock().entry(ptx.into()).or_insert_with(|| assemble(ptx)).clone()
}

fn assemble(ptx: &str) -> Vec<u8> {
    assemble_with(&[], ptx)
}

fn assemble_with(flags: &[&str], ptx: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let [source, cubin] = ["in.ptx", "out.cubin"].map(|name| folder.path().join(name));
    fs::write(&source, ptx).unwrap();
    xtask::output(
        Command::new(TOOLKIT.bin("ptxas")).args(flags).args(["-arch=sm_90", "-o"]).args([&cubin, &source]),
    )
    .unwrap();
    fs::read(cubin).unwrap()
}

/// The offset and text of each instruction of a function, spelt as NVBit spells them.
pub fn text(cubin: &[u8], name: &str) -> Vec<(u32, String)> {
    static LISTINGS: Mutex<BTreeMap<Vec<u8>, String>> = Mutex::new(BTreeMap::new());
    let mut listings = LISTINGS.lock();
    let listing = listings.entry(cubin.into()).or_insert_with(|| {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, cubin).unwrap();
        let mut cuobjdump = Command::new(TOOLKIT.bin("cuobjdump"));
        xtask::output(cuobjdump.arg("-sass").arg(file.path()).env("PATH", TOOLKIT.bin(""))).unwrap()
    });
    let function = listing.split("Function : ").find(|function| function.lines().next() == Some(name));
    let line = |line: &str| {
        let (offset, rest) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
        Some((u32::from_str_radix(offset, 16).ok()?, rest.trim_start().split_inclusive(';').next()?.into()))
    };
    function.unwrap().lines().filter_map(line).collect()
}

pub fn decode(cubin: &[u8], name: &str) -> Kernel {
    Kernel::decode(&Cubin::parse(cubin).unwrap(), name).unwrap()
}

/// How many instructions a kernel has.
pub fn length_in(cubin: &[u8], name: &str) -> u64 {
    decode(cubin, name).instructions().len() as u64
}

/// How many instructions a kernel of [`MAIN`] has.
pub fn length(name: &str) -> u64 {
    length_in(&MAIN, name)
}
