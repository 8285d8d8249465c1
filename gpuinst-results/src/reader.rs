//! Reads stored results, one launch at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::folders::{find, process_name};
use crate::record::{FILE_NAME, FORMAT_NAME, Line, Signature};
use crate::{Account, Activity, Caller, Device, Error, FORMAT_VERSION, Header, Kernel};
use crate::{Launch, LaunchRecord, Table, Transfer};

/// The longest line that is read. No real launch comes near it, and it stops a foreign file from filling the memory.
const MAX_LINE_BYTES: u64 = 256 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The stored results of one process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Process {
    file: PathBuf,
}

/// The processes at `path`: the folder that was given to `--out`, one process's folder, or its file.
pub fn open(path: &Path) -> Result<Vec<Process>, Error> {
    let processes: Vec<Process> = find(path, FILE_NAME)?.into_iter().map(|file| Process { file }).collect();
    if processes.is_empty() { Err(Error::NoResults(path.into())) } else { Ok(processes) }
}

impl Process {
    /// The name of its folder.
    pub fn name(&self) -> String {
        process_name(&self.file)
    }

    /// The process of `folder`, even if its results file is missing.
    pub(crate) fn in_folder(folder: &Path) -> Self {
        Self { file: folder.join(FILE_NAME) }
    }

    pub(crate) fn file(&self) -> &Path {
        &self.file
    }

    /// Starts to read from the beginning.
    pub fn read(&self) -> Result<Reader, Error> {
        let input = BufReader::new(File::open(&self.file).map_err(Error::read(&self.file))?);
        let mut lines = Lines { path: self.file.clone(), input, number: 0, bytes: Vec::new() };
        lines.advance()?;
        let first = lines.bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&lines.bytes);
        match serde_json::from_slice::<Signature>(first) {
            Ok(Signature { format, version }) if format == FORMAT_NAME && version > FORMAT_VERSION => {
                return Err(Error::Newer { path: lines.path, version });
            }
            Ok(signature) if signature.format == FORMAT_NAME => {}
            _ if is_cut_signature(first) => return Err(Error::Empty(lines.path)),
            _ => return Err(Error::Foreign(lines.path)),
        }
        let header = match lines.next()? {
            Some(Line::Header(header)) => header,
            Some(_) => return Err(lines.damaged("the header is missing")),
            None => return Err(Error::Empty(lines.path)),
        };
        Ok(Reader {
            lines,
            header: header.into_owned(),
            devices: BTreeMap::new(),
            kernels: FxHashMap::default(),
            callers: FxHashMap::default(),
            caller: None,
            transfer: Transfer::default(),
            summary: Vec::new(),
            account: None,
        })
    }
}

/// Whether `line` is all that a process wrote before it ended in the middle of its signature.
fn is_cut_signature(line: &[u8]) -> bool {
    let start = format!(r#"{{"format":"{FORMAT_NAME}","version":"#);
    let version = line.strip_prefix(start.as_bytes());
    start.as_bytes().starts_with(line) || version.is_some_and(|digits| digits.iter().all(u8::is_ascii_digit))
}

#[derive(Debug)]
struct Lines {
    path: PathBuf,
    input: BufReader<File>,
    number: u64,
    bytes: Vec<u8>,
}

impl Lines {
    /// Reads the next line that is not blank, and says whether there was one.
    fn advance(&mut self) -> Result<bool, Error> {
        loop {
            self.bytes.clear();
            self.number += 1;
            let read = self.input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.bytes);
            match read.map_err(Error::read(&self.path))? as u64 {
                MAX_LINE_BYTES => return Err(self.damaged("it is too long")),
                0 => return Ok(false),
                _ if self.bytes.trim_ascii().is_empty() => {}
                _ => return Ok(true),
            }
        }
    }

    fn next(&mut self) -> Result<Option<Line<'static>>, Error> {
        if !self.advance()? {
            return Ok(None);
        }
        match serde_json::from_slice(&self.bytes) {
            Ok(line) => Ok(Some(line)),
            // The process ended, or is still running, in the middle of this line.
            Err(_) if !self.bytes.ends_with(b"\n") => Ok(None),
            Err(_) if serde_json::from_slice::<Signature>(&self.bytes).is_ok() => {
                Err(self.damaged("another process's results start here; keep each in a folder of its own"))
            }
            Err(problem) => Err(self.damaged(problem.to_string().replace(" at line 1 column", " at column"))),
        }
    }

    fn damaged(&self, problem: impl ToString) -> Error {
        Error::Damaged { path: self.path.clone(), line: self.number, problem: problem.to_string() }
    }
}

