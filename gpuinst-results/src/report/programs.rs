//! Puts together the runs that several tools made of one program.

use super::totals::ProcessTotals;
use crate::Header;

/// The runs of one program, each under another tool.
pub type Runs<'a> = Vec<&'a ProcessTotals<'a>>;

/// The tools of one process belong together, and so do runs of one command and rank under different tools.
pub fn all<'a>(processes: &'a [ProcessTotals<'a>]) -> Vec<Runs<'a>> {
    join(by_process(processes), |a, b| a.rank == b.rank)
}

/// The same, where the runs of one command may have had different ranks.
pub fn of_any_rank<'a>(processes: &'a [ProcessTotals<'a>]) -> Vec<Runs<'a>> {
    join(by_process(processes), |_, _| true)
}

fn by_process<'a>(processes: &'a [ProcessTotals<'a>]) -> Vec<Runs<'a>> {
    let singles = processes.iter().map(|process| vec![process]).collect();
    join(singles, |a, b| (&a.host, a.pid) == (&b.host, b.pid))
}

/// Joins the groups that have one command, no tool in common, and headers that `belong` together.
fn join<'a>(groups: Vec<Runs<'a>>, belong: fn(&Header, &Header) -> bool) -> Vec<Runs<'a>> {
    let fit = |a: &Header, b: &Header| a.tool != b.tool && a.command == b.command && belong(a, b);
    let mut joined: Vec<Runs> = Vec::new();
    for group in groups {
        let takes = |known: &&mut Runs| known.iter().all(|a| group.iter().all(|b| fit(&a.header, &b.header)));
        match joined.iter_mut().find(takes) {
            Some(known) => known.extend(group),
            None => joined.push(group),
        }
    }
    joined
}
