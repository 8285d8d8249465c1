//! Writing and reading: `docs/results.md` specifies what is checked here.

use std::fs;
use std::path::Path;

use gpuinst_results::{Account, Activity, Caller, Error, Header, Launch, Table, Writer};
use gpuinst_results::{check_writable, open, record};

use crate::sample::{self, Owned, VERSION_1, VERSION_2, borrowed, stored};

type Contents = (Header, Vec<Owned>, Vec<Table>, Option<Account>);

fn read(path: &Path) -> Result<Contents, Error> {
    let (mut reader, mut launches) = (open(path)?[0].read()?, Vec::new());
    while let Some(launch) = reader.next_launch()? {
        launches.push((launch.record, launch.kernel.clone(), launch.tables.into()));
    }
    Ok((reader.header().clone(), launches, reader.summary().into(), reader.account().cloned()))
}

fn everything() -> Contents {
    (sample::header(), sample::launches().into(), sample::summary(), Some(sample::account()))
}

fn write(folder: &Path, (header, launches, summary, account): &Contents) {
    let mut writer = Writer::create(folder, header).unwrap();
    launches.iter().for_each(|launch| writer.launch(&borrowed(launch)));
    writer.summary(summary);
    account.iter().for_each(|account| writer.account(account));
    writer.flush().unwrap();
}

#[test]
fn version_1_is_read_from_the_folder_the_process_or_the_file() {
    let folder = stored(VERSION_1);
    fs::create_dir(folder.path().join("node-41/plots")).unwrap();
    for path in ["", "node-41", "node-41/results.jsonl", "node-41/plots/.."] {
        let path = folder.path().join(path);
        assert_eq!(read(&path).unwrap(), everything());
        assert_eq!(
            open(&path).unwrap().iter().map(|process| process.name()).collect::<Vec<_>>(),
            ["node-41"]
        );
    }
}

#[test]
fn the_writer_gives_version_1_and_stores_repeated_tables_once() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("not/there/yet"), &everything());
    let file = folder.path().join("not/there/yet/node-41/results.jsonl");
    assert_eq!(fs::read_to_string(file).unwrap(), VERSION_1);
}

#[test]
fn timed_results_are_version_2_and_keep_their_transfers_in_order() {
    let (folder, copy) = (stored(VERSION_2), tempfile::tempdir().unwrap());
    let mut reader = open(folder.path()).unwrap()[0].read().unwrap();
    let (mut writer, mut seen) = (Writer::create(copy.path(), reader.header()).unwrap(), Vec::new());
    while let Some(activity) = reader.next_activity().unwrap() {
        seen.push(match activity {
            Activity::Launch(launch) => {
                writer.launch(&launch);
                (
                    launch.kernel.name.clone(),
                    launch.record.time.unwrap().duration_ns,
                    launch.caller.line.clone(),
                )
            }
            Activity::Transfer(transfer, caller) => {
                writer.transfer(transfer, caller);
                (transfer.kind.to_string(), transfer.time.duration_ns, caller.line.clone())
            }
            _ => unreachable!(),
        });
    }
    let line = || Some("step (train.py:12)".to_owned());
    let expected = [
        ("copy host to device".into(), 4000, None),
        ("fill(int*)".into(), 2000, line()),
        ("memset".into(), 1000, line()),
        ("fill(int*)".into(), 3000, None),
    ];
    assert_eq!(seen, expected);
    assert_eq!(read(folder.path()).unwrap().1.len(), 2);
    writer.account(reader.account().unwrap());
    writer.flush().unwrap();
    assert_eq!(fs::read_to_string(copy.path().join("node-41/results.jsonl")).unwrap(), VERSION_2);
}

