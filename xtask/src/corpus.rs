//! Compiles the kernels in `corpus/`, on which the decoder and the rewriter are tested.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use regex::Regex;

use crate::toolkit::{Release, Toolkit, install_wheels};
use crate::{in_parallel, lock, output, workspace_root};

const CUTLASS_WHEEL: &str = "nvidia-cutlass==4.2.0.0";
const TRITON_WHEEL: &str = "triton==3.6.0";

/// If this is `oldest` or `newest`, the corpus is the one that the ptxas of that [`Release`] makes.
pub const PTXAS_VARIABLE: &str = "GPUINST_CORPUS_PTXAS";
/// If this is set, as to `86`, the corpus is compiled for that architecture and not for sm_90.
pub const ARCHITECTURE_VARIABLE: &str = "GPUINST_CORPUS_ARCHITECTURE";
/// If this names a folder, the cubins in it stand for the corpus.
const FOLDER_VARIABLE: &str = "GPUINST_CORPUS_FOLDER";
/// The newest PTX that the oldest ptxas reads. The corpus uses nothing later.
const OLDEST_PTX: &str = ".version 8.5";

/// A comment that starts so asks for one cubin, and goes on with its name, a colon and nvcc's flags.
/// A source without such a line gives one cubin of its own name, built with `-lineinfo`.
const DIRECTIVE: &str = " cubin ";
const RELOCATABLE: &str = "-rdc=true";

/// How one cubin is made.
#[derive(Hash)]
struct Recipe {
    name: String,
    source: PathBuf,
    text: String,
    flags: Vec<String>,
    architecture: u32,
}

/// The number of the architecture that the corpus is for.
pub fn architecture() -> u32 {
    let chosen = std::env::var(ARCHITECTURE_VARIABLE).ok().filter(|number| !number.is_empty());
    chosen.map_or(90, |number| number.parse().expect(ARCHITECTURE_VARIABLE))
}

/// What NVIDIA's programs call it, with the suffix that allows all its instructions: `90a`.
pub fn target() -> String {
    format!("{}{}", architecture(), if architecture() >= 90 { "a" } else { "" })
}

fn target_option() -> String {
    format!("-arch=sm_{}", target())
}

/// Every cubin of the corpus, in order of name. Those that are missing from `target/corpus`, or whose
/// source, flags or compiler have changed, are compiled first.
pub fn cubins() -> Result<Vec<PathBuf>> {
    let Some(folder) = std::env::var_os(FOLDER_VARIABLE) else {
        return build(&recipes()?, chosen_release()?);
    };
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    Ok(files)
}

/// The one cubin of the corpus that is called `name`, which has no extension.
pub fn cubin(name: &str) -> Result<PathBuf> {
    cubin_of(name, chosen_release()?)
}

/// The same from the ptxas of `release`, or else from the toolkit's.
pub fn cubin_of(name: &str, release: Option<Release>) -> Result<PathBuf> {
    let mut recipes = recipes()?;
    recipes.retain(|recipe| recipe.name == name);
    build(&recipes, release)?.pop().with_context(|| format!("the corpus has no cubin called {name}"))
}

/// The toolkit's program `name`, or the newest one where the corpus is too new for that.
pub fn reader(toolkit: &Toolkit, name: &str) -> Result<PathBuf> {
    match chosen_release()? {
        Some(Release::Newest) => Release::Newest.bin(name),
        _ => Ok(toolkit.bin(name)),
    }
}

fn chosen_release() -> Result<Option<Release>> {
    let named = |name: String| {
        let release = Release::ALL.into_iter().find(|release| release.name() == name);
        release.with_context(|| format!("{PTXAS_VARIABLE} is oldest or newest, not {name}"))
    };
    std::env::var(PTXAS_VARIABLE).ok().filter(|name| !name.is_empty()).map(named).transpose()
}

fn recipes() -> Result<Vec<Recipe>> {
    let mut recipes = Vec::new();
    for entry in fs::read_dir(workspace_root().join("corpus"))? {
        let source = entry?.path();
        let name = source.file_name().and_then(|name| name.to_str()?.split_once('.'));
        let Some((stem, extension @ ("cu" | "py"))) = name else { continue };
        let start = format!("{}{DIRECTIVE}", if extension == "py" { "#" } else { "//" });
        let text = fs::read_to_string(&source)?;
        let mut wanted: Vec<_> =
            text.lines().filter_map(|line| line.strip_prefix(&start)?.split_once(':')).collect();
        if wanted.is_empty() {
            wanted.push((stem, "-lineinfo"));
        }
        recipes.extend(wanted.into_iter().map(|(name, flags)| Recipe {
            name: name.to_owned(),
            source: source.clone(),
            text: text.clone(),
            flags: flags.split_whitespace().map(str::to_owned).collect(),
            architecture: architecture(),
        }));
    }
    recipes.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(recipes)
}

fn build(recipes: &[Recipe], release: Option<Release>) -> Result<Vec<PathBuf>> {
    let toolkit = Toolkit::find()?;
    let folder = workspace_root().join(format!("target/corpus/sm{}", architecture()));
    let _lock = lock(&folder)?;
    in_parallel(recipes, |recipe| recipe.refresh(&toolkit, release, &folder))?;
    Ok(recipes.iter().map(|recipe| recipe.cubin(&folder, release)).collect())
}

