//! A file of probes in a folder of its own.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use gpuinst_build::Built;
use tempfile::TempDir;
use xtask::toolkit::Toolkit;

pub static TOOLKIT: LazyLock<Toolkit> = LazyLock::new(|| Toolkit::find().unwrap());

pub struct Folder(TempDir);

impl Folder {
    /// Its name has a space, which the paths in generated files must survive.
    pub fn new() -> Self {
        Self(TempDir::with_prefix("my probes ").unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub fn write(&self, name: &str, contents: &str) -> PathBuf {
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    /// An error is given with all its causes.
    pub fn build(&self, probes: &str) -> Result<Built, String> {
        let source =
            self.write("probes.cu", &format!("#include <cstdio>\n#include <gpuinst.cuh>\n{probes}\n"));
        gpuinst_build::compile(&TOOLKIT, &source, &self.path("out")).map_err(|error| format!("{error:#}"))
    }
}
