//! Results that the tests of the page make up.

use serde_json::{Value, json};

use super::browser::Page;
use crate::report::RESULTS;
use crate::support::Desk;

/// It ends an element, a script, a comment and an attribute, and would then run.
pub const HOSTILE: &str = "</script><!--<script>\"'><img src=x onerror=alert(1)>&amp;";

pub fn table(name: &str, keys: &str, values: &str, rows: Value) -> Value {
    let [keys, values] = [keys, values].map(|names| Vec::from_iter(names.split_whitespace()));
    json!({"name": name, "keys": keys, "values": values, "rows": rows})
}

/// What one tool has of `./app`, in a process of its own.
pub struct Run<'a> {
    tool: &'a str,
    pub header: Value,
    lines: Vec<Value>,
    kernels: Vec<&'a str>,
    launches: usize,
    pub skipped: Value,
}

impl<'a> Run<'a> {
    pub fn of(tool: &'a str) -> Self {
        let mut header =
            serde_json::from_str::<Value>(RESULTS.lines().nth(1).unwrap()).unwrap()["header"].take();
        (header["tool"], header["timed"]) = (tool.into(), (tool == "profile").into());
        Self { tool, header, lines: Vec::new(), kernels: Vec::new(), launches: 0, skipped: json!([]) }
    }

    pub fn line(&mut self, line: Value) -> &mut Self {
        self.lines.push(line);
        self
    }

    /// The following launches are in `ranges`, written as `outer > inner`, and have this stack.
    pub fn within(&mut self, ranges: &str, stack: &[&str]) -> &mut Self {
        let ranges = Vec::from_iter(ranges.split(" > ").filter(|name| !name.is_empty()));
        self.line(json!({"caller": {"id": 0, "is": {"ranges": ranges, "stack": stack}}}))
    }

    /// `fields` are added to the launch's line.
    pub fn launch(&mut self, name: &'a str, tables: Value, mut fields: Value) -> &mut Self {
        let id = self.kernels.iter().position(|&known| known == name).unwrap_or_else(|| {
            self.lines.push(json!({"kernel": {"id": self.kernels.len(), "name": name, "mangled": name}}));
            self.kernels.push(name);
            self.kernels.len() - 1
        });
        let mut launch = json!({"number": self.launches, "kernel": id, "device": 0, "grid": [2, 1, 1],
                                "block": [64, 1, 1], "shared_bytes": 0});
        launch.as_object_mut().unwrap().append(fields.as_object_mut().unwrap());
        self.launches += 1;
        self.line(json!({"tables": {"kernel": id, "tables": tables}})).line(json!({"launch": launch}))
    }

    pub fn tables(&mut self, name: &'a str, tables: &[Value]) -> &mut Self {
        self.launch(name, json!(tables), json!({}))
    }

    /// A launch as `opcode_hist` stores it.
    pub fn counted(&mut self, name: &'a str, opcodes: &[(&str, u64)]) -> &mut Self {
        let total: u64 = opcodes.iter().map(|row| row.1).sum();
        self.launch(
            name,
            json!([table("opcode", "opcode", "count", json!(opcodes))]),
            json!({"instructions": total}),
        )
    }

    pub fn findings(&mut self, rows: Value) -> &mut Self {
        let findings = table("findings", "severity kind kernel place launch details", "times", rows);
        self.line(json!({"summary": [findings]}))
    }

    pub fn store(&mut self, desk: &Desk) {
        let Self { tool, header, launches, skipped, .. } = &*self;
        let version = if header["timed"] == true { 2 } else { 1 };
        let start = [json!({"format": "gpuinst-results", "version": version}), json!({"header": header})];
        let account = json!({"account": {"seen": launches, "instrumented": launches, "skipped": skipped,
                                         "lost": [], "partial": []}});
        let text = start.iter().chain(&self.lines).chain([&account]).map(|line| format!("{line}\n"));
        let rank = header["rank"].as_u64().map(|rank| rank.to_string()).unwrap_or_default();
        desk.write(&format!("results/{tool}{rank}/results.jsonl"), String::from_iter(text));
    }
}

/// The page of what was stored, with the sources in the desk.
pub fn page(desk: &Desk) -> Option<Page> {
    assert_eq!(desk.printed("report results --html --source ."), "results/report.html\n");
    Page::open(desk, "results/report.html")
}

/// These two differ only far into their names.
pub const MUL: &str =
    "void at::native::vectorized_elementwise_kernel<4, at::native::MulFunctor<float> >(int)";
pub const ADD: &str =
    "void at::native::vectorized_elementwise_kernel<4, at::native::AddFunctor<float> >(int)";
pub const SHORT_MUL: &str = "vectorized_elementwise_kernel<MulFunctor>";
pub const SHORT_ADD: &str = "vectorized_elementwise_kernel<AddFunctor>";

/// A step of 1,000 instructions. `aten::mul` has 600 of them: 100 forward, and 200 and 300 backward.
pub fn step(desk: &Desk) {
    let mut run = Run::of("opcode_hist");
    run.within("forward > aten::mul", &[]).counted(MUL, &[("FMUL", 100)]);
    run.within("forward > aten::add", &[]).counted(ADD, &[("FADD", 350)]);
    run.within("backward > aten::mul", &[]).counted(MUL, &[("FMUL", 150), ("LDG", 50)]);
    run.within("backward > aten::mul > aten::mul", &[]).counted(MUL, &[("FMUL", 300)]);
    run.within(HOSTILE, &[]).counted(MUL, &[("BRA", 30)]).counted(HOSTILE, &[("BRA", 20)]).store(desk);
}
