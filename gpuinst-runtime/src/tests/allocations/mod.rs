//! The program's allocations, from the arguments of its driver calls to what a tool hears.

mod calls;
mod graphs;

use gpuinst_api::{
    Allocation, AllocationEvent, Change, Context, ContextBuffer, Function, Init, Plan, Result, Starting, Tool,
};
use gpuinst_cuda::{AllocationKind, Transfer};
use gpuinst_sass::AccessKind;
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::rig::{ALIAS, CountAll, Gpu, ONE_WARP, Program, Setup, Work, count_all, cubins, to};
use gpuinst_api::Change::{Freed, Made, Overwritten, Released};
use gpuinst_cuda::AllocationKind::{Imported, Managed, Mapped, Pinned, Pitched, Plain, Pool, Registered};
use gpuinst_cuda::{Driver, Stream};

const A: u64 = 0x7f00_0000_0000;
const B: u64 = A + (1 << 30);
const FREE_BYTES: u64 = 1 << 30;

/// Logs what it hears of all but variables, and keeps the number of the latest change on the device.
#[derive(Clone, Default)]
struct Listener {
    guard: u32,
    quarantine: u64,
    heard: Arc<Mutex<Vec<(Change, u64)>>>,
    /// The next launch at each of those.
    launches: Arc<Mutex<Vec<u64>>>,
    /// The launches that `at_launch` has seen.
    offers: Arc<Mutex<Vec<u64>>>,
    transfers: Arc<Mutex<Vec<(AccessKind, u64, u64)>>>,
    leaks: Arc<Mutex<Vec<u64>>>,
    /// Those of the leaks that kernels could not write to.
    read_only: Arc<Mutex<Vec<u64>>>,
    faults: Arc<Mutex<Vec<u64>>>,
    live: Arc<Mutex<BTreeMap<u64, Allocation>>>,
    count: Arc<ContextBuffer<u64>>,
    count_at: Arc<Mutex<u64>>,
}

impl Tool for Listener {
    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        init.track_allocations().guard_bands(self.guard).quarantine(self.quarantine).transfers();
        init.reuse_choices();
        Ok(())
    }

    fn at_launch(&self, launch: &mut Starting) -> Result<()> {
        self.offers.lock().push(launch.number());
        Ok(())
    }

    fn at_ctx_init(&self, context: &Context) -> Result<()> {
        context.alloc(&self.count, 1)?;
        context.address(&self.count).map(|address| *self.count_at.lock() = address)
    }

    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        count_all(function, plan)
    }

    fn at_allocation(&self, event: &AllocationEvent) -> Result<()> {
        match event.change {
            Made => self.live.lock().insert(event.allocation.address, event.allocation.clone()),
            Freed => self.live.lock().remove(&event.allocation.address),
            _ => None,
        };
        if event.allocation.kind == AllocationKind::Variable {
            return Ok(());
        }
        let mut heard = self.heard.lock();
        heard.push((event.change, event.allocation.address));
        self.launches.lock().push(event.next_launch);
        event.write(&self.count, 0, &[heard.len() as u64])
    }

    fn at_transfer(&self, transfer: &Transfer, _: u64) -> Result<()> {
        self.transfers.lock().push((transfer.kind, transfer.address, transfer.bytes));
        Ok(())
    }

    fn at_leaks(&self, allocations: &[Allocation]) -> Result<()> {
        self.leaks.lock().extend(allocations.iter().map(|it| it.address));
        allocations.iter().for_each(|it| drop(self.live.lock().remove(&it.address)));
        self.read_only.lock().extend(allocations.iter().filter(|it| !it.is_writable).map(|it| it.address));
        Ok(())
    }

    fn at_ctx_fault(&self, context_id: u64) -> Result<()> {
        self.faults.lock().push(context_id);
        Ok(())
    }
}

struct Rig {
    program: Program,
    tool: Listener,
}

impl Rig {
    fn new(guard: u32, quarantine: u64) -> Self {
        Self::in_process(guard, quarantine, false)
    }

    fn in_process(guard: u32, quarantine: u64, may_vanish: bool) -> Self {
        let (tool, mut gpu) = (Listener { guard, quarantine, ..Listener::default() }, Gpu::default());
        gpu.bytes = Some(FREE_BYTES);
        Self {
            program: Program::new(Setup {
                gpu,
                tools: vec![Box::new(tool.clone())],
                variables: &[],
                may_vanish,
            }),
            tool,
        }
    }

