//! Tells a program's processes from its helpers, which start CUDA and launch nothing, as `torch.compile`'s do.

use rustc_hash::FxHashSet;

use super::totals::ProcessTotals;

fn has_results(process: &ProcessTotals) -> bool {
    process.stored_launches() > 0
        || !process.tally.gpus.is_empty()
        || process.account.as_ref().is_some_and(|account| account.seen > 0)
        || process.summary.iter().any(|table| !table.rows.is_empty())
}

/// Takes the helpers out of `processes`, and gives their names. They are often killed, and then have no launch summary.
///
/// A helper inherits the tool and the rank of the process that it serves. Without such a process it stays, since
/// it is then the program itself, or a rank that died before its first result.
pub fn remove(processes: &mut Vec<ProcessTotals>) -> Vec<String> {
    let role = |process: &ProcessTotals| (process.header.tool.clone(), process.header.rank);
    let mut served = FxHashSet::default();
    for (tool, rank) in processes.iter().filter(|process| has_results(process)).map(role) {
        // The launcher of a job has no rank.
        served.extend([(tool.clone(), None), (tool, rank)]);
    }
    let idle = processes.extract_if(.., |process| !has_results(process) && served.contains(&role(process)));
    idle.map(|process| process.name).collect()
}