/// Replaces `file` with the one that `make` leaves in a scratch folder, unless it was made from the same `inputs`.
fn refresh(file: &Path, inputs: impl Hash, make: impl FnOnce(&Path) -> Result<PathBuf>) -> Result<()> {
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    let (key, stamp) = (format!("{:016x}", hasher.finish()), file.with_extension("key"));
    if file.is_file() && fs::read_to_string(&stamp).is_ok_and(|built| built == key) {
        return Ok(());
    }
    let folder = file.with_file_name("");
    fs::create_dir_all(&folder)?;
    let scratch = tempfile::tempdir_in(folder)?;
    fs::rename(make(scratch.path()).with_context(|| format!("cannot build {}", file.display()))?, file)?;
    Ok(fs::write(stamp, key)?)
}

impl Recipe {
    fn cubin(&self, folder: &Path, release: Option<Release>) -> PathBuf {
        folder.join(release.map_or("", Release::name)).join(format!("{}.cubin", self.name))
    }

    /// The other releases start from the toolkit's PTX, since compiling to that takes most of the time.
    fn refresh(&self, toolkit: &Toolkit, release: Option<Release>, folder: &Path) -> Result<()> {
        let (cubin, inputs) =
            (self.cubin(folder, None), (self, toolkit.version(), CUTLASS_WHEEL, TRITON_WHEEL));
        let ptx = cubin.with_extension("ptx");
        if release.is_some() && !ptx.is_file() && cubin.is_file() {
            fs::remove_file(&cubin)?;
        }
        refresh(&cubin, inputs, |scratch| self.compile(toolkit, scratch, &ptx))?;
        let Some(release) = release else { return Ok(()) };
        let assemble = |scratch: &Path| self.assemble(toolkit, release, scratch, &ptx);
        refresh(&self.cubin(folder, Some(release)), (inputs, release.program_wheels()), assemble)
    }

    /// Also leaves the PTX at `ptx`.
    fn compile(&self, toolkit: &Toolkit, scratch: &Path, ptx: &Path) -> Result<PathBuf> {
        let compiled = scratch.join("compiled.cubin");
        if self.source.extension().is_some_and(|it| it == "py") {
            fs::write(ptx, self.triton_ptx(toolkit, scratch)?)?;
            let mut ptxas = Command::new(toolkit.bin("ptxas"));
            output(ptxas.arg(target_option()).args(&self.flags).arg(ptx).arg("-o").arg(&compiled))?;
            return Ok(compiled);
        }
        let mut nvcc = toolkit.nvcc();
        nvcc.args(["-cubin", &target_option(), "-std=c++17", "--keep", "--keep-dir"]).arg(scratch);
        nvcc.arg(format!("-DARCHITECTURE={}", self.architecture));
        if self.text.contains("#include <cutlass/") {
            let wheel = install_wheels("cutlass", &[CUTLASS_WHEEL])?;
            nvcc.arg("-I").arg(wheel.join("cutlass_library/source/include"));
        }
        output(nvcc.args(&self.flags).arg(&self.source).arg("-o").arg(&compiled))?;
        fs::rename(scratch.join(self.source.file_name().unwrap_or_default()).with_extension("ptx"), ptx)?;
        self.link(&toolkit.bin("nvlink"), compiled)
    }

    fn triton_ptx(&self, toolkit: &Toolkit, scratch: &Path) -> Result<String> {
        let mut python = Command::new("python3");
        python.env("PYTHONPATH", install_wheels("triton", &[TRITON_WHEEL])?).env("TRITON_CACHE_DIR", scratch);
        // Its own are older, and know fewer architectures.
        python.envs(
            ["TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH"].map(|name| (name, toolkit.bin("ptxas"))),
        );
        output(python.arg(&self.source).arg(&self.name).arg(self.architecture.to_string()))
    }

    fn assemble(&self, toolkit: &Toolkit, release: Release, scratch: &Path, ptx: &Path) -> Result<PathBuf> {
        let (source, compiled) = (scratch.join("source.ptx"), scratch.join("compiled.cubin"));
        let text = fs::read_to_string(ptx)?;
        fs::write(&source, &*Regex::new(r"(?m)^\.version .*$")?.replace(&text, OLDEST_PTX))?;
        // These are the options that nvcc passes on.
        let options = self.flags.iter().flat_map(|flag| match flag.as_str() {
            "-lineinfo" => &["-lineinfo"][..],
            "-G" => &["-g", "--dont-merge-basicblocks", "--return-at-end"],
            RELOCATABLE => &["--compile-only"],
            _ => &[],
        });
        let mut ptxas = Command::new(release.bin("ptxas")?);
        output(ptxas.arg(target_option()).args(options).arg(source).arg("-o").arg(&compiled))?;
        let nvlink = Some(release.bin("nvlink")?).filter(|nvlink| nvlink.is_file());
        self.link(&nvlink.unwrap_or_else(|| toolkit.bin("nvlink")), compiled)
    }

    fn link(&self, nvlink: &Path, compiled: PathBuf) -> Result<PathBuf> {
        if !self.flags.iter().any(|flag| flag == RELOCATABLE) {
            return Ok(compiled);
        }
        let linked = compiled.with_file_name("linked.cubin");
        output(Command::new(nvlink).arg(target_option()).arg(compiled).arg("-o").arg(&linked))?;
        Ok(linked)
    }
}
