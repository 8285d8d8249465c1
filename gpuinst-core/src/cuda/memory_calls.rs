//! Turns the driver calls that make and end allocations into calls of the runtime.
//!
//! An argument that is changed before a call is put back after it, for whoever hears of the call next.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};

use super::meaning::base_name;
use super::memory::MemoryDriver;
use super::{Context, Library, Module, Stream};
use crate::AllocationKind::{
    self, Graph, Imported, Managed, Mapped, Pinned, Pitched, Plain, Pool, Registered,
};
use crate::runtime::Runtime;
use crate::runtime::allocations::{Freeing, New, Owner};

const REGISTERED_READ_ONLY: u32 = 8;
const READ_WRITE: u32 = 3;
const RANGE_SIZE: u32 = 12;
/// `CUgraphNodeParams` has its type first, and that type's struct at this offset.
const ALLOCATION_NODE: u32 = 10;
const NODE_PARAMS: u64 = 16;
/// Where `CUDA_MEM_ALLOC_NODE_PARAMS` has the size, which the address follows.
const NODE_BYTES: u64 = 104;

/// What a driver function does to memory. A number is the index of an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// Gives an address through its first argument, for the size in its second.
    Alloc(AllocationKind),
    AllocPitch,
    AllocAsync {
        stream: usize,
    },
    Register,
    /// Gives an address, of which the driver knows the size.
    Import,
    ImportExternal,
    ImportGraphics,
    Map,
    SetAccess,
    AllocationNode,
    Node {
        params: usize,
    },
    ModuleVariable,
    LibraryVariable,
    /// Takes what an allocation was made as.
    Free,
    FreeAsync,
    Unmap,
    UnmapGraphics,
    /// These tell the size of an allocation.
    AddressRange,
    Attribute,
    Attributes,
}

/// A driver function that concerns allocations.
#[derive(Clone, Copy, Debug)]
pub struct MemoryMeaning {
    kind: Kind,
    default_stream: Stream,
}

impl MemoryMeaning {
    /// `None` for a function that `runtime` need not see.
    pub fn of(name: &str, runtime: &Runtime) -> Option<Self> {
        let has_guards = runtime.tracking()?.guard_bytes > 0;
        // The first versions of these have addresses of 32 bits.
        let is_wide = name.contains("_v2");
        let kind = match base_name(name) {
            "cuMemAlloc" if is_wide => Kind::Alloc(Plain),
            "cuMemAllocManaged" => Kind::Alloc(Managed),
            "cuMemAllocHost" if is_wide => Kind::Alloc(Pinned),
            "cuMemHostAlloc" => Kind::Alloc(Pinned),
            "cuMemAllocPitch" if is_wide => Kind::AllocPitch,
            "cuMemAllocAsync" => Kind::AllocAsync { stream: 2 },
            "cuMemAllocFromPoolAsync" => Kind::AllocAsync { stream: 3 },
            "cuMemHostRegister" => Kind::Register,
            "cuIpcOpenMemHandle" | "cuMemPoolImportPointer" => Kind::Import,
            "cuExternalMemoryGetMappedBuffer" => Kind::ImportExternal,
            "cuGraphicsResourceGetMappedPointer" if is_wide => Kind::ImportGraphics,
            "cuMemMap" => Kind::Map,
            "cuMemSetAccess" => Kind::SetAccess,
            "cuGraphAddMemAllocNode" => Kind::AllocationNode,
            "cuGraphAddNode" => Kind::Node { params: 4 + usize::from(is_wide) },
            "cuModuleGetGlobal" if is_wide => Kind::ModuleVariable,
            "cuLibraryGetGlobal" | "cuLibraryGetManaged" => Kind::LibraryVariable,
            "cuMemFree" if is_wide => Kind::Free,
            "cuMemFreeHost" | "cuMemHostUnregister" | "cuIpcCloseMemHandle" => Kind::Free,
            "cuMemFreeAsync" => Kind::FreeAsync,
            "cuMemUnmap" => Kind::Unmap,
            "cuGraphicsUnmapResources" => Kind::UnmapGraphics,
            "cuMemGetAddressRange" if is_wide && has_guards => Kind::AddressRange,
            "cuPointerGetAttribute" if has_guards => Kind::Attribute,
            "cuPointerGetAttributes" if has_guards => Kind::Attributes,
            _ => return None,
        };
        let default_stream = if name.ends_with("_ptsz") { Stream::PER_THREAD } else { Stream::LEGACY };
        Some(Self { kind, default_stream })
    }
}

