//! Passes each event of the program's to the part of the runtime that it concerns.

use std::cell::Cell;

use gpuinst_api::DriverCall;
use gpuinst_cuda::{self as cuda, AllocationKind, Call, Context, Driver, Effect, Listener, Request};

use crate::context::{Inside, Transfer};
use crate::graph::{Executable, Graphs, Replaying};
use crate::interface::ProgramCall;
use crate::launch::{InFlight, Launcher, Outcome};
use crate::modules::Unloaded;
use crate::reason::Reason;
use crate::{modules, own_launch, reentry};

/// What a thread carries from the start of a call to its end.
#[derive(Default)]
struct Carried {
    /// It is not read again at the end, when what the arguments name may be gone.
    request: Cell<Option<Request>>,
    inside: Cell<Option<Inside>>,
    transfer: Cell<Option<Transfer>>,
    launch: Cell<Option<InFlight>>,
    replay: Cell<Option<Replaying>>,
    instantiating: Cell<Option<Executable>>,
}

thread_local! {
    /// Leaked, so that it has no destructor: programs launch kernels from their own destructors.
    static CARRIED: &'static Carried = Box::leak(Box::default());
}

fn carried() -> &'static Carried {
    CARRIED.with(|carried| *carried)
}

pub struct Dispatcher {
    pub launcher: &'static Launcher,
    pub graphs: Graphs,
    /// Whether the process is likely to end without running its exit handlers.
    pub may_vanish: bool,
}

impl Listener for Dispatcher {
    fn call(&self, call: &Call) {
        self.launcher.lifecycle.tools.contain(|| match (reentry::enter(), call.result()) {
            (Some(_inside), None) => self.enter(call, None),
            (Some(_inside), Some(_)) => self.leave(call),
            (None, None) if call.starts_work() => {
                own_launch::run_hook().iter().for_each(|it| _ = call.substitute(it))
            }
            (None, _) => {}
        });
    }

    /// They must not come between the parts of a replay.
    fn wants_transfers(&self) -> bool {
        !self.launcher.selector.switch.is_asleep()
    }

    fn module_loaded(&self, context: Context, number: u32, cubin: &[u8]) {
        let (lifecycle, _inside) = (self.launcher.lifecycle, reentry::enter());
        lifecycle.tools.contain(|| {
            if let Some(image) = lifecycle.modules.loaded(self.owner(context), number, cubin) {
                lifecycle.extensions.iter().for_each(|extension| extension.cubin_loaded(&image));
            }
        });
    }

    fn module_unloading(&self, context: Context, number: u32) {
        let (lifecycle, context, _inside) = (self.launcher.lifecycle, self.owner(context), reentry::enter());
        lifecycle.tools.contain(|| {
            let digest = lifecycle.modules.unloaded(context, number);
            digest.into_iter().for_each(|digest| lifecycle.forget(Unloaded::Image(context, digest)));
        });
    }

    fn context_destroyed(&self, context: Context) {
        let (lifecycle, _inside) = (self.launcher.lifecycle, reentry::enter());
        lifecycle.tools.contain(|| lifecycle.abandon(context));
    }
}

