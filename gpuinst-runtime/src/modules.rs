//! The one registry of modules: which cubin each was loaded from, and which of them the tools have heard of.
//!
//! CUPTI hands over each cubin without the module's handle. Where one driver call loads one cubin and names a
//! module, the two belong together. Otherwise the kernels' names must single one out.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::{Result, bail};
use gpuinst_api::internal::Image;
use gpuinst_cuda::{CodeHandle, Context, Driver, Library, Module, Target};
use parking_lot::{Mutex, RwLock};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::tool::ToolSet;

/// Code that is going away.
#[derive(Clone, Copy, Debug)]
pub enum Unloaded {
    Handle(CodeHandle),
    /// Everything in a context.
    Context,
    /// A module with this digest. We cannot always tell it from others with the same code, so all of them go.
    Image(Context, u128),
}

impl Unloaded {
    /// Whether it names this module, or this library.
    pub fn names(self, module: Option<Module>, library: Option<Library>) -> bool {
        match self {
            Self::Handle(CodeHandle::Module(gone)) => module == Some(gone),
            Self::Handle(CodeHandle::Library(gone)) => library == Some(gone),
            Self::Context | Self::Image(..) => false,
        }
    }
}

/// On whose behalf a thread is loading a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Program,
    /// Its cubin is kept, but no tool hears of it.
    Runtime,
    /// An instrumented copy, which is ignored.
    Backend,
}

/// What the driver call in progress on a thread has loaded.
#[derive(Clone, Copy)]
enum Loaded {
    Nothing,
    One(u32),
    Several,
}

thread_local! {
    static OWNER: Cell<Owner> = const { Cell::new(Owner::Program) };
    static LOADED: Cell<Loaded> = const { Cell::new(Loaded::Nothing) };
}

/// This thread is entering a driver call.
pub fn call_starts() {
    LOADED.set(Loaded::Nothing);
}

impl Owner {
    pub fn loads<T>(self, load: impl FnOnce() -> T) -> T {
        call_starts();
        let before = OWNER.replace(self);
        let outcome = load();
        OWNER.set(before);
        outcome
    }
}

/// The device addresses of a module's separately compiled functions, by mangled name.
pub type FunctionAddresses = FxHashMap<String, u64>;

struct Entry {
    context: Context,
    /// CUPTI's number for the load. `None` for a module that was found through one of its kernels.
    number: Option<u32>,
    module: Option<Module>,
    library: Option<Library>,
    image: Arc<Image>,
    /// Known if they were read as the module was loaded.
    functions: Option<Arc<FunctionAddresses>>,
    /// The id by which tools know it, or will. `None` if they are not to hear of it, or have heard of its end.
    id: Option<u64>,
    is_announced: bool,
}

#[derive(Default)]
struct State {
    entries: Vec<Entry>,
    /// The contexts that the tools have heard of.
    announced: FxHashSet<Context>,
    next_id: u64,
}

pub struct Modules {
    driver: &'static dyn Driver,
    tools: RwLock<&'static ToolSet>,
    state: Mutex<State>,
}

impl Entry {
    fn new(context: Context, image: Arc<Image>) -> Self {
        let (number, module, library, functions, id) = Default::default();
        Self { context, number, module, library, image, functions, id, is_announced: false }
    }

    /// Gives what the tools are to hear the end of.
    fn retire(&mut self) -> Option<gpuinst_api::Module> {
        let id = self.id.take().filter(|_| self.is_announced)?;
        Some(gpuinst_api::Module { id, image: self.image.clone() })
    }
}

impl Modules {
    pub fn new(driver: &'static dyn Driver, tools: &'static ToolSet) -> Self {
        Self { driver, tools: tools.into(), state: Mutex::default() }
    }

