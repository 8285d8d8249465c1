//! A launch or a replay that repeats an earlier one, and so takes the short way, gives what it would otherwise.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gpuinst_api::{Function, Init, Plan, Result, Starting, Tool};
use gpuinst_cuda::{Driver, GraphExec, Shape, Stream, ranges};
use gpuinst_results::Reason;
use parking_lot::Mutex;

use super::rig::cubins::length;
use super::rig::{CountAll, ONE_WARP, Program};

const NODES: [(&str, u64); 3] = [("small", 3), ("large", 5), ("small", 7)];

/// The results of these launches, if the program only replays [`NODES`].
fn results(numbers: impl IntoIterator<Item = u64>) -> Vec<(u64, u64)> {
    let total = |(name, count)| count * length(name);
    numbers.into_iter().map(|number| (number, total(NODES[number as usize % NODES.len()]))).collect()
}

fn replay(program: &Program, exec: GraphExec, times: usize) {
    (0..times).for_each(|_| program.replay(exec, Stream::LEGACY));
}

fn started(variables: &[(&str, &str)]) -> (Program, GraphExec) {
    let program = Program::start(variables);
    let exec = program.executable(&NODES);
    (program, exec)
}

#[test]
fn repeated_replays_share_the_nodes_that_the_patterns_select() {
    let (program, exec) = started(&[("GPUINST_KERNEL", "large")]);
    replay(&program, exec, 1);
    program.settle();
    let gate = program.gpu().hold(Stream::LEGACY);
    let (context, current) = (program.context().unwrap(), program.make_current());
    let kernel = program.launcher().preparer.kernel(&context, program.kernel("large")).unwrap();
    let holders = Arc::strong_count(&kernel);
    replay(&program, exec, 9);
    assert!(Arc::strong_count(&kernel) <= holders);
    program.gpu().open(gate);
    drop(current);
    let outcome = program.finish();
    assert_eq!(outcome.totals(), results((1..30).step_by(3)));
    assert_eq!(outcome.skipped(), [(Reason::BY_NAME, 20)]);
}

#[test]
fn launch_numbers_select_whole_replays_and_parts_of_them() {
    let (program, exec) = started(&[("GPUINST_LAUNCHES", "9..19,28")]);
    replay(&program, exec, 14);
    let outcome = program.finish();
    assert_eq!(outcome.totals(), results((9..19).chain([28])));
    assert_eq!(outcome.rewritten(), Vec::from_iter((0..42).map(|it| (9..19).contains(&it) || it == 28)));
    assert_eq!(outcome.skipped(), [("not selected by launch number", 31)]);
}

#[test]
fn every_kernel_goes_on_counting_its_own_launches() {
    let (program, exec) = started(&[("GPUINST_EVERY", "2"), ("GPUINST_KERNEL", "large")]);
    replay(&program, exec, 6);
    assert_eq!(program.finish().totals(), results([1, 7, 13]));
}

#[test]
fn each_replay_has_its_own_ranges_and_obeys_the_profiler_switch() {
    let (program, exec) =
        started(&[("GPUINST_RANGE", "step"), ("NVTX_INJECTION64_PATH", "x"), ("ACTIVE_FROM_START", "0")]);
    let names =
        ["step 0", "step 1", "step 2", "step 3", "step 4", "other", "other", "step 7", "step 8", "step 9"];
    for (step, name) in names.into_iter().enumerate() {
        program.set_profiling((2..9).contains(&step));
        ranges::push(0, name);
        replay(&program, exec, 1);
        ranges::pop(0);
    }
    let outcome = program.finish();
    assert_eq!(outcome.totals(), results((6..15).chain(21..27)));
    for launch in &outcome.launches {
        assert_eq!(launch.caller.ranges, [names[launch.record.number as usize / NODES.len()]]);
    }
}

#[test]
fn changes_and_other_launches_come_between_repeated_replays() {
    let (program, exec) = started(&[]);
    replay(&program, exec, 3);
    program.set_node(exec, 1, "busy", 2);
    replay(&program, exec, 2);
    program.launch("large", Stream::LEGACY, 1);
    replay(&program, exec, 1);
    let changed = [NODES[0], ("busy", 2), NODES[2]];
    let all = [&NODES[..], &NODES, &NODES, &changed, &changed, &[("large", 1)], &changed].concat();
    let totals = all.into_iter().map(|(name, count)| count * length(name));
    assert_eq!(program.finish().totals(), Vec::from_iter((0..).zip(totals)));
}