    /// Makes a call, whose results are in place already. Gives the arguments that the driver saw.
    fn call_giving(&self, name: &str, arguments: &[u64], code: u32) -> Vec<u64> {
        let (mut words, mut seen) = (arguments.to_vec(), Vec::new());
        self.program.call_with(name, &mut words, |words| {
            seen.extend_from_slice(words);
            code
        });
        assert_eq!(words, arguments);
        seen
    }

    /// What the runtime has freed of the program's memory.
    fn freed(&self) -> Vec<u64> {
        self.program.gpu().freed.iter().copied().filter(|&address| address >= A).collect()
    }

    fn call(&self, name: &str, arguments: &[u64]) -> Vec<u64> {
        self.call_giving(name, arguments, 0)
    }

    /// Gives the size that the driver was asked for.
    fn alloc(&self, mut address: u64, bytes: u64) -> u64 {
        self.call("cuMemAlloc_v2", &[to(&mut address), bytes])[1]
    }

    fn live(&self) -> Vec<(AllocationKind, u64, u64)> {
        self.tool.live.lock().values().map(|it| (it.kind, it.address, it.bytes)).collect()
    }

    fn heard(&self) -> Vec<(Change, u64)> {
        std::mem::take(&mut self.tool.heard.lock())
    }

    fn transfers(&self) -> Vec<(AccessKind, u64, u64)> {
        std::mem::take(&mut self.tool.transfers.lock())
    }
}

#[test]
fn nothing_is_intercepted_unless_it_is_asked_for() {
    assert!(Program::with_tool(CountAll).intercepts("cuMemFree_v2").is_none());
    let tracking = Program::with_tool(super::passes::First(None));
    let is_intercepted = |name| tracking.intercepts(name).is_some();
    assert_eq!(
        ["cuMemFree_v2", "cuMemGetAddressRange_v2", "cuMemAdvise"].map(is_intercepted),
        [true, false, false]
    );
}

#[test]
fn each_kind_is_made_and_freed_by_its_own_calls() {
    let rig = Rig::new(0, 0);
    let (mut device, mut host, mut pitch, mut external) = (A, A + ALIAS, 128_u64, [64_u64, 300]);
    let (a, h) = (to(&mut device), to(&mut host));
    let check = |make, arguments: &[u64], kind, bytes, free, handle: &[u64]| {
        rig.call_giving(make, arguments, 2);
        assert_eq!(rig.call(make, arguments), arguments);
        rig.call_giving(free, handle, 1);
        assert_eq!(rig.live(), [(kind, A, bytes)], "{make}");
        rig.call(free, handle);
        assert_eq!(rig.live(), [], "{free}");
        assert!(rig.heard().ends_with(&[(Made, A), (Freed, A), (Released, A)]), "{make}");
    };
    check("cuMemAlloc_v2", &[a, 10], Plain, 10, "cuMemFree_v2", &[A]);
    check("cuMemAllocPitch_v2", &[a, to(&mut pitch), 100, 3, 4], Pitched, 384, "cuMemFree_v2", &[A]);
    check("cuMemAllocManaged", &[a, 20, 1], Managed, 20, "cuMemFree_v2", &[A]);
    check("cuMemAllocAsync", &[a, 30, 0], Pool, 30, "cuMemFreeAsync", &[A, 0]);
    check("cuMemAllocFromPoolAsync_ptsz", &[a, 40, 9, 0], Pool, 40, "cuMemFree_v2", &[A]);
    check("cuMemHostAlloc", &[h, 50, 0], Pinned, 50, "cuMemFreeHost", &[A + ALIAS]);
    check("cuMemHostRegister_v2", &[A + ALIAS, 60, 0], Registered, 60, "cuMemHostUnregister", &[A + ALIAS]);
    check("cuMemMap", &[A, 1 << 21, 0, 9, 0], Mapped, 1 << 21, "cuMemUnmap", &[A, 1 << 22]);
    check("cuIpcOpenMemHandle_v2", &[a], Imported, 4096, "cuIpcCloseMemHandle", &[A]);
    check("cuExternalMemoryGetMappedBuffer", &[a, 9, to(&mut external)], Imported, 300, "cuMemFree_v2", &[A]);
}

#[test]
fn maps_are_writable_once_that_is_allowed_and_imports_count_their_openings() {
    let (rig, mut b) = (Rig::new(0, 0), B);
    for (address, flags) in [(A, 1), (A + (1 << 21), 3)] {
        rig.call("cuMemMap", &[address, 1 << 21, 0, 9, 0]);
        rig.call("cuMemSetAccess", &[address, 1 << 21, to(&mut [1_u32, 0, flags]), 1]);
    }
    (0..2).for_each(|_| drop(rig.call("cuIpcOpenMemHandle_v2", &[to(&mut b)])));
    for left in [3, 2] {
        rig.call("cuIpcCloseMemHandle", &[B]);
        assert_eq!(rig.live().len(), left);
    }
    rig.program.runtime.finish();
    assert_eq!(*rig.tool.read_only.lock(), [A]);
}

