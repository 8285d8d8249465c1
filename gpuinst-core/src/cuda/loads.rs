//! Turns the driver calls that load and unload code into calls of the runtime.

use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::library::LibCuda;
use super::mappings::Mappings;
use super::meaning::base_name;
use super::{Context, Driver, Function, Library, Module};
use crate::runtime::Runtime;
use crate::runtime::code_objects::{Handle, Load};
use crate::{CodeFormat, Origin};

/// What a driver function does to code. Each but the unloads gives a handle through its first argument.
#[derive(Clone, Copy, Debug)]
pub enum Loading {
    /// Its second argument is the name of a file.
    File(fn(usize) -> Handle),
    /// Its second argument points to the code.
    Memory(fn(usize) -> Handle),
    Unload(fn(usize) -> Handle),
    ModuleOfLibrary,
    FunctionOfKernel,
}

impl Loading {
    /// `None` for any other function, and for all if the tool has not asked for code objects.
    pub fn of(name: &str, runtime: &Runtime) -> Option<Self> {
        let (module, library) = (|it| Handle::Module(Module(it)), |it| Handle::Library(Library(it)));
        Some(match base_name(name) {
            _ if !runtime.tracks_code_objects() => return None,
            "cuModuleLoad" => Self::File(module),
            "cuLibraryLoadFromFile" => Self::File(library),
            "cuModuleLoadData" | "cuModuleLoadDataEx" | "cuModuleLoadFatBinary" => Self::Memory(module),
            "cuLibraryLoadData" => Self::Memory(library),
            "cuModuleUnload" => Self::Unload(module),
            "cuLibraryUnload" => Self::Unload(library),
            "cuLibraryGetModule" => Self::ModuleOfLibrary,
            "cuKernelGetFunction" => Self::FunctionOfKernel,
            _ => return None,
        })
    }

    /// Tells the runtime of a call of the function `name`, which has a `result` at its end.
    ///
    /// # Safety
    /// `parameters` points to the arguments of that call, which is in progress and of this kind.
    pub unsafe fn pass_on(
        self,
        (runtime, driver): (&Runtime, &LibCuda),
        name: &str,
        context: Context,
        parameters: *const c_void,
        result: Option<u32>,
    ) {
        // SAFETY: the arguments that are read all have 8 bytes.
        let word = |index| unsafe { parameters.cast::<usize>().add(index).read() };
        // SAFETY: it is only called when the driver has just written there.
        let given = || unsafe { *(word(0) as *const usize) };
        let loaded = |handle: fn(usize) -> Handle, origin, bytes: Result<&[u8], String>| {
            // A library needs no context.
            let device = driver.current_device().ok().or_else(|| driver.devices().ok()?.into_iter().next());
            let architecture = device.map_or(0, |device| device.architecture);
            let handle = handle(given());
            runtime.after_code_load(Load { call: Some(name), context, handle, origin, bytes, architecture });
        };
        match (self, result) {
            (Self::Unload(handle), None) => runtime.before_code_unload(handle(word(0))),
            (Self::Unload(_), Some(code)) => runtime.after_code_unload(code == 0),
            (_, None | Some(1..)) => {}
            (Self::File(handle), _) => {
                // SAFETY: the driver has just opened the file of this name.
                let path = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(word(1) as _) }.to_bytes()));
                let (origin, bytes) = in_file(path);
                loaded(handle, origin, bytes.as_deref().map_err(String::clone));
            }
            (Self::Memory(handle), _) => {
                // SAFETY: the driver has just accepted the code, and the program's call has not returned.
                let (origin, bytes) = unsafe { in_memory(word(1)) };
                loaded(handle, origin, bytes.ok_or_else(|| "its size cannot be told from its bytes".into()));
            }
            (Self::ModuleOfLibrary, _) => {
                runtime.after_library_module(Library(word(1)), context, Module(given()))
            }
            (Self::FunctionOfKernel, _) => {
                if let Ok(target) = driver.resolve(context, Function(word(1))) {
                    target
                        .library
                        .inspect(|&library| runtime.after_library_module(library, context, target.module));
                }
            }
        }
    }
}

