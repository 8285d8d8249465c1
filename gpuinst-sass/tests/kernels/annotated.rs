//! What nvdisasm writes around instructions: labels, source lines and life ranges.

use std::collections::HashMap;

use gpuinst_sass::{Register, RegisterSet};

use crate::support::{Module, tool};

const SECTION: &str = "\t.section\t";

/// The notes on one section.
#[derive(Default)]
pub struct Notes {
    /// The offset of every label, the names of functions included.
    pub labels: HashMap<String, u32>,
    /// The names of its functions, in order. The last section also names those that are undefined.
    pub functions: Vec<String>,
    /// For each instruction, `file:line` from the innermost outwards.
    pub sources: Vec<Vec<String>>,
    /// Whether those were printed for it. nvdisasm is silent while the innermost stays, even if the others change.
    pub has_own_source: Vec<bool>,
    /// For each instruction, what the chart shows live before it.
    pub live: Vec<RegisterSet>,
}

/// The notes on each section of `module`, by name. nvdisasm gives lines or life ranges, never both.
pub fn read(module: &Module) -> HashMap<String, Notes> {
    let list = |option| tool("nvdisasm", &["-c", option], &module.path);
    let lines = list("-gi");
    // It draws no chart for a kernel with 255 registers.
    let has_charts = module.kernels.iter().all(|kernel| kernel.info().registers < 255);
    let charts = if has_charts { list("--life-range-mode=narrow") } else { lines.clone() };
    let merge = |(lines, chart): (&str, &str)| {
        (lines.split(',').next().unwrap().into(), Notes { live: notes(chart).live, ..notes(lines) })
    };
    lines.split(SECTION).zip(charts.split(SECTION)).skip(1).map(merge).collect()
}

fn notes(body: &str) -> Notes {
    let (mut notes, mut source) = (Notes::default(), Vec::new());
    let (mut head, mut columns) = (Vec::new(), Vec::new());
    for line in body.lines() {
        let (code, chart) = line.split_once("// |").unwrap_or((line, ""));
        let code = code.trim();
        if code.starts_with("/*") {
            let marks = chart.chars().zip(&columns).filter(|(mark, _)| ":vx".contains(*mark));
            notes.live.push(marks.filter_map(|(_, register)| *register).collect());
            let source = std::mem::take(&mut source);
            notes.has_own_source.push(!source.is_empty());
            let same = notes.sources.last().filter(|_| source.is_empty());
            notes.sources.push(same.cloned().unwrap_or(source));
        } else if let Some(place) = code.strip_prefix("//## File \"") {
            let (file, rest) = place.split_once("\", line ").unwrap();
            source.push(format!("{file}:{}", rest.split(' ').next().unwrap()));
        } else if let Some(function) = code.strip_suffix(",@function") {
            notes.functions.push(function.trim_start_matches(".type").trim().into());
        } else if let Some(label) = code.strip_suffix(':') {
            notes.labels.insert(label.into(), 16 * notes.live.len() as u32);
        } else if !head.is_empty() || chart.contains("GPR") {
            head.push(chart);
            if chart.contains('#') {
                columns = registers(&std::mem::take(&mut head));
            }
        }
    }
    notes
}

/// The register of each column. The head names the files, then spells the numbers downwards.
fn registers(head: &[&str]) -> Vec<Option<Register>> {
    let titles = head[0].split('|').flat_map(|title| vec![title.trim(); title.len() + 1]);
    let register = |(column, title): (usize, &str)| {
        let digits: String = head[1..].iter().filter_map(|line| line.get(column..=column)).collect();
        let number = digits.trim().parse().ok()?;
        Some(match title {
            "GPR" => Register::General(number),
            "UGPR" => Register::Uniform(number),
            "PRED" => Register::Predicate(number),
            "UPRED" => Register::UniformPredicate(number),
            _ => panic!("a chart of {title}"),
        })
    };
    titles.enumerate().map(register).collect()
}
