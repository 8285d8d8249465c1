//! Green contexts. Each has streams of its own on some of a GPU's SMs, and shares code, memory and events with
//! the primary context. So the runtime works in the primary context, and only the streams need care.

use std::sync::atomic::{AtomicBool, Ordering};

use gpuinst_cuda::{Context, Driver, Stream};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct GreenContexts {
    is_any: AtomicBool,
    /// The device and the primary context of each, by its handle as a `CUcontext`.
    primaries: RwLock<FxHashMap<Context, (i32, Context)>>,
}

impl GreenContexts {
    #[inline]
    fn primary(&self, context: Context) -> Option<Context> {
        self.is_any.load(Ordering::Relaxed).then(|| Some(self.primaries.read().get(&context)?.1))?
    }

    /// The green context that `stream` belongs to on this thread, if it belongs to one.
    pub fn of_stream(&self, driver: &dyn Driver, stream: Stream) -> Option<Context> {
        let context = self.is_any.load(Ordering::Relaxed).then(|| driver.context_of(stream))?;
        context.ok().filter(|&context| self.primary(context).is_some())
    }

    /// The context that owns the code and the memory of `context`: its primary context, or else itself.
    pub fn owner(&self, context: Context) -> Context {
        self.primary(context).unwrap_or(context)
    }

    pub fn add(&self, green: Context, device: i32, primary: Context) {
        self.primaries.write().insert(green, (device, primary));
        self.is_any.store(true, Ordering::Relaxed);
    }

    /// Gives its device.
    pub fn remove(&self, green: Context) -> Option<i32> {
        Some(self.primaries.write().remove(&green)?.0)
    }
}
