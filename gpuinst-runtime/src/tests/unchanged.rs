//! What cannot be instrumented runs as it is, and the user learns why.

use super::rig::cubins::length;
use super::rig::{CountAll, Gpu, Program};
use crate::backend::choice::nvbit_advice;
use gpuinst_cuda::Stream;

fn assert_all_run_unchanged(gpu: Gpu, reason: &str) {
    let program = Program::on(gpu, CountAll, &[]);
    program.launch_each(&["small", "large"]);
    program.replay(program.executable(&[("small", 1)]), Stream::LEGACY);
    let outcome = program.finish();
    assert_eq!(outcome.rewritten(), [false; 3]);
    assert_eq!(outcome.skipped(), [(reason, 3)]);
    assert_eq!(outcome.notices(), [format!("kernels run unchanged: {reason}")]);
}

#[test]
fn on_an_unsupported_gpu() {
    let mut gpu = Gpu::default();
    gpu.is_sm_70 = true;
    assert_all_run_unchanged(
        gpu,
        &format!(
            "V100 is sm_70, and the native engine supports only {}; {}",
            gpuinst_sass::Arch::names(),
            nvbit_advice()
        ),
    );
}

#[test]
fn with_a_driver_that_ignores_the_substitution() {
    let mut gpu = Gpu::default();
    gpu.ignores_substitutes = true;
    assert_all_run_unchanged(
        gpu,
        "the engine's self-test failed: the driver ran the original kernel in place of the rewritten one",
    );
}

#[test]
fn a_new_kernel_while_another_does_not_finish() {
    let program = Program::start(&[]);
    let (stuck, free) = (program.stream(), program.stream());
    program.launch("small", free, 1);
    let gate = program.gpu().hold(stuck);
    program.launch("large", free, 2);
    program.launch("large", free, 3);
    program.launch("small", free, 4);
    program.gpu().open(gate);
    program.launch("large", free, 5);
    let outcome = program.finish();

    let reason = "instrumented code cannot be loaded while a kernel runs, and one did not finish";
    assert_eq!(outcome.rewritten(), [true, false, false, true, true]);
    assert_eq!(outcome.totals(), [(0, length("small")), (3, 4 * length("small")), (4, 5 * length("large"))]);
    assert_eq!(outcome.skipped(), [(reason, 2)]);
    assert_eq!(outcome.notices(), [format!("launch 1 runs unchanged: {reason} [large]")]);
}

#[test]
fn a_launch_that_the_driver_rejects_has_no_result() {
    let program = Program::start(&[]);
    program.fail_to_launch("small", 1);
    program.launch_each(&["small"]);
    let outcome = program.finish();
    assert_eq!(outcome.totals(), [(1, length("small"))]);
    assert_eq!(outcome.skipped(), [("the driver rejected it with CUDA_ERROR_INVALID_VALUE", 1)]);
}

#[test]
fn the_original_runs_if_the_driver_rejects_instrumented_code() {
    let program = Program::start(&[]);
    program.gpu().rejects_rewritten = true;
    program.launch_each(&["small"]);
    let exec = program.executable(&[("small", 1), ("large", 1)]);
    program.replay(exec, Stream::LEGACY);
    program.gpu().rejects_rewritten = false;
    program.replay(exec, Stream::LEGACY);
    let outcome = program.finish();
    assert_eq!(outcome.rewritten(), [false, false, false, true, true]);
    assert_eq!(
        outcome.skipped(),
        [("the driver rejected its instrumented form with CUDA_ERROR_OUT_OF_MEMORY", 3)]
    );
}
