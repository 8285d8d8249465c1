//! Lists the public API of the libraries in `public-api/`, so that no change to it goes unseen.
//!
//! The `public-api` crate makes the listing from rustdoc's JSON. That JSON only names the items that a crate
//! re-exports from another, so those are listed from the other crate's JSON, under their re-exported names.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use regex::{Captures, Regex};
use serde_json::{Value, json};
use xtask::workspace_root;

use crate::commands::{LIBRARY_CRATES, cargo, show, target_folder};

const CRATES: [&str; 4] = ["gpuinst_build", "gpuinst_core", "gpuinst_results", "gpuinst_sass"];
/// What the compiler implements by itself, and hardly any program relies on. `Send` and `Sync` are listed.
const UNLISTED: [&str; 7] =
    ["Freeze", "RefUnwindSafe", "StructuralPartialEq", "TrivialClone", "Unpin", "UnsafeUnpin", "UnwindSafe"];

/// Writes the listings anew.
pub fn refresh() -> Result<()> {
    fs::create_dir_all(folder())?;
    write_into(&folder())
}

/// Fails if rustdoc has a warning, or if the listings are not those of the code.
pub fn check() -> Result<()> {
    let now = tempfile::tempdir()?;
    write_into(now.path())?;
    show(Command::new("diff").arg("-ru").arg(folder()).arg(now.path()))
        .context("the public API has changed as above; if that is meant, run `cargo xtask api`")
}

fn folder() -> PathBuf {
    workspace_root().join("public-api")
}

fn write_into(folder: &Path) -> Result<()> {
    // Stable rustdoc writes JSON only with this variable. Set for cargo, it would have dependencies built again.
    let rustdoc = target_folder()?.join("rustdoc-json");
    fs::write(
        &rustdoc,
        "#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc -Zunstable-options --output-format=json \"$@\"\n",
    )?;
    fs::set_permissions(&rustdoc, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    let mut doc = cargo(&["doc", "--no-deps", "--lib"]);
    doc.args(LIBRARY_CRATES.map(|name| format!("--package={name}")));
    show(doc.env("RUSTDOC", rustdoc).env("RUSTDOCFLAGS", "-D warnings"))?;
    let crates = Crates::read(&target_folder()?.join("doc"))?;
    CRATES
        .iter()
        .try_for_each(|name| Ok(fs::write(folder.join(format!("{name}.txt")), crates.listing(name)?)?))
}

/// Rustdoc's JSON for each crate, by the crate's name.
struct Crates(BTreeMap<String, Value>);

/// An item, as its crate's name and its entry in that crate's JSON.
type Item<'a> = (&'a str, &'a Value);

impl Crates {
    fn read(folder: &Path) -> Result<Self> {
        let mut crates = BTreeMap::new();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".json")) {
                crates.insert(name.into(), serde_json::from_slice(&fs::read(&path)?)?);
            }
        }
        Ok(Self(crates))
    }

    fn listing(&self, name: &str) -> Result<String> {
        let root = self.0.get(name).and_then(|json| self.item(name, &json["root"]));
        let mut exports = Vec::new();
        self.export(root.with_context(|| format!("rustdoc has not described {name}"))?, "", &mut exports);
        ensure!(!exports.is_empty(), "rustdoc lists no item of {name}");
        let mut lines = Vec::new();
        for (source, json) in &self.0 {
            let own = exports.iter().filter(|(_, (owner, _))| owner == source);
            let own = Vec::from_iter(own.map(|(path, (_, item))| (path.as_str(), &item["id"])));
            if !own.is_empty() {
                lines
                    .extend(list(json.clone(), name, &own).with_context(|| format!("cannot list {source}"))?);
            }
        }
        Ok(lines.join("\n") + "\n")
    }

    /// Adds the path and the definition of each item that `module` makes public, its submodules' included.
    fn export<'a>(&'a self, (owner, module): Item<'a>, prefix: &str, exports: &mut Vec<(String, Item<'a>)>) {
        let ids = module["inner"]["module"]["items"].as_array().into_iter().flatten();
        for member in ids.filter_map(|id| self.item(owner, id)) {
            let import = &member.1["inner"]["use"];
            let name = import["name"].as_str().or(member.1["name"].as_str()).unwrap_or_default();
            // Of an item from outside the workspace, only the `use` is listed.
            let item = self.item(owner, &import["id"]).unwrap_or(member);
            match item.1["inner"]["module"].is_object() {
                true if import["is_glob"] == true => self.export(item, prefix, exports),
                true => self.export(item, &format!("{prefix}{name}::"), exports),
                false => exports.push((format!("{prefix}{name}"), item)),
            }
        }
    }

    /// The item that the crate `user` knows as `id`, from the crate that defines it.
    fn item<'a>(&'a self, user: &'a str, id: &Value) -> Option<Item<'a>> {
        let (json, id) = (self.0.get(user)?, id.to_string());
        if let Some(item) = json["index"].get(&id).filter(|item| item["crate_id"] == 0) {
            return Some((user, item));
        }
        let wanted = json["paths"].get(&id)?;
        let (owner, json) = self.0.get_key_value(wanted["path"][0].as_str()?)?;
        let is_wanted = |it: &Value| it["path"] == wanted["path"] && it["kind"] == wanted["kind"];
        let (id, _) = json["paths"].as_object()?.iter().find(|(_, it)| is_wanted(it))?;
        Some((owner, json["index"].get(id)?))
    }
}

