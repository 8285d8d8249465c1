//! The tools of a process, each with its own output and its own launch summary.

use std::fmt::Display;
use std::ops::Deref;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use gpuinst_api::internal::{GuardedTool, catch};
use gpuinst_api::{Output, Starting, Tool};
use gpuinst_results::Account;

use crate::leak::leak;
use crate::output::{Failure, FindingLog, LaunchSummary, Sink, Status};
use crate::reason::{Filter, Reason};

pub struct ToolInstance {
    /// Its place in the [`ToolSet`].
    pub index: usize,
    pub sink: &'static Sink,
    pub summary: LaunchSummary,
    /// Why it was switched off.
    pub problem: OnceLock<String>,
    tool: GuardedTool,
    pub findings: Option<&'static FindingLog>,
    is_off: AtomicBool,
    lacks_at_launch: AtomicBool,
}

impl Deref for ToolInstance {
    type Target = GuardedTool;
    fn deref(&self) -> &GuardedTool {
        &self.tool
    }
}

impl ToolInstance {
    pub fn new(index: usize, tool: GuardedTool, sink: Sink) -> Self {
        let (sink, requests) = (leak(sink), &tool.requests);
        let findings = requests.findings.as_ref().map(|findings| {
            let log = leak(FindingLog::new(sink));
            findings.0.get_or_init(|| log);
            log
        });
        if let Some((folder, path)) = requests.folder.as_ref().zip(sink.folder()) {
            folder.open(path, |text| sink.notice(text));
        }
        let (summary, problem, is_off, lacks_at_launch) = Default::default();
        Self { index, sink, summary, problem, tool, findings, is_off, lacks_at_launch }
    }

    pub fn is_off(&self) -> bool {
        self.is_off.load(Ordering::Relaxed)
    }

    /// No hook is called from now on. True if the tool was on until now.
    pub fn stop(&self) -> bool {
        !self.is_off.swap(true, Ordering::Relaxed)
    }

    pub fn switch_off(&self, problem: &str) {
        if self.stop() {
            self.summary.note_failure(Failure::ToolOff);
            self.problem.get_or_init(|| problem.into());
            self.sink.notice(&format!("{problem}; {} is switched off, and the program runs on", self.name));
        }
    }

    /// Runs our own code for this tool. A panic in it switches the tool off, and gives false.
    pub fn contain(&self, work: impl FnOnce()) -> bool {
        catch(work).map_err(|problem| self.switch_off(&format!("gpuinst itself {problem}"))).is_ok()
    }

    /// Calls a hook. `None` if the tool is off, now or before.
    pub fn hook<T>(&self, name: &str, call: impl FnOnce(&dyn Tool) -> Result<T>) -> Option<T> {
        if self.is_off() {
            return None;
        }
        self.tool.call(name, call).map_err(|problem| self.switch_off(&problem)).ok()
    }

    /// Whether it is on, and known to have no `at_launch`.
    pub fn takes_any_launch(&self) -> bool {
        self.lacks_at_launch.load(Ordering::Relaxed) && !self.is_off()
    }

    /// Whether it is on, and would choose the same for a node in the next replay.
    pub fn keeps_choices(&self) -> bool {
        self.takes_any_launch() || self.requests.reuses_choices && !self.is_off()
    }

    /// Calls `at_launch`. `None` if the tool is off.
    pub fn at_launch(&self, starting: &mut Starting) -> Option<()> {
        let own = self.hook("at_launch", |tool| tool.at_launch(starting).map(|()| tool.own_type()))?;
        if starting.default_of == Some(own) {
            self.lacks_at_launch.store(true, Ordering::Relaxed);
        }
        Some(())
    }

    /// Calls a hook whose tables belong to no launch, and stores them.
    pub fn summary_hook(&self, name: &str, call: impl FnOnce(&dyn Tool, &mut Output) -> Result<()>) {
        let mut out = Output::default();
        if self.hook(name, |tool| call(tool, &mut out)).is_some() {
            self.sink.summary(&out.tables);
        }
    }

