//! What a row of the table of calls can say.

use std::ffi::c_void;

use super::code::Code;
use super::fields::Field;
use super::launch::Launch;
use super::operands::Operand;
use crate::driver::Driver;
use crate::event::{Effect, Request, Sharing};
use crate::handles::{Context, Function, Module, Stream};

/// When a row counts. The first four always do. The others are frequent calls that only some tools need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// A later version of it is a [`Request::UnknownLaunch`].
    Launches,
    /// A later version of it is a [`Request::UnknownChange`].
    ExecChanges,
    /// Graphs, captures, contexts, loads, kernels' attributes, the profiler's calls and allocations of device memory.
    Always,
    /// Questions about a kernel, which matter only when they load its module. Unless this topic is asked for, they
    /// need not be heard while they load nothing.
    Queries,
    /// [`Request::Synchronize`].
    Synchronization,
    /// [`Effect::Uploaded`].
    Uploads,
    /// All that makes, maps or ends an allocation, gives a variable's address, changes a graph's memory operations, or may
    /// tell the program of a fault.
    Allocations,
    /// The calls that have [`Operands`](crate::Operands).
    Addresses,
    /// What guard bands and a quarantine disturb: arrays, pools, and the calls that give or take an allocation's size.
    Padding,
    /// [`Sharing`], and all that changes memory or takes memory or code away.
    ExclusiveLaunches,
    /// The call that says how much memory is free.
    FreeMemory,
}

/// The arguments of a call in progress.
#[derive(Clone, Copy)]
pub struct Raw {
    pub parameters: *mut c_void,
    pub default_stream: Stream,
}

impl Raw {
    /// The stream that an argument names.
    pub fn stream(self, stream: Stream) -> Stream {
        if stream == Stream(0) { self.default_stream } else { stream }
    }
}

/// Reads one thing from a call of its row's function. The caller promises that it is such a call, and at the point
/// that [`Readers`] names.
pub type Reader<T> = Option<unsafe fn(Raw, ()) -> Option<T>>;
/// One that may ask the driver.
type Asker<T> = Option<unsafe fn(Raw, &dyn Driver) -> Option<T>>;

/// What may have made a call load a module.
pub enum Loader {
    Module(Module),
    Library(crate::handles::Library),
    Kernel(Function),
}

impl Loader {
    pub fn module(self, driver: &dyn Driver, context: Context) -> Option<Module> {
        match self {
            Self::Module(module) => Some(module),
            Self::Library(library) => driver.module_of_library(library).ok(),
            Self::Kernel(kernel) => driver.resolve(context, kernel).ok().map(|target| target.module),
        }
    }
}

/// The things that a row can read.
#[derive(Clone, Copy)]
pub struct Readers {
    // At any time.
    pub launch: Reader<Launch<'static>>,
    pub request: Asker<Request>,
    pub operands: Reader<Vec<Operand>>,
    /// That of the operands.
    pub stream: Reader<Stream>,
    /// The argument that takes padding, and the bytes that one unit of it adds.
    pub size: Reader<(Field, usize)>,
    /// The argument that names what is freed, destroyed or replayed.
    pub handle: Reader<Field>,
    /// A null argument, through which the driver would give a variable's size.
    pub unasked_size: Reader<Field>,

    // Only at the end of a call that has succeeded.
    pub effect: Asker<Effect>,
    pub sharing: Reader<Sharing>,
    pub module: Reader<Loader>,
    pub code: Reader<Code>,
    /// Where the driver has written an allocation's size, and an address in that allocation.
    pub given_size: Reader<(*mut usize, u64)>,
    /// Where it has written how many bytes are free.
    pub given_free: Reader<*mut usize>,
}

pub struct Row {
    /// The function, or its `<name>_params` struct.
    pub label: &'static str,
    pub topic: Topic,
    pub readers: Readers,
}

impl Row {
    pub const READS_NOTHING: Readers = Readers {
        launch: None,
        request: None,
        operands: None,
        stream: None,
        size: None,
        handle: None,
        unasked_size: None,
        effect: None,
        sharing: None,
        module: None,
        code: None,
        given_size: None,
        given_free: None,
    };

    pub fn name(&self) -> &'static str {
        self.label.strip_suffix("_params").unwrap_or(self.label)
    }

    /// If not, it holds for every version of its function.
    pub fn reads_arguments(&self) -> bool {
        self.label.ends_with("_params")
    }
}

/// An array of [`Row`]s. It starts with the names by which they refer to the arguments, the [`Raw`] call and the driver.
macro_rules! rows {
    ($names:tt $($topic:ident: $($function:tt),+ => $readers:tt)*) => {
        [$($($crate::calls::row::rows!(@row $names $topic $function $readers),)+)*]
    };
    (@row $names:tt $topic:ident $function:tt { $($reader:ident: $value:expr),* $(,)? }) => {
        $crate::calls::row::Row {
            label: $crate::calls::row::rows!(@label $function),
            topic: $crate::calls::row::Topic::$topic,
            readers: $crate::calls::row::Readers {
                $($reader: Some($crate::calls::row::rows!(@reader $names $function $value)),)*
                ..$crate::calls::row::Row::READS_NOTHING
            },
        }
    };
    (@label $name:literal) => { $name };
    (@label $params:ident) => { stringify!($params) };
    (@reader ($it:ident, $call:ident, $driver:ident) $name:literal $value:expr) => { |_, _| Some($value) };
    (@reader ($it:ident, $call:ident, $driver:ident) $params:ident $value:expr) => {
        // SAFETY: the promise of `Reader`. A row follows only pointers that the driver has followed or will follow.
        |$call, $driver| unsafe {
            let $it = &mut *$call.parameters.cast::<$params>();
            Some($value)
        }
    };
}
pub(super) use rows;
