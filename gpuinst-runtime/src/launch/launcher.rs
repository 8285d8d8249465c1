//! Follows a call that launches one kernel from its start to its end.

use std::cell::Cell;
use std::sync::Arc;

use gpuinst_cuda::{Call, Context, Function, Request, Shape, Stream, Substitute};

use super::prepare::Preparer;
use super::repeating::{self, Repeating};
use super::selection::{self, Selector};
use super::switch::Intercepting;
use crate::caller::CallSite;
use crate::context::{Inside, Lease};
use crate::contexts::OpenContext;
use crate::generation;
use crate::interface::{Backends, Extension, Extensions, LaunchObserver, Offered, ReadParams};
use crate::kernel::{Launch, Launches, Pending, Template};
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

enum Way {
    Unselected,
    Selected(Box<Started>),
    Repeated(Repeating),
}

/// What a launch call holds from its start to its end.
pub struct InFlight {
    way: Way,
    launch: (Function, Shape, Stream),
    context: Context,
    _inside: Inside,
    _intercepting: Option<Intercepting<'static>>,
}

impl InFlight {
    /// What the program has asked for.
    pub fn request(&self) -> Request {
        let (function, shape, stream) = self.launch;
        Request::Launch { function, shape, stream }
    }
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
        launch @ (handle, _, stream): (Function, Shape, Stream),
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
        let way = if is_asleep {
            Way::Unselected
        } else if resolved.is_some() {
            self.selector.tools.see();
            self.selector.tools.filtered(Filter::Kernel, 1);
            Way::Unselected
        } else {
            let repeating = contexts
                .get(context)
                .and_then(|it| repeating::start(self.selector, self.extensions, it, launch, call));
            repeating.map(Way::Repeated).unwrap_or_else(|| self.select(context, launch, call))
        };
        // Passing on what the driver would turn the handle into saves it a look-up, which wins back part of what
        // interception costs.
        if matches!(way, Way::Unselected)
            && self.run_original(context, handle)
            && let Some(function) =
                resolved.filter(|_| !process.captures.any() && process.is_stream_of(context, stream))
        {
            call.use_handle(function);
        }
        Some(InFlight { way, launch, context, _inside: inside?, _intercepting: intercepting })
    }

    #[inline(never)]
    fn select(
        &self,
        context: Context,
        (handle, shape, stream): (Function, Shape, Stream),
        call: &Call,
    ) -> Way {
        let Ok(context) = self.lifecycle.open(context).map_err(|reason| self.selector.miss(reason)) else {
            return Way::Unselected;
        };
        let Ok(launch) = self.selector.select(&context, (handle, shape), &CallSite::default(), false) else {
            return Way::Unselected;
        };
        let (driver, mut adds_argument) = (context.process.driver, false);
        let has_read_arguments = Cell::new(false);
        let params = &|| {
            has_read_arguments.set(true);
            call.launch_params(driver, generation::current())
        };
        let started = self.start(context, launch, stream, params, &mut |substitute| {
            adds_argument = substitute.parameter.is_some();
            call.substitute(&substitute)
        });
        if let Some((launch, _)) = &started.instrumented
            && adds_argument
            && !self.extensions.iter().any(Extension::follows_launches)
            && self.selector.selects_by_name_alone()
            && let Some(template) = Template::of(launch, has_read_arguments.get())
        {
            started.context.templates.write().insert(handle, template.into());
        }
        Way::Selected(started.into())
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
        let (handle, _, stream) = call.launch;
        let started = match (call.way, &outcome) {
            (Way::Unselected, Ok(())) => return self.lifecycle.contexts.after_work(call.context, stream),
            (Way::Unselected, Err(_)) => return,
            (Way::Selected(started), _) => *started,
            (Way::Repeated(Repeating { context, repetition, lease }), Ok(())) => {
                let (tool, launches) = (&self.selector.tools[0], Launches::Repeated(repetition));
                self.readback.submit(&context, stream, Pending { tool, lease, launches });
                return self.lifecycle.contexts.after_work(call.context, stream);
            }
            (Way::Repeated(Repeating { context, repetition, lease }), Err(_)) => {
                let instrumented = Some((repetition.launch(), lease));
                Started { context, stream, instrumented, observers: Vec::new() }
            }
        };
        drop(self.end(started, outcome, &|| {
            self.run_original(call.context, handle);
            repeat()
        }));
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