#[test]
fn a_change_in_a_stream_reaches_the_device_at_its_turn() {
    let (rig, mut a) = (Rig::new(0, 0), A);
    let stream = rig.program.stream();
    let count = || rig.program.gpu().cell(*rig.tool.count_at.lock());
    rig.call("cuMemAllocAsync", &[to(&mut a), 8, stream.0 as u64]);
    let gate = rig.program.gpu().hold(stream);
    rig.call("cuMemFreeAsync", &[A, stream.0 as u64]);
    assert_eq!((rig.heard().len(), count()), (3, 1));
    rig.program.gpu().open(gate);
    assert_eq!(count(), 3);
}

#[test]
fn guard_bands_lengthen_the_request_and_are_hidden_from_the_program() {
    let rig = Rig::new(256, 0);
    assert_eq!(
        [0, u64::MAX, FREE_BYTES].map(|bytes| rig.call_giving("cuMemAlloc_v2", &[0, bytes], 2)[1]),
        [0, u64::MAX, FREE_BYTES]
    );
    assert_eq!(rig.alloc(A, 1000), 1256);
    let (mut b, mut pitch) = (B, 128_u64);
    assert_eq!(rig.call("cuMemAllocPitch_v2", &[to(&mut b), to(&mut pitch), 100, 3, 4])[3], 6);
    assert_eq!(rig.live(), [(Plain, A, 1000), (Pitched, B, 384)]);
    let mut sizes = [1256_u64, 768, 1256];
    let [first, second, third] = sizes.each_mut().map(to);
    rig.call("cuMemGetAddressRange_v2", &[0, first, A + 5]);
    rig.call("cuPointerGetAttribute", &[second, 12, B]);
    rig.call("cuPointerGetAttributes", &[2, to(&mut [11_u32, 12]), to(&mut [0, third]), A]);
    assert_eq!(sizes, [1000, 384, 1000]);
}

#[test]
fn a_write_to_a_band_is_told_once_after_a_launch_or_at_the_free_or_the_end() {
    let rig = Rig::new(256, 0);
    let overwrite = |address: u64| {
        rig.alloc(address, 1000);
        rig.program.gpu().submit(Stream::LEGACY, Work::Write { to: address + 1016, cells: vec![0] });
        rig.heard();
    };
    overwrite(A);
    for expected in [&[(Overwritten(16), A)][..], &[]] {
        rig.program.launch_each(&["small"]);
        rig.program.settle();
        assert_eq!(rig.heard(), expected);
    }
    overwrite(B);
    rig.call("cuMemFree_v2", &[B]);
    assert_eq!(rig.heard(), [(Overwritten(16), B), (Freed, B), (Released, B)]);
    overwrite(B);
    rig.program.runtime.close_contexts();
    assert_eq!(rig.heard(), [(Overwritten(16), B)]);
}

#[test]
fn freed_memory_is_kept_until_the_quarantine_is_full_or_memory_is_short() {
    let rig = Rig::new(0, 1500);
    [A, B].into_iter().for_each(|address| _ = rig.alloc(address, 1000));
    rig.heard();
    assert_ne!(rig.call("cuMemFree_v2", &[A]), [A]);
    assert_eq!(rig.call_giving("cuMemFree_v2", &[A], 1), [A + 1], "a second free must fail");
    assert_eq!((rig.heard(), rig.freed().len()), (vec![(Freed, A)], 0));
    rig.call("cuMemFree_v2", &[B]);
    assert_eq!(rig.heard(), [(Freed, B), (Released, A)]);
    rig.alloc(A, FREE_BYTES);
    assert_eq!(rig.heard(), [(Released, B), (Made, A)]);
    assert_eq!(rig.call("cuMemFree_v2", &[A]), [A], "it is larger than the quarantine");
    assert_eq!(rig.freed(), [A, B]);
}

#[test]
fn a_context_takes_its_own_along_and_the_next_hears_of_the_rest() {
    let (rig, mut b) = (Rig::new(0, 0), B);
    rig.alloc(A, 8);
    rig.call("cuMemAllocAsync", &[to(&mut b), 8, 0]);
    rig.heard();
    rig.program.reset_context();
    rig.program.retain_context();
    assert_eq!((rig.live(), rig.heard()), (vec![(Pool, B, 8)], vec![(Made, B)]));
}

