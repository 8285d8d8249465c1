//! Has launches and replays sampled. The engine reads their code.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use gpuinst_api::internal::{Code, Image, Instrumentation, Sampled};
use gpuinst_cuda::{Context, Device, Hits, Instantiation, SamplePeriod, Sampler, Stream, Target};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::attribution::claim;
use super::session::Sessions;
use crate::context::{ContextState, Lease, Size};
use crate::contexts::Contexts;
use crate::interface::{Backend, BoundNode, GraphBinding, NodeLauncher, Replay};
use crate::kernel::{Instrumented, LaunchArguments, Launchable, Launches, Pending, ReplayedNodes};
use crate::leak::leak;
use crate::reason::Reason;

const SHARED_RESULT: &str = "its samples are in the result of an earlier node with the same kernel";
const DISTURBED: &str = "it did not finish before the next launch, whose samples may be among its own";

pub struct Sample {
    engine: &'static dyn Backend,
    contexts: &'static Contexts,
    period: SamplePeriod,
    sessions: &'static Sessions,
    /// What the sampler names each cubin by, by its digest.
    checksums: Mutex<FxHashMap<u128, u64>>,
}

impl Sample {
    pub fn new(
        engine: &'static dyn Backend,
        contexts: &'static Contexts,
        sampler: Box<dyn Sampler>,
        period: SamplePeriod,
    ) -> Self {
        let sessions = leak(Sessions { sampler, open: Mutex::default() });
        Self { engine, contexts, period, sessions, checksums: Mutex::default() }
    }

    fn checksum(&self, image: &Image) -> Result<u64> {
        let known = self.checksums.lock().get(&image.digest).copied();
        let checksum = known.map_or_else(|| self.sessions.sampler.checksum(image.bytes()), Ok)?;
        self.checksums.lock().insert(image.digest, checksum);
        Ok(checksum)
    }
}

impl Backend for Sample {
    fn check_device(&self, device: &Device) -> Result<()> {
        self.engine.check_device(device)
    }

    fn open(&self, context: &ContextState) -> Result<()> {
        self.sessions.sampler.open(context.handle, self.period).context("PC sampling did not start")
    }

    fn cubin(&self, target: &Target) -> Result<Arc<Image>> {
        self.engine.cubin(target)
    }

    fn decode(&self, target: &Target) -> Result<Code> {
        self.engine.decode(target)
    }

    fn instrument(&self, _: &Target, _: &Code, _: &Instrumentation) -> Result<Instrumented> {
        Ok(Instrumented::new(Vec::new(), 0, Arc::new(Unchanged(self.sessions))))
    }

    fn before_work(&self, context: Context) {
        self.contexts.get(context).iter().for_each(|context| self.sessions.await_end(context));
    }

    fn take_samples(&self, context: &ContextState, finished: &Pending) -> Result<Vec<Sampled>, Reason> {
        let (Hits { mut hits, dropped, in_driver }, session) = self.sessions.stop(context)?;
        let mut all = Vec::new();
        for (index, launch) in finished.launches().enumerate() {
            let code = &launch.prepared().plan.code;
            let launches = session.nodes.get(index).map_or(1, |&nodes| nodes);
            all.push(Sampled { launches, ..claim(&mut hits, code, self.checksum(&code.image)?) });
            if session.is_disturbed {
                launch.tool.summary.partial.add(DISTURBED, Some(launch.name()));
            }
        }
        if let Some(first) = all.first_mut() {
            first.dropped = dropped;
            first.elsewhere = in_driver + hits.iter().map(|hit| hit.stall.samples).sum::<u64>();
        }
        Ok(all)
    }

    /// CUPTI must give its samples before their code goes, and cannot be asked for them during a capture.
    fn await_results(&self) {
        let process = self.contexts.process;
        let is_busy = || self.contexts.all().iter().any(|it| self.sessions.is_busy(it));
        process.progress.wait_until(|| process.captures.any() || !is_busy());
    }

    fn bind_graph(&'static self, _: Instantiation, _: &dyn NodeLauncher) -> Box<dyn GraphBinding> {
        Box::new(Unchanged(self.sessions))
    }

    fn passing_binding(&'static self) -> Option<Box<dyn GraphBinding>> {
        Some(Box::new(Unchanged(self.sessions)))
    }

    fn context_ends(&self, context: Context) {
        self.sessions.sampler.close(context);
    }
}

/// The form in which a sampled kernel or graph runs.
struct Unchanged(&'static Sessions);

impl Launchable for Unchanged {
    fn arguments(&self, _: &Lease, _: Vec<u64>) -> Result<LaunchArguments> {
        Ok(LaunchArguments::default())
    }

    fn start(&self, context: &ContextState, _: &LaunchArguments, _: Stream) -> Result<()> {
        self.0.start(context, Vec::new())
    }
}

impl GraphBinding for Unchanged {
    /// The hardware cannot tell apart the nodes that have the same kernel, so only the first of them is bound.
    fn bind(&mut self, Replay { topology, stream, nodes, .. }: Replay) -> Option<Vec<BoundNode>> {
        let (mut firsts, mut others) = (Vec::new(), Vec::new());
        let (mut counts, mut is_taken) = (FxHashMap::<_, u64>::default(), FxHashSet::default());
        for (index, node) in topology?.enabled() {
            let (launch, handle) = (nodes.select(node), node.launch.handle);
            // A handle may be a `CUkernel` or a `CUfunction`.
            let function = nodes.kernel(handle).map_or(handle, |kernel| kernel.target.function);
            *counts.entry(function).or_default() += 1;
            let Some(mut launch) = launch else { continue };
            match nodes.ready(&mut launch, stream) {
                Err(reason) => launch.skip(&reason),
                Ok(()) if is_taken.insert(launch.kernel.target.function) => firsts.push((index, launch)),
                Ok(()) => others.push(launch),
            }
        }
        firsts.first()?;
        let counts =
            firsts.iter().map(|(_, it)| counts.get(&it.kernel.target.function).map_or(1, |&count| count));
        let start = |lease| Ok(self.0.start(nodes.context(), counts.collect()).map(|()| lease)?);
        let lease: Lease = match nodes.context().lease(Size::of_slots(0)).and_then(start) {
            Ok(lease) => lease,
            Err(reason) => {
                firsts.iter().map(|first| &first.1).chain(&others).for_each(|launch| launch.skip(&reason));
                return None;
            }
        };
        for launch in &others {
            launch.tool.summary.skipped.add(SHARED_RESULT, Some(launch.name()));
        }
        let bind = |(index, launch)| BoundNode { index, launch: Some(launch), lease: lease.clone() };
        Some(firsts.into_iter().map(bind).collect())
    }

    fn submit(&mut self, Replay { stream, nodes, .. }: Replay, bound: Vec<BoundNode>) {
        let Some(lease) = bound.first().map(|node| node.lease.clone()) else { return };
        let launches = bound.into_iter().filter_map(|node| Some((node.launch?, 0, node.lease))).collect();
        let launches = Launches::Replay(ReplayedNodes { launches, ..Default::default() }.into(), None);
        nodes.submit(stream, Pending { tool: nodes.tool(), lease, launches });
    }

    /// The worker stops the sampling as it stops any other.
    fn cancel(&mut self, replay: Replay, bound: Vec<BoundNode>) -> bool {
        self.submit(replay, bound);
        false
    }
}
