//! Follows PyTorch's caching allocator through `attachAllocatorTraceTracker` of `c10/cuda/CUDACachingAllocator.h`.
//!
//! That is a virtual function whose place in the table changes from release to release. So it is found by its name among
//! the library's symbols. The parts of the interface that are used here are the same in PyTorch 2.11 and 2.16.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context as _, Result, ensure};
use libloading::os::unix::{Library, RTLD_LAZY};
use object::{Object, ObjectSymbol};

use super::{Event, tell};

pub const LIBRARY: &str = "libc10_cuda.so";
const ALLOCATOR: &[u8] = b"_ZN3c104cuda20CUDACachingAllocator9allocatorE";
const TABLE: &str = "_ZTVN3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocatorE";
const ATTACH: &str =
    "_ZN3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocator27attachAllocatorTraceTracker";

/// The start of a `TraceEntry`.
#[repr(C)]
struct Entry {
    action: c_int,
    device: i8,
    address: u64,
    context: [usize; 2],
    stream: usize,
    bytes: u64,
}

const ALLOC: c_int = 0;
const FREE_REQUESTED: c_int = 1;

/// A `std::function` of libstdc++, whose closure is the number of the attempt to attach it.
#[repr(C)]
struct Tracker {
    closure: [usize; 2],
    manage: extern "C" fn(&mut [usize; 2], &[usize; 2], c_int) -> bool,
    invoke: extern "C" fn(&[usize; 2], &Entry),
}

static ATTEMPTS: AtomicUsize = AtomicUsize::new(0);
/// The attempt whose tracker was called first, or 0. The others are ignored.
static HEARD: AtomicUsize = AtomicUsize::new(0);

extern "C" fn manage(to: &mut [usize; 2], from: &[usize; 2], operation: c_int) -> bool {
    const CLONE: c_int = 2;
    if operation == CLONE {
        *to = *from;
    }
    false
}

extern "C" fn invoke(&[attempt, _]: &[usize; 2], &Entry { action, address, stream, bytes, .. }: &Entry) {
    if HEARD.compare_exchange(0, attempt, Relaxed, Relaxed).is_err_and(|first| first != attempt) {
        return;
    }
    match action {
        ALLOC => tell(Event::from_cache(address, bytes, stream)),
        FREE_REQUESTED => tell(Event::Freed(address..address + 1)),
        _ => {}
    }
}

/// Has the allocator tell of its work, unless it does so already. That has no effect until PyTorch has started CUDA, nor
/// with another of its allocators, which pass each request on.
pub fn follow() -> Result<()> {
    // SAFETY: the library is loaded already, and PyTorch is never unloaded.
    let library = unsafe { Library::open(Some(LIBRARY), RTLD_LAZY | libc::RTLD_NOLOAD) };
    let (Ok(library), 0) = (library, HEARD.load(Relaxed)) else { return Ok(()) };
    // SAFETY: the variable is an atomic pointer to an object with virtual functions. `dladdr` fills in plain data, whose
    // path lives as long as the library.
    let (allocator, table, path, base) = unsafe {
        let variable = *library.get::<*const AtomicUsize>(ALLOCATOR)?;
        let allocator = (*variable).load(Relaxed) as *const usize;
        let mut place: libc::Dl_info = std::mem::zeroed();
        ensure!(libc::dladdr(variable.cast(), &raw mut place) != 0, "its file was not found");
        let path = OsStr::from_bytes(CStr::from_ptr(place.dli_fname).to_bytes());
        (allocator, allocator.as_ref().copied(), path, place.dli_fbase as usize)
    };
    let bytes = std::fs::read(path)?;
    let file = object::File::parse(&*bytes)?;
    let address = |start: &str| {
        let is_it = |name: &str| name.starts_with(start) && !name.contains('.');
        let symbol = file.symbols().find(|it| it.name().is_ok_and(is_it));
        symbol.map(|it| base + it.address() as usize).context("its library has been stripped of its symbols")
    };
    // An object points at the third word of its class's table.
    if table == Some(address(TABLE)? + 2 * size_of::<usize>()) {
        let mut tracker = Tracker { closure: [ATTEMPTS.fetch_add(1, Relaxed) + 1, 0], manage, invoke };
        // SAFETY: it is a function of this object's class. It takes the tracker by address, and copies it under its lock.
        unsafe {
            let attach =
                std::mem::transmute::<usize, extern "C" fn(*const c_void, *mut Tracker)>(address(ATTACH)?);
            attach(allocator.cast(), &raw mut tracker);
        }
    }
    Ok(())
}
