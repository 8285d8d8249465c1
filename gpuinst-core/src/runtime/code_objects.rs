//! Follows each code object from the call that loads it to its end, for a tool that has asked for that.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use once_cell::sync::OnceCell;
use xxhash_rust::xxh3::xxh3_128;

use super::context::ContextState;
use super::{Runtime, Unloaded};
use crate::api::code_object::{Contents, Object};
use crate::api::code_objects::{Entry, Registry, Section};
use crate::cuda::{Context, Library, Module, Target};
use crate::{CodeEvent, CodeFormat, CodeObject, Origin, UnloadCause};

/// What the program names a code object by.
#[derive(Clone, Copy, Debug)]
pub enum Handle {
    Module(Module),
    Library(Library),
}

/// A load that has succeeded.
pub struct Load<'a> {
    /// The driver function, if it was seen.
    pub call: Option<&'a str>,
    pub context: Context,
    pub handle: Handle,
    pub origin: Origin,
    /// Or why they cannot be had.
    pub bytes: Result<&'a [u8], String>,
    /// That of the GPU.
    pub architecture: u32,
}

thread_local! {
    /// The id of the object that this thread's driver call is unloading.
    static LEAVING: Cell<Option<u64>> = const { Cell::new(None) };
}

impl Entry {
    fn has(&self, handle: Handle) -> bool {
        match handle {
            Handle::Module(module) => self.modules.iter().any(|ours| ours.1 == module),
            Handle::Library(library) => self.library == Some(library),
        }
    }

    fn note_module(&mut self, context: Context, module: Module) {
        self.modules.retain(|ours| ours.0 != context);
        self.modules.push((context, module));
    }
}

impl Runtime {
    pub fn tracks_code_objects(&self) -> bool {
        self.host.requests.code_objects.is_some()
    }

    /// No hook is called, and the driver is not, while the registry is locked.
    fn registry<T>(&self, work: impl FnOnce(&mut Registry) -> Option<T>) -> Option<T> {
        work(&mut self.host.requests.code_objects.as_ref()?.0.lock())
    }

    fn tell(&self, object: &CodeObject, event: CodeEvent) {
        self.summary_hook("at_code_object", |tool, out| tool.at_code_object(object, event, out));
    }

    pub fn after_code_load(&self, load: Load) -> Option<CodeObject> {
        let Load { call, context, handle, origin, bytes, architecture } = load;
        let read = |bytes| Contents::read(bytes, architecture).map_err(|error| format!("{error:#}"));
        let (contents, cubin) = match bytes.clone().and_then(read) {
            Ok((contents, Some(cubin))) => (Ok(contents), OnceCell::from(Arc::new(cubin))),
            other => (other.map(|read| read.0), OnceCell::new()),
        };
        let (library, modules) = match handle {
            Handle::Module(module) => (None, vec![(context, module)]),
            Handle::Library(library) => (Some(library), Vec::new()),
        };
        let (call, bytes) = (call.map(String::from), bytes.unwrap_or_default());
        let (format, digest) = (CodeFormat::of(bytes), xxh3_128(bytes));
        let object = self.registry(|registry| {
            let object = Object { id: registry.next_id, call, origin, format, digest, contents, cubin };
            let (object, (is_leaving, launched, sections)) = (CodeObject(object.into()), Default::default());
            registry.next_id += 1;
            registry.entries.push(Entry {
                object: object.clone(),
                library,
                modules,
                is_leaving,
                launched,
                sections,
            });
            Some(object)
        })?;
        self.tell(&object, CodeEvent::Loaded(bytes));
        // The driver has compiled a module's PTX by now. NVBit may be asked only during a launch.
        if let (Handle::Module(module), None, None) = (handle, object.cubin(), self.engine.in_place())
            && let Some(name) = object.kernel_names().into_iter().flatten().next()
        {
            self.learn_cubin(&object, &Target { context, module, name, ..Target::default() });
        }
        Some(object)
    }

    fn learn_cubin(&self, object: &CodeObject, target: &Target) {
        if object.cubin().is_none()
            && self.engine.cubin(target).is_ok_and(|image| object.0.cubin.set(image).is_ok())
        {
            self.tell(object, CodeEvent::Compiled);
        }
    }

    /// The program has asked for a library's module, or for a function in it.
    pub fn after_library_module(&self, library: Library, context: Context, module: Module) {
        self.registry(|registry| {
            registry
                .present()
                .rfind(|entry| entry.library == Some(library))
                .map(|it| it.note_module(context, module))
        });
    }

