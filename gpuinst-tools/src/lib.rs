//! Links the stock tools into one library, so that they share one runtime.
//!
//! The file name by which the library is loaded, `lib<TOOL>.so`, chooses the tool.

use accelsim_trace as _;
use bb_count as _;
use bb_trace as _;
use branch_divergence as _;
use code_objects as _;
use fault_inject as _;
use flop_count as _;
use hang_check as _;
use initcheck as _;
use instr_count as _;
use kernel_dump as _;
use mem_profile as _;
use mem_trace as _;
use memcheck as _;
use nan_check as _;
use opcode_hist as _;
use pc_sample as _;
use profile as _;
use racecheck as _;
use reg_trace as _;
use thread_time as _;

/// What a launch allocates, the worker frees. With the C library's heap that takes a lock which the program needs too.
/// A debug build keeps that heap, since the tests find leaks by its figures.
#[cfg(not(debug_assertions))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
