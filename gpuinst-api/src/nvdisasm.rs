//! The full text of instructions, from nvdisasm. It takes a second to start, so the text is cached.

use std::fs::{self, DirBuilder, File};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use anyhow::{Context, Result, ensure};
use gpuinst_os::{self as os, cache_folder, expand_home, toolkit};
use gpuinst_sass::{Instruction, Kernel};
use xxhash_rust::xxh3::Xxh3;

/// When the cache has grown beyond this, its oldest entries are removed.
const CACHE_BYTES: u64 = 256 << 20;

/// `NVDISASM` if it is set, else the first that is installed.
pub fn find() -> Result<PathBuf> {
    let chosen = env::var_os("NVDISASM").filter(|name| !name.is_empty()).map(PathBuf::from);
    let chosen = chosen.map(|path| expand_home(&path)).transpose()?;
    let name = chosen.clone().unwrap_or("nvdisasm".into());
    let found = chosen.clone().filter(|file| file.is_file()).or_else(|| toolkit::program(&name));
    found.with_context(|| match chosen {
        Some(chosen) => format!("NVDISASM names {}, which is no file", chosen.display()),
        None => "nvdisasm was not found: `pip install nvidia-cuda-nvdisasm`, or set NVDISASM to it".into(),
    })
}

/// The text of each instruction of `kernel`, by id.
pub fn text(kernel: &Kernel) -> Result<Vec<String>> {
    let given = kernel.instructions().iter().map(|instruction| instruction.text().map(tidy));
    if let Some(given) = given.collect() {
        return Ok(given);
    }
    let (program, target) = (find()?, kernel.arch().nvdisasm_name());
    let sections = kernel.instructions().chunk_by(|a, b| a.offset() < b.offset());
    Ok(sections.map(|section| section_text(&program, &target, section)).collect::<Result<Vec<_>>>()?.concat())
}

fn section_text(program: &Path, target: &str, instructions: &[Instruction]) -> Result<Vec<String>> {
    let code: Vec<u8> =
        instructions.iter().flat_map(|instruction| instruction.bits().to_le_bytes()).collect();
    let version = fs::metadata(program)?;
    let mut key = Xxh3::new();
    key.update(&version.len().to_le_bytes());
    key.update(&version.mtime().to_le_bytes());
    key.update(target.as_bytes());
    key.update(&code);
    let entry = cache_folder().map(|folder| folder.join(format!("{:032x}.sass", key.digest128())));

    let listing = match entry.as_deref().and_then(load) {
        Some(listing) => listing,
        None => {
            let listing = disassemble(program, target, &code)?;
            // Without a cache it is only slower.
            entry.iter().for_each(|entry| drop(store(entry, &listing)));
            listing
        }
    };
    let lines: Vec<String> = listing.lines().map(String::from).collect();
    let (listed, expected) = (lines.len(), instructions.len());
    ensure!(listed == expected, "nvdisasm listed {listed} of {expected} instructions");
    Ok(lines)
}

/// One line for each instruction.
fn disassemble(program: &Path, target: &str, code: &[u8]) -> Result<String> {
    let mut file = tempfile::NamedTempFile::new().context("cannot make a temporary file for nvdisasm")?;
    os::without_write_signals(|| file.write_all(code))?;
    let mut command = Command::new(program);
    command.args(["-b", target]).arg(file.path()).env_remove("CUDA_INJECTION64_PATH").stdin(Stdio::null());
    let output = command.output().with_context(|| format!("cannot run {}", program.display()))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "nvdisasm failed: {}", complaint.lines().next().unwrap_or("no message"));
    let listing = String::from_utf8_lossy(&output.stdout);
    let texts = listing
        .lines()
        .filter_map(|line| line.trim_start().strip_prefix("/*")?.split_once("*/")?.1.split_once(';'));
    Ok(texts.map(|(text, _)| tidy(text) + "\n").collect())
}

/// With single spaces and no semicolon.
fn tidy(text: &str) -> String {
    text.trim_end().trim_end_matches(';').split_whitespace().collect::<Vec<_>>().join(" ")
}

/// An entry's first line, which the listing follows. It holds for that entry's name alone.
fn checksum_line(entry: &Path, listing: &str) -> String {
    let mut digest = Xxh3::new();
    digest.update(entry.file_name().unwrap_or_default().as_encoded_bytes());
    digest.update(listing.as_bytes());
    format!("{:x}\n", digest.digest128())
}

/// The folder may be shared, so only what nobody else can have written counts.
fn load(entry: &Path) -> Option<String> {
    let flags = libc::O_NONBLOCK | libc::O_NOFOLLOW;
    let file = File::options().read(true).custom_flags(flags).open(entry).ok()?;
    file.metadata().ok().filter(|it| it.is_file() && it.uid() == os::user() && it.mode() & 0o022 == 0)?;
    let mut text = String::new();
    file.take(CACHE_BYTES).read_to_string(&mut text).ok()?;
    let (first, listing) = text.split_at(text.find('\n')? + 1);
    (first == checksum_line(entry, listing)).then(|| listing.into())
}

fn store(entry: &Path, listing: &str) -> io::Result<()> {
    let folder = entry.parent().ok_or(io::ErrorKind::NotFound)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    os::without_write_signals(|| file.write_all((checksum_line(entry, listing) + listing).as_bytes()))?;
    file.persist(entry)?;

    let ours = fs::read_dir(folder)?.flatten().filter(|file| file.path().extension() == entry.extension());
    let mut entries: Vec<_> = ours.filter_map(|file| Some((file.metadata().ok()?, file.path()))).collect();
    entries.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.mtime()));
    let mut total = 0;
    for (metadata, path) in entries {
        total += metadata.len();
        if total > CACHE_BYTES {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
