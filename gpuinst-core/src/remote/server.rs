//! Calls a tool of this library for the runtime in another.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use gpuinst_api::internal::{
    Code, DeviceMemory, FindingSink, Image, KernelName, KernelPlan, Probe, Requests, ToolSettings, catch,
    draft,
};
use gpuinst_api::{
    AllocationEvent, CodeEvent, CodeObject, Context, DriverCall, Finding, Finished, Init, Launch, Module,
    Output, Records, Running, Starting, Tool, Unfinished,
};
use gpuinst_cuda::Stream;
use gpuinst_results::print::{NvbitLines, printable};
use parking_lot::RwLock;

use super::shared::Copies;
use crate::library::borrowed::{Buffer, Callback, Slice};
use crate::library::messages::{self, Cubin, Hook, Memory, Reply, Report, Start};

static SERVERS: RwLock<Vec<(&str, Arc<Server>)>> = RwLock::new(Vec::new());

struct Server {
    tool: Box<dyn Tool>,
    settings: ToolSettings,
    requests: Requests,
    copies: Copies,
}

struct Runtime<'a>(Callback<'a>);

impl FindingSink for Runtime<'static> {
    fn add(&self, finding: Finding, times: u64) {
        drop(self.0.ask::<()>(&Report::Finding(finding, times)));
    }

    fn add_outcome(&self, finding: &Finding, line: String) {
        drop(self.0.ask::<()>(&Report::Outcome(finding.clone(), line)));
    }
}

impl DeviceMemory for Runtime<'_> {
    fn alloc_zeroed(&self, bytes: usize, stream: Stream) -> Result<u64> {
        self.0.ask(&(Memory::Allocate(bytes), stream))
    }

    fn read(&self, from: u64, bytes: &mut [u8], stream: Stream) -> Result<()> {
        self.0.ask::<u64>(&(Memory::Read(from, Buffer::of(bytes)), stream)).map(drop)
    }

    fn alloc_managed(&self, bytes: usize, stream: Stream) -> Result<u64> {
        self.0.ask(&(Memory::AllocateManaged(bytes), stream))
    }

    fn read_managed(&self, from: u64, bytes: &mut [u8]) -> Result<()> {
        self.0.ask::<u64>(&(Memory::ReadManaged(from, Buffer::of(bytes)), Stream::LEGACY)).map(drop)
    }

    fn write(&self, to: u64, bytes: &[u8], stream: Stream) -> Result<()> {
        self.0.ask::<u64>(&(Memory::Write(to, Slice::of(bytes)), stream)).map(drop)
    }

    fn send(&self, to: u64, bytes: &[u8], stream: Stream) -> Result<()> {
        self.0.ask::<u64>(&(Memory::Send(to, Slice::of(bytes)), stream)).map(drop)
    }

    fn fill(&self, to: u64, byte: u8, count: usize, stream: Stream) -> Result<()> {
        self.0.ask::<u64>(&(Memory::Fill(to, byte, count), stream)).map(drop)
    }
}

/// Gives what the tool has asked for in `at_init`.
pub fn start(name: &'static str, mut tool: Box<dyn Tool>, start: Start) -> Result<(Requests, NvbitLines)> {
    let mut init = Init::new(tool.options(), &start.settings)?;
    tool.at_init(&mut init)?;
    if let Some(findings) = &init.requests.findings {
        findings.0.get_or_init(|| Box::leak(Box::new(Runtime(start.findings))));
    }
    let started = (init.requests.clone(), tool.nvbit_lines());
    let server =
        Server { tool, settings: start.settings, requests: init.requests, copies: Copies::default() };
    // Each block of a Python program starts the tool anew.
    SERVERS.write().retain(|it| it.0 != name);
    SERVERS.write().push((name, server.into()));
    Ok(started)
}

pub fn call(name: &str, hook: Hook) -> Result<Reply> {
    let server = SERVERS.read().iter().find(|it| it.0 == name).context("the tool has not started")?.1.clone();
    let panicked = |panic: String| Reply {
        panic: Some(panic.trim_start_matches("panicked ").into()),
        ..Reply::default()
    };
    catch(|| server.call(hook)).unwrap_or_else(|panic| Ok(panicked(panic)))
}

fn with_context(context: messages::Context, call: impl FnOnce(Context) -> Result<()>) -> Result<()> {
    let messages::Context { id, device, stream, memory } = context;
    call(Context { id, device: &device, memory: &Runtime(memory), stream })
}

fn probe(&Probe { library, name }: &Probe) -> messages::Probe {
    messages::Probe {
        name: Slice::of(name.as_bytes()),
        library: std::ptr::from_ref(library) as usize,
        cubins: library.cubins.iter().map(|&(number, cubin)| (number, Slice::of(cubin))).collect(),
        nvbit: library
            .nvbit
            .map(|it| (Slice::of(it.fatbin), Slice::of(it.architectures), Slice::of(it.prefix.as_bytes()))),
    }
}

impl Server {
    fn image(&self, Cubin(id, bytes): Cubin) -> Arc<Image> {
        self.copies.get_or_add(id, || Image::new(bytes.get()).into())
    }

