//! Follows each code object from the call that loads it to its end, for the tools that have asked for that.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use gpuinst_api::internal::{Contents, Image, Object};
use gpuinst_api::{CodeEvent, CodeObject, CodeObjects, UnloadCause};
use gpuinst_cuda::{
    CodeHandle, Context, Driver, Effect, Library, LoadedCode, Module, Origin, Request, Target, Topic,
};
use gpuinst_sass::CodeFormat;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_128;

use crate::context::ContextState;
use crate::interface::{Extension, ProgramCall};
use crate::lifecycle::Lifecycle;
use crate::modules::Unloaded;
use crate::tool::ToolInstance;

thread_local! {
    /// The id of the object that this thread's driver call is unloading.
    static LEAVING: Cell<Option<u64>> = const { Cell::new(None) };
}

struct Entry {
    object: CodeObject,
    library: Option<Library>,
    /// Its module in each context, where that is known.
    modules: Vec<(Context, Module)>,
    /// A call is unloading it, so its handles may be another's already.
    is_leaving: bool,
    /// The kernels that have been launched, by the id of the context and their mangled name.
    launched: FxHashSet<(u64, String)>,
}

impl Entry {
    fn has(&self, handle: CodeHandle) -> bool {
        !self.is_leaving
            && match handle {
                CodeHandle::Module(module) => self.modules.iter().any(|ours| ours.1 == module),
                CodeHandle::Library(library) => self.library == Some(library),
            }
    }

    fn note_module(&mut self, context: Context, module: Module) {
        self.modules.retain(|ours| ours.0 != context);
        self.modules.push((context, module));
    }
}

pub struct Registry {
    lifecycle: &'static Lifecycle,
    driver: &'static dyn Driver,
    tools: Vec<(&'static ToolInstance, &'static CodeObjects)>,
    /// No hook is called, and the driver is not, while it is locked.
    entries: Mutex<Vec<Entry>>,
    next_id: AtomicU64,
}

impl Registry {
    /// `None` if no tool has asked.
    pub fn new(lifecycle: &'static Lifecycle) -> Option<Self> {
        let tools = Vec::from_iter(
            lifecycle.tools.iter().filter_map(|it| Some((it, it.requests.code_objects.as_ref()?))),
        );
        let (driver, entries, next_id) = (lifecycle.contexts.process.driver, Mutex::default(), 0.into());
        (!tools.is_empty()).then_some(Self { lifecycle, driver, tools, entries, next_id })
    }

    fn entry<T>(&self, is_it: impl Fn(&Entry) -> bool, work: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        self.entries.lock().iter_mut().rfind(|entry| is_it(entry)).map(work)
    }

    fn tell(&self, object: &CodeObject, event: CodeEvent) {
        for (tool, objects) in &self.tools {
            objects.note(object, event);
            tool.summary_hook("at_code_object", |tool, out| tool.at_code_object(object, event, out));
        }
    }

    /// `call` is the driver function, if it was seen.
    fn add(&self, call: Option<&str>, context: Context, handle: CodeHandle, code: LoadedCode) -> CodeObject {
        let (origin, bytes) = (code.origin, code.bytes.as_deref().map_err(String::clone));
        // A library needs no context.
        let device =
            self.driver.current_device().ok().or_else(|| self.driver.devices().ok()?.into_iter().next());
        let architecture = device.map_or(0, |device| device.architecture);
        let read = |bytes| Contents::read(bytes, architecture).map_err(|error| format!("{error:#}"));
        let (contents, cubin) = match bytes.clone().and_then(read) {
            Ok((contents, Some(cubin))) => (Ok(contents), OnceCell::from(Arc::new(cubin))),
            other => (other.map(|read| read.0), OnceCell::new()),
        };
        let (library, modules) = match handle {
            CodeHandle::Module(module) => (None, vec![(context, module)]),
            CodeHandle::Library(library) => (Some(library), Vec::new()),
        };
        let (id, call, bytes) =
            (self.next_id.fetch_add(1, Ordering::Relaxed), call.map(String::from), bytes.unwrap_or_default());
        let (format, digest) = (CodeFormat::of(bytes), xxh3_128(bytes));
        let object = CodeObject(Object { id, call, origin, format, digest, contents, cubin }.into());
        let entry = Entry {
            object: object.clone(),
            library,
            modules,
            is_leaving: false,
            launched: Default::default(),
        };
        self.entries.lock().push(entry);
        self.tell(&object, CodeEvent::Loaded(bytes));
        // The driver has compiled a module's PTX by now, and CUPTI has shown the result.
        if let (CodeHandle::Module(module), None) = (handle, object.cubin())
            && let Some(name) = object.kernel_names().into_iter().flatten().next()
        {
            let target = Target { context, module, name, ..Target::default() };
            self.learn_cubin(&object, || self.lifecycle.modules.find(&target));
        }
        object
    }

