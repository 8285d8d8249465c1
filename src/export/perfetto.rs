//! The JSON form of the Trace Event Format, which Perfetto opens. Its processes are groups here, and its threads rows.

use std::io;

use serde_json::json;

use super::output::{Lines, Put};

/// The ids of a row's group, and of the row.
pub type Row = [u64; 2];

pub struct Document<'a> {
    lines: Lines<'a>,
    /// Groups and rows share their ids, since a row with its group's id would count as its main one.
    last_id: u64,
    separator: &'static str,
}

impl<'a> Document<'a> {
    pub fn new(mut lines: Lines<'a>) -> Self {
        lines.text.put("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
        Self { lines, last_id: 0, separator: "\n" }
    }

    /// Adds a group, and gives its id. The lowest `order` is at the top.
    pub fn group(&mut self, name: &str, order: u64) -> u64 {
        self.last_id += 1;
        self.describe("process", [self.last_id; 2], name, order)[0]
    }

    pub fn row(&mut self, group: u64, name: &str, order: u64) -> Row {
        self.last_id += 1;
        self.describe("thread", [group, self.last_id], name, order)
    }

    fn describe(&mut self, kind: &str, ids @ [pid, tid]: Row, name: &str, order: u64) -> Row {
        for (what, args) in
            [("name", json!({ "name": name })), ("sort_index", json!({ "sort_index": order }))]
        {
            let event =
                json!({ "ph": "M", "pid": pid, "tid": tid, "name": format!("{kind}_{what}"), "args": args });
            self.event().put(&event.to_string());
        }
        ids
    }

    fn event(&mut self) -> &mut Vec<u8> {
        self.lines.text.put(std::mem::replace(&mut self.separator, ",\n"))
    }

    /// Writes a slice up to its name. Times are in nanoseconds.
    pub fn start_slice(&mut self, [group, row]: Row, [start, end]: [u64; 2]) -> &mut Vec<u8> {
        let out = self.event();
        out.put("{\"ph\":\"X\",\"pid\":").put_decimal(group).put(",\"tid\":").put_decimal(row);
        for (name, nanoseconds) in [(",\"ts\":", start), (",\"dur\":", end - start)] {
            out.put(name).put_decimal(nanoseconds / 1000).put(".");
            out.extend([100, 10, 1].map(|place| b'0' + (nanoseconds / place % 10) as u8));
        }
        out.put(",\"name\":")
    }

    pub fn slice(&mut self, row: Row, span: [u64; 2], name: &str, args: &serde_json::Value) {
        self.start_slice(row, span).put(&format!("{},\"args\":{args}}}", json!(name)));
    }

    /// Writes the text if there is enough of it.
    pub fn pass_on(&mut self) -> io::Result<()> {
        self.lines.pass_on()
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.lines.text.put("\n]}\n");
        self.lines.flush()
    }
}

/// Places for slices that may overlap, which those of one row must not. It holds when each is free again.
#[derive(Default)]
pub struct Slots(Vec<u64>);

impl Slots {
    /// Takes the first that is free from `start` on.
    pub fn take(&mut self, [start, end]: [u64; 2]) -> usize {
        let slot = self.0.iter().position(|&free_at| free_at <= start).unwrap_or_else(|| {
            self.0.push(0);
            self.0.len() - 1
        });
        self.0[slot] = end;
        slot
    }
}
