//! Graphs give a result for each kernel node on each replay.

use super::rig::Program;
use super::rig::cubins::length;
use gpuinst_cuda::{GraphExec, Stream};

const NODES: [(&str, u64); 2] = [("small", 3), ("large", 5)];
const DEVICE_LAUNCH: u64 = 4;

/// The results of these kernels with these counts, numbered from 0.
fn numbered(launches: &[[(&str, u64); 2]]) -> Vec<(u64, u64)> {
    (0..).zip(launches.as_flattened().iter().map(|&(name, count)| count * length(name))).collect()
}

/// A program that has replayed a graph of [`NODES`] once.
fn replayed(variables: &[(&str, &str)]) -> (Program, GraphExec) {
    let program = Program::start(variables);
    let exec = program.executable(&NODES);
    program.replay(exec, Stream::LEGACY);
    (program, exec)
}

#[test]
fn a_captured_launch_is_no_launch() {
    let program = Program::start(&[]);
    let graph = program.graph(&NODES);
    let captured: Vec<_> = program.gpu().graphs[&graph].iter().map(|node| node.1.handle).collect();
    assert_eq!(captured, NODES.map(|node| program.kernel(node.0)));
    assert_eq!(program.finish().account.seen, 0);
}

#[test]
fn replays_that_queue_up_each_get_a_result_for_each_node() {
    let (program, exec) = replayed(&[]);
    let gate = program.gpu().hold(Stream::LEGACY);
    (0..3).for_each(|_| program.replay(exec, Stream::LEGACY));
    program.gpu().open(gate);
    let outcome = program.finish();
    assert_eq!(outcome.totals(), numbered(&[NODES; 4]));
    assert!(outcome.launches.iter().all(|launch| launch.record.graph));
}

#[test]
fn a_replay_on_another_stream_waits_until_the_last_ones_counts_are_taken() {
    let (program, exec) = replayed(&[]);
    program.settle();
    let gate = program.gpu().hold(Stream::LEGACY);
    program.replay(exec, Stream::LEGACY);
    program.replay(exec, program.stream());
    assert_eq!(program.gpu().runs.len(), NODES.len());

    program.gpu().open(gate);
    let mut totals = program.finish().totals();
    totals.sort_unstable();
    assert_eq!(totals, numbered(&[NODES; 3]));
}

#[test]
fn a_changed_node_is_instrumented_again() {
    let (program, exec) = replayed(&[]);
    let new = [("large", 7), ("large", 9)];
    (0..).zip(new).for_each(|(index, (name, count))| program.set_node(exec, index, name, count));
    program.replay(exec, Stream::LEGACY);
    assert_eq!(program.finish().totals(), numbered(&[NODES, new]));
}

#[test]
fn an_updated_graph_is_instrumented_again() {
    let (program, exec) = replayed(&[]);
    let new = [("small", 11), ("busy", 13)];
    program.update(exec, program.graph(&new));
    program.replay(exec, Stream::LEGACY);
    assert_eq!(program.finish().totals(), numbered(&[NODES, new]));
}

#[test]
fn a_node_that_is_not_selected_goes_back_to_the_original() {
    let (program, exec) = replayed(&[("GPUINST_LAUNCHES", "0..3,7")]);
    (0..3).for_each(|_| program.replay(exec, Stream::LEGACY));
    let outcome = program.finish();
    assert_eq!(outcome.rewritten(), [true, true, true, false, false, false, false, true]);
    assert_eq!(outcome.totals(), [0, 1, 2, 7].map(|number| numbered(&[NODES; 4])[number]));
}

#[test]
fn a_disabled_node_is_no_launch() {
    let (program, exec) = replayed(&[]);
    let (node, _) = program.gpu().execs.get_mut(&exec).unwrap().remove(0);
    program.call("cuGraphNodeSetEnabled", &[exec.0 as u64, node.0 as u64, 0]);
    program.replay(exec, Stream::LEGACY);
    assert_eq!(program.finish().totals()[2..], [(2, 5 * length("large"))]);
}

#[test]
fn a_destroyed_graph_is_kept_for_as_long_as_its_executable() {
    let program = Program::start(&[]);
    let graph = program.graph(&NODES);
    let exec = program.instantiate(graph, 0);
    program.destroy_graph(graph);
    program.replay(exec, Stream::LEGACY);
    program.destroy_exec(exec);
    assert!(program.gpu().graphs.is_empty());
    assert_eq!(program.finish().totals(), numbered(&[NODES]));
}

#[test]
fn a_node_that_cannot_be_changed_back_adds_nothing_to_a_later_replay() {
    let (program, exec) = replayed(&[("GPUINST_LAUNCHES", "0,1,4,5")]);
    program.destroy_node(program.node(exec, 0));
    (0..2).for_each(|_| program.replay(exec, Stream::LEGACY));
    assert_eq!(program.finish().totals(), [0, 1, 4, 5].map(|number| numbered(&[NODES; 3])[number]));
}

