//! A program on the scripted GPU.

use gpuinst_api::Tool;
use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use gpuinst_results::Account;
use parking_lot::{Mutex, MutexGuard};
use tempfile::TempDir;

use super::calls::to;
use super::driver::{CONTEXT, Scripted};
use super::gpu::Gpu;
use super::nvbit::ScriptedNvbit;
use super::outcome::{Outcome, Transcript};
use super::sampler::ScriptedSampler;
use super::{CountAll, cubins};
use crate::backend::nvbit::Nvbit;
use crate::backend::rewrite::Rewrite;
use crate::context::Process;
use crate::contexts::OpenContext;
use crate::interface::Backend;
use crate::launch::Launcher;
use crate::leak::leak;
use crate::lifecycle::Lifecycle;
use crate::output::status::{Flag, Status};
use crate::runtime::{Base, Environment, Runtime};
use crate::settings::{EngineChoice, Settings, Variables};
use gpuinst_api::internal::GuardedTool;
use gpuinst_cuda::{CallTable, Current, Driver, Function, Listener, Module, Shape, Stream};

pub const ONE_WARP: Shape = Shape { grid: [1, 1, 1], block: [32, 1, 1], shared_bytes: 0 };
/// Only a test that fails waits this long.
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Program {
    pub runtime: &'static Runtime,
    pub driver: &'static Scripted,
    /// The module of [`cubins::MAIN`].
    pub main: Module,
    /// By the name of their one function.
    pub(super) tables: Mutex<HashMap<String, (&'static CallTable, u32)>>,
    transcript: &'static Transcript,
    out: TempDir,
    status: TempDir,
}

#[derive(Default)]
pub struct Setup<'a> {
    pub gpu: Gpu,
    pub tools: Vec<Box<dyn Tool>>,
    pub variables: &'a [(&'a str, &'a str)],
    /// Whether it is a forked worker.
    pub may_vanish: bool,
}

impl Program {
    /// With [`CountAll`] on an H100.
    pub fn start(variables: &[(&str, &str)]) -> Self {
        Self::on(Gpu::default(), CountAll, variables)
    }

    pub fn with_tool(tool: impl Tool) -> Self {
        Self::on(Gpu::default(), tool, &[])
    }

    pub fn on(gpu: Gpu, tool: impl Tool, variables: &[(&str, &str)]) -> Self {
        Self::new(Setup { gpu, tools: vec![Box::new(tool)], variables, may_vanish: false })
    }

    /// Retains the primary context and loads the main module.
    pub fn new(Setup { gpu, tools, variables, may_vanish }: Setup) -> Self {
        let [out, status] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        Flag::Gate.set(status.path()).unwrap();
        let mut variables: Variables =
            variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        variables.insert("GPUINST_OUT".into(), out.path().to_str().unwrap().into());
        let settings = Settings::parse(&variables).unwrap();
        let driver = leak(Scripted {
            gpu: leak(Mutex::new(gpu)),
            subscriber: OnceLock::new(),
            nvbit: OnceLock::new(),
        });
        let start = |(name, tool)| GuardedTool::start(name, || tool, settings.for_tool(|_| true)).unwrap();
        let tools = ["tested", "second", "third"].into_iter().zip(tools).map(start).collect();
        let (transcript, is_native) = (leak(Transcript::default()), settings.engine != EngineChoice::Nvbit);
        let name = if is_native { "native" } else { "nvbit" };
        let base = Base::new((driver, transcript), settings, tools, name, Some(status.path())).unwrap();
        let nvbit =
            || leak(Nvbit::new((leak(ScriptedNvbit(driver.gpu)), &[90]), driver, base.modules, base.tools));
        let engine: &dyn Backend = match is_native {
            true => leak(Rewrite::new(driver, base.modules, base.switch, base.settings)),
            false => *driver.nvbit.get_or_init(nvbit),
        };
        let environment = Environment {
            sampler: Box::new(|| Ok(Box::new(ScriptedSampler(driver.gpu)))),
            on_context: || {},
            may_vanish,
        };
        let runtime = Runtime::new(base, engine, environment).unwrap();
        if is_native {
            driver.subscriber.get_or_init(|| &runtime.dispatcher);
        }

        let mut program =
            Self { runtime, driver, main: Module(0), tables: Mutex::default(), transcript, out, status };
        program.retain_context();
        program.main = program.load(&cubins::MAIN);
        program
    }

