//! Gathers the GPU suite and the benchmark into a folder that needs only Python and the GPU's software.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xtask::toolkit::{Release, Toolkit, nvtx_headers};
use xtask::{STOCK_LIBRARY, corpus, in_parallel, output, stock_tools, workspace_root};

use crate::commands::build_release;

/// A program's name, its source, and its flags beyond those that all share.
pub struct Program(&'static str, &'static str, &'static [&'static str]);

impl Program {
    fn path(&self) -> PathBuf {
        workspace_root().join("target/programs").join(self.0)
    }
}

pub const KERNELS: Program = Program("kernels", "workloads/kernels.cu", &["-lineinfo"]);
const PROGRAMS: &[Program] = &[
    KERNELS,
    Program("transpose0", "workloads/transpose.cu", &["-DV=0"]),
    Program("transpose1", "workloads/transpose.cu", &["-DV=1"]),
    Program("transpose2", "workloads/transpose.cu", &["-DV=2"]),
    Program("launches", "gpu-suite/programs/launches.cu", &[]),
    Program("graphs", "gpu-suite/programs/graphs.cu", &[]),
    Program("processes", "gpu-suite/programs/processes.cu", &[]),
    Program("million", "gpu-suite/programs/million.cu", &[]),
    Program("nested", "gpu-suite/programs/nested.cu", &["-rdc=true"]),
    Program("calls", "gpu-suite/programs/calls.cu", &[]),
    Program("calls_linked", "gpu-suite/programs/calls_linked.cu", &["-rdc=true", FAR_CALLS]),
    Program("calls_debug", "gpu-suite/programs/calls_linked.cu", &["-rdc=true", "-G", FAR_CALLS]),
    Program("unrolled", "gpu-suite/programs/unrolled.cu", &[]),
    Program("control", "gpu-suite/programs/control.cu", &["-jtd", "50"]),
    Program("control_linked", "gpu-suite/programs/control.cu", &["-rdc=true"]),
    Program("control_debug", "gpu-suite/programs/control.cu", &["-G"]),
    Program("every_kernel", "gpu-suite/programs/every_kernel.cu", &["-lineinfo"]),
    Program("probed", "gpu-suite/programs/probed.cu", &["-lineinfo"]),
    Program("patterns", "gpu-suite/programs/patterns.cu", &[]),
    Program("accesses", "gpu-suite/programs/accesses.cu", &[]),
    Program("copies", "gpu-suite/programs/copies.cu", &["-arch=sm_90a"]),
    Program("paths", "gpu-suite/programs/paths.cu", &["-lineinfo"]),
    Program("senders", "gpu-suite/programs/senders.cu", &[]),
    Program("bandwidth", "gpu-suite/programs/bandwidth.cu", &[]),
    Program("timed", "gpu-suite/programs/timed.cu", &["-lineinfo"]),
    Program("faults", "gpu-suite/programs/faults.cu", &["-lineinfo"]),
    Program("unwritten", "gpu-suite/programs/unwritten.cu", &["-lineinfo", "-arch=sm_90a"]),
    Program("races", "gpu-suite/programs/races.cu", &["-lineinfo", "-arch=sm_90a"]),
    Program("hangs", "gpu-suite/programs/hangs.cu", &["-lineinfo"]),
    Program("regions", "gpu-suite/programs/regions.cu", &["-lineinfo"]),
    Program("specials", "gpu-suite/programs/specials.cu", &["-lineinfo"]),
    Program("specials_debug", "gpu-suite/programs/specials.cu", &["-G"]),
    Program("repeated", "gpu-suite/programs/repeated.cu", &["-lineinfo"]),
    Program("undone", "gpu-suite/programs/undone.cu", &[]),
    Program("contexts", "gpu-suite/programs/contexts.cu", &[]),
    Program("crowded", "gpu-suite/programs/crowded.cu", &[]),
    Program("loads", "gpu-suite/programs/loads.cu", &["-lineinfo", "-rdc=true"]),
    Program("loaded.cubin", "gpu-suite/programs/loaded.cu", &["-cubin", "-lineinfo"]),
    Program("loaded.fatbin", "gpu-suite/programs/loaded.cu", &["-fatbin", "-Xfatbin=-compress-all"]),
    Program("planted", "gpu-suite/programs/planted.cu", &[]),
    Program("stalls", "gpu-suite/programs/stalls.cu", &["-lineinfo"]),
    Program("diverging", "gpu-suite/programs/diverging.cu", &["-lineinfo", "-jtd", "50"]),
    Program("generated", "gpu-suite/programs/generated.cu", &[]),
    Program("corpus", "gpu-suite/programs/corpus.cu", &[]),
    Program("hard", "gpu-suite/programs/hard.cu", &[]),
    Program("hard_places.cubin", "gpu-suite/programs/hard_places.cu", &["-cubin", "-arch=sm_90a"]),
    Program("overheads", "gpu-suite/programs/overheads.cu", &[]),
    Program(
        "libkernel_times.so",
        "gpu-suite/programs/kernel_times.cpp",
        &["-shared", "-Xcompiler=-fPIC", "-cudart=none"],
    ),
];
const FAR_CALLS: &str = "gpu-suite/programs/calls_far.cu";
/// What programs include, or are linked with.
const HEADERS: [&str; 7] = [
    FAR_CALLS,
    "gpu-suite/programs/calls_far.cuh",
    "gpu-suite/programs/scenario.cuh",
    "gpu-suite/programs/sync.cuh",
    "gpu-suite/programs/trials.cuh",
    "gpu-suite/programs/hard.cuh",
    KERNELS.1,
];
/// The cubins that the program `corpus` loads.
const CORPUS: [&str; 7] =
    ["arithmetic", "control", "control_debug", "control_linked", "matrix", "pressure", "warp"];
