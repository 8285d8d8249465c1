//! What a checking tool finds is printed once, counted, and stored.

use super::rig::Program;
use crate::{Cell, Finding, Findings, Finished, Init, Output, Result, Tool};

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
    assert!(notices[3].ends_with("found 1 error and 1 warning"), "{notices:?}");
    assert_eq!(notices[4..], [format!("  30 times: overrun at {place} in small")]);
}
