//! Profilers that the program starts after we have subscribed.
//!
//! CUPTI tells a subscriber nothing of the others. So we stand in for three of its functions: to say why a
//! profiler has been refused, and to keep one from ending our subscription with its own. A profiler that brings
//! another copy of CUPTI is noticed when the process exits.

use std::ffi::c_void;
use std::sync::Once;

use libloading::os::unix::{Library, RTLD_LAZY};
use once_cell::sync::OnceCell;

use super::exports::{self, Loaded, Substitution};
use super::releases::Release;
use crate::symbols::symbol;
use crate::sys::*;

const LIBRARY: &str = "libcupti.so";
const CAUSE: &str = "gpuinst is using CUPTI, which serves one client at a time (its error 39) unless it, the driver \
    and the profiler are all made for CUDA 13.3 or later; run the two separately";

struct Watched {
    subscribe: cuptiSubscribe,
    subscribe_v2: Option<cuptiSubscribe_v2>,
    finalize: Option<cuptiFinalize>,
    give_way: Option<fn() -> bool>,
    ours: Loaded,
    /// The copies that were there before us, and have not subscribed.
    earlier: Vec<Loaded>,
}

static WATCHED: OnceCell<Watched> = OnceCell::new();

/// `address` lies in our CUPTI.
///
/// It does what it can: where the system lets no process change its own tables, profilers get only CUPTI's error.
pub fn watch(address: usize, give_way: Option<fn() -> bool>) {
    let all = exports::loaded();
    let Some(ours) = all.iter().find(|it| it.holds(address)) else { return };
    let Some(library) = open(ours) else { return };
    // SAFETY: it is CUPTI, which is never unloaded.
    let (v1, v2, last) = unsafe {
        (
            symbol!(library, cuptiSubscribe),
            symbol!(library, cuptiSubscribe_v2).ok(),
            symbol!(library, cuptiFinalize).ok(),
        )
    };
    let Ok(v1) = v1 else { return };
    let earlier = all.iter().filter(|it| is_cupti(it)).cloned().collect();
    WATCHED.get_or_init(|| Watched {
        subscribe: v1,
        subscribe_v2: v2,
        finalize: last,
        give_way,
        ours: ours.clone(),
        earlier,
    });

    let functions = [
        ("cuptiSubscribe", Some(v1 as usize), subscribe as cuptiSubscribe as usize),
        ("cuptiSubscribe_v2", v2.map(|it| it as usize), subscribe_v2 as cuptiSubscribe_v2 as usize),
        ("cuptiFinalize", last.map(|it| it as usize), finalize as cuptiFinalize as usize),
    ];
    let substitutions = Vec::from_iter(functions.into_iter().filter_map(|(name, original, substitute)| {
        Some(Substitution { name, original: original?, substitute })
    }));
    drop(ours.redirect_exports(&substitutions));
    // This list has those too that another thread has loaded meanwhile.
    exports::loaded().iter().for_each(|it| drop(it.redirect_imports(LIBRARY, &substitutions)));
    gpuinst_os::at_exit(name_other_copies);
}

fn is_cupti(loaded: &Loaded) -> bool {
    loaded.path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(LIBRARY))
}

fn open(loaded: &Loaded) -> Option<Library> {
    // SAFETY: it is loaded already, so none of its code runs.
    unsafe { Library::open(Some(&loaded.path), RTLD_LAZY | libc::RTLD_NOLOAD).ok() }
}

fn say(what: &str) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| gpuinst_os::write_stderr(format!("gpuinst: {what}: {CAUSE}\n").as_bytes()));
}

/// Whether CUPTI is the program's now.
fn give_way() -> bool {
    WATCHED.wait().give_way.is_some_and(|give_way| give_way())
}

fn explained(subscribe: impl FnOnce() -> u32) -> u32 {
    let (is_free, code) = (give_way(), subscribe());
    if code == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED && !is_free {
        say("the program's own profiler cannot start");
    }
    code
}

unsafe extern "C" fn subscribe(
    handle: *mut CUpti_SubscriberHandle,
    callback: CUpti_CallbackFunc,
    data: *mut c_void,
) -> u32 {
    // SAFETY: the arguments are the caller's for this function.
    explained(|| unsafe { (WATCHED.wait().subscribe)(handle, callback, data) })
}

unsafe extern "C" fn subscribe_v2(
    handle: *mut CUpti_SubscriberHandle,
    callback: CUpti_CallbackFunc,
    data: *mut c_void,
    more: *mut CUpti_SubscriberParams,
) -> u32 {
    let original = WATCHED.wait().subscribe_v2.expect("only a function that exists has a substitute");
    // SAFETY: as above.
    explained(|| unsafe { original(handle, callback, data, more) })
}

/// The real one would detach CUPTI, and no later launch would be seen. Where CUPTI has several subscribers, it
/// does nothing itself.
extern "C" fn finalize() -> u32 {
    // SAFETY: it takes no arguments.
    WATCHED.wait().finalize.filter(|_| give_way()).map_or(CUPTI_SUCCESS, |finalize| unsafe { finalize() })
}

extern "C" fn name_other_copies() {
    let Some(Watched { ours, earlier, .. }) = WATCHED.get().filter(|_| !gpuinst_os::is_forked()) else {
        return;
    };
    for copy in exports::loaded().iter().filter(|it| is_cupti(it) && *it != ours) {
        let path = copy.path.display();
        match was_refused(copy) {
            Some(true) => say(&format!("the program's own profiler could not start with {path}")),
            None if !earlier.contains(copy) => {
                say(&format!("a profiler cannot start with the program's {path}"))
            }
            _ => {}
        }
    }
}

/// Whether this thread's last error from that copy says so. From CUDA 13 on, CUPTI keeps none.
fn was_refused(copy: &Loaded) -> Option<bool> {
    // CUPTI 13 overflows the stack in `cuptiGetVersion` if it cannot attach to the driver, so the soname comes first.
    let major = copy.path.to_str()?.rsplit_once(".so.").and_then(|it| it.1.parse::<u8>().ok());
    let (library, mut version) = (open(copy).filter(|_| major < Some(13))?, 0);
    // SAFETY: it is a CUPTI, and writes one number.
    unsafe {
        let known = symbol!(library, cuptiGetVersion).ok()?(&raw mut version);
        let last_error = symbol!(library, cuptiGetLastError).ok()?;
        (known == CUPTI_SUCCESS && Release::of_cupti(version) < Release(13, 0))
            .then(|| last_error() == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
    }
}
