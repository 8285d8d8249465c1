//! Results, traces and dumps.
//!
//! No change to a trace or a dump would get past its checksums. So an input that lacks their signature is taken
//! for the contents of the parts, with [`BETWEEN`] them, and is packed properly.

use std::fs;
use std::hint::black_box;
use std::io::{self, Write};
use std::path::PathBuf;

use gpuinst_results::Error;
use gpuinst_results::dump::Dump;
use gpuinst_results::report::{self, By, Diff, Format, Selection};
use gpuinst_results::trace::accelsim::Exporter;
use gpuinst_results::trace::{self, Item, Run, Values};
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64;

const RESULTS: &str = include_str!("../../gpuinst-results/tests/results/version1.jsonl");
const TIMED: &str = include_str!("../../gpuinst-results/tests/results/version2.jsonl");
const TRACE: &[u8] = include_bytes!("../../gpuinst-results/tests/traces/version1.bin");
const DUMP: &[u8] = include_bytes!("../../gpuinst-results/tests/results/version1.dump");
const SIGNATURE_BYTES: usize = 16;
const BETWEEN: u8 = 0xf7;

/// The folder must outlive the file.
fn store(bytes: &[u8]) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let path = folder.path().join("stored");
    fs::write(&path, bytes).expect("it can be written");
    (folder, path)
}