/// What a thread carries from the start of a call to its end.
#[derive(Default)]
struct Carried {
    /// The index of an argument that was changed, and what the program had passed.
    changed: Option<(usize, u64)>,
    freeing: Option<Freeing>,
}

thread_local! {
    /// Leaked, so that it has no destructor: programs free memory from their own destructors.
    static CARRIED: &'static Cell<Carried> = Box::leak(Box::default());
    /// Where the driver writes a size that the program has not asked for.
    static SIZE: Cell<u64> = const { Cell::new(0) };
}

/// A driver call in progress.
pub struct MemoryCall<'a> {
    pub meaning: MemoryMeaning,
    pub runtime: &'a Runtime,
    pub memory: &'a dyn MemoryDriver,
    pub context: Context,
}

/// The arguments of a call, each of which starts 8 bytes after the one before.
#[derive(Clone, Copy)]
struct Arguments(*mut u64);

impl Arguments {
    fn word(self, index: usize) -> u64 {
        // SAFETY: each caller names an argument of 8 bytes that the functions of its kind have.
        unsafe { self.0.add(index).read() }
    }

    fn int(self, index: usize) -> u32 {
        // SAFETY: the same, for one of 4 bytes.
        unsafe { self.0.add(index).cast::<u32>().read() }
    }

    /// Gives what was there.
    fn replace(self, index: usize, value: u64) -> u64 {
        // SAFETY: as in `word`.
        unsafe { self.0.add(index).replace(value) }
    }

    /// What lies `offset` bytes into what an argument points to, unless that is null.
    fn field<T>(self, index: usize, offset: u64) -> Option<T> {
        // SAFETY: this is only called once the driver has read or written the same place.
        (self.word(index) != 0).then(|| unsafe { ((self.word(index) + offset) as *const T).read_unaligned() })
    }

    /// What a call that has succeeded wrote through an argument.
    fn given(self, index: usize) -> Option<u64> {
        self.field(index, 0)
    }
}

