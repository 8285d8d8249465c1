//! Reads this thread's Python frames, whoever holds the interpreter.
//!
//! Reading them takes the interpreter's lock, which libraries release before they launch. Its holder may be waiting
//! for a lock that this thread has. So another thread takes it and reads our frames, and we wait only for a while.
//! That thread stays for a moment, since starting one takes much longer than a launch.
//!
//! `PyGILState_Check` and `PyGILState_Ensure` are not used: once there has been a subinterpreter the first is
//! always true, and the second may take another interpreter's lock.

use std::ffi::{CString, c_ulong, c_void};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::python::{BUSY, Object, Python, python};

const TIMEOUT: Duration = Duration::from_millis(500);
/// How long a reader waits for the next request, and how long a thread waits for the answer before it sleeps.
const LINGER: Duration = Duration::from_millis(1);
const SPIN: Duration = Duration::from_micros(50);

/// The request for a reader that lingers: null if none does, and `IDLE` if it has none.
static NEXT: AtomicPtr<Request> = AtomicPtr::new(null_mut());
const IDLE: *mut Request = std::ptr::dangling_mut();

type Frames = Vec<Arc<str>>;

/// [`Python::frames`] or [`Python::line`].
type Read = unsafe fn(&Python, Object) -> Frames;

/// One thread's question to another.
struct Request {
    python: &'static Python,
    read: Read,
    /// The address of the thread's state while it waits, and then its frames.
    state: Mutex<(Option<usize>, Option<Frames>)>,
    is_answered: AtomicBool,
    answered: Condvar,
}

impl Request {
    /// A state for this thread in the interpreter of the one that waits, or null if that has given up.
    fn join_interpreter(&self) -> Object {
        let (python, state) = (self.python, self.state.lock());
        let Some(thread) = state.0 else { return null_mut() };
        // SAFETY: these calls need no interpreter's lock. A thread that waits keeps its interpreter alive.
        unsafe {
            let interpreter = (python.PyThreadState_GetInterpreter)(thread as Object);
            // Under `tracemalloc` making a state waits for the interpreter, so the thread may give up where it can.
            let _subinterpreter_stays = (interpreter != (python.PyInterpreterState_Main)()).then_some(state);
            (python.PyThreadState_New)(interpreter)
        }
    }
}

/// Gives false if `is_done` has not come about within `limit`.
fn spin(limit: Duration, is_done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < limit {
        if (0..64).inspect(|_| std::hint::spin_loop()).any(|_| is_done()) {
            return true;
        }
        std::thread::yield_now();
    }
    false
}

/// The next request from the main interpreter, or null if none comes soon or another reader lingers already.
fn linger() -> *const Request {
    if NEXT.compare_exchange(null_mut(), IDLE, SeqCst, SeqCst).is_err() {
        return std::ptr::null();
    }
    spin(LINGER, || NEXT.load(SeqCst) != IDLE);
    Some(NEXT.swap(null_mut(), SeqCst)).filter(|&next| next != IDLE).unwrap_or(null_mut())
}

/// An interpreter that is shutting down ends a thread that asks for it, by unwinding. So nothing that needs to be
/// dropped is held across those calls.
unsafe extern "C-unwind" fn answer(request: *const c_void) {
    let mut request = request.cast::<Request>();
    // SAFETY: a request is a reference that was counted for us. Its thread cannot go on while we have its lock.
    unsafe {
        let python = (*request).python;
        let own = (*request).join_interpreter();
        if own.is_null() {
            return drop(Arc::from_raw(request));
        }
        (python.PyEval_RestoreThread)(own);
        while !request.is_null() {
            let stays = python.is_of_main_interpreter(own);
            {
                let request = Arc::from_raw(request);
                let state = &mut *request.state.lock();
                state.1 = state.0.map(|thread| (request.read)(python, thread as Object));
                // The thread that waits will soon want the interpreter.
                stays.then(|| (python.PyEval_SaveThread)());
                request.is_answered.store(true, SeqCst);
                request.answered.notify_one();
            }
            request = if stays { linger() } else { std::ptr::null() };
            stays.then(|| (python.PyEval_RestoreThread)(own));
        }
        (python.PyThreadState_Clear)(own);
        (python.PyThreadState_DeleteCurrent)();
    }
}

fn ask(read: Read) -> Frames {
    let Some((python, thread)) = python() else { return Vec::new() };
    // SAFETY: but for `read`, these calls are allowed without holding the interpreter.
    unsafe {
        if (python.holder)() == thread {
            return read(python, thread);
        }
        let (state, is_answered) = (Mutex::new((Some(thread as usize), None)), false.into());
        let request = Arc::new(Request { python, read, state, is_answered, answered: Condvar::new() });
        let given = Arc::into_raw(request.clone());
        let is_taken = python.is_of_main_interpreter(thread)
            && NEXT.compare_exchange(IDLE, given.cast_mut(), SeqCst, SeqCst).is_ok();
        if !is_taken && (python.PyThread_start_new_thread)(answer, given.cast()) == c_ulong::MAX {
            drop(Arc::from_raw(given));
            return vec![BUSY.into()];
        }
        spin(SPIN, || request.is_answered.load(SeqCst));
        let mut state = request.state.lock();
        request.answered.wait_while_for(&mut state, |state| state.1.is_none(), TIMEOUT);
        std::mem::take(&mut *state).1.unwrap_or_else(|| vec![BUSY.into()])
    }
}

/// `function (file:line)`, the innermost first. There are none in a thread that runs no Python.
pub fn frames() -> Vec<String> {
    ask(Python::frames).iter().map(|frame| frame.to_string()).collect()
}

/// The innermost of those that is the user's.
pub fn line() -> Option<Arc<str>> {
    ask(Python::line).pop().filter(|line| **line != *BUSY)
}

/// The same, where this thread can take the interpreter itself. PyTorch does so around any operator, for tensor
/// subclasses and dispatch modes.
pub fn line_between_operators() -> Option<Arc<str>> {
    let (python, thread) = python()?;
    // SAFETY: the state is this thread's, which gives the interpreter back unless it had it before.
    unsafe {
        let takes = (python.holder)() != thread;
        if takes && !(python.holder)().is_null() || !python.is_of_main_interpreter(thread) {
            return line();
        }
        takes.then(|| (python.PyEval_RestoreThread)(thread));
        let line = python.line(thread).pop();
        takes.then(|| (python.PyEval_SaveThread)());
        line
    }
}

/// Runs `statements` if this thread runs Python's main interpreter. Its caller must hold no lock that Python code may need.
pub fn run_python(statements: &str) {
    let (Some((python, thread)), Ok(statements)) = (python(), CString::new(statements)) else { return };
    // SAFETY: the state is this thread's, which gives the interpreter back unless it had it before.
    unsafe {
        if python.is_of_main_interpreter(thread) {
            let takes = (python.holder)() != thread;
            takes.then(|| (python.PyEval_RestoreThread)(thread));
            python.run(&statements);
            takes.then(|| (python.PyEval_SaveThread)());
        }
    }
}
