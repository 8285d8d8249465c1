//! Intercepts questions about kernels only while the program is loading code.
//!
//! With lazy loading such a call may load its kernel's module, and hearing of it ties the cubin to the module. But
//! cuBLAS asks dozens of them for each launch. A module that one loads unheard is found by its kernels' names.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;

/// So many questions in a row have loaded nothing when they are no longer intercepted.
const ENOUGH: u32 = 1000;

pub struct Queries {
    since_load: AtomicU32,
    is_intercepting: Mutex<bool>,
    intercept: Box<dyn Fn(bool) + Send + Sync>,
}

impl Queries {
    /// They are being intercepted.
    pub fn new(intercept: impl Fn(bool) + Send + Sync + 'static) -> Self {
        Self { since_load: 0.into(), is_intercepting: true.into(), intercept: Box::new(intercept) }
    }

    /// One has ended.
    pub fn asked(&self) {
        if self.since_load.fetch_add(1, Relaxed) >= ENOUGH {
            self.set(false);
        }
    }

    /// The program has given the driver code, or the driver has loaded a module. More are likely to follow.
    pub fn loaded(&self) {
        self.since_load.store(0, Relaxed);
        self.set(true);
    }

    fn set(&self, on: bool) {
        // This thread may hold a lock of the driver's, so it waits for no other.
        if let Some(mut is_intercepting) = self.is_intercepting.try_lock()
            && std::mem::replace(&mut *is_intercepting, on) != on
        {
            (self.intercept)(on);
        }
    }
}
