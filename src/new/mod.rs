//! `gpuinst new`: a crate for a tool of the user's own, with a copy of the libraries that it needs.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpuinst_bundle::SOURCES;

use crate::tools::STOCK;

/// `NAME` in these stands for the tool's name.
const TEMPLATES: [(&str, &str); 2] =
    [("Cargo.toml", include_str!("Cargo.toml.in")), ("README.md", include_str!("README.md.in"))];
const FILES: [(&str, &str); 6] = [
    (".gitignore", "/target/\n"),
    ("rustfmt.toml", include_str!("../../rustfmt.toml")),
    ("build.rs", include_str!("../../examples/starter/build.rs")),
    ("probes.cu", include_str!("../../examples/starter/probes.cu")),
    ("sample.cu", include_str!("../../examples/starter/sample.cu")),
    ("src/lib.rs", include_str!("../../examples/starter/src/lib.rs")),
];
/// Where the libraries go. The manifest names it too.
const LIBRARIES: &str = "gpuinst";
/// Rust's keywords, and the crates that come with it.
const RESERVED: &str = "abstract alloc as async await become box break const continue core crate do dyn else enum \
    extern false final fn for gen if impl in let loop macro match mod move mut override priv proc_macro pub ref \
    return self static std struct super test trait true try type typeof unsafe unsized use virtual where while yield";

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder to make. Its last part names the tool
    #[arg(value_name = "NAME")]
    folder: PathBuf,
}

pub fn create(out: &mut impl Write, Arguments { folder }: &Arguments) -> Result<()> {
    let name = folder.file_name().unwrap_or(folder.as_os_str()).to_string_lossy();
    let library = library_name(&name).with_context(|| format!("a tool cannot be named {name:?}"))?;
    let shown = folder.display();
    match fs::create_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => anyhow::bail!("{shown} exists already"),
        made => made.with_context(|| format!("cannot make {shown}"))?,
    }
    // All that is in the folder is ours.
    let filled = fill(folder, &library).inspect_err(|_| drop(fs::remove_dir_all(folder)));
    filled.with_context(|| format!("cannot write into {shown}"))?;
    Ok(writeln!(
        out,
        "Made the tool {library} in {shown}. There, with Rust and nvcc:\n\n    \
         cargo test    # needs no GPU\n    \
         cargo build --release\n    \
         gpuinst run target/release/lib{library}.so -- ./app"
    )?)
}

/// What cargo will call the library of a crate with this name.
fn library_name(name: &str) -> Result<String> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "_-".contains(c);
    let library = name.replace('-', "_");
    ensure!(
        name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(is_allowed)
            && name.len() <= 64,
        "a name has up to 64 of a-z, 0-9, _ and -, and starts with a letter"
    );
    ensure!(!RESERVED.split(' ').any(|word| word == library), "Rust reserves that word");
    ensure!(!STOCK.contains(&&*library), "a stock tool has that name");
    let is_ours = library.split('_').next() == Some("gpuinst");
    ensure!(!is_ours, "such names are those of gpuinst's own crates");
    Ok(library)
}

fn fill(folder: &Path, name: &str) -> io::Result<()> {
    let write = |path: &Path, contents: &[u8]| {
        let path = folder.join(path);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, contents)
    };
    for (path, text) in TEMPLATES {
        write(path.as_ref(), text.replace("NAME", name).as_bytes())?;
    }
    FILES.iter().try_for_each(|(path, text)| write(path.as_ref(), text.as_bytes()))?;
    SOURCES.iter().try_for_each(|(path, contents)| write(&Path::new(LIBRARIES).join(path), contents))?;
    // The crate starts with the versions of its dependencies that gpuinst was tested with.
    fs::rename(folder.join(LIBRARIES).join("Cargo.lock"), folder.join("Cargo.lock"))
}
