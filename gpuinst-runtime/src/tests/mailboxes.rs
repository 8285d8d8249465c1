//! A kernel that has no room for another parameter learns of its counters through a mailbox.

use super::rig::cubins::{FULL, length_in};
use super::rig::{ONE_WARP, Outcome, Program};
use crate::reason::Reason;
use gpuinst_cuda::{Function, Module, Stream};

/// No kernel is tuned, so all the rewritten modules are copies of one form.
fn started() -> (Program, Module, Function) {
    let program = Program::start(&[("GPUINST_STRATEGY", "direct")]);
    let module = program.load(&FULL);
    let kernel = program.kernel_in(module, "full");
    (program, module, kernel)
}

/// How often each launch of `full` has executed its instructions, by the launches' numbers.
fn counts(outcome: &Outcome) -> Vec<u64> {
    let (mut totals, length) = (outcome.totals(), length_in(&FULL, "full"));
    totals.retain(|total| outcome.launches.iter().any(|it| it.record.number == total.0 && it.name == "full"));
    totals.sort();
    assert!(totals.iter().all(|total| total.1.is_multiple_of(length)));
    totals.iter().map(|total| total.1 / length).collect()
}

#[test]
fn launches_from_several_threads_on_one_stream_keep_their_own_counts() {
    let (program, _, kernel) = started();
    let stream = program.stream();
    program.launch_kernel(kernel, ONE_WARP, stream, 1);
    // The other thread's launch comes between the write to the mailbox and the launch that it is for.
    let other = || program.launch_kernel(kernel, ONE_WARP, stream, 3);
    let between = || std::thread::scope(|scope| drop(scope.spawn(other)));
    assert_eq!(program.launch_around((kernel, ONE_WARP, stream), 2, between), 0);
    (4..=100).for_each(|count| program.launch_kernel(kernel, ONE_WARP, stream, count));
    assert_eq!(program.gpu().rewritten_modules(), 4);
    assert_eq!(counts(&program.finish()), Vec::from_iter(1..=100));
}

#[test]
fn a_launch_runs_unchanged_if_all_copies_are_taken_by_launches_that_do_not_finish() {
    let (program, _, kernel) = started();
    program.launch_kernel(kernel, ONE_WARP, Stream::LEGACY, 1);
    program.settle();
    let streams = [(); 5].map(|()| program.stream());
    let gates = streams.map(|stream| program.gpu().hold(stream));
    streams
        .iter()
        .zip(2..)
        .for_each(|(&stream, count)| program.launch_kernel(kernel, ONE_WARP, stream, count));
    gates.into_iter().rev().for_each(|gate| program.gpu().open(gate));
    let outcome = program.finish();
    assert_eq!((counts(&outcome), outcome.runs.len()), (vec![1, 2, 3, 4, 5], 6));
    assert_eq!(outcome.skipped(), [(&*Reason::GpuBusy.to_string(), 1)]);
}

#[test]
fn each_graph_node_keeps_a_copy_that_gets_the_programs_constants() {
    let (program, module, kernel) = started();
    let (stream, scale) = (program.stream(), program.gpu().variable(module, "scale"));
    let graph = |count| program.capture(stream, || program.launch_kernel(kernel, ONE_WARP, stream, count));
    let execs = [1, 2, 3, 4, 5, 6].map(|count| program.instantiate(graph(count), 0));
    for round in 0..4 {
        program.gpu().set_cell(scale, round);
        execs.iter().for_each(|&exec| program.replay(exec, stream));
        program.launch_kernel(kernel, ONE_WARP, stream, 7);
    }
    assert_eq!(program.gpu().rewritten_modules(), 7);
    let outcome = program.finish();
    assert_eq!(counts(&outcome), [1, 2, 3, 4, 5, 6, 7].repeat(4));
    let scales = Vec::from_iter(outcome.runs.iter().map(|run| run.scale));
    assert_eq!(scales, [0, 1, 2, 3].map(|round| [round; 7]).concat());
}

#[test]
fn a_copy_is_not_lent_again_while_a_write_for_a_rejected_replay_is_pending() {
    let (program, _, kernel) = started();
    let [held, free] = [(); 2].map(|()| program.stream());
    let graph = || program.capture(free, || program.launch_kernel(kernel, ONE_WARP, free, 2));
    let [rejected, kept] = [(); 2].map(|()| program.instantiate(graph(), 0));
    program.launch_kernel(kernel, ONE_WARP, free, 1);
    program.launch("small", free, 1);
    program.settle();
    let gate = program.gpu().hold(held);
    program.gpu().rejects_rewritten = true;
    program.replay(rejected, held);
    program.gpu().rejects_rewritten = false;
    // The node's counters must not be where those of the rejected one were.
    let other = program.executable(&[("small", 1)]);
    program.replay(other, free);
    program.replay(kept, free);
    program.gpu().open(gate);
    program.replay(kept, free);
    assert_eq!(counts(&program.finish()), [1, 2, 2]);
}