fn in_file(path: &Path) -> (Origin, Result<Vec<u8>, String>) {
    // Opening a pipe once more would wait for ever.
    let bytes = match path.is_file() {
        true => std::fs::read(path).map_err(|error| format!("its file cannot be read: {error}")),
        false => Err("its file cannot be read a second time".into()),
    };
    let path = path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into());
    (Origin::File { path, offset: 0, size: bytes.as_ref().map_or(0, |bytes| bytes.len() as u64) }, bytes)
}

/// The code at `address`, or the fatbin that the CUDA runtime's struct there points to.
///
/// # Safety
/// The driver has accepted it, and it stays as it is for `'a`.
unsafe fn in_memory<'a>(address: usize) -> (Origin, Option<&'a [u8]>) {
    const WRAPPER_BYTES: usize = 16;
    // SAFETY: any code that the driver accepts is longer than this.
    let start = unsafe { std::slice::from_raw_parts(address as *const u8, WRAPPER_BYTES) };
    let address = CodeFormat::wrapped(start).unwrap_or(address);
    let mappings = Mappings::at(address);
    let readable = mappings.readable().unwrap_or(isize::MAX as usize);
    // SAFETY: these bytes are part of the code, and mapped even if its headers are damaged.
    let prefix =
        |size| (size <= readable).then(|| unsafe { std::slice::from_raw_parts(address as *const u8, size) });
    let bytes = CodeFormat::delimit(&prefix);
    (mappings.origin(bytes.unwrap_or_default()), bytes)
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use memmap2::MmapOptions;

    use super::*;

    /// A fatbin without entries, whose header gives it 8 more bytes.
    const FATBIN: [u8; 24] = *b"\x50\xed\x55\xba\x01\0\x10\0\x08\0\0\0\0\0\0\0abcdefgh";

    fn found(start: &[u8]) -> (String, Option<Vec<u8>>) {
        // SAFETY: each test passes 16 bytes or more of mapped memory.
        let (origin, bytes) = unsafe { in_memory(start.as_ptr() as usize) };
        (origin.to_string(), bytes.map(Vec::from))
    }

    fn memory(start: &[u8], size: usize) -> String {
        format!("memory://{}#offset={:p}&size={size}", std::process::id(), start.as_ptr())
    }

    #[test]
    fn code_is_in_a_file_only_while_the_file_has_its_bytes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().canonicalize().unwrap().join("a b");
        fs::write(&path, [&[0; 8190][..], &FATBIN, &[7; 100]].concat()).unwrap();
        let (file, mut options) = (File::open(&path).unwrap(), MmapOptions::new());
        // SAFETY: nothing else knows of the file.
        let (fixed, mut own) =
            unsafe { (options.offset(4096).map(&file).unwrap(), options.map_copy(&file).unwrap()) };
        let uri = format!("file://{}/a%20b#offset=8190&size=24", path.parent().unwrap().display());
        let wrapper = [0x1_4662_43b1, fixed[4094..].as_ptr() as u64, 0];
        for start in [&fixed[4094..], &own[4094..], bytemuck::cast_slice(&wrapper)] {
            assert_eq!(found(start), (uri.clone(), Some(FATBIN.into())));
        }
        own[4094 + 20] = b'!';
        assert_eq!(found(&own[4094..]).0, memory(&own[4094..], 24));
        fs::remove_file(&path).unwrap();
        assert_eq!(found(&fixed[4094..]), (memory(&fixed[4094..], 24), Some(FATBIN.into())));
    }

    #[test]
    fn ptx_ends_at_its_zero_and_a_damaged_size_is_not_followed() {
        let ptx = Vec::from(b".version 8.0 .target sm_90\0more");
        assert_eq!(found(&ptx), (memory(&ptx, 26), Some(ptx[..26].into())));
        let mut damaged = Vec::from(FATBIN);
        damaged[14] = 1;
        assert_eq!(found(&damaged), (memory(&damaged, 0), None));
    }

    #[test]
    fn a_named_file_is_read_whole_or_says_why_not() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, FATBIN).unwrap();
        let origin = Origin::File { path: file.path().canonicalize().unwrap(), offset: 0, size: 24 };
        assert_eq!(in_file(file.path()), (origin, Ok(FATBIN.into())));
        assert_eq!(
            in_file(file.path().parent().unwrap()).1,
            Err("its file cannot be read a second time".into())
        );
    }
}