    fn tools(&self) -> &'static ToolSet {
        *self.tools.read()
    }

    /// The present tools hear of the end of all modules, and `tools` of those in each context that is announced anew.
    pub fn hand_over(&self, tools: &'static ToolSet) {
        let (mut state, mut known) = (self.state.lock(), Vec::new());
        state.announced.clear();
        for entry in state.entries.iter_mut().filter(|it| it.is_announced) {
            entry.is_announced = false;
            known.extend(entry.id.map(|id| gpuinst_api::Module { id, image: entry.image.clone() }));
        }
        drop(state);
        self.tell_unloaded(known);
        *self.tools.write() = tools;
    }

    /// Keeps a copy of a cubin that CUPTI shows, and returns it if the module is the program's.
    pub fn loaded(&self, context: Context, number: u32, cubin: &[u8]) -> Option<Arc<Image>> {
        let owner = OWNER.get();
        let image = (owner != Owner::Backend).then(|| Image::new(cubin))?;
        let is_same = |entry: &&Entry| entry.image.digest == image.digest;
        let same = self.state.lock().entries.iter().find(is_same).map(|entry| entry.image.clone());
        let image = same.unwrap_or_else(|| image.into());
        LOADED.set(if let Loaded::Nothing = LOADED.get() { Loaded::One(number) } else { Loaded::Several });
        let entry = Entry { number: Some(number), ..Entry::new(context, image.clone()) };
        self.add(entry, owner == Owner::Program);
        (owner == Owner::Program).then_some(image)
    }

    /// Adds a module of the program's whose load was not shown.
    pub fn found(&self, target: &Target, image: Arc<Image>) {
        let &Target { context, module, library, .. } = target;
        self.add(Entry { module: Some(module), library, ..Entry::new(context, image) }, true);
    }

    fn add(&self, entry: Entry, tell: bool) {
        let (mut state, context) = (self.state.lock(), entry.context);
        let id = tell.then_some(state.next_id);
        state.next_id += u64::from(tell);
        state.entries.push(Entry { id, ..entry });
        if tell && state.announced.contains(&context) {
            drop(state);
            self.announce(context);
        }
    }

    /// Loads PTX of the runtime's own. It can be instrumented, but no tool hears of it.
    pub fn load_own(&self, context: Context, ptx: &str) -> gpuinst_cuda::Result<Module> {
        // The driver writes what it compiles to its cache.
        let load = || self.driver.load_module(format!("{ptx}\0").as_bytes());
        let module = Owner::Runtime.loads(|| gpuinst_os::without_size_limit_signal(load))?;
        self.bind_last(context, &|| Some(module), |_, _| FunctionAddresses::default());
        Ok(module)
    }

    /// Ties the cubin that this thread has just loaded, if there is exactly one, to `module`. Nothing has
    /// run in that yet, so `read` finds its variables as they were loaded.
    pub fn bind_last(
        &self,
        context: Context,
        module: &dyn Fn() -> Option<Module>,
        read: impl FnOnce(Module, &Image) -> FunctionAddresses,
    ) {
        let Loaded::One(number) = LOADED.replace(Loaded::Nothing) else { return };
        let Some(module) = module() else { return };
        let change = |change: &dyn Fn(&mut Entry)| {
            let entries = &mut self.state.lock().entries;
            let entry = entries.iter_mut().find(|it| (it.context, it.number) == (context, Some(number)))?;
            change(entry);
            Some(entry.image.clone())
        };
        let Some(image) = change(&|entry| entry.module = Some(module)) else { return };
        let functions = Arc::new(read(module, &image));
        change(&|entry| entry.functions = Some(functions.clone()));
    }

    pub fn functions(&self, target: &Target) -> Option<Arc<FunctionAddresses>> {
        let is_it = |entry: &&Entry| (entry.context, entry.module) == (target.context, Some(target.module));
        self.state.lock().entries.iter().find(is_it)?.functions.clone()
    }

    /// The cubin that a kernel is in.
    pub fn find(&self, target: &Target) -> Result<Arc<Image>> {
        let holding = |module: Option<Module>| {
            let is_tied = |entry: &&Entry| (entry.context, entry.module) == (target.context, module);
            let mut images =
                Vec::from_iter(self.state.lock().entries.iter().filter(is_tied).map(|it| it.image.clone()));
            images.retain(|image| image.has_kernel(&target.name));
            images
        };
        if let Some(image) = holding(Some(target.module)).pop() {
            return Ok(image);
        }
        let mut candidates = holding(None);
        candidates.sort_by_key(|image| image.digest);
        candidates.dedup_by_key(|image| image.digest);
        let count = candidates.len();
        if count > 1 {
            let names = self.driver.kernel_names(target.module)?;
            candidates.retain(|image| image.has_just_these_kernels(&names));
        }
        match &candidates[..] {
            [only] => Ok(only.clone()),
            _ if count == 0 => bail!("CUPTI did not show the cubin that it was loaded from"),
            _ => bail!("{count} loaded cubins hold a kernel of its name, and nothing tells them apart"),
        }
    }

    /// Modules may be loaded while their context is being created: the tools hear of them after it.
    pub fn announce(&self, context: Context) {
        let (mut state, mut news) = (self.state.lock(), Vec::new());
        state.announced.insert(context);
        for entry in state.entries.iter_mut().filter(|it| it.context == context && !it.is_announced) {
            entry.is_announced = true;
            news.extend(entry.id.map(|id| gpuinst_api::Module { id, image: entry.image.clone() }));
        }
        drop(state);
        for module in news {
            self.tools().hook("at_module_load", |tool| tool.at_module_load(&module));
        }
    }

    /// Forgets a load that CUPTI has shown, and returns the digest of its cubin.
    pub fn unloaded(&self, context: Context, number: u32) -> Option<u128> {
        self.remove(|entry| (entry.context, entry.number) == (context, Some(number)))
    }

    /// Forgets those of the unloaded modules of whose end CUPTI will not tell.
    pub fn release(&self, unloaded: Unloaded) {
        self.remove(|entry| entry.number.is_none() && unloaded.names(entry.module, entry.library));
    }

    pub fn context_destroyed(&self, context: Context) {
        self.remove(|entry| entry.context == context);
    }

    fn remove(&self, is_gone: impl Fn(&Entry) -> bool) -> Option<u128> {
        let mut gone = Vec::from_iter(self.state.lock().entries.extract_if(.., |entry| is_gone(entry)));
        self.tell_unloaded(gone.iter_mut().filter_map(Entry::retire).collect());
        Some(gone.pop()?.image.digest)
    }

    /// Our side of a context has ended. Its cubins are kept for as long as the driver has it.
    pub fn retire(&self, context: Context) {
        let mut state = self.state.lock();
        state.announced.remove(&context);
        let gone =
            state.entries.iter_mut().filter(|it| it.context == context).filter_map(Entry::retire).collect();
        drop(state);
        self.tell_unloaded(gone);
    }

    fn tell_unloaded(&self, modules: Vec<gpuinst_api::Module>) {
        for module in modules {
            self.tools().hook("at_module_unload", |tool| tool.at_module_unload(&module));
        }
    }
}
