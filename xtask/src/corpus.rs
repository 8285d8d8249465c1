//! Compiles the kernels in `corpus/`, on which the decoder and the rewriter are tested.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::thread;

use anyhow::{Context, Result};

use crate::toolkit::{Toolkit, install_wheels};
use crate::{lock, output, workspace_root};

const CUTLASS_WHEEL: &str = "nvidia-cutlass==4.2.0.0";

/// A line that starts so asks for one cubin, and goes on with its name, a colon and nvcc's flags.
/// A source without such a line gives one cubin of its own name, built with `-lineinfo`.
const DIRECTIVE: &str = "// cubin ";

/// How one cubin is made.
#[derive(Hash)]
struct Recipe {
    name: String,
    source: PathBuf,
    text: String,
    flags: Vec<String>,
}

/// Every cubin of the corpus, in order of name. Those that are missing from `target/corpus`, or whose
/// source, flags or compiler have changed, are compiled first.
pub fn cubins() -> Result<Vec<PathBuf>> {
    build(&recipes()?)
}

/// The one cubin of the corpus that is called `name`, which has no extension.
pub fn cubin(name: &str) -> Result<PathBuf> {
    let mut recipes = recipes()?;
    recipes.retain(|recipe| recipe.name == name);
    build(&recipes)?.pop().with_context(|| format!("the corpus has no cubin called {name}"))
}

fn recipes() -> Result<Vec<Recipe>> {
    let mut recipes = Vec::new();
    for entry in fs::read_dir(workspace_root().join("corpus"))? {
        let source = entry?.path();
        let Some(stem) = source.file_name().and_then(|name| name.to_str()?.strip_suffix(".cu")) else {
            continue;
        };
        let text = fs::read_to_string(&source)?;
        let mut wanted: Vec<_> =
            text.lines().filter_map(|line| line.strip_prefix(DIRECTIVE)?.split_once(':')).collect();
        if wanted.is_empty() {
            wanted.push((stem, "-lineinfo"));
        }
        recipes.extend(wanted.into_iter().map(|(name, flags)| Recipe {
            name: name.to_owned(),
            source: source.clone(),
            text: text.clone(),
            flags: flags.split_whitespace().map(str::to_owned).collect(),
        }));
    }
    recipes.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(recipes)
}

fn build(recipes: &[Recipe]) -> Result<Vec<PathBuf>> {
    let toolkit = Toolkit::find()?;
    let folder = workspace_root().join("target/corpus");
    let _lock = lock(&folder)?;
    let queue = Mutex::new(recipes.iter());
    let next = || queue.lock().expect("taking a recipe cannot panic").next();
    let work = || std::iter::from_fn(next).try_for_each(|recipe| recipe.refresh(&toolkit, &folder));
    let count = thread::available_parallelism().map_or(1, usize::from).min(recipes.len());
    thread::scope(|scope| {
        let workers: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("compiling does not panic"))
    })?;
    Ok(recipes.iter().map(|recipe| recipe.cubin(&folder)).collect())
}

impl Recipe {
    fn cubin(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.cubin", self.name))
    }

    fn refresh(&self, toolkit: &Toolkit, folder: &Path) -> Result<()> {
        let mut hasher = DefaultHasher::new();
        (self, toolkit.version(), CUTLASS_WHEEL).hash(&mut hasher);
        let key = format!("{:016x}", hasher.finish());
        let cubin = self.cubin(folder);
        let stamp = cubin.with_extension("key");
        if cubin.is_file() && fs::read_to_string(&stamp).is_ok_and(|built| built == key) {
            return Ok(());
        }
        let scratch = tempfile::tempdir_in(folder)?;
        let compiled = self
            .compile(toolkit, scratch.path())
            .with_context(|| format!("cannot build {}", cubin.display()))?;
        fs::rename(compiled, cubin)?;
        Ok(fs::write(stamp, key)?)
    }

    fn compile(&self, toolkit: &Toolkit, scratch: &Path) -> Result<PathBuf> {
        let compiled = scratch.join("compiled.cubin");
        let mut nvcc = toolkit.nvcc();
        nvcc.args(["-cubin", "-arch=sm_90a", "-std=c++17"]).args(&self.flags);
        if self.text.contains("#include <cutlass/") {
            let wheel = install_wheels("cutlass", &[CUTLASS_WHEEL])?;
            nvcc.arg("-I").arg(wheel.join("cutlass_library/source/include"));
        }
        output(nvcc.arg(&self.source).arg("-o").arg(&compiled))?;
        if !self.flags.iter().any(|flag| flag == "-rdc=true") {
            return Ok(compiled);
        }
        let linked = scratch.join("linked.cubin");
        output(Command::new(toolkit.bin("nvlink")).arg("-arch=sm_90a").arg(compiled).arg("-o").arg(&linked))?;
        Ok(linked)
    }
}
