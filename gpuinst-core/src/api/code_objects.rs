//! The code objects that are loaded now, and where their code is.

use std::sync::Arc;

use gpuinst_sass::CodeMap;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::cuda::{Context, Library, Module};
use crate::{CodeObject, CodePlace, Init};

/// The program's code objects, from [`Init::track_code_objects`]. Any thread may ask at any time.
#[derive(Clone, Debug, Default)]
pub struct CodeObjects(pub(crate) Arc<Mutex<Registry>>);

#[derive(Debug, Default)]
pub(crate) struct Registry {
    pub next_id: u64,
    /// By rising id.
    pub entries: Vec<Entry>,
}

/// An object, with all that names it. The driver reuses handles and addresses, so they go with the entry.
#[derive(Debug)]
pub(crate) struct Entry {
    pub object: CodeObject,
    pub library: Option<Library>,
    /// Its module, or those that its library has in each context.
    pub modules: Vec<(Context, Module)>,
    /// A call is unloading it, so its handles and addresses may be another's already.
    pub is_leaving: bool,
    /// Its kernels that have been launched, with the id of the context.
    pub launched: FxHashSet<(u64, String)>,
    pub sections: Vec<Section>,
}

/// A section of code on the device.
#[derive(Debug)]
pub(crate) struct Section {
    pub context: Context,
    pub context_id: u64,
    pub address: u64,
    pub map: CodeMap,
}

impl Registry {
    pub fn present(&mut self) -> impl DoubleEndedIterator<Item = &mut Entry> {
        self.entries.iter_mut().filter(|entry| !entry.is_leaving)
    }

    pub fn entry(&mut self, id: u64) -> Option<&mut Entry> {
        self.entries.iter_mut().find(|entry| entry.object.id() == id)
    }
}

impl Init {
    /// Has [`Tool::at_code_object`](crate::Tool::at_code_object) called for all the code that the program
    /// loads. Without this, loads are not looked at.
    pub fn track_code_objects(&mut self) -> CodeObjects {
        self.requests.code_objects.get_or_insert_default().clone()
    }
}

impl CodeObjects {
    /// Those that are loaded now, by rising id.
    pub fn loaded(&self) -> Vec<CodeObject> {
        self.0.lock().present().map(|entry| entry.object.clone()).collect()
    }

    /// What is at a device address in the context with this [`id`](crate::Context::id) now. Only the
    /// addresses that [`CodeEvent::Launched`](crate::CodeEvent::Launched) has given are known.
    pub fn resolve(&self, context_id: u64, address: u64) -> Option<CodePlace> {
        self.0.lock().present().rev().find_map(|entry| {
            let mut sections = entry.sections.iter().filter(|section| section.context_id == context_id);
            sections
                .find_map(|section| entry.object.place(&section.map, address.checked_sub(section.address)?))
        })
    }
}