#[test]
fn what_outlives_a_context_or_our_side_of_it_is_a_leak_only_if_it_is_never_freed() {
    let rig = Rig::new(0, 0);
    rig.alloc(A, 8);
    rig.call("cuMemMap", &[B, 1 << 21, 0, 9, 0]);
    rig.program.reset_context();
    assert_eq!(std::mem::take(&mut *rig.tool.leaks.lock()), [A]);
    rig.call("cuMemUnmap", &[B, 1 << 21]);
    rig.program.retain_context();
    [A, B].into_iter().for_each(|address| _ = rig.alloc(address, 8));
    rig.program.runtime.close_contexts();
    rig.call("cuMemFree_v2", &[A]);
    rig.program.runtime.finish();
    assert_eq!(*rig.tool.leaks.lock(), [B]);
}

#[test]
fn bands_take_a_share_of_the_memory_at_most_and_nothing_of_a_limited_pool() {
    let (rig, page, mut b) = (Rig::new(512, 0), 2 << 20, B);
    // Each band takes a page, and a 64th of the memory has eight.
    let bands = Vec::from_iter((0..9).map(|index| rig.alloc(A + 2 * page * index, page) - page));
    assert_eq!(bands, [512, 512, 512, 512, 512, 512, 512, 512, 0]);
    rig.call("cuMemFree_v2", &[A]);
    assert_eq!(rig.call("cuMemAllocAsync", &[to(&mut b), 8, 0])[1], 520);
    rig.call("cuMemPoolCreate", &[0, to(&mut [1_u64, 1, 0, 1 << 25])]);
    assert_eq!(rig.call("cuMemAllocAsync", &[to(&mut b), 8, 0])[1], 8);
}

#[test]
fn memory_without_an_address_empties_the_quarantine_too() {
    let rig = Rig::new(0, 1500);
    rig.alloc(A, 1000);
    rig.call("cuMemFree_v2", &[A]);
    for (bytes, released) in [(2 << 20, &[][..]), (FREE_BYTES, &[A])] {
        rig.call("cuMemCreate", &[0, bytes, 0, 0]);
        assert_eq!(rig.freed(), released);
    }
}

#[test]
fn a_forked_worker_can_free_an_overrun_allocation_while_a_result_is_on_its_way() {
    let rig = Rig::in_process(256, 0, true);
    for _ in 0..10 {
        rig.alloc(A, 1000);
        rig.program.gpu().submit(Stream::LEGACY, Work::Write { to: A + 1000, cells: vec![0] });
        rig.program.launch_each(&["small"]);
        rig.call("cuMemFree_v2", &[A]);
        assert_eq!(rig.heard(), [(Made, A), (Overwritten(0), A), (Freed, A), (Released, A)]);
    }
}

#[test]
fn the_tool_hears_of_an_illegal_address_before_the_program() {
    let rig = Rig::new(0, 0);
    for (code, faults) in [(600, 0), (700, 1)] {
        rig.call_giving("cuStreamQuery", &[0], code);
        assert_eq!(rig.tool.faults.lock().len(), faults);
    }
}

#[test]
fn variables_live_from_their_modules_first_instrumented_launch_until_it_is_unloaded() {
    let rig = Rig::new(0, 0);
    let (program, module) = (&rig.program, rig.program.load(&cubins::VARIABLES));
    let kernel = program.kernel_in(module, "small");
    program.launch_kernel(kernel, ONE_WARP, Stream::LEGACY, 1);
    program.settle();
    let (current, live) = (program.make_current(), || Vec::from_iter(rig.tool.live.lock().values().cloned()));
    let variables = live();
    let seen = variables.iter().map(|it| (it.name.as_deref().unwrap(), it.address, it.bytes, it.padding));
    let expected = [("total", 8, 248), ("table", 400, 112)];
    let expected =
        expected.map(|(name, bytes, gap)| (name, program.driver.variable(module, name).unwrap(), bytes, gap));
    assert_eq!(Vec::from_iter(seen), expected);
    drop(current);

    let (mut address, mut bytes) = (expected[1].1, 400_u64);
    rig.call(
        "cuModuleGetGlobal_v2",
        &[to(&mut address), to(&mut bytes), module.0 as u64, c"table".as_ptr() as u64],
    );
    assert_eq!(live(), variables);
    program.unload(module);
    // The tool hears of it ahead of the next launch.
    program.call("cuLaunchHostFunc", &[0, 0, 0]);
    assert_eq!(rig.live(), []);
}
