//! Asks NVIDIA's management library what GPUs there are. The driver does not say while it is starting.

use std::fs;

use gpuinst_sass::Arch;
use libloading::Library;

use crate::symbols::symbol;
use crate::sys::NVML_SUCCESS;

/// The number in `sm_90` for each GPU of the machine, whether or not CUDA is told to use it.
pub fn architectures() -> Option<Vec<u32>> {
    // The library takes a tenth of a second to start, which the native engine is spared.
    let gpus = fs::read_dir("/proc/driver/nvidia/gpus").into_iter().flatten().flatten();
    let known = gpus.map(|gpu| by_model(&fs::read_to_string(gpu.path().join("information")).ok()?));
    known.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()).or_else(ask)
}

/// From what the kernel module says of a GPU, where its name tells.
fn by_model(information: &str) -> Option<u32> {
    let model = information.lines().find_map(|line| line.strip_prefix("Model:"))?;
    let is_it = |arch: &&Arch| model.split([' ', '\t', '-']).any(|word| arch.models.contains(&word));
    Some(Arch::all().iter().find(is_it)?.number)
}

fn ask() -> Option<Vec<u32>> {
    // SAFETY: the library comes with the driver and stays loaded, and every pointer is to a local.
    unsafe {
        let library = Library::new("libnvidia-ml.so.1").ok()?;
        let (start, stop) = (symbol!(library, nvmlInit_v2).ok()?, symbol!(library, nvmlShutdown).ok()?);
        let device = symbol!(library, nvmlDeviceGetHandleByIndex_v2).ok()?;
        let count = symbol!(library, nvmlDeviceGetCount_v2).ok()?;
        let capability = symbol!(library, nvmlDeviceGetCudaComputeCapability).ok()?;
        // The program may be using it too.
        std::mem::forget(library);

        (start() == NVML_SUCCESS).then_some(())?;
        let mut devices = 0;
        count(&raw mut devices);
        let architecture = |index| {
            let (mut handle, mut major, mut minor) = (std::ptr::null_mut(), 0, 0);
            let is_known = device(index, &raw mut handle) == NVML_SUCCESS
                && capability(handle, &raw mut major, &raw mut minor) == NVML_SUCCESS;
            is_known.then_some((major * 10 + minor) as u32)
        };
        let architectures = (0..devices).filter_map(architecture).collect();
        stop();
        Some(architectures)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_hoppers_are_known_by_name() {
        let models = ["NVIDIA H200", "NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-80GB", "Unknown"];
        let known = models.map(|model| super::by_model(&format!("Model: \t\t {model}\nIRQ:   \t\t 41\n")));
        assert_eq!(known, [Some(90), Some(90), None, None]);
    }
}
