//! Finds accesses outside the program's allocations, misaligned ones, and leaks.

#![forbid(unsafe_code)]

mod bounds;
mod calls;
mod explain;
mod faults;
mod heap;
mod history;
mod leaks;
mod map;
mod origins;
mod provenance;
mod ranges;
mod sites;
mod tensor_maps;
mod transfers;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use gpuinst_checks::{PLACES, add_counts};
use gpuinst_core::{
    Allocation, AllocationEvent, AllocationKind, Backing, Change, Context, Finding, Findings,
};
use gpuinst_core::{Finished, Function, Init, Module, Output, Plan, Records, Result, Starting};
use gpuinst_core::{Tool, ToolOption, Transfer, TypedOption};
use parking_lot::Mutex;

use self::bounds::ArgumentBounds;
use self::calls::Buffers;
use self::faults::Faults;
use self::history::{History, Known};
use self::leaks::Leaks;
use self::origins::{Latest, Pointers};

gpuinst_core::include_probes!();

/// Code whose symbols hold one of these gets memory from the driver: on the heap, or for a launch from the device.
const DEVICE_ALLOCATORS: [&str; 4] = ["malloc\0", "GetParameterBuffer", "cudaCDP", "__cuda_syscall"];

const LEAKS: TypedOption<Leaks> =
    TypedOption::new("leaks", "warning", "How to report memory that is never freed: error, warning or off");
const GUARD: TypedOption<u32> =
    TypedOption::new("guard", "512", "The size in bytes of the guard band after each allocation");
const QUARANTINE: TypedOption<u32> = TypedOption::new(
    "quarantine",
    "256",
    "The MiB of freed memory to hold back, so that its addresses are not reused",
);

/// Out-of-bounds, misaligned and use-after-free accesses to allocations, tensors, shared memory, the stack and the heap, and leaks.
#[gpuinst_core::tool]
#[derive(Default)]
struct Memcheck {
    findings: Findings,
    leaks: Leaks,
    buffers: Buffers,
    has_graph_memory: AtomicBool,
    /// Whether some GPU may lay out its tensor maps in a way that we do not know.
    has_other_maps: AtomicBool,
    /// By the id of the context. It is locked while the map is written, which `at_records` must not wait for.
    slots: Mutex<HashMap<u64, map::Slots>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    history: History,
    latest: Latest,
    bounds: ArgumentBounds,
    faults: Faults,
}

