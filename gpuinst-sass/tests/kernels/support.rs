//! The toolkit's programs, the decoded corpus, and small kernels that are compiled on demand.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gpuinst_sass::{
    Arch, Counters, Counting, Cubin, Instruction, Kernel, Refusal, Register, RegisterSet, Rewritten, Strategy,
};
use object::{Object, ObjectSection};
use once_cell::sync::Lazy;
use xtask::toolkit::Toolkit;

pub static TOOLKIT: Lazy<Toolkit> = Lazy::new(|| Toolkit::find().unwrap());

pub static CORPUS: Lazy<Vec<Module>> = Lazy::new(|| {
    let mut modules = Vec::from_iter(xtask::corpus::cubins().unwrap().into_iter().map(Module::read));
    modules.extend(modules.iter().find(|it| it.path.ends_with("control.cubin")).map(Module::hand_written));
    modules
});

/// That of the corpus. With `GPUINST_SEQUENCES=portable`, sm_90 gets the sequences of the others.
pub fn arch() -> &'static Arch {
    let arch = Arch::of(xtask::corpus::architecture()).unwrap();
    if is_portable() { arch.portable() } else { arch }
}

pub fn is_portable() -> bool {
    std::env::var("GPUINST_SEQUENCES").is_ok_and(|it| it == "portable")
}

/// A cubin of the corpus, with its kernels decoded.
pub struct Module {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub kernels: Vec<Kernel>,
    /// Why each of the others cannot be decoded.
    pub refusals: Vec<Refusal>,
}

impl Module {
    fn read(path: PathBuf) -> Self {
        let bytes = fs::read(&path).unwrap();
        let cubin = Cubin::parse(&bytes).unwrap();
        let (mut kernels, mut refusals) = (Vec::new(), Vec::new());
        for name in cubin.kernel_names() {
            match Kernel::decode(&cubin, name) {
                Ok(kernel) => kernels.push(if is_portable() { kernel.portable() } else { kernel }),
                Err(refusal) => refusals.push(refusal),
            }
        }
        Self { path, bytes, kernels, refusals }
    }

    /// Its kernel `callee`, with the conventions of cuBLAS's kernels for Turing and Ampere.
    fn hand_written(&self) -> Self {
        let bytes = self.kernel("callee").as_if_hand_written(&Cubin::parse(&self.bytes).unwrap()).unwrap();
        let path = self.path.with_file_name("hand_written.cubin");
        let file = tempfile::NamedTempFile::new_in(path.parent().unwrap()).unwrap();
        fs::write(&file, bytes).unwrap();
        file.persist(&path).unwrap();
        Self::read(path)
    }

    pub fn named(name: &str) -> &'static Self {
        CORPUS.iter().find(|module| module.path.file_stem().unwrap() == name).expect(name)
    }

    pub fn kernel(&self, name: &str) -> &Kernel {
        self.kernels.iter().find(|kernel| kernel.info().name == name).expect(name)
    }

    /// Says which kernel a failure is about.
    pub fn label(&self, kernel: &Kernel) -> String {
        format!("{:.60} in {}", kernel.info().name, self.path.file_name().unwrap().display())
    }
}

/// The kernel's sections of code by name, each with its instructions.
pub fn sections(kernel: &Kernel) -> Vec<(&str, &[Instruction])> {
    let groups = kernel.routines().chunk_by(|a, b| a.section == b.section);
    let ids = |group: &[gpuinst_sass::Routine]| group[0].ids.start..group[group.len() - 1].ids.end;
    groups.map(|group| (&*group[0].section, &kernel.instructions()[ids(group)])).collect()
}

/// What is live before each instruction, by id.
pub fn live_before(kernel: &Kernel) -> Vec<RegisterSet> {
    let liveness = gpuinst_sass::Liveness::new(kernel);
    (0..kernel.blocks().len()).flat_map(|block| liveness.within(block)).collect()
}

pub fn is_uniform(register: Register) -> bool {
    matches!(register, Register::Uniform(_) | Register::UniformPredicate(_))
}