#[test]
fn awkward_values_and_tables_that_come_and_go_survive_a_round_trip() {
    let mut contents = everything();
    contents.0.host = "../a/b".into();
    contents.0.command = vec!["two\nlines \"é\" \\ \0".into(), String::new()];
    let [(mut record, mut kernel, tables), ..] = sample::launches();
    (record.instructions, kernel.name) = (None, "operator\"\"_x<'\n'>".into());
    let largest = sample::opcodes(&[("123", u64::MAX)]);
    let changing = [Vec::new(), tables.clone(), Vec::new(), largest, tables];
    contents.1 = changing.map(|tables| (record, kernel.clone(), tables)).into();

    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), &contents);
    assert_eq!(read(folder.path()).unwrap(), contents);
}

#[test]
fn launches_can_be_read_while_the_process_runs() {
    let (folder, launches) = (tempfile::tempdir().unwrap(), sample::launches());
    let mut writer = Writer::create(folder.path(), &sample::header()).unwrap();
    for (done, launch) in launches.iter().enumerate() {
        assert_eq!(read(folder.path()).unwrap(), (sample::header(), launches[..done].into(), vec![], None));
        writer.launch(&borrowed(launch));
        writer.flush().unwrap();
    }
}

#[test]
fn a_file_that_is_cut_at_any_byte_opens_up_to_its_last_whole_launch() {
    let folder = stored("");
    for length in 0..=VERSION_1.len() {
        sample::put(folder.path(), "node-41", &VERSION_1[..length]);
        let lines = VERSION_1[..length].lines().zip(VERSION_1.lines()).filter(|(kept, whole)| kept == whole);
        let whole =
            |kind| lines.clone().filter(|(line, _)| line.starts_with(&format!("{{\"{kind}\""))).count();
        match read(folder.path()) {
            Ok((_, launches, _, account)) => {
                assert_eq!(launches, sample::launches()[..whole("launch")], "{length}");
                assert_eq!((whole("header"), account.is_some()), (1, whole("account") == 1), "{length}");
            }
            Err(error) => {
                assert!(matches!(error, Error::Empty(_)) && whole("header") == 0, "{length}: {error}")
            }
        }
    }
}

#[test]
fn unknown_fields_and_what_editors_add_are_ignored() {
    let mut extended = VERSION_1.to_owned();
    for field in ["version", "tool", "mangled", "number", "rows", "seen", "reason"] {
        extended = extended.replace(&format!("\"{field}\":"), &format!("\"new\":[{{}}],\"{field}\":"));
    }
    let edited = format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n\r\n"));
    for text in [extended, edited] {
        assert_eq!(read(stored(&text).path()).unwrap(), everything());
    }
}

#[test]
fn a_newer_version_is_named() {
    let error = read(stored(&VERSION_1.replace("\"version\":1", "\"version\":3")).path()).unwrap_err();
    assert!(error.to_string().ends_with("has format version 3, which needs a newer gpuinst"), "{error}");
}

#[test]
fn missing_empty_and_foreign_places_are_told_apart() {
    let folder = tempfile::tempdir().unwrap();
    assert!(matches!(read(&folder.path().join("missing")), Err(Error::Read { .. })));
    assert!(matches!(read(folder.path()), Err(Error::NoResults(_))));
    fs::write(folder.path().join("notes.txt"), "results").unwrap();
    assert!(matches!(read(folder.path()), Err(Error::NoResults(_))));
    for text in ["kernel,count\n", "\x7fELF", "{\"format\":\"other\",\"version\":9}\n", "{\n}\n"] {
        assert!(matches!(read(stored(text).path()), Err(Error::Foreign(_))), "{text}");
    }
}

