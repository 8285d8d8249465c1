//! Finds reads of global and shared memory that nothing has written.

#![forbid(unsafe_code)]

mod calls;
mod shadow;
mod uses;

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

use gpuinst_checks::{BlockStates, Counted, NotModelled, PLACES, code};
use gpuinst_core::AllocationKind::{Mapped, Pitched, Plain, Pool};
use gpuinst_core::{Allocation, AllocationEvent, Change, Context, DriverCall, Finding, Findings};
use gpuinst_core::{Finished, Function, Init, Output, Plan, Records, Result, Starting, Tool, ToolOption};
use gpuinst_core::{TypedOption, plural};
use parking_lot::Mutex;

use self::calls::Buffers;
use self::probes::Read;
use self::shadow::Shadow;

gpuinst_core::include_probes!();

/// The size of `Block` in initcheck.cu.
const UNIT_BYTES: usize = 512;
/// After these, somebody may write to the program's memory unseen.
const SHARING: [&str; 5] = [
    "cuIpcGetMemHandle",
    "cuMemExportToShareableHandle",
    "cuMemGetHandleForAddressRange",
    "cuMemPoolExportPointer",
    "cuMemPoolSetAccess",
];

const SHADOW: TypedOption<u32> = TypedOption::new(
    "shadow",
    "8192",
    "The most MiB for the shadow of global memory, which takes an eighth of what it covers",
);

/// Reads of global and shared memory that no kernel, copy or memset has written.
#[gpuinst_core::tool]
#[derive(Default)]
struct Initcheck {
    findings: Findings,
    buffers: Buffers,
    counted: Counted,
    not_modelled: NotModelled,
    most_shadow_bytes: usize,
    /// By the id of the context. They are locked while the GPU is written to, which `at_records` must not wait for.
    shadows: Mutex<HashMap<u64, Shadow>>,
    /// By address. A freed one stays until its place is taken, since a launch may be heard of after the free.
    allocations: Mutex<BTreeMap<u64, Allocation>>,
    /// Why global memory is no longer checked.
    sharing: OnceLock<String>,
}

impl Initcheck {
    fn give_up_global(&self, cause: impl FnOnce() -> String) {
        let cause = self.sharing.get_or_init(cause);
        self.findings.add(Finding::warning("not checked").about(format!("global memory, since {cause}")), 1);
    }

    fn whereabouts(&self, records: &Records, address: u64) -> Vec<String> {
        let bytes = |count| plural(count, "byte", "bytes");
        if let Some(tensor) = records.tensors().iter().find(|it| it.range().contains(&address)) {
            let by = tensor.made.line().map(|line| format!(" by {line}")).unwrap_or_default();
            return vec![
                format!(
                    "{} into the tensor of {} at {:#x}",
                    bytes(address - tensor.address),
                    bytes(tensor.bytes),
                    tensor.address
                ),
                format!("it was allocated before launch {}{by}", tensor.made.next_launch),
            ];
        }
        let allocations = self.allocations.lock();
        let holder = allocations
            .range(..=address)
            .next_back()
            .map(|it| it.1)
            .filter(|it| it.range().contains(&address));
        let describe = |it: &Allocation| {
            format!(
                "{} into the {} allocation of {} at {:#x}",
                bytes(address - it.address),
                it.kind.as_str(),
                bytes(it.bytes),
                it.address
            )
        };
        holder.map(describe).into_iter().collect()
    }

    fn explain(&self, records: &Records, block: u32, read: &Read) -> Result<Option<Finding>> {
        let is_shared = read.is_shared != 0;
        if !is_shared && self.sharing.get().is_some() {
            return Ok(None);
        }
        let (function, at) = code::find(records.functions(), read.key as usize - 1)?;
        let address = read.address + u64::from(read.unwritten.trailing_zeros());
        // Some of PyTorch's operators work on the whole of a buffer of their own, and then use only what was written.
        if records
            .tensors()
            .iter()
            .any(|it| it.is_operators_own && (is_shared || it.range().contains(&address)))
        {
            return Ok(None);
        }
        let (kind, mut lines) = if is_shared {
            let offset = (address as u32 & 0xff_ffff) - function.shared_start()?;
            (
                "uninitialized read of shared memory",
                vec![format!("byte {offset} of the block's shared memory")],
            )
        } else {
            ("uninitialized read", self.whereabouts(records, address))
        };
        let what = format!(
            "nothing has written {} at {address:#x}",
            plural(read.unwritten.count_ones().into(), "byte", "bytes")
        );
        let first = lines.drain(..lines.len().min(1)).fold(what, |what, place| format!("{what}, {place}"));
        let finding = Finding::error(kind)
            .at(records, &function, at)?
            .by(records, block.into(), read.thread)
            .detail(first);
        Ok(Some(lines.into_iter().fold(finding, Finding::detail)))
    }
}

