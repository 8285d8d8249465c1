//! The thread that collects finished launches' counters, and hands them to their tools.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use gpuinst_api::internal::{Key, Sampled};
use gpuinst_api::{Delivery, Finished, Output};
use gpuinst_cuda::{self as cuda, Device, Stream};
use gpuinst_results::{LaunchRecord, record};
use gpuinst_sass::{Counters, Outside};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::collector::Batch;
use super::queue::Readback;
use crate::channel::ReplayIds;
use crate::context::{Resources, STAGING_CELLS};
use crate::contexts::OpenContext;
use crate::interface::Backends;
use crate::kernel::{Counted, Launch, Launches, Pending};
use crate::leak::leak;
use crate::progress::{GPU_POLL, ROLE, Role};
use crate::reason::Reason;
use crate::reentry;

/// Each poll costs the program an event and some cache misses, and the GPU a small kernel.
const POLL: Duration = Duration::from_millis(4);
/// So they get this much rarer once no kernel has needed tuning for so many of them, if few counters are under way.
const SLOW_POLLS: u32 = 4;
const CALM_POLLS: u32 = 32;
const FEW_BYTES: u64 = 1 << 20;
/// Waking the worker would cost a launch several microseconds, so it keeps polling for a while.
const LINGER: Duration = Duration::from_secs(2);
const STATUS_INTERVAL: Duration = Duration::from_millis(100);

/// A finished launch or replay, after its sequence number.
type Numbered = (u64, Pending);

/// Lists that can take megabytes. They are kept between polls, since the heap is slow to give back what is freed.
#[derive(Default)]
struct Lists {
    finished: Vec<Numbered>,
    /// For each launch of a batch, the index of its first cell.
    starts: Vec<usize>,
    cells: Vec<u64>,
}

/// The runtime that the worker serves from its next round on. A block borrows the worker of the standing one.
pub type Served = Mutex<(&'static Readback, &'static Backends)>;

pub struct Worker {
    readback: &'static Readback,
    backends: &'static Backends,
    /// For each tool, the ids in its results, by mangled name and the digest of the code.
    kernel_ids: Vec<FxHashMap<(String, u128), u32>>,
    values: Vec<u64>,
    out: Output,
    /// The polls since a kernel was new or due for tuning, and the bytes of counters that this poll has collected.
    calm_polls: u32,
    bytes: u64,
}

impl Worker {
    fn new(readback: &'static Readback, backends: &'static Backends) -> Self {
        let kernel_ids = vec![FxHashMap::default(); readback.tools.len()];
        Self {
            readback,
            backends,
            kernel_ids,
            values: Vec::new(),
            out: Output::default(),
            calm_polls: 0,
            bytes: 0,
        }
    }

