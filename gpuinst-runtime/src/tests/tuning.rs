//! Kernels are instrumented again from their profile, and their counts stay the same.

use gpuinst_api::{Finished, Function, Output, Plan, Result, Tool};
use gpuinst_sass::{Counters, Counting, Cubin, Profile, Strategy, rewrite};

use super::rig::cubins::{MAIN, decode, length};
use super::rig::{Program, count_all};
use gpuinst_cuda::Stream;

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
fn without_derived_counts_only_a_busy_kernel_with_many_counters_is_tuned() {
    for (name, count, expected) in [("busy", HOT, 2), ("busy", 100, 1), ("small", HOT, 1)] {
        let launch = |program: &Program| program.launch(name, Stream::LEGACY, count);
        assert_eq!(forms(Program::start(&[]), name, count, launch), expected, "{name} {count}");
    }
}

#[test]
fn counts_are_derived_once_two_launches_have_shown_that_each_warp_starts_once() {
    for name in ["small", "busy"] {
        assert_eq!(forms(Program::start(&[]), name, 1, |program| program.launch(name, Stream::LEGACY, 1)), 2);
    }
}

#[test]
fn a_form_is_replaced_only_if_it_takes_more_atomics_than_predicted() {
    // With a slope, a diverged warp executes the last block, which is the exit, so many more times.
    for (slopes, expected) in [([0; 7], 2), ([0, 0, 0, 0, 2, 2, 0], 3)] {
        let program = Program::start(&[]);
        for slope in slopes {
            program.gpu().slope = slope;
            program.launch("small", Stream::LEGACY, 1);
            program.settle();
        }
        assert_eq!(program.gpu().rewritten_modules(), expected);
        assert_eq!(
            program.finish().totals(),
            Vec::from_iter((0..).zip(slopes.map(|it| it + length("small"))))
        );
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

/// Reports the count of each instruction.
struct Itemized;

impl Tool for Itemized {
    fn after_launch(&self, launch: &Finished, out: &mut Output) -> Result<()> {
        out.histogram("id", (0_u64..).zip(launch.counts().iter().map(|(_, count)| count)))
    }

    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        count_all(function, plan)
    }
}

#[test]
fn each_form_is_read_through_its_own_slots() {
    let (cubin, kernel) = (Cubin::parse(&MAIN).unwrap(), decode(&MAIN, "busy"));
    let counters =
        Counters::new(&kernel, (0..kernel.instructions().len()).map(|id| (id, Counting::default())));
    let values = |counters: &Counters| -> Vec<u64> {
        let rewritten = rewrite(&cubin, &kernel, counters, Strategy::Fastest, &mut |_| None).unwrap();
        rewritten.readout.slots.iter().map(|&slot| (1 + u64::from(slot)) * HOT).collect()
    };
    let first = values(&counters);
    let mut profile = Profile::default();
    profile.add(1, &first, 1);
    let tuned = values(&counters.with_profile(&profile));
    assert_ne!(first, tuned);

    let program = Program::with_tool(Itemized);
    program.gpu().slope = HOT;
    for _ in 0..2 {
        program.launch("busy", Stream::LEGACY, HOT);
        program.settle();
    }
    let outcome = program.finish();
    for (index, values) in [first, tuned].iter().enumerate() {
        let served = counters.served(Counting::default()).iter();
        let rows = served.map(|&(id, counter)| [u64::from(id).into(), values[counter as usize].into()]);
        assert_eq!(outcome.launches[index].tables[0].rows, Vec::from_iter(rows));
    }
}

#[test]
fn a_node_that_cannot_be_changed_keeps_its_first_form_and_its_results() {
    let program = Program::start(&[]);
    let exec = program.executable(&[("busy", HOT)]);
    for _ in 0..3 {
        program.replay(exec, Stream::LEGACY);
        program.settle();
        program.destroy_node(program.node(exec, 0));
    }
    assert_eq!(program.finish().totals(), [0, 1, 2].map(|number| (number, HOT * length("busy"))));
}
