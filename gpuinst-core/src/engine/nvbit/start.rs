//! Gives NVBit what it needs from the process, and loads it.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use gpuinst_nvbit_sys::Built;
use parking_lot::Mutex;

use super::fatbins;
use super::library::LibNvbit;
use crate::engine::native::find;
use crate::{ProbeLibrary, nvdisasm, os};

/// The probes of every crate in this library. NVBit must have them all before the first is planned.
static LIBRARIES: Mutex<Vec<&ProbeLibrary>> = Mutex::new(Vec::new());

/// Called for each crate's probes when the tool's library is loaded.
pub fn register(library: &'static ProbeLibrary) {
    LIBRARIES.lock().push(library);
}

/// The programs that NVBit runs. It ends the process if one is missing.
pub fn programs() -> Result<[PathBuf; 2]> {
    let cuobjdump = find::program("cuobjdump".as_ref())
        .context("cuobjdump was not found: `pip install nvidia-cuda-cuobjdump`, or add its folder to PATH");
    let both = nvdisasm::find().and_then(|nvdisasm| Ok([nvdisasm, cuobjdump?]));
    both.context("NVBit cannot run")
}

/// The device code of this library's probes.
pub fn fatbins() -> Vec<&'static [u8]> {
    LIBRARIES.lock().iter().filter_map(|library| Some(library.nvbit?.fatbin)).collect()
}

/// `more` is the device code of the later tools.
pub fn load(built: &Built, more: &[Vec<u8>]) -> Result<LibNvbit> {
    let mut path = find::search_path();
    for program in programs()? {
        let name = program.file_name().unwrap_or_default();
        if !path.iter().any(|folder| folder.join(name).is_file()) {
            path.extend(program.parent().map(PathBuf::from));
            os::set_variable("PATH", &env::join_paths(&path)?);
        }
    }
    // NVBit would print its banner, and a warning about a callback that we lack, to standard output.
    for name in ["NOBANNER", "ACK_CTX_INIT_LIMITATION"].into_iter().filter(|name| env::var_os(name).is_none())
    {
        os::set_variable(name, "1".as_ref());
    }
    let mut all: Vec<&[u8]> = fatbins().into_iter().chain([built.counter]).collect();
    for fatbin in more {
        // Two tools may use one crate's probes.
        all.extend((!all.contains(&&fatbin[..])).then_some(&fatbin[..]));
    }
    LibNvbit::load(&fatbins::append(built.bridge, &all)?)
}
