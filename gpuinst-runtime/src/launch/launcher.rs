//! Follows a call that launches one kernel from its start to its end.

use std::sync::Arc;

use gpuinst_cuda::{Call, Context, Function, Shape, Stream, Substitute};

use super::prepare::Preparer;
use super::selection::{self, Selector};
use super::switch::Intercepting;
use crate::caller::CallSite;
use crate::context::{Inside, Lease};
use crate::contexts::OpenContext;
use crate::generation;
use crate::interface::{Backends, Extensions, LaunchObserver, Offered, ReadParams};
use crate::kernel::{Launch, Pending};
use crate::lifecycle::Lifecycle;
use crate::readback::Readback;
use crate::reason::{Filter, Reason};

pub struct Launcher {
    pub lifecycle: &'static Lifecycle,
    pub selector: &'static Selector,
    pub preparer: &'static Preparer,
    pub backends: &'static Backends,
    pub extensions: &'static Extensions,
    pub readback: &'static Readback,
}

/// A selected launch that the driver has yet to take.
pub struct Started {
    context: Arc<OpenContext>,
    stream: Stream,
    /// `None` if it runs as it is.
    instrumented: Option<(Launch, Lease)>,
    observers: Vec<Box<dyn LaunchObserver>>,
}

/// What a launch call holds from its start to its end.
pub struct InFlight {
    started: Option<Box<Started>>,
    handle: Function,
    place: (Context, Stream),
    _inside: Inside,
    _intercepting: Option<Intercepting<'static>>,
}

/// Has the name of the driver's error, if it has rejected a launch.
pub type Outcome = Result<(), String>;

/// Makes the program's call once more as the program made it, which then gets that call's result.
pub type Repeat<'a> = &'a dyn Fn() -> Outcome;

impl Launcher {
    /// `None` if the launch runs as it is, and the end of its call does not matter.
    pub fn before_call(
        &self,
        context: Context,
        (handle, shape, stream): (Function, Shape, Stream),
        call: &Call,
    ) -> Option<InFlight> {
        let (contexts, switch) = (self.lifecycle.contexts, self.selector.switch);
        let process = contexts.process;
        if process.is_captured(stream) {
            return None;
        }
        self.backends.iter().for_each(|backend| backend.before_work(context));
        let (intercepting, is_asleep) = (switch.watch(), switch.is_asleep());
        let inside = (!is_asleep || switch.always_intercepts()).then(|| process.barrier.enter());
        let resolved = selection::unselected(context, handle);
        let selected = if is_asleep {
            None
        } else if resolved.is_some() {
            self.selector.tools.see();
            self.selector.tools.filtered(Filter::Kernel, 1);
            None
        } else {
            self.select(context, handle, shape)
        };
        let started = selected.map(|(context, launch)| {
            let params = &|| call.launch_params(process.driver, generation::current());
            Box::new(
                self.start(context, launch, stream, params, &mut |substitute| call.substitute(&substitute)),
            )
        });
        // Passing on what the driver would turn the handle into saves it a look-up, which wins back part of what
        // interception costs.
        if started.is_none()
            && self.run_original(context, handle)
            && let Some(function) =
                resolved.filter(|_| !process.captures.any() && process.is_stream_of(context, stream))
        {
            call.use_handle(function);
        }
        let place = (context, stream);
        Some(InFlight { started, handle, place, _inside: inside?, _intercepting: intercepting })
    }

    fn select(&self, context: Context, handle: Function, shape: Shape) -> Option<(Arc<OpenContext>, Launch)> {
        let context = self.lifecycle.open(context).map_err(|reason| self.selector.miss(reason)).ok()?;
        let launch = self.selector.select(&context, (handle, shape), &CallSite::default(), false).ok()?;
        Some((context, launch))
    }

    /// Offers a launch to its tool and to the extensions, and has it run instrumented if it can.
    pub fn start(
        &self,
        context: Arc<OpenContext>,
        mut launch: Launch,
        stream: Stream,
        params: ReadParams,
        substitute: &mut dyn FnMut(Substitute) -> bool,
    ) -> Started {
        let is_wanted = self.extensions.offer(&mut launch, None, &|| Ok(params()?.arguments));
        let (mut observers, mut allowed) = (Vec::new(), Ok(()));
        let offered = Offered { context: &context, launch: &launch, is_wanted, stream, params };
        for extension in self.extensions.iter() {
            allowed =
                allowed.and(extension.before_launch(&offered).map(|observer| observers.extend(observer)));
        }
        let lease = is_wanted
            .then(|| allowed.and_then(|()| self.instrument(&context, &mut launch, stream, substitute)));
        let lease = lease.and_then(|lease| lease.map_err(|reason| launch.skip(&reason)).ok());
        if lease.is_none() {
            self.run_original(context.handle, launch.kernel.target.handle);
        }
        Started { context, stream, instrumented: lease.map(|lease| (launch, lease)), observers }
    }

    fn instrument(
        &self,
        context: &OpenContext,
        launch: &mut Launch,
        stream: Stream,
        substitute: &mut dyn FnMut(Substitute) -> bool,
    ) -> Result<Lease, Reason> {
        context.check_stream(stream)?;
        self.preparer.ready(context, launch, stream)?;
        let lease = launch.adopt((context, stream), context.lease(launch.size()?)?)?;
        let arguments = launch.arguments(&lease)?;
        launch.instrumented().code.start(context, &arguments, stream)?;
        arguments.substitute.is_none_or(substitute).then_some(lease).ok_or(Reason::BadArguments)
    }

    /// Keeps a launch that is not instrumented from using what an earlier one was given. True if the call may name
    /// its kernel by another handle.
    pub fn run_original(&self, context: Context, handle: Function) -> bool {
        self.backends.engine.run_original((context, handle), &|| {
            let context = self.lifecycle.contexts.get(context)?;
            self.preparer.kernel(&context, handle).ok().map(|kernel| (context, kernel))
        })
    }

    pub fn after_call(&self, call: InFlight, outcome: Outcome, repeat: Repeat) {
        let (context, stream) = call.place;
        match call.started {
            Some(started) => drop(self.end(*started, outcome, &|| {
                self.run_original(context, call.handle);
                repeat()
            })),
            None if outcome.is_ok() => self.lifecycle.contexts.after_work(context, stream),
            None => {}
        }
    }

    /// Gives the driver's error if the launch has not happened, in any form.
    pub fn end(&self, started: Started, mut outcome: Outcome, repeat: Repeat) -> Outcome {
        let Started { context, stream, instrumented, mut observers } = started;
        let is_instrumented = instrumented.is_some() && outcome.is_ok();
        match (instrumented, &outcome) {
            (None, _) => {}
            (Some((launch, lease)), Ok(())) => {
                self.readback.submit(&context, stream, Pending::of(launch, lease))
            }
            (Some((launch, lease)), Err(error)) => {
                self.readback.submit(&context, stream, Pending::cancelled(launch.tool, lease));
                let original = repeat();
                launch.note_rejection(error, &original);
                outcome = original;
            }
        }
        if outcome.is_ok() {
            self.lifecycle.contexts.after_work(context.handle, stream);
        }
        for observer in &mut observers {
            observer.launched(outcome.clone().map_err(Reason::Rejected), is_instrumented);
        }
        // An observer may hold the launch barrier for those after it, so it outlives them.
        observers.into_iter().rev().for_each(drop);
        outcome
    }
}