    /// Makes an object of code whose load was not seen.
    fn adopt(&self, target: &Target, handle: CodeHandle) -> CodeObject {
        let image = self.lifecycle.backends.engine.cubin(target).map_err(|error| format!("{error:#}"));
        let bytes = image.as_ref().map(|image| Cow::from(image.bytes())).map_err(String::clone);
        let size = bytes.as_ref().map_or(0, |bytes| bytes.len() as u64);
        let origin = Origin::Memory { process: std::process::id(), address: 0, size };
        self.add(None, target.context, handle, LoadedCode { origin, bytes })
    }

    fn learn_cubin(&self, object: &CodeObject, find: impl FnOnce() -> Result<Arc<Image>>) {
        if object.cubin().is_none() && find().is_ok_and(|image| object.0.cubin.set(image).is_ok()) {
            self.tell(object, CodeEvent::Compiled);
        }
    }

    fn note_module(&self, library: Library, context: Context, module: Module) {
        self.entry(|it| it.has(CodeHandle::Library(library)), |it| it.note_module(context, module));
    }

    fn set_leaving(&self, id: u64, is_leaving: bool) {
        self.entry(|it| it.object.id() == id, |it| it.is_leaving = is_leaving);
        self.tools.iter().for_each(|(_, objects)| objects.set_hidden(id, is_leaving));
    }

    fn retire(&self, cause: UnloadCause, is_gone: impl FnMut(&mut Entry) -> bool) {
        let gone = Vec::from_iter(self.entries.lock().extract_if(.., is_gone));
        gone.iter().for_each(|entry| self.tell(&entry.object, CodeEvent::Unloaded(cause)));
    }
}

impl Extension for Registry {
    fn topics(&self) -> Vec<Topic> {
        vec![Topic::Queries]
    }

    /// Another thread may get an unloaded handle before this one's call returns, so it is given up now.
    fn before_call(&self, call: ProgramCall) {
        let Request::Unload(handle) = call.request else { return };
        let is_library = matches!(handle, CodeHandle::Library(_));
        let is_it = |entry: &Entry| entry.has(handle) && (is_library || entry.library.is_none());
        let (id, modules) = self.entry(is_it, |entry| (entry.object.id(), entry.modules.clone())).unzip();
        LEAVING.set(id);
        id.into_iter().for_each(|id| self.set_leaving(id, true));
        for (_, module) in modules.into_iter().flatten().filter(|_| is_library) {
            self.lifecycle.forget(Unloaded::Handle(CodeHandle::Module(module)));
        }
    }

    fn after_call(&self, ProgramCall { context, call, request }: ProgramCall, effect: Option<&Effect>) {
        match (request, effect) {
            (Request::Unload(_), _) => match (LEAVING.take(), effect) {
                (Some(id), Some(_)) => self.retire(UnloadCause::Call, |entry| entry.object.id() == id),
                (Some(id), None) => self.set_leaving(id, false),
                (None, _) => {}
            },
            (_, Some(&Effect::Loaded(handle))) => {
                self.add(Some(call.name()), context, handle, call.loaded_code());
            }
            (_, Some(&Effect::GaveModule { library, module })) => self.note_module(library, context, module),
            (_, Some(&Effect::GaveFunction(kernel))) => {
                if let Ok(Target { library: Some(library), module, .. }) =
                    self.driver.resolve(context, kernel)
                {
                    self.note_module(library, context, module);
                }
            }
            _ => {}
        }
    }

    /// Its modules end with a context. Libraries stay, and are loaded anew into the next.
    fn context_ended(&self, handle: Context, id: Option<u64>) {
        self.tools.iter().for_each(|(_, objects)| id.into_iter().for_each(|id| objects.forget_context(id)));
        let cause =
            if self.lifecycle.contexts.is_exiting() { UnloadCause::Exit } else { UnloadCause::Context };
        self.retire(cause, |entry| {
            entry.modules.retain(|module| module.0 != handle);
            entry.library.is_none() && entry.modules.is_empty()
        });
    }

    fn kernel_found(&self, context: &ContextState, target: &Target) -> Option<CodeObject> {
        let engine = self.lifecycle.backends.engine;
        let handle = target.library.map_or(CodeHandle::Module(target.module), CodeHandle::Library);
        let known = self.entry(|it| it.has(handle), |it| it.object.clone());
        let object = known.unwrap_or_else(|| self.adopt(target, handle));
        let note_launch = |entry: &mut Entry| {
            entry.note_module(target.context, target.module);
            entry.launched.insert((context.id, target.name.clone()))
        };
        if self.entry(|it| it.object.id() == object.id(), note_launch) == Some(true) {
            self.learn_cubin(&object, || engine.cubin(target));
            let addresses = &object.cubin().map(|cubin| engine.addresses(target, cubin)).unwrap_or_default();
            let event = CodeEvent::Launched { kernel: &target.name, context_id: context.id, addresses };
            self.tell(&object, event);
        }
        Some(object)
    }

    fn exiting(&self) {
        self.retire(UnloadCause::Exit, |_| true);
    }
}
