//! The pool grows with need while the GPU has room, and shrinks when the program needs that room.

use std::sync::mpsc;

use super::rig::cubins::length;
use super::rig::{CONTEXT, ONE_WARP, Program, to};
use crate::context::{POOL_BYTES, SEGMENT_BYTES};
use gpuinst_api::{Init, Result, Tool};
use gpuinst_cuda::attribute::LOCAL_SIZE_BYTES;
use gpuinst_cuda::{Driver, Shape, Stream};

const WARPS: u64 = 1 << 14;
const WIDE: Shape = Shape { grid: [WARPS as u32, 1, 1], ..ONE_WARP };
/// So many wide launches take a segment or more, at 256 sets of a cache line each.
const SEGMENT_FULL: usize = SEGMENT_BYTES / (256 * 128);

/// A program that has launched `small`, and how many allocations it has by then.
fn started() -> (Program, usize) {
    let program = Program::start(&[("GPUINST_FORMAT", "none")]);
    program.launch_each(&["small"]);
    program.settle();
    let allocations = program.gpu().allocations;
    (program, allocations)
}

/// Has so many wide launches in flight at once, and waits for their results.
fn queue_up(program: &Program, launches: usize) {
    let gate = program.gpu().hold(Stream::LEGACY);
    for number in 1..=launches {
        program.launch_kernel(program.kernel("small"), WIDE, Stream::LEGACY, WARPS);
        if number % 64 == 0 {
            program.let_the_worker_poll();
        }
    }
    program.gpu().open(gate);
    program.settle();
}

#[test]
fn the_pool_starts_with_one_segment_and_grows_only_for_launches_that_queue_up() {
    let (program, first) = started();
    // The other is the worker's buffer on the host.
    assert_eq!(first, 2);
    (0..SEGMENT_FULL / 16).for_each(|_| queue_up(&program, 32));
    assert_eq!(program.gpu().allocations, first);

    let most = POOL_BYTES / SEGMENT_BYTES;
    queue_up(&program, most * SEGMENT_FULL / 2);
    assert_eq!(program.gpu().allocations, first + most - 1);
    let totals = program.finish().totals();
    assert!(totals[1..].iter().all(|result| result.1 == WARPS * length("small")));
    assert_eq!(totals.len(), 1 + (2 + most / 2) * SEGMENT_FULL);
}

#[test]
fn launches_go_on_while_the_gpu_is_full_or_an_allocation_of_ours_waits() {
    let (program, first) = started();
    program.gpu().is_full = true;
    queue_up(&program, SEGMENT_FULL);
    assert_eq!(program.gpu().allocations, first);

    let (done, waiting) = mpsc::channel();
    program.gpu().before_alloc = Some(Box::new(move || waiting.recv().unwrap()));
    program.gpu().is_full = false;
    let gate = program.gpu().hold(Stream::LEGACY);
    (0..SEGMENT_FULL)
        .for_each(|_| program.launch_kernel(program.kernel("small"), WIDE, Stream::LEGACY, WARPS));
    done.send(()).unwrap();
    program.gpu().open(gate);
    assert_eq!(program.finish().totals().len(), 1 + 2 * SEGMENT_FULL);
}

#[test]
fn an_allocation_that_would_not_fit_gets_our_idle_memory_and_our_stack() {
    let (program, first) = started();
    queue_up(&program, SEGMENT_FULL);
    let (before, context) = (program.gpu().allocations, program.context().unwrap());
    let _call = program.make_current();
    context.resources().unwrap().memory.reserve_stack(1200);
    program.lifecycle().before_allocation(CONTEXT, 40 << 30);
    let held = || (program.driver.stack_limit().unwrap(), program.gpu().allocations);
    assert_eq!(held(), (1200, before));

    // The program's own kernel would have raised the limit too.
    program.driver.set_attribute(program.kernel("small"), LOCAL_SIZE_BYTES, 1100).unwrap();
    program.lifecycle().before_allocation(CONTEXT, 80 << 30);
    assert_eq!(held(), (1100, first));
    assert!(before > first);
    program.launch_each(&["small"]);
    program.settle();
    assert_eq!(program.stored_so_far().len(), SEGMENT_FULL + 2);
}

#[test]
fn a_stack_that_a_launch_has_brought_back_is_given_up_again() {
    let (program, _) = started();
    let (context, _call) = (program.context().unwrap(), program.make_current());
    context.resources().unwrap().memory.reserve_stack(1200);
    for _ in 0..2 {
        program.lifecycle().before_allocation(CONTEXT, 80 << 30);
        assert_eq!(program.driver.stack_limit(), Ok(1024));
        // As the driver does for a kernel that needs it.
        program.driver.set_stack_limit(1200).unwrap();
    }
}

struct Checker;

impl Tool for Checker {
    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        init.findings();
        Ok(())
    }
}

/// What the program is told if the driver says that so many bytes are `free`.
fn told_free(program: &Program, mut free: u64) -> u64 {
    let mut total = 80_u64 << 30;
    program.call("cuMemGetInfo_v2", &[to(&mut free), to(&mut total)]);
    assert_eq!(total, 80 << 30);
    free
}

#[test]
fn under_a_check_the_program_is_not_told_of_the_memory_that_a_larger_stack_would_take() {
    assert_eq!(told_free(&started().0, 1 << 30), 1 << 30);
    let program = Program::with_tool(Checker);
    assert_eq!([1 << 30, 8 << 20].map(|free| told_free(&program, free)), [(1024 - 132) << 20, 0]);
    program.call("cuMemGetInfo_v2", &[0, 0]);

    // What the stack has taken by now is not withheld again.
    let (context, _call) = (program.context().unwrap(), program.make_current());
    context.resources().unwrap().memory.reserve_stack(1024 + 256);
    assert_eq!(told_free(&program, (1024 - 66) << 20), (1024 - 132) << 20);
    context.resources().unwrap().memory.reserve_stack(2048);
    assert_eq!(told_free(&program, 8 << 20), 8 << 20);
}

#[test]
fn graphs_get_more_memory_while_the_gpu_has_room() {
    let (program, _) = started();
    let stream = program.stream();
    let launch = |_| program.launch_kernel(program.kernel("busy"), WIDE, stream, WARPS);
    let exec = program.instantiate(program.capture(stream, || (0..400).for_each(launch)), 0);
    // Half of the one segment is kept for launches.
    program.gpu().is_full = true;
    program.replay(exec, Stream::LEGACY);
    program.gpu().is_full = false;
    program.replay(exec, Stream::LEGACY);

    let outcome = program.finish();
    let [("the GPU has no room for the counters of its graph", 100..400)] = outcome.skipped()[..] else {
        panic!("{}", outcome.account)
    };
    let second = Vec::from_iter(outcome.totals().into_iter().filter(|result| result.0 > 400));
    assert_eq!(second, Vec::from_iter((401..801).map(|number| (number, WARPS * length("busy")))));
}
