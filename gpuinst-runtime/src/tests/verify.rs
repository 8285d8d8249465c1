//! `gpuinst verify`: each verdict, and that the program keeps the result of one run of its own code.

use super::passes::allocate;
use super::rig::Program;
use gpuinst_cuda::AllocationKind;
use gpuinst_cuda::Stream;

/// A program whose kernels add 1 to the cell at this address, which starts at 40.
fn verified() -> (Program, u64) {
    let program = Program::start(&[("GPUINST_VERIFY", "1")]);
    let cell = allocate(&program, AllocationKind::Plain, &[7, 40]) + 8;
    program.gpu().updated.push(cell);
    (program, cell)
}

/// One launch whose runs add these `errors` too. Gives the cell's address and what was said.
#[track_caller]
fn launch(errors: &[u64], original_runs: usize, value: u64) -> (u64, Vec<String>) {
    let (program, cell) = verified();
    let allocations = program.gpu().allocations;
    program.gpu().errors.extend(errors);
    program.launch_each(&["small"]);
    let are_rewritten: Vec<bool> = program.gpu().runs.iter().map(|run| run.counters.is_some()).collect();
    assert_eq!(are_rewritten, [vec![true], vec![false; original_runs]].concat());
    assert_eq!(program.gpu().cell(cell), value);
    // A little scratch memory is kept.
    assert_eq!(program.gpu().allocations, allocations + 1);
    let outcome = program.finish();
    assert_eq!(outcome.numbers(), [0]);
    (cell, outcome.notices().iter().map(|line| line.to_string()).collect())
}

fn totals([equal, different, unsteady, others]: [u32; 4]) -> String {
    format!(
        "launches verified: {equal} equal, {different} different, {unsteady} different from itself, {others} not compared"
    )
}

#[test]
fn a_launch_that_is_equal_costs_one_more_run() {
    assert_eq!(launch(&[], 1, 41).1, [totals([1, 0, 0, 0])]);
}

#[test]
fn a_difference_is_located_and_does_not_reach_the_program() {
    let (cell, said) = launch(&[0x0001_0100], 5, 41);
    let found =
        format!("launch 0 differs from the original code's result in 2 bytes, from {:#x} [small]", cell + 1);
    assert_eq!(said, [found, totals([0, 1, 0, 0]), "  1 different [small]".into()]);
}

#[test]
fn a_kernel_that_differs_from_itself_is_not_held_against_the_tool() {
    let expected = [totals([0, 0, 1, 0]), "  1 different from itself [small]".into()];
    assert_eq!(launch(&[1, 2, 3], 2, 44).1, expected);
    assert_eq!(launch(&[1, 0, 0, 0, 0, 1], 5, 42).1, expected);
}

#[test]
fn a_launch_that_cannot_be_compared_runs_once_and_says_why() {
    let (program, cell) = verified();
    program.launch("small", Stream::LEGACY, allocate(&program, AllocationKind::Pinned, &[0]));
    program.replay(program.executable(&[("large", 1)]), Stream::LEGACY);
    program.fail_to_launch("busy", 1);
    program.settle();
    assert_eq!(program.gpu().cell(cell), 42);
    let expected = [
        &totals([0, 0, 0, 3]),
        "  1 not compared: it has a pointer to host memory [small]",
        "  1 not compared: it is a node of a graph [large]",
        "  1 not compared: the driver rejected it with CUDA_ERROR_INVALID_VALUE [busy]",
    ];
    assert_eq!(program.finish().notices(), expected);
}
