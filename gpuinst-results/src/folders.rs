//! Finds the files of the processes in a folder.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::Error;

/// The files called `name` in `path` and in its folders, sorted, or `path` itself if it is no folder.
pub(crate) fn find(path: &Path, name: &str) -> Result<Vec<PathBuf>, Error> {
    if !fs::metadata(path).map_err(Error::read(path))?.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = vec![path.join(name)];
    files.extend(entries(path)?.iter().map(|entry| entry.join(name)));
    // A folder that we may not enter could hold one: reading it will say so.
    files.retain(|file| !fs::metadata(file).is_err_and(|e| e.kind() != ErrorKind::PermissionDenied));
    files.sort();
    Ok(files)
}

pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let listed = fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    listed.map_err(Error::read(folder))
}

/// The name of the folder that holds `file`.
pub(crate) fn process_name(file: &Path) -> String {
    let folder = file.parent().unwrap_or(file);
    // `.` and `..` have a name only once they are resolved.
    let resolved = || Some(folder.join(".").canonicalize().ok()?.file_name()?.to_owned());
    let name = folder.file_name().map(ToOwned::to_owned).or_else(resolved);
    name.unwrap_or_else(|| file.into()).to_string_lossy().into_owned()
}
