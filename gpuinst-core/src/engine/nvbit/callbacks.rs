//! What NVBit calls. It looks these up by name in the tool's library, and only once it has been loaded.

use std::ffi::{c_char, c_int, c_void};

use once_cell::sync::OnceCell;

use super::Nvbit;
use super::bridge::NodeLaunch;
use crate::cuda::hooks::Hooks;
use crate::cuda::{Context, Function, Stream, calls};
use crate::runtime::{Runtime, reentry};

struct Subscriber {
    runtime: &'static Runtime,
    engine: &'static Nvbit,
    hooks: Hooks,
}

static SUBSCRIBER: OnceCell<Subscriber> = OnceCell::new();

/// Starts to pass NVBit's callbacks on.
pub fn subscribe(runtime: &'static Runtime, engine: &'static Nvbit, hooks: Hooks) {
    SUBSCRIBER.get_or_init(|| Subscriber { runtime, engine, hooks });
}

fn with_subscriber(work: impl FnOnce(&Subscriber)) {
    if let Some(subscriber) = SUBSCRIBER.get() {
        subscriber.runtime.contain(|| work(subscriber));
    }
}

/// # Safety
/// `parameters` and `result` belong to the driver call with this `id`, which is in progress.
#[unsafe(no_mangle)]
unsafe extern "C" fn nvbit_at_cuda_event(
    context: Context,
    is_exit: c_int,
    id: u32,
    _name: *const c_char,
    parameters: *mut c_void,
    result: *const u32,
) {
    with_subscriber(|subscriber| {
        let Some(_inside) = reentry::enter() else { return };
        // SAFETY: the caller's promise. The hooks were made from NVBit's own names for its ids.
        unsafe { subscriber.hooks.pass_on(id, context, parameters, (is_exit != 0).then(|| *result)) };
    });
}

#[unsafe(no_mangle)]
extern "C" fn nvbit_at_graph_node_launch(context: Context, kernel: Function, stream: Stream, handle: u64) {
    with_subscriber(|subscriber| {
        let _inside = reentry::enter();
        let node = NodeLaunch { stream, handle };
        subscriber.engine.at_node_launch(context, kernel, node, calls::mailboxes().as_deref());
    });
}

#[unsafe(no_mangle)]
extern "C" fn nvbit_at_ctx_term(context: Context) {
    with_subscriber(|subscriber| {
        let _inside = reentry::enter();
        subscriber.runtime.abandon_context(context);
        subscriber.engine.context_destroyed(context);
    });
}