/// Lists a crate as if it were called `name`, and exported just the items with these paths and ids.
fn list(mut json: Value, name: &str, exports: &[(&str, &Value)]) -> Result<Vec<String>> {
    let (root, ids) =
        (json["root"].to_string(), Vec::from_iter((0..exports.len() as u32).map(|n| u32::MAX - n)));
    for (&id, (path, item)) in ids.iter().zip(exports) {
        let mut import = json["index"][&root].clone();
        import["id"] = id.into();
        import["inner"] = json!({ "use": { "source": path, "name": path, "id": item, "is_glob": false } });
        json["index"][id.to_string()] = import;
    }
    json["index"][&root]["name"] = name.into();
    json["index"][&root]["inner"]["module"]["items"] = ids.into();
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, json.to_string())?;
    let builder = public_api::Builder::from_rustdoc_json(file.path()).omit_blanket_impls(true);
    let api = builder.build().context("the pinned public-api cannot read the JSON of this Rust version")?;
    let is_listed = |line: &String| {
        !line.starts_with("pub mod ") && !UNLISTED.iter().any(|name| line.contains(&format!("::{name} for ")))
    };
    // Other crates' types come with the private modules that define them, which are no part of the API.
    let path = Regex::new(r"\b([a-z]\w*)::(?:[a-z]\w*::)*([A-Z]\w*)")?;
    let shorten = |found: &Captures| found[if &found[1] == name { 0 } else { 2 }].to_owned();
    Ok(api
        .items()
        .map(ToString::to_string)
        .filter(is_listed)
        .map(|it| path.replace_all(&it, shorten).into())
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_re_exported_from_another_crate_is_listed_in_full_under_its_new_name() {
        let lower = "
            mod private {
                pub struct Cell { pub value: u8, _secret: *const u8 }
                impl Cell {
                    pub fn set(&mut self, _: u8) {}
                    #[doc(hidden)]
                    pub fn hidden() {}
                }
            }
            pub use private::Cell;
            pub mod all { pub const ONE: u8 = 1; }
            pub fn left_behind() {}";
        let upper =
            "pub mod inner { pub use lower::Cell as Renamed; } pub use lower::all::*; pub fn own() {}";
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("lower.rs"), lower).unwrap();
        fs::write(folder.path().join("upper.rs"), upper).unwrap();
        let script = "rustc --crate-type=lib --emit=metadata lower.rs && for file in lower.rs upper.rs; do
            rustdoc -Zunstable-options --output-format=json --edition=2024 --extern=lower=liblower.rmeta $file; done";
        xtask::output(
            Command::new("sh").args(["-ec", script]).env("RUSTC_BOOTSTRAP", "1").current_dir(&folder),
        )
        .unwrap();
        let expected = "\
pub struct upper::inner::Renamed
pub upper::inner::Renamed::value: u8
impl upper::inner::Renamed
pub fn upper::inner::Renamed::set(&mut self, u8)
impl !Send for upper::inner::Renamed
impl !Sync for upper::inner::Renamed
pub const upper::ONE: u8
pub fn upper::own()
";
        assert_eq!(Crates::read(&folder.path().join("doc")).unwrap().listing("upper").unwrap(), expected);
    }
}
