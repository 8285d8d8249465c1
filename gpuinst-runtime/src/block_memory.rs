//! The memory that the tools of a [block](crate::block) take. That of other tools goes with its context.

use gpuinst_cuda::{Context, Driver};
use parking_lot::Mutex;

#[derive(Clone, Copy)]
pub enum Taken {
    Device(u64),
    Host(usize),
}

struct Lists {
    /// Those of the open block.
    open: Option<Vec<(Context, Taken)>>,
    /// Those of blocks that have ended.
    due: Vec<(Context, Taken)>,
}

static LISTS: Mutex<Lists> = Mutex::new(Lists { open: None, due: Vec::new() });

pub fn block_opens() {
    LISTS.lock().open = Some(Vec::new());
}

/// It does nothing outside a block.
pub fn note(context: impl FnOnce() -> Option<Context>, taken: Taken) {
    let is_open = LISTS.lock().open.is_some();
    let context = is_open.then(context).flatten();
    LISTS.lock().open.iter_mut().for_each(|open| open.extend(context.map(|it| (it, taken))));
}

/// If instrumented code `may_still_run`, its memory is never freed.
pub fn block_ends(may_still_run: bool) {
    let Lists { open, due } = &mut *LISTS.lock();
    due.extend(open.take().filter(|_| !may_still_run).unwrap_or_default());
}

pub fn context_ends(context: Context) {
    let Lists { open, due } = &mut *LISTS.lock();
    open.iter_mut().chain([due]).for_each(|list| list.retain(|it| it.0 != context));
}

/// Only while `context` is current and idle.
pub fn free(driver: &dyn Driver, context: Context) {
    let due = Vec::from_iter(LISTS.lock().due.extract_if(.., |it| it.0 == context));
    for (_, taken) in due {
        // It fails only in a context that is past use.
        drop(match taken {
            Taken::Device(address) => driver.free(address),
            Taken::Host(address) => driver.free_host(address),
        });
    }
}
