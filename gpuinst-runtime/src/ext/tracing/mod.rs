//! Stores what a tool's trace channel carries as a trace, in the tool's place.

mod events;
mod file;

use anyhow::Result;
use gpuinst_api::internal::{KernelPlan, Key};
use gpuinst_api::{Delivery, Launch, Output};
use gpuinst_cuda::{Device, Effect, Stream, Topic};
use gpuinst_results::record;
use gpuinst_results::trace::Ending;

use self::events::Recorder;
use self::file::TraceFile;
use crate::channel::{Channels, Consumer, RecordReader, Source};
use crate::context::ContextState;
use crate::interface::{Extension, ProgramCall};
use crate::leak::leak;
use crate::tool::{ToolInstance, ToolSet};

pub struct Traces(Vec<&'static TraceFile>);

impl Traces {
    /// `None` if no tool has opened a trace.
    pub fn new(tools: &'static ToolSet, channels: &[Channels]) -> Result<Option<Self>> {
        let mut files = Vec::new();
        for (tool, channels) in tools.iter().zip(channels) {
            let Some((key, folder)) = tool.requests.trace.zip(tool.sink.folder()) else { continue };
            let file = leak(TraceFile::create(tool, key, folder)?);
            channels.set_consumer(file);
            files.push(file);
        }
        Ok((!files.is_empty()).then_some(Self(files)))
    }
}

impl Extension for Traces {
    fn topics(&self) -> Vec<Topic> {
        vec![Topic::Uploads]
    }

    fn after_call(&self, _: ProgramCall, effect: Option<&Effect>) {
        if let Some(&Effect::Uploaded { address, bytes }) = effect {
            self.0.iter().filter(|file| !file.tool.is_off()).for_each(|file| file.upload(address, bytes));
        }
    }

    fn batch_delivered(&self, _: &ContextState) {
        self.0.iter().for_each(|file| file.check(file.flush()));
    }

    fn after_term(&self, tool: &ToolInstance) {
        self.0.iter().filter(|file| file.tool.index == tool.index).for_each(|file| file.finish());
    }
}

impl Consumer for TraceFile {
    fn channel(&self) -> Key {
        self.key
    }

    fn begin(&self, launch: &Launch, plan: &KernelPlan, place: (&Device, Stream), static_shared_bytes: u32) {
        self.launch(launch, plan, place, static_shared_bytes);
    }

    fn reader(&'static self) -> Box<dyn RecordReader> {
        Box::new(Recorder::new(self))
    }

    fn finished(&self, source: &Source, out: &mut Output) {
        let Delivery { received, dropped, bytes, .. } = source.delivery(self.key);
        let row = vec![received.into(), dropped.into(), bytes.into()];
        // It fails only if the tool has a table of this name, which then stands.
        drop(out.table("trace", &[], &["events", "dropped", "sent_bytes"], [row]));
    }

    fn end(&self, source: &Source) {
        let Delivery { received: events, dropped, .. } = source.delivery(self.key);
        let (launch, problem) = (source.launch.number, source.problem.lock().take().map(String::from));
        self.ending(&record!(Ending { launch, events, dropped, problem }));
    }
}
