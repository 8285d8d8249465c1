//! The tools' real libraries in a program, on a fake driver and CUPTI. The oracle is what the driver receives.
//!
//! In the log, an apostrophe marks a kernel's instrumented copy.

mod machine;
mod python;
mod remote;
mod timing;
mod tool_blocks;
mod two_gpus;

use self::machine::{Run, length};
use crate::support::library;

/// Each call that has run a kernel of the program's, or has tried to.
const LAUNCHES: &str = r"^\w+ cu\w*Launch.* warps=";

/// What the counts of launches of `add` with so many blocks must be.
fn of_add(blocks: impl IntoIterator<Item = u64>) -> Vec<(u64, u64)> {
    let length = length("add");
    blocks.into_iter().map(|blocks| (blocks, blocks * length)).collect()
}

#[test]
fn each_kind_of_launch_gets_the_instrumented_copy_and_keeps_all_else() {
    // Tuning would load more modules, at times that depend on the worker.
    let untuned = &["GPUINST_STRATEGY=direct"];
    for run in
        [Run::of("run instr_count", "launches", untuned), Run::injected("instr_count", "launches", untuned)]
    {
        let expected = [
            "program cuLaunchKernel stream=0x10001 add' warps=1 amount=1",
            "program cuLaunchKernel stream=0x1 add' warps=2 amount=2",
            "program cuLaunchCooperativeKernel cooperative stream=0x10001 add' warps=3 amount=3",
            "program cuLaunchKernelEx cluster=2,1,1 stream=0x10001 add' warps=4 amount=4",
            "program cuLaunchKernel_ptsz stream=0x2 add' warps=5 amount=5",
            "program cuLaunchKernel stream=0x10001 add' warps=6 amount=6",
            "program cuLaunchKernelEx stream=0x10001 add' warps=7 amount=7",
            "program cuLaunchKernel stream=0x10001 add' warps=8 amount=8",
        ];
        assert_eq!(run.calls(LAUNCHES), expected);
        assert_eq!(run.counts("instr_count"), of_add(1..=8));
        assert_eq!(run.calls("^tool cuModuleLoadData (.*')"), ["gpuinst_collect'", "add'", "add'"]);
        assert_eq!(run.calls("^tool cuFuncSet(.*)"), ["Attribute 8 to 100000", "CacheConfig add' to 2"]);
        assert_eq!(run.calls("^cupti enable cuMemcpy"), [""; 0], "copies do not concern this tool");
    }
}

#[test]
fn a_launch_that_is_not_selected_runs_the_original() {
    let run = Run::of("run instr_count --launches 1,5", "launches", &[]);
    assert_eq!(run.calls("(add'?) warps"), ["add", "add'", "add", "add", "add", "add'", "add", "add"]);
    assert_eq!(run.counts("instr_count"), of_add([2, 6]));
}

#[test]
fn the_programs_mistakes_get_the_drivers_own_errors() {
    assert_eq!(Run::of("run instr_count", "mistakes", &[]).counts("instr_count"), of_add([5]));
}

#[test]
fn a_rejected_instrumented_launch_is_made_again_as_the_program_gave_it() {
    let run = Run::of("run instr_count", "launches", &["FAKE_REJECTS"]);
    let expected = [
        "stream=0x10001 add warps=1 amount=1",
        "stream=0x1 add warps=2 amount=2",
        "cooperative stream=0x10001 add warps=3 amount=3",
        "cluster=2,1,1 stream=0x10001 add warps=4 amount=4",
        "stream=0x2 add warps=5 amount=5",
        "stream=0x10001 add warps=6 amount=6",
        "stream=0x10001 add warps=7 amount=7",
        "stream=0x10001 add warps=8 amount=8",
    ];
    assert_eq!(run.calls("^tool cuLaunchKernelEx (.*)"), expected);
    assert!(run.said.contains("CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"), "{}", run.said);
    assert_eq!(run.counts("instr_count"), []);

    let run = Run::of("run instr_count", "graphs", &["FAKE_REJECTS"]);
    assert_eq!(
        run.calls(r"^tool cuGraphLaunch stream=(\w+) [^']*$"),
        ["0x10001", "0x1", "0x10001", "0x10001", "0x10001"]
    );
}

#[test]
fn a_driver_that_ignores_changed_arguments_fails_the_self_test() {
    let run = Run::of("run instr_count", "launches", &["FAKE_IGNORES_CHANGES"]);
    assert!(run.said.contains("the driver ran the original kernel"), "{}", run.said);
    assert_eq!((run.calls("add'"), run.counts("instr_count")), (vec![], vec![]));

    let run = Run::of("run instr_count", "graphs", &["FAKE_IGNORES_CHANGES"]);
    assert_eq!(run.calls(r"^(\w+) cuGraphDestroy "), ["program"; 2]);
}