    /// Another thread may get the handle before this one's call returns, so it is given up now.
    pub fn before_code_unload(&self, handle: Handle) {
        let leaving = self.registry(|registry| {
            let is_whole = |entry: &Entry| matches!(handle, Handle::Library(_)) || entry.library.is_none();
            let entry = registry.present().rfind(|entry| entry.has(handle) && is_whole(entry))?;
            entry.is_leaving = true;
            Some((entry.object.id(), entry.modules.clone()))
        });
        let (id, modules) = leaving.unzip();
        LEAVING.set(id);
        if let Handle::Library(_) = handle {
            modules.into_iter().flatten().for_each(|(_, module)| self.forget(Unloaded::Module(module)));
        }
    }

    pub fn after_code_unload(&self, has_succeeded: bool) {
        let Some(id) = LEAVING.take() else { return };
        match has_succeeded {
            true => self.retire_code(UnloadCause::Call, |entry| entry.object.id() == id),
            false => drop(self.registry(|registry| registry.entry(id).map(|entry| entry.is_leaving = false))),
        }
    }

    /// Its modules end with a context. Libraries stay, and are loaded anew into the next.
    pub(super) fn retire_code_in(&self, context: Context) {
        let cause =
            if self.is_exiting.load(Ordering::Relaxed) { UnloadCause::Exit } else { UnloadCause::Context };
        self.retire_code(cause, |entry| {
            entry.modules.retain(|module| module.0 != context);
            entry.sections.retain(|section| section.context != context);
            entry.library.is_none() && entry.modules.is_empty()
        });
    }

    pub(super) fn retire_code(&self, cause: UnloadCause, is_gone: impl FnMut(&mut Entry) -> bool) {
        let gone = self.registry(|registry| Some(Vec::from_iter(registry.entries.extract_if(.., is_gone))));
        gone.into_iter().flatten().for_each(|entry| self.tell(&entry.object, CodeEvent::Unloaded(cause)));
    }

    /// The object of a kernel that is about to be launched, perhaps for the first time.
    pub(super) fn code_object_of(&self, context: &ContextState, target: &Target) -> Option<CodeObject> {
        if !self.tracks_code_objects() {
            return None;
        }
        let handle = target.library.map_or(Handle::Module(target.module), Handle::Library);
        let known =
            self.registry(|registry| Some(registry.present().rfind(|it| it.has(handle))?.object.clone()));
        let object = known.or_else(|| self.adopt(target, handle))?;
        let is_first = self.registry(|registry| {
            let entry = registry.entry(object.id())?;
            entry.note_module(target.context, target.module);
            Some(entry.launched.insert((context.id, target.name.clone())))
        });
        if is_first == Some(true) {
            self.learn_cubin(&object, target);
            self.place(&object, context.id, target);
        }
        Some(object)
    }

    /// Makes an object of code whose load was not seen.
    fn adopt(&self, target: &Target, handle: Handle) -> Option<CodeObject> {
        let image = self.engine.cubin(target).map_err(|error| format!("{error:#}"));
        let bytes = image.as_ref().map(|image| image.bytes()).map_err(String::clone);
        let size = bytes.as_ref().map_or(0, |bytes| bytes.len() as u64);
        let origin = Origin::Memory { process: std::process::id(), address: 0, size };
        let architecture = self.driver.current_device().ok()?.architecture;
        self.after_code_load(Load {
            call: None,
            context: target.context,
            handle,
            origin,
            bytes,
            architecture,
        })
    }

    fn place(&self, object: &CodeObject, context_id: u64, target: &Target) {
        let addresses = object.cubin().map(|cubin| self.engine.addresses(target, cubin)).unwrap_or_default();
        let section = |(name, address): &(String, u64)| {
            Some(Section {
                context: target.context,
                context_id,
                address: *address,
                map: object.map(name).ok()??,
            })
        };
        let mut sections = Vec::from_iter(addresses.iter().filter_map(section));
        self.registry(|registry| {
            let known = &mut registry.entry(object.id())?.sections;
            sections.retain(|new| {
                !known.iter().any(|old| (old.context_id, old.address) == (context_id, new.address))
            });
            known.append(&mut sections);
            Some(())
        });
        self.tell(object, CodeEvent::Launched { kernel: &target.name, context_id, addresses: &addresses });
    }
}
