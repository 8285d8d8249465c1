//! Finds tools by name or path, and lists them.

mod unpacked;

use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use gpuinst_bundle::TOOLS;
use gpuinst_core::launcher::{SET_PREFIX, ToolLibrary, Variables};
use gpuinst_os::expand_home;

use self::unpacked::STOCK_LIBRARY;
use crate::os;

pub const STOCK: &[&str] = &[
    "opcode_hist",
    "instr_count",
    "bb_count",
    "branch_divergence",
    "fault_inject",
    "mem_profile",
    "mem_trace",
    "bb_trace",
    "reg_trace",
    "accelsim_trace",
    "profile",
    "flop_count",
    "thread_time",
    "memcheck",
    "nan_check",
    "initcheck",
    "racecheck",
    "hang_check",
    "code_objects",
    "pc_sample",
    "kernel_dump",
];

#[derive(clap::Args)]
pub struct Arguments {
    /// Describe only this tool: a stock name, or the path of a library
    tool: Option<String>,
    /// Print only the path of its library, for CUDA_INJECTION64_PATH
    #[arg(long, requires = "tool")]
    path: bool,
}

/// How a tool is set up. `run` and `inspect` share these.
#[derive(clap::Args, Default, PartialEq)]
pub struct ToolSettings {
    /// Count each warp once, or each of its active threads [default: warps]
    #[arg(long, value_name = "warps|threads")]
    count: Option<String>,
    /// Do not count threads whose guard predicate is false
    #[arg(long)]
    exclude_predicated_off: bool,
    /// Set one of the tool's own options, which `gpuinst tools` lists
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
}

impl ToolSettings {
    /// The variables that say the same.
    pub fn variables(&self) -> Result<Variables> {
        let mut variables = Variables::new();
        variables.extend(self.count.clone().map(|unit| ("GPUINST_COUNT".into(), unit)));
        variables.extend(
            self.exclude_predicated_off.then(|| ("GPUINST_EXCLUDE_PREDICATED_OFF".into(), "1".into())),
        );
        for setting in &self.set {
            let pair = setting.split_once('=').filter(|(name, _)| !name.is_empty());
            let (name, value) = pair.with_context(|| format!("--set takes NAME=VALUE, not {setting:?}"))?;
            variables
                .insert(format!("{SET_PREFIX}{}", name.to_ascii_uppercase().replace('-', "_")), value.into());
        }
        Ok(variables)
    }
}

/// The library of each tool in a list with commas, unless all of it names a file.
pub fn find_all(tools: &str) -> Result<Vec<PathBuf>> {
    if Path::new(tools).is_file() {
        find(tools).map(|only| vec![only])
    } else {
        tools.split(',').map(|tool| find(tool.trim())).collect()
    }
}

/// The absolute path of a tool's library. Symbolic links are not resolved, since the file's name chooses the tool
/// in a library that has several. That of the stock tools is within this program, or else beside it.
pub fn find(tool: &str) -> Result<PathBuf> {
    let library = locate(tool)?;
    // The dynamic linker maps a library that is cut short, and then dies of SIGBUS.
    let bytes = os::contents(&library).with_context(|| format!("cannot read the tool {tool}"))?;
    match gpuinst_sass::images(&bytes) {
        Err(damage @ gpuinst_sass::Error::Damaged { .. }) => bail!("{}: {damage}", library.display()),
        _ => Ok(library),
    }
}

fn locate(tool: &str) -> Result<PathBuf> {
    if STOCK.contains(&tool) {
        return TOOLS.as_ref().map_or_else(|| beside_us(tool), |library| unpacked::tool(library, tool));
    }
    if !tool.contains(['/', '.']) && !Path::new(tool).is_file() {
        bail!("there is no tool named {tool:?}; give the path of a library, or one of: {}", STOCK.join(", "));
    }
    let path = std::path::absolute(expand_home(tool.as_ref())?)?;
    path.metadata().with_context(|| format!("cannot find the tool {tool}"))?;
    Ok(path)
}

fn beside_us(tool: &str) -> Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name(format!("lib{tool}.so"));
    // The build's links are elsewhere if cargo has a separate build folder, and some ways of copying drop links.
    if !path.exists() && path.with_file_name(STOCK_LIBRARY).is_file() {
        drop(symlink(STOCK_LIBRARY, &path));
    }
    ensure!(
        path.is_file(),
        "{} is missing; `cargo build --release` builds it, and `cargo install` without `--debug` makes a gpuinst that holds it",
        path.display()
    );
    Ok(path)
}

pub fn list(out: &mut impl Write, arguments: &Arguments) -> Result<()> {
    if let Arguments { tool: Some(tool), path: true } = arguments {
        let library = find(tool)?;
        ToolLibrary::open(&library)?.describe()?;
        return Ok(out.write_all(&[library.as_os_str().as_encoded_bytes(), b"\n"].concat())?);
    }
    let tools = arguments.tool.as_deref().map_or(STOCK.to_vec(), |tool| vec![tool]);
    // A mere listing leaves nothing in the cache.
    let bundled = TOOLS.as_ref().filter(|_| STOCK.contains(&tools[0]));
    let temporary = bundled.map(unpacked::temporarily).transpose()?;
    for tool in tools {
        let path = temporary.as_ref().map_or_else(|| find(tool), |it| unpacked::link(it.path(), tool))?;
        let description = ToolLibrary::open(&path)?.describe()?;
        writeln!(out, "{:12} {}", description.name, description.summary)?;
        for option in description.options {
            writeln!(
                out,
                "{:12}   --set {}=...  {} [default: {}]",
                "", option.name, option.help, option.default
            )?;
        }
    }
    Ok(())
}
