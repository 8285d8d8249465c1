//! Results wait for their stream, and streams are left alone when they must be.

use super::rig::Program;
use super::rig::cubins::length;
use crate::cuda::Stream;

/// A program whose kernel `small` is instrumented already, by launch 0, and a stream.
fn warmed_up() -> (Program, Stream) {
    let program = Program::start(&[]);
    program.launch_each(&["small"]);
    program.settle();
    let stream = program.stream();
    (program, stream)
}

/// The results of `small` for these numbers and counts, after that of launch 0.
fn after_the_first(results: &[(u64, u64)]) -> Vec<(u64, u64)> {
    [(0, 1)].iter().chain(results).map(|&(number, count)| (number, count * length("small"))).collect()
}

#[test]
fn a_held_stream_delays_its_own_results_and_no_others() {
    for kind in [Some(Stream::LEGACY), Some(Stream::PER_THREAD), None] {
        let (program, free) = warmed_up();
        let held = kind.unwrap_or_else(|| program.stream());
        let gate = program.gpu().hold(held);
        program.launch("small", held, 10);
        program.launch("small", free, 20);
        program.launch("small", held, 30);
        program.wait_for_all_but(2);
        program.let_the_worker_poll();
        assert_eq!(program.stored_so_far(), [0, 2]);

        program.gpu().open(gate);
        assert_eq!(program.finish().totals(), after_the_first(&[(2, 20), (1, 10), (3, 30)]));
    }
}

#[test]
fn a_stream_that_never_goes_idle_gives_what_it_has_finished() {
    let (program, stream) = warmed_up();
    let first_gate = program.gpu().hold(stream);
    program.launch("small", stream, 10);
    program.let_the_worker_poll();
    program.launch("small", stream, 20);
    let second_gate = program.gpu().hold(stream);
    program.launch("small", stream, 30);

    program.gpu().open(first_gate);
    program.wait_for_all_but(1);
    program.let_the_worker_poll();
    assert_eq!(program.stored_so_far(), [0, 1, 2]);
    program.gpu().open(second_gate);
    assert_eq!(program.finish().totals(), after_the_first(&[(1, 10), (2, 20), (3, 30)]));
}

#[test]
fn a_stream_is_not_queried_during_its_capture() {
    let (program, stream) = warmed_up();
    let gate = program.gpu().hold(stream);
    program.launch("small", stream, 10);
    program.capture(stream, || {
        program.gpu().open(gate);
        program.let_the_worker_poll();
    });
    assert_eq!(program.gpu().offences, [""; 0]);
    assert_eq!(program.finish().totals(), after_the_first(&[(1, 10)]));
}

#[test]
fn a_kernel_is_instrumented_without_disturbing_another_streams_capture() {
    let (program, stream) = warmed_up();
    program.capture(stream, || program.launch("large", Stream::LEGACY, 10));
    assert_eq!(program.finish().totals()[1], (1, 10 * length("large")));
}

#[test]
fn a_destroyed_stream_is_not_queried_and_not_taken_for_the_heir_of_its_handle() {
    let (program, stream) = warmed_up();
    let gate = program.gpu().hold(stream);
    program.launch("small", stream, 10);
    program.destroy_stream(stream);
    program.let_the_worker_poll();

    assert_eq!(program.stream(), stream);
    program.launch("small", stream, 20);
    program.wait_for_all_but(1);
    program.gpu().open(gate);
    assert_eq!(program.finish().totals(), after_the_first(&[(2, 20), (1, 10)]));
}
