//! Tests, before any of the program's kernels is touched, that substituting works in a context.
//!
//! The collector is launched like one of the program's kernels, with its instrumented copy put in
//! its place on the way. It must still do its job, and must have counted its own warps.

use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use gpuinst_cuda::Current;
use gpuinst_sass::Counters;

use crate::context::{ContextState, Resources, Size, Term};
use crate::kernel::Instrumented;
use crate::readback::Batch;
use crate::{own_launch, reentry};

const TIMEOUT: Duration = Duration::from_secs(20);
const MESSAGE: u64 = 0x6770_7569_6e73_7421;

/// `copy` is that of the collector, and counts its warps.
pub fn run(context: &ContextState, resources: &Resources, copy: &Instrumented) -> Result<()> {
    let (driver, handle, &Resources { collector, stream, .. }) =
        (context.process.driver, context.handle, resources);
    copy.code.refresh(stream)?;
    let lease =
        |slots| resources.memory.pool.lease(Size::of_slots(slots), Term::Launch).context("the pool is empty");
    let (message, counts) = (lease(1)?, lease(copy.slot_count as usize)?);
    driver.write(message.destination.address, &MESSAGE.to_le_bytes(), stream)?;
    let staging = resources.staging.lock();
    let address = staging.device_address();
    let [first, second] = [&message, &counts].map(|lease| {
        let mut batch = Batch::default();
        batch.add(lease);
        batch
    });

    // We are inside a callback, and nothing promises that a call from here is intercepted.
    let substitute = copy.code.arguments(&counts, Vec::new())?.substitute;
    let (sender, receiver) = mpsc::channel();
    gpuinst_os::spawn("gpuinst-test", move || {
        let _inside = reentry::enter();
        let launch = || first.launch(driver, collector, address, stream);
        let launch = |_current| own_launch::with_hook(Box::new(|| substitute), launch);
        drop(sender.send(Current::new(driver, handle).and_then(launch)));
    })?;
    let warps = receiver.recv_timeout(TIMEOUT).context("a launch did not return")??;
    second.launch(driver, collector, address + 8, stream)?;
    ensure!(context.process.progress.poll(TIMEOUT, || driver.is_idle(stream))?, "a kernel did not finish");

    let mut values = Vec::new();
    staging.read(0..1 + second.cells(), &mut values);
    let counted = values[1 + copy.readout.slots[Counters::ENTRY] as usize];
    ensure!(values[0] == MESSAGE, "the rewritten kernel computed a wrong result");
    ensure!(counted != 0, "the driver ran the original kernel in place of the rewritten one");
    ensure!(counted == warps, "the rewritten kernel counted {counted} of {warps} warps");
    Ok(())
}
