//! NVBit as a back end.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use gpuinst_api::internal::{Code, Image, Instrumentation};
use gpuinst_cuda::{
    self as cuda, Context, Device, Driver, Effect, Function, Instantiation, LaunchParams, Request, Stream,
    Target,
};
use gpuinst_nvbit_sys::GPUINST_VALUE_INDIRECT;

use super::bridge::{Bridge, NodeLaunch};
use super::copies::Copies;
use super::graphs::{self, Graphs};
use super::patches::Runs;
use super::switching::{KernelState, Switching, send_words};
use super::wire::{self, Word};
use crate::context::{ContextState, Lease};
use crate::interface::{Backend, FindKernel, GraphBinding, NodeLauncher};
use crate::kernel::{Instrumented, LaunchArguments, Launchable};
use crate::leak::leak;
use crate::modules::{Modules, Unloaded};
use crate::own_launch::{self, Hook};
use crate::reentry;
use crate::tool::ToolSet;

pub struct Nvbit {
    driver: &'static dyn Driver,
    modules: &'static Modules,
    tools: &'static ToolSet,
    /// Those that the counting probe was built for.
    architectures: &'static [u32],
    switching: &'static Switching,
    graphs: Graphs,
    copies: Copies,
}

/// Says why the nvbit engine cannot work on `device`, if it cannot.
pub fn check_device(device: &Device, architectures: &[u32]) -> Result<()> {
    let Device { name, architecture, .. } = device;
    ensure!(
        architectures.contains(architecture),
        "{name} is sm_{architecture}, for which the nvcc that built the nvbit engine makes no code"
    );
    Ok(())
}

impl Nvbit {
    pub fn new(
        (bridge, architectures): (&'static dyn Bridge, &'static [u32]),
        driver: &'static dyn Driver,
        modules: &'static Modules,
        tools: &'static ToolSet,
    ) -> Self {
        let switching = leak(Switching::new(bridge));
        let graphs = Graphs::new(switching);
        Self { driver, modules, tools, architectures, switching, graphs, copies: Copies::default() }
    }

    /// NVBit is about to launch a node of the graph that this thread is launching or uploading.
    pub fn at_node_launch(&self, context: Context, kernel: Function, node: NodeLaunch) {
        self.tools.contain(|| {
            let (_inside, bridge) = (reentry::enter(), self.switching.patches.bridge);
            let mailbox = graphs::current_mailboxes()
                .and_then(|all| all.claim(node.handle, kernel, || bridge.shape(context, kernel)));
            // A node that is given nothing takes the value of its kernel's latest launch.
            let value = mailbox.map_or(0, |address| address + u64::from(GPUINST_VALUE_INDIRECT));
            bridge.set_value(context, kernel, value, node);
        });
    }
}

impl Backend for Nvbit {
    fn check_device(&self, device: &Device) -> Result<()> {
        check_device(device, self.architectures)
    }

    fn cubin(&self, target: &Target) -> Result<Arc<Image>> {
        self.switching.patches.cubin(target)
    }

    fn addresses(&self, target: &Target, cubin: &[u8]) -> Vec<(String, u64)> {
        self.switching.patches.addresses(target, cubin)
    }

    fn decode(&self, target: &Target) -> Result<Code> {
        let (code, new_module) = self.switching.patches.decode(target);
        if let Some(image) = new_module.filter(|_| !self.copies.is_copy(target.function)) {
            self.modules.found(target, image);
        }
        code
    }

    fn instrument(&self, target: &Target, code: &Code, plan: &Instrumentation) -> Result<Instrumented> {
        let architecture = self.driver.current_device()?.architecture;
        let words = self.switching.patches.instrument(target, code, plan, architecture)?;
        // A set holds words, then counters, then sums.
        let (first, counters) = (words.len() as u32, plan.counters.places(&code.kernel).count() as u32);
        let slot_count = (first + counters).saturating_add(plan.probing.sum_slots);
        let form = Form { switching: self.switching, kernel: self.switching.state(target), words };
        Ok(Instrumented::new((first..first + counters).collect(), slot_count, Arc::new(form)))
    }

