//! Launches that do not finish: what Ctrl-C says of them, and what a tool can see of them.

use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use gpuinst_api::{Context, ContextBuffer, Function, Init, Plan, Result, Running, Tool};

use super::rig::{Program, count_all};
use crate::interface::Extension;

fn interrupt(program: &Program) {
    program.lifecycle().extensions.iter().for_each(Extension::interrupted);
}

#[test]
fn an_interruption_names_only_the_launches_that_have_not_finished() {
    let program = Program::start(&[]);
    program.launch_each(&["small"]);
    program.settle();
    interrupt(&program);
    let stream = program.stream();
    let gate = program.gpu().hold(stream);
    (0..3).for_each(|_| program.launch("small", stream, 1));
    interrupt(&program);
    program.gpu().open(gate);
    let printed = program.finish().printed;
    assert_eq!(printed.matches("interrupted").count(), 1, "{printed}");
    assert!(printed.contains("  launch 1 of small, and 2 more\n"), "{printed}");
}

/// The numbers of the launches, the managed buffer, and why the plain one cannot be read.
type Seen = (Vec<u64>, Vec<u64>, String);

struct Watcher {
    managed: ContextBuffer<u64>,
    plain: ContextBuffer<u64>,
    seen: Sender<Seen>,
}

impl Tool for Watcher {
    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        init.watch_running_launches();
        Ok(())
    }

    fn at_ctx_init(&self, context: &Context) -> Result<()> {
        context.alloc(&self.plain, 1)?;
        context.alloc_managed(&self.managed, 1)?;
        context.write(&self.managed, &[7])
    }

    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        count_all(function, plan)
    }

    fn at_running(&self, Running { context, launches, .. }: &Running) -> Result<()> {
        let numbers = launches.iter().map(|it| it.number()).collect();
        let refusal = context.read(&self.plain).unwrap_err().to_string();
        Ok(self.seen.send((numbers, context.read(&self.managed)?, refusal))?)
    }
}

#[test]
fn a_tool_sees_a_long_launch_and_can_read_only_managed_memory_meanwhile() {
    let (seen, received) = mpsc::channel();
    let program =
        Program::with_tool(Watcher { managed: Default::default(), plain: Default::default(), seen });
    program.launch_each(&["small"]);
    program.settle();
    let stream = program.stream();
    let gate = program.gpu().hold(stream);
    program.launch("small", stream, 1);
    let mut all = std::iter::repeat_with(|| received.recv_timeout(Duration::from_secs(60)).unwrap());
    let (_, managed, refusal) = all.find(|it| it.0 == [1]).unwrap();
    assert_eq!(managed, [7]);
    assert!(refusal.contains("alloc_managed"), "{refusal}");
    program.gpu().open(gate);
    assert_eq!(program.finish().numbers(), [0, 1]);
}
