//! Notes who makes each call that gives the GPU work, and has the records collected where the program may end.

use std::cell::Cell;
use std::sync::Once;

use gpuinst_api::internal::catch;
use gpuinst_cuda::{self as cuda, Call, Context, Effect, Listener, Node, Request, Stream};
use parking_lot::RwLock;

use super::calls::{Noted, Switched};
use super::counting::{Pass, Tickets};
use super::hooks::Hooks;
use super::timer::Timer;
use crate::caller::{Frames, LaunchSite};
use crate::context::Inside;
use crate::dispatch::Dispatcher;
use crate::launch::Intercepting;
use crate::reason::Reason;
use crate::reentry;

/// What a thread carries from the start of a call to its end.
#[derive(Default)]
struct Carried {
    /// It is not read again at the end, when what the arguments name may be gone.
    request: Cell<Option<Request>>,
    /// Only if a stream may capture the call.
    site: Cell<Option<LaunchSite>>,
    /// The call must be heard to its end, even if its block ends first, or the barrier could not be closed again.
    inside: Cell<Option<(Inside, Option<Intercepting<'static>>)>>,
    pass: Cell<Option<Box<Pass>>>,
    /// The one that has heard of the call's start.
    dispatcher: Cell<Option<&'static Dispatcher>>,
}

thread_local! {
    /// Leaked, so that it has no destructor: programs launch kernels from their own destructors.
    static CARRIED: &'static Carried = Box::leak(Box::default());
}

fn carried() -> &'static Carried {
    CARRIED.with(|carried| *carried)
}

pub struct CallListener {
    pub hooks: &'static Hooks,
    /// `None` between a Python program's blocks.
    pub timer: RwLock<Option<&'static Timer>>,
    /// That of a block's tools, which hears of all calls in place of the counter's.
    pub of_block: RwLock<Option<&'static Dispatcher>>,
    /// Called before the first work, when CUDA has registered its exit handlers.
    pub on_first_work: fn(),
    pub has_worked: Once,
}

impl Listener for CallListener {
    fn call(&self, call: &Call) {
        let (timer, is_start) = (*self.timer.read(), call.result().is_none());
        let Some(inside) = reentry::enter() else {
            if timer.is_some() && is_start && (call.starts_work() || call.is_transfer()) {
                self.hooks.calls.lock().note_own(call.correlation);
            }
            return self.dispatcher().into_iter().for_each(|it| it.call(call));
        };
        // A block opens and ends while the barrier is closed, so a call that has waited there goes to the right one.
        let passes_barrier = is_start && call.passes_barrier() && self.hooks.working_counter().is_some();
        let passed = passes_barrier.then(|| self.hooks.process.barrier.enter());
        // The counter's runtime hears of all but launches, of which it would select none.
        let choose = || if call.is_launch() { *self.of_block.read() } else { self.dispatcher() };
        let dispatcher = if is_start { choose() } else { carried().dispatcher.take().or_else(choose) };
        carried().dispatcher.set(dispatcher.filter(|_| is_start));
        let work = || match call.result() {
            None => {
                if let Some(dispatcher) = dispatcher {
                    dispatcher.enter(call, passed);
                }
                self.enter(timer, call);
            }
            Some(result) => {
                self.finish_pass(result);
                dispatcher.iter().for_each(|it| it.leave(call));
                self.leave(timer, call, result);
            }
        };
        if let Err(problem) = catch(work) {
            let all = timer
                .map(|it| it.tools)
                .into_iter()
                .chain(self.dispatcher().map(|it| it.launcher.lifecycle.tools));
            all.for_each(|tools| tools.switch_off(&format!("gpuinst itself {problem}")));
        }
        drop(inside);
    }

    fn module_loaded(&self, context: Context, number: u32, cubin: &[u8]) {
        self.dispatcher().into_iter().for_each(|it| it.module_loaded(context, number, cubin));
    }

    fn module_unloading(&self, context: Context, number: u32) {
        self.dispatcher().into_iter().for_each(|it| it.module_unloading(context, number));
    }

    fn context_destroyed(&self, context: Context) {
        self.dispatcher().into_iter().for_each(|it| it.context_destroyed(context));
        self.hooks.process.captures.end(|_, other| other == context);
    }

    fn wants_nodes(&self) -> bool {
        true
    }

    fn node_made(&self, node: u64, original: Option<(u64, Node)>) {
        match original {
            Some(original) => self.hooks.calls.lock().node_cloned(node, original),
            None => carried()
                .site
                .take()
                .into_iter()
                .for_each(|it| self.hooks.calls.lock().node_captured(node, it)),
        }
    }
}

