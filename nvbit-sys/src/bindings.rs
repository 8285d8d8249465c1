// Generated from bridge/bridge.h by tests/bindings.rs.

pub const GPUINST_BRIDGE_SYMBOL: &::core::ffi::CStr = c"gpuinst_bridge_v1";
pub const GPUINST_VALUE_INDIRECT: gpuinst_value = 1;
pub const GPUINST_VALUE_STRIDE_AT: gpuinst_value = 49;
pub const GPUINST_VALUE_LINE_BYTES: gpuinst_value = 128;
pub const GPUINST_VALUE_SETS_AT: gpuinst_value = 60;
pub type gpuinst_value = ::core::ffi::c_uint;
pub const GPUINST_COUNT_THREADS: gpuinst_count = 1;
pub const GPUINST_COUNT_NEGATED: gpuinst_count = 2;
pub type gpuinst_count = ::core::ffi::c_uint;
pub const GPUINST_KIND_PLAIN: gpuinst_kind = 0;
pub const GPUINST_KIND_HOLDS: gpuinst_kind = 1;
pub const GPUINST_KIND_PREDICATES: gpuinst_kind = 2;
pub const GPUINST_KIND_WORD: gpuinst_kind = 3;
pub const GPUINST_KIND_SUM: gpuinst_kind = 4;
pub const GPUINST_KIND_LATE_SUM: gpuinst_kind = 5;
pub const GPUINST_KIND_ADDRESS: gpuinst_kind = 6;
pub const GPUINST_KIND_SHORT_ADDRESS: gpuinst_kind = 7;
pub const GPUINST_KIND_LIST: gpuinst_kind = 8;
pub type gpuinst_kind = ::core::ffi::c_uint;
pub const GPUINST_DESCRIPTION_KIND_BITS: gpuinst_description = 4;
pub const GPUINST_DESCRIPTION_RESULT_AT: gpuinst_description = 52;
pub const GPUINST_DESCRIPTION_UNIFORM_AT: gpuinst_description = 60;
pub type gpuinst_description = ::core::ffi::c_uint;
pub const GPUINST_SOURCE_CONSTANT32: gpuinst_source = 0;
pub const GPUINST_SOURCE_CONSTANT64: gpuinst_source = 1;
pub const GPUINST_SOURCE_REGISTER: gpuinst_source = 2;
pub const GPUINST_SOURCE_UNIFORM_REGISTER: gpuinst_source = 3;
pub const GPUINST_SOURCE_PREDICATE: gpuinst_source = 4;
pub const GPUINST_SOURCE_UNIFORM_PREDICATE: gpuinst_source = 5;
pub const GPUINST_SOURCE_PREDICATES: gpuinst_source = 6;
pub const GPUINST_SOURCE_BANK: gpuinst_source = 7;
pub const GPUINST_SOURCE_LAUNCH: gpuinst_source = 8;
pub type gpuinst_source = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Copy, Clone, PartialEq)]
pub struct gpuinst_argument {
    pub value: u64,
    pub source: gpuinst_source,
    pub is_variadic: u32,
}
pub type gpuinst_visitor = ::core::option::Option<
    unsafe extern "C" fn(
        state: *mut ::core::ffi::c_void,
        handle: usize,
        offset: u32,
        text: *const ::core::ffi::c_char,
    ),
>;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct gpuinst_bridge {
    pub driver_function: ::core::option::Option<
        unsafe extern "C" fn(id: u32) -> *const ::core::ffi::c_char,
    >,
    pub adopt_thread: ::core::option::Option<unsafe extern "C" fn()>,
    pub dump_cubin: ::core::option::Option<
        unsafe extern "C" fn(
            context: usize,
            function: usize,
            path: *const ::core::ffi::c_char,
        ),
    >,
    pub related: ::core::option::Option<
        unsafe extern "C" fn(
            context: usize,
            kernel: usize,
            visit: gpuinst_visitor,
            state: *mut ::core::ffi::c_void,
        ),
    >,
    pub instructions: ::core::option::Option<
        unsafe extern "C" fn(
            context: usize,
            function: usize,
            visit: gpuinst_visitor,
            state: *mut ::core::ffi::c_void,
        ),
    >,
    pub insert_call: ::core::option::Option<
        unsafe extern "C" fn(
            instruction: usize,
            is_after: u32,
            name: *const ::core::ffi::c_char,
            arguments: *const gpuinst_argument,
            count: u32,
        ),
    >,
    pub remove: ::core::option::Option<unsafe extern "C" fn(instruction: usize)>,
    pub enable: ::core::option::Option<
        unsafe extern "C" fn(context: usize, kernel: usize, is_on: u32),
    >,
    pub set_value: ::core::option::Option<
        unsafe extern "C" fn(
            context: usize,
            kernel: usize,
            value: u64,
            stream: usize,
            node: u64,
        ),
    >,
    pub shape: ::core::option::Option<
        unsafe extern "C" fn(context: usize, kernel: usize, shape: *mut u32),
    >,
    pub address: ::core::option::Option<
        unsafe extern "C" fn(context: usize, function: usize) -> u64,
    >,
}
