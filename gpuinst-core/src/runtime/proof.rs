//! Proves, before any of the program's kernels is touched, that substituting works in a context.
//!
//! The collector is launched like one of the program's kernels, with its instrumented form put in
//! its place on the way. It must still do its job, and must have counted its own warps.

use std::cell::Cell;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use gpuinst_sass::Counters;

use super::collector::Batch;
use super::context::Equipment;
use super::pool::{Size, Term};
use super::{Runtime, reentry};
use crate::cuda::{Context, Current, Substitute};
use crate::engine::{Instrumentation, Start};

const PATIENCE: Duration = Duration::from_secs(20);
const MESSAGE: u64 = 0x6770_7569_6e73_7421;

thread_local! {
    static SUBSTITUTE: Cell<Option<Substitute>> = const { Cell::new(None) };
}

/// What the launch that this thread is making is to be replaced by, if it is the proof's.
pub fn take_substitute() -> Option<Substitute> {
    SUBSTITUTE.take()
}

pub(super) fn run(runtime: &Runtime, context: Context, equipment: &Equipment) -> Result<()> {
    let (driver, engine) = (runtime.driver, runtime.engine);
    let &Equipment { collector, stream, .. } = equipment;
    let target = driver.resolve(context, collector)?;
    let code = engine.decode(&target)?;
    let plan = Instrumentation { counters: Counters::new(&code.kernel, []), ..Default::default() };
    let instrumented = engine.instrument(&target, &code, &plan)?;
    instrumented.refresh(stream)?;

    let lend = |slots| equipment.pool.lend(Size::of_slots(slots), Term::Launch).context("the pool is empty");
    let (message, counts) = (lend(1)?, lend(instrumented.slot_count() as usize)?);
    driver.write(message.destination.address, &MESSAGE.to_le_bytes(), stream)?;
    let staging = equipment.staging.lock();
    let address = staging.device_address();
    let [first, second] = [&message, &counts].map(|loan| {
        let mut batch = Batch::default();
        batch.add(loan);
        batch
    });

    // We are inside a callback, and nothing promises that a call from here is intercepted.
    let Start::Substitute(substitute) = instrumented.start(counts.destination, Vec::new())? else {
        bail!("the engine has no kernel to put in its place");
    };
    let (sender, receiver) = mpsc::channel();
    crate::os::spawn("gpuinst-proof", move || {
        let _inside = reentry::enter();
        SUBSTITUTE.set(Some(substitute));
        let launched = Current::new(driver, context)
            .and_then(|_current| first.launch(driver, collector, address, stream));
        drop(sender.send(launched));
    })?;
    let warps = receiver.recv_timeout(PATIENCE).context("a launch did not return")??;
    second.launch(driver, collector, address + 8, stream)?;
    let start = Instant::now();
    while !driver.is_idle(stream)? {
        ensure!(start.elapsed() < PATIENCE, "a kernel did not finish");
        std::thread::yield_now();
    }

    let mut values = Vec::new();
    staging.read(0..1 + second.cells(), &mut values);
    let counted = values[1 + instrumented.slots()[Counters::ENTRY] as usize];
    ensure!(values[0] == MESSAGE, "the rewritten kernel computed a wrong result");
    ensure!(counted != 0, "the driver ran the original kernel in place of the rewritten one");
    ensure!(counted == warps, "the rewritten kernel counted {counted} of {warps} warps");
    Ok(())
}