#[test]
fn a_node_that_is_refused_for_good_is_listed_for_each_replay() {
    let program = Program::start(&[("GPUINST_LAUNCHES", "0..99")]);
    let graph = program.graph(&NODES);
    let node = program.gpu().graphs[&graph][1].0;
    program.gpu().device_updatable.insert(node);
    replay(&program, program.instantiate(graph, 0), 3);
    let outcome = program.finish();
    assert_eq!(outcome.totals(), results([0, 2, 3, 5, 6, 8]));
    assert_eq!(outcome.skipped(), [("its graph node may be updated from the device", 3)]);
}

#[test]
fn a_repeated_replay_that_the_driver_rejects_runs_unchanged() {
    let (program, exec) = started(&[]);
    replay(&program, exec, 2);
    program.settle();
    program.gpu().rejects_rewritten = true;
    replay(&program, exec, 1);
    program.gpu().rejects_rewritten = false;
    replay(&program, exec, 2);
    let outcome = program.finish();
    assert_eq!(outcome.totals(), results((0..6).chain(9..15)));
    let reason = "the driver rejected its instrumented form with CUDA_ERROR_OUT_OF_MEMORY";
    assert_eq!((outcome.skipped(), outcome.runs.len()), (vec![(reason, 3)], 15));
}

#[test]
fn a_tool_that_passes_its_hook_on_to_one_without_it_still_sees_each_node() {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    struct Outer(CountAll);
    impl Tool for Outer {
        fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
            self.0.instrument_function(function, plan)
        }

        fn at_launch(&self, launch: &mut Starting) -> Result<()> {
            if CALLS.fetch_add(1, Relaxed) == 10 {
                launch.skip();
            }
            self.0.at_launch(launch)
        }
    }
    let program = Program::with_tool(Outer(CountAll));
    let exec = program.executable(&NODES);
    replay(&program, exec, 7);
    // A clone runs for as long as the tool's choices stay the same.
    assert_eq!(were_the_programs(&program, exec), [true, true, false, true, true, true, false]);
    assert_eq!(program.finish().numbers(), Vec::from_iter((0..10).chain(11..21)));
}

/// For each replay so far, whether the driver was given `exec` itself.
fn were_the_programs(program: &Program, exec: GraphExec) -> Vec<bool> {
    program.gpu().replayed.iter().map(|&it| it == exec).collect()
}

#[test]
fn repeated_replays_run_a_clone_of_the_graph_as_it_was_instantiated() {
    let program = Program::start(&[]);
    let graph = program.graph(&NODES);
    let exec = program.instantiate(graph, 0);
    // The program goes on to use its graph for something else.
    program.gpu().graphs.get_mut(&graph).unwrap().iter_mut().for_each(|node| node.1.shape.grid[0] = 9);
    replay(&program, exec, 5);
    assert_eq!(were_the_programs(&program, exec), [true, true, false, false, false]);
    program.destroy_exec(exec);
    assert_eq!(Vec::from_iter(program.gpu().execs.keys().copied()), [exec]);
    assert!(program.gpu().clones.is_empty());
    assert_eq!(program.finish().totals(), results(0..15));
}

#[test]
fn any_change_by_the_program_ends_the_replays_of_the_clone() {
    let memset = [0_u64; 8];
    type Change<'a> = &'a dyn Fn(&Program, GraphExec);
    let changes: [Change; 4] = [
        &|program, exec| program.set_node(exec, 0, NODES[0].0, NODES[0].1),
        &|program, exec| program.update(exec, program.graph(&NODES)),
        &|program, exec| program.call("cuGraphNodeSetEnabled", &[exec.0 as u64, 1, 1]),
        &|program, exec| {
            program.call("cuGraphExecMemsetNodeSetParams", &[exec.0 as u64, 1, memset.as_ptr() as u64, 0])
        },
    ];
    for change in changes {
        let (program, exec) = started(&[]);
        replay(&program, exec, 3);
        change(&program, exec);
        replay(&program, exec, 4);
        assert_eq!(were_the_programs(&program, exec), [true, true, false, true, true, true, true]);
        assert_eq!(program.finish().totals(), results(0..21));
    }
}

#[test]
fn a_full_gpu_gets_no_second_executable_graph() {
    let (program, exec) = started(&[]);
    replay(&program, exec, 1);
    program.gpu().is_full = true;
    replay(&program, exec, 4);
    assert_eq!(were_the_programs(&program, exec), [true; 5]);
    assert_eq!(program.finish().totals(), results(0..15));
}

fn long_graph(program: &Program) -> GraphExec {
    program.executable(&NODES.repeat(30))
}

