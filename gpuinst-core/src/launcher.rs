//! What the `gpuinst` command needs of this crate. Not for tools, and not stable.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
pub use gpuinst_api::nvdisasm::{find as find_nvdisasm, text as disassemble};
pub use gpuinst_api::values::{launches, launches_remark};
use gpuinst_api::{Init, ToolOption};
pub use gpuinst_cuda::Device;
pub use gpuinst_cuda::nvtx::VARIABLE as NVTX_VARIABLE;
use gpuinst_cuda::{Cupti, Driver, LibCuda};
use gpuinst_nvbit_sys::BUILT;
use gpuinst_runtime::choice::{HOW_TO_GET_NVBIT, nvbit_advice};
use gpuinst_runtime::settings::Settings;
pub use gpuinst_runtime::settings::{
    MORE_TOOLS_VARIABLE, Pattern, SET_PREFIX, Variables, environment, remarks,
};
pub use gpuinst_runtime::{attach, status, verdict};
use gpuinst_runtime::{check_native_device, check_nvbit_device, nvbit_programs};

pub use crate::library::handle::ToolLibrary;
pub use crate::library::protocol::{BUILD_ID, Description, OptionDescription, Rewrite};

/// Whether `import gpuinst` has put this path in the driver's variable or in NVTX's. It names no tool then.
pub fn is_for_standby(library: &OsStr) -> bool {
    std::env::var_os("GPUINST_RUN_STANDBY").is_some_and(|named| named == library)
}

/// Fails if a tool with the `declared` options would refuse these variables.
pub fn check_settings(variables: &Variables, declared: &[ToolOption]) -> Result<()> {
    Init::new(declared, &Settings::parse(variables)?.for_tool(|_| true)).map(drop)
}

/// Whether these variables have the tool verified.
pub fn verifies(variables: &Variables) -> bool {
    Settings::parse(variables).is_ok_and(|settings| settings.verify)
}

/// Whether the environment asks for the sequences of other architectures on sm_90.
pub fn wants_portable_sequences() -> Result<bool> {
    Ok(Settings::parse(&environment())?.is_portable)
}

/// The CUDA version that the driver supports, as 13000 for 13.0, and its GPUs.
pub fn find_driver() -> Result<(u32, Result<Vec<Device>>)> {
    let driver = Box::leak(Box::new(LibCuda::load()?));
    Ok((driver.version()?, driver.devices().map_err(Into::into)))
}

/// The CUPTI that a program would get if it brought none of its own.
pub fn find_cupti() -> Result<PathBuf> {
    Cupti::find().map(|cupti| cupti.path)
}

/// The engines of this build that support `device`, or why none does.
pub fn engines_for(device: &Device) -> Result<Vec<&'static str>> {
    let nvbit = BUILT.map(|built| check_nvbit_device(device, built.architectures));
    match (check_native_device(device), nvbit) {
        (Ok(()), Some(Ok(()))) => Ok(vec!["native", "nvbit"]),
        (Ok(()), _) => Ok(vec!["native"]),
        (Err(_), Some(nvbit)) => nvbit.map(|()| vec!["nvbit"]),
        (Err(native), None) => Err(anyhow!("{native}; {}", nvbit_advice())),
    }
}

/// The version of the NVBit in this build, if it has one and that can run.
pub fn find_nvbit() -> Result<&'static str> {
    let built = BUILT.with_context(|| {
        format!("this build has only the native engine; to add NVBit, {HOW_TO_GET_NVBIT}")
    })?;
    nvbit_programs().map(|_| built.version)
}