/// An activity, the number of the line that held a launch's tables or else 0, and its GPU.
pub(crate) type Located<'a> = (Activity<'a>, u64, Option<&'a Device>);

enum Next {
    Launch(LaunchRecord),
    Transfer,
}

/// Reads one process's results in the order in which its launches finished.
#[derive(Debug)]
pub struct Reader {
    lines: Lines,
    header: Header,
    devices: BTreeMap<u32, Device>,
    /// Each with its latest tables, and the number of their line or 0.
    kernels: FxHashMap<u32, (Kernel, Vec<Table>, u64)>,
    callers: FxHashMap<u32, Caller>,
    caller: Option<u32>,
    /// The latest.
    transfer: Transfer,
    summary: Vec<Table>,
    account: Option<Account>,
}

impl Reader {
    /// What was run, and how.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The next launch. A file that was cut short ends with its last whole launch.
    pub fn next_launch(&mut self) -> Result<Option<Launch<'_>>, Error> {
        while let Some(next) = self.advance()? {
            if let Next::Launch(record) = next {
                return Ok(Some(self.launch(record).0));
            }
        }
        Ok(None)
    }

    /// The next launch, copy or memset.
    pub fn next_activity(&mut self) -> Result<Option<Activity<'_>>, Error> {
        Ok(self.next_with_tables_line()?.map(|(activity, ..)| activity))
    }

    pub(crate) fn next_with_tables_line(&mut self) -> Result<Option<Located<'_>>, Error> {
        Ok(self.advance()?.map(|next| match next {
            Next::Launch(record) => {
                let (launch, line) = self.launch(record);
                (Activity::Launch(launch), line, launch.device)
            }
            Next::Transfer => (
                Activity::Transfer(&self.transfer, self.caller()),
                0,
                self.devices.get(&self.transfer.device),
            ),
        }))
    }

    fn caller(&self) -> &Caller {
        self.caller.map_or(Caller::UNKNOWN, |id| &self.callers[&id])
    }

    fn launch(&self, record: LaunchRecord) -> (Launch<'_>, u64) {
        let (kernel, tables, line) = &self.kernels[&record.kernel];
        let device = self.devices.get(&record.device);
        (Launch { record, kernel, caller: self.caller(), tables, device }, *line)
    }

    fn advance(&mut self) -> Result<Option<Next>, Error> {
        while let Some(line) = self.lines.next()? {
            let unknown = |id| self.lines.damaged(format!("kernel {id} was not introduced"));
            let checked = |tables: std::borrow::Cow<[Table]>| {
                tables.iter().try_for_each(Table::check).map_err(|problem| self.lines.damaged(problem))?;
                Ok::<_, Error>(tables.into_owned())
            };
            match line {
                Line::Header(_) => return Err(self.lines.damaged("a second header")),
                Line::Device(device) => drop(self.devices.insert(device.ordinal, device.into_owned())),
                Line::Kernel(kernel) => {
                    drop(self.kernels.insert(kernel.id, (kernel.into_owned(), Vec::new(), 0)))
                }
                Line::Tables { kernel, tables } => {
                    let (_, latest, line) = self.kernels.get_mut(&kernel).ok_or_else(|| unknown(kernel))?;
                    (*latest, *line) = (checked(tables)?, self.lines.number);
                }
                Line::Caller { id, is } => {
                    self.callers.insert(id, is.into_owned());
                    self.caller = Some(id);
                }
                Line::CalledBy(Some(id)) if !self.callers.contains_key(&id) => {
                    return Err(self.lines.damaged(format!("caller {id} was not introduced")));
                }
                Line::CalledBy(id) => self.caller = id,
                Line::Launch(record) if !self.kernels.contains_key(&record.kernel) => {
                    return Err(unknown(record.kernel));
                }
                Line::Launch(record) => return Ok(Some(Next::Launch(record))),
                Line::Transfer(transfer) => {
                    self.transfer = transfer.into_owned();
                    return Ok(Some(Next::Transfer));
                }
                Line::Summary(tables) => self.summary.extend(checked(tables)?),
                Line::Account(account) => self.account = Some(account.into_owned()),
            }
        }
        Ok(None)
    }

    /// The GPUs of timed results, as far as they have been read.
    pub fn devices(&self) -> impl Iterator<Item = &Device> {
        self.devices.values()
    }

    /// The tables that belong to no launch, as far as they have been read.
    pub fn summary(&self) -> &[Table] {
        &self.summary
    }

    /// The launch summary, once the last launch has been read. There is none if the process was killed or
    /// is still running.
    pub fn account(&self) -> Option<&Account> {
        self.account.as_ref()
    }
}
