//! Follows PyTorch's operators and backward functions through its `RecordFunction` callbacks.
//!
//! This is the interface of `ATen/record_function.h` in the C++ ABI of x86-64. The parts that are used here are the same in
//! PyTorch 2.0, 2.4, 2.11 and 2.16.

use std::ffi::{CStr, c_char, c_void};

use libloading::os::unix::{Library, RTLD_LAZY};
use once_cell::sync::OnceCell;

use crate::ranges;

/// An `at::RecordFunction`, which stands for one call.
type Record = *const c_void;
/// An `at::ObserverContext`, of which we make none.
type Observer = *mut c_void;

/// `at::RecordFunctionCallback`.
#[repr(C)]
struct Callback {
    start: unsafe extern "C" fn(*mut Observer, Record) -> *mut Observer,
    end: extern "C" fn(Record, Observer),
    sampling_probability: f64,
    /// The first two scopes. The others include ranges that end on another thread.
    takes_operators_and_backward: [bool; 2],
    /// The other scopes and what else it may ask for, with room for more of both.
    rest: [bool; 62],
}

struct Hook {
    name: unsafe extern "C" fn(Record) -> *const c_char,
    enable: unsafe extern "C" fn(u64),
    disable: unsafe extern "C" fn(u64),
}

static HOOK: OnceCell<Hook> = OnceCell::new();
static HANDLE: OnceCell<u64> = OnceCell::new();

/// Has [`ranges::open`] give the operators too, or no longer. It does nothing in a process that has not loaded PyTorch.
pub fn follow_operators(is_on: bool) {
    // SAFETY: the signatures are the header's, and PyTorch is never unloaded. It guards its callbacks with a lock, so
    // other threads may be running operators.
    let add = || unsafe {
        let library = Library::open(Some("libtorch_cpu.so"), RTLD_LAZY | libc::RTLD_NOLOAD)?;
        let hook = Hook {
            name: *library.get(b"_ZNK2at14RecordFunction4nameEv")?,
            enable: *library.get(b"_ZN2at16reenableCallbackEm")?,
            disable: *library.get(b"_ZN2at15disableCallbackEm")?,
        };
        let add: unsafe extern "C" fn(Callback) -> u64 =
            *library.get(b"_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE")?;
        HOOK.get_or_init(|| hook);
        let (takes_operators_and_backward, rest) = ([true; 2], [false; 62]);
        anyhow::Ok(add(Callback {
            start,
            end,
            sampling_probability: 1.0,
            takes_operators_and_backward,
            rest,
        }))
    };
    let handle = if is_on { HANDLE.get_or_try_init(add).ok() } else { HANDLE.get() };
    if let Some((&handle, hook)) = handle.zip(HOOK.get()) {
        // SAFETY: as above.
        unsafe { if is_on { (hook.enable)(handle) } else { (hook.disable)(handle) } }
    }
}

/// It returns a `std::unique_ptr`, for which the caller gives the place as a first argument.
unsafe extern "C" fn start(result: *mut Observer, record: Record) -> *mut Observer {
    // SAFETY: PyTorch lends the record, whose name is a C string, and has room for the result.
    unsafe {
        ranges::enter_operator(record as usize, CStr::from_ptr((HOOK.wait().name)(record)).to_bytes());
        result.write(std::ptr::null_mut());
    }
    result
}

extern "C" fn end(record: Record, _: Observer) {
    ranges::leave_operator(record as usize);
}
