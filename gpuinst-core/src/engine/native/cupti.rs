//! Interception through CUPTI's callbacks.

use std::ffi::{CStr, c_char, c_void};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use anyhow::{Context as _, Result, bail, ensure};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use once_cell::sync::OnceCell;

use super::find::{CUPTI_NAMES, cupti_candidates};
use super::{Images, Native};
use crate::cuda::Context;
use crate::cuda::calls::Call;
use crate::cuda::hooks::Hooks;
use crate::cuda::meaning::Kind;
use crate::party::member::{self, Deliver, Occasion};
use crate::runtime::{Runtime, Unloaded, proof, reentry};

const DRIVER_API: u32 = 1;
const RESOURCE: u32 = 3;
const CONTEXT_DESTROY_STARTING: u32 = 2;
const MODULE_LOADED: u32 = 6;
const MODULE_UNLOAD_STARTING: u32 = 7;
const MULTIPLE_SUBSCRIBERS: u32 = 39;
/// Beyond the id of any driver function.
const ID_LIMIT: u32 = 2048;

/// The start of `CUpti_CallbackData`.
#[repr(C)]
struct CallbackData {
    is_exit: u32,
    function_name: *const c_char,
    parameters: *mut c_void,
    result: *const u32,
    symbol_name: *const c_char,
    context: Context,
}

/// `CUpti_ResourceData`
#[repr(C)]
struct ResourceData {
    context: Context,
    stream: usize,
    module: *const ModuleData,
}

/// `CUpti_ModuleResourceData`
#[repr(C)]
struct ModuleData {
    id: u32,
    size: usize,
    cubin: *const u8,
}

type Callback = unsafe extern "C" fn(*mut c_void, u32, u32, *const c_void);

/// A loaded CUPTI. It is never unloaded.
pub struct Cupti {
    /// Where it was found.
    pub path: PathBuf,
    subscribe: unsafe extern "C" fn(*mut usize, Callback, *mut c_void) -> u32,
    enable: unsafe extern "C" fn(u32, usize, u32, u32) -> u32,
    callback_name: unsafe extern "C" fn(u32, u32, *mut *const c_char) -> u32,
}

struct Subscriber {
    runtime: &'static Runtime,
    native: &'static Native,
    hooks: Hooks,
}

static SUBSCRIBER: OnceCell<Subscriber> = OnceCell::new();

/// Has `runtime` take the callbacks that come to what this gives.
pub fn listen(runtime: &'static Runtime, native: &'static Native, hooks: Hooks) -> (Deliver, &'static Hooks) {
    (deliver, &SUBSCRIBER.get_or_init(|| Subscriber { runtime, native, hooks }).hooks)
}

impl Cupti {
    /// Takes the copy in the process, since two copies clash; else `GPUINST_CUPTI`; else the first
    /// that is installed.
    pub fn find() -> Result<Self> {
        if let Some(loaded) =
            CUPTI_NAMES.iter().find_map(|name| Self::open(name.as_ref(), libc::RTLD_NOLOAD).ok())
        {
            return Ok(loaded);
        }
        if let Some(path) = std::env::var_os("GPUINST_CUPTI").filter(|path| !path.is_empty()) {
            return Self::open(path.as_ref(), 0).context("GPUINST_CUPTI does not name CUPTI");
        }
        let found =
            CUPTI_NAMES.into_iter().flat_map(cupti_candidates).find_map(|path| Self::open(&path, 0).ok());
        found.context(
            "CUPTI was not found: `pip install nvidia-cuda-cupti`, or set GPUINST_CUPTI to libcupti.so.13",
        )
    }

    fn open(path: &Path, flags: i32) -> Result<Self> {
        // SAFETY: the library is NVIDIA's or the user's choice, the signatures are those of
        // `cupti_callbacks.h`, and the functions stay valid because it is never closed.
        unsafe {
            let library = Library::open(Some(path), RTLD_NOW | RTLD_LOCAL | flags)?;
            let cupti = Self {
                path: path.into(),
                subscribe: *library.get(b"cuptiSubscribe")?,
                enable: *library.get(b"cuptiEnableCallback")?,
                callback_name: *library.get(b"cuptiGetCallbackName")?,
            };
            std::mem::forget(library);
            Ok(cupti)
        }
    }

    /// The name of each driver function, by callback id.
    pub fn driver_functions(&self) -> Vec<Option<String>> {
        let name = |id| {
            let mut name = null();
            // SAFETY: on success CUPTI sets the pointer to a static string.
            unsafe {
                let known = (self.callback_name)(DRIVER_API, id, &raw mut name) == 0 && !name.is_null();
                known.then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
            }
        };
        (0..ID_LIMIT).map(name).collect()
    }