/// For each launch of a graph so far, its nodes. Zero stands for `exec` itself.
fn lengths(program: &Program, exec: GraphExec) -> Vec<usize> {
    let gpu = program.gpu();
    gpu.replayed.iter().map(|it| if *it == exec { 0 } else { gpu.execs[it].len() }).collect()
}

#[test]
fn a_long_graph_is_replayed_in_parts_whether_or_not_it_is_selected() {
    for (kernel, selected, whole) in [("", 0..360, 2), ("no such kernel", 0..0, 3)] {
        let program = Program::start(&[("GPUINST_KERNEL", kernel)]);
        let exec = long_graph(&program);
        replay(&program, exec, 4);
        assert_eq!(lengths(&program, exec), [vec![0; whole], [12, 48, 30].repeat(4 - whole)].concat());
        let outcome = program.finish();
        assert_eq!((outcome.totals(), outcome.runs.len()), (results(selected), 360));
    }
}

#[test]
fn a_graph_is_replayed_whole_while_another_thread_copies() {
    let program = Program::start(&[]);
    let exec = long_graph(&program);
    replay(&program, exec, 2);
    let transfer = program.lifecycle().contexts.process.barrier.enter_transfer();
    replay(&program, exec, 1);
    drop(transfer);
    replay(&program, exec, 1);
    assert_eq!(lengths(&program, exec), [0, 0, 0, 12, 48, 30]);
    assert_eq!(program.finish().totals(), results(0..360));
}

#[test]
fn the_program_gets_the_error_of_a_later_part_and_no_node_runs_twice() {
    let program = Program::start(&[]);
    let exec = long_graph(&program);
    replay(&program, exec, 3);
    program.settle();
    let code = program.call_with("cuGraphLaunch", &mut [exec.0 as u64, 0], |words| {
        let code = program.driver.launch_graph(GraphExec(words[0] as usize), Stream::LEGACY);
        program.gpu().launch_error = Some(2);
        code
    });
    let outcome = program.finish();
    assert_eq!((code, outcome.totals(), outcome.runs.len()), (2, results(0..270), 270 + 12));
}

#[test]
fn a_launch_that_repeats_another_has_its_own_number_ranges_and_failure() {
    let program = Program::start(&[]);
    for (count, name) in [(1, "first"), (2, "second"), (3, "third"), (4, "fourth")] {
        program.gpu().rejects_rewritten = count == 3;
        ranges::push(0, name);
        program.launch("small", Stream::LEGACY, count);
        ranges::pop(0);
        let context = program.context().unwrap();
        assert!(context.templates.read().get(program.kernel("small"), Default::default()).is_some());
    }
    let outcome = program.finish();
    assert_eq!(outcome.totals(), [0, 1, 3].map(|number| (number, (number + 1) * length("small"))));
    let ranges = Vec::from_iter(outcome.launches.iter().map(|it| it.caller.ranges.concat()));
    assert_eq!((ranges, outcome.runs.len()), (["first", "second", "fourth"].map(String::from).into(), 4));
}

#[test]
fn choices_are_reused_for_the_same_shape_unless_they_may_follow_from_the_arguments() {
    struct Chooser {
        reuses: bool,
        reads_arguments: bool,
        offers: Arc<Mutex<Vec<u64>>>,
    }
    impl Tool for Chooser {
        fn at_init(&mut self, init: &mut Init) -> Result<()> {
            self.reuses.then(|| init.reuse_choices());
            Ok(())
        }

        fn at_launch(&self, launch: &mut Starting) -> Result<()> {
            self.offers.lock().push(launch.number());
            self.reads_arguments.then(|| launch.arguments()).transpose().map(drop)
        }
    }
    let all = [0, 1, 2, 3, 4];
    for (reuses, reads_arguments, expected) in
        [(true, false, &[0, 2][..]), (true, true, &all), (false, false, &all)]
    {
        let offers = Arc::<Mutex<Vec<u64>>>::default();
        let program = Program::with_tool(Chooser { reuses, reads_arguments, offers: offers.clone() });
        for blocks in [1, 1, 2, 1, 2] {
            let shape = Shape { grid: [blocks, 1, 1], ..ONE_WARP };
            program.launch_kernel(program.kernel("small"), shape, Stream::LEGACY, blocks.into());
        }
        let grids = Vec::from_iter(program.finish().launches.iter().map(|it| it.record.grid[0]));
        assert_eq!((grids, &offers.lock()[..]), (vec![1, 1, 2, 1, 2], expected));
    }
}
