//! Has `gpuinst attach` and `gpuinst detach` switch a dormant process on and off.

mod socket;

pub use self::socket::{Reply, Request, ask};
use crate::interface::Extension;
use crate::launch::Switch;
use crate::tool::ToolSet;

pub(crate) struct Attach {
    pub tools: &'static ToolSet,
    pub switch: &'static Switch,
}

impl Extension for Attach {
    fn started(&'static self) {
        let (tool, process) = (self.tools[0].name, std::process::id());
        let listening = socket::listen(move |request| {
            match request {
                Request::Attach(launches) => self.switch.turn_on(launches),
                Request::Detach => self.switch.turn_off(),
            }
            Reply { tool: tool.into(), folder: self.tools[0].sink.folder() }
        });
        self.tools.notice(match listening {
            Ok(()) => format!("{tool} is dormant, and sees no launch until `gpuinst attach {process}`"),
            Err(error) => format!("{tool} is dormant, and only cuProfilerStart can wake it: {error}"),
        });
    }
}
