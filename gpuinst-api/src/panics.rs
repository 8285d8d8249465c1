//! Keeps panics from the program.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    /// Boxed and leaked between the hook and the catch, so that this needs no destructor.
    static PANIC_PLACE: Cell<Option<&'static str>> = const { Cell::new(None) };
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Has the panics that we catch print nothing themselves. A tool's library has its own copy of the
/// standard library, so this does not reach the program.
pub fn quiet_panics() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let loud = panic::take_hook();
        panic::set_hook(Box::new(move |info| match IS_CATCHING.get() {
            true => PANIC_PLACE.set(info.location().map(|place| &*place.to_string().leak())),
            false => loud(info),
        }));
    });
}

/// Runs `work`. If it panics, the error reads `panicked at FILE:LINE: MESSAGE`.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    let outer = IS_CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(outer);
    outcome.map_err(|payload| {
        let message =
            payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        let place = PANIC_PLACE.take().map(|place| format!(" at {place}")).unwrap_or_default();
        format!("panicked{place}: {}", message.unwrap_or("no message"))
    })
}
