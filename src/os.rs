//! What the command needs of the operating system beyond the standard library.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

/// The bytes of a file. A library of hundreds of megabytes is mapped; a pipe is read.
pub fn contents(path: &Path) -> io::Result<Box<dyn Deref<Target = [u8]>>> {
    let file = File::open(path)?;
    if file.metadata()?.is_file() {
        // SAFETY: we only parse the bytes, so a change to the file meanwhile can do no more than end us.
        return Ok(Box::new(unsafe { memmap2::Mmap::map(&file) }?));
    }
    let mut bytes = Vec::new();
    file.take(1 << 31).read_to_end(&mut bytes)?;
    Ok(Box::new(bytes))
}

/// Whether a library in `folder` could be loaded, as far as its file system is concerned.
pub fn allows_code(folder: &Path) -> bool {
    let Ok(folder) = CString::new(folder.as_os_str().as_encoded_bytes()) else { return false };
    let mut system = MaybeUninit::<libc::statvfs>::zeroed();
    // SAFETY: this takes a C string, and only reads into a zeroed struct, which is valid either way.
    unsafe {
        libc::statvfs(folder.as_ptr(), system.as_mut_ptr());
        system.assume_init().f_flag & libc::ST_NOEXEC == 0
    }
}

/// Whether we were started with `signal` ignored, as under `nohup`. The program inherits that.
pub fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: this only reads the action into a zeroed struct, which is valid either way.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr()) == 0
            && action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Has the next program of this process get its mappings far from where this one has them, even where
/// addresses are not random. Linux places them by the limit on the stack.
pub fn move_mappings() {
    const USUAL_STACK: u64 = 8 << 20;
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls take a local.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_STACK, &mut limit) == 0 {
            let is_usual = limit.rlim_cur < limit.rlim_max;
            limit.rlim_cur = if is_usual { limit.rlim_max } else { limit.rlim_max.min(USUAL_STACK) };
            libc::setrlimit(libc::RLIMIT_STACK, &limit);
        }
    }
}

pub fn send(process: u32, signal: i32) {
    // SAFETY: it takes only numbers, and the process is our child, which has not been waited for.
    unsafe { libc::kill(process as i32, signal) };
}

/// Passes on even the one signal that we cannot catch.
pub fn die_with_us(command: &mut Command) {
    // SAFETY: `prctl` is a plain system call, which is safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        })
    };
}

/// Ends this process with `signal`, but leaves no core file beside the program's.
pub fn die_of(signal: i32) {
    // SAFETY: these calls take numbers and a local, and nothing of ours needs a handler any more.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