impl Tool for Memcheck {
    fn options(&self) -> &'static [ToolOption] {
        &[LEAKS.option, GUARD.option, QUARANTINE.option]
    }

    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        (self.findings, self.leaks) = (init.findings(), init.get(LEAKS)?);
        let (guard, quarantine) = (init.get(GUARD)?, u64::from(init.get(QUARANTINE)?) << 20);
        init.keep_arguments();
        init.reuse_choices();
        init.track_allocations().guard_bands(guard).quarantine(quarantine).transfers().tensors();
        init.open_channel(&self.buffers.faults).bytes(1 << 20).readers(1);
        Ok(())
    }

    fn at_ctx_init(&self, context: &Context) -> Result<()> {
        self.has_other_maps.fetch_or(context.architecture() != 90, Ordering::Relaxed);
        context.alloc(&self.buffers.heap, heap::CELLS)?;
        context.alloc(&self.buffers.map, map::WORDS)
    }

    fn at_module_load(&self, module: &Module) -> Result<()> {
        let has = |name: &&str| memchr::memmem::find(module.cubin(), name.as_bytes()).is_some();
        if DEVICE_ALLOCATORS.iter().any(has) {
            self.state.lock().faults.expect_heap();
        }
        Ok(())
    }

    fn at_allocation(&self, event: &AllocationEvent) -> Result<()> {
        let (allocation, context) = (event.allocation, event.context.id());
        match event.change {
            Change::Made => {
                self.has_graph_memory.fetch_or(allocation.kind == AllocationKind::Graph, Ordering::Relaxed);
                self.state.lock().history.add(allocation.into());
                if !self.slots.lock().entry(context).or_default().add(&self.buffers.map, event)? {
                    let many = format!("beyond {} at a time, faults may be missed", map::SLOTS - 1);
                    self.findings.add(Finding::warning("too many allocations").about(many), 1);
                }
            }
            Change::Freed => {
                self.state.lock().history.free(allocation.address, event.next_launch);
                self.slots.lock().entry(context).or_default().remove(&self.buffers.map, event)?;
            }
            Change::Released => self.state.lock().history.release(allocation.number),
            Change::Overwritten(offset) if !self.state.lock().faults.may_have_overrun(allocation) => {
                let place = Known::from(allocation).locate(allocation.range().end + offset);
                let culprit = "no checked access did it, so uninstrumented code did";
                self.findings.add(Finding::error("write to a guard band").about(place).detail(culprit), 1);
            }
            _ => {}
        }
        Ok(())
    }

    fn at_transfer(&self, transfer: &Transfer, next_launch: u64) -> Result<()> {
        let finding = transfers::check(&mut self.state.lock().history, transfer, next_launch);
        finding.into_iter().for_each(|finding| self.findings.add(finding, 1));
        Ok(())
    }

    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        let State { latest, bounds, faults, .. } = &mut *self.state.lock();
        let kernel = function.kernel_functions().next().unwrap_or(*function);
        heap::plan(function, plan, &self.buffers)?;
        calls::plan(
            function,
            plan,
            (&self.buffers, faults.has_heap()),
            (bounds, latest.get(kernel.mangled_name(), kernel.argument_offsets()?.len())),
        )
    }

    fn at_launch(&self, launch: &mut Starting) -> Result<()> {
        launch.reserve(&self.buffers.counts, PLACES + 1);
        // An earlier replay's number does as well, for as long as no allocation is made or freed.
        if self.has_graph_memory.load(Ordering::Relaxed) {
            launch.set(&self.buffers.launch, launch.number() as u32);
        }
        let arguments = launch.kept_arguments();
        let State { history, latest, bounds, .. } = &mut *self.state.lock();
        let pointers = latest.set(launch.mangled_name(), &arguments);
        bounds.set(launch, history, pointers);
        if !self.has_other_maps.load(Ordering::Relaxed) {
            bounds.set_maps(launch, history, &arguments);
        }
        Ok(())
    }

    fn at_records(&self, records: &Records) -> Result<()> {
        let State { history, faults, .. } = &mut *self.state.lock();
        let pointers = Pointers::of(&records.kept_arguments());
        for record in records.of(&self.buffers.faults) {
            let (fault, known) = (record.value, (&*history, &pointers));
            let found = if fault.kind == explain::SURVIVED {
                faults.survived(fault.address, Backing::of)
            } else if let Some(finding) = heap::explain(records, record.block, &fault)? {
                Vec::from_iter(faults.add_other(records.number(), fault.key, finding))
            } else {
                let explain = || explain::explain(records, known, record.block, &fault);
                faults.add((records.context_id(), records.number()), &fault, explain, Backing::of)?
            };
            found.into_iter().for_each(|finding| self.findings.add(finding, 0));
        }
        Ok(())
    }

    fn after_launch(&self, launch: &Finished, _: &mut Output) -> Result<()> {
        let faults = &mut self.state.lock().faults;
        let counts = launch.buffer(&self.buffers.counts).into_iter().map(|it| (it.key, it.times));
        add_counts(&self.findings, faults.finish(launch.number()), counts, || {
            let kernel = format!("{} has faults at more than {PLACES} instructions", launch.name());
            Finding::warning("faults that are not shown").about(kernel)
        });
        Ok(())
    }

    fn at_ctx_fault(&self, context_id: u64) -> Result<()> {
        // The program's thread may come here too, and must not go on to abort before these are printed.
        let mut state = self.state.lock();
        state.faults.take_fatal(Some(context_id)).into_iter().for_each(|error| self.findings.add(error, 0));
        Ok(())
    }

    fn at_leaks(&self, allocations: &[Allocation]) -> Result<()> {
        self.leaks.finding(allocations).into_iter().for_each(|finding| self.findings.add(finding, 1));
        Ok(())
    }

    fn at_ctx_term(&self, context: &Context, _: &mut Output) -> Result<()> {
        self.slots.lock().remove(&context.id());
        Ok(())
    }

    fn at_term(&self, _: &mut Output) -> Result<()> {
        let fatal = self.state.lock().faults.take_fatal(None);
        fatal.into_iter().for_each(|error| self.findings.add(error, 0));
        Ok(())
    }
}
