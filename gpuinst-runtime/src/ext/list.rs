//! The extensions that the tools and the user have asked for, in the order in which they hear of events.

use anyhow::Result;

use super::isolation::undo::Undo;
use super::{
    allocations, attach, callers, code_objects, dumps, headroom, isolation, passes, running, tensors, tracing,
};
use crate::interface::Extension;
use crate::launch::Launcher;
use crate::leak::leak;

fn boxed(extension: Option<impl Extension + 'static>) -> Option<&'static dyn Extension> {
    Some(leak(extension?))
}

/// Gives the one that undoes launches by itself too, since timing uses it. A block shares the `standing` runtime's.
pub fn start(
    launcher: &'static Launcher,
    standing: Option<&'static Undo>,
) -> Result<(Vec<&'static dyn Extension>, Option<&'static Undo>)> {
    let &Launcher { lifecycle, selector, preparer, readback, .. } = launcher;
    let (settings, tools, switch) = (selector.settings, selector.tools, selector.switch);
    let counts_timed = tools[0].requests.counts_timed_launches;
    let undoes = counts_timed || passes::is_wanted(settings, tools);
    let isolates = standing.is_some() || undoes || dumps::is_wanted(tools);
    // Timing has launches intercepted whenever it may start a pass, and a block for as long as it is open.
    if isolates && !counts_timed && standing.is_none() {
        switch.intercept_always();
    }
    let allocations = allocations::Allocations::new(
        readback,
        switch,
        isolates,
        standing.map(|it| it.isolation.allocations),
    )
    .map(leak);
    let isolation = standing.map(|it| it.isolation).or_else(|| {
        allocations.filter(|_| isolates).map(|it| leak(isolation::Isolation::new(lifecycle, it)))
    });
    let undo = standing
        .or_else(|| isolation.filter(|_| undoes).map(|it| leak(Undo::new(it, launcher.backends.engine))));
    let all = [
        boxed(allocations.map(allocations::Calls::new)),
        allocations.and_then(|it| tensors::Tensors::start(launcher, it)).map(|it| it as _),
        boxed(callers::Callers::new(launcher)),
        Some(running::Watchdog::start(tools, lifecycle.contexts, launcher.backends)? as _),
        isolation.map(|it| it as _),
        boxed(headroom::Headroom::new(tools, lifecycle.contexts)),
        undo.map(|it| it as _),
        boxed(code_objects::Registry::new(lifecycle)),
        boxed(tracing::Traces::new(tools, readback.channels)?),
        boxed(isolation.map(|isolation| dumps::Dumps { isolation, preparer })),
        boxed(undo.and_then(|it| passes::Passes::new(launcher, it))),
        boxed(settings.dormant.then_some(attach::Attach { tools, switch })),
    ];
    Ok((all.into_iter().flatten().collect(), undo))
}