impl MemoryCall<'_> {
    /// Tells the runtime of the start of the call, or of its end if it has a `result`.
    ///
    /// # Safety
    /// `parameters` points to the arguments of a call, now in progress, that has this meaning.
    pub unsafe fn pass_on(&self, parameters: *mut c_void, result: Option<u32>) {
        let arguments = Arguments(parameters.cast());
        let Some(code) = result else { return CARRIED.with(|carried| carried.set(self.before(arguments))) };
        let Carried { changed, freeing } = CARRIED.with(|carried| carried.take());
        let added = changed.map_or(0, |(index, own)| arguments.replace(index, own).wrapping_sub(own));
        if let Some(freeing) = freeing {
            self.runtime.after_free(self.memory, freeing, code == 0);
        } else if code == 0 {
            self.after_success(arguments, added);
        }
    }

    fn stream(&self, stream: u64) -> Stream {
        if stream == 0 { self.meaning.default_stream } else { Stream(stream as usize) }
    }

    fn before(&self, arguments: Arguments) -> Carried {
        let (runtime, word) = (self.runtime, |index| arguments.word(index));
        let change = |index, value| (value != word(index)).then(|| (index, arguments.replace(index, value)));
        let lengthen = |index, more| Carried { changed: change(index, word(index) + more), freeing: None };
        let guard = |kind, bytes| runtime.guard_for(self.memory, kind, bytes);
        match self.meaning.kind {
            Kind::Alloc(kind) => lengthen(1, guard(kind, word(1))),
            Kind::AllocPitch => {
                lengthen(3, guard(Pitched, word(2).saturating_mul(word(3))).div_ceil(word(2).max(1)))
            }
            Kind::AllocAsync { stream } if !runtime.is_captured(self.stream(word(stream))) => {
                lengthen(1, guard(Pool, word(1)))
            }
            Kind::Free => {
                let (freeing, instead) = runtime.before_free(self.context, word(0));
                Carried { changed: change(0, instead), freeing }
            }
            Kind::FreeAsync => {
                let (freeing, instead) =
                    runtime.before_free_async(self.context, word(0), self.stream(word(1)));
                Carried { changed: change(0, instead), freeing }
            }
            Kind::ModuleVariable | Kind::LibraryVariable if word(0) != 0 && word(1) == 0 => {
                Carried { changed: change(1, SIZE.with(Cell::as_ptr) as u64), freeing: None }
            }
            _ => Carried::default(),
        }
    }

    /// `added` is how much an argument was raised by.
    fn after_success(&self, arguments: Arguments, added: u64) -> Option<()> {
        let (runtime, word, given) =
            (self.runtime, |index| arguments.word(index), |index| arguments.given(index));
        let of_host = |kind, host, bytes| {
            let address = self.memory.device_address(host).unwrap_or(host);
            New { handle: host, ..New::of(kind, address, bytes) }
        };
        let node =
            |index, at| Some(New::of(Graph, arguments.field(index, at + 8)?, arguments.field(index, at)?));
        let variable = |owner| {
            // SAFETY: the driver has just found the variable by this string.
            let name = unsafe { CStr::from_ptr(word(3) as *const c_char) }.to_str().ok()?;
            Some(New::variable(name, given(0)?, given(1).unwrap_or(SIZE.get()), owner))
        };
        let new = match self.meaning.kind {
            Kind::Alloc(Pinned) => New { padding: added, ..of_host(Pinned, given(0)?, word(1)) },
            Kind::Alloc(kind) => New { padding: added, ..New::of(kind, given(0)?, word(1)) },
            Kind::AllocPitch => {
                New { padding: given(1)? * added, ..New::of(Pitched, given(0)?, given(1)? * word(3)) }
            }
            Kind::AllocAsync { stream } => match self.stream(word(stream)) {
                stream if runtime.is_captured(stream) => New::of(Graph, given(0)?, word(1)),
                stream => New { padding: added, stream: Some(stream), ..New::of(Pool, given(0)?, word(1)) },
            },
            Kind::Register => New {
                is_writable: arguments.int(2) & REGISTERED_READ_ONLY == 0,
                ..of_host(Registered, word(0), word(1))
            },
            Kind::Import => New::of(Imported, given(0)?, self.memory.range_of(given(0)?)?.end - given(0)?),
            Kind::ImportExternal => New::of(Imported, given(0)?, arguments.field(2, 8)?),
            Kind::ImportGraphics => New { handle: word(2), ..New::of(Imported, given(0)?, given(1)?) },
            Kind::Map => New { is_writable: false, ..New::of(Mapped, word(0), word(1)) },
            Kind::AllocationNode => node(4, NODE_BYTES)?,
            Kind::Node { params } if arguments.field(params, 0) == Some(ALLOCATION_NODE) => {
                node(params, NODE_PARAMS + NODE_BYTES)?
            }
            Kind::ModuleVariable => {
                variable(Owner { module: Some(Module(word(2) as usize)), library: None })?
            }
            Kind::LibraryVariable => {
                variable(Owner { module: None, library: Some(Library(word(2) as usize)) })?
            }
            _ => return self.after_other(arguments),
        };
        runtime.after_alloc(self.context, new);
        Some(())
    }

    /// After a call that has succeeded and made nothing.
    fn after_other(&self, arguments: Arguments) -> Option<()> {
        let (runtime, word) = (self.runtime, |index| arguments.word(index));
        // The program is told the size that it asked for.
        let shorten = |size: u64, address| {
            if let Some(allocation) = runtime.allocations.holding(address).filter(|_| size != 0) {
                // SAFETY: the driver has just written a size there.
                let size = unsafe { &mut *(size as *mut u64) };
                if *size == allocation.bytes + allocation.padding {
                    *size = allocation.bytes;
                }
            }
        };
        match self.meaning.kind {
            Kind::SetAccess => {
                let writes = (0..word(3)).any(|index| arguments.field(2, 12 * index + 8) == Some(READ_WRITE));
                runtime.allocations.set_writable(word(0)..word(0) + word(1), writes);
            }
            Kind::Unmap => runtime.after_unmap(word(0)..word(0) + word(1)),
            Kind::UnmapGraphics => {
                for index in 0..arguments.int(0).into() {
                    let (freeing, _) = runtime.before_free(self.context, arguments.field(1, 8 * index)?);
                    freeing.into_iter().for_each(|freeing| runtime.after_free(self.memory, freeing, true));
                }
            }
            Kind::AddressRange => shorten(word(1), word(2)),
            Kind::Attribute if arguments.int(1) == RANGE_SIZE => shorten(word(0), word(2)),
            Kind::Attributes => {
                let mut indices = 0..arguments.int(0).into();
                let index = indices.find(|index| arguments.field(1, 4 * index) == Some(RANGE_SIZE))?;
                shorten(arguments.field(2, 8 * index)?, word(3));
            }
            _ => {}
        }
        Some(())
    }
}