#[test]
fn each_replay_of_a_graph_counts_its_nodes_as_they_now_stand() {
    let run = Run::of("run instr_count", "graphs", &[]);
    assert_eq!(run.calls(r"(\S+) captured"), ["stream=0x10001"; 6]);
    let kernels = run.calls("^program cuGraphLaunch (.*)").into_iter().map(|line| {
        Vec::from_iter(line.split(' ').filter(|word| !word.contains('=') || word.starts_with("amount")))
            .join(" ")
    });
    let expected = [
        "add' amount=1 slow' amount=2",
        "add' amount=1 slow' amount=2",
        "add' amount=3 slow' amount=4",
        "slow' amount=4",
        "add' amount=5 slow' amount=6",
    ];
    assert_eq!(Vec::from_iter(kernels), expected);
    // `slow` has the even numbers of blocks.
    let lengths = [length("slow"), length("add")];
    let counts = [9, 1, 2, 1, 2, 3, 4, 4, 5, 6].map(|blocks| (blocks, blocks * lengths[blocks as usize % 2]));
    assert_eq!(run.counts("instr_count"), counts);
    // The first graph's nodes are needed for as long as its executable graph lives.
    // Our clone of it goes when the program first changes that.
    let ours = "tool cuGraphDestroy nodes=3";
    let expected = [ours, "program cuGraphDestroy nodes=0", "program cuGraphDestroy nodes=3", ours];
    assert_eq!(run.calls(r"^\w+ cuGraphDestroy "), expected);
}

#[test]
fn memcheck_pads_allocations_and_keeps_freed_ones_and_bad_calls_still_fail() {
    let run = Run::of("run memcheck --set guard=512", "allocations", &[]);
    // The pitched one has three rows of 100 bytes, and gets six more.
    let sizes = ["p1 bytes=520", "p2 bytes=1512", "p3 bytes=4608", "p4 bytes=576", "p5 bytes=576"];
    assert_eq!(run.calls(r"^program cuMem\w*Alloc.* (p\d .*)"), sizes);
    let refused = [
        "cuMemcpyHtoD_v2 to=null from=host bytes=1001",
        "cuMemcpy2D_v2 to=null from=host bytes=100",
        "cuMemcpyDtoH_v2 to=host from=null bytes=8",
        "cuMemFree_v2 p2+1",
    ];
    assert_eq!(run.calls("^program (.*) = 1$"), refused);
    assert_eq!(run.calls(r"^program cuMemFree.* ([pt])\d+$"), ["t", "t", "p", "p"], "the first two are kept");
    for finding in [
        "out-of-bounds write: cuMemcpyHtoD",
        "out-of-bounds write: cuMemcpy2D",
        "read after free: cuMemcpyDtoH",
    ] {
        assert!(run.said.contains(finding), "{}", run.said);
    }
    assert!(
        run.said.contains("3 errors") && run.said.contains("leak: 8 bytes in 1 allocation"),
        "{}",
        run.said
    );
}

#[test]
fn unloading_takes_the_instrumented_copy_along_and_each_load_is_recorded() {
    let run = Run::of("run instr_count", "code", &[]);
    assert_eq!(run.counts("instr_count"), of_add(1..=3));
    assert_eq!(run.calls("^tool cuModuleLoadData add'").len(), 3, "the handles may mean other kernels now");
    assert!(!run.calls("^tool cuModuleUnload add'").is_empty());

    let summaries = Run::of("run code_objects", "code", &[]).stored("code_objects", "summary");
    let loads =
        Vec::from_iter(summaries.iter().map(|it| it.to_string()).filter(|it| it.contains("\"loads\"")));
    let expected = [
        ["\"cuModuleLoadData\"", "memory://"],
        ["\"cuModuleLoad\"", "/kernels.cubin#offset=0&"],
        ["\"cuLibraryLoadData\"", "memory://"],
    ];
    assert_eq!(loads.len(), expected.len(), "{loads:?}");
    for (load, parts) in loads.iter().zip(expected) {
        assert!(parts.iter().all(|part| load.contains(part)), "{load}");
    }
}

#[test]
fn results_outlast_threads_forks_and_contexts() {
    let run = Run::of("run instr_count", "contexts", &[]);
    assert_eq!(run.counts("instr_count"), of_add(1..=3));
    assert_eq!(run.calls("cuLaunchKernel .* gpuinst_collect'").len(), 3, "each context has a self-test");
}

#[test]
fn a_green_context_uses_the_code_and_the_counters_of_its_primary_context() {
    let run = Run::of("run instr_count", "green", &[]);
    assert_eq!(run.counts("instr_count"), of_add(1..=3));
    // The green context ends with two results in, so the third launch is of the tuned form.
    assert_eq!(run.calls("^tool cuModuleLoadData (.*')"), ["gpuinst_collect'", "add'", "add'"]);
}

