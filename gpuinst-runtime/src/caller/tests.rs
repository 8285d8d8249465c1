//! Reading frames, against a real Python.

use std::ffi::{CString, c_char, c_int};
use std::process::Command;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use parking_lot::Mutex;

use super::python;

/// An interpreter belongs to the whole process, so each test gets one to itself.
fn is_alone(test: &str) -> bool {
    const MARK: &str = "GPUINST_TEST_ALONE";
    let is_alone = std::env::var_os(MARK).is_some();
    if !is_alone {
        let mut again = Command::new(std::env::current_exe().unwrap());
        let output =
            again.args(["--exact", &format!("caller::tests::{test}")]).env(MARK, "1").output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains("ok. 1 passed"), "{printed}{}", String::from_utf8_lossy(&output.stderr));
    }
    is_alone
}

static SEEN: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Runs `script` in the shared library of the `python3` on `PATH`, after three lines that define
/// `launch(kind, delay=0)` and `PRELUDE`. Gives the frames of each launch, unless this process is not to run `test`.
fn frames_in(test: &str, script: &str) -> Option<Vec<String>> {
    extern "C" fn look(delay: u32) {
        std::thread::sleep(std::time::Duration::from_millis(delay.into()));
        SEEN.lock().push(super::reading::frames().join(" < "));
    }
    let ask = "import sysconfig as s
print(s.get_config_var('LIBDIR'), '/libpython', s.get_config_var('LDVERSION'), '.so.1.0', sep='')";
    let found = Command::new("python3").args(["-c", ask]).output().unwrap().stdout;
    let path = String::from_utf8(found).unwrap().trim().to_owned();
    if !std::fs::exists(&path).unwrap() {
        eprintln!("skipped: this Python has no shared library");
        return None;
    }
    if !is_alone(test) {
        return None;
    }
    assert_eq!(super::reading::frames(), [""; 0]);
    let launch = format!(
        "import ctypes as c, sys, threading\ndef launch(kind, delay=0): kind(None, c.c_uint)({})(delay)\n",
        look as *const () as usize
    );
    let script = format!("{launch}PRELUDE = {launch:?}\n{script}");
    // SAFETY: these are the signatures of `Python.h`.
    unsafe {
        let library = Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL).unwrap();
        library.get::<unsafe extern "C" fn()>(b"Py_Initialize").unwrap()();
        let run = library.get::<unsafe extern "C" fn(*const c_char) -> c_int>(b"PyRun_SimpleString").unwrap();
        assert_eq!(run(CString::new(script).unwrap().as_ptr()), 0);
        std::mem::forget(library);
    }
    Some(SEEN.lock().clone())
}

fn from_line(line: u32) -> String {
    format!("launch (<string>:2) < <module> (<string>:{line})")
}

#[test]
fn python_frames_are_read_with_or_without_the_interpreter_and_never_awaited_for_long() {
    let test = "python_frames_are_read_with_or_without_the_interpreter_and_never_awaited_for_long";
    let script = "launch(c.CFUNCTYPE)
launch(c.PYFUNCTYPE)
hog = threading.Timer(0.2, c.PyDLL(None).sleep, [3])
hog.start()
launch(c.CFUNCTYPE, 1000)
hog.join()
launch(c.CFUNCTYPE)";
    let Some(frames) = frames_in(test, script) else { return };
    assert_eq!(frames, [from_line(4), from_line(5), python::BUSY.into(), from_line(10)]);
}

#[test]
fn python_frames_are_read_beside_within_and_after_a_subinterpreter() {
    let script = "subs = __import__('_interpreters' if sys.version_info >= (3, 13) else '_xxsubinterpreters')
sub = subs.create() if sys.version_info >= (3, 13) else subs.create(isolated=False)
launch(c.CFUNCTYPE)
launch(c.PYFUNCTYPE)
subs.run_string(sub, PRELUDE + 'launch(c.CFUNCTYPE)\\nlaunch(c.PYFUNCTYPE)')
subs.destroy(sub)
launch(c.CFUNCTYPE)
launch(c.PYFUNCTYPE)";
    let test = "python_frames_are_read_beside_within_and_after_a_subinterpreter";
    let Some(mut frames) = frames_in(test, script) else { return };
    let within = Vec::from_iter(frames.drain(2..4).map(|frames| frames.replace("<script>", "<string>")));
    assert_eq!(frames, [6, 7, 10, 11].map(from_line));
    // Before 3.12, a thread is known only by its state in the first interpreter that it has entered.
    let of_old = ["<module> (<string>:8)", python::BUSY];
    assert!(within == [3, 4].map(from_line) || within == of_old, "{within:?}");
}
