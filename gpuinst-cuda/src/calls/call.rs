//! A driver call in progress.

use std::ffi::c_void;

use anyhow::ensure;

use super::code::LoadedCode;
use super::entry::{Entry, base_name, covers, other_calls};
use super::fields::Edits;
use super::launch::Launch;
use super::row::{Raw, Reader, Readers, Row, Topic};
use super::table::ROWS;
use crate::driver::Driver;
use crate::event::{Effect, Operands, Request, Sharing};
use crate::handles::{Context, Function, Module, Node};
use crate::memory::Transfer;
use crate::sys::CUDA_SUCCESS;
use crate::types::{Error, LaunchParams, Result, Substitute};

/// The functions that are intercepted, by the ids that CUPTI or NVBit has for them.
pub struct CallTable(Vec<Option<Entry>>);

impl CallTable {
    /// `names` has the name of each driver function, by id. `watched` are those that tools ask for, with or without
    /// their suffixes. It fails if one of those is no driver function.
    pub fn new(names: Vec<Option<String>>, topics: &[Topic], watched: &[String]) -> anyhow::Result<Self> {
        for watched in watched {
            // An older CUPTI does not name the newer calls, which a tool may watch all the same.
            let is_named = names.iter().flatten().any(|name| covers(watched, name));
            let is_listed =
                || ROWS.iter().map(Row::name).chain(other_calls()).any(|name| covers(watched, name));
            ensure!(is_named || is_listed(), "the tool watches {watched}, which is no driver function");
        }
        Ok(Self(names.into_iter().map(|name| Entry::of(name?, topics, watched)).collect()))
    }

    /// The ids of the functions that are intercepted.
    pub fn ids(&self) -> impl Iterator<Item = u32> {
        (0..self.0.len() as u32).filter(|&id| self.has(id))
    }

    /// Those of the other copies and memsets, for [`Listener::wants_transfers`].
    pub fn deferred_ids(&self) -> impl Iterator<Item = u32> {
        (0..self.0.len() as u32).filter(|&id| self.entry(id).is_some_and(|entry| entry.is_deferred))
    }

    pub fn has(&self, id: u32) -> bool {
        self.entry(id).is_some_and(|entry| !entry.is_deferred)
    }

    /// Whether the function with this id launches one kernel.
    pub fn is_launch(&self, id: u32) -> bool {
        self.entry(id).is_some_and(|entry| entry.is_launch)
    }

    /// Whether it only asks about a kernel, and may go unheard while that loads no module.
    pub fn is_query(&self, id: u32) -> bool {
        self.entry(id).is_some_and(|entry| entry.is_query)
    }

    /// Whether it takes new code from the program.
    pub fn loads_code(&self, id: u32) -> bool {
        self.entry(id).is_some_and(|entry| entry.loads_code)
    }

    fn entry(&self, id: u32) -> Option<&Entry> {
        self.0.get(id as usize)?.as_ref()
    }

    /// `None` for a function that is not intercepted.
    ///
    /// # Safety
    /// `parameters` points to the arguments of a call, now in progress, of the function with this `id`. `result` is
    /// null at the call's start, and points to its `CUresult` at its end.
    pub unsafe fn call(
        &self,
        id: u32,
        context: Context,
        parameters: *mut c_void,
        result: *mut u32,
    ) -> Option<Call<'_>> {
        let entry = self.entry(id)?;
        // SAFETY: the caller's promise, and a call takes its fields from these parameters.
        let edits = unsafe { Edits::new(id, parameters) };
        let raw = Raw { parameters, default_stream: entry.default_stream };
        Some(Call { entry, context, raw, edits, result, correlation: 0 })
    }
}

/// Hears of what the program and the driver do.
pub trait Listener: Sync {
    /// At the start and at the end of each intercepted call, our own too.
    fn call(&self, call: &Call);
    /// `number` is CUPTI's for the load. The cubin is valid only until this returns.
    fn module_loaded(&self, context: Context, number: u32, cubin: &[u8]);
    fn module_unloading(&self, context: Context, number: u32);
    /// The driver may not be called any more.
    fn context_destroyed(&self, context: Context);

    /// Asked after a replay. Once it is true, the listener hears of every copy and memset.
    fn wants_transfers(&self) -> bool {
        false
    }

    /// Whether the next is to be called.
    fn wants_nodes(&self) -> bool {
        false
    }

    /// Inside the call that adds a node to a graph, or clones it from `original`. Instantiating clones each node. The
    /// numbers are the ids that [`ActivityRecord::node`](crate::ActivityRecord::node) has.
    fn node_made(&self, _node: u64, _original: Option<(u64, Node)>) {}
}