    /// Starts to pass the driver's calls to the runtime that has been given to [`listen`], and to the later tools.
    pub fn intercept(&self) -> Result<()> {
        let Subscriber { runtime, hooks, .. } = SUBSCRIBER.get().context("nothing listens")?;
        let mut handle = 0;
        // SAFETY: `callback` has the signature that CUPTI asks for, and needs no user data.
        match unsafe { (self.subscribe)(&raw mut handle, callback, null_mut()) } {
            0 => {}
            MULTIPLE_SUBSCRIBERS => bail!("another profiler is using CUPTI, which serves one at a time"),
            code => {
                bail!("cuptiSubscribe gave error {code}; `gpuinst doctor` checks {}", self.path.display())
            }
        }
        let is_wanted =
            |&id: &u32| hooks.get(id).is_some() || member::members().iter().any(|it| it.wants(id));
        let calls = (0..ID_LIMIT).filter(is_wanted).map(|id| (DRIVER_API, id));
        for (domain, id) in [CONTEXT_DESTROY_STARTING, MODULE_LOADED, MODULE_UNLOAD_STARTING]
            .map(|id| (RESOURCE, id))
            .into_iter()
            .chain(calls)
        {
            // SAFETY: the handle is the one that CUPTI has just given.
            let code = unsafe { (self.enable)(1, handle, domain, id) };
            ensure!(code == 0, "cuptiEnableCallback gave error {code} for callback {id} of domain {domain}");
        }
        // Even a callback that returns at once makes a small launch a tenth slower.
        let (enable, launches) =
            (self.enable, Vec::from_iter((0..ID_LIMIT).filter(|&id| hooks.is_launch(id))));
        runtime.switch.spare_launches(move |on| {
            // SAFETY: as above. CUPTI has taken these ids before.
            launches.iter().for_each(|&id| _ = unsafe { enable(on.into(), handle, DRIVER_API, id) });
        });
        Ok(())
    }
}

unsafe extern "C" fn callback(_: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    let occasion = || match (domain, id) {
        (DRIVER_API, _) => Occasion::Call {
            // SAFETY: the domain tells the type of the data.
            is_end: unsafe { (*data.cast::<CallbackData>()).is_exit != 0 },
            is_launch: SUBSCRIBER.get().is_some_and(|it| it.hooks.is_launch(id)),
        },
        (_, MODULE_LOADED) => Occasion::Load,
        _ => Occasion::End,
    };
    // SAFETY: they come from CUPTI.
    unsafe { member::route(occasion, deliver, domain, id, data) }
}

unsafe extern "C" fn deliver(domain: u32, id: u32, data: *const c_void) {
    let Some(subscriber) = SUBSCRIBER.get() else { return };
    // SAFETY: the domain tells the type of the data, which is valid until we return.
    subscriber.runtime.contain(|| unsafe {
        match domain {
            DRIVER_API => subscriber.driver_call(id, &*data.cast()),
            RESOURCE => subscriber.resource(id, &*data.cast()),
            _ => {}
        }
    });
}

impl Subscriber {
    /// # Safety
    /// `data` is what CUPTI passed for the callback `id`.
    unsafe fn driver_call(&self, id: u32, data: &CallbackData) {
        let Some(hook) = self.hooks.get(id) else { return };
        // SAFETY: the result is set on exit.
        let result = (data.is_exit != 0).then(|| unsafe { *data.result });
        let starting = hook.meaning.filter(|_| result.is_none());
        let Some(_inside) = reentry::enter() else {
            if let Some(launch) = starting.filter(|meaning| meaning.kind == Kind::Launch)
                && let Some(substitute) = proof::take_substitute()
            {
                // SAFETY: the meaning comes from CUPTI's own name for this id.
                unsafe { Call::new(launch, data.context, data.parameters) }.substitute(&substitute);
            }
            return;
        };
        if starting.is_some() {
            Images::call_starts();
        }
        // SAFETY: as above.
        unsafe { self.hooks.pass_on(id, data.context, data.parameters, result) };
    }

    /// # Safety
    /// `data` is what CUPTI passed for the callback `id`.
    unsafe fn resource(&self, id: u32, data: &ResourceData) {
        let (context, images) = (data.context, &self.native.images);
        let _inside = reentry::enter();
        if id == CONTEXT_DESTROY_STARTING {
            self.runtime.abandon_context(context);
            return images.context_destroyed(context);
        }
        // SAFETY: the other callbacks are about a module.
        let Some(module) = (unsafe { data.module.as_ref() }) else { return };
        if id == MODULE_LOADED && !module.cubin.is_null() {
            // SAFETY: CUPTI lends the cubin until we return.
            let cubin = unsafe { std::slice::from_raw_parts(module.cubin, module.size) };
            if let Some(image) = images.loaded(context, module.id, cubin) {
                self.runtime.module_loaded(context, module.id, image);
            }
        } else if id == MODULE_UNLOAD_STARTING
            && let Some(image) = images.unloaded(context, module.id)
        {
            self.runtime.forget(Unloaded::Image(context, image.digest));
            self.runtime.module_unloaded(context, module.id);
        }
    }
}
