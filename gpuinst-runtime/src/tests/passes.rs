//! Exclusive launches: several passes leave the result of one, and a dump has what it needs.

use gpuinst_api::{Function, Init, Plan, Reach, Result, Starting, Tool};
use gpuinst_cuda::AllocationKind;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use gpuinst_results::dump::{self, Dump};
use parking_lot::Mutex;

use super::rig::{ALIAS, Gpu, ONE_WARP, Program, Setup, count_all, cubins, number, to};
use gpuinst_cuda::AllocationKind::{Mapped, Plain};
use gpuinst_cuda::Stream;

/// Stores every launch, if it has a reach.
pub struct First(pub Option<Reach>);

impl Tool for First {
    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        init.allow_dumps();
        Ok(())
    }

    fn at_launch(&self, launch: &mut Starting) -> Result<()> {
        self.0.into_iter().for_each(|reach| launch.dump(reach));
        Ok(())
    }
}

/// Notes the value of a cell at the start of each of its passes.
#[derive(Clone, Default)]
struct Later {
    cell: Arc<OnceLock<(&'static Mutex<Gpu>, u64)>>,
    /// Whether the driver rejects its launches.
    is_rejected: bool,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Later {
    fn cell(&self) -> u64 {
        self.cell.get().unwrap().1
    }
}

impl Tool for Later {
    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        count_all(function, plan)
    }

    fn at_launch(&self, launch: &mut Starting) -> Result<()> {
        let mut gpu = self.cell.get().unwrap().0.lock();
        self.heard.lock().push(format!("launch {} from {}", launch.number(), gpu.cell(self.cell())));
        gpu.rejects_rewritten = self.is_rejected;
        Ok(())
    }
}

pub fn allocate(program: &Program, kind: AllocationKind, cells: &[u64]) -> u64 {
    let (mut address, bytes) = (program.gpu().allocate(), size_of_val(cells) as u64);
    (address..).step_by(8).zip(cells).for_each(|(at, &value)| program.gpu().set_cell(at, value));
    match kind {
        Mapped => map(program, address, bytes, address),
        AllocationKind::Pinned => program.call("cuMemHostAlloc", &[to(&mut (address + ALIAS)), bytes, 0]),
        AllocationKind::Managed => program.call("cuMemAllocManaged", &[to(&mut address), bytes, 1]),
        AllocationKind::Pool => program.call("cuMemAllocAsync", &[to(&mut address), bytes, 0]),
        _ => program.call("cuMemAlloc_v2", &[to(&mut address), bytes]),
    }
    address
}

fn map(program: &Program, address: u64, bytes: u64, handle: u64) {
    program.call("cuMemMap", &[address, bytes, 0, handle, 0]);
    program.call("cuMemSetAccess", &[address, bytes, to(&mut [1_u32, 0, 3]), 1]);
}

/// A program whose kernels add 1 to a cell that starts at 40, and two later tools.
fn with_passes(variables: &[(&str, &str)], last_is_rejected: bool) -> (Program, [&'static Later; 2]) {
    let later = [false, last_is_rejected]
        .map(|is_rejected| crate::leak::leak(Later { is_rejected, ..Later::default() }));
    let tools: Vec<Box<dyn Tool>> =
        vec![Box::new(First(None)), Box::new(later[0].clone()), Box::new(later[1].clone())];
    let program = Program::new(Setup { tools, variables, ..Setup::default() });
    let cell = allocate(&program, Plain, &[40]);
    program.gpu().updated.push(cell);
    later.iter().for_each(|it| _ = it.cell.set((program.driver.gpu, cell)));
    (program, later)
}

#[track_caller]
fn assert_heard(program: &Program, later: [&Later; 2], heard: &[&str], runs: usize, value: u64) {
    later.iter().for_each(|it| assert_eq!(*it.heard.lock(), heard));
    let gpu = program.gpu();
    assert_eq!((gpu.runs.len(), gpu.cell(later[0].cell())), (runs, value));
}

#[test]
fn each_pass_starts_from_the_same_memory_and_one_result_stays() {
    let (program, later) = with_passes(&[("GPUINST_LAUNCHES", "0,2")], false);
    let allocations = program.gpu().allocations;
    program.launch_each(&["small"; 3]);
    assert_heard(&program, later, &["launch 0 from 40", "launch 2 from 42"], 7, 43);
    // A little scratch memory is kept.
    assert_eq!(program.gpu().allocations, allocations + 1);
    program.settle();
    let outcomes = program.exit_all();
    for outcome in &outcomes {
        assert_eq!(
            (outcome.numbers(), outcome.skipped()),
            (vec![0, 2], vec![("not selected by launch number", 1)])
        );
    }
    assert_eq!(outcomes[2].totals(), [0, 2].map(|number| (number, cubins::length("small"))));
}

#[test]
fn a_last_pass_that_the_driver_rejects_is_made_up_for() {
    for engine in ["native", "nvbit"] {
        let (program, later) = with_passes(&[("GPUINST_ENGINE", engine)], true);
        program.launch_each(&["small"]);
        assert_heard(&program, later, &["launch 0 from 40"], 3, 41);
        assert_eq!(program.gpu().runs[2].counters, None);
        program.settle();
        let reason = "the driver rejected its instrumented form with CUDA_ERROR_OUT_OF_MEMORY";
        assert_eq!(program.exit_all()[2].skipped(), [(reason, 1)]);
    }
}

#[test]
fn under_nvbit_each_later_tool_instruments_a_copy_of_its_own() {
    let (program, _) = with_passes(&[("GPUINST_ENGINE", "nvbit")], false);
    [3, 4].into_iter().for_each(|count| program.launch("small", Stream::LEGACY, count));
    program.settle();
    let (outcomes, length) = (program.exit_all(), cubins::length("small"));
    outcomes[1..].iter().for_each(|outcome| assert_eq!(outcome.totals(), [(0, 3 * length), (1, 4 * length)]));
    let functions = Vec::from_iter(outcomes[0].runs.iter().map(|run| run.function));
    assert!(functions[..3] == functions[3..] && functions[0] != functions[1] && functions[1] != functions[2]);
}

#[test]
fn managed_memory_is_not_restored_beside_another_thread() {
    let (program, [later, _]) = with_passes(&[], false);
    let managed = allocate(&program, AllocationKind::Managed, &[1]);
    let (_alive, end) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || end.recv());
    // The kernels' writes stand for that thread's.
    program.gpu().updated.push(managed);
    assert_eq!(refusal(&program, later, 0), None);
    assert_eq!(program.gpu().cell(managed), 4);
    let reason = "it has a pointer to managed memory, which another thread may write meanwhile";
    assert_eq!(refusal(&program, later, allocate(&program, Plain, &[0, managed])).unwrap(), reason);
}

#[test]
fn a_launch_that_cannot_be_run_again_runs_once_and_says_why() {
    let (program, later) = with_passes(&[], false);
    program.launch_each(&["small"]);
    later.iter().for_each(|it| it.heard.lock().clear());
    program.gpu().is_full = true;
    let current = program.make_current();
    program.lifecycle().extensions.iter().for_each(|it| it.free_unused());
    drop(current);
    program.launch_each(&["small"]);
    program.gpu().is_full = false;
    let host = allocate(&program, AllocationKind::Pinned, &[0, 0]);
    let inner = allocate(&program, AllocationKind::Pool, &[host + 8]);
    program.launch("small", Stream::LEGACY, allocate(&program, AllocationKind::Plain, &[7, inner]));
    program.replay(program.executable(&[("small", 1)]), Stream::LEGACY);
    program.capture(program.stream(), || program.launch("small", program.stream(), 1));
    program.settle();
    let gate = program.gpu().hold(Stream::LEGACY);
    program.launch_each(&["small"]);
    program.gpu().open(gate);

    let reasons = [
        "the GPU has no room for a copy of the 256 bytes that it can change",
        "it has a pointer to host memory",
        "it is a node of a graph",
        "a stream is being captured",
        "earlier work did not finish",
    ];
    assert_heard(&program, later, &[], 8, 46);
    program.settle();
    let (outcomes, mut reasons) =
        (program.exit_all(), reasons.map(|reason| format!("it cannot be run again: {reason}")));
    reasons.sort();
    assert_eq!(outcomes[2].skipped(), reasons.each_ref().map(|reason| (&**reason, 1)));
    assert_eq!(outcomes[0].notices().iter().filter(|line| line.contains("cannot be run again")).count(), 5);
}

/// The first cell of each region, before and after the launch.
fn dumped(reach: Reach) -> Vec<[u64; 2]> {
    let program = Program::on(Gpu::default(), First(Some(reach)), &[]);
    let last = allocate(&program, AllocationKind::Plain, &[1]);
    allocate(&program, AllocationKind::Plain, &[2]);
    let middle = allocate(&program, AllocationKind::Pinned, &[3, last + 8]);
    let first = allocate(&program, AllocationKind::Mapped, &[4, 0, middle + 3]);
    program.gpu().updated.push(last);
    program.launch("scaled", Stream::LEGACY, first);

    let dump = Dump::open(&dump::find(program.folder()).unwrap()[0]).unwrap();
    assert_eq!(
        (&*dump.manifest.mangled, &dump.manifest.arguments[..]),
        ("scaled", &[first.to_le_bytes().into()][..])
    );
    assert_eq!(dump.cubin, *super::rig::cubins::MAIN);
    assert!(
        dump.manifest.regions.last().is_some_and(|it| it.constant && it.variable.as_deref() == Some("scale"))
    );
    let mut cells = Vec::new();
    let visited = dump.for_each_piece(|_, both| -> Result<()> {
        cells.push(both.map(|bytes| number(&bytes[..8])));
        Ok(())
    });
    visited.unwrap();
    assert_eq!(program.finish().numbers(), [0]);
    cells
}

#[test]
fn a_dump_holds_what_pointers_lead_to_or_everything() {
    assert_eq!(dumped(Reach::Pointers), [[1, 2], [3, 3], [4, 4], [0, 0]]);
    assert_eq!(dumped(Reach::All), [[1, 2], [2, 2], [3, 3], [4, 4], [0, 0]]);
}

#[test]
fn a_node_of_a_graph_is_not_stored() {
    let program = Program::on(Gpu::default(), First(Some(Reach::All)), &[]);
    program.replay(program.executable(&[("small", 1)]), Stream::LEGACY);
    assert_eq!(program.finish().skipped(), [("it cannot be stored: it is a node of a graph", 1)]);
}

/// The reason that the later tools get for a launch with this argument, or `None` if they get a pass.
fn refusal(program: &Program, later: &Later, argument: u64) -> Option<String> {
    let skipped = || program.lifecycle().tools[1].summary.account().skipped;
    let before = skipped();
    program.launch("small", Stream::LEGACY, argument);
    let reason = skipped().into_iter().find(|reason| !before.contains(reason));
    assert_ne!(later.heard.lock().pop().is_some(), reason.is_some());
    Some(reason?.reason.strip_prefix("it cannot be run again: ")?.into())
}

#[test]
fn memory_that_others_can_write_is_never_restored() {
    let (program, [later, _]) = with_passes(&[], false);
    let exported = allocate(&program, Plain, &[1]);
    program.call("cuIpcGetMemHandle", &[0, exported + 4]);
    let create = || program.call("cuMemCreate", &[to(&mut 1_u64), 8, to(&mut [1_u64, 1, 0, 0]), 0]);
    let mapping = |handle| {
        let address = program.gpu().allocate();
        program.gpu().set_cell(address, 1);
        map(&program, address, 8, handle);
        address
    };
    create();
    let private = mapping(1);
    // The driver reuses handles.
    create();
    let mapped_first = mapping(1);
    program.call("cuMemExportToShareableHandle", &[0, 1, 0, 0]);
    let [mapped_later, imported] = [1, 2].map(mapping);
    // Each of the three runs stands for a write by somebody else.
    let all = [exported, private, mapped_first, mapped_later, imported];
    program.gpu().updated.extend(all);
    assert_eq!(refusal(&program, later, 0), None);
    assert_eq!(all.map(|at| program.gpu().cell(at)), [4, 2, 4, 4, 4]);
    let reason = "it has a pointer to memory that another process or device may write";
    assert_eq!(refusal(&program, later, exported).unwrap(), reason);
}

#[test]
fn a_pointer_to_unknown_memory_is_taken_for_the_heap_once_code_that_allocates_is_loaded() {
    let (program, [later, _]) = with_passes(&[], false);
    let heap = program.gpu().allocate();
    let [holder, other] = [heap, 7 << 32].map(|word| allocate(&program, Plain, &[word]));
    assert_eq!(refusal(&program, later, holder), None);
    program.unload(program.load(&cubins::ALLOCATING));
    assert_eq!(
        refusal(&program, later, holder).unwrap(),
        "it has a pointer to memory that may be the device heap"
    );
    assert_eq!([other, other + 8].map(|pointer| refusal(&program, later, pointer)), [None, None]);
}

#[test]
fn a_pointer_to_ordinary_host_memory_matters_where_kernels_can_follow_it() {
    let (program, [later, _]) = with_passes(&[], false);
    let host = &raw const program as u64;
    assert_eq!(refusal(&program, later, host), None);
    program.gpu().has_hmm = true;
    assert_eq!(refusal(&program, later, host).unwrap(), "it has a pointer to host memory");
}

fn allocate_gibibyte(program: &Program) -> u64 {
    let mut address = program.gpu().allocate();
    program.call("cuMemAlloc_v2", &[to(&mut address), 1 << 30]);
    address
}

#[test]
fn large_memory_that_a_kernel_does_not_reach_is_read_only_at_its_first_launch() {
    let (program, later) = with_passes(&[], false);
    allocate_gibibyte(&program);
    let copied = [(); 2].map(|()| {
        program.launch("small", Stream::LEGACY, later[0].cell());
        std::mem::take(&mut program.gpu().copied_bytes) >> 20
    });
    assert_eq!(copied, [2048, 0]);
    assert_heard(&program, later, &["launch 0 from 40", "launch 1 from 41"], 6, 42);
}

#[test]
fn a_kernel_that_writes_where_no_pointer_leads_is_still_applied_once() {
    let (program, [later, _]) = with_passes(&[], false);
    let far = allocate_gibibyte(&program) + (1 << 29);
    program.gpu().updated.push(far);
    assert_eq!(refusal(&program, later, !far).unwrap(), "it has changed memory to which no pointer leads");
    assert_eq!(refusal(&program, later, !far), None);
    assert_eq!(program.gpu().cell(far), 2);
}

#[test]
fn a_dormant_process_with_several_tools_holds_back_launches_that_it_does_not_count() {
    let (program, _) = with_passes(&[("GPUINST_DORMANT", "1")], false);
    program.launcher().selector.switch.set_interception(|_| panic!("launches are no longer intercepted"));
    let barrier = &program.process().barrier;
    let closes = || std::thread::spawn(move || barrier.close(Duration::ZERO).is_some()).join().unwrap();
    program.launch_around((program.kernel("small"), ONE_WARP, Stream::LEGACY), 1, || assert!(!closes()));
    assert!(closes());
    assert_eq!(program.finish().notices(), ["tested:"]);
}

#[test]
fn under_nvbit_a_kernel_that_is_not_selected_can_start_the_heap() {
    let (program, [later, _]) = with_passes(&[("GPUINST_ENGINE", "nvbit"), ("GPUINST_LAUNCHES", "1")], false);
    let heap = program.gpu().allocate();
    let holder = allocate(&program, Plain, &[heap]);
    let allocating = program.kernel_in(program.load(&cubins::ALLOCATING), "small");
    program.launch_kernel(allocating, ONE_WARP, Stream::LEGACY, 1);
    let reason = "it has a pointer to memory that may be the device heap";
    assert_eq!(refusal(&program, later, holder).unwrap(), reason);
}

#[test]
fn a_launch_that_fails_anyway_is_no_gap_for_a_later_tool() {
    let (program, _) = with_passes(&[], false);
    program.launch_each(&["small"]);
    program.fail_to_launch("small", 1);
    program.settle();
    assert_eq!(program.lifecycle().tools[2].summary.coverage().unchecked, 0);
    assert_eq!(
        program.exit_all()[2].skipped(),
        [("the driver rejected it with CUDA_ERROR_INVALID_VALUE", 1)]
    );
}

#[test]
fn any_tool_can_store_a_launch_and_no_other_thread_launches_until_the_copies_are_freed() {
    for (engine, storing) in [("native", 0), ("native", 1), ("nvbit", 0), ("nvbit", 1)] {
        let tool = |index| Box::new(First((index == storing).then_some(Reach::All))) as _;
        let (tools, variables) = (vec![tool(0), tool(1)], &[("GPUINST_ENGINE", engine)]);
        let program = Program::new(Setup { tools, variables, ..Setup::default() });
        let cell = allocate(&program, Plain, &[40]);
        program.gpu().updated.push(cell);
        // Its copy is too large to be kept.
        allocate(&program, Plain, &vec![0; 1 << 20]);
        let (barrier, (sender, receiver)) = (&program.process().barrier, std::sync::mpsc::channel());
        program.gpu().before_free = Some(Box::new(move || {
            let (entered, has_entered) = std::sync::mpsc::channel();
            std::thread::spawn(move || (barrier.enter(), entered.send(())).1);
            sender.send(has_entered.recv_timeout(Duration::from_millis(50)).is_ok()).unwrap();
        }));
        program.launch_each(&["small"]);
        assert_eq!((receiver.try_recv(), program.gpu().cell(cell)), (Ok(false), 41));
        assert_eq!(dump::find(program.folder()).unwrap().len(), 1);
        program.settle();
        program.exit_all().iter().for_each(|outcome| assert_eq!(outcome.numbers(), [0]));
    }
}

#[test]
fn a_tool_that_has_not_allowed_dumps_is_told_so() {
    struct Forgetful;
    impl Tool for Forgetful {
        fn at_launch(&self, launch: &mut Starting) -> Result<()> {
            launch.dump(Reach::All);
            Ok(())
        }
    }
    let program = Program::with_tool(Forgetful);
    program.launch_each(&["small"]);
    let reason = "it cannot be stored: the tool has not called Init::allow_dumps";
    assert_eq!(program.finish().skipped(), [(reason, 1)]);
}

#[test]
fn data_that_looks_like_a_pointer_does_not_count_for_a_kernel_that_follows_none() {
    let (program, _) = with_passes(&[], false);
    let host = allocate(&program, AllocationKind::Pinned, &[0]);
    let data = allocate(&program, Plain, &[host]);
    ["large", "small"].into_iter().for_each(|name| program.launch(name, Stream::LEGACY, data));
    program.settle();
    let outcome = &program.exit_all()[1];
    assert_eq!(outcome.numbers(), [0]);
    assert_eq!(outcome.skipped(), [("it cannot be run again: it has a pointer to host memory", 1)]);
}