    pub fn start(
        readback: &'static Readback,
        backends: &'static Backends,
    ) -> std::io::Result<&'static Served> {
        let served = leak(Mutex::new((readback, backends)));
        let thread = gpuinst_os::spawn("gpuinst", move || Self::new(readback, backends).run(served))?;
        readback.contexts.process.progress.worker.get_or_init(|| thread);
        Ok(served)
    }

    fn run(mut self, served: &Served) {
        let _inside = reentry::enter();
        ROLE.set(Role::Worker);
        self.backends.engine.adopt_thread();
        let (progress, mut lists) = (&self.readback.contexts.process.progress, Lists::default());
        let [mut last_busy, mut last_status] = [Instant::now(); 2];
        let mut polls = 1;
        while !progress.is_stopped() {
            let (was_awaited, (readback, backends)) = (progress.is_awaited(), *served.lock());
            if !std::ptr::eq(readback, self.readback) {
                self = Self::new(readback, backends);
            }
            for context in readback.contexts.all().iter().filter(|it| it.needs_worker()) {
                let serve =
                    || self.serve(context, &mut lists).unwrap_or_else(|error| readback.fail(context, &error));
                readback.tools.contain(serve);
                lists.finished.clear();
                progress.set_delivering(false);
                last_busy = Instant::now();
            }
            let is_idle = last_busy.elapsed() > LINGER;
            progress.end_round(was_awaited, is_idle);
            if last_status.elapsed() >= STATUS_INTERVAL {
                last_status = Instant::now();
                readback.tools.report_status();
            }
            let is_light = std::mem::take(&mut self.bytes) <= FEW_BYTES * u64::from(polls);
            self.calm_polls = if is_light { self.calm_polls.saturating_add(1) } else { 0 };
            polls = if self.calm_polls > CALM_POLLS { SLOW_POLLS } else { 1 };
            thread::park_timeout(match (progress.is_awaited(), is_idle) {
                (true, _) => GPU_POLL,
                (_, true) => STATUS_INTERVAL,
                _ => POLL * polls,
            });
        }
    }

    fn serve(
        &mut self,
        context: &OpenContext,
        Lists { finished, starts, cells }: &mut Lists,
    ) -> cuda::Result<()> {
        let Ok(resources) = context.resources() else { return Ok(()) };
        let (readback, staging) = (self.readback, resources.staging.lock());
        if !context.is_usable() {
            return Ok(());
        }
        let _current = context.make_current()?;
        if resources.memory.wants_to_grow() {
            resources.memory.grow(|| !context.is_usable());
        }
        context.streams.take_finished(context, finished)?;
        while !finished.is_empty() {
            let mut batch = Batch::default();
            starts.clear();
            for (_, Pending { lease, .. }) in finished.iter() {
                if batch.cells() + lease.cells() > STAGING_CELLS {
                    break;
                }
                self.bytes += u64::from(lease.destination.sets) * 8 * lease.cells() as u64;
                starts.push(batch.add(lease));
            }
            let taken = &finished[..starts.len()];
            let collected = self.collect(context, resources, &batch, staging.device_address());
            if collected.is_ok() {
                cells.clear();
                staging.read(0..batch.cells(), cells);
            }
            if let Err(reason) = collected.and_then(|()| self.await_records(context, resources.stream, taken))
            {
                readback.lose(context, finished.drain(..).map(|entry| entry.1).collect(), &reason);
                return Ok(());
            }
            let weight = taken.iter().map(|(_, pending)| pending.weight()).sum();
            for (start, (_, pending)) in starts.iter().zip(taken) {
                self.deliver_all((context, &resources.device), pending, &cells[*start..]);
            }
            // All at once, since the program's next launches write to the same reference counts.
            finished.drain(..starts.len());
            readback.extensions.iter().for_each(|extension| extension.batch_delivered(context));
            readback.tools.iter().for_each(|tool| tool.sink.flush());
            let release = || _ = context.outstanding.fetch_sub(weight, Ordering::Release);
            context.process.progress.end_batch(release);
        }
        Ok(())
    }

    /// Has the sums of `batch` written to `to`, or says why the context gives no more results.
    fn collect(&self, context: &OpenContext, own: &Resources, batch: &Batch, to: u64) -> Result<(), Reason> {
        let (driver, stream) = (context.process.driver, own.stream);
        // It gives no warps if there is nothing to collect.
        let mut is_done = batch.launch(driver, own.collector, to, stream).map(|warps| warps == 0);
        // The program's kernels may keep ours from starting for any length of time.
        while is_done == Ok(false) {
            thread::sleep(GPU_POLL);
            context.resources()?;
            is_done = driver.is_idle(stream);
        }
        is_done.err().inspect(|error| self.readback.fail(context, error));
        context.resources().map(drop)
    }

    fn await_records(&self, context: &OpenContext, own: Stream, taken: &[Numbered]) -> Result<(), Reason> {
        context.process.progress.set_delivering(true);
        for (index, channels) in self.readback.channels.iter().enumerate() {
            let its = taken.iter().filter(|(_, pending)| pending.tool.index == index);
            let launches = its.flat_map(|(_, pending)| pending.launches());
            if !channels.is_empty() && launches.clone().next().is_some() {
                let awaited =
                    channels.await_records(context, own, launches.filter_map(|launch| launch.id.as_deref()));
                awaited.unwrap_or_else(|error| self.readback.fail(context, &error));
            }
        }
        context.resources().map(drop)
    }

    fn deliver_all(&mut self, (context, device): (&OpenContext, &Device), pending: &Pending, cells: &[u64]) {
        let samples = match self.backends.of(pending.tool).take_samples(context, pending) {
            Ok(samples) => samples,
            Err(reason) => return pending.launches().for_each(|launch| launch.lose(&reason)),
        };
        let (none, heard) =
            (Sampled::default(), pending.replay_ids().map(ReplayIds::heard).unwrap_or_default());
        for (index, (launch, first, lease)) in pending.results().enumerate() {
            let cells = cells[first..][..lease.cells()].split_at(lease.cells() - lease.buffer_cells);
            let sampled = samples.get(index).unwrap_or(&none);
            let source = launch.id.as_ref().map(|id| &id.source).or_else(|| heard.get(&launch.number));
            let deliveries = source.map(|source| source.deliveries()).unwrap_or_default();
            let deliver = || {
                self.deliver(device, &launch, cells, (sampled, &deliveries))
                    .unwrap_or_else(|reason| launch.lose(&reason))
            };
            if !launch.tool.contain(deliver) {
                launch.lose(&Reason::ToolOff);
            }
        }
        match &pending.launches {
            Launches::Replay(nodes, Some(_)) if pending.launches().any(Launch::is_outdated) => {
                nodes.is_outdated.store(true, Ordering::Relaxed)
            }
            Launches::One(launch) => Self::drop_outdated(context, launch),
            Launches::Repeated(it) => Self::drop_outdated(context, &it.template.launch),
            Launches::Replay(..) => {}
        }
    }

    /// The kernel of `launch` may be due for tuning by now.
    fn drop_outdated(context: &OpenContext, launch: &Launch) {
        if launch.is_outdated() {
            context.templates.write().drop_outdated();
        }
    }

    /// Hands one launch to its tool, and stores what that reports.
    fn deliver(
        &mut self,
        device: &Device,
        launch: &Launch,
        (slots, buffers): (&[u64], &[u64]),
        (sampled, deliveries): (&Sampled, &[(Key, Delivery)]),
    ) -> Result<(), Reason> {
        let (tool, prepared, instrumented) = (launch.tool, launch.prepared(), launch.instrumented());
        let (plan, shape) = (&*prepared.plan, launch.shape);
        let sums = &slots[(instrumented.slot_count - plan.needs.sum_slots) as usize..];
        let is_consistent = instrumented.readout.read(slots, shape.warps(), &mut self.values);
        let values = &self.values[..];
        if !is_consistent || values.get(Counters::ENTRY).is_some_and(|&warps| launch.lacks_warps(warps)) {
            return Err(Reason::MissingWarps);
        }
        if launch.can_be_tuned() {
            let counters = &plan.instrumentation.counters;
            prepared.tuning.observe(
                (launch.form, &instrumented.readout),
                counters,
                shape.warps(),
                [slots, values],
            );
            if prepared.tuning.is_due() {
                self.calm_polls = 0;
            }
        }

        let (out, counting) = (&mut self.out, tool.settings.counting);
        let finished = Finished { launch, plan, counting, values, sums, buffers, sampled, deliveries };
        // The runtime adds to the tables of a launch that has records, and sums are not among the counts.
        let mut recent = (tool.requests.reuses_tables && launch.channels.is_empty() && sums.is_empty())
            .then(|| prepared.recent.lock());
        let mut indexed_parameters = None;
        let tables = match recent.as_mut().and_then(|recent| recent.find(values)) {
            Some(tables) if !tool.is_off() => tables,
            _ => {
                out.clear();
                tool.hook("after_launch", |it| it.after_launch(&finished, out)).ok_or(Reason::ToolOff)?;
                launch.id.iter().for_each(|id| launch.channels.finish(id, out));
                indexed_parameters = out.indexed_parameters.take();
                match &mut recent {
                    Some(recent) => recent.keep(values, &mut out.tables),
                    None => &out.tables,
                }
            }
        };
        if let Some(result) = &launch.diverted {
            result.get_or_init(|| Ok(Counted::of(&finished, tables, indexed_parameters.as_deref())));
            return Ok(());
        }
        let unseen = match plan.code.kernel.outside() {
            Outside::Nothing | Outside::Assert => None,
            Outside::Driver => Some("it may call the driver's code, such as printf or malloc"),
            Outside::Pointers => Some("it may call separately compiled functions through pointers"),
        };
        unseen.inspect(|reason| _ = tool.summary.partial.add(reason, Some(launch.name())));

        let kernel = prepared.record.get_or_init(|| {
            let (ids, mangled) = (&mut self.kernel_ids[tool.index], launch.mangled_name());
            let next = ids.len() as u32;
            self.calm_polls = 0;
            let id = *ids.entry((mangled.into(), plan.code.image.digest)).or_insert(next);
            record!(gpuinst_results::Kernel { id, name: launch.name().into(), mangled: mangled.into() })
        });
        let weighted = prepared.weights.iter().zip(values).map(|(weight, value)| weight * value);
        let record = record!(LaunchRecord {
            number: launch.number,
            kernel: kernel.id,
            device: device.ordinal,
            grid: shape.grid,
            block: shape.block,
            shared_bytes: shape.shared_bytes,
            graph: launch.is_graph_node,
            instructions: weighted.reduce(|sum, part| sum + part),
        });
        tool.sink.launch(&gpuinst_results::Launch::new(record, kernel, launch.caller(), tables));
        tool.summary.delivered();
        Ok(())
    }
}