/// Where the section `name` stands in the file `cubin`.
pub fn section_range(cubin: &[u8], name: &str) -> std::ops::Range<usize> {
    let file = object::File::parse(cubin).unwrap();
    let (start, size) = file.section_by_name(name).and_then(|section| section.file_range()).expect(name);
    start as usize..(start + size) as usize
}

/// Rewrites `kernel` to count all its instructions, with every variable at address 0.
pub fn count_all(
    cubin: &Cubin,
    kernel: &Kernel,
    counting: Counting,
    strategy: Strategy,
) -> Result<Rewritten, Refusal> {
    let counters = Counters::new(kernel, (0..kernel.instructions().len()).map(|id| (id, counting)));
    gpuinst_sass::rewrite(cubin, kernel, &counters, strategy, &mut |_| Some(0))
}

/// What nvdisasm says of every cubin that CUDA 12 makes for sm_90.
const OF_THE_OLD_FORMAT: &str = "\
nvdisasm warning : Disassembling Std Elf to Old format or Old Elf to Std format not supported yet, switching to Old format
nvdisasm warning : Dataflow analysis disabled due to previous warnings
";

/// What a program of the toolkit prints about `file`. It must have no complaint.
pub fn tool(name: &str, options: &[&str], file: &Path) -> String {
    let output = Command::new(xtask::corpus::reader(&TOOLKIT, name).unwrap())
        .args(options)
        .arg(file)
        .output()
        .unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr).replace(OF_THE_OLD_FORMAT, "");
    assert!(output.status.success() && complaint.is_empty(), "{name} {}: {complaint}", file.display());
    String::from_utf8(output.stdout).unwrap()
}

/// `bytes` as a file for the toolkit's programs.
pub fn stored(bytes: &[u8]) -> tempfile::NamedTempFile {
    let file = tempfile::Builder::new().suffix(".cubin").tempfile().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

/// Runs nvcc in `folder`.
pub fn nvcc(folder: &Path, arguments: &str) {
    xtask::output(TOOLKIT.nvcc().args(arguments.split_whitespace()).current_dir(folder)).unwrap();
}

/// What nvcc makes of `source` with `options`.
pub fn compile(source: &str, options: &str) -> Vec<u8> {
    TOOLKIT.compile(source, options).unwrap()
}

/// The numbers of `cuobjdump -res-usage` for each function: `REG`, `SHARED`, `CONSTANT[0]` and so on.
pub fn resources(cubin: &Path) -> HashMap<String, HashMap<String, u64>> {
    let number = |pair: &str| pair.split_once(':').and_then(|(key, n)| Some((key.into(), n.parse().ok()?)));
    let usage = tool("cuobjdump", &["-res-usage"], cubin);
    let functions = usage.split(" Function ").skip(1).map(|entry| entry.split_once(":\n").unwrap());
    functions
        .map(|(name, rest)| (name.into(), rest.split_whitespace().filter_map(number).collect()))
        .collect()
}

/// A kernel's attributes as `cuobjdump -elf` prints them.
pub struct Attributes(String);

impl Attributes {
    pub fn read(cubin: &Path, kernel: &str) -> Self {
        let dump = tool("cuobjdump", &["-elf"], cubin);
        let (_, rest) = dump.split_once(&format!("\n.nv.info.{kernel}\n")).expect(kernel);
        Self(rest.split("\n\n\n").next().unwrap().into())
    }

    /// The numbers of each record whose name starts with `EIATTR_` and `name`.
    pub fn values(&self, name: &str) -> Vec<Vec<u64>> {
        let records =
            self.0.split("Attribute:").filter_map(|record| record.trim_start().strip_prefix("EIATTR_"));
        let records = records.filter(|record| record.starts_with(name));
        records.map(|record| record.split_whitespace().filter_map(hex).collect()).collect()
    }

    /// The offset and size of each parameter, in the order of their ordinals.
    pub fn parameters(&self) -> Vec<(u64, u64)> {
        let mut records = self.values("KPARAM_INFO");
        records.sort_by_key(|record| record[1]);
        assert!(records.iter().zip(0..).all(|(record, ordinal)| record[1] == ordinal), "{records:?}");
        records.iter().map(|record| (record[2], record[3])).collect()
    }
}

/// The number in `0x1a0`.
pub fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}
