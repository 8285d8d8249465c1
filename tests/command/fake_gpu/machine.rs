//! Builds the fake driver, its CUPTI and its program from `stand_ins/gpu`, and runs the program on them.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use xtask::toolkit::{newest_headers, nvtx_headers};

use crate::support::{Desk, Outcome, TOOLKIT};

pub static BUILT: LazyLock<PathBuf> = LazyLock::new(build);

fn build() -> PathBuf {
    let sources = xtask::workspace_root().join("tests/command/stand_ins/gpu");
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fake_gpu");
    fs::create_dir_all(&folder).unwrap();
    write_entries(&sources, &folder);
    let compile = |compiler: &str, source: PathBuf, words: &str| {
        let mut command = Command::new(compiler);
        for headers in [newest_headers().unwrap(), TOOLKIT.root().join("include"), nvtx_headers().unwrap()] {
            command.arg("-I").arg(headers);
        }
        xtask::output(command.args(["-I.", "-fPIC"]).arg(source).args(words.split(' ')).current_dir(&folder))
            .unwrap();
    };
    compile("cc", "missing.c".into(), "-c");
    compile("c++", sources.join("driver.cpp"), "missing.o -std=gnu++17 -shared -ldl -o libcuda.so.1");
    compile("c++", sources.join("cupti.cpp"), "libcuda.so.1 -shared -o libcupti.so.13");
    compile("cc", sources.join("program.c"), "libcuda.so.1 -pthread -ldl -o program");
    for (target, cubin) in [("-arch=sm_90", "kernels.cubin"), ("-arch=sm_80", "kernels80.cubin")] {
        let mut ptxas = Command::new(TOOLKIT.bin("ptxas"));
        xtask::output(ptxas.arg(sources.join("kernels.ptx")).args([target, "-o"]).arg(folder.join(cubin)))
            .unwrap();
    }
    folder
}

/// Gives the fake every function that CUPTI's headers name. Those that its sources do not define are offences.
fn write_entries(sources: &Path, folder: &Path) {
    let header = |name| fs::read_to_string(newest_headers().unwrap().join(name)).unwrap();
    let (ids, structs) = (header("cupti_driver_cbid.h"), header("generated_cuda_meta.h"));
    let defined =
        fs::read_dir(sources).unwrap().map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    let (defined, field_name) = (String::from_iter(defined), Regex::new(r"\w+$").unwrap());
    let [mut names, mut entries, mut missing] = [const { String::new() }; 3];
    let mut next_id = 0;
    for found in Regex::new(r"CBID_(cu\w+) *= (\d+)").unwrap().captures_iter(&ids) {
        let (name, id) = (&found[1], found[2].parse::<usize>().unwrap());
        writeln!(names, "{}\"{name}\",", "nullptr, ".repeat(id - next_id)).unwrap();
        next_id = id + 1;
        let plain = name.trim_end_matches("_ptsz");
        if !defined.contains(&format!("\nON({plain})")) {
            writeln!(missing, "int {name}() {{ fake_log(\"offence: the fake lacks {name}\"); return 801; }}")
                .unwrap();
            continue;
        }
        let body = structs.split_once(&format!("struct {plain}_params_st {{")).map_or("", |found| found.1);
        let fields = Vec::from_iter(body.split('}').next().unwrap().trim().split_terminator(';'));
        let values = Vec::from_iter(fields.iter().map(|field| field_name.find(field).unwrap().as_str()));
        let (fields, values) = (fields.join(","), values.join(", "));
        writeln!(entries, "ENTRY({name}, on_{plain}, ({fields}), {values})").unwrap();
    }
    let missing = format!("void fake_log(const char *);\n{missing}");
    for (file, text) in [("names.inc", names), ("entries.inc", entries), ("missing.c", missing)] {
        fs::write(folder.join(file), text).unwrap();
    }
}

/// The instructions that a warp of this kernel of the program's executes, by cuobjdump.
pub fn length(kernel: &str) -> u64 {
    length_in("kernels.cubin", kernel)
}

pub fn length_in(cubin: &str, kernel: &str) -> u64 {
    let mut cuobjdump = Command::new(TOOLKIT.bin("cuobjdump"));
    cuobjdump.args(["-sass", "-fun", kernel]).arg(BUILT.join(cubin)).env("PATH", TOOLKIT.bin(""));
    let listing = xtask::output(&mut cuobjdump).unwrap();
    listing.split_once("EXIT").unwrap().0.matches(';').count() as u64 + 1
}

