//! The memory that the tools of a [block](crate::block) take. That of other tools goes with its context.

use gpuinst_cuda::{Context, Driver};
use parking_lot::Mutex;

#[derive(Clone, Copy)]
pub enum Loan {
    Device(u64),
    Host(usize),
}

struct Loans {
    /// Those of the open block.
    open: Option<Vec<(Context, Loan)>>,
    /// Those of blocks that have ended.
    due: Vec<(Context, Loan)>,
}

static LOANS: Mutex<Loans> = Mutex::new(Loans { open: None, due: Vec::new() });

pub fn block_opens() {
    LOANS.lock().open = Some(Vec::new());
}

/// It does nothing outside a block.
pub fn note(context: impl FnOnce() -> Option<Context>, loan: Loan) {
    let is_open = LOANS.lock().open.is_some();
    let context = is_open.then(context).flatten();
    LOANS.lock().open.iter_mut().for_each(|open| open.extend(context.map(|it| (it, loan))));
}

/// If instrumented code `may_still_run`, its memory is never freed.
pub fn block_ends(may_still_run: bool) {
    let Loans { open, due } = &mut *LOANS.lock();
    due.extend(open.take().filter(|_| !may_still_run).unwrap_or_default());
}

pub fn context_ends(context: Context) {
    let Loans { open, due } = &mut *LOANS.lock();
    open.iter_mut().chain([due]).for_each(|loans| loans.retain(|it| it.0 != context));
}

/// Only while `context` is current and idle.
pub fn repay(driver: &dyn Driver, context: Context) {
    let due = Vec::from_iter(LOANS.lock().due.extract_if(.., |it| it.0 == context));
    for (_, loan) in due {
        // It fails only in a context that is past use.
        drop(match loan {
            Loan::Device(address) => driver.free(address),
            Loan::Host(address) => driver.free_host(address),
        });
    }
}