pub fn results_seeds() -> Vec<Vec<u8>> {
    let kinds = ["sums", "ranges", "single"].map(|kind| {
        let more =
            format!(r#""kind":"{kind}","ratios":[{{"name":"all","over":"count","under":"count"}}],"rows""#);
        RESULTS.replace(r#"["count"],"rows""#, &format!(r#"["count"],{more}"#))
    });
    kinds.into_iter().chain([RESULTS.into(), TIMED.into()]).map(Vec::from).collect()
}

pub fn results(input: &[u8]) -> Option<()> {
    let (_folder, path) = store(input);
    let processes = gpuinst_results::open(&path).ok()?;
    let all = Selection::new(&processes);
    for by in [By::Kernel, By::Launch, By::Range] {
        let write = |format| report::write(&mut io::sink(), &all, &format, by).ok();
        write(Format::Text).and(write(Format::Json))?;
        // There may be no such table.
        black_box([None, Some("opcode".into())].map(|table| write(Format::Csv(table))));
    }
    // There may be no ranges, and no lines.
    for by in [By::Op, By::Line] {
        black_box(
            [Format::Text, Format::Json, Format::Csv(None)]
                .map(|it| report::write(&mut io::sink(), &all, &it, by).ok()),
        );
    }
    // The tool may count nothing.
    black_box(
        Diff::between(&all, &all, &["1".parse().ok()?])
            .and_then(|diff| diff.write_text(&mut io::sink()))
            .ok(),
    );
    report::write_html(&mut io::sink(), &all, &[]).ok()?;
    Some(())
}

/// A part is the byte of a chunk's kind, and its content.
pub fn trace_seeds() -> Vec<Vec<u8>> {
    let (mut parts, mut rest) = (Vec::new(), &TRACE[SIGNATURE_BYTES..]);
    while let Some((head, tail)) = rest.split_first_chunk::<24>() {
        let [kind, stored, content] = [0, 1, 2].map(|at| u32::from_le_bytes(head.as_chunks().0[at]) as usize);
        let (bytes, later) = tail.split_at(stored);
        let content =
            if stored == content { bytes.into() } else { zstd::decode_all(bytes).expect("it is zstd") };
        parts.push([vec![kind as u8], content].concat());
        rest = later;
    }
    let mut for_simulator = parts.clone();
    let sites = r#""sites":[{"offset":0,"opcode":"NOP","subject":{"fact":"shared_window"}},
        {"offset":16,"opcode":"LDG.E","subject":{"instruction":{"destination":"R2","sources":["R4"],"bytes":4}}},
        {"offset":32,"opcode":"UTMALDG.2D","subject":{"instruction":{"sources":["UR8"],"bytes":4}}},"#;
    for part in for_simulator.iter_mut().filter(|part| part[0] == 2) {
        *part = String::from_utf8_lossy(part).replace(r#""sites":["#, sites).into();
    }
    vec![parts.join(&BETWEEN), for_simulator.join(&BETWEEN), TRACE.into()]
}

fn packed_trace(parts: &[u8]) -> Vec<u8> {
    let mut file = TRACE[..SIGNATURE_BYTES].to_vec();
    for (&kind, content) in parts.split(|&byte| byte == BETWEEN).filter_map(<[u8]>::split_first) {
        let mut head =
            [kind.into(), content.len() as u32, content.len() as u32].map(u32::to_le_bytes).concat();
        head.extend(xxh3_64(content).to_le_bytes());
        head.extend((xxh3_64(&head) as u32).to_le_bytes());
        file.extend([&head, content].concat());
    }
    file
}

pub fn trace(input: &[u8]) -> Option<()> {
    let (folder, path) = if input.starts_with(b"gpu") { store(input) } else { store(&packed_trace(input)) };
    let mut reader = trace::open(&path).ok()?[0].read().ok()?;
    // It refuses the traces of other tools, which are read to their end all the same.
    let mut exporter = Exporter::create(&folder.path().join("exported")).ok();
    while let Some(item) = reader.next_item().ok()? {
        let mut export =
            |step: &dyn Fn(&mut Exporter) -> Result<(), Error>| _ = exporter.take_if(|it| step(it).is_err());
        match item {
            Item::Launch { launch, kernel } => export(&|it| it.start(launch, kernel)),
            Item::Events { launch, kernel, events } => {
                export(&|it| it.events(launch, kernel, events.clone()));
                for event in events {
                    black_box((event.lanes().count(), Run::of(&event)));
                    if let Values::Copy(copy) = event.values {
                        black_box(copy.runs().map(|runs| runs.take(64).last()));
                    }
                }
            }
            Item::Ending { launch, .. } => export(&|it| it.end(launch)),
            Item::Upload(upload) => export(&|it| it.upload(&upload)),
            _ => {}
        }
    }
    black_box(exporter.map(Exporter::finish));
    reader.cut().is_none().then_some(())
}

/// The parts are the manifest, the cubin, the memory, the ending and the output.
pub fn dump_seeds() -> Vec<Vec<u8>> {
    let manifest = r#"{"command":["app"],"number":3,"mangled":"k","device":"H100","architecture":90,"grid":[1,1,1],
        "block":[32,1,1],"shared_bytes":0,"cluster":null,"cooperative":false,"stack_bytes":0,"attributes":[[8,0]],
        "arguments":[[0,16]],"regions":[{"address":4096,"bytes":3,"variable":null,"constant":false},
        {"address":8192,"bytes":1,"variable":"v","constant":true}],"caveat":null}"#;
    let parts = [manifest, "cubin", "abcd", r#"{"problem":null}"#, "\x01xyz\0"];
    vec![parts.map(str::as_bytes).join(&BETWEEN), DUMP.into()]
}

fn packed_dump(parts: &[u8]) -> io::Result<Vec<u8>> {
    let (mut file, mut parts) = (DUMP[..SIGNATURE_BYTES].to_vec(), parts.split(|&byte| byte == BETWEEN));
    for strings in [2, 1] {
        let mut frame = zstd::Encoder::new(&mut file, 1)?;
        frame.include_checksum(true)?;
        for string in parts.by_ref().take(strings) {
            frame.write_all(&[&(string.len() as u64).to_le_bytes(), string].concat())?;
        }
        frame.write_all(parts.next().unwrap_or_default())?;
        frame.finish()?;
    }
    Ok(file)
}

pub fn dump(input: &[u8]) -> Option<()> {
    let packed = || packed_dump(input).expect("memory can be written");
    let (_folder, path) = if input.starts_with(b"gpu") { store(input) } else { store(&packed()) };
    let dump = Dump::open(&path).ok()?;
    dump.for_each_piece(|_, _| Ok::<_, Error>(())).expect("a dump that opens can be read");
    dump.lacks_output().is_none().then_some(())
}
