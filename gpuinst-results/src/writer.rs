//! Stores the results of one process as its launches finish.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::latest::Latest;
use crate::record::{FILE_NAME, FORMAT_NAME, Line, Signature, write_json};
use crate::{Account, Caller, Device, Error, FORMAT_VERSION, Header, Launch, Table, Transfer};

/// Beyond this many callers their ids are reused, to bound the memory.
const MAX_CALLERS: usize = 1 << 12;

/// Appends whole lines to a new folder's results file. They reach the file at each `flush`.
#[derive(Debug)]
pub struct Writer {
    path: PathBuf,
    file: File,
    buffer: Vec<u8>,
    /// By the id of the kernel.
    tables: FxHashMap<u32, Latest>,
    callers: FxHashMap<Caller, u32>,
    /// The id of the last launch's caller.
    caller: Option<u32>,
}

/// Creates `folder` if need be, and makes sure that a process could store its results there.
pub fn check_writable(folder: &Path) -> Result<(), Error> {
    let trial = new_folder(folder, &format!(".trial-{}", std::process::id()))?;
    fs::remove_dir(trial).map_err(Error::write(folder))
}

/// Makes a folder in `parent` that was not there before, so that nothing is ever overwritten.
fn new_folder(parent: &Path, name: &str) -> Result<PathBuf, Error> {
    let not_a_folder = |cause: io::Error| match cause.kind() {
        io::ErrorKind::AlreadyExists => io::ErrorKind::NotADirectory.into(),
        _ => cause,
    };
    fs::create_dir_all(parent).map_err(not_a_folder).map_err(Error::write(parent))?;
    let (mut folder, mut attempt) = (parent.join(name), 1);
    loop {
        match fs::create_dir(&folder) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
            outcome => return outcome.map(|()| folder).map_err(Error::write(parent)),
        }
        folder = parent.join(format!("{name}-{attempt}"));
    }
}

impl Writer {
    /// Starts the results of the process that `header` describes, in a new folder within `parent`.
    pub fn create(parent: &Path, header: &Header) -> Result<Self, Error> {
        let rank = header.rank.map(|rank| format!("rank{rank}-")).unwrap_or_default();
        let name = format!("{rank}{}-{}", header.host.replace('/', "_"), header.pid);
        let path = new_folder(parent, &name)?.join(FILE_NAME);
        let file = File::create_new(&path).map_err(Error::write(&path))?;
        let (buffer, tables, callers) = Default::default();
        let mut writer = Self { path, file, buffer, tables, callers, caller: None };
        let version = if header.timed { FORMAT_VERSION } else { 1 };
        writer.line(&Signature { format: FORMAT_NAME.into(), version });
        writer.line(&Line::Header(Cow::Borrowed(header)));
        writer.flush().map(|()| writer)
    }

    /// The folder that it has made.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Adds a GPU to timed results, ahead of its first work.
    pub fn device(&mut self, device: &Device) {
        self.line(&Line::Device(Cow::Borrowed(device)));
    }

    /// Adds a launch.
    pub fn launch(&mut self, launch: &Launch) {
        let kernel = launch.kernel.id;
        if !self.tables.contains_key(&kernel) {
            self.line(&Line::Kernel(Cow::Borrowed(launch.kernel)));
        }
        self.tables.entry(kernel).or_default().write(&mut self.buffer, kernel, launch.tables);
        self.name_caller(launch.caller);
        self.line(&Line::Launch(launch.record));
    }

    /// Adds a copy or a memset to timed results.
    pub fn transfer(&mut self, transfer: &Transfer, caller: &Caller) {
        self.name_caller(caller);
        self.line(&Line::Transfer(Cow::Borrowed(transfer)));
    }

    fn name_caller(&mut self, caller: &Caller) {
        let known = self.callers.get(caller).copied();
        if known.is_none() && caller != Caller::UNKNOWN {
            if self.callers.len() == MAX_CALLERS {
                self.callers.clear();
            }
            let id = self.callers.len() as u32;
            self.callers.insert(caller.clone(), id);
            self.caller = Some(id);
            self.line(&Line::Caller { id, is: Cow::Borrowed(caller) });
        } else if std::mem::replace(&mut self.caller, known) != known {
            self.line(&Line::CalledBy(known));
        }
    }

    /// Adds tables that belong to no launch.
    pub fn summary(&mut self, tables: &[Table]) {
        self.line(&Line::Summary(tables.into()));
    }

    /// Adds the launch summary, which marks the results as complete.
    pub fn account(&mut self, account: &Account) {
        self.line(&Line::Account(Cow::Borrowed(account)));
    }

    /// Writes everything that was added to the file.
    pub fn flush(&mut self) -> Result<(), Error> {
        let outcome = self.file.write_all(&self.buffer);
        self.buffer.clear();
        outcome.map_err(Error::write(&self.path))
    }

    fn line(&mut self, line: &impl serde::Serialize) {
        write_json(&mut self.buffer, line);
        self.buffer.push(b'\n');
    }
}