impl Dispatcher {
    fn driver(&self) -> &'static dyn Driver {
        self.launcher.lifecycle.contexts.process.driver
    }

    fn owner(&self, context: Context) -> Context {
        self.launcher.lifecycle.contexts.process.green.owner(context)
    }

    fn tell_watchers(&self, call: &Call) {
        let tools = self.launcher.lifecycle.tools.iter();
        for tool in tools.filter(|tool| tool.requests.watched.iter().any(|name| call.is_named(name))) {
            let call = DriverCall { name: call.name(), result: call.result(), parameters: call.parameters() };
            tool.hook("at_driver_call", |tool| tool.at_driver_call(&call));
        }
    }

    /// `inside` is there if the call has passed the barrier already.
    pub fn enter(&self, call: &Call, inside: Option<Inside>) {
        let &Launcher { lifecycle, backends, extensions, .. } = self.launcher;
        modules::call_starts();
        if call.is_watched() {
            self.tell_watchers(call);
        }
        if call.passes_barrier() {
            carried().inside.set(inside.or_else(|| Some(lifecycle.contexts.process.barrier.enter())));
        }
        let (context, request) = (self.owner(call.context()), call.request(self.driver()));
        extensions.iter().for_each(|extension| extension.before_call(ProgramCall { context, call, request }));
        if let Request::Launch { function, shape, stream } = request {
            return carried().launch.set(self.launcher.before_call(context, (function, shape, stream), call));
        }
        carried().request.set(Some(request));
        carried()
            .transfer
            .set(call.is_transfer().then(|| lifecycle.contexts.process.barrier.enter_transfer()));
        backends.iter().for_each(|backend| backend.before_call(&request));
        self.before(ProgramCall { context, call, request });
    }

    #[inline(never)]
    fn before(&self, ProgramCall { context, call, request }: ProgramCall) {
        let launcher @ &Launcher { lifecycle, selector, readback, .. } = self.launcher;
        let graphs = &self.graphs;
        match request {
            Request::WithdrawnLaunch(function) => {
                selector.miss(Reason::WithdrawnCall);
                function.into_iter().for_each(|function| _ = launcher.run_original(context, function));
            }
            Request::UnknownLaunch => selector.miss(Reason::NewerCall),
            Request::UnknownChange(exec) => graphs.lose_track(exec, Reason::NewerCall),
            Request::Replay { exec, stream } => {
                let replay = graphs.before_replay(exec, stream);
                if let Some(parts) = replay.as_ref().and_then(|it| it.parts.as_ref()) {
                    call.replace_handle(parts.first.0 as u64);
                }
                carried().replay.set(replay);
            }
            Request::UploadGraph(exec) => graphs.before_upload(exec),
            Request::Instantiate(new) => carried().instantiating.set(graphs.before_instantiate(context, new)),
            Request::UpdateExec { exec, graph } => graphs.before_update(exec, graph),
            Request::SetKernelNode { exec, kernel } => graphs.before_kernels(exec, &|| vec![kernel]),
            Request::DestroyGraph(graph) => {
                if let Some(empty) = graphs.before_graph_destroy(graph) {
                    call.replace_handle(empty.0 as u64);
                }
            }
            Request::DestroyNode(node) => graphs.before_node_destroy(node),
            Request::DestroyExec(exec) => graphs.before_exec_destroy(exec),
            Request::BeginCapture(stream) => lifecycle.before_capture(context, stream),
            Request::CaptureToGraphics => {
                lifecycle.tools.switch_off("the program captures a stream to a graphics queue")
            }
            Request::DestroyStream(stream) => readback.before_stream_destroy(stream),
            Request::DestroyContext(context) => lifecycle.close(context),
            Request::DestroyGreenContext(green) => lifecycle.before_green_destroy(green),
            Request::ReleasePrimary(device) => lifecycle.before_primary_release(device),
            Request::ResetPrimary(device) => lifecycle.before_primary_reset(device),
            Request::Unload(handle) => lifecycle.forget(Unloaded::Handle(handle)),
            Request::Allocate { kind: AllocationKind::Managed | AllocationKind::Pinned, .. } => {}
            Request::Allocate { bytes, .. } | Request::AllocatePhysical(bytes) => {
                lifecycle.before_allocation(context, bytes)
            }
            _ => {}
        }
    }

    pub fn leave(&self, call: &Call) {
        let &Launcher { lifecycle, extensions, .. } = self.launcher;
        let _inside = call.passes_barrier().then(|| carried().inside.take());
        call.restore();
        let outcome = self.outcome(call);
        if let Err(name) = &outcome {
            lifecycle.tools.note_error(&cuda::Error { call: "the program's call", name: name.clone() });
        }
        if call.is_watched() {
            self.tell_watchers(call);
        }
        // Launches are by far the most frequent calls, and have no effect to be read.
        if let Some(launch) = call.is_launch().then(|| carried().launch.take()).flatten() {
            let (context, request) = (self.owner(call.context()), launch.request());
            self.launcher.after_call(launch, outcome, &|| self.repeat(call));
            for extension in extensions.iter() {
                extension.after_call(
                    ProgramCall { context, call, request },
                    (call.result() == Some(0)).then_some(&Effect::Other),
                );
            }
        } else {
            self.leave_other(call);
        }
    }

    fn repeat(&self, call: &Call) -> Outcome {
        call.repeat(self.driver());
        self.outcome(call)
    }

    #[inline(never)]
    fn leave_other(&self, call: &Call) {
        let (&Launcher { backends, extensions, .. }, driver) = (self.launcher, self.driver());
        drop(carried().transfer.take());
        // A launch's is not carried.
        let request = carried().request.take().unwrap_or_else(|| call.request(driver));
        let context = self.owner(call.context());
        self.after(ProgramCall { context, call, request });
        // A replay that has failed may have been made once more by now.
        let effect = (call.result() == Some(0)).then(|| call.effect(driver));
        self.after_effect(request, effect.as_ref());
        backends.iter().for_each(|backend| backend.after_call(&request, effect.as_ref()));
        if effect.is_some() {
            backends.engine.module_used(context, &|| call.module(driver, context));
        }
        let call = ProgramCall { context, call, request };
        extensions.iter().for_each(|extension| extension.after_call(call, effect.as_ref()));
    }

    /// Has the name of the error, if the call has failed.
    fn outcome(&self, call: &Call) -> Outcome {
        call.result().filter(|&code| code != 0).map_or(Ok(()), |code| Err(self.driver().error_name(code)))
    }

    /// Whether the call has succeeded or not.
    fn after(&self, ProgramCall { context, call, request }: ProgramCall) {
        let &Launcher { lifecycle, readback, .. } = self.launcher;
        let (process, has_succeeded) = (lifecycle.contexts.process, || call.result() == Some(0));
        match request {
            Request::Replay { stream, .. } => {
                if let Some(mut replay) = carried().replay.take() {
                    let outcome = self.outcome(call);
                    if outcome.is_ok() {
                        call.set_result(self.graphs.launch_rest(&mut replay));
                    }
                    self.graphs.after_replay(replay, outcome, &|| self.repeat(call));
                }
                if has_succeeded() && !process.is_captured(stream) {
                    lifecycle.contexts.after_work(context, stream);
                }
            }
            // The program may end in any way now, so what it has seen done is stored first.
            Request::Synchronize if self.may_vanish => readback.store_finished_results(),
            Request::Synchronize => readback.await_written_records(),
            _ => process.follow_captures(request, has_succeeded()),
        }
    }

    /// `effect` is `None` if the call has failed.
    fn after_effect(&self, request: Request, effect: Option<&Effect>) {
        let (&Launcher { lifecycle, selector, readback, .. }, graphs) = (self.launcher, &self.graphs);
        if let Request::Instantiate(_) = request {
            let made = match effect {
                Some(&Effect::Instantiated { exec, graph }) => Some((exec, graph)),
                _ => None,
            };
            graphs.after_instantiate(carried().instantiating.take(), made);
        }
        match effect {
            Some(Effect::ExecChanged(exec, change)) => graphs.after_change(*exec, change),
            Some(Effect::ConditionalAdded { graph, node, bodies }) => {
                graphs.after_conditional_added(*graph, *node, bodies)
            }
            Some(&Effect::ContextCreated(context)) => drop(lifecycle.open(context)),
            Some(&Effect::GreenContextCreated { green, device, primary }) => {
                lifecycle.after_green_create(green, device, primary)
            }
            Some(&Effect::PrimaryRetained { device, context }) => {
                lifecycle.after_primary_retain(device, context)
            }
            Some(Effect::ProfilerStarted) => selector.switch.turn_on(None),
            Some(Effect::ProfilerStopped) => {
                selector.switch.turn_off();
                lifecycle.contexts.process.progress.reset_timeout();
                readback.store_finished_results();
            }
            _ => {}
        }
    }
}