/// A driver call at its start or at its end. The methods that change its arguments work at its start, and
/// [`restore`](Self::restore) undoes them at its end.
pub struct Call<'a> {
    entry: &'a Entry,
    context: Context,
    raw: Raw,
    edits: Edits,
    result: *mut u32,
    /// CUPTI's number for it, which the records of its work have too.
    pub correlation: u32,
}

/// What it is.
impl Call<'_> {
    /// The function's exact name: `cuMemAlloc_v2`.
    pub fn name(&self) -> &str {
        &self.entry.name
    }

    /// Whether `watched` is its name, with or without the suffixes.
    pub fn is_named(&self, watched: &str) -> bool {
        covers(watched, self.name())
    }

    /// Whether any tool watches it.
    pub fn is_watched(&self) -> bool {
        self.entry.is_watched
    }

    /// The current context, which may be a green one or null.
    pub fn context(&self) -> Context {
        self.context
    }

    /// Its `<name>_params` struct.
    pub fn parameters(&self) -> *const c_void {
        self.raw.parameters
    }

    /// `None` at its start. At its end, the `CUresult` that the program will get as things stand.
    pub fn result(&self) -> Option<u32> {
        // SAFETY: the promise of `CallTable::call`.
        unsafe { self.result.as_ref().copied() }
    }

    /// Whether it is one of the functions that launch one kernel.
    pub fn is_launch(&self) -> bool {
        self.entry.is_launch
    }

    /// Whether it must not start while the launch barrier is closed. False for [`Request::Launch`].
    pub fn passes_barrier(&self) -> bool {
        self.entry.passes_barrier
    }

    /// Whether its name starts with `cuLaunch`, or it replays a graph.
    pub fn starts_work(&self) -> bool {
        self.entry.starts_work
    }

    /// Whether it copies or sets memory, which a stream may capture.
    pub fn is_transfer(&self) -> bool {
        self.entry.is_transfer
    }

    fn has_succeeded(&self) -> bool {
        self.result() == Some(CUDA_SUCCESS)
    }

    /// Only for the readers that work at any time.
    fn read<T>(&self, kind: impl Fn(&Readers) -> Reader<T>) -> Option<T> {
        // SAFETY: the entry has the rows of this call's function.
        self.entry.readers(kind).find_map(|read| unsafe { read(self.raw, ()) })
    }

    fn read_after_success<T>(&self, kind: impl Fn(&Readers) -> Reader<T>) -> Option<T> {
        self.has_succeeded().then(|| self.read(kind))?
    }

    fn launch(&self) -> Option<Launch<'static>> {
        let mut launch = self.entry.is_launch.then(|| self.read(|it| it.launch))??;
        launch.stream = self.raw.stream(launch.stream);
        Some(launch)
    }
}

/// What it means.
impl Call<'_> {
    /// At its end, call [`restore`](Self::restore) first.
    pub fn request(&self, driver: &dyn Driver) -> Request {
        if let Some(Launch { function, shape, stream, .. }) = self.launch() {
            return Request::Launch { function: *function, shape, stream };
        }
        // SAFETY: the entry has the rows of this call's function.
        let request = self.entry.readers(|it| it.request).find_map(|read| unsafe { read(self.raw, driver) });
        request.unwrap_or(Request::Other)
    }

    /// At the end of a call that has succeeded, after [`restore`](Self::restore). It may ask the driver. Effects of a
    /// topic that the table lacks are `Other`.
    pub fn effect(&self, driver: &dyn Driver) -> Effect {
        if let Some((size, address)) = self.given_size() {
            // SAFETY: the driver has just written there.
            return Effect::GaveSize { address, bytes: unsafe { *size } as u64 };
        }
        let mut readers = self.entry.readers(|it| it.effect).filter(|_| self.has_succeeded());
        // SAFETY: the entry has the rows of this call's function, which has succeeded.
        readers.find_map(|read| unsafe { read(self.raw, driver) }).unwrap_or(Effect::Other)
    }

    /// Likewise.
    pub fn sharing(&self) -> Option<Sharing> {
        self.read_after_success(|it| it.sharing)
    }

    /// Likewise: the module that the call gave or worked on, and may have loaded.
    pub fn module(&self, driver: &dyn Driver, context: Context) -> Option<Module> {
        self.read_after_success(|it| it.module)?.module(driver, context)
    }

    /// # Panics
    /// Unless its effect is [`Effect::Loaded`].
    pub fn loaded_code(&self) -> LoadedCode<'_> {
        let code = self.read_after_success(|it| it.code).expect("each call that loads code names it");
        // SAFETY: the driver has just accepted the code, and the program's call has not returned.
        unsafe { code.read() }
    }

    /// At its start. `None` if it has none, or the table lacks that topic.
    pub fn operands(&self) -> Option<Operands> {
        let (all, origin) = (self.read(|it| it.operands)?, base_name(self.entry.rows.first()?.label));
        Some(Operands {
            transfers: all.into_iter().map(|operand| Transfer { origin, ..operand.transfer }).collect(),
            stream: self.read(|it| it.stream).map(|stream| self.raw.stream(stream)),
            is_for_graph: origin.starts_with("cuGraph"),
            is_memset: origin.starts_with("cuMemset"),
        })
    }

    /// For [`Request::Launch`]: a copy of what it launches. The places of a kernel's parameters are cached for as long
    /// as `generation` stays the same.
    pub fn launch_params(&self, driver: &dyn Driver, generation: u64) -> Result<LaunchParams> {
        self.launch().ok_or_else(no_kernel)?.params(driver, generation)
    }

    /// Only its arguments, as [`argument_words`](crate::argument_words) has them. That saves an allocation for each.
    pub fn launch_words(&self, driver: &dyn Driver, generation: u64, words: &mut Vec<u64>) -> Result<()> {
        self.launch().ok_or_else(no_kernel)?.words(driver, generation, words)
    }

    fn given_size(&self) -> Option<(*mut usize, u64)> {
        self.read_after_success(|it| it.given_size).filter(|(size, _)| !size.is_null())
    }
}

