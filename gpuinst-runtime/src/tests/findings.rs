//! What a checking tool finds is printed once, counted, and stored.

use super::rig::{Gpu, Program};
use gpuinst_api::{Finding, Findings, Finished, Init, Output, Result, Tool};
use gpuinst_cuda::{Stream, ranges};
use gpuinst_results::Cell;

/// Finds the same in every launch.
#[derive(Default)]
struct Checker(Findings);

impl Tool for Checker {
    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        self.0 = init.findings();
        Ok(())
    }

    fn after_launch(&self, launch: &Finished, _: &mut Output) -> Result<()> {
        let kernel = launch.functions().next().unwrap();
        let finding = Finding::error("overrun").at(launch, &kernel, &kernel.instructions()[1])?;
        self.0.add(finding.by(launch, 0, 5 + launch.number() as u32), 10);
        Ok(())
    }

    fn at_term(&self, _: &mut Output) -> Result<()> {
        self.0.add(Finding::warning("leak").about("4 bytes"), 1);
        Ok(())
    }
}

#[test]
fn the_first_at_a_place_is_printed_and_the_rest_are_counted() {
    let program = Program::with_tool(Checker::default());
    program.launch_each(&["small"; 3]);
    let outcome = program.finish();
    let [table] = &outcome.summary[..] else { panic!("{:?}", outcome.summary) };
    let rows: Vec<Vec<String>> =
        table.rows.iter().map(|row| row.iter().map(Cell::to_string).collect()).collect();
    let (place, thread) = (&*rows[0][3], "by thread (5,0,0) of block (0,0,0)");
    assert_eq!(
        rows,
        [
            ["error", "overrun", "small", place, "0", thread, "30"],
            ["warning", "leak", "", "4 bytes", "", "", "1"]
        ]
    );
    let notices = outcome.notices();
    assert_eq!(
        notices[..3],
        [
            &format!("error: overrun at {place} in small, launch 0"),
            &format!("  {thread}"),
            "warning: leak: 4 bytes"
        ]
    );
    assert!(notices[3].ends_with("found 1 error and 1 warning in 3 launches"), "{notices:?}");
    assert_eq!(notices[4..], [format!("  30 times: overrun at {place} in small")]);
}

/// Finds one thing, and says at the end what that has led to.
#[derive(Default)]
struct Follower(Findings);

impl Tool for Follower {
    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        self.0 = init.findings();
        Ok(())
    }

    fn at_term(&self, _: &mut Output) -> Result<()> {
        let finding = Finding::error("NaN").about("the loss").detail("0 / 0");
        self.0.add(finding.clone(), 1);
        self.0.add_outcome(&finding, "2 launches passed it on");
        self.0.add_outcome(&Finding::error("never added"), "is dropped");
        Ok(())
    }
}

#[test]
fn what_a_finding_led_to_is_printed_and_stored_under_it() {
    let program = Program::with_tool(Follower::default());
    program.launch_each(&["small"]);
    let outcome = program.finish();
    let notices = outcome.notices();
    let under = notices.iter().skip_while(|line| !line.contains("found 1 error")).skip(1).take(2);
    assert_eq!(
        Vec::from_iter(under.map(|line| line.to_string())),
        ["  1 time: NaN: the loss", "    2 launches passed it on"]
    );
    let [row] = &outcome.summary[0].rows[..] else { panic!("{:?}", outcome.summary) };
    assert_eq!(row[5].to_string(), "0 / 0; 2 launches passed it on");
}

#[test]
fn the_closing_line_says_what_was_left_out() {
    let program = Program::on(Gpu::default(), Checker::default(), &[("GPUINST_KERNEL", "small")]);
    program.launch_each(&["small", "large", "large"]);
    program.gpu().rejects_rewritten = true;
    program.launch_each(&["small"]);
    let line =
        "tested found 1 error and 1 warning in 1 launch; 1 selected launch was not checked; 2 not selected";
    assert!(program.finish().notices().contains(&line));
}

/// From launch 8 on, it finds the first byte of the arguments.
#[derive(Default)]
struct Late(Findings);
impl Tool for Late {
    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        self.0 = init.findings();
        init.keep_arguments();
        Ok(())
    }

    fn after_launch(&self, launch: &Finished, _: &mut Output) -> Result<()> {
        let (kernel, count) = (launch.functions().next().unwrap(), launch.kept_arguments()[0][0]);
        let finding = Finding::error(format!("{count}")).at(launch, &kernel, &kernel.instructions()[1])?;
        (launch.number() >= 8).then(|| self.0.add(finding, 1));
        Ok(())
    }
}

#[test]
fn a_repeated_launch_has_its_own_arguments_and_site() {
    let program = Program::with_tool(Late::default());
    for count in 1..=10 {
        ranges::push(0, &format!("step {count}"));
        program.launch("small", Stream::LEGACY, count);
        ranges::pop(0);
    }
    assert!(
        program
            .context()
            .unwrap()
            .templates
            .read()
            .get(program.kernel("small"), Default::default())
            .is_some()
    );
    let outcome = program.finish();
    let found = outcome.summary[0].rows.iter().map(|row| [1, 4, 5].map(|at| row[at].to_string()));
    assert_eq!(Vec::from_iter(found), [["9", "8", "launched in step 9"], ["10", "9", "launched in step 10"]]);
}

#[test]
fn a_node_of_a_repeated_replay_has_its_arguments_and_the_site_of_its_capture() {
    let program = Program::with_tool(Late::default());
    let stream = program.stream();
    let graph = program.capture(stream, || {
        for (count, name) in [(5, "first"), (6, "second")] {
            ranges::push(0, name);
            program.launch("small", stream, count);
            ranges::pop(0);
        }
    });
    let exec = program.instantiate(graph, 0);
    (0..5).for_each(|_| program.replay(exec, Stream::LEGACY));
    let outcome = program.finish();
    let found = outcome.summary[0].rows.iter().map(|row| [1, 4, 5].map(|at| row[at].to_string()));
    assert_eq!(Vec::from_iter(found), [["5", "8", "launched in first"], ["6", "9", "launched in second"]]);
}