impl Tool for Initcheck {
    fn options(&self) -> &'static [ToolOption] {
        &[SHADOW.option]
    }

    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        (self.findings, self.most_shadow_bytes) = (init.findings(), (init.get(SHADOW)? as usize) << 20);
        init.track_allocations().contents();
        init.reuse_choices();
        init.open_channel(&self.buffers.reads).bytes(1 << 20).readers(1);
        SHARING.iter().for_each(|call| init.watch_driver_call(call));
        Ok(())
    }

    fn at_ctx_init(&self, context: &Context) -> Result<()> {
        let mut shadows = self.shadows.lock();
        shadows.insert(context.id(), Shadow::new(self.most_shadow_bytes));
        if shadows.len() > 1 {
            self.give_up_global(|| "the program has several contexts".into());
        }
        context.alloc(&self.buffers.pages, shadow::PAGES)?;
        self.buffers.states.open(context, UNIT_BYTES)
    }

    fn at_driver_call(&self, call: &DriverCall) -> Result<()> {
        if call.result().is_none() {
            self.give_up_global(|| format!("the program shares it through {}", call.name()));
        }
        Ok(())
    }

    fn at_allocation(&self, event: &AllocationEvent) -> Result<()> {
        let (allocation, mut shadows) = (event.allocation, self.shadows.lock());
        let is_followed =
            matches!(allocation.kind, Plain | Pitched | Pool | Mapped) && self.sharing.get().is_none();
        let Some(shadow) = shadows.get_mut(&event.context.id()).filter(|_| is_followed) else {
            return Ok(());
        };
        match event.change {
            Change::Made if !shadow.cover(event, &self.buffers.pages)? => {
                let shortage =
                    "the shadow has no room for all of the program's memory; --set shadow= gives it more";
                self.findings.add(Finding::error("not checked").about(shortage), 1);
            }
            Change::Made => {
                let mut allocations = self.allocations.lock();
                while let Some((&stale, _)) = allocations.range(allocation.range()).next() {
                    allocations.remove(&stale);
                }
                allocations.insert(allocation.address, allocation.clone());
                drop(allocations);
                // A map shows what its physical memory has held before.
                shadow.mark(event, allocation.range(), allocation.kind == Mapped)?;
            }
            Change::Freed => {
                shadow.uncover(event, &self.buffers.pages)?;
            }
            Change::Suballocated { address, bytes } => shadow.mark(event, address..address + bytes, false)?,
            Change::Written { address, bytes } => {
                shadow.mark(event, address..address.saturating_add(bytes), true)?
            }
            _ => {}
        }
        Ok(())
    }

    /// Shared memory is followed in all of a kernel's functions or in none, so its callees are planned with it.
    fn instrument_function(&self, kernel: &Function, plan: &mut Plan) -> Result<()> {
        if kernel.is_kernel() {
            self.not_modelled.note(kernel, calls::plan(kernel, &self.buffers, plan)?);
        }
        Ok(())
    }

    fn at_launch(&self, launch: &mut Starting) -> Result<()> {
        self.buffers.states.reserve(launch);
        launch.reserve(&self.buffers.counts, PLACES + 1);
        Ok(())
    }

    fn at_records(&self, records: &Records) -> Result<()> {
        records.of(&self.buffers.reads).try_for_each(|record| {
            let explain = || self.explain(records, record.block, &record.value);
            // Without source lines, the unrolled copies of a load cannot be told from other loads.
            let (function, at) = code::find(records.functions(), record.value.key as usize - 1)?;
            let group = function.own_source(at)?.is_none().then_some(u32::from(record.value.is_shared != 0));
            self.counted.add((&self.findings, records, record.value.key), group, explain)
        })
    }

    fn after_launch(&self, launch: &Finished, _: &mut Output) -> Result<()> {
        let counts = launch.buffer(&self.buffers.counts);
        self.counted.finish(&self.findings, launch, counts.iter().map(|it| (it.key, it.times)));
        let met = launch.buffer(&self.buffers.gaps).pop().unwrap_or_default();
        if met.blocks > 0 {
            self.findings.add(BlockStates::shortage(launch), met.blocks.into());
        }
        self.not_modelled
            .count(launch, (met.has_clusters != 0).then_some("the shared memory of blocks in clusters"));
        Ok(())
    }

    fn at_term(&self, out: &mut Output) -> Result<()> {
        self.not_modelled.report(out)
    }

    fn at_ctx_term(&self, context: &Context, _: &mut Output) -> Result<()> {
        self.shadows.lock().remove(&context.id());
        Ok(())
    }
}
