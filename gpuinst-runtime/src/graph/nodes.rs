//! Takes the nodes of a graph along the path of any other launch.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use anyhow::ensure;
use gpuinst_cuda::{self as cuda, Function, Stream};

use crate::caller::CallSite;
use crate::contexts::OpenContext;
use crate::interface::NodeLauncher;
use crate::kernel::{Kernel, Launch, Pending};
use crate::launch::{Launcher, NodeCounts, Selector};
use crate::reason::{Filter, Reason};
use crate::tool::ToolInstance;
use crate::topology::GraphKernel;

pub struct Nodes {
    launcher: &'static Launcher,
    context: Arc<OpenContext>,
    site: CallSite,
    /// A replay has one stream for all its nodes, so the driver is asked about it once.
    stream_check: OnceCell<Result<(), Reason>>,
    /// The nodes that the user's filters have judged in this call.
    pub judged: Cell<NodeCounts>,
}

impl Nodes {
    pub fn new(launcher: &'static Launcher, context: Arc<OpenContext>) -> Self {
        let (site, stream_check, judged) = Default::default();
        Self { launcher, context, site, stream_check, judged }
    }
}

impl NodeLauncher for Nodes {
    fn context(&self) -> &Arc<OpenContext> {
        &self.context
    }

    fn tool(&self) -> &'static ToolInstance {
        &self.launcher.selector.tools[0]
    }

    fn kernel(&self, handle: Function) -> Option<Arc<Kernel>> {
        self.launcher.preparer.kernel(&self.context, handle).ok()
    }

    fn may_select(&self, kernel: &Kernel) -> bool {
        let selector = self.launcher.selector;
        kernel.is_selected && selector.settings.selects_any_launch_from(selector.tools.next_launch())
    }

    fn prepare(&self, kernel: &Kernel) -> Result<(), Reason> {
        self.context.resources()?;
        self.launcher.preparer.prepare(&self.context, kernel, self.tool()).map(drop)
    }

    fn select(&self, node: &GraphKernel) -> Option<Launch> {
        let (&Launcher { selector, extensions, .. }, context) = (self.launcher, &self.context);
        extensions.iter().for_each(|extension| extension.node_reached(node.handle));
        if node.launch.context.is_some_and(|other| context.process.green.owner(other) != context.handle) {
            selector.miss(Reason::ForeignNode);
            return None;
        }
        let selected = selector.select(context, (node.launch.handle, node.launch.shape), &self.site, true);
        if !matches!(selected, Err(None)) {
            let is_named = !matches!(selected, Err(Some(Filter::Kernel)));
            self.judged.update(|it| NodeCounts { all: it.all + 1, named: it.named + u64::from(is_named) });
        }
        let mut launch = selected.ok()?;
        launch.info.is_conditional = node.is_conditional || node.is_device_updatable;
        let arguments = &|| {
            ensure!(!node.is_device_updatable, "kernels may have changed them");
            Ok(node.launch.arguments.clone())
        };
        let is_wanted = extensions.offer(&mut launch, Some(node), arguments);
        let mut allowed = Ok(());
        for extension in extensions.iter() {
            allowed = allowed.and(extension.before_node(&launch));
        }
        (is_wanted && allowed.map_err(|reason| launch.skip(&reason)).is_ok()).then_some(launch)
    }

    fn placeholder(&self, node: &GraphKernel) -> Option<Launch> {
        let selector @ &Selector { switch, channels, .. } = self.launcher.selector;
        let selects_all = switch.is_always_on() && selector.selects_by_name_alone();
        let kernel = self.kernel(node.launch.handle).filter(|kernel| selects_all && kernel.is_selected)?;
        let info =
            gpuinst_api::Launch::new(u64::MAX, kernel.name.clone(), node.launch.shape, self.context.id, true);
        Some(Launch::new(gpuinst_api::Launch { is_conditional: true, ..info }, channels, kernel))
    }

    fn ready(&self, launch: &mut Launch, stream: Stream) -> Result<(), Reason> {
        self.stream_check.get_or_init(|| self.context.check_stream(stream)).clone()?;
        self.launcher.preparer.ready(&self.context, launch, stream)
    }

    fn submit(&self, stream: Stream, pending: Pending) {
        self.launcher.readback.submit(&self.context, stream, pending);
    }

    fn note_error(&self, error: &cuda::Error) {
        self.launcher.selector.tools.note_error(error);
    }

    fn fail(&self, error: &cuda::Error) {
        self.launcher.readback.fail(&self.context, error);
    }

    fn end_results(&self, launches: &mut dyn Iterator<Item = &Launch>, reason: Reason) {
        self.launcher.readback.end_results(&self.context, reason.clone());
        for launch in launches {
            launch.tool.summary.instrumented(1);
            launch.lose(&reason);
        }
    }
}
