//! What passes between the proxy and the server.

use std::ffi::OsString;
use std::sync::Arc;

use gpuinst_api::internal::{Choices, Decoding, Draft, Key, Object, Sampled, ToolSettings};
use gpuinst_api::{Allocation, Change, Delivery, Finding, Reach, Tensor, UnloadCause};
use gpuinst_cuda::{Device, Shape, Stream, Transfer};
use gpuinst_results::{Caller, Table};
use serde::{Deserialize, Serialize};

use super::borrowed::{Buffer, Callback, Slice};

/// Stands for something of the runtime's of which the server keeps a copy, until [`Hook::Release`].
pub type Id = usize;

#[derive(Serialize, Deserialize)]
pub struct Start {
    pub settings: ToolSettings,
    /// Takes a [`Report`] on any thread.
    pub findings: Callback<'static>,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Finding(Finding, u64),
    Outcome(Finding, String),
}

/// The hooks of `Tool`, and two messages that keep the server up to date.
#[derive(Serialize, Deserialize)]
pub enum Hook<'a> {
    OpenFolder(OsString),
    Release(Vec<Id>),
    Term,
    CtxInit(Context<'a>),
    CtxTerm(Context<'a>),
    ModuleLoad(u64, Cubin<'a>),
    ModuleUnload(u64, Cubin<'a>),
    CodeObject {
        id: Id,
        object: Arc<Object>,
        cubin: Option<Cubin<'a>>,
        event: CodeEvent<'a>,
    },
    Plan {
        code: Id,
        cubin: Cubin<'a>,
        kernel: String,
        decoding: Decoding,
        context_id: Option<u64>,
    },
    Launch {
        launch: Launch,
        read_arguments: Callback<'a>,
    },
    Records {
        launch: Launch,
        code: Id,
        key: Key,
        cells: Slice<'a, u64>,
    },
    /// With each launch, the id of its code and the address of its buffers.
    Running {
        context: Context<'a>,
        launches: Vec<(Launch, Id, u64)>,
        is_interrupted: bool,
    },
    Finished(Finished<'a>),
    Allocation(Context<'a>, AllocationEvent),
    Transfer(Transfer, u64),
    Leaks(Vec<Allocation>),
    CtxFault(u64),
    DriverCall {
        name: String,
        result: Option<u32>,
        parameters: usize,
    },
}

/// What a hook has given. Each hook fills only its own fields.
#[derive(Default, Serialize, Deserialize)]
pub struct Reply {
    pub tables: Vec<Table>,
    pub plan: Option<(Draft, Vec<Probe>)>,
    pub launch: (Choices, Option<Reach>, bool),
    /// Whether the tool has no `at_launch`.
    pub lacks_hook: bool,
    /// The place and the message, if it has panicked.
    pub panic: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cubin<'a>(pub Id, pub Slice<'a>);

#[derive(Serialize, Deserialize)]
pub struct Context<'a> {
    pub id: u64,
    pub device: Device,
    pub stream: Stream,
    /// Takes a [`Memory`] and a stream, and gives an address.
    pub memory: Callback<'a>,
}

#[derive(Serialize, Deserialize)]
pub enum Memory<'a> {
    Allocate(usize),
    AllocateManaged(usize),
    Read(u64, Buffer<'a>),
    ReadManaged(u64, Buffer<'a>),
    Write(u64, Slice<'a>),
    Send(u64, Slice<'a>),
    Fill(u64, u8, usize),
}

#[derive(Serialize, Deserialize)]
pub enum CodeEvent<'a> {
    Loaded(Slice<'a>),
    Compiled,
    Launched(String, u64, Vec<(String, u64)>),
    Unloaded(UnloadCause),
}

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub number: u64,
    /// Its id, its mangled name, and the id of its code object.
    pub kernel: (Id, String, Option<Id>),
    pub shape: Shape,
    pub context_id: u64,
    pub is_graph_node: bool,
    pub is_conditional: bool,
    pub caller: Option<Arc<Caller>>,
    pub tensors: Arc<[Arc<Tensor>]>,
    pub kept_arguments: Option<Arc<[Vec<u8>]>>,
    pub choices: Choices,
}

#[derive(Serialize, Deserialize)]
pub struct Finished<'a> {
    pub launch: Launch,
    pub code: Id,
    pub cells: [Slice<'a, u64>; 3],
    pub sampled: Sampled,
    pub deliveries: Vec<(Key, Delivery)>,
}

#[derive(Serialize, Deserialize)]
pub struct AllocationEvent {
    pub allocation: Allocation,
    pub change: Change,
    pub next_launch: u64,
    pub stream: Option<Stream>,
}

#[derive(Serialize, Deserialize)]
pub struct Probe {
    pub name: Slice<'static>,
    /// The address of its `ProbeLibrary`, whose parts follow.
    pub library: usize,
    pub cubins: Vec<(u32, Slice<'static>)>,
    pub nvbit: Option<(Slice<'static>, Slice<'static, u32>, Slice<'static>)>,
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;

    use gpuinst_cuda::Origin;

    use super::*;

    #[test]
    fn a_path_that_is_not_unicode_arrives_whole() {
        let path = OsString::from_vec(b"/caf\xe9".into());
        let origin = Origin::File { path: path.clone().into(), offset: 1, size: 2 };
        let sent = serde_json::to_vec(&(Hook::OpenFolder(path.clone()), &origin)).unwrap();
        let received: (Hook, Origin) = serde_json::from_slice(&sent).unwrap();
        assert!(matches!(received, (Hook::OpenFolder(folder), file) if folder == path && file == origin));
    }
}
