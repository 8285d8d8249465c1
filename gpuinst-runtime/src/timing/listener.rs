//! Notes who makes each call that gives the GPU work, and has the records collected where the program may end.

use std::cell::Cell;
use std::sync::{Arc, Once};

use gpuinst_cuda::{self as cuda, Call, Context, Effect, Listener, Request};
use gpuinst_results::Caller;

use super::calls::Noted;
use super::timer::Timer;
use crate::caller::CallSite;
use crate::reason::Reason;
use crate::reentry;

/// What a thread carries from the start of a call to its end.
#[derive(Default)]
struct Carried {
    /// It is not read again at the end, when what the arguments name may be gone.
    request: Cell<Option<Request>>,
    /// Only if a stream may capture the call.
    caller: Cell<Option<Arc<Caller>>>,
}

thread_local! {
    /// Leaked, so that it has no destructor: programs launch kernels from their own destructors.
    static CARRIED: &'static Carried = Box::leak(Box::default());
}

pub struct CallListener {
    pub timer: &'static Timer,
    /// Called before the first work, when CUDA has registered its exit handlers.
    pub on_first_work: fn(),
    pub has_worked: Once,
}

impl Listener for CallListener {
    fn call(&self, call: &Call) {
        let Some(_inside) = reentry::enter() else { return };
        self.timer.tools.contain(|| match call.result() {
            None => self.enter(call),
            Some(result) => self.leave(call, result),
        });
    }

    fn module_loaded(&self, _: Context, _: u32, _: &[u8]) {}

    fn module_unloading(&self, _: Context, _: u32) {}

    fn context_destroyed(&self, context: Context) {
        self.timer.process.captures.end(|_, other| other == context);
    }

    fn wants_nodes(&self) -> bool {
        true
    }

    fn node_made(&self, node: u64, original: Option<u64>) {
        match original {
            Some(original) => self.timer.calls.lock().node_cloned(node, original),
            None => {
                let caller = CARRIED.with(|carried| carried.caller.take());
                caller.into_iter().for_each(|caller| self.timer.calls.lock().node_captured(node, caller));
            }
        }
    }
}

impl CallListener {
    fn enter(&self, call: &Call) {
        let (timer, process) = (self.timer, self.timer.process);
        let request = call.request(process.driver);
        CARRIED.with(|carried| carried.request.set(Some(request)));
        match request {
            Request::Launch { stream, .. } => self.note(call, !process.is_captured(stream)),
            Request::Replay { .. } | Request::WithdrawnLaunch(_) | Request::UnknownLaunch => {
                self.note(call, false)
            }
            Request::BeginCapture(stream) => process.captures.begin(stream, call.context(), || {}),
            Request::DestroyContext(_) | Request::ResetPrimary(_) => timer.await_launches(),
            Request::ReleasePrimary(_) => timer.collect(),
            _ if call.is_transfer() => self.note(call, false),
            _ => {}
        }
    }

    /// `is_one_launch` if exactly one record is to come.
    fn note(&self, call: &Call, is_one_launch: bool) {
        let Timer { settings, tools, process, calls, .. } = self.timer;
        let (switched, may_be_captured) = (self.timer.switched(), process.captures.any());
        if switched.is_none() && !may_be_captured {
            return;
        }
        let caller = CallSite::default().caller(settings.frames);
        if may_be_captured {
            CARRIED.with(|carried| carried.caller.set(caller.clone()));
        }
        let Some(switched) = switched else { return };
        self.has_worked.call_once(self.on_first_work);
        let number = is_one_launch.then(|| tools.see());
        calls.lock().note(call.correlation, Noted { caller, switched, number });
        tools.withdraw_all_clear();
    }

    fn leave(&self, call: &Call, result: u32) {
        let timer @ &Timer { tools, process, .. } = self.timer;
        let (request, _) = CARRIED.with(|carried| (carried.request.take(), carried.caller.take()));
        if result != 0 {
            let name = process.driver.error_name(result);
            tools.note_error(&cuda::Error { call: "the program's call", name: name.clone() });
            if timer.calls.lock().withdraw(call.correlation) {
                tools[0].summary.rejected.add(Reason::Rejected(name), None);
            }
        }
        match request {
            // Only a process that may end without its exit handlers intercepts this.
            Some(Request::Synchronize) => timer.collect(),
            Some(request) => process.follow_captures(request, result == 0),
            None => {}
        }
        if result == 0 && call.name().starts_with("cuProfiler") {
            self.follow_profiler(&call.effect(process.driver));
        }
    }

    fn follow_profiler(&self, effect: &Effect) {
        let timer @ &Timer { tools, switch, .. } = self.timer;
        if let Effect::ProfilerStarted = effect {
            switch.turn_on(None);
        } else {
            switch.turn_off();
            timer.await_launches();
        }
        timer.follow_switch().unwrap_or_else(|error| tools.switch_off(&format!("{error:#}")));
    }
}