    fn run_original(&self, (context, handle): (Context, Function), find: FindKernel) -> bool {
        let (found, patches) = (find(), &self.switching.patches);
        let runs = match &found {
            Some((context, kernel)) => {
                Ok(self.switching.switch_off(context, &self.switching.state(&kernel.target)))
            }
            // The process is exiting.
            None => self.driver.resolve(context, handle).map(|it| patches.switch_off(&it, &|_| false)),
        };
        if runs == Ok(Runs::Altered) {
            let warning = "a launch that was not selected ran without the instructions that the tool removed";
            self.tools[0].warn(warning, found.as_ref().map(|(_, kernel)| kernel.name.demangled()));
        }
        false
    }

    fn bind_graph(&'static self, new: Instantiation, nodes: &dyn NodeLauncher) -> Box<dyn GraphBinding> {
        self.graphs.bind(new, nodes)
    }

    fn before_graph_kernels(&self, kernels: &dyn Fn() -> Vec<Function>, nodes: &dyn NodeLauncher) {
        if let Ok(_current) = nodes.context().make_current() {
            kernels().into_iter().for_each(|handle| self.graphs.fix_form(handle, nodes));
        }
    }

    /// NVBit does not see the loads and launches that a thread makes inside one of its callbacks.
    fn on_launching_thread(&self, context: &ContextState, work: &mut (dyn FnMut() + Send)) -> Result<()> {
        gpuinst_os::on_new_thread(|| {
            let (_inside, _current) = (reentry::enter(), context.make_current()?);
            work();
            Ok(())
        })?
    }

    fn kernel_for_run(&self, run: usize, target: &Target, code: &Code) -> Result<Function> {
        self.copies.get(self.driver, run, target, code)
    }

    /// NVBit may be asked about a kernel only while it reports a launch.
    fn launch_again(
        &self,
        driver: &dyn Driver,
        (function, params, stream): (Function, &LaunchParams, Stream),
        start: Hook,
    ) -> cuda::Result<()> {
        self.copies.refresh(driver, function, stream)?;
        own_launch::with_hook(start, || driver.launch_with(function, params, stream))
    }

    fn before_call(&self, request: &Request) {
        // Nothing that NVBit prints then says what went wrong.
        if *request == Request::DisableNode {
            self.tools[0].warn("the program disables a graph node, at which NVBit 1.7.7.1 ends it", None);
        }
    }

    fn after_call(&self, _: &Request, _: Option<&Effect>) {
        graphs::set_current_mailboxes(None);
    }

    fn adopt_thread(&self) {
        self.switching.patches.bridge.adopt_thread();
    }

    fn release(&self, unloaded: Unloaded) {
        self.switching.forget(|target| unloaded.names(Some(target.module), target.library));
        self.switching.patches.release(unloaded);
    }

    fn context_destroyed(&self, context: Context) {
        self.switching.forget(|target| target.context == context);
        self.switching.patches.context_destroyed(context);
        self.copies.context_destroyed(context);
    }
}

/// NVBit's instrumented form of a kernel.
struct Form {
    switching: &'static Switching,
    kernel: Arc<KernelState>,
    /// What each launch is told.
    words: Vec<Word>,
}

impl Launchable for Form {
    fn arguments(&self, lease: &Lease, given: Vec<u64>) -> Result<LaunchArguments> {
        let word = |word: &Word| match *word {
            Word::Fixed(bits) => bits,
            Word::Launch(index, bytes) => given[index].wrapping_add(bytes.into()),
            Word::Slot(slot) => self.words.len() as u64 + u64::from(slot),
        };
        let value = wire::value(lease.destination)
            .context("the address of its counters does not fit in NVBit's 8 bytes")?;
        let words = (lease.destination.address, self.words.iter().map(word).collect());
        Ok(LaunchArguments { substitute: None, value, words })
    }

    fn start(&self, context: &ContextState, arguments: &LaunchArguments, stream: Stream) -> Result<()> {
        self.switching.switch_on(context, &self.kernel, false)?;
        send_words(context.process.driver, arguments, stream)?;
        self.switching.patches.set_value(&self.kernel.target, arguments.value);
        Ok(())
    }
}
