//! Finds and loads a CUPTI that fits the driver.

use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::ptr::null;

use anyhow::{Context as _, Result, ensure};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use once_cell::sync::OnceCell;

use super::releases::{self, Lack, MAJORS, Release};
use crate::libcuda::LibCuda;
use crate::symbols::symbol;
use crate::sys::*;

/// Beyond the id of any driver function, also in a CUPTI that is newer than our headers.
const ID_LIMIT: u32 = 2048;

/// A loaded CUPTI. It is never unloaded.
#[derive(Clone)]
pub struct Cupti {
    /// Where it was found.
    pub path: PathBuf,
    /// The driver's release, if there is a driver.
    driver: Option<Release>,
    pub(super) version: cuptiGetVersion,
    pub(super) subscribe: cuptiSubscribe,
    pub(super) subscribe_v2: Option<cuptiSubscribe_v2>,
    pub(super) unsubscribe: cuptiUnsubscribe,
    pub(super) enable: cuptiEnableCallback,
    pub(super) node_id: Option<cuptiGetGraphNodeId>,
    callback_name: cuptiGetCallbackName,
}

impl Cupti {
    /// The one that this process uses.
    pub fn find() -> Result<Self> {
        static CHOSEN: OnceCell<Cupti> = OnceCell::new();
        let driver = || LibCuda::load().ok()?.version().ok().map(Release::of_driver);
        CHOSEN.get_or_try_init(|| Self::choose(driver())).cloned()
    }

    /// Of those that fit the driver: the program's own copy, unless it is too old; else `GPUINST_CUPTI`; else the
    /// best that is installed; else the program's after all.
    fn choose(driver: Option<Release>) -> Result<Self> {
        let open = |path: &Path, flags| Self::open(path, flags, driver);
        let loaded = MAJORS.into_iter().filter(|&major| Release(major, 0).fits(driver));
        let loaded =
            loaded.map(releases::library_name).find_map(|it| open(it.as_ref(), libc::RTLD_NOLOAD).ok());
        if let Some(recent) = loaded.clone().filter(|it| it.release() >= Release::OLDEST) {
            return Ok(recent);
        }
        if let Some(path) = std::env::var_os("GPUINST_CUPTI").filter(|path| !path.is_empty()) {
            let named = open(&gpuinst_os::expand_home(path.as_ref())?, 0)
                .context("GPUINST_CUPTI does not name CUPTI")?;
            if let Some(driver) = driver {
                ensure!(named.release().fits(Some(driver)), Lack::TooNew { file: named.path, driver });
            }
            return Ok(named);
        }
        let roots = gpuinst_os::toolkit::toolkits();
        let installed = releases::candidates(&roots, driver).iter().find_map(|path| open(path, 0).ok());
        Ok(installed.or(loaded).ok_or_else(|| Lack::among(&roots, driver))?)
    }

    fn open(path: &Path, flags: i32, driver: Option<Release>) -> Result<Self> {
        // SAFETY: the library is NVIDIA's or the user's choice, and the functions stay valid because it is
        // never closed.
        unsafe {
            let library = Library::open(Some(path), RTLD_NOW | RTLD_LOCAL | flags)?;
            let cupti = Self {
                path: path.into(),
                driver,
                version: symbol!(library, cuptiGetVersion)?,
                subscribe: symbol!(library, cuptiSubscribe)?,
                subscribe_v2: symbol!(library, cuptiSubscribe_v2).ok(),
                unsubscribe: symbol!(library, cuptiUnsubscribe)?,
                enable: symbol!(library, cuptiEnableCallback)?,
                node_id: symbol!(library, cuptiGetGraphNodeId).ok(),
                callback_name: symbol!(library, cuptiGetCallbackName)?,
            };
            std::mem::forget(library);
            Ok(cupti)
        }
    }

    fn release(&self) -> Release {
        let mut version = 0;
        // SAFETY: it writes one number.
        match unsafe { (self.version)(&raw mut version) } {
            CUPTI_SUCCESS => Release::of_cupti(version),
            // Only later releases of CUDA 13 cannot say it without a driver that fits.
            _ => Release(13, 0),
        }
    }

    /// Whether it and the driver allow several subscribers.
    pub(super) fn can_share(&self) -> bool {
        self.driver.is_some_and(|driver| driver.min(self.release()) >= Release::SHARING)
    }

    /// The name of each driver function, by callback id.
    pub fn driver_functions(&self) -> Vec<Option<String>> {
        let name = |id| {
            let mut name = null();
            // SAFETY: on success CUPTI sets the pointer to a static string.
            unsafe {
                let code = (self.callback_name)(CUPTI_CB_DOMAIN_DRIVER_API, id, &raw mut name);
                (code == CUPTI_SUCCESS && !name.is_null())
                    .then(|| CStr::from_ptr(name).to_string_lossy().into())
            }
        };
        (0..ID_LIMIT).map(name).collect()
    }
}