    pub fn gpu(&self) -> MutexGuard<'_, Gpu> {
        self.driver.gpu.lock()
    }

    pub fn launcher(&self) -> &'static Launcher {
        self.runtime.dispatcher.launcher
    }

    pub fn lifecycle(&self) -> &'static Lifecycle {
        self.launcher().lifecycle
    }

    pub fn process(&self) -> &'static Process {
        self.lifecycle().contexts.process
    }

    pub fn context(&self) -> Option<Arc<OpenContext>> {
        self.lifecycle().contexts.get(CONTEXT)
    }

    pub fn make_current(&self) -> Current<'_> {
        Current::new(self.driver, CONTEXT).unwrap()
    }

    pub fn retain_context(&self) {
        self.call("cuDevicePrimaryCtxRetain", &[to(&mut { CONTEXT }), 0]);
    }

    pub fn synchronize(&self) {
        self.call("cuCtxSynchronize", &[]);
    }

    pub fn set_profiling(&self, is_on: bool) {
        self.call(if is_on { "cuProfilerStart" } else { "cuProfilerStop" }, &[]);
    }

    /// Resets the primary context, which takes its modules and its work along.
    pub fn reset_context(&self) {
        self.call_around("cuDevicePrimaryCtxReset_v2", &[0], || {
            self.runtime.dispatcher.context_destroyed(CONTEXT)
        });
        let mut gpu = self.gpu();
        gpu.modules.clear();
        gpu.streams.clear();
        gpu.has_faulted = false;
    }

    /// As lazy loading does, in a call that does not name the code.
    pub fn load(&self, cubin: &[u8]) -> Module {
        self.load_together([cubin])[0]
    }

    /// Loads them all in one call, so that CUPTI's notices cannot be tied to the modules.
    pub fn load_together<const N: usize>(&self, cubins: [&[u8]; N]) -> [Module; N] {
        let mut modules = [Module(0); N];
        self.call_with("cuLibraryGetModule", &mut [0; 2], |words| {
            modules = cubins.map(|cubin| self.driver.load(cubin, false));
            words[0] = to(&mut modules);
            0
        });
        modules
    }

    pub fn unload(&self, module: Module) {
        self.call_around("cuModuleUnload", &[module.0 as u64], || self.driver.unload_module(module).unwrap());
    }

    pub fn kernel_in(&self, module: Module, name: &str) -> Function {
        self.gpu().function(module, name).unwrap()
    }

    pub fn kernel(&self, name: &str) -> Function {
        self.kernel_in(self.main, name)
    }

    pub fn stream(&self) -> Stream {
        self.gpu().add_stream()
    }

    pub fn destroy_stream(&self, stream: Stream) {
        self.call_around("cuStreamDestroy_v2", &[stream.0 as u64], || self.gpu().destroy_stream(stream));
    }

    /// Launches one warp of a kernel of the main module, which executes each instruction `count` times.
    pub fn launch(&self, name: &str, stream: Stream, count: u64) {
        self.launch_kernel(self.kernel(name), ONE_WARP, stream, count);
    }

    /// Launches these kernels in turn on the default stream. Each executes each instruction once.
    pub fn launch_each(&self, names: &[&str]) {
        names.iter().for_each(|name| self.launch(name, Stream::LEGACY, 1));
    }

    pub fn launch_kernel(&self, kernel: Function, shape: Shape, stream: Stream, count: u64) {
        assert_eq!(self.launch_around((kernel, shape, stream), count, || {}), 0);
    }

    /// Makes a launch that the driver rejects with `code`, in any form.
    pub fn fail_to_launch(&self, name: &str, code: u32) {
        self.gpu().launch_error = Some(code);
        assert_eq!(self.launch_around((self.kernel(name), ONE_WARP, Stream::LEGACY), 1, || {}), code);
        self.gpu().launch_error = None;
    }

    fn wait(&self, what: &str, is_so: impl Fn() -> bool) {
        let start = Instant::now();
        while !is_so() {
            assert!(start.elapsed() < TIMEOUT, "waited in vain for {what}:\n{}", self.transcript.text());
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Waits until no more than this many instrumented launches lack their result.
    pub fn wait_for_all_but(&self, launches: usize) {
        let outstanding = || {
            let contexts = self.lifecycle().contexts.all();
            contexts.iter().map(|context| context.outstanding.load(Ordering::Acquire)).sum::<usize>()
        };
        self.wait("results", || outstanding() <= launches);
    }

    pub fn settle(&self) {
        self.wait_for_all_but(0);
    }

    /// Waits until the worker has had every chance to look at a stream with an unfinished launch.
    pub fn let_the_worker_poll(&self) {
        let enough = self.gpu().polls + 4;
        self.wait("the worker", || self.gpu().polls >= enough);
    }

    /// Why a gate would fail if the process ended now.
    pub fn gaps(&self) -> Vec<String> {
        Status::gather(self.status.path())[0][0].1.coverage.gaps()
    }

    /// Where the results go.
    pub fn folder(&self) -> &Path {
        self.out.path()
    }

    /// The numbers of the launches whose results are stored by now.
    pub fn stored_so_far(&self) -> Vec<u64> {
        Outcome::read(self.out.path(), String::new(), Vec::new()).numbers()
    }

    /// Exits when every result has come.
    pub fn finish(self) -> Outcome {
        self.settle();
        self.exit()
    }

    /// Exits at once, and checks what must hold for every program.
    pub fn exit(self) -> Outcome {
        self.exit_all().swap_remove(0)
    }

    /// The same, with the outcome for each tool.
    pub fn exit_all(self) -> Vec<Outcome> {
        let folders = Vec::from_iter(self.lifecycle().tools.iter().map(|tool| tool.sink.folder().unwrap()));
        let accounts = self.runtime.finish();
        let gpu = self.gpu();
        assert_eq!(gpu.offences, [""; 0]);
        let read = |(tool, account): (&crate::tool::ToolInstance, &Account)| {
            let outcome = Outcome::read(&folders[tool.index], self.transcript.text(), gpu.runs.clone());
            outcome.check(account);
            Outcome { gaps: self.gaps(), ..outcome }
        };
        assert!(self.transcript.text().ends_with(&accounts[accounts.len() - 1].to_string()));
        self.lifecycle().tools.iter().zip(&accounts).map(read).collect()
    }
}