fn no_kernel() -> Error {
    Error { call: "a launch", name: "no kernel".into() }
}

/// How it is changed. Each method does nothing to a call that it is not meant for.
impl Call<'_> {
    /// For [`Request::Launch`]. False if the program's arguments are such that the driver may reject them.
    pub fn substitute(&self, substitute: &Substitute) -> bool {
        self.launch().is_some_and(|mut launch| launch.substitute(substitute))
    }

    /// For [`Request::Launch`]: names the same kernel by another handle. This need not be restored.
    pub fn use_handle(&self, function: Function) {
        self.launch().into_iter().for_each(|launch| *launch.function = function);
    }

    /// For [`Request::Allocate`] and [`Request::Attach`]: asks for at least so many more bytes.
    pub fn pad(&self, bytes: u64) {
        if let Some((field, unit)) = self.read(|it| it.size).filter(|_| bytes > 0) {
            self.edits.raise(field, bytes.div_ceil(unit as u64));
        }
    }

    /// For [`Request::Free`], [`Request::DestroyGraph`] and [`Request::Replay`]: gives the driver another handle.
    pub fn replace_handle(&self, handle: u64) {
        if let Some(field) = self.read(|it| it.handle) {
            self.edits.set(field, handle);
        }
    }

    /// Has the driver refuse the call, because of the transfer with this index among its operands.
    pub fn refuse(&self, transfer: usize) {
        if let Some(operand) = self.read(|it| it.operands).unwrap_or_default().get(transfer) {
            self.edits.point(operand.argument, operand.cleared());
        }
    }

    /// At the start of a call that gives a variable's address: has the driver give its size too.
    pub fn ask_for_size(&self) {
        if let Some(field) = self.read(|it| it.unasked_size) {
            self.edits.point_to_spare(field);
        }
    }

    /// At its end: puts the program's own arguments back. It does nothing if none were changed.
    pub fn restore(&self) {
        match self.launch() {
            Some(mut launch) => launch.restore(),
            None => self.edits.undo(),
        }
    }

    /// At the end of a launch or a replay, after [`restore`](Self::restore): makes the call once more, and has the
    /// program get that result.
    pub fn repeat(&self, driver: &dyn Driver) {
        let code = match self.request(driver) {
            Request::Replay { exec, stream } => Some(driver.launch_graph(exec, stream)),
            _ => self.launch().map(|launch| launch.repeat(driver)),
        };
        code.into_iter().for_each(|code| self.set_result(code));
    }

    /// At its end: has the program get this `CUresult`.
    pub fn set_result(&self, code: u32) {
        // SAFETY: the promise of `CallTable::call`.
        unsafe { self.result.as_mut() }.into_iter().for_each(|result| *result = code);
    }

    /// For [`Effect::GaveSize`]: tells the program this size instead.
    pub fn give_size(&self, bytes: u64) {
        // SAFETY: the driver has just written there.
        self.given_size().into_iter().for_each(|(size, _)| unsafe { *size = bytes as usize });
    }

    /// At the end of a call that has said how much memory is free: tells the program of so many `bytes` fewer.
    pub fn withhold_free(&self, bytes: impl FnOnce() -> usize) {
        // SAFETY: the driver has just written there, unless it is null.
        if let Some(free) = self.read_after_success(|it| it.given_free).and_then(|it| unsafe { it.as_mut() })
        {
            *free = free.saturating_sub(bytes());
        }
    }
}
