//! A busy kernel with many counters is instrumented a second time, and its counts stay the same.

use super::rig::Program;
use super::rig::cubins::length;
use crate::cuda::Stream;

/// So many executions of each instruction that one launch is worth tuning for.
const HOT: u64 = 1 << 30;

/// Has `launch` launch `name` three times with `count`. Gives how many rewritten forms of it ran.
fn forms(program: Program, name: &str, count: u64, launch: impl Fn(&Program)) -> usize {
    for _ in 0..3 {
        launch(&program);
        program.settle();
    }
    let loaded = program.gpu().rewritten_modules();
    let outcome = program.finish();
    assert_eq!(outcome.totals(), [0, 1, 2].map(|number| (number, count * length(name))));
    assert_eq!(outcome.runs.chunk_by(|a, b| a.function == b.function).count(), loaded);
    loaded
}

#[test]
fn only_a_kernel_that_is_busy_and_has_many_counters_is_tuned() {
    for (name, count, expected) in [("busy", HOT, 2), ("busy", 100, 1), ("small", HOT, 1)] {
        let launch = |program: &Program| program.launch(name, Stream::LEGACY, count);
        assert_eq!(forms(Program::start(&[]), name, count, launch), expected, "{name} {count}");
    }
}

#[test]
fn a_graph_node_moves_to_the_tuned_form() {
    let program = Program::start(&[]);
    let exec = program.executable(&[("busy", HOT)]);
    assert_eq!(forms(program, "busy", HOT, |program| program.replay(exec, Stream::LEGACY)), 2);
}

#[test]
fn tuning_is_put_off_while_a_kernel_does_not_finish() {
    let program = Program::start(&[]);
    let stuck = program.stream();
    let launch = |program: &Program| {
        program.launch("busy", Stream::LEGACY, HOT);
        program.gpu().hold(stuck);
    };
    assert_eq!(forms(program, "busy", HOT, launch), 1);
}