#[test]
fn damage_within_a_file_is_named_with_its_line() {
    let changed = |from, to| VERSION_1.replacen(from, to, 1);
    for (text, expected, cause) in [
        (changed("\"number\":0,", ""), 5, "missing field `number`"),
        (changed("\"instructions\":8", "\"instructions\":-8"), 5, "-8"),
        (changed("\"id\":1", "\"id\":7"), 7, "kernel 1 was not introduced"),
        (changed("[\"EXIT\",2]", "[\"EXIT\"]"), 4, "row 1 of table opcode"),
        (changed("[\"EXIT\",2]", "[\"EXIT\",\"2\"]"), 4, "row 1 of table opcode"),
        (changed("{\"summary\"", "{\"remark\""), 12, "remark"),
        (VERSION_1.repeat(2), 14, "another process's results"),
    ] {
        let Err(Error::Damaged { line, problem, .. }) = read(stored(&text).path()) else { panic!("{cause}") };
        assert!(line == expected && problem.contains(cause), "line {line}: {problem}");
    }
}

#[test]
fn nothing_is_overwritten() {
    let folder = stored("earlier results");
    fs::write(folder.path().join("node-41-2"), "a file in the way").unwrap();
    write(folder.path(), &everything());
    let text = |path| fs::read_to_string(folder.path().join(path)).unwrap();
    assert_eq!(
        ["node-41/results.jsonl", "node-41-2", "node-41-3/results.jsonl"].map(text),
        ["earlier results", "a file in the way", VERSION_1]
    );
}

#[test]
fn checking_a_folder_leaves_it_empty_and_finds_a_file_in_its_place() {
    let folder = tempfile::tempdir().unwrap();
    let (new, file) = (folder.path().join("new"), folder.path().join("file"));
    check_writable(&new).unwrap();
    assert_eq!(fs::read_dir(new).unwrap().count(), 0);

    fs::write(&file, "").unwrap();
    for path in [file.join("below"), file] {
        let message = check_writable(&path).unwrap_err().to_string().to_lowercase();
        assert!(message.starts_with("cannot write to") && message.contains("not a directory"), "{message}");
    }
}

fn callers_in(folder: &Path) -> Result<Vec<Caller>, Error> {
    let (mut reader, mut callers) = (open(folder)?[0].read()?, Vec::new());
    while let Some(launch) = reader.next_launch()? {
        callers.push(launch.caller.clone());
    }
    Ok(callers)
}

#[test]
fn a_caller_holds_until_another_is_named() {
    let launch = VERSION_1.lines().find(|line| line.starts_with(r#"{"launch""#)).unwrap();
    let (start, _) = VERSION_1.split_once(launch).unwrap();
    let introduce = r#"{"caller":{"id":7,"is":{"ranges":["step","aten::mm"],"stack":["main (app+0x10)"]}}}"#;
    let lines =
        [launch, introduce, launch, launch, r#"{"called_by":null}"#, launch, r#"{"called_by":7}"#, launch];
    let text = format!("{start}{}\n", lines.join("\n"));
    let some = record!(Caller {
        ranges: vec!["step".into(), "aten::mm".into()],
        stack: vec!["main (app+0x10)".into()]
    });
    let expected = [Caller::UNKNOWN, &some, &some, Caller::UNKNOWN, &some].map(Caller::clone);
    assert_eq!(callers_in(stored(&text).path()).unwrap(), expected);
    let error = callers_in(stored(&text.replace("by\":7", "by\":8")).path()).unwrap_err();
    assert!(error.to_string().contains("caller 8 was not introduced"), "{error}");
}

#[test]
fn more_callers_than_the_writer_remembers_are_read_back() {
    let named = |number: u32| record!(Caller { ranges: vec![format!("step {number}")], stack: Vec::new() });
    let callers: Vec<Caller> = (0..10_000).flat_map(|it| [named(it), named(0), Caller::default()]).collect();
    let (folder, launches) = (tempfile::tempdir().unwrap(), sample::launches());
    let mut writer = Writer::create(folder.path(), &sample::header()).unwrap();
    callers.iter().for_each(|caller| writer.launch(&record!(Launch { caller, ..borrowed(&launches[0]) })));
    writer.flush().unwrap();
    assert_eq!(callers_in(folder.path()).unwrap(), callers);
}