impl CallListener {
    fn dispatcher(&self) -> Option<&'static Dispatcher> {
        self.of_block.read().or(self.hooks.working_counter().map(|counter| counter.dispatcher))
    }

    fn enter(&self, timer: Option<&Timer>, call: &Call) {
        let (hooks, process) = (self.hooks, self.hooks.process);
        let request = call.request(process.driver);
        carried().request.set(Some(request));
        match request {
            Request::Launch { stream, .. } | Request::Replay { stream, .. } => {
                self.note(timer, call, Some(request).filter(|_| !process.is_captured(stream)))
            }
            Request::WithdrawnLaunch(_) | Request::UnknownLaunch => self.note(timer, call, None),
            Request::BeginCapture(stream) => {
                process.captures.begin(stream, process.green_of(stream).unwrap_or(call.context()), || {});
                hooks.update();
            }
            Request::DestroyExec(exec) => hooks.working_counter().iter().for_each(|it| it.forget_graph(exec)),
            Request::DestroyContext(_) | Request::ResetPrimary(_) => {
                timer.iter().for_each(|it| it.await_launches())
            }
            Request::ReleasePrimary(_) => timer.iter().for_each(|it| it.collect()),
            _ if call.is_transfer() => self.note(timer, call, None),
            _ => {}
        }
    }

    /// `work` is a launch or a replay that runs now.
    fn note(&self, timer: Option<&Timer>, call: &Call, work: Option<Request>) {
        let Hooks { process, calls, counter, interception, .. } = self.hooks;
        let is_one_launch = matches!(work, Some(Request::Launch { .. }));
        // A pass on another thread must know of this launch, whether that is timed or not. A block's runtime has seen to that.
        let passes_barrier = is_one_launch && counter.is_some() && carried().dispatcher.get().is_none();
        carried().inside.set(passes_barrier.then(|| (process.barrier.enter(), interception.intercept())));
        let (timed, may_be_captured) =
            (timer.and_then(|it| Some((it, it.switched()?))), process.captures.any());
        if timed.is_none() && !may_be_captured {
            return;
        }
        let site = timer.map_or_else(
            || LaunchSite::here(Frames::None, true),
            |it| LaunchSite::here(it.settings.frames, it.settings.wants_lines),
        );
        carried().site.set(may_be_captured.then(|| site.clone()));
        let Some((timer, switched)) = timed else { return };
        self.has_worked.call_once(self.on_first_work);
        let mut noted =
            Noted { number: is_one_launch.then(|| timer.tools.see()), ..Noted::new(site, switched) };
        if let Some(work) =
            work.filter(|_| timer.tools[0].requests.counts_timed_launches && switched != Switched::Off)
        {
            self.count(timer, call, work, &mut noted);
        }
        calls.lock().note(call.correlation, noted);
        timer.tools.withdraw_all_clear();
    }

    fn count(&self, Timer { settings, tools, .. }: &Timer, call: &Call, work: Request, noted: &mut Noted) {
        let is_selected = noted.number.is_none_or(|it| settings.selects_launch(it))
            && settings.selects_range(|| noted.site.ranges());
        let Some(counter) = self.hooks.counter.as_ref().filter(|_| is_selected) else { return };
        let number = noted.number.unwrap_or_else(|| tools.next_launch());
        let counted = counter.as_ref().map_err(Reason::clone).and_then(|counter| match work {
            Request::Launch { function, shape, stream } => {
                let (variant, pass) = counter.before_launch(call, (function, shape, stream), number)?;
                Ok((Tickets::One(Ok(variant)), pass))
            }
            Request::Replay { exec, stream } => counter.before_replay(exec, stream, number),
            _ => Err(Reason::NewerCall),
        });
        let (tickets, pass) = counted.unwrap_or_else(|reason| (Tickets::One(Err(reason)), None));
        (noted.tickets, noted.pass) = (Some(tickets), pass.as_ref().map(|pass| pass.outcome.clone()));
        carried().pass.set(pass.map(Box::new));
    }

    fn finish_pass(&self, result: u32) {
        if let Some((pass, counter)) = carried().pass.take().zip(self.hooks.working_counter()) {
            counter.finish(
                *pass,
                if result == 0 { Ok(()) } else { Err(self.hooks.process.driver.error_name(result)) },
            );
        }
    }

    fn leave(&self, timer: Option<&Timer>, call: &Call, result: u32) {
        let (process, carried) = (self.hooks.process, carried());
        let (request, _, _inside) = (carried.request.take(), carried.site.take(), carried.inside.take());
        match request {
            Some(Request::Launch { stream, .. }) => self.after_launch(call, stream),
            // Only a process that may end without its exit handlers intercepts this.
            Some(Request::Synchronize) => timer.iter().for_each(|it| it.collect()),
            Some(
                request @ (Request::BeginCapture(_) | Request::EndCapture(_) | Request::DestroyStream(_)),
            ) => {
                process.follow_captures(request, result == 0);
                self.hooks.update();
            }
            _ => {}
        }
        let Some(timer @ &Timer { tools, .. }) = timer else { return };
        if result != 0 {
            let name = process.driver.error_name(result);
            tools.note_error(&cuda::Error { call: "the program's call", name: name.clone() });
            if self.hooks.calls.lock().withdraw(call.correlation) {
                tools[0].summary.rejected.add(Reason::Rejected(name), None);
            }
        } else if call.name().starts_with("cuProfiler") {
            timer.follow_profiler(matches!(call.effect(process.driver), Effect::ProfilerStarted));
        }
    }

    fn after_launch(&self, call: &Call, stream: Stream) {
        let process = self.hooks.process;
        if let Some(dispatcher) =
            self.dispatcher().filter(|_| process.captures.any() && !process.is_captured(stream))
        {
            dispatcher.launcher.lifecycle.contexts.after_work(process.green.owner(call.context()), stream);
        }
    }
}