pub fn lines_in(folder: &Path) -> Vec<Value> {
    let text = fs::read_to_string(folder.join("results.jsonl")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Has `command` run in `desk`, with the fake in place of the driver and CUPTI.
pub fn on_fake<'a>(command: &'a mut Command, desk: &Desk) -> &'a mut Command {
    fs::copy(BUILT.join("kernels.cubin"), desk.path("kernels.cubin")).unwrap();
    command.current_dir(desk.path("")).env("LD_LIBRARY_PATH", &*BUILT);
    command.env("GPUINST_CUPTI", BUILT.join("libcupti.so.13")).env("FAKE_PTXAS", TOOLKIT.bin("ptxas"))
}

/// A run of the program under a tool.
pub struct Run {
    desk: Desk,
    /// What gpuinst has said on standard error.
    pub said: String,
    /// What the driver and CUPTI have received, in the form that `calls.h` describes.
    pub log: String,
}

impl Run {
    /// `gpuinst WORDS -- program SCENARIO`, with these switches of the fake's set.
    pub fn of(words: &str, scenario: &str, switches: &[&str]) -> Self {
        Self::with(scenario, |desk| {
            let mut command = desk.gpuinst(&format!("{words} --engine native --format none --out out --"));
            command.arg(BUILT.join("program")).envs(variables(switches));
            command
        })
    }

    /// The program alone, with the library of this stock tool in `CUDA_INJECTION64_PATH`.
    pub fn injected(tool: &str, scenario: &str, switches: &[&str]) -> Self {
        Self::with(scenario, |desk| {
            let mut command = Command::new(BUILT.join("program"));
            command
                .env_clear()
                .env("CUDA_INJECTION64_PATH", desk.printed(&format!("tools --path {tool}")).trim());
            command.envs([("GPUINST_ENGINE", "native"), ("GPUINST_FORMAT", "none"), ("GPUINST_OUT", "out")]);
            command.envs(variables(switches));
            command
        })
    }

    /// The program must print what it does without a tool, and the driver must have taken no offence.
    fn with(scenario: &str, command: impl FnOnce(&Desk) -> Command) -> Self {
        let desk = Desk::new();
        let run = |command: &mut Command| Outcome::of(on_fake(command.arg(scenario), &desk));
        let plain = run(Command::new(BUILT.join("program")).env_clear()).quiet_success();
        let Outcome { status, out, err } = run(command(&desk).env("FAKE_LOG", "log"));
        let run = Self { said: err, log: fs::read_to_string(desk.path("log")).unwrap_or_default(), desk };
        assert!(status.success() && out == plain, "{status}: {out} instead of {plain}{}", run.said);
        assert_eq!(run.calls("^offence|^cupti refuses"), [""; 0]);
        run
    }

    /// The lines of the log that match `pattern`, or their parts that match its group if it has one.
    pub fn calls(&self, pattern: &str) -> Vec<&str> {
        let pattern = Regex::new(pattern).unwrap();
        let part = |line| Some(pattern.captures(line)?.get(1).map_or(line, |group| group.as_str()));
        self.log.lines().filter_map(part).collect()
    }

    /// The folder of `tool`'s results.
    pub fn folder(&self, tool: &str) -> PathBuf {
        let mut folders = fs::read_dir(self.desk.path("out")).unwrap().map(|folder| folder.unwrap().path());
        folders.find(|folder| lines_in(folder)[1]["header"]["tool"] == tool).expect(tool)
    }

    /// The lines of this kind, such as `launch`, that `tool` has stored.
    pub fn stored(&self, tool: &str, kind: &str) -> Vec<Value> {
        lines_in(&self.folder(tool)).iter().filter_map(|line| line.get(kind).cloned()).collect()
    }

    /// The blocks and the instructions of each launch that `tool` has stored, in the program's order.
    pub fn counts(&self, tool: &str) -> Vec<(u64, u64)> {
        let mut launches = self.stored(tool, "launch");
        launches.sort_by_key(|launch| launch["number"].as_u64());
        launches
            .iter()
            .map(|it| (it["grid"][0].as_u64().unwrap(), it["instructions"].as_u64().unwrap()))
            .collect()
    }
}

fn variables<'a>(switches: &[&'a str]) -> impl Iterator<Item = (&'a str, &'a str)> {
    switches.iter().map(|it| it.split_once('=').unwrap_or((it, "")))
}
