//! Follows PyTorch's operators and backward functions through its `RecordFunction` callbacks.
//!
//! This is the interface of `ATen/record_function.h` in the C++ ABI of x86-64. The parts that are used here are the same in
//! PyTorch 2.0, 2.4, 2.11 and 2.16.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use libloading::os::unix::{Library, RTLD_LAZY};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use crate::ranges;

/// An `at::RecordFunction`, which stands for one call.
type Record = *const c_void;
/// An `at::ObserverContext`, of which we make none.
type Observer = *mut c_void;

/// `at::RecordFunctionCallback`.
#[repr(C)]
struct Callback {
    start: unsafe extern "C" fn(*mut Observer, Record) -> *mut Observer,
    end: extern "C-unwind" fn(Record, Observer),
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
    /// The sequence number that this thread's next node of the backward graph will get.
    next_number: unsafe extern "C" fn() -> u64,
    ended: fn(Range<u64>),
}

/// Where a record has its sequence number. No function gives that, so it is checked against `next_number`.
const NUMBER_OFFSET: usize = 200;
/// How the name starts of the record around each node of the backward graph.
const BACKWARD: &[u8] = b"autograd::engine::evaluate_function";

/// What a thread is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Within {
    Nothing,
    Operator,
    /// A node of the backward graph, with the sequence number that the forward pass has given it.
    Backward(Option<u64>),
}

thread_local! {
    /// The outermost record, what it is, and the next sequence number at its start.
    static OUTERMOST: Cell<(Record, Within, u64)> = const { Cell::new((std::ptr::null(), Within::Nothing, 0)) };
}
thread_local! {
    /// The outermost record of one of PyTorch's own operators, and what lives as long as that.
    static BUILT_IN: RefCell<(Record, Option<Arc<()>>)> = const { RefCell::new((std::ptr::null(), None)) };
}
static HAS_NUMBERS: AtomicBool = AtomicBool::new(true);

pub fn within() -> Within {
    if ranges::is_in_operator() { OUTERMOST.get().1 } else { Within::Nothing }
}

/// It can be upgraded until the end of the outermost `aten::` operator that this thread is in now.
pub fn built_in_operator() -> Weak<()> {
    let weak = |(record, life): &mut (Record, Option<_>)| {
        (!record.is_null()).then(|| Arc::downgrade(life.get_or_insert_default()))
    };
    BUILT_IN.try_with(|it| weak(&mut it.borrow_mut())).ok().flatten().unwrap_or_default()
}

/// It does nothing unless the record is `from`, or on a thread that is ending.
fn replace_built_in(from: Record, to: Record) {
    let _ = BUILT_IN.try_with(|built_in| {
        let mut built_in = built_in.borrow_mut();
        if built_in.0 == from {
            *built_in = (to, None);
        }
    });
}

static HOOK: OnceCell<Hook> = OnceCell::new();
static HANDLE: OnceCell<u64> = OnceCell::new();

/// Has [`ranges::open`] give the operators too, until as many calls of [`leave_operators`]. It does nothing and gives false
/// in a process that has not loaded PyTorch.
///
/// `ended` is called at the end of each outermost operator of the forward pass, with the sequence numbers that it has used.
pub fn follow_operators(ended: fn(Range<u64>)) -> bool {
    // SAFETY: the signatures are the header's, and PyTorch is never unloaded. It guards its callbacks with a lock, so
    // other threads may be running operators.
    let add = || unsafe {
        let library = Library::open(Some("libtorch_cpu.so"), RTLD_LAZY | libc::RTLD_NOLOAD)?;
        let hook = Hook {
            name: *library.get(b"_ZNK2at14RecordFunction4nameEv")?,
            enable: *library.get(b"_ZN2at16reenableCallbackEm")?,
            disable: *library.get(b"_ZN2at15disableCallbackEm")?,
            next_number: *library.get(b"_ZN2at15sequence_number4peekEv")?,
            ended,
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
    HANDLE.get_or_try_init(add).inspect(|_| count_followers(1)).is_ok()
}

pub fn leave_operators() {
    count_followers(-1);
}

fn count_followers(change: isize) {
    static FOLLOWERS: Mutex<usize> = Mutex::new(0);
    let (mut followers, hook, handle) = (FOLLOWERS.lock(), HOOK.wait(), *HANDLE.wait());
    *followers = followers.saturating_add_signed(change);
    // SAFETY: as in `follow_operators`.
    unsafe { if *followers > 0 { (hook.enable)(handle) } else { (hook.disable)(handle) } }
}

/// It returns a `std::unique_ptr`, for which the caller gives the place as a first argument.
unsafe extern "C" fn start(result: *mut Observer, record: Record) -> *mut Observer {
    let hook = HOOK.wait();
    // SAFETY: PyTorch lends the record, whose name is a C string, and has room for the result. A record has over 300 bytes.
    unsafe {
        let name = CStr::from_ptr((hook.name)(record)).to_bytes();
        let number =
            || Some(record.byte_add(NUMBER_OFFSET).cast::<u64>().read()).filter(|&it| it != u64::MAX);
        match (ranges::enter_operator(record as usize, name), OUTERMOST.get()) {
            (0, _) if name.starts_with(BACKWARD) => OUTERMOST.set((record, Within::Backward(None), 0)),
            (0, _) => {
                let next = (hook.next_number)();
                if name.starts_with(b"aten::") && number().is_some_and(|number| number != next) {
                    HAS_NUMBERS.store(false, Relaxed);
                }
                OUTERMOST.set((record, Within::Operator, next));
            }
            // The first record within is the node's own.
            (1, (outermost, Within::Backward(None), 0)) if HAS_NUMBERS.load(Relaxed) => {
                OUTERMOST.set((outermost, Within::Backward(number()), 1))
            }
            _ => {}
        }
        if name.starts_with(b"aten::") {
            replace_built_in(std::ptr::null(), record);
        }
        result.write(std::ptr::null_mut());
    }
    result
}

/// Python ends a thread by unwinding, if that asks for an interpreter which is shutting down.
extern "C-unwind" fn end(record: Record, _: Observer) {
    ranges::leave_operator(record as usize);
    replace_built_in(record, std::ptr::null());
    if let (outermost, Within::Operator, first) = OUTERMOST.get()
        && outermost == record
    {
        let hook = HOOK.wait();
        // SAFETY: it only reads a number of this thread's.
        (hook.ended)(first..unsafe { (hook.next_number)() });
    }
}
