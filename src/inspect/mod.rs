//! `gpuinst inspect`: the kernels in a file, their code, and how a tool would instrument it.

mod listing;

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use gpuinst_core::Origin;
use gpuinst_core::launcher::ToolLibrary;
use gpuinst_core::launcher::{self, Pattern, Variables};
use gpuinst_results::print::{plural, printable};
use gpuinst_sass::{Arch, Cubin, Image, ImageKind, Kernel, KernelInfo, demangle};

use self::listing::Listing;
use crate::tools::{self, ToolSettings};
use crate::{os, say};

#[derive(clap::Args)]
pub struct Arguments {
    /// A cubin, fatbin, PTX, executable, shared or static library, or a code object's file:// URI
    file: PathBuf,
    /// Show the code of the kernels whose mangled or demangled name matches
    #[arg(long, value_name = "REGEX")]
    kernel: Option<Pattern>,
    /// Show the code as this tool would instrument it
    #[arg(long, requires = "kernel")]
    tool: Option<String>,
    /// Only code for this architecture
    #[arg(long, value_name = "sm_90", value_parser = architecture)]
    arch: Option<u32>,
    #[command(flatten)]
    settings: ToolSettings,
}

fn architecture(text: &str) -> Result<u32, &'static str> {
    // Also `compute_90a`, `sm90`, and `9.0` as a compute capability.
    let text = text.trim().to_ascii_lowercase().replace(['_', '.'], "");
    let digits = text.trim_start_matches("sm").trim_start_matches("compute").trim_end_matches(['a', 'f']);
    digits.parse().or(Err("write it as sm_90"))
}

pub fn inspect(out: &mut impl Write, arguments: &Arguments) -> Result<()> {
    let mut variables = arguments.settings.variables()?;
    ensure!(
        variables.is_empty() || arguments.tool.is_some(),
        "--count, --exclude-predicated-off and --set go with --tool"
    );
    variables = launcher::environment().into_iter().chain(variables).collect();
    let tool = arguments.tool.as_deref().map(|tool| ToolLibrary::open(&tools::find(tool)?)).transpose()?;
    if let Some(tool) = &tool {
        tool.check(variables.clone())?;
        launcher::remarks(&variables).iter().for_each(|remark| say(remark));
    }

    let name = arguments.file.display();
    let (path, part) = place(&arguments.file).with_context(|| name.to_string())?;
    let file = os::contents(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let bytes = part.map_or(Some(&file[..]), |part| file.get(part));
    let bytes = bytes.with_context(|| format!("{name}: the file has only {} bytes", file.len()))?;
    let mut images = gpuinst_sass::images(bytes).with_context(|| name.to_string())?;
    ensure!(!images.is_empty(), "{name} holds no GPU code");
    images.retain(|image| arguments.arch.is_none_or(|wanted| image.architecture == wanted));
    ensure!(!images.is_empty(), "{name} holds no code for sm_{}", arguments.arch.unwrap_or(0));
    match &arguments.kernel {
        None => list(out, &images).with_context(|| name.to_string()),
        Some(pattern) => {
            show(out, &images, pattern, tool.as_ref(), &variables).with_context(|| name.to_string())
        }
    }
}

/// The file that `name` means, and the part of it if that is the URI of a code object.
fn place(name: &Path) -> Result<(PathBuf, Option<Range<usize>>)> {
    let uri = name.to_str().filter(|name| name.starts_with("file://") || name.starts_with("memory://"));
    Ok(match uri.map(str::parse).transpose()? {
        None => (name.into(), None),
        Some(Origin::File { path, offset, size }) => {
            (path, Some(offset as usize..offset.saturating_add(size) as usize))
        }
        Some(_) => {
            bail!("that was a process's memory; `code_objects --set capture=memory` stores a copy")
        }
    })
}

fn each_kernel<'a>(
    images: impl IntoIterator<Item = &'a Image<'a>>,
    mut visit: impl FnMut(&[u8], &Cubin, KernelInfo) -> Result<()>,
) -> Result<()> {
    for image in images.into_iter().filter(|image| image.kind == ImageKind::Cubin) {
        let bytes = image.bytes()?;
        let cubin = Cubin::parse(&bytes)?;
        cubin.kernels()?.into_iter().try_for_each(|kernel| visit(&bytes, &cubin, kernel))?;
    }
    Ok(())
}

fn list(out: &mut impl Write, images: &[Image]) -> Result<()> {
    let mut count = 0;
    each_kernel(images, |_, cubin, kernel| {
        if count == 0 {
            writeln!(out, "arch    registers  shared  parameters  code bytes  kernel")?;
        }
        count += 1;
        let KernelInfo { registers, shared_bytes, parameter_bytes, code_bytes, .. } = kernel;
        let architecture = cubin.architecture();
        write!(
            out,
            "sm_{architecture:<4} {registers:9}  {shared_bytes:6}  {parameter_bytes:10}  {code_bytes:10}  "
        )?;
        Ok(writeln!(out, "{}", printable(&demangle(&kernel.name)))?)
    })?;
    // Beside machine code, PTX mostly repeats its kernels.
    let has_cubins = images.iter().any(|image| image.kind == ImageKind::Cubin);
    for image in images.iter().filter(|_| !has_cubins) {
        for name in image.kernel_names()? {
            writeln!(out, "{}  {}", image.target(), printable(&demangle(&name)))?;
        }
    }
    let of_kind = |kind| images.iter().filter(|image| image.kind == kind).count() as u64;
    write!(
        out,
        "{} in {}",
        plural(count, "kernel", "kernels"),
        plural(of_kind(ImageKind::Cubin), "cubin", "cubins")
    )?;
    for (kind, what) in
        [(ImageKind::Ptx, "of PTX, which the driver compiles"), (ImageKind::Other, "of other kinds")]
    {
        if of_kind(kind) > 0 {
            write!(out, "; {} {what}", plural(of_kind(kind), "image", "images"))?;
        }
    }
    Ok(writeln!(out)?)
}

fn show(
    out: &mut impl Write,
    images: &[Image],
    pattern: &Pattern,
    tool: Option<&ToolLibrary>,
    variables: &Variables,
) -> Result<()> {
    let readable = || {
        images.iter().filter(|image| Arch::of(image.architecture).is_some() && image.kind == ImageKind::Cubin)
    };
    ensure!(
        readable().next().is_some(),
        "it holds no machine code for {}, the only kinds that can be decoded",
        Arch::names()
    );
    let mut has_nvdisasm = true;
    let (mut shown, mut refused) = (0, Vec::new());
    each_kernel(readable(), |bytes, cubin, info| {
        let demangled = demangle(&info.name);
        if !pattern.is_match(&info.name) && !pattern.is_match(&demangled) {
            return Ok(());
        }
        let listing = Kernel::decode(cubin, &info.name).map_err(anyhow::Error::from).and_then(|kernel| {
            let rewrite = tool.map(|tool| tool.rewrite(variables.clone(), bytes, &info.name)).transpose()?;
            Listing::new(cubin, kernel, rewrite, &mut has_nvdisasm)
        });
        match listing {
            Ok(listing) => listing.write(out).map(|()| shown += 1)?,
            Err(error) => refused.push(anyhow!("{demangled}: {error:#}")),
        }
        Ok(())
    })?;
    let last = refused.pop();
    refused.iter().for_each(|error| say(&error.to_string()));
    match last {
        Some(error) => Err(error),
        None if shown == 0 => {
            bail!(
                "no kernel matches {pattern} in the code that can be decoded; without --kernel they are listed"
            )
        }
        None => Ok(()),
    }
}
