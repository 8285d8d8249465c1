//! Graph nodes that kernels may update. Setting such a node from the host would undo their updates.
//!
//! So it is pointed at an instrumented copy only where the program has just made or set it, and stays so. The copy has
//! the original's parameters, and learns of each launch through its mailbox.

use gpuinst_cuda::{GraphExec, Stream};
use gpuinst_sass::probing::{Call, Side};

use crate::context::{Lease, Process, STAGING_CELLS};
use crate::interface::NodeLauncher;
use crate::kernel::Launch;
use crate::progress::TIMEOUT;
use crate::reason::Reason;
use crate::topology::GraphKernel;

/// Points `node` at a copy for good, if it may run instrumented in every replay. Until the first, it has a placeholder.
pub fn pin(exec: GraphExec, node: &GraphKernel, nodes: &dyn NodeLauncher) -> Option<(Launch, Lease)> {
    let (context, mut launch) = (nodes.context(), nodes.placeholder(node)?);
    let is_plain =
        launch.tool.requests.trace.is_none() && node.launch.context.is_none_or(|it| it == context.handle);
    let (_current, stream) =
        (context.make_current().ok().filter(|_| is_plain)?, context.resources().ok()?.stream);
    launch.uses_mailbox = true;
    nodes.ready(&mut launch, stream).ok()?;
    // The copy also runs in a replay that the tool skips.
    let probing = &launch.prepared().plan.instrumentation.probing;
    let fills_spare_register = |call: &Call| call.side == Side::Entry && probing.warp_end.is_some();
    let only_observes = probing.removed.is_empty()
        && probing.calls.iter().all(|it| it.result.is_none() || fills_spare_register(it));
    if !only_observes || node.has_predecessor && launch.instrumented().copies_constants {
        return None;
    }
    let lease = launch.lease_to_node((context, stream), None).ok()?;
    let Process { driver, progress, .. } = context.process;
    progress.poll(TIMEOUT, || driver.is_idle(stream)).ok()?.then_some(())?;
    let changed = node.launch.substituted(&launch.arguments(&lease).ok()?.substitute?)?;
    driver.set_kernel_node(exec, node.handle, &changed).ok()?;
    Some((Launch { id: None, ..launch }, lease))
}

/// A pinned node is about to run for no launch. A tool has not sized the buffers of a placeholder, so those get half of
/// all that a launch may have.
pub fn run_skipped(
    nodes: &dyn NodeLauncher,
    stream: Stream,
    (launch, lease): &mut (Launch, Lease),
) -> Result<(), Reason> {
    if launch.number == u64::MAX {
        let mut wide = launch.clone();
        (wide.info.number, wide.info.choices) = (0, launch.prepared().plan.needs.filling(STAGING_CELLS / 2));
        nodes.ready(&mut wide, stream)?;
        (*lease, *launch) =
            (wide.lease_to_node((nodes.context(), stream), Some(lease))?, Launch { id: None, ..wide });
    }
    Ok(())
}
