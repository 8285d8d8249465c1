//! A kernel in the body of a conditional node is one launch in each replay, however often it runs.

use gpuinst_cuda::{Graph, GraphExec, Stream};

use super::rig::Program;
use super::rig::cubins::length;

const ADD: &str = "cuGraphAddNode_v2";

/// `small`, and then a choice between `large` and `small` with a loop of `busy`. Each executes each instruction `count`
/// times.
fn nested(program: &Program, count: u64) -> Graph {
    let [top, first, second, inner] =
        ["small", "large", "small", "busy"].map(|name| program.graph(&[(name, count)]));
    program.add_conditional(ADD, top, &[first, second]);
    program.add_conditional(ADD, second, &[inner]);
    top
}

/// Has the nodes run so many times each, and gives the totals that follow from that.
fn replay(program: &Program, exec: GraphExec, count: u64, turns: [usize; 4]) -> [u64; 4] {
    for (index, turns) in turns.into_iter().enumerate() {
        let node = program.node(exec, index);
        program.gpu().turns.insert(node, turns);
    }
    program.replay(exec, Stream::LEGACY);
    program.settle();
    std::array::from_fn(|at| count * turns[at] as u64 * length(["small", "large", "small", "busy"][at]))
}

#[test]
fn a_result_covers_all_the_executions_of_its_replay() {
    let program = Program::start(&[]);
    let exec = program.instantiate(nested(&program, 1), 0);
    let turns = [[1, 1, 0, 0], [1, 0, 1, 5], [1, 0, 0, 0], [1, 0, 1, 2]].repeat(3);
    let totals = Vec::from_iter(turns.into_iter().flat_map(|turns| replay(&program, exec, 1, turns)));
    let outcome = program.finish();
    assert_eq!(outcome.totals(), Vec::from_iter((0..).zip(totals)));
    assert_eq!(outcome.gaps, [""; 0]);
}

#[test]
fn an_update_reaches_the_nodes_of_bodies() {
    let program = Program::start(&[]);
    let exec = program.instantiate(nested(&program, 1), 0);
    let first = replay(&program, exec, 1, [1, 0, 1, 3]);
    program.update(exec, nested(&program, 7));
    let second = replay(&program, exec, 7, [1, 1, 1, 2]);
    assert_eq!(program.finish().totals(), Vec::from_iter((0..).zip([first, second].concat())));
}

#[test]
fn a_body_that_was_added_unseen_fails_a_gate() {
    let program = Program::start(&[]);
    let [top, body] = ["small", "large"].map(|name| program.graph(&[(name, 1)]));
    program.add_conditional("cuGraphAddNode_v9", top, &[body]);
    program.replay(program.instantiate(top, 0), Stream::LEGACY);
    let outcome = program.finish();
    assert_eq!((outcome.rewritten(), outcome.gaps.len()), (vec![true, false], 1));
}