#[test]
fn a_kernel_that_faults_loses_its_result_and_the_next_context_works() {
    let run = Run::of("run instr_count", "fault", &[]);
    assert_eq!(run.counts("instr_count"), of_add([1, 4]));
    assert!(run.said.contains("1 without a result") && run.said.contains("ILLEGAL_ADDRESS"), "{}", run.said);
}

#[test]
fn a_dormant_tool_has_launches_intercepted_only_while_it_is_on() {
    let run = Run::of("run instr_count --dormant", "profiler", &[]);
    let steps =
        run.calls(r"^(?:cupti|program .*) (enable cuLaunchKernel$|disable cuLaunchKernel$|add'? warps=\d)");
    let [on, off] = ["enable cuLaunchKernel", "disable cuLaunchKernel"];
    assert_eq!(steps, [on, off, "add warps=1", on, "add' warps=2", off, "add warps=3"]);
    assert_eq!(run.counts("instr_count"), of_add([2]));
}

#[test]
fn questions_about_kernels_are_intercepted_only_while_code_is_being_loaded() {
    let pattern = r"^(?:cupti|program) (\w+able cuFuncGetAttribute$|cuLibraryLoadData|cuLaunchKernel)";
    let [on, off] = ["enable cuFuncGetAttribute", "disable cuFuncGetAttribute"];
    let run = Run::of("run instr_count", "queries", &[]);
    assert_eq!(run.calls(pattern)[..6], [on, off, "cuLibraryLoadData", on, "cuLaunchKernel", off]);
    assert_eq!(run.counts("instr_count"), of_add([1, 2]));
    assert!(!Run::of("run code_objects", "queries", &[]).calls(pattern).contains(&off));
}

#[test]
fn sampling_is_set_up_as_cupti_asks_and_leaves_the_kernels_alone() {
    let run = Run::of("run pc_sample --set period=2048", "profiler", &[]);
    let set_up = ["enable", "2 reasons from 11", "attribute 1 is 11"];
    assert_eq!(run.calls("^cupti sampling (enable|2 reasons.*|attribute 1 .*)"), set_up);
    let steps = run.calls("^(?:cupti sampling|program .*) (start|stop|disable|add'? warps)");
    assert_eq!(steps, [["start", "add warps", "stop"].repeat(3), vec!["disable"]].concat());
    let stalls = run.stored("pc_sample", "tables").into_iter().map(|it| it["tables"][1]["rows"].to_string());
    assert_eq!(Vec::from_iter(stalls), [1, 2, 3].map(|warps| format!("[[\"wait\",{warps},1]]")));
}

#[test]
fn verifying_runs_the_original_beside_each_instrumented_launch() {
    let run = Run::of("verify instr_count", "profiler", &[]);
    for kernel in ["add", "add'"] {
        let mut warps = run.calls(&format!(r"{kernel} warps=(\d)"));
        warps.dedup();
        assert_eq!(warps, ["1", "2", "3"], "{kernel}");
    }
    assert_eq!(run.counts("instr_count"), of_add(1..=3));
}

/// Each launch runs once for each tool, and its effect stays once.
fn check_two_passes(run: &Run) {
    let passes = Vec::from_iter((1..=8).flat_map(|warps| [warps.to_string(), warps.to_string()]));
    assert_eq!(run.calls(r"add' warps=(\d)"), passes);
    assert_eq!(
        run.calls("^tool cuLaunchKernelEx (cooperative|cluster=2,1,1)"),
        ["cooperative", "cluster=2,1,1"]
    );
    assert_eq!(run.calls("^cupti subscribe").len(), 1);
    assert_eq!(run.counts("instr_count"), of_add(1..=8));
}

#[test]
fn two_stock_tools_each_get_every_launch() {
    let run = Run::of("run instr_count,opcode_hist", "launches", &[]);
    check_two_passes(&run);
    assert_eq!(run.counts("opcode_hist"), of_add(1..=8));
}

#[test]
fn a_launch_on_exported_memory_is_not_made_again_for_a_second_tool() {
    let run = Run::of("run instr_count,opcode_hist", "export", &[]);
    assert_eq!(run.calls(r"add'? warps=(\d)"), ["1", "1", "2"]);
    assert_eq!([run.counts("instr_count"), run.counts("opcode_hist")], [of_add([1, 2]), of_add([1])]);
}

#[test]
fn a_users_tool_runs_before_or_after_a_stock_tool() {
    let own = library("two_tables");
    for tools in [format!("instr_count,{}", own.display()), format!("{},instr_count", own.display())] {
        let run = Run::of(&format!("run {tools}"), "launches", &["FAKE_FILLS_BUFFER"]);
        check_two_passes(&run);
        let tables = run.stored("two_tables", "tables");
        let mut loaded =
            Vec::from_iter(tables.iter().filter_map(|it| it["tables"][0]["rows"][0][1].as_u64()));
        loaded.sort_unstable();
        assert_eq!(loaded, Vec::from_iter(1..=8));
    }
}
