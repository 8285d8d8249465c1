//! Truncated and mutated files give an error or a result: never a panic, never a huge allocation.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ops::Range;
use std::panic::catch_unwind;

use gpuinst_sass::{Counting, Cubin, ImageKind, Kernel, Refusal, SourceLines, Strategy, images};
use once_cell::sync::Lazy;

use crate::containers::FATBINS;
use crate::support::{Module, compile, count_all, section_range};

/// The files have at most 200 KiB.
const LARGEST_ALLOCATION: usize = 32 << 20;

thread_local!(static LARGEST: Cell<usize> = const { Cell::new(0) });

/// Notes each thread's largest request.
struct Watched;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

#[allow(unsafe_code)]
// SAFETY: every request is passed on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Small, so that most mutations hit what its kernel depends on: a call, a table, variables and lines.
static SMALL: Lazy<[Vec<u8>; 2]> = Lazy::new(|| {
    let source = "__device__ int total;
        __constant__ int steps[4];
        __device__ __noinline__ int half(int x) { return x / 2 + steps[x & 3]; }
        extern \"C\" __global__ void small(int* x) {
            for (int n = *x; n > 1; n = half(n)) switch (n & 3) {
                case 0: total++; break;
                case 1: x[1] = n; break;
                case 2: x[n] *= 3; break;
                case 3: __syncwarp(); break;
            }
        }";
    ["", "-rdc=true"].map(|more| compile(source, &format!("-cubin -arch=sm_90 -lineinfo -jtd 0 {more}")))
});

/// Does all that can be done with `file`, and gives the number of kernels that were rewritten.
fn exercise(file: &[u8]) -> Result<usize, Refusal> {
    let mut count = 0;
    for image in images(file)? {
        let bytes = image.bytes()?;
        if image.kind != ImageKind::Cubin {
            continue;
        }
        let cubin = Cubin::parse(&bytes)?;
        for info in cubin.kernels()? {
            gpuinst_sass::demangle(&info.name);
            let Ok(kernel) = Kernel::decode(&cubin, &info.name) else { continue };
            if let Ok(lines) = SourceLines::read(&cubin, &kernel) {
                kernel.instructions().iter().for_each(|instruction| _ = lines.of(instruction));
            }
            for strategy in [Strategy::Fastest, Strategy::Spill] {
                count += usize::from(count_all(&cubin, &kernel, Counting::default(), strategy).is_ok());
            }
        }
    }
    Ok(count)
}

/// Whether `file` could be read. `what` says how to make it again.
fn survives(file: &[u8], what: &dyn std::fmt::Debug) -> bool {
    LARGEST.set(0);
    let outcome = catch_unwind(|| exercise(file)).unwrap_or_else(|_| panic!("a panic after {what:x?}"));
    assert!(LARGEST.get() <= LARGEST_ALLOCATION, "{} bytes were allocated after {what:x?}", LARGEST.get());
    outcome.is_ok()
}

/// Changes up to three places within `range` of `file`, `rounds` times over.
fn mutate(file: &[u8], range: Range<usize>, rounds: usize) {
    assert!(exercise(file).unwrap() > 0);
    // Xorshift, so that a failure repeats.
    let mut state = 0x2545_f491_4f6c_dd1d_u64;
    let mut below = |limit: usize| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state >> 16) as usize % limit
    };
    for _ in 0..rounds {
        let (mut changed, mut edits) = (file.to_vec(), Vec::new());
        for _ in 0..=below(3) {
            let at = range.start + below(range.len());
            let (byte, length) = match below(5) {
                0 => (file[at] ^ 1 << below(8), 1),
                1 => (below(256) as u8, 1),
                2 => (below(32) as u8, 1),
                _ => ([0, 0xff][below(2)], 1 << below(4)),
            };
            changed[at..file.len().min(at + length)].fill(byte);
            edits.push((at, byte, length));
        }
        survives(&changed, &edits);
    }
}

#[test]
fn a_file_that_is_cut_anywhere_is_an_error() {
    for file in FATBINS.iter().chain(&*SMALL) {
        for length in 0..file.len() {
            assert!(!survives(&file[..length], &length), "{length} of {} bytes were read", file.len());
        }
    }
}

#[test]
fn no_field_of_a_cubin_does_harm_with_an_extreme_value() {
    for cubin in &*SMALL {
        for value in [0, i32::MAX as u32, u32::MAX] {
            let read = (0..cubin.len() / 4).filter(|cell| {
                let mut changed = cubin.clone();
                changed[4 * cell..][..4].copy_from_slice(&value.to_le_bytes());
                survives(&changed, &(4 * cell, value))
            });
            assert!((1..cubin.len() / 4).contains(&read.count()), "some are errors, and some harmless");
        }
    }
}

#[test]
fn mutated_cubins_do_no_harm() {
    for cubin in &*SMALL {
        mutate(cubin, 0..cubin.len(), 8000);
        for section in [".debug_line", ".symtab", ".nv.info.small", ".text.small"] {
            mutate(cubin, section_range(cubin, section), 1000);
        }
        mutate(cubin, 0..64, 500);
    }
    for module in ["control", "control_linked"] {
        let cubin = &Module::named(module).bytes;
        mutate(cubin, 0..cubin.len(), 100);
    }
}

#[test]
fn mutated_fatbins_do_no_harm() {
    for fatbin in &*FATBINS {
        mutate(fatbin, 0..fatbin.len(), 1500);
        mutate(fatbin, 0..160, 1500);
    }
}
