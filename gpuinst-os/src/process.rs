//! System calls that the standard library lacks. Signal masks, exit and fork handlers and C's streams belong to
//! the C library, so those go through libc. The rest goes through rustix.

#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};

/// Maps a file that nothing will change.
pub fn map(file: &File) -> io::Result<memmap2::Mmap> {
    // SAFETY: the callers' files have no name, so no other process can change them.
    unsafe { memmap2::Mmap::map(file) }
}

/// Registers `handler` to run at exit, before the handlers that were registered earlier.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler lives in this library, which the driver never unloads.
    unsafe { libc::atexit(handler) };
}

static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// Makes [`is_forked`] true in each child that is forked from now on.
pub fn watch_forks() {
    extern "C" fn in_child() {
        IS_FORKED.store(true, Ordering::Relaxed);
    }
    // SAFETY: the handler lives in this library, and only stores a flag.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// Whether this is a forked child. It has none of our threads, so their locks stay held and their queues never drain.
#[inline]
pub fn is_forked() -> bool {
    IS_FORKED.load(Ordering::Relaxed)
}

/// Whether this process was forked and has executed no program since, even if that was before we were loaded.
pub fn is_copy_of_parent() -> bool {
    fs::read("/proc/self/stat").is_ok_and(|stat| says_forked(&String::from_utf8_lossy(&stat)))
}

fn says_forked(stat: &str) -> bool {
    const PF_FORKNOEXEC: u32 = 0x40;
    // The flags are the seventh field after the program's name, which may hold any character.
    let flags = stat.rsplit(')').next().and_then(|fields| fields.split_whitespace().nth(6));
    flags.and_then(|flags| flags.parse::<u32>().ok()).is_some_and(|flags| flags & PF_FORKNOEXEC != 0)
}

/// Sets a variable for a library that takes its settings in no other way.
pub fn set_variable(name: &str, value: &OsStr) {
    // SAFETY: this is only called while the driver starts, when none of our threads exists. That one of
    // the program's reads the environment at that moment cannot be ruled out, for any library.
    unsafe { std::env::set_var(name, value) };
}

/// Runs `work` with `signals` blocked on this thread, or all of them for `None`.
fn blocking<T>(signals: Option<&[i32]>, work: impl FnOnce(&libc::sigset_t) -> T) -> T {
    let [mut set, mut before] = [MaybeUninit::uninit(); 2];
    // SAFETY: each set is initialised by the first call that it is given to.
    unsafe {
        if signals.is_some() {
            libc::sigemptyset(set.as_mut_ptr())
        } else {
            libc::sigfillset(set.as_mut_ptr())
        };
        for &signal in signals.unwrap_or_default() {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, set.as_ptr(), before.as_mut_ptr());
        let outcome = work(set.assume_init_ref());
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
        outcome
    }
}

/// Starts a thread that takes none of the program's signals.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    let builder = thread::Builder::new().name(name.into()).stack_size(8 << 20);
    blocking(None, |_| builder.spawn(work)).map(|handle| handle.thread().clone())
}

/// Runs `work` on a new thread that takes none of the program's signals, and waits for it.
pub fn on_new_thread<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    thread::scope(|scope| {
        let handle =
            blocking(None, |_| thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, work))?;
        Ok(handle.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Runs `work` where no handler of SIGINT or SIGTERM can interrupt it.
pub fn without_ending_signals<T>(work: impl FnOnce() -> T) -> T {
    blocking(Some(&crate::signals::ENDING), |_| work())
}

/// Runs `write` so that a closed pipe or a size limit gives an error, and does not end the program.
pub fn without_write_signals<T, E>(write: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    blocking(Some(&[libc::SIGPIPE, libc::SIGXFSZ]), |set| write().inspect_err(|_| discard_pending(set)))
}

/// Runs `work`, which may write beyond a size limit and does not say so, without ending the program.
pub fn without_size_limit_signal<T>(work: impl FnOnce() -> T) -> T {
    blocking(Some(&[libc::SIGXFSZ]), |set| {
        let result = work();
        discard_pending(set);
        result
    })
}

/// Takes the signal that a failed write has raised, if there is one.
fn discard_pending(set: &libc::sigset_t) {
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointers are references or null.
    unsafe { libc::sigtimedwait(set, null_mut(), &at_once) };
}

/// Writes to standard output through C's buffer, so that it never cuts one of the program's lines in two.
/// A failure is ignored: a closed pipe must not end the program.
pub fn write_stdout(bytes: &[u8]) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    let _ = without_write_signals(|| {
        // SAFETY: the C library locks the stream, and the pointer and length are a slice's.
        let done = unsafe {
            libc::fwrite(bytes.as_ptr().cast(), 1, bytes.len(), stdout) == bytes.len()
                && libc::fflush(stdout) == 0
        };
        done.then_some(()).ok_or(())
    });
}

/// Writes to standard error, and ignores a failure.
pub fn write_stderr(bytes: &[u8]) {
    drop(without_write_signals(|| io::stderr().write_all(bytes)));
}

/// The effective user id.
pub fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// The credentials of the process at the other end of a socket.
///
/// Its id is 0 if it is in another PID namespace. rustix's `socket_peercred` would store that in a `NonZero`.
pub fn peer(socket: &impl AsRawFd) -> io::Result<libc::ucred> {
    let (mut peer, mut size) = (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as u32);
    let (socket, place) = (socket.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: the pointers are to locals, of which one has the size that the other says.
    match unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, place, &raw mut size) } {
        0 => Ok(peer),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The arguments of this process.
pub fn command_line() -> Vec<String> {
    let bytes = fs::read("/proc/self/cmdline").unwrap_or_default();
    let arguments = bytes.strip_suffix(b"\0").unwrap_or(&bytes).split(|&byte| byte == 0);
    arguments.map(|argument| String::from_utf8_lossy(argument).into()).collect()
}

/// The name of this machine.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// Has the processor fetch what follows `element` in an array, which is about to be written.
#[inline]
pub fn prefetch_next<T>(element: &T) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of::<T>() + 64).step_by(64) {
        let address = std::ptr::from_ref(element).wrapping_add(1).wrapping_byte_add(offset);
        // SAFETY: it accesses no memory, and any address will do.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, preserves_flags, readonly))
        };
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::says_forked;

    #[test]
    fn a_subshell_is_a_copy_of_its_parent_and_a_program_is_not() {
        let stat = |script| Command::new("sh").args(["-c", script]).output().unwrap().stdout;
        let scripts = ["(read -r line < /proc/self/stat; echo \"$line\"); true", "cat /proc/self/stat"];
        assert_eq!(scripts.map(|it| says_forked(&String::from_utf8(stat(it)).unwrap())), [true, false]);
        assert!(!says_forked("7 (a) S 1 7 7 0 -1 64 ) S 1 7 7 0 -1 4194304 0"));
    }
}
