//! Stands for a tool in another library.

use std::sync::{Arc, Once};

use anyhow::{Context as _, Result};
use gpuinst_api::internal::{Draft, Image, Probe, Requests, ToolSettings};
use gpuinst_api::{
    Allocation, AllocationEvent, CodeEvent, CodeObject, Context, DriverCall, Findings, Finished, Function,
    Init, Launch, Module, NvbitProbes, Output, Plan, ProbeLibrary, Records, ResultsFolder, Running, Starting,
    Tool,
};
use gpuinst_cuda::{Stream, Transfer};
use gpuinst_results::print::NvbitLines;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::shared::Originals;
use crate::library::borrowed::{Callback, Respond, Slice, write_reply};
use crate::library::handle::ToolLibrary;
use crate::library::messages::{self, Cubin, Hook, Id, Memory, Reply, Report, Start};
use crate::library::protocol::Request;

pub struct Proxy {
    library: ToolLibrary,
    settings: ToolSettings,
    nvbit_lines: NvbitLines,
    /// The runtime opens it after `at_init`, so it is passed on ahead of the next hook.
    folder: Option<(ResultsFolder, Once)>,
    originals: Originals,
    /// By their addresses in the other library.
    probes: Mutex<FxHashMap<usize, &'static ProbeLibrary>>,
}

impl Proxy {
    pub fn new(library: ToolLibrary, settings: ToolSettings) -> Self {
        let (nvbit_lines, folder, originals, probes) = Default::default();
        Self { library, settings, nvbit_lines, folder, originals, probes }
    }

    fn send(&self, hook: Hook) -> Result<Reply> {
        self.library.ask(Request::Hook(hook))
    }

    fn call(&self, hook: Hook) -> Result<Reply> {
        if let Some((folder, once)) = &self.folder {
            once.call_once(|| drop(folder.path().and_then(|path| self.send(Hook::OpenFolder(path.into())))));
        }
        let mut reply = self.send(hook)?;
        reply.panic.take().map_or(Ok(reply), |panic| std::panic::resume_unwind(Box::new(panic)))
    }

    fn report(&self, hook: Hook, out: &mut Output) -> Result<()> {
        self.call(hook).map(|reply| out.tables = reply.tables)
    }

    fn id<T: Send + Sync + 'static>(&self, original: &Arc<T>) -> Id {
        self.originals.id(original, |gone| drop(self.send(Hook::Release(gone))))
    }

    fn cubin<'a>(&self, image: &'a Arc<Image>) -> Cubin<'a> {
        Cubin(self.id(image), Slice::of(image.bytes()))
    }

    fn launch(&self, launch: &Launch) -> messages::Launch {
        let Launch {
            number,
            kernel,
            shape,
            context_id,
            is_graph_node,
            is_conditional,
            caller,
            tensors,
            kept_arguments,
            choices,
            ..
        } = launch.clone();
        let id = self.id(&kernel);
        let kernel = (id, kernel.mangled.clone(), kernel.object.as_ref().map(|object| self.id(&object.0)));
        messages::Launch {
            number,
            kernel,
            shape,
            context_id,
            is_graph_node,
            is_conditional,
            caller,
            tensors,
            kept_arguments,
            choices,
        }
    }

    fn probe(&self, messages::Probe { name, library, cubins, nvbit }: messages::Probe) -> Result<Probe> {
        let nvbit = nvbit.map(|it| {
            it.2.text().map(|prefix| NvbitProbes { fatbin: it.0.get(), architectures: it.1.get(), prefix })
        });
        let nvbit = nvbit.transpose()?;
        let cubins = || Vec::leak(cubins.into_iter().map(|(number, cubin)| (number, cubin.get())).collect());
        let new = || &*Box::leak(Box::new(ProbeLibrary { cubins: cubins(), nvbit }));
        Ok(Probe { library: self.probes.lock().entry(library).or_insert_with(new), name: name.text()? })
    }
}

fn with_context<T>(context: &Context, call: impl FnOnce(messages::Context) -> T) -> T {
    let &Context { id, device, memory, stream } = context;
    let access = |bytes: &[u8]| match serde_json::from_slice::<(Memory, Stream)>(bytes)? {
        (Memory::Allocate(bytes), stream) => memory.alloc_zeroed(bytes, stream),
        (Memory::Read(from, bytes), stream) => memory.read(from, bytes.get(), stream).map(|()| from),
        (Memory::AllocateManaged(bytes), stream) => memory.alloc_managed(bytes, stream),
        (Memory::ReadManaged(from, bytes), _) => memory.read_managed(from, bytes.get()).map(|()| from),
        (Memory::Write(to, bytes), stream) => memory.write(to, bytes.get(), stream).map(|()| to),
        (Memory::Fill(to, byte, count), stream) => memory.fill(to, byte, count, stream).map(|()| to),
        (Memory::Send(to, bytes), stream) => memory.send(to, bytes.get(), stream).map(|()| to),
    };
    let respond: &Respond = &|bytes| write_reply(access(bytes));
    call(messages::Context { id, device: device.clone(), stream, memory: Callback::of(&respond) })
}

fn take_finding(findings: &Findings, bytes: &[u8]) -> Result<()> {
    match serde_json::from_slice(bytes)? {
        Report::Finding(finding, times) => findings.add(finding, times),
        Report::Outcome(finding, line) => findings.add_outcome(&finding, line),
    }
    Ok(())
}

