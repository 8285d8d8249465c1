//! The native frames of this thread's stack.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpuinst_sass::demangle;
use parking_lot::Mutex;

use crate::generation;

const DEEPEST: usize = 256;
/// Reading a larger file's symbols takes too long. Its frames get only the names that it exports.
const LARGEST_READ: u64 = if cfg!(test) { 512 << 20 } else { 64 << 20 };

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Driver,
    /// Python's interpreter, as it runs a frame of its own.
    Interpreter,
    Other,
}

/// A return address, as the dynamic linker knows it.
struct Place {
    kind: Kind,
    address: usize,
    file: PathBuf,
    offset: usize,
    exported: Option<String>,
    /// With inlined functions it stands for several frames.
    frames: once_cell::sync::OnceCell<Vec<String>>,
}

impl Place {
    fn of(address: usize) -> Self {
        // SAFETY: the structure is plain data, and its strings live as long as a library that is on our stack.
        let (file, symbol, base) = unsafe {
            let mut found: libc::Dl_info = std::mem::zeroed();
            // A call may be the last instruction of its function.
            libc::dladdr(address.saturating_sub(1) as *const c_void, &raw mut found);
            let text = |it: *const c_char| {
                (!it.is_null()).then(|| CStr::from_ptr(it).to_string_lossy().into_owned())
            };
            (text(found.dli_fname).unwrap_or_default(), text(found.dli_sname), found.dli_fbase as usize)
        };
        let kind = match symbol.as_deref() {
            Some("_PyEval_EvalFrameDefault") => Kind::Interpreter,
            _ if file.rsplit('/').next().is_some_and(|name| name.starts_with("libcuda.so")) => Kind::Driver,
            _ => Kind::Other,
        };
        let (offset, frames) = (address - base, Default::default());
        Self { kind, address, file: file.into(), offset, exported: symbol, frames }
    }

    /// `function (file:line)`, or without debug data `function (library+0xOFFSET)`.
    fn frames(&self) -> &[String] {
        self.frames.get_or_init(|| {
            let library = self.file.file_name().unwrap_or_default().display();
            let frame = |name: Option<&str>, line: Option<(&Path, u32)>| {
                let name = name.or(self.exported.as_deref()).map_or("?".into(), demangle);
                match line {
                    Some((file, line)) => format!("{name} ({}:{line})", file.display()),
                    None => format!("{name} ({library}+{:#x})", self.offset),
                }
            };
            let mut frames = Vec::new();
            if !self.file.metadata().is_ok_and(|file| file.len() > LARGEST_READ) {
                backtrace::resolve(self.address as *mut c_void, |symbol| {
                    let name = symbol.name().and_then(|name| name.as_str());
                    frames.push(frame(name, symbol.filename().zip(symbol.lineno())));
                });
            }
            if frames.is_empty() { vec![frame(None, None)] } else { frames }
        })
    }
}

/// By address, each with the generation in which it was looked up: a library that launches kernels unloads them as it goes.
static KNOWN: Mutex<BTreeMap<usize, (u64, Arc<Place>)>> = Mutex::new(BTreeMap::new());

/// The lock is not held while we ask the dynamic linker, whose own lock a launching thread may hold.
fn place(address: usize) -> Arc<Place> {
    let (now, known) = (generation::current(), KNOWN.lock().get(&address).cloned());
    known.filter(|known| known.0 == now).map(|known| known.1).unwrap_or_else(|| {
        let new = Arc::new(Place::of(address));
        KNOWN.lock().insert(address, (now, new.clone()));
        new
    })
}

/// From the call into the driver outwards. With `until_python` they end where Python's own frames take over.
fn places(until_python: bool) -> Vec<Arc<Place>> {
    let mut addresses = Vec::new();
    backtrace::trace(|frame| {
        addresses.push(frame.ip() as usize);
        addresses.len() < DEEPEST
    });
    let places = Vec::from_iter(addresses.into_iter().filter(|&address| address != 0).map(place));
    let outside = places.rsplit(|place| place.kind == Kind::Driver).next().unwrap_or_default();
    let shown = outside.iter().take_while(|place| !(until_python && place.kind == Kind::Interpreter));
    shown.cloned().collect()
}

pub fn frames(until_python: bool) -> Vec<String> {
    places(until_python).iter().flat_map(|place| place.frames()).cloned().collect()
}

/// The file of each frame between the driver and Python.
pub fn libraries() -> Vec<String> {
    places(true).iter().map(|place| place.file.to_string_lossy().into()).collect()
}