/// The programs whose sources say what a checker must find in them.
const MARKED: [&str; 4] = ["hangs.cu", "races.cu", "regions.cu", "unwritten.cu"];
const SCRIPT_FOLDERS: [&str; 3] = ["gpu-suite", "gpu-suite/programs", "workloads"];
/// The tools that are packed beside the stock ones.
const OTHER_TOOLS: [&str; 3] = ["two_tables", "hook_log", "probe_tests"];

pub fn default_folder() -> PathBuf {
    workspace_root().join("target/gpu-suite")
}

/// Compiles `program`, unless that has been done from the same text, and gives its path.
pub fn compile(toolkit: &Toolkit, program @ Program(name, source, flags): &Program) -> Result<PathBuf> {
    let (root, path) = (workspace_root(), program.path());
    let texts = [source].into_iter().chain(&HEADERS).map(|file| fs::read_to_string(root.join(file)));
    let recipe = format!("{}{flags:?}{}", toolkit.version(), texts.collect::<Result<String, _>>()?);
    let stamp = path.with_file_name(format!("{name}.recipe"));
    if !path.is_file() || fs::read_to_string(&stamp).ok().as_ref() != Some(&recipe) {
        eprintln!("compiling {name}");
        fs::create_dir_all(root.join("target/programs"))?;
        let names_architecture = flags.iter().any(|flag| flag.starts_with("-arch="));
        output(
            toolkit
                .nvcc()
                .current_dir(root)
                .args(["-O3", source, "-o"])
                .arg(&path)
                .args((!names_architecture).then_some("-arch=sm_90"))
                .arg("-I")
                .arg(nvtx_headers()?)
                .args(*flags),
        )?;
        fs::write(stamp, recipe)?;
    }
    Ok(path)
}

pub fn run(folder: &Path) -> Result<()> {
    let (toolkit, release) = (Toolkit::find()?, build_release()?);
    in_parallel(PROGRAMS, |program| compile(&toolkit, program).map(drop))?;
    let mut files = Vec::from_iter(PROGRAMS.iter().map(Program::path));
    files.extend(CORPUS.map(corpus::cubin).into_iter().collect::<Result<Vec<_>>>()?);
    files.extend(MARKED.map(|name| workspace_root().join("gpu-suite/programs").join(name)));
    files.push(release.join("gpuinst"));
    files.push(release.join(STOCK_LIBRARY));
    files.extend(OTHER_TOOLS.map(|name| release.join(format!("lib{name}.so"))));
    for scripts in SCRIPT_FOLDERS {
        let entries = fs::read_dir(workspace_root().join(scripts))?.flatten().map(|entry| entry.path());
        files.extend(entries.filter(|path| path.extension().is_some_and(|extension| extension == "py")));
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    for file in files {
        let copy = folder.join(file.file_name().unwrap_or_default());
        fs::copy(&file, &copy)
            .with_context(|| format!("cannot copy {} to {}", file.display(), copy.display()))?;
    }
    output(std::process::Command::new("cp").arg("-R").arg(workspace_root().join("python")).arg(folder))?;
    for link in stock_tools()?.iter().map(|tool| folder.join(format!("lib{tool}.so"))) {
        _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(STOCK_LIBRARY, link)?;
    }
    for (release, name) in Release::ALL.into_iter().flat_map(|release| CORPUS.map(|name| (release, name))) {
        fs::copy(
            corpus::cubin_of(name, Some(release))?,
            folder.join(format!("{}.{name}.cubin", release.name())),
        )?;
    }
    println!(
        "packed {}: on a machine with a GPU, run suite.py or bench.py there with python3",
        folder.display()
    );
    Ok(())
}