#[test]
fn a_graph_for_launches_from_the_device_is_left_alone() {
    let program = Program::start(&[]);
    program.replay(program.instantiate(program.graph(&NODES), DEVICE_LAUNCH), Stream::LEGACY);
    let outcome = program.finish();
    assert_eq!(outcome.rewritten(), [false; 2]);
    assert_eq!(outcome.skipped(), [("its graph may be launched from the device", 2)]);
    assert_eq!(outcome.gaps[1], "the kernels that a graph launches from the device were not checked");
}

#[test]
fn counts_that_nobody_wants_are_collected_all_the_same() {
    let program = Program::start(&[("GPUINST_LAUNCHES", "0")]);
    let exec = program.executable(&NODES);
    for _ in 0..100 {
        program.replay(exec, Stream::LEGACY);
        program.destroy_node(program.node(exec, 0));
    }
    program.settle();
    assert!(program.context().unwrap().streams.take_all().is_empty());
}

#[test]
fn nodes_that_we_have_lost_track_of_still_get_the_programs_constants() {
    let program = Program::start(&[]);
    let scale = program.gpu().variable(program.main, "scale");
    let exec = program.executable(&[("scaled", 1)]);
    for value in [1, 2] {
        program.gpu().set_cell(scale, value);
        program.replay(exec, Stream::LEGACY);
        program.settle();
        // A change to a node that we do not know.
        program.call("cuGraphExecChildGraphNodeSetParams", &[exec.0 as u64, 0, 0]);
    }
    assert_eq!(Vec::from_iter(program.finish().runs.iter().map(|run| run.scale)), [1, 2]);
}

#[test]
fn only_a_node_that_nothing_precedes_gets_a_copy_of_the_constants() {
    let program = Program::start(&[]);
    let scale = program.gpu().variable(program.main, "scale");
    // Each kernel adds 1 to the constant.
    program.gpu().updated.push(scale);
    program.replay(program.executable(&[("scaled", 1); 3]), Stream::LEGACY);
    let outcome = program.finish();
    assert_eq!(Vec::from_iter(outcome.runs.iter().map(|run| run.scale)), [0, 1, 2]);
    let reason = "it reads __constant__ variables, which an earlier node of its graph may write";
    assert_eq!(outcome.skipped(), [(reason, 2)]);
}

#[test]
fn a_kernel_that_reads_the_originals_constants_is_instrumented_at_any_place() {
    let program = Program::start(&[]);
    program.gpu().aligns_constants = true;
    program.replay(program.executable(&[("scaled", 1); 3]), Stream::LEGACY);
    assert_eq!(program.gpu().copied_bytes, 0);
    assert_eq!(program.finish().rewritten(), [true; 3]);
}

#[test]
fn a_node_that_the_device_may_update_is_set_only_before_its_graph_is_used() {
    let program = Program::start(&[]);
    let graph = program.graph(&NODES);
    let node = program.gpu().graphs[&graph][1].0;
    program.gpu().device_updatable.insert(node);
    let exec = program.instantiate(graph, 0);
    assert_eq!(program.gpu().set_nodes, [node]);
    (0..3).for_each(|_| program.replay(exec, Stream::LEGACY));
    assert_eq!(program.gpu().set_nodes.iter().filter(|&&it| it == node).count(), 1);
    assert_eq!(program.finish().totals(), numbered(&[NODES; 3]));
}

#[test]
fn a_node_that_the_device_may_update_is_never_set_if_some_replays_are_not_selected() {
    let program = Program::start(&[("GPUINST_LAUNCHES", "0..9")]);
    let graph = program.graph(&NODES);
    let node = program.gpu().graphs[&graph][1].0;
    program.gpu().device_updatable.insert(node);
    program.replay(program.instantiate(graph, 0), Stream::LEGACY);
    let outcome = program.finish();
    assert_eq!(outcome.rewritten(), [true, false]);
    assert_eq!(outcome.skipped(), [("its graph node may be updated from the device", 1)]);
}

#[test]
fn a_change_that_we_cannot_read_ends_the_instrumenting_of_a_graph() {
    let (program, exec) = replayed(&[]);
    program.call("cuGraphExecUpdate_v9", &[exec.0 as u64]);
    program.replay(exec, Stream::LEGACY);
    let outcome = program.finish();
    assert_eq!(outcome.totals(), numbered(&[NODES]));
    assert_eq!(
        outcome.skipped(),
        [(
            "a whole graph, whose kernels are not known: it went through a driver call that is newer than this gpuinst",
            1
        )]
    );
}