    fn launch(&self, launch: messages::Launch) -> Launch {
        let messages::Launch {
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
        } = launch;
        let (id, mangled, object) = kernel;
        let object = || object.and_then(|id| self.copies.get(id).ok()).map(CodeObject);
        let kernel = self.copies.get_or_add(id, || {
            KernelName { mangled, demangled: Default::default(), object: object() }.into()
        });
        Launch {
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
            dump: None,
        }
    }

    fn call(&self, hook: Hook) -> Result<Reply> {
        let (tool, Requests { folder, code_objects, .. }, counting) =
            (&self.tool, &self.requests, self.settings.counting);
        let (mut reply, mut out) = (Reply::default(), Output::default());
        match hook {
            Hook::OpenFolder(path) => {
                let notice = |text: &str| {
                    gpuinst_os::write_stderr(format!("gpuinst: {}\n", printable(text)).as_bytes())
                };
                folder.iter().for_each(|folder| folder.open(path.clone().into(), notice));
            }
            Hook::Release(ids) => self.copies.release(&ids),
            Hook::Term => tool.at_term(&mut out)?,
            Hook::CtxInit(context) => with_context(context, |context| tool.at_ctx_init(&context))?,
            Hook::CtxTerm(context) => {
                code_objects.iter().for_each(|objects| objects.forget_context(context.id));
                with_context(context, |context| tool.at_ctx_term(&context, &mut out))?;
            }
            Hook::ModuleLoad(id, cubin) => tool.at_module_load(&Module { id, image: self.image(cubin) })?,
            Hook::ModuleUnload(id, cubin) => {
                tool.at_module_unload(&Module { id, image: self.image(cubin) })?
            }
            Hook::CodeObject { id, object, cubin, event } => {
                let object = CodeObject(self.copies.get_or_add(id, || object));
                cubin.into_iter().for_each(|cubin| _ = object.0.cubin.get_or_init(|| self.image(cubin)));
                let event = match event {
                    messages::CodeEvent::Loaded(bytes) => CodeEvent::Loaded(bytes.get()),
                    messages::CodeEvent::Compiled => CodeEvent::Compiled,
                    messages::CodeEvent::Launched(ref kernel, context_id, ref addresses) => {
                        CodeEvent::Launched { kernel, context_id, addresses }
                    }
                    messages::CodeEvent::Unloaded(cause) => CodeEvent::Unloaded(cause),
                };
                code_objects.iter().for_each(|objects| objects.note(&object, event));
                tool.at_code_object(&object, event, &mut out)?;
            }
            Hook::Plan { code: id, cubin, kernel, decoding, context_id } => {
                let code = Arc::new(Code::decode(self.image(cubin), &kernel, &decoding)?);
                let draft = draft(&**tool, &self.requests, &self.settings, &code, context_id)?;
                reply.plan = Some((draft.clone(), draft.probes.iter().map(probe).collect()));
                // Both sides give the same draft the same counters.
                self.copies.add(id, KernelPlan::new(code, draft).into());
            }
            Hook::Launch { launch, read_arguments } => {
                let mut launch = self.launch(launch);
                let arguments = &|| read_arguments.ask(&());
                let mut starting =
                    Starting { launch: &mut launch, arguments, skipped: false, default_of: None };
                tool.at_launch(&mut starting)?;
                let skipped = starting.skipped;
                reply.lacks_hook = starting.default_of == Some(tool.own_type());
                reply.launch = (launch.choices, launch.dump, skipped);
            }
            Hook::Records { launch, code, key, cells } => {
                let (launch, plan) = (&self.launch(launch), self.copies.get::<KernelPlan>(code)?);
                tool.at_records(&Records { launch, code: &plan.code, key, cells: cells.get() })?;
            }
            Hook::Running { context, launches, is_interrupted } => {
                let unfinished = |(launch, code, buffers)| {
                    Ok(Unfinished { launch: self.launch(launch), plan: self.copies.get(code)?, buffers })
                };
                let launches = &launches.into_iter().map(unfinished).collect::<Result<Vec<_>>>()?;
                with_context(context, |context| {
                    tool.at_running(&Running { context, launches, is_interrupted })
                })?;
            }
            Hook::Finished(messages::Finished { launch, code, cells, ref sampled, ref deliveries }) => {
                let (launch, plan) = (&self.launch(launch), &*self.copies.get(code)?);
                let [values, sums, buffers] = cells.map(Slice::get);
                let finished =
                    Finished { launch, plan, counting, values, sums, buffers, sampled, deliveries };
                tool.after_launch(&finished, &mut out)?;
            }
            Hook::Allocation(context, event) => {
                let messages::AllocationEvent { ref allocation, change, next_launch, stream } = event;
                with_context(context, |context| {
                    tool.at_allocation(&AllocationEvent { context, allocation, change, next_launch, stream })
                })?;
            }
            Hook::Transfer(transfer, next_launch) => tool.at_transfer(&transfer, next_launch)?,
            Hook::Leaks(allocations) => tool.at_leaks(&allocations)?,
            Hook::CtxFault(context_id) => tool.at_ctx_fault(context_id)?,
            Hook::DriverCall { ref name, result, parameters } => {
                tool.at_driver_call(&DriverCall { name, result, parameters: parameters as _ })?;
            }
        }
        Ok(Reply { tables: out.tables, ..reply })
    }
}