impl Tool for Proxy {
    fn nvbit_lines(&self) -> NvbitLines {
        self.nvbit_lines
    }

    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        let findings = Findings::default();
        let own = findings.clone();
        let respond: &Respond =
            Box::leak(Box::new(move |bytes: &[u8]| write_reply(take_finding(&own, bytes))));
        let start =
            Start { settings: self.settings.clone(), findings: Callback::of(Box::leak(Box::new(respond))) };
        let (requests, nvbit_lines): (Requests, _) = self.library.ask(Request::Start(start))?;
        self.nvbit_lines = nvbit_lines;
        self.folder = requests.folder.clone().map(|folder| (folder, Once::new()));
        let findings = requests.findings.is_some().then_some(findings);
        init.requests = Requests { findings, plans_sampled_kernels: true, ..requests };
        Ok(())
    }

    fn at_term(&self, out: &mut Output) -> Result<()> {
        self.report(Hook::Term, out)
    }

    fn at_ctx_init(&self, context: &Context) -> Result<()> {
        with_context(context, |context| self.call(Hook::CtxInit(context)).map(drop))
    }

    fn at_ctx_term(&self, context: &Context, out: &mut Output) -> Result<()> {
        with_context(context, |context| self.report(Hook::CtxTerm(context), out))
    }

    fn at_module_load(&self, module: &Module) -> Result<()> {
        self.call(Hook::ModuleLoad(module.id, self.cubin(&module.image))).map(drop)
    }

    fn at_module_unload(&self, module: &Module) -> Result<()> {
        self.call(Hook::ModuleUnload(module.id, self.cubin(&module.image))).map(drop)
    }

    fn at_code_object(&self, object: &CodeObject, event: CodeEvent, out: &mut Output) -> Result<()> {
        let CodeObject(object) = object;
        let event = match event {
            CodeEvent::Loaded(bytes) => messages::CodeEvent::Loaded(Slice::of(bytes)),
            CodeEvent::Launched { kernel, context_id, addresses } => {
                messages::CodeEvent::Launched(kernel.into(), context_id, addresses.into())
            }
            CodeEvent::Unloaded(cause) => messages::CodeEvent::Unloaded(cause),
            _ => messages::CodeEvent::Compiled,
        };
        let (id, cubin) = (self.id(object), object.cubin.get().map(|image| self.cubin(image)));
        self.report(Hook::CodeObject { id, object: object.clone(), cubin, event }, out)
    }

    /// The server plans the kernel and all its callees at once.
    fn instrument_function(&self, Function { code, .. }: &Function, plan: &mut Plan) -> Result<()> {
        let (kernel, decoding) = (code.kernel.info().name.clone(), code.decoding.clone());
        let (code, cubin, context_id) = (self.id(&code.identity), self.cubin(&code.image), plan.context_id);
        let planned = self.call(Hook::Plan { code, cubin, kernel, decoding, context_id })?.plan;
        let (draft, probes) = planned.context("the tool has sent no plan")?;
        let probes = probes.into_iter().map(|probe| self.probe(probe)).collect::<Result<_>>()?;
        plan.adopted = Some(Draft { probes, ..draft });
        Ok(())
    }

    fn at_launch(&self, starting: &mut Starting) -> Result<()> {
        let arguments = starting.arguments;
        let respond: &Respond = &|_| write_reply(arguments());
        let (launch, read_arguments) = (self.launch(starting), Callback::of(&respond));
        let reply = self.call(Hook::Launch { launch, read_arguments })?;
        (starting.launch.choices, starting.launch.dump, starting.skipped) = reply.launch;
        starting.default_of = reply.lacks_hook.then(|| self.own_type());
        Ok(())
    }

    fn at_records(&self, &Records { launch, code, key, cells }: &Records) -> Result<()> {
        let (launch, code) = (self.launch(launch), self.id(&code.identity));
        self.call(Hook::Records { launch, code, key, cells: Slice::of(cells) }).map(drop)
    }

    fn at_running(&self, &Running { ref context, launches, is_interrupted }: &Running) -> Result<()> {
        let launches = launches
            .iter()
            .map(|it| (self.launch(it), self.id(&it.plan.code.identity), it.buffers))
            .collect();
        with_context(context, |context| {
            self.call(Hook::Running { context, launches, is_interrupted }).map(drop)
        })
    }

    fn after_launch(&self, finished: &Finished, out: &mut Output) -> Result<()> {
        let (launch, code) = (self.launch(finished), self.id(&finished.plan.code.identity));
        let cells = [finished.values, finished.sums, finished.buffers].map(Slice::of);
        let (sampled, deliveries) = (finished.sampled.clone(), finished.deliveries.into());
        self.report(Hook::Finished(messages::Finished { launch, code, cells, sampled, deliveries }), out)
    }

    fn at_allocation(&self, event: &AllocationEvent) -> Result<()> {
        let &AllocationEvent { ref context, allocation, change, next_launch, stream } = event;
        let event = messages::AllocationEvent { allocation: allocation.clone(), change, next_launch, stream };
        with_context(context, |context| self.call(Hook::Allocation(context, event)).map(drop))
    }

    fn at_transfer(&self, transfer: &Transfer, next_launch: u64) -> Result<()> {
        self.call(Hook::Transfer(*transfer, next_launch)).map(drop)
    }

    fn at_leaks(&self, allocations: &[Allocation]) -> Result<()> {
        self.call(Hook::Leaks(allocations.into())).map(drop)
    }

    fn at_ctx_fault(&self, context_id: u64) -> Result<()> {
        self.call(Hook::CtxFault(context_id)).map(drop)
    }

    fn at_driver_call(&self, &DriverCall { name, result, parameters }: &DriverCall) -> Result<()> {
        self.call(Hook::DriverCall { name: name.into(), result, parameters: parameters as usize }).map(drop)
    }
}
