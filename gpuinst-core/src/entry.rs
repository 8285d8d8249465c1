//! The C functions that a tool's library exports, and what the code of `#[tool]` calls. Not for use by hand.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::PathBuf;
use std::sync::{Once, OnceLock};

use anyhow::{Result, ensure};
use gpuinst_api::internal::{catch, quiet_panics};
use gpuinst_cuda::{allocators, nvtx};
use gpuinst_os::{self as os, threads};
use gpuinst_runtime::settings;
use gpuinst_runtime::status::{Failure, STATUS_VARIABLE, Status};

use crate::answers;
use crate::launcher::is_for_standby;
use crate::library::query::Query;
use crate::library::registry;
pub use crate::library::registry::{Definition, register_probes, register_tool};
use crate::requested::RequestedTools;

/// What the Python package has asked for in this process.
static STANDBY: OnceLock<CString> = OnceLock::new();

/// Called by the driver when the program starts it.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        quiet_panics();
        os::watch_forks();
        let status = std::env::var_os(STATUS_VARIABLE).map(PathBuf::from);
        if let Err(problem) = threads::starting(|| attempt(|| start(status.clone()))) {
            os::write_stderr(format!("gpuinst: {problem}; the program runs unchanged\n").as_bytes());
            status.iter().for_each(|folder| Status::failed(Failure::NotStarted).leave(folder));
        }
    });
    1
}

fn start(status: Option<PathBuf>) -> Result<()> {
    // It starts CUDA itself, and that is our only chance to speak.
    ensure!(
        !std::env::current_exe().is_ok_and(|program| program.ends_with("nsys")),
        "gave way to nsys, which puts its own library in CUDA_INJECTION64_PATH"
    );
    let library = PathBuf::from(std::env::var_os("CUDA_INJECTION64_PATH").unwrap_or_default());
    // A process that the importing one has started inherits the variables, and may have imported nothing.
    if is_for_standby(library.as_os_str()) {
        // If this fails, the first block finds the same cause and gives it.
        drop(STANDBY.get().map(|request| stand_by(request)));
        return Ok(());
    }
    let variables = settings::environment();
    let tools = RequestedTools::new(registry::find(&registry::names_in(&library))?, &variables)?;
    // Otherwise `gpuinst run` has made them.
    for remark in settings::remarks(&variables).iter().filter(|_| status.is_none()) {
        os::write_stderr(format!("gpuinst: {remark}\n").as_bytes());
    }
    gpuinst_runtime::start(&tools.settings, tools.start()?, &tools.probes(), status.as_deref())
}

fn requested(request: &CStr) -> Result<RequestedTools> {
    let (name, variables): (String, settings::Variables) = serde_json::from_slice(request.to_bytes())?;
    RequestedTools::new(registry::find(&[name])?, &variables)
}

fn stand_by(request: &CStr) -> Result<()> {
    let tools = requested(request)?;
    gpuinst_runtime::stand_by(&tools.settings, tools.start()?)
}

/// Called by the Python package when it is imported: has the program followed once CUDA starts. `request` is as below.
///
/// # Safety
/// `request` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpuinst_stand_by(request: *const c_char) {
    // SAFETY: the caller's promise.
    STANDBY.get_or_init(|| unsafe { CStr::from_ptr(request) }.into());
}

/// Called by the Python package, which has loaded this library: starts to time the process's work. `request` is the JSON
/// of a tool's name and its variables. Gives null, or the cause of a failure.
///
/// # Safety
/// `request` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpuinst_start_timing(request: *const c_char) -> *const c_char {
    // SAFETY: the caller's promise.
    let request = unsafe { CStr::from_ptr(request) };
    quiet_panics();
    os::watch_forks();
    failure_of(|| {
        let tools = requested(request)?;
        gpuinst_runtime::start_timing(&tools.settings, tools.start()?)
    })
}

/// Stores the results of the work that has finished, and leaves CUPTI to the program. Gives null, or the cause of a failure.
#[unsafe(no_mangle)]
extern "C" fn gpuinst_stop_timing() -> *const c_char {
    failure_of(gpuinst_runtime::stop_timing)
}

/// Called by the Python package: runs tools on the launches from now on. `request` is the JSON of the first tool's path,
/// and the variables. Gives null, or the cause of a failure.
///
/// # Safety
/// `request` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpuinst_start_tools(request: *const c_char) -> *const c_char {
    // SAFETY: the caller's promise.
    let request = unsafe { CStr::from_ptr(request) };
    quiet_panics();
    failure_of(|| {
        let (first, variables): (PathBuf, settings::Variables) = serde_json::from_slice(request.to_bytes())?;
        let tools = RequestedTools::starting_with(&first, &variables)?;
        gpuinst_runtime::start_tools(&tools.settings, tools.start()?)
    })
}

/// Waits for their results and stores them. `on_gap` gets each reason why those are no all clear, for the time of its call.
/// Gives null, or the cause of a failure.
#[unsafe(no_mangle)]
extern "C" fn gpuinst_stop_tools(on_gap: extern "C" fn(*const c_char)) -> *const c_char {
    failure_of(|| {
        let tell = |gap: String| CString::new(gap.replace('\0', " ")).map(|gap| on_gap(gap.as_ptr()));
        Ok(gpuinst_runtime::stop_tools()?.into_iter().try_for_each(tell)?)
    })
}

/// Gives an error with its causes, or a panic, as text.
fn attempt(work: impl FnOnce() -> Result<()>) -> Result<(), String> {
    catch(|| work().map_err(|error| format!("{error:#}"))).flatten()
}

/// The message is never freed.
fn failure_of(work: impl FnOnce() -> Result<()>) -> *const c_char {
    attempt(work).err().map_or(std::ptr::null(), |text| CString::new(text).unwrap_or_default().into_raw())
}

/// Called by NVTX when the program first uses it.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjectionNvtx2(tables: nvtx::Tables) -> c_int {
    nvtx::attach(tables)
}

/// Called by NVTX when the program first uses one of its extensions.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjectionNvtxExtension(module: allocators::nvtx::Module) -> c_int {
    allocators::nvtx::attach(module)
}

/// Called by the `gpuinst` command, and by another library whose runtime runs a tool of this one.
#[unsafe(no_mangle)]
extern "C" fn gpuinst_query_v1(query: Query<'_>) {
    quiet_panics();
    query.answer(&answers::answer);
}