    /// Notes what the summary's numbers do not show, and says so the first time.
    pub fn warn(&self, text: &str, kernel: Option<&str>) {
        if self.summary.partial.add(text, kernel) {
            self.sink.notice(&kernel.map_or(text.into(), |name| format!("{text} [{name}]")));
        }
    }

    /// Keeps `gpuinst run` told of how far this process has come, since it may end at any moment.
    pub fn report_status(&self) {
        self.sink
            .snapshot(|| Status { running: Some(self.summary.account()), coverage: self.summary.coverage() });
    }

    /// Calls the tool's last hook, and lists its findings.
    pub fn terminate(&self) {
        self.summary_hook("at_term", |tool, out| tool.at_term(out));
        self.stop();
        self.findings.iter().for_each(|findings| findings.close(&self.summary.coverage()));
    }

    /// Prints and stores the launch summary, after which nothing more is written.
    pub fn finish(&self) -> Account {
        let account = self.summary.account();
        self.sink.finish(&account, self.summary.coverage());
        account
    }
}

/// There is at least one. The program's own launch is the first tool's, and so are the nodes of graphs.
pub struct ToolSet(pub Box<[ToolInstance]>);

impl Deref for ToolSet {
    type Target = [ToolInstance];
    fn deref(&self) -> &[ToolInstance] {
        &self.0
    }
}

impl ToolSet {
    /// Notes a launch, and gives it its number.
    pub fn see(&self) -> u64 {
        self.see_from(None, 1).expect("any number will do")
    }

    /// Notes so many launches, and gives the first of their numbers. It does nothing if that would not be `first`.
    pub fn see_from(&self, first: Option<u64>, launches: u64) -> Option<u64> {
        let first = self[0].summary.see(first, launches)?;
        self[1..].iter().for_each(|later| _ = later.summary.see(None, launches));
        Some(first)
    }

    /// The number that the next launch will get.
    pub fn next_launch(&self) -> u64 {
        self[0].summary.seen()
    }

    pub fn filtered(&self, filter: Filter, launches: u64) {
        self.iter().for_each(|tool| tool.summary.filtered(filter, launches));
    }

    /// Calls a hook of each tool.
    pub fn hook(&self, name: &str, call: impl Fn(&dyn Tool) -> Result<()>) {
        self.iter().for_each(|tool| _ = tool.hook(name, &call));
    }

    /// There is more to be checked. If the process ended now, its last status must not pass a gate.
    pub fn withdraw_all_clear(&self) {
        self.iter().filter(|tool| tool.sink.would_pass_gate()).for_each(ToolInstance::report_status);
    }

    /// Notes a launch that no tool gets, and of which nothing but `reason` is known.
    pub fn miss_launch(&self, reason: &Reason) {
        self.see();
        self.iter().for_each(|tool| _ = tool.summary.skipped.add(reason, None));
        self.withdraw_all_clear();
    }

    /// A graph may launch kernels that we do not see.
    pub fn miss_graph(&self, reason: &str) {
        self.iter().for_each(|tool| tool.summary.miss_graph(reason));
        self.withdraw_all_clear();
    }

    /// A driver call, ours or the program's, has failed.
    pub fn note_error(&self, error: &gpuinst_cuda::Error) {
        let is_new = |tool: &&ToolInstance| tool.summary.note_failure(Failure::Fault(error.name.clone()));
        self.iter().filter(|_| error.is_fault()).filter(is_new).for_each(ToolInstance::report_status);
    }

    pub fn report_status(&self) {
        self.iter().for_each(ToolInstance::report_status);
    }

    /// One line for the user that concerns all the tools.
    pub fn notice(&self, text: impl Display) {
        self[0].sink.notice(&text.to_string());
    }

    pub fn switch_off(&self, problem: &str) {
        self.iter().for_each(|tool| tool.switch_off(problem));
    }

    /// Runs our own code where the program has called in. A panic in it switches all the tools off.
    pub fn contain(&self, work: impl FnOnce()) {
        catch(work).unwrap_or_else(|problem| self.switch_off(&format!("gpuinst itself {problem}")));
    }
}
